"""Indexing calls that the 950 gets wrong have the documented result here, and a warning."""

import numpy as np
import pytest
from support.library import Acl

UNSPECIFIED = "operator.unspecified"
WHOLE = np.zeros(0, np.int64)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def assert_selects(acl, name, arguments, expected):
    out, address = acl.tensor(np.zeros_like(expected, order="C"))
    assert acl.run(name, *arguments, out) == 0
    np.testing.assert_array_equal(acl.download(address, expected.shape, np.float32), expected)


@pytest.mark.parametrize(
    ("soc", "shape", "count", "is_reported"),
    [
        ("950", (2, 1), 3, True),
        ("950", (2, 1, 4), 3, True),
        ("950", (2, 1, 3), 3, False),
        ("950", (2, 1, 8), 3, False),
        ("950", (2, 2), 3, False),
        ("950", (1, 1), 3, False),
        ("950", (2, 1), 1, False),
        ("A2", (2, 1), 3, False),
    ],
)
def test_repeating_a_single_channel(soc, shape, count, is_reported):
    acl, table, positions = Acl(soc=soc), counting(*shape), np.zeros(count, np.int64)
    indices = acl.tensor_list([acl.tensor(each)[0] for each in (WHOLE, positions)])
    assert_selects(acl, "aclnnIndex", [acl.tensor(table)[0], indices], table[:, positions])
    assert acl.rules == [UNSPECIFIED] * is_reported


@pytest.mark.parametrize(
    ("soc", "rank", "step", "is_reported"),
    [("950", 5, 0, True), ("950", 5, 1, False), ("950", 4, 0, False), ("A2", 5, 0, False)],
)
def test_expanded_indices_of_many_dimensions(soc, rank, step, is_reported):
    acl, table, shape = Acl(soc=soc), counting(3, 4), (1,) * (rank - 1) + (2,)
    rows, columns = np.full(shape, 2), np.arange(2).reshape(shape)
    view = acl.describe(acl.upload(rows), shape, "INT64", (2,) * (rank - 1) + (step,), 0, (2,))
    indices = acl.tensor_list([view, acl.tensor(columns)[0]])
    assert_selects(acl, "aclnnIndex", [acl.tensor(table)[0], indices], table[rows, columns])
    assert acl.rules == [UNSPECIFIED] * is_reported


@pytest.mark.parametrize(
    ("width", "step", "is_reported"), [(3, 1, True), (3, 0, False), (2, 0, True)]
)
def test_a_negative_index_gathers_only_whole_rows(width, step, is_reported):
    acl, table = Acl(soc="950"), counting(4, 3)
    strides = (width, 1) if step else (1, 0)
    index = acl.describe(acl.upload(np.full(6, -1)), (2, width), "INT64", strides, 0, (6,))
    assert_selects(acl, "aclnnGather", [acl.tensor(table)[0], 0, index], table[[3, 3], :width])
    assert acl.rules == [UNSPECIFIED] * is_reported


@pytest.mark.parametrize(
    ("soc", "width", "stored", "dtype", "is_ordered", "words"),
    [
        ("950", 32, 1 << 31, np.int32, False, "give INT64"),
        ("950", 32, 1 << 31, np.int64, False, None),
        ("950", 32, 256, np.int32, False, None),
        ("950", 31, 1 << 31, np.int32, False, None),
        ("A2", 32, 1 << 31, np.int32, False, None),
        ("950", 32, 256, np.int64, True, "deterministic"),
        ("A2", 32, 256, np.int64, True, None),
    ],
)
def test_updating_the_pages_of_a_pool(soc, width, stored, dtype, is_ordered, words):
    acl, pool = Acl(soc=soc), np.zeros((2, 4, width), np.float32)
    acl.ok("aclrtSetSysParamOpt", 0, is_ordered)
    address, updates = acl.upload(pool), counting(2, width)
    pages = acl.describe(address, (2, 2, width), "FLOAT", (4 * width, width, 1), 0, (stored,))
    indices = acl.tensor(np.array([[1, 1], [0, 1]], dtype))[0]
    assert acl.run("aclnnScatterNdUpdate", pages, indices, acl.tensor(updates)[0]) == 0
    pool[[1, 0], 1] = updates
    np.testing.assert_array_equal(acl.download(address, pool.shape, np.float32), pool)
    assert acl.rules == [UNSPECIFIED] * bool(words)
    assert all(words in each["message"] for each in acl.findings)
