"""Static and dynamic quantisation, against exact arithmetic in double."""

import ctypes

import numpy as np
import pytest
import torch
from support.low_bits import E2M1, E4M3, E5M2, E8M0, HIF8, Tensor, call, held, like, mx, normal
from support.quantized import (
    F16,
    F32,
    INT4,
    INT8,
    WORDS,
    as_words,
    assert_close,
    assert_dynamic,
    assert_nearest,
    grid_of,
    output,
    positive,
    read,
    whole,
    word,
)

from aclnn_emu._base.dtypes import DType

each_target = pytest.mark.parametrize("dtype", [INT8, INT4, WORDS, E4M3, E5M2, HIF8])


@each_target
@pytest.mark.parametrize(("axis", "twice"), [(-1, False), (1, True)])
def test_ascend_quant(dtype, axis, twice):
    x = normal(2, 5, 16, spread=3)
    scale, offset = positive(x.shape[axis], about=3), normal(x.shape[axis])
    y, shape = output(dtype, *x.shape), (-1,) if axis == -1 else (-1, 1)
    given = (Tensor(F32, each) for each in (x, scale, offset))
    call("aclnnAscendQuantV3", *given, twice, "round", DType[dtype], axis, y)
    assert_nearest(y, x * scale.reshape(shape) ** (1 + twice) + offset.reshape(shape))


def tiled(values, width):
    """In FRACTAL_NZ's order, with the shape of the values."""
    strips = torch.from_numpy(values).split(width, -1)
    return torch.stack(strips, 1).reshape(values.shape).numpy()


@pytest.mark.parametrize(("factor", "rules"), [(1, []), (2, ["operator.unspecified"])])
@pytest.mark.parametrize("dtype", [INT4, WORDS])
def test_tiled_weights_become_int4_tiles(dtype, factor, rules):
    weight, y = normal(2, 32, 128) * 4, output(dtype, 2, 32, 128)
    x, y.layout = Tensor(F32, tiled(weight, 16), form=29, storage=(2, 8, 2, 16, 16)), {"form": 29}
    given = x, Tensor(F32, [factor]), None, False, "round", DType[dtype], -1
    call("aclnnAscendQuantV3", *given, y, soc="A2", rules=rules)
    assert_nearest(y, tiled(weight, 64))


@pytest.mark.parametrize(
    ("soc", "dtype", "shape"),
    [("950", WORDS, (1, 16, 64)), ("A2", INT8, (1, 16, 64)), ("A2", WORDS, (16, 64))],
)
def test_tiles_that_no_kernel_takes(soc, dtype, shape):
    given = Tensor(F32, normal(*shape), form=29), Tensor(F32, [1]), None, False, "round"
    given += DType[dtype], -1, output(dtype, *shape)
    call("aclnnAscendQuantV3", *given, soc=soc, rules=["operator.unspecified"])


@pytest.mark.parametrize("mode", ["round", "floor", "ceil", "trunc"])
def test_round_modes(mode):
    x = torch.tensor([-300, -2.5, -1.5, -0.75, 0.25, 0.5, 1.5, 2.5, 127.5, torch.inf, torch.nan])
    y = output(INT8, len(x))
    given = Tensor(F16, x.numpy()), Tensor(F16, [1]), None
    call("aclnnAscendQuant", *given, False, mode, DType.INT8, y, soc="A2")
    np.testing.assert_array_equal(y.values, getattr(x, mode)().clamp(-128, 127).nan_to_num())


@pytest.mark.parametrize("dtype", [INT8, INT4, WORDS, E4M3, HIF8])
@pytest.mark.parametrize("shape", [(16,), (3, 1), (1,)])
def test_anti_quant(dtype, shape):
    x, scale, offset = whole(3, 16, dtype=INT4), positive(*shape), normal(*shape)
    y, twice = like(F16, x), dtype == INT8
    source = as_words(Tensor(INT4, x)) if dtype == WORDS else Tensor(dtype, x)
    call("aclnnAscendAntiQuant", source, Tensor(F32, scale), Tensor(F32, offset), 1, twice, y)
    assert_close(y, (x + offset) * scale ** (1 + twice))


