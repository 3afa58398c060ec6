"""Each IR operator against PyTorch, in FLOAT and FLOAT16: values, shapes and dtypes."""

import contextlib

import ml_dtypes
import numpy as np
import pytest
import torch
from support.graphs import GraphError, run_node
from support.library import BY_NUMPY_NAME
from torch.nn import functional as F

from aclnn_emu._graph.forms import FORMS

_random = np.random.default_rng(9)
X, Y, Z = (_random.uniform(-3, 3, (2, 3, 4)) for _ in range(3))
UNIT, POSITIVE, ROW, ONE = X / 3.1, abs(Y) + 1.1, Z[0, 0], np.array([0.75])
WHOLE, HOLES = np.round(X), np.where(Y > 0, Z, 0)
ODD = np.array([np.nan, np.inf, -np.inf, -1.5, 2])
INTS, DIVISORS = np.int32([[7, -7, 12], [0, 33, -40]]), np.int32([2, 3, 5])
CASES = []
FLOAT, HALF, NHWC = [np.float32], [np.float16], 1


def ints(*values):
    return np.array(values, np.int32)


def case(types, inputs, oracle, only=(np.float32, np.float16), **attributes):
    """DOUBLE inputs and results stand for each of `only`. A result of None is left unwritten."""
    CASES.extend((each, inputs, oracle, attributes, t) for each in types.split() for t in only)


def draw(*shape):
    return _random.uniform(-2, 2, shape)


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
case("Invert BitwiseNot", [INTS], torch.bitwise_not)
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

case(
    "Celu",
    [X],
    lambda x: (3 * x).where(x > 0, F.celu(x, 2) / 4),
    alpha1=0.5,
    alpha2=2.0,
    alpha3=3.0,
)
case("Cross", [X, Y[:1]], lambda a, b: torch.linalg.cross(a, b, dim=1))
case("Cross", [draw(3, 3), draw(3, 3)], torch.linalg.cross, dim=-1)
case("LinSpace", [-ONE, 2 * ONE, ints(4)], lambda *_: torch.linspace(-0.75, 1.5, 4).double())
case("Slogdet", [X[..., :3]], torch.linalg.slogdet, FLOAT)
case("ReduceMeanWithCast", [X, ints(1)], lambda x, _: x.mean(1))
case("ReduceMeanWithCast", [X, ints(1)], lambda x, _: x.mean(1).float(), dtype=0)
for how, function in [
    ({"if_std": True}, torch.std),
    ({"unbiased": False}, lambda x, at: x.var(at, False)),
]:
    means = np.broadcast_to(X.mean(1, keepdims=True), X.shape)
    case("ReduceStdV2Update", [X, means], lambda x, _, f=function: f(x, 1), dim=[1], **how)
LISTS = [X, ROW], [Y, Y[0, 0]], [Z, X[0, 0]]
case("ForeachMinimumList", LISTS[:2], torch._foreach_minimum, outputs=2)
case("ForeachMulList", LISTS[:2], torch._foreach_mul, outputs=2)
case("ForeachAddcmulList", [*LISTS, np.array([0.5, -2])], torch._foreach_addcmul, outputs=2)
case(
    "ForeachAddListInplace",
    [*LISTS[:2], ONE],
    lambda xs, ys, _: torch._foreach_add(xs, ys, alpha=0.75),
    also=(0, 1),
)

