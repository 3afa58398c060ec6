"""In saturation mode an overflow gives the largest finite number."""

import numpy as np
import pytest
from support.library import Acl

LARGEST, INF = float(np.finfo(np.float16).max), float("inf")


def squared(acl, values, is_in_place):
    (x, address), (out, other) = (acl.tensor(np.float16(values)) for _ in range(2))
    call = ("aclnnInplaceMul", x, x) if is_in_place else ("aclnnMul", x, x, out)
    assert acl.run(*call) == 0
    return acl.download(address if is_in_place else other, len(values), np.float16).tolist()


@pytest.mark.parametrize("is_in_place", [False, True])
@pytest.mark.parametrize(
    ("soc", "mode", "expected"),
    [("310P", None, LARGEST), ("910", None, LARGEST), ("A2", 0, LARGEST), ("A2", None, INF)],
)
def test_an_overflow_follows_the_mode_and_the_products_default(soc, mode, expected, is_in_place):
    acl = Acl(soc=soc)
    if mode is not None:
        acl.ok("aclrtSetDeviceSatMode", mode)
    assert squared(acl, [300, 3], is_in_place) == [expected, 9]


def test_an_infinity_that_was_given_is_handed_on():
    acl = Acl(soc="310P")
    assert squared(acl, [INF, 3], True) == squared(acl, [INF, 3], False) == [INF, 9]
    out, address = acl.tensor(np.float16([0]))
    assert acl.run("aclnnInplaceFillScalar", out, acl.scalar(np.float32(-INF))) == 0
    assert acl.download(address, 1, np.float16) == -INF


@pytest.mark.parametrize(
    ("soc", "after_on", "after_off"), [("A2", 1, 0), ("310P", 1, 1), ("310B", 0, 0)]
)
def test_a_streams_overflow_switch_is_kept_where_it_can_be_set(soc, after_on, after_off):
    acl = Acl(soc=soc)
    for flag, expected in ((1, after_on), (0, after_off)):
        acl.ok("aclrtSetStreamOverflowSwitch", None, flag)
        assert acl.ask("aclrtGetStreamOverflowSwitch", None) == expected
    assert acl.aclrtSetStreamOverflowSwitch(None, 2) == 100000
