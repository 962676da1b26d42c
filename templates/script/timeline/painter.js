const FONT = "11px Inter, system-ui, sans-serif";
const STACK_FONT = "600 9px Inter, system-ui, sans-serif";
const COLOR_NAMES = [...SEVERITIES, "line", "quiet", "text", "inset", "card", "on-span"];
/** Where the names of the rows begin, clear of the focus ring. */
const NAME_X = 4;
/** A span that is narrower has no name on it. */
const MIN_LABEL_WIDTH = 44;
/** A span that stands out is drawn at least this wide. */
const MIN_OUTLINE_WIDTH = 3;

/** Draws one frame of a timeline. It reads what it needs of the page once, before it draws. */
class Painter {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {TimelineView} view
   * @param {{width: number, height: number, scrollTop: number}} box In CSS pixels.
   */
  constructor(canvas, view, box) {
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.view = view;
    this.viewport = view.viewport;
    this.box = box;
    /** @type {Record<string, string>} */
    this.colors = {};
    // A custom property is resolved for the theme only where an element uses it.
    for (const name of [...view.timeline.classes, ...COLOR_NAMES]) {
      canvas.style.color = `var(--${name})`;
      this.colors[name] = getComputedStyle(canvas).color;
    }
    canvas.style.height = `${box.height}px`;
    // Setting the size also clears the canvas.
    canvas.width = box.width * devicePixelRatio;
    canvas.height = box.height * devicePixelRatio;
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = FONT;
    this.context.textBaseline = "middle";
  }

  paint() {
    const ticks = this.ticks();
    for (const { x } of ticks) this.fill("line", x, 0, 1, this.box.height);
    for (const row of this.view.rows) this.paintRow(row);
    this.paintSelection();
    // The header covers the rows that have scrolled under it.
    this.fill("card", 0, 0, this.box.width, HEADER_HEIGHT);
    for (const { x, label } of ticks) {
      this.fill("line", x, 4, 1, HEADER_HEIGHT - 4);
      if (x + 5 + this.widthOf(label) < this.box.width) this.text("quiet", label, x + 5, 2);
    }
    const rowsBelow = Math.round(
      (heightOfRows(this.view.rows.length) - this.box.scrollTop - this.box.height) / ROW_HEIGHT,
    );
    if (rowsBelow > 0) this.text("quiet", `↓ ${rowsBelow} more ${rowsBelow > 1 ? "rows" : "row"}`, NAME_X, 2);
    this.text("quiet", "findings", NAME_X, AXIS_HEIGHT + 4);
    this.paintFlags();
  }

  /**
   * @param {string} color
   * @param {[x: number, y: number, width: number, height: number]} box
   */
  fill(color, ...box) {
    this.context.fillStyle = this.colors[color];
    this.context.fillRect(...box);
  }

  /**
   * @param {string} color
   * @param {string} text
   * @param {number} x
   * @param {number} top Of a bar, in whose middle the text stands.
   */
  text(color, text, x, top) {
    this.context.fillStyle = this.colors[color];
    this.context.fillText(text, x, top + BAR_HEIGHT / 2 + 0.5);
  }

  /** @param {string} text */
  widthOf(text) {
    return this.context.measureText(text).width;
  }

  /**
   * As much of a name as fits. An abbreviated name is told from others by its last part.
   * @param {string} name
   * @param {number} width
   */
  fitted(name, width) {
    if (this.widthOf(name) <= width) return name;
    const part = name.slice(Math.max(name.lastIndexOf("…", name.length - 2), 0));
    const length = Math.floor((part.length * width) / this.widthOf(part));
    return length >= part.length ? part : `${part.slice(0, Math.max(0, length - 2))}…`;
  }

  /**
   * The top of the row's bar.
   * @param {Row} row
   */
  topOf(row) {
    return heightOfRows(this.view.rows.indexOf(row)) - this.box.scrollTop + (ROW_HEIGHT - BAR_HEIGHT) / 2;
  }

