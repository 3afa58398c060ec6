"""Indexing in the manner of TensorFlow and ONNX, against PyTorch's subscripts and scatters."""

import numpy as np
import torch
from support.differential import T, differential, oracle
from support.library import int64s
from support.low_bits import Tensor, call

from aclnn_emu._base.dtypes import DType


def positions(values, dtype="INT64"):
    return T(values=values, dtype=dtype)


def gather_batches(x, dim, index, batches, mode):
    if batches:
        pairs, dim = zip(x, index, strict=True), dim % x.ndim - 1
        return torch.stack([gather_batches(part, dim, at, batches - 1, mode) for part, at in pairs])
    return x[(slice(None),) * (dim % x.ndim) + (index.long(),)]


def add_slices(x, index, updates):
    is_plain = updates.ndim == index.ndim + x.ndim - 1
    return x.index_put((index,) if is_plain else index.unbind(-1), updates, accumulate=True)


def reduce_slices(function):
    def reference(x, index, updates, _):
        x = x.clone()
        for at, update in zip(index.flatten(), updates.reshape(-1, *x.shape[1:]), strict=True):
            x[at] = function(x[at], update)
        return x

    return reference


def divide(a, b):
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def assign(x, value, key):
    x = x.clone()
    x[key] = value
    return x


def expand_tables(permute, sources, targets, size):
    return torch.cat(
        [torch.arange(n) + sources[at] for at, n in zip(permute, targets.diff(), strict=False)]
    )


def subscript(expected, begin, end, strides, *masks):
    return oracle(
        "aclnnStridedSlice",
        expected,
        (T(3, 4, 5), begin, end, strides, *masks),
        dtypes="BF16 INT64",
    )


ROWS = positions([[[2, 0]], [[1, 3]], [[0, 0]]])
REPEATED = (
    T(4, 2, low=-90, high=90),
    positions([[3, 0], [3, 1]], "INT32"),
    T(2, 2, 2, low=1, high=4),
    False,
)
SINGLE = T(5), positions([4, 4, 2]), T(3, low=1, high=4), True

test_against_pytorch = differential(
    oracle(
        "aclnnGatherNd",
        lambda x, index, wraps: x[index.long().unbind(-1)],
        (T(3, 4, 2), ROWS, False),
        (T(3, 4), positions([-1, -3], "INT32"), True),
        dtypes="BF16 FLOAT INT8 BOOL",
    ),
    oracle(
        "aclnnGatherV3",
        gather_batches,
        (T(2, 3, 4, 2), -2, T(2, 2, 3, dtype="INT64", low=0, high=4), 1, 1),
        (T(2, 3, 4), 2, T(2, 3, dtype="INT32", low=0, high=4), 2, 0),
        (T(4, 3), 0, positions([[3, 0], [1, 1]]), 0, 1),
        (T(4, 3), 1, positions(2), 0, 1),
        dtypes="BF16 COMPLEX64",
    ),
    oracle(
        "aclnnScatterNd",
        lambda x, index, updates: x.index_put(index.unbind(-1), updates),
        (T(3, 4, 2), ROWS, T(3, 1, 2)),
        (T(3, 4), ROWS, T(3, 1)),
    ),
    oracle(
        "aclnnTfScatterAdd",
        add_slices,
        REPEATED[:3],
        (T(3, 4, 2), positions([[2, 1], [0, 3], [2, 1]]), T(3, 2)),
    ),
    oracle("aclnnScatterMax", reduce_slices(torch.maximum), REPEATED, SINGLE),
    oracle("aclnnScatterMin", reduce_slices(torch.minimum), REPEATED, SINGLE),
    oracle("aclnnScatterMul", reduce_slices(torch.mul), REPEATED, SINGLE),
    oracle("aclnnScatterDiv", reduce_slices(divide), REPEATED, SINGLE),
    oracle(
        "aclnnExpandIntoJaggedPermute",
        expand_tables,
        (*(positions(each, "INT32") for each in ([2, 0, 1], [0, 3, 4, 6], [0, 2, 5, 6])), 6),
        (*(positions(each, "INT32") for each in ([1, 0], [0, 3, 4, 6], [0, 1, 4, 0])), 4),
    ),
    subscript(lambda x, *_: x[1:, -3:99:2], [1, -3], [0, 99], [1, 2], 0, 1, 0, 0, 0),
    subscript(lambda x, *_: x[None, ..., -2], [0, 0, -2], [0, 0, 0], [1, 1, 1], 0, 0, 2, 1, 4),
    subscript(lambda x, *_: x[1:].flip(0)[:, 2], [0, 2], [0, 3], [-1, 1], 1, 0, 0, 0, 2),
    oracle(
        "aclnnStridedSliceAssignV2",
        lambda x, value, *_: assign(x, value, (slice(1, 4, 2), slice(None), slice(1, 4))),
        (T(4, 2, 5), T(2, 2, 3), [-4, 1], [-1, 9], [1, 2], [-1, 0]),
        (T(4, 2, 5), T(2, 2, 3), [1, 0, 1], [4, 2, 4], [2, 1, 1], None),
        dtypes="BF16 DOUBLE INT8",
        soc="A2",
    ),
    oracle(
        "aclnnStridedSliceAssignV2",
        lambda x, value, *_: assign(x, value.flip(0), slice(1, 4, 2)),
        (T(5, 3), T(2, 3), [3, 0], [-9, 3], [-2, 1], None),
        dtypes="FLOAT",
        soc="A2",
    ),
    oracle(
        "aclnnStridedSliceAssignV2",
        lambda x, value, *_: assign(x, value, slice(2, 3)),
        (T(5, 3), T(1, 3), [2, 0], [3, 3], [0, 1], None),
        dtypes="FLOAT",
        soc="A2",
    ),
    oracle(
        "aclnnConfusionTranspose",
        lambda x, perm, shape, first: (
            x.permute(perm).reshape(shape) if first else x.reshape(shape).permute(perm)
        ),
        (T(2, 3, 4), [2, 0, 1], [8, 3], True),
        (T(6, 4), [1, 2, 0], [2, 3, 4], False),
        warns=("operator.unspecified",),  # of a strided out
        dtypes="BF16 INT64",
    ),
)


def test_only_the_named_slices_count_as_written_and_as_read(acl):
    table, row = (
        acl.describe(acl.malloc(24), (3, 2), DType.FLOAT),
        acl.tensor(np.ones((1, 2), "f4"))[0],
    )
    ranges = [acl.aclCreateIntArray(int64s(each), 2) for each in ([1, 0], [2, 2], [1, 1])]
    assert acl.run("aclnnStridedSliceAssignV2", table, row, *ranges, None) == 0
    for at, found in ((1, []), (2, ["memory.uninitialized"])):
        assert acl.run("aclnnGatherNd", table, acl.tensor(np.int32([[at]]))[0], False, row) == 0
        assert [each["rule"] for each in acl.findings] == found


def test_tables_are_expanded_from_the_first_offset_on():
    inputs = (Tensor("INT32", each) for each in ([1, 0], [0, 2, 3], [2, 3, 5]))
    out = Tensor("INT32", [9] * 6)
    call("aclnnExpandIntoJaggedPermute", *inputs, 6, out, soc="A2")
    assert out.values.tolist() == [9, 9, 2, 0, 1, 9]
