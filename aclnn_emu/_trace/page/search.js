// Finds steps. Each word of a query must occur in the step's name, lane, arguments or blocks, or,
// if it names a file or a line, in the step's stack.

const NUMBERED =
  /\b(?:(default|pinned|registered|host) )?(block|stream|thread|device|rank|task|call|event|executor) ?#?(\d+(?:\.\d+)?)/g;

// "Block 1" and "block #1" become one word, which neither "block #12" nor "pinned block #1" holds.
const canonical = (text) =>
  text
    .toLowerCase()
    .replace(NUMBERED, (_, kind = "", noun, number) => `<${kind}${noun}${number}>`)
    .replace(/(?:\bline |:|^)(\d+)(?=\s|$)/g, ":$1;");

function wordsOf(run, step) {
  const tasks = step.kind === "task" ? [run.taskNumbered.get(step.number)] : step.queues ?? [];
  const uses = tasks.flatMap((task) => [task.api, task.stream, ...task.uses.map((use) => use.block)]);
  const given = [...(step.arguments ?? []), ...(step.outputs ?? [])].map(([, text]) => text);
  const device = deviceOf(run, step.lane);
  const changed = run.thingsChangedAt.get(step.index)?.map(({ subject }) => subject);
  return canonical([step.name, step.node, roleOf(step), step.lane, device, uses, given, changed].flat().join("\n"));
}

function framesOf(run, step) {
  const parties = run.findings[step.finding]?.parties ?? [step];
  return parties.flatMap(({ site }) => run.sites[site] ?? []);
}

const placesOf = (run, step) =>
  framesOf(run, step).map(({ file, line }) => canonical(`${file}:${line}`)).join("\n");

function matchingSteps(run, query) {
  const whole = canonical(query.trim());
  const words = whole.split(/\s+/);
  const isAt = (step, text) => /[.:/]/.test(text) && (step.places ??= placesOf(run, step)).includes(text);
  const holds = (step, word) => (step.words ??= wordsOf(run, step)).includes(word) || isAt(step, word);
  // A path may hold spaces, so the whole query is tried as a place too.
  return whole ? run.steps.filter((step) => isAt(step, whole) || words.every((word) => holds(step, word))) : [];
}
