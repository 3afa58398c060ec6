import time

import numpy as np
import pytest
import torch
from support.dense_operands import keeping_dense
from support.differential import T, differential, oracle
from support.library import Acl, int64s


def log_sum(x, axes, keep, noop):
    return x if noop and not axes else x.sum(axes, keep).log()


def scale_axes(x, scale, bias, axis, *_):
    def spread(values):
        return values.reshape(*values.shape, *[1] * (x.ndim - axis % x.ndim - values.ndim))

    return x * spread(scale) + (0 if bias is None else spread(bias))


def decay(x):
    totals = x.cumsum(-1)
    return (totals[..., None] - totals[..., None, :]).exp().tril()


STEPS = torch.linspace(-1, 0.5, 8, dtype=torch.double).view(1, 2, 4).requires_grad_()


def sinkhorn(cost, tol):
    """Normalises the matrix itself, to its limit."""
    matrix = cost.exp()
    for _ in range(50):
        matrix = matrix / matrix.sum(1, keepdim=True) / len(matrix)
        matrix = matrix / matrix.sum(0) / matrix.shape[1]
    return matrix


def lstm(x, h, c, *rest):
    weights, (*sizes, _, has_bias, _, both) = rest[:8], rest[8:13] if len(rest) > 12 else rest[8:]
    parameters = [each for each in weights if each is not None]
    options = (h, c), parameters, has_bias, 1, 0.0, False, both
    if not sizes or sizes[0] is None:
        return torch.lstm(x, *options, False)
    sizes, live = sizes[0].long(), torch.arange(h.shape[1]) < sizes[0][:, None]
    if x.ndim == 2:
        return torch.lstm(x, sizes, *options)
    y, *states = torch.lstm(x[live], sizes, *options)
    return y.new_zeros(*live.shape, y.shape[1]).index_put((live,), y), *states


WEIGHTS = T(8, 3, low=-1, high=1), T(8, 2, low=-1, high=1), T(8), T(8)
BOTH_WAYS = T(2, 2, 2), T(2, 2, 2), *WEIGHTS, *WEIGHTS
ONE_WAY = T(1, 2, 2), T(1, 2, 2), *WEIGHTS[:2], *[None] * 6
SIZES = T(values=[2, 2, 1], dtype="INT32")
POSITIVE = T(2, 3, 4, low=0.1)

_LSTM_INPUTS = ["x", "initH", "initC", "wIh", "wHh", "bIhOptional", "bHhOptional", "sizes"]
_LSTM_INPUTS += [f"{each}ReverseOptional" for each in ("wIh", "wHh", "bIh", "bHh")]
dense_inputs = keeping_dense({f"aclnnBidirectionLSTM{each}": _LSTM_INPUTS for each in ("", "V2")})

test_against_pytorch = differential(
    oracle(
        "aclnnReduceLogSum",
        log_sum,
        (POSITIVE, [0, -1], True, False),
        (POSITIVE, [], False, False),
        (POSITIVE, [], False, True),
    ),
    oracle(
        "aclnnScale",
        scale_axes,
        (T(2, 3, 3), T(3), T(3), 1, 1, True),
        (T(2, 3, 4), T(3, 4), None, -2, -1, True),
        (T(2, 2, 4), T(2), T(2), 0, 3, False),
        (T(2, 3), T(1), T(1), 1, 0, True),
    ),
    oracle("aclnnExpSegsum", decay, (T(2, 1, 5, high=0.5),), (T(1, 2, 2, 1),)),
    oracle(
        "aclnnExpSegsumBackward",
        lambda grad, _: torch.autograd.grad(decay(STEPS), STEPS, grad)[0],
        (T(1, 2, 4, 4), T(values=decay(STEPS).detach().numpy())),
        dtypes="FLOAT",
        soc="A2",
    ),
    *(
        oracle("aclnnSinkhorn", sinkhorn, (T(5, 3, low=0, high=1), 1e-7), soc="A2", **options)
        for options in (
            {"skip": "FLOAT"},
            {"dtypes": "FLOAT", "warns": ("operator.unspecified",)},  # of the strided output
        )
    ),
    oracle(
        "aclnnPrecisionCompare",
        lambda a, b: torch.tensor(0 if torch.equal(a, b) else 503),
        (T(values=[1, 2]), T(values=[1, 2])),
        (T(values=[1, 2]), T(values=[1, 2.02])),
    ),
    oracle(
        "aclnnBidirectionLSTM",
        lstm,
        (T(3, 2, 3), *BOTH_WAYS, 1, True, False, True),
        (T(3, 2, 3), *ONE_WAY, 1, False, False, False),
        soc="310P",
    ),
    oracle(
        "aclnnBidirectionLSTMV2",
        lstm,
        (T(5, 3), *BOTH_WAYS, SIZES, 1, True, False, True, True),
        (T(3, 2, 3), *BOTH_WAYS, SIZES, 1, True, False, True, False),
        (T(3, 2, 3), *ONE_WAY, None, 1, False, False, False, True),
        soc="310P",
    ),
)


