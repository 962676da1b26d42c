// Where things lie on the canvas, in pixels. The axis and the flags form a header, under which the
// rows scroll.

const AXIS_HEIGHT = 20;
const ROW_HEIGHT = 22;
const BAR_HEIGHT = 16;
const HEADER_HEIGHT = AXIS_HEIGHT + ROW_HEIGHT + 2;
/** Flags that are closer than this are drawn as one stack. */
const FLAG_SPACING = 18;

/** @param {number} rowCount */
function heightOfRows(rowCount) {
  return HEADER_HEIGHT + rowCount * ROW_HEIGHT;
}

/**
 * Gathers flags that would cover each other. A stack stands at the time of its first flag.
 * @param {Flag[]} flags Most urgent first, which the flags of each stack are too.
 * @param {number} pixelsPerNs
 */
function stackFlags(flags, pixelsPerNs) {
  /** @type {Map<number, Flag[]>} By `cell`, so that only the neighbours need a look. */
  const stacks = new Map();
  for (const flag of flags) {
    const cell = Math.floor((flag.start * pixelsPerNs) / FLAG_SPACING);
    const near = [cell, cell - 1, cell + 1]
      .map((neighbour) => stacks.get(neighbour))
      .find((stack) => stack && Math.abs(stack[0].start - flag.start) * pixelsPerNs <= FLAG_SPACING);
    if (near) near.push(flag);
    else stacks.set(cell, [flag]);
  }
  return [...stacks.values()];
}
