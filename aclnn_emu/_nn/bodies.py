"""Runs an operator's body: loads the inputs that it names, and stores what it returns."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._base.status import Status
from aclnn_emu._nn import blocks, codes
from aclnn_emu._nn.conversion import (
    assign,
    cast_to_integers,
    compute_type,
    convert,
    numpy_scalar,
    numpy_type,
)
from aclnn_emu._nn.infos import TensorInfo
from aclnn_emu._nn.launch import Launch, device_error
from aclnn_emu._nn.layout import Layout, Shape
from aclnn_emu._nn.parameters import Axes, Axis, Input, Output, Parameter, ScalarInput, Weight
from aclnn_emu._nn.plans import Operand
from aclnn_emu._nn.promotion import broadcast
from aclnn_emu._nn.shortcuts import by_table, shortcut
from aclnn_emu._nn.steps import Step
from aclnn_emu._nn.weights import Matrices
from aclnn_emu._runtime.blocks import READ, WRITE

INFO = "_info"  # after a parameter's name, it asks for what phase 1 saw

Run = Callable[[Launch, Sequence[Array]], None]
_Loader = Callable[[Any, Launch], Any]
_Where = int | slice  # among the operands: a tensor, or the members of a list


class _Target(NamedTuple):
    parameter: Output
    members: list[tuple[str, Layout, int]]  # with the position among the operands


class _Arguments:
    """A body's arguments: the constant ones, and where a launch finds the others."""

    def __init__(
        self, step: Step, values: Mapping[str, Any], arrays: Mapping[str, tuple[_Where, Any]]
    ) -> None:
        self.positional = [values.get(name) for name in step.positional]
        self.keywords = {argument: values.get(name) for argument, name in step.keywords}
        # The key is a position or a keyword; the loader converts, or is None.
        self.arrays: list[tuple[Any, _Where, _Loader | None]] = []
        self.launch_keys: list[Any] = []
        for key, name in step.keyed:
            if name in arrays:
                self.arrays.append((key, *arrays[name]))
            elif name == "launch":
                self.launch_keys.append(key)

    def filled(self, launch: Launch, arrays: Sequence[Array]) -> tuple[list[Any], dict[str, Any]]:
        positional, keywords = self.positional.copy(), self.keywords.copy()
        for key, where, load in self.arrays:
            array = load(arrays[where], launch) if load else arrays[where]
            (positional if type(key) is int else keywords)[key] = array
        for key in self.launch_keys:
            (positional if type(key) is int else keywords)[key] = launch
        for key, value in launch.plan.revised:
            (positional if type(key) is int else keywords)[key] = value
        return positional, keywords


def _places(parameters: Sequence[Parameter], operands: Sequence[Operand]) -> dict[str, _Where]:
    """Of each tensor parameter that has an operand."""
    lists = {each.alias for each in parameters if isinstance(each, Input) and each.is_list}
    places: dict[str, Any] = {}
    for at, operand in enumerate(operands):
        if operand.alias in lists:
            first = places[operand.alias].start if operand.alias in places else at
            places[operand.alias] = slice(first, at + 1)
        else:
            places[operand.alias] = at
    return places


def _with_infos(step: Step, values: Mapping[str, Any]) -> dict[str, Any]:
    infos = (name for name in step.needs if name.endswith(INFO) and name not in values)
    return {**values, **{name: values[name.removesuffix(INFO)] for name in infos}}


def bind_direct(
    step: Step,
    parameters: Sequence[Parameter],
    operands: Sequence[Operand],
    values: Mapping[str, Any],
    synonyms: Mapping[str, Parameter],
) -> Run:
    """For a body that gets every tensor as it lies in device memory, and writes it itself."""
    places = {name: (where, None) for name, where in _places(parameters, operands).items()}
    places |= {name: places[each.alias] for name, each in synonyms.items() if each.alias in places}
    arguments, body = _Arguments(step, _with_infos(step, values), places), step.function

    def run(launch: Launch, arrays: Sequence[Array]) -> None:
        positional, keywords = arguments.filled(launch, arrays)
        body(*positional, **keywords)

    return run


