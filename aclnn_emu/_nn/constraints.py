"""Rules that many declarations share. A rule takes the Arguments, and raises if they are wrong.

Those that name several parameters pass over the absent ones.
"""

from collections.abc import Callable, Iterator
from typing import Any

from aclnn_emu._base.dtypes import Category, DType
from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._base.status import Status
from aclnn_emu._nn.arguments import Arguments, NothingToDo
from aclnn_emu._nn.layout import PRIVATE_FORMATS, Layout, Shape
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._nn.promotion import broadcast, can_cast

Constraint = Callable[[Arguments], object]
Promotion = Callable[[Arguments, DType], DType]


def left_out(what: str) -> Failure:
    """For a documented mode that the emulator lacks."""
    return unsupported(what, Status.INNER_NULLPTR)


def _present(a: Arguments, names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    for name in names:
        value = a[name]
        if type(value) is tuple:
            yield from ((f"{a.name_of(name)}[{at}]", each) for at, each in enumerate(value))
        elif value is not None:
            yield a.name_of(name), value


def _same(what: str, names: tuple[str, ...], field: Callable[[Layout], object]) -> Constraint:
    def rule(a: Arguments) -> None:
        fields = [(name, field(layout)) for name, layout in _present(a, names)]
        for name, value in fields[1:]:
            if value != fields[0][1]:
                first, wanted = fields[0]
                raise invalid(f"{name} has {what} {value}; it must be that of {first}, {wanted}")

    return rule


def same_dtype(*names: str) -> Constraint:
    return _same("dtype", names, lambda layout: layout.dtype)


def same_shape(*names: str) -> Constraint:
    return _same("shape", names, lambda layout: list(layout.shape))


def same_rank(*names: str) -> Constraint:
    return _same("rank", names, lambda layout: layout.rank)


def same_format(*names: str) -> Constraint:
    return _same("format", names, lambda layout: layout.format_name)


def plain_format(*names: str) -> Constraint:
    def rule(a: Arguments) -> None:
        for name, layout in _present(a, names):
            if layout.format in PRIVATE_FORMATS:
                raise invalid(f"{name} has the private format {layout.format_name}")

    return rule


def not_empty(*names: str) -> Constraint:
    def rule(a: Arguments) -> None:
        for name, layout in _present(a, names):
            if not layout.size:
                raise invalid(f"{name} is {layout}; it cannot be empty")

    return rule


def done_if_empty(*names: str) -> Constraint:
    """For the operators that skip their remaining checks, and all work, on an empty tensor."""

    def rule(a: Arguments) -> None:
        if any(not layout.size for _, layout in _present(a, names)):
            raise NothingToDo

    return rule


def castable(source: str, target: str) -> Constraint:
    """Each names a tensor, a scalar, a dtype argument, or "promoted"."""

    def rule(a: Arguments) -> None:
        if a[source] is not None and a[target] is not None:
            old, new = (getattr(a[name], "dtype", a[name]) for name in (source, target))
            if not can_cast(old, new):
                names = a.name_of(source), a.name_of(target)
                raise invalid(f"the {old} of {names[0]} cannot be cast to the {new} of {names[1]}")

    return rule


def broadcast_of(*names: str) -> Callable[[Arguments], Shape]:
    """A shape rule, and a constraint as well. It passes over scalars."""

    def shape(a: Arguments) -> Shape:
        tensors = [(name, each) for name, each in _present(a, names) if isinstance(each, Layout)]
        result = broadcast(*(layout.shape for _, layout in tensors))
        if result is None:
            listed = " and ".join(f"{name} is {layout}" for name, layout in tensors)
            raise invalid(f"{listed}, which do not broadcast together")
        return result

    return shape


def reduced(shape: Shape, axes: Shape, keep: bool) -> Shape:
    """The shape that a reduction leaves."""
    return tuple(
        1 if at in axes else size for at, size in enumerate(shape) if keep or at not in axes
    )


def normal_axis(name: str, axis: int, rank: int) -> int:
    """A tensor without dimensions counts as having one."""
    rank = max(rank, 1)
    if not -rank <= axis < rank:
        raise invalid(f"{name} is {axis}; allowed: {-rank} to {rank - 1}")
    return axis % rank


def in_float(a: Arguments, dtype: DType) -> DType:
    return DType.FLOAT


def common(a: Arguments, dtype: DType) -> DType:
    """The usual promotion: what the tensors and the promoting scalars combine to."""
    return dtype


def int_to_float(a: Arguments, dtype: DType) -> DType:
    return DType.FLOAT if dtype.category < Category.FLOATING else dtype


def dtype_from(name: str) -> Promotion:
    """Computes in the dtype of a tensor, or in the one that an argument names."""
    return lambda a, dtype: getattr(a[name], "dtype", a[name])
