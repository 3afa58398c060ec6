"""MX quantisation, bit for bit, against the OCP specification worked with ml_dtypes."""

import numpy as np
import pytest
from support.low_bits import (
    E1M2,
    E2M1,
    E4M3,
    E5M2,
    E8M0,
    Tensor,
    call,
    decoded,
    expect,
    held,
    in_pairs,
    largest,
    like,
    mx,
    mx_in_groups,
    mx_scale,
    nearest,
    normal,
)

from aclnn_emu._base.dtypes import DType

RECIPES = [
    (E4M3, "rint", 0, 0),
    (E5M2, "rint", 1, 0),
    (E4M3, "rint", 1, 0),
    (E2M1, "rint", 0, 0),
    (E2M1, "round", 2, 0),
    (E2M1, "floor", 2, 7),
    (E2M1, "rint", 2, 9.5),
    (E1M2, "rint", 0, 0),
    (E1M2, "round", 0, 0),
    (E1M2, "floor", 0, 0),
]
each_recipe = pytest.mark.parametrize(("dtype", "rounding", "algorithm", "most"), RECIPES)


def limit_of(dtype, algorithm, most=0):
    return algorithm and (most or largest(dtype))


@each_recipe
@pytest.mark.parametrize(("source", "axis"), [("BF16", -1), ("FLOAT16", 1), ("FLOAT", 0)])
def test_mx_quant(source, axis, dtype, rounding, algorithm, most):
    x = normal(33, 5, 70, dtype=source, spread=3)
    inputs = Tensor(source, x), axis, rounding, DType[dtype], 32, algorithm, most
    limit = limit_of(dtype, algorithm, most)
    peaks_in = "BF16" if source == "FLOAT" and limit in (6, 7) else None  # axis 1 is too short
    expected = mx(x, dtype, axis, rounding, limit, peaks_in=peaks_in)
    expect("aclnnDynamicMxQuantV2", inputs, *expected)


def test_a_block_worked_by_hand():
    x = Tensor("BF16", [28, -20, 10, 5, 3, -1, 0.5, 0])
    elements, scales = [6, -4, 2, 1, 1, 0, 0, 0], [[4, 2.0**-127]]
    inputs = x, 0, None, DType[E2M1], 32, 0
    expect("aclnnDynamicMxQuant", inputs, (E2M1, elements), (E8M0, scales))


@pytest.mark.parametrize(("dtype", "algorithm"), [(E2M1, 0), (E4M3, 0), (E5M2, 1)])
def test_blocks_of_extreme_values(dtype, algorithm):
    x = np.array([[0, 0], [np.inf, 1], [1, np.nan], [2.0**127, 1], [448, 1], [2.0**-100, 0]])
    inputs = Tensor("BF16", x), 1, None, DType[dtype], 32, algorithm
    expect("aclnnDynamicMxQuant", inputs, *mx(x, dtype, limit=limit_of(dtype, algorithm)))


@pytest.mark.parametrize(
    ("most", "peak", "scale", "element"),
    [(0, 6 + 2**-6, 1, 6), (0, 6 + 2**-5, 2, 3), (7, 7 + 2**-7, 1, 6), (8, 8 + 2**-7, 2, 4)],
)
def test_a_float16_peak_is_rounded_to_bf16_for_the_limits_6_and_7(most, peak, scale, element):
    x, target = Tensor("FLOAT16", np.full((2, 2), peak)), DType[E2M1]
    y, pairs = (E2M1, np.full((2, 2), element)), np.tile([scale, 2.0**-127], (2, 1))
    by_row, by_column = (E8M0, pairs[:, None]), (E8M0, pairs[None])
    expect("aclnnDynamicMxQuantV2", (x, -1, "rint", target, 32, 2, most), y, by_row)
    inputs = x, "rint", target, 2, most
    expect("aclnnDynamicMxQuantWithDualAxisV2", inputs, y, by_row, y, by_column)
    if most != 8:
        expect("aclnnDynamicBlockMxQuant", inputs, y, by_row, by_column)
    inputs = x, Tensor("INT32", [2]), "rint", target, 32, 2, most
    expect("aclnnGroupedDynamicMxQuantV2", inputs, y, by_column)


