"""What the random operators refuse, what they warn about, and what they leave alone."""

import numpy as np
import pytest
from randomness.draws import Out, draw, machine, mask_for, status_of, word

NULL, INVALID, NO_KERNEL, TILING = 161001, 161002, 561103, 561002
X, MASK, HALF = np.ones(4, np.float32), np.ones(16, np.uint8), np.float32(0.5)
OUT, EMPTY, PICKS = Out("FLOAT", 4), Out("FLOAT", 0), Out("INT64", 2)
ONE, TWO, UNSIGNED = word(1), np.ones(2, np.int64), np.ones(1, np.uint64)


@pytest.mark.parametrize(
    ("on_950", "on_a2", "call"),
    [
        (INVALID, INVALID, ("aclnnBernoulli", X, np.float32(1.5), 0, 0, OUT)),
        (INVALID, INVALID, ("aclnnBernoulli", X, HALF, 0, 0, Out("FLOAT16", 4))),
        (NO_KERNEL, 0, ("aclnnInplaceBernoulli", OUT, HALF, 0, 1)),
        (0, INVALID, ("aclnnInplaceBernoulliTensor", Out("UINT32", 4), X, 0, 0)),
        (INVALID, INVALID, ("aclnnDropout", X, 0.5, True, 0, 0, OUT, Out("UINT8", 1))),
        (INVALID, INVALID, ("aclnnDropout", X, np.nan, True, 0, 0, OUT, mask_for(4))),
        (INVALID, INVALID, ("aclnnDropoutV3", X, ONE, 0.5, 0, 0, OUT, mask_for(4))),
        (NO_KERNEL, NO_KERNEL, ("aclnnDropoutV3", X, None, 0.5, 0, 2, OUT, mask_for(4))),
        (0, 0, ("aclnnDropoutDoMask", X, np.ones(32, np.uint8), 0.5, OUT)),
        (INVALID, INVALID, ("aclnnDropoutBackward", X, np.ones(32, np.uint8), 2, OUT)),
        (INVALID, INVALID, ("aclnnDropoutBackward", X, MASK, 0.5, OUT)),
        (0, INVALID, ("aclnnDropoutV3Grad", X, MASK, 0.5, OUT)),
        (INVALID, INVALID, ("aclnnDropoutGenMask", [-2, -2], 0.5, 0, 0, mask_for(4))),
        (0, NO_KERNEL, ("aclnnDropoutGenMaskV2", [4], 0.5, 0, 0, 3, mask_for(4))),
        (NULL, NULL, ("aclnnDropoutGenMaskV2Tensor", [4], 0.5, None, ONE, 0, 0, mask_for(4))),
        (INVALID, INVALID, ("aclnnInplaceNormal", OUT, 0, -1, 0, 0)),
        (INVALID, INVALID, ("aclnnInplaceNormalTensor", OUT, 0, 1, TWO, ONE, 0)),
        (INVALID, INVALID, ("aclnnNormalTensorFloat", X, 1, 0, 0, Out("FLOAT", 1))),
        (INVALID, INVALID, ("aclnnNormalFloatTensor", 0, X[:0], 0, 0, EMPTY)),
        (0, 0, ("aclnnNormalFloatTensor", 0, X[:1], 0, 0, EMPTY)),
        (INVALID, INVALID, ("aclnnInplaceRandom", EMPTY, 3, 3, 0, 0)),
        (INVALID, INVALID, ("aclnnInplaceRandom", Out("BF16", 4), 1001, 1002, 0, 0)),
        (NO_KERNEL, 0, ("aclnnInplaceRandomTensor", OUT, 0, 9, UNSIGNED, ONE, 0)),
        (0, 0, ("aclnnInplaceRandomTensor", EMPTY, 0, 9, None, None, 0)),
        (INVALID, INVALID, ("aclnnInplaceRandomWithoutFromToTensor", OUT, UNSIGNED, ONE, 0)),
        (INVALID, INVALID, ("aclnnMultinomial", X[:1], 2, False, 0, 0, PICKS)),
        (INVALID, INVALID, ("aclnnMultinomial", X, 3, True, 0, 0, PICKS)),
        (INVALID, INVALID, ("aclnnMultinomialTensor", X, 2, True, ONE, UNSIGNED, 0, PICKS)),
        (NO_KERNEL, NO_KERNEL, ("aclnnRandperm", 4, 0, 0, None)),
        (INVALID, INVALID, ("aclnnRandperm", -1, 0, 0, OUT)),
        (NO_KERNEL, 0, ("aclnnRandperm", 128, 0, 0, Out("INT8", 128))),
        (TILING, TILING, ("aclnnSimThreadExponential", OUT, 4, 0, 0, 0)),
        (TILING, TILING, ("aclnnSimThreadExponential", OUT, 5, 1, 0, 0)),
        (TILING, 0, ("aclnnSimThreadExponential", OUT, 4, 1, 0, 3)),
    ],
)
def test_statuses(on_950, on_a2, call):
    assert [status_of(machine(each), *call) for each in ("pytorch", "dsa")] == [on_950, on_a2]


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("not broadcast", ("aclnnInplaceBernoulliTensor", Out("FLOAT", 2, 4), X, 0, 0)),
        ("allowed: 0 to 1", ("aclnnInplaceBernoulliTensor", OUT, 2 * X, 0, 0)),
        ("holds only", ("aclnnInplaceRandom", Out("UINT8", 4), -1, 9, 0, 0)),
        ("holds only", ("aclnnInplaceRandom", Out("FLOAT16", 4), -(10**6), 10**6, 0, 0)),
        ("counts only to 256", ("aclnnRandperm", 258, 0, 0, Out("BF16", 258))),
        ("row 0", ("aclnnMultinomial", 0 * X, 2, True, 0, 0, PICKS)),
        ("row 0", ("aclnnMultinomial", -X, 2, False, 0, 0, PICKS)),
        ("row 0", ("aclnnMultinomial", np.nan * X, 2, True, 0, 0, PICKS)),
    ],
)
def test_warnings(words, call):
    draw("pytorch", *call, warns=words)


