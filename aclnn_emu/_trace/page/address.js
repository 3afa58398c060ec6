// The address names the run, the step and the theme: #run=2&step=24&theme=dark, #24 or #finding.

const SETTLING_MS = 300;
const address = { isStepping: false, timer: 0 };

function addressed() {
  const hash = location.hash.slice(1);
  const fields = new URLSearchParams(/^\d+$/.test(hash) ? `step=${hash}` : hash);
  const finding = fields.has("finding") && findings[0];
  if (finding) return [finding.run, finding.step];
  const run = runs[fields.get("run") - 1] ?? runs[0];
  const step = parseInt(fields.get("step"), 10);
  return [run, Number.isNaN(step) ? run.opening : step - 1];
}

function addressedTheme() {
  const theme = new URLSearchParams(location.hash.slice(1)).get("theme");
  return ["light", "dark"].includes(theme) && theme;
}

function writeAddress(isNewEntry) {
  const { theme } = document.documentElement.dataset;
  const fields = { run: runs.indexOf(view.run) + 1, step: view.at + 1, ...(theme && { theme }) };
  const hash = `#${new URLSearchParams(fields)}`;
  clearTimeout(address.timer);
  if (hash !== location.hash) history[isNewEntry ? "pushState" : "replaceState"](null, "", hash);
}

// Back undoes one jump, or one series of steps. Browsers limit how often the address may change,
// so it waits for a held key or a dragged slider to rest.
function recordMove({ isStep, isRapid }) {
  const isNewEntry = !(isStep && address.isStepping);
  address.isStepping = isStep;
  if (isNewEntry || !isRapid) return writeAddress(isNewEntry);
  clearTimeout(address.timer);
  address.timer = setTimeout(writeAddress, SETTLING_MS, false);
}

function followAddress() {
  clearTimeout(address.timer);
  address.isStepping = false;
  show(...addressed());
  const { theme } = document.documentElement.dataset;
  if (theme && theme !== addressedTheme()) writeAddress(false);
}