class BoundBody:
    """A body with all that phase 1 can settle, so that a launch only converts, calls and stores.

    It belongs to a cached plan, so `run` keeps no state. The dtypes are those of the tensors as
    the last check left them; the arrays that `run` gets have the operands' storage types.
    """

    def __init__(
        self,
        step: Step,
        parameters: Sequence[Parameter],
        operands: Sequence[Operand],
        values: Mapping[str, Any],
        *,
        widens: bool,
        blockwise: bool | str,
    ) -> None:
        self._body = step.function
        self._promoted: DType = values["promoted"]
        self._type_of = compute_type if widens else numpy_type
        self._targets: list[_Target] = []
        self._bound = {each.name: each.layout.numpy_dtype for each in operands}
        places, constants = _places(parameters, operands), _with_infos(step, values)
        has_axes = {each.of for each in parameters if isinstance(each, Axis | Axes)}
        arrays: dict[str, tuple[_Where, _Loader | None]] = {}
        for parameter in parameters:
            name, value = parameter.alias, values[parameter.alias]
            if isinstance(parameter, Output):
                self._targets.append(_target(parameter, value, places.get(name, 0)))
            if value is None:
                continue
            if isinstance(parameter, Input) and parameter.mode & READ:
                loader = self._loader(parameter, value, name in has_axes)
                arrays[name] = places.get(name, slice(0)), loader
            elif isinstance(parameter, ScalarInput):
                scalars = [self._scalar(each) for _, each in parameter.members(value)]
                constants[name] = scalars if parameter.is_list else scalars[0]
        inputs = [values[name] for name in arrays]
        if isinstance(self._body, np.ufunc) and len(self._targets) == 1:
            step = step._replace(keywords=(("out", "into"),))
        self._into = self._writable_operand() if "into" in step.needs else None
        if self._into is not None:
            arrays["into"] = self._into, None
        self._arguments = _Arguments(step, constants, arrays)
        self.run: Run = self._run_whole
        if blockwise and "launch" not in step.needs and (shape := self._shape_to_cut(inputs)):
            whole_axes = 0 if blockwise is True else len(shape) - values[blockwise]
            tabled = by_table(self._run_whole, operands) if blockwise is True else None
            self.run = tabled or functools.partial(self._run_in_blocks, shape, whole_axes)
        plain = [places.get(name) for name in ("self", "other", "out")]
        self.run = shortcut(self._body, values, operands, plain) or self.run
        if packed := _to_unpack(parameters, operands):
            self.run = functools.partial(_run_unpacked, self.run, packed)

    def _scalar(self, value: Any) -> Any:
        """A fixed parameter may be a plain number."""
        kind = self._type_of(self._promoted)
        is_plain = isinstance(value, int | float | complex)
        return kind.type(value) if is_plain else numpy_scalar(value, kind)

    def _shape_to_cut(self, inputs: list[Any]) -> Shape | None:
        (parameter, members), *others = self._targets
        if others or parameter.is_list or not members:
            return None
        out = members[0][1]
        can_be_cut = out.size > blocks.BLOCK_ELEMENTS and all(
            isinstance(each, Layout) and broadcast(each.shape, out.shape) == out.shape
            for each in inputs
        )
        return out.shape if can_be_cut else None

    def _writable_operand(self) -> int | None:
        """The first output, if the body computes in its very type."""
        parameter, members = self._targets[0]
        if parameter.is_list or not members:
            return None
        _, out, at = members[0]
        if out.dtype in codes.CODED:
            return None
        is_as_is = out.dtype is self._promoted and out.numpy_dtype == self._type_of(out.dtype)
        return at if is_as_is else None

    def _loader(self, parameter: Input, value: Any, needs_axis: bool) -> _Loader | None:
        if parameter.is_list:
            loaders = [self._convert(parameter, each, needs_axis) for each in value]
            return lambda arrays, launch: [
                load(each, launch) if load else each
                for load, each in zip(loaders, arrays, strict=True)
            ]
        return self._convert(parameter, value, needs_axis)

    def _convert(self, parameter: Input, layout: TensorInfo, needs_axis: bool) -> _Loader | None:
        coded = layout.dtype if parameter.coded and layout.dtype in codes.CODED else None
        if isinstance(parameter, Weight):
            own = layout.numpy_dtype if coded else numpy_type(layout.dtype)
            return lambda array, launch: Matrices(
                array.view(own), layout.shape, layout.packing, coded, launch.threads
            )
        if coded:
            return lambda array, _: codes.decode(array, coded)
        dtype = self._promoted if parameter.promotes else layout.dtype
        own, held, working = numpy_type(layout.dtype), numpy_type(dtype), self._type_of(dtype)
        if needs_axis and not layout.rank:
            return lambda array, _: convert(convert(array.view(own), held), working)[None]
        if self._bound.get(layout.name, layout.numpy_dtype) == own == held == working:
            return None
        return lambda array, _: convert(convert(array.view(own), held), working)

    def _run_in_blocks(
        self, shape: Shape, whole_axes: int, launch: Launch, arrays: Sequence[Array]
    ) -> None:
        def run_block(index: blocks.Index) -> None:
            self._run_whole(launch, [_block_of(each, index, len(shape)) for each in arrays])

        blocks.run_blocks(run_block, list(blocks.block_indexes(shape, whole_axes)), launch.threads)

    def _run_whole(self, launch: Launch, arrays: Sequence[Array]) -> None:
        positional, keywords = self._arguments.filled(launch, arrays)
        results = self._body(*positional, **keywords)
        if self._into is not None and results is arrays[self._into]:
            return
        if len(self._targets) == 1:
            results = [results]
        for (parameter, members), result in zip(self._targets, results, strict=True):
            for position, (name, layout, at) in enumerate(members):
                each = result[position] if parameter.is_list and result is not None else result
                if each is None:
                    launch.unused(name)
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
        if layout.dtype in codes.CODED:
            result, target = codes.encode(result, layout.dtype), array
        else:
            target = array.view(numpy_type(layout.dtype))
            if target.dtype.kind in "iu" and result.dtype.kind not in "iub" and result.size:
                result = cast_to_integers(result, layout.dtype)
        if parameter.resized:
            _store_resized(launch, parameter.name, convert(result, target.dtype), target)
        elif parameter.spare and result.size < target.size:
            target.flat[: result.size] = convert(result, target.dtype).ravel()
            starts = np.zeros(min(result.size, 1), np.int64) if layout.is_contiguous else None
            launch.narrow(name, starts, itemsize=result.size * target.itemsize)
            launch.shapes[name] = result.shape
        elif target.size:
            if result.shape != target.shape:
                result = _fitted(parameter, name, result, target)
            assign(target, result)


