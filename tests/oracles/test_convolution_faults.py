"""Documented transposed convolutions that one product cannot run get a result and a warning."""

import numpy as np
import pytest
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run

from aclnn_emu._base.dtypes import DType

WARNING = ["operator.unspecified"]
NCHW, NCL = 0, 47


@pytest.mark.parametrize(
    ("soc", "stride", "kernel", "rules"),
    [("950", 64, 64, WARNING), ("950", 2, 512, WARNING), ("950", 63, 511, []), ("A2", 64, 64, [])],
)
def test_the_gradient_of_long_windows(soc, stride, kernel, rules):
    acl, mask = Acl(soc=soc), np.array([True, False, False])
    grad, x, weight, of_input = (
        Tensor("FLOAT", np.ones((1, 1, each)), form=NCL) for each in (stride + kernel, 2, kernel, 2)
    )
    run(
        acl,
        "aclnnConvolutionBackward",
        **{"gradOutput": grad, "input": x, "weight": weight, "gradInput": of_input},
        **{"stride": [stride], "padding": [0], "dilation": [1], "outputPadding": [0]},
        transposed=True,
        groups=1,
        outputMask=acl.aclCreateBoolArray(mask.ctypes.data, 3),
    )
    assert (fetched(acl, of_input) == kernel).all()
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "width", "step", "rules"),
    [("A2", 2049, 2, WARNING), ("A2", 2049, 1, []), ("A2", 2048, 2, []), ("950", 2049, 2, [])],
)
def test_a_long_strided_row(soc, width, step, rules):
    acl, size = Acl(soc=soc), width * step
    address, strides = acl.upload(np.ones(size, "f4")), [size, size, size, step]
    x = acl.describe(address, (1, 1, 1, width), DType.FLOAT, strides, 0, [size], NCHW)
    weight = Tensor("FLOAT", np.ones((1, 1, 1, 2)), form=NCHW)
    out = Tensor("FLOAT", np.zeros((1, 1, 1, 2 * width)), form=NCHW)
    window = {"stride": [1, 2], "padding": [0, 0], "dilation": [1, 1], "outputPadding": [0, 0]}
    run(
        acl,
        "aclnnConvolution",
        input=x,
        weight=weight,
        **window,
        transposed=True,
        groups=1,
        output=out,
    )
    assert (fetched(acl, out) == 1).all()
    assert acl.rules == rules
