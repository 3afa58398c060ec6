"""Splits a fused projection into queries, keys and values."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, op

_OUTPUTS = ("qOut", "kOut", "vOut")


def _heads_fit(*outputs: TensorInfo, qkv: TensorInfo, numHeads: int) -> None:
    batch, tokens, width = qkv.shape
    if numHeads < 1 or width % (3 * numHeads):
        raise kit.tiling_error(
            f"numHeads is {numHeads}; three times it must divide {width}, as in qkv"
        )
    for each in outputs:
        kit.require_room(each, (batch, numHeads, tokens, width // (3 * numHeads)))


@op(
    "aclnnTransformBiasRescaleQkv",
    "aclnn_transform_bias_rescale_qkv.h",
    Input("qkv", kit.FLOATS, ranks=[3]),
    Input("qkvBias", kit.FLOATS, shape=lambda qkv: qkv.shape[2:]),
    kit.Value("numHeads"),
    *(Output(name, kit.FLOATS, const=True, spare=True) for name in _OUTPUTS),
    checks=[
        kit.same_dtype("qkv", "qkvBias", *_OUTPUTS),
        kit.done_if_all_empty(*_OUTPUTS),
        kit.not_empty("qkvBias"),
        kit.given(_heads_fit, *_OUTPUTS),
        kit.done_if_empty("qkv"),
    ],
    products=kit.SINCE_A2,
)
def transform_bias_rescale_qkv(
    qkv: Array, qkvBias: Array, numHeads: int
) -> tuple[Array, Array, Array]:
    """Adds a bias, splits into heads, and divides the queries by the root of the head size."""
    q, k, v = (qkv + qkvBias).reshape(*qkv.shape[:2], 3, numHeads, -1).transpose(2, 0, 3, 1, 4)
    return q / math.sqrt(q.shape[-1]), k, v
