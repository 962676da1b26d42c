/* global Timeline */

// Everything here adds to a page that can be read without it. Text only ever goes into
// `textContent` or onto the canvas.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} root
 */
function all(selector, type, root = document) {
  return [...root.querySelectorAll(selector)].flatMap((element) => (element instanceof type ? [element] : []));
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

const root = document.documentElement;
const cards = all(".finding", HTMLDetailsElement);
const dark = matchMedia("(prefers-color-scheme: dark)");

/** Tells the timeline that it must be drawn again. */
function changed() {
  dispatchEvent(new Event("reportchange"));
}

function setUpTheme() {
  dark.addEventListener("change", changed);
  byId("theme").addEventListener("click", () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : dark.matches;
    root.dataset.theme = isDark ? "light" : "dark";
    changed();
  });
}

/** @returns {() => void} What clears the filters. */
function setUpFilters() {
  const severities = all("#filters [type=checkbox]", HTMLInputElement);
  const [rule] = all("#filter-rule", HTMLSelectElement);
  const [text] = all("#filter-text", HTMLInputElement);
  const texts = cards.map((card) => (card.textContent ?? "").toLowerCase());
  const apply = () => {
    const words = text.value.toLowerCase().split(/\s+/);
    cards.forEach((card, index) => {
      card.hidden = !(
        severities.some((box) => box.checked && box.value === card.dataset.severity) &&
        ["", card.dataset.rule].includes(rule.value) &&
        words.every((word) => texts[index].includes(word))
      );
    });
    const shown = cards.filter((card) => !card.hidden).length;
    byId("findings-count").textContent = shown === cards.length ? `${shown}` : `${shown} of ${cards.length}`;
    byId("no-match").hidden = shown > 0;
    changed();
  };
  document.getElementById("filters")?.addEventListener("input", apply);
  return () => {
    severities.forEach((box) => (box.checked = true));
    rule.value = text.value = "";
    apply();
  };
}

/** @param {HTMLTableElement} table */
function makeSortable(table) {
  const headings = all("th", HTMLTableCellElement, table);
  headings.forEach((heading, column) => {
    const isNumeric = heading.classList.contains("number");
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    heading.addEventListener("click", () => {
      const descends = heading.ariaSort ? heading.ariaSort === "ascending" : isNumeric;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = descends ? "descending" : "ascending";
      const rows = [...table.tBodies[0].rows].sort((first, second) => {
        const [a, b] = (descends ? [second, first] : [first, second]).map((row) => row.cells[column]);
        return isNumeric
          ? Number(a.dataset.value ?? -1) - Number(b.dataset.value ?? -1)
          : (a.textContent ?? "").localeCompare(b.textContent ?? "", "en", { numeric: true });
      });
      table.tBodies[0].append(...rows);
    });
  });
}

/**
 * Pans and zooms by pointer and keyboard.
 * @param {HTMLCanvasElement} canvas
 * @param {() => Timeline} current
 * @param {(card: HTMLDetailsElement) => void} reveal
 */
