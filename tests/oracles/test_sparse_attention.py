"""Linear attention, indexers, sparse attention, and the caches of latent attention."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.dense_operands import keeping_dense
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run

ALL = (2**63 - 1,) * 2


def ints(*values, dtype="INT32"):
    return T(values=values, dtype=dtype)


def floats(*shape, low=-1, high=1):
    return T(*shape, dtype="FLOAT", low=low, high=high)


def _delta_steps(state, tokens, q, k, v, beta, g, gk=None):
    """Yields the state after each token, and the result."""
    q, k = (each.repeat_interleave(len(state) // q.shape[1], 1)[..., None] for each in (q, k))
    for at in tokens:
        decay = (0 if g is None else g[at, :, None]) + (0 if gk is None else gk[at])
        state = state * torch.as_tensor(decay + 0 * k[at, ..., 0]).exp()[:, None]
        state = state + beta[at, :, None, None] * (v[at, ..., None] - state @ k[at]) @ k[at].mT
        yield at, state, (state @ q[at])[..., 0]


def _chunk(q, k, v, beta, states, lengths, g, scale):
    out = torch.zeros_like(v)
    for number, tokens in enumerate(torch.arange(len(v)).split(lengths.tolist())):
        for at, state, result in _delta_steps(states[number].clone(), tokens, q, k, v, beta, g):
            states[number], out[at] = state, result * scale
    return out, states


def _recurrent(q, k, v, beta, states, lengths, places, g, gk, accepted, scale):
    out = torch.zeros_like(v)
    for number, tokens in enumerate(torch.arange(len(v)).split(lengths.tolist())):
        first = states[places[tokens[0 if accepted is None else accepted[number] - 1]]].clone()
        for at, state, result in _delta_steps(first, tokens, q, k, v, beta, g, gk):
            states[places[at]], out[at] = state, result * scale
    return states, out


def _tokens(count):
    return *(T(count, 2, 4, low=-0.5, high=0.5),) * 2, T(count, 4, 3), T(count, 4, low=0, high=1)


def _queries(query, key, query_lengths, key_lengths, table, layout, mode):
    """Yields the place of each query, and the keys that it sees."""
    if layout == "TND":
        rows = torch.arange(len(query)).tensor_split(query_lengths.tolist())[:-1]
        places = [[(at,) for at in each] for each in rows]
    else:
        counts = [query.shape[1]] * len(query) if query_lengths is None else query_lengths
        places = [[(number, at) for at in range(count)] for number, count in enumerate(counts)]
    for number, own in enumerate(places):
        if key.ndim == 3:
            keys = key.tensor_split(key_lengths.tolist())[number]
        else:
            keys = key[number] if table is None else key[table[number]].flatten(0, 1)
            keys = keys[: None if key_lengths is None else key_lengths[number]]
        for at, place in enumerate(own):
            yield place, keys[: max(len(keys) - (len(own) - 1 - at) * (mode == 3), 0), 0]


def _indexer(query, key, weights, query_lengths, key_lengths, table, layout, _, count, mode, *rest):
    """A key may have its scale as one more channel."""
    values = torch.full((*query.shape[:-2], 1, count), -torch.inf, dtype=torch.double)
    indices = torch.full(values.shape, -1, dtype=torch.int32)
    for place, keys in _queries(query, key, query_lengths, key_lengths, table, layout, mode):
        plain, scale = keys.tensor_split(query.shape[-1:], -1)
        products = (query[place] @ plain.T).relu()
        products = (products / 1024).half().double() if scale.numel() else products
        scores = weights[place] @ products * scale.prod(-1)
        best = scores.sort(descending=True, stable=True)
        values[place][0, : len(keys)], indices[place][0, : len(keys)] = (x[:count] for x in best)
    return indices, values if rest[-1] is True else None


def _quant_indexer(query, key, weights, query_scale, key_scale, *rest):
    key = torch.cat([key.double(), key_scale[..., None]], -1)
    weights = (weights * query_scale).half().double()
    return _indexer(query.double(), key, weights, *rest[:3], *rest[5:])[0]


def _sparse(query, key, value, lists, table, query_lengths, key_lengths, *rest):
    query_rope, key_rope, *sinks, scale, size, layout, _, mode, _, _, _, with_statistics = rest
    out, (peaks, sums) = torch.zeros_like(query), torch.zeros(2, *query.shape[:-1]).double()
    value = key if value is None else value
    both, width = torch.cat([value, key, key_rope], -1), value.shape[-1]
    for place, seen in _queries(query, both, query_lengths, key_lengths, table, layout, mode):
        blocks = [each for each in lists[place][0].tolist() if each >= 0]
        chosen = torch.cat([seen[each * size :][:size] for each in blocks])
        scores = torch.cat([query[place], query_rope[place]], -1) @ chosen[:, width:].T * scale
        scores = torch.cat([scores, *(each[:, None] for each in sinks if each is not None)], -1)
        if len(chosen):
            out[place] = scores.softmax(-1)[:, : len(chosen)] @ chosen[:, :width]
            peaks[place] = scores.amax(-1)
            sums[place] = (scores - peaks[place][:, None]).exp().sum(-1)
    return out, *(
        each.unsqueeze(-3) if with_statistics else torch.ones(0) for each in (peaks, sums)
    )


def _cached(rows, cache, scale, offset, index, mode):
    if scale is not None:
        shift = 0 if offset is None else offset.unsqueeze(-2)
        rows = (rows * scale.unsqueeze(-2) + shift).round().clamp(-128, 127).to(torch.int8)
    index, size = index.reshape(len(rows), -1), cache.shape[1]
    tiles = cache.view(len(cache), -1, size, 32 if scale is not None else 16) if "NZ" in mode else 0
    for number, at in torch.ones(rows[:, 0, :, 0].shape).nonzero().tolist():
        slot, row = index[number, at // size if "BLK" in mode else at].item(), rows[number, :, at]
        block, token = slot // size, (at if "BLK" in mode else slot) % size
        if slot >= 0 and mode == "Norm":
            cache[number, :, slot] = row
        elif slot >= 0 and "NZ" in mode:
            tiles[block, :, token] = row.reshape(-1, tiles.shape[-1])
        elif slot >= 0:
            cache[block, token] = row
    return cache


def _latent(
    kv, gamma, cos, sin, index, k_cache, v_cache, k_scale, v_scale, k_shift, v_shift, *rest
):
    *given, epsilon, mode, with_outputs = rest
    normal = F.rms_norm(kv[..., : len(gamma)], gamma.shape, gamma, epsilon)
    k, v = (normal, given[0]) if given else (kv[..., len(gamma) :], normal)
    turned, others = k.tensor_split(cos.shape[-1:], -1)
    even, odd = turned[..., ::2], turned[..., 1::2]
    k = torch.cat(
        [torch.cat([even, odd], -1) * cos + torch.cat([-odd, even], -1) * sin, others], -1
    )
    k_cache = _cached(k, k_cache, k_scale, k_shift, index, mode)
    v_cache = _cached(v, v_cache, v_scale, v_shift, index, mode)
    return k_cache, v_cache, *((k, v) if with_outputs else (torch.ones(0),) * 2)


def _latent_case(mode, *index):
    shape = (2, 1, 4) if mode == "Norm" else (4, 16, 1)
    inputs = T(2, 1, 3, 48), T(32), T(2, 1, 3, 16), T(2, 1, 3, 16), ints(*index, dtype="INT64")
    return *inputs, T(*shape, 16), T(*shape, 32), *(None,) * 4, 1e-5, mode, mode != "Norm"


def _compressor(x, wkv, wgate, state, ape, table, edges, used, starts, ratio, coff, mode, _, keeps):
    size, width = state.shape[1], len(wkv) // coff
    results, old = [[] for _ in table], state.clone()
    for number, own in enumerate(x if edges is None else x.split(edges.diff().tolist())):
        start, own = starts[number].item(), own[: None if used is None else used[number]]

        def place(at, row=table[number]):
            return row if mode == 2 else row[at // size], at % size

        rows = [old[place(at)] for at in range(start)]
        for at, token in enumerate(own, start):
            rows.append(torch.cat([wkv @ token, wgate @ token + ape[at % ratio]]))
            needed = ((start + len(own)) // ratio - coff + 1) * ratio
            if at >= needed if mode == 2 else place(at)[0]:
                state[place(at)] = rows[-1]
            if (at + 1) % ratio == 0:
                nothing = torch.tensor([[0.0], [-torch.inf]]).double().expand(2, width)
                sources = [
                    (at - back - ratio * (coff - 1 - half), half)
                    for back in range(ratio)[::-1]
                    for half in range(coff)
                ]
                window = [
                    rows[t].view(2, coff, width)[:, half] if t >= 0 else nothing
                    for t, half in sources
                ]
                values, scores = torch.stack(window, 1)
                results[number].append(torch.stack([scores.softmax(0), values]))
    room = -(-x.shape[1] // ratio) if edges is None else len(x) // ratio + len(table)
    zero = torch.zeros(2, coff * ratio, width).double()
    lists = results if edges is None else [[each for own in results for each in own]]
    both = torch.stack([torch.stack(own + [zero] * (room - len(own))) for own in lists])
    weights, values = (both if edges is None else both[0]).unbind(-3)
    return (
        state,
        (weights * values).sum(-2),
        *((weights, values) if keeps else (torch.ones(0, 0, 0),) * 2),
    )


TABLE = ints([2, 0], [1, 3])
PAGED = ints(2, 5), ints(19, 2), TABLE
LISTS = ints(*([row] for row in ([1, 0, -1], [17, 1, 2], [0, -1, -1], [0, -1, -1], [0, 1, -1])))
SMALL = {"low": -0.5, "high": 0.5}  # or the softmax of such wide heads would pick one key
SPARSE = (
    *(T(5, 2, 512, **SMALL), T(4, 16, 1, 512, **SMALL), T(4, 16, 1, 512), LISTS, TABLE),
    *(*PAGED[:2], T(5, 2, 64, **SMALL), T(4, 16, 1, 64)),
)
UNPAGED = (
    *(T(2, 1, 2, 512, **SMALL), T(2, 5, 1, 512, **SMALL), None, ints([[[2, 0]]], [[[1, -1]]])),
    *(None, None, ints(5, 3), T(2, 1, 2, 64, **SMALL), T(2, 5, 1, 64)),
)
WEIGHTS = (T(256, 1024, low=-0.03, high=0.03),) * 2
UNIT = {"dtype": "FLOAT16", "low": -1, "high": 1}
INT8 = {"dtype": "INT8", "low": -100, "high": 100}
UNCOPIED = ("key", "key_scale")
dense_caches = keeping_dense(
    {
        "aclnnRecurrentGatedDeltaRule": ("state",),
        "aclnnLightningIndexer": UNCOPIED,
        "aclnnQuantLightningIndexer": UNCOPIED,
        "aclnnSparseFlashAttentionV2": UNCOPIED,
    }
)

test = differential(
    oracle(
        "aclnnChunkGatedDeltaRule",
        _chunk,
        (*_tokens(5), T(2, 4, 3, 4), ints(2, 3), None, 0.5),
        (*_tokens(70), T(2, 4, 3, 4), ints(67, 3), floats(70, 4, low=-0.2, high=0), 0.5),
    ),
    oracle(
        "aclnnRecurrentGatedDeltaRule",
        _recurrent,
        (*_tokens(2), T(3, 4, 3, 4), ints(1, 1), ints(2, 0), None, None, None, 0.5),
        (
            *(*_tokens(5), floats(6, 4, 3, 4), ints(2, 3), ints(5, 1, 0, 3, 2)),
            *(floats(5, 4, high=0), floats(5, 4, 4, high=0), ints(2, 2), 0.5),
        ),
    ),
    oracle(
        "aclnnLightningIndexer",
        _indexer,
        (T(5, 8, 128), T(4, 16, 1, 128), T(5, 8), *PAGED, "TND", "PA_BSND", 4, 3, *ALL, False),
        dtypes="FLOAT16",
        soc="A2",
    ),
    oracle(
        "aclnnLightningIndexer",
        _indexer,
        (T(5, 8, 128), T(4, 16, 1, 128), T(5, 8), *PAGED, "TND", "PA_BSND", 24, 3, *ALL, False),
        (T(5, 8, 128), T(4, 16, 1, 128), T(5, 8), *PAGED, "TND", "PA_BSND", 4, 3, *ALL, False),
        (
            T(5, 8, 128),
            T(9, 1, 128),
            T(5, 8),
            ints(2, 5),
            ints(5, 9),
            None,
            "TND",
            "TND",
            5,
            3,
            *ALL,
            True,
        ),
        (
            T(2, 3, 8, 128),
            T(2, 6, 1, 128),
            T(2, 3, 8),
            ints(3, 1),
            None,
            None,
            None,
            None,
            2,
            0,
            *ALL,
            True,
        ),
        dtypes="FLOAT16",
    ),
    oracle(
        "aclnnQuantLightningIndexer",
        _quant_indexer,
        (
            *(
                T(5, 8, 128, **INT8),
                T(4, 16, 1, 128, **INT8),
                T(5, 8),
                T(5, 8, **UNIT),
                T(4, 16, 1, **UNIT),
            ),
            *(*PAGED, 0, 0, "TND", "PA_BSND", 4, 3, *ALL),
        ),
        dtypes="INT8",
    ),
    oracle(
        "aclnnSparseFlashAttention",
        _sparse,
        (*SPARSE, 0.3, 1, "TND", "PA_BSND", 3, *ALL, 2, False),
        (*UNPAGED, 0.3, 2, "BSND", "BSND", 0, *ALL, 2, True),
        dtypes="FLOAT16",
        soc="A2",
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnSparseFlashAttentionV2",
        _sparse,
        (*SPARSE, floats(2), 0.3, 1, "TND", "PA_BSND", 3, *ALL, 2, False),
        (*UNPAGED, floats(2), 0.3, 1, "BSND", "BSND", 0, *ALL, 2, True),
        dtypes="BF16",
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnKvRmsNormRopeCache",
        _latent,
        _latent_case("Norm", [3, -1, 0], [0, 1, 2]),
        *(_latent_case(mode, 63, -1, 0, 2, 19, 35) for mode in ("PA", "PA_NZ")),
        _latent_case("PA_BLK_BNSD", -1, 0),
        *(_latent_case(mode, 48, 16) for mode in ("PA_BLK_BNSD", "PA_BLK_NZ")),
        dtypes="FLOAT16",
    ),
    oracle(
        "aclnnKvRmsNormRopeCacheV2",
        _latent,
        *(
            (
                *(
                    T(1, 2, 3, 192),
                    T(192),
                    T(1, 2, 1, 64),
                    T(1, 2, 1, 64),
                    ints(3, 0, 1, dtype="INT64"),
                ),
                *(T(2, 2, 2, 192, **INT8), T(2, 2, 2, 128), floats(2, 192, high=90), None),
                *(floats(2, 192, high=9), None, T(1, 2, 3, 128), 1e-5, mode, True),
            )
            for mode in ("PA_BNSD", "PA_NZ")
        ),
        dtypes="BF16",
        soc="A2",
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnCompressor",
        _compressor,
        (
            *(
                T(2, 5, 1024),
                *WEIGHTS,
                floats(6, 4, 512),
                floats(2, 256),
                ints([1, 0, 9], [4, 2, 5]),
            ),
            *(None, ints(5, 4), ints(0, 5), 2, 2, 1, 0, True),
        ),
        (
            *(T(9, 1024), *WEIGHTS, floats(2, 16, 512), floats(3, 256), ints(1, 0)),
            *(ints(0, 7, 9), None, ints(4, 0), 3, 2, 2, 0, True),
        ),
        (
            *(
                T(2, 1, 1024),
                *(T(128, 1024, low=-0.03, high=0.03),) * 2,
                floats(3, 4, 256),
                floats(4, 128),
                ints([1], [2]),
            ),
            *(None, None, ints(3, 1), 4, 1, 1, 0, False),
        ),
        dtypes="FLOAT16",
        warns=("operator.unspecified",),
    ),
)


UNBOUNDED = dict(zip(("preTokens", "nextTokens"), ALL, strict=True))


def _best_of_two(soc, dtype, query, keys, weights=1, query_scale=1, key_scale=1):
    """The query's heads and the keys are padded with zeros."""
    acl, out = Acl(soc=soc), Tensor("INT32", shape=(1, 1, 1, 1))
    query, keys = (np.pad(x, ((0, rows - len(x)), (0, 126))) for x, rows in ((query, 8), (keys, 2)))
    run(
        acl,
        "aclnnQuantLightningIndexer",
        **{"query": Tensor(dtype, query[None, None]), "key": Tensor(dtype, keys[None, :, None])},
        weights=Tensor("FLOAT16", np.resize(weights, (1, 1, 8))),
        queryDequantScale=Tensor("FLOAT16", np.resize(query_scale, (1, 1, 8))),
        keyDequantScale=Tensor("FLOAT16", np.resize(key_scale, (1, 2, 1))),
        **{"sparseCount": 1, "out": out, **UNBOUNDED},
    )
    return fetched(acl, out).item()