@pytest.mark.parametrize(
    ("peak", "by_row", "by_column"), [(6 + 2**-7, 1, 1), (6 + 3 * 2**-7, 1, 2), (6 + 2**-5, 2, 2)]
)
def test_a_float_peak_is_cut_to_bf16_along_rows_and_rounded_down_columns(peak, by_row, by_column):
    x = Tensor("FLOAT", np.full((32, 32), peak))
    for axis, scale in ((1, by_row), (0, by_column)):
        pairs = np.expand_dims(np.tile([scale, 2.0**-127], (32, 1)), axis)
        expected = (E2M1, np.full((32, 32), 6 / scale)), (E8M0, pairs)
        expect("aclnnDynamicMxQuant", (x, axis, "rint", DType[E2M1], 32, 2), *expected)


@pytest.mark.parametrize(("algorithm", "most", "kept"), [(0, 0, 0), (2, 0, 0), (2, 8, 4)])
def test_a_block_with_the_least_scale_may_get_zeros(algorithm, most, kept):
    x, least = Tensor("BF16", np.full((2, 2), 2.0**-125)), np.full((2, 2), 2.0**-127)
    y, attributes = (E2M1, np.full((2, 2), kept)), ("rint", DType[E2M1], 32, algorithm, most)
    expect("aclnnDynamicMxQuantV2", (x, -1, *attributes), y, (E8M0, least[:, None]))
    y = E2M1, np.full((2, 2), 4 if algorithm else 0)
    inputs = x, Tensor("INT32", [2]), *attributes
    expect("aclnnGroupedDynamicMxQuantV2", inputs, y, (E8M0, least[None]))


def test_a_subnormal_ratio_to_the_limit_is_not_rounded_up_in_groups():
    x, least = Tensor("BF16", np.full((2, 2), 6 * 2.0**-126)), np.full((1, 2, 2), 2.0**-127)
    inputs = x, Tensor("INT32", [2]), "rint", DType[E2M1], 32, 2, 8
    expect("aclnnGroupedDynamicMxQuantV2", inputs, (E2M1, np.full((2, 2), 6)), (E8M0, least))


@pytest.mark.parametrize(("rows", "columns", "scale"), [(31, 128, 2), (31, 130, 1), (32, 128, 1)])
def test_a_float16_peak_stays_exact_down_a_few_short_columns(rows, columns, scale):
    x = Tensor("FLOAT16", np.full((rows, columns), 6 + 2**-6))
    y, pairs = np.full((rows, columns), 6 / scale), np.tile([scale, 2.0**-127], (1, columns, 1))
    expect("aclnnDynamicMxQuant", (x, 0, "rint", DType[E2M1], 32, 2), (E2M1, y), (E8M0, pairs))


@pytest.mark.parametrize(
    ("dtype", "algorithm", "most", "peak", "element"),
    [
        (E4M3, 0, 0, 1, 0),
        (E4M3, 0, 0, 2, 2),
        (E4M3, 1, 0, 1, 1),
        (E2M1, 2, 7, 1, 0),
        (E2M1, 2, 7, 2, 2),
        (E2M1, 2, 8, 1, 1),
    ],
)
def test_a_subnormal_peak_may_count_as_zero(dtype, algorithm, most, peak, element):
    x, least = Tensor("BF16", np.full((2, 2), peak * 2.0**-127)), np.full((2, 2), 2.0**-127)
    y = dtype, np.full((2, 2), element)
    by_row, by_column = (E8M0, least[:, None]), (E8M0, least[None])
    inputs = x, "rint", DType[dtype], algorithm, most
    expect("aclnnDynamicMxQuantWithDualAxisV2", inputs, y, by_row, y, by_column)
    if algorithm != 1 and most != 8:
        expect("aclnnDynamicBlockMxQuant", inputs, y, by_row, by_column)


@pytest.mark.parametrize(("peak", "scale"), [(12, 1), (16, 2), (24, 4)])
def test_a_subnormal_ratio_to_a_free_limit_is_not_rounded_up(peak, scale):
    x, pairs = np.full((2, 2), peak * 2.0**-127), np.tile([scale, 1], (2, 1)) * 2.0**-127
    x, y, target = Tensor("BF16", x), (E2M1, np.full((2, 2), 6)), DType[E2M1]
    by_row, by_column = (E8M0, pairs[:, None]), (E8M0, pairs[None])
    expect("aclnnDynamicMxQuantV2", (x, -1, "rint", target, 32, 2, 8), y, by_row)
    inputs = x, "rint", target, 2, 8
    expect("aclnnDynamicMxQuantWithDualAxisV2", inputs, y, by_row, y, by_column)


