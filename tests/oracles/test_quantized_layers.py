"""Norms and activations whose result is quantised, against PyTorch's layers in double."""

import numpy as np
import pytest
import torch
from support.library import Acl
from support.low_bits import E2M1, E4M3, HIF8, Tensor, call, like, normal
from support.quantized import (
    F32,
    INT4,
    INT8,
    WORDS,
    assert_close,
    assert_dynamic,
    assert_nearest,
    is_untouched,
    output,
    positive,
    whole,
)
from torch.nn import functional

from aclnn_emu._base.dtypes import DType

EPSILON, BF16 = 0.01, "BF16"
WARNS = ["operator.unspecified"]


def halves(*arrays):
    return [None if each is None else Tensor(BF16, each) for each in arrays]


def floats(*arrays):
    return [Tensor(F32, each) for each in arrays]


def rms(x, gamma):
    return functional.rms_norm(torch.tensor(x), gamma.shape, torch.tensor(gamma), EPSILON).numpy()


def layer(x, gamma, beta):
    x, gamma, beta = map(torch.tensor, (x, gamma, beta))
    return functional.layer_norm(x, gamma.shape, gamma, beta, EPSILON).numpy()


def silu(x):
    return functional.silu(torch.tensor(x)).numpy()


@pytest.fixture
def operands():
    """x1, x2, gamma and beta."""
    return normal(2, 3, 16), normal(2, 3, 16), normal(16), normal(16)


@pytest.mark.parametrize("dtype", [INT8, WORDS, E4M3])
def test_rms_norm_quant(operands, dtype):
    x, _, gamma, beta = operands
    y, rstd, scale = output(dtype, *x.shape), output(F32, 2, 3, 1), positive(16, about=5)
    given = *halves(x, gamma[None], beta[None], [0.125]), Tensor(INT8, [-3])
    call("aclnnRmsNormQuant", *given, EPSILON, y)
    assert_nearest(y, (rms(x, gamma) + beta) * 8 - 3)
    given = *halves(x, gamma), *floats(scale), None, None
    call("aclnnRmsNormQuantV3", *given, EPSILON, False, True, y, rstd)
    assert_nearest(y, rms(x, gamma) * scale)
    assert_close(rstd, rms(x, np.ones(16))[..., :1] / x[..., :1])


def test_a2_applies_the_first_scale_to_every_channel(operands):
    x, _, gamma, beta = operands
    y = output(INT8, *x.shape)
    given = *halves(x, gamma, beta, np.arange(1, 17) / 8), Tensor(INT8, np.arange(-3, 13))
    call("aclnnRmsNormQuant", *given, EPSILON, y, soc="A2", rules=WARNS)
    assert_nearest(y, (rms(x, gamma) + beta) * 8 - 3)


def test_the_950_applies_the_first_row_of_scales_to_every_token(operands):
    x, _, gamma, beta = operands
    scales, offsets, y = positive(3, 16, dtype=BF16) / 16, whole(3, 16), like(INT8, x)
    given = *halves(x, gamma, beta, scales), Tensor(INT8, offsets)
    call("aclnnRmsNormQuant", *given, EPSILON, y, rules=WARNS)
    assert_nearest(y, (rms(x, gamma) + beta) / scales[0] + offsets[0])


@pytest.mark.parametrize("shape", [(16,), (3, 16)])
@pytest.mark.parametrize("divides", [True, False])
def test_add_rms_norm_quant(operands, shape, divides):
    x1, x2, *_ = operands
    gamma, scales, zeros = (
        normal(*shape),
        positive(2, *shape) / 32 ** (2 * divides - 1),
        whole(2, *shape),
    )
    y1, y2, x = like(INT8, x1), like(INT8, x1), like(BF16, x1)
    given = *halves(x1, x2, gamma), *floats(*scales), *(Tensor("INT32", each) for each in zeros)
    call("aclnnAddRmsNormQuant", *given, -1, EPSILON, divides, y1, y2, x)
    for y, scale, zero in zip((y1, y2), scales, zeros, strict=True):
        assert_nearest(y, rms(x1 + x2, gamma) * (1 / scale if divides else scale) + zero)
    assert_close(x, x1 + x2)


def test_add_rms_norm_quant_with_beta(operands):
    x1, x2, gamma, beta = operands
    y1, y2, norm = like(E4M3, x1), like(E4M3, x1), like(BF16, x1)
    given = *halves(x1, x2, gamma, [0.25] * 16, None, [1] * 16, None, beta), -1, EPSILON, True
    call("aclnnAddRmsNormQuantV2", *given, y1, y2, None, norm, rules=WARNS)
    assert_nearest(y1, (rms(x1 + x2, gamma) + beta) * 4 + 1)
    assert_close(norm, rms(x1 + x2, gamma))
    assert is_untouched(y2)


