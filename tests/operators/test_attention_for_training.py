"""Attention for training beyond its oracle: drawn dropout, hidden rows, findings and memory."""

import ctypes
import tracemalloc

import numpy as np
import pytest
from support.headers import operator_parameters
from support.library import Acl, int64s

PREFIX = "aclnnFlashAttention"
UNSPECIFIED = "operator.unspecified"
DEFAULTS = {"scaleValue": 1.0, "keepProb": 1.0, "headNum": 1, "pseType": 1, "inputLayout": b"BSH"}
DEFAULTS |= {"preTokens": 2**31 - 1, "nextTokens": 2**31 - 1}
TRIANGLE = ~np.tri(2048, dtype=bool)
# Random123's known answer for Philox4x32-7, with a counter and a key of zeros.
FIRST_BLOCK = np.array([0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48], "<u4").view(np.uint8)


def arguments(acl, name, given):
    def passed(value):
        if isinstance(value, list):
            return acl.aclCreateIntArray(int64s(value), len(value))
        return acl.tensor(value)[0] if isinstance(value, np.ndarray) else value

    parameters = operator_parameters()[PREFIX + name]
    assert given.keys() <= parameters.keys()
    nothing = {each: None if "*" in c_type else 0 for each, c_type in parameters.items()}
    return [passed((nothing | DEFAULTS | given)[each]) for each in parameters]


def run(acl, name, given, **outputs):
    """The outputs start as NaN. Returns them, and the most memory that the call took."""
    made = {each: acl.tensor(np.full(shape, np.nan, np.float32)) for each, shape in outputs.items()}
    passed = arguments(acl, name, given | {each: pair[0] for each, pair in made.items()})
    tracemalloc.start()
    try:
        assert acl.run(PREFIX + name, *passed) == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return [acl.download(made[each][1], outputs[each], np.float32) for each in made], peak


def zeros(*shape):
    return np.zeros(shape, np.float32)


def weights(acl, name, queries, keys, **given):
    """Equal scores, and values that make the result show each weight."""
    given |= {"query": zeros(1, queries, keys), "key": zeros(1, keys, keys)}
    given["value"] = np.eye(keys, dtype=np.float32)[None]
    statistics = dict.fromkeys(["softmaxMaxOut", "softmaxSumOut"], (1, 1, queries, 8))
    return run(acl, name, given, attentionOutOut=(1, queries, keys), **statistics)[0][0][0]


@pytest.mark.parametrize("keep", [0.1, 0.25, 0.5])
def test_the_950_draws_the_published_bytes(keep):
    found = weights(Acl(soc="950"), "ScoreV4", 1, 16, keepProb=keep)
    np.testing.assert_allclose(found[0], (keep * 255 >= FIRST_BLOCK) / 16 / keep, 1e-6)


def test_each_row_starts_a_block_and_the_offset_counts_bytes():
    def kept(queries, keys, **given):
        return weights(Acl(soc="950"), "ScoreV4", queries, keys, keepProb=0.5, **given) > 0

    blocks = kept(8, 16, seed=5)
    assert np.array_equal(kept(4, 20, seed=5), blocks.reshape(4, 32)[:, :20])
    assert np.array_equal(kept(6, 16, seed=5, offset=17), blocks[2:])
    assert not np.array_equal(kept(8, 16, seed=5 + 2**32), blocks)


def test_a_band_drops_the_same_weights_as_the_whole_matrix():
    acl, band = Acl(soc="950"), {"sparseMode": 4, "preTokens": 5, "nextTokens": 0}
    whole = weights(acl, "ScoreV4", 300, 300, keepProb=0.5)
    part = weights(acl, "ScoreV4", 300, 300, keepProb=0.5, attenMaskOptional=TRIANGLE, **band)
    assert np.array_equal(part > 0, np.triu(np.tril(whole > 0), -5))


def test_the_gradient_draws_what_the_forward_call_drew():
    acl, drawn = Acl(soc="950"), {"keepProb": 0.5, "seed": 3, "offset": 40}
    found, identity = weights(acl, "ScoreV4", 20, 20, **drawn)[None], np.eye(20, dtype="f4")[None]
    given = {"query": found * 0, "keyIn": found * 0, "value": identity, "dy": identity}
    given |= {"softmaxMaxOptional": zeros(1, 1, 20, 8), "attentionInOptional": found}
    given |= {"softmaxSumOptional": zeros(1, 1, 20, 8) + 20}
    shapes = dict.fromkeys(["dqOut", "dkOut", "dvOut"], found.shape)
    np.testing.assert_allclose(run(acl, "ScoreGradV4", given | drawn, **shapes)[0][2], found.mT)


