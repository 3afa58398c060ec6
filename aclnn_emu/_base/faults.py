"""A fault as the user writes it: FUNCTION[@NTH][=STATUS]."""

import re
from typing import NamedTuple

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Finding, Origin, Party
from aclnn_emu._base.prototypes import is_exported
from aclnn_emu._base.status import Status

# Stands where a function would: an operator's launch succeeds, and its task faults.
DEVICE = "device"
_FORM = r"(?a)(\w+)\s*(?:@\s*([^=]*?))?\s*(?:=\s*(.*))?"


class Fault(NamedTuple):
    function: str  # in any letter case
    nth: int = 1
    status: int = 0  # 0 stands for the function's typical one

    def __str__(self) -> str:
        return f"{self.function}@{self.nth}" + (f"={self.status}" if self.status else "")

    def unfired(self, seen: int, origin: Origin | None = None) -> Finding:
        times = f"{seen} time{'s' * (seen != 1)}"
        if self.function.lower() != DEVICE:
            reason = f"{self.function} was called {times}"
        elif seen < self.nth:
            reason = f"operators were launched {times}"
        else:
            reason = "that launch ran nothing on the device"
        history = [Party("injected", origin)] if origin else []
        return Finding(rules.FAULT_UNFIRED, f"the fault {self} never fired: {reason}", history)


def is_injected(rule: str, message: str) -> bool:
    """Whether a finding only says that a fault has fired, as the user asked."""
    return rule == rules.CALL_FAILED.id and " by the injected fault " in message


def _positive(text: str, what: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text) or not 0 < int(text) < 1 << 31:
        raise ValueError(f"{text!r} is no {what}")
    return int(text)


def _status(text: str) -> int:
    named = {status.c_name: int(status) for status in Status}
    what = "failing status; give its number, or a name that the emulator returns"
    return named.get(text.upper()) or _positive(text, what)


def _could_be_failed(name: str) -> bool:
    """Operators are in no hand-written header, so their namespace passes as a whole."""
    return name == DEVICE or name.startswith("acl") or is_exported(name)


def parse_fault(text: str) -> Fault:
    """Raises ValueError with the reason."""
    match = re.fullmatch(_FORM, text.strip())
    if not match or not _could_be_failed(match[1].lower()):
        raise ValueError(f"{text.strip()!r} does not start with an AscendCL function or {DEVICE}")
    function, nth, status = match.groups()
    return Fault(
        function,
        1 if nth is None else _positive(nth, "number of a call; the first is 1"),
        0 if status is None else _status(status),
    )


def fault_of(function: str, nth: int, status: int | str | None) -> Fault:
    return parse_fault(f"{function}@{nth}" + (f"={status}" if status else ""))


def parse_faults(text: str) -> tuple[Fault, ...]:
    return tuple(
        parse_fault(item) for item in text.replace("\uff0c", ",").split(",") if item.strip()
    )
