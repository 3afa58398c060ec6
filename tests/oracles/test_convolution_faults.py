"""Convolutions that a card gets wrong or cannot run get the documented result and a warning."""

import numpy as np
import pytest
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run

from aclnn_emu._base.dtypes import DType

WARNING = ["operator.unspecified"]
NCHW, NCDHW, FRACTAL_Z_3D, NCL = 0, 30, 33, 47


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
    ("soc", "width", "step", "sides", "rules"),
    [
        ("A2", 2049, 2, 2, WARNING),
        ("A2", 2049, 1, 4, WARNING),
        ("A2", 2049, 1, 2, []),
        ("A2", 2048, 2, 4, []),
        ("950", 2049, 2, 4, []),
    ],
)
def test_a_long_strided_row(soc, width, step, sides, rules):
    acl, size = Acl(soc=soc), width * step
    address, strides = acl.upload(np.ones(size, "f4")), [size, size, size, step]
    x = acl.describe(address, (1, 1, 1, width), DType.FLOAT, strides, 0, [size], NCHW)
    weight = Tensor("FLOAT", np.ones((1, 1, 1, 2)), form=NCHW)
    out = Tensor("FLOAT", np.zeros((1, 1, 1, 2 * width)), form=NCHW)
    window = {"stride": [1, 2], "padding": [0] * sides, "dilation": [1, 1], "outputPadding": [0, 0]}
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


def _convolved(acl, x, weight, shape, groups, dtype="FLOAT", **more):
    axes, form = x.ndim - 2, NCHW if x.ndim == 4 else NCL
    x, weight, out = (Tensor(dtype, each, form=form) for each in (x, weight, np.zeros(shape)))
    window = {"stride": [1] * axes, "dilation": [1] * axes, "padding": [0] * axes}
    run(
        acl,
        "aclnnConvolution",
        **{"input": x, "weight": weight, "output": out, "outputPadding": [0] * axes},
        **window,
        groups=groups,
        **more,
    )
    return fetched(acl, out)


@pytest.mark.parametrize(
    ("soc", "dtype", "channels", "multiplier", "size", "rules"),
    [
        ("950", "FLOAT16", 24, 2, (3, 3), WARNING),
        ("950", "FLOAT", 12, 2, (128,), WARNING),
        ("950", "FLOAT", 12, 2, (129,), []),
        ("950", "FLOAT", 24, 2, (3, 3), []),
        ("950", "FLOAT16", 24, 1, (3, 3), []),
        ("950", "FLOAT16", 12, 2, (3, 3), []),
        ("A2", "FLOAT16", 24, 2, (3, 3), []),
    ],
)
def test_depthwise_filters_in_a_partial_set(soc, dtype, channels, multiplier, size, rules):
    acl, filters = Acl(soc=soc), channels * multiplier
    x, weight = np.ones((1, channels, *size)), np.full((filters, 1, *[1] * len(size)), 3)
    assert (_convolved(acl, x, weight, (1, filters, *size), channels, dtype) == 3).all()
    assert acl.rules == rules


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("soc", "width", "kernel", "spoiled", "rules"),
    [
        ("950", 1, 1, [0], WARNING),
        ("A2", 1, 1, [1], WARNING),
        ("A2", 1, 1, [0, 1], []),
        ("A2", 1, 1, [], []),
        ("A2", 16, 1, [0], []),  # each group fills its own tile
        ("A2", 1, 16, [0], WARNING),
        ("950", 1, 16, [0], []),  # too large a kernel to share
    ],
)
def test_infinity_beside_other_groups(soc, width, kernel, spoiled, rules, transposed):
    acl, (size, steps) = Acl(soc=soc), (1, kernel) if transposed else (kernel, 1)
    x, weight = np.ones((1, 2, width, size, size)), np.ones((2 * width, width, kernel, kernel))
    x[:, spoiled] = np.inf
    shape = 1, 2 * width, steps, steps
    out = _convolved(
        acl, x.reshape(1, -1, size, size), weight, shape, 2, "FLOAT16", transposed=transposed
    )
    expected = [np.inf if group in spoiled else width * size**2 for group in range(2)]
    assert (out.reshape(2, -1) == np.c_[expected]).all()
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "step", "rules"), [("A2", 2, WARNING), ("A2", 1, []), ("950", 2, [])]
)
def test_a_strided_bias_in_one_dimension(soc, step, rules):
    acl = Acl(soc=soc)
    bias = acl.describe(acl.upload(np.arange(4, dtype="f4")), (2,), DType.FLOAT, [step], 0, [4])
    x, weight = np.ones((1, 1, 2)), np.ones((1, 2, 1))
    out = _convolved(acl, x, weight, (1, 2, 2), 1, bias=bias, transposed=True)
    assert out.tolist() == [[[1, 1], [1 + step] * 2]]
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "kernel", "dilation", "padding", "rules"),
    [
        ("A2", 2, 256, 0, WARNING),
        ("A2", 256, 1, 0, WARNING),
        ("A2", 2, 1, 256, WARNING),
        ("A2", 2, 255, 255, []),
        ("950", 2, 256, 256, []),
    ],
)
def test_the_gradient_of_windows_beyond_the_page(soc, kernel, dilation, padding, rules):
    acl, mask, size = Acl(soc=soc), np.array([False, True, False]), 300
    steps = size + 2 * padding - dilation * (kernel - 1)
    grad, x, weight, of_weight = (
        Tensor("FLOAT", np.ones((1, 1, each)), form=NCL) for each in (steps, size, kernel, kernel)
    )
    run(
        acl,
        "aclnnConvolutionBackward",
        **{"gradOutput": grad, "input": x, "weight": weight, "gradWeight": of_weight},
        **{"stride": [1], "padding": [padding], "dilation": [dilation], "outputPadding": [0]},
        groups=1,
        outputMask=acl.aclCreateBoolArray(mask.ctypes.data, 3),
    )
    assert (fetched(acl, of_weight) == min(size, steps)).all()
    assert acl.rules == rules


