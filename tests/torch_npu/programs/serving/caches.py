"""Writes and reads of paged caches, and the prolog of latent attention."""

import torch
from compare import BF16, case, evens_first, int32, near, normal, normed, rotated, same, tiled

SLOTS = torch.tensor([17, 3, 40])


def pages(*row, dtype=torch.float16):
    return torch.zeros(4, 16, *row, dtype=dtype).npu()


def holding(rows):
    cache = torch.zeros(64, *rows.shape[1:])
    cache[SLOTS] = rows.float()
    return cache.unflatten(0, (4, 16))


@case()
def scatter_nd_update_(call):
    cache, rows = pages(32), normal(3, 32)
    call(cache.view(64, 32), SLOTS[:, None], rows)
    same(cache, holding(rows))


@case("950")
def scatter_pa_cache(call):
    cache, key = pages(2, 32), normal(3, 2, 32)
    call(key, SLOTS.int(), key_cache=cache)
    same(cache, holding(key))


@case()
def scatter_pa_kv_cache(call):
    keys, values, key, value = pages(2, 32), pages(2, 32), normal(3, 2, 32), normal(3, 2, 32)
    call(key, value, keys, values, SLOTS.int(), cache_mode="Norm")
    same(keys, holding(key))
    same(values, holding(value))


@case()
def gather_pa_kv_cache(call):
    caches, table = [normal(4, 16, 2, 32) for _ in "kv"], int32([[2, 0], [3, 1]])
    results = [torch.zeros(25, 2, 32).half().npu() for _ in "kv"]
    call(*caches, table, int32([20, 5]), *results)
    for got, cache in zip(results, caches, strict=True):
        same(got, torch.cat([cache[2], cache[0, :4], cache[3, :5]]))


@case()
def kv_rmsnorm_rope_cache(call):
    kv, gamma, cos, sin = normal(3, 1, 1, 576), normal(512), *normal(2, 3, 1, 1, 64)
    ropes, latents = pages(1, 64), pages(1, 512)
    call(kv, gamma, cos, sin, SLOTS, ropes, latents, cache_mode="PA")
    near(latents, holding(normed(kv[:, 0, :, :512], gamma, 1e-5)))
    near(ropes, holding(rotated(evens_first(kv[..., 512:]), cos, sin)[:, 0]))


def check_prolog(run):
    """DeepSeek's sizes with one head. BF16 is rounded between the products, too."""
    x, (cos, sin) = normal(3, 7168, dtype=BF16), normal(2, 3, 64, dtype=BF16)
    shapes = (7168, 1536), (1536, 192), (1, 128, 512), (7168, 576), (1536,), (512,)
    weights = [normal(*shape, dtype=BF16) for shape in shapes]
    down, up, absorb, down_kv, gamma, gamma_kv = (each.float() for each in weights)
    for index in (0, 1, 3):
        weights[index] = tiled(weights[index])
    latents, ropes = pages(1, 512, dtype=BF16), pages(1, 64, dtype=BF16)
    query, query_rope, *_ = run([x, *weights, sin, cos], latents, ropes)
    heads, kv = normed(x.float() @ down, gamma, 1e-5) @ up, x.float() @ down_kv
    near(query, (heads[:, :128] @ absorb[0])[:, None])
    near(query_rope, rotated(evens_first(heads[:, 128:]), cos, sin)[:, None])
    near(latents, holding(normed(kv[:, None, :512], gamma_kv, 1e-5)))
    near(ropes, holding(rotated(evens_first(kv[:, 512:]), cos, sin)[:, None]))


@case()
def mla_prolog_v2(call):
    check_prolog(lambda inputs, *caches: call(*inputs, SLOTS, *caches))


@case()
def mla_prolog_v3(call):
    check_prolog(lambda inputs, *caches: call(*inputs, *caches, cache_index=SLOTS))
