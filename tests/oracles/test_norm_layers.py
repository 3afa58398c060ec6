import numpy as np
import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle
from support.library import int64s

aten = torch.ops.aten
ALL = [True, True, True]
INFINITY = float("inf")


def positive(*shape, **options):
    return T(*shape, low=0.5, high=2, **options)


def masked(results, mask):
    return [each if is_wanted else None for each, is_wanted in zip(results, mask, strict=True)]


def layer_norm(x, shape, weight, bias, eps, mode=0):
    result, mean, rstd = aten.native_layer_norm(x, shape, weight, bias, eps)
    return result, mean, rstd if x.numel() else rstd.fill_(torch.nan)


def layer_norm_backward(grad, x, shape, mean, rstd, weight, bias, mask):
    weight = x.new_ones(shape) if weight is None else weight
    return masked(
        aten.native_layer_norm_backward(grad, x, shape, mean, rstd, weight, weight, ALL), mask
    )


def rms_norm(x, gamma, eps):
    squares = x.square().mean(list(range(-gamma.ndim, 0)), keepdim=True)
    return F.rms_norm(x, gamma.shape, gamma, eps), torch.rsqrt(squares + eps)


def add_rms_norm(x1, x2, gamma, eps):
    return *rms_norm(x1 + x2, gamma, eps), x1 + x2


def group_norm(x, gamma, beta, samples, channels, positions, groups, eps):
    if not positions:
        return x, torch.zeros(samples, groups), torch.full((samples, groups), torch.nan)
    return aten.native_group_norm(x, gamma, beta, samples, channels, positions, groups, eps)


def group_norm_backward(grad, x, mean, rstd, gamma, samples, channels, positions, groups, mask):
    gamma = x.new_ones(channels) if gamma is None else gamma
    sizes = samples, channels, positions, groups
    return masked(aten.native_group_norm_backward(grad, x, mean, rstd, gamma, *sizes, ALL), mask)


def instance_norm(x, gamma, beta, layout, eps):
    is_last = layout == "NHWC"
    x = x.movedim(3, 1) if is_last else x
    variance, mean = torch.var_mean(x, (2, 3), correction=0, keepdim=True)
    results = F.instance_norm(x, weight=gamma, bias=beta, eps=eps), mean, variance
    return [each.movedim(1, 3) if is_last else each for each in results]


def batch_norm(saves_variance=False, channel_axis=1):
    def function(x, weight, bias, mean, variance, training, momentum, eps):
        x = x.movedim(channel_axis, 1)
        y, saved_mean, rstd = aten.native_batch_norm(
            x, weight, bias, mean, variance, training, momentum, eps
        )
        saved = saved_mean, rstd**-2 - eps if saves_variance else rstd
        return mean, variance, y.movedim(1, channel_axis), *masked(saved, [training] * 2)

    return function


def batch_norm_backward(saves_variance=False):
    def function(grad, x, weight, mean, variance, saved_mean, saved, training, eps, mask, _=0):
        weight = x.new_ones(x.shape[1]) if weight is None else weight
        rstd = torch.rsqrt(saved + eps) if saves_variance and training else saved
        statistics = mean, variance, saved_mean, rstd
        return masked(
            aten.native_batch_norm_backward(grad, x, weight, *statistics, training, eps, ALL), mask
        )

    return function


LAYERS = [
    (T(3, 4, 5), [4, 5], T(4, 5), T(4, 5), 1e-5),
    (T(3, 8), [8], None, None, 0.5),
    (T(8), [8], T(8, dtype="FLOAT"), None, 1e-5),
    (T(3, 8, low=100, high=120), [8], None, T(8), 1e-5),
    (T(3, 0), [0], None, None, 1e-5),
    (T(0, 3), [3], T(3), None, 1e-5),
]
BATCHES = [
    (T(4, 3, 2, 5, format="NCHW"), T(3), T(3), T(3), positive(3), True, 0.1, 1e-5),
    (T(6, 3), None, None, None, None, True, 0.1, 0.5),
    (T(2, 3, 2, 2, 2, format="NCDHW"), T(3), None, T(3), positive(3), False, 0.1, 1e-5),
    (T(2, 3, 1, 2, 1, 2), None, T(3), T(3), positive(3), True, 1.0, 1e-5),
]
IMAGES, CHANNELS = T(4, 3, 2, 5, format="NCHW"), (T(3), positive(3))
BATCH_GRADIENTS = [
    (IMAGES, IMAGES, T(3), *CHANNELS, *CHANNELS, True, 0.25, ALL),
    (T(6, 3), T(6, 3), None, None, None, *CHANNELS, True, 1e-5, [True, False, False]),
    (IMAGES, IMAGES, T(3), *CHANNELS, None, None, False, 0.25, ALL),
    (T(6, 3), T(6, 3), T(3), *CHANNELS, T(0), T(0), False, 1e-5, [False, True, True]),
]

