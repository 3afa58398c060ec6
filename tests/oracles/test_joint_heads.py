"""As the joint attention of Flux in diffusers prepares its queries, keys and values."""

import numpy as np
import torch
import torch.nn.functional as F
from support.autograd import gradients
from support.differential import T, differential, oracle

EPS, WIDTH = 1e-3, 4


def normalized(x, norm, weight, bias):
    if x is None or not norm:
        return x, None, None
    weight, bias = (weight, bias) if norm in (2, 4) else (None, None)
    if norm > 2:
        return F.rms_norm(x, [WIDTH], weight, EPS), None, None
    return torch.native_layer_norm(x, [WIDTH], weight, bias, EPS)


def rotated(x, sin, cos, rope):
    sin, cos = sin[: x.shape[2]], cos[: len(sin)][: x.shape[2]]
    first, rest = x[:, :, : len(sin)], x[:, :, len(sin) :]
    pairs, axis = ((-1, 2), -1) if rope == 1 else ((2, -1), -2)
    real, imaginary = first.unflatten(-1, pairs).unbind(axis)
    return torch.cat(
        [first * cos + torch.stack([-imaginary, real], axis).flatten(3) * sin, rest], 2
    )


def forward(q, k, v, text_q, text_k, text_v, *rest):
    *affine, sin, cos, norm, text_norm, rope, order, _, training = rest
    parts = zip(
        (q, k, text_q, text_k),
        (norm, norm, text_norm, text_norm),
        affine[::2],
        affine[1::2],
        strict=True,
    )
    results = [normalized(*each) for each in parts]
    q, k, text_q, text_k = (each[0] for each in results)
    q, k, v = (
        torch.cat([x for x in pair[:: -1 if order else 1] if x is not None], 1).transpose(1, 2)
        for pair in ((q, text_q), (k, text_k), (v, text_v))
    )
    q, k = (rotated(x, sin, cos, rope) if rope else x for x in (q, k))
    return q, k, v, *(x if training else None for each in results for x in each[1:])


def backward(dq, dk, dv, q, k, text_q, text_k, *rest):
    affine = [each for weight in rest[:12:3] for each in (weight, weight)]
    leaves = q, k, k, text_q, text_k, text_k, *affine
    return gradients(lambda *x: forward(*x, *rest[12:], EPS, False)[:3], (dq, dk, dv), *leaves)


def saved(length):
    """Quarters are exact in every dtype, so the saved statistics are those of the data."""
    x = np.random.default_rng(length).integers(-12, 12, (2, length, 2, WIDTH)) / 4
    statistics = x.mean(-1, keepdims=True), (x.var(-1, keepdims=True) + EPS) ** -0.5
    return T(values=x), *(T(values=each) for each in statistics)


def backward_case(norm, text_norm, rope, order):
    parts = [saved(length) for length in (3, 2, 1, 4)]
    norms = norm, norm, text_norm, text_norm
    kept = [(ROW if n == 2 else None, *part[1:]) for n, part in zip(norms, parts, strict=True)]
    grads = T(2, 2, 4, WIDTH), T(2, 2, 6, WIDTH), T(2, 2, 6, WIDTH)
    data = (each[0] for each in parts)
    return (
        *grads,
        *data,
        *(x for each in kept for x in each),
        TABLE,
        TABLE,
        norm,
        text_norm,
        rope,
        order,
    )


IMAGE, TEXT, ROW, TABLE = T(2, 3, 2, WIDTH), T(2, 1, 2, WIDTH), T(WIDTH), T(3, WIDTH)
BOTH = *[IMAGE] * 3, *[TEXT] * 3, *[ROW] * 8, TABLE, TABLE

test = differential(
    oracle(
        "aclnnNormRopeConcat",
        forward,
        (*[IMAGE] * 3, *[None] * 13, 0, 0, 0, 0, EPS, False),
        (*BOTH, 2, 1, 1, 0, EPS, True),
        (*BOTH, 4, 3, 2, 1, EPS, False),
        (TEXT, IMAGE, IMAGE, *[None] * 11, TABLE, TABLE, 0, 0, 1, 0, EPS, False),
        (*[IMAGE] * 3, *[None] * 11, T(2, WIDTH), TABLE, 0, 0, 1, 0, EPS, False),
        dtypes="BF16",
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnNormRopeConcatBackward",
        backward,
        (*[T(2, 2, 3, WIDTH)] * 3, IMAGE, IMAGE, *[None] * 16, 0, 0, 0, 0),
        backward_case(2, 1, 1, 0),
        backward_case(0, 2, 2, 1),
        dtypes="FLOAT",
        warns=("operator.unspecified",),
    ),
)
