"""The calls that the kernel benchmarks time, each with the same work in PyTorch."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from aclnn_emu._base.dtypes import DType
from benchmarks.device import Device
from benchmarks.timing import Work

ROW = 128
_TORCH_NAMES = {DType.FLOAT: "float32", DType.FLOAT16: "float16", DType.BF16: "bfloat16"}


class Workload(NamedTuple):
    run: Work
    operand_bytes: int
    make_peer: Callable[[Any], Work]  # from the torch module


def _zeros(torch: Any, dtype: DType, *shape: int) -> Any:
    return torch.zeros(shape, dtype=getattr(torch, _TORCH_NAMES[dtype]))


def _random(dtype: DType, *shape: int) -> NDArray[Any]:
    values = np.random.default_rng(0).random(shape, np.float32) + 0.5
    return values.astype(ml_dtypes.bfloat16 if dtype is DType.BF16 else dtype.storage)


def _to_torch(torch: Any, dtype: DType, array: NDArray[Any]) -> Any:
    return _zeros(torch, dtype, *array.shape).copy_(torch.from_numpy(array.astype(np.float32)))


def uniform(device: Device, dtype: DType, count: int) -> Workload:
    run = device.operator("aclnnInplaceUniform", device.zeros(dtype, count), 0.0, 1.0, 1, 0)
    return Workload(run, count * dtype.itemsize, lambda torch: _zeros(torch, dtype, count).uniform_)


def quant_scatter(device: Device, dtype: DType, length: int, room: int, step: int = 1) -> Workload:
    """Windows of `length` rows, into 32 batches of `room` rows."""
    batches, is_bf16 = 32, dtype is DType.BF16
    scale_dtype, zero_dtype = (dtype, dtype) if is_bf16 else (DType.FLOAT, DType.INT32)
    updates = _random(dtype, batches, length, ROW)
    scales, zero_points = _random(scale_dtype, ROW), _random(zero_dtype, ROW)
    run = device.operator(
        "aclnnInplaceQuantScatter",
        device.zeros(DType.INT8, batches, room, ROW, step=step),
        device.tensor(DType.INT32, np.full(batches, room - length, np.int32)),
        device.tensor(dtype, updates),
        device.tensor(scale_dtype, scales),
        device.tensor(zero_dtype, zero_points),
        *(-2, -1, 1),
    )

    def make_peer(torch: Any) -> Work:
        window = torch.zeros(batches, room, ROW, dtype=torch.int8)[:, room - length :]
        x = _to_torch(torch, dtype, updates)
        scale, zero = (_to_torch(torch, DType.FLOAT, each) for each in (scales, zero_points))
        return lambda: window.copy_(x.float().div_(scale).add_(zero).round_().clamp_(-128, 127))

    return Workload(run, updates.nbytes + batches * room * ROW, make_peer)


def index_put(
    device: Device,
    dtype: DType,
    shape: tuple[int, ...],
    index: NDArray[Any],
    accumulate: bool,
    step: int = 1,
) -> Workload:
    is_mask = index.dtype == bool
    values = _random(dtype, int(index.sum()) if is_mask else index.size, *shape[1:])
    run = device.operator(
        "aclnnIndexPutImpl",
        device.zeros(dtype, *shape, step=step),
        device.list_of_one(DType.BOOL if is_mask else DType.INT64, index),
        device.tensor(dtype, values),
        accumulate,
        False,
    )

    def make_peer(torch: Any) -> Work:
        target, indices = _zeros(torch, dtype, *shape), [torch.tensor(index)]
        source = _to_torch(torch, dtype, values)
        return lambda: target.index_put_(indices, source, accumulate)

    size = math.prod(shape) * dtype.itemsize + index.nbytes + values.nbytes
    return Workload(run, size, make_peer)


def scatter_add(device: Device, dtype: DType, count: int, *shape: int) -> Workload:
    index = np.random.default_rng(0).integers(shape[0], size=count)
    return index_put(device, dtype, shape, index, accumulate=True)


def permute(device: Device, *shape: int) -> Workload:
    index = np.random.default_rng(0).permutation(shape[0])
    return index_put(device, DType.FLOAT, shape, index, accumulate=False)


def masked(device: Device, *shape: int) -> Workload:
    mask = np.random.default_rng(0).random(shape[0]) < 0.5
    return index_put(device, DType.FLOAT, shape, mask, accumulate=False)


def few_rows(device: Device, dtype: DType, size: int, accumulate: bool, step: int = 1) -> Workload:
    """Sixteen rows spread over a target of `size` bytes."""
    rows = size // (ROW * dtype.itemsize * step)
    index = np.linspace(0, rows - 1, 16).astype(np.int64)
    return index_put(device, dtype, (rows, ROW), index, accumulate, step)
