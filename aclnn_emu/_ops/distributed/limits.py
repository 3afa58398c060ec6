"""What the fused products require of the communicator, and of how their operands lie."""

from collections.abc import Collection, Mapping

from aclnn_emu._collectives.fused import Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.limits import ARGUMENTS, TILING
from aclnn_emu._ops.kit import TensorInfo
from aclnn_emu._ops.quantization.declaring import require_choice

LONGEST = 65535  # of the axes that a tiling keeps in 16 bits
_CHECKS_STRIDES = {"A2": True}  # the A3 has the same kernels, but its phase 1 does not look


def powers_of_two(least: int, most: int) -> list[int]:
    return [1 << at for at in range(least.bit_length() - 1, most.bit_length())]


def rank_counts(allowed: Mapping[str, Collection[int]]) -> kit.Function:
    """By product family, with "*" for the rest."""

    def check(group: Ranks, chip: kit.Chip) -> None:
        counts = allowed.get(chip.family, allowed["*"])
        message = f"group has {group.size} ranks; allowed on {chip.family}: {list(counts)}"
        TILING.require(not group.size or group.size in counts, message)

    return check


def engines(allowed: Mapping[str, Collection[str]]) -> kit.Function:
    """Who may drive the transfer, by product family, with "*" for the rest."""

    def check(commMode: str | None, chip: kit.Chip) -> None:
        require_choice("commMode", commMode, allowed.get(chip.family, allowed["*"]))

    return check


def engine_is_named(commMode: str | None) -> None:
    if commMode is None:
        raise kit.missing("commMode")


def sums(reduceOp: str | None) -> None:
    require_choice("reduceOp", reduceOp, ["sum"])


def one_turn(commTurn: int) -> None:
    TILING.within("commTurn", commTurn, 0, 0)


def _strides_fault(operand: TensorInfo | None) -> str | None:
    """The kernels read it as it lies, so it must be dense, or the transpose of that."""
    if operand and operand.size and not (operand.is_contiguous or operand.is_transposed):
        return f"{operand.name} has strides {list(operand.strides)}; a card reads it as dense"
    return None


def warn_unless_dense(operand: TensorInfo, planning: kit.Planning) -> None:
    """For where no product's phase 1 looks at the strides."""
    if message := _strides_fault(operand):
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def require_dense(*operands: TensorInfo | None, chip: kit.Chip, planning: kit.Planning) -> None:
    for message in filter(None, map(_strides_fault, operands)):
        ARGUMENTS.require(not _CHECKS_STRIDES.get(chip.family), message)
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
