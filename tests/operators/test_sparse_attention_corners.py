"""Sparse attention, its indexer and the compressor: NaN, placeholders and unusual caches."""

import numpy as np
import pytest
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run

UNBOUNDED = dict.fromkeys(("preTokens", "nextTokens"), 2**63 - 1)


def ones(dtype, *shape):
    return Tensor(dtype, np.ones(shape))


def assert_warns(acl, words):
    """Of nothing, if there are no words."""
    assert [words in each["message"] for each in acl.findings] == [True] * bool(words)


def test_keys_with_a_score_of_nan_stay_ahead_of_the_end_of_a_list():
    acl, weights = Acl(soc="950"), np.ones((1, 3, 8))
    weights[0, 1] = np.nan
    indices, values = (Tensor(each, shape=(1, 3, 1, 3)) for each in ("INT32", "BF16"))
    given = {"query": ones("BF16", 1, 3, 8, 128), "key": ones("BF16", 1, 3, 1, 128)}
    given |= {"weights": Tensor("BF16", weights), "sparseCount": 3, "sparseMode": 3}
    given |= {"returnValues": True, "sparseIndicesOut": indices, "sparseValuesOut": values}
    run(acl, "aclnnLightningIndexer", **given, **UNBOUNDED)
    np.testing.assert_array_equal(fetched(acl, indices)[0, :2, 0], [[0, -1, -1], [0, 1, -1]])
    np.testing.assert_array_equal(fetched(acl, values)[0, 1, 0], [np.nan, np.nan, -np.inf])


def attend_to_pages(acl, key_strides=(8192, 512), rope_strides=(1024, 64), **changes):
    """The strides are those of two blocks, and of their 16 tokens."""

    def cache(width, strides):
        address = acl.upload(np.zeros(2 * strides[0], np.float16))
        strides = (*strides, width, 1)
        return acl.describe(
            address, (2, 16, 1, width), "FLOAT16", strides, storage=[2 * strides[0]]
        )

    given = {"key": cache(512, key_strides), "keyRopeOptional": cache(64, rope_strides)}
    given |= {each: ones("FLOAT16", 1, 1, 1, 512) for each in ("query", "attentionOut")}
    given |= {each: ones("FLOAT", 1) for each in ("softmaxMax", "softmaxSum")}
    given |= {"queryRopeOptional": ones("FLOAT16", 1, 1, 1, 64), "layoutKvOptional": "PA_BSND"}
    given |= {
        "blockTableOptional": ones("INT32", 1, 1),
        "sparseIndices": Tensor("INT32", [[[[0]]]]),
    }
    given |= {"actualSeqLengthsKvOptional": ones("INT32", 1), "sparseBlockSizeOptional": 1}
    run(acl, "aclnnSparseFlashAttention", **given | changes, **UNBOUNDED, attentionMode=2)


@pytest.mark.parametrize(
    ("soc", "key_strides", "rope_strides", "words"),
    [
        ("950", (8192, 512), (1024, 64), ""),
        ("950", (16384, 512), (2048, 64), ""),
        ("950", (9216, 512), (9216, 64), "goes by the stride of key, and takes 1152"),
        ("950", (16384, 512), (2048, 128), "from axis 1 on"),
        ("A2", (9216, 512), (9216, 64), ""),
    ],
)
def test_the_950_spaces_rotary_blocks_as_it_does_the_keys(soc, key_strides, rope_strides, words):
    acl = Acl(soc=soc)
    attend_to_pages(acl, key_strides, rope_strides)
    assert_warns(acl, words)


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_null_statistics_get_a_warning_from_the_first_version(soc):
    acl = Acl(soc=soc)
    attend_to_pages(acl, softmaxMax=None, softmaxSum=None)
    assert_warns(acl, "frees them before their use")


def compress(acl, ring=8, start=0, **changes):
    """Two tokens, in groups of four."""
    given = {each: ones("BF16", 128, 1024) for each in ("wkv", "wgate")}
    given |= {each: ones("FLOAT", 1, 1, 4, 128) for each in ("softmaxScoreOut", "kvOut")}
    given |= {"x": ones("BF16", 1, 2, 1024), "cmpKvOut": ones("BF16", 1, 1, 128)}
    given |= {"stateCacheRef": ones("FLOAT", 1, ring, 256), "ape": ones("FLOAT", 4, 128)}
    given |= {"stateBlockTableOptional": Tensor("INT32", [0]), "cacheMode": 2}
    given |= {"startPosOptional": Tensor("INT32", [start]), "stateCacheStrideDim0": ring * 256}
    run(acl, "aclnnCompressor", **given | changes, cmpRatio=4, coff=1)


@pytest.mark.parametrize(
    ("ring", "start", "words"), [(4, 3, "a card writes them first"), (5, 3, ""), (4, 2, "")]
)
def test_a_ring_that_wraps_onto_tokens_still_needed(ring, start, words):
    acl = Acl(soc="950")
    compress(acl, ring, start)
    assert_warns(acl, words)


@pytest.mark.parametrize("name", ["softmaxScoreOut", "kvOut"])
def test_the_950_overruns_a_placeholder_for_an_unused_output(name):
    acl = Acl(soc="950")
    compress(acl, start=2, **{name: ones("FLOAT", 1, 1, 1)})
    assert_warns(acl, f"{name} is FLOAT[1,1,1]; the 950 writes up to 512 values")
