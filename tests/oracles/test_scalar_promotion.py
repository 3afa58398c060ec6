"""Where the product decides in which dtype a scalar meets a tensor, the results differ in bits.

Each row spells out in PyTorch the conversions that the vendor makes on that product.
"""

import ml_dtypes
import numpy as np
import pytest
import torch
from support.library import Acl

HALVES = torch.linspace(-40, 40, 257).half()
NEAR_A_TENTH = torch.tensor([0.0999, 0.1, 0.1001]).half()
LARGE = torch.tensor([2**24 + 1, 2**30 + 3, -(2**25) - 5], dtype=torch.int32)
BYTES = torch.tensor([-128, 44, 100], dtype=torch.int8)
TENTH, ONE = np.float32(0.1), np.int64(1)
AS_HALF, AS_FLOAT = torch.tensor([0.1]).half(), torch.tensor([0.1])
HUNDREDTH = torch.tensor([0.01])
SEVEN, WHOLE = torch.tensor([7.0]), torch.arange(200.0)

ROWS = [
    ("aclnnAdds", "A2", HALVES, (TENTH, ONE), lambda x: (x + AS_HALF).float()),
    ("aclnnAdds", "950", HALVES, (TENTH, ONE), lambda x: x + AS_FLOAT),
    ("aclnnAdds", "950", HALVES, (np.float32(100), ONE), lambda x: (x + 100).float()),
    ("aclnnAdds", "A2", LARGE // 2**14, (np.float16(1), ONE), lambda x: (x.half() + 1).float()),
    ("aclnnAdds", "950", LARGE // 2**14, (np.float16(1), ONE), lambda x: x.float() + 1),
    ("aclnnAdds", "A2", LARGE, (np.float64(0.5), ONE), lambda x: x.double() + 0.5),
    ("aclnnAdds", "A2", LARGE, (np.float64(2), ONE), lambda x: x.float() + 2),
    ("aclnnAdds", "950", LARGE, (np.float64(0.5), ONE), lambda x: (x.float() + 0.5).double()),
    ("aclnnSubs", "A2", HALVES, (TENTH, ONE), lambda x: x - AS_HALF),
    ("aclnnRsubs", "950", HALVES, (TENTH, ONE), lambda x: (AS_FLOAT - x).half()),
    ("aclnnMuls", "A2", HALVES, (TENTH,), lambda x: x * AS_HALF),
    ("aclnnMuls", "950", HALVES, (TENTH,), lambda x: (x * AS_FLOAT).half().float()),
    ("aclnnMuls", "A2", BYTES, (np.float32(0.5),), lambda x: (x * 0.5).to(torch.int8)),
    ("aclnnDivs", "A2", HALVES, (TENTH,), lambda x: (x / AS_FLOAT).half()),
    ("aclnnDivs", "A2", HALVES, (np.float64(0.1),), lambda x: x / AS_HALF),
    ("aclnnDivs", "910", HALVES, (TENTH,), lambda x: x / AS_HALF),
    ("aclnnDivs", "950", WHOLE, (np.float64(7),), lambda x: x * (1 / SEVEN)),
    ("aclnnDivMods", "A2", HALVES, (np.float16(0.1), 1), lambda x: (x / AS_HALF).trunc()),
    ("aclnnDivMods", "A2", HALVES, (np.float32(0.01), 1), lambda x: (x / HUNDREDTH).trunc()),
    ("aclnnDivMods", "950", WHOLE, (TENTH, 2), lambda x: (x / AS_FLOAT).floor()),
    ("aclnnFloorDivides", "950", WHOLE, (TENTH,), lambda x: (x / AS_FLOAT).floor()),
    ("aclnnPowTensorScalar", "A2", BYTES, (np.int64(2),), lambda x: x.int() ** 2),
    ("aclnnDivMods", "A2", LARGE, (np.int32(7), 1), lambda x: x.div(7, rounding_mode="trunc")),
    ("aclnnDivMods", "A2", LARGE, (np.int64(7), 1), lambda x: (x.float() / SEVEN).int()),
    ("aclnnDivMods", "950", LARGE, (np.int64(7), 1), lambda x: x.div(7, rounding_mode="trunc")),
    ("aclnnFmodScalar", "A2", HALVES, (TENTH,), lambda x: x.fmod(AS_FLOAT).half()),
    ("aclnnFmodScalar", "950", HALVES, (TENTH,), lambda x: x.fmod(AS_HALF)),
    ("aclnnEqScalar", "A2", NEAR_A_TENTH, (TENTH,), lambda x: x == AS_HALF),
    ("aclnnGeScalar", "A2", NEAR_A_TENTH, (TENTH,), lambda x: x >= AS_FLOAT),
    ("aclnnGeScalar", "950", NEAR_A_TENTH, (TENTH,), lambda x: x >= AS_HALF),
    ("aclnnGtScalar", "A2", AS_FLOAT, (np.float64(0.1),), lambda x: x > AS_FLOAT),
    ("aclnnLtScalar", "A2", NEAR_A_TENTH, (TENTH,), lambda x: x < AS_HALF),
    ("aclnnLtScalar", "A2", BYTES, (np.int64(300),), lambda x: x.long() < 300),
    ("aclnnLtScalar", "950", BYTES, (np.int64(300),), lambda x: x < 300 - 256),
    ("aclnnBitwiseOrScalar", "A2", BYTES, (np.int64(256),), lambda x: x.int() | 256),
    ("aclnnBitwiseOrScalar", "950", BYTES, (np.int64(256),), lambda x: x.int()),
    ("aclnnClampMax", "A2", BYTES, (np.float32(50.5),), lambda x: x.clamp_max(50)),
    ("aclnnClampMax", "950", BYTES, (np.float32(50.5),), lambda x: x.clamp_max(50.5)),
]


def result_of(acl, name, expected, *arguments):
    out, address = acl.tensor(np.ones_like(expected))
    assert acl.run(name, *arguments, out) == 0
    return acl.download(address, expected.shape, expected.dtype)


@pytest.mark.parametrize(("name", "soc", "x", "scalars", "function"), ROWS)
def test_scalars(name, soc, x, scalars, function):
    acl, expected = Acl(soc=soc), function(x).numpy()
    rest = [acl.scalar(each) if isinstance(each, np.generic) else each for each in scalars]
    actual = result_of(acl, name, expected, acl.tensor(x.numpy())[0], *rest)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("soc", "seen_as"), [("A2", AS_FLOAT), ("950", AS_HALF)])
def test_a_tensor_without_dimensions_yields_only_on_the_950(soc, seen_as):
    acl, expected = Acl(soc=soc), torch.eq(NEAR_A_TENTH, seen_as).numpy()
    tensors = (acl.tensor(each)[0] for each in (NEAR_A_TENTH.numpy(), TENTH))
    np.testing.assert_array_equal(result_of(acl, "aclnnEqTensor", expected, *tensors), expected)


def test_a_product_of_bf16_and_a_double_is_bf16():
    acl, x = Acl(soc="A2"), HALVES.bfloat16()
    expected = (x * AS_FLOAT).bfloat16().float().numpy()
    source = acl.tensor(x.float().numpy().astype(ml_dtypes.bfloat16))[0]
    actual = result_of(acl, "aclnnMuls", expected, source, acl.scalar(np.float64(0.1)))
    np.testing.assert_array_equal(actual, expected)


def test_the_950_finds_int32_close_as_float():
    acl, expected = Acl(soc="950"), torch.isclose(LARGE.float(), (LARGE - 1).float(), 0, 0).numpy()
    tensors = (acl.tensor(each.numpy())[0] for each in (LARGE, LARGE - 1))
    actual = result_of(acl, "aclnnIsClose", expected, *tensors, 0.0, 0.0, False)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("aclnnGeTensor", torch.ge),
        ("aclnnGtTensor", torch.gt),
        ("aclnnClampMinTensor", torch.clamp_min),
    ],
)
def test_the_950_casts_a_float8_operand_to_float(name, function):
    x, y = torch.tensor([0.3, 1.5, 2.0]), torch.tensor([0.25, 1.5, 3.0])
    acl, expected = Acl(soc="950"), function(x, y).numpy()
    operands = acl.tensor(x.numpy())[0], acl.tensor(y.numpy().astype(ml_dtypes.float8_e5m2))[0]
    np.testing.assert_array_equal(result_of(acl, name, expected, *operands), expected)
