"""The products of one token of SmolLM2-135M, with weights as llama.cpp and torch_npu give them."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.nn import functional

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.layout import FRACTAL_NZ
from benchmarks.device import Device
from benchmarks.timing import Work, at_most, fastest

FLOAT16, BF16 = DType.FLOAT16, DType.BF16
LAYER = [(576, 576), (576, 192), (576, 192), (576, 576), (576, 1536), (576, 1536), (1536, 576)]
PARTS = {"30 layers": 30 * LAYER, "the head": [(576, 49152)]}  # the depth and columns of each
GROUP = 32
KEEP_DTYPE = 0  # cubeMathType


def _halves(device: Device, k: int, n: int, dtype: DType, form: int = 2) -> Work:
    x, out = device.zeros(dtype, 1, k), device.zeros(dtype, 1, n)
    weight = device.transposed(dtype, k, n, form)
    return device.operator("aclnnMm", x, weight, out, KEEP_DTYPE)


def _integers(device: Device, k: int, n: int, dtype: DType) -> Work:
    x, out = device.zeros(FLOAT16, 1, k), device.zeros(FLOAT16, 1, n)
    weight, scale = device.transposed(dtype, k, n), device.transposed(FLOAT16, k // GROUP, n)
    name = "aclnnWeightQuantBatchMatmulV2"
    return device.operator(name, x, weight, scale, *[None] * 4, GROUP, out)


WEIGHTS: dict[str, tuple[Callable[[Device, int, int], Work], torch.dtype]] = {
    "FLOAT16 in FRACTAL_NZ": (partial(_halves, dtype=FLOAT16, form=FRACTAL_NZ), torch.float16),
    "BF16": (partial(_halves, dtype=BF16), torch.bfloat16),
    "INT8 in groups of 32": (partial(_integers, dtype=DType.INT8), torch.float16),
    "INT4 in groups of 32": (partial(_integers, dtype=DType.INT4), torch.float16),
}


def _linear(k: int, n: int, dtype: torch.dtype) -> Work:
    """PyTorch's weights are floats already, so it is spared their scales."""
    return partial(functional.linear, torch.ones(1, k, dtype=dtype), torch.ones(n, k, dtype=dtype))


def _all(works: list[Work]) -> Work:
    return lambda: [work() for work in works]


def decoding() -> Iterator[bool]:
    for name, (make, dtype) in WEIGHTS.items():
        for part, sizes in PARTS.items():
            peer = _all([_linear(*each, dtype) for each in sizes])
            with Device() as device:
                ours, theirs = fastest(
                    _all([make(device, *each) for each in sizes]), peer, pause=0.15
                )
            yield at_most(f"One row by {name}, {part}: time over PyTorch's", ours / theirs, 3, 1.5)


GROUPS = (decoding,)
