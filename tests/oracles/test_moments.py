import math

import pytest
import torch
from support.differential import SAME, T, differential, oracle
from support.low_bits import Tensor, call

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

CASES = [
    (T(3, 4, 5), [0, -1], 1, True),
    (T(3, 4), [], 0, False),
    (T(3, 4), None, 1, True),
    (T(2, 50, low=100, high=104), [1], 1, False),
    (T(0, 4), [0], 1, False),
    (T(3, 1), [1], 1, False),
    (T(), [0], 0, False),
]
CORRECTED = [*CASES, (T(3, 6), [1], 3, False), (T(3, 2), [1], 2, False), (T(5), [0], -1, False)]
EQUAL = (T(2, 2, values=[3, 3, 1, 2]), [1], 2, False)  # on the 950, NaN as in PyTorch
ORDERS = [2.0, 1.0, 0.0, 3.0, 0.5, -1.5, math.inf, -math.inf]
NORMS = [
    *[(T(3, 4, 2), order, [0, 2], False) for order in ORDERS],
    (T(3, 4), 2.0, [], True),
    (T(), 2.0, [0], False),
    (T(0, 3), 2.0, [0], False),
    *[(T(20, 2, edges=0), order, [1], False) for order in (0.0, 2.0, math.inf)],
]


def moments(function):
    return lambda x, dims, correction, keep: function(
        x, dims or None, correction=int(correction), keepdim=keep
    )


def norm(x, order, dims, keep, dtype=None):
    return torch.linalg.vector_norm(x, order, dims or None, keep)


def cdist_backward(grad, x1, x2, distances, p):
    return torch.ops.aten._cdist_backward(grad, x1, x2, math.inf if p == -1 else p, distances)


def distance(p):
    return (T(2, 3, 4), T(2, 3, 5), T(1, 4, 5), T(2, 3, 4, low=2, high=6), p)


FARTHEST = (T(1, 2), T(1, 2, values=[0, 1]), T(2, 2, values=[3, 2, 1, -1]), T(1, 2, values=[3, 2]))
SAME_POINT = (T(1, 1), T(1, 2, values=[1, 2]), T(1, 2, values=[1, 2]), T(1, 1, values=[0]))
UNKNOWN_POINT = (
    T(1, 1),
    T(values=[[math.nan, 2, 3]]),
    T(values=[[1, 2, 1]]),
    T(values=[[math.nan]]),
)
PAIRS = [(T(5, 3), p) for p in (2.0, 0.0, 1.0, 1.5, math.inf)] + [(T(1, 3), 2.0), (T(3, 0), 2.0)]

