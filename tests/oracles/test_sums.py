import torch
from support.differential import SAME, T, differential, oracle

test = differential(
    oracle(
        "aclnnReduceSum",
        lambda x, dims, keep, dtype: torch.sum(x, dims, keep, dtype=dtype),
        (T(3, 4, 5), [0, -1], True, SAME),
        (T(3, 4), [], False, SAME),
        (T(0, 4), [0], False, SAME),
        (T(), [0], False, SAME),
        (T(6, 3, edges=0), [1], False, SAME),
        signed_zeros=False,
    ),
    oracle("aclnnCumsum", lambda x, dim, dtype: torch.cumsum(x, dim, dtype=dtype), skip="BOOL"),
)
