"""Cross-entropy's gradient, and its steps on a shard of the vocabulary."""

import functools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.autograd import gradients
from support.differential import T, differential, oracle
from support.low_bits import Tensor, call, expect


def cross_entropy_grad(grad, log_prob, target, weight, _, __, reduction, ignored, smoothing, z):
    def loss(x):
        options = {"reduction": reduction, "ignore_index": ignored, "label_smoothing": smoothing}
        return F.cross_entropy(x, target.long(), weight, **options).view(grad.shape)

    return gradients(loss, grad, log_prob)[0]


def of_shard(shifted, target, start, end):
    """As Megatron's vocab-parallel cross-entropy."""
    elsewhere = (target < start) | (target >= end)
    places = (target - start).masked_fill(elsewhere, 0)
    picked = shifted.gather(-1, places[..., None].long())[..., 0]
    return picked.masked_fill(elsewhere, 0), places, elsewhere


def sum_exp(logits, target, maxima, start, end):
    shifted = logits - maxima[..., None]
    predicted, places, elsewhere = of_shard(shifted, target, start, end)
    return predicted, shifted.logsumexp(-1).exp(), shifted.exp(), places, elsewhere.int()


def online_max_sum(x, weight, target, start, end, dtype):
    logits = F.linear(x, weight).to(dtype).double()
    maxima = logits.amax(1)
    predicted, sums, _, places, elsewhere = sum_exp(logits, target, maxima, start, end)
    bits = F.pad(elsewhere, (0, -len(x) % 8), value=int(start > 0)).view(-1, 8) << torch.arange(8)
    return maxima, sums, predicted, bits.sum(1).byte(), places, logits


def with_max_sum(maxima, sums, predicted, smoothing, x, weight, logits):
    totals = maxima + sums.log()
    return totals - (predicted + maxima), None if logits is None else (
        logits - totals[:, None]
    ).exp()


def linear_gradients(grad, x, weight, mask, target, smoothing, maxima, sums, softmax):
    if mask.dtype != torch.bool:
        mask = (mask[:, None] >> torch.arange(8) & 1).flatten()[: len(x)].bool()

    def loss(x, weight):
        """Its gradient in the logits is the softmax, less 1 at a target of this shard."""
        logits = F.linear(x, weight)
        logits.register_hook(lambda of_logits: of_logits.half().double())  # as the cube takes it
        picked = F.nll_loss(logits, target.masked_fill(mask, -100).long(), reduction="none")
        if softmax is None:
            return picked + (logits - maxima[:, None]).exp().sum(1) / sums
        return picked + (logits * softmax).sum(1)

    return gradients(loss, grad, x, weight)


def unit(*shape):
    return T(*shape, low=0.25, high=1)


LOG_PROB = T(values=torch.arange(12.0).view(3, 4).sin().log_softmax(1).numpy())
LABELS = T(values=[3, 0, 1], dtype="INT64")
TARGETS = T(values=[4, 3, 19, 20, 7, 0, 30, 12, 5])
BITS, PLACES = T(values=np.uint8([0b01101010, 0xFE]), dtype="UINT8"), T(9, low=0, high=4)
OF_TOKENS = T(9, dtype="FLOAT", low=0.25, high=1)

test = differential(
    oracle(
        "aclnnCrossEntropyLossGrad",
        cross_entropy_grad,
        (T(), LOG_PROB, LABELS, unit(4), None, None, "mean", 0, 0.25, 0.0),
        (T(1), LOG_PROB, LABELS, None, None, None, "sum", -100, 0.0, 0.0),
        (T(3), LOG_PROB, LABELS, unit(4), None, None, "none", 1, 0.5, 0.0),
        dtypes="FLOAT",  # a narrower logProb is not quite a distribution, which the oracle assumes
    ),
    oracle(
        "aclnnCrossEntropySumExpAndIndexLogit",
        sum_exp,
        (T(9, 16), TARGETS, T(9), 4, 20),
        (T(2, 3, 16), T(2, 3, low=0, high=32), T(2, 3), 16, 32),
    ),
    oracle(  # only the numbers of elements matter
        "aclnnCrossEntropySumExpAndIndexLogit",
        lambda logits, target, maxima, *shard: [
            each.flatten() for each in sum_exp(logits, target.view(2, 3), maxima.view(2, 3), *shard)
        ],
        (T(2, 3, 16), T(6, low=0, high=32), T(3, 2), 16, 32),
    ),
    *(
        oracle(
            "aclnnFusedLinearOnlineMaxSum",
            functools.partial(online_max_sum, dtype=dtype),
            (T(9, 3), T(16, 3), TARGETS, 4, 20),
            (T(9, 3), T(16, 3), TARGETS, 0, 16),
            dtypes=name,
            soc="A2",
        )
        for name, dtype in (("FLOAT16", torch.float16), ("BF16", torch.bfloat16))
    ),
    oracle(
        "aclnnFusedCrossEntropyLossWithMaxSum",
        with_max_sum,
        (T(3), unit(3), T(3), 0.0, None, None, T(3, 5)),
        (T(3), unit(3), T(3), 0.0, None, None, T(3, 5, dtype="BF16")),
        (T(3), unit(3), T(3), 0.0, None, None, None),
    ),
    oracle(
        "aclnnFusedLinearCrossEntropyLossGrad",
        linear_gradients,
        (T(9), unit(9, 3), unit(4, 3), BITS, PLACES, 0.0, OF_TOKENS, OF_TOKENS, None),
        (T(9), T(9, 3), T(128, 3), T(9, dtype="BOOL"), PLACES, 0.0, None, None, unit(9, 128)),
        soc="A2",
    ),
)


