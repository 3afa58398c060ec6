"""Parts of a tensor: slices, splits, and the gradient of sliding windows."""

import itertools

import numpy as np

from aclnn_emu._base.products import SINCE_910, SINCE_A2
from aclnn_emu._ops.old_kit import (
    FLOATS,
    NUMBERS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axes,
    Axis,
    DType,
    Input,
    Ints,
    Launch,
    Layout,
    NothingToDo,
    Output,
    OutputList,
    Shape,
    Value,
    invalid,
    op,
    refused,
    require_shape,
    same_dtype,
)
from aclnn_emu._ops.shape.moving import (
    BASIC,
    along,
    every_member,
    more_on_950,
    mover,
    read_part,
    require_room,
    resized,
)

_SLICED = BASIC - {DType.INT16}
_SPLIT = more_on_950(NUMBERS, WIDE_UNSIGNED)
_WITH_DIMENSIONS = range(1, 9)


def _settle_slices(a: Arguments, slices: dict[int, slice]) -> None:
    a.key = tuple(slices.get(axis, slice(None)) for axis in range(a.self.rank))
    sizes = (len(range(size)[each]) for size, each in zip(a.self.shape, a.key, strict=True))
    require_shape("out", a.out, tuple(sizes))


def _one_slice(a: Arguments) -> None:
    if a.step <= 0:
        raise invalid(f"step is {a.step}; it must be positive")
    _settle_slices(a, {a.dim: slice(a.start, a.end, a.step)})


def _several_slices(a: Arguments) -> None:
    for name in ("starts", "ends"):
        if len(a[name]) != len(a.axes):
            raise invalid(f"{name} has {len(a[name])} values, but axes has {len(a.axes)}")
    if a.axes and not a.self.rank:
        raise invalid("axes must be empty, since self has no dimensions")
    if len(a.steps) > len(a.axes) or min(a.steps, default=1) <= 0:
        raise invalid(f"steps is {list(a.steps)}; it needs a positive value for each of axes")
    steps = itertools.chain(a.steps, itertools.repeat(1))
    _settle_slices(a, dict(zip(a.axes, map(slice, a.starts, a.ends, steps), strict=True)))


def _sliced(self: Array, *bounds: object, key: tuple[slice, ...], launch: Launch) -> Array:
    return read_part(launch, "self", self, self[key])


mover(
    "aclnnSlice",
    "aclnn_slice.h",
    Input("self", _SLICED, ranks=_WITH_DIMENSIONS),
    Axis("dim"),
    Value("start"),
    Value("end"),
    Value("step"),
    Output("out"),
    rules=[_one_slice],
    products=SINCE_910,
    summary="A range of one dimension.",
)(_sliced)
mover(
    "aclnnSliceV2",
    "aclnn_slice_v2.h",
    Input("self", _SLICED),
    Ints("starts"),
    Ints("ends"),
    Axes("axes"),
    Ints("steps"),
    Output("out"),
    rules=[_several_slices],
    products=SINCE_910,
    summary="Ranges of several dimensions.",
)(_sliced)


def _settle_pieces(a: Arguments, sizes: Shape) -> None:
    error = refused if len(sizes) == 1 else invalid
    for at, size in enumerate(sizes):
        require_room(f"out[{at}]", a.out[at], resized(a.self.shape, a.dim, size), error)
    a.bounds = list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))


