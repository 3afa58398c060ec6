"""Norms and gated units from PyTorch, followed by the reference MX quantisation."""

import numpy as np
import pytest
import torch
from support.low_bits import (
    E2M1,
    E4M3,
    E5M2,
    E8M0,
    UNTOUCHED,
    Tensor,
    call,
    expect,
    held,
    like,
    mx,
    mx_in_groups,
    normal,
)
from torch.nn import functional

from aclnn_emu._base.dtypes import DType

ENDS = [5, 5, 140, 200]


def _normalized(x, gamma, beta=0):
    return held(functional.rms_norm(torch.tensor(x), gamma.shape, torch.tensor(gamma), 0.25) + beta)


def test_rms_norm():
    x, gamma = normal(2, 3, 70), normal(70)
    inputs = Tensor("BF16", x), Tensor("BF16", gamma), None, 0.25, 0, "floor", DType[E2M1], False
    expected = mx(_normalized(x, gamma), E2M1, rounding="floor")
    expect("aclnnRmsNormDynamicMxQuant", inputs, *expected, ("FLOAT", []))


def test_add_rms_norm():
    x1, x2, (gamma, beta) = normal(6, 70), normal(6, 70), normal(2, 70, dtype="FLOAT")
    y, scales = mx(_normalized(x1 + x2, gamma, torch.tensor(beta)), E4M3, limit=448)
    expected = y, ("BF16", held(x1 + x2)), scales
    outputs, rstd = [like(*each) for each in expected], Tensor("FLOAT", shape=(6, 1))
    inputs = Tensor("BF16", x1), Tensor("BF16", x2), Tensor("FLOAT", gamma), Tensor("FLOAT", beta)
    settings = 0.25, 1, "rint", DType[E4M3], True
    call("aclnnAddRmsNormDynamicMxQuant", *inputs, *settings, *outputs, rstd)
    for output, (_, values) in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(output.values, values)
    np.testing.assert_allclose(rstd.values[:, 0], (((x1 + x2) ** 2).mean(1) + 0.25) ** -0.5, 1e-6)


def _swiglu(x, is_left=True, axis=-1):
    gate, value = torch.as_tensor(x).chunk(2, axis)[:: 1 if is_left else -1]
    return functional.silu(gate) * value


@pytest.mark.parametrize(("halved", "is_left"), [(-1, True), (-1, False), (1, True)])
@pytest.mark.parametrize(("axis", "dtype", "algorithm"), [(-1, E4M3, 1), (1, E2M1, 0)])
def test_swiglu(halved, is_left, axis, dtype, algorithm):
    x = normal(2, 68, 72)
    inputs = Tensor("BF16", x), None, halved, is_left, 0, 7, 1.702, 1, 0, axis, DType[dtype]
    expected = mx(held(_swiglu(x, is_left, halved)), dtype, axis, limit=448 * algorithm)
    expect("aclnnSwigluMxQuant", (*inputs, None, algorithm, 0), *expected)


def test_swiglu_treats_the_third_algorithm_as_the_second():
    x = normal(3, 80)
    inputs = Tensor("BF16", x), None, -1, True, 0, 7, 1, 1, 0, -1, DType[E4M3], None, 2, 6
    expect("aclnnSwigluMxQuant", inputs, *mx(held(_swiglu(x)), E4M3, limit=448))


def test_swiglu_takes_counts_whatever_its_group_mode():
    x = normal(5, 64)
    expected = mx(held(_swiglu(x)), E2M1)
    outputs = [like(*each) for each in expected]
    inputs = Tensor("BF16", x), Tensor("INT32", [2, 3]), -1, True, 0, 7, 1, 1, 1, -1, DType[E2M1]
    call("aclnnSwigluMxQuant", *inputs, None, 0, 0, *outputs, rules=["operator.unspecified"])
    np.testing.assert_array_equal(outputs[0].values, expected[0][1])


def test_clipped_swiglu():
    x = normal(3, 80)
    gate, value = torch.tensor(x[:, ::2]).clamp(max=0.5), torch.tensor(x[:, 1::2]).clamp(-0.5, 0.5)
    y = gate * torch.sigmoid(1.75 * gate) * (value + 2)
    inputs = Tensor("BF16", x), None, -1, False, 1, 0.5, 1.75, 2, 0, -1, DType[E5M2], None, 0, 0
    expect("aclnnSwigluMxQuant", inputs, *mx(held(y), E5M2))


