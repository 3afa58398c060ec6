import numpy as np
import torch
import torch.nn.functional as F
from support.differential import S, T, differential, oracle

aten = torch.ops.aten
EDGES, PAIRED = T(edges=0), T(edges=1)
FLOATS = "FLOAT FLOAT16 BF16"
SEVERAL_BLOCKS = T(2, 3, 25000, low=-8, high=8)


def with_scalars(*rows):
    return [(x, *row) for row in rows for x in (T(3, 4), EDGES)] + [(T(), *rows[0])]


def gradients(*rows):
    return [
        (PAIRED, *case) if case[0] is EDGES else (case[0], *case) for case in with_scalars(*rows)
    ]


def truncated(function):
    return lambda x: function(x.double()).to(x.dtype)


def elu(x, *coefficients):
    alpha, scale, input_scale = map(single, coefficients)
    if torch.tensor([alpha, input_scale]).isfinite().all():
        return aten.elu(x, alpha, scale, input_scale)
    return F.threshold(x, 0, -alpha) * scale


def single(value):
    return torch.tensor(value, dtype=torch.float32).item()


def threshold_backward(grad, x, threshold):
    """At 0 the 950 multiplies by the slope."""
    if threshold:
        return aten.threshold_backward(grad, x, threshold)
    return grad * aten.threshold_backward(torch.ones_like(x), x, 0)


def gelu_backward(grad, x, form="tanh"):
    """The 950's tanh form has its limits at both ends."""
    return aten.gelu_backward(grad, x.clamp(-1e3, 1e3) if form == "tanh" else x, approximate=form)


def logit_grad(x, dy, eps):
    """The vendor takes NaN to lie outside, and divides by -0 too."""
    result = aten.logit_backward(dy, x.nan_to_num(2), None if eps < 0 else eps)
    return torch.where((x == 0) & x.signbit() & (eps <= 0), -result, result)


def prelu(x, weight):
    return F.prelu(x, weight.flatten())


def prelu_backward(grad, x, weight):
    x, weight = x.requires_grad_(), weight.requires_grad_()
    return torch.autograd.grad(F.prelu(x, weight), (x, weight), grad.expand(x.shape))


def hardswish_backward(grad, x):
    """At -3 and 3 the vendor takes the slope of the middle piece."""
    return aten.hardswish_backward(grad, torch.where(x.abs() == 3, x * (1 - 1e-14), x))


def selu_backward(grad, result):
    alpha, scale = 1.6732632423543772, 1.0507009873554805
    gradient = aten.elu_backward(grad.double(), alpha, scale, 1, True, result.double())
    return gradient if grad.is_floating_point() else gradient.round().to(grad.dtype)


def gated(activation):
    def function(x, dim):
        gate, value = x.tensor_split(2, dim)
        return activation(gate) * value

    return function


def ge_glu(x, dim, approximate, activate_left):
    left, right = x.tensor_split(2, dim)
    gate, value = (left, right) if activate_left else (right, left)
    activated = F.gelu(gate, approximate="tanh" if approximate else "none")
    return activated * value, activated


test_piecewise = differential(
    oracle("aclnnRelu", torch.relu, signed_zeros=False),
    oracle(
        "aclnnAddRelu",
        lambda x, y, alpha: torch.add(x, y, alpha=alpha).relu(),
        (T(3, 4), T(4), 2),
        (T(3, 1), T(1, 4), 1),
        (EDGES, PAIRED, 3),
        (T(0, 2), T(), 1),
        signed_zeros=False,
    ),
    oracle(
        "aclnnLeakyRelu",
        lambda x, slope: F.leaky_relu(x, single(slope)),
        *with_scalars([S(0.1, "DOUBLE")], [-2]),
    ),
    oracle(
        "aclnnPrelu",
        prelu,
        (T(2, 3, 4), T(3)),
        (T(2, 3), T(1, 3)),
        (T(5), T()),
        (T(), T(1)),
        (EDGES, T(15)),
    ),
    oracle("aclnnThreshold", F.threshold, *with_scalars([1, 7], [0, 0])),
    oracle("aclnnHardtanh", F.hardtanh, *with_scalars([1, 2], [0, 0]), signed_zeros=False),
    oracle("aclnnHardsigmoid", truncated(F.hardsigmoid)),
    oracle("aclnnHardswish", lambda x: F.hardswish(x.clamp(min=-3))),
    oracle(
        "aclnnHardshrink",
        lambda x, lambd: F.hardshrink(x, max(lambd, 0)),
        *with_scalars([0.5], [-1.0]),
    ),
    oracle(
        "aclnnSoftshrink",
        lambda x, lambd: F.softshrink(x, lambd).masked_fill(x.isnan(), 0),
        *with_scalars([0.5], [0]),
        signed_zeros=False,
    ),
    oracle(
        "aclnnHeaviside",
        torch.heaviside,
        (T(3, 1, values=[-1, 0, 2]), T(4)),
        (EDGES, PAIRED),
        (T(), T()),
    ),
)

