"""Documented calls that a product's kernels for cross-entropy get wrong."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import TensorInfo
from aclnn_emu._ops.loss.likelihood import Labels
from aclnn_emu._ops.loss.reductions import NONE, SUM

# By the bits of a score, rows too long to fit whole into a core of the 950.
_MANY_CLASSES = {16: 1344, 32: 2048}
_BUFFER_BYTES = 192 * 1024  # in which a core of the A2 keeps a few numbers for each of its rows
_SUMMED_ROWS = 8192  # of more, it sums only the first 4096


def _warn_of_negative_label(
    labels: Labels, ignoreIndex: int, kernels: str, chip: kit.Chip, launch: kit.Launch
) -> None:
    if ignoreIndex < 0 and not labels.counts.all():
        given = f"target holds ignoreIndex, {ignoreIndex}"
        launch.warn_of_product(f"{given}; on {chip.family} the {kernels} ignore no negative label")


def _warn_of_many_rows(labels: Labels, most_per_core: int, launch: kit.Launch) -> None:
    rows, most = labels.counts.size, most_per_core * launch.machine.product.vector_cores
    if rows > most:
        launch.warn_of_product(
            f"target has {rows} labels; this product's kernel goes wrong with more than {most}, "
            "so split the batch"
        )


def warn_of_loss(
    input: TensorInfo,
    labels: Labels,
    reduction: int,
    ignoreIndex: int,
    chip: kit.Chip,
    launch: kit.Launch,
) -> None:
    if not chip.has_register_kernels:  # cross_entropy_loss.h and its tiling
        most = _BUFFER_BYTES // 12 if reduction == NONE else _SUMMED_ROWS
        _warn_of_many_rows(labels, most, launch)
    elif input.shape[1] >= _MANY_CLASSES[input.dtype.bits]:  # cross_entropy_loss_ar_big_c.h
        _warn_of_negative_label(labels, ignoreIndex, "kernels for so many classes", chip, launch)


def warn_of_gradient(
    labels: Labels,
    is_weighted: bool,
    reduction: int,
    ignoreIndex: int,
    labelSmoothing: float,
    chip: kit.Chip,
    launch: kit.Launch,
) -> None:
    """By cross_entropy_loss_grad_weight_none.h, of each kind, and the A2's tiling."""
    if chip.has_register_kernels:
        _warn_of_negative_label(labels, ignoreIndex, "gradient's kernels", chip, launch)
        return
    if labelSmoothing:
        message = f"labelSmoothing is {labelSmoothing:g}; {chip.family} has a gradient only for 0"
        launch.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    row_bytes = 17 + 4 * is_weighted + 4 * (reduction != SUM)
    _warn_of_many_rows(labels, _BUFFER_BYTES // row_bytes, launch)