  /** Round times, at least 100 pixels apart. */
  ticks() {
    const { viewport } = this;
    const least = 100 / viewport.pixelsPerNs;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((multiple) => multiple * power >= least) ?? 10);
    const first = Math.ceil(viewport.start / step);
    return Array.from({ length: Math.floor(viewport.end / step) - first + 1 }, (_, index) => {
      const time = (first + index) * step;
      return { x: Math.round(viewport.xOf(time)), label: time ? formatTime(time, step) : "0" };
    });
  }

  /** @param {Row} row */
  paintRow(row) {
    const { left, right } = this.viewport;
    const top = this.topOf(row);
    if (top + BAR_HEIGHT < HEADER_HEIGHT || top > this.box.height) return;
    this.text(row === this.view.cursorSpan?.row ? "text" : "quiet", this.fitted(row.name, left - 12), NAME_X, top);
    this.fill("inset", left, top, right - left, BAR_HEIGHT);
    const { bucketNs } = this.view.timeline;
    if (bucketNs !== null) this.paintLoad(row, top, bucketNs);

    // Of the spans within one pixel only the first is drawn, but a failure always is.
    let lastPixel = -1;
    for (const span of row.spans) {
      if (!this.viewport.shows(span.start, span.end)) continue;
      const pixel = Math.floor(this.viewport.xOf(span.end));
      const isCovered = pixel === lastPixel && this.viewport.xOf(span.start) >= pixel;
      if (!isCovered || span.class === "failed") this.paintSpan(span, top);
      lastPixel = pixel;
    }
  }

  /**
   * @param {Span} span
   * @param {number} top
   */
  paintSpan(span, top, minWidth = 1) {
    const x = Math.floor(this.viewport.clampedXOf(span.start));
    const width = Math.max(Math.floor(this.viewport.clampedXOf(span.end)) - x, minWidth);
    this.fill(span.class, x, top, width > 4 ? width - 1 : width, BAR_HEIGHT);
    if (width > MIN_LABEL_WIDTH) this.text("on-span", this.fitted(span.name, width - 9), x + 4, top);
    return { x, width };
  }

  /**
   * Bars as high as the row was busy, wherever the report lacks the spans themselves.
   * @param {Row} row
   * @param {number} top
   * @param {number} bucketNs
   */
  paintLoad(row, top, bucketNs) {
    const { viewport, context } = this;
    const bucketWidth = bucketNs * viewport.pixelsPerNs;
    const perBar = Math.ceil(2 / bucketWidth);
    const xOf = (/** @type {number} */ time) => Math.round(viewport.clampedXOf(time));
    // A wide bar is pale, so that nobody takes it for a span.
    context.globalAlpha = bucketWidth > 12 ? 0.3 : 1;
    const end = Math.min(row.load.length, viewport.end / bucketNs);
    for (let first = Math.floor(viewport.start / bucketNs / perBar) * perBar; first < end; first += perBar) {
      const buckets = row.load.slice(first, first + perBar).filter((bucket) => bucket !== undefined);
      if (buckets.length === 0) continue;
      const fullest = buckets.reduce((a, b) => (b.share > a.share ? b : a));
      const height = Math.ceil((BAR_HEIGHT * buckets.reduce((sum, bucket) => sum + bucket.share, 0)) / perBar);
      const [from, to] = [xOf(first * bucketNs), xOf((first + perBar) * bucketNs)];
      this.fill(fullest.class, from, top + BAR_HEIGHT - height, to - from, height);
    }
    context.globalAlpha = 1;
    for (const [from, to] of row.complete.map((times) => times.map(xOf))) {
      if (to - from > 20) this.fill("inset", from, top, to - from, BAR_HEIGHT);
    }
  }

  /** Outlines the selected finding's calls and commands, and the span at the cursor with its counterpart. */
  paintSelection() {
    const { timeline, selected, cursor, cursorSpan } = this.view;
    const spansAt = (/** @type {number} */ line) => timeline.spansAt(line);
    if (selected) {
      this.outline(selected.relatedLines.flatMap(spansAt), selected.severity, [3, 2]);
      this.outline(
        selected.occurrences.flatMap(([, line]) => spansAt(line)),
        selected.severity,
      );
    }
    const linked = cursorSpan ? [cursorSpan, ...timeline.linkedTo(cursorSpan)] : [];
    if (cursor !== selected) this.outline(linked, "text");
    this.paintNames(cursor === selected ? [...linked, ...this.view.conflictingCommands] : linked);
  }

  /**
   * @param {Span[]} spans
   * @param {string} color
   * @param {number[]} dashes
   */
  outline(spans, color, dashes = []) {
    const { context } = this;
    context.lineWidth = 2;
    context.strokeStyle = this.colors[color];
    context.setLineDash(dashes);
    for (const span of spans.filter((span) => this.viewport.shows(span.start, span.end))) {
      const top = this.topOf(span.row);
      const { x, width } = this.paintSpan(span, top, MIN_OUTLINE_WIDTH);
      context.strokeRect(x - 1, top - 1, width + 1, BAR_HEIGHT + 2);
    }
    context.setLineDash([]);
  }

  /**
   * Writes the name beside each span that is too narrow to hold it.
   * @param {Span[]} spans
   */
  paintNames(spans) {
    const { viewport } = this;
    for (const span of spans.filter((span) => viewport.shows(span.start, span.end))) {
      const [from, to] = [viewport.clampedXOf(span.start), viewport.clampedXOf(span.end)];
      const name = this.fitted(span.name, 200);
      const width = this.widthOf(name) + 9;
      if (to - from >= width) continue;
      const x = to + 6 + width <= viewport.right ? to + 6 : from - 4 - width;
      this.fill("text", x, this.topOf(span.row), width, BAR_HEIGHT);
      this.text("card", name, x + 4, this.topOf(span.row));
    }
  }

  /** A stack has the colour of its most urgent flag, and says how many it holds. */
  paintFlags() {
    const { context, viewport } = this;
    const { selected, cursor } = this.view;
    selected?.occurrences.forEach(([time]) => {
      if (viewport.shows(time)) this.fill(selected.severity, viewport.xOf(time) - 1, HEADER_HEIGHT - 9, 2, 9);
    });
    context.font = STACK_FONT;
    context.textAlign = "center";
    context.lineWidth = 2;
    for (const stack of this.view.flagStacks) {
      const [x, radius] = [viewport.xOf(stack[0].start), stack.length > 1 ? 8 : 5];
      const y = HEADER_HEIGHT - 2 - radius * 1.6;
      context.beginPath();
      context.moveTo(x, HEADER_HEIGHT - 2);
      context.arc(x, y, radius, Math.PI * 0.8, Math.PI * 0.2);
      context.closePath();
      context.strokeStyle = this.colors[stack.some((flag) => flag === cursor || flag === selected) ? "text" : "card"];
      context.fillStyle = this.colors[stack[0].severity];
      context.fill();
      context.stroke();
      if (stack.length > 1) this.text("card", stack.length > 99 ? "99+" : `${stack.length}`, x, y - BAR_HEIGHT / 2);
    }
  }
}
