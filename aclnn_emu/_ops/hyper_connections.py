"""Hyper-connections: a token has n residual streams, mixed before a layer and after it."""

import numpy as np

from aclnn_emu._ops import cube, kit
from aclnn_emu._ops.activation.curves import sigmoid
from aclnn_emu._ops.experts.limits import ARGUMENTS, FLOAT, KERNEL
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.microscaling.declaring import HALVES

_X = Input("x", HALVES, ranks=[3, 4])
_STREAMS = 4, 6, 8


def _by_token(x: TensorInfo) -> Shape:
    return (*x.shape[:-2], x.shape[-1])


def _by_stream(x: TensorInfo) -> Shape:
    return x.shape[:-1]


def _by_pair(x: TensorInfo) -> Shape:
    return (*x.shape[:-1], x.shape[-2])


def _parameters_fit(
    x: TensorInfo,
    phi: TensorInfo,
    alpha: TensorInfo,
    bias: TensorInfo,
    hRes: TensorInfo | None,
    invRms: TensorInfo | None,
    hMix: TensorInfo | None,
    hPre: TensorInfo | None,
) -> None:
    *tokens, n, width = x.shape
    ARGUMENTS.shape(alpha, (3,), (2,))
    if alpha.size == 3 and not hRes:
        raise kit.missing("hRes")
    ARGUMENTS.shape(hRes if alpha.size == 3 else None, _by_pair(x))
    is_given = {bool(each) for each in (invRms, hMix, hPre)}
    ARGUMENTS.require(
        len(is_given) == 1, "invRmsOptional, hMixOptional and hPreOptional go together"
    )
    ARGUMENTS.require(
        n in _STREAMS and not width % 16,
        f"x is {x}; allowed: 4, 6 or 8 streams of a multiple of 16",
    )
    mixes = 2 * n + n * n * (alpha.size == 3)
    ARGUMENTS.shape(phi, (mixes, n * width))
    ARGUMENTS.shape(bias, (mixes,))
    ARGUMENTS.shape(hMix, (*tokens, mixes))
    KERNEL.within("the width of a stream", width, 16, 16384)


def _unit(opImplMode: int, chip: kit.Chip) -> cube.Cube:
    return cube.plan_cube(chip, cube.CubeMath.USE_HF32 * opImplMode, kit.DType.FLOAT)


def _kept(name: str, shape: kit.Function | None = None) -> Output:
    return Output(f"{name}Optional", FLOAT, optional=True, alias=name, shape=shape)


@op(
    "aclnnMhcPreV2",
    "",
    _X,
    *(Input(name, FLOAT) for name in ("phi", "alpha", "bias")),
    Input("gammaOptional", FLOAT, optional=True, alias="gamma", shape=lambda x: x.shape[-2:]),
    kit.Real("normEps"),
    kit.Real("hcEps"),
    kit.Value("opImplMode", choices=[0, 1]),
    Output("hIn", HALVES, shape=_by_token),
    Output("hPost", FLOAT, shape=_by_stream),
    Output("hRes", FLOAT, optional=True),
    _kept("invRms", lambda x: x.shape[:-2]),
    _kept("hMix"),
    _kept("hPre", _by_stream),
    checks=[
        kit.not_empty("x"),
        kit.same_dtype("x", "hIn"),
        kit.plain_format("x", "phi", "alpha", "bias", "gamma"),
        kit.plain_format("hIn", "hPost", "hRes", "invRms", "hMix", "hPre"),
        _parameters_fit,
        kit.provide("unit", _unit),
    ],
    products="950",
)
def mix_before(
    x: Array,
    phi: Array,
    alpha: Array,
    bias: Array,
    gamma: Array | None,
    normEps: float,
    hcEps: float,
    unit: cube.Cube,
    launch: kit.Launch,
) -> tuple[Array | None, ...]:
    """A layer's input as a weighted sum of the streams, and the weights for after the layer."""
    *tokens, n, _ = x.shape
    inverse = (np.square(x).mean((-2, -1)) + normEps) ** -0.5
    flat = (x if gamma is None else x * gamma).reshape(*tokens, -1)
    mixed = unit.load(launch, "x", flat) @ unit.load(launch, "phi", phi).T
    factors = alpha.repeat([n, n, n * n][: alpha.size])
    before, after, pairs = np.split(mixed * inverse[..., None] * factors + bias, [n, 2 * n], -1)
    before, after = sigmoid(before) + hcEps, 2 * sigmoid(after) + (0 if pairs.size else hcEps)
    layer_input = (before[..., None] * x).sum(-2)
    return (
        layer_input,
        after,
        pairs.reshape(*tokens, n, n) if pairs.size else None,
        inverse,
        mixed,
        before,
    )


