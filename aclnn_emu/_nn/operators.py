"""An operator is one declaration; its header, stub, checks and byte ranges derive from it.

docs/adding-operators.md is the guide.
"""

import functools
import math
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Self, TypedDict, TypeVar, Unpack

from aclnn_emu._base import rules
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.products import FAMILIES, USUAL_PRODUCTS, Chip
from aclnn_emu._base.prototypes import Prototype
from aclnn_emu._base.status import Status
from aclnn_emu._nn.bodies import BoundBody, Run, bind_direct, run_on_dense_output
from aclnn_emu._nn.checks import common, require_cast_kernel
from aclnn_emu._nn.layout import LIKE_ND, Layout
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
    Weight,
    invalid,
)
from aclnn_emu._nn.plans import Modes, NothingToDo, Operand, Plan, Planning, Use, usual_workspace
from aclnn_emu._nn.promotion import (
    normal_axis,
    promote,
    promote_with_scalar,
    require_cast,
    require_named_shape,
)
from aclnn_emu._nn.quiet import quietly
from aclnn_emu._nn.steps import Function, Step, given, step_of
from aclnn_emu._nn.validation import require_known, validate_names, validate_parameters
from aclnn_emu._runtime.blocks import READ, WRITE

MAX_RANK = 8
PHASE_1 = "GetWorkspaceSize"
_MAX_PHASE_1 = "GetMaxWorkspaceSize"
_PHASE_1_RESULTS = (("uint64_t *", "workspaceSize"), ("aclOpExecutor **", "executor"))
_PHASE_2_PARAMETERS = (
    ("void *", "workspace"),
    ("uint64_t", "workspaceSize"),
    ("aclOpExecutor *", "executor"),
    ("aclrtStream", "stream"),
)
_MAX_BYTES = 1 << 62
_LONG_BYTES = 1 << 20  # of all operands together


class Options(TypedDict, total=False):
    checks: Sequence[Function]  # run in order, after each parameter's own constraints
    promotion: Function  # gives `promoted`, the dtype to compute in
    fixed: Mapping[str, Any]  # constants by name; a parameter named here leaves the prototype
    products: str  # the families for which the vendor lists it; usually all but 310B
    exclusive: bool  # the others refuse it before they look at any argument
    skips_if_empty: str  # if one of these tensors is empty, phase 1 succeeds with no check
    skips_on: str  # the families that do so; by default all
    max_rank: int
    usual_checks: bool  # false: no early check of ranks and BF16, and no promotion
    widens: bool  # false for bodies that only move data: narrow floats then stay narrow
    may_alias: bool | str  # an output may be the very view of an input: of any, or of these
    blockwise: bool | str  # also computable in blocks: of any kind, or of whole lanes of this axis
    copies: str  # the inputs whose elements it only moves: unwritten ones stay so, with no finding
    masks: str  # the inputs of which only the elements that affect the result count as read
    direct: bool  # the body gets all tensors unconverted, and writes the outputs itself
    max_workspace: bool  # phase 1 has a second name, for a size that serves any sequence lengths
    in_first_phase: bool  # phase 1 does the work, and phase 2 nothing
    if_null: Status  # for a null argument, where that is not PARAM_NULLPTR
    queues: Callable[..., None]  # gets the call, stream, operator and launch, and queues that
    summary: str  # by default, the first line of the body's docstring
    gaps: str  # the documented modes that it leaves out


OPERATORS: dict[str, "Operator"] = {}


def operator_name_of(function: str) -> str:
    return function.removesuffix(PHASE_1).removesuffix(_MAX_PHASE_1)


