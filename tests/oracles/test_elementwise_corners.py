"""Corner values at which a product's kernel departs from the plain formula.

Each row is an operator, a product, its inputs, and the result, worked out by hand or in PyTorch.
"""

import ctypes

import numpy as np
import pytest
import torch
from ml_dtypes import bfloat16, float8_e5m2
from numpy import inf, nan
from support.library import Acl

from aclnn_emu._base.dtypes import DType

f16, f32, f64, i32, i64 = np.float16, np.float32, np.float64, np.int32, np.int64
c64, c128 = np.complex64, np.complex128
NEAR_ONE, ODD = 1 + 1e-9, 2**24 + 1  # FLOAT holds neither
BIG, SMALL = f32([2.0**100]), f32([2.0**-100])
UNTOUCHED = 99

BINARY = [
    ("Add", "950", (f32([1]), f32([2]), f32(nan)), f32([3])),
    ("Add", "A2", (f64([0]), f64([1]), f64(NEAR_ONE)), f64([1])),
    ("Add", "950", (f64([0]), f64([1]), f64(NEAR_ONE)), f64([NEAR_ONE])),
    ("Add", "A2", (i32([0]), i32([1]), i64(ODD)), i32([ODD - 1])),
    ("Add", "950", (i32([0]), i32([1]), i64(ODD)), i32([ODD])),
    ("Adds", "A2", (f32([1]), f32(2), f32(nan)), f32([3])),
    ("Sub", "A2", (f16([2048]), f16([-1]), f32(nan)), f32([2048])),
    ("Rsub", "950", (f32([1]), f32([3]), f32(nan)), f32([2])),
    ("Rsub", "A2", (f32([1]), f32([3]), f32(nan)), f32([nan])),
    ("Rsub", "A2", (i64([1]), i64([3]), i64(2**32 + 1)), i64([2])),
    ("Rsubs", "950", (i64([1]), i64(3), i64(2**32 + 1)), i64([2 - 2**32])),
    ("Adds", "950", (f16([1]), f64(2048.00001), i64(1)), f32([2048])),
    ("GtScalar", "A2", (f16([2048]), f64(2047.99999)), np.array([True])),
    ("GeScalar", "950", (i32([1, 2]), float8_e5m2(1.5)), np.array([False, True])),
    ("DivMods", "950", (f32([41]), f64(41), 1), (41 * (1 / torch.tensor([41.0]))).trunc()),
    ("DivMods", "950", (f32([41]), i32(41), 1), f32([1])),
    ("DivMods", "950", (i32([41]), f32(41), 1), f32([1])),
    ("DivMods", "950", (f16([2050, 2**15]), f16(0.25), 1), f32([8200, inf])),
    ("DivMods", "950", (np.int16([9, -9]), i64(2**16 + 2), 2), np.int16([0, -1])),
    ("DivMods", "950", (i32([9]), i64(2**32 + 2), 0), f32([4.5])),
    ("DivMods", "950", (f32([3e9, -3e9]), f32(1), 1), i32([2**31 - 1, -(2**31)])),
    ("DivMod", "A2", (i64([2**63 - 1]), i64([1]), 1), i64([2**63 - 1])),
    ("Div", "A2", (i32([1, -1, 0, 7]), i32([0, 0, 0, 2])), i32([2**31 - 1, -(2**31), 0, 3])),
    ("FloorDivide", "A2", (np.array(f32(inf)), np.array(f32(nan))), np.array(i32(0))),
    ("Mul", "950", (f32([inf, nan]), f32([1])), i32([2**31 - 1, 0])),
    ("FmodTensor", "950", (f32([1, 5]), f32([0, 3])), i32([0, 2])),
    ("SWhere", "950", (np.array([True, False]), f16([inf]), f16([nan])), i32([2**31 - 1, 0])),
    ("Cast", "950", (f32([3e9, inf, 258]), DType.UINT8), np.uint8([0, 255, 2])),
    ("Sum", "A2", ([f16([-65504]), i32([70000])],), f16([4496])),
    ("Lerp", "950", (f32([1]), f32([inf]), f32([-1])), f32([-inf])),
    ("Lerps", "950", (f32([1]), f32([inf]), f32(-1)), f32([-inf])),
    ("Lerps", "950", (f32([1]), f32([3]), c64(0.5)), f32([1])),
    ("Addcmul", "A2", (i32([1]), i32([2]), i32([3]), f64(2 - NEAR_ONE)), i32([7])),
    ("DivMods", "950", (f32([1, -1]), f64(0), 1), f32([inf, -inf])),
    ("DivMod", "950", (i32([5, -5, 7]), i32([0, 0, 2]), 1), i32([-1, -1, 3])),
    ("DivMod", "950", (i64([5, -5, 7]), i64([0, 0, 2]), 1), i64([2**32 - 1, -1, 3])),
    ("RemainderTensorTensor", "950", (f32([-4, 4, -3]), f32([2, -2, 2])), f32([-0.0, 0, 1])),
    ("RemainderScalarTensor", "A2", (i64(-7), np.uint32([2, 5])), i32([1, 3])),
    ("Addcmul", "950", (f32([0]), BIG, BIG, SMALL[0]), f32([inf])),
    ("Addcdiv", "950", (f32([0]), BIG, BIG, BIG[0]), BIG),
    ("RightShift", "A2", (i32([8, -8]), i32([-1, 40])), i32([8, -1])),
    ("RightShift", "950", (np.uint8([200]), np.uint8([9])), np.uint8([1])),
    ("PowTensorScalar", "A2", (f32([-0.0, -inf, 4]), f32(-0.5)), f32([-inf, nan, 0.5])),
    ("PowTensorScalar", "A2", (f32([-0.0, -inf, 4]), f32(0.5)), f32([-0.0, nan, 2])),
    ("PowTensorScalar", "A2", (f64([-3]), f64(NEAR_ONE)), f64([-3])),
    ("PowTensorScalar", "950", (f32([-0.0, -inf, 4]), f32(-0.5)), f32([-inf, nan, 0.5])),
    ("PowTensorTensor", "950", (f32([-0.0, -inf, 4]), f32([-0.5])), f32([-inf, nan, 0.5])),
    ("PowTensorTensor", "950", (f32([-0.0, -inf]), f32([-0.5, -0.5])), f32([inf, 0])),
    ("PowScalarTensor", "950", (f64(NEAR_ONE), f64([1, nan])), f64([1, 1])),
    ("PowScalarTensor", "A2", (f64(NEAR_ONE), f64([1, nan])), f64([NEAR_ONE, nan])),
    ("AddV3", "950", (i32(0), i32([ODD, -3]), i32(2)), i32([2 * ODD - 2, -6])),
    ("AddV3", "950", (i32(0), i32([ODD]), i32(1)), i32([ODD])),
    ("AddV3", "950", (f64(0), i32([1]), f64(NEAR_ONE)), f64([1])),
    ("AddV3", "950", (bfloat16(-256), i32([1]), f32(257)), f32([0])),
    ("Addcmul", "A2", (f32([1, 1]), f32([2, 2]), f32([3]), f32(nan)), f32([7, 7])),
    ("Addcmul", "A2", (f32([1]), f32([2, 2]), f32([3, 3]), f32(nan)), f32([nan, nan])),
    ("EqTensor", "A2", (f64([0.1 + 0.2, 0.3001]), f64([0.3])), np.array([True, False])),
    ("EqTensor", "A2", (np.uint16([3, 3]), c64([3, 3 + 1j])), np.array([True, False])),
    ("Equal", "950", (np.array([256], bfloat16), i32([257])), np.array([False])),
    ("EqTensor", "950", (f64([0.1 + 0.2, 0.3]), f64([0.3])), np.array([False, True])),
    ("NeScalar", "950", (f64([0.1 + 0.2, 0.3001]), f64(0.3)), np.array([False, True])),
    ("IsInTensorScalar", "950", (f64([0.1 + 0.2]), f64(0.3), False, True), np.array([False])),
    ("IsInScalarTensor", "A2", (f64(0.3), f64([0.1 + 0.2]), False, True), np.array(False)),
    ("Clamp", "950", (i32([0, ODD]), np.uint16(1), f32(2**25)), i32([1, ODD])),
    ("Xlog1py", "950", (BIG, SMALL), f32([0])),
    (
        "XLogYTensor",
        "A2",
        (f32([-1, 1, 1, 3]), f32([0, 0, -1, 3])),
        i32([2**31 - 1, -(2**31), 0, 3]),
    ),
    ("Atan2", "950", (f32([0, 1, nan, 0]), f32([nan, nan, 1, -1])), f32([0, nan, nan, np.pi])),
    ("Atan2", "950", (f64([0]), f64([nan])), f64([nan])),
    ("Atan2", "950", (f32([0, -0.0]), f32([-nan, -nan])), f32([np.pi, -np.pi])),
    ("Atan2", "950", (f32([nan, -nan]), f32([-0.0])), f32([np.pi / 2, -np.pi / 2])),
    ("Atan2", "950", (f32([-nan, nan, nan]), f32([inf, inf, 0])), f32([-0.0, nan, nan])),
]
UNARY = [
    ("IsInf", "A2", (f32([[1, -inf], [inf, nan]]),), np.array([False, True, True, False])),
    ("AngleV2", "950", (f32([[1, -2], [-3, 4]]),), f32([0, np.pi, np.pi, 0])),
    ("Tan", "950", (f32([1e7, 0]),), f32([nan, 0])),
    ("RoundDecimals", "950", (i32([2**31 - 1, 25]), -1), i32([-(2**31), 20])),
    ("RoundDecimals", "950", (i32([25]), -309), i32([-(2**31)])),
    ("RoundDecimals", "A2", (i64([9, 14, 29, -19, -35]), -1), i64([0, 20, 20, -10, -30])),
    ("RoundDecimals", "950", (i64([29]), -30), i64([0])),
]
HALVES, TENTH = torch.tensor([0.3, -1.7]).half(), f16([0.10004])  # which is just above 0.10003
WIDE, X = HALVES.double(), HALVES.numpy()