def test_zero_points_alone_give_a_second_output_in_v2(operands):
    x1, x2, gamma, _ = operands
    y1, y2, x = like(INT8, x1), like(INT8, x1), like(BF16, x1)
    given, settings = halves(x1, x2, gamma, [4] * 16, None, None, [9] * 16), (-1, EPSILON, True)
    call("aclnnAddRmsNormQuant", *given, *settings, y1, y2, x)
    assert is_untouched(y2)
    call("aclnnAddRmsNormQuantV2", *given, None, *settings, y1, y2, x, None)
    assert_nearest(y2, rms(x1 + x2, gamma) + 9)


def test_empty_factors_count_as_null_on_the_a2(operands):
    x1, x2, gamma, _ = operands
    given = *halves(x1, x2, gamma, [8] * 16, [], [], []), -1, EPSILON, False
    y1, y2 = like(INT8, x1), like(INT8, x1)
    call("aclnnAddRmsNormQuant", *given, y1, y2, like(BF16, x1), soc="A2")
    assert_nearest(y1, rms(x1 + x2, gamma) * 8)
    assert is_untouched(y2)


@pytest.mark.parametrize(("shape", "scales"), [((1, 16), 16), ((16,), 1)])
def test_shapes_that_the_a2_misreads_unchecked(operands, shape, scales):
    x1, x2, gamma, _ = operands
    given = *halves(x1, x2, gamma.reshape(shape)), *floats([8] * scales), None, None, None
    outputs = like(INT8, x1), like(INT8, x1), like(BF16, x1)
    call("aclnnAddRmsNormQuant", *given, -1, EPSILON, False, *outputs, soc="A2", rules=WARNS)
    assert_nearest(outputs[0], rms(x1 + x2, gamma) * 8)


@pytest.mark.parametrize("dtype", [INT8, WORDS, HIF8])
def test_add_rms_norm_dynamic_quant(operands, dtype):
    x1, x2, gamma, _ = operands
    smoothings, x = positive(2, 16, dtype=BF16), like(BF16, x1)
    ys, scales = [output(dtype, *x1.shape) for _ in "12"], [output(F32, 2, 3), output(F32, 6)]
    given = halves(x1, x2, gamma, *smoothings)
    if dtype == WORDS:
        call("aclnnAddRmsNormDynamicQuantV2", *given, None, EPSILON, None, *ys, x, *scales)
    else:
        call("aclnnAddRmsNormDynamicQuant", *given, EPSILON, *ys, x, *scales)
    for y, scale, smoothing in zip(ys, scales, smoothings, strict=True):
        assert_dynamic(y, scale, rms(x1 + x2, gamma) * smoothing)
    assert_close(x, x1 + x2)


def test_only_the_second_output(operands):
    x1, x2, gamma, beta = operands
    acl, given = Acl(soc="A2"), halves(x1, x2, gamma, beta)
    outputs = output(INT8, 1), like(INT8, x1), like(BF16, x1), output(F32, 1), output(F32, 2, 3)
    *inputs, shift = (each.place(acl) for each in given)
    mask = acl.aclCreateBoolArray(bytes([False, True]), 2)
    results = [each.place(acl) for each in outputs]
    name = "aclnnAddRmsNormDynamicQuantV2"
    assert acl.run(name, *inputs, None, None, shift, EPSILON, mask, *results) == 0
    for each in outputs:
        each.fetch(acl)
    assert_dynamic(outputs[1], outputs[4], rms(x1 + x2, gamma) + beta)
    assert is_untouched(outputs[0]) and is_untouched(outputs[3])


def sum_dynamically(x1, x2, gamma, *vectors, dtype=INT8, **options):
    """The one result of V2, and its scales."""
    y, scale = like(dtype, x1), output(F32, *x1.shape[:-1])
    outputs = y, output(dtype, 1), like(BF16, x1), scale, output(F32, 1)
    given = *halves(x1, x2, gamma, *vectors), EPSILON, None
    call("aclnnAddRmsNormDynamicQuantV2", *given, *outputs, **options)
    return y, scale


@pytest.mark.parametrize(("dtype", "rules"), [(INT8, []), (E4M3, WARNS)])
def test_a_sum_of_zeros_quantised_dynamically(dtype, rules):
    zeros = np.zeros((1, 2))
    y, scale = sum_dynamically(zeros, zeros, np.ones(2), None, None, None, dtype=dtype, rules=rules)
    assert y.values.tolist() == [[0, 0]] and scale.values.tolist() == [0]


def test_empty_rows_of_a_sum_get_the_scale_minus_infinity():
    rows = np.zeros((2, 0))
    scale = sum_dynamically(rows, rows, np.zeros(0), None, None, None)[1]
    assert scale.values.tolist() == [-np.inf] * 2


def test_the_a2_takes_an_empty_smoothing_and_a_row_of_beta(operands):
    x1, x2, gamma, beta = operands
    y, scale = sum_dynamically(x1, x2, gamma, [], None, beta[None], soc="A2")
    assert_dynamic(y, scale, rms(x1 + x2, gamma) + beta)


