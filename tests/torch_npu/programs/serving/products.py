"""Quantised and grouped products, and the routing of tokens to experts."""

import torch
import torch_npu
from compare import (
    BF16,
    FP8,
    NZ,
    case,
    gated,
    integers,
    near,
    near_by_token,
    normal,
    same,
    scales,
    tiled,
)

ENDS = torch.tensor([2, 2, 7])


def by_expert(x, weight, weight_scale):
    experts = torch.searchsorted(ENDS, torch.arange(len(x)), right=True)
    return torch.einsum("mk,mkn->mn", x.float(), weight[experts].float()) * weight_scale[experts]


@case()
def format_cast(call):
    weight = integers(48, 64)
    cast = call(weight, NZ)
    assert torch_npu.get_npu_format(cast) == NZ
    same(cast, weight)


@case()
def quant_matmul(call):
    x, weight, scale, by_token = integers(5, 64), integers(64, 32), scales(32), scales(5)
    y = call(x, tiled(weight), scale, pertoken_scale=by_token, output_dtype=BF16)
    near(y, x.float() @ weight.float() * scale * by_token[:, None])


@case()
def weight_quant_batchmatmul(call):
    x, weight, scale, offset = normal(5, 64), integers(64, 32), scales(32).half(), normal(32)
    near(call(x, weight, scale, offset), x.float() @ ((weight.float() + offset) * scale))


@case()
def convert_weight_to_int4pack(call):
    x, weight, scale = normal(5, 64), integers(64, 32, dtype=torch.int32), scales(32).half()
    y = torch_npu.npu_weight_quant_batchmatmul(x.npu(), call(weight), scale.npu())
    near(y, x.float() @ (weight.float() * scale))


@case()
def transpose_batchmatmul(call):
    x, weight = normal(4, 5, 128), normal(4, 128, 128)
    near(call(x, weight, perm_y=(1, 0, 2)), (x.float() @ weight.float()).transpose(0, 1))


@case("950")
def transpose_quant_batchmatmul(call):
    x, weight = normal(5, 4, 512, dtype=FP8), normal(4, 512, 128, dtype=FP8)
    by_row, by_column = scales(5), scales(128)
    orders = {"perm_x1": (1, 0, 2), "perm_x2": (0, 1, 2), "perm_y": (1, 0, 2)}
    y = call(x, weight, BF16, x1_scale=by_row, x2_scale=by_column, **orders)
    near(y, torch.einsum("mbk,bkn,m,n->mbn", x.float(), weight.float(), by_row, by_column))


@case()
def grouped_matmul(call):
    x, weight, scale, by_token = integers(7, 64), integers(3, 64, 32), scales(3, 32), scales(7)
    options = {"group_list": ENDS, "split_item": 2, "group_type": 0, "output_dtype": torch.float16}
    (y,) = call([x], [tiled(weight)], scale=[scale], per_token_scale=[by_token], **options)
    near(y, by_expert(x, weight, scale) * by_token[:, None])


@case()
def grouped_matmul_swiglu_quant(call):
    x, weight, scale, by_token = integers(7, 64), integers(3, 64, 64), scales(3, 64), scales(7)
    results = call(x, tiled(weight), ENDS, scale, by_token)
    near_by_token(*results[:2], gated(by_expert(x, weight, scale) * by_token[:, None]))


@case()
def grouped_matmul_swiglu_quant_v2(call):
    x, weight, scale, by_token = integers(7, 64), integers(3, 64, 64), scales(3, 64), scales(7)
    results = call(x, [tiled(weight)], [scale], by_token, ENDS)
    near_by_token(*results, gated(by_expert(x, weight, scale) * by_token[:, None]))


@case("310P")
def quant_grouped_matmul_dequant(call):
    x, weight, scale = normal(7, 64), integers(3, 32, 64), scales(3, 32)
    by_token = x.float().abs().amax(1, keepdim=True) / 127
    expected = by_expert((x / by_token).round(), weight.mT, scale) * by_token
    near(call(x, weight, scale, ENDS), expected)


@case()
def moe_gating_top_k_softmax(call):
    x = torch.randn(5, 8)
    weights, experts, _ = call(x, None, 2)
    near(weights, x.softmax(1).topk(2).values)
    same(experts, x.topk(2).indices)


@case()
def moe_gating_top_k(call):
    x, bias = torch.randn(5, 256), torch.randn(256)
    options = {"k_group": 4, "group_count": 8, "group_select_mode": 1, "norm_type": 1}
    weights, experts, _ = call(x, 8, bias=bias, routed_scaling_factor=2.5, **options)
    scores = (x.sigmoid() + bias).view(5, 8, 32)
    groups = scores.topk(2).values.sum(2)
    scores[groups < groups.topk(4).values[:, -1:]] = -torch.inf
    chosen = scores.flatten(1).topk(8).indices
    same(experts, chosen)
    near(weights, 2.5 * torch.nn.functional.normalize(x.sigmoid().gather(1, chosen), 1))


def routes():
    """Two of four experts for five tokens, and the order that sorts them by expert."""
    experts = torch.rand(5, 4).topk(2).indices.int()
    return experts, experts.flatten().argsort(stable=True)


@case()
def moe_init_routing_v2(call):
    x, (experts, order) = normal(5, 64), routes()
    counted = {"expert_tokens_num_type": 1, "expert_tokens_num_flag": True}
    rows, places, counts, _ = call(
        x, experts, active_num=10, expert_num=4, active_expert_range=[0, 4], **counted
    )
    same(rows, x[order // 2])
    same(places, order.argsort())
    same(counts, experts.flatten().bincount(minlength=4))


@case()
def moe_token_permute(call):
    x, (experts, order) = normal(5, 64, dtype=BF16), routes()
    rows, places = call(x, experts)
    same(rows, x[order // 2])
    same(places, order.argsort())


@case()
def moe_token_unpermute(call):
    rows, weights, places = normal(10, 64), normal(5, 2), torch.randperm(10).int()
    expected = (rows[places].view(5, 2, 64).float() * weights[..., None]).sum(1)
    near(call(rows, places, weights), expected)


@case()
def moe_finalize_routing(call):
    rows, weights, places = normal(10, 64), normal(5, 2), torch.randperm(10).int()
    expected = (rows[places].view(2, 5, 64).float() * weights.T[..., None]).sum(0)
    near(call(rows, None, None, None, weights, places, routes()[0]), expected)
