"""Quantisation to 8 bits with FLOAT scales, alone or after a gate or a norm."""

import numpy as np
import pytest
import torch
from support.dense_operands import keeping_dense
from support.differential import S, T, differential, oracle
from support.low_bits import (
    E2M1,
    E4M3,
    E5M2,
    E8M0,
    HIF8,
    UNTOUCHED,
    Tensor,
    call,
    expect,
    held,
    largest,
    like,
    mx,
    nearest,
    normal,
)
from torch.nn import functional

from aclnn_emu._base.dtypes import DType

ENDS = [5, 5, 140, 200]


def _cast(values, dtype):
    if dtype == "INT8":
        return dtype, np.clip(np.rint(values), -128, 127)
    return dtype, nearest(values, dtype, "round" if dtype == HIF8 else "rint")


def _in_rectangles(x, height, width, most, bound=np.inf):
    """The scaled values and the scales, in float32."""
    x = x.astype(np.float32)
    scales = np.empty_like(x[..., ::height, ::width])
    for *batch, row, column in np.ndindex(*scales.shape):
        part = x[*batch, row * height :, column * width :][:height, :width]
        scales[*batch, row, column] = scale = min(abs(part).max() / np.float32(most), bound)
        part /= scale or 1
    return x, scales


@pytest.mark.parametrize(
    ("soc", "dtype", "height", "most"),
    [
        ("A2", "INT8", 1, 127),
        ("950", E4M3, 128, 448),
        ("950", E5M2, 1, 57344),
        ("950", HIF8, 1, 56),
    ],
)
def test_rectangles(soc, dtype, height, most):
    x = normal(2, 130, 140) * (np.arange(140) < 128)
    scaled, scales = _in_rectangles(x, height, 128, most)
    inputs = Tensor("BF16", x), 0, "round" if dtype == HIF8 else None, DType[dtype], height, 128
    expected = _cast(scaled, dtype), ("FLOAT", scales)
    expect("aclnnDynamicBlockQuantV2", (*inputs, most * (dtype == HIF8)), *expected, soc=soc)


def test_min_scale_bounds_the_scale_from_above():
    x = normal(2, 64) * [[1], [64]]
    scaled, scales = _in_rectangles(x, 1, 64, 448, bound=1 / 16)
    inputs = Tensor("BF16", x), 16, "rint", DType[E4M3], 1, 64
    expect("aclnnDynamicBlockQuant", inputs, _cast(scaled, E4M3), ("FLOAT", scales))
    assert scales[0] < scales[1] == 1 / 16


@pytest.mark.parametrize(
    ("soc", "elements", "scale"), [("A2", [127, 12], 0.25), ("950", [0, 0], np.inf)]
)
def test_min_scale_bounds_an_infinite_scale_only_before_the_950(soc, elements, scale):
    inputs = Tensor("BF16", [[np.inf, 3]]), 4, "rint", DType.INT8, 1, 128
    expect("aclnnDynamicBlockQuant", inputs, ("INT8", [elements]), ("FLOAT", [[scale]]), soc=soc)


def test_the_scales_of_a_matrix_fill_the_start_of_a_larger_output():
    inputs = Tensor("BF16", [[127], [254]]), 0, "rint", DType.INT8, 1, 128
    outputs = like("INT8", [[0], [0]]), like("FLOAT", np.zeros((2, 1, 3)))
    call("aclnnDynamicBlockQuant", *inputs, *outputs)
    assert outputs[1].values.ravel()[:2].tolist() == [1, 2]


@pytest.mark.parametrize(("version", "dtype", "most"), [("", E4M3, ()), ("V2", HIF8, (100,))])
def test_rectangles_in_groups(version, dtype, most):
    x, scales = normal(2, 200, 70), np.zeros((2, 5, 2))
    parts = [_in_rectangles(each, 128, 64, *most or [448]) for each in np.split(x, ENDS[:-1], 1)]
    scales[:, [0, 2, 3, 4]] = np.concatenate([own for _, own in parts], 1)
    expected = _cast(np.concatenate([scaled for scaled, _ in parts], 1), dtype), ("FLOAT", scales)
    tensors, rounding = (Tensor("BF16", x), Tensor("INT32", ENDS)), "round" if most else "rint"
    inputs = *tensors, 0, rounding, DType[dtype], 128, 64, 0, *most
    expect("aclnnGroupedDynamicBlockQuant" + version, inputs, *expected)