@pytest.mark.parametrize("dtype", [INT8, WORDS])
def test_group_quant(dtype):
    x, scale, y = normal(5, 8), positive(3, 8, about=4), output(dtype, 5, 8)
    given = Tensor("BF16", x), Tensor(F32, scale), Tensor("INT64", [2, 2, 5]), Tensor(F32, [0.75])
    call("aclnnGroupQuant", *given, DType[dtype], y, soc="A2")
    assert_nearest(y, x * scale[[0, 0, 2, 2, 2]] + 0.75)


@pytest.mark.parametrize("kind", ["INT32", F16])
def test_dequant_bias(kind):
    x, bias, columns, rows = whole(3, 5), whole(5), positive(5), positive(3)
    out = like(F16, x)
    given = Tensor("INT32", x), Tensor(F32, columns), Tensor(F32, rows), Tensor(kind, bias)
    call("aclnnDequantBias", *given, DType.FLOAT16, out, soc="A2")
    scales = np.outer(rows, columns)
    assert_close(out, (x + bias) * scales if kind == "INT32" else x * scales + bias)


@each_target
def test_dynamic_quant(dtype):
    x, smoothing = normal(2, 3, 16), positive(16, dtype="BF16")
    y, scale = output(dtype, *x.shape), output(F32, 2, 3)
    call("aclnnDynamicQuant", Tensor("BF16", x), Tensor("BF16", smoothing), y, scale)
    assert_dynamic(y, scale, x * smoothing)


def test_the_310p_does_not_smooth():
    x, y, scale = whole(2, 32) / 4, output(INT8, 2, 32), output(F32, 2)
    given = Tensor(F16, x), Tensor(F16, positive(32, dtype=F16))
    call("aclnnDynamicQuant", *given, y, scale, soc="310P", rules=["operator.unspecified"])
    assert_dynamic(y, scale, x)


def test_the_310p_rounds_ties_away_from_zero():
    x, y = np.resize([127, 0.5, -2.5, 1.5], (1, 32)), output(INT8, 1, 32)
    call("aclnnDynamicQuant", Tensor(F16, x), None, y, output(F32, 1), soc="310P")
    assert y.values[0, :4].tolist() == [127, 1, -3, 2]


@pytest.mark.parametrize(("size", "rules"), [(32, []), (4128, ["operator.unspecified"])])
def test_the_310p_centres_a_range_on_zero(size, rules):
    x = np.stack([np.resize([10, 265, 100.25, 200], size), np.full(size, 3)])
    y, scale, offset = output(INT8, 2, size), output(F32, 2), output(F32, 2)
    given = Tensor(F16, x), None, None, DType.INT8
    call("aclnnDynamicQuantV2", *given, y, scale, offset, soc="310P", rules=rules)
    assert y.values[:, :4].tolist() == [[-128, 127, -37, 63], [0] * 4]
    assert scale.values.tolist() == [1, 0] and offset.values.tolist() == [-137.5, 0]


def test_a_token_of_zeros_stays_zeros():
    y, scale = output(E4M3, 1, 4), output(F32, 1)
    call("aclnnDynamicQuant", Tensor(F16, np.zeros((1, 4))), None, y, scale)
    assert not y.values.any() and not scale.values.any()


def test_the_950_gives_a_constant_token_no_finite_offset():
    x, scale, offset = Tensor(F16, [[0] * 4, [2] * 4]), output(F32, 2), output(F32, 2)
    call("aclnnDynamicQuantV2", x, None, None, DType.INT8, output(INT8, 2, 4), scale, offset)
    assert not scale.values.any()
    np.testing.assert_array_equal(offset.values, [np.nan, -np.inf])


