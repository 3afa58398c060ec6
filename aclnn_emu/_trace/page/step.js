// The panel of what one step did.

const MOST_CHANGES = 30;
const MOST_RELATIVES = 6;
const LESSONS = {
  phase1: "Phase 1 checks the descriptors and plans. It reads no data and computes nothing.",
  phase2: "Phase 2 puts a task on the stream's queue. It does not wait for the result.",
  task: "The stream runs its oldest task. Only now is the data read and written.",
  launch: "The launch puts a task on the stream's queue. It does not wait for the result.",
  captured: "The stream is capturing, so nothing is queued: the work is stored, and runs each time its model does.",
  node: "The graph runs a node once its inputs are known.",
  blocking: "The host stays in this call until the tasks that it needs have run.",
};

function lessonOf(step) {
  if (step.isCaptured) return LESSONS.captured;
  if (step.kind === "node") return LESSONS.node;
  if (step.lastTask && /Synchronize/.test(step.name)) return LESSONS.blocking;
  return LESSONS[roleOf(step) === "launch" ? "launch" : step.category];
}

function valueRows({ name, layout, mode, before, after, start, summary }) {
  const from = start ? `, from element ${start}` : "";
  const heading = row(html("b", "", name), quiet(`${layout}, ${mode}${from}`));
  if (mode === "reads") return [row(html("b", "", name), [code(before), " ", quiet(layout)])];
  return present([
    heading,
    before && row(quiet("before"), code(before)),
    row(quiet("after"), html("code", "after", after)),
    summary && row(quiet("in all"), summary),
  ]);
}

const stepLink = (step) => link(step.category, `${roleOf(step)} · ${labelOf(step)}`, step.index);

function relativeRow([title, steps]) {
  const rest = steps.length - MOST_RELATIVES;
  const links = steps.slice(0, MOST_RELATIVES).map((step) => [stepLink(step), " "]);
  return row(quiet(title), [links, rest > 0 && quiet(`and ${rest.toLocaleString("en")} more`)]);
}

function outcome(step) {
  if (step.result === undefined && step.kind !== "node") return chip("error", "never returned");
  return step.result && chip(step.failed ? "error" : "other", step.result);
}

function activity(run, step) {
  const named = (pairs = []) => table(pairs.map(([name, text]) => row(quiet(name), code(text))));
  const changes = (step.changes ?? []).slice(0, MOST_CHANGES);
  const unlisted = (step.changes?.length ?? 0) - changes.length;
  if (unlisted) changes.push(`and ${counted(unlisted, "more change")}`);
  const lesson = lessonOf(step);
  const device = deviceOf(run, step.lane);
  return [
    html("div", "", chip(step.category, roleOf(step)), quiet(` on ${step.lane}${device ? ` of ${device}` : ""} `), outcome(step)),
    html("h3", "", step.node ?? step.kernel ?? step.name),
    !step.failed && lesson && html("p", `lesson ${step.category}`, lesson),
    table(relativesOf(run, step).map(relativeRow)),
    step.blamedBy?.map((each) => html("p", "", quiet("A party to "), link(severityOf(each), each.rule, each.step))),
    headed("Values", table((step.values ?? []).flatMap(valueRows))),
    headed("Arguments", named(step.arguments)),
    headed("Gives back", named(step.outputs)),
    headed("What changed", changes.length > 0 && html("ul", "", changes.map((text) => html("li", "", text)))),
  ];
}

function drawStep(run, step) {
  const finding = run.findings[step.finding];
  fill("step", finding ? findingReport(run, finding, step.category) : activity(run, step));
  byId("step").scrollTop = 0;
}
