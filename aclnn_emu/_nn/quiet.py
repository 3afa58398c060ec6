"""Runs NumPy code without warnings, whatever the program's np.seterr and warning filters say."""

import contextvars
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

import numpy as np

_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")

# Entering this costs a tenth of np.errstate. Helper threads inherit it.
_CONTEXT = contextvars.Context()
_IS_QUIET = contextvars.ContextVar("is_quiet", default=False)
_CONTEXT.run(np.seterr, all="ignore")
_CONTEXT.run(_IS_QUIET.set, True)


class _WhileQuiet:
    """Stands for a filter's pattern. warnings.catch_warnings would silence other threads too."""

    pattern = "(?!)"  # for code that copies the filters: it matches nothing

    def match(self, message: str) -> bool:
        return _IS_QUIET.get()


_FILTER = ("ignore", _WhileQuiet(), (RuntimeWarning, DeprecationWarning), None, 0)


def quietly(function: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    filters: Any = warnings.filters
    filters.insert(0, _FILTER)
    try:
        return _CONTEXT.copy().run(function, *arguments)
    finally:
        try:  # noqa: SIM105  # contextlib.suppress would slow each launch
            filters.remove(_FILTER)
        except ValueError:
            pass  # another thread has reset them
