import torch
from support.differential import T, differential, oracle

WHOLE = [(T(3, 4),), (T(),), (T(2, 3, edges=0),), (T(edges=0),)]
ALONG = [
    (T(3, 9, 2), 1, False),
    (T(4, 3), -2, True),
    (T(), 0, False),
    (T(0, 3), 1, False),
    (T(30, 4, edges=0), 1, True),
]
OVER = [
    (T(3, 4, 5), [0, -1], True),
    (T(3, 4), [], False),
    (T(), [0], False),
    (T(0, 3), [1], False),
    (T(30, 3, edges=0), [1], False),
]
ANY_ZERO = {"signed_zeros": False}


def truth(function):
    return lambda x, dims, keep: function(x, dims or list(range(x.ndim)), keep).bool()


SPARSE = [(T(4, 2, values=[0, 0, 0, 1, 2, 0, 3, 1]), [1], False), (T(0, 3), [0], True)]

test = differential(
    oracle("aclnnMax", torch.max, *WHOLE, **ANY_ZERO),
    oracle("aclnnMin", torch.min, *WHOLE, **ANY_ZERO),
    oracle("aclnnAminmaxAll", torch.aminmax, *WHOLE, **ANY_ZERO),
    oracle("aclnnAmax", torch.amax, *OVER, **ANY_ZERO),
    oracle("aclnnAmin", torch.amin, *OVER, **ANY_ZERO),
    oracle(
        "aclnnAminmax",
        lambda x, dims, keep: (x.amin(dims, keep), x.amax(dims, keep)) if dims else (x, x),
        *OVER,
        (T(3, 4), [0, 1], False),
        **ANY_ZERO,
    ),
    oracle(
        "aclnnAminmaxDim",
        lambda x, dim, keep: torch.aminmax(x, dim=dim, keepdim=keep),
        *ALONG,
        **ANY_ZERO,
    ),
    oracle(
        "aclnnMaxV2",
        lambda x, dims, keep, noop: x if noop and not dims else x.amax(dims, keep),
        *[(*case, noop) for case in OVER[:2] for noop in (False, True)],
    ),
    oracle("aclnnMaxDim", torch.max, *ALONG),
    oracle("aclnnMinDim", torch.min, *ALONG, outputs=(None, "INT32")),
    oracle("aclnnArgMax", torch.argmax, *ALONG, skip="UINT16", outputs=("INT32",)),
    oracle("aclnnArgMin", torch.argmin, *ALONG),
    oracle(
        "aclnnGlobalMaxPool",
        lambda x: x.amax(tuple(range(2, x.ndim)), True),
        (T(2, 3, 4, 5, format="NCHW"),),
        (T(1, 2, 3, 2, 2),),
    ),
    oracle("aclnnAll", truth(torch.all), *OVER, *SPARSE),
    oracle("aclnnAny", truth(torch.any), *OVER, *SPARSE, outputs=("UINT8",)),
    *(  # without the axis of size 1, the second mention of axis 1 falls on the last axis
        oracle(
            name,
            function,
            (T(*shape), [1, -2], False),
            soc=soc,
            dtypes="FLOAT",
            warns=("operator.unspecified",) * warns,
        )
        for name, function in (
            ("aclnnAny", lambda x, *rest: x.any(1)),
            ("aclnnAminmax", lambda x, *rest: x.aminmax(dim=1)),
        )
        for soc, shape, warns in (
            ("950", (1, 3, 4), True),
            ("950", (2, 3, 4), False),
            ("A2", (1, 3, 4), False),
        )
    ),
)
