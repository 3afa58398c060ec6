"""Runs a body that holds only mathematics: loads its inputs, and stores what it returns."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._nn import blocks
from aclnn_emu._nn.arguments import Arguments
from aclnn_emu._nn.conversion import assign, compute_type, convert, numpy_type, scalar_as
from aclnn_emu._nn.launch import Array, Launch, fault
from aclnn_emu._nn.layout import Layout, Shape
from aclnn_emu._nn.parameters import Axes, Axis, Input, Output, Parameter, ScalarInput
from aclnn_emu._nn.promotion import broadcast
from aclnn_emu._runtime.blocks import READ

_Loader = Callable[[Any], Any]


class Computation:
    """All that can be settled in phase 1, so that a launch only converts and calls."""

    def __init__(
        self,
        body: Callable[..., Any],
        parameters: Sequence[Parameter],
        a: Arguments,
        *,
        widens: bool,
        blockwise: bool | str,
    ) -> None:
        self._promoted = a.promoted
        self._type_of = compute_type if widens else numpy_type
        has_axes = {each.of for each in parameters if isinstance(each, Axis | Axes)}
        self._inputs: list[Any] = []
        self._tensors: list[tuple[int, int, _Loader | None]] = []  # input, parameter, conversion
        self._outputs: list[tuple[int, Output, Any]] = []
        for position, parameter in enumerate(parameters):
            value = a[parameter.alias]
            if isinstance(parameter, Output):
                self._outputs.append((position, parameter, value))
                for _, layout in parameter.members(value):
                    numpy_type(layout.dtype)  # refuses now what could not be stored
            if isinstance(parameter, Input) and not parameter.mode & READ:
                continue
            if isinstance(parameter, Input) and value is not None:
                loader = self._loader(parameter, value, parameter.alias in has_axes)
                self._tensors.append((len(self._inputs), position, loader))
            elif isinstance(parameter, ScalarInput) and value is not None:
                kind = self._type_of(a.promoted)
                scalars = [scalar_as(each, kind)[()] for _, each in parameter.members(value)]
                value = scalars if parameter.is_list else scalars[0]
            self._inputs.append(value)
        code = getattr(body, "__code__", None)
        wanted = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount] if code else ()
        keywords = {name: a[name] for name in wanted if name in a}
        self._body = functools.partial(body, **keywords) if keywords else body
        self._wants_launch = "launch" in wanted
        self._writes_in_place = isinstance(body, np.ufunc) or "into" in wanted
        self._is_ufunc = isinstance(body, np.ufunc)
        self._writes_in_place &= self._takes_result_as_is()
        self.run: Callable[[Launch, Sequence[Any]], None] = self._run_whole
        if blockwise and self._can_be_cut([a[each.alias] for each in parameters]):
            shape = self._outputs[0][-1].shape
            whole_axes = 0 if blockwise is True else len(shape) - a[blockwise]
            self.run = functools.partial(self._run_in_blocks, shape, whole_axes)

    def _can_be_cut(self, values: list[Any]) -> bool:
        _, parameter, layout = self._outputs[0]
        if self._wants_launch or len(self._outputs) > 1 or parameter.is_list:
            return False
        tensors = [values[position] for _, position, _ in self._tensors]
        return layout.size > blocks.BLOCK_ELEMENTS and all(
            isinstance(each, Layout) and broadcast(each.shape, layout.shape) == layout.shape
            for each in tensors
        )

    def _takes_result_as_is(self) -> bool:
        layout = self._outputs[0][-1]
        if not isinstance(layout, Layout) or (self._is_ufunc and len(self._outputs) > 1):
            return False
        return layout.dtype is self._promoted and layout.numpy_dtype == self._type_of(
            self._promoted
        )

    def _loader(self, parameter: Input, value: Any, needs_axis: bool) -> _Loader | None:
        if parameter.is_list:
            loaders = [self._convert(parameter, each, needs_axis) or np.asarray for each in value]
            return lambda arrays: [load(each) for load, each in zip(loaders, arrays, strict=True)]
        return self._convert(parameter, value, needs_axis)

    def _convert(self, parameter: Input, layout: Layout, needs_axis: bool) -> _Loader | None:
        dtype = self._promoted if parameter.promotes else layout.dtype
        own, held, working = numpy_type(layout.dtype), numpy_type(dtype), self._type_of(dtype)
        if needs_axis and not layout.rank:
            return lambda array: convert(convert(array.view(own), held), working)[None]
        if layout.numpy_dtype == own == held == working:
            return None
        return lambda array: convert(convert(array.view(own), held), working)

    def _run_in_blocks(
        self, shape: Shape, whole_axes: int, launch: Launch, arguments: Sequence[Any]
    ) -> None:
        def run_block(index: blocks.Index) -> None:
            self._run_whole(launch, [_block_of(each, index, len(shape)) for each in arguments])

        blocks.run_blocks(run_block, list(blocks.block_indexes(shape, whole_axes)), launch.threads)

    def _run_whole(self, launch: Launch, arguments: Sequence[Any]) -> None:
        inputs = self._inputs.copy()
        for slot, position, load in self._tensors:
            inputs[slot] = load(arguments[position]) if load else arguments[position]
        keywords: dict[str, Any] = {"launch": launch} if self._wants_launch else {}
        if self._writes_in_place:
            out = keywords["out" if self._is_ufunc else "into"] = arguments[self._outputs[0][0]]
            results = self._body(*inputs, **keywords)
            if results is out:
                return
        else:
            results = self._body(*inputs, **keywords)
        if len(self._outputs) == 1:
            results = [results]
        for (position, parameter, value), result in zip(self._outputs, results, strict=True):
            arrays = arguments[position] if parameter.is_list else [arguments[position]]
            for at, (name, layout) in enumerate(parameter.members(value)):
                each = result[at] if parameter.is_list and result is not None else result
                if each is None:
                    launch.narrow(name, np.empty(0, np.int64))
                elif each is not arrays[at]:
                    self._store(launch, parameter, name, layout, np.asarray(each), arrays[at])

    def _store(
        self,
        launch: Launch,
        parameter: Output,
        name: str,
        layout: Layout,
        result: Array,
        array: Array,
    ) -> None:
        if parameter.casts and layout.dtype is not self._promoted:
            result = convert(result, numpy_type(self._promoted))
        target = array.view(numpy_type(layout.dtype))
        if parameter.resized:
            _store_resized(launch, parameter.name, convert(result, target.dtype), target)
        elif parameter.spare and result.size < target.size:
            target.flat[: result.size] = convert(result, target.dtype).ravel()
            starts = np.zeros(min(result.size, 1), np.int64) if layout.is_contiguous else None
            launch.narrow(name, starts, itemsize=result.size * target.itemsize)
        elif target.size:
            assign(target, result.reshape(target.shape) if result.size == target.size else result)


def _block_of(argument: Any, index: blocks.Index, rank: int) -> Any:
    """An axis that is broadcast stays as it is."""
    if not isinstance(argument, np.ndarray) or not argument.ndim:
        return argument
    cuts = zip(index[rank - argument.ndim :], argument.shape, strict=False)
    return argument[tuple(cut if size > 1 else slice(None) for cut, size in cuts)]


def _store_resized(launch: Launch, name: str, result: Array, target: Array) -> None:
    if result.size > target.size:
        message = f"{name} holds {target.size} elements, but the result has {result.size}"
        raise fault(message, rules.OUT_OF_BOUNDS)
    target.flat[: result.size] = result.ravel()
    launch.shapes[name] = result.shape
