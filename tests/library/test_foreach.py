"""What PyTorch cannot show about the foreach operators and the optimisers."""

import ctypes

import numpy as np
import pytest
from support.library import Acl

INVALID, TILING = 161002, 561002


def _list(acl, *arrays):
    tensors, addresses = zip(*(acl.tensor(each) for each in arrays), strict=True)
    return acl.tensor_list(tensors), addresses


def _ones(acl, *shapes, dtype="f4"):
    return _list(acl, *(np.ones(shape, dtype) for shape in shapes))[0]


def test_a_larger_output_keeps_its_tail():
    acl = Acl()
    out, (address,) = _list(acl, np.full((2, 2), 9, "f4"))
    assert acl.run("aclnnForeachNeg", _ones(acl, 3), out) == 0
    assert acl.download(address, 4, "f4").tolist() == [-1, -1, -1, 9]


@pytest.mark.parametrize("operator, status", [("Abs", TILING), ("Sqrt", INVALID)])
@pytest.mark.parametrize("shapes", [[2, 3], [3]])
def test_generated_operators_report_shapes_through_tiling(operator, status, shapes):
    acl = Acl()
    assert (
        acl.prepare("aclnnForeach" + operator, _ones(acl, 3, 3), _ones(acl, *shapes))[0] == status
    )


@pytest.mark.parametrize("count, status", [(256, 0), (257, TILING)])
def test_a_list_holds_at_most_256_tensors(count, status):
    acl = Acl()
    x = acl.tensor_list([acl.describe(None, [1], "FLOAT") for _ in range(count)])
    assert acl.prepare("aclnnForeachAbs", x, x)[0] == status


def test_an_output_may_be_its_input():
    acl = Acl()
    x, (address,) = _list(acl, np.array([4, 9], "f4"))
    assert acl.run("aclnnForeachSqrt", x, x) == 0
    assert (acl.download(address, 2, "f4").tolist(), acl.rules) == ([2, 3], [])


@pytest.mark.parametrize(
    "soc, order, expected, rules",
    [
        ("A2", 2, 5, []),
        ("A2", 3, 5, ["operator.unspecified"]),
        ("A2", np.inf, 5, ["operator.unspecified"]),
        ("950", np.inf, 4, []),
        ("950", 1e300, 4, []),
        ("950", 1.5, 7, ["operator.unspecified"]),
    ],
)
def test_a_norm_that_the_kernel_lacks_is_reported(soc, order, expected, rules):
    acl = Acl(soc=soc)
    x, _ = _list(acl, np.array([3, -4], "f4"))
    out, (address,) = _list(acl, np.zeros(1, "f4"))
    assert acl.run("aclnnForeachNorm", x, acl.scalar(float(order)), out) == 0
    assert (acl.download(address, (), "f4"), acl.rules) == (expected, rules)


@pytest.mark.parametrize("is_first, rules", [(True, []), (False, ["memory.uninitialized"])])
def test_only_the_first_sgd_step_takes_fresh_momentum_buffers(is_first, rules):
    acl = Acl()
    buffers = acl.tensor_list([acl.describe(acl.malloc(16), [4], "FLOAT")])
    lists = _ones(acl, 4), _ones(acl, 4), buffers
    assert acl.run("aclnnFusedSgd", *lists, None, 0, 0.9, 0.1, 0, False, False, is_first) == 0
    assert acl.rules == rules


@pytest.mark.parametrize(
    "shape, strides, rules",
    [([2, 2], [2, 1], []), ([4], [2], []), ([2, 2], [1, 2], ["operator.unspecified"])],
)
def test_sgd_warns_only_of_strided_matrices(shape, strides, rules):
    acl = Acl(soc="A2")
    dense = [acl.tensor_list([acl.describe(acl.malloc(16), shape, "FLOAT")]) for _ in range(2)]
    view = acl.describe(acl.malloc(32), shape, "FLOAT", strides=strides, storage=[8])
    lists = *dense, acl.tensor_list([view])
    assert acl.prepare("aclnnFusedSgd", *lists, None, 0, 0.9, 0.1, 0, False, False, True)[0] == 0
    assert acl.rules == rules


@pytest.mark.parametrize("soc, expected", [("A2", 0), ("950", 2**-12)])
def test_a_double_scalar_becomes_float16_before_the_950(soc, expected):
    acl = Acl(soc=soc)
    x, (address,) = _list(acl, np.array([-1], "f2"))
    assert acl.run("aclnnForeachAddScalarV2", x, acl.scalar(1 + 2**-12), x) == 0
    assert acl.download(address, (), "f2") == expected


def test_later_scalars_take_the_dtype_of_the_first():
    acl = Acl()
    x, addresses = _list(acl, np.float32([2]), np.float32([2]))
    members = (ctypes.c_void_p * 2)(acl.scalar(1.5), acl.scalar(np.int64(3)))
    assert acl.run("aclnnForeachMulScalarList", x, acl.aclCreateScalarList(members, 2), x) == 0
    assert [acl.download(each, (), "f4") for each in addresses] == [3, 6]


@pytest.mark.parametrize("bound, status", [(65504.0, 0), (65505.0, INVALID), (-np.inf, INVALID)])
def test_a_bound_must_fit_the_tensors(bound, status):
    acl = Acl()
    x = _ones(acl, 2, dtype="f2")
    assert acl.prepare("aclnnForeachMaximumScalarV2", x, acl.scalar(bound), x)[0] == status
