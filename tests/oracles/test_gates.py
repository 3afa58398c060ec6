"""Gated units, and the activations of the Swish kind."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.autograd import gradients
from support.dense_operands import keeping_dense
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run


def backward(forward):
    return lambda grad, x, *rest: gradients(lambda x: forward(x, *rest), grad, x)[0]


def swish(x, beta=1.702):
    return x * torch.sigmoid(x * (1 if beta is None else beta))


def swi_glu(x, dim):
    gate, value = x.chunk(2, dim)
    return F.silu(gate) * value


def ge_glu(x, dim, approximate, left=False):
    gate, value = x.chunk(2, dim)[:: 1 if left else -1]
    activated = F.gelu(gate, approximate="tanh" if approximate else "none")
    return activated * value, activated


def ge_glu_backward(grad, x, gelu, dim, approximate, left=False):
    result = backward(lambda x: ge_glu(x, dim, approximate, left)[0])(grad, x)
    result.chunk(2, dim)[left].copy_(grad * gelu)  # the saved GELU is random here
    return result


def fatrelu_mul(x, threshold):
    gate, value = x.chunk(2, -1)
    return F.threshold(gate, threshold.item(), 0) * value


def situ_glu(x, dim, beta, linear, left):
    gate, value = x.chunk(2, dim)[:: 1 if left else -1]
    value = linear * torch.tanh(value / linear) if linear > 0 else value
    return beta * torch.tanh(gate / beta) * gate.sigmoid() * value


def in_groups(rows, counts):
    """The other rows keep the ones that an output starts with."""
    limit = len(rows) if counts is None else counts.sum()
    return torch.where(torch.arange(len(rows))[:, None] < limit, rows, 1)


def clipped(x, counts, dim, alpha, limit, bias, interleaved, after=0):
    """As GptOssExperts of transformers."""
    rows = x.reshape(x.shape[:dim].numel(), -1)
    gate, value = (rows[:, ::2], rows[:, 1::2]) if interleaved else rows.chunk(2, 1)
    value = value.clamp(-limit, limit)
    if after:
        result = F.silu(gate).clamp(max=limit) * value
    else:
        result = swish(gate.clamp(max=limit), alpha) * (value + bias)
    return in_groups(result, counts).reshape(x.chunk(2, dim)[0].shape)


def grouped(x, weight, counts, limit):
    rows = clipped(x, None, -1, 1, limit if limit > 0 else 1e9, 0, False).flatten(0, -2)
    rows = rows if weight is None else rows * weight.reshape(-1, 1)
    return in_groups(rows, counts).reshape(*x.shape[:-1], -1)


def grouped_gradients(grad, x, weight, y, counts, limit):
    of_x = backward(grouped)(grad, x, weight, counts, limit)
    return of_x, None if y is None else (grad * y).sum(-1).reshape(weight.shape)


def shrink(x, lambd, bias):
    return F.hardshrink(x, lambd) - bias * x.sign() * (x.abs() > lambd)


def window_softmax(x, mask, bias, scale, _):
    """As the attention of transformers' Swin."""
    scores = x * scale + bias
    if mask is not None:
        scores = scores.view(-1, len(mask), *x.shape[-3:]) + mask.view(-1, 1, *x.shape[-2:])
    return scores.softmax(-1).view(x.shape)


dense_inputs = keeping_dense({"aclnnSwigluGroup": ("self", "weight", "counts")})

X, GRAD, COUNTS = T(2, 4, 6), T(2, 4, 3), T(values=[2, 0, 3])
AT_LIMITS = T(values=[[2, 2.5, -2, 1, 1, 2]])
CLIPPED = [
    (X, COUNTS, -1, 1.702, 2.0, 1.0, True),
    (X, None, 1, 0.5, 1.5, 0.0, False),
    (X, T(values=[9]), 1, 1.0, 7.0, 0.5, True),
]
HALF = {-1: GRAD, 1: T(2, 2, 6)}
SITU = [(X, -1, 1.5, 2.0, True), (X, 1, 0.5, 0.0, False)]