@pytest.mark.parametrize(("dtype", "rounding"), [(E4M3, "rint"), (E5M2, "rint"), (HIF8, "round")])
def test_a_given_scale_and_the_maximum(dtype, rounding):
    x, scales = normal(6, 2, 5, spread=8), np.array([3, 0.5, 1024])
    inputs = Tensor("BF16", x), Tensor("FLOAT", [3]), rounding, DType[dtype]
    expect("aclnnQuantMax", inputs, _cast(3 * x, dtype), ("BF16", [abs(x).max()]))
    tensors = Tensor("BF16", x), Tensor("FLOAT", scales), Tensor("INT64", [1, 4, 6])
    y = _cast(x * scales.repeat([1, 3, 2])[:, None, None], dtype)
    peaks = [abs(each).max() for each in np.split(x, [1, 4])]
    expect("aclnnGroupedQuantMax", (*tensors, rounding, DType[dtype]), y, ("BF16", peaks))


def test_a_given_scale_turns_nan_into_zero():
    inputs = Tensor("BF16", [np.nan, np.inf, 1]), Tensor("FLOAT", [2]), "rint", DType[E4M3]
    expect("aclnnQuantMax", inputs, (E4M3, [0, 448, 2]), ("BF16", [np.nan]))


@pytest.mark.parametrize(
    ("dtype", "peaks"), [("FLOAT16", [0, 65504, 0]), ("FLOAT", [np.nan, np.inf, 0])]
)
def test_the_maxima_of_groups_saturate_in_16_bits(dtype, peaks):
    tensors = Tensor(dtype, [[np.nan], [np.inf]]), Tensor("FLOAT", [1] * 3)
    inputs = *tensors, Tensor("INT64", [1, 2, 2]), "rint", DType[E4M3]
    expect("aclnnGroupedQuantMax", inputs, (E4M3, [[0], [448]]), (dtype, peaks))


@pytest.mark.parametrize(
    ("dtype", "size", "place", "is_missed"),
    [
        ("FLOAT", 5184, 40, True),  # shares of 96, whose last register fills 32 lanes
        ("FLOAT", 5184, 70, False),
        ("BF16", 5184, 40, False),  # shares of 128
        ("BF16", 5190, 5130, True),  # the last share has 70
        ("BF16", 5190, 5125, False),
    ],
)
def test_a_maximum_that_a_card_overlooks_is_reported(dtype, size, place, is_missed):
    x = np.where(np.arange(size) == place, -2, 1)
    inputs = Tensor(dtype, x), Tensor("FLOAT", [1]), "rint", DType[E4M3]
    outputs = like(E4M3, x), like(dtype, [0])
    call("aclnnQuantMax", *inputs, *outputs, rules=["operator.unspecified"] * is_missed)
    assert outputs[1].values == 2


def test_a_nan_that_a_card_overlooks_is_reported():
    x = np.where(np.arange(5184) == 40, np.nan, 1)
    inputs = Tensor("FLOAT", x), Tensor("FLOAT", [1]), "rint", DType[E4M3]
    outputs = like(E4M3, np.ones(5184)), like("FLOAT", [0])
    call("aclnnQuantMax", *inputs, *outputs, rules=["operator.unspecified"])
    assert np.isnan(outputs[1].values)


def test_groups_that_end_beyond_the_rows_are_cut_off():
    tensors = Tensor("BF16", [[1], [-2]]), Tensor("FLOAT", [2, 4, 8]), Tensor("INT64", [1, 5, 7])
    expected = (E4M3, [[2], [-8]]), ("BF16", [1, 2, 0])
    expect("aclnnGroupedQuantMax", (*tensors, "rint", DType[E4M3]), *expected)


def test_hybrid_rounding_is_reported():
    inputs = Tensor("BF16", [1.0625]), Tensor("FLOAT", [1]), "hybrid", DType[HIF8]
    outputs = like(HIF8, [0]), like("BF16", [0])
    call("aclnnQuantMax", *inputs, *outputs, rules=["operator.unspecified"])
    assert outputs[0].values == 1.125


def _swiglu(x, weight=1, limit=np.inf):
    gate, value = torch.as_tensor(x).chunk(2, -1)
    return functional.silu(gate.clamp(max=limit)) * value.clamp(-limit, limit) * weight


def _swiglu_quant(
    x, weight, counts, scale, mode, expected, *, rounds=False, origin=False, rules=()
):
    outputs = [like(*each) for each in (*expected, ("BF16", expected[0][1] if origin else []))]
    tensors = [
        None if values is None else Tensor(dtype, values)
        for dtype, values in (("BF16", x), ("FLOAT", weight), ("INT64", counts), ("FLOAT", scale))
    ]
    attributes = DType[expected[0][0]], mode, 0, rounds, 1.5, 15, origin
    call("aclnnSwigluGroupQuant", *tensors, *attributes, *outputs, rules=rules)
    return outputs


