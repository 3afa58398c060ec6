"""Attention for inference where kernels differ: rows without keys, and INT8 prompts."""

import numpy as np
import pytest
from support.draws import RANDOM
from support.library import Acl
from support.low_bits import Tensor, normal
from support.named_calls import fetched, run

FUSED, PROMPT = "aclnnFusedInferAttentionScoreV4", "aclnnPromptFlashAttentionV3"
STEP = "aclnnIncreFlashAttentionV4"
FUSED_ON = {"A2": FUSED, "950": "aclnnFusedInferAttentionScoreV5"}
UNSPECIFIED = "operator.unspecified"
ONE_HEAD = {"numHeads": 1, "inputLayout": "BSH", "preTokens": 99, "nextTokens": 99}


def halves(*shape):
    return Tensor("FLOAT16", normal(*shape, dtype="FLOAT16"))


@pytest.mark.parametrize("dtype", ["BOOL", "FLOAT16"])
@pytest.mark.parametrize(("mode", "is_cleared"), [(0, False), (1, False), (2, True), (3, True)])
def test_inner_precise_decides_a_row_that_the_mask_hides(mode, is_cleared, dtype):
    acl, cache, out = Acl(soc="A2"), halves(1, 3, 16), halves(1, 2, 16)
    given = {"query": halves(1, 2, 16), "key": cache, "value": cache, "attentionOut": out}
    mask = Tensor(dtype, [[1, 1, 1], [1, 0, 1]])
    run(acl, PROMPT, **given, **ONE_HEAD, attenMask=mask, innerPrecise=mode)
    expected = [cache.values[0].mean(0) * (not is_cleared), cache.values[0, 1]]
    np.testing.assert_allclose(fetched(acl, out)[0], expected, atol=2e-3)
    assert acl.rules == []


@pytest.mark.parametrize(("name", "rows"), [(STEP, 1), (PROMPT, 16)])
def test_a_hidden_row_is_the_mean_on_the_310p_too(name, rows):
    acl, cache, out = Acl(soc="310P"), halves(1, 16, 16), halves(1, rows, 16)
    given = {"query": halves(1, rows, 16), "key": cache, "value": cache, "attentionOut": out}
    given |= ONE_HEAD if name == PROMPT else {"numHeads": 1, "inputLayout": "BSH"}
    run(acl, name, **given, attenMask=Tensor("BOOL", np.ones((rows, 16))), innerPrecise=1)
    np.testing.assert_allclose(fetched(acl, out)[0, -1], cache.values[0].mean(0), atol=2e-3)
    assert acl.rules == []


def test_a_hidden_row_keeps_its_scores_on_the_310p_in_high_precision():
    acl, x, out = Acl(soc="310P"), halves(1, 16, 16), halves(1, 16, 16)
    given = {"query": x, "key": x, "value": x, "attentionOut": out, "scaleValue": 0.25}
    run(acl, PROMPT, **given, **ONE_HEAD, attenMask=Tensor("BOOL", np.ones((16, 16))))
    weights = np.exp(x.values @ x.values.mT / 4)
    expected = weights @ x.values / weights.sum(-1, keepdims=True)
    np.testing.assert_allclose(fetched(acl, out), expected, atol=4e-3)


def test_a_mask_of_float16_is_cast_to_bytes():
    acl, cache, out = Acl(soc="A2"), halves(1, 3, 16), halves(1, 1, 16)
    given = {"query": halves(1, 1, 16), "key": cache, "value": cache, "attentionOut": out}
    run(
        acl, PROMPT, **given, **ONE_HEAD, attenMask=Tensor("FLOAT16", [[1, 0.5, 1]]), innerPrecise=2
    )
    np.testing.assert_array_equal(fetched(acl, out)[0, 0], cache.values[0, 1])


@pytest.mark.parametrize(
    ("band", "is_causal", "warns"),
    [((99, 0), True, False), ((99, 0), False, True), ((0, 99), True, True), ((1, 1), False, False)],
)
def test_a_mask_that_shows_keys_outside_the_band_gets_a_warning(band, is_causal, warns):
    acl, x, out = Acl(soc="A2"), halves(1, 2, 16), halves(1, 2, 16)
    given = ONE_HEAD | dict(zip(("preTokens", "nextTokens"), band, strict=True))
    mask = Tensor("BOOL", [[0, is_causal], [0, 0]])
    run(acl, PROMPT, **given, query=x, key=x, value=x, attentionOut=out, attenMask=mask)
    first, second, both = *x.values[0], x.values[0].mean(0)
    expected = [first if is_causal or not band[1] else both, both if band[0] else second]
    np.testing.assert_allclose(fetched(acl, out)[0], expected, atol=2e-3)
    assert acl.rules == [UNSPECIFIED] * warns