def through_half(exact):
    return exact.half().float()


ACTIVATIONS = [
    ("Sigmoid", "A2", (X,), through_half(WIDE.sigmoid())),
    ("Selu", "A2", (X,), through_half(torch.selu(WIDE))),
    ("Softmax", "A2", (X, 0), through_half(WIDE.softmax(0))),
    ("SoftmaxBackward", "A2", (X, X, 0), through_half(WIDE * (WIDE - WIDE @ WIDE))),
    ("LogSoftmaxBackward", "A2", (X, X, 0), through_half(WIDE - WIDE.exp() * WIDE.sum())),
    (
        "GeluBackward",
        "A2",
        (X, X),
        through_half(torch.ops.aten.gelu_backward(WIDE, WIDE, approximate="tanh")),
    ),
    ("Threshold", "A2", (np.int16([5]), i32(40000), i32(70000)), i32([70000])),
    ("Softplus", "950", (f32([100]), f32(1), f32(200)), f32([inf])),
    ("Shrink", "950", (TENTH, f32(0.10003), f32(0)), f16([0])),
    ("Shrink", "A2", (TENTH, f32(0.10003), f32(0)), TENTH),
    ("HardshrinkBackward", "950", (f16([1]), TENTH, f32(0.10003)), f16([0])),
    ("HardtanhBackward", "950", (f32([1, 1]), f32([0, nan]), f32(nan), f32(1)), f32([0, 1])),
    ("ThresholdBackward", "950", (i32([ODD]), i32([2]), f32(1)), i32([ODD - 1])),
    ("Heaviside", "A2", (f32([-1, 0, 2]), f32([[7]])), f32([0, 7, 1])),
    (
        "ClippedSwiglu",
        "A2",
        (f32([[100, 3]]), i64([]), -1, 1.0, 200.0, 0.0, True),
        f32([[UNTOUCHED]]),
    ),
    (
        "ClippedSwigluGrad",
        "A2",
        (f32([[1]]), f32([[100, 3]]), i64([]), -1, 1.0, 200.0, 0.0, True),
        f32([[3, 100]]),
    ),
    ("ClippedSwiglu", "A2", (f32([[5, 3]]), None, -1, 0.0, -2.0, 0.0, True), f32([[-2]])),
]
FOREACH = [
    ("ForeachAbs", "950", ([f32([-0.0, -1])],), f32([-0.0, 1])),
    ("ForeachPowScalarAndTensor", "950", (i64(-1), [i32([-2, -1, 0, 3])]), i32([0, 0, 1, -1])),
    ("ForeachLog1p", "A2", ([SMALL],), f32([0])),
    ("ForeachExpm1", "A2", ([SMALL],), f32([0])),
    ("ForeachLog1p", "A2", ([f16([2**-12])],), f16([0])),
    ("ForeachExpm1", "A2", ([f16([2**-12])],), f16([0])),
    ("ForeachPowScalarAndTensor", "A2", (f32(1 + 2**-12), [f16([4096])]), f16([1])),
    (
        "ForeachPowList",
        "950",
        ([f32([1, nan, -2])], [f32([nan, 0, 1 + 2**-22])]),
        f32([nan, nan, -2]),
    ),
    ("ForeachPowList", "950", ([f32([-inf] * 3)], [f32([1e-7, -1e-7, 0])]), f32([inf, 0, 1])),
    ("ForeachPowScalarList", "950", ([f32([-inf, -2])], [f32(1e-7)]), f32([inf, 1])),
    ("ForeachPowScalarList", "950", ([f32([-2])], [f32(1 + 2**-22)]), f32([-2])),
    ("PowTensorTensor", "A2", (f32([-inf, 4]), f32([0.5])), f32([inf, 2])),
    ("ForeachPowScalarV2", "950", ([f32([-inf, -4, 4])], f32(0.5)), f32([inf, nan, 2])),
    ("ForeachPowList", "950", ([f32([2, 3])], [f32([[3, 2], [9, 9]])]), f32([8, 9])),
    ("ForeachMinimumScalarList", "950", ([i32([5])], [i64(2**40)]), i32([5])),
    ("ForeachMinimumScalarList", "A2", ([i32([5])], [i64(2**40)]), i32([0])),
    ("ForeachMulScalarList", "950", ([i32([2**30])], [i64(6)]), i32([-(2**31)])),
    ("ForeachDivScalar", "950", ([f32([41])], f32([41])), 41 * (1 / torch.tensor([41.0]))),
    ("ForeachAddcmulScalar", "A2", ([f32([0])], [BIG], [BIG], SMALL), f32([inf])),
    ("ForeachAddcmulScalarList", "950", ([f32([0])], [BIG], [BIG], SMALL), BIG),
    ("ForeachAddcdivScalar", "A2", ([f32([0])], [BIG], [BIG], BIG), BIG),
    ("ForeachSubScalarList", "A2", ([f16([2048])], [f32(2049)]), f16([0])),
    ("ForeachSubScalarList", "950", ([f16([2048])], [f32(2049)]), f16([-1])),
]