@pytest.mark.parametrize("rounds", [False, True])
def test_weighted_swiglu_in_blocks(rounds):
    x, weight = normal(4, 512), np.array([[0.5], [0], [3], [1]])
    y = _swiglu(x, torch.tensor(weight), 1.5).numpy().reshape(4, 2, 128)
    scales = np.maximum(abs(y).max(-1), 1e-4) / 448
    scales = 2 ** np.ceil(np.log2(scales)) if rounds else scales
    expected = _cast((y / scales[..., None]).reshape(4, 256), E4M3), ("FLOAT", scales)
    elements, found, _ = _swiglu_quant(x, weight, [1, 2], None, 0, expected, rounds=rounds)
    np.testing.assert_array_equal(elements.values[:3], expected[0][1][:3])
    np.testing.assert_allclose(found.values[:3], scales[:3], 1e-6)
    assert set(elements.data[-256:]) == {UNTOUCHED}


def test_weighted_swiglu_in_blocks_keeps_nan_and_infinity():
    expected = (E5M2, np.tile([[np.nan], [np.inf]], 128)), ("FLOAT", np.ones((2, 1)))
    elements, *_ = _swiglu_quant(np.ones((2, 256)), [np.nan, np.inf], None, None, 0, expected)
    np.testing.assert_array_equal(elements.values, expected[0][1])


@pytest.mark.parametrize("dtype", [E5M2, E2M1])
def test_weighted_swiglu_in_mx(dtype):
    x = normal(2, 2, 256)
    y = _swiglu(x, 1, 1.5).numpy()
    expected = mx(held(y), dtype) if dtype == E2M1 else mx(y, dtype, limit=largest(dtype))
    outputs = _swiglu_quant(x, None, None, None, 1, expected, rounds=True)
    for output, (_, values) in zip(outputs, expected, strict=False):
        np.testing.assert_array_equal(output.values, values)
    assert outputs[1].dtype == E8M0


def test_weighted_swiglu_in_mx_wraps_the_exponents_of_nan_and_infinity():
    # NaN gives the code 0 and a factor of -2^127; infinity gives the code 255 and one of -inf.
    x, elements, scales = np.ones((2, 256)), np.full((2, 32), -np.inf), [2.0**-127, np.nan]
    x[0, 0], x[0, 129], elements[0, :2] = np.nan, 0, [np.nan, 0]
    expected = (E5M2, x[:, :128]), (E8M0, np.ones((2, 2, 2)))
    outputs = _swiglu_quant(x, [1, np.inf], None, None, 1, expected, rounds=True)
    np.testing.assert_array_equal(outputs[0].values[:, :32], elements)
    np.testing.assert_array_equal(outputs[1].values[:, 0, 0], scales)


def test_weighted_swiglu_flushes_fp4_with_a_subnormal_peak():
    expected = (E2M1, np.zeros((1, 128))), (E8M0, np.ones((1, 2, 2)))
    elements, *_ = _swiglu_quant(np.ones((1, 256)), [2.0**-127], None, None, 1, expected, rounds=1)
    np.testing.assert_array_equal(elements.values, 0)


@pytest.mark.parametrize(("width", "count"), [(8, 2), (16, 3)])
def test_weighted_swiglu_in_hifloat8_reports_unaligned_rows_and_excess_groups(width, count):
    x, expected = np.ones((2, 2 * width)), ((HIF8, np.ones((2, width))), ("FLOAT", [1]))
    elements, *_ = _swiglu_quant(
        x, None, [count], None, 3, expected, rules=["operator.unspecified"]
    )
    np.testing.assert_array_equal(elements.values, 15)


@pytest.mark.parametrize(("counts", "factor"), [([], 0), ([1, -2], 1)])
def test_the_gradient_of_weighted_swiglu_with_no_groups_or_a_negative_sum(counts, factor):
    # The slope of SiLU at 0 is a half.
    x, out = np.tile(np.repeat([0, 2], 8), (2, 1)), Tensor("FLOAT", shape=(2, 16))
    inputs = Tensor("FLOAT", np.ones((2, 8))), Tensor("FLOAT", x), None, None
    call("aclnnSwigluGroupQuantGrad", *inputs, Tensor("INT64", counts), -1, out, None)
    np.testing.assert_array_equal(out.values, factor * (x == 0))


