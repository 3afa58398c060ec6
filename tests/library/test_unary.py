"""What PyTorch cannot show about the unary operators."""

import numpy as np
import pytest
from support.library import Acl


def _apply(acl, operator, values, result_type, dtype=None):
    x, _ = acl.tensor(values, dtype)
    out, address = acl.tensor(np.zeros(values.shape, result_type))
    assert acl.run(operator, x, out) == 0
    assert acl.findings == []
    return acl.download(address, values.shape, result_type).tolist()


@pytest.mark.parametrize("operator, expected", [("aclnnAbs", [5, 13]), ("aclnnReal", [3, -5])])
def test_complex32_is_a_pair_of_halves(operator, expected):
    values = np.array([3, -4, -5, 12], np.float16).view(np.uint32)
    assert (
        _apply(Acl(soc="950", checks="all,-product.*"), operator, values, "f2", "COMPLEX32")
        == expected
    )


@pytest.mark.parametrize("soc, of_negative_zero", [("A2", False), ("950", True)])
def test_only_the_950_sees_the_sign_of_zero(soc, of_negative_zero):
    signs = _apply(Acl(soc=soc), "aclnnSignbit", np.array([-0.0, 0, -1], "f4"), bool)
    assert signs == [of_negative_zero, False, True]


@pytest.mark.parametrize("operator", ["aclnnSin", "aclnnAtan"])
def test_a_wider_output_gains_no_precision(operator):
    (result,) = _apply(Acl(), operator, np.array([1], "f2"), "f4")
    assert result == {"aclnnSin": 1723 / 2048, "aclnnAtan": 1608 / 2048}[operator]


@pytest.mark.parametrize("operator", ["aclnnFloor", "aclnnRound"])
def test_rounding_keeps_every_bit_of_an_integer(operator):
    assert _apply(Acl(), operator, np.array([2**62 + 1]), "i8") == [2**62 + 1]


@pytest.mark.parametrize(("dtype", "name", "step"), [("f4", "FLOAT", 4), ("i8", "INT64", 8)])
def test_negation_from_one_strided_view_into_another(acl, dtype, name, step):
    values = np.arange(9 * step).astype(dtype)
    address = acl.upload(np.zeros(18, dtype))
    x = acl.describe(acl.upload(values), [9], name, [step], 0, values.shape)
    assert acl.run("aclnnNeg", x, acl.describe(address, [9], name, [2], 0, [18])) == 0
    assert acl.download(address, 18, dtype)[::2].tolist() == [-step * at for at in range(9)]


@pytest.mark.parametrize("threads", [1, 4])
def test_a_large_tensor_is_computed_in_blocks_with_the_same_result(threads):
    values = np.random.default_rng(0).integers(0, 2000, (3, 700, 1001)).astype(np.float16)
    expected = np.sqrt(values.astype("f8")).astype("f2").tolist()
    assert _apply(Acl(threads=threads), "aclnnSqrt", values, "f2") == expected
