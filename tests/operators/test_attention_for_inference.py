"""Attention for inference beyond its oracle: what the checkers see, narrow floats and memory."""

import ctypes
import tracemalloc

import numpy as np
import pytest
from support.draws import RANDOM
from support.library import Acl
from support.low_bits import E2M1, E4M3, E8M0, Tensor, held, like, nearest, normal, values_of
from support.named_calls import Unwritten, arguments, fetched, placed, run

FUSED = "aclnnFusedInferAttentionScoreV5"
UNSPECIFIED, UNWRITTEN = "operator.unspecified", "memory.uninitialized"


def halves(*shape):
    return Tensor("FLOAT16", normal(*shape, dtype="FLOAT16"))


def ints(values):
    return Tensor("INT32", values)


def softmax_product(query, key, value):
    """Of [tokens, heads, width]."""
    scores = np.einsum("qnd,knd->nqk", query, key) / 8
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("nqk,knd->qnd", weights / weights.sum(-1, keepdims=True), value)


def write(cache, slots):
    rows = halves(len(slots), 2, 16)
    return {
        "key": rows,
        "keyCacheRef": cache,
        "slotMapping": ints(slots),
    }


def decode(cache, length, **given):
    return given | {
        **{"query": halves(1, 1, 32), "key": cache, "value": cache, "numHeads": 2},
        **{"blockTableOptional": ints([[2, 0, -1]]), "actualSeqLengthsKvOptional": [length]},
        **{"blockSize": 16, "attentionOut": halves(1, 1, 32)},
    }


def viewed(acl, tensor, *shape):
    return acl.tensor_list([acl.describe(tensor.address, shape, tensor.dtype)])


@pytest.mark.parametrize(
    ("order", "written", "read"),
    [("Norm", (3, 16, 2, 16), (3, 16, 32)), ("PA_NZ", (3, 2, 16, 16), (3, 2, 1, 16, 16))],
)
def test_a_step_may_read_only_the_slots_that_were_written(order, written, read):
    acl, cache = Acl(soc="950"), Unwritten("FLOAT16", *written)
    given = write(cache, [*range(32, 48), 0, -1])
    given |= {"value": given["key"], "valueCacheRef": halves(*written), "cacheModeOptional": order}
    run(acl, "aclnnScatterPaKvCache", **given)
    for length, rules in ((17, []), (18, [UNWRITTEN])):
        run(acl, FUSED, **decode(viewed(acl, cache, *read), length))
        assert acl.rules == rules


def test_keys_before_a_window_are_not_read():
    acl, cache = Acl(soc="950"), Unwritten("FLOAT16", 3, 16, 2, 16)
    run(acl, "aclnnScatterPaCache", **write(cache, [0, 1]))
    window = {"sparseMode": 4, "attenMaskOptional": Tensor("BOOL", ~np.tri(2048, dtype=bool))}
    for before, rules in ((1, []), (2, [UNWRITTEN])):
        run(acl, FUSED, **decode(viewed(acl, cache, 3, 16, 32), 18, preTokens=before, **window))
        assert acl.rules == rules


@pytest.mark.parametrize(("slot", "races"), [(1, False), (0, True)])
def test_another_stream_may_write_other_slots(slot, races):
    acl, cache = Acl(soc="950"), halves(3, 16, 2, 16)
    writing = arguments(acl, "aclnnScatterPaCache", write(cache, [slot]))
    reading = arguments(acl, FUSED, decode(viewed(acl, cache, 3, 16, 32), 17))
    acl.launch("aclnnScatterPaCache", *writing, stream=acl.make("aclrtCreateStream"))
    acl.launch(FUSED, *reading, stream=acl.make("aclrtCreateStream"))
    acl.ok("aclrtSynchronizeDevice")
    assert acl.rules == ["stream.race"] * races


