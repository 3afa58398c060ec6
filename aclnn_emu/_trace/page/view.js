// What is shown: a run and a step of it. Showing one draws every part of the page.

const { runs, signal, omissions } = JSON.parse(byId("data").textContent);
runs.forEach(prepare);
const findings = runs.flatMap((run) => run.findings);
const view = { run: null, at: 0, shift: 0, tab: "calls", file: "", hits: [] };

function drawVerdict() {
  const worst = SEVERITIES.find((severity) => findings.some((each) => severityOf(each) === severity));
  const isUnfinished = runs.some((run) => run.isUnfinished);
  const without = signal ? "ended by a signal" : isUnfinished ? "unfinished" : "no findings";
  fill("findings", worst ? counted(findings.length, "finding") : without);
  Object.assign(byId("findings"), { disabled: !worst, className: worst ?? (signal ? "error" : "") });
}

function drawHeader(run) {
  const ending = signal
    ? `The program ended by ${signal}, so the checks at its end never ran.`
    : run.isUnfinished && "This run stops before its end: the process was killed, called _exit, or still runs.";
  const notes = [ending, ...omissions].filter(Boolean);
  document.title = `${run.program} · aclnn-emu`;
  fill("program", run.program);
  fill("facts", `${run.soc} · schedule ${run.schedule}`);
  fill("notes", notes.join(" "));
  byId("notes").hidden = notes.length === 0;
  byId("slider").max = run.steps.length - 1;
  byId("runs").value = runs.indexOf(run);
}

// A button that led here may be drawn anew, or be gone. Its twin or its panel then takes the focus.
function keepingFocus(draw) {
  const focused = document.activeElement;
  const panel = focused.closest("[tabindex='-1']");
  draw();
  if (focused.isConnected || !panel) return;
  const twin = [...panel.querySelectorAll("button")].find((each) => each.textContent === focused.textContent);
  (twin ?? panel).focus({ preventScroll: true });
}

function show(run, at) {
  const isNewRun = run !== view.run;
  Object.assign(view, { run, at: Math.max(0, Math.min(at, run.steps.length - 1)) });
  const step = run.steps[view.at];
  if (isNewRun) {
    drawHeader(run);
    search();
  }
  keepingFocus(() => {
    if (isNewRun) drawStrip(run, view.at, 0); // the names of its lanes decide the strip's width
    view.shift = drawStrip(run, view.at, 0);
    revealLane(step.lane);
    drawTab();
    drawStep(run, step);
    drawState(run, view.at);
  });
  byId("slider").value = view.at;
  fill("position", `${view.at + 1} / ${run.steps.length}`);
}

function goTo(run, at, manner = {}) {
  show(run, at);
  recordMove(manner);
}

function search() {
  view.hits = matchingSteps(view.run, byId("query").value);
  drawOverview(view.run, view.hits);
}
