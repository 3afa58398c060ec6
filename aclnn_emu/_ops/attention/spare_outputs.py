"""Outputs whose shape no tiling looks at. The kernel fills their first elements."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Shape, TensorInfo


def require_enough(out: TensorInfo, shape: Shape) -> None:
    if out.size < math.prod(shape):
        kit.require_shape(out, shape)