@pytest.mark.parametrize("soc", ["A2", "950"])
@pytest.mark.parametrize(("extra", "best"), [(1, 0), (4, 1)])
def test_an_indexer_rounds_products_of_int8_to_float16(soc, extra, best):
    """From 4096 on its steps are 4, and the earlier key wins a tie."""
    assert _best_of_two(soc, "INT8", [[64, 1]], [[64, 0], [64, extra]]) == best


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_an_indexer_rounds_the_scaled_weights_of_int8_to_float16(soc):
    """The second head's exceeds the first's only by 2 ** -20."""
    step = 2**-10
    factors = [1 + 2 * step, 1 + step], [1, 1 + step]
    assert _best_of_two(soc, "INT8", np.eye(2), np.eye(2), *factors) == 0


@pytest.mark.parametrize(("extra", "best"), [(2**-10, 0), (2**-7, 1)])
def test_an_indexer_of_8_bit_floats_compares_scores_in_bf16(extra, best):
    keys = [[1, 0], [1, 0]]
    assert _best_of_two("950", "FLOAT8_E4M3FN", keys[:1], keys, key_scale=[1, 1 + extra]) == best


def _attend(acl, listed, size=1, value=0, out=None):
    """One head to six keys of zeros. Returns the maximum and the sum."""
    peaks, sums = (Tensor("FLOAT", [[[[7]]]]) for _ in range(2))
    given = {"query": (1, 512), "key": (6, 512), "queryRopeOptional": (1, 64)}
    given |= {"keyRopeOptional": (6, 64)}
    run(
        acl,
        "aclnnSparseFlashAttentionV2",
        **{x: Tensor("BF16", np.zeros((1, rows, 1, width))) for x, (rows, width) in given.items()},
        value=Tensor("BF16", np.resize(value, (1, 6, 1, 512))),
        sparseIndices=Tensor("INT32", [[[listed]]]),
        attentionOut=out or Tensor("BF16", shape=(1, 1, 1, 512)),
        **{"sparseBlockSizeOptional": size, "attentionMode": 2, **UNBOUNDED},
        **{"returnSoftmaxLse": True, "softmaxMax": peaks, "softmaxSum": sums},
    )
    return fetched(acl, peaks).item(), fetched(acl, sums).item()