@pytest.mark.parametrize("dtype", [E4M3, E5M2, HIF8])
def test_nan_gives_a_float8_of_zero(dtype):
    x, one, y = Tensor(F16, [[np.nan, 2], [3, 3]]), Tensor(F16, [1]), output(dtype, 2, 2)
    call("aclnnQuantize", x, one, None, DType[dtype], 0, y)
    assert y.values.tolist() == [[0, 2], [3, 3]]
    call("aclnnAscendQuantV3", x, one, None, False, "round", DType[dtype], -1, y)
    assert y.values.tolist() == [[0, 2], [3, 3]]
    call("aclnnDynamicQuant", x, None, y, output(F32, 2))
    assert y.values.tolist()[0] == [0, 0]
    call("aclnnDynamicQuantV2", x, None, None, DType[dtype], y, output(F32, 2), output(F32, 2))
    assert not y.values.any()  # a constant token is infinity minus infinity


@pytest.mark.parametrize(("soc", "expected"), [("A2", 1e-12), ("950", np.nan)])
def test_the_asymmetric_scale_of_a_token_with_nan(soc, expected):
    given, scale = (Tensor(F16, [[np.nan, 2]]), None, None, DType.INT8), output(F32, 1)
    call("aclnnDynamicQuantV2", *given, output(INT8, 1, 2), scale, output(F32, 1), soc=soc)
    np.testing.assert_allclose(scale.values, expected, rtol=1e-6)


def test_the_a2_gives_a_constant_token_its_least_scale():
    x, y, scale, offset = (
        np.float32([[0] * 4, [2] * 4]),
        output(INT8, 2, 4),
        *(output(F32, 2) for _ in "so"),
    )
    call("aclnnDynamicQuantV2", Tensor(F16, x), None, None, DType.INT8, y, scale, offset, soc="A2")
    np.testing.assert_allclose(scale.values, 1e-12, rtol=1e-6)
    restored = (y.values - offset.values[:, None]) * scale.values[:, None]
    np.testing.assert_allclose(restored, x, rtol=1e-6)


@pytest.mark.parametrize("dtype", [INT8, INT4])
def test_asymmetric_with_experts(dtype):
    x, smoothing = normal(4, 16), positive(3, 16, dtype="BF16")
    y, scale, offset = output(dtype, 4, 16), output(F32, 4), output(F32, 4)
    given = Tensor("BF16", x), Tensor("BF16", smoothing), Tensor("INT32", [1, 1, 4])
    call("aclnnDynamicQuantV2", *given, DType[dtype], y, scale, offset, soc="A2")
    values, (low, *_, high) = x * smoothing[[0, 2, 2, 2]], grid_of(dtype)
    assert_nearest(
        y, np.array([np.interp(row, (min(row), max(row)), (low, high)) for row in values])
    )
    assert_close(scale, np.ptp(values, 1) / (high - low))
    assert_close(offset, low - values.min(1) / scale.values)


@pytest.mark.parametrize(
    ("mode", "axis", "shape"), [("pertensor", None, [1]), ("perchannel", 1, [2, 8])]
)
def test_other_axes(mode, axis, shape):
    x, smoothing = normal(2, 3, 8), positive(*(3, 1) if axis else (8,), dtype="BF16")
    given = Tensor("BF16", x), Tensor("BF16", smoothing.ravel()), None
    y, scale = output(INT8, *x.shape), output(F32, *shape)
    call("aclnnDynamicQuantV3", *given, DType.INT8, True, mode, y, scale, None)
    assert_dynamic(y, scale, x * smoothing, axis)
    y = output(HIF8, *x.shape)
    call("aclnnDynamicQuantV4", *given, DType.HIFLOAT8, True, mode, 15.0, y, scale, None)
    assert_dynamic(y, scale, x * smoothing, axis, 15)


