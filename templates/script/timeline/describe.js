// The timeline in words: for the tooltip, the line under the canvas and screen readers.

/** The tooltip of a stack of flags names so many. */
const LISTED_FLAGS = 5;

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

/** @param {TimelineView} view */
function describeRange(view) {
  const { start, end, range } = view.viewport;
  const text = `${formatTime(start, range / 100)} to ${formatTime(end, range / 100)}`;
  if (view.rows.every((row) => view.isComplete(row, start, end))) return text;
  return `${text}; short spans are summed up per ${formatTime(view.timeline.bucketNs ?? 0)}`;
}

/**
 * `clFinish on thread 7, 12 µs at 1.204 ms`.
 * @param {Span} span
 */
function describeTimes({ name, class: spanClass, lane, start, end }) {
  const at = formatTime(start, Math.min(start / 1000, end - start));
  return `${name}${spanClass === "failed" ? " (failed)" : ""} on ${lane}, ${formatTime(end - start)} at ${at}`;
}

/**
 * `step (a.c:12): clFinish(queue);`, or without a call site the line of the trace.
 * @param {Span} span
 */
function describePlace({ callSite: { frame, source }, line }) {
  if (frame === null) return `trace line ${line}`;
  return `trace line ${line} · ${frame}${source === null ? "" : `: ${source.trim()}`}`;
}

/**
 * A line for the span, and one for its call or its command.
 * @param {Span} span
 * @param {Timeline} timeline
 */
function describeSpan(span, timeline) {
  const [linked, ...more] = timeline.linkedTo(span);
  if (!linked) return [describeTimes(span), describePlace(span)];
  if (isCommand(span)) {
    return [describeTimes(span), `Enqueued by ${linked.name} on ${linked.lane} · ${describePlace(linked)}`];
  }
  const others = more.length > 0 ? `, and ${grouped(more.length)} more` : "";
  return [`${describeTimes(span)} · ${describePlace(span)}`, `Its command: ${describeTimes(linked)}${others}`];
}

/** @param {Flag} flag */
function describeFlag({ severity, rule, card }) {
  return `${severity} ${rule}: ${findOne(".message", HTMLElement, card).textContent?.trim()}`;
}

/**
 * @param {Flag} flag
 * @param {number} current The position of the occurrence that is shown.
 */
function describeOccurrences({ count, occurrences }, current) {
  const all = `Occurrence ${current + 1} of ${grouped(count)}`;
  if (count <= occurrences.length) return count > 1 ? [all] : [];
  return [`${all}; only the first ${occurrences.length === 1 ? "is" : `${occurrences.length} are`} marked`];
}

/**
 * The lines that say what the cursor is on.
 * @param {TimelineView} view
 */
function describeCursor({ cursor, cursorSpan, selected, occurrence, timeline }) {
  if (!cursor) return [];
  if (!isFlag(cursor)) return describeSpan(cursor, timeline);
  const call = cursorSpan ? [describeTimes(cursorSpan)] : [];
  const occurrences = cursor === selected ? describeOccurrences(cursor, occurrence) : [];
  return [describeFlag(cursor), [...occurrences, ...call].join(" · ")];
}

/**
 * The lines of the tooltip.
 * @param {Hit} hit
 * @param {Timeline} timeline
 */
function describeHit({ flags, span, bucket, row, isOnName }, timeline) {
  if (span) return describeSpan(span, timeline);
  if (bucket)
    return [`Short spans, mostly: ${bucket.class}`, "The report leaves them out; --perfetto exports each one"];
  if (row && isOnName) return [row.name];
  if (!flags) return [];
  const lines = flags.slice(0, LISTED_FLAGS).map(describeFlag);
  const rest = flags.length > LISTED_FLAGS ? [`and ${grouped(flags.length - LISTED_FLAGS)} more`] : [];
  return flags.length > 1 ? [`${grouped(flags.length)} findings; a click opens the first`, ...lines, ...rest] : lines;
}
