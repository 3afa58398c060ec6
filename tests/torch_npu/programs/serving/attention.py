"""Dense, sparse and linear attention."""

import torch
from compare import BF16, case, int32, integers, near, normal, same, scales
from torch.nn.functional import normalize, scaled_dot_product_attention

# One sequence of 150 tokens in pages of 128, whose last three are the queries.
TABLE, LENGTH = int32([[2, 0]]), 150
SEEN = torch.ones(3, LENGTH, dtype=torch.bool).tril(LENGTH - 3)


def unpaged(cache):
    return cache[TABLE[0]].flatten(0, 1)[:LENGTH]


def attended(query, key, value, mask=None, scale=0.1):
    """All are [tokens, heads, size]."""
    parts = (each.float().transpose(0, 1) for each in (query, key, value))
    return scaled_dot_product_attention(*parts, mask, scale=scale, enable_gqa=True).transpose(0, 1)


def check_paged(call, **options):
    query, keys, values = normal(3, 4, 128), normal(3, 128, 2, 128), normal(3, 128, 2, 128)
    options |= {"atten_mask": torch.ones(2048, 2048, dtype=torch.bool).triu(1), "sparse_mode": 3}
    options |= {"block_table": TABLE, "block_size": 128, "num_key_value_heads": 2}
    y, _ = call(query, keys.flatten(2), values.flatten(2), input_layout="TND", **options)
    near(y, attended(query, unpaged(keys), unpaged(values), SEEN))


@case()
def fused_infer_attention_score(call):
    check_paged(
        call, num_heads=4, scale=0.1, actual_seq_lengths=[3], actual_seq_lengths_kv=[LENGTH]
    )


@case()
def fused_infer_attention_score_v2(call):
    lengths = {"actual_seq_qlen": [3], "actual_seq_kvlen": [LENGTH]}
    check_paged(call, num_query_heads=4, softmax_scale=0.1, **lengths)


@case()
def prompt_flash_attention(call):
    parts = normal(3, 1, 16, 4, 64)
    y = call(*parts, num_heads=4, scale_value=0.1, input_layout="BSND", next_tokens=2**31 - 1)
    near(y[0], attended(*parts[:, 0]))


@case()
def fusion_attention(call):
    parts, ends = normal(3, 9, 4, 64), [4, 9]
    y = call(*parts, 4, "TND", scale=0.1, actual_seq_qlen=ends, actual_seq_kvlen=ends)[0]
    near(y, torch.cat([attended(*parts[:, :4]), attended(*parts[:, 4:])]))


@case()
def attention_update(call):
    sums, parts = torch.randn(2, 5), torch.randn(2, 5, 64)
    y, total = call(list(sums), list(parts), 1)
    near(y, (sums.softmax(0)[..., None] * parts).sum(0))
    near(total, sums.logsumexp(0))


def sparse_options(keys):
    lengths = {
        "actual_seq_lengths_query": int32([3]),
        f"actual_seq_lengths_{keys}": int32([LENGTH]),
    }
    return lengths | {"block_table": TABLE, "layout_query": "TND", f"layout_{keys}": "PA_BSND"}


def best_keys(query, keys, weights):
    products = torch.einsum("qhd,kd->qhk", query.float(), unpaged(keys)[:, 0].float())
    scores = (products.relu() * weights[..., None]).sum(1)
    return scores.masked_fill(~SEEN, -torch.inf).topk(8).indices[:, None]


@case()
def lightning_indexer(call):
    query, keys, weights = normal(3, 64, 128), normal(3, 128, 1, 128), normal(3, 64)
    chosen, _ = call(query, keys, weights, sparse_count=8, **sparse_options("key"))
    same(chosen, best_keys(query, keys, weights))


@case()
def quant_lightning_indexer(call):
    query, keys, weights = integers(3, 64, 128), integers(3, 128, 1, 128), normal(3, 64)
    by_query, by_key = scales(3, 64).half(), scales(3, 128, 1).half()
    options = sparse_options("key") | {"sparse_count": 8}
    chosen = call(query, keys, weights, by_query, by_key, 0, 0, **options)
    query, keys = query.float() * by_query[..., None], keys.float() * by_key[..., None]
    same(chosen, best_keys(query, keys, weights))


@case()
def kv_quant_sparse_flash_attention(call):
    query, chosen = normal(3, 4, 576), torch.rand(3, 1, LENGTH - 3).topk(8).indices.int()
    latents, ropes, by_tile = integers(3, 128, 1, 512), normal(3, 128, 1, 64), scales(3, 128, 1, 4)
    cache = torch.cat([latents, ropes.view(torch.int8), by_tile.view(torch.int8)], -1)
    y = call(query, cache, cache, chosen, 0.1, 2, 2, attention_mode=2, **sparse_options("kv"))
    values = unpaged(latents * by_tile.repeat_interleave(128, -1))
    mask = torch.zeros_like(SEEN).scatter(1, chosen[:, 0].long(), True)
    near(y, attended(query, torch.cat([values, unpaged(ropes)], -1), values, mask))


def delta_rule():
    """Inputs of four tokens with two heads, then the outputs and the state after each token."""
    query, key, value = normalize(torch.randn(3, 4, 2, 128), dim=-1).to(BF16)
    beta, decay, first = torch.rand(4, 2).to(BF16), -torch.rand(4, 2), normal(1, 2, 128, 128)
    first = first.to(BF16)
    state, states = first[0].float(), []
    for k, v, b, g in zip(key.float(), value.float(), beta.float(), decay, strict=True):
        state = state * g.exp()[:, None, None]
        change = b[:, None] * (v - torch.einsum("hvk,hk->hv", state, k))
        state = state + change[..., None] * k[:, None]
        states.append(state)
    options = {"beta": beta, "g": decay, "scale": 0.5, "actual_seq_lengths": int32([4])}
    states = torch.stack(states)
    y = 0.5 * torch.einsum("thvk,thk->thv", states, query.float())
    return (query, key, value), options, first, y, states


@case()
def chunk_gated_delta_rule(call):
    parts, options, first, expected, states = delta_rule()
    y, last = call(*parts, initial_state=first, **options)
    near(y, expected)
    near(last, states[-1:])


@case()
def recurrent_gated_delta_rule(call):
    parts, options, first, expected, states = delta_rule()
    kept = first.repeat(4, 1, 1, 1).npu()
    near(call(*parts, kept, ssm_state_indices=torch.arange(4).int(), **options), expected)
    near(kept, states)
