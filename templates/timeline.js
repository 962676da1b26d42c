/* exported Timeline */

/**
 * The data comes from `src/timeline/view.rs` and `src/render/html.rs`. Times are nanoseconds.
 * @typedef {"marker" | "thread" | "queue"} LaneKind
 * @typedef {{name: string, kind: LaneKind, spans: number[], buckets: string}} Row
 * @typedef {{start: number, end: number, room: number[]}} DetailWindow
 * @typedef {{duration: number, bucket_ns: number, classes: string[], labels: [string, string][],
 *   rows: Row[], windows: DetailWindow[], threads: [string, number][]}} View
 * @typedef {{thread: string, time: number, line: number}} Mark
 * @typedef {{number: number, view: number, calls: Mark[], related: Mark[]}} Marks
 * @typedef {Marks & {element: HTMLDetailsElement, severity: string, title: string}} Finding
 * @typedef {{start: number, end: number, label: number, line: number}} Span
 */

const AXIS_HEIGHT = 20;
const ROW_HEIGHT = 22;
const BAR_HEIGHT = 16;
const MIN_RANGE = 200;
const LANE_KINDS = ["marker", "thread", "queue"];
const FIRST_BUCKET_CODE = "?".charCodeAt(0);
const LEVELS = 8;
const FONT = "11px Inter, system-ui, sans-serif";

/**
 * @param {number} ns
 * @param {number} [step] The least difference that must show.
 */