def test_the_gradient_of_weighted_swiglu_reports_unaligned_rows():
    inputs = Tensor("FLOAT", np.ones((2, 3))), Tensor("FLOAT", np.ones((2, 6))), None, None, None
    outputs = Tensor("FLOAT", shape=(2, 6)), None
    call("aclnnSwigluGroupQuantGrad", *inputs, -1, *outputs, rules=["operator.unspecified"])


@pytest.mark.parametrize("given", [None, np.array([2.0, 8])])
def test_weighted_swiglu_in_hifloat8(given):
    x = normal(4, 32)
    y = _swiglu(x, 1, 1.5).numpy()
    scales = np.array([abs(y[:1]).max(), abs(y[1:3]).max()]) / 15
    factors = np.append((1 / scales if given is None else given)[[0, 1, 1]], 0)
    expected = _cast(y * factors[:, None], HIF8), ("FLOAT", scales if given is None else [])
    mode = 3 if given is None else 2
    elements, found, origin = _swiglu_quant(x, None, [1, 2], given, mode, expected, origin=True)
    np.testing.assert_array_equal(elements.values, expected[0][1])
    np.testing.assert_allclose(found.values, expected[1][1], 1e-6)
    np.testing.assert_array_equal(origin.values, held(y))


def _situ(x, beta, linear_beta, is_left):
    gate, value = torch.as_tensor(x).chunk(2, -1)[:: 1 if is_left else -1]
    value = linear_beta * torch.tanh(value / linear_beta) if linear_beta else value
    return beta * torch.tanh(gate / beta) * torch.sigmoid(gate) * value


@pytest.mark.parametrize(("dtype", "linear_beta", "is_left"), [(E4M3, 0, False), (E2M1, 2, True)])
def test_situ_in_mx(dtype, linear_beta, is_left):
    x = normal(2, 3, 140)
    inputs = Tensor("BF16", x), 1.5, linear_beta, is_left, -1, DType[dtype], None
    expect("aclnnSituMxQuant", inputs, *mx(held(_situ(x, 1.5, linear_beta, is_left)), dtype))


def test_situ_flushes_only_a_block_with_a_subnormal_peak():
    # Such a gate gives beta, so the results are the values. Both blocks get the least scale.
    x = [[64, 64, 2.0**-128, 2.0**-129], [64, 64, 2.0**-126, 2.0**-129]]
    inputs = Tensor("BF16", x), 1.0, 0, True, -1, DType[E4M3], None
    scales = np.full((2, 1, 2), 2.0**-127)
    expect("aclnnSituMxQuant", inputs, (E4M3, np.array([[0, 0], [2, 0.25]])), (E8M0, scales))


def test_situ_from_float16_to_fp8_is_reported():
    x = normal(2, 64)
    expected = mx(held(_situ(x, 1.5, 0, True), "FLOAT16"), E4M3)
    inputs = Tensor("FLOAT16", x), 1.5, 0, True, -1, DType[E4M3], None
    outputs = [like(*each) for each in expected]
    call("aclnnSituMxQuant", *inputs, *outputs, rules=["operator.unspecified"])
    np.testing.assert_array_equal(outputs[0].values, expected[0][1])


def _int8(values):
    return values.round().clamp(-128, 127).to(torch.int8)


def _dequant_situ_quant(x, scale, by_row, bias, smooth, offset, counts, *attributes):
    if counts is not None:
        scale, bias = scale.repeat_interleave(counts, 0), bias.repeat_interleave(counts, 0)
    x = x * (1 if scale is None else scale) * (1 if by_row is None else by_row[:, None])
    y = _situ(x + (0 if bias is None else bias), *attributes[:3])
    if attributes[3] == "static":
        return _int8(y / smooth + offset), torch.ones(y.shape[:-1])  # which the output starts as
    y = y * (1 if smooth is None else smooth)
    scales = y.abs().amax(-1) / 127
    return _int8(y / scales[..., None]), scales


def test_a_row_of_zeros_leaves_situ_with_a_scale_of_one():
    given = Tensor("BF16", np.zeros((1, 64))), *[None] * 6, 4.0, 0.0, True, "dynamic"
    expect(
        "aclnnDequantSituQuant", given, ("INT8", np.zeros((1, 32))), ("FLOAT", np.ones(1)), soc="A2"
    )