def test_packed_scales():
    step = 2.0**-10
    scales = [1 + step / 2, 1 + 3 * step / 2, -1 - 0.75 * step, 2 - step / 4]
    cut, rounded = [1, 1 + step, -1, 2 - step], [1, 1 + 2 * step, -1 - step, 2]
    given, out = (Tensor(F32, scales), Tensor(F32, [2.5, -3.2, 300, -300])), output("UINT64", 4)
    call("aclnnTransQuantParamV2", given[0], None, out)
    assert out.values.tolist() == list(map(word, cut))
    call("aclnnTransQuantParamV3", *given, 1, out)
    assert out.values.tolist() == list(map(word, rounded, [2, -3, 255, -256]))
    specials = np.uint32([0x007FFFFF, 0x80002000, 0x7FFFFFFF, 0xFF800000]).view(np.float32)
    odd = Tensor(F32, np.zeros(4))
    odd.data = specials.view(np.uint8)
    call("aclnnTransQuantParamV3", odd, None, 1, out)
    assert out.data.view(np.uint32)[::2].tolist() == [
        0,
        1 << 31,
        0x7FFFE000,
        0xFF800000,
    ]


def test_packed_scales_on_the_host(acl):
    scales, offsets = np.float32([0.1, -3]), np.float32([2.5, -300])
    result, size = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_uint64()

    def status(*given):
        return acl.aclnnTransQuantParam(*given, ctypes.byref(result), ctypes.byref(size))

    assert status(scales.ctypes.data, 2, offsets.ctypes.data, 2) == 0
    assert result[: size.value] == [word(0.1, 3), word(-3, -256), *[0] * 14]
    ctypes.CDLL(None).free(result)
    assert status(scales.ctypes.data, 1, None, 0) == 0
    assert result[: size.value] == [word(0.1)]
    ctypes.CDLL(None).free(result)
    for wrong in (
        (None, 1, None, 0),
        (scales.ctypes.data, 0, None, 0),
        (scales.ctypes.data, 1, None, 1),
    ):
        assert status(*wrong) == 161002
    assert acl.aclnnTransQuantParam(scales.ctypes.data, 1, None, 0, None, None) == 161001


def kronecker_case():
    x, left, right = normal(5, 4, 16), normal(4, 4), normal(16, 16)
    flat = x.reshape(5, -1) @ np.kron(left.T, right)
    return [Tensor("BF16", each) for each in (x, left, right)], flat


@pytest.mark.parametrize("dtype", [INT4, WORDS])
def test_flat_quant(dtype):
    (given, flat), out, scale = kronecker_case(), output(dtype, 5, 4, 16), output(F32, 5)
    call("aclnnFlatQuant", *given, 0.8, out, scale, soc="A2")
    assert_dynamic(out, scale, flat.reshape(5, 4, 16), (1, 2), 7 / 0.8)


@pytest.mark.parametrize(("kind", "groups"), [(0, [1, 3]), (1, [1, 2]), (2, [[4, 1], [0, 2]])])
def test_flat_quant_in_groups(kind, groups):
    (given, flat), out, scale = kronecker_case(), output(INT4, 5, 4, 16), output(F32, 5)
    call("aclnnFlatQuantV3", *given, Tensor("INT64", groups), 1.0, 0.0, kind, out, scale, soc="A2")
    assert_dynamic(out, scale, flat.reshape(5, 4, 16)[:3], (1, 2), rows=slice(3))
    assert not read(out)[3:].any() and not scale.values[3:].any()


@pytest.mark.parametrize("sizes", [[0, 0], [4, 4], []])
def test_groups_of_no_tokens_or_too_many_stand_for_all(sizes):
    (given, flat), out, scale = kronecker_case(), output(INT4, 5, 4, 16), output(F32, 5)
    call("aclnnFlatQuantV3", *given, Tensor("INT64", sizes), 1.0, 0.0, 1, out, scale, soc="A2")
    assert_dynamic(out, scale, flat.reshape(5, 4, 16), (1, 2))


