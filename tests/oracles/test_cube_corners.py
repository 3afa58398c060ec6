"""Where a card's products and convolutions round early, or get a documented call wrong."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run

FINE = 1 + 2.0**-13  # neither HFLOAT32 nor FLOAT16 holds it
ODD = 2049.0  # nor does FLOAT16 hold this
WARNING = ["operator.unspecified"]
NCHW, NCL = 0, 47


def _rounded(value, dtype=torch.float16):
    return torch.tensor(value).to(dtype).item()


def _image(values, dtype="FLOAT"):
    return Tensor(dtype, values, form=NCL if np.ndim(values) == 3 else NCHW)


@pytest.mark.parametrize(
    ("dtype", "left", "right", "out_dtype", "mode", "expected"),
    [
        ("FLOAT", [[FINE]], [[1]], "FLOAT", 3, FINE),
        ("FLOAT", [[FINE, 0]], [[1], [1]], "FLOAT", 3, 1),
        ("FLOAT16", [2048, 1], [1, 1], "FLOAT", 0, _rounded(ODD)),
        ("FLOAT16", [[2048, 1]], [[1], [1]], "FLOAT", 0, ODD),
        ("BF16", [[256, 1]], [[1], [1]], "FLOAT16", 0, _rounded(257.0, torch.bfloat16)),
    ],
)
def test_how_a_product_is_rounded(dtype, left, right, out_dtype, mode, expected):
    acl, out = Acl(soc="A2"), Tensor(out_dtype, shape=(1, 1))
    factors = {"self": Tensor(dtype, left), "mat2": Tensor(dtype, right)}
    run(acl, "aclnnMatmul", **factors, out=out, cubeMathType=mode)
    assert fetched(acl, out).item() == expected


@pytest.mark.parametrize(("soc", "expected"), [("A2", FINE), ("950", 1)])
def test_gemm_keeps_float_beside_bf16_before_the_950(soc, expected):
    acl, out = Acl(soc=soc), Tensor("FLOAT", shape=(1, 1))
    factors = {"A": Tensor("FLOAT", [[FINE, 0]]), "B": Tensor("BF16", [[1], [1]])}
    run(acl, "aclnnGemm", **factors, C=Tensor("FLOAT", [[0]]), alpha=1, out=out, cubeMathType=2)
    assert fetched(acl, out).item() == expected


@pytest.mark.parametrize(("batch", "rules"), [(1, WARNING), (2, [])])
def test_addbmm_warns_of_a_row_that_a_card_repeats(batch, rules):
    acl, out = Acl(soc="A2"), Tensor("FLOAT", shape=(1, 1))
    one, addend = acl.scalar(np.float32(1)), Tensor("FLOAT", [5])
    left = Tensor("FLOAT", np.ones((batch, 1, 2)))
    right = Tensor("FLOAT", np.ones((2, 2, 1)))
    tensors = {"self": addend, "batch1": left, "batch2": right, "out": out}
    run(acl, "aclnnAddbmm", **tensors, alpha=one, beta=one)
    assert (fetched(acl, out).item(), acl.rules) == (5 + 2 * 2, rules)


@pytest.mark.parametrize(("strides", "rules"), [((2, 1), WARNING), ((1, 2), [])])
def test_split_weights_must_lie_alike(strides, rules):
    acl, zeros = Acl(soc="950"), np.zeros(4, np.uint16)
    x, high, low = (
        acl.describe(acl.upload(zeros), (2, 2), "BF16", each) for each in ((2, 1), (1, 2), strides)
    )
    out = Tensor("FLOAT", shape=(2, 2))
    run(acl, "aclnnMatmulEmuSplitWeight", x=x, wHigh=high, wLow=low, y=out, wLowScale=1 / 256)
    assert acl.rules == rules


@pytest.mark.parametrize(("step", "rules"), [(2, WARNING), (1, [])])
def test_split_weights_of_one_column_must_be_dense_beside_a_transposed_one(step, rules):
    acl, out = Acl(soc="950"), Tensor("FLOAT", shape=(1, 1))
    high = Tensor("BF16", [[1], [1]], strides=(1, 2))
    low = Tensor("BF16", np.zeros(4), shape=(2, 1), strides=(step, 1), storage=(4,))
    x = Tensor("BF16", [[1, 1]])
    run(acl, "aclnnMatmulEmuSplitWeight", x=x, wHigh=high, wLow=low, y=out, wLowScale=1 / 256)
    assert acl.rules == rules


def test_an_infinity_meets_both_split_weights():
    acl, out = Acl(soc="950"), Tensor("FLOAT", shape=(1, 3))
    high, low = torch.ones(1, 3), torch.tensor([[1.0, 0, -1]])
    weights = {"wHigh": Tensor("BF16", high.numpy()), "wLow": Tensor("BF16", low.numpy())}
    x = Tensor("BF16", [[np.inf]])
    run(acl, "aclnnMatmulEmuSplitWeight", x=x, **weights, y=out, wLowScale=1 / 256)
    np.testing.assert_array_equal(fetched(acl, out), np.inf * high + np.inf * low / 256)


@pytest.mark.parametrize(
    ("soc", "indices", "adapters", "width", "rules"),
    [
        ("910B3", [0] * 20, 1, 640, WARNING),
        ("910B3", [-1], 1, 640, []),
        ("910B3", [0] * 21, 1, 640, []),
        ("910B1", [0], 1, 640, []),
        ("910B3", [3] * 40, 4, 16, WARNING),
        ("910B3", [2] * 40, 4, 16, []),  # the count catches up within the first core's two rows
        ("910B3", [0] * 20 + [3] * 20, 4, 16, WARNING),
        ("910B3", [0] * 20 + [-1] * 20, 4, 16, WARNING),  # the second idle core takes adapter 3
        ("910B3", [0] * 38 + [-1] * 2, 4, 16, []),
        ("910B3", [3, -1, 0, 2, 1] * 8, 4, 16, []),
        ("310P", [1], 32, 16, WARNING),
        ("310P", [1], 31, 16, []),
    ],
)
def test_adapters_that_a_card_misses_get_a_warning(soc, indices, adapters, width, rules):
    acl, y = Acl(soc=soc), Tensor("FLOAT16", np.zeros((len(indices), width)))
    x = Tensor("FLOAT16", np.ones((len(indices), 16)))
    weight = Tensor("FLOAT16", np.ones((adapters, 1, width, 16)))
    chosen = Tensor("INT32", indices)
    run(acl, "aclnnAddLora", y=y, x=x, weightB=weight, indices=chosen, scale=1, out=y)
    assert (fetched(acl, y) == 16 * (np.array(indices)[:, None] >= 0)).all()
    assert acl.rules == rules


@pytest.mark.parametrize(("x", "scale", "expected"), [(5000, 0.5, np.inf), (1000, 1e-8, 0)])
def test_an_adapter_is_scaled_in_float16(x, scale, expected):
    acl, y = Acl(soc="A2"), Tensor("FLOAT16", np.zeros((1, 16)))
    inputs = {"x": Tensor("FLOAT16", np.full((1, 16), x)), "indices": Tensor("INT32", [0])}
    weight = Tensor("FLOAT16", np.ones((1, 1, 16, 16)))
    run(acl, "aclnnAddLora", y=y, **inputs, weightB=weight, scale=scale, out=y)
    assert (fetched(acl, y) == expected).all()


@pytest.mark.parametrize(
    ("stride", "length", "bias", "rules"),
    [(64, 128, [3], WARNING), (64, 130, None, WARNING), (64, 128, None, []), (63, 130, [3], [])],
)
def test_long_patches_of_one_channel_get_a_warning(stride, length, bias, rules):
    acl, out = Acl(soc="950"), _image(np.zeros((2, 1, 2)))
    x, weight = _image(np.ones((2, 1, length))), _image(np.ones((1, 1, stride)))
    window = {"stride": [stride], "padding": [0], "dilation": [1], "groups": 1}
    added = bias and Tensor("FLOAT", bias)
    run(acl, "aclnnConvolution", input=x, weight=weight, bias=added, **window, output=out)
    assert (fetched(acl, out) == stride + sum(bias or [])).all()
    assert acl.rules == rules


@pytest.mark.parametrize(("groups", "expected"), [(1, ODD), (2, _rounded(ODD))])
def test_gradients_that_pass_through_float16(groups, expected):
    acl = Acl(soc="A2")
    of_weight, of_bias = _image(np.zeros((2, 2 // groups, 1))), Tensor("FLOAT", shape=(2,))
    mask = np.array([False, True, True])
    run(
        acl,
        "aclnnConvolutionBackward",
        gradOutput=_image([[[2048, 1]] * 2], "FLOAT16"),
        input=_image(np.ones((1, 2, 2)), "FLOAT16"),
        weight=_image(np.ones((2, 2 // groups, 1)), "FLOAT16"),
        **{"stride": [1], "padding": [0], "dilation": [1], "outputPadding": [0]},
        groups=groups,
        outputMask=acl.aclCreateBoolArray(mask.ctypes.data, 3),
        gradWeight=of_weight,
        gradBias=of_bias,
    )
    assert (fetched(acl, of_weight) == expected).all()
    assert (fetched(acl, of_bias) == _rounded(ODD)).all()


@pytest.mark.parametrize(("mode", "expected"), [(0, 2.0**-30), (2, 0)])
def test_time_major_gradients_narrow_bf16(mode, expected):
    acl, one = Acl(soc="A2"), Tensor("BF16", [[[1]]])
    of_input, of_weight = (Tensor("BF16", shape=(1, 1, 1)) for _ in range(2))
    inputs = {"self": Tensor("BF16", [[[2.0**-30]]]), "input": one, "weight": one}
    results = {"gradInput": of_input, "gradWeight": of_weight, "gradBias": Tensor("BF16", [0])}
    bias = Tensor("BF16", [0])
    run(acl, "aclnnConvTbcBackward", **inputs, bias=bias, cubeMathType=mode, **results)
    assert fetched(acl, of_input).item() == expected


def _deformable_gradients(width, groups, across):
    """Of a row of ones, with one tap, for a gradient of FINE."""
    acl, row = Acl(soc="950"), np.ones((1, 2, 1, width))
    offset = np.zeros((1, 3, 1, width))
    offset[:, 0], offset[:, 2] = across, 1
    weight = np.eye(2)[..., None, None] if groups == 1 else np.ones((2, 1, 1, 1))
    of_input, of_offset = _image(row), _image(offset)
    run(
        acl,
        "aclnnDeformableConv2dBackward",
        **{"input": _image(row), "gradOutput": _image(row * FINE), "offsetOut": _image(row)},
        **{"weight": _image(weight), "offset": _image(offset), "kernelSize": [1, 1]},
        **{"stride": [1] * 4, "padding": [0] * 4, "dilation": [1] * 4, "modulated": True},
        **{"groups": groups, "deformableGroups": 1, "gradBias": Tensor("FLOAT", [0, 0])},
        **{"gradInput": of_input, "gradWeight": _image(weight), "gradOffset": of_offset},
    )
    return fetched(acl, of_input), fetched(acl, of_offset)


@pytest.mark.parametrize(("across", "expected"), [(-1, 0), (-0.5, 2 * FINE)])
def test_a_sample_a_pixel_before_the_image_has_no_slope(across, expected):
    assert _deformable_gradients(2, 1, across)[1][0, 0, 0, 0] == expected


@pytest.mark.parametrize(
    ("width", "groups", "expected"), [(16, 2, 1), (15, 2, FINE), (16, 1, FINE)]
)
def test_deformable_gradients_of_width_16_pass_through_float16(width, groups, expected):
    assert (_deformable_gradients(width, groups, 0)[0] == expected).all()


def test_a_deformable_window_may_overhang_by_less_than_a_stride():
    acl, out = Acl(soc="950"), _image(np.zeros((1, 1, 1, 1)))
    x, weight = torch.arange(4.0).reshape(1, 1, 2, 2), torch.arange(9.0).reshape(1, 1, 3, 3)
    offset = _image(np.repeat([0, 0, 1], 9).reshape(1, 27, 1, 1))
    run(
        acl,
        "aclnnDeformableConv2d",
        **{"x": _image(x.numpy()), "weight": _image(weight.numpy()), "offset": offset},
        **{"kernelSize": [3, 3], "stride": [1, 1, 2, 2], "padding": [0] * 4, "dilation": [1] * 4},
        **{"groups": 1, "deformableGroups": 1, "modulated": True, "out": out},
    )
    assert fetched(acl, out).item() == F.conv2d(F.pad(x, (0, 1, 0, 1)), weight).item()