@pytest.mark.parametrize(("seed", "rules"), [(2**31 - 1, []), (2**31, [UNSPECIFIED])])
def test_the_gradient_warns_of_a_seed_that_a_card_cuts_short(seed, rules):
    acl, x, statistics = Acl(soc="950"), zeros(1, 2, 4), zeros(1, 1, 2, 8) + 1
    weights(acl, "ScoreV4", 2, 4, keepProb=0.5, seed=seed)
    assert acl.rules == []
    given = dict.fromkeys(["query", "keyIn", "value", "dy", "attentionInOptional"], x)
    given |= dict.fromkeys(["softmaxMaxOptional", "softmaxSumOptional"], statistics)
    shapes = dict.fromkeys(["dqOut", "dkOut", "dvOut"], x.shape)
    run(acl, "ScoreGradV4", given | {"keepProb": 0.5, "seed": seed}, **shapes)
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "key_start", "distances"),
    [("950", None, [1, 0]), ("A2", [0], [1, 0]), ("A2", None, [0, 1])],
)
def test_a2_heeds_the_start_of_the_queries_only_beside_that_of_the_keys(soc, key_start, distances):
    given = {"realShiftOptional": np.ones(1, np.float32), "pseType": 2}
    given |= {"qStartIdxOptional": [1], "kvStartIdxOptional": key_start}
    terms = np.exp(-np.array(distances))
    found = weights(Acl(soc=soc), "ScoreV2", 2, 2, **given)
    np.testing.assert_allclose(found[0], terms / terms.sum(), 1e-6)


def test_a_negative_mode_follows_the_mask_alone(acl):
    mask = np.array([[0, 1, 0]], bool)
    found = weights(acl, "Score", 1, 3, attenMaskOptional=mask, sparseMode=-1, nextTokens=0)
    assert found.tolist() == [[1 / 2, 0, 1 / 2]]


def test_a2_warns_that_it_drops_nothing_without_a_mask():
    acl = Acl(soc="A2")
    assert (weights(acl, "Score", 2, 4, keepProb=0.5) == 1 / 4).all()
    assert acl.rules == [UNSPECIFIED]


@pytest.mark.parametrize(("precision", "weight"), [(0, 1 / 4), (2, 0)])
def test_a_hidden_row_is_zero_only_on_request(acl, precision, weight):
    mask = np.array([[1, 1, 1, 1], [0, 0, 1, 1]], bool)
    found = weights(acl, "Score", 2, 4, attenMaskOptional=mask, innerPrecise=precision)
    assert found.tolist() == [[weight] * 4, [1 / 2, 1 / 2, 0, 0]]


def test_a_query_before_the_first_key_gives_zero(acl):
    found = weights(acl, "Score", 3, 2, attenMaskOptional=TRIANGLE, sparseMode=3)
    assert (found.tolist(), acl.rules) == ([[0, 0], [1, 0], [1 / 2, 1 / 2]], [])


def test_a_triangle_the_wrong_way_round_is_reported(acl):
    weights(acl, "Score", 2, 2, attenMaskOptional=~TRIANGLE, sparseMode=2)
    assert acl.rules == [UNSPECIFIED]


