// The timeline: a lane for each thread and stream, a box for each step. Only what fits is drawn.

const LANE = { top: 14, height: 56, box: 34, minorBox: 20, most: 12 };
// By rank, if there are several; threads come before streams, and the findings last.
const laneKey = (name) =>
  name === "findings" ? "z" : name.replace(/^(rank \d+ )?(thread)?/, (_, rank = "", thread) => rank + (thread ? "a" : "b"));
const byLane = (a, b) => laneKey(a).localeCompare(laneKey(b), "en", { numeric: true });

// A run with many lanes shows only those in view, so that they fit.
function lanesOf(run, visible) {
  run.lanes ??= [...new Set(run.steps.map((step) => step.lane))].sort(byLane);
  const inView = () => [...new Set(visible.map((step) => step.lane))].sort(byLane);
  return run.lanes.length <= LANE.most ? run.lanes : inView();
}

function box(step, y, at) {
  const height = step.isMajor ? LANE.box : LANE.minorBox;
  const centre = step.x + step.width / 2;
  const marks = { current: step.index === at, future: step.index > at };
  Object.assign(marks, { party: step.blamedBy, failed: step.failed });
  const classes = ["box", step.category, ...Object.keys(marks).filter((name) => marks[name])];
  return svg(
    "g",
    { class: classes.join(" "), "data-step": step.index },
    svg("title", {}, step.name),
    svg("rect", { x: step.x, y: y - height / 2, width: step.width, height, rx: step.isMajor ? 7 : 3 }),
    step.isMajor && svg("text", { class: "role", x: centre, y: y - 4 }, roleOf(step)),
    step.isMajor && svg("text", { x: centre, y: y + 10 }, labelOf(step)),
  );
}

// An arc above one lane, or a curve from one lane to another, with a dot where it arrives.
function flow(from, to, yOf, classes) {
  const [y1, y2] = [yOf(from), yOf(to)];
  if (y1 === undefined || y2 === undefined) return null;
  const [x1, x2] = [from, to].map((step) => step.x + step.width / 2);
  const edge = (step) => (step.isMajor ? LANE.box : LANE.minorBox) / 2;
  const down = Math.sign(y2 - y1) || -1;
  const start = y1 + down * edge(from);
  const end = y1 === y2 ? y2 - edge(to) : y2 - down * edge(to);
  // Between lanes it runs in the gap before its target's lane, where no box lies.
  const level = end - down * (6 + (to.index % 3) * 3);
  const turn = Math.min(10, (x2 - x1) / 2);
  const across = `V${level - down * 6} Q${x1},${level} ${x1 + turn},${level} H${x2 - turn} Q${x2},${level}`;
  const bend = y1 === y2 ? `C${x1},${start - 22} ${x2},${end - 22}` : across;
  return svg(
    "g",
    { class: `flow ${classes}` },
    svg("path", { d: `M${x1},${start} ${bend} ${x2},${end}` }),
    svg("circle", { cx: x2, cy: end, r: 3.2 }),
  );
}

function flowsInto(run, step, yOf, at) {
  const later = step.index > at ? " future" : "";
  const from = (index, classes) =>
    Number.isInteger(index) && run.steps[index] && flow(run.steps[index], step, yOf, classes + later);
  if (step.kind === "finding") {
    const parties = run.findings[step.finding].parties.slice(0, 2);
    return parties.map((party) => from(party.shownAt, `blame ${step.category}`));
  }
  return [from(step.cause, run.steps[step.cause]?.category), from(step.releasedBy, "wait")];
}

// The host stays in a call while the tasks that it waits for run.
function stay(step, y) {
  const x2 = step.lastTask.x + step.lastTask.width;
  return svg("line", { class: `stay ${step.category}`, x1: step.x + step.width, x2, y1: y, y2: y });
}

// `shift` is how far the user has scrolled from the current step.
function drawStrip(run, at, shift) {
  const strip = byId("strip");
  const current = run.steps[at];
  const width = byId("timeline").clientWidth - Math.max(byId("lanes").offsetWidth, 110);
  const centred = current.x + current.width / 2 - width * 0.7;
  const left = Math.max(0, Math.min(centred + shift, run.width - width));
  const visible = run.steps.filter((step) => step.x + step.width > left && step.x < left + width);
  const inView = new Set(visible.map((step) => step.index));
  const linked = run.steps.filter((step) => inView.has(step.index) || inView.has(step.cause));
  const stays = run.steps.filter(({ x, lastTask }) => lastTask?.x > left && x < left + width);
  const lanes = lanesOf(run, visible);
  const ys = new Map(lanes.map((lane, index) => [lane, LANE.top + (index + 0.5) * LANE.height]));
  const yOf = (step) => ys.get(step.lane);
  const height = LANE.top + lanes.length * LANE.height + 6;
  fill("lanes", lanes.map((lane) => html("div", "", lane)));
  strip.setAttribute("height", height);
  const drawing = svg(
    "g",
    { transform: `translate(${-left})` },
    svg("rect", { class: "cursor", x: current.x - 5, width: current.width + 10, height }),
    [...ys.values()].map((y) => svg("line", { class: "rail", x1: left, x2: left + width, y1: y, y2: y })),
    stays.filter((step) => ys.has(step.lane)).map((step) => stay(step, yOf(step))),
    linked.map((step) => flowsInto(run, step, yOf, at)),
    visible.map((step) => box(step, yOf(step), at)),
  );
  strip.replaceChildren(drawing);
  return left - centred;
}
