from math import inf, nan

import torch
from support.differential import SAME, T, differential, oracle

ALONG = [(T(3, 9), 1), (T(5, 2, 3), -3), (T(0, 3), 1), (T(12, 5, edges=0), 1)]
WITH_NAN = (T(values=[1, nan, nan, 3, 4, 2, nan, inf]), 0)
WIDE_UNSIGNED = "UINT16 UINT32 UINT64"


def cumsum_v2(x, dim, exclusive, reverse):
    x = x.flip(dim) if reverse else x
    sums = x.cumsum(dim).to(x.dtype)
    if exclusive:
        sums = sums.roll(1, dim).index_fill(dim, torch.tensor([0]), 0)
    return sums.flip(dim) if reverse else sums


test = differential(
    oracle(
        "aclnnCumsum",
        lambda x, dim, dtype: x.cumsum(dim).to(dtype),
        *[(*case, SAME) for case in (*ALONG, (T(), 0))],
        skip="BOOL " + WIDE_UNSIGNED,
        signed_zeros=False,
    ),
    oracle(
        "aclnnCumsum",
        lambda x, dim, dtype: x.cumsum(dim, dtype=dtype),
        (T(2, 9, low=0, high=100), 1, "INT64"),
        dtypes="BOOL UINT8 FLOAT",
    ),
    *(  # an exclusive sum of a scalar is 0, but the AI CPU copies it
        oracle("aclnnCumsumV2", function, (T(values=5), 0, True, False), dtypes=dtypes, soc=soc)
        for soc, dtypes, function in (
            ("A2", "DOUBLE INT64", lambda x, *rest: x),
            ("950", "DOUBLE INT16", lambda x, *rest: x),
            ("950", "FLOAT INT64", lambda x, *rest: x * 0),
        )
    ),
    oracle(
        "aclnnCumsumV2",
        cumsum_v2,
        *[(T(3, 4, 2), 1, exclusive, reverse) for exclusive in (0, 1) for reverse in (0, 1)],
        (T(12, 4, edges=0), -1, True, False),
        signed_zeros=False,
    ),
    oracle(
        "aclnnCumprod",
        lambda x, dim, dtype: x.cumprod(dim).to(x.dtype),
        *[(*case, SAME) for case in (*ALONG, (T(), 0))],
        skip=WIDE_UNSIGNED,
    ),
    oracle("aclnnInplaceCumprod", lambda x, dim: x.cumprod(dim), *ALONG, skip=WIDE_UNSIGNED),
    oracle("aclnnCummax", torch.cummax, *ALONG),
    oracle("aclnnCummin", torch.cummin, *ALONG, (T(), -1), outputs=(None, "INT32"), soc="A2"),
    oracle("aclnnCummin", torch.cummin, *ALONG[:-1], (T(), -1), outputs=(None, "INT32")),
    oracle("aclnnCummin", torch.cummin, WITH_NAN, dtypes="DOUBLE"),
    oracle(
        "aclnnCummin",
        lambda x, dim: (
            torch.tensor([1, nan, nan, 3, 3, 2, nan, inf]),
            torch.tensor([0, 1, 2, 3, 3, 5, 6, 7]),
        ),
        WITH_NAN,
        dtypes="FLOAT FLOAT16 BF16",
    ),
)
