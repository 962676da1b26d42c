/**
 * What lies at a point.
 * @typedef {{row?: Row, span?: Span, bucket?: Bucket, flags?: Flag[], isOnName?: boolean}} Hit
 */

/** How much of the width a single span takes when it is framed, and how much a conflict. */
const SPAN_SHARE = 0.22;
const CONFLICT_SHARE = 0.7;

/** What the user sees of one timeline, and has selected in it. */
class TimelineView {
  /**
   * @param {Timeline} timeline
   * @param {HTMLElement} scroller The box in which the rows scroll.
   */
  constructor(timeline, scroller) {
    this.timeline = timeline;
    this.scroller = scroller;
    this.viewport = new TimeViewport(timeline.duration);
    /** From the top. */
    this.rows = timeline.rows;
    /** @type {Flag | undefined} The selected finding. */
    this.selected = undefined;
    /** The position of the selected finding's current occurrence. */
    this.occurrence = 0;
    /** @type {Flag | Span | undefined} What was last clicked or stepped to. */
    this.cursor = undefined;
  }

  /** The call of the selected finding's current occurrence, and its commands. */
  get ownSpans() {
    return this.selected ? this.timeline.spansAt(this.selected.occurrences[this.occurrence][1]) : [];
  }

  /** The commands that the selected finding's own conflicts with. Only its first occurrence names them. */
  get conflictingCommands() {
    if (!this.selected?.isConflict || this.occurrence > 0) return [];
    return this.selected.relatedLines.flatMap((line) => this.timeline.spansAt(line)).filter(isCommand);
  }

  /**
   * The span that the cursor stands for.
   * @returns {Span | undefined}
   */
  get cursorSpan() {
    if (!this.cursor || !isFlag(this.cursor)) return this.cursor;
    return this.cursor === this.selected ? this.ownSpans[0] : this.timeline.spansAt(this.cursor.occurrences[0][1])[0];
  }

  /**
   * Zooms to the finding's call, or for a conflict to both commands.
   * @param {Flag | undefined} flag
   */
  select(flag, occurrence = 0) {
    this.selected = this.cursor = flag;
    this.occurrence = occurrence;
    this.rows = this.timeline.rows;
    if (!flag) return;

    const { ownSpans, conflictingCommands } = this;
    const involved = [...ownSpans, ...conflictingCommands];
    if (conflictingCommands.length > 0) {
      const [start, end] = [
        Math.min(...involved.map((span) => span.start)),
        Math.max(...involved.map((span) => span.end)),
      ];
      this.viewport.frame(start, end, CONFLICT_SHARE);
    } else if (ownSpans.length > 0) {
      this.viewport.frame(ownSpans[0].start, ownSpans[0].end, SPAN_SHARE);
    } else {
      this.viewport.bringIntoView(flag.occurrences[occurrence][0]);
    }
    // Where the rows do not all fit, those of the finding move to the top.
    if (heightOfRows(this.rows.length) > this.scroller.clientHeight) {
      const isInvolved = (/** @type {Row} */ row) => involved.some((span) => span.row === row);
      this.rows = [...this.rows.filter(isInvolved), ...this.rows.filter((row) => !isInvolved(row))];
    }
    this.scroller.scrollTop = 0;
  }

  /**
   * Moves the cursor, and pans and scrolls as far as needed to show it.
   * @param {Flag | Span | undefined} item
   */
  moveTo(item) {
    if (!item) return;
    this.cursor = item;
    if (isFlag(item)) {
      if (item === this.selected) this.occurrence = 0;
      return this.viewport.bringIntoView(item.start);
    }
    this.viewport.bringIntoView(item.start, item.end);
    const top = this.rows.indexOf(item.row) * ROW_HEIGHT;
    const least = top + HEADER_HEIGHT + ROW_HEIGHT - this.scroller.clientHeight;
    this.scroller.scrollTop = Math.min(Math.max(this.scroller.scrollTop, least), top);
  }

  /**
   * Moves the cursor, and zooms to the span.
   * @param {Span} span
   */
  frame(span) {
    this.viewport.frame(span.start, span.end, SPAN_SHARE);
    this.moveTo(span);
  }

  /**
   * What the keys step through: the flags and then each row's spans, each list in order of time.
   * @returns {(Flag | Span)[][]}
   */
  get stops() {
    const flags = this.timeline.shownFlags.sort((a, b) => a.start - b.start);
    return [flags, ...this.rows.map((row) => row.spans)].filter((items) => items.length > 0);
  }

  /** @param {1 | -1} direction */
  stepInRow(direction) {
    const { cursor } = this;
    const items = cursor && this.stops.find((items) => items.includes(cursor));
    this.moveTo(items?.[items.indexOf(/** @type {Flag | Span} */ (cursor)) + direction]);
  }

  /**
   * Goes to what is nearest in time in the next row. Without a cursor, that is the first row.
   * @param {1 | -1} direction
   */
  stepToRow(direction) {
    const { cursor, stops } = this;
    const current = cursor ? stops.findIndex((items) => items.includes(cursor)) : -1;
    const time = (this.cursorSpan ?? cursor ?? this.viewport).start;
    const distance = (/** @type {Flag | Span} */ item) =>
      Math.max(item.start - time, time - (isFlag(item) ? item.start : item.end), 0);
    const items = stops[current < 0 ? 0 : current + direction];
    this.moveTo(items?.reduce((best, item) => (distance(item) < distance(best) ? item : best)));
  }

  /**
   * Zooms around the cursor if that is in view, so that it stays there.
   * @param {number} factor
   */
  zoom(factor) {
    const { viewport, cursorSpan: span } = this;
    const middle = (viewport.start + viewport.end) / 2;
    if (!span || !viewport.shows(span.start, span.end)) return viewport.zoom(factor, middle);
    viewport.zoom(factor, (Math.max(span.start, viewport.start) + Math.min(span.end, viewport.end)) / 2);
    viewport.bringIntoView(span.start, span.end);
  }

  /** The flags in view, with those that would cover each other in one stack. */
  get flagStacks() {
    const stacks = stackFlags(this.timeline.shownFlags, this.viewport.pixelsPerNs);
    return stacks.filter(([first]) => this.viewport.shows(first.start));
  }

  /**
   * Whether the report has every span of the row throughout this time.
   * @param {Row} row
   * @param {number} start
   */
  isComplete(row, start, end = start) {
    return this.timeline.bucketNs === null || row.complete.some(([from, to]) => from <= start && end <= to);
  }

  /**
   * @param {number} x
   * @param {number} y
   * @returns {Hit}
   */
  hitAt(x, y) {
    const { viewport } = this;
    if (y < HEADER_HEIGHT) {
      return { flags: this.flagStacks.find(([first]) => Math.abs(viewport.xOf(first.start) - x) <= FLAG_SPACING / 2) };
    }
    const row = this.rows.at(Math.floor((y - HEADER_HEIGHT + this.scroller.scrollTop) / ROW_HEIGHT));
    if (!row || x < viewport.left) return { row, isOnName: true };
    const time = viewport.timeAt(x);
    const within = (/** @type {number} */ slack) =>
      row.spans.findLast((span) => span.start - slack <= time && time <= span.end + slack);
    const span = within(0) ?? within(3 / viewport.pixelsPerNs);
    if (span || this.isComplete(row, time)) return { row, span };
    return { row, bucket: row.load[Math.floor(time / (this.timeline.bucketNs ?? 1))] };
  }
}