@pytest.mark.parametrize(
    ("shown", "rules"), [((299, 297), []), ((299, 296), [UNSPECIFIED]), ((270, 271), [UNSPECIFIED])]
)
def test_a_mask_that_shows_a_key_outside_the_band_is_reported(acl, shown, rules):
    band = np.triu(np.tri(300, dtype=bool), -2)
    mask = ~band
    mask[shown] = False
    found = weights(acl, "Score", 300, 300, attenMaskOptional=mask, preTokens=2, nextTokens=0)
    np.testing.assert_allclose(found, band / band.sum(1, keepdims=True), 1e-6)
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "ends", "dtype", "mode", "warns"),
    [
        ("A2", [0, 1, 4], "f2", 0, True),
        ("A2", [0, 1, 4], "f2", 3, True),
        ("A2", [0, 1, 4], "f2", 4, False),
        ("A2", [0, 1, 4], "f4", 0, False),
        ("A2", [1, 1, 4], "f2", 0, False),
        ("950", [0, 1, 4], "f2", 0, False),
    ],
)
def test_the_gradient_warns_of_ends_that_start_with_zero(soc, ends, dtype, mode, warns):
    acl, names = Acl(soc=soc), "query keyIn value dy attentionInOptional dqOut dkOut dvOut"
    given = dict.fromkeys(names.split(), np.zeros((4, 1, 16), dtype))
    given |= dict.fromkeys(["softmaxMaxOptional", "softmaxSumOptional"], zeros(4, 1, 8) + 1)
    given |= dict.fromkeys(["actualSeqQLenOptional", "actualSeqKvLenOptional"], ends)
    given |= {"attenMaskOptional": TRIANGLE if mode else None, "sparseMode": mode}
    run(acl, "UnpaddingScoreGrad", given | {"inputLayout": b"TND"})
    assert acl.rules == [UNSPECIFIED] * warns


@pytest.mark.parametrize(
    ("soc", "ends", "heads", "layout", "warns"),
    [
        ("A2", [1, 3, 0], 2, b"same_as_input", True),
        ("A2", [1, 4, 0], 2, b"same_as_input", False),
        ("A2", [1, 3, 0], 1, b"same_as_input", False),
        ("A2", [1, 3, 0], 2, b"", False),
        ("950", [1, 3, 0], 2, b"same_as_input", False),
    ],
)
def test_a2_misreads_statistics_by_token_if_tokens_are_left_out(soc, ends, heads, layout, warns):
    acl, names = Acl(soc=soc), "query keyIn value dy attentionInOptional dqOut dkOut dvOut"
    given = dict.fromkeys(names.split(), zeros(4, heads, 16))
    given |= dict.fromkeys(["softmaxMaxOptional", "softmaxSumOptional"], zeros(4, heads, 8) + 1)
    given |= dict.fromkeys(["actualSeqQLenOptional", "actualSeqKvLenOptional"], ends)
    given |= {"headNum": heads, "inputLayout": b"TND", "softmaxInLayout": layout}
    run(acl, "UnpaddingScoreGradV4", given)
    assert acl.rules == [UNSPECIFIED] * warns


def test_a_deterministic_gradient_on_a2_takes_slopes_for_any_lengths():
    acl, names = Acl(soc="A2"), "query keyIn value dy attentionInOptional dqOut dkOut dvOut"
    acl.ok("aclrtCtxSetSysParamOpt", 0, 1)
    given = dict.fromkeys(names.split(), zeros(4, 1, 16))
    given |= dict.fromkeys(["softmaxMaxOptional", "softmaxSumOptional"], zeros(4, 1, 8) + 1)
    given |= {"actualSeqQLenOptional": [1, 4], "actualSeqKvLenOptional": [2, 4], "sparseMode": 8}
    given |= {"attenMaskOptional": TRIANGLE, "pseShiftOptional": zeros(1), "pseType": 2}
    run(acl, "UnpaddingScoreGradV2", given | {"inputLayout": b"TND"})
    assert acl.rules == []


def packed(ends, **given):
    lengths = dict.fromkeys(["actualSeqQLenOptional", "actualSeqKvLenOptional"], ends)
    return {"query": zeros(4, 1, 4), "key": zeros(4, 1, 4), "inputLayout": b"TND"} | lengths | given


PACKED_OUTPUTS = {"attentionOutOut": (4, 1, 4)}
PACKED_OUTPUTS |= dict.fromkeys(["softmaxMaxOut", "softmaxSumOut"], (4, 1, 8))


@pytest.mark.parametrize(("ends", "rules"), [([1, 3, 0], []), ([1, 4], ["memory.uninitialized"])])
def test_only_tokens_that_are_left_out_may_be_unwritten(acl, ends, rules):
    address, written = acl.malloc(64), np.eye(3, 4, dtype=np.float32)
    acl.ok("aclrtMemcpy", address, 48, written.ctypes.data, 48, 1)
    given = packed(ends, value=acl.describe(address, (4, 1, 4), "FLOAT"))
    found = run(acl, "VarLenScore", given, **PACKED_OUTPUTS)[0][0]
    assert acl.rules == rules
    assert rules or found[:3, 0].tolist() == [[1, 0, 0, 0], *[[0, 1 / 2, 1 / 2, 0]] * 2]


