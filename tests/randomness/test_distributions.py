"""Every generator against the distribution that it promises. The seeds are fixed."""

import itertools

import numpy as np
import pytest
from operators.references import NUMPY_TYPES
from randomness.draws import SEED, SETUPS, Out, bits, draw, mask_for, word
from scipy import stats

N = 20_000
UNLIKELY = 1e-4
every_setup = pytest.mark.parametrize("setup", SETUPS)
recent_setups = pytest.mark.parametrize("setup", ["pytorch", "dsa"])


def assert_follows(values, distribution):
    values = values.astype(float).ravel()
    assert stats.kstest(values, distribution.cdf).pvalue > UNLIKELY
    assert stats.pearsonr(values[1:], values[:-1]).pvalue > UNLIKELY


def assert_frequencies(values, chances):
    chances = np.asarray(chances) / np.sum(chances)
    counts = np.bincount(values.astype(int).ravel(), minlength=chances.size)
    assert counts.size == chances.size
    assert not counts[chances == 0].any()
    expected = chances[chances > 0] * values.size
    assert stats.chisquare(counts[chances > 0], expected).pvalue > UNLIKELY


@every_setup
@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "DOUBLE"])
def test_normal(setup, dtype):
    values = draw(setup, "aclnnInplaceNormal", Out(dtype, N + 1), -1, 3, SEED, 0)
    assert_follows(values, stats.norm(-1, 3))


@every_setup
def test_normal_integers_are_truncated_floats(setup):
    floats, integers = (
        draw(setup, "aclnnInplaceNormal", Out(dtype, 999), 0, 100, SEED, 0)
        for dtype in ("FLOAT", "INT8")
    )
    np.testing.assert_array_equal(integers, np.trunc(floats).clip(-128, 127))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normal_with_tensors(dtype):
    mean, std = np.linspace(-9, 9, N, dtype=dtype), np.linspace(1, 5, N, dtype=dtype)
    for name, means, stds in [
        ("aclnnNormalTensorTensor", mean, std),
        ("aclnnNormalTensorFloat", mean, 2),
        ("aclnnNormalFloatTensor", 2, std),
        ("aclnnNormalFloatFloat", 2, 3),
    ]:
        values = draw("pytorch", name, means, stds, SEED, 0, Out("DOUBLE", N))
        assert_follows((values - means) / stds, stats.norm())


@every_setup
@pytest.mark.parametrize("dtype", ["INT64", "UINT8", "DOUBLE"])
def test_random(setup, dtype):
    values = draw(setup, "aclnnInplaceRandom", Out(dtype, N), 3, 20, SEED, 0)
    assert_frequencies(values - 3, np.ones(17))


@recent_setups
@pytest.mark.parametrize(
    ("dtype", "low"), [("BF16", 1026), ("FLOAT16", 8194), ("FLOAT", 2**26 + 2)]
)
def test_random_floats_do_not_round_out_of_the_range(setup, dtype, low):
    values = draw(setup, "aclnnInplaceRandom", Out(dtype, 999), low, low + 62, SEED, 0).astype(int)
    assert low <= values.min() < values.max() < low + 62


def test_random_with_the_widest_range_and_complex_results():
    values = draw("dsa", "aclnnInplaceRandom", Out("INT64", N), -(2**63), 2**63 - 1, SEED, 0)
    assert_follows(values, stats.uniform(-(2.0**63), 2.0**64))
    values = draw("dsa", "aclnnInplaceRandom", Out("COMPLEX64", N), 0, 5, SEED, 0)
    assert not values.imag.any()
    assert_frequencies(values.real, np.ones(5))


@every_setup
@pytest.mark.parametrize("dtype", ["FLOAT16", "DOUBLE", "BOOL", "INT64"])
def test_bernoulli(setup, dtype):
    like, out = np.zeros((2, N), NUMPY_TYPES[dtype]), Out(dtype, 2, N)
    values = draw(setup, "aclnnBernoulli", like, np.float64(0.2), SEED, 0, out)
    assert_frequencies(values, [0.8, 0.2])
    for certain in (0, 1):
        values = draw(setup, "aclnnBernoulli", like, np.float32(certain), SEED, 0, out)
        assert (values == certain).all()
    prob = np.repeat([[0.1], [0.6]], N, 1)
    values = draw(setup, "aclnnBernoulliTensor", like, prob, SEED, 0, out)
    assert_frequencies(values[0], [0.9, 0.1])
    assert_frequencies(values[1], [0.4, 0.6])


