// The light or dark theme. This file runs in the page's head, so that the other theme never flashes.

const THEME_KEY = "trace-lint-theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/**
 * Reads or writes the stored choice.
 * @param {(storage: Storage) => void} use
 */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // A page in a sandbox has no storage, so the choice lasts only until it is closed.
  }
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : prefersDark.matches;
  const theme = isDark ? "light" : "dark";
  dataset.theme = theme;
  withStorage((storage) => storage.setItem(THEME_KEY, theme));
}

withStorage((storage) => {
  const theme = storage.getItem(THEME_KEY);
  if (theme) document.documentElement.dataset.theme = theme;
});
document.documentElement.classList.add("has-script");