@pytest.mark.parametrize(("size", "rules"), [(8192, []), (14336, WARNS), (16384, [])])
def test_both_results_of_long_rows_without_a_second_smoothing(size, rules):
    x1, x2, gamma = normal(1, size), normal(1, size), normal(size)
    outputs = like(INT8, x1), like(INT8, x1), like(BF16, x1), output(F32, 1), output(F32, 1)
    acl = Acl(soc="950")
    given = *(each.place(acl) for each in halves(x1, x2, gamma)), None, None, None, EPSILON
    mask = acl.aclCreateBoolArray(bytes([True, True]), 2)
    results = [each.place(acl) for each in outputs]
    assert acl.run("aclnnAddRmsNormDynamicQuantV2", *given, mask, *results) == 0
    for each in outputs:
        each.fetch(acl)
    assert acl.rules == rules
    assert_dynamic(outputs[0], outputs[3], rms(x1 + x2, gamma))


def test_rms_norm_dynamic_quant(operands):
    x, _, gamma, beta = operands
    smoothing, y, scale = positive(16, dtype=BF16), like(INT8, x), output(F32, 2, 3)
    given = *halves(x, gamma, smoothing, beta), EPSILON, DType.INT8
    call("aclnnRmsNormDynamicQuant", *given, y, scale, soc="A2")
    assert_dynamic(y, scale, (rms(x, gamma) + beta) * smoothing)


@pytest.mark.parametrize(("size", "rules"), [(12192, []), (12193, WARNS)])
def test_rms_norm_dynamic_quant_of_long_rows_with_a_column_of_scales(size, rules):
    x, gamma = normal(2, 2, size), normal(size)
    y, scale = like(INT8, x), output(F32, 4, 1)
    given = *halves(x, gamma, None, None), EPSILON, DType.INT8
    call("aclnnRmsNormDynamicQuant", *given, y, scale, soc="A2", rules=rules)
    assert_dynamic(y, scale, rms(x, gamma))


@pytest.mark.parametrize(("shape", "rules"), [((2, 32), []), ((1, 16), []), ((2, 16), WARNS)])
def test_short_rows_on_the_310p(shape, rules):
    x, ones, settings = normal(*shape), np.ones(shape[-1]), {"soc": "310P", "rules": rules}
    x1, x2, gamma, scale = (Tensor("FLOAT16", each) for each in (x, x, ones, [1 / 8]))
    y, unused, total, norm = (like(dtype, x) for dtype in (INT8, INT8, "FLOAT16", "FLOAT16"))
    given = x1, x2, gamma, *floats(ones * 8), None, None, None, -1, EPSILON, False
    call("aclnnAddRmsNormQuant", *given, y, unused, total, **settings)
    assert_nearest(y, rms(x + x, ones) * 8)
    given = x1, gamma, gamma, scale, Tensor(INT8, [0]), 0, EPSILON
    call("aclnnLayerNormQuant", *given, y, None, **settings)
    assert_nearest(y, layer(x, ones, ones) * 8)
    given = x1, x2, gamma, gamma, None, gamma, None, None, None, "static", EPSILON, False, False
    outputs = y, unused, total, norm, output(F32, 1), output(F32, 1)
    call("aclnnAddLayerNormQuantV2", *given, *outputs, **settings)
    assert_nearest(y, layer(x + x, ones, ones))


def test_layer_norm_quant(operands):
    x, _, gamma, beta = operands
    given, y = (*halves(x, gamma[None], beta[None], [1 / 32]), Tensor(INT8, [5])), like(INT8, x)
    call("aclnnLayerNormQuant", *given, 0, EPSILON, y, output(F32, 2, 3))
    assert_nearest(y, layer(x, gamma, beta) * 32 + 5)


def test_layer_norm_quant_takes_the_first_row_and_no_zero_scale(operands):
    x, gamma, beta = operands[0], normal(3, 16) * 16, normal(3, 16)
    given, y = (*halves(x, gamma, beta, [0]), Tensor(INT8, [5, 9])), like(INT8, x)
    call("aclnnLayerNormQuant", *given, 0, EPSILON, y, None)
    assert_nearest(y, layer(x, gamma[0], beta[0]) + 5)


def test_an_empty_second_output_leaves_only_the_scales(operands):
    x1, x2, gamma, beta = operands
    y, x, scale = like(INT8, x1), like(BF16, x1), output(F32, 2, 3)
    given = *halves(*operands, *[None] * 5), "dynamic", EPSILON, True, True
    call("aclnnAddLayerNormQuant", *given, y, output(INT8, 0), x, scale, output(F32, 1))
    assert_close(scale, abs(layer(x1 + x2, gamma, beta)).max(-1) / 127)
    assert is_untouched(y) and is_untouched(x)


def test_empty_rows_get_the_scale_minus_infinity():
    rows, vector, scale = np.zeros((2, 0)), np.zeros(0), output(F32, 2)
    given = *halves(rows, rows, vector, vector, *[None] * 5), "dynamic", EPSILON, True, True
    outputs = like(INT8, rows), output(INT8, 1), like(BF16, rows), scale, output(F32, 1)
    call("aclnnAddLayerNormQuant", *given, *outputs)
    assert scale.values.tolist() == [-np.inf] * 2