def _equal_pieces(a: Arguments) -> None:
    length, size = a.self.shape[a.dim], a.splitSections
    if bool(length) != bool(size):
        raise invalid(
            f"splitSections is {size} and self is {a.self}; it must be 0 if dimension {a.dim} is "
            "empty, and only then"
        )
    if not a.self.size:
        raise NothingToDo
    count = -(-length // size)
    if len(a.out) < count:
        raise invalid(f"out has {len(a.out)} tensors, but the split gives {count}")
    _settle_pieces(a, (size,) * (count - 1) + (length - size * (count - 1),))


def _given_pieces(a: Arguments) -> None:
    sizes, length = a.splitSize, a.self.shape[a.dim]
    if sum(sizes) != length:
        raise invalid(f"splitSize is {list(sizes)}; it must add up to {length}")
    if len(a.out) != len(sizes):
        raise invalid(f"out has {len(a.out)} tensors, but splitSize has {len(sizes)} values")
    if not a.self.size:
        raise NothingToDo
    _settle_pieces(a, sizes)


def _split(
    self: Array, sizes: object, dim: int, *, bounds: list[tuple[int, int]], out: list[Layout]
) -> list[Array | None]:
    pieces = [self[along(dim, slice(*each))] for each in bounds]
    return [*pieces, *[None] * (len(out) - len(pieces))]


op(
    "aclnnSplitTensor",
    "aclnn_split_tensor.h",
    Input("self", _SPLIT, ranks=_WITH_DIMENSIONS),
    Value("splitSections", "uint64_t"),
    Axis("dim"),
    OutputList("out", _SPLIT),
    rules=[every_member("out", _SPLIT), same_dtype("out"), _equal_pieces],
    widens=False,
    summary="Splits into pieces of one size; the last may be shorter.",
)(_split)
op(
    "aclnnSplitWithSize",
    "aclnn_split_with_size.h",
    Input("self", _SPLIT, ranks=_WITH_DIMENSIONS),
    Ints("splitSize"),
    Axis("dim"),
    OutputList("out", _SPLIT),
    rules=[every_member("out", _SPLIT), _given_pieces],
    widens=False,
    products=SINCE_910,
    summary="Splits into pieces of given sizes.",
)(_split)


def _check_windows(a: Arguments) -> None:
    sizes, grad = a.inputSizes, a.gradOut
    if len(sizes) != grad.rank - 1:
        raise invalid(f"inputSizes has {len(sizes)} values; gradOut {grad} needs {grad.rank - 1}")
    require_shape("gradIn", a.gradIn, sizes)
    if not 0 <= a.dim < len(sizes):
        raise invalid(f"dim is {a.dim}; allowed: 0 to {len(sizes) - 1}")
    if min(a.size, a.step) <= 0:
        raise invalid(f"size is {a.size} and step is {a.step}; both must be positive")
    if grad.format_name == "FRACTAL_NZ":
        raise invalid("gradOut has the private format FRACTAL_NZ")
    if not (grad.size and a.gradIn.size):
        raise NothingToDo
    if grad.dtype is not a.gradIn.dtype:
        raise refused(f"gradIn has dtype {a.gradIn.dtype}; it must be gradOut's, {grad.dtype}")
    if a.size > sizes[a.dim]:
        raise refused(f"size is {a.size}; at most inputSizes[{a.dim}], {sizes[a.dim]}, is allowed")
    windows = (*resized(sizes, a.dim, (sizes[a.dim] - a.size) // a.step + 1), a.size)
    require_room("gradOut", grad, windows, refused)


@op(
    "aclnnUnfoldGrad",
    "aclnn_unfold_grad.h",
    Input("gradOut", FLOATS, ranks=_WITH_DIMENSIONS),
    Ints("inputSizes"),
    Value("dim"),
    Value("size"),
    Value("step"),
    Output("gradIn", FLOATS, ranks=_WITH_DIMENSIONS, const=True),
    rules=[_check_windows],
    products=SINCE_A2,
)
def unfold_grad(grad: Array, sizes: Shape, dim: int, size: int, step: int) -> Array:
    """Gradient of sliding windows along one dimension."""
    result = np.zeros(sizes, grad.dtype)
    lines, windows = np.moveaxis(result, dim, -1), np.moveaxis(grad, dim, -2)
    count = windows.shape[-2]
    if count < size:  # whichever loop is the shorter
        for at in range(count):
            lines[..., at * step : at * step + size] += windows[..., at, :]
    else:
        for at in range(size):
            lines[..., at : at + count * step : step] += windows[..., at]
    return result