@pytest.mark.parametrize("most", [0.0, 7.0])
def test_flat_quant_to_mx(most):
    x, left = whole(3, 16, 16), whole(16, 16, dtype=INT4)
    elements, scales = mx(held((left @ x).reshape(3, -1) * 1.0, "BF16"), E2M1, limit=most)
    out, scale = like(*elements), like(*scales)
    given = Tensor(F16, x), Tensor(F16, left), Tensor(F16, shape=(0, 0))
    call("aclnnFlatQuantV2", *given, 1.0, most, out, scale)
    np.testing.assert_array_equal(out.values, elements[1])
    np.testing.assert_array_equal(scale.values, scales[1])


def test_other_sizes_read_an_empty_second_factor_and_spare_outputs_fill_from_the_start():
    out, scale = Tensor(E2M1, np.ones((2, 128))), Tensor(E8M0, shape=(2, 1, 2))
    given = Tensor(F16, np.full((2, 1, 64), 6)), Tensor(F16, [[1]]), Tensor(F16, shape=(0, 0))
    call("aclnnFlatQuant", *given, 1.0, out, scale, rules=["operator.unspecified"])
    assert (out.values == [[6], [1]]).all() and (scale.values == 1).all()


def test_flat_quant_takes_the_mx_scale_from_bf16():
    """511 is 512 there, so it is 4 * 128 and is not clipped to 6 * 64."""
    given = Tensor(F16, np.full((1, 1, 64), 511)), Tensor(F16, [[1]]), Tensor(F16, np.eye(64))
    out, scale = Tensor(E2M1, shape=(1, 64)), Tensor(E8M0, shape=(1, 1, 2))
    call("aclnnFlatQuant", *given, 1.0, out, scale)
    assert (out.values == 4).all() and (scale.values == 128).all()


@pytest.mark.parametrize("dtype", [INT8, WORDS])
def test_rotate_quant(dtype):
    x, rotation, y, scale = normal(3, 128), normal(16, 16), output(dtype, 3, 128), output(F32, 3)
    given = Tensor("BF16", x), Tensor("BF16", rotation), None, -1
    call("aclnnRotateQuant", *given, None, 0, 0.0, False, y, scale, soc="A2")
    assert_dynamic(y, scale, x @ np.kron(np.eye(8), rotation))
    nearest = read(y)
    given += "floor", 0, 0.0, False, y, scale
    call("aclnnRotateQuant", *given, soc="A2", rules=["operator.unspecified"])
    np.testing.assert_array_equal(read(y), nearest)


@pytest.mark.parametrize(
    ("dtype", "value", "alpha", "element", "power"),
    [(F16, 511, 1, 4, 7), ("BF16", 151, 217 / 256, 4, 5), ("BF16", 2.0**-125, 1, 0, -127)],
)
def test_rotate_quant_takes_the_mx_scale_from_bf16(dtype, value, alpha, element, power):
    """511 is 512 there, and 151 * 217 / 256 is 128. The least scale clears its block."""
    given = Tensor(dtype, np.full((1, 64), value)), Tensor(dtype, np.eye(32))
    y, scale = Tensor(E2M1, shape=(1, 64)), Tensor(E8M0, shape=(1, 1, 2))
    call("aclnnRotateQuant", *given, Tensor("BF16", [alpha]), -1, None, 0, 0.0, False, y, scale)
    assert (y.values == element).all() and (scale.values == 2.0**power).all()


def test_rotate_quant_to_mx():
    x, rotations = whole(3, 64, dtype=INT4), whole(2, 32, 32, dtype=INT4)
    blocks = held(x @ torch.block_diag(*torch.tensor(rotations)).numpy()).reshape(3, 2, 32)
    limits = abs(blocks).max(-1, keepdims=True) / 2
    elements, scales = mx(blocks.clip(-limits, limits).reshape(3, 64), E4M3)
    y, scale = like(*elements), like(E8M0, scales[1])
    given = Tensor(F16, x), Tensor(F16, rotations), Tensor("BF16", [0.5])
    call("aclnnRotateQuant", *given, 1, "rint", 0, 0.0, False, y, scale)
    np.testing.assert_array_equal(y.values, elements[1])
    np.testing.assert_array_equal(scale.values, scales[1])
