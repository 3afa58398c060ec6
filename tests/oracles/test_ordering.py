import math

import numpy as np
import pytest
import torch
from support.differential import S, T, differential, oracle
from support.library import Acl

WIDE_UNSIGNED = "UINT16 UINT32 UINT64"
SORTS = [
    (tensor, dim, descending)
    for tensor, dim in [(T(3, 20), -1), (T(6, 2, 3), 0), (T(4, 20, edges=0), 1), (T(), 0)]
    for descending in (False, True)
]
SEQUENCE = T(6, values=[0, 1, 1, 2, 5, 7])
ROWS = T(2, 4, values=[0, 1, 1, 3, 2, 2, 4, 9])
SHUFFLED = T(2, 3, values=[5, 1, 3, 2, 4, 0])
SORTER = T(2, 3, values=[1, 2, 0, 2, 0, 1], dtype="INT64")
SEARCHES = [
    (SEQUENCE, T(3, 7, low=0, high=9), None),
    (SEQUENCE, T(4, 8, edges=0), None),
    (SEQUENCE, T(), None),
    (ROWS, T(2, 6, values=[0, 1, 2, 3, 4, 1, 2, 9, 10, 0, 3, 4]), None),
    (ROWS, T(2, 20, edges=0), None),
    (SHUFFLED, T(2, 5, low=0, high=7), SORTER),
    (T(0), T(3), None),
    (T(6, values=[9, 7, 5, 2, 1, 0]), T(values=[8, 3, 6, 1, 2, 2]), None),  # not sorted
    (T(5, values=[5, 0, 9, 1, 3]), T(values=[2, 4, 6, 4, 10, 0]), None),
]
REPEATS = T(3, 4, values=[2, 2, 0, 1, 1, 1, 3, 2, 2, 0, 0, 1])
SLICES = T(4, 3, values=[1, 1, 0, 1, 1, 0, 0, 0, 2, 1, 1, 0])
NANS = T(5, values=[math.nan, 1, math.nan, 1, 0])


def search(sequence, values, out_int32, right, sorter):
    return torch.searchsorted(sequence, values, out_int32=out_int32, right=right, sorter=sorter)


def if_asked(is_asked, result):
    """An output that is not asked for keeps the ones that the test put there."""
    return result if is_asked else torch.ones_like(result)


def unique(x, is_sorted, returns_inverse):
    values, inverse = torch.unique(x, True, True)
    return values, if_asked(returns_inverse, inverse)


def unique2(x, is_sorted, returns_inverse, returns_counts):
    values, inverse, counts = torch.unique(x, True, True, True)
    return (
        values,
        if_asked(returns_inverse or returns_counts, inverse),
        if_asked(returns_counts, counts),
    )


def unique_consecutive(x, returns_inverse, returns_counts, dim):
    values, inverse, counts = torch.unique_consecutive(x, True, True, None if dim == 1000 else dim)
    return values, if_asked(returns_inverse, inverse), if_asked(returns_counts, counts)


def unique_dim(x, is_sorted, returns_inverse, dim):
    values, inverse, counts = torch.unique(x, True, True, True, dim)
    return values, inverse if returns_inverse else torch.tensor([1]), counts


def histc(x, bins, low, high):
    return torch.histc(x.double(), bins, low, high).to(x.dtype)


