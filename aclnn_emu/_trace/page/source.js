// Source text: the calls that led to a step, and a whole file, whose lines lead to their steps.

function sourceLine(run, file, number, text, hue) {
  const steps = run.stepsOfLine.get(`${file}:${number}`);
  const label = steps ? button("number", number, { line: `${file}:${number}` }) : html("span", "number", number);
  if (steps) label.title = `${counted(steps, "step")}: go to the next`;
  return html("div", hue ? `here ${hue}` : "", label, html("span", "text", text));
}

function listing(run, frame, reach, hue) {
  const lines = run.sources.get(frame.file) ?? {};
  const numbers = Array.from({ length: 2 * reach + 1 }, (_, at) => frame.line - reach + at);
  const shown = numbers.filter((number) => number in lines);
  const indents = shown.filter((number) => lines[number].trim()).map((at) => lines[at].search(/\S/));
  const indent = Math.min(...indents);
  const lineOf = (number) => sourceLine(run, frame.file, number, lines[number].slice(indent), number === frame.line && hue);
  return html("div", "listing", shown.map(lineOf));
}

function place(lead, frame) {
  const where = frame.function && ` in ${frame.function}`;
  return html("div", "place", lead, button("plain mono", `${frame.file}:${frame.line}`, { file: frame.file }), quiet(where));
}

function stack(run, site, reach, hue, lead) {
  const [inner, ...callers] = run.sites[site] ?? [];
  if (!inner) return html("p", "quiet", lead, "No source line: build the program with -g.");
  return [
    [place(lead, inner), listing(run, inner, callers.length ? reach >> 1 : reach, hue)],
    ...callers.map((frame) => [place(quiet("called from "), frame), listing(run, frame, 0, hue)]),
  ].flat();
}

function callsOf(run, step) {
  if (step.kind !== "finding") {
    return stack(run, step.site, 7, step.category, step.kind !== "call" && quiet("asked for at "));
  }
  const partyStack = (party, index) => {
    const hue = index < 2 ? step.category : "other";
    return stack(run, party.site, index < 2 ? 1 : 0, hue, html("span", "", chip(hue, party.role), " "));
  };
  return run.findings[step.finding].parties.map(partyStack);
}

function fileChoice(run, chosen) {
  const options = [...run.sources.keys()].map((file) => new Option(file, file, false, file === chosen));
  const choice = Object.assign(html("select", "files", options), { ariaLabel: "File" });
  choice.addEventListener("change", () => openTab("file", choice.value));
  return choice;
}

// The file that was last chosen, or else that of the outermost call: the program's own.
function wholeFile(run, step) {
  const frames = framesOf(run, step);
  const known = [view.file, ...frames.map((frame) => frame.file).reverse(), ...run.sources.keys()];
  const file = known.find((each) => run.sources.has(each));
  if (!file) return html("p", "quiet", "The trace holds no source: build the program with -g.");
  const here = new Set(frames.filter((frame) => frame.file === file).map((frame) => frame.line));
  const lines = run.sources.get(file);
  const lineOf = (number) => [
    number > 1 && !(number - 1 in lines) && html("div", "quiet", html("span", "number", "⋯")),
    sourceLine(run, file, number, lines[number], here.has(number) && step.category),
  ];
  return [fileChoice(run, file), html("div", "listing", Object.keys(lines).map(Number).map(lineOf))];
}