@pytest.mark.parametrize("shapes", [((1, 16), None), ((1,), (1,))])
def test_scales_that_the_a2_misreads_beside_a_row_of_gamma(operands, shapes):
    x1, x2, gamma, beta = operands
    factors = (shape and np.full(shape, 8) for shape in shapes)
    given = halves(x1, x2, gamma[None], beta[None], None, *factors, None, None)
    ys, scales = [like(INT8, x1) for _ in "12"], [output(F32, 1) for _ in "12"]
    given += "static", EPSILON, False, False, *ys, like(BF16, x1), like(BF16, x1), *scales
    call("aclnnAddLayerNormQuantV2", *given, soc="A2", rules=WARNS)
    assert_nearest(ys[0], layer(x1 + x2, gamma, beta) * 8)


@pytest.mark.parametrize("mode", ["static", "dynamic"])
@pytest.mark.parametrize("version", ["", "V2"])
def test_add_layer_norm_quant(operands, mode, version):
    x1, x2, gamma, beta = operands
    bias, factors = normal(*x1.shape if version else (16,)), positive(2, 16, dtype=BF16, about=20)
    zeros = normal(2, 16) if mode == "static" else (None, None)
    ys, scales = [like(INT8, x1) for _ in "12"], [output(F32, 2, 3) for _ in "12"]
    x, norm, expected = like(BF16, x1), like(BF16, x1), layer(x1 + x2 + bias, gamma, beta)
    given = *halves(x1, x2, gamma, beta, bias, *factors, *zeros), mode, EPSILON, not version, False
    call("aclnnAddLayerNormQuant" + version, *given, *ys, x, *[norm] * bool(version), *scales)
    for y, scale, factor, zero in zip(ys, scales, factors, zeros, strict=True):
        if mode == "static":
            assert_nearest(y, expected * factor + zero)
        else:
            assert_dynamic(y, scale, expected * factor)
    if version:
        assert is_untouched(x) and is_untouched(norm)
    else:
        assert_close(x, x1 + x2 + bias)


def test_the_norm_itself_is_an_output_before_the_950(operands):
    x1, x2, gamma, beta = operands
    ys, scales = [like(INT8, x1) for _ in "12"], [output(F32, 2, 3) for _ in "12"]
    given = halves(x1, x2, gamma, beta, None, positive(16, dtype=BF16), None, None, None)
    settings, norm = ("static", EPSILON, False, False), like(BF16, x1)
    outputs = *ys, like(BF16, x1), norm, *scales
    call("aclnnAddLayerNormQuantV2", *given, *settings, *outputs, soc="A2")
    assert_close(norm, layer(x1 + x2, gamma, beta))


@pytest.mark.parametrize(("size", "rules"), [(8128, []), (8192, WARNS), (9344, [])])
def test_the_a2_loses_the_sum_of_some_long_rows(size, rules):
    x1, x2, vector = normal(1, size), normal(1, size), np.ones(size)
    given = *halves(x1, x2, vector, vector, None, vector, None, None, None), "static", EPSILON
    outputs = like(INT8, x1), like(INT8, x1), like(BF16, x1), like(BF16, x1)
    given += True, False, *outputs, output(F32, 1), output(F32, 1)
    call("aclnnAddLayerNormQuantV2", *given, soc="A2", rules=rules)
    assert_close(outputs[2], x1 + x2)


def test_the_a2_does_not_support_a_second_scale(operands):
    x1, x2, gamma, beta = operands
    ys, scales = [like(INT8, x1) for _ in "12"], [output(F32, 1) for _ in "12"]
    given = halves(*operands, None, [4] * 16, [8] * 16, None, None)
    given += "static", EPSILON, False, False, *ys, like(BF16, x1), like(BF16, x1), *scales
    call("aclnnAddLayerNormQuantV2", *given, soc="A2", rules=WARNS)
    assert_nearest(ys[1], layer(x1 + x2, gamma, beta) * 8)


def test_the_a2_multiplies_by_the_scale_whatever_the_mode(operands):
    x1, x2, gamma, beta = operands
    ys, scales = [like(INT8, x1) for _ in "12"], [output(F32, 2, 3) for _ in "12"]
    given = halves(x1, x2, gamma[None], beta[None], None, [8], None, [3], None)
    given += "static", EPSILON, False, True, *ys, like(BF16, x1), like(BF16, x1), *scales
    call("aclnnAddLayerNormQuantV2", *given, soc="A2", rules=WARNS)
    assert_nearest(ys[0], layer(x1 + x2, gamma, beta) * 8 + 3)


