// The timeline: a lane for each thread and stream, a box for each step. Only what fits is drawn.

const LANE_NAMES = 100; // how much wider the strip may get when other lanes come into view
const LANE = { top: 14, tallest: 56, lowest: 20, twoLines: 46 };
// page.css lets the strip have a little more. On a small screen the message needs the room.
const roomForLanes = () => innerHeight * (innerWidth > 1150 ? 0.36 : 0.3) - LANE.top;
// By rank, if there are several; threads come before streams, and the findings last.
const laneKey = (name) =>
  name === "findings" ? "z" : name.replace(/^(rank \d+ )?(thread)?/, (_, rank = "", thread) => rank + (thread ? "a" : "b"));
const byLane = (a, b) => laneKey(a).localeCompare(laneKey(b), "en", { numeric: true });

// A run with many lanes shows only those in view, so that they fit.
function lanesOf(run, visible) {
  run.lanes ??= [...new Set(run.steps.map((step) => step.lane))].sort(byLane);
  const inView = () => [...new Set(visible.map((step) => step.lane))].sort(byLane);
  return run.lanes.length * LANE.lowest <= roomForLanes() ? run.lanes : inView();
}

// Lanes get lower as they get more, until a box has room for one line only.
function gridOf(lanes) {
  const fitting = Math.floor(roomForLanes() / lanes.length);
  const pitch = Math.max(LANE.lowest, Math.min(fitting, LANE.tallest));
  const isRoomy = pitch >= LANE.twoLines;
  const ys = new Map(lanes.map((lane, index) => [lane, LANE.top + (index + 0.5) * pitch]));
  const heightOf = (step) => (isRoomy && step.isMajor ? 34 : 17);
  return { pitch, isRoomy, ys, heightOf, yOf: (step) => ys.get(step.lane) };
}

function box(step, { yOf, heightOf, isRoomy }, at) {
  const [y, height] = [yOf(step), heightOf(step)];
  const centre = step.x + step.width / 2;
  const marks = { current: step.index === at, future: step.index > at };
  Object.assign(marks, { party: step.blamedBy, failed: step.failed });
  const classes = ["box", step.category, ...Object.keys(marks).filter((name) => marks[name])];
  return svg(
    "g",
    { class: classes.join(" "), "data-step": step.index },
    svg("title", {}, `${roleOf(step)}: ${step.name}`),
    svg("rect", { x: step.x, y: y - height / 2, width: step.width, height, rx: step.isMajor ? 7 : 3 }),
    step.isMajor && isRoomy && svg("text", { class: "role", x: centre, y: y - 4 }, roleOf(step)),
    step.isMajor && svg("text", { x: centre, y: y + (isRoomy ? 10 : 4) }, labelOf(step)),
  );
}

// An arc above one lane, or a curve from one lane to another, with a dot where it arrives.
function flow(from, to, { yOf, heightOf, isRoomy }, classes) {
  const [y1, y2] = [yOf(from), yOf(to)];
  if (y1 === undefined || y2 === undefined) return null;
  const [x1, x2] = [from, to].map((step) => step.x + step.width / 2);
  const edge = (step) => heightOf(step) / 2;
  const down = Math.sign(y2 - y1) || -1;
  const start = y1 + down * edge(from);
  const end = y1 === y2 ? y2 - edge(to) : y2 - down * edge(to);
  // Between lanes it runs in the gap before its target's lane, where no box lies.
  const level = end - down * (isRoomy ? 6 + (to.index % 3) * 3 : 3);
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

function flowsInto(run, step, grid, at, pinned) {
  const later = step.index > at ? " future" : "";
  const from = (source, classes) => source && flow(source, step, grid, classes + later);
  if (step.kind === "finding") {
    const shown = (party) => (step.index === at && pinned.find((each) => each.index === party.index)) || party;
    return run.findings[step.finding].blamed.map((party) => from(shown(party), `blame ${step.category}`));
  }
  return [from(run.steps[step.cause], run.steps[step.cause]?.category), from(run.steps[step.releasedBy], "wait")];
}

// The host stays in a call while the tasks that it waits for run.
function stay(step, y) {
  const x2 = step.lastTask.x + step.lastTask.width;
  return svg("line", { class: `stay ${step.category}`, x1: step.x + step.width, x2, y1: y, y2: y });
}

// Copies of the parties that lie too far back, for a margin at the left edge.
function pin(parties, left) {
  const ends = new Map();
  return parties.toSorted((a, b) => a.index - b.index).map((party) => {
    const x = ends.get(party.lane) ?? left + WIDTH.gap;
    ends.set(party.lane, x + party.width + WIDTH.gap);
    return { ...party, x };
  });
}

function drawLanes(run, lanes, grid) {
  const label = (lane) => html("div", "", lane, html("span", "quiet small", deviceOf(run, lane)));
  fill("lanes", lanes.map((lane) => Object.assign(label(lane), { title: lane })));
  byId("lanes").style.setProperty("--pitch", `${grid.pitch}px`);
  byId("lanes").classList.toggle("low", !grid.isRoomy);
}

const revealLane = (lane) => reveal(byId("timeline"), [...byId("lanes").children].find((each) => each.title === lane));

// `shift` is how far the user has scrolled from the current step.
function drawStrip(run, at, shift) {
  const strip = byId("strip");
  const current = run.steps[at];
  const parties = run.findings[current.finding]?.blamed ?? [];
  const width = strip.getBoundingClientRect().width;
  const centred = current.x + Math.max(current.width / 2 - width * 0.7, current.width + WIDTH.gap - width);
  const left = Math.max(0, Math.min(centred + shift, run.width - width));
  const margin = parties.reduce((sum, party) => sum + party.width + WIDTH.gap, WIDTH.gap);
  const isPinning = !shift && parties.some((party) => party.x < left);
  const pinned = pin(isPinning ? parties.filter((party) => party.x < left + margin) : [], left);
  const edge = Math.max(left, ...pinned.map((party) => party.x + party.width + WIDTH.gap));
  const visible = run.steps.filter((step) => step.x + step.width > left && step.x < left + width + LANE_NAMES);
  const inView = new Set(visible.map((step) => step.index));
  const onTop = [...pinned, current];
  const isBelow = (step) => onTop.every(({ index }) => index !== step.index);
  const linked = run.steps.filter((step) => inView.has(step.index) || inView.has(step.cause));
  const stays = run.steps.filter(({ x, lastTask }) => lastTask?.x > left && x < left + width);
  const lanes = lanesOf(run, [...visible, ...pinned]);
  const grid = gridOf(lanes);
  const height = LANE.top + lanes.length * grid.pitch + 6;
  drawLanes(run, lanes, grid);
  strip.setAttribute("height", height);
  const drawing = svg(
    "g",
    { transform: `translate(${-left})` },
    svg("rect", { class: "cursor", x: current.x - 5, width: current.width + 10, height }),
    [...grid.ys.values()].map((y) => svg("line", { class: "rail", x1: left, x2: left + innerWidth, y1: y, y2: y })),
    stays.filter((step) => grid.ys.has(step.lane)).map((step) => stay(step, grid.yOf(step))),
    linked.filter(isBelow).map((step) => flowsInto(run, step, grid, at, pinned)),
    visible.filter(isBelow).map((step) => box(step, grid, at)),
    pinned.length > 0 && svg("rect", { class: "margin", x: left - 2, y: -2, width: edge - left + 2, height: height + 4 }),
    flowsInto(run, current, grid, at, pinned),
    onTop.map((step) => box(step, grid, at)),
  );
  strip.replaceChildren(drawing);
  return left - centred;
}