def handle(acl, value):
    if isinstance(value, list):
        create = acl.aclCreateTensorList if value[0].ndim else acl.aclCreateScalarList
        members = (ctypes.c_void_p * len(value))(*(handle(acl, each) for each in value))
        return create(members, len(value))
    if isinstance(value, np.ndarray):
        return acl.tensor(value)[0]
    return acl.scalar(value) if isinstance(value, np.generic) else value


@pytest.mark.parametrize(
    ("name", "soc", "inputs", "expected"), BINARY + UNARY + ACTIVATIONS + FOREACH
)
def test_corner(name, soc, inputs, expected):
    acl, expected = Acl(soc=soc), np.asarray(expected)
    out, address = acl.tensor(np.full_like(expected, UNTOUCHED))
    out = acl.tensor_list([out]) if name.startswith("Foreach") else out
    assert acl.run("aclnn" + name, *(handle(acl, each) for each in inputs), out) == 0
    actual = acl.download(address, expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual, expected)
    is_zero = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))


@pytest.mark.parametrize(
    ("name", "soc", "inputs", "expected"),
    [
        ("Rsubs", "A2", (c64([1]), f64(NEAR_ONE), i64(1)), c128([NEAR_ONE - 1])),
        ("PowTensorScalar", "A2", (c64([4097]), f64(2)), c128([4097**2])),
        ("PowTensorScalar", "950", (c128([3j]), f64(2 * NEAR_ONE)), c128([-9])),
        ("PowScalarTensor", "A2", (f64(NEAR_ONE), c64([1])), c128([NEAR_ONE])),
    ],
)
def test_a_double_scalar_beside_a_complex_tensor(name, soc, inputs, expected):
    acl = Acl(soc=soc)
    out, address = acl.tensor(c128([UNTOUCHED]))
    assert acl.run("aclnn" + name, *(handle(acl, each) for each in inputs), out) == 0
    np.testing.assert_array_equal(acl.download(address, (1,), c128), expected)


