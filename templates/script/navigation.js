/**
 * @typedef {object} PageState What an entry of the browser's history remembers.
 * @property {FilterValues} [filters]
 * @property {string} [trace] The name of the trace in the timeline.
 * @property {string[]} openCards Their ids.
 * @property {string} [selectedCard]
 */

/** Keeps the selected finding, the filters, the timeline, the address and the history in step. */
class PageNavigation {
  constructor() {
    this.cards = findAll(".finding", HTMLDetailsElement);
    this.deadLinkNotice = findOne("#no-such-finding", HTMLElement);
    /** @type {Card | undefined} */
    this.selected = undefined;
    this.filters = this.cards.length > 0 ? new Filters(this.cards, () => this.onFilter()) : undefined;
    const onOpen = (/** @type {Card} */ card) => this.reveal(card);
    const onClear = () => this.choose(undefined);
    this.timeline = document.querySelector("#timeline")
      ? new TimelinePanel({ onOpen, onClear, onTraceChange: () => this.save() })
      : undefined;

    for (const card of this.cards) this.listenTo(card);
    for (const link of findAll("a[href^='#finding-']", HTMLAnchorElement)) {
      link.addEventListener("click", (event) => {
        if (isModified(event) || event.shiftKey) return;
        // The entry is made before the page scrolls, so that Back returns to where the link is.
        event.preventDefault();
        history.pushState(null, "", link.hash);
        this.enter();
      });
    }
    addEventListener("popstate", () => this.enter());
    this.enter();
  }

  /** @param {Card} card */
  listenTo(card) {
    findOne("summary", HTMLElement, card).addEventListener("click", () => this.choose(card));
    card.addEventListener("toggle", () => this.save());
    for (const button of findAll("button.show", HTMLButtonElement, card)) {
      button.addEventListener("click", () => {
        if (button.value) this.timeline?.showTrace(Number(button.value));
        this.choose(card);
        this.timeline?.focus();
      });
    }
  }

  /** Shows the current entry of the history: as it was left, or if it is new, what its address names. */
  enter() {
    /** @type {PageState | null} */
    const state = history.state;
    const selected = this.cards.find((card) => card.id === state?.selectedCard);
    const named = this.cardInAddress();
    // After a reload, the report may be a new one in which the selected card has another id, or none.
    if (state && (selected || !state.selectedCard)) this.restore(state, selected);
    else if (named) this.reveal(named);
    else this.save();

    this.deadLinkNotice.hidden = named !== undefined || !location.hash.startsWith("#finding-");
    if (!this.deadLinkNotice.hidden) scrollTo(0, 0);
  }

  cardInAddress() {
    const id = location.hash.slice(1);
    // An id names a trace only while several findings have its fingerprint.
    const fingerprint = (/** @type {string} */ id) => id.replace(/-in-.*/, "");
    return (
      this.cards.find((card) => card.id === id) ?? this.cards.find((card) => fingerprint(card.id) === fingerprint(id))
    );
  }

  /**
   * The browser restores how far the page was scrolled.
   * @param {PageState} state
   * @param {Card | undefined} selected
   */
  restore(state, selected) {
    if (state.filters) this.filters?.set(state.filters);
    const open = new Set(state.openCards);
    for (const card of this.cards) card.open = open.has(card.id);
    this.select(selected);
    this.timeline?.restore(state.trace);
  }

  /**
   * Opens the card and scrolls to it.
   * @param {Card} card
   */
  reveal(card) {
    if (card.hidden) this.filters?.set(NO_FILTERS);
    card.open = true;
    this.choose(card);
    card.scrollIntoView();
    findOne("summary", HTMLElement, card).focus({ preventScroll: true });
  }

  /**
   * Selects the card, and puts it into the address.
   * @param {Card | undefined} card
   */
  choose(card) {
    this.select(card);
    this.deadLinkNotice.hidden = true;
    this.save(card ? `#${card.id}` : location.href.split("#")[0]);
  }

  /** @param {Card | undefined} card */
  select(card) {
    this.selected?.classList.remove("selected");
    this.selected = card;
    card?.classList.add("selected");
    this.timeline?.showFinding(card);
  }

  onFilter() {
    this.timeline?.update();
    if (this.selected?.hidden) this.choose(undefined);
    else this.save();
  }

  /** @param {string} [address] */
  save(address) {
    /** @type {PageState} */
    const state = {
      filters: this.filters?.values,
      trace: this.timeline?.traceName,
      openCards: this.cards.filter((card) => card.open).map((card) => card.id),
      selectedCard: this.selected?.id,
    };
    history.replaceState(state, "", address);
  }
}
