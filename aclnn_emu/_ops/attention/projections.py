"""Splits a fused projection into queries, keys and values."""

import math

from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Input,
    Output,
    Shape,
    Value,
    invalid,
    not_empty,
    op,
    same_dtype,
)

_OUTPUTS = ("qOut", "kOut", "vOut")


def _heads_shape(a: Arguments) -> Shape:
    batch, tokens, width = a.qkv.shape
    if a.numHeads < 1 or width % (3 * a.numHeads):
        raise invalid(f"numHeads is {a.numHeads}; three times it must divide {width}, as in qkv")
    return batch, a.numHeads, tokens, width // (3 * a.numHeads)


@op(
    "aclnnTransformBiasRescaleQkv",
    "aclnn_transform_bias_rescale_qkv.h",
    Input("qkv", FLOATS, ranks=[3]),
    Input("qkvBias", FLOATS, shape=lambda a: a.qkv.shape[2:]),
    Value("numHeads"),
    *(Output(name, FLOATS, const=True, shape=_heads_shape) for name in _OUTPUTS),
    rules=[same_dtype("qkv", "qkvBias", *_OUTPUTS), not_empty("qkvBias")],
    products=SINCE_A2,
)
def transform_bias_rescale_qkv(qkv: Array, bias: Array, heads: int) -> tuple[Array, Array, Array]:
    """Adds a bias, splits into heads, and divides the queries by the root of the head size."""
    q, k, v = (qkv + bias).reshape(*qkv.shape[:2], 3, heads, -1).transpose(2, 0, 3, 1, 4)
    return q / math.sqrt(q.shape[-1]), k, v
