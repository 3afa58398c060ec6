"""What a comparison with PyTorch cannot show: findings, statuses, and bytes left alone."""

import numpy as np
import pytest
from support.library import Acl, int64s

from aclnn_emu._base.dtypes import DType

UNSPECIFIED = ["operator.unspecified"]


def floats(*values):
    return np.array(values, np.float32)


def run_into(acl, name, *arguments, out):
    """The operator's only output comes last, and starts as `out`."""
    handle, address = acl.tensor(out)
    arguments = [acl.tensor(each)[0] if type(each) is np.ndarray else each for each in arguments]
    assert acl.run(name, *arguments, handle) == 0
    return acl.download(address, out.shape, out.dtype)


def axes(acl, *values):
    return acl.aclCreateIntArray(int64s(values), len(values))


@pytest.mark.parametrize(
    ("name", "inputs"),
    [("aclnnInplaceZero", []), ("aclnnInplaceOne", []), ("aclnnInplaceFillScalar", [2.0])],
)
def test_a_fill_does_not_read_the_memory_that_it_initialises(name, inputs):
    acl = Acl()
    address = acl.malloc(16)
    assert acl.run(name, acl.describe(address, [4], "FLOAT"), *map(acl.scalar, inputs)) == 0
    assert len(set(acl.download(address, 4, np.float32))) == 1
    assert acl.rules == []


@pytest.mark.parametrize("is_in_place", [False, True])
@pytest.mark.parametrize(("beta", "rules"), [(0.0, []), (1.0, ["memory.uninitialized"])])
def test_addr_reads_self_unless_beta_is_zero(is_in_place, beta, rules):
    acl = Acl()
    fresh, out = (acl.malloc(16) for _ in range(2))
    vector = acl.tensor(floats(1, 2))[0]
    arguments = [acl.describe(fresh, [2, 2], "FLOAT"), vector, vector, acl.scalar(beta), None]
    if is_in_place:
        acl.run("aclnnInplaceAddr", *arguments)
    else:
        acl.run("aclnnAddr", *arguments, acl.describe(out, [2, 2], "FLOAT"))
    acl.download(fresh if is_in_place else out, 4, np.float32)
    assert acl.rules == rules


def test_zero_takes_the_8_bit_and_the_4_bit_floats():
    acl = Acl(soc="950")
    handle, address = acl.tensor(np.full(4, 7, np.uint8), "HIFLOAT8")
    assert acl.run("aclnnInplaceZero", handle) == 0
    assert acl.download(address, 4, np.uint8).tolist() == [0] * 4
    _, address = acl.tensor(np.full(4, 0x77, np.uint8))
    assert acl.run("aclnnInplaceZero", acl.describe(address, [4], "FLOAT4_E2M1")) == 0
    assert acl.download(address, 4, np.uint8).tolist() == [0, 0, 0x77, 0x77]


@pytest.mark.parametrize(("size", "expected"), [(2, [0, 1]), (5, [0, 1, 2, 9, 9])])
def test_a_range_of_another_length_than_its_output_is_reported(size, expected):
    acl = Acl()
    out = np.full(size, 9, np.float32)
    assert run_into(acl, "aclnnArange", *map(acl.scalar, (0, 3, 1)), out=out).tolist() == expected
    assert acl.rules == UNSPECIFIED


@pytest.mark.parametrize("size", [100, 101])
def test_a_range_may_be_counted_in_either_precision(size):
    acl = Acl()
    out = run_into(
        acl, "aclnnArange", *map(acl.scalar, floats(0, 1, 0.01)), out=np.zeros(size, "f")
    )
    assert out[-1] == pytest.approx((size - 1) / 100)
    assert acl.rules == []


def test_the_maximum_of_nothing_is_reported_and_not_written():
    acl = Acl()
    assert run_into(acl, "aclnnMax", floats(), out=floats(9)).tolist() == [9]
    assert acl.rules == UNSPECIFIED


@pytest.mark.parametrize(
    ("shape", "dims", "status"),
    [([2, 3], [2], 161002), ([2, 3], [0, 2], 161001), ([2, 0], [1], 161002), ([2, 0], [-1], 0)],
)
def test_aminmax_checks_its_axes_as_the_vendor_does(shape, dims, status):
    acl = Acl()
    x, low, high = (acl.describe(None, each, "FLOAT") for each in (shape, [2], [2]))
    assert acl.prepare("aclnnAminmax", x, axes(acl, *dims), False, low, high)[0] == status


def test_a_long_sum_down_columns_does_not_drift():
    acl = Acl()
    tenths = np.full((200_000, 2), 0.1, np.float32)
    sums = run_into(
        acl, "aclnnReduceSum", tenths, axes(acl, 0), False, DType.FLOAT, out=floats(0, 0)
    )
    assert sums.tolist() == pytest.approx([20_000] * 2, rel=1e-6)


