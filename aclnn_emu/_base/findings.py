"""What the emulator tells the user: findings, and the failures that carry them."""

from collections.abc import Sequence
from typing import NamedTuple

from aclnn_emu._base import rules
from aclnn_emu._base.rules import Rule
from aclnn_emu._base.stacks import Stack
from aclnn_emu._base.status import Status


class Origin:
    """A place in the program: the function that it called, and its stack at the time."""

    __slots__ = ("api", "stack")

    def __init__(self, api: str, stack: Stack) -> None:
        self.api = api
        self.stack = stack


class Party(NamedTuple):
    """One line of a finding's history, such as the launch that wrote the bytes."""

    role: str
    origin: Origin
    note: str = ""


class Finding(NamedTuple):
    rule: Rule
    message: str
    history: Sequence[Party]  # the offending call comes first
    detail: str = ""
    fix: str = ""  # if more exact than the rule's
    status: int = 0
    repeats: int = 1


class Failure(Exception):
    """Ends a call or a task with a status. The message leaves out the function's name."""

    detail = ""

    def __init__(
        self,
        status: Status,
        message: str,
        rule: Rule | None = rules.CALL_FAILED,
        history: Sequence[Party] = (),
        fix: str = "",
    ) -> None:
        """A rule of None marks a status that correct programs expect."""
        self.status = status
        self.cause = status  # that of the layer in which it began
        self.message = message
        self.rule = rule
        self.history = history
        self.fix = fix

    def with_status(self, status: Status) -> "Failure":
        failure = Failure(status, self.message, self.rule, self.history, self.fix)
        failure.cause = self.cause
        return failure

    def finding(self, origin: Origin) -> Finding | None:
        if self.rule is None:
            return None
        history = (Party("called", origin), *self.history)
        message = f"{origin.api}: {self.message}"
        return Finding(self.rule, message, history, self.detail, self.fix, self.status)


def unsupported(what: str, status: Status = Status.RT_FEATURE_NOT_SUPPORT) -> Failure:
    return Failure(status, f"the emulator does not implement {what}", rules.UNSUPPORTED)


def as_failure(error: Exception, status: Status) -> Failure:
    return error if isinstance(error, Failure) else internal_failure(error, status)


def internal_failure(error: Exception, status: Status) -> Failure:
    """Stands in for an exception of ours, which must not reach the program."""
    if isinstance(error, MemoryError):
        return Failure(status, "the host has too little memory to emulate this", rules.UNSUPPORTED)
    import traceback

    frames = [*traceback.walk_tb(error.__traceback__)]
    where = f" in {frames[-1][0].f_globals['__name__']}, line {frames[-1][1]}" if frames else ""
    failure = Failure(status, f"{type(error).__name__}{where}: {error}", rules.INTERNAL)
    failure.detail = "".join(traceback.format_exception(error)).rstrip()  # for --traceback
    return failure
