"""Tells a run on standard error: a line for each call, and under it what changed."""

import os
from collections.abc import Iterable, Iterator

from aclnn_emu._base.findings import Finding
from aclnn_emu._checks.rendering import write_to_stderr
from aclnn_emu._trace.story import CallStory, Change, NodeStory, TaskStory, TracedParty, Values

_INDENT = " " * 6
_MAX_HELD_LINES = 200
_FIRST_THREAD = "thread #1"


def _named(values: dict[str, str]) -> list[str]:
    """`stream=stream #1` would stutter."""
    return [
        text if text.startswith(f"{name} #") else f"{name}={text}" for name, text in values.items()
    ]


def _prefix(call: CallStory) -> str:
    words = [f"[{call.number}]".ljust(len(_INDENT) - 1)]
    if call.thread != _FIRST_THREAD:
        words.append(call.thread)
    for frame in call.site.frames[:1]:
        words.append(f"{repr(os.path.basename(frame['file']))[1:-1]}:{frame['line']}")
    return " ".join([*words, call.name])


def _head(call: CallStory) -> str:
    return f"{_prefix(call)}({', '.join(_named(call.arguments))})"


def _outcome(call: CallStory) -> str:
    results = ", ".join(filter(None, [call.result, *_named(call.outputs)]))
    return results and f" -> {results}"


def _value_lines(values: Iterable[Values]) -> Iterator[str]:
    for name, _, mode, before, after, start, summary in values:
        shown = {"reads": before, "writes": after}.get(mode, f"{before} -> {after}")
        shown += summary and f" ({summary})"
        yield f"{mode} {name}{f' from element {start}' if start else ''} = {shown}"


class Narrator:
    """A call's line is held until its status is known, unless something else must be said first."""

    def __init__(self) -> None:
        self._held: CallStory | None = None
        self._lines: list[str] = []
        self._last_told: CallStory | None = None
        self._seen: set[object] = set()

    def call_began(self, call: CallStory) -> None:
        self._release(" ...")
        self._held = self._last_told = call

    def call_ended(self, call: CallStory) -> None:
        self._say(call, _value_lines(call.values))
        if call is self._held:
            self._release(_outcome(call))
        else:
            self._release(" ...")
            write_to_stderr(f"{_prefix(call)} returns{_outcome(call)}\n")
        self._last_told = call

    def changed(self, during: CallStory | None, change: Change) -> None:
        self._say(during, [change.text])

    def joined(self, communicator: str, rank: int, size: int) -> None:
        self._say(self._last_told, [f"this process is rank {rank} of {size}"])

    def task_began(self, during: CallStory | None, task: TaskStory) -> None:
        verb = "ends its wait" if task.awaits else "runs"
        self._say(during, [f"{task} {verb} on {task.stream}"])

    def task_ended(self, during: CallStory | None, task: TaskStory) -> None:
        lines = [f"fails with {task.failure}"] if task.failure else _value_lines(task.values)
        self._say(during, (f"  {line}" for line in lines))

    def node_ran(self, during: CallStory | None, node: NodeStory) -> None:
        lines = (f"  {line}" for line in _value_lines(node.values))
        self._say(during, [f"node {node.name!r} ({node.type}) runs", *lines])

    def ended(self) -> None:
        pass

    def found(self, during: CallStory | None, finding: Finding, parties: list[TracedParty]) -> None:
        """The reporter is about to print it, unless it is a repeat."""
        key = (finding.rule.id, finding.status, *(party.site.number for party in parties))
        if key not in self._seen:
            self._seen.add(key)
            self._release(" ...")

    def _say(self, during: CallStory | None, lines: Iterable[str]) -> None:
        text = [f"{_INDENT}{line}\n" for line in lines]
        if during and during is self._held and len(self._lines) < _MAX_HELD_LINES:
            self._lines += text
        elif text:
            self._release(" ...")
            if during is not self._last_told:
                text.insert(0, f"{_prefix(during)} goes on\n" if during else "outside any call\n")
                self._last_told = during
            write_to_stderr("".join(text))

    def _release(self, ending: str) -> None:
        if self._held:
            write_to_stderr("".join([_head(self._held), ending, "\n", *self._lines]))
            self._held, self._lines = None, []
