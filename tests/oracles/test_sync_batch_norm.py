"""PyTorch has the steps of SyncBatchNorm only on GPUs, so they are compared with whole layers."""

import numpy as np
import torch
from support.differential import T, differential, oracle
from torch.nn import functional

EPS = 1e-3
SHAPES = [(6, 3), (4, 3, 5), (2, 3, 1, 2, 2, 2)]
C, POSITIVE = T(3), T(3, low=0.5, high=2)


def _rows(x):
    return x.transpose(0, 1).flatten(1)


def _stats(x, eps):
    if not x.numel():
        return torch.zeros(3), torch.full((3,), torch.nan)
    return torch.native_batch_norm(x, None, None, None, None, True, 0.0, eps)[1:]


def _sums(x):
    rows = _rows(x if x.shape[1] == 3 else x.movedim(-1, 1))  # every case has 3 channels
    return rows.sum(1), rows.square().sum(1)


def _elemt(x, weight, bias, mean, invstd, eps):
    return functional.batch_norm(x, mean, invstd**-2 - eps, weight, bias, False, 0.0, eps)


def _whole_batch(means, variances, counts, running_mean, running_var, momentum, eps):
    """The layer's statistics of a batch made of parts that have these moments."""
    parts = []
    for mean, variance, count in zip(means, variances, counts, strict=True):
        ramp = torch.arange(int(count)).double()[:, None]
        parts.append(mean + variance.sqrt() * (ramp - ramp.mean()) / ramp.std(correction=0))
    arguments = torch.cat(parts), None, None, running_mean, running_var, True, momentum, eps
    return running_mean, running_var, *torch.native_batch_norm(*arguments)[1:]


def _gather_moments(x, mean, invstd, running_mean, running_var, momentum, eps, counts):
    return _whole_batch(mean, invstd**-2 - eps, counts, running_mean, running_var, momentum, eps)


def _gather_sums(sums, squares, counts, *others):
    means = sums / counts[:, None]
    return _whole_batch(means, squares / counts[:, None] - means**2, counts, *others)


def _reduce_backward(grad, x, mean, invstd, weight, of_input, of_weight, of_bias):
    def gradients(invstd):
        affine = [torch.ones(3).double().requires_grad_() for _ in range(2)]
        return torch.autograd.grad(_elemt(x, *affine, mean, invstd, EPS), affine, grad)

    centred, plain = gradients(torch.ones(3).double())
    wanted = of_input, of_input, of_weight, of_bias
    sums = zip((plain, centred, *gradients(invstd)), wanted, strict=True)
    return [each if is_wanted else None for each, is_wanted in sums]


def _elemt_backward_oracle():
    """The first of two devices, given the whole batch's statistics and sums."""
    cases, expected = [], {}
    for shape, weight in zip(SHAPES, ([0.5, -2, 1.5], None, [1, 2, 3]), strict=True):
        whole = np.random.default_rng(0).integers(-12, 12, (2, shape[0] + 3, *shape[1:])) / 4
        x, grad = torch.tensor(whole[0], requires_grad=True), torch.tensor(whole[1])
        scale = weight and torch.tensor(weight).double()
        y, mean, invstd = torch.native_batch_norm(x, scale, None, None, None, True, 0.0, EPS)
        expected[shape] = torch.autograd.grad(y, x, grad)[0][: shape[0]]
        centred = _rows(grad) * (_rows(x) - mean[:, None])
        vectors = [mean, invstd, scale, _rows(grad).sum(1), centred.sum(1)]
        counts = np.multiply([shape[0], 3], np.prod(shape[2:]))
        cases.append(
            (
                *(T(values=each[: shape[0]]) for each in whole[::-1]),
                *(v if v is None else T(values=v.tolist(), dtype="FLOAT") for v in vectors),
                T(values=counts, dtype="INT32" if weight else "FLOAT"),
            )
        )
    return oracle("aclnnBatchNormElemtBackward", lambda grad, *_: expected[grad.shape], *cases)


PARTS = T(4, 3, 2), T(2, 3), T(2, 3, low=0.5, high=2)
SUMS = T(2, 3), T(2, 3, low=6, high=20)

test = differential(
    oracle("aclnnBatchNormStats", _stats, *((T(*each), EPS) for each in (*SHAPES, (0, 3)))),
    oracle(
        "aclnnBatchNormReduce",
        _sums,
        (T(2, 3, 4, 5, format="NCHW"),),
        (T(2, 4, 5, 3, format="NHWC"),),
        (T(0, 3, 4, 5, format="NCHW"),),
        outputs=("FLOAT", "FLOAT"),
    ),
    oracle(
        "aclnnBatchNormElemt",
        _elemt,
        *((T(*each), C, C, C, POSITIVE, EPS) for each in SHAPES),
        (T(4, 3), None, None, T(3, dtype="FLOAT"), T(3, low=1, dtype="FLOAT"), EPS),
    ),
    oracle(
        "aclnnBatchNormGatherStatsWithCounts",
        _gather_moments,
        (*PARTS, C, POSITIVE, 0.3, 0.1, T(values=[8, 3])),
        (*PARTS, None, None, 0.3, EPS, T(values=[2, 5])),
    ),
    oracle(
        "aclnnSyncBatchNormGatherStats",
        _gather_sums,
        (*SUMS, T(values=[8, 3], dtype="INT32"), C, POSITIVE, 0.3, 0.1),
        (*SUMS, T(values=[2, 5]), C, POSITIVE, 0.1, EPS),
    ),
    oracle(
        "aclnnBatchNormReduceBackward",
        _reduce_backward,
        *((T(*each), T(*each), C, POSITIVE, C, True, True, True) for each in (*SHAPES, (0, 3))),
        (T(4, 3), T(4, 3), C, POSITIVE, None, True, False, False),
        (T(4, 3), T(4, 3), C, POSITIVE, None, False, True, False),
        (T(4, 3), T(4, 3), C, POSITIVE, None, False, False, True),
    ),
    _elemt_backward_oracle(),
)