@pytest.mark.parametrize("soc", ["310P", "A2"])
@pytest.mark.parametrize("heads", [1, 2])
def test_several_heads_in_nsd_get_a_warning_on_the_310p(soc, heads):
    acl, x = Acl(soc=soc), halves(heads, 3, 16)
    given = ONE_HEAD | {"numHeads": heads, "inputLayout": "NSD"}
    run(acl, PROMPT, **given, query=x, key=x, value=x, attentionOut=halves(heads, 3, 16))
    assert acl.rules == [UNSPECIFIED] * (heads > 1 and soc == "310P")


@pytest.mark.parametrize("name", [STEP, PROMPT])
@pytest.mark.parametrize(
    ("seen", "warns"),
    [([[1, 1]], False), ([[0, 1]], True), ([[2, 2], [2, 2]], False), ([[0, 0], [1, 1]], True)],
)
def test_a_mask_for_each_head_gets_a_warning_if_a_card_reads_another(name, seen, warns):
    """`seen` is the one key that each head of each sequence sees."""
    acl, seen = Acl(soc="A2"), np.array(seen)[..., None, None]
    cache, query, out = (halves(len(seen), 2, tokens, 16) for tokens in (3, 1, 1))
    given = {"query": query, "key": cache, "value": cache, "attentionOut": out, "numHeads": 2}
    given |= {"sparseMode": 1} if name == PROMPT else {}
    run(acl, name, **given, inputLayout="BNSD", attenMask=Tensor("BOOL", np.arange(3) != seen))
    np.testing.assert_array_equal(fetched(acl, out), np.take_along_axis(cache.values, seen, 2))
    assert acl.rules == [UNSPECIFIED] * warns


@pytest.mark.parametrize("soc", ["310P", "A2"])
@pytest.mark.parametrize(("shape", "is_misread"), [((1, 2, 16, 16), True), ((1, 16, 32), False)])
def test_pages_by_heads_get_a_warning_on_the_310p(soc, shape, is_misread):
    acl, cache = Acl(soc=soc), halves(*shape)
    given = {"query": halves(1, 2, 1, 16), "attentionOut": halves(1, 2, 1, 16), "numHeads": 2}
    given |= {"blocktable": Tensor("INT32", [[0]]), "blockSize": 16, "actualSeqLengths": [9]}
    run(acl, STEP, **given, key=cache, value=cache, inputLayout="BNSD")
    assert acl.rules == [UNSPECIFIED] * (is_misread and soc == "310P")


@pytest.mark.parametrize("soc", ["310P", "A2"])
@pytest.mark.parametrize(("shape", "is_misread"), [((2,), True), ((2, 32), False)])
def test_one_scale_for_a_cache_gets_a_warning_on_the_310p(soc, shape, is_misread):
    acl, cache = Acl(soc=soc), Tensor("INT8", np.ones((1, 3, 32)))
    given = {"query": halves(1, 1, 32), "attentionOut": halves(1, 1, 32), "numHeads": 1}
    run(
        acl, STEP, **given, key=cache, value=cache, inputLayout="BSH", antiquantScale=halves(*shape)
    )
    assert acl.rules == [UNSPECIFIED] * (is_misread and soc == "310P")


@pytest.mark.parametrize("soc", ["310P", "A2"])
@pytest.mark.parametrize(
    ("columns", "lengths", "is_misread"),
    [
        (16, {"actualSeqLengths": [9, 9]}, False),
        (32, {}, True),
        (16, {"actualSeqLengths": [9]}, True),
        (16, {"actualSeqLengthsKv": [9]}, True),
    ],
)
def test_a_padded_mask_or_one_length_gets_a_warning_on_the_310p(soc, columns, lengths, is_misread):
    acl, x, mask = Acl(soc=soc), halves(2, 16, 16), Tensor("BOOL", ~np.tri(16, columns, dtype=bool))
    given = {"query": x, "key": x, "value": x, "attentionOut": halves(2, 16, 16)}
    run(acl, PROMPT, **given, **ONE_HEAD, **lengths, attenMask=mask)
    assert acl.rules == [UNSPECIFIED] * (is_misread and soc == "310P")