@pytest.mark.parametrize("dtype", [INT8, E4M3])
def test_ada_layer_norm_quant(operands, dtype):
    x, _, gamma, beta = operands
    scale, shift, smoothing = normal(2, 16), normal(2, 1, 16), positive(16, dtype=BF16)
    y, scales = like(dtype, x), output(F32, 2, 3)
    given = *halves(x, scale, shift, gamma, beta, smoothing), EPSILON, "dynamic"
    call("aclnnAdaLayerNormQuant", *given, y, scales, None)
    assert_dynamic(y, scales, (layer(x, gamma, beta) * (1 + scale[:, None]) + shift) * smoothing)


def quantized_shift(shift, dtype, **options):
    """A token of zeros leaves only the shift."""
    zeros = np.zeros((1, 1, len(shift)))
    y, scales = like(dtype, zeros), output(F32, 1, 1)
    given = *halves(zeros, zeros, [shift], None, None, None), EPSILON, "dynamic"
    call("aclnnAdaLayerNormQuant", *given, y, scales, None, **options)
    return y.values.ravel().tolist()


def test_ada_layer_norm_quant_rounds_ties_by_product():
    assert quantized_shift([127, 2.5, -0.5], INT8) == [127, 2, 0]
    assert quantized_shift([127, 2.5, -0.5], INT8, soc="A2") == [127, 3, -1]
    # 64 * 127 / 126 is 64.508, and 62 * 127 / 126 is 62.492, which FLOAT16 holds as 62.5.
    assert quantized_shift([126, 64, 62], INT8) == [127, 65, 62]
    assert quantized_shift([126, 64, 62], INT8, soc="A2") == [127, 65, 63]


@pytest.mark.parametrize(("dtype", "rules"), [(INT8, []), (E4M3, WARNS), (HIF8, WARNS)])
def test_ada_layer_norm_quant_of_zeros(dtype, rules):
    assert quantized_shift([0, 0], dtype, rules=rules) == [0, 0]


def gpt_oss(gate, value):
    gate = np.minimum(gate, 1.5)
    return gate * torch.tensor(1.702 * gate).sigmoid().numpy() * (value.clip(-1.5, 1.5) + 1)


def left(x):
    return np.hsplit(x, 2)[0]


def right(x):
    return np.hsplit(x, 2)[1]


GATES = [
    lambda x: silu(right(x)) * left(x),
    lambda x: gpt_oss(x[:, ::2], x[:, 1::2]),
    lambda x: gpt_oss(right(x), left(x)),
    lambda x: np.minimum(silu(right(x)), 1.5) * left(x).clip(-1.5, 1.5),
]


@pytest.mark.parametrize("gate", range(4))
@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_dequant_swiglu_quant(gate, mode):
    x, bias, experts = whole(6, 128), whole(3, 128), [0, 2, 2, 2]
    columns, rows, factors = positive(3, 128, about=0.02), positive(6), positive(3, 64, about=0.05)
    y, scale, offsets = output(INT8, 6, 64), output(F32, 6), normal(3, 64) * 3
    given = Tensor("INT32", x), *floats(columns, rows), Tensor("INT32", bias), *floats(factors)
    given += Tensor(F32, offsets) if mode == "static" else None, Tensor("INT64", [1, 0, 3])
    settings = False, mode, DType.INT8, None, -1, gate, 1.5, 1.702, 1.0
    call("aclnnDequantSwigluQuantV2", *given, *settings, y, scale, soc="A2")
    values = GATES[gate]((x[:4] + bias[experts]) * columns[experts] * rows[:4, None])
    if mode == "static":
        assert_nearest(y, values / factors[experts] + offsets[experts], slice(4))
    else:
        assert_dynamic(y, scale, values * factors[experts], rows=slice(4))
    assert is_untouched(y, slice(4, 6))


def test_without_groups_the_a2_knows_only_the_plain_gate_and_needs_no_scale():
    x, y, scale = normal(3, 16) * 8, output(INT8, 3, 8), output(F32, 3)
    settings = True, "static", DType.INT8, None, -1, 1, 1.5, 1.702, 1.0
    given = *halves(x, *[None] * 6), *settings, y, scale
    call("aclnnDequantSwigluQuantV2", *given, soc="A2", rules=WARNS)
    assert_nearest(y, silu(x[:, :8]) * x[:, 8:])


@pytest.mark.parametrize("dtype", [E4M3, E2M1])
def test_swiglu_along_another_axis(dtype):
    x, y, scale = normal(2, 4, 8), output(dtype, 2, 2, 8), output(F32, 2, 2)
    settings = True, "dynamic", DType[dtype], "rint", 1, 0, 7.0, 1.702, 1.0
    call("aclnnDequantSwigluQuantV2", *halves(x, *[None] * 6), *settings, y, scale)
    assert_dynamic(y, scale, silu(x[:, :2]) * x[:, 2:])