@pytest.mark.parametrize(
    ("soc", "shape", "first", "sums", "rules"),
    [
        ("950", (2, 1), np.nan, [0, 2], UNSPECIFIED),
        ("950", (2, 1), 1, [1, 2], []),
        ("950", (1, 2), np.nan, [2], []),
        ("A2", (2, 1), np.nan, [0, 2], []),
        (None, (2, 1), np.nan, [0, 2], []),
    ],
)
def test_nansum_reports_a_nan_that_the_950_only_copies(soc, shape, first, sums, rules):
    acl = Acl(soc=soc) if soc else Acl()
    arguments = floats(first, 2).reshape(shape), axes(acl, 1), False, DType.FLOAT
    out = run_into(acl, "aclnnReduceNansum", *arguments, out=np.full(len(sums), 9, np.float32))
    assert out.tolist() == sums
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "count", "rules"),
    [("950", 2**24 + 1, UNSPECIFIED), ("950", 2**24, []), ("A2", 2**24 + 1, [])],
)
def test_bincount_reports_a_count_beyond_the_floats_of_the_950(soc, count, rules):
    acl = Acl(soc=soc)
    out = run_into(acl, "aclnnBincount", np.zeros(count, np.int8), None, 0, out=np.array([9, 9]))
    assert out.tolist() == [count, 0]
    assert acl.rules == rules


@pytest.mark.parametrize("value", [-1, 3])
def test_bincount_reports_a_value_without_a_bin(value):
    acl = Acl()
    values, out = acl.tensor(np.array([0, value]))[0], acl.tensor(np.zeros(3, np.int64))[0]
    assert acl.run("aclnnBincount", values, None, 0, out) != 0
    assert "index.out-of-range" in acl.rules


def test_a_sorter_out_of_range_is_reported():
    acl = Acl()
    sequence, values, sorter, out = (
        acl.tensor(each)[0] for each in (floats(1, 2), floats(1), np.array([0, 2]), np.array([0]))
    )
    assert acl.run("aclnnSearchSorted", sequence, values, False, False, sorter, out) != 0
    assert "index.out-of-range" in acl.rules


def test_a_searched_scalar_takes_the_dtype_of_the_sequence_and_fills_one_element():
    acl = Acl(soc="A2")
    arguments = np.array([1, 2, 3]), acl.scalar(2.5), False, False, None
    assert run_into(acl, "aclnnSearchSorteds", *arguments, out=np.array([9, 9])).tolist() == [1, 9]


def test_a_histogram_over_an_infinite_range_is_reported():
    acl = Acl()
    run_into(
        acl, "aclnnHistc", floats(1, np.inf), 2, acl.scalar(0), acl.scalar(0), out=floats(0, 0)
    )
    assert acl.rules == UNSPECIFIED


def test_one_singular_matrix_is_reported_and_spoils_only_itself():
    acl = Acl(soc="A2")
    matrices = floats(4, 0, 4).reshape(3, 1, 1)
    out = run_into(acl, "aclnnInverse", matrices, out=np.zeros_like(matrices))
    np.testing.assert_array_equal(out.ravel(), [0.25, np.nan, 0.25])
    assert acl.rules == UNSPECIFIED


def test_the_singular_values_of_an_infinite_matrix_are_nan():
    acl = Acl()
    matrices = floats(np.inf, 1, 2, 3, 3, 0, 0, 2).reshape(2, 2, 2)
    (x, _), (sigma, address), (u, _), (v, _) = map(
        acl.tensor, [matrices, matrices[0], *[matrices] * 2]
    )
    assert acl.run("aclnnSvd", x, True, True, sigma, u, v) == 0
    np.testing.assert_array_equal(acl.download(address, 4, np.float32), [np.nan, np.nan, 3, 2])


@pytest.mark.parametrize(
    ("soc", "values", "room", "rules"),
    [
        ("A2", [0.0, -0.0], 2, UNSPECIFIED),
        ("950", [0.0, -0.0], 2, []),
        ("A2", [1, 1, 2], 2, []),
        ("A2", [1, 2, 3], 2, ["memory.out-of-bounds"]),
    ],
)
def test_unique_reports_signed_zeros_and_too_little_room(soc, values, room, rules):
    acl = Acl(soc=soc)
    x, out, inverse = (
        acl.tensor(each)[0] for each in (floats(*values), np.zeros(room, "f"), np.array([0]))
    )
    _, size, executor = acl.prepare("aclnnUnique", x, True, False, out, inverse)
    acl.aclnnUnique(acl.malloc(size), size, executor, None)
    assert [rule for rule in acl.rules if rule != "call.failed"] == rules


@pytest.mark.parametrize(("shape", "status"), [([], 0), ([1, 1], 0), ([2], 161002)])
def test_any_shape_of_one_element_takes_a_full_reduction(shape, status):
    acl = Acl()
    x, out = acl.describe(None, [3, 4], "FLOAT"), acl.describe(None, shape, "FLOAT")
    assert acl.prepare("aclnnReduceSum", x, axes(acl, 0, 1), False, DType.FLOAT, out)[0] == status
