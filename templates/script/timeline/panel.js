/**
 * @typedef {object} PanelListeners
 * @property {(card: Card) => void} onOpen The user has opened a finding from the timeline.
 * @property {() => void} onClear The user has given up the selection.
 * @property {() => void} onTraceChange The user has chosen another trace.
 * @typedef {[label: string, run: () => void]} Action A button under the canvas.
 */

/** The timeline's card: the canvas, the choice of a trace, and the words and buttons around them. */
class TimelinePanel {
  /** @param {PanelListeners} listeners */
  constructor(listeners) {
    this.listeners = listeners;
    this.section = findOne("#timeline", HTMLElement);
    this.canvas = findOne("#timeline canvas", HTMLCanvasElement);
    this.scroller = findOne("#timeline-scroller", HTMLElement);
    this.chooser = findOne("#timeline-trace", HTMLSelectElement);
    /** @type {TimelineData[]} */
    const timelines = JSON.parse(findOne("#timeline-data", HTMLScriptElement).text);
    this.views = timelines.map((data) => new TimelineView(new Timeline(data), this.scroller));
    /** @type {Card | undefined} The selected finding, which the current trace need not have. */
    this.card = undefined;
    /** @type {Flag[]} The stack that was last clicked. */
    this.stack = [];
    /** @type {Action[]} */
    this.actions = [];
    this.isPaintRequested = false;

    // Every trace gets the same height, so that choosing another does not move the page.
    const rowCount = Math.max(...this.views.map((view) => view.rows.length));
    findOne("#timeline-rows", HTMLElement).style.height = `${heightOfRows(rowCount)}px`;
    this.chooser.addEventListener("change", () => {
      this.showTrace(this.chooser.selectedIndex);
      listeners.onTraceChange();
    });
    this.scroller.addEventListener("scroll", () => this.update());
    addEventListener("resize", () => this.resize());
    addEventListener("beforeprint", () => this.paintForPaper());
    addEventListener("afterprint", () => this.update());
    new ResizeObserver(() => this.resize()).observe(this.section);
    listenToKeys(this);
    listenToPointer(this);
    this.resize();
  }

  get view() {
    return this.views[this.chooser.selectedIndex];
  }

  get traceName() {
    return this.chooser.value;
  }

  get isDocked() {
    return getComputedStyle(this.section).position === "sticky";
  }

  focus() {
    if (!this.isDocked) this.section.scrollIntoView();
    this.canvas.focus({ preventScroll: true });
  }

  /** @param {number} index */
  showTrace(index) {
    this.chooser.selectedIndex = index;
    this.view.select(this.flagIn(this.view));
    this.update();
  }

  /**
   * Shows the selected finding in the trace of this name, or else all of that trace.
   * @param {string | undefined} name
   */
  restore(name) {
    for (const view of this.views) view.viewport.fit();
    this.showTrace(
      Math.max(
        [...this.chooser.options].findIndex((option) => option.value === name),
        0,
      ),
    );
  }

  /**
   * Stays with the current trace if that has the finding.
   * @param {Card | undefined} card
   */
  showFinding(card) {
    this.card = card;
    const view = [this.view, ...this.views].find((view) => this.flagIn(view)) ?? this.view;
    this.showTrace(this.views.indexOf(view));
  }

  /**
   * The flag of the selected finding, if that trace has it.
   * @param {TimelineView} view
   */
  flagIn(view) {
    return view.timeline.flags.find((flag) => flag.card === this.card);
  }

  /** @param {Flag[]} stack */
  openStack(stack) {
    this.stack = stack;
    this.listeners.onOpen(stack[0].card);
  }

  /** Opens the finding at the cursor. A span that has none is zoomed to. */
  openCursor() {
    const { cursor, timeline } = this.view;
    if (!cursor) return;
    const flag = isFlag(cursor) ? cursor : timeline.flagOf(cursor);
    if (flag) this.listeners.onOpen(flag.card);
    else if (!isFlag(cursor)) this.view.frame(cursor);
  }

  resize() {
    for (const view of this.views) view.viewport.resize(this.scroller.clientWidth);
    const docked = this.isDocked ? this.section.offsetHeight : 0;
    findOne("#explorer", HTMLElement).style.setProperty("--docked", `${docked}px`);
    this.update();
  }

  /** Brings the words and buttons up to date, and the canvas with the next frame. */
  update() {
    findOne("#timeline-range", HTMLElement).textContent = describeRange(this.view);
    this.updateSelection();
    this.updateActions();
    if (this.isPaintRequested) return;
    this.isPaintRequested = true;
    requestAnimationFrame(() => {
      this.isPaintRequested = false;
      const { clientWidth: width, clientHeight: height, scrollTop } = this.scroller;
      new Painter(this.canvas, this.view, { width, height, scrollTop }).paint();
    });
  }

  /** Paper has every row, in the light theme. */
  paintForPaper() {
    const box = { width: this.scroller.clientWidth, height: heightOfRows(this.view.rows.length), scrollTop: 0 };
    this.canvas.style.colorScheme = "light";
    new Painter(this.canvas, this.view, box).paint();
    this.canvas.style.colorScheme = "";
  }

  updateSelection() {
    let lines = describeCursor(this.view);
    if (lines.length === 0 && this.card && !this.view.selected) {
      const isElsewhere = this.views.some((view) => this.flagIn(view));
      lines = [
        `The selected finding is ${isElsewhere ? "not in this trace" : "in a trace that has no timeline here"}.`,
      ];
    }
    const output = findOne("#timeline-selection", HTMLElement);
    // A screen reader speaks every change, so panning must leave the text alone.
    if (output.title === lines.join("\n")) return;
    output.title = lines.join("\n");
    output.replaceChildren(...lines.map((line) => createElement("span", line)));
  }

  /** Buttons are reused, so that one that is pressed keeps the focus. */
  updateActions() {
    const container = findOne("#timeline-actions", HTMLElement);
    this.actions = this.actionsAtCursor();
    while (container.children.length > this.actions.length) container.lastElementChild?.remove();
    this.actions.forEach(([label], index) => {
      const button = container.children[index] ?? container.appendChild(this.createActionButton(index));
      if (button.textContent !== label) button.textContent = label;
    });
  }

  /** @param {number} index */
  createActionButton(index) {
    const button = createElement("button");
    button.addEventListener("click", () => {
      this.actions[index][1]();
      this.update();
      if (!button.isConnected && document.activeElement === document.body) this.focus();
    });
    return button;
  }

  actionsAtCursor() {
    const { view, stack } = this;
    const { cursor, cursorSpan, selected, timeline } = view;
    /** @type {Action[]} */
    const actions = [];
    if (selected && cursor === selected) {
      if (stack.length > 1 && stack.includes(selected)) {
        const next = (stack.indexOf(selected) + 1) % stack.length;
        actions.push([`Next of ${grouped(stack.length)} findings here`, () => this.listeners.onOpen(stack[next].card)]);
      }
      const { length } = selected.occurrences;
      if (length > 1) actions.push(["Next occurrence", () => view.select(selected, (view.occurrence + 1) % length)]);
    } else if (cursor && (isFlag(cursor) || timeline.flagOf(cursor))) {
      actions.push(["Open the finding", () => this.openCursor()]);
    }
    const [linked] = cursorSpan ? timeline.linkedTo(cursorSpan) : [];
    if (linked) actions.push([isCommand(linked) ? "Go to its command" : "Go to its call", () => view.frame(linked)]);
    return actions;
  }
}
