const MIN_RANGE_NS = 200;

/** The stretch of time that is in view, and where it lies on the canvas. */
class TimeViewport {
  /** @param {number} duration Of the whole trace. */
  constructor(duration) {
    this.duration = Math.max(duration, MIN_RANGE_NS);
    this.start = 0;
    this.range = this.duration;
    /** The edges of the plot in pixels. The names of the rows stand to its left. */
    this.left = 0;
    this.right = 1;
  }

  /** @param {number} width Of the canvas. */
  resize(width) {
    this.left = Math.min(170, Math.round(width / 4));
    this.right = Math.max(width - 10, this.left + 1);
  }

  get end() {
    return this.start + this.range;
  }

  get pixelsPerNs() {
    return (this.right - this.left) / this.range;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.start + (x - this.left) / this.pixelsPerNs;
  }

  /** @param {number} time */
  xOf(time) {
    return this.left + (time - this.start) * this.pixelsPerNs;
  }

  /**
   * Like `xOf`, but never outside the plot.
   * @param {number} time
   */
  clampedXOf(time) {
    return Math.min(Math.max(this.xOf(time), this.left), this.right);
  }

  /**
   * Whether any part of this time is in view.
   * @param {number} start
   */
  shows(start, end = start) {
    return start <= this.end && end >= this.start;
  }

  /**
   * @param {number} start
   * @param {number} range
   */
  show(start, range) {
    this.range = Math.min(Math.max(range, MIN_RANGE_NS), this.duration);
    this.start = Math.min(Math.max(start, 0), this.duration - this.range);
  }

  fit() {
    this.show(0, this.duration);
  }

  /**
   * Puts this time in the middle, at a zoom at which it takes `share` of the width.
   * @param {number} start
   * @param {number} end
   * @param {number} share
   */
  frame(start, end, share) {
    const range = Math.max((end - start) / share, MIN_RANGE_NS);
    this.show((start + end - range) / 2, range);
  }

  /**
   * Pans no further than needed to have this time in view with a margin, or as much of it as fits.
   * @param {number} start
   */
  bringIntoView(start, end = start) {
    const margin = this.range / 20;
    const limits = [start - margin, end + margin - this.range];
    this.show(Math.min(Math.max(this.start, Math.min(...limits)), Math.max(...limits)), this.range);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.show(this.start + pixels / this.pixelsPerNs, this.range);
  }

  /**
   * @param {number} factor Above 1, it zooms in.
   * @param {number} anchor The time that stays where it is.
   */
  zoom(factor, anchor) {
    const range = Math.max(this.range / factor, MIN_RANGE_NS);
    this.show(anchor - ((anchor - this.start) * range) / this.range, range);
  }
}
