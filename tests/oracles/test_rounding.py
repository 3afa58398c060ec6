import decimal

import numpy as np
import pytest
import torch
from support.differential import S, T, differential, oracle

from aclnn_emu._base.dtypes import DType

IN_TORCH = {1: torch.round, 2: torch.floor, 3: torch.ceil, 5: torch.trunc, 7: torch.frac}


def half_away(x):
    return float(decimal.Decimal(x).to_integral_value(decimal.ROUND_HALF_UP))


def to_odd(x):
    return torch.where(x.floor() % 2 == 1, x.floor(), x.ceil())


def rounded(tensors, mode):
    by_mode = IN_TORCH | {4: lambda x: x.clone().apply_(half_away), 6: to_odd}
    function = by_mode.get(int(mode), torch.clone)
    return [function(each.double()).to(each.dtype) for each in tensors]


def quantized(x, scales, zero_points, dtype, axis):
    kind = {torch.int8: torch.qint8, torch.uint8: torch.quint8, torch.int32: torch.qint32}[dtype]
    zero_points = torch.zeros(len(scales)) if zero_points is None else zero_points
    if len(scales) == 1:
        return torch.quantize_per_tensor(x.float(), scales[0], int(zero_points), kind).int_repr()
    return torch.quantize_per_channel(
        x.float(), scales, zero_points.long(), axis % x.ndim, kind
    ).int_repr()


def scales(*values):
    return T(values=values, dtype="FLOAT")


LISTS = [T(3, 4), T(), T(0, 2), T(values=[0.5, -0.5, 1.5, 2.5, -2.5, 2, -3, 0.49999997])]
WIDE = T(3, 4, low=-200, high=200)

test_against_pytorch = differential(
    oracle(
        "aclnnForeachRoundOffNumber",
        rounded,
        *((LISTS, T(values=[mode], dtype="INT8")) for mode in range(9)),
        soc="A2",
        warns=("operator.unspecified",),  # of the strided outputs
    ),
    oracle(
        "aclnnForeachRoundOffNumberV2",
        rounded,
        *((LISTS, S(mode, "INT64")) for mode in range(9)),
        ([T(edges=0)], S(2, "INT8")),
        soc="A2",
        warns=("operator.unspecified",),  # of the strided outputs
    ),
    # PyTorch rounds before it adds the zero point, so only an even one gives the same ties.
    oracle(
        "aclnnQuantize",
        quantized,
        (WIDE, scales(0.5, 1, 2), T(values=[-4, 0, 100], dtype="INT8"), "INT8", 0),
        (WIDE, scales(0.5, 1, 2, 4), T(values=[0, 2, 128, 6], dtype="UINT8"), "UINT8", -1),
        (WIDE, scales(0.125), T(values=[1000], dtype="INT32"), "INT32", 7),
        (T(values=[0.5, 1.5, 2.5, -0.5, 1e4, -1e4]), scales(1), None, "INT8", 0),
    ),
)


def quantize(acl, values, dtype, zero_point=0):
    x, scale, zero = (acl.tensor(np.float32(each))[0] for each in (values, [2], [zero_point]))
    address = acl.malloc(len(values) * dtype.itemsize)
    assert (
        acl.run(
            "aclnnQuantize", x, scale, zero, dtype, 0, acl.describe(address, [len(values)], dtype)
        )
        == 0
    )
    return acl.download(address, [len(values)], "i4" if dtype is DType.INT32 else "u1").tolist()


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [(DType.FLOAT8_E4M3FN, torch.float8_e4m3fn), (DType.FLOAT8_E5M2, torch.float8_e5m2)],
)
def test_quantizing_to_8_bit_floats_saturates(acl, dtype, kind):
    x, largest = torch.tensor([0.3, -7.7, 100, 1e6, -torch.inf]), torch.finfo(kind).max
    expected = (x / 2).clamp(-largest, largest).to(kind).view(torch.uint8)
    assert quantize(acl, x.tolist(), dtype) == expected.tolist()


def test_quantizing_saturates_hifloat8_and_int32(acl):
    assert quantize(acl, [2, 1e6, -1e6], DType.HIFLOAT8) == [0x08, 0x6E, 0xEE]
    assert quantize(acl, [1e10, -np.inf], DType.INT32) == [2**31 - 1, -(2**31)]


def test_the_zero_point_is_added_before_rounding(acl):
    assert quantize(acl, [1, 3], DType.UINT8, zero_point=1) == [2, 2]
