"""An operator is one declaration; its header, stub, checks and byte ranges derive from it."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.products import FAMILIES
from aclnn_emu._base.prototypes import Prototype
from aclnn_emu._base.rules import Rule
from aclnn_emu._base.status import Status
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.parameters import Input, Output, Parameter, invalid
from aclnn_emu._nn.ruled_out import RULED_OUT
from aclnn_emu._runtime.blocks import WRITE, round_up

MAX_RANK = 8
PHASE_1 = "GetWorkspaceSize"
_PHASE_1_RESULTS = (("uint64_t *", "workspaceSize"), ("aclOpExecutor **", "executor"))
_PHASE_2_PARAMETERS = (
    ("void *", "workspace"),
    ("uint64_t", "workspaceSize"),
    ("aclOpExecutor *", "executor"),
    ("aclrtStream", "stream"),
)
_MAX_BYTES = 1 << 62
_LARGEST_USUAL_WORKSPACE = 16 << 20


class Modes(NamedTuple):
    """All that phase 1 may depend on, besides its arguments."""

    family: str
    names_product: bool  # the user chose it, with --soc
    pytorch_random: bool
    process_deterministic: bool
    context_deterministic: bool


class Planning:
    """Given to an operator's check, which must be a pure function: its outcome is cached."""

    def __init__(self, modes: Modes) -> None:
        self.modes = modes
        self.family = modes.family
        self.workspace: int | None = None  # bytes; by default, what the outputs take
        self.warnings: list[tuple[Rule, str]] = []
        self.single_use_because = ""  # set if the executor cannot be made repeatable
        self.redescribed: Layout | None = None  # what the first tensor's descriptor becomes

    def warn(self, rule: Rule, message: str) -> None:
        self.warnings.append((rule, message))


def workspace_slot(size: int) -> int:
    """What one temporary of this size takes in a workspace."""
    return round_up(size + 32, 512)


class Operand:
    """A tensor argument, or one member of a list."""

    __slots__ = ("name", "layout", "mode", "position", "is_member")

    def __init__(self, name: str, layout: Layout, parameter: Input, position: int) -> None:
        self.name = name
        self.layout = layout
        self.mode = parameter.mode
        self.position = position  # of its parameter
        self.is_member = parameter.is_list


class Plan(NamedTuple):
    """The outcome of phase 1. `detail` is what the check returned: None if there is no work."""

    detail: Any
    workspace: int
    warnings: list[tuple[Rule, str]]
    values: tuple[Any, ...]
    operands: list[Operand]
    single_use_because: str = ""
    redescribed: Layout | None = None

    def arguments(self, arrays: Sequence[object]) -> list[Any]:
        """For the body: the values, with an array in the place of each operand."""
        arguments = list(self.values)
        members: dict[int, list[object]] = {}
        for index, operand in enumerate(self.operands):
            if operand.is_member:
                arguments[operand.position] = members.setdefault(operand.position, [])
                members[operand.position].append(arrays[index])
            else:
                arguments[operand.position] = arrays[index]
        return arguments


