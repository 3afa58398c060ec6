// Buttons, keys, the wheel and the address: all of them only choose the run and the step.

const { runs, omissions } = JSON.parse(byId("data").textContent);
const view = { run: null, at: 0, shift: 0 };

function show(at) {
  const { run } = view;
  view.at = Math.max(0, Math.min(at, run.steps.length - 1));
  const step = run.steps[view.at];
  view.shift = drawStrip(run, view.at, 0);
  drawSource(run, step);
  drawStep(run, step);
  drawState(run, view.at);
  byId("slider").value = view.at;
  fill("position", `${view.at + 1} / ${run.steps.length}`);
}

function showRun(index) {
  const run = (view.run = runs[index].width ? runs[index] : prepare(runs[index]));
  const worst = SEVERITIES.find((severity) => run.findings.some((each) => severityOf(each) === severity));
  document.title = `${run.program} · aclnn-emu`;
  fill("program", run.program);
  fill("facts", `${run.soc} · schedule ${run.schedule}`);
  fill("findings", worst ? counted(run.findings.length, "finding") : "no findings");
  Object.assign(byId("findings"), { disabled: !worst, className: worst ?? "" });
  byId("slider").max = run.steps.length - 1;
  byId("runs").value = index;
}

// The address names a step as #12, or the first finding as #finding.
function showAddressed() {
  const wanted = location.hash.slice(1);
  const opening = view.run.steps.find((step) => step.category === "phase1")?.index ?? 0;
  const numbered = /^\d+$/.test(wanted) ? Number(wanted) - 1 : undefined;
  show((wanted === "finding" ? view.run.findings[0]?.step : numbered) ?? opening);
}

function jump(direction) {
  const { steps } = view.run;
  let at = view.at + direction;
  while (steps[at] && !steps[at].isMajor) at += direction;
  show(at);
}

function nextFinding() {
  const { findings } = view.run;
  if (findings.length) show((findings.find((each) => each.step > view.at) ?? findings[0]).step);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
}

const BUTTONS = {
  "back-far": () => jump(-1),
  back: () => show(view.at - 1),
  next: () => show(view.at + 1),
  "next-far": () => jump(1),
  findings: nextFinding,
  theme: switchTheme,
};
const KEYS = {
  arrowleft: (event) => BUTTONS[event.shiftKey ? "back-far" : "back"](),
  arrowright: (event) => BUTTONS[event.shiftKey ? "next-far" : "next"](),
  pageup: BUTTONS["back-far"], // what a presenter's clicker sends
  pagedown: BUTTONS["next-far"],
  home: () => show(0),
  end: () => show(Infinity),
  f: nextFinding,
  t: switchTheme,
};

for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
addEventListener("keydown", (event) => {
  const action = KEYS[event.key.toLowerCase()];
  if (action && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    action(event);
  }
});
addEventListener("click", (event) => {
  const target = event.target.closest?.("[data-step]");
  if (target) show(Number(target.dataset.step));
});
byId("strip").addEventListener("wheel", (event) => {
  const timeline = byId("timeline");
  const scrollsLanes = timeline.scrollHeight > timeline.clientHeight;
  const distance = event.deltaX || (scrollsLanes ? 0 : event.deltaY);
  if (distance) {
    event.preventDefault();
    view.shift = drawStrip(view.run, view.at, view.shift + distance);
  }
});
byId("slider").addEventListener("input", (event) => show(Number(event.target.value)));
byId("runs").addEventListener("change", (event) => {
  showRun(event.target.selectedIndex);
  show(0);
});
addEventListener("resize", () => show(view.at));
addEventListener("hashchange", showAddressed);

fill("runs", runs.map((run, index) => new Option(`${index + 1}. ${run.program}`, index)));
fill("omissions", omissions.join(" "));
byId("runs").hidden = runs.length === 1;
byId("omissions").hidden = omissions.length === 0;
showRun(0);
showAddressed();
