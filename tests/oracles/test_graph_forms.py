"""Each IR operator against PyTorch, in FLOAT and FLOAT16: values, shapes and dtypes."""

import numpy as np
import pytest
import torch
from support.graphs import run_node
from torch.nn import functional as F

from aclnn_emu._graph.forms import FORMS

_random = np.random.default_rng(9)
X, Y, Z = (_random.uniform(-3, 3, (2, 3, 4)) for _ in range(3))
UNIT, POSITIVE, ROW, ONE = X / 3.1, abs(Y) + 1.1, Z[0, 0], np.array([0.75])
WHOLE, HOLES = np.round(X), np.where(Y > 0, Z, 0)
ODD = np.array([np.nan, np.inf, -np.inf, -1.5, 2])
INTS, DIVISORS = np.int32([[7, -7, 12], [0, 33, -40]]), np.int32([2, 3, 5])
CASES = []


def ints(*values):
    return np.array(values, np.int32)


def case(types, inputs, oracle, **attributes):
    CASES.extend((each, inputs, oracle, attributes) for each in types.split())


def gradient(function):
    """Takes the gradient of the output, and then the function's input."""
    return lambda dy, x: torch.func.vjp(function, x.expand_as(dy))[1](dy)[0]


def from_result(function, inverse):
    return lambda y, dy: gradient(function)(dy, inverse(y))


def tanh_gelu(x):
    return F.gelu(x, approximate="tanh")


def int32(tensor):
    return torch.as_tensor(tensor).int()


for names, x in {
    "Abs Asinh Atan Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Neg Round Sigmoid Sign Sin Sinc Sinh "
    "Square Tanh Trunc Relu Selu": X,
    "Acos Asin Atanh Erfinv Tan": UNIT,
    "Acosh Log Log10 Log1p Log2 Reciprocal Rsqrt Sqrt": POSITIVE,
    "IsFinite IsInf IsNan IsNegInf IsPosInf Signbit": ODD,
}.items():
    for name in names.split():
        function = getattr(torch, name.lower())
        if name in FORMS:
            case(name, [x], function)
        if "Foreach" + name in FORMS:
            case("Foreach" + name, [[x, x[0]]], lambda xs, f=function: list(map(f, xs)), outputs=2)
for name in ("Mish", "LogSigmoid", "Softplus", "Softsign"):
    case(name, [X], getattr(F, name.lower()))
case("Gelu", [X], tanh_gelu)
case("Relu6", [3 * X], F.relu6)
case("Inv", [POSITIVE], torch.reciprocal)
case("Invert", [INTS], torch.bitwise_not)
case("LogicalNot", [X > 0], torch.logical_not)
case("Rint", [X], torch.round)
case("Round", [X], lambda x: x.round(decimals=1), decimals=1)
case("Logit", [abs(UNIT)], lambda x: x.logit(0.25), eps=0.25)
case("NanToNum", [ODD], lambda x: x.nan_to_num(1, 2, 3), nan=1.0, posinf=2.0, neginf=3.0)
case("Cast", [X], int32, dst_type=3)
case("Real Identity", [X], lambda x: x)
case("AngleV2", [X], torch.angle)
case("Exp", [UNIT], lambda x: 2 ** (3 * x + 1), base=2.0, scale=3.0, shift=1.0)
case("Log", [POSITIVE], lambda x: (3 * x + 1).log2(), base=2.0, scale=3.0, shift=1.0)
case("Power", [POSITIVE], lambda x: (3 * x + 1) ** 1.5, power=1.5, scale=3.0, shift=1.0)
for name in ("Asin", "Acos", "Atan"):
    case(name + "Grad", [UNIT, Y], from_result(getattr(torch, name.lower()), lambda x: x))
case("AsinhGrad", [X, Y], from_result(torch.asinh, torch.sinh))
case("SqrtGrad", [POSITIVE, X], from_result(torch.sqrt, torch.square))
case("InvGrad", [POSITIVE, X], from_result(torch.reciprocal, torch.reciprocal))
case("SigmoidGrad", [abs(UNIT), Y], from_result(torch.sigmoid, torch.logit))
case("TanhGrad", [UNIT, Y], from_result(torch.tanh, torch.atanh))

for types, function in {
    "Add AddV2": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div RealDiv": torch.div,
    "FloorDiv": torch.floor_divide,
    "FloorMod": torch.remainder,
    "Mod TruncateMod": torch.fmod,
    "TruncateDiv": lambda a, b: (a / b).trunc(),
    "Maximum": torch.maximum,
    "Minimum": torch.minimum,
    "Atan2": torch.atan2,
    "SquaredDifference": lambda a, b: (a - b) ** 2,
    "BiasAdd": torch.add,
}.items():
    case(types, [X, np.array([1.25, -2.5, 0.75, 2])], function)
