"""Conversions, narrow floats and warnings of the operators that move or create elements."""

import numpy as np
import pytest
from support.library import Acl, int64s

UNSPECIFIED = ["operator.unspecified"]
EXTREMES = np.float32([np.nan, np.inf, -2.5])
TRUNCATED = [0, 2**31 - 1, -2]


def ints(acl, *values):
    return acl.aclCreateIntArray(int64s(values), len(values))


def coded(acl, data, shape, dtype):
    address = acl.upload(np.uint8(data))
    return acl.describe(address, shape, dtype), address


@pytest.mark.parametrize("name", ["aclnnDiag", "aclnnDiagFlat"])
@pytest.mark.parametrize(
    ("soc", "size", "diagonal", "rules"),
    [("310P", 7, 2, UNSPECIFIED), ("310P", 8, 2, []), ("310P", 7, 1, []), ("A2", 7, 2, [])],
)
def test_a_short_diagonal_far_above_the_main_one(name, soc, size, diagonal, rules):
    acl, x = Acl(soc=soc), np.ones(size, "f4")
    expected = np.float32(np.eye(size + diagonal, k=diagonal))
    out, address = acl.tensor(np.full_like(expected, -1))
    assert acl.run(name, acl.tensor(x)[0], diagonal, out) == 0
    np.testing.assert_array_equal(acl.download(address, expected.shape, "f4"), expected)
    assert acl.rules == rules


def test_split_converts_as_a_cast_does():
    acl = Acl()
    out, address = acl.tensor(np.ones(3, np.int32))
    assert acl.run("aclnnSplitTensor", acl.tensor(EXTREMES)[0], 3, 0, acl.tensor_list([out])) == 0
    assert acl.download(address, 3, np.int32).tolist() == TRUNCATED


def test_diag_flat_converts_as_a_cast_does():
    acl = Acl(soc="A2")
    out, address = acl.tensor(np.ones((3, 3), np.int32))
    assert acl.run("aclnnDiagFlat", acl.tensor(EXTREMES)[0], 0, out) == 0
    np.testing.assert_array_equal(acl.download(address, (3, 3), np.int32), np.diag(TRUNCATED))


def test_a_fill_converts_its_tensor_as_a_cast_does():
    acl = Acl()
    out, address = acl.tensor(np.ones(2, np.int32))
    for value, expected in zip(EXTREMES, TRUNCATED, strict=True):
        assert acl.run("aclnnInplaceFillTensor", out, acl.tensor(value)[0]) == 0
        assert acl.download(address, 2, np.int32).tolist() == [expected] * 2


def test_hifloat8_converts_in_a_fill_and_in_cat():
    acl = Acl()
    one_and_a_half = coded(acl, [0x0C], (1,), "HIFLOAT8")[0]
    out, address = acl.tensor(np.zeros(2, np.float32))
    assert acl.run("aclnnInplaceFillTensor", out, one_and_a_half) == 0
    assert acl.download(address, 2, np.float32).tolist() == [1.5, 1.5]
    parts = acl.tensor_list([acl.tensor(np.float32([7]))[0], one_and_a_half])
    assert acl.run("aclnnCat", parts, 0, out) == 0
    assert acl.download(address, 2, np.float32).tolist() == [7, 1.5]


def test_cat_does_not_promote_the_only_tensor_that_has_elements():
    acl = Acl()
    parts = [acl.tensor(each)[0] for each in (np.int32([[2049]]), np.zeros((0, 1), np.float16))]
    out, address = acl.tensor(np.zeros((1, 1), np.float32))
    assert acl.run("aclnnCat", acl.tensor_list(parts), 0, out) == 0
    assert acl.download(address, 1, np.float32) == 2049


@pytest.mark.parametrize("dtype", ["FLOAT4_E2M1", "FLOAT4_E1M2"])
def test_four_bit_floats_are_joined_and_padded_as_bytes(dtype):
    acl = Acl()
    data = np.arange(256, dtype=np.uint8).reshape(2, 128)
    left, right = (coded(acl, each, (2, 256), dtype)[0] for each in (data, data[::-1]))
    out, address = coded(acl, np.ones((2, 256)), (2, 512), dtype)
    assert acl.run("aclnnCat", acl.tensor_list([left, right]), 1, out) == 0
    joined = np.hstack([data, data[::-1]])
    np.testing.assert_array_equal(acl.download(address, (2, 256), np.uint8), joined)
    assert acl.run("aclnnConstantPadNd", left, ints(acl, 2, 254), acl.scalar(0.0), out) == 0
    padded = np.pad(data, ((0, 0), (1, 127)))
    np.testing.assert_array_equal(acl.download(address, (2, 256), np.uint8), padded)


