"""Compresses a 4:2 sparse weight on the host."""

import struct

from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACLNN
from aclnn_emu._capi.arguments import put, read, require
from aclnn_emu._capi.host_arrays import hand_over
from aclnn_emu._capi.registry import api
from aclnn_emu._nn.descriptors import IntArray
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._runtime.calls import Call

_MOST_ELEMENTS = 1 << 32


@api(ACLNN)
def aclnnTransSparse4to2Para(
    call: Call,
    weight: int,
    handle: int,
    values: int,
    value_sizes: int,
    value_rank: int,
    index: int,
    index_sizes: int,
    index_rank: int,
) -> None:
    # Few programs come here, and the others should not pay for these imports.
    import numpy as np

    from aclnn_emu._ops.matmul.sparse_weights import compressed, in_fours

    outputs = {
        "sparseWeight": (values, value_sizes, value_rank),
        "index": (index, index_sizes, index_rank),
    }
    require(Status.INNER_NULLPTR, shape=handle, weight=weight)
    for name, pointers in outputs.items():
        names = name, f"{name}Dims", f"{name}DimsNum"
        require(Status.INNER_NULLPTR, **dict(zip(names, pointers, strict=True)))
    shape = call.machine.handles.get(handle, IntArray, "shape").values
    if len(shape) != 2 or min(shape) < 1 or shape[0] * shape[1] > _MOST_ELEMENTS:
        raise invalid(f"shape is {list(shape)}; it must be [n, k], of 1 to 2^32 elements")
    matrix = np.frombuffer(read(call, "weight", weight, shape[0] * shape[1]), np.int8)
    fours = in_fours(matrix.reshape(shape))
    if (crowded := np.argwhere(np.count_nonzero(fours, -1) > 2)).size:
        row, column = crowded[0] * (1, 4)
        raise invalid(f"weight has more than two values among the four from [{row}, {column}]")
    results = compressed(fours)
    for (name, (data, sizes, rank)), result in zip(outputs.items(), results, strict=True):
        hand_over(call, name, data, result.tobytes())
        hand_over(call, f"{name}Dims", sizes, struct.pack("4q", *result.shape))
        put(call, f"{name}DimsNum", rank, "Q", result.ndim)
