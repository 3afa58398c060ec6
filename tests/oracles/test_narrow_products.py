"""Products with a narrow weight go to kernels. The values are such that every sum is exact."""

import numpy as np
import pytest
from support.draws import RANDOM
from support.low_bits import Tensor, call, held
from support.quantized import tiled, transposed, whole

LAYOUTS = ["plain", "transposed", "tiled", "tiled and transposed"]
TILE_WIDTHS = {"FLOAT16": 16, "BF16": 16, "INT8": 32, "INT4": 64}


def laid_out(dtype, values, layout):
    values = values.T if "transposed" in layout else values
    is_tiled = "tiled" in layout
    stored = tiled(dtype, values, TILE_WIDTHS[dtype]) if is_tiled else Tensor(dtype, values)
    return transposed(stored) if "transposed" in layout else stored


def as_written(values, dtype, layout):
    """With a tiled weight, a card writes the factors' dtype and only then widens it."""
    with np.errstate(over="ignore"):
        return held(values, dtype) if "tiled" in layout else values


def product(name, left, right, *shape, mode=0, rules=()):
    out = Tensor("FLOAT", shape=shape)
    call(name, left, right, out, mode, soc="A2", rules=rules)
    return out.values


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["FLOAT16", "BF16"])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 48, 1104), (3, 37, 80), (2, 80, 7), (13, 38, 83), (775, 6, 9)]
)
def test_halves_in_every_layout(m, k, n, dtype, layout):
    x, weight = whole(m, k), whole(k, n)
    found = product("aclnnMm", Tensor(dtype, x), laid_out(dtype, weight, layout), m, n)
    np.testing.assert_array_equal(found, as_written(x @ weight, dtype, layout))


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_one_row_of_float(layout):
    x, weight = whole(1, 48), whole(48, 1104)
    found = product("aclnnMm", Tensor("FLOAT", x), laid_out("FLOAT", weight, layout), 1, 1104)
    np.testing.assert_array_equal(found, x @ weight)


@pytest.mark.parametrize("batches", [((2, 3), (2, 1)), ((1,), (2, 3)), ((3,), ())], ids=str)
def test_batches_broadcast(batches):
    x, weight = whole(*batches[0], 2, 20), whole(*batches[1], 20, 32)
    expected = x @ weight
    found = product("aclnnMatmul", Tensor("FLOAT16", x), Tensor("FLOAT16", weight), *expected.shape)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_infinity_or_a_nan_stays_in_its_column(layout):
    x, weight = whole(1, 32).astype(float), whole(32, 48).astype(float)
    x[0, :2] = 0, -1
    weight[0, 47], weight[1, 5], weight[31, 16] = np.inf, np.inf, np.nan
    found = product("aclnnMm", Tensor("FLOAT16", x), laid_out("FLOAT16", weight, layout), 1, 48)
    with np.errstate(invalid="ignore"):
        expected = (x.T * weight).sum(0, keepdims=True)
    np.testing.assert_array_equal(found, as_written(expected, "FLOAT16", layout))


def test_a_bf16_weight_that_the_cube_takes_as_float16_still_overflows():
    x, weight = Tensor("FLOAT", np.ones((1, 16))), Tensor("BF16", np.full((16, 16), 2.0**17))
    found = product("aclnnMm", x, weight, 1, 16, mode=2, rules=["precision.overflow"])
    assert np.isinf(found).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["INT8", "INT4"])
@pytest.mark.parametrize(("group", "has_offset"), [(32, False), (128, True), (0, True)])
def test_scales_for_groups_and_channels(group, has_offset, dtype, layout):
    m, k, n = 2, 192, 128
    if (dtype == "INT4" or group) and "tiled" in layout:  # a card has only these two modes
        group = 0 if "transposed" in layout else 64
    x, weight = whole(m, k, dtype="INT4"), whole(k, n, dtype=dtype)
    groups = -(-k // group) if group else 1
    scale = 2.0 ** RANDOM.integers(-4, 0, (groups, n))
    offset = whole(groups, n, dtype="INT4") * has_offset
    like_weight = "transposed" if "transposed" in layout else "plain"
    factors = [laid_out("FLOAT16", each, like_weight) for each in (scale, offset)]
    operands = Tensor("FLOAT16", x), laid_out(dtype, weight, layout), factors[0]
    y = Tensor("FLOAT16", shape=(m, n))

    others = factors[1] if has_offset else None, None, None, None
    call("aclnnWeightQuantBatchMatmulV2", *operands, *others, group, y, soc="A2")

    own = np.arange(k) // (group or k)
    expected = x @ ((weight + offset[own]) * scale[own])
    np.testing.assert_array_equal(y.values, held(expected, "FLOAT16"))


def integer_sums(x, weight, layout):
    scale, out = (
        Tensor("FLOAT", np.ones(weight.shape[1])),
        Tensor("INT32", shape=(len(x), weight.shape[1])),
    )
    operands = Tensor("INT8", x), laid_out("INT8", weight, layout), None, scale, *[None] * 5
    name = "aclnnQuantMatmulWeightNz" if "tiled" in layout else "aclnnQuantMatmulV5"
    call(name, *operands, False, False, 0, out, soc="A2")
    return out.values


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("m", "k", "n"), [(2, 4128, 32), (1, 16448, 32), (11, 4132, 70), (9, 7, 3)]
)
def test_sums_of_int8_are_exact_beyond_float32(m, k, n, layout):
    x, weight = RANDOM.integers(-128, -120, (m, k)), RANDOM.integers(120, 128, (k, n))
    np.testing.assert_array_equal(integer_sums(x, weight, layout), x @ weight)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_many_rows_of_int8_take_both_signs(layout):
    x, weight = whole(20, 64), whole(64, 130)
    np.testing.assert_array_equal(integer_sums(x, weight, layout), x @ weight)


@pytest.mark.parametrize("batches", [((2, 3), (2, 1)), ((1,), (2, 3)), ((3,), ())], ids=str)
def test_deep_batches_of_many_bf16_rows(batches):
    x, weight = whole(*batches[0], 10, 2054, dtype="INT4"), whole(*batches[1], 2054, 5)
    expected = x @ weight
    found = product("aclnnMatmul", Tensor("BF16", x), Tensor("BF16", weight), *expected.shape)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("exponents", [(-130, 20), (20, -130), (-70, -70)], ids=str)
def test_subnormal_factors_and_products_of_bf16_count(exponents):
    x, weight = np.ones((9, 2)) * 2.0 ** exponents[0], np.ones((2, 3)) * 2.0 ** exponents[1]
    found = product("aclnnMm", Tensor("BF16", x), Tensor("BF16", weight), 9, 3)
    np.testing.assert_array_equal(found, x @ weight)
