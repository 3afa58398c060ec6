"""Phase 1 while it runs, `Planning`, and its outcome, a `Plan`."""

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from aclnn_emu._base.products import FAMILIES, Chip
from aclnn_emu._base.rules import OPERATOR_UNSPECIFIED, Rule
from aclnn_emu._nn.infos import TensorInfo
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.parameters import Input
from aclnn_emu._nn.steps import Step
from aclnn_emu._runtime.blocks import round_up

_LARGEST_USUAL_WORKSPACE = 16 << 20
_IMMUTABLE = (int, float, str, bytes, enum.Enum, type(None), frozenset, Chip)


class Modes(NamedTuple):
    """All that phase 1 may depend on, besides its arguments."""

    family: str
    names_product: bool  # the user chose it, with --soc
    pytorch_random: bool
    process_deterministic: bool
    context_deterministic: bool
    soc: str = ""

    @property
    def is_deterministic(self) -> bool:
        """As a tiling sees it: either option will do."""
        return self.process_deterministic or self.context_deterministic


class Planning:
    """What a check may know beyond the arguments, and what it may add to the plan.

    Plans are cached by the arguments and the modes, so a check depends on nothing else, and has
    no effect but through this object.
    """

    def __init__(self, modes: Modes, names: Mapping[str, str]) -> None:
        self.modes = modes
        self.chip = FAMILIES[modes.family]
        self.workspace: int | None = None  # bytes; by default, what the outputs take
        self.warnings: list[tuple[Rule, str]] = []
        self.single_use_because = ""  # set if the executor cannot be made repeatable
        self.refusal = ""  # set if phase 2 fails, though phase 1 succeeds
        self.redescribed: Layout | None = None  # what the first output's descriptor becomes
        self.rewritten: dict[str, str] = {}
        self.rebound: dict[str, Layout] = {}
        self._names = names

    def evaluate(self, step: Step, values: dict[str, Any]) -> Any:
        return step.evaluate(values)

    def warn(self, rule: Rule, message: str) -> None:
        self.warnings.append((rule, message))

    def warn_of_product(self, message: str) -> None:
        """For a documented call that one product's kernel gets wrong, if the user chose that."""
        if self.modes.names_product:
            self.warn(OPERATOR_UNSPECIFIED, message)

    def note_rewritten(self, tensor: TensorInfo, effect: str) -> None:
        """A card changes this input's descriptor so that it does not serve again."""
        if self.modes.names_product:
            self.rewritten[tensor.name] = effect

    def rebind(self, name: str, layout: Layout) -> TensorInfo:
        """For a tensor whose bytes other arguments decide. The check provides the result."""
        self.rebound[name] = layout
        return TensorInfo(name, layout)

    def name_of(self, alias: str) -> str:
        """The vendor's name, for a message about a plain value. Tensors and scalars know theirs."""
        return self._names.get(alias, alias)


class NothingToDo(Exception):
    """Raised by a check: phase 1 succeeds at once, and the launch writes nothing."""


def workspace_slot(size: int) -> int:
    """What one temporary of this size takes in a workspace."""
    return round_up(size + 32, 512)


def usual_workspace(written: int) -> int:
    """For an operator that writes this many bytes."""
    return workspace_slot(
        written if written < _LARGEST_USUAL_WORKSPACE else _LARGEST_USUAL_WORKSPACE
    )


def is_immutable(value: object, *others: type) -> bool:
    if isinstance(value, _IMMUTABLE + others):
        return True
    return isinstance(value, tuple) and all(is_immutable(each, *others) for each in value)


class Use(enum.Enum):
    """What an operator does with an input's elements, which matters if nothing wrote them."""

    READ = enum.auto()
    MASKED = enum.auto()
    COPIED = enum.auto()


class Operand:
    """A tensor argument, or one member of a list: something that phase 2 binds to memory."""

    __slots__ = ("name", "layout", "mode", "alias", "use", "was_bound")

    def __init__(self, name: str, layout: Layout, parameter: Input, use: Use) -> None:
        self.name = name
        self.layout = layout
        self.mode = parameter.mode
        self.alias = parameter.alias
        self.use = use
        self.was_bound = False


class Plan(NamedTuple):
    """The outcome of phase 1. Every executor with equal arguments shares it, so it never changes.

    `run(launch, arrays)` does the work, given an array for each of `operands`, which are in the
    order of the C arguments. It is None if there is no work.
    """

    run: Callable[..., None] | None
    workspace: int
    warnings: list[tuple[Rule, str]]
    operands: list[Operand]
    single_use_because: str = ""
    redescribed: Layout | None = None
    rewritten: Mapping[str, str] = {}  # by operand, what a card does to its descriptor
    packed: frozenset[str] = frozenset()  # the operands that have a packing
    is_long: bool = False  # it is worth giving up the machine's lock for
    can_spare_workspace: bool = False  # it asks for one only to exercise the caller
    refusal: str = ""  # why phase 2 fails with 561000, if it does
    decoded: Sequence[object] = ()  # each C argument, as its parameter decoded it
    # The body's constants that are not those bound in `run`, each after its position or keyword.
    revised: Sequence[tuple[Any, object]] = ()