@every_setup
def test_masks(setup):
    mask = draw(setup, "aclnnDropoutGenMask", [N], 0.3, SEED, 1, mask_for(N))
    assert_frequencies(bits(mask, N), [0.3, 0.7])
    mask = draw(setup, "aclnnDropoutGenMaskV2", [N], 0.9, SEED, 1, 1, mask_for(N))
    assert_frequencies(bits(mask, N), [0.9, 0.1])
    for prob, byte in ((0, 255), (1, 0)):
        assert (draw(setup, "aclnnDropoutGenMask", [3], prob, SEED, 1, mask_for(3)) == byte).all()


@pytest.mark.parametrize("setup", ["dsa", "chain"])
def test_dropout(setup):
    x = np.arange(1, N + 1, dtype=np.float32).reshape(4, -1)
    outputs = Out("FLOAT", *x.shape, step=2), mask_for(N)
    values, mask = draw(setup, "aclnnDropout", x, 0.75, True, SEED, 0, *outputs)
    kept = bits(mask, N).reshape(x.shape)
    assert_frequencies(kept, [0.75, 0.25])
    np.testing.assert_array_equal(values, 4 * x * kept)


@recent_setups
@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "BF16"])
def test_exponential(setup, dtype):
    values = draw(setup, "aclnnSimThreadExponential", Out(dtype, 2, N // 2), N, 0.5, SEED, 0)
    assert_follows(values, stats.expon(0, 2))


def test_every_permutation_is_as_likely():
    orders = list(itertools.permutations(range(3)))
    drawn = [draw("dsa", "aclnnRandperm", 3, seed, 0, Out("INT8", 3)) for seed in range(150)]
    assert_frequencies(np.array([orders.index(tuple(each)) for each in drawn]), np.ones(6))


@pytest.mark.parametrize("n", [0, 1, 2, 400_000])
def test_a_permutation_holds_each_number_once(n):
    values = draw("pytorch", "aclnnRandperm", n, SEED, 0, Out("FLOAT", n))
    np.testing.assert_array_equal(np.sort(values), np.arange(n))
    assert n < 3 or stats.pearsonr(values.astype(float), np.arange(n)).pvalue > UNLIKELY


@every_setup
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
def test_multinomial(setup, dtype):
    weights = np.array([0, 1, 2, 0, 3, 4, 0], dtype)
    values = draw(setup, "aclnnMultinomial", weights, N, True, SEED, 0, Out("INT64", N))
    assert_frequencies(values, weights.astype(float))
    rows = np.tile(weights, (5000, 1))
    count = 700 if setup == "dsa" else 5000  # there, more rows would share their draws
    out = Out("INT64", count, 2)
    values = draw(setup, "aclnnMultinomial", rows[:count], 2, True, SEED, 0, out)
    single = weights.astype(float) / 10
    assert_frequencies(values @ [7, 1], np.outer(single, single).ravel())
    values = draw(setup, "aclnnMultinomial", rows, 2, False, SEED, 0, Out("INT64", 5000, 2))
    pairs = np.outer(single / (1 - single), single) * (1 - np.eye(7))
    assert_frequencies(values @ [7, 1], pairs.ravel())


@pytest.mark.parametrize(("categories", "distinct_rows"), [(1250, 4), (1251, 1)])
def test_multinomial_rows_share_their_draws_on_the_dsa(categories, distinct_rows):
    rows = np.ones((4, categories), np.float32)
    values = draw("dsa", "aclnnMultinomial", rows, 9, True, SEED, 0, Out("INT64", 4, 9))
    assert len(np.unique(values, axis=0)) == distinct_rows


@pytest.mark.parametrize(
    ("name", "on_device", "before", "after"),
    [
        ("aclnnInplaceNormal", "aclnnInplaceNormalTensor", (Out("BF16", 99), 0, 1), ()),
        ("aclnnInplaceRandom", "aclnnInplaceRandomTensor", (Out("INT32", 99), 0, 99), ()),
        ("aclnnDropoutGenMaskV2", "aclnnDropoutGenMaskV2Tensor", ([99], 0.5), (0, mask_for(99))),
        ("aclnnMultinomial", "aclnnMultinomialTensor", (np.ones(9), 9, False), (Out("INT64", 9),)),
    ],
)
def test_the_key_alone_decides_the_bytes(name, on_device, before, after):
    def result(operator, *key):
        return draw("dsa", operator, *before, *key, *after).tobytes()

    assert result(name, 7, 12) == result(on_device, word(7), word(5), 7)
    assert len({result(name, *key) for key in ((7, 12), (7, 13), (8, 12), (7 + 2**32, 12))}) == 4
