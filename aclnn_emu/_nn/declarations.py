"""Declares the operators whose bodies are NumPy. docs/adding-operators.md is the guide."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypedDict, Unpack

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.arguments import Arguments, NothingToDo
from aclnn_emu._nn.constraints import Constraint, Promotion, common, normal_axis
from aclnn_emu._nn.launch import Launch
from aclnn_emu._nn.mathematics import Computation
from aclnn_emu._nn.operators import MAX_RANK, OPERATORS, Operator, Planning, require_rank_at_most
from aclnn_emu._nn.parameters import (
    Axes,
    Axis,
    DTypes,
    InOut,
    InOutList,
    Input,
    Output,
    Parameter,
    ScalarInput,
    Typed,
    invalid,
)
from aclnn_emu._nn.promotion import promote, promote_with_scalar, require_cast, require_shape

_USUAL_PRODUCTS = "310P 910 A2 A3 950"


class Options(TypedDict, total=False):
    rules: Iterable[Constraint]  # run in order, after each parameter's own checks
    promotion: Promotion
    widens: bool  # false for bodies that only move data: narrow floats then stay narrow
    elementwise: bool  # an output may be the very view of an input
    blockwise: bool | str  # also computable in blocks: of any kind, or of whole lanes of this axis
    products: str  # the families for which the vendor lists it; usually all but 310B
    max_rank: int
    summary: str  # by default, the first line of the body's docstring
    gaps: str  # the documented modes that it leaves out


def _run(launch: Launch, *arguments: Any) -> None:
    launch.plan.run(launch, arguments)


class Declaration:
    """One operator, from which its variants derive. Calling it calls the body."""

    def __init__(
        self,
        name: str,
        header: str,
        parameters: Iterable[Parameter],
        body: Callable[..., Any],
        options: Options,
        aliases: dict[str, str] | None = None,
        listed: bool = True,
    ) -> None:
        self.name = name
        self.header = header
        self.parameters = tuple(parameters)
        self.body = body
        self.options = options
        self.twin_of: Declaration | None = None
        self._aliases = aliases or {}
        families = tuple(options.get("products", _USUAL_PRODUCTS).split())
        is_elementwise = options.get("elementwise", bool(options.get("blockwise")))
        operator = self.operator = Operator(
            name, header, self.parameters, self._check, _run, families, False, is_elementwise
        )
        operator.module = _module_being_imported()
        operator.summary = options.get("summary") or (body.__doc__ or "").strip().partition("\n")[0]
        operator.max_rank = options.get("max_rank", MAX_RANK)
        operator.gaps = options.get("gaps", "")
        if listed:
            OPERATORS[name], DECLARATIONS[name] = operator, self

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.body(*arguments, **keywords)

    def variant(
        self,
        name: str,
        *replacements: Parameter,
        header: str = "",
        body: Callable[..., Any] | None = None,
        **options: Unpack[Options],
    ) -> "Declaration":
        """The same, but for the parameters with these aliases, and for the options given."""
        by_alias = {each.alias: each for each in replacements}
        parameters = [by_alias.pop(each.alias, each) for each in self.parameters]
        if by_alias:
            raise ValueError(f"{self.name} has no parameter {next(iter(by_alias))}")
        merged = self.options | options
        return Declaration(name, header or self.header, parameters, body or self.body, merged)

    def in_place(
        self,
        *replacements: Parameter,
        name: str = "",
        first: str = "selfRef",
        dtypes: DTypes | None = None,
        const: bool = False,
        header: str = "",
        **options: Unpack[Options],
    ) -> "Declaration":
        """The twin whose first tensor is also its output. Rules see it under both names."""
        by_alias = {each.alias: each for each in replacements}
        parameters = [by_alias.get(each.alias, each) for each in self.parameters]
        source = next(each for each in parameters if isinstance(each, Input))
        (out,) = (each for each in parameters if isinstance(each, Output))
        target = (InOutList if source.is_list else InOut)(
            first,
            dtypes or out.dtypes or source.dtypes,
            const=const,
            alias=source.alias,
            ranks=source.ranks,
            shape=out.shape,
            casts=out.casts,
        )
        target.formats = source.formats
        parameters = [target if each is source else each for each in parameters if each is not out]
        summary: Options = {"summary": f"{self.name}, in place."}
        twin = Declaration(
            name or self.name.replace("aclnn", "aclnnInplace", 1),
            header or self.header,
            parameters,
            self.body,
            self.options | summary | options,
            {out.alias: source.alias},
        )
        twin.twin_of = self
        return twin

    def _check(self, planning: Planning, *values: Any) -> Computation | None:
        a = self._arguments(planning, values)
        try:
            a.promoted = self._promoted(a)
            for rule in self.options.get("rules", ()):
                rule(a)
        except NothingToDo:
            return None
        has_work = False
        for parameter in self.parameters:
            if isinstance(parameter, Input):
                _check_against_others(parameter, a)
            if isinstance(parameter, Output):
                members = parameter.members(a[parameter.alias])
                has_work |= any(parameter.resized or layout.size for _, layout in members)
                if parameter.resized:
                    planning.single_use_because = "the shape of its output depends on data"
        if not has_work:
            return None
        widens, blockwise = self.options.get("widens", True), self.options.get("blockwise", False)
        return Computation(self.body, self.parameters, a, widens=widens, blockwise=blockwise)

    def _arguments(self, planning: Planning, values: tuple[Any, ...]) -> Arguments:
        by_alias = {each.alias: value for each, value in zip(self.parameters, values, strict=True)}
        c_names = {each.alias: each.name for each in self.parameters}
        for alias, other in self._aliases.items():
            by_alias[alias], c_names[alias] = by_alias[other], c_names[other]
        a = Arguments(planning, by_alias, c_names)
        for parameter, value in zip(self.parameters, values, strict=True):
            for name, layout in parameter.members(value) if isinstance(parameter, Input) else ():
                require_rank_at_most(name, layout, self.options.get("max_rank", MAX_RANK))
                if layout.dtype is DType.BF16 and not a.chip.has_bf16:
                    lack = f"which {planning.family} lacks; use FLOAT16 or FLOAT there"
                    raise invalid(f"{name} has dtype BF16, {lack}")
            if isinstance(parameter, Axis | Axes) and value is not None:
                setattr(a, parameter.alias, _normal_axes(parameter, value, a))
        return a

    def _promoted(self, a: Arguments) -> DType:
        def dtypes_of(kind: type[Typed], promoting: bool = True) -> list[DType]:
            return [
                member.dtype
                for each in self.parameters
                if isinstance(each, kind) and (each.promotes or not promoting)
                for _, member in each.members(a[each.alias])
            ]

        tensors = dtypes_of(Input) or dtypes_of(Output, promoting=False)[:1] or [DType.FLOAT]
        scalars = dtypes_of(ScalarInput)
        combined = functools.reduce(
            promote_with_scalar, scalars, functools.reduce(promote, tensors)
        )
        promoted = self.options.get("promotion", common)(a, combined)
        if promoted is DType.UNDEFINED:
            raise invalid(f"the dtypes {', '.join(map(str, tensors + scalars))} do not combine")
        return promoted


DECLARATIONS: dict[str, Declaration] = {}


def _normal_axes(parameter: Axis | Axes, value: Any, a: Arguments) -> Any:
    tensors = a[parameter.of]
    rank = (
        max((each.rank for each in tensors), default=0) if type(tensors) is tuple else tensors.rank
    )
    if isinstance(parameter, Axis):
        return normal_axis(parameter.name, value, rank + parameter.extra)
    axes = tuple(normal_axis(f"a value of {parameter.name}", axis, rank) for axis in value)
    if len(set(axes)) < len(axes):
        raise invalid(f"{parameter.name} is {list(value)}, which names a dimension twice")
    return axes


def _check_against_others(parameter: Input, a: Arguments) -> None:
    rule, value = parameter.shape, a[parameter.alias]
    for name, layout in parameter.members(value):
        if isinstance(parameter, Output) and parameter.casts:
            require_cast(a.promoted, name, layout.dtype)
        expected = a[rule].shape if isinstance(rule, str) else rule and rule(a)
        if expected is not None:
            require_shape(name, layout, tuple(expected))


def _module_being_imported() -> str:
    """Importing it is what declares the operator, wherever its body or its table is from."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return str(frame.f_globals["__name__"])


def op(
    name: str, header: str, *parameters: Parameter, **options: Unpack[Options]
) -> Callable[[Callable[..., Any]], Declaration]:
    """Declares an operator, with the vendor's parameters in the vendor's order.

    The body takes, by position, every parameter that is not a pure output, and returns a result
    for each output. It may take by keyword `launch`, `into`, or anything that the rules see.
    """
    return lambda body: Declaration(name, header, parameters, body, options)
