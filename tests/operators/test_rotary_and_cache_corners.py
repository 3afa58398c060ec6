"""Corners of the rotary and cache operators: what a card misreads, ignores or leaves alone."""

import math

import numpy as np
import pytest
from support.library import Acl
from support.low_bits import Tensor, normal
from support.named_calls import Unwritten, fetched, placed, run


def ones(dtype, *shape):
    return Tensor(dtype, np.ones(shape))


def view(acl, dtype, shape, strides):
    size = sum(map(math.prod, zip(shape, strides, strict=True)))
    address = acl.upload(np.zeros(size, np.float32))
    return acl.describe(address, shape, dtype, strides, storage=[size])


def assert_warns(acl, words):
    """Of nothing, if there are no words."""
    assert [words in each["message"] for each in acl.findings] == [True] * bool(words)


@pytest.mark.parametrize(
    ("dtype", "strides", "words"),
    [
        ("FLOAT", (64, 1), ""),
        ("FLOAT", (192, 1), "from axis 0 on"),
        ("BF16", (192, 1), ""),
        ("BF16", (72, 1), "from axis 0 on"),
        ("BF16", (128, 2), "from axis 1 on"),
    ],
)
def test_a_strided_query_of_a_table_of_angles(dtype, strides, words):
    acl = Acl(soc="A2")
    given = {each: ones(dtype, 2, 64) for each in ("keyIn", "cosSinCache", "queryOut", "keyOut")}
    given |= {"queryIn": view(acl, dtype, (2, 64), strides), "positions": Tensor("INT64", [0, 1])}
    run(acl, "aclnnRopeWithSinCosCache", **given, headSize=64)
    assert_warns(acl, words)


@pytest.mark.parametrize(
    ("soc", "strides", "words"),
    [("A2", (48, 16, 1), "key has strides"), ("A2", (48, 32, 2), ""), ("950", (48, 16, 1), "")],
)
def test_a_scatter_of_a_strided_key(soc, strides, words):
    acl = Acl(soc=soc)
    given = {each: ones("FLOAT16", 1, 4, 1, 16) for each in ("keyCacheRef", "valueCacheRef")}
    given |= {"key": view(acl, "FLOAT16", (2, 1, 16), strides), "value": ones("FLOAT16", 2, 1, 16)}
    run(acl, "aclnnScatterPaKvCache", **given, slotMapping=Tensor("INT32", [0, 1]))
    assert_warns(acl, words)


@pytest.mark.parametrize(
    ("soc", "width", "step", "words"),
    [
        ("A2", 16, 16, ""),
        ("A2", 16, 32, "keyRef has strides"),
        ("A2", 8, 8, "multiples of 32 bytes"),
        ("950", 8, 32, ""),
    ],
)
def test_a_gather_into_strided_or_short_rows(soc, width, step, words):
    acl = Acl(soc=soc)
    given = {
        "keyCache": ones("FLOAT16", 1, 4, 1, width),
        "valueCache": ones("FLOAT16", 1, 4, 1, 16),
    }
    given["keyRef"] = view(acl, "FLOAT16", (2, 1, width), (step, width, 1))
    given |= {"valueRef": ones("FLOAT16", 2, 1, 16), "blockTables": Tensor("INT32", [[0]])}
    run(acl, "aclnnGatherPaKvCache", **given, seqLens=Tensor("INT32", [2]), cacheMode="Norm")
    assert_warns(acl, words)


@pytest.mark.parametrize(
    ("mode", "has_value", "words"),
    [("Norm", True, ""), ("Norm", False, "from axis 0 on"), ("PA_NZ", True, "from axis 0 on")],
)
def test_a_scatter_into_blocks_that_lie_apart(mode, has_value, words):
    acl, rows = Acl(soc="A2"), ones("FLOAT16", 1, 1, 16)
    given = {"key": rows, "keyCacheRef": view(acl, "FLOAT16", (2, 1, 1, 16), (32, 16, 16, 1))}
    given |= {"value": rows, "valueCacheRef": ones("FLOAT16", 2, 1, 1, 16)} if has_value else {}
    given |= {"slotMapping": Tensor("INT32", [1]), "cacheModeOptional": mode}
    run(acl, "aclnnScatterPaKvCache", **given)
    assert_warns(acl, words)


