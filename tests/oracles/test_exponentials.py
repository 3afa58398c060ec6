"""Softmax and the gates on tensors that are large enough for their kernel."""

import numpy as np
import pytest
import torch
from support.draws import RANDOM
from support.low_bits import Tensor, call

SUBNORMAL = 2.0**-149


def result(name, x, *others):
    out = Tensor("FLOAT", shape=x.shape)
    call(name, Tensor("FLOAT", x), *others, out)
    return out.values


def test_silu_keeps_its_digits_over_the_whole_range():
    x = np.float32([*np.linspace(-88, 110, 4001), 0, 1e-30, np.inf, -np.inf, np.nan, 3e38, -3e38])
    expected = torch.nn.functional.silu(torch.tensor(x).double())
    np.testing.assert_allclose(result("aclnnSilu", x), expected, 3e-7)


def test_gelu_has_a_gate_of_its_own():
    x = np.float32(np.linspace(-4, 9, 2001))
    expected = torch.nn.functional.gelu(torch.tensor(x).double(), approximate="tanh")
    np.testing.assert_allclose(result("aclnnGelu", x), expected, 3e-6)


@pytest.mark.parametrize("length", [16, 37, 1024, 150_001])
def test_softmax_keeps_its_digits_in_rows_of_any_length(length):
    x = np.float32(RANDOM.integers(-900, 0, (-(-2000 // length), length)) / 8 - 500)
    expected = torch.tensor(x).double().softmax(-1)
    np.testing.assert_allclose(result("aclnnSoftmax", x, -1), expected, 6e-7, SUBNORMAL)


def test_softmax_of_rows_that_are_not_finite():
    x = np.float32(RANDOM.uniform(-3, 3, (60, 21)))
    x[0, 20], x[1, 3], x[2], x[3, 1:], x[4, 17] = np.nan, np.inf, -np.inf, -np.inf, -3e38
    expected = torch.tensor(x).softmax(-1)
    np.testing.assert_allclose(result("aclnnSoftmax", x, -1), expected, 1e-6)
