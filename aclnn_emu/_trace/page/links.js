// Which steps belong together: the two phases and the task, a record and its waits, a block and
// those that wrote it.

const append = (owner, name, item) => (owner[name] ??= []).push(item);

// A wait is for the latest record of its event that the host had issued by then.
function linkEvents(run) {
  const latest = new Map();
  for (const step of run.steps) {
    const event = step.arguments?.find(([name]) => name === "event")?.[1];
    const key = `${step.lane.match(/^rank \d+/)} ${event}`;
    if (!event || step.failed) continue;
    if (/RecordEvent/.test(step.name)) latest.set(key, step.index);
    else if (/Wait|Synchronize/.test(step.name)) step.awaited = latest.get(key);
  }
}

function connect(run) {
  linkEvents(run);
  for (const task of run.tasks) append(run.steps[task.queued], "queues", task);
  for (const step of run.steps) {
    const [during, record] = [run.steps[step.during], run.steps[step.awaited ?? step.releasedBy]];
    const origin = run.steps[step.asked ?? step.cause];
    if (during) during.lastTask = step;
    if (during && step.kind === "node") append(during, "effects", step);
    if (origin) append(origin, "effects", step);
    if (record) append(record, "waits", step);
    for (const block of step.written ?? []) append(run.thingNamed.get(block) ?? {}, "writers", step);
  }
}

// Pairs of a heading and the steps under it.
function relativesOf(run, step) {
  const at = (index) => run.steps[index];
  const call = step.kind === "task" ? at(step.asked) : step;
  const effects = step.effects ?? [];
  const ofKind = (steps, kind) => steps.filter((each) => each.kind === kind);
  const launches = ofKind(effects, "call");
  const queued = (step.queues ?? []).map((task) => at(task.ran));
  const tasks = new Set([...ofKind(effects, "task"), ...launches.flatMap((each) => each.effects ?? []), ...queued]);
  const relatives = [
    ["planned by", [at(call?.cause)]],
    ["launched by", launches],
    ["captured by", [step.kind === "task" && call?.isCaptured && call]],
    ["queued by", [step.kind === "task" && at(step.cause)]],
    ["runs as", [...tasks, ...ofKind(effects, "node")]],
    ["waits for", [at(step.awaited ?? step.releasedBy)]],
    ["awaited by", step.waits ?? []],
    ["the host is in", [at(step.during)]],
  ];
  return relatives.map(([title, steps]) => [title, steps.filter(Boolean)]).filter(([, steps]) => steps.length);
}

// A party that queued work is shown by that work, if it had begun when the finding came.
function markParties(run) {
  const tasksOf = Map.groupBy(run.steps, (step) => step.asked);
  for (const finding of run.findings) {
    for (const party of finding.parties) {
      const task = tasksOf.get(party.step)?.findLast((each) => each.index < finding.step);
      party.shownAt = party.step === null ? null : task?.index ?? party.step;
    }
    finding.blamed = [...new Set(present(finding.parties.slice(0, 2).map((party) => run.steps[party.shownAt])))];
    for (const step of finding.blamed) append(step, "blamedBy", finding);
  }
}