test = differential(
    oracle("aclnnSwish", swish, (X, 0.5), (T(), None), (T(0, 3), 2)),
    oracle("aclnnSwishBackward", backward(swish), (X, X, -0.5), (T(), T(), None)),
    oracle("aclnnFastGelu", swish),
    oracle("aclnnFastGeluBackward", backward(swish), (X, X), (T(), T())),
    oracle("aclnnSquaredRelu", lambda x: x.relu().square()),
    oracle("aclnnShrink", shrink, (X, 1.0, 0.25), (AT_LIMITS, 2, -1)),
    oracle("aclnnSwiGluGrad", backward(swi_glu), *((HALF[dim], X, dim) for dim in HALF)),
    oracle("aclnnGeGlu", ge_glu, (X, -1, 0), (X, 1, 1)),
    oracle("aclnnGeGluBackward", ge_glu_backward, (GRAD, X, GRAD, -1, 1)),
    oracle(
        "aclnnGeGluV3Backward",
        ge_glu_backward,
        (GRAD, X, GRAD, -1, 1, True),
        (HALF[1], X, HALF[1], 1, 0, False),
    ),
    oracle(
        "aclnnGeluMul",
        lambda x, form: ge_glu(x, -1, form == "tanh", True)[0],
        *((X, form) for form in ("tanh", "none", None)),
    ),
    oracle("aclnnFatreluMul", fatrelu_mul, (X, T(1)), (AT_LIMITS, T(values=2)), soc="A2"),
    oracle(
        "aclnnMaskedSoftmaxWithRelPosBias",
        window_softmax,
        (T(4, 3, 2, 5), T(2, 2, 5), T(3, 2, 5), 0.5, 0),
        (T(2, 3, 1, 2, 5), T(3, 1, 2, 5), T(1, 1, 2, 5), 1.0, 0),
        (T(2, 2, 3, 2, 5), None, T(1, 1, 3, 2, 5), 2.0, 1),
        soc="A2",
    ),
    oracle("aclnnSituGlu", situ_glu, *SITU),
    oracle("aclnnSituGluGrad", backward(situ_glu), *((HALF[each[1]], *each) for each in SITU)),
    oracle("aclnnClippedSwiglu", clipped, *CLIPPED),
    oracle("aclnnClippedSwigluV2", clipped, (*CLIPPED[0], 1), (*CLIPPED[1], 0)),
    oracle(
        "aclnnClippedSwigluGrad",
        backward(clipped),
        *((HALF[each[2]], *each) for each in CLIPPED),
        (T(1, 3), AT_LIMITS, None, 1, 1.0, 2.0, 1.0, False),
    ),
    oracle("aclnnSwigluGroup", grouped, (X, T(8), COUNTS, 2.0), (X, None, None, -1.0)),
    oracle(
        "aclnnSwigluGroupGrad",
        grouped_gradients,
        (GRAD, X, T(2, 4, 1), GRAD, COUNTS, 1.7),
        (T(4, 3), T(4, 6), None, None, None, 0.0),
    ),
)


def test_nan_in_a_row_beyond_the_groups_reaches_its_gradient():
    acl, out = Acl(), Tensor("FLOAT", shape=(4, 2))
    x = Tensor("FLOAT", [[0, 2], [np.nan, 1], [1, 1], [1, -1]])
    grad, counts = Tensor("FLOAT", [[1], [1], [np.inf], [1]]), Tensor("INT64", [1])
    run(acl, "aclnnSwigluGroupGrad", gradY=grad, x=x, groupIndexOptional=counts, gradXOut=out)
    np.testing.assert_array_equal(fetched(acl, out), [[1, 0], [np.nan] * 2, [np.nan] * 2, [0, 0]])


def test_the_gradient_needs_no_written_rows_beyond_the_groups():
    acl, row = Acl(), np.ones(2, np.float32)
    address = acl.malloc(16)
    acl.ok("aclrtMemcpy", address, 8, row.ctypes.data, 8, 1)
    given = {"x": acl.describe(address, (2, 2), 0), "gradY": Tensor("FLOAT", [[-1], [-1]])}
    given["gradXOut"] = Tensor("FLOAT", shape=(2, 2))
    for count, findings in ((1, 0), (2, 1)):
        run(acl, "aclnnSwigluGroupGrad", groupIndexOptional=Tensor("INT64", [count]), **given)
        assert len(acl.findings) == findings


def test_rows_beyond_the_groups_need_not_be_written():
    acl, row = Acl(soc="A2"), np.ones(2, np.float32)
    address = acl.malloc(16)
    acl.ok("aclrtMemcpy", address, 8, row.ctypes.data, 8, 1)
    x, out = acl.describe(address, (2, 2), 0), acl.tensor(np.zeros((2, 1), np.float32))[0]
    for count, findings in ((1, 0), (2, 1)):
        counts = acl.tensor(np.int64([count]))[0]
        assert acl.run("aclnnClippedSwiglu", x, counts, -1, 1.0, 7.0, 0.0, True, out) == 0
        assert len(acl.findings) == findings


