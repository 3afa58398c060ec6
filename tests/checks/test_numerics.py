"""--watch-numerics names the operator that makes an infinity or a NaN, and no other."""

import ml_dtypes
import numpy as np
import pytest
from support.library import Acl

from aclnn_emu._base.dtypes import DType

NON_FINITE = ["precision.non-finite"]


def tensor(acl, values, dtype=np.float32):
    return acl.tensor(np.array(values, dtype))[0]


@pytest.mark.parametrize("watches", [0, 1])
def test_only_the_first_of_a_chain_is_named_with_its_element_and_ranges(watches, schedule):
    acl = Acl(watch_numerics=watches, schedule=schedule)
    narrow = tensor(acl, [[0, 0], [0, 0]], np.float16)
    acl.launch("aclnnCast", tensor(acl, [[-2, 1], [1e6, 3]]), DType.FLOAT16, narrow)
    acl.run("aclnnMul", narrow, tensor(acl, [0], np.float16), narrow)
    assert acl.rules == NON_FINITE * watches
    for finding in acl.findings:
        assert finding["message"].startswith("aclnnCast ")
        assert finding["message"].endswith("out[1, 0] is inf")
        assert "self is FLOAT[2,2], from -2 to 1e+06" in finding["detail"]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.complex64])
def test_an_operator_in_place_is_judged_by_what_it_was_given(dtype):
    acl = Acl(watch_numerics=1)
    acl.run("aclnnInplaceDiv", tensor(acl, [1, 0], dtype), tensor(acl, [1, 0], dtype))
    assert acl.rules == NON_FINITE
    assert "selfRef[1] is " in acl.findings[0]["message"]
    assert "nan" in acl.findings[0]["message"]


def test_an_infinity_that_the_program_asks_for_is_not_made_by_the_operator():
    acl = Acl(watch_numerics=1)
    scores, mask = tensor(acl, [1, 2]), tensor(acl, [False, True], bool)
    acl.run("aclnnInplaceMaskedFillScalar", scores, mask, acl.scalar(np.float32("-inf")))
    acl.run("aclnnSoftmax", scores, 0, tensor(acl, [0, 0]))
    assert acl.rules == []


@pytest.mark.parametrize(("value", "expected"), [(0, NON_FINITE), (1, [])])
def test_what_the_output_held_before_does_not_matter(value, expected):
    acl = Acl(watch_numerics=1)
    acl.run("aclnnLog", tensor(acl, [value]), tensor(acl, [-np.inf]))
    assert acl.rules == expected


def test_a_launch_that_fails_is_not_blamed_for_what_its_output_held():
    acl = Acl(watch_numerics=1)
    arguments = (tensor(acl, [1, 2]), 0, tensor(acl, [5], np.int64), tensor(acl, [np.nan]))
    assert acl.run("aclnnIndexSelect", *arguments) != 0
    assert acl.rules == ["index.out-of-range"]