def test_a_prompt_of_one_token_takes_the_first_row_of_a_plain_mask():
    acl, cache, out = Acl(soc="A2"), halves(2, 3, 16), halves(2, 1, 16)
    given = {"query": halves(2, 1, 16), "key": cache, "value": cache, "attentionOut": out}
    run(acl, PROMPT, **given, **ONE_HEAD, attenMask=Tensor("BOOL", ~np.tri(3, dtype=bool)))
    np.testing.assert_array_equal(fetched(acl, out), cache.values[:, :1])


@pytest.mark.parametrize(
    ("soc", "rows", "width", "expected"),
    [
        ("A2", 1, 128, -3.4e38),
        ("A2", 1, 256, -3.4e38),
        ("A2", 2, 128, np.inf),
        ("950", 1, 128, np.inf),
    ],
)
def test_the_logarithm_of_a_sequence_without_keys(soc, rows, width, expected):
    acl, cache, lse = Acl(soc=soc), halves(1, 3, width), Tensor("FLOAT", shape=(1, 1, rows, 1))
    given = {"query": halves(1, rows, width), "key": cache, "value": cache}
    given |= {"attentionOut": halves(1, rows, width), "softmaxLse": lse, "softmaxLseFlag": True}
    run(acl, FUSED_ON[soc], **given, **ONE_HEAD, actualSeqLengthsKvOptional=[0])
    np.testing.assert_array_equal(fetched(acl, lse), np.float32(expected))


def run_fused(soc, rows, width=128, out="FLOAT16", **options):
    """Attention of one head to three keys. Returns the first channel, and the logarithms."""
    acl, cache = Acl(soc=soc), Tensor("FLOAT16", np.ones((1, 3, width)))
    result, lse = Tensor(out, shape=(1, rows, width)), Tensor("FLOAT", shape=(1, 1, rows, 1))
    given = {"query": halves(1, rows, width), "key": cache, "value": cache, "attentionOut": result}
    given |= {"softmaxLse": lse, "softmaxLseFlag": True, "numKeyValueHeads": 1}
    run(acl, FUSED_ON[soc], **given | ONE_HEAD | options)
    assert acl.rules == []
    return fetched(acl, result)[0, :, 0].tolist(), fetched(acl, lse).ravel()


FIRST_ROW_HIDDEN = {"attenMaskOptional": Tensor("BOOL", [[[1, 1, 1], [0, 0, 0]]])}


@pytest.mark.parametrize(
    ("soc", "width", "rows", "mode", "expected"),
    [
        ("A2", 128, 2, 0, -1e12),
        ("A2", 256, 1, 0, -1e12),
        ("A2", 128, 2, 2, np.inf),
        ("950", 128, 2, 0, np.inf),
    ],
)
def test_the_logarithm_of_a_hidden_row(soc, width, rows, mode, expected):
    mask = Tensor("BOOL", np.ones((1, rows, 3)))
    _, logarithms = run_fused(soc, rows, width, attenMaskOptional=mask, innerPrecise=mode)
    np.testing.assert_array_equal(logarithms, np.float32(expected))


@pytest.mark.parametrize(("soc", "hidden"), [("A2", 1), ("950", 0)])
def test_the_950_clears_a_hidden_row_of_latent_attention(soc, hidden):
    ropes = {"queryRopeOptional": halves(1, 2, 64), "keyRopeOptional": halves(1, 3, 64)}
    assert run_fused(soc, 2, 512, **ropes, **FIRST_ROW_HIDDEN)[0] == [hidden, 1]


def test_a_sink_does_not_count_in_a_hidden_row():
    sink = Tensor("FLOAT16", [0])
    values, logarithms = run_fused("950", 2, **FIRST_ROW_HIDDEN, learnableSinkOptional=sink)
    assert values == [0, 0.75]
    np.testing.assert_allclose(logarithms, [np.inf, np.log(4)], 1e-6)


@pytest.mark.parametrize("soc", ["A2", "950"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"actualSeqLengthsOptional": [1]}, {"A2": [12, 0], "950": [12, 0]}),
        ({"actualSeqLengthsKvOptional": [0]}, {"A2": [0, 0], "950": [0, 0]}),
        ({"actualSeqLengthsKvOptional": [0]}, {"A2": [10], "950": [0]}),
        (FIRST_ROW_HIDDEN, {"A2": [12, 12], "950": [12, 12]}),
        (FIRST_ROW_HIDDEN | {"innerPrecise": 2}, {"A2": [10, 12], "950": [0, 12]}),
    ],
)
def test_which_empty_rows_get_the_offset(soc, options, expected):
    factors = {"quantScale2Optional": Tensor("FLOAT", [2])}
    factors["quantOffset2Optional"] = Tensor("FLOAT", [10])
    values, _ = run_fused(soc, len(expected[soc]), out="INT8", **factors, **options)
    assert values == expected[soc]


