"""Random numbers, from a seed and an offset."""

from typing import Any

from aclnn_emu._base.dtypes import DType
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import form
from aclnn_emu._graph.values import Value
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._ops.random.masks import mask_bytes


def _dropout(g: Lowering, x: Value, p: Value, seed: Value, offset: tuple[int, ...]) -> Any:
    if len(offset) != 2:
        raise invalid(f"offset is {list(offset)}; it needs 2 values, of which the second counts")
    outputs = [x, ((mask_bytes(x.array.size),), DType.UINT8)]
    return g.DropoutV3(x, None, p.number("p"), seed.integer("seed"), offset[1], outputs=outputs)


form("DropOutV3", "x ~noise_shape? p seed offset[] >y >mask", "DropoutV3", _dropout)
form(
    "SimThreadExponential",
    "self >self count:Int lambd=1.0 seed:Int offset:Int",
    "SimThreadExponential",
    lambda g, x, *how: g.SimThreadExponential(*how, outputs=[x]),
)