function formatTime(ns, step = ns / 100) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(ns, 1)) / 3));
  const unit = 1000 ** power;
  const decimals = Math.ceil(-Math.log10(Math.max(step, 1) / unit) - 1e-9);
  return `${(ns / unit).toFixed(Math.max(decimals, 0))} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {Row} row */
function decodeSpans({ spans }) {
  /** @type {Span[]} */
  const decoded = [];
  for (let at = 0, start = 0; at < spans.length; at += 4) {
    start += spans[at];
    decoded.push({ start, end: start + spans[at + 1], label: spans[at + 2], line: spans[at + 3] });
  }
  return decoded;
}

/** Draws one trace's lanes on a canvas, and says what lies at a point. */
class Timeline {
  /**
   * @param {HTMLCanvasElement} canvas
   * @param {View} view
   * @param {Finding[]} findings
   */
  constructor(canvas, view, findings) {
    this.canvas = canvas;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.view = view;
    this.findings = findings;
    this.spans = view.rows.map(decodeSpans);
    this.threadRows = new Map(view.threads);
    /** @type {Finding | undefined} */
    this.selected = undefined;
    /** @type {Record<string, string>} */
    this.colors = {};
    this.start = 0;
    this.range = Math.max(view.duration, MIN_RANGE);
  }

  get left() {
    return Math.min(170, Math.round(this.canvas.clientWidth / 4));
  }

  /** Pixels per nanosecond. */
  get scale() {
    return (this.canvas.clientWidth - this.left - 8) / this.range;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.start + (x - this.left) / this.scale;
  }

  /** @param {number} time */
  xOf(time) {
    return this.left + (time - this.start) * this.scale;
  }

  /** @param {number} row The flags of the findings are row -1. */
  yOf(row) {
    return AXIS_HEIGHT + (row + 1) * ROW_HEIGHT + (ROW_HEIGHT - BAR_HEIGHT) / 2;
  }

  /**
   * @param {number} start
   * @param {number} range
   */
  show(start, range) {
    const whole = Math.max(this.view.duration, MIN_RANGE);
    this.range = Math.min(Math.max(range, MIN_RANGE), whole);
    this.start = Math.min(Math.max(start, 0), whole - this.range);
  }

  /** @param {number} factor Above 1, it zooms in. */
  zoom(factor, fixed = this.start + this.range / 2) {
    const range = Math.max(this.range / factor, MIN_RANGE);
    this.show(fixed - ((fixed - this.start) * range) / this.range, range);
  }

  /**
   * Zooms to the finding's call and a few neighbours.
   * @param {Finding} finding
   */
  select(finding) {
    this.selected = finding;
    const { time, line, thread } = finding.calls[0];
    const spans = this.spans[this.threadRows.get(thread) ?? -1] ?? [];
    const index = spans.findIndex((span) => span.line === line);
    const end = spans[index]?.end ?? time;
    const gaps = [time - spans[index - 12]?.start, spans[index + 12]?.end - end].filter((gap) => gap > 0);
    const nearest = index < 0 || gaps.length === 0 ? this.view.duration / 50 : Math.min(...gaps);
    const margin = Math.max(nearest * 1.5, (end - time) / 3);
    this.show(time - margin, end - time + 2 * margin);
  }

  /** @param {Row} row */
  exactWindows(row) {
    return this.view.windows.filter((window) => window.room[LANE_KINDS.indexOf(row.kind)] >= 0);
  }

  /** The range on show, in words. */
  describe() {
    const end = this.start + this.range;
    const isExact = this.view.windows.some((window) => window.start <= this.start && end <= window.end);
    const summed = this.view.bucket_ns && !isExact ? `; short spans are summed up per ${formatTime(this.view.bucket_ns)}` : "";
    return `${formatTime(this.start, this.range / 100)} to ${formatTime(end, this.range / 100)}${summed}`;
  }

  /**
   * @param {number} x
   * @param {number} y
   * @returns {{text: string, finding?: Finding} | undefined}
   */
  at(x, y) {
    const index = Math.floor((y - AXIS_HEIGHT) / ROW_HEIGHT) - 1;
    const row = this.view.rows[index];
    if (x < this.left) return row && { text: row.name };
    if (index === -1) {
      const distance = (/** @type {Finding} */ finding) => Math.abs(this.xOf(finding.calls[0].time) - x);
      const near = this.findings.filter((finding) => !finding.element.hidden && distance(finding) < 7);
      const finding = near.sort((a, b) => distance(a) - distance(b))[0];
      return finding && { finding, text: `${finding.severity}: ${finding.element.dataset.rule}\n${finding.title}` };
    }
    if (!row) return undefined;
    const time = this.timeAt(x);
    const near = (/** @type {number} */ slack) =>
      this.spans[index].findLast((span) => span.start - slack <= time && time <= span.end + slack);
    const span = near(0) ?? near(2 / this.scale);
    if (span) {
      const [name, kind] = this.view.labels[span.label];
      const when = `${formatTime(span.end - span.start)} at ${formatTime(span.start, this.range / 1000)}`;
      return { text: `${name}${kind === "failed" ? " (failed)" : ""}\n${when}, trace line ${span.line}` };
    }
    const code = row.buckets.charCodeAt(Math.floor(time / this.view.bucket_ns)) - FIRST_BUCKET_CODE;
    const isExact = this.exactWindows(row).some((window) => window.start <= time && time <= window.end);
    if (isExact || !(code >= 0)) return undefined;
    return { text: `Short spans, mostly: ${this.view.classes[Math.floor(code / LEVELS)]}\n--perfetto exports each one` };
  }

  draw() {
    const { canvas, context, view } = this;
    const height = AXIS_HEIGHT + (view.rows.length + 1) * ROW_HEIGHT;
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = FONT;
    context.textBaseline = "middle";
    // A custom property is resolved for the theme only where an element uses it.
    for (const name of [...view.classes, "error", "warning", "note", "line", "quiet", "text", "inset", "card"]) {
      canvas.style.color = `var(--${name})`;
      this.colors[name] = getComputedStyle(canvas).color;
    }

    ["findings", ...view.rows.map((row) => row.name)].forEach((name, index) => {
      const y = this.yOf(index - 1);
      if (index > 0) this.fill("inset", this.left, y, canvas.clientWidth, BAR_HEIGHT);
      context.fillStyle = this.colors.quiet;
      context.fillText(this.fitted(name, this.left - 10), 0, y + BAR_HEIGHT / 2);
    });
    this.drawAxis(height);
    context.save();
    context.beginPath();
    context.rect(this.left, 0, canvas.clientWidth, height);
    context.clip();
    view.rows.forEach((row, index) => {
      if (view.bucket_ns) this.drawBuckets(row, this.yOf(index));
      this.drawSpans(this.spans[index], this.yOf(index));
    });
    context.restore();
    this.drawFindings(height);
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
   * @param {string} text
   * @param {number} width
   */
  fitted(text, width) {
    const needed = this.context.measureText(text).width;
    return needed <= width ? text : `${text.slice(0, Math.max(0, Math.floor((text.length * width) / needed) - 2))}…`;
  }

  /** @param {number} height */
  drawAxis(height) {
    const least = 100 / this.scale;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((multiple) => multiple * power >= least) ?? 10);
    for (let tick = Math.ceil(this.start / step); tick * step <= this.start + this.range; tick++) {
      const x = Math.round(this.xOf(tick * step));
      const label = tick ? formatTime(tick * step, step) : "0";
      this.fill("line", x, 4, 1, height);
      this.context.fillStyle = this.colors.quiet;
      if (x + 5 + this.context.measureText(label).width < this.canvas.clientWidth) this.context.fillText(label, x + 5, 10);
    }
  }

  /**
   * Bars as high as the lane was busy, wherever the report lacks the spans themselves.
   * @param {Row} row
   * @param {number} y
   */
  drawBuckets(row, y) {
    const size = this.view.bucket_ns;
    const merged = Math.ceil(1 / (size * this.scale));
    const last = Math.min(row.buckets.length, Math.ceil((this.start + this.range) / size));
    for (let first = Math.floor(this.start / size / merged) * merged; first < last; first += merged) {
      const levels = this.view.classes.map(() => 0);
      for (const character of row.buckets.slice(first, first + merged).replaceAll(" ", "")) {
        const code = character.charCodeAt(0) - FIRST_BUCKET_CODE;
        levels[Math.floor(code / LEVELS)] += (code % LEVELS) + 1;
      }
      const height = (BAR_HEIGHT * levels.reduce((sum, level) => sum + level)) / (LEVELS * merged);
      const [from, to] = [first, first + merged].map((bucket) => this.pixel(bucket * size));
      const color = this.view.classes[levels.indexOf(Math.max(...levels))];
      if (height > 0) this.fill(color, from, y + BAR_HEIGHT - height, to - from, height);
    }
    for (const window of this.exactWindows(row)) {
      const [from, to] = [this.pixel(window.start), this.pixel(window.end)];
      if (to - from > 20) this.fill("inset", from, y, to - from, BAR_HEIGHT);
    }
  }

  /**
   * A whole pixel, near enough to the canvas for it to be drawn exactly.
   * @param {number} time
   */
  pixel(time) {
    return Math.round(Math.min(Math.max(this.xOf(time), 0), this.canvas.clientWidth + 2));
  }

  /**
   * @param {Span[]} spans
   * @param {number} y
   */
  drawSpans(spans, y) {
    const { left, scale, start, context } = this;
    const right = this.canvas.clientWidth;
    let drawn = -1;
    for (const span of spans) {
      const from = Math.max(left + (span.start - start) * scale, left);
      const width = Math.min(left + (span.end - start) * scale, right) - from;
      const [name, kind] = this.view.labels[span.label];
      const isCovered = width < 1 && Math.floor(from) === drawn && kind !== "failed";
      if (from > right) break;
      if (width < 0 || isCovered) continue;
      if (width < 1) drawn = Math.floor(from);
      this.fill(kind, from, y, width > 4 ? width - 1 : Math.max(width, 1), BAR_HEIGHT);
      if (width > 44) {
        context.fillStyle = "#10151c";
        context.fillText(this.fitted(name, width - 9), from + 4, y + BAR_HEIGHT / 2 + 0.5);
      }
    }
  }

  /** @param {number} height */
  drawFindings(height) {
    const { context, selected } = this;
    const isInSight = (/** @type {Mark} */ mark) => mark.time >= this.start && mark.time <= this.start + this.range;
    const flag = (/** @type {Mark} */ mark, /** @type {string} */ severity, /** @type {number} */ size) => {
      if (!isInSight(mark)) return;
      const [x, y] = [this.xOf(mark.time), this.yOf(-1) + BAR_HEIGHT];
      context.beginPath();
      context.moveTo(x, y);
      context.arc(x, y - size * 1.6, size, Math.PI * 0.8, Math.PI * 0.2);
      context.closePath();
      context.fillStyle = this.colors[severity];
      context.strokeStyle = this.colors.card;
      context.stroke();
      context.fill();
    };
    context.lineWidth = 2;
    context.globalAlpha = selected ? 0.45 : 1;
    for (const finding of this.findings.toReversed()) {
      if (!finding.element.hidden) flag(finding.calls[0], finding.severity, 4.5);
    }
    context.globalAlpha = 1;
    if (!selected) return;
    selected.calls.toReversed().forEach((mark) => flag(mark, selected.severity, mark === selected.calls[0] ? 6 : 3));
    if (isInSight(selected.calls[0])) this.fill(selected.severity, this.xOf(selected.calls[0].time) - 0.5, this.yOf(0) - 6, 1, height);
    context.lineWidth = 1.5;
    context.strokeStyle = this.colors[selected.severity];
    for (const mark of [...selected.calls, ...selected.related]) {
      const row = this.threadRows.get(mark.thread);
      const end = this.spans[row ?? -1]?.find((span) => span.line === mark.line)?.end ?? mark.time;
      const [from, to] = [Math.max(this.pixel(mark.time), this.left), this.pixel(end)];
      context.setLineDash(selected.related.includes(mark) ? [3, 2] : []);
      if (row !== undefined && to >= from) context.strokeRect(from - 1, this.yOf(row) - 1, to - from + 2, BAR_HEIGHT + 2);
    }
  }
}