for name, function in {"Equal": "eq", "NotEqual": "ne", "Greater": "gt", "Less": "lt"}.items():
    case(name, [WHOLE, np.round(ROW)], getattr(torch, function))
case("GreaterEqual", [WHOLE, np.round(ROW)], torch.ge)
case("LessEqual", [WHOLE, np.round(ROW)], torch.le)
for name in ("And", "Or", "Xor"):
    case("Bitwise" + name, [INTS, DIVISORS], getattr(torch, "bitwise_" + name.lower()))
case("LogicalAnd", [X > 0, ROW > 0], torch.logical_and)
case("LogicalOr", [X > 0, ROW > 0], torch.logical_or)
case("Gcd", [INTS, DIVISORS], torch.gcd)
case("Div", [INTS, DIVISORS], lambda a, b: torch.div(a, b, rounding_mode="trunc"))
case("LeftShift", [INTS, DIVISORS], torch.bitwise_left_shift)
case("RightShift", [INTS, DIVISORS], torch.bitwise_right_shift)
case("Pow Pows", [POSITIVE, ROW], torch.pow)
case("Axpy", [X, Y], lambda a, b: a + 1.5 * b, alpha=1.5)
case("AxpyV2", [X, Y, ONE], lambda a, b, alpha: a + alpha * b)
case("Adds", [X], lambda x: x + 1.5, value=1.5)
case("Muls", [X], lambda x: x * 1.5, value=1.5)
case("Muls", [INTS], lambda x: x * 3, value=3.0)
case("Lerp", [X, Y, UNIT], torch.lerp)
case("Addcmul", [X, Y, Z, ONE], lambda a, b, c, value: a + value * b * c)
case("Addcdiv", [X, Y, POSITIVE, ONE], lambda a, b, c, value: a + value * b / c)
case("ClipByValue ClipByValueV2", [X, -ONE, POSITIVE], torch.clamp)
case("SelectV2", [ROW > 0, X, Y], torch.where)
case("MaskedFill", [X, Y > 0, ONE], lambda x, mask, value: x.masked_fill(mask, value[0]))
case("IsClose", [X, Y], lambda a, b: a.isclose(b, 0.25, 1), rtol=0.25, atol=1.0)
case("ApproximateEqual", [X, Y], lambda a, b: (a - b).abs() < 1, tolerance=1.0)
case("TensorEqual", [X, X], lambda a, b: torch.tensor([a.equal(b)]))
case("AddN", [[X, Y, Z]], sum, N=3)
case("BiasAdd", [X, ROW[:3]], lambda x, bias: x + bias[:, None], data_format="NCHW")
case("DivNoNan", [X, HOLES], lambda a, b: (a / b).where(b != 0, 0))
case("MulNoNan", [ODD, np.array([0.0, 0, 0, 2, 3])], lambda a, b: (a * b).where(b != 0, 0))
case("Xdivy", [HOLES, HOLES * 2], lambda a, b: (a / b).where(a != 0, 0))
case("Xlogy", [HOLES, POSITIVE], torch.xlogy)
case("Xlog1py", [HOLES, POSITIVE], torch.special.xlog1py)
case("FusedMulAdd", [X, Y, ROW], lambda a, b, c: a * b + c)
case("FusedMulAddN", [X, Y, ONE], lambda a, b, c: a * c + b)
case("FusedMulAddAdd", [X, Y, Z, ROW], lambda a, b, c, d: a * b + c + d)

case("Elu", [X], lambda x: 2 * F.elu(x, 0.5), alpha=0.5, scale=2.0)
case("CeluV2", [X], lambda x: F.celu(x, 0.5), alpha=0.5)
case("LeakyRelu", [X], lambda x: F.leaky_relu(x, 0.25), negative_slope=0.25)
case("SoftplusV2", [X], lambda x: F.softplus(x, 2, 3), beta=2.0, threshold=3.0)
case("HardShrink", [X], F.hardshrink)
case("SoftShrink", [X], F.softshrink)
case("HardSigmoid", [2 * X], F.hardsigmoid)
case("Swish", [X], lambda x: x * (2 * x).sigmoid(), scale=2.0)
case("GeluV2", [X], F.gelu)
case("GeluV2", [X], tanh_gelu, approximate="tanh")
case("Relu6D", [X], lambda x: x.clamp(0, 1.5), scale=0.25)
case("PRelu", [X, ROW[:3]], F.prelu)
case("Threshold", [X], lambda x: (x > 1).double(), threshold=1.0)
case("ThresholdV2", [X, ONE, -ONE], lambda x, *_: F.threshold(x, 0.75, -0.75))
case("SoftmaxV2", [X], lambda x: x.softmax(1), axes=[1])
case("LogSoftmaxV2", [X], lambda x: x.log_softmax(-1))
for name in ("Relu", "Relu6", "Silu", "Softplus", "Softsign", "Mish"):
    case(name + "Grad", [Y, 3 * X], gradient(getattr(F, name.lower())))
