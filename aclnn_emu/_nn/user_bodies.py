"""Calls the body of a user's operator, and holds what it returns against the outputs."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._nn.infos import TensorInfo
from aclnn_emu._nn.launch import Launch
from aclnn_emu._nn.layout import Shape
from aclnn_emu._nn.parameters import Output, Parameter
from aclnn_emu._nn.promotion import broadcast
from aclnn_emu._nn.watched_array import Usage


class UnfitResult(Exception):
    """No line of the body is running when this is found, so the declaration's line stands in."""


def call_body(
    body: Callable[..., Any],
    inputs: Sequence[tuple[Parameter, Any]],
    outputs: Sequence[tuple[Output, Any]],
    launch: Launch,
) -> Any:
    """Each input comes with its value, and each output with what phase 1 saw of it."""
    values: dict[Parameter, Any] = dict(inputs)
    usages: dict[Parameter, Usage] = {
        each: Usage(values[each], out) for each, out in outputs if values.get(each) is not None
    }
    views = {each: usage.watched() for each, usage in usages.items()}
    returned = body(
        *(views[each] if each in views else _read_only(value) for each, value in inputs)
    )
    names = [each.name for each, _ in outputs]
    results = [returned] if len(outputs) == 1 else _one_for_each(returned, names)
    for each, view in views.items():
        takers = (
            output for (output, _), result in zip(outputs, results, strict=True) if result is view
        )
        usages[each].may_be_read |= any(output is not each for output in takers)
    for at, (parameter, out) in enumerate(outputs):
        result, usage = results[at], usages.get(parameter)
        if usage and (result is views[parameter] or (result is None and usage.is_assigned)):
            usage.tell(launch)
            results[at] = usage.array
        elif result is None or out is None:
            results[at] = None
        elif parameter.is_list:
            members = _one_for_each(result, [each.name for each in out])
            results[at] = list(map(_fitted, members, out))
        else:
            results[at] = _fitted(result, out)
    return results[0] if len(outputs) == 1 else results


def _read_only(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_read_only, value))
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _one_for_each(returned: Any, names: list[str]) -> list[Any]:
    results = list(itertools.islice(returned, len(names) + 1)) if np.iterable(returned) else None
    if results is None or len(results) != len(names):
        count = len(results or [returned])
        found = "more" if count > len(names) else count
        raise UnfitResult(f"it must return a result for each of ({', '.join(names)}), not {found}")
    return results


def _fitted(result: Any, out: TensorInfo) -> Array | None:
    if result is None:
        return None
    array = np.asarray(result)
    if not out.size:
        return array
    if array.size == out.size and _only_regroups(array.shape, out.shape):
        return array.reshape(out.shape)
    if broadcast(array.shape, out.shape) == (1,) * (array.ndim - out.rank) + out.shape:
        return array
    is_turned = array.shape == out.shape[::-1]
    raise UnfitResult(
        f"the result for {out.name} has shape {list(array.shape)}, but {out.name} is {out}"
        + "; is a transposition missing?" * is_turned
    )


def _only_regroups(one: Shape, other: Shape) -> bool:
    """Whether one shape merges neighbouring axes of the other, as a flat one does."""
    first, second = ({1, *itertools.accumulate(each, operator.mul)} for each in (one, other))
    return first <= second or second <= first
