import ml_dtypes
import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.library import Acl

from aclnn_emu._base.dtypes import DType

# Each has the name of its counterpart in PyTorch.
_PLAIN = (
    "Abs Acos Acosh Asin Atan Atanh Ceil Cos Cosh Digamma Erf Erfc Exp Expm1 IsFinite IsInf "
    "IsNegInf IsPosInf Lgamma Log Log10 Log1p Neg Reciprocal Rsqrt Sin Sinh Sqrt "
    "Square Tanh Trunc"
)


def _counterpart(name):
    function = getattr(torch, name.lower())
    if name == "Abs":
        return lambda x: x if x.dtype == torch.bool else function(x)
    return function


def _log2(x):
    """A card divides a complex logarithm by the FLOAT that is nearest to log(2)."""
    return x.log() / torch.tensor(2.0).log().item() if x.is_complex() else x.log2()


def _round_decimals(x, decimals):
    return torch.round(x.double(), decimals=decimals).to(x.dtype)


def _losing_signed_zeros(lossy, name, function, *cases, skip=""):
    """Oracles for an operator and its twin, whose kernel for these dtypes gives +0 for -0."""
    for each in ("aclnn" + name, "aclnnInplace" + name):
        yield oracle(each, function, *cases, dtypes=lossy, signed_zeros=False)
        yield oracle(each, function, *cases, skip=f"{lossy} {skip}")


test = differential(
    *_losing_signed_zeros("FLOAT FLOAT16 BF16", "Asinh", torch.asinh),
    *_losing_signed_zeros("FLOAT FLOAT16 BF16", "Tan", torch.tan),
    *_losing_signed_zeros("DOUBLE", "Round", torch.round),
    *(oracle("aclnn" + name, _counterpart(name)) for name in _PLAIN.split()),
    oracle("aclnnFloor", lambda x: torch.floor(x.double()).to(x.dtype)),
    oracle("aclnnLog2", _log2),
    oracle("aclnnSinc", torch.sinc, signed_zeros=False),  # its zeros are rounding residue
    oracle("aclnnSign", torch.sgn),
    oracle("aclnnSignbit", lambda x: torch.signbit(x.double())),
    oracle("aclnnReal", torch.real, soc="A2"),
    oracle("aclnnAngleV2", torch.angle),
    oracle("aclnnTanhBackward", torch.ops.aten.tanh_backward),
    oracle(
        "aclnnRoundDecimals",
        _round_decimals,
        (T(3, 4), 2),
        (T(edges=0), 0),
        (T(edges=0), 1),
        dtypes="INT64",
    ),
    *_losing_signed_zeros(
        "DOUBLE",
        "RoundDecimals",
        _round_decimals,
        (T(3, 4), 2),
        (T(edges=0), 0),
        (T(edges=0), 1),
        (T(values=[5, 15, 25, -25, -35, 14, 26, -4]), -1),
        (T(9, low=-3000, high=3000), -2),
        (T(4), -30),
        skip="INT64",  # which a card truncates: see test_elementwise_corners.py
    ),
    oracle(
        "aclnnNanToNum",
        torch.nan_to_num,
        (T(edges=0), 0.25, 100.0, -7.0),
        (T(edges=0), float("inf"), float("-inf"), float("nan")),
        (T(), 0.0, 1.0, 2.0),
    ),
)


_ALMOST_A_TIE = np.nextafter(1.5, 0)