test = differential(
    oracle("aclnnVar", moments(torch.var), *CASES),
    oracle("aclnnVarCorrection", moments(torch.var), *CORRECTED),
    oracle("aclnnVarMean", moments(torch.var_mean), *CORRECTED, EQUAL),
    oracle("aclnnStd", moments(torch.std), *CORRECTED),
    oracle("aclnnStdMeanCorrection", moments(torch.std_mean), *CORRECTED, EQUAL),
    *(  # the mean, 2049, is rounded to 2048, so the deviations are 0 and 2
        oracle(
            name,
            lambda *arguments, result=result: torch.tensor(result),
            (T(values=[2048, 2050]), [0], 1, False),
            dtypes="FLOAT16",
            soc="A2",
        )
        for name, result in (("aclnnVar", 4.0), ("aclnnVarCorrection", 4.0), ("aclnnStd", 2.0))
    ),
    *(  # the 950 multiplies each deviation by infinity, and the middle one of 1, 2, 3 is zero
        oracle(
            name,
            lambda x, *rest: (torch.tensor([math.nan, math.inf]), x.mean(1)),
            (T(values=[[1, 2, 3], [1, 1, 4]]), [1], 3, False),
        )
        for name in ("aclnnVarMean", "aclnnStdMeanCorrection")
    ),
    oracle("aclnnNorm", norm, *NORMS),
    oracle(
        "aclnnNorm",
        lambda x, order, dims, keep: norm(x.double(), order * math.inf, dims, keep),
        (T(3, 4), 2.0**31, [1], False),
        (T(3, 4), -(2.0**31), [1], False),
        soc="A2",
        dtypes="FLOAT INT32",
    ),
    oracle(
        "aclnnLinalgVectorNorm", norm, *[(*case, "FLOAT") for case in NORMS], outputs=("FLOAT",)
    ),
    oracle(
        "aclnnLinalgVectorNorm",
        lambda x, *rest: torch.tensor([5, 13]).to(x.dtype),
        (T(values=[[3, 4], [5, 12]]), 2.0, [1], False, SAME),
        soc="A2",
        dtypes="UINT16 UINT32 UINT64",
    ),
    oracle(  # the powers of these do not fit FLOAT
        "aclnnNorm",
        lambda x, *rest: x.abs().flatten(),
        *[(T(values=[[-1e30], [2.0]]), order, [1], False) for order in (2.0, 3.0, -2.0)],
        dtypes="FLOAT BF16",
    ),
    oracle(
        "aclnnCdist",
        lambda x1, x2, p, mode: torch.cdist(x1, x2, p, "donot_use_mm_for_euclid_dist"),
        *[(T(2, 1, 3, 4), T(3, 5, 4), p, 2) for p in (2.0, 0.0, 1.0, 0.5, 3.0, math.inf)],
        (T(3, 40, 64), T(3, 70, 64), 2.0, 2),
        (T(values=[[math.nan, 1], [0.5, 1]]), T(values=[[2, 1]]), 0.0, 2),
        (T(2, 0), T(3, 0), 1.0, 0),
        (T(0, 2), T(3, 2), 1.0, 0),
    ),
    oracle(
        "aclnnCdistBackward",
        cdist_backward,
        *map(distance, (2.0, 0.0, 1.0, 0.5, 1.5, 3.0)),
        (*FARTHEST, math.inf),
        (*FARTHEST, -1.0),
        (*SAME_POINT, 2.0),
        *[(*UNKNOWN_POINT, p) for p in (2.0, 3.0)],
        (T(3, 40, 70), T(3, 40, 64), T(3, 70, 64), T(3, 40, 70, low=15, high=25), 2.0),
    ),
    oracle(  # the distance is 1 + 2 ** -12 before it is rounded, and 2 in the second pair
        "aclnnCdistBackward",
        lambda *xs: torch.tensor([[0.0], [5.0]]),
        (
            T(values=[[3], [5]]),
            T(values=[[2**-12], [1]]),
            T(values=[[-1]]),
            T(values=[[1], [2]]),
            math.inf,
        ),
        dtypes="FLOAT16 BF16",
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnCdistBackward",
        cdist_backward,
        (*FARTHEST, -1.0),
        soc="A2",
        warns=("operator.unspecified",),
    ),
    oracle(  # the kernels find a sign by two comparisons, both false for NaN
        "aclnnCdistBackward",
        lambda grad, x1, x2, distances, p: grad * torch.tensor([[0, 0, p == 1]]),
        *[(*UNKNOWN_POINT, p) for p in (1.0, math.inf)],
        signed_zeros=False,
    ),
    oracle("aclnnPdist", torch.pdist, *PAIRS),
    oracle("aclnnPdistForward", torch.pdist, *PAIRS),
    *(  # the kernel's result has the dtype of self, in which this variance overflows
        oracle(
            name,
            lambda x, *rest: moments(torch.var)(x, *rest).half(),
            (T(2, values=[-1000, 1000]), [0], 1, False),
            dtypes="FLOAT16",
            outputs=("FLOAT",),
        )
        for name in ("aclnnVar", "aclnnVarCorrection")
    ),
)


@pytest.mark.parametrize(
    ("soc", "dtype", "length", "is_lost"),
    [
        ("950", "FLOAT", 2 * 15864, True),
        ("950", "FLOAT16", 3 * 15856, True),
        ("950", "FLOAT", 15864, False),
        ("950", "FLOAT", 2 * 15856, False),
        ("A2", "FLOAT", 2 * 15864, False),
    ],
)
def test_rows_of_several_whole_chunks_are_reported(soc, dtype, length, is_lost):
    x1, x2 = (Tensor(dtype, [[0] * (length - 1) + [last]]) for last in (5, 2))
    out, rules = Tensor(dtype, shape=(1, 1)), ["operator.unspecified"] * is_lost
    call("aclnnCdist", x1, x2, 1.0, 0, out, soc=soc, rules=rules)
    assert out.values.item() == 3


@pytest.mark.parametrize(
    ("soc", "p", "other", "expected"),
    [
        *[("A2", p, [1, 2], [0, 0]) for p in (0.0, 0.5, 2.0, 3.0)],
        *[("950", p, [1, 2], [0, 0]) for p in (0.5, 3.0)],
        *[("950", p, [1, 2], [math.nan, math.nan]) for p in (0.0, 2.0)],
        ("950", 1.5, [1, 1], [0, math.inf]),
        ("A2", 0.5, [1, 1], [0, math.inf]),
        ("A2", 1.5, [1, 1], [math.nan, math.inf]),
    ],
)
def test_an_infinite_gradient_at_a_kink_of_a_distance(soc, p, other, expected):
    """As that of the root of a point's distance from itself."""
    values = (math.inf,), (1, 2), other, (2 - other[1],)
    out = Tensor("FLOAT", shape=(1, 2))
    call("aclnnCdistBackward", *(Tensor("FLOAT", [each]) for each in values), p, out, soc=soc)
    assert out.values.ravel().tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_an_infinite_largest_difference_gets_no_gradient(soc):
    values = [[3], [5]], [[math.inf], [2]], [[0]], [[math.inf], [2]]
    out = Tensor("FLOAT", shape=(2, 1))
    call("aclnnCdistBackward", *(Tensor("FLOAT", each) for each in values), math.inf, out, soc=soc)
    assert out.values.tolist() == [[0], [5]]