@pytest.mark.parametrize(
    ("row", "block", "words"), [(48, 16, ""), (48, 32, ""), (16, 32, "keyCacheRef has strides")]
)
def test_a_value_without_dimensions_makes_a_card_copy_a_strided_key(row, block, words):
    acl = Acl(soc="A2")
    given = {each: ones("FLOAT16") for each in ("value", "valueCacheRef")}
    given["key"] = view(acl, "FLOAT16", (2, 1, 16), (row, 16, 1))
    given["keyCacheRef"] = view(acl, "FLOAT16", (2, 1, 1, 16), (block, 16, 16, 1))
    run(acl, "aclnnScatterPaKvCache", **given, slotMapping=Tensor("INT32", [0, 1]))
    assert_warns(acl, words)


@pytest.mark.parametrize(
    ("step", "size", "words"),
    [(16, 2, ""), (0, 2, "if heads overlap"), (16, 4, "the size of the first one's blocks")],
)
def test_what_the_950_misplaces_in_a_scatter(step, size, words):
    acl, value = Acl(soc="950"), ones("FLOAT16", 1, 2, 16)
    given = {"key": view(acl, "FLOAT16", (1, 2, 16), (32, step, 1)), "value": value}
    given["keyCacheRef"] = ones("FLOAT16", 2, 2, 2, 16)
    given["valueCacheRef"] = ones("FLOAT16", 2, size, 2, 16)
    run(acl, "aclnnScatterPaKvCache", **given, slotMapping=Tensor("INT32", [2]))
    assert_warns(acl, words)


def test_slots_beyond_the_tokens_are_not_read():
    acl, slots, cache = Acl(soc="A2"), Unwritten("INT32", 64), ones("FLOAT16", 1, 2, 1, 16)
    acl.ok("aclrtMemset", placed(acl, slots).address, 4, 0, 4)
    given = {"key": Tensor("FLOAT16", np.full((1, 1, 16), 2)), "keyCacheRef": cache}
    run(acl, "aclnnScatterPaKvCache", **given, slotMapping=slots)
    assert fetched(acl, cache)[0, :, 0].tolist() == [[2] * 16, [1] * 16]
    assert acl.rules == []


@pytest.mark.parametrize(("slot", "words"), [(0, ""), (-1, "does not skip it")])
def test_padding_in_a_cache_with_heads_first(slot, words):
    acl = Acl(soc="A2")
    given = {each: ones("FLOAT16", 1, 1, 16) for each in ("key", "value")}
    given |= {each: ones("FLOAT16", 1, 1, 2, 16) for each in ("keyCacheRef", "valueCacheRef")}
    given |= {"slotMapping": Tensor("INT32", [slot]), "scatterModeOptional": "NHSD"}
    run(acl, "aclnnScatterPaKvCache", **given)
    assert_warns(acl, words)


@pytest.mark.parametrize(
    ("window", "offset", "length", "wanted", "words"),
    [
        (4, None, 3, [1, 2, 4, 6], ""),
        (2, 1, 3, [2, 5, 1, 1], ""),
        (2, 1, 4, [2, 5, 8, 1], "tokens follow a compressed window"),
    ],
)
def test_where_a_compression_puts_its_tokens(window, offset, length, wanted, words):
    acl, cache = Acl(soc="950"), ones("FLOAT", 1, 4, 1, 1)
    given = {"key": Tensor("FLOAT", np.reshape([2, 4, 6, 8], (1, 4, 1, 1))), "keyCacheRef": cache}
    given["slotMapping"] = Tensor("INT32", [[0]])
    given["compressLensOptional"] = Tensor("INT32", [[window]])
    given["compressSeqOffsetOptional"] = offset and Tensor("INT32", [offset])
    run(acl, "aclnnScatterPaCache", **given, seqLensOptional=Tensor("INT32", [length]))
    assert fetched(acl, cache).ravel().tolist() == wanted
    assert_warns(acl, words)


@pytest.mark.parametrize(
    ("step", "lengths", "words"),
    [(16, [1], ""), (32, [1], "from axis 0 on"), (16, [0, 1], "isSeqLensCumsum is true")],
)
def test_an_early_gather_from_nz(step, lengths, words):
    acl = Acl(soc="A2")
    given = {each: ones("FLOAT16", 1, 16) for each in ("keyRef", "valueRef")}
    given["keyCache"] = view(acl, "FLOAT16", (2, 1, 1, 16), (step, 16, 16, 1))
    given |= {"valueCache": ones("FLOAT16", 2, 1, 1, 16), "blockTables": Tensor("INT32", [[1]])}
    given |= {"seqLens": Tensor("INT32", lengths), "isSeqLensCumsum": len(lengths) > 1}
    run(acl, "aclnnGatherPaKvCache", **given, cacheMode="PA_NZ")
    assert_warns(acl, words)