test_smooth = differential(
    oracle("aclnnSilu", F.silu, *with_scalars([]), (SEVERAL_BLOCKS,)),
    oracle("aclnnGelu", lambda x: F.gelu(x, approximate="tanh")),
    oracle(
        "aclnnGeluV2",
        lambda x, form: F.gelu(x, approximate="tanh" if form == 1 else "none"),
        *with_scalars([0], [1], [2]),
    ),
    oracle("aclnnSigmoid", torch.sigmoid),
    oracle("aclnnLogSigmoid", F.logsigmoid, signed_zeros=False),
    oracle("aclnnLogSigmoidForward", lambda x: (F.logsigmoid(x), None), signed_zeros=False),
    oracle(
        "aclnnElu",
        elu,
        *with_scalars([1.5, 2, 0.5], [S(0.1, "DOUBLE"), 1, 1], [S(2, "FLOAT16"), 3, float("inf")]),
        signed_zeros=False,
    ),
    oracle("aclnnCelu", F.celu, *with_scalars([0.5], [-4]), signed_zeros=False),
    oracle("aclnnSelu", truncated(F.selu)),
    oracle("aclnnSoftplus", F.softplus, *with_scalars([1, 20], [2.0, 1.0], [-0.5, 20])),
    oracle("aclnnMish", F.mish),
    oracle("aclnnErfinv", torch.erfinv, low=-1, high=1),
    oracle(
        "aclnnLogit",
        lambda x, eps: torch.logit(x, None if eps < 0 else eps),
        (T(3, 4, low=0, high=1), -1.0),
        *with_scalars([-1.0], [0.0], [0.25], [0.75]),
    ),
)

