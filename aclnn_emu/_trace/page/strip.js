// The timeline: a lane for each thread and stream, a box for each step. Only what fits is drawn.

const LANE = { top: 18, height: 50, box: 34, minorBox: 20, most: 12 };
const laneRank = (name) => (name.startsWith("thread") ? 0 : name === "findings" ? 2 : 1);
const byLane = (a, b) => laneRank(a) - laneRank(b) || a.localeCompare(b, "en", { numeric: true });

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
  const [endX, endY] = y1 === y2 ? [x2, y2 - edge(to)] : [to.x, y2];
  const bend = y1 === y2 ? `C${x1},${start - 24} ${x2},${endY - 24}` : `C${x1},${y2} ${x1},${y2}`;
  return svg(
    "g",
    { class: `flow ${classes}` },
    svg("path", { d: `M${x1},${start} ${bend} ${endX},${endY}` }),
    svg("circle", { cx: endX, cy: endY, r: 3.2 }),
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

// `shift` is how far the user has scrolled from the current step.
function drawStrip(run, at, shift) {
  const strip = byId("strip");
  const current = run.steps[at];
  const width = byId("timeline").clientWidth - Math.max(byId("lanes").offsetWidth, 110);
  const centred = current.x + current.width / 2 - width * 0.6;
  const left = Math.max(0, Math.min(centred + shift, run.width - width));
  const visible = run.steps.filter((step) => step.x + step.width > left && step.x < left + width);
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
    visible.map((step) => flowsInto(run, step, yOf, at)),
    visible.map((step) => box(step, yOf(step), at)),
  );
  strip.replaceChildren(drawing);
  return left - centred;
}
