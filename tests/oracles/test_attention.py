import torch
from support.differential import T, differential, oracle

test = differential(
    oracle(
        "aclnnTransformBiasRescaleQkv", torch._transform_bias_rescale_qkv, (T(2, 3, 24), T(24), 2)
    ),
)
