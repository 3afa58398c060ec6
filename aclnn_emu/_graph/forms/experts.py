"""Mixtures of experts: choosing them, sorting rows by them, and their activation."""

import math
from typing import Any

from aclnn_emu._base.dtypes import DType
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import form
from aclnn_emu._graph.values import Value
from aclnn_emu._ops.experts.encodings import ENCODINGS
from aclnn_emu._ops.microscaling.scales import FLOAT4, FLOAT8

_PAIRS = 2  # an expert_tokens_num_type


def _gate(g: Lowering, x: Value, *rest: Any) -> Any:
    shape = (x.shape[0], rest[3])
    outputs = [(shape, x.dtype), (shape, DType.INT32), (x.shape, DType.FLOAT)]
    return g.MoeGatingTopKV2(x, *rest, outputs=outputs)


def _routed(x: Value, ids: Value, scale: Value | None, active: int, *attributes: Any) -> list[Any]:
    """The shapes and dtypes of the rows, their indices, their counts and their scales."""
    capacity, experts, padded, count_type, is_counted, mode, span, _ = attributes
    slots, width, encoding = ids.array.size, x.shape[1], ENCODINGS.get(mode)
    rows = (experts, capacity) if padded else (min(max(active, 0), slots) or slots,)
    counts = (experts, 2) if count_type == _PAIRS else (span[-1] - span[0] if span else experts,)
    each, dtype = (scale.shape[1:], scale.dtype) if scale and not encoding else ((), DType.FLOAT)
    if not (scale or encoding) and x.dtype in FLOAT8 | FLOAT4:
        dtype = DType.FLOAT8_E8M0
    if encoding and encoding.scale_shape:
        each, dtype = encoding.scale_shape(width), encoding.scale_dtype
    return [
        ((*rows, width), encoding.dtype if encoding else x.dtype),
        ((slots,), DType.INT32),
        (counts if is_counted else (0,), DType.INT64),
        ((math.prod(rows), *each), dtype),
    ]


def _route(g: Lowering, x: Value, ids: Value, scale: Any, offset: Any, *rest: Any) -> Any:
    outputs = _routed(x, ids, scale, *rest)
    return g.MoeInitRoutingV3(x, ids, scale, offset, *rest, outputs=outputs)


def _route_weights(g: Lowering, x: Value, ids: Value, scale: Any, *rest: Any) -> Any:
    _, _, weights, *attributes = rest
    outputs = _routed(x, ids, scale, -1, *attributes)
    outputs.append(weights and ((math.prod(outputs[0][0][:-1]), 1), DType.FLOAT))
    return g.MoeInitRoutingV4(x, ids, scale, *rest, outputs=outputs)


def _reroute(g: Lowering, x: Value, sizes: Value, scales: Value | None, *modes: int) -> Any:
    rows = x.shape[:1]
    outputs = [
        x,
        scales or (rows, DType.FLOAT),
        (rows, DType.INT32),
        (sizes.shape[1:], sizes.dtype),
    ]
    return g.MoeReRouting(x, sizes, scales, *modes, outputs=outputs)


def _swiglu(g: Lowering, x: Value, *rest: Any) -> Any:
    return g.SwigluGroup(x, *rest, shape=(*x.shape[:-1], x.shape[-1] // 2), dtype=x.dtype)


form(
    "MoeGatingTopK",
    "x/2 bias? input_ids? tid2eid? >y >expert_idx >out k:Int k_group=1 group_count=1 "
    "group_select_mode=0 renorm=0 norm_type=0 out_flag=False routed_scaling_factor=1.0 eps=1e-20",
    "MoeGatingTopK MoeGatingTopKV2",
    _gate,
)
_ROUTED = ">expanded_x >expanded_row_idx >expert_tokens_count_or_cumsum >expanded_scale"
_ROUTING = (
    "expert_capacity=-1 expert_num=-1 drop_pad_mode=0 expert_tokens_num_type=0 "
    "expert_tokens_num_flag=False quant_mode=-1 active_expert_range=[] row_idx_type=0"
)
form(
    "MoeInitRoutingV3",
    f"x/2 expert_idx scale? offset? {_ROUTED} active_num=-1 {_ROUTING}",
    "MoeInitRoutingV3",
    _route,
)
form(
    "MoeInitRoutingV4",
    "x/2 expert_idx scale? offset? active_num? topk_weight? "
    f"{_ROUTED} >expanded_topk_weight {_ROUTING}",
    "MoeInitRoutingV4",
    _route_weights,
)
form(
    "MoeReRouting",
    "tokens expert_token_num_per_rank per_token_scales? >permute_tokens >permute_per_token_scales "
    ">permute_token_idx >expert_token_num expert_token_num_type=1 idx_type=0",
    "MoeReRouting",
    _reroute,
)
form("SwigluGroup", "x/1-8 weight? group_index? >y clamp_limit=-1.0", "SwigluGroup", _swiglu)
form(
    "SwigluGroupGrad",
    "grad_y x weight? y_origin? group_index? >grad_x >grad_weight clamp_limit=0.0",
    "SwigluGroupGrad",
    lambda g, dy, x, weight, *rest: g.SwigluGroupGrad(dy, x, weight, *rest, outputs=[x, weight]),
)
