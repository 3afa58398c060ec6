import numpy as np
import torch
from support.differential import T, differential, oracle
from support.library import Acl

from aclnn_emu._base.dtypes import DType

COORDINATES = [[2, 1], [0, 3], [2, 1], [1, 0], [0, 3]]
PLACES = [2, 0, 2, 1, 0]


def coalesced(count, places, indices, values, zeros):
    shape = (3, 4, *values.shape[1:])
    merged = torch.sparse_coo_tensor(indices.T, values, shape, check_invariants=True).coalesce()
    return merged.indices().T.to(indices.dtype), merged.values()


def entries(dtype, *dense):
    indices = (T(values=each, dtype=dtype) for each in ([3], PLACES, COORDINATES))
    return *indices, T(5, *dense), T(values=np.zeros((3, *dense)))


test_against_pytorch = differential(
    oracle(
        "aclnnMaskedScale",
        lambda x, mask, scale: x * mask * scale,
        *((T(3, 4), T(3, 4, dtype=each), 1.25) for each in ("UINT8", "INT8", "FLOAT16", "FLOAT")),
        (T(edges=0), T(edges=1, dtype="FLOAT"), -2.0),
    ),
    oracle("aclnnCoalesceSparse", coalesced, entries("INT32"), entries("INT64", 2, 3), slack=2),
)


def test_coalescing_touches_only_the_rows_that_are_named():
    acl = Acl(soc="A2", checks="all")
    inputs = np.int32([1]), np.int32([0, 0]), np.int32([[7], [7]]), np.float32([1, 2])
    indices, values, zero = acl.malloc(8), acl.malloc(8), np.float32([0])
    acl.ok("aclrtMemcpy", values, 8, zero.ctypes.data, 4, 1)
    outputs = acl.describe(indices, (2, 1), DType.INT32), acl.describe(values, (2,), DType.FLOAT)
    assert acl.run("aclnnCoalesceSparse", *(acl.tensor(each)[0] for each in inputs), *outputs) == 0
    assert acl.download(values, (1,), "f4").tolist() == [3]
    assert acl.findings == []
