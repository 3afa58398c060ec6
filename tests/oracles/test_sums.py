import torch
from support.differential import SAME, T, differential, oracle

OVER_AXES = [
    (T(3, 4, 5), [0, -1], True),
    (T(3, 4), [], False),
    (T(300, 2, low=0), [0], False),
    (T(0, 4), [0], False),
    (T(), [0], False),
]
EDGES = (T(20, 2, edges=0), [1], False)
TYPED = [(*case, SAME) for case in (*OVER_AXES, EDGES)]


def mean(x, dims, keep, dtype=None):
    if x.is_floating_point() or x.is_complex():
        return torch.mean(x, dims, keep)
    return torch.mean(x.double(), dims, keep).to(x.dtype)


def widest(x, dtype):
    """The oracle keeps double precision where the dtype argument is a narrower float."""
    return x.dtype if x.is_floating_point() and dtype.is_floating_point else dtype


def total(function):
    return lambda x, dims, keep, dtype: function(x.to(widest(x, dtype)), dims, keep).to(dtype)


def not_empty(cases):
    return [case for case in cases if 0 not in case[0].shape]


test = differential(
    oracle(
        "aclnnReduceSum",
        total(torch.sum),
        *TYPED,
        skip="COMPLEX64 COMPLEX128",
        signed_zeros=False,
    ),
    oracle(
        "aclnnReduceSum",
        total(torch.sum),
        *not_empty(TYPED),
        dtypes="COMPLEX64 COMPLEX128",
    ),
    oracle(
        "aclnnReduceSum",
        total(torch.sum),
        (T(3, 40, low=0, high=100), [1], False, "INT64"),
        dtypes="BOOL INT8 FLOAT",
    ),
    oracle(  # a tensor without dimensions is only copied
        "aclnnReduceNansum", lambda x, *_: x, (T(values=torch.nan), [], False, SAME), dtypes="FLOAT"
    ),
    oracle("aclnnReduceNansum", total(torch.nansum), *TYPED, soc="A2", signed_zeros=False),
    oracle(
        "aclnnProdDim",
        total(torch.prod),
        (T(3, 4, 5), 1, True, SAME),
        (T(), -1, False, SAME),
        (T(20, 2, edges=0), 1, False, SAME),
    ),
    oracle("aclnnProd", lambda x, dtype: x.prod().to(dtype), (T(2, 3), SAME), (T(), SAME)),
    oracle("aclnnProd", lambda x, dtype: x.prod().to(dtype), (T(0, 3), SAME), dtypes="FLOAT INT8"),
    oracle("aclnnMean", mean, *not_empty(TYPED), signed_zeros=False),
    oracle("aclnnMean", mean, (T(0, 4), [0], False, SAME), dtypes="FLOAT BF16"),
    oracle(
        "aclnnMeanV2",
        lambda x, dims, keep, noop: x if noop and not dims else mean(x, dims, keep),
        (T(3, 4), [1], True, True),
        (T(3, 4), [], False, True),
        (T(3, 4), [], True, False),
    ),
    oracle(
        "aclnnGlobalAveragePool",
        lambda x: x.mean(tuple(range(2, x.ndim)), True),
        (T(2, 3, 4, 5, format="NCHW"),),
        (T(1, 2, 3, 2, 2),),
    ),
    oracle(
        "aclnnLogSumExp",
        lambda x, dims, keep: torch.logsumexp(x.double(), dims or list(range(x.ndim)), keep),
        *OVER_AXES,
        EDGES,
        (T(2, 5, low=100, high=120), [1], False),
        signed_zeros=False,
    ),
    oracle(  # the mean is rounded to the dtype argument, and only then widened
        "aclnnMean",
        lambda x, dims, keep, dtype: x.half().mean(dims).double(),
        (T(2, values=[1, 1 + 2**-10]), [0], False, "FLOAT16"),
        dtypes="FLOAT",
        outputs=("FLOAT",),
    ),
)