@pytest.mark.parametrize(
    "options",
    [
        {"actualSeqLengthsOptional": [0]},
        {"actualSeqLengthsOptional": [1], "queryPaddingSizeOptional": Tensor("INT64", [1])},
    ],
)
def test_a_step_with_a_quantised_cache_ignores_the_lengths_of_its_queries(options):
    given = dict.fromkeys(("key", "value"), Tensor("INT8", np.ones((1, 3, 128))))
    scales = "keyAntiquantScaleOptional", "valueAntiquantScaleOptional"
    given |= dict.fromkeys(scales, Tensor("FLOAT16", [2]))
    assert run_fused("950", 1, **given, **options)[0] == [2]


def run_packed(soc, query_ends, key_ends, width=128, **options):
    """Attention of one head in TND. Returns the rules that it broke, and the logarithms."""
    acl, rows, cache = Acl(soc=soc), query_ends[-1], halves(key_ends[-1], 1, width)
    lse = Tensor("FLOAT", shape=(rows, 1, 1))
    given = {"query": halves(rows, 1, width), "attentionOut": halves(rows, 1, width)}
    given |= {"key": cache, "value": cache, "softmaxLse": lse, "softmaxLseFlag": True}
    given |= {"actualSeqLengthsOptional": query_ends, "actualSeqLengthsKvOptional": key_ends}
    given |= {"numHeads": 1, "numKeyValueHeads": 1, "inputLayout": "TND"}
    if options.get("sparseMode"):
        given["attenMaskOptional"] = Tensor("BOOL", ~np.tri(2048, dtype=bool))
    run(acl, FUSED_ON[soc], **given | options)
    logarithms = fetched(acl, lse).ravel() if options.get("softmaxLseFlag", True) else None
    return acl.rules, logarithms


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_a_sink_does_not_count_in_a_sequence_without_keys(soc):
    sink = Tensor("FLOAT16", [5])
    rules, logarithms = run_packed(soc, [1, 2], [0, 1], learnableSinkOptional=sink, scaleValue=0.0)
    np.testing.assert_allclose(logarithms, [np.inf, np.logaddexp(5, 0)], 1e-6)
    assert rules == []


@pytest.mark.parametrize("soc", ["A2", "950"])
@pytest.mark.parametrize(
    ("key_ends", "options", "fails_on"),
    [
        ([3, 6], {}, None),
        ([3, 6], {"numKeyValueHeads": 0}, "A2"),
        ([3, 6], {"innerPrecise": 1}, None),
        ([3, 6], {"innerPrecise": 1, "sparseMode": 3}, "A2"),
        ([3, 5], {}, None),
        ([3, 5], {"sparseMode": 3}, "A2"),
        ([3, 4], {"sparseMode": 3}, None),
        ([3, 3], {}, "950"),
        ([3, 3], {"width": 64}, None),
        ([3, 3], {"softmaxLseFlag": False}, None),
    ],
)
def test_a_call_in_tnd_that_a_card_gets_wrong_gets_a_warning(soc, key_ends, options, fails_on):
    rules, _ = run_packed(soc, [3, 6], key_ends, **options)
    assert rules == [UNSPECIFIED] * (soc == fails_on)


def test_a_shared_prefix_in_tnd_gets_a_warning():
    names = "keySharedPrefixOptional", "valueSharedPrefixOptional"
    rules, _ = run_packed("A2", [2], [2], **dict.fromkeys(names, halves(1, 1, 128)))
    assert rules == [UNSPECIFIED]


def test_the_incremental_kernel_ignores_a_sink():
    acl, cache, out = Acl(soc="A2"), halves(1, 1, 256), halves(1, 1, 256)
    given = {"query": halves(1, 1, 256), "key": cache, "value": cache, "attentionOut": out}
    run(acl, FUSED, **given, **ONE_HEAD, learnableSinkOptional=Tensor("FLOAT16", [5]))
    np.testing.assert_array_equal(fetched(acl, out), cache.values)
    assert acl.rules == [UNSPECIFIED]


