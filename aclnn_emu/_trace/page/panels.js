// The two panels that describe one step: its source, and what it did.

const MOST_CHANGES = 30;
const LESSONS = {
  phase1: "Phase 1 checks the descriptors and plans. It reads no data and computes nothing.",
  phase2: "Phase 2 puts a task on the stream's queue. It does not wait for the result.",
  task: "The stream runs its oldest task. Only now is the data read and written.",
  blocking: "The host stays in this call until the tasks that it needs have run.",
};

function listing(run, frame, reach, hue) {
  const lines = run.sources.get(frame.file) ?? {};
  const numbers = Array.from({ length: 2 * reach + 1 }, (_, at) => frame.line - reach + at);
  const shown = numbers.filter((number) => number in lines);
  const indents = shown.filter((number) => lines[number].trim()).map((at) => lines[at].search(/\S/));
  const indent = Math.min(...indents);
  const lineOf = (number) =>
    html(
      "div",
      number === frame.line ? `here ${hue}` : "",
      html("span", "number", number),
      html("span", "text", lines[number].slice(indent)),
    );
  return html("div", "listing", shown.map(lineOf));
}

function place(lead, frame) {
  const where = frame.function && ` in ${frame.function}`;
  return html("div", "place", lead, code(`${frame.file}:${frame.line}`), quiet(where));
}

function stack(run, site, reach, hue, lead) {
  const [inner, ...callers] = run.sites[site] ?? [];
  if (!inner) return html("p", "quiet", lead, "No source line: build the program with -g.");
  return [
    [place(lead, inner), listing(run, inner, callers.length ? reach >> 1 : reach, hue)],
    ...callers.map((frame) => [place(quiet("called from "), frame), listing(run, frame, 0, hue)]),
  ].flat();
}

function drawSource(run, step) {
  if (step.kind !== "finding") {
    const lead = step.kind === "task" && quiet("asked for at ");
    return fill("source", stack(run, step.site, 7, step.category, lead));
  }
  const partyStack = (party, index) => {
    const hue = index < 2 ? step.category : "other";
    return stack(run, party.site, index < 2 ? 1 : 0, hue, html("span", "", chip(hue, party.role), " "));
  };
  fill("source", run.findings[step.finding].parties.map(partyStack));
}

function valueRows({ name, layout, mode, before, after, start }) {
  const from = start ? `, from element ${start}` : "";
  const heading = row(html("b", "", name), quiet(`${layout}, ${mode}${from}`));
  if (mode === "reads") return [row(html("b", "", name), code(before))];
  return [heading, row(quiet("before"), code(before)), row(quiet("after"), html("code", "after", after))];
}

function outcome(step) {
  if (step.result === undefined) return chip("error", "never returned");
  return step.result && chip(step.failed ? "error" : "other", step.result);
}

function activity(run, step) {
  const named = (pairs = []) => table(pairs.map(([name, text]) => row(quiet(name), code(text))));
  const changes = (step.changes ?? []).slice(0, MOST_CHANGES);
  const unlisted = (step.changes?.length ?? 0) - changes.length;
  if (unlisted) changes.push(`and ${counted(unlisted, "more change")}`);
  const during = run.steps[step.during];
  const lesson = step.lastTask && /Synchronize/.test(step.name) ? LESSONS.blocking : LESSONS[step.category];
  return [
    html("div", "", chip(step.category, roleOf(step)), quiet(` on ${step.lane} `), outcome(step)),
    html("h3", "", step.name),
    !step.failed && lesson && html("p", `lesson ${step.category}`, lesson),
    during && html("p", "", quiet("The host is in "), link(during.category, during.name, during.index)),
    step.blamedBy?.map((each) => html("p", "", quiet("A party to "), link(severityOf(each), each.rule, each.step))),
    headed("Values", table((step.values ?? []).flatMap(valueRows))),
    headed("Arguments", named(step.arguments)),
    headed("Gives back", named(step.outputs)),
    headed("What changed", changes.length > 0 && html("ul", "", changes.map((text) => html("li", "", text)))),
  ];
}

function findingReport(finding, hue) {
  const partyRow = ({ role, name, note, shownAt }, index) => {
    const partyHue = index < 2 ? hue : "other";
    const who = shownAt === null ? chip(partyHue, name) : link(partyHue, name, shownAt);
    return row(quiet(role), [who, " ", note]);
  };
  return [
    html("div", "", chip(hue, finding.severity), finding.count > 1 && quiet(` ${counted(finding.count, "time")}`)),
    html("h3", "", finding.rule),
    html("p", `lesson ${hue}`, finding.message),
    finding.detail && html("p", "quiet", finding.detail),
    headed("Parties", table(finding.parties.map(partyRow))),
    headed("Fix", html("p", "", finding.fix)),
  ];
}

function drawStep(run, step) {
  const finding = run.findings[step.finding];
  fill("step", finding ? findingReport(finding, step.category) : activity(run, step));
}
