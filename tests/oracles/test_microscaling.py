"""MX quantisation, bit for bit, against the OCP specification worked with ml_dtypes."""

import numpy as np
import pytest
from support.low_bits import E1M2, E2M1, E4M3, E5M2, E8M0, Tensor, expect, largest, mx, normal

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
    expected = mx(x, dtype, axis, rounding, limit_of(dtype, algorithm, most))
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


def test_larger_blocks_and_a_low_bound():
    x = normal(4, 200) * [[0], [2**-8], [1], [16]]
    inputs = Tensor("BF16", x), -1, "rint", DType[E4M3], 96, 1, 0, 5.0
    expect("aclnnDynamicMxQuantV3", inputs, *mx(x, E4M3, limit=448, block=96, low_bound=5))