def labelled(function, labels, ignored, smoothing, soc, *warns):
    target = T(values=labels, dtype="INT64")
    case = T(), LOG_PROB, target, None, None, None, "mean", ignored, smoothing, 0.0
    return oracle("aclnnCrossEntropyLossGrad", function, case, dtypes="FLOAT", soc=soc, warns=warns)


def undefined(grad, log_prob, *_):
    return torch.full_like(log_prob, torch.nan)


test_corners_of_the_gradient = differential(
    labelled(undefined, [1, 1, 1], 1, 0.0, "950"),
    labelled(undefined, [-100] * 3, -100, 0.0, "A2"),
    labelled(cross_entropy_grad, [3, -100, 1], -100, 0.0, "A2"),
    labelled(cross_entropy_grad, [3, -100, 1], -100, 0.0, "950", "operator.unspecified"),
    labelled(cross_entropy_grad, [3, 0, 1], -100, 0.25, "A2", "operator.unspecified"),
    oracle(  # the ignored class's weight is multiplied by 0
        "aclnnCrossEntropyLossGrad",
        undefined,
        (T(), LOG_PROB, LABELS, T(values=[np.inf, 1, 1, 1]), None, None, "mean", 0, 0.0, 0.0),
    ),
    oracle(  # A2 takes any other word for "none", and reads only as many gradients as it needs
        "aclnnCrossEntropyLossGrad",
        lambda grad, *rest: cross_entropy_grad(grad[:3], *rest[:5], "none", *rest[6:]),
        (T(5), LOG_PROB, LABELS, None, None, None, "each", -100, 0.0, 0.0),
        dtypes="FLOAT",
        soc="A2",
    ),
)


@pytest.mark.parametrize("dtype, expected", [("FLOAT16", 0), ("BF16", 2**-19)])
def test_the_gradient_of_the_logits_is_rounded_before_the_products(dtype, expected):
    """Each of the 128 logits gets 2**-26, which FLOAT16 rounds to 0."""
    factors = Tensor(dtype, [[0]]), Tensor(dtype, np.ones((128, 1)))
    elsewhere = Tensor("UINT8", [1]), Tensor("INT32", [0])
    softmax = Tensor("FLOAT", np.full((1, 128), 2**-7))
    inputs = Tensor("FLOAT", [2**-19]), *factors, *elsewhere, 0.0, None, None, softmax
    outputs = (dtype, [[expected]]), (dtype, np.zeros((128, 1)))
    expect("aclnnFusedLinearCrossEntropyLossGrad", inputs, *outputs, soc="A2")


def test_a_sum_of_exponentials_stays_infinite_only_in_its_last_part():
    logits = np.zeros((2, 4096))
    logits[[0, 1], [2047, 2048]] = 100
    inputs = Tensor("FLOAT", logits), Tensor("INT32", [0, 0]), Tensor("FLOAT", [0, 0]), 0, 4096
    predicted, sums, *marks = (Tensor(each, shape=(2,)) for each in ["FLOAT"] * 2 + ["INT32"] * 2)
    outputs = predicted, sums, Tensor("FLOAT", shape=logits.shape), *marks
    call("aclnnCrossEntropySumExpAndIndexLogit", *inputs, *outputs)
    np.testing.assert_array_equal(sums.values, [np.nan, np.inf])
