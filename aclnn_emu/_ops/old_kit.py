"""Temporary: runs declarations that use `rules=` and an Arguments bag on the one Operator.

Write nothing new against it. It goes when the last family has moved to `kit`.
"""

# ruff: noqa: F401
import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypedDict

from aclnn_emu._nn.bodies import INFO
from aclnn_emu._nn.launch import device_error
from aclnn_emu._nn.layout import PRIVATE_FORMATS
from aclnn_emu._nn.operators import register
from aclnn_emu._nn.parameters import Typed
from aclnn_emu._nn.promotion import require_named_shape
from aclnn_emu._nn.steps import Step
from aclnn_emu._ops.kit import (
    ALL_FLOATS,
    BOOL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
    WIDE_UNSIGNED,
    Array,
    Axes,
    Axis,
    Bool,
    Bools,
    Category,
    DataType,
    DType,
    DTypes,
    Floats,
    Indices,
    InOut,
    InOutList,
    Input,
    InputList,
    Ints,
    Launch,
    Layout,
    NothingToDo,
    Operator,
    Output,
    OutputList,
    Parameter,
    Planning,
    Real,
    ScalarInput,
    ScalarInputList,
    Shape,
    Text,
    Value,
    assign,
    broadcast,
    can_cast,
    checked,
    convert,
    dtypes,
    invalid,
    left_out,
    missing,
    normal_axis,
    number,
    promote,
    reduced,
    refused,
    rounded,
    tiling_error,
)
from aclnn_emu._runtime.blocks import READ


class Options(TypedDict, total=False):
    rules: Iterable[Any]
    promotion: Any
    widens: bool
    elementwise: bool
    blockwise: bool | str
    products: str
    max_rank: int
    summary: str
    gaps: str


fault, require_shape = device_error, require_named_shape


class Arguments:
    """Each parameter under its alias, as in `a.self.shape`. A rule may replace or add a value."""

    promoted: DType

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the declaration has no parameter {name}")

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __contains__(self, name: str) -> bool:
        return name in vars(self)

    def name_of(self, alias: str) -> str:
        return str(self.planning.name_of(alias))


Constraint = Callable[[Arguments], object]
Promotion = Callable[[Arguments, DType], DType]


class Declaration(Operator):
    body: Callable[..., Any]

    def __init__(self, name: str, header: str, parameters: Iterable[Parameter], *rest: Any) -> None:
        parameters = list(map(copy.copy, parameters))
        for each in parameters:
            if isinstance(each, Output):
                each.any_shape = each.broadcasts = True
        super().__init__(name, header, parameters, *rest)
        self.may_alias = bool(self.options.get("elementwise", self.may_alias))

    def variant(self, *arguments: Any, **options: Any) -> Self:
        return super().variant(*arguments, **options)

    def in_place(self, *arguments: Any, **options: Any) -> Self:
        return super().in_place(*arguments, **options)

    def _read_functions(self) -> None:
        options: Any = self.options
        inputs = [p.alias for p in self.declared if not isinstance(p, Input) or p.mode & READ]
        self.body_step = Step(self.body, tuple(inputs))
        self.promotion = Step(options.get("promotion", common), ("the bag", "combined"))
        self.checks = [Step(rule, ("the bag",)) for rule in options.get("rules", ())]
        self.shapes = {
            p.alias: Step(_shape(p.shape), ("the bag",)) for p in self._tensors if p.shape
        }

    def _validate(self) -> None:
        pass

    def _values(self, planning: Planning, pairs: list[tuple[Parameter, Any]]) -> dict[str, Any]:
        a = Arguments()
        values = vars(a)
        values.update({p.alias: v if isinstance(p, Typed) else p.restore(v) for p, v in pairs})
        values.update({alias: values[each.alias] for alias, each in self.synonyms.items()})
        values.update(planning=planning, chip=planning.chip, family=planning.chip.family)
        values["the bag"] = a
        return values

    def _body_for(self, values: dict[str, Any]) -> Step:
        code = getattr(self.body, "__code__", None)
        wanted = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount] if code else ()
        keywords = [(name, name + INFO) for name in wanted if name in values]
        keywords += [(name, name) for name in wanted if name in ("launch", "into")]
        return self.body_step._replace(keywords=tuple(keywords))


def _shape(rule: Any) -> Any:
    return (lambda a: a[rule].shape) if isinstance(rule, str) else rule


def op(
    name: str, header: str, *parameters: Parameter, **options: Any
) -> Callable[[Callable[..., Any]], Declaration]:
    return lambda body: register(Declaration(name, header, parameters, body, options))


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
