"""Typical operators at a model's sizes, through the C ABI with checks on, against PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from aclnn_emu._base.dtypes import DType
from benchmarks.device import Device
from benchmarks.timing import Work, at_most, fastest

FLOAT, FLOAT16 = DType.FLOAT, DType.FLOAT16
FLOATS = {FLOAT: torch.float32, FLOAT16: torch.float16, DType.BF16: torch.bfloat16}
TOKENS, WIDTH = 1024, 4096
KEEP_DTYPE = 0  # cubeMathType
NCHW = 0

Pair = tuple[Work, Work]  # ours, and PyTorch's


def _both(device: Device, dtype: DType, *shape: int, form: int = 2) -> tuple[Any, Any]:
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    theirs = torch.tensor(values, dtype=FLOATS[dtype])
    return device.tensor(dtype, theirs.view(torch.uint8).numpy().view(dtype.storage), form), theirs


def _product(multiply: Callable[..., Any], x: Any, weight: Any) -> Work:
    """On most processors, PyTorch's own FLOAT16 products are many times slower than widening."""
    if x.dtype is torch.float16:
        return lambda: multiply(x.float(), weight.float()).half()
    return lambda: multiply(x, weight)


def matmul(device: Device, dtype: DType) -> Pair:
    (x, theirs), (w, weight) = (_both(device, dtype, rows, 2048) for rows in (TOKENS, 2048))
    out, _ = _both(device, dtype, TOKENS, 2048)
    ours = device.operator("aclnnMatmul", x, w, out, KEEP_DTYPE)
    return ours, _product(torch.matmul, theirs, weight)


def quant_matmul(device: Device) -> Pair:
    random = np.random.default_rng(0)
    x, w = (random.integers(-128, 128, (rows, 2048), np.int8) for rows in (TOKENS, 2048))
    (rows, by_token), (columns, by_channel) = (_both(device, FLOAT, n) for n in (TOKENS, 2048))
    operands = device.tensor(DType.INT8, x), device.tensor(DType.INT8, w), rows, columns
    out = device.zeros(FLOAT16, TOKENS, 2048)
    ours = device.operator("aclnnQuantMatmulV5", *operands, *[None] * 5, False, False, 0, out)
    left, right = torch.tensor(x), torch.tensor(w)
    return ours, lambda: (torch._int_mm(left, right) * by_channel * by_token[:, None]).half()


def grouped_matmul(device: Device) -> Pair:
    random, sizes = np.random.default_rng(0), [40, 200, 0, 136, 264, 72, 184, 128]
    x, w = (random.standard_normal(s, np.float32) for s in ((TOKENS, 2048), (8, 2048, 1024)))
    lists = [device.list_of_one(FLOAT, each) for each in (x, w, np.zeros((TOKENS, 1024), "f4"))]
    ends = device.tensor(DType.INT64, np.cumsum(sizes))
    ours = device.operator("aclnnGroupedMatmulV3", *lists[:2], *[None] * 5, ends, 3, 0, lists[2])
    groups, weights = torch.tensor(x).split(sizes), torch.tensor(w)
    return ours, lambda: torch.cat(list(map(torch.mm, groups, weights)))


def convolution(device: Device, dtype: DType) -> Pair:
    x, theirs = _both(device, dtype, 8, 64, 56, 56, form=NCHW)
    w, weight = _both(device, dtype, 64, 64, 3, 3, form=NCHW)
    out, _ = _both(device, dtype, 8, 64, 56, 56, form=NCHW)
    ones, zeros = device.ints(1, 1), device.ints(0, 0)
    geometry = (ones, ones, ones, False, zeros, 1)
    ours = device.operator("aclnnConvolution", x, w, None, *geometry, out, KEEP_DTYPE)
    return ours, _product(partial(functional.conv2d, padding=1), theirs, weight)


def add(device: Device, dtype: DType) -> Pair:
    (x, first), (y, second), (out, _) = (_both(device, dtype, TOKENS, WIDTH) for _ in range(3))
    return device.operator("aclnnAdd", x, y, device.scalar(1.0), out), lambda: first + second