def test_another_axis_has_the_plain_gate_and_a_card_no_static_mode():
    x, y, scale = normal(4, 8), output(INT8, 2, 8), output(F32, 2)
    settings, outputs = (DType.INT8, None, 0), (7.0, 1.702, 1.0, y, scale)
    given = *halves(x), None, None, None, *floats([1 / 32]), None, None, True, "static"
    call("aclnnDequantSwigluQuantV2", *given, *settings, 0, *outputs, rules=WARNS)
    assert_nearest(y, silu(x[:2]) * x[2:] * 32)
    given = *halves(x, *[None] * 6), True, "dynamic"
    call("aclnnDequantSwigluQuantV2", *given, *settings, 1, *outputs, rules=WARNS)
    assert_dynamic(y, scale, silu(x[:2]) * x[2:])


def test_flooring_to_float4_keeps_each_peak():
    x, y = abs(normal(200, 8)) + 1, output(E2M1, 200, 4)
    settings = True, "dynamic", DType[E2M1], "floor", -1, 0, 7.0, 1.702, 1.0
    call("aclnnDequantSwigluQuantV2", *halves(x, *[None] * 6), *settings, y, output(F32, 200))
    assert (y.values.max(1) == 6).all()


@pytest.mark.parametrize(("soc", "experts"), [("A2", [2, 2]), ("950", [2, 2, 1])])
def test_groups_as_pairs_of_a_number_and_a_size(soc, experts):
    x, columns, count = whole(4, 128), positive(3, 128, about=0.02), len(experts)
    y, scale, pairs = output(INT8, 4, 64), output(F32, 4), Tensor("INT64", [[2, 2], [9, 0], [1, 1]])
    given = Tensor("INT32", x), *floats(columns), *[None] * 4, pairs
    call("aclnnDequantSwigluQuant", *given, False, "dynamic", y, scale, soc=soc)
    assert_dynamic(y, scale, GATES[0](x[:count] * columns[experts]), rows=slice(count))
    assert is_untouched(y, slice(count, 4))


@pytest.mark.parametrize(
    ("width", "groups", "rules"), [(5152, [[0, 2]], WARNS), (5120, [[0, 2]], []), (5152, [2], [])]
)
def test_the_950_takes_pairs_for_sizes_beside_wide_rows(width, groups, rules):
    x, y, scale = normal(2, 2 * width), output(INT8, 2, width), output(F32, 2)
    given = *halves(x, *[None] * 5), Tensor("INT64", groups), True, "dynamic"
    call("aclnnDequantSwigluQuant", *given, y, scale, rules=rules)
    assert_dynamic(y, scale, silu(x[:, :width]) * x[:, width:])


@pytest.mark.parametrize(
    ("factor", "offsets", "groups"), [(0.5, [3] + [9] * 31, None), (0, [3], [2])]
)
def test_a_single_static_scale_on_the_a2(factor, offsets, groups):
    x, y = normal(2, 64) * 4, output(INT8, 2, 32)
    given = *halves(x), None, None, None, *floats([factor], offsets)
    given += groups and Tensor("INT64", groups), False, "static"
    call("aclnnDequantSwigluQuant", *given, y, output(F32, 2), soc="A2")
    assert_nearest(y, GATES[0](x) / (factor or 1) + 3)


@pytest.mark.parametrize(
    ("factors", "offsets", "mode", "rules"),
    [([0], [3], "static", []), ([1] * 32, [3], "static", WARNS), ([1], None, "dynamic", WARNS)],
)
def test_single_factors_of_situ(factors, offsets, mode, rules):
    x, y, scale = whole(2, 64, dtype=INT4), output(INT8, 2, 32), output(F32, 2)
    given = Tensor(INT8, x), *floats([1] * 64), None, None, *floats(factors)
    given += offsets and Tensor(F32, offsets), None, 4.0, 0.0, True, mode
    call("aclnnDequantSituQuant", *given, y, scale, soc="A2", rules=rules)
    values = situ(x)
    if offsets:
        assert_nearest(y, values + 3)
    else:
        assert_dynamic(y, scale, values)


def situ(x):
    return 4 * np.tanh(left(x) / 4) / (1 + np.exp(-left(x))) * right(x)


