// Starts the page. The script only adds to it: the findings can be read without.

function main() {
  findAll("table.sortable", HTMLTableElement).forEach(makeSortable);
  const { timeline } = new PageNavigation();
  findOne("#theme", HTMLButtonElement).addEventListener("click", () => {
    toggleTheme();
    timeline?.update();
  });
  prefersDark.addEventListener("change", () => timeline?.update());
}

main();