def test_a_flat_storage_shape_for_a_packed_cache():
    acl = Acl(soc="950")
    given = {"x": view(acl, "BF16", (1, 128), (128, 1)), "slotMapping": Tensor("INT32", [0])}
    run(acl, "aclnnKvCompressEpilog", **given, cacheRef=ones("UINT8", 1, 1, 1, 256))
    assert_warns(acl, "takes the storage shape")


@pytest.mark.parametrize(("slot", "words"), [(-1, ""), (-2, "skips only -1")])
def test_padding_in_a_packed_cache(slot, words):
    acl = Acl(soc="950")
    given = {"x": ones("BF16", 1, 128), "slotMapping": Tensor("INT32", [slot])}
    run(acl, "aclnnKvCompressEpilog", **given, cacheRef=ones("UINT8", 1, 1, 1, 256))
    assert_warns(acl, words)


def latent(tokens, cache_shape, batch=1):
    """Arguments with which every element of both caches' rows becomes 1."""
    given = {"kv": ones("BF16", batch, 1, tokens, 576), "gamma": ones("BF16", 512)}
    given["cos"] = ones("BF16", batch, 1, 1, 64)
    given["sin"] = Tensor("BF16", np.zeros((batch, 1, 1, 64)))
    for cache, out, width in ("kCacheRef", "kRopeOut", 64), ("ckvCacheRef", "cKvOut", 512):
        given[cache] = Tensor("BF16", np.zeros((*cache_shape, width)))
        given[out] = ones("BF16", batch, 1, tokens, width)
    return given | {"index": Tensor("INT64", np.arange(batch * tokens))}


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({}, ""),
        ({"cacheModeOptional": "norm"}, "takes it as Norm"),
        ({"kRopeScaleOptional": Tensor("FLOAT", [3])}, "ignores kRopeScaleOptional"),
        ({"cKvOffsetOptional": Tensor("FLOAT", [3])}, "ignores cKvOffsetOptional"),
    ],
)
def test_a_latent_cache_with_room_for_more_sequences(extra, words):
    acl, given = Acl(soc="950"), latent(2, (3, 1, 4))
    run(acl, "aclnnKvRmsNormRopeCache", **given, **extra)
    for name in ("kCacheRef", "ckvCacheRef"):
        wanted = np.zeros(given[name].shape)
        wanted[0, 0, :2] = 1
        np.testing.assert_array_equal(fetched(acl, given[name]), wanted)
    assert_warns(acl, words)


@pytest.mark.parametrize(
    ("soc", "mode", "shape", "rows"),
    [
        ("950", "Norm", (1, 2, 3), [0, 4]),
        ("A2", "PA", (2, 1, 3), [0, 1]),
        ("A2", "PA", (6,), [0, 1]),
    ],
)
def test_a_latent_cache_whose_rows_are_grouped_otherwise(soc, mode, shape, rows):
    acl, given = Acl(soc=soc), latent(1, shape, 2)
    given["kRopeOut"] = Tensor("BF16", np.zeros((3, 64)))
    run(acl, "aclnnKvRmsNormRopeCache", **given, cacheModeOptional=mode, isOutputKv=True)
    for name in ("kCacheRef", "ckvCacheRef"):
        assert np.flatnonzero(fetched(acl, given[name]).reshape(6, -1).all(1)).tolist() == rows
    assert fetched(acl, given["kRopeOut"]).tolist() == [[1] * 64] * 2 + [[0] * 64]
    assert acl.rules == []


@pytest.mark.parametrize(
    ("soc", "mode", "batch", "words"),
    [
        ("A2", "PA_NZ", 1, "a row for each token"),
        ("A2", "PA", 160, ""),
        ("A2", "PA", 161, "a row for each token"),
        ("950", "PA_NZ", 1, ""),
    ],
)
def test_one_row_of_angles_for_a_latent_cache(soc, mode, batch, words):
    acl = Acl(soc=soc)
    run(acl, "aclnnKvRmsNormRopeCache", **latent(2, (25, 16, 1), batch), cacheModeOptional=mode)
    assert_warns(acl, words)


