"""Calls the functions of a declaration with the values that their arguments name."""

import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Step(NamedTuple):
    """A function, the names of the values that it takes, and those of the values that it gives."""

    function: Callable[..., Any]
    positional: tuple[str, ...]
    keywords: tuple[tuple[str, str], ...] = ()  # its argument, and the name of the value
    provides: tuple[str, ...] = ()

    @property
    def needs(self) -> tuple[str, ...]:
        _, positional, keywords, _ = self
        return (*positional, *[name for _, name in keywords]) if keywords else positional

    @property
    def keyed(self) -> tuple[tuple[Any, str], ...]:
        """Each name that it needs, after the position or the keyword of its argument."""
        return *enumerate(self.positional), *self.keywords

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        function, positional, keywords, _ = self
        if not keywords:
            return function(*map(values.__getitem__, positional))
        named = {argument: values[name] for argument, name in keywords}
        return function(*map(values.__getitem__, positional), **named)


Function = Callable[..., Any] | Step


def given(function: Callable[..., Any], /, *names: str, **renamed: str) -> Step:
    """Lends a function to an operator whose names differ from its arguments'.

    `given(f, "x", "gamma")` passes those two first, and `given(f, weight="gamma")` passes gamma
    as `weight`. Its other arguments go by their own names, as usual.
    """
    in_order, keyword_only, _ = _signature(function)
    rest = (*in_order[len(names) :], *keyword_only)
    if unknown := renamed.keys() - rest:
        raise ValueError(f"{label(function)} has no argument {min(unknown)}")
    return Step(function, names, tuple((each, renamed.get(each, each)) for each in rest))


def provide(names: str | Sequence[str], function: Function) -> Step:
    """A check whose result later checks and the body take by name. For several, it is a tuple.

    Under the name of a parameter, or of `promoted`, the result replaces that value.
    """
    return step_of(function)._replace(provides=(names,) if isinstance(names, str) else (*names,))


def step_of(function: Function, inputs: Sequence[str] = ()) -> Step:
    """Positional-only arguments, like those of a ufunc, take the first of `inputs`."""
    if isinstance(function, Step):
        return function
    in_order, _, count = _signature(function)
    if count > len(inputs):
        raise ValueError(f"{label(function)} takes {count} by position; there are {len(inputs)}")
    # Positions are faster than keywords. Other callables may have had some of theirs bound.
    named = in_order[count:] if isinstance(function, types.FunctionType) else ()
    return given(function, *inputs[:count], *named)


def label(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", None) or repr(function)


def _signature(function: Any) -> tuple[tuple[str, ...], tuple[str, ...], int]:
    """Its ordinary arguments, its keyword-only ones, and the number that are positional-only.

    This is what inspect.signature tells, but importing and calling that would slow each start.
    """
    if isinstance(function, types.FunctionType):
        code = function.__code__
        names, count = code.co_varnames, code.co_argcount
        keyword_only = names[count : count + code.co_kwonlyargcount]
        return names[:count], keyword_only, code.co_posonlyargcount
    if isinstance(function, np.ufunc):
        return (), (), function.nin
    if isinstance(function, functools.partial):
        return _unbound(function.func, len(function.args), function.keywords)
    if isinstance(function, types.MethodType):
        return _unbound(function.__func__, 1, {})
    is_class = isinstance(function, type)
    for special in ("__new__", "__init__") if is_class else ("__call__",):
        method = getattr(function if is_class else type(function), special, None)
        if isinstance(method, types.FunctionType):
            return _unbound(method, 1, {})
    raise ValueError(f"the arguments of {label(function)} are unknown; wrap it in a function")


def _unbound(
    function: Any, bound: int, keywords: Mapping[str, Any]
) -> tuple[tuple[str, ...], tuple[str, ...], int]:
    in_order, keyword_only, positional_only = _signature(function)
    return (
        tuple(each for each in in_order[bound:] if each not in keywords),
        tuple(each for each in keyword_only if each not in keywords),
        max(0, positional_only - bound),
    )