@pytest.mark.parametrize(
    ("soc", "alpha", "imaginary"), [("950", i64(1), nan), ("A2", c64(1), nan), ("A2", i64(1), 0)]
)
@pytest.mark.parametrize("name", ["aclnnAdd", "aclnnSub", "aclnnRsub"])
def test_a_complex_product_by_one_shows_at_an_infinity(name, soc, alpha, imaginary):
    acl = Acl(soc=soc)
    x, out = (acl.tensor(c64([each])) for each in (inf, UNTOUCHED))
    assert acl.run(name, x[0], x[0], acl.scalar(alpha), out[0]) == 0
    np.testing.assert_array_equal(acl.download(out[1], (), c64).imag, imaginary)


@pytest.mark.parametrize(
    ("soc", "count", "size", "dtype", "is_wrong"),
    [
        ("950", 3, 6, f32, True),
        ("950", 3, 8, np.int8, True),
        ("950", 3, 8, f16, False),  # it is summed as FLOAT
        ("950", 2, 6, f32, False),
        ("A2", 3, 6, f32, False),
    ],
)
def test_a_sum_that_ends_in_a_partial_block_gets_a_warning(soc, count, size, dtype, is_wrong):
    acl, x = Acl(soc=soc), np.arange(size, dtype=dtype)
    out, address = acl.tensor(np.zeros_like(x))
    assert acl.run("aclnnSum", handle(acl, [x] * count), out) == 0
    np.testing.assert_array_equal(acl.download(address, x.shape, dtype), x * count)
    assert acl.rules == ["operator.unspecified"] * is_wrong


