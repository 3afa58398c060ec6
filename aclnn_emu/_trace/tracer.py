"""Turns a run into trace events. docs/tracing.md describes them; steps.py reads them."""

import itertools
import os
import sys
import time
from pathlib import Path
from typing import Any

from aclnn_emu._base import pytorch
from aclnn_emu._base.findings import Finding
from aclnn_emu._base.settings import Settings
from aclnn_emu._checks.rendering import write_to_stderr
from aclnn_emu._trace import trace_file
from aclnn_emu._trace.excerpts import Excerpts
from aclnn_emu._trace.story import CallStory, Change, NodeStory, Point, Site, TaskStory, TracedParty

_FINDINGS, _GRAPH, _NO_THREAD = "findings", "graph", "emulator"
_FIRST_STREAM_RANK = 1 << 20
# Shared by a process's machines, whose events have the same pid.
_flow_numbers, _track_numbers = itertools.count(1), itertools.count(1)


def _program_name() -> str:
    if script := sys.argv[0] if getattr(sys, "argv", None) else "":
        return os.path.basename(script)
    has_link = os.path.exists("/proc/self/exe")
    return Path("/proc/self/exe").resolve().name.removesuffix(".out") if has_link else "program"


def _working_folder() -> str:
    try:
        return os.getcwd() + os.sep
    except OSError:
        return ""