function setUpGestures(canvas, current, reveal) {
  const tooltip = byId("tooltip");
  const pan = (/** @type {number} */ pixels) => current().show(current().start + pixels / current().scale, current().range);
  /** @type {Record<string, () => void>} */
  const keys = {
    "+": () => current().zoom(2),
    "=": () => current().zoom(2),
    "-": () => current().zoom(0.5),
    0: () => current().show(0, Infinity),
    ArrowLeft: () => pan(-120),
    ArrowRight: () => pan(120),
  };
  for (const [id, key] of [["zoom-in", "+"], ["zoom-out", "-"], ["zoom-fit", "0"]]) {
    byId(id).addEventListener("click", () => {
      keys[key]();
      changed();
    });
  }
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !(event.key in keys)) return;
    event.preventDefault();
    keys[event.key]();
    changed();
  });
  // The plain wheel is left to the page, which scrolls under the timeline.
  canvas.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) {
      current().zoom(2 ** Math.max(-1, Math.min(1, -event.deltaY / 60)), current().timeAt(event.offsetX));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      pan(event.deltaX);
    } else {
      return;
    }
    event.preventDefault();
    changed();
  });
  canvas.addEventListener("dblclick", (event) => {
    current().zoom(4, current().timeAt(event.offsetX));
    changed();
  });

  let [pressedAt, draggedTo] = [0, 0];
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    pressedAt = draggedTo = event.clientX;
  });
  canvas.addEventListener("click", (event) => {
    const finding = current().at(event.offsetX, event.offsetY)?.finding;
    if (finding && Math.abs(event.clientX - pressedAt) < 4) reveal(finding.element);
  });
  canvas.addEventListener("pointerleave", () => (tooltip.hidden = true));
  canvas.addEventListener("pointermove", (event) => {
    const isDragged = canvas.hasPointerCapture(event.pointerId);
    const hit = isDragged ? undefined : current().at(event.offsetX, event.offsetY);
    tooltip.hidden = !hit;
    tooltip.textContent = hit?.text ?? "";
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, root.clientWidth - tooltip.offsetWidth - 8))}px`;
    tooltip.style.top = `${event.clientY + 18}px`;
    canvas.style.cursor = hit?.finding ? "pointer" : "";
    if (isDragged) {
      pan(draggedTo - event.clientX);
      draggedTo = event.clientX;
      changed();
    }
  });
}

/**
 * @param {(card: HTMLDetailsElement) => void} reveal
 * @returns {(card: HTMLDetailsElement) => void} What shows a finding's place.
 */
function setUpTimeline(reveal) {
  const [canvas] = all("#timeline canvas", HTMLCanvasElement);
  if (!canvas) return () => {};
  const [section, lanes] = [byId("timeline"), /** @type {HTMLElement} */ (canvas.parentElement)];
  const [chooser] = all("#timeline-trace", HTMLSelectElement);
  /** @type {{views: View[], findings: Marks[]}} */
  const data = JSON.parse(byId("data").textContent ?? "");
  const findings = data.findings.map((marks) => {
    const element = /** @type {HTMLDetailsElement} */ (byId(`finding-${marks.number}`));
    const title = element.querySelector(".message")?.textContent ?? "";
    return { ...marks, element, title, severity: element.dataset.severity ?? "" };
  });
  const timelines = data.views.map(
    (view, index) => new Timeline(canvas, view, findings.filter((finding) => finding.view === index)),
  );
  const current = () => timelines[chooser.selectedIndex];
  const draw = () => {
    const { selected } = current();
    current().draw();
    byId("timeline-status").textContent = `${selected ? `${selected.element.dataset.rule}: ` : ""}${current().describe()}`;
    const isDocked = getComputedStyle(section).position === "sticky";
    root.style.setProperty("--docked", `${isDocked ? section.offsetHeight : 0}px`);
  };
  const select = (/** @type {HTMLDetailsElement} */ card) => {
    const finding = findings.find(({ element }) => element === card);
    cards.forEach((other) => other.classList.toggle("selected", other === finding?.element));
    timelines.forEach((timeline) => (timeline.selected = undefined));
    if (finding) {
      chooser.selectedIndex = finding.view;
      current().select(finding);
    }
    draw();
    if (finding) lanes.scrollTop = current().yOf(current().threadRows.get(finding.calls[0].thread) ?? 0) + 40 - lanes.clientHeight;
  };

  for (const { element } of findings) {
    const button = Object.assign(document.createElement("button"), { textContent: "Show in the timeline" });
    element.querySelector(".advice")?.append(button);
    element.querySelector("summary")?.addEventListener("click", () => select(element));
    button.addEventListener("click", () => {
      select(element);
      canvas.focus({ preventScroll: getComputedStyle(section).position === "sticky" });
    });
  }
  setUpGestures(canvas, current, reveal);
  chooser.addEventListener("change", draw);
  addEventListener("reportchange", draw);
  addEventListener("resize", draw);
  draw();
  return select;
}

function main() {
  root.classList.add("has-script");
  setUpTheme();
  all("table.sortable", HTMLTableElement).forEach(makeSortable);
  const clearFilters = setUpFilters();
  const reveal = (/** @type {HTMLDetailsElement} */ card) => {
    if (card.hidden) clearFilters();
    card.open = true;
    select(card);
    card.scrollIntoView();
    card.querySelector("summary")?.focus({ preventScroll: true });
  };
  const select = setUpTimeline(reveal);
  const follow = (/** @type {string} */ hash) => cards.filter((card) => `#${card.id}` === hash).forEach(reveal);
  all("#first li a", HTMLAnchorElement).forEach((link) => link.addEventListener("click", () => follow(link.hash)));
  addEventListener("hashchange", () => follow(location.hash));
  follow(location.hash);
}

main();
