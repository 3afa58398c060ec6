// What the drawing needs to know of a run, worked out once.

const PHASE_1 = /Get(Max)?WorkspaceSize$/;
const SEVERITIES = ["error", "warning", "note"];
const WIDTH = { minor: 11, gap: 5, flowGap: 12, letter: 7.8, padding: 16, longestLabel: 22 };

function categoryOf(run, step) {
  if (step.kind === "finding") return severityOf(run.findings[step.finding]);
  if (/Synchronize|Wait|RecordEvent|RecordNotify|^wait for/.test(step.name)) return "wait";
  if (step.kind === "task") return step.name.startsWith("aclmdlRI") ? "wait" : "task";
  if (PHASE_1.test(step.name)) return "phase1";
  if (step.arguments.some(([name]) => name === "workspaceSize")) return "phase2";
  return /Memcpy|Memset/.test(step.name) ? "copy" : "other";
}

const severityOf = (finding) => SEVERITIES.find((each) => each === finding.severity) ?? "note";

function labelOf(step) {
  const name = step.name.replace(PHASE_1, "").replace(/^acl(nn|rt|mdlRI)?/, "");
  return name.length > WIDTH.longestLabel ? `${name.slice(0, WIDTH.longestLabel - 1)}…` : name;
}

function roleOf(step) {
  if (step.kind === "task") return `task ${step.number}`;
  if (step.kind === "finding") return step.category;
  return { phase1: "phase 1", phase2: "phase 2" }[step.category] ?? `call ${step.number}`;
}

// A party that queued work is shown by that work, if it had begun when the finding came.
function markParties(run) {
  const tasksOf = Map.groupBy(run.steps, (step) => step.asked);
  for (const finding of run.findings) {
    for (const party of finding.parties) {
      const task = tasksOf.get(party.step)?.findLast((each) => each.index < finding.step);
      party.shownAt = party.step === null ? null : task?.index ?? party.step;
    }
    for (const party of finding.parties.slice(0, 2)) {
      if (party.shownAt !== null) (run.steps[party.shownAt].blamedBy ??= []).push(finding);
    }
  }
}

function layOut(run) {
  const queuers = new Set(run.tasks.map((task) => task.queued));
  let x = WIDTH.gap;
  for (const step of run.steps) {
    const isPlain = step.category === "other" || step.category === "copy";
    const isNotable = step.failed || step.blamedBy || queuers.has(step.index);
    step.isMajor = Boolean(!isPlain || isNotable || /^aclmdlRI|Graph$/.test(step.name));
    const letters = Math.max(labelOf(step).length, roleOf(step).length * 0.85);
    const margin = step.isMajor ? WIDTH.flowGap / 2 : 0;
    step.width = step.isMajor ? letters * WIDTH.letter + WIDTH.padding : WIDTH.minor;
    step.x = x + margin;
    x = step.x + step.width + margin + WIDTH.gap;
  }
  run.width = x;
}

function prepare(run) {
  run.steps.forEach((step, index) => Object.assign(step, { index, category: categoryOf(run, step) }));
  run.sources = new Map(run.sources);
  run.taskNumbered = new Map(run.tasks.map((task) => [task.number, task]));
  run.tasksOfExecutor = Map.groupBy(run.tasks, (task) => task.executor);
  for (const step of run.steps) {
    if (Number.isInteger(step.during)) run.steps[step.during].lastTask = step;
  }
  markParties(run);
  layOut(run);
  return run;
}
