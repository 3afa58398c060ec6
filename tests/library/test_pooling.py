"""The findings of the operators that take positions in an image."""

import numpy as np
import pytest
from support.library import Acl, int64s


def unpool(acl, values, indices):
    tensors = [acl.tensor(np.reshape(each, (1, 1, 2)))[0] for each in (np.float32(values), indices)]
    out = acl.tensor(np.zeros((1, 2, 2), np.float32))[0]
    return acl.run("aclnnMaxUnpool2d", *tensors, acl.aclCreateIntArray(int64s([2, 2]), 2), out)


@pytest.mark.parametrize(
    ("values", "indices", "rule"),
    [
        ([1, 2], [0, 3], None),
        ([1, 1], [3, 3], None),
        ([1, 2], [3, 3], "index.duplicate"),
        ([1, 2], [0, 4], "index.out-of-range"),
        ([1, 2], [-1, 0], "index.out-of-range"),
    ],
)
def test_unpooling_checks_its_indices(acl, values, indices, rule):
    assert (unpool(acl, values, indices) != 0) == (rule == "index.out-of-range")
    assert acl.rules[:1] == ([rule] if rule else [])


@pytest.mark.parametrize(("soc", "is_deterministic"), [("A2", 0), ("950", 1)])
def test_unpooling_in_the_order_of_the_indices_may_repeat_one(soc, is_deterministic):
    acl = Acl(soc=soc)
    acl.ok("aclrtSetSysParamOpt", 0, is_deterministic)
    assert unpool(acl, [1, 2], [3, 3]) == 0
    assert acl.rules == []


@pytest.mark.parametrize(("index", "rules"), [(3, []), (4, ["index.out-of-range"])])
def test_a_gradient_checks_its_indices_and_needs_only_the_shape_of_self(acl, index, rules):
    grad, indices = acl.tensor(np.float32([[[[1]]]]))[0], acl.tensor(np.int32([[[[index]]]]))[0]
    x, out = (acl.describe(acl.malloc(16), (1, 1, 2, 2), "FLOAT") for _ in range(2))
    acl.run("aclnnAdaptiveMaxPool2dBackward", grad, x, indices, out)
    assert rules[0] in acl.rules if rules else acl.rules == []
