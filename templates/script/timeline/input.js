// What the keys and the pointer do in the timeline.

const PAN_PIXELS = 120;
/** A press that moves less than this is a click. */
const DRAG_PIXELS = 4;

/** @param {TimelinePanel} panel */
function listenToKeys(panel) {
  /** @type {Record<string, () => void>} These also work while a finding's card has the focus. */
  const zoomKeys = {
    "+": () => panel.view.zoom(2),
    "=": () => panel.view.zoom(2),
    "-": () => panel.view.zoom(0.5),
    0: () => panel.view.viewport.fit(),
  };
  /**
   * @param {1 | -1} direction
   * @param {KeyboardEvent} event
   */
  const stepOrPan = (direction, event) =>
    panel.view.cursor && !event.shiftKey
      ? panel.view.stepInRow(direction)
      : panel.view.viewport.pan(direction * PAN_PIXELS);
  /** @type {Record<string, (event: KeyboardEvent) => void>} */
  const canvasKeys = {
    ...zoomKeys,
    ArrowLeft: (event) => stepOrPan(-1, event),
    ArrowRight: (event) => stepOrPan(1, event),
    ArrowUp: () => panel.view.stepToRow(-1),
    ArrowDown: () => panel.view.stepToRow(1),
    Enter: () => panel.openCursor(),
    Escape: () => panel.listeners.onClear(),
  };

  findOne("#explorer", HTMLElement).addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, select");
    const action = (event.target === panel.canvas ? canvasKeys : zoomKeys)[event.key];
    if (!action || isTyping || isModified(event)) return;
    event.preventDefault();
    action(event);
    panel.update();
  });
  for (const [button, key] of Object.entries({ "#zoom-in": "+", "#zoom-out": "-", "#zoom-fit": "0" })) {
    findOne(button, HTMLButtonElement).addEventListener("click", () => {
      zoomKeys[key]();
      panel.update();
    });
  }
}

/** @param {TimelinePanel} panel */
function listenToPointer(panel) {
  const { canvas } = panel;
  const tooltip = findOne("#tooltip", HTMLElement);
  let [pressedAt, draggedTo, hasDragged] = [0, 0, false];

  // The plain wheel is left to the rows and the page, which scroll.
  canvas.addEventListener("wheel", (event) => {
    const { viewport } = panel.view;
    if (event.ctrlKey || event.metaKey) {
      viewport.zoom(2 ** Math.max(-1, Math.min(1, -event.deltaY / 60)), viewport.timeAt(event.offsetX));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      viewport.pan(event.deltaX);
    } else {
      return;
    }
    event.preventDefault();
    panel.update();
  });
  canvas.addEventListener("dblclick", (event) => {
    panel.view.viewport.zoom(4, panel.view.viewport.timeAt(event.offsetX));
    panel.update();
  });
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    [pressedAt, draggedTo, hasDragged] = [event.clientX, event.clientX, false];
    tooltip.hidden = true;
  });
  canvas.addEventListener("click", (event) => {
    if (hasDragged) return;
    const { flags, span } = panel.view.hitAt(event.offsetX, event.offsetY);
    if (flags) return panel.openStack(flags);
    panel.view.cursor = span;
    panel.update();
  });
  canvas.addEventListener("pointerleave", () => (tooltip.hidden = true));
  canvas.addEventListener("pointermove", (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) {
      const hit = panel.view.hitAt(event.offsetX, event.offsetY);
      canvas.style.cursor = hit.flags || hit.span ? "pointer" : "";
      return showTooltip(tooltip, describeHit(hit, panel.view.timeline), event);
    }
    hasDragged ||= Math.abs(event.clientX - pressedAt) >= DRAG_PIXELS;
    if (!hasDragged) return;
    panel.view.viewport.pan(draggedTo - event.clientX);
    draggedTo = event.clientX;
    panel.update();
  });
}

/**
 * Below the pointer, or above it where there is no room.
 * @param {HTMLElement} tooltip
 * @param {string[]} lines
 * @param {MouseEvent} pointer
 */
function showTooltip(tooltip, lines, { clientX, clientY }) {
  tooltip.hidden = lines.length === 0;
  tooltip.textContent = lines.join("\n");
  const { offsetWidth, offsetHeight } = tooltip;
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = clientY + 18 + offsetHeight <= clientHeight;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 12, clientWidth - offsetWidth - 8))}px`;
  tooltip.style.top = `${fitsBelow ? clientY + 18 : clientY - offsetHeight - 8}px`;
}
