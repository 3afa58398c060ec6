import numpy as np
import torch.nn.functional as F
from support.differential import T, differential, oracle


def fused(x1, x2, bias, x3, step, _):
    y = x1 @ x2 + (0 if bias is None else bias)
    if step.startswith("gelu"):
        return F.gelu(y, approximate="tanh" if step == "gelu_tanh" else "none")
    return {"relu": y.relu, "add": lambda: y + x3, "mul": lambda: y * x3}.get(step, y.clone)()


def eighths(*shape):
    """Exact in HFLOAT32, in which FLOAT is multiplied."""
    return T(values=np.random.default_rng(0).integers(-16, 16, shape) / 8)


A, B = eighths(3, 4), eighths(4, 5)
BATCH = eighths(2, 3, 4), eighths(2, 4, 5)

test = differential(
    oracle(
        "aclnnFusedMatmul",
        fused,
        (*BATCH, T(5), T(3, 5), "add", 3),
        (*BATCH, T(1, 5, dtype="FLOAT"), T(2, 3, 5), "mul", 3),
        (A, B, None, None, "relu", 3),
        (A, B, T(5), None, "", 3),
    ),
    oracle(
        "aclnnFusedMatmul",
        fused,
        *((A, B, None, None, step, 0) for step in ("gelu_erf", "gelu_tanh")),
        dtypes="FLOAT16",
    ),
    oracle(
        "aclnnFusedMatmul",
        fused,
        (A, B, T(5), None, "16cast32", 0),
        dtypes="BF16",
        outputs=["FLOAT"],
    ),
)