test = differential(
    oracle("aclnnLayerNorm", layer_norm, *LAYERS, (T(2, 3, 25000), [25000], None, None, 1e-5)),
    oracle("aclnnFastLayerNorm", layer_norm, *LAYERS[:4], soc="A2"),
    oracle("aclnnLayerNormWithImplMode", layer_norm, (*LAYERS[0], 0), (*LAYERS[1], 1)),
    oracle(
        "aclnnLayerNormBackward",
        layer_norm_backward,
        (T(3, 4, 5), T(3, 4, 5), [4, 5], T(3, 1, 1), positive(3, 1, 1), T(4, 5), T(4, 5), ALL),
        (T(3, 8), T(3, 8), [8], T(3, 1), positive(3, 1), None, None, [True, False, True]),
        (T(0, 8), T(0, 8), [8], T(0, 1), T(0, 1), T(8), None, [False, True, True]),
    ),
    oracle(
        "aclnnRmsNorm",
        rms_norm,
        (T(3, 4, 5), T(4, 5), 1e-6),
        (T(3, 8), T(8, dtype="FLOAT"), 0.5),
        (T(8), T(8), 0.0),
        (T(0, 8), T(8), 1e-6),
        (T(edges=1), T(15), 1e-6),
        (T(2, 3, 25000), T(25000), 1e-6),
    ),
    oracle(
        "aclnnAddRmsNorm",
        add_rms_norm,
        (T(3, 4, 5), T(3, 4, 5), T(4, 5), 1e-6),
        (T(3, 8), T(3, 8), T(8), 0.5),
    ),
    oracle(
        "aclnnGroupNorm",
        group_norm,
        (T(2, 6, 2, 3), T(6), T(6), 2, 6, 6, 3, 1e-5),
        (T(3, 8), None, None, 3, 8, 1, 2, 0.5),
        (T(2, 4, 5), None, T(4), 2, 4, 5, 1, 1e-5),
        (T(2, 4, 0), T(4), None, 2, 4, 0, 2, 1e-5),
    ),
    oracle(
        "aclnnGroupNormBackward",
        group_norm_backward,
        (T(2, 6, 5), T(2, 6, 5), T(2, 3), positive(2, 3), T(6), 2, 6, 5, 3, ALL),
        (T(3, 8), T(3, 8), T(3, 2), positive(3, 2), None, 3, 8, 1, 2, [True, False, True]),
    ),
    oracle(
        "aclnnInstanceNorm",
        instance_norm,
        (T(2, 3, 4, 5), T(3), T(3), "NCHW", 1e-5),
        (T(2, 3, 4, 5), T(5), T(5), "NHWC", 0.5),
        soc="310P",
    ),
    oracle("aclnnBatchNorm", batch_norm(), *BATCHES),
    oracle("aclnnBatchNormBackward", batch_norm_backward(), *BATCH_GRADIENTS),
    oracle(
        "aclnnFastBatchNormBackward",
        batch_norm_backward(saves_variance=True),
        *[(*case, number % 2) for number, case in enumerate(BATCH_GRADIENTS)],
        soc="A2",
    ),
    oracle(
        "aclnnRenorm",
        torch.renorm,
        (T(3, 4, 5), 2, 1, 6.5),
        (T(6, 3), 1.0, 0, 4),
        (T(6, 3), 0.5, -1, 0),
        (T(6, 3), INFINITY, 0, 2.5),
        (T(0, 3), 2, 1, 1),
    ),
    oracle(
        "aclnnEmbeddingRenorm",
        torch.embedding_renorm_,
        (T(6, 4), T(2, 2, dtype="INT64", values=[4, 1, 1, 0]), 2.0, 2.0),
        (T(6, 4), T(dtype="INT32", values=5), 1.0, 0.0),
        (T(6, 4), T(3, dtype="INT64", low=0, high=6), 0.25, -1.0),
        (T(6, 4), T(0, dtype="INT64"), 1.0, INFINITY),
    ),
)

test_variance_is_saved_before_the_950 = differential(
    oracle("aclnnBatchNorm", batch_norm(saves_variance=True), *BATCHES[:2], soc="A2"),
    oracle("aclnnBatchNormBackward", batch_norm_backward(True), BATCH_GRADIENTS[0], soc="A2"),
)

test_other_modes = differential(
    oracle(
        "aclnnBatchNorm",
        batch_norm(channel_axis=3),
        (T(4, 2, 5, 3, format="NHWC"), T(3), T(3), *CHANNELS, True, 0.1, 1e-5),
    ),
    oracle(
        "aclnnAddRmsNorm",
        lambda x1, x2, gamma, eps: (add_rms_norm(x1, x2, gamma[0], eps)[0], None, None),
        (T(2, 3, 8), T(2, 3, 8), T(1, 8), 1e-6),
        skip="FLOAT",
        soc="A2",
    ),
    oracle("aclnnLayerNormWithImplMode", layer_norm, (*LAYERS[0], 2), dtypes="FLOAT16"),
)


def test_a_flat_gradient_of_a_matrix_weight_is_not_written(acl):
    x, statistic = acl.tensor(np.ones((1, 2, 2), "f4"))[0], acl.tensor(np.ones((1, 1, 1), "f4"))[0]
    flat, address = acl.tensor(np.zeros(4, "f4"))
    shape, mask = acl.aclCreateIntArray(int64s([2, 2]), 2), acl.aclCreateBoolArray(b"\0\0\1", 3)
    inputs = x, x, shape, statistic, statistic, None, None, mask
    assert acl.run("aclnnLayerNormBackward", *inputs, None, None, flat) == 0
    assert not acl.download(address, 4, "f4").any()
    assert acl.rules == ["operator.unspecified"]
