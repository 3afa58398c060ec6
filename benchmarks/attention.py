"""Fused attention for inference, with checks on: its time against PyTorch's, and its memory."""

import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from aclnn_emu._base.dtypes import DType
from aclnn_emu._ops import all_operators
from benchmarks.device import Device
from benchmarks.timing import Work, at_most, fastest

NAME = "aclnnFusedInferAttentionScoreV5"
HEADS, KEY_HEADS, WIDTH, BLOCK = 16, 4, 128, 128
FLOAT16 = DType.FLOAT16


def _halves(*shape: int) -> NDArray[Any]:
    return np.random.default_rng(0).standard_normal(shape, np.float32).astype(np.float16)


def _attention(device: Device, query: NDArray[Any], **given: object) -> Work:
    layout = b"TND" if query.ndim == 3 else b"BSND"
    given |= {"query": device.tensor(FLOAT16, query), "inputLayout": layout}
    given |= {"numHeads": HEADS, "numKeyValueHeads": KEY_HEADS, "scaleValue": WIDTH**-0.5}
    given["attentionOut"] = device.zeros(FLOAT16, *query.shape)
    aliases = [each.alias for each in all_operators()[NAME].parameters]
    return device.operator(NAME, *(given.get(each, 0) for each in aliases))


def _prompt(device: Device, tokens: int) -> tuple[Work, Work]:
    query, cache = _halves(tokens, HEADS, WIDTH), _halves(tokens, KEY_HEADS, WIDTH)
    listed, ends = device.list_of_one(FLOAT16, cache), device.ints(tokens)
    causal = {"mask": device.tensor(DType.BOOL, ~np.tri(2048, dtype=bool)), "sparseMode": 3}
    ours = _attention(
        device, query, key=listed, value=listed, query_lengths=ends, key_lengths=ends, **causal
    )

    def theirs() -> object:
        q, k, v = (torch.from_numpy(x).float().transpose(0, 1)[None] for x in (query, cache, cache))
        out = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return out[0].transpose(0, 1).half().contiguous()

    return ours, theirs


def _step(device: Device, dtype: DType, batch: int = 8, tokens: int = 2048) -> tuple[Work, Work]:
    """One new token for each sequence, whose blocks lie all over a cache of twice their size."""
    blocks, scale = batch * tokens // BLOCK, 1 / 32
    query, cache = _halves(batch, 1, HEADS, WIDTH), _halves(2 * blocks, BLOCK, KEY_HEADS * WIDTH)
    table = np.random.default_rng(0).permutation(2 * blocks)[:blocks].reshape(batch, -1)
    given: dict[str, object] = {"block_table": device.tensor(DType.INT32, table.astype(np.int32))}
    if dtype is DType.INT8:
        cache = (cache / scale).clip(-128, 127).astype(np.int8)
        scales = device.tensor(FLOAT16, np.full((KEY_HEADS, WIDTH), scale, np.float16))
        given |= {"key_scale": scales, "value_scale": scales}
    given |= {name: device.list_of_one(dtype, cache) for name in ("key", "value")}
    given["blockSize"] = BLOCK
    ours = _attention(device, query, key_lengths=device.ints(*[tokens] * batch), **given)

    def gathered(row: NDArray[Any]) -> torch.Tensor:
        x = torch.from_numpy(cache)[row].float().view(1, tokens, KEY_HEADS, WIDTH).transpose(1, 2)
        return x.mul_(scale) if dtype is DType.INT8 else x

    def theirs() -> object:
        groups = torch.from_numpy(query).float().view(batch, 1, KEY_HEADS, -1, WIDTH)
        return [
            functional.scaled_dot_product_attention(q, gathered(row), gathered(row)).half()
            for q, row in zip(groups, table, strict=True)
        ]

    return ours, theirs


def attention_time() -> Iterator[bool]:
    for name, make in {
        "A causal prompt of 2,048 tokens": lambda device: _prompt(device, 2048),
        "A step of 8 x 2,048 paged FLOAT16 tokens": lambda device: _step(device, FLOAT16),
        "A step of 8 x 2,048 paged INT8 tokens": lambda device: _step(device, DType.INT8),
    }.items():
        with Device() as device:
            ours, theirs = fastest(*make(device), rounds=5, pause=0.15)
        yield at_most(f"{name}: time over PyTorch's", ours / theirs, 3, 1.5)


def attention_memory() -> Iterator[bool]:
    """Whole scores would take 16 times as much."""
    peaks = []
    for tokens in (2048, 8192):
        with Device() as device:
            ours, _ = _prompt(device, tokens)
            tracemalloc.start()
            ours()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    yield at_most("Peak memory of a prompt of 8,192 tokens, over 2,048", peaks[1] / peaks[0], 4)


GROUPS = (attention_time, attention_memory)
