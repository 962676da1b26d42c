// Typed access to the page. Text only ever goes into `textContent` or onto the canvas.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} root
 */
function findAll(selector, type, root = document) {
  return [...root.querySelectorAll(selector)].flatMap((element) => (element instanceof type ? [element] : []));
}

/**
 * An element that the template always has.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} root
 */
function findOne(selector, type, root = document) {
  const element = root.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${selector}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} textContent
 */
function createElement(tag, textContent = "") {
  return Object.assign(document.createElement(tag), { textContent });
}

/**
 * Whether the key or click is meant for the browser, as one that opens a link in a new tab is.
 * @param {KeyboardEvent | MouseEvent} event
 */
function isModified(event) {
  return event.ctrlKey || event.metaKey || event.altKey;
}

/** @param {number} number */
function grouped(number) {
  return number.toLocaleString("en");
}
