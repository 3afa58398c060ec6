"""The normalisations of diffusion models: modulated, or followed by Swish."""

from functools import partial

import numpy as np
import torch
from support.autograd import gradients
from support.differential import T, differential, oracle
from support.library import Acl


def modulate(x, scale, shift):
    scale, shift = (each.reshape(*x.shape[:-2], 1, x.shape[-1]) for each in (scale, shift))
    return x * (1 + scale) + shift


def modulate_backward(grad, x, scale, shift):
    """The vendor's gradient is that of x * scale + shift."""
    if scale is None:
        return grad, None, None
    return gradients(lambda x, scale, shift: modulate(x, scale - 1, shift), grad, x, scale, shift)


def ada_layer_norm(x, scale, shift, weight, bias, eps):
    y, mean, rstd = torch.native_layer_norm(x, x.shape[-1:], weight, bias, eps)
    return modulate(y, scale, shift), mean, rstd


def ada_layer_norm_backward(grad, x, shape, rstd, mean, scale, shift, weight, bias):
    weight, bias = (
        (torch.ones(shape).double(), torch.zeros(shape).double())
        if weight is None
        else (weight, bias)
    )
    of_y, *modulation = gradients(modulate, grad, (x - mean) * rstd * weight + bias, scale, shift)
    backward = torch.ops.aten.native_layer_norm_backward
    of_x, *affine = backward(of_y, x, shape, mean, rstd, weight, bias, [True] * 3)
    return of_x, *modulation, *affine


def swish(x, scale):
    return x * torch.sigmoid(scale * x)


def group_norm(x, gamma, beta, groups, eps, activates=True, scale=1):
    y, mean, rstd = torch.native_group_norm(
        x, gamma, beta, *x.shape[:2], x[0, 0].numel(), groups, eps
    )
    return swish(y, scale) if activates else y, mean, rstd


def group_norm_swish_grad(dy, mean, rstd, x, gamma, beta, groups, _, scale, *wanted, unwanted):
    standardized = (x.view(*mean.shape, -1) - mean[..., None]) * rstd[..., None]
    y = standardized.view(x.shape) * gamma[:, None] + beta[:, None]
    (of_y,) = gradients(lambda y: swish(y, scale), dy, y)
    backward = torch.ops.aten.native_group_norm_backward
    found = backward(of_y, x, mean, rstd, gamma, *x.shape, groups, [True, *wanted])
    return [torch.full_like(gamma, unwanted) if each is None else each for each in found]


X, ROWS, ROW, SAVED = T(2, 3, 8), T(2, 8), T(8), T(2, 3, 1, low=0.5, high=1)
IMAGE, CHANNELS, GROUPS = T(2, 4, 5), T(4), T(2, 2, low=0.5, high=1)
ADAPTIVE = [(X, ROWS, T(2, 1, 8), ROW, ROW, 1e-3), (T(3, 8), ROW, ROW, None, None, 1e-3)]

oracle = partial(oracle, dtypes="FLOAT BF16")  # FLOAT16 takes the path of BF16

test = differential(
    oracle("aclnnModulate", modulate, (X, ROWS, T(2, 1, 8))),
    oracle("aclnnModulateBackward", modulate_backward, (X, X, ROWS, ROWS)),
    oracle("aclnnAdaLayerNorm", lambda *each: ada_layer_norm(*each)[0], *ADAPTIVE, soc="A2"),
    oracle("aclnnAdaLayerNormV2", ada_layer_norm, *ADAPTIVE),
    oracle(
        "aclnnAdaLayerNormBackward",
        ada_layer_norm_backward,
        (X, X, [8], SAVED, SAVED, ROWS, T(2, 1, 8), ROW, ROW),
        (T(0, 3, 8), T(0, 3, 8), [8], T(0, 3, 1), T(0, 3, 1), T(0, 8), T(0, 8), ROW, ROW),
        soc="A2",
    ),
    oracle("aclnnGroupNormSilu", group_norm, (IMAGE, CHANNELS, CHANNELS, 2, 1e-3), soc="A2"),
    oracle(
        "aclnnGroupNormSiluV2",
        group_norm,
        (IMAGE, CHANNELS, None, 2, 1e-3, False),
        (T(2, 4), None, None, 1, 1e-3, True),
    ),
    oracle(
        "aclnnGroupNormSwish",
        lambda x, gamma, beta, groups, _, *rest: group_norm(x, gamma, beta, groups, *rest),
        (IMAGE, CHANNELS, CHANNELS, 2, "NCHW", 1e-3, True, 0.5),
        (IMAGE, CHANNELS, CHANNELS, 4, None, 1e-3, False, 0.5),
    ),
    # A card clears an unwanted gradient of FLOAT, and leaves others as they were.
    *(
        oracle(
            "aclnnGroupNormSwishGrad",
            partial(group_norm_swish_grad, unwanted=unwanted),
            *(
                (IMAGE, GROUPS, GROUPS, IMAGE, CHANNELS, CHANNELS, 2, "NCHW", 0.5, *wanted)
                for wanted in [(True, False), (False, True)]
            ),
            dtypes=dtype,
        )
        for dtype, unwanted in [("FLOAT", 0), ("BF16", 1)]
    ),
)

test_a_null_scale_gives_the_documented_result_with_a_warning = differential(
    oracle(
        "aclnnModulateBackward",
        modulate_backward,
        (X, X, None, None),
        warns=("operator.unspecified",),
    )
)

test_a_null_weight_gives_the_documented_result_with_a_warning = differential(
    oracle(
        "aclnnAdaLayerNormBackward",
        ada_layer_norm_backward,
        (X, X, [8], SAVED, SAVED, ROWS, ROWS, None, None),
        soc="A2",
        warns=("operator.unspecified",),
    )
)


def test_group_norm_swish_warns_that_it_ignores_another_format():
    acl = Acl(soc="A2")
    shapes = (1, 2, 3), 2, 2, (1, 2, 3), (1, 1), (1, 1)
    x, gamma, beta, *outputs = (acl.tensor(np.ones(each, np.float32))[0] for each in shapes)
    acl.run("aclnnGroupNormSwish", x, gamma, beta, 1, b"NHWC", 0.1, True, 1.0, *outputs)
    assert acl.rules == ["operator.unspecified"]
