"""Each is one step of PyTorch's functional Adam, with the settings translated."""

from functools import partial

import numpy as np
import pytest
import torch
from support import operands
from support.differential import T, differential, oracle
from support.low_bits import Tensor, call
from torch.optim.adam import adam

BETA1, BETA2, STEP = 0.5, 0.75, 2  # their powers are exact in every dtype


def stepped(var, m, v, grad, maximum=None, step=STEP, **settings):
    var, m, v = (each.clone() for each in (var, m, v))
    settings = {"beta1": BETA1, "beta2": BETA2, "weight_decay": 0, "maximize": False} | settings
    maxima, before = [] if maximum is None else [maximum.clone()], torch.tensor(step - 1.0)
    adam([var], [grad], [m], [v], maxima, [before], amsgrad=bool(maxima), **settings)
    return var, m, v


def apply_adam(var, m, v, power1, power2, lr, beta1, beta2, eps, grad, locks, nesterov):
    eps = (eps / (1 - power2).sqrt()).item()  # TensorFlow adds it before the correction
    new = stepped(var, m, v, grad, lr=lr.item(), eps=eps)
    if nesterov:  # the mean takes in the gradient twice
        return stepped(var, new[1], v, grad, lr=lr.item(), eps=eps)[0], *new[1:]
    return new


def apply_adam_w(
    var, m, v, power1, power2, lr, decay, beta1, beta2, eps, grad, most, ams, maximize
):
    settings = {
        "lr": lr.item(),
        "eps": eps.item(),
        "weight_decay": decay.item(),
        "maximize": maximize,
    }
    return stepped(var, m, v, grad, most if ams else None, decoupled_weight_decay=True, **settings)


def ema_adam(grad, var, m, v, s, step, lr, ema, beta1, beta2, eps, mode, corrects, decay):
    settings = {"lr": lr, "eps": eps, "weight_decay": decay, "decoupled_weight_decay": bool(mode)}
    new = stepped(var, m, v, grad, step=step.item() if corrects else 1000, **settings)
    return *new, new[0].lerp(s, ema)


def scalars(*values):
    return [T(values=[each]) for each in values]


X, SQUARES = T(3, 4), T(3, 4, low=0, high=3)
ADAM = X, X, SQUARES, *scalars(BETA1**STEP, BETA2**STEP, 0.25, BETA1, BETA2, 0.125), X
ADAMW = X, X, SQUARES, *scalars(BETA1, BETA2, 0.25, 0.5, BETA1, BETA2, 0.125), X
EMA = X, X, X, SQUARES, X, T(values=[3]), 0.25, 0.9, BETA1, BETA2, 0.125

oracle = partial(oracle, dtypes="FLOAT BF16")  # FLOAT16 takes the path of BF16

test = differential(
    oracle(
        "aclnnApplyAdam",
        apply_adam,
        (*ADAM, False, False),
        (*ADAM, True, True),
        warns=("operator.unspecified",),  # of the strided moments
    ),
    oracle("aclnnApplyFusedEmaAdam", ema_adam, (*EMA, 0, True, 0.5), (*EMA, 1, False, 0.5)),
)


@pytest.fixture
def dense_scalars(monkeypatch):
    """aclnnApplyAdamW refuses a setting that is a view of a larger tensor."""
    place = operands._Tensor.place

    def placed(tensor, acl, is_strided):
        return place(tensor, acl, is_strided and tensor.array.size > 1)

    monkeypatch.setattr(operands._Tensor, "place", placed)


test_adam_w = pytest.mark.usefixtures("dense_scalars")(
    differential(
        oracle(
            "aclnnApplyAdamW",
            apply_adam_w,
            (*ADAMW, SQUARES, True, False),
            (*ADAMW, SQUARES, False, True),
            (*ADAMW, None, False, False),
        )
    )
)


def _each(dtype, *values):
    return [Tensor(dtype, [each]) for each in values]


def test_adam_turns_an_infinite_moment_into_nan():
    states = _each("FLOAT", 1, np.inf, np.inf)
    call("aclnnApplyAdam", *states, *_each("FLOAT", *[0.5] * 7), False, False)
    assert np.isnan([each.values for each in states]).all()


@pytest.mark.parametrize(
    ("beta1", "beta2", "expected"), [(0.5, 0.999, np.nan), (0.999, 0.5, np.inf)]
)
def test_adam_w_with_a_beta_that_bf16_rounds_to_one(beta1, beta2, expected):
    """The kernel divides -v by +0, or lr by +0."""
    var, *rest = _each("BF16", 1, 1, 1, 1, 1, 0.25, 0, beta1, beta2, 0.125, 1)
    call("aclnnApplyAdamW", var, *rest, None, False, False)
    np.testing.assert_array_equal(var.values, [expected])


def test_ema_adam_takes_its_decays_as_floats():
    grad, var, *averages = _each("FLOAT", 1, 1, 0, 0, 0)
    settings = 0.0, 0.9999, 0.9999, 0.9999, 0.125, 1, False, 0.0
    call("aclnnApplyFusedEmaAdam", grad, var, *averages, Tensor("INT64", [1]), *settings)
    assert [each.values[0] for each in averages] == [1 - np.float32(0.9999)] * 3
