import functools

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy import inf, nan
from support.differential import S, T, differential, oracle
from support.library import Acl

from aclnn_emu._base.dtypes import DType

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
    alpha, scale, input_scale = (round(single(each), 6) for each in coefficients)
    if torch.tensor([alpha, input_scale]).isfinite().all():
        return aten.elu(x, alpha, scale, input_scale)
    return (F.threshold(x.float(), 0, -alpha) * scale).double()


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


def prelu_backward(grad, x, weight, dtype):
    """The terms of the weight's gradient are rounded before they are summed."""
    x, weight = x.requires_grad_(), weight.requires_grad_()
    (of_x,) = torch.autograd.grad(F.prelu(x, weight), x, grad.expand(x.shape))
    terms = (grad * x.detach().clamp(max=0)).to(dtype).double()
    return of_x, *torch.autograd.grad(F.prelu(-torch.ones_like(x), weight), weight, -terms)


def hardswish_backward(grad, x):
    """At -3 and 3 the vendor takes the slope of the middle piece."""
    return aten.hardswish_backward(grad, torch.where(x.abs() == 3, x * (1 - 1e-14), x))


def selu_backward(grad, result):
    alpha, scale = 1.6732632423543772, 1.0507009873554805
    gradient = aten.elu_backward(grad.double(), alpha, scale, 1, True, result.double())
    return gradient if grad.is_floating_point() else gradient.half().round().to(grad.dtype)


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
    *(
        oracle(
            "aclnnPreluBackward",
            functools.partial(prelu_backward, dtype=dtype),
            (T(2, 3, 4), T(2, 3, 4), T(3)),
            (T(3), T(2, 3), T(3)),
            (T(2, 3), T(2, 3), T(1)),
            (T(5), T(5), T()),
            dtypes=name,
        )
        for name, dtype in zip(
            FLOATS.split(), (torch.float, torch.half, torch.bfloat16), strict=True
        )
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
    *(
        oracle(
            "aclnnLogSoftmax", function, *ALONG_AXES, (T(3, 4, low=500, high=510), 1), dtypes=dtypes
        )
        for function, dtypes in (
            (torch.log_softmax, FLOATS),
            (lambda x, dim: x.softmax(dim).log(), "DOUBLE"),
        )
    ),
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


f16, f32, f64, i32 = np.float16, np.float32, np.float64, np.int32
ODD, LARGEST = 2**24 + 1, 2**31 - 1
COMPLEX = np.complex64(3 + 1j)  # as a real number, it is 0 to the vendor
SIGMOID_OF_8 = torch.tensor(8.0).sigmoid().bfloat16().item()


def bf16(values):
    return np.array(values, ml_dtypes.bfloat16)


@pytest.mark.parametrize(
    ("name", "soc", "inputs", "expected"),
    [
        (
            "AddRelu",
            "950",
            (i32([0, LARGEST]), i32([ODD, 9]), i32(2)),
            [i32([2 * ODD - 2, LARGEST])],
        ),
        ("Celu", "950", (f32([1]), f32(inf)), [f32([nan])]),
        ("Elu", "A2", (f64([2]), f32(1), f64(1.2345678), f32(1)), [f64([2 * 1.234568])]),
        ("Elu", "A2", (f16([-1]), f32(2049), f32(1), f32(inf)), [f32([-2049])]),
        ("AddRelu", "950", (i32([5, 5]), i32([1, -1]), np.int64(2**32)), [i32([LARGEST, 0])]),
        ("LeakyRelu", "950", (f32([-1, 2]), COMPLEX), [f32([0, 2])]),
        ("Hardshrink", "A2", (f32([-1, 2]), COMPLEX), [f32([-1, 2])]),
        ("Shrink", "950", (f32([-1, 2]), f32(0), COMPLEX), [f32([-1, 2])]),
        ("Threshold", "950", (f32([-1, 2]), COMPLEX, COMPLEX), [f32([0, 2])]),
        ("Threshold", "950", (f16([2050]), f64(2049.00001), f64(7)), [f16([7])]),
        ("Elu", "A2", (f32([3]), f32(1), ml_dtypes.float8_e5m2(2), f32(1)), [f32([6])]),
        ("Logit", "950", (f32([2]), -1e-60), [f32([inf])]),
        ("Logit", "A2", (f32([2]), 1 - 1e-9), [f32([-inf])]),
        ("Logit", "A2", (f32([0.5]), -1.0), [f32([0, 99])]),
        ("Swish", "950", (f32([-inf, 2**30]), f32(1e-7)), [f32([-inf, 2**29])]),
        ("Selu", "A2", (i32([LARGEST]),), [i32([LARGEST])]),
        ("SeluBackward", "950", (i32([4097]), i32([1])), [i32([4304])]),
        ("SeluBackward", "950", (np.int8([127]), np.int8([1])), [np.int8([127])]),
        ("Softplus", "950", (f32([1]), f32(-1e-8), f32(20)), [f32([inf])]),
        ("Softshrink", "950", (f32([inf, 1]), f32(inf)), [f32([0, 0])]),
        ("SoftshrinkBackward", "950", (f32([1, 1]), f32([2, nan]), f32(nan)), [f32([0, 1])]),
        ("Swish", "950", (f32([-inf, 3]), f32(0)), [f32([-inf, 1.5])]),
        ("LogSoftmax", "A2", (f64([0, -1000]), 0), [f64([0, -inf])]),
        ("Softmax", "950", (np.array(inf), 0), [np.array(1.0)]),
        ("SoftmaxBackward", "950", (f32([1, 1]), f32([inf, 1]), 0), [f32([nan, -inf])]),
        (
            "ThresholdBackward",
            "950",
            (np.int8([5, 5]), np.int8([3, 4]), f64(0.3 / 0.1)),
            [np.int8([0, 5])],
        ),
        ("HardsigmoidBackward", "950", (f32([6, 6]), f32([3 - 2**-22, 3 - 2**-21])), [f32([0, 1])]),
        ("LogitGrad", "A2", (f32([0.5]), f32([1, 7]), -1.0), [f32([4, 99])]),
        ("LogitGrad", "950", (f32([0.91]), f32([1]), 0.09), [f32([0])]),
        ("GeluMul", "A2", (f32([[-inf, 0]]), None), [f32([[0]])]),
        ("GluBackward", "A2", (bf16([1]), bf16([3, 8]), 0), [bf16([SIGMOID_OF_8, 0])]),
        ("GeGluBackward", "A2", (f16([300]), f16([300, 0]), f16([0]), 0, 1), [f16([0, inf])]),
        (
            "PreluBackward",
            "A2",
            (f16([300, -300]), f16([-300, -300]), f16([1])),
            [f16([300, -300]), f16([nan])],
        ),
        (
            "ClippedSwigluGrad",
            "A2",
            (f32([[inf]]), f32([[9, -9]]), None, -1, 1.0, 7.0, 0.0, True),
            [f32([[0, 0]])],
        ),
    ],
)
def test_a_corner_of_a_kernel(name, soc, inputs, expected):
    acl = Acl(soc=soc)

    def handle(value):
        if isinstance(value, np.ndarray):
            return acl.tensor(value)[0]
        return acl.scalar(value) if isinstance(value, np.generic) else value

    outs, addresses = zip(*(acl.tensor(np.full_like(each, 99)) for each in expected), strict=True)
    assert acl.run("aclnn" + name, *map(handle, inputs), *outs) == 0
    for address, each in zip(addresses, expected, strict=True):
        actual = acl.download(address, each.shape, each.dtype)
        np.testing.assert_array_equal(actual.astype(f64), each.astype(f64))


@pytest.mark.parametrize(
    ("soc", "size", "offset", "step", "warns"),
    [
        ("950", 3, 0, 1, True),
        ("950", 8, 0, 1, False),
        ("950", 3, 7, 1, False),
        ("950", 3, 0, 2, False),
        ("A2", 3, 0, 1, False),
    ],
)
def test_celu_warns_where_the_950_writes_past_a_slice(soc, size, offset, step, warns):
    acl, x = Acl(soc=soc), torch.full((10,), -1.0)
    address = acl.upload(x.numpy())
    view = acl.describe(address, [size], "FLOAT", [step], offset, [10])
    assert acl.run("aclnnInplaceCelu", view, acl.scalar(f32(1))) == 0
    F.celu_(x[offset::step][:size])
    np.testing.assert_allclose(acl.download(address, 10, f32), x, rtol=1e-6)
    assert acl.rules == ["operator.unspecified"] * warns


def test_the_gradient_of_gelu_reads_hifloat8_by_value():
    acl = Acl(soc="950")
    one_and_zero = np.uint8([0x08, 0])
    grad, _ = acl.tensor(one_and_zero, dtype=DType.HIFLOAT8)
    out, address = acl.tensor(f32([99, 99]))
    assert acl.run("aclnnGeluBackward", grad, acl.tensor(f32([0, 0]))[0], out) == 0
    np.testing.assert_array_equal(acl.download(address, (2,), f32), [0.5, 0])