class Watched:
    """A gradient of ones, its history, and the number of checks so far."""

    def __init__(self, acl, history):
        self.acl = acl
        self.arrays = np.ones(2, "f4"), np.float32(history), np.zeros(1, "i8"), np.zeros(1, "i4")
        self.tensors, self.addresses = zip(*map(acl.tensor, self.arrays), strict=True)

    def state(self):
        pairs = zip(self.addresses, self.arrays, strict=True)
        return [self.acl.download(at, each.shape, each.dtype).tolist() for at, each in pairs]


def test_a_silent_check_grades_sizes_and_jumps(acl):
    watched = Watched(acl, [0, 0, 0])
    *state, result = watched.tensors

    def check(value, detect=1):
        val = acl.tensor(np.array(value, "f4"))[0]
        assert (
            acl.run("aclnnSilentCheck", val, *state, 3, 1000.0, 50.0, 100.0, 5.0, detect, result)
            == 0
        )
        return watched.state()[-1][0]

    # The third jump, of 8 ranges, comes before cMinSteps; the fourth, of 6, does not.
    assert [check(each) for each in (2, 1, 9, 57, 101, 1001)] == [0, 0, 0, 2, 2, 1]
    assert watched.state() == [[1, 1], [1001, 1, 1001], [6], [1]]
    check(np.nan, detect=2)
    assert watched.state() == [[0, 0], [1001, 1, 1001], [6], [1]]


def test_the_second_silent_check_grades_against_the_corrected_average(acl):
    watched = Watched(acl, [0])
    grad, average, step, result = watched.tensors
    view = [acl.aclCreateIntArray(int64s([each]), 1) for each in (2, 1, 0)]

    def check(value, detect=1):
        val = acl.tensor(np.float32([value]))[0]
        arguments = val, val, average, grad, step, *view, 100.0, 10.0, 0.5, detect, result
        assert acl.run("aclnnSilentCheckV2", *arguments) == 0
        return watched.state()

    assert check(4) == [[1, 1], [2], [1], [1]]  # there is no average yet
    assert check(39) == [[1, 1], [20.5], [2], [0]]  # 10 * 2 / (1 - 0.5) is 40
    assert check(274) == [[1, 1], [147.25], [3], [2]]  # 10 * 20.5 / 0.75 is 273.3
    assert check(1e6, detect=2) == [[0, 0], [147.25], [3], [1]]
    assert acl.findings == []


def test_an_integer_divisor_of_zero_is_a_warning():
    acl = Acl(soc="950")
    tensors = [acl.tensor(np.int32([each]))[0] for each in (6, 0, 0)]
    assert acl.run("aclnnScatterDiv", *tensors, False) == 0
    assert [each["rule"] for each in acl.findings] == ["operator.unspecified"]


@pytest.mark.parametrize("corner", [-99, np.nan])
def test_sinkhorn_gives_up_on_a_tolerance_that_it_cannot_reach(acl, corner):
    cost, out = (acl.tensor(np.float32([[0, 0], [corner, 0]]))[0] for _ in range(2))
    assert acl.run("aclnnSinkhorn", cost, acl.scalar(0.0), out) == 0
    assert [each["rule"] for each in acl.findings] == ["operator.unspecified"]


def test_a_sleep_lasts_its_cycles():
    acl, start = Acl(soc="950"), time.monotonic()
    assert acl.run("aclnnSleep", acl.aclCreateIntArray(int64s([165_000_000]), 1)) == 0
    assert time.monotonic() - start >= 0.1
