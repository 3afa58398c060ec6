"""Keeps an exception of a signal handler out of the API's own bookkeeping."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from aclnn_emu._base import shim

P = ParamSpec("P")
R = TypeVar("R")


def uninterrupted(function: Callable[P, R]) -> Callable[P, R]:
    """Python's signal handlers run after the function, or while it waits for the device."""

    @functools.wraps(function)
    def held(*arguments: P.args, **named: P.kwargs) -> R:
        shim.hold_signals()
        try:
            return function(*arguments, **named)
        finally:
            shim.release_signals()

    return held
