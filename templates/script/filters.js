/**
 * @typedef {HTMLDetailsElement} Card The card of a finding.
 * @typedef {{hiddenSeverities: string[], rule: string, text: string}} FilterValues
 */

/** @type {FilterValues} */
const NO_FILTERS = { hiddenSeverities: [], rule: "", text: "" };

/** Hides the cards that do not match the controls above them. */
class Filters {
  /**
   * @param {Card[]} cards
   * @param {() => void} onInput Called when the user has changed the filters.
   */
  constructor(cards, onInput) {
    this.cards = cards;
    this.texts = cards.map(searchedText);
    this.severities = findAll("#filters [type=checkbox]", HTMLInputElement);
    this.rule = findOne("#filter-rule", HTMLSelectElement);
    this.text = findOne("#filter-text", HTMLInputElement);
    this.clearButton = findOne("#clear-filters", HTMLButtonElement);

    const form = findOne("#filters", HTMLFormElement);
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", () => {
      this.apply();
      onInput();
    });
    this.clearButton.addEventListener("click", () => {
      this.set(NO_FILTERS);
      this.text.focus();
      onInput();
    });
    this.apply();
  }

  /** @returns {FilterValues} */
  get values() {
    const hiddenSeverities = this.severities.filter((box) => !box.checked).map((box) => box.value);
    return { hiddenSeverities, rule: this.rule.value, text: this.text.value };
  }

  /** @param {FilterValues} values */
  set({ hiddenSeverities, rule, text }) {
    for (const box of this.severities) box.checked = !hiddenSeverities.includes(box.value);
    // After a reload, the report may be a new one without that rule.
    this.rule.value = [...this.rule.options].some((option) => option.value === rule) ? rule : "";
    this.text.value = text;
    this.apply();
  }

  apply() {
    const { hiddenSeverities, rule, text } = this.values;
    const words = text.toLowerCase().split(/\s+/);
    this.cards.forEach((card, index) => {
      card.hidden =
        hiddenSeverities.includes(card.dataset.severity ?? "") ||
        (rule !== "" && rule !== card.dataset.rule) ||
        !words.every((word) => this.texts[index].includes(word));
    });
    const matches = this.cards.filter((card) => !card.hidden).length;
    const isFiltered = hiddenSeverities.length > 0 || rule !== "" || text !== "";
    findOne("#match-count", HTMLElement).textContent = isFiltered ? `${grouped(matches)} of ` : "";
    findOne("#no-match", HTMLElement).hidden = matches > 0;
    this.clearButton.disabled = !isFiltered;
  }
}

/**
 * What the finding is about, without the calls and lines around it and without general advice.
 * @param {Card} card
 */
function searchedText(card) {
  const parts = findAll(".searched", HTMLElement, card).map((part) => part.textContent);
  return [card.id, ...parts].join(" ").toLowerCase();
}
