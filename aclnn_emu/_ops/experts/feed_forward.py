"""aclnnFFN: two products with an activation between them, with or without experts."""

import math
from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts import slots
from aclnn_emu._ops.experts.groups import COUNTS, ENDS, Groups, groups_of
from aclnn_emu._ops.experts.limits import ARGUMENTS, INT64, KERNEL
from aclnn_emu._ops.experts.operands import factor, require_by_column
from aclnn_emu._ops.experts.products import (
    ACTIVATIONS,
    Arrays,
    Factors,
    Product,
    plan_product,
    result_shape,
)
from aclnn_emu._ops.experts.schemes import PACKED, Scheme, dtypes_in, one_of
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo, op
from aclnn_emu._ops.quantization import casts

_GATED = {"geglu": "gelu", "swiglu": "silu", "reglu": "relu"}
_MOST_EXPERTS, _MOST_DEPTH = 256, 65535
_BLOCK_WIDTH = 256
_TWICE = "deqScale", "antiquantScale", "antiquantOffset"
_FACTORS = "bias1", "bias2", "scale", "offset", *(each + n for each in _TWICE for n in "12")


def _scheme(x: str, y: str, **twice: str) -> Scheme:
    return {"x": x, "y": y} | {name + n: dtypes for name, dtypes in twice.items() for n in "12"}


def _with_half(half: str, bias: str, deq_scale: str) -> list[Scheme]:
    expanding = {"antiquantScale": half, "antiquantOffset": half}
    quantized = _scheme("INT8", half, weight="INT8", bias="INT32 null", deqScale=deq_scale)
    return [
        _scheme(half, half, weight=half, bias=f"{bias} null"),
        _scheme(half, half, weight="INT8 INT4", bias=f"{bias} null", **expanding),
        quantized | {"scale": "FLOAT", "offset": "FLOAT"},
    ]


_SCHEMES = _with_half("FLOAT16", "FLOAT16", f"{PACKED} FLOAT") + _with_half("BF16", "FLOAT", "BF16")


def _layer(
    x: TensorInfo,
    weight: TensorInfo,
    bias: TensorInfo | None,
    scale: TensorInfo | None,
    antiquant_scale: TensorInfo | None,
    antiquant_offset: TensorInfo | None,
) -> Product:
    ARGUMENTS.rank(weight, 2, 3)
    require_by_column(scale, weight)
    if weight.dtype is DType.INT4:
        ARGUMENTS.multiple(f"the last size of {weight.name}", weight.shape[-1], 2)
    return plan_product(x, weight, Factors(bias, scale, None, antiquant_scale, antiquant_offset))


def _plan_layer(name: str, n: str) -> kit.Step:
    return kit.provide(name, kit.given(_layer, "x", *(e + n for e in ("weight", "bias", *_TWICE))))


def _groups(
    numbers: Array | Shape | None,
    is_cumulative: bool,
    rows: int,
    error: Callable[[str], kit.Failure] = kit.device_error,
) -> Groups:
    if numbers is None or not len(numbers):
        return [(0, slice(0, rows))]
    kind = ENDS if is_cumulative else COUNTS
    groups = groups_of(numbers, kind, rows, name="expertTokens", error=error)
    if (total := groups[-1][1].stop) != rows:
        raise error(f"expertTokens has {total} tokens in all, but x has {rows}")
    return groups


