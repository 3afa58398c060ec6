"""Copies, adds or fills the slices that an index names along one dimension."""

import math
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.index import narrow_sums
from aclnn_emu._ops.index.places import Target, Update, plan_update, slices
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid
from aclnn_emu._ops.moving import PLAIN, more_on_950, mover, resized, through_float

_ADDED_FAST = kit.FLOATS | kit.dtypes("INT16 INT32")
_FILLED = more_on_950(kit.FLOATS | kit.dtypes("INT32 INT64 BOOL"), PLAIN)


def _check_source(self: TensorInfo, dim: int, index: TensorInfo, source: TensorInfo) -> None:
    """A tensor without dimensions counts as one of shape [1]."""
    wanted = resized(self.shape or (1,), dim, index.size)
    if (source.shape or (1,)) != wanted:
        raise invalid(
            f"source has shape {list(source.shape)}; with {self.name} {self} and index "
            f"{index}, it must be {list(wanted)}"
        )


def _source_slices(source: Array, dim: int) -> Array:
    return np.atleast_1d(source).swapaxes(0, dim)


def _is_index_put(self: TensorInfo, dim: int, chip: kit.Chip, planning: kit.Planning) -> bool:
    """Whether aclnn_index_copy.cpp turns to index.h, which counts a negative index from the end."""
    is_direct = chip.has_register_kernels and not planning.modes.process_deterministic
    return is_direct and dim > 0 and self.dtype is not DType.COMPLEX128


def _note_copy_in_place(
    self: TensorInfo, dim: int, out: TensorInfo, is_index_put: bool, planning: kit.Planning
) -> None:
    """Elsewhere the vendor's aclnn_index_copy.cpp works on a transposed copy."""
    if self.name == out.name and (dim == 0 or is_index_put):
        kit.note_copy_onto_itself(planning, out)


@mover(
    "aclnnIndexCopy",
    "aclnn_index_copy.h",
    Input(
        "selfRef", more_on_950(kit.NUMBERS, kit.dtypes("UINT32 UINT64")), const=False, alias="self"
    ),
    kit.Axis("dim"),
    kit.Indices("index", ranks=(0, 1)),
    Input("source"),
    Output("outRef", alias="out"),
    data=("self", "source", "out"),
    checks=[
        kit.same_shape("self", "out"),
        _check_source,
        kit.same_format("self", "out"),
        kit.done_if_empty("self", "index"),
        kit.provide("is_index_put", _is_index_put),
        _note_copy_in_place,
        plan_update(),
    ],
    may_alias=True,
    copies="self source",
    products=kit.SINCE_A2,
)
def index_copy(
    self: Array,
    dim: int,
    index: Array,
    source: Array,
    is_index_put: bool,
    into: Array,
    update: Update,
    launch: kit.Launch,
) -> Array:
    """Replaces slices with those of source."""
    target = Target(launch, update, self, into)
    positions = kit.checked("index", index, self.shape[dim], wraps=is_index_put)
    target.write(slices(target.array, dim, positions), _source_slices(source, dim), index.shape)
    return into


index_copy.in_place()


def _axis_to_add(self: TensorInfo, dim: int) -> int:
    if dim == -1 and not self.rank:  # the vendor compares index with that dimension of source
        raise invalid(f"dim is -1; for self {self} a card requires 0")
    return kit.normal_axis("dim", dim, self.rank)


def _is_sorted(dim: int, chip: kit.Chip, planning: kit.Planning) -> bool:
    """aclnn_index_add.cpp goes by `dim` as it was given, so a negative one never sorts."""
    is_ordered = chip.has_register_kernels and planning.modes.process_deterministic
    return dim == 0 and (chip.has_buffer_kernels or is_ordered)


def _scale(self: TensorInfo, alpha: kit.ScalarInfo, is_sorted: bool, chip: kit.Chip) -> Array:
    """Only the kernel that sorts takes a wider alpha."""
    scale = kit.scalar_as(alpha, kit.compute_type(self.dtype))
    if is_sorted or (self.dtype is DType.BF16 and not chip.has_register_kernels):
        return scale
    return kit.rounded(scale, self.dtype)


