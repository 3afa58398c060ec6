"""Normalisations fused with a sum, and gradients that take saved statistics."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.autograd import gradients
from support.differential import T, differential, oracle
from support.library import Acl

EPS = 1e-3
SHAPES = [((2, 3, 8), (8,), (2, 3, 1)), ((2, 3, 4), (3, 4), (2, 1, 1))]


def rms_norm(x, gamma, eps):
    squares = x.square().mean(tuple(range(-gamma.ndim, 0)), keepdim=True)
    return F.rms_norm(x, gamma.shape, gamma, eps), torch.rsqrt(squares + eps)


def inplace_add_rms_norm(x1, x2, gamma, eps):
    y, rstd = rms_norm(x1 + x2, gamma, eps)
    return y, x1 + x2, rstd


def add_rms_norm_cast(x1, x2, gamma, eps):
    y, rstd = rms_norm(x1 + x2, gamma, eps)
    return y, y, rstd, x1 + x2


def rms_norm_grad(dy, x, rstd, gamma):
    return gradients(lambda x, gamma: rms_norm(x, gamma, EPS)[0], dy, x, gamma)


def rms_grad_case(shape, row, _):
    """Quarters are exact in every dtype, so the saved statistic is that of the data."""
    x = torch.randint(-12, 12, shape, generator=torch.Generator().manual_seed(0)) / 4
    rstd = rms_norm(x, torch.ones(row), EPS)[1].squeeze(-1)
    return T(*shape), T(values=x.numpy()), T(values=rstd.numpy()), T(*row)


def add_layer_norm(x1, x2, gamma, beta, bias, eps, wants_sum):
    x = x1 + x2 + (0 if bias is None else bias)
    kept = torch.ones_like(x)
    return *torch.native_layer_norm(x, gamma.shape, gamma, beta, eps), x if wants_sum else kept


def deep_norm(x, gx, beta, gamma, alpha, eps):
    y, mean, rstd = torch.native_layer_norm(alpha * x + gx, gamma.shape, gamma, beta, eps)
    return mean, rstd, y


def layer_gradients(dy, x, gamma, mean, rstd):
    backward = torch.ops.aten.native_layer_norm_backward
    return backward(dy, x, gamma.shape, mean, rstd, gamma, gamma, [True] * 3)


def add_layer_norm_grad(dy, x1, x2, rstd, mean, gamma, dsum):
    dx, dgamma, dbeta = layer_gradients(dy, x1 + x2, gamma, mean, rstd)
    return dx + (0 if dsum is None else dsum), dgamma, dbeta


def deep_norm_grad(dy, x, gx, gamma, mean, rstd, alpha):
    dgx, dgamma, dbeta = layer_gradients(dy, alpha * x + gx, gamma, mean, rstd)
    return alpha * dgx, dgx, dbeta, dgamma


def cases(make):
    return [make(*(T(*shape, low=-1, high=2) for shape in shapes)) for shapes in SHAPES]


WIDE = T(8, dtype="FLOAT")
SUMS = cases(lambda x, row, _: (x, x, row, EPS))

oracle = partial(oracle, dtypes="FLOAT BF16")  # FLOAT16 takes the path of BF16

test = differential(
    oracle(
        "aclnnGemmaRmsNorm",
        lambda x, gamma, eps: rms_norm(x, 1 + gamma, eps),
        *cases(lambda x, row, _: (x, row, EPS)),
        (T(2, 8), WIDE, EPS),
    ),
    oracle("aclnnInplaceAddRmsNorm", inplace_add_rms_norm, *SUMS),
    oracle("aclnnAddRmsNormCast", add_rms_norm_cast, *SUMS),
    oracle("aclnnRmsNormGrad", rms_norm_grad, *(rms_grad_case(*each) for each in SHAPES)),
    oracle(
        "aclnnAddLayerNorm",
        add_layer_norm,
        *cases(lambda x, row, _: (x, x, row, row, row, EPS, True)),
        (T(2, 8), T(2, 8), WIDE, WIDE, T(2, 8), EPS, False),
        (T(2, 8), T(2, 8), WIDE, WIDE, None, EPS, True),
    ),
    oracle(
        "aclnnAddLayerNormGrad",
        add_layer_norm_grad,
        *cases(lambda x, row, saved: (x, x, x, saved, saved, row, x)),
        (*[T(2, 8)] * 3, T(2, 1, high=1, low=0), T(2, 1), T(8), None),
    ),
    oracle("aclnnDeepNorm", deep_norm, *cases(lambda x, row, _: (x, x, row, row, 0.3, EPS))),
    oracle(
        "aclnnDeepNormGrad",
        deep_norm_grad,
        *cases(lambda x, row, saved: (x, x, x, row, saved, saved, 0.3)),
    ),
)


def test_empty_rows_have_nan_statistics_on_950(acl):
    rows, row = (acl.tensor(np.zeros(shape, np.float32))[0] for shape in ((2, 0), (0,)))
    (mean, mean_address), (rstd, rstd_address) = (acl.tensor(np.ones((2, 1), "f4")) for _ in "mr")
    given = rows, rows, row, row, None, EPS, False, rows, mean, rstd, rows
    assert acl.run("aclnnAddLayerNorm", *given) == 0
    for address in (mean_address, rstd_address):
        assert np.isnan(acl.download(address, (2, 1), "f4")).all()


def sums_alone(x1, x2, gamma, eps):
    """An output holds ones before the call."""
    return F.rms_norm(x1 + x2, gamma.shape, gamma, eps), torch.ones(2, 1).double(), x1 + x2


def inplace_sums_alone(*arguments):
    y, untouched, x = sums_alone(*arguments)
    return y, x, untouched


def layer_sums_alone(x1, x2, gamma, beta, bias, eps, _):
    untouched = torch.ones(2, 1).double()
    return F.layer_norm(x1 + x2, gamma.shape, gamma, beta, eps), untouched, untouched, x1 + x2


ROWS = T(2, 16), T(2, 16), T(16)
ON_310P = {"soc": "310P", "skip": "BF16"}

test_the_310p_writes_no_statistics = differential(
    oracle("aclnnAddRmsNorm", sums_alone, (*ROWS, EPS), **ON_310P),
    oracle("aclnnInplaceAddRmsNorm", inplace_sums_alone, (*ROWS, EPS), **ON_310P),
    oracle("aclnnAddLayerNorm", layer_sums_alone, (*ROWS, T(16), None, EPS, True), **ON_310P),
)


@pytest.mark.parametrize(("soc", "precision"), [("950", "f4"), ("A2", "f2")])
def test_the_float_result_has_more_bits_only_on_the_950(soc, precision):
    acl, values = Acl(soc=soc), np.float16([[1, 7]])  # their root mean square is 5
    x1, x2, gamma, y2, x = (
        acl.tensor(each)[0] for each in (values, 0 * values, np.ones(2, "f2"), values, values)
    )
    (y1, address), (rstd, _) = (acl.tensor(np.ones((1, size), "f4")) for size in (2, 1))
    assert acl.run("aclnnAddRmsNormCast", x1, x2, gamma, 0.0, y1, y2, rstd, x) == 0
    expected = np.array([[0.2, 1.4]], precision).astype("f4")
    np.testing.assert_allclose(acl.download(address, (1, 2), "f4"), expected, rtol=1e-6)