class Operator:
    def __init__(
        self,
        name: str,
        header: str,
        parameters: tuple[Parameter, ...],
        check: Callable[..., Any],
        body: Callable[..., None],
        products: Collection[str],
        exclusive: bool,
        elementwise: bool,
    ) -> None:
        self.name = name
        self.header = header
        self.parameters = parameters
        self.check = check
        self.body = body
        self.products = products
        self.ruled_out = [each for each in RULED_OUT.get(name, ()) if each not in products]
        self.exclusive = exclusive
        self.elementwise = elementwise
        self.decoders = [parameter.decode for parameter in parameters]
        self.resizes = any(isinstance(each, Output) and each.resized for each in parameters)
        self.max_rank = MAX_RANK
        self.gaps = ""  # documented modes that report emulator.unsupported
        self.module = body.__module__
        self.summary = (body.__doc__ or "").strip().partition("\n")[0]

    def prototypes(self) -> tuple[Prototype, Prototype]:
        """Of phase 1 and phase 2."""
        header = "aclnnop/" + self.header
        own = [(parameter.c_type, parameter.name) for parameter in self.parameters]
        return (
            Prototype(self.name + PHASE_1, "aclnnStatus", (*own, *_PHASE_1_RESULTS), header),
            Prototype(self.name, "aclnnStatus", _PHASE_2_PARAMETERS, header),
        )

    def plan(self, modes: Modes, decoded: tuple[Hashable, ...]) -> Plan:
        """Phase 1, after the null checks: dtypes, the operator's check, then the views."""
        pairs = list(zip(self.parameters, decoded, strict=True))
        operands = [
            Operand(name, layout, parameter, position)
            for position, (parameter, value) in enumerate(pairs)
            if isinstance(parameter, Input)
            for name, layout in parameter.members(value)
        ]
        for parameter, value in pairs:
            parameter.check(value, modes.family)
        for operand in operands:
            if min(operand.layout.shape, default=0) < 0:
                raise invalid(f"{operand.name} is {operand.layout}; a size cannot be negative")
        planning = Planning(modes)
        values = tuple(parameter.restore(value) for parameter, value in pairs)
        detail = self.check(planning, *values)
        if modes.names_product and modes.family in self.ruled_out:
            listed = ", ".join(self.products)
            message = f"the vendor lists it for {listed}, but not for {modes.family}"
            planning.warn(rules.PRODUCT_UNLISTED, message)
        if detail is None:
            return Plan(None, 0, planning.warnings, values, operands)
        for operand in operands:
            _check_view(operand.name, operand.layout, operand.mode, self.max_rank)
        written = sum(operand.layout.nbytes for operand in operands if operand.mode & WRITE)
        workspace = planning.workspace or workspace_slot(min(written, _LARGEST_USUAL_WORKSPACE))
        extras = planning.single_use_because, planning.redescribed
        return Plan(detail, workspace, planning.warnings, values, operands, *extras)


def require_rank_at_most(name: str, layout: Layout, max_rank: int) -> None:
    if layout.rank > max_rank:
        raise invalid(f"{name} has {layout.rank} dimensions; at most {max_rank} are allowed")


def _check_view(name: str, layout: Layout, mode: int, max_rank: int) -> None:
    view = f"{name} is {layout} with strides {list(layout.strides)} and offset {layout.offset}"
    require_rank_at_most(name, layout, max_rank)
    if math.prod(filter(None, layout.shape)) * layout.dtype.itemsize > _MAX_BYTES:
        raise invalid(f"{name} is {layout}, which is beyond 2^62 bytes")
    if not layout.size:
        return
    if layout.offset < 0 or min(layout.byte_strides, default=0) < 0:
        raise invalid(f"{view}; strides and offset cannot be negative")
    stored = math.prod(layout.storage_shape)
    if not layout.is_contiguous and layout.last_element >= stored:
        message = (
            f"{view}, so it reaches element {layout.last_element}, but its storage shape "
            f"{list(layout.storage_shape)} holds {stored}"
        )
        fix = "give the storage shape of the whole buffer; strides and offset count elements"
        raise Failure(Status.INNER_NULLPTR, message, rules.OUT_OF_BOUNDS, fix=fix)
    if mode & WRITE and layout.overlaps_itself:
        message = f"{view}, so several of its elements share memory"
        raise Failure(Status.PARAM_INVALID, message, rules.OVERLAP)


OPERATORS: dict[str, Operator] = {}

Body = TypeVar("Body", bound=Callable[..., None])


def operator(
    name: str,
    header: str,
    *parameters: Parameter,
    check: Callable[..., Any],
    products: str = " ".join(FAMILIES),
    exclusive: bool = False,
    elementwise: bool = False,
) -> Callable[[Body], Body]:
    """Declares an operator, with the vendor's parameter names in the vendor's order.

    `check(planning, *arguments)` is phase 1. It sees each tensor as a Layout, raises Failure, and
    returns what the body needs to know, or None if there is nothing to do.

    The decorated `body(launch, *arguments)` runs on the stream. It sees each tensor as an array
    in the dtype's storage type; no input shares memory with an output, unless `elementwise` is
    set and they are the same view.

    `products` are the families for which the vendor lists it. With `exclusive`, the others refuse
    it before they look at any argument.
    """

    def declare(body: Body) -> Body:
        families = tuple(products.split())
        OPERATORS[name] = Operator(
            name, header, parameters, check, body, families, exclusive, elementwise
        )
        return body

    return declare