case("DiagV2", [X[0]], lambda x: x.diagonal(-1), diagonal=-1)
case(
    "StridedSlice",
    [X, ints(1, 0, 0, 2), ints(0, 0, 0, 3), ints(1, 1, 1, -2)],
    lambda x, *_: x[1, None, ..., [2, 0]],
    **{"shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4, "end_mask": 8},
)
case("StridedSlice", [X, ints(1, 1), ints(1, 3), ints(1, 1)], lambda x, *_: x[:1, 1:], begin_mask=1)
case("StridedSliceV3", [X, ints(1, -2), ints(9)], lambda x, *_: x[1:, 1:])
case("StridedSliceV3", [X, ints(-1), ints(0), ints(-1), ints(-2)], lambda x, *_: x[..., [3, 1]])
case(
    "StridedSliceAssignV2",
    [X, Y[:, :2], ints(0), ints(3), ints(2), ints(1)],
    lambda x, y, *_: x.slice_scatter(y, 1, 0, 3, 2),
)
for name, how in {"Max": "amax", "Min": "amin", "Mul": "prod"}.items():
    case(
        "Scatter" + name,
        [X, ints(1, 1), Y],
        lambda x, _, y, how=how: x.scatter_reduce(0, torch.ones(y.shape).long(), y, how),
    )
case("ScatterDiv", [X, ints(1, 0), POSITIVE], lambda x, _, y: x / y.flip(0))
PLACES = np.argsort(Z, 1)[:, :2]
case("ScatterElements", [X, PLACES, Y[:, :2]], lambda x, *at: x.scatter(1, *at), axis=1)
for how, name in {"add": "sum", "mul": "prod"}.items():
    case(
        "ScatterElements",
        [X, PLACES // 2, Y[:, :2]],
        lambda x, *at, name=name: x.scatter_reduce(1, *at, name),
        axis=-2,
        reduction=how,
    )
STEPS = np.array([-1.0, 0, 2])
case("SearchSorted", [STEPS, WHOLE], torch.searchsorted)
case(
    "SearchSorted",
    [STEPS[::-1], WHOLE, np.int64([2, 1, 0])],
    lambda *xs: torch.searchsorted(*xs[:2], out_int32=True, right=True, sorter=xs[2]),
    dtype=3,
    right=True,
)
case("BucketizeV2", [WHOLE, STEPS], torch.bucketize)
case(
    "Bucketize",
    [WHOLE],
    lambda x: int32(torch.bucketize(x, torch.tensor(STEPS), right=True)),
    boundaries=STEPS.tolist(),
)
case("HistogramV2", [X, -ONE, 2 * ONE], lambda x, *_: int32(x.histc(3, -0.75, 1.5)), bins=3)
case("HistogramV2", [X, ONE, ONE], lambda x, *_: x.histc(4, -0.25, 1.75).float(), bins=4, y_dtype=0)
TABLE, WORDS, BAGS = draw(5, 3), np.int64([4, 0, 2, 2, 1, 3]), np.int64([0, 2, 5])
case(
    "EmbeddingBag",
    [TABLE, WORDS, BAGS],
    lambda *xs: torch.embedding_bag(*xs, mode=2),
    mode="max",
)
case(
    "EmbeddingBag",
    [TABLE, WORDS.reshape(2, 3), None, X[..., 0]],
    lambda table, words, _, by: [
        F.embedding_bag(words, table, mode="sum", per_sample_weights=by, padding_idx=2),
        None,
        None,
        None,
    ],
    mode="sum",
    padding_idx=2,
)
case(
    "EmbeddingBag",
    [TABLE, WORDS, np.int64([0, 2, 6])],
    lambda table, words, at: [
        F.embedding_bag(words, table, at, include_last_offset=True),
        None,
        None,
        None,
    ],
    include_last_offset=True,
)
case("RepeatInterleaveGrad", [X, ints(2)], lambda dy, _: dy.unflatten(2, (2, 2)).sum(3))
case(
    "RepeatInterleaveGrad",
    [X, ints(1, 2)],
    lambda dy, _: torch.stack([dy[:, 0], dy[:, 1:].sum(1)], 1),
    axis=1,
)

IMAGE, GAMMA, BETA = draw(2, 4, 5, 6), draw(4), draw(4)


def image_case(name, inputs, oracle, **attributes):
    """Also with the channels last, in the first input and in each result of four dimensions."""

    def channels_last(x, *others):
        results = oracle(x.movedim(-1, 1), *others)
        results = [results] if isinstance(results, torch.Tensor) else results
        return [each.movedim(1, -1) if each.dim() == 4 else each for each in results]

    case(name, inputs, oracle, **attributes)
    case(
        name, [np.moveaxis(inputs[0], 1, -1), *inputs[1:]], channels_last, layout=NHWC, **attributes
    )


def patches(margins, shape, **how):
    return lambda x: F.unfold(F.pad(x, margins), (2, 3), **how).unflatten(2, shape)


def bilinear_bins(boxes, shift, end):
    """RoIAlign with one sample in each of 2 x 3 bins, at a scale of a half."""

    def pooled(image):
        low, high = boxes[:, 1:3] / 2 - shift, (boxes[:, 3:] + end) / 2 - shift
        centres = torch.cartesian_prod((torch.arange(2) + 0.5) / 2, (torch.arange(3) + 0.5) / 3)
        points = low[:, None] + centres.flip(1) * (high - low)[:, None]
        grid = (points / torch.tensor([5, 4]) * 2 - 1).unflatten(1, (2, 3))
        return F.grid_sample(image[boxes[:, 0].long()], grid, align_corners=True)

    return pooled


def pulled_back(function, shape, dy):
    return torch.func.vjp(function, torch.zeros(shape).double())[1](dy)[0]


image_case(
    "Im2col",
    [IMAGE],
    patches((2, 0, 0, 1), (3, 3), stride=2),
    ksizes=[2, 3],
    strides=[2],
    pads=[0, 1, 2, 0],
)
case(
    "Im2col",
    [IMAGE],
    patches((1, 1, 0, 0), (3, 6), dilation=(2, 1)),
    ksizes=[2, 3],
    dilations=[2, 1],
    pads=[0, 1],
)
case(
    "Im2col",
    [IMAGE],
    patches((0, 1, 0, 1), (3, 3), stride=2),
    ksizes=[2, 3],
    strides=[2],
    padding_mode="SAME",
)
case("Im2col", [IMAGE], patches((0, 0), (4, 4)), ksizes=[2, 3], padding_mode="VALID", pads=[1])
image_case(
    "AdaptiveMaxPool2d",
    [IMAGE],
    lambda x: F.adaptive_max_pool2d(x, (2, 4), True),
    output_size=[2, 4],
)
for mode, padding in [("bilinear", "border"), ("nearest", "reflection"), ("bicubic", "zeros")]:
    case(
        "GridSampler2D",
        [IMAGE, draw(2, 2, 3, 2)],
        lambda x, grid, how=(mode, padding): F.grid_sample(x, grid, *how, True),
        FLOAT,
        **{"interpolation_mode": mode, "padding_mode": padding, "align_corners": True},
    )
for mode, ends in enumerate([(0, 0), (0, 1), (0.5, 0), (0.5, 0)]):
    case(
        "ROIAlignGrad",
        [draw(2, 4, 2, 3), np.array([[1, 1, 2, 8, 6], [0, 3, 1, 7, 5.0]])],
        lambda dy, boxes, ends=ends: pulled_back(bilinear_bins(boxes, *ends), IMAGE.shape, dy),
        **{"xdiff_shape": IMAGE.shape, "pooled_width": 3, "pooled_height": 2},
        **{"spatial_scale": 0.5, "sample_num": 1, "roi_end_mode": mode},
    )
case(
    "ThreeInterpolateBackward",
    [X, _random.integers(5, size=(2, 4, 3)), UNIT.swapaxes(1, 2)],
    lambda dy, at, by: torch.einsum("bcn,bnk,bnkm->bcm", dy, by, F.one_hot(at, 5).double()),
    m=5,
)


def with_variance(y, mean, rstd):
    return y, mean, rstd**-2 - 0.25


def layer_norm(x, gamma, beta):
    y, *moments = torch.native_layer_norm(x, x.shape[1:], None, None, 0.25)
    return y * gamma + beta, *moments


def group_norm(x, gamma, beta, groups=2):
    return torch.native_group_norm(x.contiguous(), gamma, beta, 2, 4, 30, groups, 0.25)


def gathered_statistics(sums, squares, counts, mean, variance):
    rows = torch.tensor(X).flatten(0, 1)
    F.batch_norm(rows, mean, variance, training=True, momentum=0.25)
    return rows.mean(0), (rows.var(0, False) + 0.5).rsqrt(), mean, variance


def batch_norm_gradient(dy, x, mean, rstd, weight, *_):
    return gradient(lambda x: F.batch_norm(x, None, None, weight, None, True, eps=0.25))(dy, x)


for name, finish in {"LayerNormV3": lambda *xs: xs, "LayerNorm": with_variance}.items():
    case(
        name,
        [X, GAMMA, BETA],
        lambda *xs, f=finish: f(*layer_norm(*xs)),
        begin_norm_axis=1,
        begin_params_axis=-1,
        epsilon=0.25,
    )
case("GroupNormV2", [IMAGE, GAMMA, BETA], group_norm, num_groups=2, eps=0.25)
case(
    "GroupNorm",
    [IMAGE, GAMMA, BETA],
    lambda *xs: with_variance(*group_norm(*xs)),
    num_groups=2,
    eps=0.25,
)
image_case(
    "InstanceNorm",
    [IMAGE, GAMMA, BETA],
    lambda x, gamma, beta: [
        F.instance_norm(x, weight=gamma, bias=beta, eps=0.25),
        *torch.var_mean(x, (2, 3), False, True)[::-1],
    ],
    epsilon=0.25,
)
image_case("BNTrainingReduce", [IMAGE], lambda x: [(x**n).sum((0, 2, 3)).float() for n in (1, 2)])
case(
    "SyncBatchNormGatherStats",
    [X.sum(1), (X * X).sum(1), ints(3, 3), GAMMA, POSITIVE[0, 0]],
    gathered_statistics,
    momentum=0.25,
    eps=0.5,
)
case("SyncBNTrainingUpdate", [X, Y], lambda mean, old: old.lerp(mean, 0.25), momentum=0.25)
case(
    "SyncBatchNormBackwardReduce",
    [X, Y, Z, UNIT],
    lambda dy, dy_x, mean, rstd: [dy_x - dy * mean, (dy_x - dy * mean) * rstd],
)
_x, _dy = X[0], Y[0]
_moments = (
    _x.mean(0),
    (_x.var(0) + 0.25) ** -0.5,
    GAMMA,
    _dy.mean(0),
    (_dy * (_x - _x.mean(0))).mean(0),
)
case("SyncBatchNormBackwardElemt", [_dy, _x, *_moments], batch_norm_gradient)


def adam(var, m, v, *rest):
    """PyTorch adds epsilon after its correction of v, so it is scaled here."""
    var.grad, settings = (
        rest[-1],
        {"lr": 0.5, "betas": (0.5, 0.75), "eps": 0.25 / (1 - 0.75**2) ** 0.5},
    )
    optimizer = torch.optim.Adam([var], **settings)
    optimizer.state[var] = {"step": torch.tensor(1.0), "exp_avg": m, "exp_avg_sq": v}
    optimizer.step()
    return var, m, v


def shard(logits, target, maxima):
    shifted, is_own = logits - maxima[:, None], (target >= 32) & (target < 64)
    places = (target - 32) * is_own
    picked, powers = shifted[range(3), places] * is_own, shifted.exp().float()
    return picked.float(), powers.sum(1), powers, places, int32(~is_own)


for how in ("none", "mean", "sum"):
    labels = np.int32([[2, 0, -1, 1], [3, -1, 0, 0], [1, 2, 3, -1]])
    flags = int32([[1, 0, 1, 0], [0, 0, 0, 1], [0, 1, 1, 1]])
    case(
        "MultilabelMarginLoss",
        [X[0], labels],
        lambda x, y, how=how, flags=flags: [
            F.multilabel_margin_loss(x, y.long(), reduction=how),
            flags,
        ],
        reduction=how,
    )
    case(
        "SoftMarginLossGrad",
        [X, np.sign(Y), Z if how == "none" else ONE],
        lambda x, y, dy, how=how: torch.autograd.functional.vjp(
            lambda x: F.soft_margin_loss(x, y, reduction=how), x, dy.squeeze()
        )[1],
        reduction=how,
    )
case("KLDivV2", [X, POSITIVE], lambda x, y: F.kl_div(x, y, reduction="none").mean())
for how in ("none", "sum", "batchmean"):
    case(
        "KLDivV2",
        [X, UNIT],
        lambda x, y, how=how: F.kl_div(x, y, reduction=how, log_target=True),
        reduction=how,
        log_target=True,
    )
case(
    "SmoothL1Loss", [X, Y], lambda x, y: F.smooth_l1_loss(x, y, reduction="none", beta=2), sigma=2.0
)
case(
    "SmoothL1LossGrad",
    [X, Y, Z],
    lambda x, y, dy: gradient(lambda x: F.smooth_l1_loss(x, y, reduction="none", beta=2))(dy, x),
    sigma=2.0,
)
case(
    "CrossEntropySumExpAndIndexLogit",
    [draw(3, 32), ints(40, 3, 63), POSITIVE[0, 0, :3]],
    shard,
    FLOAT,
    vocab_start_index=32,
    vocab_end_index=64,
)
case("GroupedBiasAddGrad", [X], lambda dy: dy.sum(1))
for kind, groups in enumerate([ints(1, 3), ints(1, 2)]):
    case(
        "GroupedBiasAddGrad",
        [X[0], groups],
        lambda dy, _: torch.stack([dy[0], dy[1:].sum(0)]),
        group_idx_type=kind,
    )
_settings = np.array([[0.5**2], [0.75**2], [0.5], [0.5], [0.75], [0.25]])
case("ApplyAdam", [X, Y, POSITIVE, *_settings, Z], adam, also=(1, 2))


def int8(y):
    return y.round().clamp(-128, 127).to(torch.int8)


def by_rows(y):
    scale = y.abs().amax(-1) / 127
    return [int8(y / scale[..., None]), scale.float()]


def swiglu(x, weight=None):
    gate, value = x.chunk(2, -1)
    return F.silu(gate) * value * (1 if weight is None else weight.reshape(-1, 1))


def float8_blocks(y, scales):
    codes = (y.unflatten(1, (scales.shape[1], -1)) / scales[..., None]).flatten(1)
    return codes.numpy().astype(ml_dtypes.float8_e4m3fn)


def swiglu_in_blocks(x):
    scales = swiglu(x).abs().unflatten(1, (2, 128)).amax(2) / 448
    return float8_blocks(swiglu(x), scales), scales.float(), None


def swiglu_in_mx(x):
    scales = (swiglu(x).abs().unflatten(1, (8, 32)).amax(2) / 448).log2().ceil().exp2()
    powers = scales.reshape(2, 4, 2).numpy().astype(ml_dtypes.float8_e8m0fnu)
    return float8_blocks(swiglu(x), scales), powers, None


def twice_quantized(x1, x2, gamma, beta, _, scales1, scales2):
    y = F.layer_norm(x1 + x2, (4,), gamma, beta, 0.25)
    (y1, of_y1), (y2, of_y2) = by_rows(y * scales1), by_rows(y * scales2)
    return y1, y2, x1 + x2, of_y1, of_y2


WIDE, BYTES = draw(2, 512), np.uint8([0b00000101, 0b11110000])
case("GeluQuant", [X, GAMMA], lambda x, by: by_rows(F.gelu(x) * by))
case(
    "GeluQuant",
    [X, 9 * GAMMA, BETA],
    lambda x, by, shift: [int8(tanh_gelu(x) * by + shift), None],
    approximate="tanh",
    quant_mode="static",
)
case("SwigluGroupQuant", [WIDE], swiglu_in_blocks, HALF)
case("SwigluGroupQuant", [WIDE], swiglu_in_mx, HALF, quant_mode=1, round_scale=True)
case(
    "AddLayerNormQuant",
    [X, Y, GAMMA, BETA, None, ROW, Y[0, 0]],
    twice_quantized,
    HALF,
    epsilon=0.25,
    additional_output=True,
)
case(
    "AddLayerNormQuant",
    [X, Y, GAMMA, BETA, None, 9 * ROW],
    lambda x1, x2, *xs: [int8(F.layer_norm(x1 + x2, (4,), *xs[:2]) * xs[3]), *[None] * 4],
    quant_mode="static",
    div_mode=False,
)
case(
    "RmsNormDynamicQuant",
    [X, GAMMA, ROW, BETA],
    lambda x, gamma, by, beta: by_rows((F.rms_norm(x, (4,), gamma, 0.25) + beta) * by),
    HALF,
    epsilon=0.25,
)
case(
    "GroupNormSiluQuant",
    [IMAGE, GAMMA, BETA, np.float32([0.125])],
    lambda *xs: [int8(8 * F.silu(group_norm(*xs[:3])[0])), *group_norm(*xs[:3])[1:]],
    HALF,
    num_groups=2,
    eps=0.25,
)
case(  # bit 46, an offset of 3 from bit 37, and the bits of 0.75
    "TransQuantParamV2",
    [ONE, np.array([[3.0]])],
    lambda *_: [np.uint64([[1 << 46 | 3 << 37 | 0x3F400000]])],
    FLOAT,
)
case(
    "AscendAntiQuant",
    [np.int8(INTS)],
    lambda x: (x + 2.0).half() / 4,
    scale=0.5,
    offset=2.0,
    dtype=1,
    sqrt_mode=True,
)
case("SignBitsPack", [X.ravel()], lambda x: [np.packbits(x < 0)[:, None]], size=3)
case(
    "SignBitsUnpack",
    [BYTES],
    lambda _: torch.tensor([[1, -1, 1, -1, -1, -1, -1, -1], [-1, -1, -1, -1, 1, 1, 1, 1]]).half(),
    size=2,
    dtype=1,
)


def gate(x, bias):
    experts = (x.sigmoid() + bias).topk(2)[1]
    return 3 * F.normalize(x.sigmoid().gather(1, experts), 1), int32(experts), x.sigmoid().float()


def route(x, ids, scale, _=None, __=None, weights=None):
    order = ids.flatten().argsort(stable=True)
    rows = by_rows(x[order // 2]) if scale is None else [x[order // 2], scale[order // 2].float()]
    moved = [] if weights is None else [weights.reshape(-1, 1)[order].float()]
    return rows[0], int32(order.argsort()), ids.flatten().bincount(minlength=4), rows[1], *moved


CHOSEN, SHARES = np.int32([[2, 0], [1, 2], [0, 1]]), np.float32(UNIT[0, :, :2])
COUNTED = {"expert_num": 4, "expert_tokens_num_type": 1, "expert_tokens_num_flag": True}
case(
    "MoeGatingTopK",
    [X[0], UNIT[0, 0]],
    gate,
    k=2,
    norm_type=1,
    out_flag=True,
    routed_scaling_factor=3.0,
)
case("MoeInitRoutingV3", [X[0], CHOSEN, SHARES[:, 0]], route, active_expert_range=[0, 4], **COUNTED)
case(
    "MoeInitRoutingV4",
    [X[0], CHOSEN, None, None, None, SHARES],
    route,
    quant_mode=1,
    active_expert_range=[0, 4],
    **COUNTED,
)
case(  # two senders have a row for each of two experts
    "MoeReRouting",
    [X[0].T, np.int64([[1, 1], [1, 1]]), np.float32(ROW)],
    lambda x, sizes, by: [
        x[[0, 2, 1, 3]],
        by[[0, 2, 1, 3]].float(),
        int32([0, 2, 1, 3]),
        sizes.sum(0),
    ],
    HALF,
)
case("SwigluGroup", [X[0], SHARES[:, 0]], swiglu)
case(
    "SwigluGroupGrad",
    [Y[0, :, :2], X[0]],
    lambda dy, x: [pulled_back(lambda d: swiglu(x + d), x.shape, dy), None],
)
case(
    "SwigluGroupGrad",
    [Y[0, :, :2], X[0], SHARES[:, :1], Z[0, :, :2]],
    lambda dy, x, by, y: [
        pulled_back(lambda d: swiglu(x + d, by), x.shape, dy),
        (dy * y).sum(1, True).float(),
    ],
)


def turned(x, cos, sin):
    """The pairs from element 2 on."""
    part = x[..., 2:]
    others = torch.stack([-part[..., 1::2], part[..., ::2]], -1).flatten(-2)
    return torch.cat([x[..., :2], part * cos + others * sin], -1)


def latent_cache(kv, gamma, cos, sin, slots, *caches):
    even, odd = kv[..., 6::2], kv[..., 7::2]
    key = torch.cat([even, odd], -1) * cos + torch.cat([-odd, even], -1) * sin
    rows = key, F.rms_norm(kv[..., :6], (6,), gamma, 0.25)
    return *(paged(*each, slots) for each in zip(caches, rows, strict=True)), *rows


def paged(cache, rows, slots):
    return (
        cache.flatten(0, 1)
        .index_copy(0, slots, rows.reshape(-1, *cache.shape[2:]))
        .view(cache.shape)
    )


def compressed(cache, x, slots):
    """The last 64 elements as they are, the others in FP8, and the exponent of their scale."""
    cache, exponent = cache.numpy(), (x[0, :64].abs().max() / 448).log2().ceil().item()
    parts = x[0, 64:].bfloat16(), (x[0, :64] / 2**exponent).to(torch.float8_e4m3fn)
    cache[0, 1, 0, :193] = [*torch.cat([each.view(torch.uint8) for each in parts]), 127 + exponent]
    return [cache]


def lora(y, x, b, indices, a):
    low = torch.einsum("brh,bh->br", a[indices, 1], x)
    return y + F.pad(torch.einsum("bnr,br->bn", b[indices, 1], low), (16, 0)) / 4


def lstm(x, w, b, _, h, c):
    """The states come from PyTorch's cell, whose gates are in the order i, f, j, o."""
    w, b = (each.unflatten(-1, (4, 2))[..., [0, 2, 1, 3], :].flatten(-2) for each in (w, b))
    b[2:4] += 0.5
    steps, h, c = [], h[0], c[0]
    for each in x:
        i, f, j, o = (torch.cat([each, h], 1) @ w + b).chunk(4, 1)
        h, c = torch.lstm_cell(each, (h, c), w[:4].T, w[4:].T, b, 0 * b)
        steps.append(
            torch.stack([h, h, c, i.sigmoid(), j.tanh(), f.sigmoid(), o.sigmoid(), c.tanh()])
        )
    return torch.stack(steps, 1).unbind()


ANGLES, SLOTS = [draw(2, 4, 1, 4), draw(2, 4, 1, 4)], np.int64([4, 1])
ROTARY = {"rotary_mode": 1, "partial_slice": [2, 6]}
case("InplacePartialRotaryMul", [IMAGE, *ANGLES], turned, **ROTARY)
case(
    "InplacePartialRotaryMulGrad",
    [IMAGE, *ANGLES],
    lambda dy, *by: gradient(lambda x: turned(x, *by))(dy, dy),
    **ROTARY,
)
case(
    "MaskedSoftmaxWithRelPosBias",
    [IMAGE, IMAGE[:, 0], IMAGE[1]],
    lambda x, mask, bias: (x / 2 + mask[:, None] + bias).softmax(-1),
    scale_value=0.5,
)
case(
    "ScatterPaKvCache",
    [X, draw(2, 3, 3, 4), SLOTS, Y, draw(2, 3, 3, 4)],
    lambda key, keys, slots, value, values: [paged(keys, key, slots), paged(values, value, slots)],
)


def paged_by_head(key, value, keys, values, slots, scale, scales):
    pairs = (keys, key), (values, value), (scales, scale)
    *codes, scales = (paged(x.transpose(1, 2).contiguous(), y, slots) for x, y in pairs)
    codes = [x.transpose(1, 2).numpy().astype(ml_dtypes.float8_e5m2) for x in codes]
    return [*codes, scales.transpose(1, 2)]


case(
    "ScatterPaKvCacheWithKScale",
    [
        *(x.astype(ml_dtypes.float8_e5m2) for x in (X, Y, draw(2, 3, 3, 4), draw(2, 3, 3, 4))),
        SLOTS,
        draw(2, 3),
        draw(2, 3, 3, 1),
    ],
    paged_by_head,
    FLOAT,
)
case(
    "KvRmsNormRopeCache",
    [
        draw(1, 1, 2, 10),
        draw(6),
        draw(1, 1, 2, 4),
        draw(1, 1, 2, 4),
        SLOTS,
        draw(2, 16, 1, 4),
        draw(2, 16, 1, 6),
    ],
    latent_cache,
    HALF,
    **{"epsilon": 0.25, "cache_mode": "PA", "is_output_kv": True},
)
case(
    "KvCompressEpilog",
    [np.full((1, 2, 1, 200), 7, np.uint8), draw(1, 128).astype(ml_dtypes.bfloat16), ints(1)],
    compressed,
    HALF,
)
case(
    "AddLora",
    [draw(2, 32), draw(2, 16), draw(2, 2, 16, 16) / 4, ints(1, 0), draw(2, 2, 16, 16) / 4],
    lora,
    HALF,
    **{"layer_idx": 1, "scale": 0.25, "y_offset": 16},
)
case(
    "DynamicRNN",
    [X, draw(6, 8), draw(8), None, draw(1, 3, 2), draw(1, 3, 2)],
    lstm,
    forget_bias=0.5,
)


def each_array(function, inputs):
    return [
        each_array(function, each)
        if isinstance(each, list)
        else each
        if each is None
        else function(each)
        for each in inputs
    ]


def narrowed(inputs, dtype):
    return each_array(lambda x: x.astype(dtype) if x.dtype == np.float64 else x, inputs)


@pytest.mark.parametrize(
    ("name", "inputs", "oracle", "attributes", "dtype"), CASES, ids=[c[0] for c in CASES]
)
def test_form(name, inputs, oracle, attributes, dtype, acl):
    def widened(array):
        return torch.tensor(array.astype(np.float64) if "float" in array.dtype.name else array)

    inputs, tolerance = narrowed(inputs, dtype), 2e-5 if dtype is np.float32 else 2**-9
    expected = oracle(*each_array(widened, inputs))
    expected = [expected] if isinstance(expected, torch.Tensor) else expected
    for actual, wanted in zip(run_node(acl, name, *inputs, **attributes), expected, strict=True):
        if wanted is None:
            continue
        wanted = wanted.numpy() if isinstance(wanted, torch.Tensor) else wanted
        assert actual.shape == wanted.shape
        assert actual.dtype == (dtype if wanted.dtype == np.float64 else wanted.dtype)
        if wanted.dtype.kind in "iu":
            np.testing.assert_array_equal(actual, wanted)
        np.testing.assert_allclose(np.float64(actual), np.float64(wanted), tolerance, tolerance)


def mistakes(inputs, attributes):
    """The node, with one input or attribute changed."""
    changes = [
        lambda x: x.ravel()[:1].reshape(()) if x.size else x,
        lambda x: x[None],
        lambda x: x[..., :0] if x.ndim else x,
        lambda x: x[1:] if x.ndim else x,
        lambda x: x.astype(np.int32 if x.dtype.kind == "f" else np.float32),
    ]
    for at, each in enumerate(inputs):
        for change in changes if each is not None else ():
            yield [*inputs[:at], *each_array(change, [each]), *inputs[at + 1 :]], attributes
    for name, value in attributes.items():
        others = {int: [-2, 0, 2**40], list: [[], [0, -1]], str: ["?"]}.get(type(value), [])
        for other in others if name not in ("outputs", "layout") else ():
            yield inputs, attributes | {name: other}


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_a_mistake_is_no_fault_of_the_emulator(acl):
    random = np.random.default_rng(0)
    for name, inputs, _, attributes, dtype in {each[0]: each for each in CASES}.values():
        options = list(mistakes(narrowed(inputs, dtype), attributes))
        for at in random.permutation(len(options))[:3]:
            with contextlib.suppress(GraphError):
                run_node(acl, name, *options[at][0], **options[at][1])
            assert "emulator.internal" not in acl.rules, (name, options[at])


@pytest.mark.parametrize("conjugates", [False, True])
def test_a_complex_gradient_conjugates_only_if_asked(conjugates, acl):
    y, dy = np.complex64(X + 1j * Y), np.complex64(Z - 1j * X)
    (actual,) = run_node(acl, "SigmoidGrad", y, dy, complex_conj=conjugates)
    slope = y * (1 - y)
    np.testing.assert_allclose(actual, dy * (slope.conj() if conjugates else slope), 1e-5)


def test_routing_fp8_without_scales(acl, monkeypatch):
    monkeypatch.setitem(BY_NUMPY_NAME, "float8_e4m3fn", 36)
    x = X[0].astype(ml_dtypes.float8_e4m3fn)
    rows, *_ = run_node(acl, "MoeInitRoutingV3", x, CHOSEN, active_expert_range=[0, 4], **COUNTED)
    assert rows.tobytes() == x[CHOSEN.argsort(axis=None, kind="stable") // 2].tobytes()


def test_every_form_has_a_case():
    core = {"StatelessUniform", "QuantUpdateScatter", "IndexPutV2"}  # in tests/graph
    core |= {"DropOutV3", "SimThreadExponential"}
    assert {each[0] for each in CASES} == FORMS.keys() - core