@pytest.mark.parametrize(
    ("batch", "options", "warns"),
    [
        (2, {}, False),
        (1, {}, True),
        (2, {"sparseMode": 3}, True),
        (2, {"innerPrecise": 1}, True),
        (2, {"learnableSinkOptional": Tensor("FLOAT16", [5])}, True),
    ],
)
def test_a_shift_in_tnd_gets_a_warning_unless_it_is_whole_and_alone(batch, options, warns):
    shift = halves(batch, 1, 2, 2)
    rules, _ = run_packed("A2", [2, 4], [2, 4], pseShiftOptional=shift, **options)
    assert rules == [UNSPECIFIED] * warns


def test_a_plain_result_ignores_its_scale():
    acl, cache, out = Acl(soc="A2"), halves(1, 1, 16), halves(1, 1, 16)
    given = {"query": halves(1, 1, 16), "key": cache, "value": cache, "attentionOut": out}
    run(acl, FUSED, **given, **ONE_HEAD, quantScale2Optional=Tensor("FLOAT", [5]))
    np.testing.assert_array_equal(fetched(acl, out), cache.values)


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("steps", [3, 127])
def test_a_prompt_of_int8(steps, is_packed):
    def scale(value):
        bits = int(np.float32(value).view(np.uint32))
        return Tensor("UINT64", [bits]) if is_packed else Tensor("FLOAT", [value])

    acl, out = Acl(soc="A2"), halves(1, 4, 32)
    query, key, value = RANDOM.integers(-20, 20, (3, 1, 4, 32))
    given = {"query": query, "key": key, "value": value}
    given = {name: Tensor("INT8", each) for name, each in given.items()}
    given |= {"deqScale1": scale(2**-8), "deqScale2": scale(2**-6)}
    given |= {"quantScale1": Tensor("FLOAT", [steps]), "scaleValue": 0.25}
    run(acl, PROMPT, **given, **ONE_HEAD, attentionOut=out)
    scores = query @ key.mT / 1024
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    expected = np.rint(weights * steps) @ value / weights.sum(-1, keepdims=True) / 64
    np.testing.assert_allclose(fetched(acl, out), expected, 2e-3, 2e-3)
    assert acl.rules == []


@pytest.mark.parametrize(
    ("soc", "listed", "warns"),
    [("950", [1, 0], False), ("950", [1, -1], True), ("950", [1, 2], True), ("A2", [1, -1], False)],
)
def test_a_gap_in_a_list_of_keys_gets_a_warning_on_the_950(soc, listed, warns):
    acl, key = Acl(soc=soc), halves(1, 2, 1, 512)
    run(
        acl,
        "aclnnSparseFlashAttention",
        **{"key": key, "value": key, "keyRopeOptional": halves(1, 2, 1, 64)},
        **{"query": halves(1, 1, 1, 512), "queryRopeOptional": halves(1, 1, 1, 64)},
        **{"sparseIndices": Tensor("INT32", [[[listed]]]), "attentionOut": halves(1, 1, 1, 512)},
        **dict.fromkeys(("preTokens", "nextTokens"), 2**63 - 1),
        **{"sparseBlockSizeOptional": 1, "attentionMode": 2},
        **{each: Tensor("FLOAT", [0]) for each in ("softmaxMax", "softmaxSum")},
    )
    assert acl.rules == [UNSPECIFIED] * warns


def test_a_sink_without_keys_leaves_no_statistics():
    acl, key = Acl(soc="950"), halves(1, 2, 1, 512)
    peaks, sums = (Tensor("FLOAT", [[[[7]]]]) for _ in range(2))
    run(
        acl,
        "aclnnSparseFlashAttentionV2",
        **{"key": key, "value": key, "keyRopeOptional": halves(1, 2, 1, 64)},
        **{"query": halves(1, 1, 1, 512), "queryRopeOptional": halves(1, 1, 1, 64)},
        **{"sparseIndices": Tensor("INT32", [[[[-1]]]]), "attentionOut": halves(1, 1, 1, 512)},
        **{
            "sinksOptional": Tensor("FLOAT", [2]),
            "actualSeqLengthsKvOptional": Tensor("INT32", [0]),
        },
        **dict.fromkeys(("preTokens", "nextTokens"), 2**63 - 1),
        **{"sparseBlockSizeOptional": 1, "attentionMode": 2},
        **{"returnSoftmaxLse": True, "softmaxMax": peaks, "softmaxSum": sums},
    )
    assert fetched(acl, peaks).item() == fetched(acl, sums).item() == 0
