"""Optimizer state in one bit, and in eight."""

import numpy as np
import pytest
import torch
from support.draws import RANDOM
from support.low_bits import Tensor, call, expect, normal

# The example in torch_npu's documentation of npu_sign_bits_pack.
_VALUES, _BYTES = [5, 4, 3, 2, 0, -1, -2, 4, 3, 2, 1, 0, -1, -2], [159, 15]


@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16"])
def test_sign_bits(dtype):
    expect("aclnnSignBitsPack", (Tensor(dtype, _VALUES), 2), ("UINT8", [[159], [15]]), soc="A2")
    signs = np.where(np.array([*_VALUES, -1, -1]) < 0, -1, 1).reshape(4, 4)
    code = {"FLOAT": 0, "FLOAT16": 1}[dtype]
    expect("aclnnSignBitsUnpack", (Tensor("UINT8", _BYTES), 4, code), (dtype, signs), soc="A2")


def test_the_950_packs_signs_the_other_way():
    expected = "UINT8", [[0b00000110, 0b00001111]]
    expect("aclnnSignBitsPack", (Tensor("FLOAT", _VALUES), 1), expected)


def test_the_950_packs_nan_as_not_negative():
    expect("aclnnSignBitsPack", (Tensor("FLOAT", [np.nan, -1, 1]), 1), ("UINT8", [[0b01011111]]))


@pytest.mark.parametrize(("decay", "table_shape", "spare"), [(0, 256, []), (0.5, (16, 16), [7])])
def test_adam_w_with_moments_in_bytes(decay, table_shape, spare):
    weights, grad, codes = normal(2, 150), normal(2, 150), RANDOM.integers(0, 256, (2, 300))
    tables, scales = (np.linspace(-1, 1, 256) ** 3, np.linspace(0, 1, 256)), [[2, 3], [4, 1]]
    parameter = torch.tensor(weights.ravel(), requires_grad=True)
    parameter.grad = torch.tensor(grad.ravel() * 0.5)
    old = [t[c] * np.repeat(s, [256, 44]) for t, c, s in zip(tables, codes, scales, strict=True)]
    moments = [torch.tensor(each) for each in old]
    optimizer = torch.optim.Adam([parameter], 0.1, (0.9, 0.99), 0.01)
    optimizer.state[parameter] = {
        "step": torch.tensor(2.0),
        "exp_avg": moments[0],
        "exp_avg_sq": moments[1],
    }
    optimizer.step()

    var, bytes_ = (
        Tensor("FLOAT", weights),
        [Tensor("UINT8", each.reshape(2, 150)) for each in codes],
    )
    floats = [Tensor("FLOAT", each.reshape(table_shape)) for each in tables]
    floats += [Tensor("FLOAT", each + spare) for each in scales]
    tensors = var, Tensor("FLOAT", grad), *bytes_, *floats, Tensor("INT64", [2])
    call("aclnnApplyAdamWQuant", *tensors, 0.1, 0.9, 0.99, decay, 0.01, 0.5, None, 256, soc="A2")
    np.testing.assert_allclose(
        var.values.ravel(), parameter.detach() * (1 - 0.1 * decay), 1e-5, 1e-6
    )
    for moment, table, stored, scale in zip(moments, tables, bytes_, floats[2:], strict=True):
        peaks = [each.abs().max() for each in moment.split(256)]
        np.testing.assert_allclose(scale.values, peaks + spare, 1e-6)
        distances = abs((moment.numpy() / np.repeat(peaks, [256, 44]))[:, None] - table)
        np.testing.assert_array_equal(stored.values.ravel(), distances.argmin(1))


def _codes_after_a_step(grad, table):
    """From moments of 0, so that both are proportional to the gradient, or to its square."""
    codes = [Tensor("UINT8", [0] * len(grad)) for _ in "mv"]
    floats = [Tensor("FLOAT", each) for each in (table, table, [0], [0])]
    tensors = Tensor("FLOAT", grad), Tensor("FLOAT", grad), *codes, *floats, Tensor("INT64", [0])
    call("aclnnApplyAdamWQuant", *tensors, 0.1, 0.5, 0.5, 0.0, 0.01, 1.0, None, 256)
    return [each.values.tolist() for each in codes]


def test_a_block_of_zeros_gets_the_first_code():
    assert _codes_after_a_step([0, 0], np.linspace(-1, 1, 256)) == [[0, 0], [0, 0]]


def test_only_the_first_moment_keeps_its_sign():
    table = np.linspace(0, 1, 256) - 1e-4  # the entry nearest to 1e-3 and 1e-6 is negative
    assert _codes_after_a_step([1, 1e-3], table) == [[255, 1], [255, 0]]


def test_the_quantised_step_takes_its_betas_as_floats():
    codes = [Tensor("UINT8", [0]) for _ in "mv"]
    floats = [Tensor("FLOAT", each) for each in (*[np.linspace(0, 1, 256)] * 2, [0], [0])]
    tensors = Tensor("FLOAT", [1]), Tensor("FLOAT", [1]), *codes, *floats, Tensor("INT64", [0])
    call("aclnnApplyAdamWQuant", *tensors, 0.1, 0.999, 0.999, 0.0, 0.01, 1.0, None, 256)
    assert [each.values[0] for each in floats[2:]] == [1 - np.float32(0.999)] * 2
