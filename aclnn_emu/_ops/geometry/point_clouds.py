"""Gradients that flow back to the nearest neighbours of points."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.image.separable import matrix_of
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.relabelling import require_format_fits

_TYPES = kit.dtypes("FLOAT FLOAT16")
_INT32 = kit.dtypes("INT32")
_BLOCK = 16  # channels, and points, that the A2 takes together


def _require_for_each_point(shape: Shape, chip: kit.Chip, *tensors: TensorInfo) -> None:
    """Only the 950's tilings look at these shapes; the other kernels read the elements in order."""
    for each in tensors:
        if each.shape != shape and (chip.has_register_kernels or each.size != math.prod(shape)):
            raise kit.refused(f"{each.name} has shape {list(each.shape)}; it must be {list(shape)}")


def _check_cloud(
    points: TensorInfo,
    nearest: TensorInfo,
    grad: TensorInfo,
    out: TensorInfo,
    xyz1: TensorInfo,
    chip: kit.Chip,
) -> None:
    width = xyz1.shape[-1] if chip.has_register_kernels and xyz1.rank == 3 else 2
    if points.rank != 3 or (points.shape[0], points.shape[2]) != (xyz1.shape[0], width):
        wanted = f"both clouds must be [batch, points, {width}]"
        raise kit.refused(f"{points.name} is {points}; {wanted}")
    _require_for_each_point(points.shape[:2], chip, nearest, grad)
    kit.require_result_shape(out, points.shape)
    kit.require_result_dtype(out, xyz1.dtype)


def _warn_of_two_sizes(
    xyz1: TensorInfo, xyz2: TensorInfo, chip: kit.Chip, planning: kit.Planning
) -> None:
    if xyz1.shape != xyz2.shape and not chip.has_register_kernels:  # its tiling has one count
        message = f"xyz1 is {xyz1} and xyz2 is {xyz2}; a card takes both to be of the first size"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


@op(
    "aclnnChamferDistanceBackward",
    "aclnn_chamfer_distance_backward.h",
    *(Input(name, _TYPES) for name in ("xyz1", "xyz2")),
    *(kit.Indices(name, _INT32) for name in ("idx1", "idx2")),
    *(Input(name, _TYPES) for name in ("gradDist1", "gradDist2")),
    *(Output(name, _TYPES) for name in ("gradXyz1", "gradXyz2")),
    checks=[
        kit.done_if_empty("xyz1", "xyz2", "idx1", "idx2", "gradDist1", "gradDist2"),
        kit.given(_check_cloud, "xyz1", "idx1", "gradDist1", "gradXyz1"),
        kit.given(_check_cloud, "xyz2", "idx2", "gradDist2", "gradXyz2"),
        _warn_of_two_sizes,
    ],
    products=kit.SINCE_A2,
)
def chamfer_distance_backward(
    xyz1: Array,
    xyz2: Array,
    idx1: Array,
    idx2: Array,
    gradDist1: Array,
    gradDist2: Array,
    chip: kit.Chip,
) -> list[Array]:
    """Gradient of the squared distances from each of two clouds to the other."""
    clouds, results = (xyz1, xyz2), [np.zeros_like(xyz1), np.zeros_like(xyz2)]
    for own, other, index, grad in ((0, 1, idx1, gradDist1), (1, 0, idx2, gradDist2)):
        batch, count, _ = clouds[own].shape
        found = np.ones((batch, count, 1), bool)
        if chip.has_simt:  # it skips a point without a neighbour: chamfer_distance_grad_simt.h
            found = ((index >= 0) & (index < clouds[other].shape[1]))[..., None]
            index = index * found[..., 0]
        positions = kit.checked(f"idx{own + 1}", index, clouds[other].shape[1])
        nearest = np.arange(batch)[:, None], positions.reshape(batch, count)
        pull = 2 * grad.reshape(batch, count, 1) * (clouds[own] - clouds[other][nearest])
        pull = np.where(found, pull, 0)
        results[own] += pull
        np.subtract.at(results[other], nearest, pull)
    return results


def _check_features(
    grad: TensorInfo, idx: TensorInfo, weight: TensorInfo, m: int, out: TensorInfo, chip: kit.Chip
) -> None:
    kit.stop_if_empty(grad, idx, weight)
    if grad.rank < 3 or grad.shape[3:] not in ((), (1,)) or m < 1:
        given = f"grad_x is {grad} and m is {m}"
        raise kit.refused(f"{given}; allowed: [batch, channels, points] and perhaps 1, and m > 0")
    batch, channels, points = grad.shape[:3]
    _require_for_each_point((batch, points, 3), chip, idx, weight)
    kit.require_result_shape(out, (batch, channels, m, 1)[: 3 if chip.has_register_kernels else 4])
    kit.require_result_dtype(weight, grad.dtype)
    kit.require_result_dtype(out, grad.dtype)
    if chip.has_register_kernels:
        if grad.rank != 3:  # three_interpolate_backward_tiling_arch35.cpp
            raise kit.refused(f"grad_x is {grad}; the 950 requires 3 dimensions")
    elif grad.format_name != "NCHW":  # it is converted to blocks of channels, and back to this
        raise kit.refused(f"grad_x has format {grad.format_name}; {chip.family} requires NCHW")
    else:
        require_format_fits(grad)
        kit.require_result_format(grad, out)


def _warn_of_later_channels(grad: TensorInfo, chip: kit.Chip, planning: kit.Planning) -> None:
    """Between blocks of channels, three_interpolate_backward.cpp does not skip the other points."""
    batch, channels, points = grad.shape[:3]
    is_shared = grad.dtype is kit.DType.FLOAT and batch < 6 * points  # its points, among cores
    at_once = 1 if is_shared and not planning.modes.is_deterministic else _BLOCK
    if chip.has_buffer_kernels and channels > _BLOCK and points > at_once:
        planning.warn_of_product(
            f"grad_x is {grad}; {chip.family} reads every channel after the first {_BLOCK} from "
            "the wrong place"
        )


@op(
    "aclnnThreeInterpolateBackward",
    "aclnn_three_interpolate_backward.h",
    Input("grad_x", _TYPES, alias="grad"),
    kit.Indices("idx"),
    Input("weight", _TYPES),
    kit.Value("m", "int"),
    Output("grad_y", alias="out"),
    checks=[_check_features, _warn_of_later_channels],
    products=kit.SINCE_A2,
)
def three_interpolate_backward(
    grad: Array, idx: Array, weight: Array, m: int, out: TensorInfo
) -> Array:
    """Gradient of features that are interpolated from three of m points each."""
    batch, channels, points = grad.shape[:3]
    sources = kit.checked("idx", idx, m).reshape(batch, -1) + m * np.arange(batch)[:, None]
    mixing = matrix_of(sources.reshape(-1, 3), weight.reshape(-1, 3), batch * m)
    result: Array = mixing.T @ grad.reshape(batch, channels, points).mT.reshape(-1, channels)
    return result.reshape(batch, m, channels).mT.reshape(out.shape)