@pytest.mark.parametrize(("size", "count"), [(1, 2), (2, 4), (4, 6)])
def test_the_a2_counts_the_places_of_a_list_without_keys(size, count):
    assert _attend(Acl(soc="A2"), [-1, -1], size) == (np.float32(-2e38), count)


def test_the_a2_clears_sums_of_values_that_are_huge_or_nan():
    acl, out = Acl(soc="A2"), Tensor("BF16", shape=(1, 1, 1, 512))
    _attend(acl, [0], 8, [3, np.nan, -np.inf, 2.0**40], out)
    assert fetched(acl, out).ravel().tolist() == [3, 0, 0, 0] * 128


def test_sparse_attention_warns_of_a_strided_output():
    acl = Acl(soc="950")
    out = acl.describe(acl.malloc(2048), (1, 1, 1, 512), "BF16", (0, 0, 0, 2), storage=[1024])
    _attend(acl, [0], out=out)
    assert ["as if it were contiguous" in each["message"] for each in acl.findings] == [True]


def _delta_rule(name, g, **states):
    """One sequence on the 950, with one value a head. Each token moves the state halfway to 4."""
    acl, count = Acl(soc="950"), len(g)
    given = {"query": 1, "key": 1, "value": 4, "out": 0}
    given = {each: Tensor("BF16", np.full((count, 1, 1), x)) for each, x in given.items()}
    given["g" if "stateRef" in states else "gOptional"] = Tensor("FLOAT", np.c_[g])
    given["beta"] = Tensor("BF16", np.full((count, 1), 0.5))
    run(acl, name, **given, **states, actualSeqLengths=Tensor("INT32", [count]), scaleValue=1.0)
    return fetched(acl, given["out"]).ravel()


