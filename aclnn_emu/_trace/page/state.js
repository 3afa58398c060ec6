// The panel of the machine after a step: queues, executors and memory.

const MOST = { streams: 12, queued: 6, executors: 6, blocks: 14 };
const stateAt = (thing, at) => thing.states.findLast(([step]) => step <= at)?.[1];
const changesAt = (thing, at) => thing.states.some(([step]) => step === at);
const isWaiting = (task, at) => task.queued <= at && !((task.ran ?? task.dropped) < at) && task.dropped !== at;
const ofKind = (run, kind) => run.things.filter((thing) => thing.kind === kind);

const searchLink = ({ subject }) => button("plain", subject, { search: subject });

// Keeps the notable items and the newest, in their order, and says how many others there are.
function capped(items, most, isNotable, rowOf) {
  const newestFirst = items.toReversed();
  const kept = new Set([...newestFirst.filter(isNotable), ...newestFirst.slice(0, most)].slice(0, most));
  const others = items.length - kept.size;
  const rows = items.filter((item) => kept.has(item)).map(rowOf);
  return rows.length ? html("div", "", table(rows), others > 0 && quiet(`and ${others.toLocaleString("en")} more`)) : quiet("none");
}

function queues(run, at, waiting) {
  const byStream = Map.groupBy(waiting, (task) => task.stream);
  const taskChip = (task) => {
    const label = `${task.number} ${labelOf({ name: task.awaits ? `wait for ${task.awaits}` : task.api })}`;
    const hue = task.ran === at ? "task" : task.awaits ? "wait" : "phase2";
    return html("span", "", link(hue, task.ran === at ? `▶ ${label}` : label, task.ran ?? task.queued), " ");
  };
  const streamRow = (stream) => {
    const tasks = byStream.get(stream.subject) ?? [];
    const rest = tasks.length > MOST.queued && quiet(`and ${tasks.length - MOST.queued} more`);
    return row(searchLink(stream), tasks.length ? [tasks.slice(0, MOST.queued).map(taskChip), rest] : quiet("empty"));
  };
  const live = ofKind(run, "stream").filter((stream) => stateAt(stream, at) === "made");
  return capped(live, MOST.streams, (stream) => byStream.has(stream.subject), streamRow);
}

function executors(run, at) {
  const isUsable = (executor) => ["made", "repeatable"].includes(stateAt(executor, at));
  const executorRow = (executor) => {
    const state = stateAt(executor, at);
    const task = run.tasksOfExecutor.get(executor.subject)?.findLast((each) => each.queued <= at);
    const progress = task && (task.ran <= at ? chip("task", "has run") : chip("phase2", "queued"));
    const own = chip(isUsable(executor) ? "phase1" : "other", state === "made" ? "ready" : state);
    const name = `${executor.subject.replace("executor ", "")} ${labelOf({ name: executor.note })}`;
    return row(name, [own, " ", !(task?.dropped <= at) && progress]);
  };
  const made = ofKind(run, "executor").filter((executor) => stateAt(executor, at));
  return capped(made, MOST.executors, isUsable, executorRow);
}

function memory(run, at, waiting) {
  const step = run.steps[at];
  const current = step.kind === "task" ? [run.taskNumbered.get(step.number)] : waiting.filter((task) => task.queued === at);
  const uses = Map.groupBy(current.flatMap((task) => task.uses), (use) => use.block);
  const scratch = run.tasks.flatMap((task) => (task.queued <= at ? task.uses.filter((use) => use.mode === "scratch") : []));
  const workspaces = new Set(scratch.map((use) => use.block));
  const isNotable = (block) => uses.has(block.subject) || changesAt(block, at);
  const blockRow = (block) => {
    const names = (uses.get(block.subject) ?? []).filter((use) => use.mode !== "scratch");
    const state = stateAt(block, at);
    const writer = block.writers?.findLast((each) => each.index <= at);
    const line = row([searchLink(block), html("div", "quiet small", block.device)], [
      quiet(`${byteSize(block.bytes)} `),
      state !== "allocated" && [chip("wait", state), " "],
      workspaces.has(block.subject) && [chip("phase1", "workspace"), " "],
      names.map((use) => html("span", "", chip(use.mode === "reads" ? "copy" : "task", use.name), " ")),
      writer && html("div", "small", quiet("last written by "), button("plain", `${roleOf(writer)} ${labelOf(writer)}`, { step: writer.index })),
    ]);
    line.classList.toggle("touched", isNotable(block));
    return line;
  };
  const live = ofKind(run, "block").filter((block) => /allocated|being/.test(stateAt(block, at)) || changesAt(block, at));
  return capped(live, MOST.blocks, isNotable, blockRow);
}

function drawState(run, at) {
  const waiting = run.tasks.filter((task) => isWaiting(task, at));
  fill(
    "state",
    headed("Stream queues", queues(run, at, waiting)),
    headed("Executors", executors(run, at)),
    headed("Memory", memory(run, at, waiting)),
  );
}
