"""Turns trace events into what the page draws: steps, and the steps at which things change.

A step is a call, a task's run, a graph's node or a finding. Every value is coerced here, so that
the page's script can trust its data.
"""

import bisect
from collections import defaultdict

from aclnn_emu._trace.jobs import Process, Record, together
from aclnn_emu._trace.trace_file import SIGNAL, Event

MAX_STEPS = 40_000
MAX_FINDINGS = 200  # distinct ones of a run
MAX_RUNS = 50


def _texts(facts: Record, *names: str) -> Record:
    return {name: str(facts[name]) for name in names}


def _pairs(named: Record) -> list[tuple[str, str]]:
    return [(name, str(text)) for name, text in named.items()]


def _values(facts: Record) -> list[Record]:
    return [
        _texts(each, "name", "layout", "mode", "before", "after")
        | {"start": int(each["start"]), "summary": str(each.get("summary", ""))}
        for each in facts["values"]
    ]


def _work(facts: Record) -> Record:
    return {"values": _values(facts), "written": list(map(str, facts.get("written", ())))}


class Run:
    """One emulated machine, from its first call to its last."""

    def __init__(self, facts: Record) -> None:
        self.steps: list[Record] = []
        self.order: list[int] = []  # of each step among all in the trace
        self.ranks: dict[str, tuple[int, int]] = {}
        self.is_full = False  # from then on it only counts calls, and collects findings
        self._facts = _texts(facts, "program", "soc", "schedule")
        self._facts["isUnfinished"] = bool(facts.get("marks_end"))
        self._left_out = {"calls": 0, "findings": 0}
        self._lanes: dict[int, str] = {}
        self._sites: dict[int, list[Record]] = {}
        self._sources: defaultdict[str, dict[int, str]] = defaultdict(dict)
        self._calls: dict[int, int] = {}  # the step of each
        self._tasks: dict[int, Record] = {}
        self._things: dict[str, Record] = {}
        self._findings: dict[object, Record] = {}
        self._task_times: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)

    def drawn(self) -> Record:
        return self._facts | {
            "steps": self.steps,
            "leftOut": self._left_out,
            "sites": self._sites,
            "sources": list(self._sources.items()),
            "tasks": list(self._tasks.values()),
            "things": list(self._things.values()),
            "findings": list(self._findings.values()),
        }

    def take(self, event: Event) -> None:
        kind, facts = (event["ph"], event.get("cat") or event["name"]), event.get("args", {})
        match kind:
            case "M", "thread_name":
                self._lanes[event["tid"]] = str(facts["name"])
            case "M", "aclnn_emu_site":
                self._sites[int(facts["site"])] = [
                    _texts(frame, "file", "function") | {"line": int(frame["line"])}
                    for frame in facts["frames"]
                ]
            case "M", "aclnn_emu_rank":
                self.ranks[str(facts["communicator"])] = int(facts["size"]), int(facts["rank"])
            case "M", "aclnn_emu_source":
                lines = {int(at): str(text) for at, text in facts["lines"].items()}
                self._sources[str(facts["file"])] |= lines
            case "M", "aclnn_emu_end":
                self._facts["isUnfinished"] = False
            case "i", "finding":
                self._found(facts)
            case "E", "call" if facts["call"] in self._calls:
                ending = {"result": str(facts["result"]), "failed": bool(facts["status"])}
                ending |= {"outputs": _pairs(facts["outputs"])} | _work(facts)
                self.steps[self._calls[facts["call"]]] |= ending
            case "E", "task" if "ran" in self._tasks.get(facts["task"], ()):
                ending = {"result": str(facts["failure"]), "failed": bool(facts["failure"])}
                self.steps[self._tasks[facts["task"]]["ran"]] |= ending | _work(facts)
            case _ if self.is_full:
                self._left_out["calls"] += kind == ("B", "call")
            case "B", "call":
                self._call_began(event, facts)
            case "B", "task":
                self._task_began(event, facts)
            case "i", "node":
                self._node_ran(event, facts)
            case "i", "change":
                self._changed(facts)
            case "s", "flow" if event["name"] == "event":
                self._released(event["tid"], float(event["ts"]))

    @property
    def _now(self) -> int:
        return len(self.steps) - 1

    def _add_step(self, kind: str, event: Event, **facts: object) -> int:
        step = {"kind": kind, "name": str(event["name"]), "lane": self._lanes[event["tid"]]}
        self.steps.append(step | facts)
        return self._now

    def _call_began(self, event: Event, facts: Record) -> None:
        self._calls[facts["call"]] = self._add_step(
            "call",
            event,
            number=int(facts["call"]),
            site=int(facts["site"]),
            arguments=_pairs(facts["arguments"]),
            cause=self._calls.get(facts.get("prepared_by", 0)),
        )

    def _task_began(self, event: Event, facts: Record) -> None:
        task, asked = self._tasks[facts["task"]], self._calls.get(facts["call"])
        during = self._calls.get(facts["during"])
        task["ran"] = self._add_step(
            "task",
            event,
            number=task["number"],
            site=None if asked is None else self.steps[asked]["site"],
            cause=task["queued"],
            asked=asked,
            during=None if during == task["queued"] else during,  # on a card, queueing never waits
        )
        self._task_times[event["tid"]].append((float(event["ts"]), self._now))

    def _node_ran(self, event: Event, facts: Record) -> None:
        during = self._calls.get(facts["during"])
        site = None if during is None else self.steps[during]["site"]
        self._add_step("node", event, node=str(facts["node"]), site=site, during=during)
        self.steps[-1] |= _work(facts)

    def _released(self, track: int, time: float) -> None:
        """The wait that has just begun ends because of the task that ran on `track` at `time`."""
        times = self._task_times[track]
        if position := bisect.bisect(times, (time, MAX_STEPS)):
            self.steps[-1]["releasedBy"] = times[position - 1][1]

    def _changed(self, facts: Record) -> None:
        owner = self._calls.get(facts["during"], self._now)
        if self.steps:
            self.steps[owner].setdefault("changes", []).append(str(facts["text"]))
        if facts["kind"] == "task":
            self._task_changed(facts, owner)
        elif facts["kind"] == "capture":
            self.steps[owner]["isCaptured"] = True
        elif facts["kind"] in ("block", "executor", "stream"):
            self._thing_changed(facts, owner)

    def _thing_changed(self, facts: Record, owner: int) -> None:
        thing = _texts(facts, "kind", "subject", "note") | {"bytes": int(facts["bytes"])}
        thing |= {"device": str(facts.get("device", "")), "states": []}
        states = self._things.setdefault(str(facts["subject"]), thing)["states"]
        if facts["state"] == "freed" and owner < self._now:  # tasks or findings came in the call
            states.append((owner, "being freed"))
        states.append((self._now, str(facts["state"])))

    def _task_changed(self, facts: Record, owner: int) -> None:
        if facts["state"] == "dropped":
            self._tasks[facts["task"]]["dropped"] = self._now
            return
        task = _texts(facts, "api", "stream", "executor", "awaits")
        uses = [_texts(use, "name", "block", "mode") for use in facts["uses"]]
        task |= {"number": int(facts["task"]), "queued": owner, "uses": uses}
        self._tasks[facts["task"]] = task

    def _found(self, facts: Record) -> None:
        key = (facts["rule"], *(party["site"] for party in facts["parties"]))
        if key in self._findings:
            self._findings[key]["count"] += 1
            return
        if len(self._findings) == MAX_FINDINGS:
            self._left_out["findings"] += 1
            return
        parties = [
            _texts(party, "role", "name", "note")
            | {"site": int(party["site"]), "step": self._calls.get(party["call"])}
            for party in facts["parties"]
        ]
        finding = _texts(facts, "rule", "severity", "message", "detail", "fix")
        finding |= {"parties": parties, "count": 1, "step": len(self.steps)}
        step = {"kind": "finding", "name": finding["rule"], "lane": "findings"}
        self.steps.append(step | {"finding": len(self._findings)})
        self._findings[key] = finding


class Runs:
    """Several processes, or several machines of one, may have written to a trace."""

    def __init__(self) -> None:
        self._all: list[Run] = []
        self._current: dict[int, Run | None] = {}  # by process
        self._step_count = 0
        self.left_out = 0
        self.signal = ""  # that the program died of

    def take(self, event: Event) -> None:
        if event["name"] == "aclnn_emu_run" and event["ph"] == "M":
            self._current[event["pid"]] = self._begin(event["args"])
        elif event["name"] == SIGNAL and event["ph"] == "M":
            self.signal = str(event["args"]["signal"])
        elif run := self._current[event["pid"]]:
            known, run.is_full = len(run.steps), self._step_count >= MAX_STEPS
            run.take(event)
            for _ in range(known, len(run.steps)):
                run.order.append(self._step_count)
                self._step_count += 1

    def _begin(self, facts: Record) -> Run | None:
        if len(self._all) == MAX_RUNS:
            self.left_out += 1
            return None
        self._all.append(Run(facts))
        return self._all[-1]

    def drawn(self) -> list[Record]:
        runs = together(
            [Process(run.drawn(), run.order, run.ranks if run.steps else {}) for run in self._all]
        )
        return [run for run in runs if run["steps"] or run["leftOut"]["calls"]]