def _target(parameter: Output, value: Any, where: _Where) -> _Target:
    first = where.start if isinstance(where, slice) else where
    members = parameter.members(value)
    for _, layout in members:
        if not (parameter.coded and layout.dtype in codes.CODED):
            numpy_type(layout.dtype)  # refuses now what could not be stored
    return _Target(parameter, [(*each, at) for at, each in enumerate(members, first)])


def _to_unpack(parameters: Sequence[Parameter], operands: Sequence[Operand]) -> dict[int, Operand]:
    """The operands, by position, for which the body needs a plain array in place of the bound."""
    weights = {each.alias for each in parameters if isinstance(each, Weight)}
    for layout in (each.layout for each in operands):
        if layout.dtype.bits < 8 and layout.size and not layout.packing:
            what = f"a tensor of {layout.dtype} that is not contiguous"
            raise unsupported(what, Status.INNER_NULLPTR)
    pairs = enumerate(operands)
    return {at: each for at, each in pairs if each.layout.packing and each.alias not in weights}


def _run_unpacked(
    run: Run, packed: Mapping[int, Operand], launch: Launch, arrays: Sequence[Array]
) -> None:
    """Outputs are unpacked too, so that what the body leaves alone stays as it was."""
    packings = {at: each.layout.packing for at, each in packed.items() if each.layout.packing}
    plain = [packings[at].read(each) if at in packings else each for at, each in enumerate(arrays)]
    run(launch, plain)
    for at, packing in packings.items():
        if packed[at].mode & WRITE:
            packing.write(arrays[at], plain[at])


def run_on_dense_output(run: Run, at: int, launch: Launch, arrays: Sequence[Array]) -> None:
    """For an output whose elements share memory, in which a body could not work."""
    dense = arrays[at].copy()
    run(launch, [*arrays[:at], dense, *arrays[at + 1 :]])
    arrays[at][...] = dense


def _fitted(parameter: Output, name: str, result: Array, target: Array) -> Array:
    """A result of another shape than its output, if the declaration allows that."""
    if result.size == target.size and (parameter.any_shape or parameter.spare or target.size == 1):
        return result.reshape(target.shape)
    leading = max(0, result.ndim - target.ndim)
    if parameter.broadcasts and broadcast(result.shape, target.shape) == (
        (1,) * leading + target.shape
    ):
        return result
    message = f"the result for {name} has shape {list(result.shape)}, not {list(target.shape)}"
    raise Failure(Status.RT_INTERNAL_ERROR, message, rules.INTERNAL)


def _block_of(array: Array, index: blocks.Index, rank: int) -> Array:
    """An axis that is broadcast stays as it is."""
    if not array.ndim:
        return array
    cuts = zip(index[rank - array.ndim :], array.shape, strict=False)
    return array[tuple(cut if size > 1 else slice(None) for cut, size in cuts)]


def _store_resized(launch: Launch, name: str, result: Array, target: Array) -> None:
    if result.size > target.size:
        message = f"{name} holds {target.size} elements, but the result has {result.size}"
        raise device_error(message, rules.OUT_OF_BOUNDS)
    target.flat[: result.size] = result.ravel()
    launch.shapes[name] = result.shape
