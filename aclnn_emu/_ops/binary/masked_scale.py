"""The product that undoes a dropout whose mask has an element for each value.

torch_npu 2.13.0 passes a double for `scale`, so `torch._masked_scale` gets its low 32 bits.
"""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, op


@op(
    "aclnnMaskedScale",
    "aclnn_masked_scale.h",
    Input("self", kit.FLOATS),
    Input("mask", kit.dtypes("FLOAT FLOAT16 INT8 UINT8"), shape="self"),
    kit.Real("scale", "float"),
    Output("out", kit.FLOATS, shape="self"),
    checks=[
        kit.only_on("950", kit.NOT_ALLOWED),
        kit.same_dtype("self", "out"),
        kit.same_format("self", "out"),
    ],
    promotion=kit.in_float,
    masks="self",
    blockwise=True,
    products="950",
)
def masked_scale(self: Array, mask: Array, scale: float) -> Array:
    """self * mask * scale."""
    return np.asarray(self * mask * scale)