def _input_gradient(acl, grad, x, weight, stride, **more):
    """Of tensors of ones, given by their shapes."""
    axes, mask = len(stride), np.array([True, False, False])
    grad, x, weight, of_input = (
        Tensor("FLOAT", np.ones(each), form=NCL if axes == 1 else NCDHW)
        for each in (grad, x, weight, x)
    )
    run(
        acl,
        "aclnnConvolutionBackward",
        **{"gradOutput": grad, "input": x, "weight": weight, "gradInput": of_input},
        **{"padding": [0] * axes, "dilation": [1] * axes, "outputPadding": [0] * axes},
        stride=stride,
        groups=1,
        outputMask=acl.aclCreateBoolArray(mask.ctypes.data, 3),
        **more,
    )
    return fetched(acl, of_input)


@pytest.mark.parametrize(("steps", "rules"), [(20001, WARNING), (20000, [])])
def test_the_gradient_of_a_long_transposed_result(steps, rules):
    acl, shapes = Acl(soc="950"), [(1, 1, each) for each in (50 * steps, steps, 50)]
    assert (_input_gradient(acl, *shapes, [50], transposed=True) == 50).all()
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "mode", "side", "rules"),
    [("A2", 2, 3, WARNING), ("A2", 2, 75, []), ("A2", 1, 3, []), ("950", 2, 3, [])],
)
def test_a_narrowed_gradient_in_3d(soc, mode, side, rules):
    acl, (grad, x) = Acl(soc=soc), [(1, 1, depth, side, side) for depth in (2, 3)]
    result = _input_gradient(acl, grad, x, (1, 1, 2, 1, 1), [1, 1, 1], cubeMathType=mode)
    assert (result.reshape(3, -1) == np.c_[[1, 2, 1]]).all()
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "kernel", "filters", "rules"),
    [("950", 2, 1, WARNING), ("950", 1, 1, []), ("950", 2, 2, []), ("A2", 2, 1, [])],
)
def test_time_major_gradients_of_one_channel(soc, kernel, filters, rules):
    acl, steps = Acl(soc=soc), 4 - kernel
    shapes = {
        "self": (steps, 1, filters),
        **dict.fromkeys(("input", "gradInput"), (3, 1, 1)),
        **dict.fromkeys(("weight", "gradWeight"), (kernel, 1, filters)),
        **dict.fromkeys(("bias", "gradBias"), (filters,)),
    }
    tensors = {name: Tensor("FLOAT", np.ones(shape)) for name, shape in shapes.items()}
    run(acl, "aclnnConvTbcBackward", **tensors)
    assert (fetched(acl, tensors["gradWeight"]) == steps).all()
    assert acl.rules == rules


def test_a_tiled_weight_with_packed_scales():
    acl, shape = Acl(soc="950"), (1,) * 5
    address, storage = acl.upload(np.ones(16 * 32, "i1")), [1, 1, 16, 32]
    weight = acl.describe(address, shape, DType.INT8, None, 0, storage, FRACTAL_Z_3D)
    x, out = (Tensor(each, np.full(shape, 3), form=NCDHW) for each in ("INT8", "FLOAT16"))
    run(
        acl,
        "aclnnQuantConvolutionWeightNz",
        **{"input": x, "weight": weight, "output": out, "groups": 1},
        **{"stride": [1] * 3, "padding": [0] * 3, "dilation": [1] * 3},
        scale=Tensor("INT64", np.array([2], "f4").view("u4")),
    )
    assert fetched(acl, out).item() == 6
    assert acl.rules == WARNING
