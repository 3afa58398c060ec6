"""The C test interface, which aclnn_emu.h declares."""

import os
import shlex
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from fnmatch import fnmatchcase

import numpy as np

from aclnn_emu._base.faults import fault_of
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.rules import RULES
from aclnn_emu._base.settings import ALL_SETTINGS, SettingError, Settings, variables_for
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import TESTING
from aclnn_emu._capi.arguments import read_text
from aclnn_emu._capi.faults import Pending
from aclnn_emu._capi.functions import find_function
from aclnn_emu._capi.process import process
from aclnn_emu._capi.registry import api
from aclnn_emu._checks.records import Record, tally
from aclnn_emu._checks.rendering import render
from aclnn_emu._runtime.blocks import BlockKind, address_of
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.observer import Observer

_MEMORY = "memory"


def _flags(text: str) -> dict[str, str]:
    words, values = iter(shlex.split(text)), {}
    for word in words:
        flag, equals, value = word.partition("=")
        if any(each.is_switch and word == each.flag for each in ALL_SETTINGS):
            equals, value = "=", "1"
        if not flag.startswith("--") or not (equals or (value := next(words, ""))):
            raise ValueError(f'{word!r} is no setting with a value, as in "--soc A2"')
        values[flag.removeprefix("--").replace("-", "_")] = value
    return values


def _without_notes(records: list[Record]) -> list[Record]:
    return [record for record in records if record["severity"] != "note"]


@api(TESTING, on_failure=-1)
def aclnn_emu_reset(call: Call, flags: int) -> int:
    ended = process.run
    try:
        given = variables_for(_flags(read_text(call, "settings", flags) if flags else ""))
        variables = {**os.environ, Settings.fault.variable: "", **given}
        Settings(variables)
    except (ValueError, SettingError) as error:
        raise Failure(Status.INVALID_PARAM, " ".join(str(error).split())) from None
    # A fault that the command line names counts the calls of the whole process.
    lasting = [each for each in ended.faults.pending if each.origin is None]
    ended.faults.pending = [each for each in ended.faults.pending if each.origin]
    ended.close()
    try:
        process.new_machine(variables)
    except SettingError as error:
        raise Failure(Status.INVALID_PARAM, str(error)) from None
    process.run.exit_status.allows_claims = True
    for pending in process.run.faults.pending:
        pending.origin = call
    for pending in lasting:
        process.run.faults.add(pending)
    counter = _CallCounter(process.machine)
    counter.attach()
    process.run.call_counts = counter.counts
    unclaimed = ended.exit_status.unclaimed(_without_notes(ended.reporter.records))
    process.reset_text = _text(each for each in ended.reporter.records if unclaimed[each["rule"]])
    return unclaimed.total()


class _CallCounter(Observer):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self.counts: Counter[str] = Counter()

    def on_returned(self, call: Call, status: int) -> None:
        if call.traits.layer is not TESTING:
            self.counts[call.api] += 1


def _text(records: Iterable[Record]) -> str:
    return "".join(map(render, records))


def _lend(text: str) -> int:
    buffer = process.lent_text = np.frombuffer(text.encode() + b"\0", np.uint8)
    return address_of(buffer)


@api(TESTING, on_failure=0)
def aclnn_emu_reset_text(call: Call) -> int:
    return _lend(process.reset_text)


@api(TESTING, may_fail=False)
def aclnn_emu_inject_fault(call: Call, function: int, nth: int, status: int) -> None:
    name = read_text(call, "function", function)
    try:
        process.run.faults.add(Pending(fault_of(name, nth, status), call))
    except ValueError as error:
        raise Failure(Status.INVALID_PARAM, str(error)) from None


def _rule(call: Call, pointer: int) -> str:
    rule = read_text(call, "rule", pointer).lower()
    if rule not in RULES:
        raise Failure(Status.INVALID_PARAM, f"rule is {rule!r}; allowed: {', '.join(RULES)}")
    return rule


@api(TESTING, on_failure=0)
def aclnn_emu_findings_text(call: Call, rule_pointer: int) -> int:
    records = process.run.reporter.records
    if not rule_pointer:
        return _lend(_text(_without_notes(records)))
    rule = _rule(call, rule_pointer)
    return _lend(_text(record for record in records if record["rule"] == rule))


@api(TESTING, on_failure=-1)
def aclnn_emu_count_calls(call: Call, function: int) -> int:
    counts = process.run.call_counts
    if counts is None:
        fix = "call aclnn_emu_reset first"
        raise Failure(Status.INVALID_PARAM, "calls are counted only after a reset", fix=fix)
    pattern = read_text(call, "function", function).lower() if function else "*"
    return sum(count for name, count in counts.items() if fnmatchcase(name.lower(), pattern))


@api(TESTING, on_failure=-1)
def aclnn_emu_count_findings(call: Call, rule_pointer: int) -> int:
    records = process.run.reporter.records
    if not rule_pointer:
        return tally(_without_notes(records)).total()
    rule = _rule(call, rule_pointer)
    count = tally(records)[rule]
    process.run.exit_status.claim(rule, count)
    return count


def _c_types(kind: type[Handled] = Handled) -> Iterator[str]:
    for subclass in kind.__subclasses__():
        if "c_type" in vars(subclass):
            yield subclass.c_type
        yield from _c_types(subclass)


def count_live(machine: Machine, kind: str | None, ignored: Container[int] = ()) -> int:
    """What would leak if the run ended now. Raises ValueError for an unknown kind."""
    if kind is not None:
        find_function("")  # loads every topic, and with them every type of handle
    known = sorted({_MEMORY, *_c_types()})
    if kind is not None and kind.lower() not in map(str.lower, known):
        raise ValueError(f"kind is {kind!r}; allowed: {', '.join(known)}")
    blocks = (*machine.memory.orphans.values(), *machine.memory.live.values())
    items = (*machine.orphans.values(), *machine.handles.live.values())
    kinds = {block.address: _MEMORY for block in blocks if block.kind is not BlockKind.MAPPED_HOST}
    kinds |= {item.handle: item.c_type.lower() for item in items if item.must_be_destroyed}
    live = [each for key, each in kinds.items() if key not in ignored]
    return len(live) if kind is None else live.count(kind.lower())


@api(TESTING, on_failure=-1)
def aclnn_emu_count_live(call: Call, kind: int) -> int:
    try:
        return count_live(call.machine, read_text(call, "kind", kind) if kind else None)
    except ValueError as error:
        raise Failure(Status.INVALID_PARAM, str(error)) from None