@pytest.mark.parametrize(
    ("name", "soc", "x", "options", "expected"),
    [
        ("Round", "A2", [-0.25, -0.0, _ALMOST_A_TIE, 0.5, 1.49], (), [0, -0.0, 2, 0, 1]),
        ("RoundDecimals", "950", [-4.0, np.nextafter(15, 0)], (-1,), [0.0, 20]),
        ("Asinh", "950", np.float32([-0.0]), (), np.float32([0])),
        ("Asinh", "A2", np.float32([-0.0]), (), np.float32([-0.0])),
        ("Tan", "950", np.float32([-0.0]), (), np.float32([0])),
        ("Rsqrt", "A2", np.complex64([2.0**80, 4]), (), np.complex64([0, 0.5])),
        ("AngleV2", "A2", -np.complex64([1, 0]), (), np.float32([np.pi, 0])),
    ],
)
def test_corner(name, soc, x, options, expected):
    acl, expected = Acl(soc=soc), np.asarray(expected)
    out, address = acl.tensor(np.ones_like(expected))
    assert acl.run("aclnn" + name, acl.tensor(np.asarray(x))[0], *options, out) == 0
    actual = acl.download(address, expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual.real), np.signbit(expected.real))


@pytest.mark.parametrize(("name", "dtype"), [("aclnnIsInf", bool), ("aclnnAngleV2", np.float32)])
def test_a_generated_operator_fills_the_start_of_a_larger_output(name, dtype):
    acl = Acl(soc="A2")
    out, address = acl.tensor(np.ones(40, dtype))
    assert acl.run(name, acl.tensor(np.ones((4, 8), np.float32))[0], out) == 0
    np.testing.assert_array_equal(acl.download(address, (40,), dtype), [0] * 32 + [1] * 8)


@pytest.mark.parametrize("repeats", [1, 300_000])  # the second is computed in blocks
@pytest.mark.parametrize(
    ("name", "x", "dtype", "codes"),
    [
        ("aclnnSqrt", np.float16([1, 4]), DType.HIFLOAT8, np.uint8([0x08, 0x10])),
        ("aclnnSqrt", np.float16([1, 4]), DType.FLOAT4_E2M1, np.uint8([0x42])),
        ("aclnnSqrt", np.float16([1, 4]), DType.COMPLEX32, np.float16([1, 0, 2, 0])),
        ("aclnnNeg", np.int32([1, -3]), DType.INT4, np.uint8([0x3F])),
    ],
)
def test_the_950_casts_a_result_to_a_coded_dtype(name, x, dtype, codes, repeats):
    acl, x, codes = Acl(soc="950"), np.tile(x, repeats), np.tile(codes, repeats)
    address = acl.upload(np.zeros_like(codes))
    assert acl.run(name, acl.tensor(x)[0], acl.describe(address, x.shape, dtype)) == 0
    np.testing.assert_array_equal(acl.download(address, codes.shape, codes.dtype), codes)


@pytest.mark.parametrize(("dtype", "warns"), [(np.float32, False), (np.float64, True)])
def test_tanh_backward_warns_of_broadcasting_double(dtype, warns):
    acl = Acl()
    inputs = (acl.tensor(np.array(each, dtype))[0] for each in ([4], [0, 0.5]))
    out, address = acl.tensor(np.zeros(2, dtype))
    assert acl.run("aclnnTanhBackward", *inputs, out) == 0
    np.testing.assert_array_equal(acl.download(address, (2,), dtype), [4, 3])
    assert acl.rules == ["operator.unspecified"] * warns


def test_asin_of_bf16_is_computed_in_float_before_the_950():
    acl, x = Acl(soc="A2"), torch.linspace(-1, 1, 33).bfloat16()
    source = acl.tensor(x.float().numpy().astype(ml_dtypes.bfloat16))[0]
    out, address = acl.tensor(np.zeros(33, np.float32))
    assert acl.run("aclnnAsin", source, out) == 0
    np.testing.assert_allclose(acl.download(address, (33,), np.float32), x.float().asin(), 1e-6)


def test_sinc_of_float16_rounds_each_step_before_the_950():
    acl, x = Acl(soc="A2"), torch.tensor([0, 0.3, 10, 100.5]).half()
    angle = x * torch.tensor([torch.pi]).half()
    expected = torch.where(x == 0, 1, angle.sin() / angle)
    out, address = acl.tensor(np.zeros(4, np.float16))
    assert acl.run("aclnnSinc", acl.tensor(x.numpy())[0], out) == 0
    np.testing.assert_array_equal(acl.download(address, (4,), np.float16), expected)