test = differential(
    oracle(
        "aclnnArgsort",
        lambda x, dim, descending: torch.argsort(x, dim=dim, descending=descending, stable=True),
        *SORTS,
    ),
    oracle(
        "aclnnSort",
        lambda x, stable, dim, descending: x.sort(stable=True, dim=dim, descending=descending),
        *[(tensor, True, *rest) for tensor, *rest in SORTS],
        (T(*[1] * 8, 2, 3), False, -1, True),
    ),
    oracle(
        "aclnnSort",
        lambda x, stable, dim, descending: x.half().sort(stable=True, dim=dim),
        (T(30, low=1000, high=1004), True, 0, False),
        soc="910",
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnSearchSorted",
        search,
        *[(*case[:2], right, right, case[2]) for case in SEARCHES for right in (False, True)],
    ),
    oracle(
        "aclnnSearchSorteds",
        search,
        (SEQUENCE, 1, False, False, None),
        (SEQUENCE, 1.0, True, True, None),
        (T(3, values=[5, 1, 3]), 4, False, False, T(3, values=[1, 2, 0], dtype="INT64")),
    ),
    oracle(
        "aclnnBucketize",
        lambda x, edges, out_int32, right: torch.bucketize(
            x, edges, out_int32=out_int32, right=right
        ),
        (T(3, 7, low=0, high=9), SEQUENCE, False, False),
        (T(4, 8, edges=0), SEQUENCE, True, True),
        (T(3), T(0), False, True),
        (T(values=2), T(3, values=[1, 2.5, 3], dtype="FLOAT16"), False, True),
    ),
    oracle(
        "aclnnUnique",
        unique,
        (REPEATS, True, True),
        (REPEATS, False, False),
        (T(), True, True),
        outputs=(T(12), None),
        soc="A2",
        warns=["operator.unspecified"],  # of the strided outputs
    ),
    oracle("aclnnUnique", unique, (NANS, True, False), dtypes="FLOAT BF16"),
    oracle(
        "aclnnUnique2",
        unique2,
        (REPEATS, True, True, True),
        (REPEATS, True, False, True),
        outputs=(T(12), None, T(12)),
        soc="A2",
        warns=["operator.unspecified"],  # of the strided outputs
    ),
    oracle("aclnnUnique2", unique2, (REPEATS, True, False, False), dtypes="FLOAT"),
    oracle(
        "aclnnUniqueConsecutive",
        unique_consecutive,
        *[(SLICES, True, True, dim) for dim in (0, -1, 1000)],
        outputs=(T(4, 3), T(4, 3), T(4, 3)),
        skip="COMPLEX64 COMPLEX128",
    ),
    oracle("aclnnUniqueConsecutive", unique_consecutive, (SLICES, False, False, 0), dtypes="INT8"),
    oracle(
        "aclnnUniqueDim",
        unique_dim,
        (SLICES, True, True, 0),
        (SLICES, False, True, -1),
        (T(2, 9, 2, low=0, high=2), True, False, 1),
        skip=WIDE_UNSIGNED,
    ),
    oracle(
        "aclnnBincount",
        torch.bincount,
        (T(20, low=0, high=6), None, 0),
        (T(20, low=0, high=6), T(20, dtype="FLOAT"), 9),
        (T(20, low=0, high=6), T(20, dtype="INT8"), 2),
        (T(0), None, 3),
    ),
    oracle(  # equal limits are only widened by 1 there
        "aclnnHistc",
        lambda x, bins, low, high: histc(x, bins, low - 1, high + 1),
        (T(4, values=[0, 1, 5, 9]), 4, 0, 0),
        dtypes="FLOAT INT32",
        soc="310P",
    ),
    oracle(  # limits that FLOAT cannot tell apart
        "aclnnHistc",
        lambda *arguments: torch.tensor([1, 2]),
        (T(values=[0, 2**24, 2**24 + 1, 2**24 + 1]), 2, 2**24, 2**24 + 1),
        (T(values=[0, 2**24, 2**24 + 1, 2**24 + 1]), 2, S(2**24, "DOUBLE"), S(2**24 + 1, "DOUBLE")),
        dtypes="INT32 INT64",
    ),
    oracle(
        "aclnnHistc",
        histc,
        (T(5, 8, low=0, high=12), 4, 1, 9),
        (T(6, values=[1, 2, 3, 5, 9, 9]), 4, 0, 0),
        (T(3, values=[2, 2, 2]), 3, 0, 0),
        (T(8, 8, edges=0), 4, 0.0, 4.0),
        (T(0), 3, 0, 1),
    ),
)


def test_the_950_gives_the_inverse_of_unique_in_a_dense_tensor():
    acl, x = Acl(), torch.tensor([[3.0, 1, 3], [2, 1, 7]])
    values, inverse = (each.numpy() for each in x.unique(return_inverse=True))
    (out, at_out), (places, at_places) = (acl.tensor(np.zeros_like(y)) for y in (values, inverse))
    assert acl.run("aclnnUnique", acl.tensor(x.numpy())[0], True, True, out, places) == 0
    np.testing.assert_array_equal(acl.download(at_out, values.shape, np.float32), values)
    np.testing.assert_array_equal(acl.download(at_places, inverse.shape, np.int64), inverse)


@pytest.mark.parametrize(
    ("dtype", "count", "warns"),
    [(np.int16, 2**16, True), (np.int16, 2**16 - 1, False), (np.int32, 2**16, False)],
)
def test_bucketize_reports_a_count_of_boundaries_that_wraps_round(dtype, count, warns):
    acl, (x, boundaries) = Acl(soc="950"), (np.array([-5, 7]), np.arange(count) - 2**15)
    inputs = [acl.tensor(each.astype(dtype))[0] for each in (x, boundaries)]
    out, address = acl.tensor(np.zeros(2, np.int64))
    assert acl.run("aclnnBucketize", *inputs, False, False, out) == 0
    np.testing.assert_array_equal(acl.download(address, 2, np.int64), x + 2**15)
    assert acl.rules == ["operator.unspecified"] * warns