@pytest.mark.parametrize(
    ("soc", "name", "query_ends"),
    [
        ("950", "ScoreV4", [2, 4]),
        ("950", "VarLenScore", [2, 4]),
        ("950", "VarLenScore", [0, 4]),
        ("A2", "VarLenScore", [2, 4]),
    ],
)
def test_a_sequence_without_keys_gets_zeros(soc, name, query_ends):
    acl, given = Acl(soc=soc), packed([0, 4], actualSeqQLenOptional=query_ends)
    found = run(acl, name, given | {"value": zeros(4, 1, 4) + 1}, **PACKED_OUTPUTS)[0][0]
    assert found[:, 0, 0].tolist() == [row >= query_ends[0] for row in range(4)]
    assert acl.rules == []


def test_a_mask_and_a_shift_may_cover_all_packed_tokens(acl):
    given = packed([2, 4], value=np.eye(4, dtype=np.float32)[:, None])
    given["attenMaskOptional"] = np.diag([True, False, False, False])
    given["realShiftOptional"] = np.log(np.float32([1, 1, 1, 3]))
    found = run(acl, "VarLenScore", given, **PACKED_OUTPUTS)[0][0][:, 0] * 4
    np.testing.assert_allclose(found, [[0, 4, 0, 0], [2, 2, 0, 0], *[[0, 0, 1, 3]] * 2], 1e-6)


@pytest.mark.parametrize(
    ("soc", "ends", "shape", "warns"),
    [
        ("950", [2, 4], (4, 4), True),
        ("A2", [2, 4], (4, 4), False),
        ("A2", [1, 4], (2, 1, 3, 3), True),
        ("A2", [2, 4], (2, 1, 2, 2), False),
        ("950", [1, 4], (1, 1, 3, 3), False),
    ],
)
def test_a_packed_mask_that_a_card_misreads_gets_a_warning(soc, ends, shape, warns):
    acl = Acl(soc=soc)
    given = packed(ends, value=zeros(4, 1, 4), attenMaskOptional=np.zeros(shape, bool))
    run(acl, "VarLenScore", given, **PACKED_OUTPUTS)
    assert acl.rules == [UNSPECIFIED] * warns


def test_the_largest_workspace_serves_other_lengths(acl):
    def passed(ends):
        outputs = {name: zeros(*shape) for name, shape in PACKED_OUTPUTS.items()}
        return arguments(acl, "VarLenScoreV5", packed(ends, value=zeros(4, 1, 4), **outputs))

    name, most, executor = PREFIX + "VarLenScoreV5", ctypes.c_uint64(), ctypes.c_void_p()
    results = ctypes.byref(most), ctypes.byref(executor)
    acl.ok(name + "GetMaxWorkspaceSize", *passed([1, 2, 0]), *results)
    acl.ok("aclDestroyAclOpExecutor", executor)
    executor = acl.prepare(name, *passed([4]))[2]
    acl.ok(name, acl.malloc(most.value), most.value, executor, None)
    assert (acl.aclrtSynchronizeStream(None), acl.rules) == (0, [])


def test_memory_does_not_grow_with_the_square_of_the_length(acl):
    n = 6000  # the scores would take 144 MB, and the mask 36 MB
    ones, statistics = zeros(1, n, 4) + 1, (1, 1, n, 8)
    mask = acl.describe(acl.upload(np.arange(n) % 2 == 1), (n, n), "BOOL", (0, 1), storage=(n,))
    given = {"query": ones, "value": ones, "attenMaskOptional": mask}
    outputs = dict.fromkeys(["softmaxMaxOut", "softmaxSumOut"], statistics)
    saved, forward = run(acl, "Score", given | {"key": ones}, **outputs, attentionOutOut=ones.shape)
    names = "softmaxMaxOptional", "softmaxSumOptional", "attentionInOptional"
    given |= {"keyIn": ones, "dy": ones, **dict(zip(names, saved, strict=True))}
    outputs = dict.fromkeys(["dqOut", "dkOut", "dvOut"], ones.shape)
    (_, _, dv), backward = run(acl, "ScoreGrad", given, **outputs)
    np.testing.assert_allclose(dv[0, :, 0], [2, 0] * (n // 2), 1e-4)
    assert max(forward, backward) < 32 << 20
