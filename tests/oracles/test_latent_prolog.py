"""aclnnMlaProlog, and attention to the cache that it fills, against their steps in double."""

import functools

import ml_dtypes
import numpy as np
import pytest
import torch
from support.library import Acl
from support.low_bits import E4M3, E8M0, HIF8, Tensor, held, largest, mx, nearest
from support.named_calls import Unwritten, fetched, run

from aclnn_emu._ops.attention import latent_prolog

HIDDEN, RANK, HEADS, WIDTH, LATENT, ROPE, TOKENS, BLOCK = 1024, 1536, 2, 128, 512, 64, 18, 16
NARROW = "BF16", "INT8", "INT8", E4M3, E4M3, HIF8  # by weightQuantMode
SHAPES = {
    "Dq": (HIDDEN, RANK),
    "UqQr": (RANK, HEADS * (WIDTH + ROPE)),
    "DkvKr": (HIDDEN, LATENT + ROPE),
}
VALUES = np.arange(-2.0, 3)  # every dtype has them
RANDOM = np.random.default_rng(0)


@functools.cache
def drawn(name):
    codes = np.random.default_rng(len(name)).integers(5, size=SHAPES[name], dtype="u1")
    return codes, VALUES[codes]


def in_tiles(name, dtype, by_tiles):
    """Described by its own shape, or by that of its tiles."""
    table, (k, n) = Tensor(dtype, VALUES).data.view("u2" if dtype == "BF16" else "u1"), SHAPES[name]
    tiles = (
        table[drawn(name)[0]].reshape(k // 16, 16, -1, 32 // table.itemsize).transpose(2, 0, 1, 3)
    )
    tensor = Tensor(dtype, shape=tiles.shape if by_tiles else (k, n), form=29, storage=tiles.shape)
    tensor.data = tiles.ravel().view("u1")
    return tensor


def rounded(x, dtype):
    return x.round().clip(-128, 127) if dtype == "INT8" else nearest(x, dtype)


def dynamic(x, dtype, share=1):
    peaks = abs(x).max(-1, keepdims=True) * share
    scales = peaks / (127 if dtype == "INT8" else largest(dtype))
    return rounded(x.clip(-peaks, peaks) / scales, dtype), scales


def rms_norm(x, gamma, epsilon):
    return torch.rms_norm(torch.tensor(x), gamma.shape, torch.tensor(gamma), epsilon).numpy()


def assert_like(found, wanted):
    """Nearly all to BF16's precision. Rounding to 8 bits may send a few the other way."""
    errors = abs(found.reshape(wanted.shape) - wanted) / abs(wanted).max()
    assert np.quantile(errors, 0.97) < 2**-8 and errors.max() < 0.34


class Layer:
    """The arguments of a call, and what it must give."""

    def __init__(self, version, weights, cache, tokens, does_rope=True):
        self.given, self.wanted, self.weights, self.tokens = {}, {}, weights, tokens
        self.is_late, self.narrow = version > 2, NARROW[weights]
        self.outer = self.narrow if weights > 1 else "BF16"
        x = VALUES[RANDOM.integers(5, size=(TOKENS, HIDDEN))]
        self.given["tokenX"] = Tensor(self.outer, x.reshape(*tokens, -1))
        if weights > 1:
            x = x * self.scales("dequantScaleXOptional", TOKENS, HIDDEN, (TOKENS, 1))
        factors = (0.5, 2.0) if self.is_late else (1, 1)
        self.given |= {"rmsnormEpsilonCq": 300.0, "rmsnormEpsilonCkv": 900.0}
        if self.is_late:
            self.given |= dict(zip(("qcQrScale", "kcScale"), factors, strict=True))
            self.given |= {"weightQuantMode": weights, "kvCacheQuantMode": cache, "tileSize": 128}
            self.given |= dict.fromkeys(("ckvkrRepoMode", "quantScaleRepoMode"), int(cache == 3))
            self.given["queryQuantMode"] = int(cache == 1)
        angles = [self.bf16(f"rope{x}", *tokens, ROPE) for x in ("Cos", "Sin") if does_rope]
        self.angles = [each.reshape(TOKENS, 1, ROPE) for each in angles]
        normal = (
            rms_norm(x @ self.weight("Dq"), self.bf16("rmsnormGammaCq", RANK), 300) * factors[0]
        )
        by_head = (self.narrowed(normal) @ self.weight("UqQr")).reshape(TOKENS, HEADS, -1)
        query = np.einsum(
            "thd,hdc->thc", by_head[..., :WIDTH], self.bf16("weightUk", HEADS, WIDTH, LATENT)
        )
        query_rope, keys = self.rotated(by_head[..., WIDTH:]), x @ self.weight("DkvKr")
        self.latent = (
            rms_norm(keys[:, :LATENT], self.bf16("rmsnormGammaCkv", LATENT), 900) * factors[1]
        )
        self.rope = self.rotated(keys[:, None, LATENT:])[:, 0]
        if cache == 1:
            shape = (1,) if self.is_late else (1, LATENT)
            self.given["quantScaleCkvOptional"] = Tensor("FLOAT", np.full(shape, 20))
            query, scales = dynamic(query, self.narrow)
            self.latent, query_rope = (
                rounded(self.latent * 20, self.narrow),
                query_rope * 20 / scales,
            )
            self.result("dequantScaleQNopeOutOptional", "FLOAT", scales)
        elif cache == 2:
            self.latent = rounded(
                self.latent * self.row("quantScaleCkvOptional", LATENT, 20), "INT8"
            )
            self.rope = rounded(self.rope * self.row("quantScaleCkrOptional", ROPE, 1), "INT8")
        self.result(
            "queryOut", self.narrow if cache == 1 else "BF16", query.reshape(*tokens, HEADS, -1)
        )
        self.result("queryRopeOut", "BF16", query_rope.reshape(*tokens, HEADS, -1))

    def bf16(self, name, *shape):
        self.given[name] = Tensor("BF16", held(RANDOM.normal(size=shape)))
        return self.given[name].values

    def row(self, name, size, around):
        self.given[name] = Tensor("FLOAT", RANDOM.uniform(0.5, 1.5, (1, size)) * around)
        return self.given[name].values

    def scales(self, name, lanes, depth, shape):
        """Powers of two, as [lanes, depth] or broadcasting to that."""
        is_mx = self.weights == 3
        values = 2.0 ** RANDOM.integers(-1, 2, (lanes, depth // 32) if is_mx else shape)
        self.given[name] = Tensor(E8M0 if is_mx else "FLOAT", values)
        return values.repeat(32, 1) if is_mx else values.reshape(lanes, 1)

    def weight(self, name):
        (k, n), dtype = SHAPES[name], self.narrow if name == "UqQr" else self.outer
        self.given[f"weight{name}"] = in_tiles(name, dtype, by_tiles=len(self.tokens) == 2)
        if dtype == "BF16":
            return drawn(name)[1]
        return drawn(name)[1] * self.scales(f"dequantScaleW{name}Optional", n, k, (1, n)).T

    def result(self, name, dtype, values):
        self.given[name], self.wanted[name] = Tensor(dtype, shape=values.shape), values

    def narrowed(self, normal):
        values, scales = held(normal), None
        if self.weights == 3:
            (_, values), (_, pairs) = mx(values, E4M3)
            scales = pairs.reshape(TOKENS, -1)
        elif self.weights:
            values, scales = dynamic(
                normal * self.row("smoothScalesCqOptional", RANK, 1), self.narrow
            )
        if self.is_late:
            self.result("queryNormOutOptional", self.narrow, values.reshape(*self.tokens, -1))
        if self.is_late and self.weights:
            self.result(
                "dequantScaleQNormOutOptional", E8M0 if self.weights == 3 else "FLOAT", scales
            )
        return values if scales is None else values * scales.repeat(RANK // scales.shape[1], 1)

    def rotated(self, x):
        if not self.angles:
            return x
        even, odd, (cos, sin) = x[..., ::2], x[..., 1::2], self.angles
        return np.concatenate([even, odd], -1) * cos + np.concatenate([-odd, even], -1) * sin

    def run(self, acl, version, **more):
        name = "aclnnMlaProlog" + f"V{version}WeightNz" * (version > 1)
        run(
            acl, name, **self.given, **more, **{"doRope": bool(self.angles)} if version == 4 else {}
        )
        for output, wanted in self.wanted.items():
            assert_like(fetched(acl, self.given[output]), wanted)


def placement(layout, tokens, version):
    """The arguments that place the tokens, the first axes of a cache, and each token's slot."""
    name = "cacheIndex" + "Optional" * (version > 2)
    if not layout.startswith("PA"):
        return {}, tokens, np.arange(TOKENS)
    if "BLK" not in layout:
        slots = np.r_[-1, RANDOM.permutation(3 * BLOCK)[1:TOKENS]]
        return {name: Tensor("INT64", slots.reshape(tokens))}, (3, BLOCK), slots
    if len(tokens) == 2:
        return {name: Tensor("INT64", [[2], [0]])}, (3, BLOCK), np.r_[32:41, 0:9]
    given = {
        name: Tensor("INT64", [2, 0, 1]),
        "actualSeqLenOptional": Tensor("INT32", [17, 17, 18]),
    }
    return given, (3, BLOCK), np.r_[32:48, 0, 16]


@pytest.mark.parametrize(
    ("version", "weights", "cache", "layout", "tokens"),
    [
        (1, 1, 2, "PA_BSND", (2, 9)),
        (2, 2, 1, "PA_NZ", (TOKENS,)),
        (3, 0, 0, "PA_BLK_NZ", (TOKENS,)),
        (3, 2, 0, "PA_BLK_BSND", (2, 9)),
        (3, 3, 1, "BSND", (2, 9)),
        (3, 0, 0, "TND", (TOKENS,)),
        (4, 4, 0, "TND", (TOKENS,)),
        (4, 5, 1, "PA_BSND", (TOKENS,)),
    ],
)
def test_prolog(version, weights, cache, layout, tokens):
    acl = Acl(soc="950" if weights > 2 else "A2")
    layer = Layer(version, weights, cache, tokens, does_rope=layout != "TND")
    given, lead, slots = placement(layout, tokens, version)
    if version == 3 and not layer.angles:
        given |= dict.fromkeys(("ropeSin", "ropeCos"), Tensor("BF16", shape=(0,)))
    caches = {
        "kvCacheRef": Tensor(layer.narrow if cache else "BF16", np.ones((*lead, 1, LATENT))),
        "krCacheRef": Tensor("INT8" if cache == 2 else "BF16", np.ones((*lead, 1, ROPE))),
    }
    layer.run(acl, version, cacheModeOptional=layout, **given, **caches)
    for tensor, rows in zip(caches.values(), (layer.latent, layer.rope), strict=True):
        found = fetched(acl, tensor)
        if "NZ" in layout:
            found = found.reshape(3, -1, BLOCK, 16 if tensor.dtype == "BF16" else 32).swapaxes(1, 2)
        found = found.reshape(-1, rows.shape[1])
        assert_like(found[slots[slots >= 0]], rows[slots >= 0])
        assert (np.delete(found, slots[slots >= 0], 0) == 1).all()
    assert acl.rules == []


@pytest.mark.parametrize(
    ("weights", "least", "ends", "warns"),
    [
        (3, TOKENS, [9, 18], True),
        (3, TOKENS, [16, 18], False),
        (3, TOKENS, [18], False),
        (3, TOKENS + 1, [9, 18], False),
        (4, TOKENS, [9, 18], False),
    ],
)
def test_sequences_that_a_large_prolog_joins(monkeypatch, weights, least, ends, warns):
    """The sizes are scaled down: a card's would take gigabytes."""
    for name, value in {"TOKENS": least, "HIDDEN": [HIDDEN], "HEADS": HEADS}.items():
        monkeypatch.setattr(latent_prolog, f"_SPLIT_{name}", value)
    acl, layer = Acl(soc="950"), Layer(3, weights, 0, (TOKENS,))
    given = {
        "kvCacheRef": Tensor("BF16", np.ones((2, BLOCK, 1, LATENT))),
        "krCacheRef": Tensor("BF16", np.ones((2, BLOCK, 1, ROPE))),
        "cacheIndexOptional": Tensor("INT64", [1, 0]),
        "actualSeqLenOptional": Tensor("INT32", ends),
    }
    layer.run(acl, 3, cacheModeOptional="PA_BLK_BSND", **given)
    assert ["sequences as one" in each["message"] for each in acl.findings] == [True] * warns


def ones(blocks, width=LATENT):
    return {
        "kvCacheRef": Tensor("BF16", np.ones((blocks, BLOCK, 1, width))),
        "krCacheRef": Tensor("BF16", np.ones((blocks, BLOCK, 1, ROPE))),
    }


def test_an_early_prolog_leaves_the_rest_of_a_wide_row():
    acl, layer, caches = Acl(soc="A2"), Layer(2, 0, 0, (TOKENS,)), ones(2, LATENT + 64)
    slots = Tensor("INT64", np.arange(TOKENS))
    layer.run(acl, 2, cacheModeOptional="PA_BSND", cacheIndex=slots, **caches)
    found = fetched(acl, caches["kvCacheRef"]).reshape(2 * BLOCK, -1)
    assert_like(found[:TOKENS, :LATENT], layer.latent)
    assert (found[:, LATENT:] == 1).all() and (found[TOKENS:] == 1).all() and acl.rules == []


@pytest.mark.parametrize("last", [12, 40])
def test_the_last_sequence_takes_the_remaining_tokens(last):
    acl, layer, caches = Acl(soc="A2"), Layer(3, 0, 0, (TOKENS,)), ones(2)
    given = {"cacheIndexOptional": Tensor("INT64", [1, 0]), "cacheModeOptional": "PA_BLK_BSND"}
    layer.run(acl, 3, actualSeqLenOptional=Tensor("INT32", [5, last]), **given, **caches)
    found = fetched(acl, caches["kvCacheRef"]).reshape(-1, LATENT)
    assert_like(found[np.r_[16:21, 0:13]], layer.latent)


def test_a_prolog_with_a_strided_query():
    acl, layer = Acl(soc="A2"), Layer(3, 0, 0, (TOKENS,))
    layer.given["queryRopeOut"].layout = {"strides": (ROPE, TOKENS * ROPE, 1)}
    del layer.wanted["queryRopeOut"]
    layer.run(acl, 3, cacheIndexOptional=Tensor("INT64", np.arange(TOKENS)), **ones(2))
    assert ["queryRopeOut has strides" in each["message"] for each in acl.findings] == [True]


@pytest.mark.parametrize("weights", [1, 2])
def test_an_empty_cache_of_tiles(weights):
    acl, layer = Acl(soc="A2"), Layer(3, weights, 3, (TOKENS,))
    given = {
        "kvCacheRef": Tensor("INT8", shape=(0, BLOCK, 1, 656)),
        "krCacheRef": Tensor("BF16", shape=(0,)),
        "kNopeClipAlphaOptional": Tensor("FLOAT", [1]),
    }
    layer.run(acl, 3, cacheIndexOptional=Tensor("INT64", np.arange(TOKENS)), **given)
    assert ["no kernel" in each["message"] for each in acl.findings] == [True] * (weights == 2)


@pytest.mark.parametrize(("weights", "version"), [(2, ""), (3, "V2"), (5, "V2")])
def test_attention_to_a_cache_of_tiles(weights, version):
    acl, layer = Acl(soc="950" if weights > 2 else "A2"), Layer(3, weights, 3, (TOKENS,))
    cache, slots = Unwritten(layer.narrow, 3, BLOCK, 1, 656), np.r_[32:48, 0:2]
    clip = {"kNopeClipAlphaOptional": Tensor("FLOAT", [0.75])} if weights == 2 else {}
    caches = {"kvCacheRef": cache, "krCacheRef": Tensor("BF16", shape=(0,))}
    layer.run(acl, 3, cacheIndexOptional=Tensor("INT64", slots), **caches, **clip)
    cache.fetch(acl)
    values, rope, scales = np.split(cache.data.reshape(-1, 656)[slots], [512, 640], 1)
    (elements := Tensor(layer.narrow, shape=values.shape)).data = values.ravel()
    rope, scales = rope.copy().view(ml_dtypes.bfloat16).astype(float), scales.copy().view("f4")
    wanted = dynamic(layer.latent.reshape(TOKENS, 4, -1), layer.narrow, 0.75 if clip else 1)
    for found, expected in zip((elements.values, scales, rope), (*wanted, layer.rope), strict=True):
        assert_like(found, expected)

    keys = torch.tensor(np.hstack([elements.values * scales.repeat(128, 1), rope]))
    query, out = held(RANDOM.normal(size=(2, HEADS, 576))), Tensor("BF16", shape=(2, HEADS, LATENT))
    lists = np.full((2, 1, 2048), -1)
    lists[:, 0, :3] = [[17, 3, 16], [17, 0, -1]]
    sinks = {"sinksOptional": Tensor("FLOAT", [1, 2])} if version else {}
    run(
        acl,
        f"aclnnKvQuantSparseFlashAttention{version}",
        **{"query": Tensor("BF16", query), "key": cache, "value": cache, "attentionOut": out},
        sparseIndices=Tensor("INT32", lists),
        blockTableOptional=Tensor("INT32", [[2, 0]]),
        actualSeqLengthsQueryOptional=Tensor("INT32", [2]),
        actualSeqLengthsKvOptional=Tensor("INT32", [TOKENS]),
        **{"layoutQueryOptional": "TND", "layoutKvOptional": "PA_BSND", "sparseMode": 3},
        **dict.fromkeys(("keyQuantMode", "valueQuantMode", "attentionMode"), 2),
        **dict.fromkeys(("preTokens", "nextTokens"), 2**63 - 1),
        **{"sparseBlockSize": 1, "quantScaleRepoMode": 1, "tileSize": 128, "ropeHeadDim": ROPE},
        **{"scaleValue": 0.001, **sinks},
    )
    sink = torch.tensor([[1.0], [2.0]]) if sinks else torch.full((2, 1), -torch.inf)
    for row, seen in enumerate(([3, 16], [17, 0])):
        scores = torch.hstack([torch.tensor(query[row]) @ keys[seen].T * 0.001, sink])
        assert_like(
            fetched(acl, out)[row], (scores.softmax(1)[:, :-1] @ keys[seen, :LATENT]).numpy()
        )
    assert acl.rules == ["operator.unspecified"] * (weights > 2)  # of short lists on the 950