def _layers_fit(
    x: TensorInfo,
    weight1: TensorInfo,
    weight2: TensorInfo,
    numbers: TensorInfo | Shape | None,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    activation: str | None,
    is_cumulative: bool,
    y: TensorInfo,
) -> str:
    """Returns the activation's name, in lower case."""
    if activation is None:
        raise kit.missing("activation")
    name, names = activation.lower(), [*ACTIVATIONS, *_GATED]
    ARGUMENTS.require(name in names, f'activation is "{activation}"; allowed: {", ".join(names)}')
    count = ARGUMENTS.rank(numbers, 1)[0] if isinstance(numbers, TensorInfo) else len(numbers or ())
    ARGUMENTS.within("the length of expertTokens", count, 0, _MOST_EXPERTS)
    batch, hidden = (count,) * bool(count), result_shape(x, weight1)[-1]
    ARGUMENTS.shape(weight1, (*batch, *weight1.shape[-2:]))
    if name in _GATED:
        is_fit = not count and x.dtype is weight1.dtype is DType.FLOAT16
        ARGUMENTS.require(is_fit, f'"{name}" needs FLOAT16 operands and no experts')
        hidden = ARGUMENTS.divides("the number of gated parts", 2, hidden)
    ARGUMENTS.shape(weight2, (*batch, hidden, x.shape[-1]))
    ARGUMENTS.shape(scale, batch or (1,), (*batch, hidden))
    ARGUMENTS.shape(offset, batch or (1,))
    ARGUMENTS.rank(y, x.rank)
    if not isinstance(numbers, TensorInfo):
        _groups(numbers, is_cumulative, math.prod(x.shape[:-1]), kit.invalid)
    return name


def _mode_fits(
    x: TensorInfo,
    weight1: TensorInfo,
    weight2: TensorInfo,
    scale: TensorInfo | None,
    deqScale1: TensorInfo | None,
    antiquantScale1: TensorInfo | None,
    antiquantScale2: TensorInfo | None,
    activation: str,
    innerPrecise: int,
    y: TensorInfo,
    chip: kit.Chip,
) -> None:
    """As in aclnn_ffn.cpp."""
    ARGUMENTS.within("k", max(weight1.shape[-2], weight2.shape[-2]), 0, _MOST_DEPTH)
    if chip.has_split_cores:
        kit.require_plain_format(x, weight1, weight2, y)
    else:
        is_plain = x.rank == weight1.rank == 2 and weight1.dtype is DType.FLOAT16
        message = f"{chip.family} requires matrices of FLOAT16, no experts, and no gate"
        ARGUMENTS.require(is_plain and activation not in _GATED, message)
    if activation in _GATED or not chip.has_split_cores:
        ARGUMENTS.within("innerPrecise, in this mode,", innerPrecise, 1, 1)
    elif weight1.dtype is DType.BF16:
        ARGUMENTS.within("innerPrecise, for BF16,", innerPrecise, 0, 0)
    kit.require_same_rank(antiquantScale1, antiquantScale2)
    if antiquantScale1 and antiquantScale1.rank == weight1.rank:
        ARGUMENTS.dtype(weight1, [DType.INT4], "with scales for groups")
    if scale and deqScale1 and deqScale1.dtype is DType.FLOAT:
        ARGUMENTS.shape(scale, weight1.shape[:-2] or (1,))


def _kernel_takes(
    x: TensorInfo,
    weight1: TensorInfo,
    weight2: TensorInfo,
    innerPrecise: int,
    y: TensorInfo,
    chip: kit.Chip,
) -> None:
    """As in ffn_tiling.cpp. The result has the format of x, and no other is made from it."""
    kit.stop_if_empty(x)
    KERNEL.within("innerPrecise", innerPrecise, 0, 1)
    for one, other in ((weight1, weight2), (x, y)) if chip.has_split_cores else ():
        found = f"{other.name} has format {other.format_name}"
        message = f"{found}; it must be that of {one.name}, {one.format_name}"
        KERNEL.require(one.format == other.format, message)
    for each in () if chip.has_split_cores else (x, weight1, weight2, y):
        KERNEL.format(each, "ND", "FRACTAL_NZ")  # all that transdata.cpp turns into tiles
    KERNEL.shape(y, x.shape)


def _warn_of_wide_scales(launch: kit.Launch, name: str, scales: Array) -> None:
    """For BF16, ffn_quant.h scales all of a core's blocks of columns as it does the first."""
    most = _BLOCK_WIDTH * launch.machine.product.cube_cores
    if scales.shape[-1] > most and (scales != scales[..., :1]).any():
        found = f"{name} is BF16 and has more than {most} columns"
        launch.warn_of_product(f"{found}, so this product gives some of them the scales of others")