@pytest.mark.parametrize(
    ("name", "arguments", "function"),
    [
        ("SwiGlu", [-1], lambda x: swi_glu(x, -1)),
        ("GeluMul", [None], lambda x: ge_glu(x, -1, 0, True)[0]),
        ("SquaredRelu", [], lambda x: x.relu().square()),
        ("Logit", [0.25], lambda x: x.logit(0.25)),
    ],
)
def test_a_generated_operator_fills_an_out_of_another_shape_in_order(name, arguments, function):
    acl, x = Acl(soc="A2"), torch.linspace(-2, 2, 24).reshape(2, 2, 6)
    expected = function(x).reshape(4, -1).numpy()
    out, address = acl.tensor(np.zeros_like(expected))
    assert acl.run("aclnn" + name, acl.tensor(x.numpy())[0], *arguments, out) == 0
    result = acl.download(address, expected.shape, np.float32)
    np.testing.assert_allclose(result, expected, 1e-5, 1e-6)


@pytest.mark.parametrize("size", [5, 1 << 19])
def test_squared_relu_leaves_the_rest_of_a_larger_out_alone(size):
    acl, x = Acl(soc="A2"), torch.linspace(-2, 2, size)
    out, address = acl.tensor(np.full((2, size), 7, np.float32))
    assert acl.run("aclnnSquaredRelu", acl.tensor(x.numpy())[0], out) == 0
    written, rest = acl.download(address, (2, size), np.float32)
    np.testing.assert_array_equal(written, x.relu().square())
    np.testing.assert_array_equal(rest, 7)


@pytest.mark.parametrize(
    ("name", "settings", "forward"),
    [("SwiGlu", [-1], swi_glu), ("SituGlu", [-1, 1.5, 2.0, True], situ_glu)],
)
def test_a_gate_and_its_gradient_use_only_the_first_rows_of_larger_tensors(name, settings, forward):
    acl, x = Acl(soc="A2"), torch.linspace(-2, 2, 8).reshape(2, 4)
    grad = torch.arange(6.0).reshape(3, 2)
    for suffix, inputs, expected in (
        ("", [x], forward(x, *settings)),
        ("Grad", [grad, x], backward(forward)(grad[:2], x, *settings)),
    ):
        shape = (3, expected.shape[1])
        out, address = acl.tensor(np.full(shape, 7, np.float32))
        handles = [acl.tensor(each.numpy())[0] for each in inputs]
        assert acl.run("aclnn" + name + suffix, *handles, *settings, out) == 0
        result = acl.download(address, shape, np.float32)
        np.testing.assert_allclose(result[:2], expected, 1e-5, 1e-6)
        np.testing.assert_array_equal(result[2], 7)


@pytest.mark.parametrize(
    ("soc", "dtype", "gate", "expected"),
    [
        ("A2", "FLOAT16", 0, [0.5, np.nan]),
        ("950", "DOUBLE", 0, [0.5, np.nan]),
        ("950", "FLOAT", 0, [0.5, np.inf]),
        ("950", "FLOAT", 20, [1, np.nan]),
    ],
)
def test_the_gradient_of_glu_at_an_infinite_value(soc, dtype, gate, expected):
    """The 950's own kernel has value * (1 - sigmoid); the others, value - value * sigmoid."""
    acl, out = Acl(soc=soc), Tensor(dtype, shape=(2,))
    given = {"gradOut": Tensor(dtype, [1]), "self": Tensor(dtype, [np.inf, gate])}
    run(acl, "aclnnGluBackward", out=out, **given)
    np.testing.assert_array_equal(fetched(acl, out), expected)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([-np.inf, 3], [0, 0]),
        ([np.inf, 3], [6, np.inf]),
        ([100, np.inf], [np.inf, 200]),
        ([100, np.nan], [np.nan, 200]),
    ],
)
def test_the_unclipped_gradient_of_a_group_at_values_that_are_not_finite(x, expected):
    acl, out = Acl(), Tensor("FLOAT", shape=(1, 2))
    given = {"gradY": Tensor("FLOAT", [[2]]), "x": Tensor("FLOAT", [x])}
    run(acl, "aclnnSwigluGroupGrad", gradXOut=out, **given)
    np.testing.assert_array_equal(fetched(acl, out), [expected])


@pytest.mark.parametrize(("counts", "rows"), [([2, -1], 1), ([1, -2], 0)])
def test_only_the_sum_of_the_groups_counts(counts, rows):
    acl, out = Acl(), Tensor("FLOAT", shape=(2, 2))
    given = {"gradY": Tensor("FLOAT", [[1], [1]]), "x": Tensor("FLOAT", [[0, 2], [0, 2]])}
    given["groupIndexOptional"] = Tensor("INT64", counts)
    run(acl, "aclnnSwigluGroupGrad", gradXOut=out, **given)
    np.testing.assert_array_equal(fetched(acl, out), [[rows, 0], [0, 0]])
