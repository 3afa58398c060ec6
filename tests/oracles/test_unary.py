import ml_dtypes
import numpy as np
import torch
from support.differential import T, differential, oracle
from support.library import Acl

# Each has the name of its counterpart in PyTorch.
_PLAIN = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Digamma Erf Erfc Exp Expm1 IsFinite IsInf "
    "IsNegInf IsPosInf Lgamma Log Log10 Log1p Log2 Neg Reciprocal Round Rsqrt Sin Sinh Sqrt "
    "Square Tan Tanh Trunc"
)


def _counterpart(name):
    function = getattr(torch, name.lower())
    if name == "Abs":
        return lambda x: x if x.dtype == torch.bool else function(x)
    return function


def _round_decimals(x, decimals):
    return torch.round(x.double(), decimals=decimals).to(x.dtype)


test = differential(
    *(oracle("aclnn" + name, _counterpart(name)) for name in _PLAIN.split()),
    oracle("aclnnFloor", lambda x: torch.floor(x.double()).to(x.dtype)),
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
    oracle(
        "aclnnRoundDecimals",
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