def test_a_normalised_block_with_the_least_scale_gets_zeros():
    tensors = Tensor("BF16", [[1, 1]]), Tensor("BF16", [2.0**-119] * 2), None
    y, scales = like(E4M3, [[1, 1]]), like(E8M0, [[[1, 1]]])
    attributes = 0, 0, "rint", DType[E4M3], False
    call("aclnnRmsNormDynamicMxQuant", *tensors, *attributes, y, scales, None)
    assert y.values.tolist() == [[0, 0]]
    assert scales.values.tolist() == [[[2.0**-127] * 2]]


def test_larger_blocks_and_a_low_bound():
    x = normal(4, 200) * [[0], [2**-8], [1], [16]]
    inputs = Tensor("BF16", x), -1, "rint", DType[E4M3], 96, 1, 0, 5.0
    expect("aclnnDynamicMxQuantV3", inputs, *mx(x, E4M3, limit=448, block=96, low_bound=5))


@each_recipe
def test_both_axes(dtype, rounding, algorithm, most):
    x, options = normal(2, 70, 34, spread=3), (rounding, limit_of(dtype, algorithm, most))
    inputs = Tensor("BF16", x), rounding, DType[dtype], algorithm
    expected = *mx(x, dtype, -1, *options), *mx(x, dtype, 1, *options)
    expect("aclnnDynamicMxQuantWithDualAxisV2", (*inputs, most), *expected)
    if not most:
        expect("aclnnDynamicMxQuantWithDualAxis", inputs, *expected)


ENDS = [5, 5, 140, 200]


@pytest.mark.parametrize(
    ("dtype", "rounding", "algorithm", "most"),
    [*RECIPES[:6], (E1M2, "round", 2, 1.875), (E4M3, "rint", 1, 240)],
)
def test_groups_of_rows(dtype, rounding, algorithm, most):
    x, limit = normal(200, 6, spread=3), limit_of(dtype, algorithm, most)
    inputs = Tensor("BF16", x), Tensor("INT32", ENDS), rounding, DType[dtype], 32
    expected = mx_in_groups(x, ENDS, dtype, rounding=rounding, limit=limit)
    expect("aclnnGroupedDynamicMxQuantV2", (*inputs, algorithm, most), *expected)
    if dtype == E4M3 and not algorithm:
        expect("aclnnGroupedDynamicMxQuant", inputs, *expected)


def test_rows_after_the_last_group_are_reported():
    x = normal(50, 6)
    elements, scales = mx(x[:40], E4M3, 0)
    inputs = Tensor("BF16", x), Tensor("INT32", [40]), "rint", DType[E4M3], 32
    outputs = like(E4M3, x), like(*scales)
    call("aclnnGroupedDynamicMxQuant", *inputs, *outputs, rules=["operator.unspecified"])
    np.testing.assert_array_equal(outputs[0].values[:40], elements[1])
    np.testing.assert_array_equal(outputs[1].values, scales[1])


def test_groups_and_both_axes():
    x = normal(200, 64, spread=3)
    inputs = Tensor("BF16", x), Tensor("INT64", ENDS), None, 1, DType[E4M3], 0
    expected = *mx(x, E4M3, limit=448), *mx_in_groups(x, ENDS, E4M3, limit=448)
    expect("aclnnGroupedDynamicMxQuantWithDualAxis", inputs, *expected)


@pytest.mark.parametrize("smooth", [None, np.tile([0.75, 1.5], 300)])
def test_two_levels(smooth):
    x = normal(3, 600, spread=3) * [[1], [0], [64]]
    parts = np.split(x if smooth is None else held(x * smooth), [512], -1)
    outer = [held(abs(each).max(-1, keepdims=True) / 6, "FLOAT") for each in parts]
    divided = [each / np.where(s, s, 1) for each, s in zip(parts, outer, strict=True)]
    elements, inner = mx(held(np.hstack(divided)), E2M1, rounding="round")
    inputs = Tensor("BF16", x), (smooth is not None and Tensor("BF16", smooth)) or None, "round"
    outputs = elements, ("FLOAT", np.hstack(outer)), inner
    expect("aclnnDynamicDualLevelMxQuant", (*inputs, 512, 32), *outputs)


def test_two_levels_take_subnormals_for_zero():
    # The first row's outer scale would be subnormal, and so is the second row's last block.
    least, x, y = 2.0**-127, np.zeros((2, 34)), np.zeros((2, 34))
    x[0, 0], x[1, 0], x[1, 32], y[1, 0] = 8 * least, 6, least, 6
    outputs = (E2M1, y), ("FLOAT", [[0], [1]]), (E8M0, [[[np.nan, least]], [[1, least]]])
    expect("aclnnDynamicDualLevelMxQuant", (Tensor("BF16", x), None, "rint", 512, 32), *outputs)


