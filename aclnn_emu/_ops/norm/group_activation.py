"""Group normalisation followed by Swish, and its gradients."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.norm.checks import Wanted, require_float_or_like
from aclnn_emu._ops.norm.group import (
    group_gradients,
    normalized_groups,
    omits_statistics,
    skips_lone_elements,
)

_RANKS = range(2, 9)
_MOST_IN_GROUP = 4000  # channels, in the gradient
_GROUPS = kit.Value("numGroups", alias="group")
_FORMAT = kit.Text("dataFormatOptional", "char *", alias="data_format")
_SCALE = kit.Real("swishScale")


def _channels(x: TensorInfo) -> Shape:
    return x.shape[1:2]


def _groups(x: TensorInfo, group: int) -> Shape:
    if group <= 0 or x.shape[1] % group:
        raise invalid(f"the number of groups is {group}; it must divide the channels, {x.shape[1]}")
    return x.shape[0], group


def _silu_operands(
    x: TensorInfo,
    gamma: TensorInfo | None,
    beta: TensorInfo | None,
    meanOut: TensorInfo,
    eps: float,
    chip: kit.Chip,
) -> None:
    like = (gamma or beta or x) if chip.has_register_kernels else x
    if chip.has_register_kernels and like.dtype is x.dtype:  # only the last copy compares them
        kit.require_result_dtype(meanOut, x.dtype)
    else:
        kit.require_same_dtype(like, meanOut)
    if not eps > 0:
        raise invalid(f"eps is {eps}; it must be positive")
    if not (chip.has_register_kernels or all(x.shape[:2])):
        raise invalid(f"{x.name} is {x}; on {chip.family} it needs a sample and a channel")
    given = gamma or beta
    if given and not (gamma and beta) and x.size and not chip.has_register_kernels:
        kit.require_result_dtype(given, x.dtype)  # the other is made like x; the tiling pairs them


_DTYPES = (
    kit.same_dtype("x", "out"),
    kit.same_dtype("gamma", "beta"),
    kit.same_dtype("meanOut", "rstdOut"),
    kit.given(require_float_or_like, "x", "gamma", "beta"),
)
_KERNEL = kit.provide("infers", omits_statistics), kit.provide("skips_lone", skips_lone_elements)


@op(
    "aclnnGroupNormSiluV2",
    "aclnn_group_norm_silu.h",
    Input("self", kit.FLOATS, ranks=_RANKS, alias="x"),
    Input("gamma", kit.FLOATS, shape=_channels, optional=True, promotes=False),
    Input("beta", kit.FLOATS, shape=_channels, optional=True, promotes=False),
    kit.Value("group"),
    kit.Real("eps"),
    kit.Bool("activateSilu", alias="activates"),
    Output("out", kit.FLOATS, shape="x"),
    Output("meanOut", kit.FLOATS, shape=_groups),
    Output("rstdOut", kit.FLOATS, shape=_groups),
    fixed={"swishScale": 1},
    checks=[*_DTYPES, _silu_operands, kit.keeps_format("x", "out"), *_KERNEL],
    products=kit.SINCE_A2_AND_310P,
    may_alias="x",
)
def group_norm_silu(
    x: Array,
    gamma: Array | None,
    beta: Array | None,
    group: int,
    eps: float,
    activates: bool,
    swishScale: float,
    infers: bool,
    skips_lone: bool,
    chip: kit.Chip,
) -> tuple[Array | None, ...]:
    """aclnnGroupNorm, then SiLU."""
    y, mean, rstd = normalized_groups(x, gamma, beta, group, eps, skips_lone)
    if chip.has_register_kernels and not x.size:  # both NaN: group_norm_silu_regbase_base.h
        mean = rstd
    y = curves.swish(y, swishScale) if activates and y is not None else y
    return (y, None, None) if infers else (y, mean, rstd)


group_norm_silu.variant("aclnnGroupNormSilu", fixed={"activates": True})


def _channels_come_second(data_format: str | None, planning: kit.Planning) -> None:
    if data_format not in (None, "NCHW"):
        message = f'dataFormatOptional is "{data_format}", but the channels are always axis 1'
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _swish_tiling(
    x: TensorInfo,
    gamma: TensorInfo,
    beta: TensorInfo,
    group: int,
    out: TensorInfo,
    meanOut: TensorInfo,
    rstdOut: TensorInfo,
) -> None:
    """group_norm_swish_tiling.cpp does not look at the outputs, so they only need the room."""
    kit.stop_if_all_empty(x, out, meanOut, rstdOut)
    if x.rank < 2:
        raise invalid(f"x is {x}; it needs at least 2 dimensions")
    for each in (gamma, beta):
        kit.require_shape(each, _channels(x))
    for each, shape in ((out, x.shape), (meanOut, _groups(x, group)), (rstdOut, _groups(x, group))):
        kit.require_room(each, shape)


group_norm_silu.variant(
    "aclnnGroupNormSwish",
    header="aclnn_group_norm_swish.h",
    parameters=[
        Input("x", kit.FLOATS),
        *(Input(name, kit.FLOATS, promotes=False) for name in ("gamma", "beta")),
        _GROUPS,
        _FORMAT,
        kit.Real("eps"),
        kit.Bool("activateSwish", alias="activates"),
        _SCALE,
        Output("yOut", kit.FLOATS, alias="out", const=True, spare=True),
        *(Output(name, kit.FLOATS, const=True, spare=True) for name in ("meanOut", "rstdOut")),
    ],
    checks=[
        *_DTYPES,
        kit.same_dtype("gamma", "meanOut"),
        *kit.in_tiling(_swish_tiling),
        _channels_come_second,
    ],
    fixed={"infers": False, "skips_lone": True},  # on the 950 too: group_norm_swish_hw1_b32.h
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    summary="aclnnGroupNorm, then aclnnSwish.",
)


def _wanted(
    x: TensorInfo,
    group: int,
    dgammaIsRequire: bool,
    dbetaIsRequire: bool,
    dxOut: TensorInfo,
    dgammaOut: TensorInfo,
    dbetaOut: TensorInfo,
) -> Wanted:
    """group_norm_swish_grad_tiling.cpp does not look at the outputs, so they only need the room."""
    if 0 < _MOST_IN_GROUP * group < x.shape[1]:
        raise invalid(f"x is {x}; each of {group} groups has at most {_MOST_IN_GROUP} channels")
    kit.require_room(dxOut, x.shape)
    sums = dgammaOut if dgammaIsRequire else None, dbetaOut if dbetaIsRequire else None
    for each in filter(None, sums):
        kit.require_room(each, _channels(x))
    return Wanted(dxOut, *sums)


def _room_to_clear(
    x: TensorInfo, dgammaOut: TensorInfo, dbetaOut: TensorInfo, planning: kit.Planning
) -> None:
    """FLOAT sums are added up in the outputs, which start as zeros: group_norm_swish_grad.h."""
    for each in (dgammaOut, dbetaOut):
        if each.dtype is kit.DType.FLOAT and each.size < x.shape[1]:
            message = f"{each.name} is {each}; wanted or not, a card writes {x.shape[1]} elements"
            planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


@op(
    "aclnnGroupNormSwishGrad",
    "",
    Input("dy", kit.FLOATS, shape="x"),
    *(Input(name, kit.FLOATS, shape=_groups) for name in ("mean", "rstd")),
    Input("x", kit.FLOATS, ranks=_RANKS),
    *(Input(name, kit.FLOATS, shape=_channels) for name in ("gamma", "beta")),
    _GROUPS,
    _FORMAT,
    _SCALE,
    kit.Bool("dgammaIsRequire"),
    kit.Bool("dbetaIsRequire"),
    *(
        Output(name, kit.FLOATS, const=True, spare=True)
        for name in ("dxOut", "dgammaOut", "dbetaOut")
    ),
    checks=[
        kit.same_dtype(
            "dy", "mean", "rstd", "x", "gamma", "beta", "dxOut", "dgammaOut", "dbetaOut"
        ),
        kit.done_if_all_empty("dxOut", "dgammaOut", "dbetaOut"),
        *kit.in_tiling(kit.not_empty("x"), kit.provide("wanted", _wanted)),
        _room_to_clear,
        _channels_come_second,
    ],
    products=kit.SINCE_A2,
    may_alias=True,
)
def group_norm_swish_grad(
    dy: Array,
    mean: Array,
    rstd: Array,
    x: Array,
    gamma: Array,
    beta: Array,
    group: int,
    swishScale: float,
    wanted: Wanted,
    dgammaOut: TensorInfo,
    dbetaOut: TensorInfo,
) -> tuple[Array | None, ...]:
    """The gradients of aclnnGroupNormSwish."""
    samples, channels = x.shape[:2]
    standardized = (x.reshape(samples, group, -1) - mean[..., np.newaxis]) * rstd[..., np.newaxis]
    y = standardized.reshape(samples, channels, -1) * gamma[:, np.newaxis] + beta[:, np.newaxis]
    grad = dy.reshape(y.shape) * curves.swish_slope(y, swishScale)
    grad = grad.reshape(samples, group, channels // group, -1)
    of_input, *sums = group_gradients(grad, x, mean, rstd, gamma, wanted)
    for at, out in enumerate((dgammaOut, dbetaOut)):
        if sums[at] is None and out.dtype is kit.DType.FLOAT:  # see _room_to_clear
            sums[at] = np.zeros(min(out.size, channels), x.dtype)
    return of_input, *sums
