// The first panel: a step's calls, a whole file, the findings of all runs, or a search's matches.

const MOST_MATCHES = 100;

function entry(run, step, ...words) {
  const frames = framesOf(run, step);
  const frame = frames.find(({ file }) => file === frames.at(-1).file); // the innermost in the program's own file
  const where = frame && `${frame.file.split("/").at(-1)}:${frame.line}`;
  const label = [quiet(`${step.index + 1} `), chip(step.category, roleOf(step)), " ", code(step.name), " ", ...words];
  const isCurrent = run === view.run && step.index === view.at;
  const classes = `entry ${step.category}${isCurrent ? " here" : ""}`;
  return button(classes, [label, " ", quiet(where)], { step: step.index, run: runs.indexOf(run) });
}

function findingList() {
  const findingEntry = ({ run, step, message }) =>
    entry(run, run.steps[step], runs.length > 1 && quiet(`run ${runs.indexOf(run) + 1} `), message);
  return findings.length ? findings.map(findingEntry) : html("p", "quiet", "The trace holds no finding.");
}

// Of many matches it lists those around the current step.
function matchList(run) {
  const { hits } = view;
  const advice = "Search for an operator, file.cpp:37, line 37, block 3 or stream 2, or for several at once.";
  if (!hits.length) return html("p", "quiet", byId("query").value.trim() && "No step of this run matches. ", advice);
  const passed = hits.findLastIndex((step) => step.index <= view.at);
  const first = Math.max(0, Math.min(passed - MOST_MATCHES / 2, hits.length - MOST_MATCHES));
  const listed = hits.slice(first, first + MOST_MATCHES);
  const more = (count, word) => count > 0 && html("p", "quiet", `${count.toLocaleString("en")} ${word}`);
  return [
    more(first, "earlier"),
    listed.map((step) => entry(run, step, step.node ?? step.lane)),
    more(hits.length - first - listed.length, "later"),
  ];
}

const TABS = { calls: callsOf, file: wholeFile, findings: findingList, matches: matchList };

function drawTab() {
  const panel = byId("source");
  const { scrollTop } = panel;
  for (const tab of byId("tabs").children) tab.ariaPressed = tab.dataset.tab === view.tab;
  fill("finding-count", findings.length || "");
  fill("match-count", view.hits.length ? view.hits.length.toLocaleString("en") : "");
  fill("source", TABS[view.tab](view.run, view.run.steps[view.at]));
  panel.scrollTop = view.tab === "calls" ? 0 : scrollTop;
  if (view.tab !== "calls") reveal(panel, panel.querySelector(".here"));
}

function openTab(tab, file = view.file) {
  Object.assign(view, { tab, file });
  keepingFocus(drawTab);
}
