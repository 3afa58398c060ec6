"""Weights in FRACTAL_NZ that a card casts or copies as if they were rows, and then misreads."""

import numpy as np
import pytest
from support.draws import small_numbers
from support.library import Acl, int64s

FRACTAL_NZ = 29
NAMES = {"f4": "FLOAT", "f2": "FLOAT16"}


def tiled(acl, weight, width=16, *, is_transposed=False):
    stored = weight.mT if is_transposed else weight
    *batch, rows, columns = stored.shape
    strips = stored.reshape(*batch, rows, columns // width, width).swapaxes(-2, -3)
    storage = (*batch, columns // width, rows // 16, 16, width)
    strides = (rows * columns, 1, columns) if is_transposed else None
    address, dtype = acl.upload(np.ascontiguousarray(strips)), NAMES[weight.dtype.str[1:]]
    return acl.describe(address, weight.shape, dtype, strides, 0, storage, FRACTAL_NZ)


def check(acl, operator, before, expected, after=()):
    out, address = acl.tensor(np.zeros_like(expected))
    assert acl.run(operator, *before, out, *after) == 0
    assert np.array_equal(acl.download(address, expected.shape, expected.dtype), expected)


@pytest.mark.parametrize(
    "operator", ["aclnnMatmulWeightNz", "aclnnMatmul", "aclnnMm", "aclnnAddmm", "aclnnBatchMatMul"]
)
@pytest.mark.parametrize(
    ("left_type", "right_type", "width", "mode", "is_reported"),
    [
        ("f4", "f2", 16, 0, True),
        ("f4", "f2", 16, 2, False),
        ("f4", "f4", 8, 2, True),
        ("f4", "f4", 16, 2, False),
        ("f2", "f4", 8, 0, False),
    ],
)
def test_a_cast_that_needs_other_tiles(operator, left_type, right_type, width, mode, is_reported):
    soc, batch = "A2", (2,) * (operator == "aclnnBatchMatMul")
    if batch and mode == 0:  # a FLOAT kernel exists only for one matrix, on the 950
        soc, batch = "950", (1,)
    acl = Acl(soc=soc)
    left = small_numbers(*batch, 3, 16, dtype=left_type)
    right = small_numbers(*batch, 16, 32, dtype=right_type)
    arguments = acl.tensor(left)[0], tiled(acl, right, width)
    if operator == "aclnnAddmm":
        arguments = acl.tensor(np.zeros(32, "f4"))[0], *arguments, acl.scalar(1.0), acl.scalar(1.0)
    check(acl, operator, arguments, (left @ right).astype(left_type), [mode])
    assert acl.rules == ["operator.unspecified"] * is_reported


@pytest.mark.parametrize("soc", ["A2", "950"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_transposed_view_in_a_permuted_product(soc, is_transposed):
    acl = Acl(soc=soc)
    x1, x2 = small_numbers(3, 2, 16, dtype="f2"), small_numbers(2, 16, 32, dtype="f2")
    orders = [acl.aclCreateIntArray(int64s(each), 3) for each in ((1, 0, 2), (0, 1, 2), (1, 0, 2))]
    operands = acl.tensor(x1)[0], tiled(acl, x2, is_transposed=is_transposed)
    expected = np.ascontiguousarray(np.einsum("mbk,bkn->mbn", x1, x2))
    arguments = *operands, None, None, *orders, 0, 1
    check(acl, "aclnnTransposeBatchMatMulWeightNz", arguments, expected)
    assert acl.rules == ["operator.unspecified"] * is_transposed