@pytest.mark.parametrize("name", ["aclnnClampMaxTensor", "aclnnInplaceClampMaxTensor"])
@pytest.mark.parametrize(("dtype", "codes"), [("HIFLOAT8", [8, 12]), ("FLOAT4_E2M1", [0x32])])
def test_the_950_clamps_to_bounds_of_any_narrow_float(name, dtype, codes):
    acl = Acl(soc="950")
    x, address = acl.tensor(f32([[2, 2], [0.3, 1.25]]))
    bounds = acl.describe(acl.upload(np.uint8(codes)), [2], dtype)  # 1 and 1.5
    assert acl.run(name, x, bounds, *[x] * ("Inplace" not in name)) == 0
    np.testing.assert_array_equal(acl.download(address, (4,), f32), f32([1, 1.5, 0.3, 1.25]))


@pytest.mark.parametrize(("stored", "is_found"), [(9, True), (10, False)])
def test_the_size_of_the_storage_decides_whether_a_sought_scalar_is_rounded(stored, is_found):
    acl = Acl(soc="A2")
    _, data = acl.tensor(np.full(stored, 0.1, f32))
    one, storage = (ctypes.c_int64 * 1)(1), (ctypes.c_int64 * 1)(stored)
    first = acl.aclCreateTensor(one, 1, DType.FLOAT, one, 0, 2, storage, 1, data)
    out, address = acl.tensor(np.array(not is_found))
    assert acl.run("aclnnIsInScalarTensor", acl.scalar(f64(0.1)), first, False, False, out) == 0
    assert acl.download(address, (), np.dtype(bool)) == is_found


@pytest.mark.parametrize("names_product", [False, True])
@pytest.mark.parametrize(
    ("name", "mode", "rounding"),
    [
        ("aclnnForeachRoundOffNumber", np.int8([1]), np.rint),
        ("aclnnForeachRoundOffNumber", np.int8([2]), np.floor),
        ("aclnnForeachRoundOffNumberV2", i64(1), np.rint),
        ("aclnnForeachRoundOffNumberV2", i64(5), np.trunc),
    ],
)
def test_a_mode_that_the_950_ignores_gets_a_warning(name, mode, rounding, names_product):
    acl, x = Acl(soc="950") if names_product else Acl(), f32([1.5, 2.5, -0.75, nan])
    out, address = acl.tensor(np.zeros_like(x))
    assert acl.run(name, handle(acl, [x]), handle(acl, mode), acl.tensor_list([out])) == 0
    np.testing.assert_array_equal(acl.download(address, x.shape, x.dtype), rounding(x))
    assert acl.rules == ["operator.unspecified"] * (names_product and rounding is not np.rint)


@pytest.mark.parametrize(("alpha", "beta"), [(257, 256), (256, 257)])
def test_an_integer_factor_of_addmv_is_rounded_to_the_dtype_of_its_term(alpha, beta):
    acl = Acl(soc="A2")
    inputs = (acl.tensor(np.array(each, bfloat16))[0] for each in ([-1], [[1]], [1]))
    out, address = acl.tensor(np.full(1, UNTOUCHED, bfloat16))
    assert (
        acl.run("aclnnAddmv", *inputs, acl.scalar(i64(alpha)), acl.scalar(i64(beta)), out, 0) == 0
    )
    assert acl.download(address, (), bfloat16) == 0  # in BF16, 257 is 256