def cast(device: Device) -> Pair:
    x, theirs = _both(device, FLOAT, TOKENS, WIDTH)
    out = device.zeros(FLOAT16, TOKENS, WIDTH)
    return device.operator("aclnnCast", x, int(FLOAT16), out), theirs.half


def silu(device: Device, dtype: DType) -> Pair:
    (x, theirs), (out, _) = (_both(device, dtype, TOKENS, WIDTH) for _ in range(2))
    return device.operator("aclnnSilu", x, out), lambda: functional.silu(theirs)


def softmax(device: Device, dtype: DType) -> Pair:
    (x, theirs), (out, _) = (_both(device, dtype, 16, 512, 512) for _ in range(2))
    return device.operator("aclnnSoftmax", x, -1, out), lambda: theirs.softmax(-1)


def rms_norm(device: Device, dtype: DType) -> Pair:
    (x, theirs), (out, _) = (_both(device, dtype, TOKENS, WIDTH) for _ in range(2))
    gamma, weight = _both(device, dtype, WIDTH)
    ours = device.operator("aclnnRmsNorm", x, gamma, 1e-6, out, device.zeros(FLOAT, TOKENS, 1))
    return ours, lambda: functional.rms_norm(theirs, [WIDTH], weight, 1e-6)


def reduce_sum(device: Device, dtype: DType) -> Pair:
    x, theirs = _both(device, dtype, TOKENS, WIDTH)
    out = device.zeros(dtype, TOKENS)
    ours = device.operator("aclnnReduceSum", x, device.ints(1), False, int(dtype), out)
    return ours, lambda: theirs.sum(1)


def embedding(device: Device) -> Pair:
    table, theirs = _both(device, FLOAT16, 32000, 1024)
    tokens = np.random.default_rng(0).integers(32000, size=4 * TOKENS)
    indices, out = device.tensor(DType.INT64, tokens), device.zeros(FLOAT16, 4 * TOKENS, 1024)
    chosen = torch.tensor(tokens)
    ours = device.operator("aclnnEmbedding", table, indices, out)
    return ours, lambda: functional.embedding(chosen, theirs)


def permute(device: Device) -> Pair:
    x, theirs = _both(device, FLOAT16, 1, TOKENS, 32, 128)
    out = device.zeros(FLOAT16, 1, 32, TOKENS, 128)
    ours = device.operator("aclnnPermute", x, device.ints(0, 2, 1, 3), out)
    return ours, lambda: theirs.permute(0, 2, 1, 3).contiguous()


IN_EACH_FLOAT: dict[str, Callable[..., Pair]] = {
    "Matmul, {} [1024,2048] by [2048,2048]": matmul,
    "Convolution, {} [8,64,56,56] by 3x3": convolution,
    "Add, {} [1024,4096]": add,
    "Silu, {} [1024,4096]": silu,
    "Softmax, {} [16,512,512]": softmax,
    "RmsNorm, {} [1024,4096]": rms_norm,
    "ReduceSum of rows, {} [1024,4096]": reduce_sum,
}
OPERATORS: dict[str, Callable[[Device], Pair]] = {
    **{
        name.format(dtype): partial(make, dtype=dtype)
        for name, make in IN_EACH_FLOAT.items()
        for dtype in FLOATS
    },
    "QuantMatmul, INT8 [1024,2048] by [2048,2048]": quant_matmul,
    "GroupedMatmul, FLOAT [1024,2048] by [8,2048,1024]": grouped_matmul,
    "Cast to FLOAT16, [1024,4096]": cast,
    "Embedding, 4096 FLOAT16 rows of 1024": embedding,
    "Permute heads, FLOAT16 [1,1024,32,128]": permute,
}


def typical_operators() -> Iterator[bool]:
    for name, make in OPERATORS.items():
        with Device() as device:
            ours, theirs = fastest(*make(device), pause=0.15)
        yield at_most(f"{name}: time over PyTorch's", ours / theirs, 3, 1.5)


GROUPS = (typical_operators,)