def _activated(values: Array, name: str) -> Array:
    if name not in _GATED:
        return ACTIVATIONS[name](values)
    left, right = np.split(values, 2, 1)
    return np.asarray(left * ACTIVATIONS[_GATED[name]](right))


def _factors(suffix: str) -> list[kit.Input]:
    return [factor(name + suffix, dtypes_in(_SCHEMES, name), name) for name in _FACTORS]


_WEIGHTS = dtypes_in(_SCHEMES, "weight1")


@op(
    "aclnnFFNV2",
    "aclnn_ffn_v2.h",
    kit.Input("x", {"*": dtypes_in(_SCHEMES, "x"), "310P": kit.dtypes("FLOAT16")}, promotes=False),
    kit.Weight("weight1", _WEIGHTS),
    kit.Weight("weight2", _WEIGHTS),
    kit.Ints("expertTokens", optional=True, alias="numbers"),
    *_factors(""),
    kit.Text("activation"),
    kit.Value("innerPrecise"),
    kit.Bool("tokensIndexFlag", alias="is_cumulative"),
    kit.Output("y", dtypes_in(_SCHEMES, "y"), const=True, any_shape=True),
    promotion=kit.in_float,
    checks=[
        one_of(_SCHEMES),
        kit.same_dtype("weight1", "weight2"),
        kit.same_dtype("deqScale1", "deqScale2"),
        _plan_layer("first", "1"),
        _plan_layer("second", "2"),
        kit.provide("activation", _layers_fit),
        _mode_fits,
        _kernel_takes,
    ],
    widens=False,
    products="310P A2",
)
def feed_forward(
    x: Array,
    weight1: kit.Matrices,
    weight2: kit.Matrices,
    numbers: Array | Shape | None,
    bias1: Arrays,
    bias2: Arrays,
    scale: Array | None,
    offset: Array | None,
    deqScale1: Arrays,
    deqScale2: Arrays,
    antiquantScale1: Arrays,
    antiquantScale2: Arrays,
    antiquantOffset1: Arrays,
    antiquantOffset2: Arrays,
    activation: str,
    innerPrecise: int,
    is_cumulative: bool,
    y: TensorInfo,
    first: Product,
    second: Product,
    launch: kit.Launch,
) -> Array:
    """Two products with an activation between them, by the weights of each row's expert."""
    if scale is not None and y.dtype is DType.BF16:
        _warn_of_wide_scales(launch, "deqScale1", np.asarray(deqScale1))
        _warn_of_wide_scales(launch, "deqScale2", np.asarray(deqScale2))
    x, results = slots.as_matrix(x), []
    inner = Factors(bias1, deqScale1, None, antiquantScale1, antiquantOffset1)
    outer = Factors(bias2, deqScale2, None, antiquantScale2, antiquantOffset2)
    is_narrow = innerPrecise and weight1.stored.dtype == np.float16
    for expert, rows in _groups(numbers, is_cumulative, len(x)):
        hidden = first.of_expert(x[rows], weight1, inner, expert, rows)
        hidden = _activated(kit.rounded(hidden, y.dtype if is_narrow else DType.FLOAT), activation)
        if scale is None:
            hidden = kit.rounded(hidden, y.dtype)
        else:
            shifted = casts.affine(hidden, first.of(scale, expert), first.of(offset, expert))
            hidden = casts.saturated(shifted, DType.INT8)
        results.append(second.of_expert(hidden, weight2, outer, expert, rows))
    return np.concatenate(results)


feed_forward.variant(
    "aclnnFFN", header="aclnn_ffn.h", fixed={"is_cumulative": False}, products="A2"
)
feed_forward.variant(
    "aclnnFFNV3",
    kit.Indices("expertTokensOptional", INT64, optional=True, alias="numbers"),
    *_factors("Optional"),
    header="aclnn_ffn_v3.h",
)