@pytest.mark.parametrize(("soc", "words"), [("A2", "kRopeOut and cKvOut unwritten"), ("950", "")])
def test_the_outputs_beside_a_latent_cache_without_pages(soc, words):
    acl = Acl(soc=soc)
    run(acl, "aclnnKvRmsNormRopeCache", **latent(1, (1, 1, 1)), isOutputKv=True)
    assert_warns(acl, words)


@pytest.mark.parametrize(("tables", "words"), [(("ropeSin", "ropeCos"), ""), ((), "ropeSin is")])
def test_joint_heads_without_tables(tables, words):
    acl, names = Acl(soc="A2"), ("query", "key", "value")
    given = {each + end: ones("FLOAT", 1, 2, 2, 8) for each in names for end in ("", "Output")}
    run(acl, "aclnnNormRopeConcat", **given, **{each: ones("FLOAT", 2, 8) for each in tables})
    assert_warns(acl, words)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda acl: {}, ""),
        (lambda acl: {"normAddedType": 1}, "both norms are 2"),
        (lambda acl: {"ropeSin": None, "ropeCos": None}, "ropeSin is null"),
        (lambda acl: {"ropeCos": view(acl, "FLOAT", (2, 8), (8, 1))}, "takes the storage shape"),
    ],
)
def test_what_a_card_needs_for_the_gradient_of_joint_heads(change, words):
    acl, kinds = Acl(soc="A2"), ("Query", "Key", "Value")
    data = ["query", "key", "encoderQuery", "encoderKey"]
    data += [f"grad{part}{kind}" for part in ("", "Encoder") for kind in kinds]
    given = {each: ones("FLOAT", 1, 1, 2, 8) for each in data}
    given |= {f"grad{kind}Output": ones("FLOAT", 1, 2, 2, 8) for kind in kinds}
    for part in ("Query", "Key", "AddedQuery", "AddedKey"):
        given |= {f"norm{part}{end}": ones("FLOAT", 1, 1, 2, 1) for end in ("Mean", "Rstd")}
        rows = f"norm{part}Weight", f"gradNorm{part}Weight", f"gradNorm{part}Bias"
        given |= {each: ones("FLOAT", 8) for each in rows}
    given |= {each: ones("FLOAT", 2, 8) for each in ("ropeSin", "ropeCos")}
    given |= {"normType": 2, "normAddedType": 2}
    run(acl, "aclnnNormRopeConcatBackward", **given | change(acl))
    assert_warns(acl, words)


@pytest.mark.parametrize(
    ("soc", "stride", "keeps", "words"),
    [
        ("950", 1024, True, ""),
        ("950", 0, False, "all blocks in one place"),
        ("A3", 1024, True, "ignores gradEnabled"),
    ],
)
def test_what_a_compressor_passes_over(soc, stride, keeps, words):
    acl = Acl(soc=soc)
    given = {each: Tensor("BF16", np.zeros((128, 1024))) for each in ("wkv", "wgate")}
    given |= {each: ones("FLOAT", 1, 1, 2, 128) for each in ("softmaxScoreOut", "kvOut")}
    given |= {"x": ones("BF16", 1, 2, 1024), "cmpKvOut": ones("BF16", 1, 1, 128)}
    given |= {"stateCacheRef": ones("FLOAT", 2, 4, 256), "ape": ones("FLOAT", 2, 128)}
    given |= {"stateBlockTableOptional": Tensor("INT32", [[1]]), "stateCacheStrideDim0": stride}
    run(acl, "aclnnCompressor", **given, cmpRatio=2, coff=1, cacheMode=1, gradEnabled=keeps)
    is_written = keeps and soc == "950"
    assert (fetched(acl, given["softmaxScoreOut"]) == (0.5 if is_written else 1)).all()
    assert_warns(acl, words)


def test_the_mask_of_a_convolution_does_not_hide_nan():
    acl, x, out = Acl(soc="950"), normal(2, 1, 384), ones("BF16", 2, 384)
    x[1] = np.nan
    given = {"x": Tensor("BF16", x), "weight": ones("BF16", 3, 384), "out": out}
    run(acl, "aclnnMaskedCausalConv1d", **given, maskOptional=Tensor("BOOL", [[0, 0]]))
    np.testing.assert_array_equal(fetched(acl, out), [[0] * 384, [np.nan] * 384])