def _swiglu_group_quant_grad(grad, x, weight, y, counts, limit):
    is_used = torch.arange(len(x))[:, None] < (len(x) if counts is None else counts.sum())
    factors = is_used * (1 if weight is None else weight[:, None])
    limit = limit if limit > 0 else np.inf
    of_x = torch.autograd.functional.vjp(lambda x: _swiglu(x, factors, limit), x, grad)[1]
    return of_x, None if weight is None else (grad * y * is_used).sum(-1)


def _group_norm_silu_quant(x, gamma, beta, scale, group, eps, _):
    y = functional.silu(functional.group_norm(x, group, gamma, beta, eps))
    variance, mean = torch.var_mean(x.reshape(len(x), group, -1), -1, correction=0)
    return _int8(y / scale[:, None]), mean, (variance + eps).rsqrt()


def _quantized_batch_norm(x, mean, var, scale, zero, out_scale, out_zero, weight, bias, eps):
    y = functional.batch_norm((x.double() - zero) * scale, mean, var, weight, bias, eps=eps)
    limits = torch.iinfo(x.dtype)
    return (y / out_scale + out_zero).round().clamp(limits.min, limits.max).to(x.dtype)


def _rms_norm_grad_quant(dy, x, rstd, gamma, scale, offset, _, divides):
    def norm(x, gamma):
        """With the epsilon that gives this rstd."""
        squares = x.square().mean(-1, keepdim=True)
        return x * (squares - squares.detach() + rstd[:, None] ** -2).rsqrt() * gamma

    dx, dgamma = torch.autograd.functional.vjp(norm, (x, gamma), dy)[1]
    return _int8((dx / scale if divides else dx * scale) + (offset or 0)), dgamma


def _small(*shape):
    return T(*shape, dtype="FLOAT", low=0.01, high=0.03)


_BYTES, _COUNTS = {"low": -128, "high": 128}, T(3, dtype="INT64", values=[1, 0, 3])
_IMAGES = T(2, 3, 2, 2, format="NCHW", **_BYTES)
_QUANTIZED = (_IMAGES, T(3), T(3, low=0.5), 0.1, S(3, "INT32"), 0.05, S(9, "INT32"))

_SITU_INPUTS = ("x", "weightScale", "activationScale", "bias", "quantScale", "quantOffset")
dense_inputs = keeping_dense(
    {
        "aclnnDequantSituQuant": (*_SITU_INPUTS, "groupIndex"),
        "aclnnSwigluGroupQuantGrad": ("gradY", "x", "weight", "y", "groupIndex"),
    }
)

test_fused = differential(
    oracle(
        "aclnnDequantSituQuant",
        _dequant_situ_quant,
        (
            T(2, 2, 64, dtype="INT8", **_BYTES),
            _small(64),
            None,
            T(64),
            _small(32),
            T(32),
            None,
            4,
            0,
            True,
            "static",
        ),
        (
            T(3, 64, dtype="INT8", **_BYTES),
            _small(64),
            None,
            None,
            T(32),
            None,
            None,
            4,
            2,
            False,
            None,
        ),
        (
            T(4, 64, dtype="INT32", **_BYTES),
            _small(3, 64),
            T(4),
            T(3, 64),
            None,
            None,
            _COUNTS,
            4,
            25,
            True,
            "dynamic",
        ),
        (T(3, 64), *[None] * 6, 2, 3, True, "Dynamic"),
        dtypes="BF16",
        soc="A2",
    ),
    oracle(
        "aclnnSwigluGroupQuantGrad",
        _swiglu_group_quant_grad,
        (T(5, 16), T(5, 32), T(5), T(5, 16), _COUNTS, 1.3),
        (T(5, 16), T(5, 32), None, None, None, -1.0),
        (T(5, 16), T(5, 32), None, None, None, 0.0),
    ),
    oracle(
        "aclnnGroupNormSiluQuant",
        _group_norm_silu_quant,
        (T(2, 4, 5), T(4), T(4), _small(4), 2, 0.1, True),
        (T(2, 4, 5), None, None, _small(1), 4, 1e-5, True),
    ),
    oracle(
        "aclnnQuantizedBatchNorm",
        _quantized_batch_norm,
        (*_QUANTIZED, T(3), T(3), 0.25),
        (*_QUANTIZED, None, None, 0.25),
    ),
    oracle(
        "aclnnRmsNormGradQuant",
        _rms_norm_grad_quant,
        (
            T(3, 5),
            T(3, 5),
            T(3, low=0.5, high=1),
            T(5),
            _small(1),
            T(1, dtype="INT32"),
            "static",
            True,
        ),
        (T(3, 5), T(3, 5), T(3, low=0.5, high=1), T(5), T(1, low=9, high=10), None, None, False),
    ),
)
