import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle
from support.low_bits import Tensor, expect

REDUCTIONS = ("none", "mean", "sum", "batchmean")


def gradient(loss, position):
    """By autograd, for self (0) or target (1)."""

    def function(grad, *arguments):
        leaf = arguments[position].requires_grad_()
        result = loss(*arguments)
        return torch.autograd.grad(result, leaf, grad.expand_as(result))[0]

    return function


def l1_loss_backward(grad, x, y, reduction):
    x, y = (each.clone() for each in torch.broadcast_tensors(x, y))
    return gradient(torch.ops.aten.l1_loss, 0)(grad, x, y, reduction)


def kl_div(x, y, reduction, log_target):
    x, y = torch.broadcast_tensors(x, y)
    losses = torch.kl_div(x, y, reduction if reduction < 3 else 2, log_target=log_target)
    return losses / len(x) if reduction == 3 and x.ndim else losses


def logits(x, y, weight, of_positive, reduction):
    return F.binary_cross_entropy_with_logits(
        x, y, weight, reduction=REDUCTIONS[reduction], pos_weight=of_positive
    )


def unit(*shape):
    return T(*shape, low=0.05, high=0.95)


SHAPES = [((3, 4), (3, 4)), ((3, 1), (4,)), ((4,), (2, 3, 4)), ((2, 3, 4), (3, 1)), ((), ())]
DIVERGENCES = [
    (T() if reduction else T(*torch.broadcast_shapes(x, y)), T(*x), unit(*y), reduction, is_log)
    for x, y in SHAPES
    for reduction in range(4)
    for is_log in (False, True)
]
ZERO_TARGET = (T(2), T(2), T(2, values=[0, 1]), 0, False)
LOGITS = [
    (
        T() if reduction else T(3, 4),
        T(3, 4, low=-limit, high=limit),
        unit(3, 4),
        *weights,
        reduction,
    )
    for limit, *weights in ((3, unit(3, 1), T(4, low=1)), (100, None, None), (3, None, unit(3, 4)))
    for reduction in range(3)
]

test_against_pytorch = differential(
    oracle(
        "aclnnL1LossBackward",
        l1_loss_backward,
        *((T(), T(*x), T(*y), reduction) for x, y in SHAPES for reduction in range(3)),
        (T(15, 15), T(edges=0), T(edges=1), 0),
        (T(3, 4), T(3, 4), T(3, 4, dtype="INT32"), 0),
        dtypes="FLOAT FLOAT16 BF16",
    ),
    oracle(
        "aclnnKlDivBackward",
        gradient(kl_div, 0),
        *DIVERGENCES,
        ZERO_TARGET,
    ),
    oracle("aclnnKlDivBackward", gradient(kl_div, 0), (T(), T(4), T(0, 4), 2, False), soc="A2"),
    oracle("aclnnKlDivTargetBackward", gradient(kl_div, 1), *DIVERGENCES, ZERO_TARGET, soc="A2"),
    oracle("aclnnKlDivTargetBackward", gradient(kl_div, 1), *DIVERGENCES[:8], ZERO_TARGET),
    oracle(  # the 950 would divide by the size of self
        "aclnnKlDivTargetBackward",
        gradient(kl_div, 1),
        (T(), T(4), unit(3, 4), 1, False),
        warns=("operator.unspecified",),
    ),
    oracle("aclnnBinaryCrossEntropyWithLogitsBackward", gradient(logits, 0), *LOGITS),
    oracle(
        "aclnnBinaryCrossEntropyWithLogitsTargetBackward", gradient(logits, 1), *LOGITS, soc="A2"
    ),
)


@pytest.mark.parametrize(
    "name, soc, expected",
    [
        ("KlDivBackward", "950", 0),
        ("KlDivTargetBackward", "950", 0),
        ("KlDivTargetBackward", "A2", 2**-20),
    ],
)
def test_broadcast_terms_are_stored_before_their_sum(name, soc, expected):
    """Each of the 64 terms is 2**-26, which FLOAT16 rounds to 0."""
    x, y = ([0], [1] * 64) if name == "KlDivBackward" else ([0] * 64, [1])
    inputs = (Tensor("FLOAT16", each) for each in (2**-20, x, y))
    expect(f"aclnn{name}", (*inputs, 1, False), ("FLOAT16", [expected]), soc=soc)


@pytest.mark.parametrize("soc", ["950", "A2"])
@pytest.mark.parametrize("grad, x, y, is_log", [(np.inf, -1, 0.5, False), (1, 100.5, 100, True)])
def test_infinite_terms_of_the_divergence_cancel(soc, grad, x, y, is_log):
    inputs = (Tensor("FLOAT", each) for each in (grad, x, y))
    expect("aclnnKlDivTargetBackward", (*inputs, 0, is_log), ("FLOAT", np.nan), soc=soc)


def test_the_terms_of_a_positive_logit_cancel():
    x, ones, of_positive = (Tensor("FLOAT", each) for each in ([20, 0], [1, 1], [1, np.inf]))
    inputs = Tensor("FLOAT", 1), x, ones, None, of_positive, 2
    expect("aclnnBinaryCrossEntropyWithLogitsBackward", inputs, ("FLOAT", [0, np.nan]))