def test_a_gather_writes_only_its_tokens():
    acl, cache, out = Acl(soc="950"), halves(3, 4, 2, 16), Unwritten("FLOAT16", 1, 4, 32)
    rows = acl.describe(placed(acl, out).address, (4, 2, 16), "FLOAT16")
    given = {"keyCache": cache, "valueCache": cache, "keyRef": rows, "valueRef": halves(4, 2, 16)}
    run(
        acl,
        "aclnnGatherPaKvCache",
        **given,
        blockTables=ints([[1]]),
        seqLens=ints([3]),
        cacheMode="Norm",
    )
    step = {"query": halves(1, 1, 32), "key": out, "value": out, "attentionOut": halves(1, 1, 32)}
    for length, rules in ((3, []), (4, [UNWRITTEN])):
        run(acl, FUSED, **step, numHeads=2, actualSeqLengthsKvOptional=[length])
        assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "offset", "rules"), [("A2", 4, [UNSPECIFIED]), ("A2", 0, []), ("950", 4, [])]
)
def test_an_offset_that_a_tiled_gather_misreads_gets_a_warning(soc, offset, rules):
    acl, cache, out = Acl(soc=soc), halves(2, 1, 4, 16), halves(3, 16)
    given = {"keyCache": cache, "valueCache": cache, "keyRef": out, "valueRef": halves(3, 16)}
    places = {"blockTables": ints([[0, 1]]), "seqOffsetOptional": ints([offset])}
    run(acl, "aclnnGatherPaKvCache", **given, **places, seqLens=ints([3]), cacheMode="PA_NZ")
    np.testing.assert_array_equal(fetched(acl, out), cache.values[offset // 4, 0, :3])
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "size", "differs", "warns"),
    [
        ("950", 1, True, True),
        ("950", 1, False, False),
        ("A2", 4, True, True),
        ("A2", 8, True, False),
    ],
)
def test_values_that_sparse_attention_ignores_get_a_warning(soc, size, differs, warns):
    acl, key, out = Acl(soc=soc), halves(1, 1, 1, 512), halves(1, 1, 1, 512)
    value = Tensor("FLOAT16", -key.values if differs else key.values)
    run(
        acl,
        "aclnnSparseFlashAttention",
        **{"query": halves(1, 1, 1, 512), "key": key, "value": value, "attentionOut": out},
        **dict.fromkeys(("queryRopeOptional", "keyRopeOptional"), halves(1, 1, 1, 64)),
        **dict.fromkeys(("preTokens", "nextTokens"), 2**63 - 1),
        **{"sparseIndices": ints([[[[0]]]]), "sparseBlockSizeOptional": size, "attentionMode": 2},
        **{each: Tensor("FLOAT", [0]) for each in ("softmaxMax", "softmaxSum")},
    )
    np.testing.assert_array_equal(fetched(acl, out), value.values)
    assert acl.rules == [UNSPECIFIED] * warns


def test_two_values_for_one_slot_are_reported():
    acl = Acl(soc="950")
    given = write(halves(3, 4, 2, 16), [5, -1, -1, 5])
    run(acl, "aclnnScatterPaCache", **given | {"key": Tensor("FLOAT16", np.ones((4, 2, 16)))})
    assert acl.rules == []
    run(acl, "aclnnScatterPaCache", **given)
    assert acl.rules == ["index.duplicate"]


@pytest.mark.parametrize(
    ("mask", "rules"),
    [(lambda lower: ~lower, []), (np.asarray, [UNSPECIFIED]), (np.zeros_like, [UNSPECIFIED])],
)
def test_a_causal_mode_needs_its_triangle(mask, rules):
    acl, x = Acl(soc="950"), halves(1, 2, 16)
    causal = {"sparseMode": 3, "attenMaskOptional": Tensor("BOOL", mask(np.tri(2048, dtype=bool)))}
    run(acl, FUSED, query=x, key=x, value=x, attentionOut=halves(1, 2, 16), numHeads=1, **causal)
    assert acl.rules == rules


@pytest.mark.parametrize("name", ["aclnnIncreFlashAttentionV2", "aclnnPromptFlashAttention"])
def test_early_versions_drop_the_shift_with_a_warning(name):
    acl, cache, out = Acl(soc="A2"), halves(1, 3, 16), halves(1, 1, 16)
    given = {"query": halves(1, 1, 16), "key": cache, "value": cache, "numHeads": 1}
    run(acl, name, **given, inputLayout="BSH", pseShift=halves(1, 1, 1, 3), attentionOut=out)
    np.testing.assert_allclose(fetched(acl, out)[0], cache.values.mean(1), atol=2e-3)
    assert acl.rules == [UNSPECIFIED]