case("Relu6Grad", [ONE, ODD], lambda dy, x: dy * ((x > 0) & (x < 6)))
case("SoftplusGrad", [Y, ROW], gradient(F.softplus))
case("GeluGrad", [Y, X, Z], lambda dy, x, _: gradient(tanh_gelu)(dy, x))
case("LeakyReluGrad", [Y, X], gradient(lambda x: F.leaky_relu(x, 0.25)), negative_slope=0.25)
case("SoftplusV2Grad", [Y, X], gradient(lambda x: F.softplus(x, 2)), beta=2.0)
case("ThresholdGradV2D", [Y, X], gradient(lambda x: F.threshold(x, 1, 0)), threshold=1.0)
case("HardtanhGrad", [X, Y], lambda x, dy: gradient(F.hardtanh)(dy, x))
case("EluGrad", [Y, UNIT], lambda dy, y: gradient(F.elu)(dy, y.where(y > 0, y.log1p())))
case(
    "SeluGrad",
    [Y, UNIT],
    lambda dy, y: gradient(F.selu)(dy, y.where(y > 0, (y / 1.7580993408473768).log1p())),
)
case("SoftmaxGrad", [UNIT, Y], lambda y, dy: torch._softmax_backward_data(dy, y, -1, y.dtype))
case("LogSoftmaxGrad", [Y, -POSITIVE], lambda dy, y: dy - y.exp() * dy.sum(-1, keepdim=True))

for name, function in {
    "ReduceSum": torch.sum,
    "ReduceMean": torch.mean,
    "ReduceMax": torch.amax,
    "ReduceMin": torch.amin,
    "ReduceLogSumExp": torch.logsumexp,
    "EuclideanNorm": lambda x, *how: torch.linalg.vector_norm(x, 2, *how),
}.items():
    case(name, [X, ints(0, -1)], lambda x, _, f=function: f(x, (0, 2), False))
    case(name, [X, ints(1)], lambda x, _, f=function: f(x, (1,), True), keep_dims=True)
case("ReduceSum", [X, ints()], lambda x, _: x)
case("ReduceSum", [X, ints()], lambda x, _: x.sum(), noop_with_empty_axes=False)
case("ReduceProd", [X, ints(0, 2)], lambda x, _: x.prod(2).prod(0))
case("ReduceAll", [X > -2, ints(2)], lambda x, _: x.all(2))
case("ReduceAny", [X > 2, ints(2)], lambda x, _: x.any(2))
case("ReduceVar", [X], lambda x: torch.var_mean(x, 1, correction=0), dim=[1], correction=0)
case("ReduceStdV2", [X], torch.std_mean)
case("SquareSumV1", [X], lambda x: (x * x).sum(1), axis=[1])
case("SquareSumAll", [X, Y], lambda a, b: [(a * a).sum(), (b * b).sum()])
case("L2Loss", [X], lambda x: (x * x).sum() / 2)
case("Trace", [X[0]], torch.trace)
case("Dot", [ROW, Y[0, 0]], torch.dot)
case("ArgMaxV2", [X, ints(1)], lambda x, _: x.argmax(1))
case("ArgMin", [X, ints(-1)], lambda x, _: x.argmin(-1))
case("ArgMaxWithValue", [X], lambda x: [int32(x.argmax(1)), x.amax(1)], dimension=1)
case("ArgMinWithValue", [X], lambda x: [int32(x.argmin(1)), x.amin(1)], dimension=1)
case("Cumsum", [X, ints(1)], lambda x, _: x.flip(1).cumsum(1).flip(1), reverse=True)
case("Cumprod", [X, ints(1)], lambda x, _: x.cumprod(1))
case(
    "Sort", [X], lambda x: [x.sort(1, True)[0], int32(x.argsort(1, True))], axis=1, descending=True
)
case("TopK TopKV2", [X, ints(2)], lambda x, _: [x.topk(2, 1)[0], int32(x.topk(2, 1)[1])], dim=1)