@pytest.mark.parametrize("repeats", [1, 5])
def test_a_recurrent_delta_rule_that_forgets_all(repeats):
    count = 2 * repeats
    out = _delta_rule(
        "aclnnRecurrentGatedDeltaRule",
        [-np.inf, 0] * repeats,
        stateRef=Tensor("FLOAT", np.full((count, 1, 1, 1), 9)),
        ssmStateIndices=Tensor("INT32", np.arange(count)),
    )
    assert out.tolist() == [2, 3] * repeats


def test_a_delta_rule_whose_chunk_ends_by_forgetting_all():
    """Its mask is a factor, so the infinite gate reaches the earlier tokens."""
    states = {name: Tensor("BF16", [[[[0]]]]) for name in ("initialState", "finalState")}
    assert np.isnan(_delta_rule("aclnnChunkGatedDeltaRule", [0, -np.inf], **states)).all()


def _compressed(starts, tokens, width, score=0):
    """Of zeros on the 950, in overlapping groups of 4."""
    acl, batch = Acl(soc="950"), len(starts)
    out = Tensor("BF16", shape=(batch, 1, width))
    run(
        acl,
        "aclnnCompressor",
        x=Tensor("BF16", np.zeros((batch, tokens, 1024))),
        **dict.fromkeys(("wkv", "wgate"), Tensor("BF16", np.zeros((2 * width, 1024)))),
        stateCacheRef=Tensor("FLOAT", np.zeros((batch, 4, 4 * width))),
        ape=Tensor("FLOAT", np.full((4, 2 * width), score)),
        stateBlockTableOptional=Tensor("INT32", np.arange(batch)),
        startPosOptional=Tensor("INT32", starts),
        **{"cmpRatio": 4, "coff": 2, "cacheMode": 2, "stateCacheStrideDim0": 16 * width},
        **{x: Tensor("FLOAT", shape=(batch, 1, 8, width)) for x in ("softmaxScoreOut", "kvOut")},
        cmpKvOut=out,
    )
    return fetched(acl, out), [each["message"] for each in acl.findings]


def test_a_compressor_whose_first_group_has_no_finite_score():
    """The tokens before the first have a finite score, so they get all the weight."""
    assert (_compressed([0], 4, 128, -np.inf)[0] == 0).all()


@pytest.mark.parametrize(
    ("starts", "width", "warns"),
    [([0] * 73, 512, 1), ([1] + [0] * 72, 512, 0), ([0] * 72, 512, 0), ([0] * 73, 128, 0)],
)
def test_sequences_that_a_compressor_skips(starts, width, warns):
    """Of the 72 cores, the first gets two sequences. At a width of 512 a step holds one."""
    assert ["skips some" in each for each in _compressed(starts, 3, width)[1]] == [True] * warns
