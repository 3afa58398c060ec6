import numpy as np
import pytest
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


@pytest.mark.parametrize(
    ("soc", "count", "width", "is_ordered", "is_reported"),
    [
        ("A2", 4065, 2, True, True),
        ("A2", 4064, 2, True, False),
        ("A2", 4065, 1, True, False),
        ("A2", 4065, 2, False, False),
        ("A2", 200_000, 2, False, True),
        ("950", 4065, 2, True, False),
    ],
)
def test_coalescing_many_rows_is_reported_on_the_a2(soc, count, width, is_ordered, is_reported):
    acl, zeros = Acl(soc=soc), np.zeros((count, 1), np.int32)
    acl.ok("aclrtSetSysParamOpt", 0, is_ordered)
    given = np.int32([1]), zeros.ravel(), zeros, np.ones((count, width), "f4"), zeros[:1]
    sums, address = acl.tensor(np.zeros((1, width), "f4"))
    assert acl.run("aclnnCoalesceSparse", *(acl.tensor(each)[0] for each in given), sums) == 0
    assert acl.download(address, width, "f4").tolist() == [count] * width
    assert acl.rules == ["operator.unspecified"] * is_reported