@pytest.mark.parametrize(("soc", "rules"), [("A2", UNSPECIFIED), ("950", [])])
def test_only_the_950_writes_a_strided_identity(soc, rules):
    acl = Acl(soc=soc)
    out = acl.describe(acl.malloc(32), (2, 2), "FLOAT", strides=(4, 2), storage=(8,))
    assert acl.run("aclnnEye", 2, 2, out) == 0
    assert acl.rules == rules


def test_confusion_transpose_cannot_write_a_strided_output():
    acl = Acl()
    x = acl.tensor(np.ones((2, 2), np.float32))[0]
    out = acl.describe(acl.malloc(32), (2, 2), "FLOAT", strides=(4, 2), storage=(8,))
    assert acl.run("aclnnConfusionTranspose", x, ints(acl, 1, 0), ints(acl, 2, 2), True, out) == 0
    assert acl.rules == UNSPECIFIED


@pytest.mark.parametrize(
    ("end", "strides", "shape", "rules"),
    [
        ((4, 2), (1, 2), (1, 0), UNSPECIFIED),
        ((4, 4), (1, -2), (1, 0), UNSPECIFIED),
        ((4, 1), (1, 2), (1, 0), []),
        ((4, 3), (1, 2), (1, 0), []),
        ((3, 2), (1, 2), (0, 0), []),
    ],
)
def test_a_card_takes_an_element_for_some_empty_slices(end, strides, shape, rules):
    acl = Acl(soc="950")
    x, out = (acl.tensor(np.ones(each, "f4"))[0] for each in ((5, 5), shape))
    ranges = ints(acl, 3, 3), ints(acl, *end), ints(acl, *strides)
    assert acl.run("aclnnStridedSlice", x, *ranges, 0, 0, 0, 0, 0, out) == 0
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("rest", "count", "size", "total"),
    [
        ((), 3, 73, 2050),
        ((1,), 3, 72, 2050),
        ((1,), 3, 73, 2048),
        ((1, 1), 3, 3, 2048),
        ((1, 1), 3, 4, 2048),
    ],
)
def test_the_ai_cpu_rounds_after_each_window(rest, count, size, total):
    """Three windows cover place 2; in FLOAT16, 2048 + 1 is 2048."""
    acl, sizes = Acl(), (size + count - 1, *rest)
    grad = np.ones((count, *rest, size), np.float16)
    grad[0] = 2048
    out, address = acl.tensor(np.zeros(sizes, np.float16))
    assert acl.run("aclnnUnfoldGrad", acl.tensor(grad)[0], ints(acl, *sizes), 0, size, 1, out) == 0
    assert acl.download(address, sizes[0], np.float16)[2] == total


def test_unfold_grad_reads_its_leading_dimensions_as_one():
    acl, grad = Acl(), np.arange(24, dtype="f4").reshape(6, 1, 2, 2)
    out, address = acl.tensor(np.zeros((2, 3, 4), "f4"))
    assert acl.run("aclnnUnfoldGrad", acl.tensor(grad)[0], ints(acl, 2, 3, 4), 2, 2, 2, out) == 0
    assert acl.download(address, 24, "f4").tolist() == list(range(24))


@pytest.mark.parametrize("mode", ["Reflection", "Replication"])
@pytest.mark.parametrize(
    ("soc", "dtype", "left", "rules"),
    [("A2", "f", -1, UNSPECIFIED), ("A2", "f", 1, []), ("A2", "d", -1, []), ("950", "f", -1, [])],
)
def test_the_a2_cannot_crop_in_a_3d_gradient(mode, soc, dtype, left, rules):
    acl = Acl(soc=soc)
    grad, x, out = (acl.tensor(np.ones((1, 1, 1, size), dtype))[0] for size in (4 + left, 4, 4))
    padding = ints(acl, left, 0, 0, 0, 0, 0)
    assert acl.run(f"aclnn{mode}Pad3dBackward", grad, x, padding, out) == 0
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("dtype", "step", "size", "written"),
    [
        (np.float32, np.float32(0.1), 11, 10),  # in DOUBLE, this step is above a tenth
        (np.float32, np.float64(0.1), 11, 11),
        (np.float16, np.float32(0.1), 11, 11),
        (np.float16, np.float32(0.1), 10, 10),
    ],
)
def test_a_closed_range_is_counted_in_double_except_for_halves(dtype, step, size, written):
    acl = Acl()
    out, address = acl.tensor(np.full(size, -1, dtype))
    assert acl.run("aclnnRange", acl.scalar(0), acl.scalar(1), acl.scalar(step), out) == 0
    assert acl.rules == UNSPECIFIED * (written < size)
    assert (acl.download(address, size, dtype) >= 0).sum() == written
