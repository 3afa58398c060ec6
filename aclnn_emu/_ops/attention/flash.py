"""Attention for training and its gradient: the parameters of each version."""

from collections.abc import Iterable
from typing import Any

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.flash_checks import (
    FORWARD_CHECKS,
    GRADIENT_CHECKS,
    check_layout_is_named,
    check_merged_gradient,
    check_no_scales,
    check_out_dtype,
    check_softmax_layout,
)
from aclnn_emu._ops.attention.flash_scores import backward, forward
from aclnn_emu._ops.kit import Input, Output, Parameter, op

_FLOAT = kit.dtypes("FLOAT")
_WITH_8_BITS = kit.FLOATS | kit.dtypes("FLOAT8_E5M2 FLOAT8_E4M3FN HIFLOAT8")
_GAPS = "8-bit float inputs"


def _input(name: str, allowed: kit.DTypes = kit.FLOATS, alias: str = "") -> Input:
    return Input(name, allowed, promotes=False, alias=alias or name)


def _optional(name: str, allowed: kit.DTypes | None, alias: str) -> Input:
    return Input(name, allowed, optional=True, promotes=False, alias=alias)


def _output(name: str, allowed: kit.DTypes = kit.FLOATS, alias: str = "") -> Output:
    return Output(name, allowed, const=True, alias=alias or name)


def _optional_output(name: str, alias: str) -> Output:
    return Output(name, None, const=True, optional=True, alias=alias)


def _ints(name: str, alias: str) -> Parameter:
    return kit.Ints(name + "Optional", optional=True, alias=alias)


def _ropes(query: str, key: str) -> tuple[Input, Input]:
    return _optional(query, kit.FLOATS, "query_rope"), _optional(key, kit.FLOATS, "key_rope")


def _scales(*names: str) -> Iterable[Input]:
    return (_optional(f"dScale{name}Optional", None, f"scale_{name.lower()}") for name in names)


def _overlays(shift: str) -> tuple[Input, ...]:
    return (
        _optional(shift, kit.FLOATS, "shift"),
        _optional("dropMaskOptional", kit.dtypes("UINT8"), "drop_mask"),
        _optional("paddingMaskOptional", None, "padding_mask"),
        _optional("attenMaskOptional", kit.dtypes("BOOL UINT8"), "mask"),
    )


def _softmax_layout(name: str) -> Parameter:
    return kit.Text(name, "char *", alias="softmax_layout")


_SIZES = (
    _ints("prefix", "prefix"),
    _ints("actualSeqQLen", "query_ends"),
    _ints("actualSeqKvLen", "key_ends"),
    _ints("qStartIdx", "query_start"),
    _ints("kvStartIdx", "key_start"),
    kit.Real("scaleValue"),
    kit.Real("keepProb"),
    kit.Value("preTokens"),
    kit.Value("nextTokens"),
    kit.Value("headNum"),
    kit.Text("inputLayout", "char *"),
)
_MODES = kit.Value("innerPrecise"), kit.Value("sparseMode")
_PSE_TYPE, _OUT_DTYPE = kit.Value("pseType"), kit.Value("outDtype")
_KEY = kit.Value("seed"), kit.Value("offset")

# What a version without one of these features has in its place.
_WITHOUT: dict[str, dict[str, Any]] = {
    "lengths": {"query_ends": None, "key_ends": None, "layouts": None},
    "slopes": {"query_start": None, "key_start": None, "pseType": 1},
    "rope": {"query_rope": None, "key_rope": None, "dq_rope": None, "dk_rope": None},
    "sink": {"sink": None, "dsink": None},
    "order": {"softmax_layout": None},
}
_PACKED = {"layouts": ("TND",), "seed": 0, "offset": 0}
_MERGED = {"layouts": None, "rope_follows_value": True}
_UNSCALED = kit.given(check_no_scales, "batch", "scale_q", "scale_k", "scale_v")
_DY_UNSCALED = kit.given(check_no_scales, "batch", "scale_dy")
# Tokens that TND leaves out, and the bits after the last score, may hold anything.
_PARTLY_READ = "query key value query_rope key_rope shift drop_mask"


def _version(
    fullest: kit.Operator,
    name: str,
    features: str,
    parameters: Iterable[Parameter] = (),
    *more_checks: kit.Function,
) -> None:
    lacking = [_WITHOUT[each] for each in _WITHOUT if each not in features.split()]
    fixed = {alias: value for each in lacking for alias, value in each.items()}
    fullest.variant(
        "aclnnFlashAttention" + name,
        parameters=parameters,
        fixed=fixed,
        checks=[*fullest.options["checks"], *more_checks],
        max_workspace=False,
    )


