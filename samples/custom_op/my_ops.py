"""A stand-in for a team's own kernel: aclnn-emu run --ops my_ops.py main.cpp"""

import numpy as np

from aclnn_emu.custom import Input, Output, Value, op


def check(a):
    if a.limit <= 0:
        raise ValueError(f"limit is {a.limit}; it must be positive")


@op(
    "aclnnClippedRowSum",
    Input("x", "FLOAT FLOAT16", ranks=[2]),
    Value("limit", "double"),
    Output("out", "FLOAT FLOAT16", shape=lambda a: a.x.shape[:1]),
    check=check,
)
def clipped_row_sum(x, limit):
    """Sums each row, after clipping it to [-limit, limit]."""
    return np.clip(x, -limit, limit).sum(axis=1)