class Tracer:
    def __init__(self, path: str, settings: Settings) -> None:
        trace_file.begin(path, may_join=True)
        self._path = path
        self._has_stopped = False
        self._pid = os.getpid()
        self._folder = _working_folder()
        self._events: list[trace_file.Event] = []
        self._tracks: dict[str, int] = {}
        self._idle_since: dict[str, float] = {}
        self._sites: set[int] = set()
        self._excerpts = Excerpts()
        self._device_bytes = self._largest_communicator = 0
        name, seed = settings.schedule
        schedule = f"{name}:{seed}" if name == "random" else name
        program = _program_name()
        facts = {"program": program, "soc": settings.soc.soc, "schedule": schedule}
        self._describe("aclnn_emu_run", **facts, marks_end=True)
        self._describe("process_name", name=program)
        self._flush()

    def call_began(self, call: CallStory) -> None:
        facts = {"call": call.number, "site": self._site(call.site), "arguments": call.arguments}
        for frame in call.site.frames[:1]:
            facts["location"] = f"{self._short(frame['file'])}:{frame['line']}"
        if call.prepared:
            facts["prepared_by"] = call.prepared[0]
        self._add("B", "call", call.name, _now(call.thread), args=facts)
        if call.prepared:
            self._flow("executor", call.prepared[1], _now(call.thread))
        self._flush()

    def call_ended(self, call: CallStory) -> None:
        facts: dict[str, Any] = {"call": call.number, "status": call.status, "result": call.result}
        facts |= {"outputs": call.outputs, "values": [each._asdict() for each in call.values]}
        facts["written"] = sorted(call.written)
        now = _now(call.thread)
        self._add("E", "call", call.name, now, args=facts)
        if call.device_bytes != self._device_bytes:
            self._device_bytes = call.device_bytes
            self._add("C", "memory", "device memory", now, args={"bytes": call.device_bytes})
        self._flush()

    def changed(self, during: CallStory | None, change: Change) -> None:
        kind, subject, state, text, note, size, task, device = change
        facts: dict[str, Any] = {"kind": kind, "subject": subject, "state": state, "text": text}
        facts |= {"note": note, "bytes": size, "during": during.number if during else 0}
        if device:
            facts["device"] = device
        if task:
            facts |= {"task": task.number, "api": task.name, "stream": task.stream}
            facts |= {"call": task.call, "executor": task.executor, "awaits": task.awaits}
            facts["uses"] = [use._asdict() for use in task.uses]
        now = _now(during.thread if during else _NO_THREAD)
        self._add("i", "change", f"{kind} {state}", now, s="t", args=facts)
        self._flush()

    def joined(self, communicator: str, rank: int, size: int) -> None:
        self._describe("aclnn_emu_rank", communicator=communicator, rank=rank, size=size)
        if size > self._largest_communicator:
            self._largest_communicator = size
            self._describe("process_name", name=f"{_program_name()}, rank {rank}")
        self._flush()

    def task_began(self, during: CallStory | None, task: TaskStory) -> None:
        """A wait begins when it comes to the head of its queue."""
        start = now = _now(task.stream)
        if task.awaits:
            at_head = max(task.queued.time, self._idle_since.get(task.stream, 0))
            start = now._replace(time=at_head)
        facts = {"task": task.number, "call": task.call, "during": during.number if during else 0}
        name = f"wait for {task.awaits}" if task.awaits else task.name
        self._add("B", "task", name, start, args=facts)
        if task.queued.track:
            self._flow("queued", task.queued, _now(task.stream))
        if task.released_by:
            self._flow("event", task.released_by, _now(task.stream))
        self._flush()

    def task_ended(self, during: CallStory | None, task: TaskStory) -> None:
        facts: dict[str, Any] = {"task": task.number, "failure": task.failure}
        facts["values"] = [each._asdict() for each in task.values]
        facts["written"] = sorted(task.written)
        name = f"wait for {task.awaits}" if task.awaits else task.name
        self._add("E", "task", name, _now(task.stream), args=facts)
        self._idle_since[task.stream] = time.monotonic()
        self._flush()

    def node_ran(self, during: CallStory | None, node: NodeStory) -> None:
        facts: dict[str, Any] = {"node": node.name, "during": during.number if during else 0}
        facts["values"] = [each._asdict() for each in node.values]
        self._add("i", "node", node.type, _now(_GRAPH), s="t", args=facts)
        self._flush()

    def ended(self) -> None:
        self._describe("aclnn_emu_end")
        self._flush()

    def found(self, during: CallStory | None, finding: Finding, parties: list[TracedParty]) -> None:
        rule = finding.rule
        facts = {
            "rule": rule.id,
            "severity": str(rule.severity),
            "message": finding.message,
            "detail": finding.detail,
            "fix": pytorch.fix_for(finding) or finding.fix or rule.fix,
            "during": during.number if during else 0,
            "parties": [party._asdict() | {"site": self._site(party.site)} for party in parties],
        }
        self._add("i", "finding", rule.id, _now(_FINDINGS), s="t", args=facts)
        self._flush()

    def _add(self, phase: str, category: str, name: str, point: Point, **more: object) -> None:
        place = {"pid": self._pid, "tid": self._track(point.track)}
        event = {"ph": phase, "cat": category, "name": name, "ts": round(point.time * 1e6, 3)}
        self._events.append(event | place | more)

    def _describe(self, what: str, tid: int = 0, /, **facts: object) -> None:
        self._events.append({"ph": "M", "name": what, "pid": self._pid, "tid": tid, "args": facts})

    def _flow(self, name: str, start: Point, end: Point) -> None:
        """Both ends are written at the later one, so that no flow dangles."""
        identity = self._pid << 30 | next(_flow_numbers)
        self._add("s", "flow", name, start, id=identity)
        self._add("f", "flow", name, end, id=identity, bp="e")

    def _track(self, name: str) -> int:
        if name not in self._tracks:
            tid = self._tracks[name] = next(_track_numbers)
            is_host = name.startswith("thread")
            rank = 0 if name == _FINDINGS else tid if is_host else _FIRST_STREAM_RANK + tid
            self._describe("thread_name", tid, name=name)
            self._describe("thread_sort_index", tid, sort_index=rank)
        return self._tracks[name]

    def _site(self, site: Site) -> int:
        if site.number not in self._sites:
            self._sites.add(site.number)
            frames = []
            for frame in site.frames:
                file, line = self._short(frame["file"]), frame["line"]
                frames.append({"file": file, "line": line, "function": frame.get("function", "")})
                if lines := self._excerpts.around(frame["file"], line):
                    self._describe("aclnn_emu_source", file=file, lines=lines)
            self._describe("aclnn_emu_site", site=site.number, frames=frames)
        return site.number

    def _short(self, path: str) -> str:
        return path.removeprefix(self._folder)

    def _flush(self) -> None:
        events, self._events = self._events, []
        try:
            if not self._has_stopped:
                trace_file.append(self._path, events)
        except OSError as error:
            self._has_stopped = True
            write_to_stderr(f"aclnn-emu: error: the trace {self._path} stops: {error.strerror}\n")


def _now(track: str) -> Point:
    return Point(track, time.monotonic())
