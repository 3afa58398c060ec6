// Buttons, keys and the search box.

const stepTo = (at, event) => goTo(view.run, at, { isStep: true, isRapid: event.repeat || event.type === "input" });

function nextMajor(direction) {
  const { steps } = view.run;
  let at = view.at + direction;
  while (steps[at] && !steps[at].isMajor) at += direction;
  return at;
}

function nextFinding() {
  const runsOn = (each) => runs.indexOf(each.run) - runs.indexOf(view.run);
  const next = findings.find((each) => (runsOn(each) || each.step - view.at) > 0) ?? findings[0];
  if (next) goTo(next.run, next.step);
}

function nextOf(steps, isBackwards) {
  const next = isBackwards
    ? steps.findLast((step) => step.index < view.at) ?? steps.at(-1)
    : steps.find((step) => step.index > view.at) ?? steps[0];
  if (next) goTo(view.run, next.index);
}

function searchFor(query) {
  byId("query").value = query;
  search();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  writeAddress(false);
}

const BUTTONS = {
  "back-far": (event) => stepTo(nextMajor(-1), event),
  back: (event) => stepTo(view.at - 1, event),
  next: (event) => stepTo(view.at + 1, event),
  "next-far": (event) => stepTo(nextMajor(1), event),
  findings: nextFinding,
  theme: switchTheme,
};
const KEYS = {
  arrowleft: (event) => BUTTONS[event.shiftKey ? "back-far" : "back"](event),
  arrowright: (event) => BUTTONS[event.shiftKey ? "next-far" : "next"](event),
  pageup: BUTTONS["back-far"], // what a presenter's clicker sends
  pagedown: BUTTONS["next-far"],
  home: () => goTo(view.run, 0),
  end: () => goTo(view.run, Infinity),
  f: nextFinding,
  n: (event) => nextOf(view.hits, event.shiftKey),
  t: switchTheme,
  "/": () => {
    byId("query").focus();
    byId("query").select();
  },
};
// By the data attribute of what was clicked.
const CLICKS = {
  step: ({ step, run }) => goTo(runs[run] ?? view.run, Number(step)),
  tab: ({ tab }) => openTab(tab),
  file: ({ file }) => openTab("file", file),
  search: ({ search }) => {
    searchFor(search);
    openTab("matches");
  },
  line: ({ line }) => {
    searchFor(line);
    nextOf(view.hits);
  },
};

for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
addEventListener("keydown", (event) => {
  const action = KEYS[event.key.toLowerCase()];
  const isTyping = event.target.matches?.("#query, select");
  if (action && !(isTyping || event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    action(event);
  }
});
addEventListener("click", (event) => {
  for (const [name, action] of Object.entries(CLICKS)) {
    const target = event.target.closest?.(`[data-${name}]`);
    if (target) return action(target.dataset);
  }
});
byId("query").addEventListener("input", (event) => {
  search();
  openTab(event.target.value.trim() ? "matches" : "calls");
});
byId("query").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.isComposing) nextOf(view.hits, event.shiftKey);
  if (event.key === "Escape") event.target.blur();
});
byId("slider").addEventListener("input", (event) => stepTo(Number(event.target.value), event));
byId("runs").addEventListener("change", (event) => {
  const run = runs[event.target.selectedIndex];
  goTo(run, run.opening);
});
addEventListener("resize", () => show(view.run, view.at));
addEventListener("hashchange", followAddress);

const runOption = ({ program, findings }, index) =>
  new Option(`${index + 1}. ${program}${findings.length ? `, ${counted(findings.length, "finding")}` : ""}`, index);
fill("runs", runs.map(runOption));
byId("runs").hidden = runs.length === 1;
if (addressedTheme()) document.documentElement.dataset.theme = addressedTheme();
drawVerdict();
followAddress();
