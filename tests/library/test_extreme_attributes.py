"""Arguments that are valid but extreme get their result, at a cost in line with the tensors."""

import tracemalloc

import numpy as np
import pytest
from support.library import Acl, int64s

MOST = 2**63 - 1


def ints(acl, values):
    return acl.aclCreateIntArray(int64s(values), len(values))


@pytest.mark.parametrize(("sides", "edge"), [([-MOST, MOST], 2), ([MOST, -MOST], 0)])
def test_replication_far_beyond_an_edge_repeats_that_edge(sides, edge):
    acl = Acl(soc="A2")  # the 950 crops no more than there is
    values = np.float32([[1, 2, 4]])
    x, (out, address) = acl.tensor(values)[0], acl.tensor(np.zeros_like(values))
    assert acl.run("aclnnReplicationPad1d", x, ints(acl, sides), out) == 0
    assert acl.download(address, 3, np.float32).tolist() == [values[0, edge]] * 3
    assert acl.run("aclnnReplicationPad1dBackward", x, x, ints(acl, sides), out) == 0
    assert acl.download(address, 3, np.float32).tolist() == [7 * (at == edge) for at in range(3)]


@pytest.mark.parametrize("is_gradient", [False, True])
def test_padding_one_axis_and_cropping_another_needs_no_large_temporary(acl, is_gradient):
    n = 4000  # a square of these would take 64 MB
    column, row = np.ones((1, n, 1), np.float32), np.ones((1, 1, n), np.float32)
    if is_gradient:
        out, address = acl.tensor(row)
        call = "aclnnReplicationPad2dBackward", acl.tensor(column)[0], acl.tensor(row)[0]
        sides, expected = [0, 1 - n, 0, n - 1], [n] + [0] * (n - 1)
    else:
        out, address = acl.tensor(row * 0)
        call = "aclnnReplicationPad2d", acl.tensor(column)[0]
        sides, expected = [0, n - 1, 0, 1 - n], [1] * n
    tracemalloc.start()
    try:
        assert acl.run(*call, ints(acl, sides), out) == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert acl.download(address, n, np.float32).tolist() == expected
    assert peak < 8 << 20


def test_a_complex_exponent_whose_modulus_overflows_is_out_of_range():
    acl = Acl(soc="950")
    x, exponent = acl.tensor(np.ones(2, np.complex64))[0], acl.scalar(1.7e308 + 1.7e308j)
    assert acl.prepare("aclnnPowTensorScalar", x, exponent, x)[0] == 161002
    assert b"out of range" in acl.aclGetRecentErrMsg()
