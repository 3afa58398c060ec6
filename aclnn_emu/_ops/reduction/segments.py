"""The decay matrix of a state-space model: exp(x[j + 1] + ... + x[i]) at [i, j], for j <= i."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op


def _check(vectors: TensorInfo, *matrices: TensorInfo) -> None:
    """The vendor looks for an empty input first, so the declarations leave all this open."""
    for each in (vectors, *matrices):
        kit.require_dtype(each.name, each.dtype, kit.FLOATS, "")
        if each.format != kit.ND:
            raise invalid(f"{each.name} has format {each.format_name}; allowed: ND")
    if vectors.rank not in (3, 4):
        raise invalid(f"{vectors.name} is {vectors}; allowed ranks: 3, 4")
    kit.require_same_dtype(vectors, matrices[0])
    for each in matrices:
        kit.require_shape(each, vectors.shape + vectors.shape[-1:])


@op(
    "aclnnExpSegsum",
    "aclnn_segsum.h",
    Input("self"),
    Output("out"),
    skips_if_empty="self",
    checks=[kit.given(_check, "self", "out")],
    products=kit.SINCE_A2,
)
def exp_segment_sums(self: Array) -> Array:
    """The exponential of the sum of each segment of the last axis, as a lower triangle."""
    terms = np.where(np.tri(self.shape[-1], k=-1, dtype=bool), self[..., None], 0)
    result: Array = np.tril(np.exp(np.cumsum(terms, -2)))
    return result


@op(
    "aclnnExpSegsumBackward",
    "aclnn_exp_segsum_backward.h",
    Input("gradOutput", alias="grad"),
    Input("gradSelf", alias="output"),
    Output("gradInput"),
    skips_if_empty="grad output gradInput",
    checks=[
        kit.given(_check, "gradInput", "grad", "output"),
        lambda grad, output: kit.require_result_dtype(output, grad.dtype),
    ],
    products=kit.A2_AND_A3,
)
def exp_segment_sums_backward(grad: Array, output: Array) -> Array:
    """Gradient of aclnnExpSegsum, whose output is gradSelf."""
    from_below = np.flip(np.cumsum(np.flip(grad * output, -2), -2), -2)
    result: Array = np.tril(from_below, -1).sum(-1)
    return result