case("Const Constant", [], lambda: torch.tensor(INTS), value=INTS)
case("IdentityN", [[X, INTS]], list, outputs=2)
case("Shape", [X], lambda x: int32(x.shape))
case("ShapeN", [[X, ROW]], lambda xs: [int32(x.shape) for x in xs], outputs=2)
case("Rank", [X], lambda x: int32(x.dim()))
case("Reshape", [X, ints(0, -1, 2)], lambda x, _: x.reshape(2, 6, 2))
case("Squeeze SqueezeV2", [X[:1, :1]], lambda x: x.squeeze(1), axis=[1])
case("SqueezeV3", [X[:1, :1]], torch.squeeze)
case("Unsqueeze", [X], lambda x: x[None, ..., None], axes=[0, -1])
case("UnsqueezeV2", [X], lambda x: x.unsqueeze(1), axis=[1])
case("UnsqueezeV3", [X, ints(1)], lambda x, _: x.unsqueeze(1))
case("Permute", [X], lambda x: x.permute(2, 0, 1), order=[2])
case("Transpose", [X, ints(1, 2, 0)], lambda x, _: x.permute(1, 2, 0))
case("BroadcastTo", [ROW, ints(3, 4)], lambda x, _: x.expand(3, 4))
case("Expand", [ROW, ints(3, 1)], lambda x, _: x.expand(3, 4))
case("Tile", [X, ints(2, 3)], lambda x, _: x.tile(2, 3))
case("ConcatD", [[X, Y[:, :1]]], lambda xs: torch.cat(xs, 1), concat_dim=1)
case("Concat", [ints(-1), [X, Y]], lambda _, xs: torch.cat(xs, -1))
case("ConcatV2", [[X, Y], ints(0)], lambda xs, _: torch.cat(xs))
case("Pack", [[X, Y]], lambda xs: torch.stack(xs, -1), axis=-1)
case("SplitD", [X], lambda x: x.chunk(2, 2), split_dim=2, num_split=2, outputs=2)
case("Split", [ints(1), X], lambda _, x: x.chunk(3, 1), num_split=3, outputs=3)
case("Unpack", [X], lambda x: x.unbind(1), num=3, axis=1, outputs=3)
case("ReverseV2", [X, ints(0, 2)], lambda x, _: x.flip(0, 2))
case("GatherV2", [X, ints([2, 0], [1, 1]), ints(1)], lambda x, indices, _: x[:, indices])
case("Fill", [ints(2, 3), ONE], lambda _, value: value.expand(2, 3))
case("Fills", [X], lambda x: torch.full_like(x, 1.5), value=1.5)
case("ZerosLike", [X], torch.zeros_like)
case("OnesLike", [X], torch.ones_like)
case("Tril", [X], lambda x: x.tril(1), diagonal=1)
case("Triu", [X], lambda x: x.triu(1), diagonal=1)
case("Roll", [X], lambda x: x.roll(1, 2), shifts=[1], dims=[2])


def each_array(function, inputs):
    return [
        list(map(function, each)) if isinstance(each, list) else function(each) for each in inputs
    ]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float16, 2**-9)])
@pytest.mark.parametrize(
    ("name", "inputs", "oracle", "attributes"), CASES, ids=[c[0] for c in CASES]
)
def test_form(name, inputs, oracle, attributes, dtype, tolerance, acl):
    def widened(array):
        return torch.tensor(array.astype(np.float64) if array.dtype == dtype else array)

    inputs = each_array(lambda x: x.astype(dtype) if x.dtype == np.float64 else x, inputs)
    expected = oracle(*each_array(widened, inputs))
    expected = [expected] if isinstance(expected, torch.Tensor) else expected
    for actual, wanted in zip(run_node(acl, name, *inputs, **attributes), expected, strict=True):
        wanted = wanted.numpy()
        assert actual.shape == wanted.shape
        assert actual.dtype == (dtype if wanted.dtype == np.float64 else wanted.dtype)
        np.testing.assert_allclose(np.float64(actual), np.float64(wanted), tolerance, tolerance)


@pytest.mark.parametrize("conjugates", [False, True])
def test_a_complex_gradient_conjugates_only_if_asked(conjugates, acl):
    y, dy = np.complex64(X + 1j * Y), np.complex64(Z - 1j * X)
    (actual,) = run_node(acl, "SigmoidGrad", y, dy, complex_conj=conjugates)
    slope = y * (1 - y)
    np.testing.assert_allclose(actual, dy * (slope.conj() if conjugates else slope), 1e-5)


def test_every_form_has_a_case():
    core = {"StatelessUniform", "QuantUpdateScatter", "IndexPutV2"}  # in tests/graph
    assert {each[0] for each in CASES} == FORMS.keys() - core