@pytest.mark.parametrize("dtype", [E2M1, E1M2, E4M3, E5M2])
@pytest.mark.parametrize("target", ["FLOAT", "FLOAT16", "BF16"])
def test_back_to_floats(dtype, target):
    elements, scales = mx(normal(2, 3, 70, spread=4), dtype)
    inputs = Tensor(*elements), Tensor(*scales), -1, DType[target]
    expect("aclnnAntiMxQuant", inputs, (target, held(decoded(elements, scales), target)))


@pytest.mark.parametrize(
    ("dtype", "target", "large", "invalid"),
    [
        (E4M3, "FLOAT16", 65504, 0),
        (E2M1, "FLOAT16", 65504, 0),
        (E4M3, "BF16", 2**22, 0),
        (E2M1, "BF16", 2**22, np.nan),
        (E4M3, "FLOAT", 2**22, np.nan),
    ],
)
def test_a_cast_back_to_16_bits_saturates(dtype, target, large, invalid):
    x, scales = Tensor(dtype, [[4, -4], [1, 1]]), Tensor(E8M0, [[[2**20, 1]], [[np.nan, 1]]])
    expected = target, [[large, -large], [invalid, invalid]]
    expect("aclnnAntiMxQuant", (x, scales, -1, DType[target]), expected)


def _in_squares(values, dtype, scale_of, rounding="rint"):
    """`scale_of` gets the index of a square."""
    full = np.empty_like(values)
    for batch, row, column in np.ndindex(*values[:, ::32, ::32].shape):
        square = batch, slice(32 * row, 32 * row + 32), slice(32 * column, 32 * column + 32)
        full[square] = scale_of(square)
    by_row = in_pairs(list(np.moveaxis(full[..., ::32], 2, 0)), 2)
    by_column = in_pairs(list(np.moveaxis(full[:, ::32], 1, 0)), 1)
    return (dtype, nearest(values / full, dtype, rounding)), (E8M0, by_row), (E8M0, by_column)


@pytest.mark.parametrize(("dtype", "rounding", "algorithm", "most"), [RECIPES[0], *RECIPES[3:6]])
def test_squares(dtype, rounding, algorithm, most):
    x, limit = normal(2, 70, 66, spread=1), limit_of(dtype, algorithm, most)
    expected = _in_squares(x, dtype, lambda at: mx_scale(abs(x[at]).max(), dtype, limit), rounding)
    inputs = Tensor("BF16", x), rounding, DType[dtype], algorithm, most
    expect("aclnnDynamicBlockMxQuant", inputs, *expected)


@pytest.mark.parametrize(
    ("source", "dtype", "offset"),
    [(E2M1, E5M2, 13), (E1M2, E5M2, 15), (E2M1, E4M3, 6), (E1M2, E4M3, 8)],
)
def test_from_rows_to_squares(source, dtype, offset):
    elements, scales = mx(normal(2, 64, 70) * normal(2, 64, 1, spread=8), source)
    old = decoded((source, np.ones_like(elements[1])), scales)
    expected = _in_squares(elements[1] * old, dtype, lambda at: old[at].max() / 2**offset)
    expect("aclnnMxToBlockMxQuant", (Tensor(*elements), Tensor(*scales), DType[dtype]), *expected)


def test_from_rows_to_squares_treats_the_padding_as_scales():
    inputs = Tensor(E2M1, [[1, 2]]), Tensor(E8M0, [[[64, 128]]]), DType[E4M3]
    column = [1, 2.0**-127]
    expected = (E4M3, [[64, 128]]), (E8M0, [[[1, 2]]]), (E8M0, [[column, column]])
    expect("aclnnMxToBlockMxQuant", inputs, *expected)


def test_from_rows_to_squares_takes_a_nan_scale_as_the_greatest():
    inputs = Tensor(E2M1, [[1, 2]]), Tensor(E8M0, [[[np.nan, 2.0**-127]]]), DType[E4M3]
    pair = [2.0 ** (128 - 6), 2.0**-127]
    expected = (E4M3, [[64, 128]]), (E8M0, [[pair]]), (E8M0, [[pair, pair]])
    expect("aclnnMxToBlockMxQuant", inputs, *expected)
