"""Norms, activations, rotary embedding, quantisation and sampling."""

import torch
from compare import (
    FP8,
    case,
    evens_first,
    gated,
    near,
    near_by_token,
    near_mx,
    near_steps,
    normal,
    normed,
    rotated,
    same,
    scales,
)


@case()
def rms_norm(call):
    x, gamma = normal(5, 64), normal(64)
    near(call(x, gamma)[0], normed(x, gamma))


@case()
def add_rms_norm(call):
    x, residual, gamma = normal(5, 64), normal(5, 64), normal(64)
    y, _, total = call(x, residual, gamma)
    near(y, normed(x + residual, gamma))
    same(total, x + residual)


@case()
def add_rms_norm_quant(call):
    x, residual, gamma, scale = normal(5, 64), normal(5, 64), normal(64), scales(64)
    y = call(x, residual, gamma, scale, torch.full((64,), 3, dtype=torch.int32))[0]
    near_steps(y, normed(x.float() + residual, gamma) / scale + 3)


@case()
def add_rms_norm_dynamic_quant(call):
    x, residual, gamma = normal(5, 64), normal(5, 64), normal(64)
    y, _, _, scale, _ = call(x, residual, gamma, output_mask=[True, False])
    near_by_token(y, scale, normed(x.float() + residual, gamma))


@case("950")
def rms_norm_dynamic_mx_quant(call):
    x, gamma = normal(5, 64), normal(64)
    near_mx(*call(x, gamma, dst_type=FP8)[:2], normed(x, gamma))


@case("950")
def add_rms_norm_dynamic_mx_quant(call):
    x, residual, gamma = normal(5, 64), normal(5, 64), normal(64)
    y, _, exponents, _ = call(x, residual, gamma, dst_type=FP8)
    near_mx(y, exponents, normed(x.float() + residual, gamma))


@case("950")
def dynamic_mx_quant(call):
    x = normal(5, 64)
    near_mx(*call(x, dst_type=FP8), x.float())


@case()
def dynamic_quant(call):
    x, smooth = normal(5, 64), normal(64)
    near_by_token(*call(x, smooth_scales=smooth), x.float() * smooth)


@case()
def dynamic_block_quant(call):
    x = normal(5, 256)
    y, scale = call(x)
    near_by_token(y.cpu().view(5, 2, 128), scale, x.float().view(5, 2, 128))


@case()
def quantize(call):
    x, factor, offset = normal(5, 64), (1 / scales(64)).half(), normal(64)
    near_steps(call(x, factor, offset, torch.qint8, -1, False), x.float() * factor + offset)


@case()
def kronecker_quant(call):
    x, left, right = normal(3, 16, 16), normal(16, 16), normal(16, 16)
    packed, scale = call(x, left, right)
    expected = left.float() @ x.float() @ right.float()
    near(scale, expected.abs().amax((1, 2)) / 7, 2e-3)
    nibbles = packed.cpu()[..., None] << torch.arange(28, -1, -4, dtype=torch.int32) >> 28
    near_steps(nibbles.flatten(-2), expected / scale.cpu()[:, None, None])


@case()
def swiglu(call):
    x = normal(5, 64)
    near(call(x), gated(x))


@case()
def clipped_swiglu(call):
    x = normal(5, 64) * 5
    gate, value = x[:, ::2].float().clamp(max=7), x[:, 1::2].float().clamp(-7, 7)
    near(call(x), gate * torch.sigmoid(1.702 * gate) * (value + 1))


@case()
def fast_gelu(call):
    x = normal(5, 64)
    near(call(x), x * torch.sigmoid(1.702 * x.float()))


@case()
def rotary_mul(call):
    x, cos, sin = normal(2, 5, 4, 64), normal(1, 5, 1, 64), normal(1, 5, 1, 64)
    near(call(x, cos, sin), rotated(x, cos, sin))


@case()
def apply_rotary_pos_emb(call):
    query, key, cos, sin = (normal(1, 5, heads, 128) for heads in (4, 2, 1, 1))
    for got, x in zip(call(query, key, cos, sin), (query, key), strict=True):
        near(got, rotated(x, cos, sin))


@case()
def interleave_rope(call):
    x, cos, sin = normal(3, 4, 1, 64), normal(3, 1, 1, 64), normal(3, 1, 1, 64)
    near(call(x, cos, sin), rotated(evens_first(x), cos, sin))


@case()
def mrope(call):
    sections, positions, table = [16, 24, 24], torch.randint(20, (3, 5)), normal(20, 128)
    query, key = normal(5, 512), normal(5, 256)
    axes = torch.arange(3).repeat_interleave(torch.tensor(sections))
    cos, sin = (
        half[positions[axes].T, torch.arange(64)].repeat(1, 2)[:, None]
        for half in table.chunk(2, -1)
    )
    results = call(positions, query, key, table, 128, mrope_section=sections)
    for got, x in zip(results, (query, key), strict=True):
        near(got, rotated(x.view(5, -1, 128), cos, sin).flatten(1))


@case()
def top_k_top_p(call):
    logits, p, k = torch.randn(2, 50), torch.tensor([0.5, 0.9]), torch.tensor([20, 5]).int()
    ordered, order = logits.sort()
    ordered[ordered < ordered.gather(1, 50 - k.long()[:, None])] = -torch.inf
    ordered[ordered.softmax(1).cumsum(1) <= 1 - p[:, None]] = -torch.inf
    same(call(logits, p, k), ordered.scatter(1, order, ordered))