_QUERY_ROPE, _KEY_ROPE = _ropes("queryRope", "keyRope")
_SINK = _optional("sinkOptional", _FLOAT, "sink")
_RESULTS = (
    _output("softmaxMaxOut", _FLOAT, "peaks"),
    _output("softmaxSumOut", _FLOAT, "sums"),
    _optional_output("softmaxOutOut", "softmax"),
    _output("attentionOutOut", alias="result"),
)
_forward = op(
    "aclnnFlashAttentionVarLenScoreV5",
    "aclnn_flash_attention_score.h",
    *(_input("query"), _QUERY_ROPE, _input("key"), _KEY_ROPE, _input("value")),
    *(*_overlays("realShiftOptional"), _SINK, *_SIZES, *_MODES, _PSE_TYPE),
    *(_softmax_layout("softmaxOutLayout"), *_RESULTS),
    checks=FORWARD_CHECKS,
    fixed=_PACKED | {"is_gradient": False},
    masks=_PARTLY_READ,
    widens=False,
    max_workspace=True,
    products=kit.SINCE_A2,
)(forward)
_version(_forward, "VarLenScoreV4", "lengths order")
_version(_forward, "VarLenScoreV3", "lengths slopes rope")
_version(_forward, "VarLenScoreV2", "lengths slopes")
_version(_forward, "VarLenScore", "lengths")
_version(_forward, "ScoreV3", "slopes sink")
_version(_forward, "ScoreV2", "slopes")
_version(_forward, "Score", "")
_forward.variant(
    "aclnnFlashAttentionScoreV4",
    parameters=(
        *(_input(name, _WITH_8_BITS) for name in ("query", "key", "value")),
        *(*_overlays("realShiftOptional"), *_ropes("queryRopeOptional", "keyRopeOptional")),
        *(*_scales("Q", "K", "V"), _SINK, *_SIZES, *_MODES, _OUT_DTYPE, _PSE_TYPE),
        *(_softmax_layout("softmaxOutLayout"), *_KEY, *_RESULTS),
    ),
    checks=[*FORWARD_CHECKS, check_out_dtype, _UNSCALED],
    fixed=_MERGED,
    max_workspace=False,
    products="950",
    gaps=_GAPS,
)

_SAVED = (
    *_overlays("pseShiftOptional"),
    _optional("softmaxMaxOptional", _FLOAT, "peaks"),
    _optional("softmaxSumOptional", _FLOAT, "sums"),
    _optional("softmaxInOptional", None, "softmax"),
    _input("attentionInOptional", alias="result"),
    _optional("sinkInOptional", _FLOAT, "sink"),
)
_DQ, _DK, _DV = map(_output, ("dqOut", "dkOut", "dvOut"))
_DQ_ROPE, _DK_ROPE = (_optional_output(f"d{each}RopeOut", f"d{each}_rope") for each in "qk")
_LAST = _optional_output("dpseOut", "dshift"), _optional_output("dsinkOut", "dsink")
_ORDER = _softmax_layout("softmaxInLayout")
_backward = op(
    "aclnnFlashAttentionUnpaddingScoreGradV5",
    "aclnn_flash_attention_score_grad.h",
    *(_input("query"), _QUERY_ROPE, _input("keyIn", alias="key")),
    *(_optional("keyInRope", kit.FLOATS, "key_rope"), _input("value"), _input("dy")),
    *(*_SAVED, *_SIZES, *_MODES, _PSE_TYPE, _ORDER, _DQ, _DQ_ROPE, _DK, _DK_ROPE, _DV, *_LAST),
    checks=GRADIENT_CHECKS,
    fixed=_PACKED | {"is_gradient": True, "rope_follows_value": False},
    masks=_PARTLY_READ + " dy peaks sums result",
    widens=False,
    max_workspace=True,
    products=kit.SINCE_A2,
)(backward)
_ORDER_LAST = *(each for each in _backward.declared if each is not _ORDER), _ORDER
_version(
    _backward,
    "UnpaddingScoreGradV4",
    "lengths order",
    _ORDER_LAST,
    check_layout_is_named,
    check_softmax_layout,
)
_version(_backward, "UnpaddingScoreGradV3", "lengths slopes rope")
_version(_backward, "UnpaddingScoreGradV2", "lengths slopes")
_version(_backward, "UnpaddingScoreGrad", "lengths")
_version(_backward, "ScoreGradV3", "slopes sink")
_version(_backward, "ScoreGradV2", "slopes")
_version(_backward, "ScoreGrad", "")
_backward.variant(
    "aclnnFlashAttentionScoreGradV4",
    parameters=(
        *(_input("query", _WITH_8_BITS), _input("keyIn", _WITH_8_BITS, "key")),
        *(_input("value", _WITH_8_BITS), _input("dy", _WITH_8_BITS), *_SAVED),
        *(*_ropes("queryRopeOptional", "keyRopeOptional"), *_scales("Q", "K", "V", "Dy", "O")),
        *(*_SIZES, _ORDER, *_MODES, _PSE_TYPE, *_KEY, _OUT_DTYPE),
        *(_DQ, _DK, _DV, _DQ_ROPE, _DK_ROPE, *_LAST),
    ),
    checks=[*GRADIENT_CHECKS, check_softmax_layout, check_merged_gradient, _UNSCALED, _DY_UNSCALED],
    fixed=_MERGED,
    max_workspace=False,
    products="950",
    gaps=_GAPS,
)