def _check_kernel(self: TensorInfo, index: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    """The card's own kernels add into self, which is then the result."""
    usual = _ADDED_FAST if chip.has_buffer_kernels else kit.FLOATS
    if self.dtype not in (PLAIN - {DType.DOUBLE} if chip.has_register_kernels else usual):
        return
    # inplace_index_add_base_tiling.cpp and inplace_index_add_with_sorted_tiling.cpp
    is_strict = chip.has_register_kernels or (chip.has_buffer_kernels and self.dtype in kit.HALVES)
    if is_strict and not self.rank and index.size > 1:
        raise kit.refused(f"index is {index}; for self {self} it must have one element")
    kit.require_result_format(self, out)


def _scale_for_mode(
    self: TensorInfo,
    dim: int,
    index: TensorInfo,
    alpha: kit.ScalarInfo,
    mode: int,
    scale: Array,
    out: TensorInfo,
    chip: kit.Chip,
    planning: kit.Planning,
) -> Array:
    """With ACL_OPT_DETERMINISTIC, it is aclnnIndexAdd whatever the mode."""
    if planning.modes.process_deterministic:
        _check_kernel(self, index, out, chip)
        return scale
    if mode:
        return kit.scalar_as(alpha, np.dtype(np.float64)) if self.dtype in kit.FLOATS else scale
    if self.dtype not in _ADDED_FAST or self.rank != 2 or dim:
        listed = ", ".join(map(str, sorted(_ADDED_FAST)))
        raise kit.refused(
            f"self is {self} and dim is {dim}; mode 0 takes only rows of a matrix of {listed}"
        )
    kit.require_result_format(self, out)
    return np.ones_like(scale)


def _check_alpha(self: TensorInfo, alpha: kit.ScalarInfo, planning: kit.Planning) -> None:
    if not planning.modes.process_deterministic:
        kit.require_castable(alpha.name, alpha.dtype, self.name, self.dtype)


def _index_add(
    self: Array,
    dim: int,
    index: Array,
    source: Array,
    scale: Array,
    is_narrow: bool,
    into: Array,
    update: Update,
    launch: kit.Launch,
) -> Array:
    """The sum has the type of `scale`."""
    target = Target(launch, update, self, into)
    places = slices(target.array, dim, kit.checked("index", index, target.array.shape[dim]))
    values = update.numbers(_source_slices(source, dim)).astype(scale.dtype, copy=False)
    target.combine(places, values if scale == 1 else values * scale, np.add, is_narrow=is_narrow)
    return into


_ADD_PARAMETERS = (
    Input("self", PLAIN),
    kit.Value("dim", const=True),
    kit.Indices("index", ranks=(0, 1)),
    Input("source"),
    kit.ScalarInput("alpha"),
)
_ADD_CHECKS: list[kit.Function] = [
    kit.same_shape("self", "out"),
    kit.provide("is_sorted", _is_sorted),
    kit.provide("scale", _scale),
    kit.provide("dim", _axis_to_add),
    _check_source,
    kit.done_if_empty("self", "source"),
    kit.provide("is_narrow", narrow_sums.in_index_add),
    plan_update(),
]
mover(
    "aclnnIndexAdd",
    "aclnn_index_add.h",
    *_ADD_PARAMETERS,
    Output("out"),
    data=("self", "source", "out"),
    checks=[*_ADD_CHECKS, _check_kernel],
    may_alias=True,
    copies="self",
    products=kit.SINCE_A2,
    summary="Adds the slices of source, times alpha.",
)(_index_add)
mover(
    "aclnnIndexAddV2",
    "aclnn_index_add_v2.h",
    *_ADD_PARAMETERS,
    kit.Value("mode"),
    Output("out"),
    data=("self", "source", "out"),
    checks=[
        _check_alpha,
        *_ADD_CHECKS,
        kit.provide("scale", _scale_for_mode),
        kit.provide("is_narrow", narrow_sums.in_index_add_v2),
    ],
    may_alias=True,
    copies="self",
    products=kit.SINCE_A2,
    summary="As aclnnIndexAdd; mode 0 ignores alpha, and the others add in double precision.",
)(_index_add)


def _axis_to_fill(self: TensorInfo, dim: int, out: TensorInfo) -> int:
    kit.stop_if_empty(self)
    kit.require_rank_at_most(self.name, self, kit.MAX_RANK)
    kit.require_same_shape(self, out)
    return kit.normal_axis("dim", dim, self.rank)


def _check_fill_copy(
    self: TensorInfo,
    index: TensorInfo | Shape,
    out: TensorInfo,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    """With no index, self itself is the result."""
    is_listed = isinstance(index, tuple)
    is_empty = not (len(index) if isinstance(index, tuple) else index.size)
    if is_empty:
        kit.require_result_format(self, out)
    elif is_listed and not chip.has_register_kernels:
        planning.single_use_because = "on a card it copies a mask from the host"
    if self.name == out.name and (is_empty or (chip.has_register_kernels and not is_listed)):
        kit.note_copy_onto_itself(planning, out)


def _in_float_before_950(self: TensorInfo, value: kit.ScalarInfo, chip: kit.Chip) -> kit.ScalarInfo:
    """aclnn_index_fill_tensor.cpp then casts it on the card, where an integer saturates."""
    if chip.has_register_kernels:
        return value
    if self.dtype not in kit.INTEGERS:
        return through_float(value)
    whole = kit.cast_to_integers(kit.scalar_as(value, np.dtype(np.float32)), self.dtype)
    return kit.ScalarInfo(value.name, self.dtype, whole.tobytes())


def _check_real(value: kit.ScalarInfo) -> None:
    if value.dtype.category is kit.Category.COMPLEX:
        raise invalid(f"value has dtype {value.dtype}; it must be real")


def _copies_without_index(self: TensorInfo, index: Shape, out: TensorInfo) -> None:
    if not (index or self.size):  # before it looks for an empty self
        kit.require_result_shape(out, self.shape)


def _check_listed(self: TensorInfo, dim: int, index: Shape) -> None:
    size = (self.shape or (1,))[dim]
    for at, position in enumerate(index):
        if not -size <= position < size:
            raise invalid(f"index[{at}] is {position}; allowed: {-size} to {size - 1}")


def _index_fill(
    self: Array,
    dim: int,
    index: Any,
    value: Any,
    into: Array,
    update: Update,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    target = Target(launch, update, self, into)
    size, positions = target.array.shape[dim], np.asarray(index, np.int64)
    # index_fill_tiling.cpp, and on the 950 inplace_index_fill_tiling_base.cpp
    counts_rows = chip.has_buffer_kernels or update.source_name == update.target_name
    if counts_rows and math.prod(positions.shape[1:]) > 1:
        launch.warn_of_product(
            f"index has shape {list(positions.shape)}; {chip.family} fills only for its first "
            f"{len(positions)} elements, so flatten it"
        )
    positions = positions[(positions >= -size) & (positions < size)]
    target.write(slices(target.array, dim, np.unique(positions % size)), value)
    return into


mover(
    "aclnnIndexFill",
    "aclnn_index_fill.h",
    Input("self", _FILLED),
    kit.Value("dim"),
    kit.Indices("index"),
    kit.ScalarInput("value"),
    Output("out"),
    scalars=("value",),
    checks=[
        kit.only_on(kit.SINCE_A2, "it takes no dtype on {family}"),
        kit.provide("dim", _axis_to_fill),
        _check_fill_copy,
        plan_update(),
    ],
    may_alias=True,
    copies="self",
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    summary="Fills slices with a value. As the vendor documents, it skips indices out of range.",
)(_index_fill).in_place()
mover(
    "aclnnIndexFillTensor",
    "aclnn_index_fill_tensor.h",
    Input("self", _FILLED),
    kit.Value("dim"),
    kit.Ints("index"),
    kit.ScalarInput("value"),
    Output("out"),
    scalars=("value",),
    checks=[
        _check_real,
        _copies_without_index,
        kit.provide("dim", _axis_to_fill),
        _check_listed,
        _check_fill_copy,
        kit.provide("value", _in_float_before_950),
        plan_update(),
    ],
    may_alias=True,
    copies="self",
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    summary="Fills the slices that a host array names with a value.",
)(_index_fill).in_place()
