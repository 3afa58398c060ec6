"""Deformable convolution after an overflow, with one tap and an image of one row of ones."""

import numpy as np
import pytest
from numpy import inf, nan
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run

NCHW = 0
GEOMETRY = {
    **{"kernelSize": [1, 1], "stride": [1] * 4, "padding": [0] * 4, "dilation": [1] * 4},
    **{"groups": 1, "deformableGroups": 1, "modulated": True},
}


def _rows(*channels):
    return Tensor("FLOAT", np.array(channels, float)[None, :, None], form=NCHW)


@pytest.mark.parametrize(
    ("soc", "expected"), [("950", [1, nan, nan, nan, nan, 0]), ("A2", [1, nan, nan, 0, 0, 0])]
)
def test_shifts_that_are_not_finite(soc, expected):
    acl, out, samples = Acl(soc=soc), _rows([7] * 6), _rows([7] * 6)
    offset = _rows([0, nan, 0, inf, nan, 9], [0, 0, nan, 0, 9, 0], [1] * 6)
    operands = {"x": _rows([1] * 6), "weight": _rows([1]), "offset": offset}
    run(acl, "aclnnDeformableConv2d", **operands, **GEOMETRY, out=out, deformOutOptional=samples)
    for each in (out, samples):
        np.testing.assert_array_equal(fetched(acl, each).ravel(), expected)


def test_a_tap_outside_gets_no_gradient_even_of_infinity():
    acl, of_offset = Acl(soc="950"), _rows(*[[7] * 4] * 3)
    run(
        acl,
        "aclnnDeformableConv2dBackward",
        **{"input": _rows([1] * 4), "weight": _rows([1]), "offsetOut": _rows([0, 1, 0, 0])},
        gradOutput=_rows([inf, 2, inf, inf]),
        offset=_rows([-1, 0, 9, nan], [0] * 4, [1] * 4),
        **GEOMETRY,
        **{"gradInput": _rows([7] * 4), "gradWeight": _rows([7]), "gradOffset": of_offset},
        gradBias=Tensor("FLOAT", [7]),
    )
    assert fetched(acl, of_offset)[0, :, 0].tolist() == [[0] * 4, [0, -2, 0, 0], [0, 2, 0, 0]]