def test_a_step_on_a2_takes_a_triangle_as_any_mask():
    """Its first row, which is the first sequence's, shows one key."""
    acl, cache, out = Acl(soc="A2"), halves(1, 3, 16), halves(1, 1, 16)
    causal = {"sparseMode": 3, "attenMaskOptional": Tensor("BOOL", ~np.tri(2048, dtype=bool))}
    given = {"query": halves(1, 1, 16), "key": cache, "value": cache, "numHeads": 1}
    run(
        acl,
        "aclnnFusedInferAttentionScoreV4",
        **given,
        **causal,
        inputLayout="BSH",
        attentionOut=out,
    )
    assert np.array_equal(fetched(acl, out), cache.values[:, :1])
    assert acl.rules == [UNSPECIFIED]


def test_queries_after_the_last_sequence_are_padding_on_a2():
    acl, query, cache, out = Acl(soc="A2"), halves(5, 2, 64), halves(4, 2, 64), halves(5, 2, 64)
    given = {"query": query, "key": cache, "value": cache, "numHeads": 2, "scaleValue": 1 / 8}
    given |= {"actualSeqLengthsOptional": [3], "actualSeqLengthsKvOptional": [4]}
    run(acl, "aclnnFusedInferAttentionScoreV4", **given, inputLayout="TND", attentionOut=out)
    expected = softmax_product(query.values[:3], cache.values, cache.values)
    np.testing.assert_allclose(fetched(acl, out)[:3], expected, 2e-3, 2e-3)


def test_the_largest_workspace_serves_every_length():
    acl, cache, size = Acl(soc="950"), halves(3, 16, 32), ctypes.c_uint64()
    results = ctypes.byref(size), ctypes.byref(ctypes.c_void_p())
    acl.ok(FUSED + "GetMaxWorkspaceSize", *arguments(acl, FUSED, decode(cache, 1)), *results)
    assert 0 < acl.prepare(FUSED, *arguments(acl, FUSED, decode(cache, 48)))[1] <= size.value


def test_memory_grows_with_the_sequence():
    acl, x = Acl(soc="950"), halves(6000, 1, 4)
    given = {"query": x, "key": x, "value": x, "attentionOut": halves(6000, 1, 4), "numHeads": 1}
    ends = {"actualSeqLengthsOptional": [6000], "actualSeqLengthsKvOptional": [6000]}
    tracemalloc.start()
    try:
        run(acl, FUSED, **given, **ends, inputLayout="TND")
        assert tracemalloc.get_traced_memory()[1] < 4 * 6000**2 / 6
    finally:
        tracemalloc.stop()


def powers(*shape):
    return 2.0 ** RANDOM.integers(-2, 2, shape)


def check(expected, dtype="FLOAT16", **given):
    acl, out = Acl(soc="950"), like(dtype, expected)
    run(acl, FUSED, **given, numHeads=2, scaleValue=1 / 8, attentionOut=out)
    np.testing.assert_allclose(fetched(acl, out), expected, 2e-3, 2e-3)
    assert acl.rules == []


def scaled(key, key_mode, value, value_mode):
    scales = {"keyAntiquantScaleOptional": key, "valueAntiquantScaleOptional": value}
    return scales | {"keyAntiquantMode": key_mode, "valueAntiquantMode": value_mode}


def test_an_fp4_cache_with_a_scale_for_32_channels():
    query, scale = halves(1, 3, 2, 64), powers(1, 1, 2, 5, 2)
    elements = RANDOM.choice(values_of(E2M1), (1, 5, 2, 64))
    plain = elements[0] * scale[0, 0].swapaxes(0, 1).repeat(32, -1)
    cache, scale = Tensor(E2M1, elements), Tensor(E8M0, scale)
    expected = softmax_product(query.values[0], plain, plain)[None]
    check(
        expected,
        query=query,
        key=cache,
        value=cache,
        inputLayout="BSND",
        **scaled(scale, 6, scale, 6),
    )


