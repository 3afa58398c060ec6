"""Where a card's convolutions round an operand or a result, and where they do not."""

import numpy as np
import pytest
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run

FINE = 1 + 2.0**-13  # neither HFLOAT32 nor a 16-bit float holds it
FORMATS = {1: 47, 2: 0, 3: 30}  # by the number of axes


def _convolved(soc, dtype, x, weight, shape, stride=1, **more):
    acl, axes = Acl(soc=soc), len(shape) - 2
    x, weight, out = (
        Tensor(dtype, each, form=FORMATS[axes]) for each in (x, weight, np.zeros(shape))
    )
    run(
        acl,
        "aclnnConvolution",
        **{"input": x, "weight": weight, "output": out, "stride": [stride] * axes},
        **{"padding": [0] * axes, "dilation": [1] * axes, "outputPadding": [0] * axes},
        groups=1,
        **more,
    )
    return fetched(acl, out)


@pytest.mark.parametrize(
    ("soc", "dtype", "axes", "transposed", "is_rounded"),
    [
        ("950", "FLOAT16", 2, False, True),
        ("950", "BF16", 3, False, True),
        ("950", "FLOAT16", 2, True, False),
        ("A2", "FLOAT16", 1, False, True),
        ("A2", "BF16", 2, False, False),
        ("A2", "FLOAT16", 3, False, False),  # pointwise
        ("310P", "FLOAT16", 2, True, True),
    ],
)
def test_a_float_bias_beside_16_bits(soc, dtype, axes, transposed, is_rounded):
    x, weight = np.full((1, 1, *[2] * axes), -1), np.ones((1,) * (axes + 2))
    bias = Tensor("FLOAT", [FINE])
    out = _convolved(soc, dtype, x, weight, x.shape, bias=bias, transposed=transposed)
    assert (out == (0 if is_rounded else FINE - 1)).all()


def test_a_time_major_bias_is_rounded():
    acl = Acl(soc="950")
    x, weight, out = (Tensor("FLOAT16", [[[each]]]) for each in (-1, 1, 5))
    run(acl, "aclnnConvTbc", self=x, weight=weight, bias=Tensor("FLOAT", [FINE]), output=out)
    assert fetched(acl, out).item() == 0


@pytest.mark.parametrize(("stride", "expected"), [(64, FINE), (63, 1)])
def test_long_patches_skip_hfloat32(stride, expected):
    x, weight = np.full((1, 1, 2 * stride), FINE), np.eye(1, stride)[None]
    out = _convolved("950", "FLOAT", x, weight, (1, 1, 2), stride, cubeMathType=1)
    assert (out == expected).all()


def test_sums_of_columns_are_rounded_to_their_dtype():
    acl = Acl(soc="950")
    columns, out = Tensor("FLOAT16", [[0, 2048], [1, 0]]), Tensor("FLOAT", shape=(1, 1, 3))
    window = {"kernelSize": [1, 2], "dilation": [1, 1], "padding": [0, 0], "stride": [1, 1]}
    run(acl, "aclnnIm2colBackward", gradOutput=columns, inputSize=[1, 3], **window, out=out)
    assert fetched(acl, out).ravel().tolist() == [0, 2048, 0]