class Operator:
    """One aclnn function pair: its parameters, its phase 1 and its body.

    Each function of the declaration takes its arguments by name, and making the operator proves
    that every name exists by the time that the function runs. `parameters` are those of the C
    prototype, in order; `declared` also has the fixed ones. Nothing changes afterwards, except
    that the loader fills in `module`. Calling an operator calls its body.
    """

    is_reentrant = True  # several threads may run the body at once

    preamble = ""  # lines of its header, ahead of its prototypes

    def __init__(
        self,
        name: str,
        header: str,
        parameters: Iterable[Parameter],
        body: Function,
        options: Options,
        twin_of: "Operator | None" = None,
        module: str = "",
    ) -> None:
        self.name = self.launched_by = name  # the second is its phase 2
        self.header = header or re.sub("(?=[A-Z])", "_", name).lower() + ".h"
        self.declared = tuple(parameters)
        self.body = body
        self.options = options
        self.twin_of = twin_of  # the operator that this one does in place
        self.module = module  # importing it declares the operator
        self.fixed = options.get("fixed", {})
        self.parameters = tuple(each for each in self.declared if each.alias not in self.fixed)
        self.decoders = tuple(parameter.decoder() for parameter in self.parameters)
        others = [at for at, each in enumerate(self.parameters) if not each.is_number]
        self.all_but_numbers = itemgetter(*others) if 0 < len(others) < len(self.decoders) else None
        self.sized = [at for at, each in enumerate(self.parameters) if isinstance(each, Input)]
        if type(self) is not Operator:  # a user's checks may do anything, so they all run each time
            self.all_but_numbers, self.sized = None, []
        self.products = tuple(options.get("products", USUAL_PRODUCTS).split())
        self.exclusive = options.get("exclusive", False)
        self.may_alias = options.get("may_alias", bool(options.get("blockwise")))
        self._skipping = options.get("skips_if_empty", "").split()
        self._skips_on = options.get("skips_on", "").split() or FAMILIES
        self.max_rank = options.get("max_rank", MAX_RANK)
        self.gaps = options.get("gaps", "")
        self.queues = options.get("queues")
        self.resizes = any(isinstance(each, Output) and each.resized for each in self.parameters)
        self._tensors = [each for each in self.parameters if isinstance(each, Input)]
        if any(each.is_list or isinstance(each, Weight) for each in self._tensors):
            self.sized = []  # a bound body keeps the shapes of these
        self._outputs = [each for each in self._tensors if isinstance(each, Output)]
        self._promoting_tensors = [each for each in self._tensors if each.promotes]
        scalars = (each for each in self.parameters if isinstance(each, ScalarInput))
        self._promoting_scalars = [each for each in scalars if each.promotes]
        # In a twin, the output's alias is a second name of the first tensor.
        self.synonyms = (
            {_only_output(twin_of.parameters).alias: self._tensors[0]} if twin_of else {}
        )
        self._uses = dict.fromkeys(options.get("masks", "").split(), Use.MASKED)
        self._uses |= dict.fromkeys(options.get("copies", "").split(), Use.COPIED)
        self.names = {each.alias: each.name for each in self.declared}
        self.names |= {alias: each.name for alias, each in self.synonyms.items()}
        try:
            self._read_functions()
            self._validate()
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
        docstring = self.body_step.function.__doc__ or ""
        self.summary = options.get("summary") or docstring.strip().partition("\n")[0]

    def _read_functions(self) -> None:
        options = self.options
        inputs = [
            each.alias for each in self.declared if not isinstance(each, Input) or each.mode & READ
        ]
        self.body_step = step_of(self.body, inputs)
        is_usual = options.get("usual_checks", True)
        self.promotion = step_of(options.get("promotion", common)) if is_usual else None
        self.checks = [step_of(each) for each in options.get("checks", ())]
        self.shapes = {
            each.alias: given(_shape_of, rule) if isinstance(rule, str) else step_of(rule)
            for each in self._tensors
            if (rule := each.shape)
        }

    def _validate(self) -> None:
        options = self.options
        require_known("unknown option", options, Options.__optional_keys__)
        require_known("unknown product", [*self.products, *self._skips_on], FAMILIES)
        validate_parameters(self.declared, self.fixed)
        require_known("copies or masks names the unknown parameter", self._uses, self.names)
        require_known("skips_if_empty names the unknown parameter", self._skipping, self.names)
        if isinstance(self.may_alias, str):
            aliased = self.may_alias.split()
            require_known("may_alias names the unknown parameter", aliased, self.names)
        names = {*self.names, *self.fixed}
        known = validate_names(
            names, self.promotion, self.checks, self.shapes.values(), self.body_step
        )
        if isinstance(axis := options.get("blockwise"), str):
            require_known("blockwise names the unknown value", [axis], known)
        if "promoted" not in known and not options.get("direct"):
            raise ValueError("without the usual checks, provide promoted or make the body direct")

    @property
    def ruled_out(self) -> list[str]:
        from aclnn_emu._nn.ruled_out import RULED_OUT  # most runs never ask

        return [each for each in RULED_OUT.get(self.name, ()) if each not in self.products]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.body_step.function(*arguments, **keywords)

    def prototypes(self) -> tuple[Prototype, Prototype]:
        """Of phase 1 and phase 2."""
        header = "aclnnop/" + self.header
        own = [(parameter.c_type, parameter.name) for parameter in self.parameters]
        return (
            Prototype(self.name + PHASE_1, "aclnnStatus", (*own, *_PHASE_1_RESULTS), header),
            Prototype(self.name, "aclnnStatus", _PHASE_2_PARAMETERS, header),
        )

    def functions(self) -> list[Prototype]:
        """All that the library exports for it."""
        first, second = self.prototypes()
        if self.options.get("max_workspace"):
            return [first, first._replace(name=self.name + _MAX_PHASE_1), second]
        return [first, second]

    def variant(
        self,
        name: str,
        *replacements: Parameter,
        header: str = "",
        parameters: Iterable[Parameter] = (),
        body: Function | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Declares the same, but for the parameters with these aliases and the options given.

        `parameters` replaces the whole list. `fixed` adds to this operator's constants, except
        that a parameter which is replaced or listed anew is no longer fixed.
        """
        listed = tuple(parameters)
        anew = {each.alias for each in (*replacements, *listed)}
        kept = {alias: value for alias, value in self.fixed.items() if alias not in anew}
        merged = self.options | options | {"fixed": {**kept, **options.get("fixed", {})}}
        declared = _replaced(listed or self.declared, replacements, name)
        return register(
            type(self)(name, header or self.header, declared, body or self.body, merged)
        )

    def in_place(
        self,
        *replacements: Parameter,
        name: str = "",
        first: str = "selfRef",
        dtypes: DTypes | None = None,
        const: bool = False,
        header: str = "",
        **options: Unpack[Options],
    ) -> Self:
        """Declares the twin whose first tensor is also its output, and has both their aliases."""
        name = name or self.name.replace("aclnn", "aclnnInplace", 1)
        declared = _replaced(self.declared, replacements, name)
        passed = [each for each in declared if each.alias not in self.fixed]
        source = next(each for each in passed if isinstance(each, Input))
        out = _only_output(passed)
        target = (InOutList if source.is_list else InOut)(
            first,
            dtypes or out.dtypes or source.dtypes,
            const=const,
            alias=source.alias,
            ranks=source.ranks,
            formats=" ".join(source.formats),
            shape=out.shape,
            casts=out.casts,
            coded=out.coded,
            tiled=out.tiled,
            any_shape=out.any_shape,
            broadcasts=out.broadcasts,
        )
        declared = [target if each is source else each for each in declared if each is not out]
        merged = self.options | {"summary": f"{self.name}, in place."} | options
        merged["fixed"] = {**self.fixed, **options.get("fixed", {})}
        return register(type(self)(name, header or self.header, declared, self.body, merged, self))

    def plan(
        self,
        modes: Modes,
        decoded: Sequence[Hashable],
        fixed: Mapping[str, Any] | None = None,
        planning: Planning | None = None,
    ) -> Plan:
        """Phase 1, after the null checks. `fixed` gives the operator's constants other values."""
        pairs = list(zip(self.parameters, decoded, strict=True))
        operands = self._operands(pairs)
        may_skip = self._skipping and modes.family in self._skips_on
        if may_skip and any(x.alias in self._skipping for x in operands if not x.layout.size):
            return Plan(None, 0, [], operands)
        for parameter, value in pairs:
            parameter.check(value, modes.family)
        for operand in operands:
            if operand.layout.rank and min(operand.layout.shape) < 0:
                raise invalid(f"{operand.name} is {operand.layout}; a size cannot be negative")
            if operand.layout.format not in LIKE_ND:
                from aclnn_emu._nn.generated import require_kernel_format  # most runs never ask

                require_kernel_format(self.name, self.parameters, operand)
        planning = planning or Planning(modes, self.names)
        values = self.checked(planning, pairs, fixed)
        for operand in operands if planning.rebound else ():
            operand.layout = planning.rebound.get(operand.name, operand.layout)
        run = quietly(self._bind, operands, values) if values else None
        is_unlisted = modes.names_product and modes.family not in self.products
        if is_unlisted and modes.family in self.ruled_out:
            listed = ", ".join(self.products)
            message = f"the vendor lists it for {listed}, but not for {modes.family}"
            planning.warn(rules.PRODUCT_UNLISTED, message)
        if run is None:
            return Plan(None, 0, planning.warnings, operands)
        if planning.refusal:
            return Plan(None, 0, planning.warnings, operands, refusal=planning.refusal)
        may_narrow = "launch" in self.body_step.needs  # by offsets, which a copy would change
        for at, operand in enumerate(operands):
            name, layout = operand.name, operand.layout
            # The vendor does not check this, and a card gets it right if the values are equal.
            may_overlap = operand.mode == WRITE and not (layout.packing or may_narrow)
            check_view(name, layout, READ if may_overlap else operand.mode, self.max_rank)
            if may_overlap and layout.size and layout.overlaps_itself:
                planning.warn(rules.OVERLAP, _shared_elements(name, layout))
                run = functools.partial(run_on_dense_output, run, at)
            if operand.mode == WRITE and modes.names_product and not layout.is_contiguous:
                from aclnn_emu._nn.generated import warn_of_strided_output  # most runs never ask

                warn_of_strided_output(self.name, operand, planning)
        written = sum(operand.layout.nbytes for operand in operands if operand.mode & WRITE)
        workspace = usual_workspace(written) if planning.workspace is None else planning.workspace
        packed = frozenset(each.name for each in operands if each.layout.packing)
        extras = planning.single_use_because, planning.redescribed, planning.rewritten, packed
        size = sum(operand.layout.nbytes for operand in operands)
        is_long = self.is_reentrant and size >= _LONG_BYTES
        can_spare = planning.workspace is None and not self.options.get("max_workspace")
        warnings = [*planning.warnings]
        return Plan(run, workspace, warnings, operands, *extras, is_long, can_spare, "", decoded)

    def _operands(self, pairs: list[tuple[Parameter, Any]]) -> list[Operand]:
        return [
            Operand(name, layout, parameter, self._uses.get(parameter.alias, Use.READ))
            for parameter, value in pairs
            if isinstance(parameter, Input)
            for name, layout in parameter.members(value)
        ]

    def checked(
        self,
        planning: Planning,
        pairs: list[tuple[Parameter, Any]],
        fixed: Mapping[str, Any] | None = None,
    ) -> dict[str, Any] | None:
        """Runs the checks. Returns every value by its name, or None if there is no work."""
        values = {parameter.alias: parameter.restore(value) for parameter, value in pairs}
        values.update({alias: values[each.alias] for alias, each in self.synonyms.items()})
        values.update(self.fixed, planning=planning, chip=planning.chip)
        values.update(fixed or ())
        try:
            return values if quietly(self._check, planning, values) else None
        except Failure as failure:
            from aclnn_emu._nn.generated import escapes_tiling  # most runs never ask

            if not escapes_tiling(self.name, pairs, failure):
                raise
            return None

    def _check(self, planning: Planning, values: dict[str, Any]) -> bool:
        """Adds to `values` what the checks provide. Returns whether there is work."""
        for parameter in self.parameters:
            value = values[parameter.alias]
            if isinstance(parameter, Input) and self.promotion:
                for name, layout in parameter.members(value):
                    _check_usual(name, layout, self.max_rank, planning.chip)
            elif isinstance(parameter, ScalarInput) and parameter.dtypes and self.promotion:
                for name, scalar in parameter.members(value):
                    _require_known_dtype(name, scalar.dtype, planning.chip)
            elif isinstance(parameter, Axis | Axes) and value is not None:
                values[parameter.alias] = _normal_axes(parameter, value, values[parameter.of])
        try:
            if self.promotion:
                self._promote(self.promotion, planning, values)
            for check in self.checks:
                result = planning.evaluate(check, values)
                if len(check.provides) == 1:
                    values[check.provides[0]] = result
                elif check.provides:
                    values.update(zip(check.provides, result, strict=True))
        except NothingToDo:
            return False
        if self.resizes:
            planning.single_use_because = "the shape of its output depends on data"
        return self._check_tensors(planning, values)

    def _promote(self, promotion: Step, planning: Planning, values: dict[str, Any]) -> None:
        def dtypes_of(parameters: Sequence[Typed]) -> list[DType]:
            return [x.dtype for each in parameters for _, x in each.members(values[each.alias])]

        tensors = dtypes_of(self._promoting_tensors) or dtypes_of(self._outputs)[:1]
        tensors, scalars = tensors or [DType.FLOAT], dtypes_of(self._promoting_scalars)
        values["combined"] = functools.reduce(
            promote_with_scalar, scalars, functools.reduce(promote, tensors)
        )
        values["promoted"] = planning.evaluate(promotion, values)
        if values["promoted"] is DType.UNDEFINED:
            raise invalid(f"the dtypes {', '.join(map(str, tensors + scalars))} do not combine")

    def _check_tensors(self, planning: Planning, values: dict[str, Any]) -> bool:
        """Applies `casts=` and `shape=`. Returns whether any output has room for a result."""
        has_work = not self._tensors
        for parameter in self._tensors:
            rule = self.shapes.get(parameter.alias)
            for name, layout in parameter.members(values[parameter.alias]):
                if isinstance(parameter, Output):
                    has_work |= parameter.resized or layout.size > 0
                    if parameter.casts:
                        require_cast(values["promoted"], name, layout.dtype)
                        require_cast_kernel(layout, values["promoted"], values["chip"])
                if rule and (expected := planning.evaluate(rule, values)) is not None:
                    require_named_shape(name, layout, tuple(expected))
        return has_work

    def _bind(self, operands: list[Operand], values: dict[str, Any]) -> Run:
        options = self.options
        arguments = self.body_step, self.declared, operands, values
        if options.get("direct"):
            return bind_direct(*arguments, self.synonyms)
        widens, blockwise = options.get("widens", True), options.get("blockwise", False)
        return BoundBody(*arguments, widens=widens, blockwise=blockwise).run


_Kind = TypeVar("_Kind", bound=Operator)


def op(
    name: str, header: str, *parameters: Parameter, **options: Unpack[Options]
) -> Callable[[Function], Operator]:
    """Declares an operator, with the vendor's parameters in the vendor's order.

    An empty header stands for the usual one: aclnn_rms_norm.h for aclnnRmsNorm.
    """
    return lambda body: register(Operator(name, header, parameters, body, options))


def register(operator: _Kind) -> _Kind:
    if OPERATORS.setdefault(operator.name, operator) is not operator:
        raise ValueError(f"{operator.name} is declared twice")
    return operator


def _only_output(parameters: Iterable[Parameter]) -> Output:
    (out,) = (each for each in parameters if isinstance(each, Output))
    return out


def _replaced(
    parameters: Sequence[Parameter], replacements: Iterable[Parameter], operator: str
) -> list[Parameter]:
    by_alias = {each.alias: each for each in replacements}
    aliases = [each.alias for each in parameters]
    require_known(f"{operator} replaces the unknown parameter", by_alias, aliases)
    return [by_alias.get(each.alias, each) for each in parameters]


def _shape_of(value: Any) -> Any:
    """What `shape="name"` means: the shape of that tensor, or that value itself."""
    return getattr(value, "shape", value)


def _normal_axes(parameter: Axis | Axes, value: Any, tensors: Any) -> Any:
    members = tensors if type(tensors) is tuple else [tensors]
    rank = max((each.rank for each in members), default=0)
    if isinstance(parameter, Axis):
        return normal_axis(parameter.name, value, rank + parameter.extra)
    axes = tuple(normal_axis(f"a value of {parameter.name}", axis, rank) for axis in value)
    if len(set(axes)) < len(axes):
        raise invalid(f"{parameter.name} is {list(value)}, which names a dimension twice")
    return axes


def _check_usual(name: str, layout: Layout, max_rank: int, chip: Chip) -> None:
    require_rank_at_most(name, layout, max_rank)
    _require_known_dtype(name, layout.dtype, chip)


def _require_known_dtype(name: str, dtype: DType, chip: Chip) -> None:
    if dtype is DType.BF16 and not chip.has_bf16:
        raise invalid(
            f"{name} has dtype BF16, which {chip.family} lacks; use FLOAT16 or FLOAT there"
        )


def require_rank_at_most(name: str, layout: Layout, max_rank: int) -> None:
    if layout.rank > max_rank:
        raise invalid(f"{name} has {layout.rank} dimensions; at most {max_rank} are allowed")


def _view(name: str, layout: Layout) -> str:
    return f"{name} is {layout} with strides {list(layout.strides)} and offset {layout.offset}"


def check_view(name: str, layout: Layout, mode: int, max_rank: int) -> None:
    require_rank_at_most(name, layout, max_rank)
    if math.prod(filter(None, layout.shape)) * layout.dtype.itemsize > _MAX_BYTES:
        raise invalid(f"{name} is {layout}, which is beyond 2^62 bytes")
    if not layout.size:
        return
    if min((layout.offset, *layout.array_strides)) < 0:
        raise invalid(f"{_view(name, layout)}; strides and offset cannot be negative")
    stored = math.prod(layout.storage_shape)
    if not (layout.is_contiguous or layout.packing) and layout.last_element >= stored:
        message = (
            f"{_view(name, layout)}, so it reaches element {layout.last_element}, but its storage "
            f"shape {list(layout.storage_shape)} holds {stored}"
        )
        fix = "give the storage shape of the whole buffer; strides and offset count elements"
        raise Failure(Status.INNER_NULLPTR, message, rules.OUT_OF_BOUNDS, fix=fix)
    if mode & WRITE and layout.overlaps_itself:
        raise Failure(Status.PARAM_INVALID, _shared_elements(name, layout), rules.OVERLAP)


def _shared_elements(name: str, layout: Layout) -> str:
    return f"{name} is {layout} with strides {list(layout.strides)}, so its elements share memory"
