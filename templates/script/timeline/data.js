/**
 * The data as `src/render/html/script_data.rs` writes it. Times are nanoseconds.
 * @typedef {"marker" | "thread" | "queue"} LaneKind
 * @typedef {{frame: string | null, source: string | null}} CallSite
 * @typedef {{name: string, kind: LaneKind, spans: number[], load: string, complete: [number, number][]}} RowData
 * @typedef {{cardId: string, count: number, occurrences: [time: number, line: number][],
 *   relatedLines: number[], isConflict: boolean}} FindingData
 * @typedef {{duration: number, bucketNs: number | null, classes: string[], labels: [string, string][],
 *   lanes: string[], callSites: CallSite[], rows: RowData[], findings: FindingData[]}} TimelineData
 */

/**
 * The same, decoded. A span is a call, a command or a marked range. A flag is a finding in one trace,
 * at the time of its first occurrence.
 * @typedef {{start: number, end: number, line: number, name: string, class: string, lane: string,
 *   callSite: CallSite, row: Row}} Span
 * @typedef {{class: string, share: number}} Bucket How much of its time the row was busy, and mostly with what.
 * @typedef {{name: string, kind: LaneKind, spans: Span[], load: (Bucket | undefined)[],
 *   complete: [number, number][]}} Row
 * @typedef {FindingData & {start: number, card: Card, severity: string, rule: string}} Flag
 */

const SEVERITIES = ["error", "warning", "note"];
const NUMBERS_PER_SPAN = 6;
/** As in `src/timeline/load.rs`. */
const LOAD_LEVELS = 8;
const FIRST_LOAD_CODE = "?".charCodeAt(0);

/** The spans and flags of one trace. */
class Timeline {
  /** @param {TimelineData} data */
  constructor(data) {
    this.duration = data.duration;
    this.bucketNs = data.bucketNs;
    this.classes = data.classes;
    this.rows = data.rows.map((row) => decodeRow(row, data));
    /** Most urgent first. */
    this.flags = data.findings.map(decodeFlag);
    this.flags.sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
    /** @type {Map<number, Span[]>} */
    this.spansByLine = new Map();
    for (const span of this.rows.flatMap((row) => row.spans)) {
      if (!this.spansByLine.has(span.line)) this.spansByLine.set(span.line, []);
      this.spansByLine.get(span.line)?.push(span);
    }
  }

  /**
   * The call at a line of the trace, followed by its commands. A few lines have only a command.
   * @param {number} line
   */
  spansAt(line) {
    return this.spansByLine.get(line) ?? [];
  }

  /**
   * A call's commands, or a command's call.
   * @param {Span} span
   */
  linkedTo(span) {
    return this.spansAt(span.line).filter((other) => isCommand(other) !== isCommand(span));
  }

  /** Those that the filters leave. */
  get shownFlags() {
    return this.flags.filter((flag) => !flag.card.hidden);
  }

  /**
   * The most urgent finding that has the span among its occurrences.
   * @param {Span} span
   */
  flagOf(span) {
    return this.shownFlags.find((flag) => flag.occurrences.some(([, line]) => line === span.line));
  }
}

/** @param {Span} span */
function isCommand(span) {
  return span.row.kind === "queue";
}

/**
 * @param {Flag | Span} item
 * @returns {item is Flag}
 */
function isFlag(item) {
  return "card" in item;
}

/**
 * @param {RowData} row
 * @param {TimelineData} data
 */
function decodeRow({ name, kind, spans, load, complete }, data) {
  const bucket = (/** @type {string} */ character) => {
    const code = character.charCodeAt(0) - FIRST_LOAD_CODE;
    if (code < 0) return undefined;
    return { class: data.classes[Math.floor(code / LOAD_LEVELS)], share: ((code % LOAD_LEVELS) + 1) / LOAD_LEVELS };
  };
  /** @type {Row} */
  const row = { name, kind, complete, load: [...load].map(bucket), spans: [] };
  for (let at = 0, start = 0; at < spans.length; at += NUMBERS_PER_SPAN) {
    const [step, duration, line, label, lane, callSite] = spans.slice(at, at + NUMBERS_PER_SPAN);
    start += step;
    row.spans.push({
      start,
      end: start + duration,
      line,
      name: data.labels[label][0],
      class: data.labels[label][1],
      lane: data.lanes[lane],
      callSite: data.callSites[callSite],
      row,
    });
  }
  return row;
}

/**
 * @param {FindingData} finding
 * @returns {Flag}
 */
function decodeFlag(finding) {
  const card = findOne(`#${finding.cardId}`, HTMLDetailsElement);
  const { severity = "", rule = "" } = card.dataset;
  return { ...finding, start: finding.occurrences[0][0], card, severity, rule };
}