mix_before.variant("aclnnMhcPre", header="aclnn_mhc_pre.h", fixed={"opImplMode": 0})


def _needs_mixing(status: kit.Status) -> kit.Function:
    def check(hRes: TensorInfo | None, chip: kit.Chip) -> None:
        if not (hRes or chip.has_register_kernels):
            raise kit.Failure(status, f"hRes is null, but {chip.family} needs it")

    return check


def _streams_fit(x: TensorInfo, chip: kit.Chip) -> None:
    if x.size and not chip.has_register_kernels:
        ARGUMENTS.within("the number of streams", x.shape[-2], 4, 4)
        ARGUMENTS.within("the width of a stream", x.shape[-1], 128, 99968)
        ARGUMENTS.multiple("the width of a stream", x.shape[-1], 128)


def _gradients_fit(x: TensorInfo, hRes: TensorInfo | None, gradHRes: TensorInfo) -> None:
    ARGUMENTS.require(x.shape[-2] in _STREAMS, f"x is {x}; allowed: 4, 6 or 8 streams")
    kit.require_result_format(hRes or x, gradHRes)


_MIXED = (
    _X,
    Input("hRes", FLOAT, optional=True, shape=_by_pair),
    Input("hOut", HALVES, shape=_by_token),
    Input("hPost", FLOAT, shape=_by_stream),
)
_PLAIN = kit.plain_format("x", "hRes", "hOut", "hPost")


@op(
    "aclnnMhcPost",
    "",
    *_MIXED,
    Output("out", HALVES, shape="x"),
    checks=[
        _needs_mixing(kit.Status.RUNTIME_ERROR),
        _PLAIN,
        kit.plain_format("out"),
        kit.same_dtype("x", "hOut", "out"),
        *kit.in_kernel(_streams_fit),
        kit.keeps_format("x", "out"),
    ],
    products=kit.SINCE_A2,
)
def mix_after(x: Array, hRes: Array | None, hOut: Array, hPost: Array) -> Array:
    """The streams, mixed by hRes, plus each one's share of the layer's output."""
    mixed: Array = x if hRes is None else hRes.mT @ x
    return np.asarray(mixed + hPost[..., None] * hOut[..., None, :])


@op(
    "aclnnMhcPostBackward",
    "",
    Input("gradOutput", HALVES, shape="x"),
    *_MIXED,
    Output("gradX", HALVES, shape="x"),
    Output("gradHRes", FLOAT, shape=_by_pair),
    Output("gradHOut", HALVES, shape=_by_token),
    Output("gradHPost", FLOAT, shape=_by_stream),
    checks=[
        _needs_mixing(kit.Status.PARAM_NULLPTR),
        _PLAIN,
        kit.plain_format("gradOutput"),
        kit.not_empty("x"),
        kit.same_dtype("x", "gradOutput", "hOut", "gradX", "gradHOut"),
        _streams_fit,
        _gradients_fit,
        kit.keeps_format("x", "gradX"),
        kit.keeps_format("hOut", "gradHOut"),
        kit.keeps_format("hPost", "gradHPost"),
    ],
    products=kit.SINCE_A2,
)
def mix_after_backward(
    gradOutput: Array, x: Array, hRes: Array | None, hOut: Array, hPost: Array
) -> tuple[Array, ...]:
    """The gradients of aclnnMhcPost."""
    return (
        gradOutput if hRes is None else hRes @ gradOutput,
        x @ gradOutput.mT,
        (gradOutput * hPost[..., None]).sum(-2),
        np.vecdot(gradOutput, hOut[..., None, :]),
    )
