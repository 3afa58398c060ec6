"""The base of the checkers."""

from typing import ClassVar

from aclnn_emu._base.rules import Rule
from aclnn_emu._runtime.observer import Observer


class Checker(Observer):
    """An observer that reports findings, with `self.machine.report`.

    It is attached only if one of its `rules` is on. It may still report the others: the reporter
    drops what the user has turned off.
    """

    rules: ClassVar[tuple[Rule, ...]]