def test_an_unaligned_offset_is_rounded_up_with_a_warning():
    call = "pytorch", "aclnnInplaceNormal", OUT, 0, 1, 7
    assert draw(*call, 5, warns="multiple of 4").tolist() == draw(*call, 8).tolist()


def test_bernoulli_does_not_read_self():
    acl = machine("pytorch")
    like, out = Out("FLOAT", 4).place(acl), OUT.place(acl)
    acl.run("aclnnBernoulli", like, acl.scalar(np.float32(1)), 0, 0, out)
    assert OUT.read(acl).tolist() == [1] * 4
    assert acl.rules == []


@pytest.mark.parametrize(("scale", "rules"), [(1, []), (2, ["memory.uninitialized"])])
def test_dropout_outside_training_leaves_the_mask_unwritten(scale, rules):
    acl = machine("dsa")
    x, out, mask = acl.tensor(X)[0], OUT.place(acl), mask_for(4).place(acl)
    acl.run("aclnnDropout", x, 0.5, False, 0, 0, out, mask)
    assert OUT.read(acl).tolist() == X.tolist()
    acl.run("aclnnDropoutBackward", x, mask, scale, out)
    assert acl.rules == rules


@pytest.mark.parametrize(("p", "byte"), [(0, 255), (1, 0)])
def test_dropout_v3_fills_the_mask_when_nothing_is_random(p, byte):
    values, mask = draw("pytorch", "aclnnDropoutV3", X, None, p, 0, 1, OUT, mask_for(4))
    assert (values.tolist(), mask.tolist()) == ([1 - p] * 4, [byte] * 16)


@pytest.mark.parametrize(
    ("setup", "call"),
    [
        ("pytorch", ("aclnnDropoutV3", X, None, 0.0, 0, 0, OUT)),
        ("pytorch", ("aclnnDropoutGenMask", [4], 1.0, 0, 0)),
        ("dsa", ("aclnnDropoutGenMask", [4], 0.5, 0, 0)),
        ("dsa", ("aclnnDropout", X, 0.5, True, 0, 0, OUT)),
    ],
)
def test_a_strided_mask_that_a_card_writes_densely_is_reported(setup, call):
    draw(setup, *call, Out("UINT8", 16, step=2), warns="the first 16 bytes of its storage")


def test_a_transposed_mask_that_dropout_v3_draws_is_reported():
    acl = machine("pytorch")
    mask = acl.describe(acl.malloc(16), (2, 8), "UINT8", [1, 2], 0, [16])
    assert acl.run("aclnnDropoutV3", acl.tensor(X)[0], None, 0.5, 0, 0, OUT.place(acl), mask) == 0
    assert acl.rules == ["operator.unspecified"]
    assert "the first 16 bytes of its storage" in acl.findings[0]["message"]


def test_mode_0_refuses_an_empty_result_for_several_means():
    call = "aclnnNormalTensorFloat", X, 1, 0, 0, Out("FLOAT", 0, 4)
    assert status_of(machine("compat"), *call) == NO_KERNEL


@pytest.mark.parametrize(
    ("dtype", "categories", "samples", "words"),
    [
        (np.float16, 5001, 50_000, "after the last category"),  # one draw in 4,096 rounds to 1
        (np.float16, 5001, 2, ""),
        (np.float16, 5000, 50_000, ""),
        (np.float32, 5001, 50_000, ""),
    ],
)
def test_draws_that_the_a2_rounds_to_one_are_reported(dtype, categories, samples, words):
    weights, out = np.ones(categories, dtype), Out("INT64", samples)
    picks = draw("dsa", "aclnnMultinomial", weights, samples, True, 0, 0, out, warns=words)
    assert picks.max() < categories


@pytest.mark.parametrize("setup", ["pytorch", "compat"])
def test_a_tensor_without_dimensions_gets_the_first_value(setup):
    def calls(*shape):
        x, out = np.full(shape, 0.5, np.float16), Out("FLOAT16", *shape)
        yield "aclnnBernoulliTensor", x, x, 1, 0, out
        yield "aclnnInplaceNormal", Out("INT8", *shape), 0, 9, 1, 0
        yield "aclnnInplaceRandom", Out("INT8", *shape), 0, 99, 1, 0
        yield "aclnnNormalTensorTensor", x, x, 1, 0, out
        yield "aclnnNormalTensorFloat", x, 1, 1, 0, out
        yield "aclnnNormalFloatTensor", 0, x, 1, 0, out

    for single, several in zip(calls(), calls(5), strict=True):
        assert draw(setup, *single) == draw(setup, *several)[0]
