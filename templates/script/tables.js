/**
 * Sorts the table by the column whose heading is clicked.
 * @param {HTMLTableElement} table
 */
function makeSortable(table) {
  const headings = findAll("th", HTMLTableCellElement, table);
  headings.forEach((heading, column) => {
    const isNumeric = heading.classList.contains("number");
    heading.replaceChildren(createElement("button", heading.textContent ?? ""));
    heading.addEventListener("click", () => {
      const descends = heading.ariaSort ? heading.ariaSort === "ascending" : isNumeric;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = descends ? "descending" : "ascending";
      const compare = isNumeric ? compareNumbers : compareTexts;
      const rows = [...table.tBodies[0].rows];
      rows.sort((a, b) => compare(a.cells[column], b.cells[column], descends ? -1 : 1));
      table.tBodies[0].append(...rows);
    });
  });
}

/** @typedef {(a: HTMLElement, b: HTMLElement, direction: number) => number} CellOrder */

/**
 * Cells without a value come last in either direction.
 * @type {CellOrder}
 */
const compareNumbers = ({ dataset: a }, { dataset: b }, direction) =>
  a.value && b.value ? (Number(a.value) - Number(b.value)) * direction : Number(!a.value) - Number(!b.value);

/** @type {CellOrder} */
const compareTexts = (a, b, direction) =>
  (a.textContent ?? "").localeCompare(b.textContent ?? "", "en", { numeric: true }) * direction;
