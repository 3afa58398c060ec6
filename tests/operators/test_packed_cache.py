"""The bytes of aclnnKvCompressEpilog, and the slots that the other stateful operators touch."""

import numpy as np
import pytest
from support.library import Acl
from support.low_bits import E2M1, E4M3, E8M0, UNTOUCHED, Tensor, held, nearest, normal
from support.named_calls import Unwritten, fetched, placed, run


def packed(x, **options):
    """The row of the first token. The second is padding."""
    acl, cache = Acl(soc="950"), Tensor("UINT8", shape=(2, 2, 1, 300))
    given = {"x": Tensor("BF16", np.stack([x, x])), "slotMapping": Tensor("INT32", [2, -1])}
    run(acl, "aclnnKvCompressEpilog", cacheRef=cache, **given, **options)
    rows = fetched(acl, cache).reshape(4, -1)
    assert (rows[[0, 1, 3]] == UNTOUCHED).all()
    assert acl.rules == []
    return rows[2]


def row_of(*parts, padding):
    data = np.concatenate([Tensor(*part).data for part in parts] + [np.zeros(padding)])
    return np.pad(data, (0, 300 - data.size), constant_values=UNTOUCHED)


@pytest.mark.parametrize(("mode", "rounds"), [(0, False), (0, True), (1, True), (1, False)])
def test_fp8_groups(mode, rounds):
    x = np.r_[normal(64), np.zeros(64), normal(64)]
    x[0] = 11  # so that no quotient is a tie
    groups = x[:128].reshape(2, 64)
    scales = np.maximum(abs(groups).max(1), 1e-4) / 448
    scales = 2 ** np.ceil(np.log2(scales)) if rounds else scales
    stored = ("BF16", scales) if mode == 0 else (E8M0, 2 ** np.floor(np.log2(scales)))
    elements = E4M3, nearest(groups / scales[:, None], E4M3)
    expected = row_of(("BF16", x[128:]), elements, stored, padding=28 * (mode == 0))
    assert np.array_equal(packed(x, quantMode=mode, roundScale=rounds), expected)


def test_rounding_a_scale_of_nan_carries_into_its_sign():
    x = np.r_[np.nan, np.ones(127)]
    row = packed(x, quantMode=1, roundScale=True)
    assert row[129:193].tolist() == [0xFE] * 63 + [0]  # 1 / -0 saturates at -448


@pytest.mark.parametrize(("size", "padding"), [(16, 24), (64, 30)])
def test_fp4_groups(size, padding):
    x = np.r_[held(abs(normal(64))), np.tile([0.5, -0.75], 32)]
    groups = x[:64].reshape(-1, size)
    peaks = groups.max(1, keepdims=True)
    elements = E2M1, nearest(held(groups * held(6 / peaks)), E2M1)
    rope = "UINT8", [0x08, 0x8C] * 32  # 1 and -1.5 in HIFLOAT8
    expected = row_of(rope, elements, ("BF16", peaks / 6), padding=padding)
    assert np.array_equal(packed(x, quantMode=2, quantGroupSize=size, xScale=2.0), expected)


def test_a_recurrent_step_reads_only_its_own_state():
    acl, state = Acl(soc="950"), Unwritten("FLOAT", 3, 1, 2, 2)
    acl.ok("aclrtMemset", placed(acl, state).address, 16, 0, 16)

    def step(*places):
        count = len(places)
        given = dict.fromkeys(("query", "key", "value"), Tensor("BF16", normal(count, 1, 2)))
        given |= {
            "beta": Tensor("BF16", normal(count, 1)),
            "out": Tensor("BF16", shape=(count, 1, 2)),
        }
        given |= {"actualSeqLengths": Tensor("INT32", [count]), "stateRef": state}
        run(acl, "aclnnRecurrentGatedDeltaRule", **given, ssmStateIndices=Tensor("INT32", places))
        return acl.rules

    assert step(0, 1) == step(1) == []
    assert step(2) == ["memory.uninitialized"]


@pytest.mark.parametrize(
    ("soc", "mode", "extra", "words"),
    [
        (
            "A2",
            "PA",
            {"cKvOffsetOptional": Tensor("FLOAT", [9] * 512)},
            "ignores cKvOffsetOptional",
        ),
        ("950", "PA", {"vOptional": Tensor("BF16", normal(1, 1, 1, 4))}, "ignores vOptional"),
        ("950", "Norm", {"isOutputKv": True}, ""),
    ],
)
def test_the_latent_cache_warns_of_what_a_card_passes_over(soc, mode, extra, words):
    slots = 1 if mode == "Norm" else 32
    acl, cache = Acl(soc=soc), Tensor("INT8", shape=(1, slots, 1, 512))
    given = {"kv": Tensor("BF16", np.ones((1, 1, 1, 576))), "index": Tensor("INT64", [0])}
    given |= {each: Tensor("BF16", normal(1, 1, 1, 64)) for each in ("cos", "sin", "kRopeOut")}
    given["gamma"] = Tensor("BF16", [1, 2, 3, 4] * 128)
    given["kCacheRef"] = Tensor("BF16", normal(1, slots, 1, 64))
    given["cKvOut"] = Tensor("BF16", normal(1, 1, 1, 512))
    given["cKvScaleOptional"] = Tensor("FLOAT", [10] * 512)
    run(
        acl,
        "aclnnKvRmsNormRopeCacheV2",
        **given,
        **extra,
        ckvCacheRef=cache,
        cacheModeOptional=mode,
    )
    assert fetched(acl, cache)[0, 0, 0].tolist() == [10, 20, 30, 40] * 128
    assert [words in each["message"] for each in acl.findings] == [True] * bool(words)
