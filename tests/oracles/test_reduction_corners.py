"""Corner values at which a product's reduction departs from the plain formula."""

import numpy as np
import pytest
from support.library import Acl, int64s

ACL_FLOAT, ACL_INT32, ACL_BOOL, ACL_COMPLEX64 = 0, 3, 12, 16


def result_of(acl, name, x, arguments, shape, dtype):
    out, address = acl.tensor(np.full(shape, 99, dtype))
    assert acl.run(name, x, *arguments, out) == 0
    return acl.download(address, shape, dtype).tolist()


@pytest.mark.parametrize("name", ["aclnnProd", "aclnnProdDim"])
@pytest.mark.parametrize(
    ("soc", "factors", "expected", "warns"),
    [
        ("A2", [3, 683], 2049, False),
        ("950", [3, 683], 2048, False),
        ("A2", [256, 256], 65536, False),
        ("950", [256, 256], np.inf, True),
        ("950", [2**-14, 2**-14], 0, True),
        ("950", [0, 256], 0, False),
        ("950", [np.inf, 256], np.inf, False),
    ],
)
def test_the_950_widens_a_product_only_afterwards(name, soc, factors, expected, warns):
    acl = Acl(soc=soc)
    x, _ = acl.tensor(np.float16(factors))
    out, address = acl.tensor(np.float32([99]))
    along = (0, True) if name == "aclnnProdDim" else ()
    assert acl.run(name, x, *along, ACL_FLOAT, out) == 0
    assert acl.download(address, (1,), np.float32).tolist() == [expected]
    assert acl.rules == ["operator.unspecified"] * warns


@pytest.mark.parametrize("name", ["aclnnReduceSum", "aclnnProdDim", "aclnnCumsum", "aclnnCumprod"])
def test_floats_saturate_in_the_cast_to_an_integer_dtype(name):
    acl = Acl()
    x, _ = acl.tensor(np.float32([[np.nan, np.inf, 3e9, -np.inf, -2.5]]))
    along = {
        "aclnnReduceSum": (acl.aclCreateIntArray(int64s([0]), 1), True),
        "aclnnProdDim": (0, True),
        "aclnnCumsum": (0,),
        "aclnnCumprod": (acl.scalar(0),),
    }[name]
    expected = [[0, 2**31 - 1, 2**31 - 1, -(2**31), -2]]
    assert result_of(acl, name, x, (*along, ACL_INT32), (1, 5), np.int32) == expected


@pytest.mark.parametrize(
    ("soc", "factors", "expected"),
    [
        ("A2", [1e-30, 1e-30], False),
        ("310P", [1e-30, 1e-30], False),
        ("950", [1e-30, 1e-30], True),
        ("A2", [np.inf, 0], True),
        ("950", [np.inf, 0], False),
    ],
)
def test_before_the_950_a_product_becomes_bool_only_afterwards(soc, factors, expected):
    acl = Acl(soc=soc)
    x, _ = acl.tensor(np.float32(factors))
    assert result_of(acl, "aclnnProd", x, (ACL_BOOL,), (1,), np.bool_) == [expected]


def test_a_mean_over_no_axes_copies_a_complex_infinity():
    acl = Acl()
    x, _ = acl.tensor(np.complex64([complex(np.inf, 2)]))
    arguments = acl.aclCreateIntArray(int64s([]), 0), False, True
    assert result_of(acl, "aclnnMeanV2", x, arguments, (1,), np.complex64) == [complex(np.inf, 2)]


@pytest.mark.parametrize(
    ("source", "data", "dtype", "expected"),
    [
        ("HIFLOAT8", np.uint8([0x08, 0x10]), ACL_FLOAT, np.float32([1, 3])),
        ("FLOAT4_E2M1", np.uint8([0x73]), ACL_FLOAT, np.float32([1.5, 7.5])),
        ("COMPLEX32", np.float16([1, 2, 3, 4]), ACL_COMPLEX64, np.complex64([1 + 2j, 4 + 6j])),
    ],
)
def test_a_running_sum_takes_what_the_950_can_cast(source, data, dtype, expected):
    acl = Acl()
    x = acl.describe(acl.upload(data), (2,), source)
    assert result_of(acl, "aclnnCumsum", x, (0, dtype), (2,), expected.dtype) == expected.tolist()
