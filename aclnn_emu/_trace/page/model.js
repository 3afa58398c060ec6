// What the drawing needs to know of a run, worked out once.

const PHASE_1 = /Get(Max)?WorkspaceSize$/;
const SEVERITIES = ["error", "warning", "note"];
const WIDTH = { minor: 11, gap: 5, flowGap: 12, letter: 7.8, padding: 16, longestLabel: 22 };

function categoryOf(run, step) {
  if (step.kind === "finding") return severityOf(run.findings[step.finding]);
  if (step.kind === "node") return "task";
  if (step.kernel) return "phase2";
  if (/Synchronize|Wait|RecordEvent|RecordNotify|^wait for/.test(step.name)) return "wait";
  if (step.kind === "task") return step.name.startsWith("aclmdlRI") ? "wait" : "task";
  if (PHASE_1.test(step.name)) return "phase1";
  if (step.arguments.some(([name]) => name === "workspaceSize")) return "phase2";
  if (step.name.startsWith("Hccl") && (step.queues || step.isCaptured)) return "phase2";
  return /Memcpy|Memset/.test(step.name) ? "copy" : "other";
}

const severityOf = (finding) => SEVERITIES.find((each) => each === finding.severity) ?? "note";

// A model's lane is called "model #1 (stream #2)".
const deviceOf = (run, lane) => run.thingNamed.get(lane.replace(/model #\d+ \((.*)\)/, "$1"))?.device;

function labelOf(step) {
  const name = step.node ?? (step.kernel ?? step.name).replace(PHASE_1, "").replace(/^acl(nn|rt|mdlRI)?/, "");
  return name.length > WIDTH.longestLabel ? `${name.slice(0, WIDTH.longestLabel - 1)}…` : name;
}

function roleOf(step) {
  if (step.kind === "task") return `task ${step.number}`;
  if (step.kind === "finding") return step.category;
  if (step.kind === "node") return step.name;
  if (step.category === "phase2" && !step.name.startsWith("aclnn")) return "launch";
  return { phase1: "phase 1", phase2: "phase 2" }[step.category] ?? `call ${step.number}`;
}

function layOut(run) {
  let x = WIDTH.gap;
  for (const step of run.steps) {
    const isPlain = step.category === "other" || step.category === "copy";
    const isNotable = step.failed || step.blamedBy || step.queues || step.isCaptured;
    step.isMajor = Boolean(!isPlain || isNotable || /^aclmdlRI|Graph$/.test(step.name));
    const letters = Math.max(labelOf(step).length, roleOf(step).length * 0.85);
    const margin = step.isMajor ? WIDTH.flowGap / 2 : 0;
    step.width = step.isMajor ? letters * WIDTH.letter + WIDTH.padding : WIDTH.minor;
    step.x = x + margin;
    x = step.x + step.width + margin + WIDTH.gap;
  }
  run.width = x;
}

function countLines(run) {
  run.stepsOfLine = new Map();
  for (const [site, steps] of Map.groupBy(run.steps, (step) => step.site)) {
    for (const place of new Set(run.sites[site]?.map(({ file, line }) => `${file}:${line}`))) {
      run.stepsOfLine.set(place, (run.stepsOfLine.get(place) ?? 0) + steps.length);
    }
  }
}

function prepare(run) {
  const changes = run.things.flatMap(({ subject, states }) => states.map(([at]) => ({ subject, at })));
  run.steps.forEach((step, index) => (step.index = index));
  run.findings.forEach((finding) => (finding.run = run));
  run.sources = new Map(run.sources);
  run.thingNamed = new Map(run.things.map((thing) => [thing.subject, thing]));
  run.thingsChangedAt = Map.groupBy(changes, (change) => change.at);
  run.taskNumbered = new Map(run.tasks.map((task) => [task.number, task]));
  run.tasksOfExecutor = Map.groupBy(run.tasks, (task) => task.executor);
  connect(run);
  for (const step of run.steps) {
    if (step.name.includes("LaunchKernel")) step.kernel = step.queues?.[0].api;
    step.category = categoryOf(run, step);
  }
  run.opening = run.steps.find((step) => /^(phase|task)/.test(step.category))?.index ?? 0;
  markParties(run);
  countLines(run);
  layOut(run);
}