def test_an_fp8_cache_and_an_fp8_result():
    """With one key the result is that key's value, so its rounding is not in doubt."""
    elements, scale = normal(1, 1, 2, 64, dtype=E4M3), halves(2, 64)
    expected = nearest(elements * scale.values * 256, E4M3)
    assert abs(expected).max() == 448
    cache, options = Tensor(E4M3, elements), scaled(scale, 0, scale, 0)
    options |= {"quantScale2Optional": Tensor("FLOAT", [256]), "inputLayout": "BSND"}
    check(expected, E4M3, query=halves(1, 1, 2, 64), key=cache, value=cache, **options)


@pytest.mark.parametrize("is_paged", [False, True])
def test_mx_queries_keys_and_values(is_paged):
    """A value's scale serves 32 tokens, and each sequence starts a pair of them."""
    query, key, value = (normal(n, 2, 64, dtype=E4M3) for n in (3, 192, 192))
    query_scale, key_scale, value_scale = powers(3, 2, 1, 2), powers(192, 2, 1, 2), powers(6, 2, 64)
    q, k = (x * s[:, :, 0].repeat(32, -1) for x, s in ((query, query_scale), (key, key_scale)))
    v = value * value_scale.repeat(32, 0)
    first, second = np.r_[:40], np.r_[64:164]
    expected = np.r_[
        softmax_product(q[:1], k[first], v[first]), softmax_product(q[1:], k[second], v[second])
    ]
    value_scale = np.moveaxis(value_scale.reshape(3, 2, 2, 64), 1, -1)
    if is_paged:
        cache = [x.reshape(3, 64, *x.shape[1:]).swapaxes(1, 2) for x in (key, value, key_scale)]
        given = {"blockTableOptional": ints([[0, 0], [1, 2]]), "blockSize": 64}
        query_scale = query_scale.swapaxes(0, 1)[:, :, None]
        value_scale = value_scale[:, :, None]
    else:
        cache, given = [x[np.r_[first, second]] for x in (key, value, key_scale)], {}
    given |= scaled(Tensor(E8M0, cache[2]), 6, Tensor(E8M0, value_scale), 8)
    given |= {"dequantScaleQueryOptional": Tensor(E8M0, query_scale), "queryQuantMode": 6}
    given |= {"key": Tensor(E4M3, cache[0]), "value": Tensor(E4M3, cache[1]), "inputLayout": "TND"}
    given |= {"actualSeqLengthsKvOptional": [40, 100 if is_paged else 140]}
    check(expected, query=Tensor(E4M3, query), actualSeqLengthsOptional=[1, 3], **given)


def test_fp8_queries_with_a_scale_for_each_slot_of_the_keys():
    query, cache = normal(2, 3, 128, dtype=E4M3), normal(2, 2, 128, 128, dtype=E4M3)
    scales = [held(powers(*shape) * 0.7, "FLOAT") for shape in ((2, 3), (2, 2, 128), (2,))]
    k, v = (
        np.concatenate((cache * scale)[::-1], 1).swapaxes(0, 1)[:130]
        for scale in (scales[1][..., None], scales[2][:, None, None])
    )
    expected = softmax_product((query * scales[0][..., None]).swapaxes(0, 1), k, v)
    query_scale, key_scale, value_scale = (Tensor("FLOAT", each) for each in scales)
    given = scaled(key_scale, 3, value_scale, 2) | dict.fromkeys(
        ("key", "value"), Tensor(E4M3, cache)
    )
    given |= {
        "dequantScaleQueryOptional": query_scale,
        "queryQuantMode": 3,
        "inputLayout": "NTD_TND",
    }
    given |= {
        "actualSeqLengthsOptional": [3],
        "actualSeqLengthsKvOptional": [130],
        "blockSize": 128,
    }
    check(expected, query=Tensor(E4M3, query), blockTableOptional=ints([[1, 0]]), **given)


def test_fp4_is_scattered_by_whole_bytes():
    acl, rows = Acl(soc="950"), RANDOM.choice(values_of(E2M1), (2, 2, 6))
    cache, expected = Tensor(E2M1, np.ones((2, 2, 2, 6))), np.ones((4, 2, 6))
    given = {"key": Tensor(E2M1, rows), "keyCacheRef": cache, "slotMapping": ints([3, 0])}
    run(acl, "aclnnScatterPaCache", **given)
    expected[[3, 0]] = rows
    assert np.array_equal(fetched(acl, cache).reshape(4, 2, 6), expected)