test_gradients = differential(
    oracle(
        "aclnnThresholdBackward",
        threshold_backward,
        *gradients([0], [1]),
        (T(3, 1), T(4), 0.5),
        skip="INT64",
    ),
    oracle(
        "aclnnLeakyReluBackward",
        lambda grad, x, slope, flag: aten.leaky_relu_backward(grad, x, single(slope), flag),
        (T(3, 4), T(3, 4), S(0.1, "DOUBLE"), False),
        *gradients([0.25, True], [-2, False]),
        (T(3, 1), T(4), 0.5, False),
    ),
    oracle(
        "aclnnPreluBackward",
        prelu_backward,
        (T(2, 3, 4), T(2, 3, 4), T(3)),
        (T(3), T(2, 3), T(3)),
        (T(2, 3), T(2, 3), T(1)),
        (T(5), T(5), T()),
    ),
    oracle("aclnnHardtanhBackward", aten.hardtanh_backward, *gradients([-1, 2.5])),
    oracle("aclnnHardsigmoidBackward", aten.hardsigmoid_backward, low=-5, high=5),
    oracle(
        "aclnnHardswishBackward",
        hardswish_backward,
        (T(3, 4), T(3, 4, low=-5, high=5)),
        (T(6), T(values=[-torch.inf, -3, 0, 3, torch.inf, torch.nan])),
    ),
    oracle(
        "aclnnHardswishBackwardV2",
        aten.hardswish_backward,
        (T(3, 4), T(3, 4, low=-5, high=5)),
        (T(5), T(values=[-torch.inf, -3, 0, 3, torch.inf])),
    ),
    oracle(
        "aclnnHardshrinkBackward",
        lambda grad, x, lambd: aten.hardshrink_backward(grad, x, max(lambd, 0)),
        *gradients([0.5], [-1]),
        (T(3, 1), T(4), 1),
    ),
    oracle("aclnnSoftshrinkBackward", aten.softshrink_backward, *gradients([0.5], [0])),
    oracle("aclnnSigmoidBackward", aten.sigmoid_backward, *gradients([]), (T(3, 1), T(4))),
    oracle(
        "aclnnLogSigmoidBackward",
        lambda grad, x, buffer: aten.sigmoid(-x) * grad,
        *gradients([T(0)], [T(2)]),
    ),
    oracle(
        "aclnnSiluBackward",
        aten.silu_backward,
        (T(3, 4), T(3, 4)),
        (T(3, 1), T(4)),
        (T(15, 15), EDGES),
    ),
    oracle(
        "aclnnGeluBackward",
        gelu_backward,
        (T(3, 4), T(3, 4)),
        (T(3, 1), T(4)),
        (T(15, 15), EDGES),
        dtypes=FLOATS,
        signed_zeros=False,
    ),
    oracle(
        "aclnnGeluBackwardV2",
        gelu_backward,
        *[(T(15, 1), x, form) for form in ("none", "tanh") for x in (T(4), EDGES)],
        dtypes=FLOATS,
        signed_zeros=False,
    ),
    oracle(
        "aclnnEluBackward",
        aten.elu_backward,
        (T(3, 4), 1.5, 2, 0.5, False, T(3, 4)),
        (T(3, 4), 1.5, 2, 0.5, True, T(3, 4)),
        (T(15, 15), -1, 1, 2, False, EDGES),
    ),
    oracle("aclnnSeluBackward", selu_backward),
    oracle(
        "aclnnSoftplusBackward",
        aten.softplus_backward,
        *gradients([1, 20], [2.0, 1.0]),
        dtypes=FLOATS,
    ),
    oracle(
        "aclnnMishBackward",
        aten.mish_backward,
        (T(3, 4), T(3, 4)),
        (T(3, 1), T(4)),
        (T(15, 15), EDGES),
    ),
    oracle(
        "aclnnLogitGrad",
        logit_grad,
        *[(x, T(15, 15), eps) for eps in (-1.0, 0.25) for x in (T(15, 15, low=0, high=1), EDGES)],
    ),
)

ALONG_AXES = [(T(3, 4, 5), 1), (T(3, 4), -1), (T(), 0), (T(0, 3), 1), (EDGES, 0), (EDGES, 1)]
HALVES = [(T(3, 4, 5), 1), (T(6), -1), (T(2, 0), 0), (T(8, 16, edges=0), 1)]

test_along_an_axis = differential(
    oracle(
        "aclnnSoftmax",
        torch.softmax,
        *ALONG_AXES,
        (T(3, 4, low=500, high=510), 1),
        (SEVERAL_BLOCKS, 2),
        (SEVERAL_BLOCKS, 1),
    ),
    oracle("aclnnLogSoftmax", torch.log_softmax, *ALONG_AXES, (T(3, 4, low=500, high=510), 1)),
    oracle(
        "aclnnSoftmaxBackward",
        lambda grad, y, dim: aten._softmax_backward_data(grad, y, dim, y.dtype),
        *[(x, x, dim) for x, dim in ALONG_AXES[:4]],
    ),
    oracle(
        "aclnnLogSoftmaxBackward",
        lambda grad, y, dim: aten._log_softmax_backward_data(grad, y, dim, y.dtype),
        *[(x, x, dim) for x, dim in ALONG_AXES[:4]],
    ),
    oracle("aclnnSwiGlu", gated(F.silu), *HALVES, (T(300, 500), 1)),
    oracle(
        "aclnnGeGluV3",
        ge_glu,
        *[(*case, form, left) for case in HALVES for form, left in ((0, True), (1, False))],
        (T(300, 500), 1, 1, True),
    ),
    oracle("aclnnGlu", F.glu, *HALVES),
    oracle("aclnnGluBackward", aten.glu_backward, (T(3, 2, 5), T(3, 4, 5), 1), (T(3), T(6), -1)),
)


def test_add_relu_rounds_only_to_out_and_takes_nan_for_one(acl):
    x, y = (acl.tensor(np.float16([each]))[0] for each in (2048, 1))
    out, address = acl.tensor(np.float32([0]))
    assert acl.run("aclnnAddRelu", x, y, acl.scalar(np.nan), out) == 0
    assert acl.download(address, 1, np.float32) == 2049