def test_swiglu_of_halves_of_the_rows_is_never_clipped():
    x = normal(4, 64)
    expected = mx(held(_swiglu(x, axis=0)), E4M3)
    outputs = [like(*each) for each in expected]
    inputs = Tensor("BF16", x), None, 0, True, 1, 0.5, 1.75, 2, 0, -1, DType[E4M3], None, 0, 0
    call("aclnnSwigluMxQuant", *inputs, *outputs, rules=["operator.unspecified"])
    np.testing.assert_array_equal(outputs[0].values, expected[0][1])


def test_swiglu_leaves_the_rows_after_its_groups():
    x = normal(2, 5, 64)
    expected = mx(held(_swiglu(x)), E2M1)
    outputs = [like(*each) for each in expected]
    inputs = Tensor("BF16", x), Tensor("INT32", [2, 0, 3]), -1, True, 0, 7, 1, 1, 0, -1
    call("aclnnSwigluMxQuant", *inputs, DType[E2M1], None, 0, 0, *outputs)
    for output, (_, values) in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(output.values[0], values[0])
        assert set(output.data[output.data.size // 2 :]) == {UNTOUCHED}


def test_swiglu_packs_the_scales_of_its_groups():
    x = normal(200, 8)
    inputs = Tensor("BF16", x), Tensor("INT64", [5, 0, 135, 60]), -1, True, 0, 7, 1, 1, 0, 0
    expected = mx_in_groups(held(_swiglu(x)), ENDS, E4M3, starts=[0, 1, 1, 4])
    expect("aclnnSwigluMxQuant", (*inputs, DType[E4M3], None, 0, 0), *expected)


@pytest.mark.parametrize("ends", [None, ENDS])
def test_swiglu_along_both_axes(ends):
    x = normal(200, 12)
    y = held(_swiglu(x, is_left=False))
    inputs = Tensor("BF16", x), ends and Tensor("INT64", ends), False, None, 0, DType[E2M1], 0
    columns = mx_in_groups(y, ends, E2M1) if ends else mx(y, E2M1, 0)
    expect("aclnnSwigluMxQuantWithDualAxis", inputs, *mx(y, E2M1), *columns)


def test_swiglu_flushes_a_block_with_a_subnormal_peak():
    x, zeros = Tensor("BF16", [[64, 2.0**-133]]), (E4M3, np.zeros((1, 1)))
    outputs = zeros, (E8M0, np.full((1, 1, 2), 2.0**-127))
    inputs = x, None, -1, True, 0, 7, 1, 1, 0, -1, DType[E4M3], None, 0, 0
    expect("aclnnSwigluMxQuant", inputs, *outputs)
    expect("aclnnSwigluMxQuantWithDualAxis", (x, None, True, None, 0, DType[E4M3], 0), *outputs * 2)


@pytest.mark.parametrize(("rows", "ends"), [((2, 40), None), ((200,), ENDS)])
def test_the_gradient_of_swiglu_along_both_axes(rows, ends):
    x, grad = normal(*rows, 64), normal(*rows, 32)
    y = held(torch.autograd.functional.vjp(_swiglu, torch.tensor(x), torch.tensor(grad))[1])
    tensors = Tensor("BF16", x), Tensor("BF16", grad), ends and Tensor("INT64", ends)
    columns = mx_in_groups(y, ends, E4M3, limit=448) if ends else mx(y, E4M3, 1, limit=448)
    inputs = *tensors, True, "rint", 1, DType[E4M3], 0
    expect("aclnnSwigluBackwardMxQuantWithDualAxis", inputs, *mx(y, E4M3, limit=448), *columns)


def test_the_gradient_of_a_batch_in_groups_is_reported():
    x = normal(2, 3, 64)
    tensors = Tensor("BF16", x), Tensor("BF16", x[..., :32]), Tensor("INT64", [3])
    inputs = *tensors, True, "rint", 1, DType[E4M3], 0
    outputs = [like(*each) for each in (*mx(x, E4M3), *mx(x, E4M3, 1))]
    name = "aclnnSwigluBackwardMxQuantWithDualAxis"
    call(name, *inputs, *outputs, rules=["operator.unspecified"])