@pytest.mark.parametrize(("size", "factors", "biases"), [(8, 8, 8), (64, 1, 64), (64, 64, 1)])
def test_calls_of_situ_that_a_card_gets_wrong(size, factors, biases):
    x, columns, bias = whole(2, size), positive(factors, about=0.02), normal(biases)
    y, scale = output(INT8, 2, size // 2), output(F32, 2)
    given = Tensor(INT8, x), *floats(columns), None, *floats(bias), *[None] * 3, 4.0, 0.0, True
    call("aclnnDequantSituQuant", *given, None, y, scale, soc="A2", rules=WARNS)
    assert_dynamic(y, scale, situ(x * columns + bias))


@pytest.mark.parametrize(("size", "expected"), [(4224, 0), (4256, 1)])
def test_a_cut_row_of_zeros_has_the_scale_one_in_situ(size, expected):
    given = Tensor(INT8, np.zeros((1, 2 * size))), *floats(np.ones(2 * size)), *[None] * 5
    y, scale = output(INT8, 1, size), output(F32, 1)
    call("aclnnDequantSituQuant", *given, 4.0, 0.0, True, None, y, scale, soc="A2")
    assert scale.values == expected


@pytest.mark.parametrize(
    ("name", "settings", "gate"),
    [
        ("aclnnDequantSituQuant", (4.0, 0.0, True), situ),
        ("aclnnDequantSwigluQuant", (False,), GATES[0]),
    ],
)
def test_a_group_of_negative_size_is_empty(name, settings, gate):
    x, columns = whole(2, 128), positive(2, 128, about=0.02)
    y, scale = output(INT8, 2, 64), output(F32, 2)
    given = Tensor("INT32", x), *floats(columns, [1, 1]), *[None] * 3, Tensor("INT64", [-1, 2])
    call(name, *given, *settings, "dynamic", y, scale, soc="A2")
    assert_dynamic(y, scale, gate(x * columns[1]))


@pytest.mark.parametrize(("shape", "rules"), [((2, 48), WARNS), ((1, 48), []), ((2, 52), [])])
def test_the_950_mixes_interleaved_rows_that_it_pads(shape, rules):
    x, y, scale = normal(*shape), output(INT8, shape[0], shape[1] // 2), output(F32, shape[0])
    given = *halves(x, *[None] * 6), True, "dynamic", DType.INT8, None, -1, 1, 1.5, 1.702, 1.0
    call("aclnnDequantSwigluQuantV2", *given, y, scale, rules=rules)
    assert_dynamic(y, scale, GATES[1](x))


def test_a_negative_limit_after_silu_raises_the_value():
    x, y = normal(1, 64), output(INT8, 1, 32)
    given = *halves(x), None, None, None, *floats([1], [0]), Tensor("INT64", [1]), True, "static"
    settings = DType.INT8, None, -1, 3, -2.0, 1.0, 0.0
    call("aclnnDequantSwigluQuantV2", *given, *settings, y, output(F32, 1), soc="A2")
    assert (y.values == -4).all()


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_saturating_casts_to_float8_clear_nan(mode):
    x, one, y, scale = np.full((1, 8), np.nan), floats([1] * 4), output(E4M3, 1, 4), output(F32, 1)
    given = *halves(x), None, None, None, *one, None, None, True, mode, DType[E4M3], None, -1, 0
    call("aclnnDequantSwigluQuantV2", *given, 7.0, 1.0, 0.0, y, scale)
    assert not y.values.any()
    y, scale = output(E4M3, 1, 4), scale if mode == "dynamic" else None
    given = *halves(left(x)), *one, None, "none", mode, "rint", DType[E4M3]
    call("aclnnGeluQuant", *given, y, scale)
    assert not y.values.any()


@pytest.mark.parametrize(
    ("name", "factors", "index"),
    [("aclnnDequantSwigluQuant", [None] * 5, np.int64), ("aclnnSwiGluQuant", [1, None], np.int32)],
)
def test_rows_of_no_group_need_not_be_written(name, factors, index):
    acl, x = Acl(soc="A2"), np.full((1, 128), 0x3F80, np.uint16)  # ones, in BF16
    address = acl.malloc(2 * x.nbytes)
    acl.ok("aclrtMemcpy", address, x.nbytes, x.ctypes.data, x.nbytes, 1)
    for count, rules in ((1, []), (2, ["memory.uninitialized"])):
        others = (each and Tensor(F32, np.ones((1, 64))).place(acl) for each in factors)
        given = acl.describe(address, (2, 128), BF16), *others, acl.tensor(index([count]))[0]
        outputs = output(INT8, 2, 64).place(acl), output(F32, 2).place(acl)
        assert acl.run(name, *given, True, b"dynamic", *outputs) == 0
        assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "size", "rules"),
    [("A2", 704, WARNS), ("A2", 64, WARNS), ("A2", 768, []), ("950", 704, [])],
)
def test_grouped_rows_that_are_no_whole_vectors(soc, size, rules):
    x, y, scale = normal(4, size), output(INT8, 4, size // 2), output(F32, 4)
    given = *halves(x), *[None] * 5, Tensor("INT64", [4]), False, "dynamic"
    call("aclnnDequantSwigluQuant", *given, y, scale, soc=soc, rules=rules)
    assert_dynamic(y, scale, GATES[0](x))


def test_dequant_swiglu_quant_without_groups():
    x, columns, bias = whole(2, 3, 16), positive(16, about=0.02), normal(16)
    y, scale = output(INT8, 2, 3, 8), output(F32, 2, 3)
    given = Tensor("INT32", x), *floats(columns), None, *halves(bias, None, None, None)
    call("aclnnDequantSwigluQuant", *given, True, "dynamic", y, scale)
    gate, value = np.split(x * columns + bias, 2, -1)
    assert_dynamic(y, scale, silu(gate) * value)


def test_swi_glu_quant_gives_the_factor_that_it_applied():
    x, smoothing, y, scale = normal(4, 16), positive(2, 8), output(INT8, 4, 8), output(F32, 4)
    given = *halves(x), *floats(smoothing), None, Tensor("INT32", [1, 4])
    call("aclnnSwiGluQuant", *given, True, None, y, scale, soc="A2")
    values = silu(x[:, :8]) * x[:, 8:] * smoothing[[0, 1, 1, 1]]
    assert_close(scale, 127 / abs(values).max(1))
    assert_nearest(y, values * scale.values[:, None])


@pytest.mark.parametrize(("soc", "factor"), [("A2", np.inf), ("950", 127 / 1e-8)])
def test_the_factor_of_a_token_of_zeros(soc, factor):
    y, scale = output(INT8, 1, 8), output(F32, 1)
    given = *halves(np.zeros((1, 16))), *floats(np.ones((1, 8))), None, None, True, None
    call("aclnnSwiGluQuant", *given, y, scale, soc=soc)
    np.testing.assert_allclose(scale.values, factor, rtol=1e-6)
    assert not y.values.any()


def test_a_card_reads_the_smoothing_though_it_is_null():
    given = *halves(normal(2, 16)), None, None, None, True, None
    call("aclnnSwiGluQuant", *given, output(INT8, 2, 8), output(F32, 2), soc="A2", rules=WARNS)


def test_static_swi_glu_quant_writes_every_row_and_scales_of_zero():
    x, y, scale = normal(4, 16) * 4, output(INT8, 4, 8), Tensor(F32, [7] * 4)
    given = *halves(x), *floats([3, 5], [1, -1]), Tensor("INT32", [1, 2])
    call("aclnnSwiGluQuant", *given, False, "static", y, scale, soc="A2")
    assert_nearest(y, GATES[0](x) * np.c_[[3, 5, 1, 1]] + np.c_[[1, -1, 0, 0]])
    assert not scale.values.any()


@pytest.mark.parametrize(
    ("size", "shape", "mode"), [(8000, (1, 8000), None), (8, (1,), None), (8, (1, 8), "static")]
)
def test_calls_of_swi_glu_quant_that_a_card_gets_wrong(size, shape, mode):
    given = *halves(normal(1, 2 * size)), *floats(np.ones(shape)), None, None, True, mode
    call("aclnnSwiGluQuant", *given, output(INT8, 1, size), output(F32, 1), soc="A2", rules=WARNS)


@pytest.mark.parametrize(("mode", "size"), [("static", 8), ("dynamic_msd", 1)])
def test_a_static_vector_is_one_factor_for_each_group(mode, size):
    x, y = normal(2, 16), output(INT8, 2, 8)
    given = *halves(x), *floats(np.arange(size) + 9, [3]), None, False, mode
    call("aclnnSwiGluQuant", *given, y, output(F32, 2), rules=WARNS)
    assert_nearest(y, GATES[0](x) * 9 + 3)


def test_swi_glu_quant_knows_no_groups_without_smoothing():
    x, y, scale = normal(4, 16), output(INT8, 4, 8), output(F32, 4)
    given = *halves(x), None, None, Tensor("INT32", [1, 2]), True, None, y, scale
    call("aclnnSwiGluQuant", *given, soc="A2", rules=WARNS * 2)
    assert_close(scale, 127 / abs(silu(x[:, :8]) * x[:, 8:]).max(1))


@pytest.mark.parametrize("described", [(INT4, (4, 8)), (INT8, (4, 4))])
def test_swi_glu_quant_to_int4(described):
    x, y = normal(4, 16), Tensor(described[0], shape=described[1])
    given = *halves(x), *floats([3, 5], [1, -1]), Tensor("INT32", [3, 1])
    call("aclnnSwiGluQuantV2", *given, False, "static", 1, DType.INT4, y, output(F32, 4), soc="A2")
    y.dtype, y.shape = INT4, (4, 8)
    assert_nearest(y, GATES[0](x) * np.c_[[3, 3, 3, 5]] + np.c_[[1, 1, 1, -1]])


@pytest.mark.parametrize("approximate", ["none", "tanh"])
@pytest.mark.parametrize(("dtype", "rounding"), [(INT8, "rint"), (HIF8, "round")])
def test_gelu_quant(approximate, dtype, rounding):
    x, factors, offsets = normal(30, 16), positive(16, about=40), normal(16)
    y, scale = like(dtype, x), output(F32, 30)
    values = functional.gelu(torch.tensor(x), approximate=approximate).numpy() * factors
    given, target = (*halves(x), *floats(factors)), (rounding, DType[dtype], y)
    call("aclnnGeluQuant", *given, *floats(offsets), approximate, "static", *target, None)
    assert_nearest(y, values + offsets)
    call("aclnnGeluQuant", *given, None, approximate, "dynamic", *target, scale)
    assert_dynamic(y, scale, values)


def test_gelu_quant_of_a_scalar():
    y = output(INT8)
    given = *halves(np.array(8.0)), *floats([2], [1]), "none", "static", "rint", DType.INT8
    call("aclnnGeluQuant", *given, y, None)
    assert y.values == 17
