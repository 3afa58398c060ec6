"""Where the vendor's generator is open: against models that work out each element's counter."""

import math

import numpy as np
import pytest
from operators.references import GRID, NUMPY_TYPES, philox, random_words
from randomness.draws import SEED, Out, bits, draw, mask_for, word

KEY = SEED % 2**64
FLOATS = ["FLOAT", "FLOAT16", "BF16"]
TOLERANCES = {"FLOAT": 2e-6, "FLOAT16": 2**-9, "BF16": 2**-6}
LONG = 4 * GRID + 1001  # reaches every word of a block, and a second block
f = np.float32


def positions(size):
    return np.arange(size, dtype=np.uint64)


def sample(size):
    return positions(size)[:: 1 + size // 3000]


def word_at(block, thread, index):
    return philox(block + 0 * thread, thread, KEY)[index, np.arange(thread.size)]


def unit(words):
    return words.astype(f) * f(2**-32) + f(2**-33)


def g(values, dtype):
    return np.asarray(values).astype(f).astype(NUMPY_TYPES[dtype]).astype(f)


def assert_close(actual, expected, dtype):
    np.testing.assert_allclose(actual.astype(float), expected, TOLERANCES[dtype], TOLERANCES[dtype])


def box_muller(first, second, is_odd):
    angle = (second * f(2 * np.pi)).astype(float)
    return np.sqrt(-2 * np.log(first.astype(float))) * np.where(
        is_odd, np.cos(angle), np.sin(angle)
    )


def standard_normal(i, setup, offset, tensor_offset=0):
    if setup == "pytorch":
        block, lane = (offset + tensor_offset) // 4 + i // (4 * GRID), i // GRID % 4
        pair = [unit(word_at(block, i % GRID, lane // 2 * 2 + at)) for at in (0, 1)]
        return box_muller(*pair, lane % 2)
    pair = [random_words(i // 2 * 2 + at, setup, KEY, offset, tensor_offset) for at in (0, 1)]
    first, second = ((each % 2**23 / 2**23).astype(f) for each in pair)
    return box_muller(np.maximum(first, f(1e-7)), second, i % 2)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("setup", ["pytorch", "compat"])
def test_normal(setup, dtype):
    size = LONG if dtype == "FLOAT" else 333
    i = sample(size)
    expected = 1 + 0.5 * standard_normal(i, setup, 8)
    assert_close(
        draw(setup, "aclnnInplaceNormal", Out(dtype, size), 1, 0.5, SEED, 8)[i], expected, dtype
    )
    values = draw(setup, "aclnnNormalFloatFloat", 1, 0.5, SEED, 8, Out(dtype, size, step=2))
    assert_close(values[i], expected, dtype)
    values = draw(
        setup, "aclnnInplaceNormalTensor", Out(dtype, size), 0, 1, word(SEED), word(-4), 12
    )
    tensor_offset = -4 if setup == "pytorch" else 2**64 - 4  # the block number carries
    assert_close(values[i], standard_normal(i, setup, 12, tensor_offset), dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("setup", ["pytorch", "compat"])
def test_normal_with_tensors(setup, dtype):
    z = standard_normal(positions(35), setup, 4).reshape(5, 7)
    mean, std = (
        np.linspace(0, top, 35).reshape(5, 7).astype(NUMPY_TYPES[dtype]) for top in (1, 0.5)
    )
    for name, means, stds in [
        ("aclnnNormalTensorTensor", mean, std[3]),
        ("aclnnNormalTensorFloat", mean[3], 0.25),
        ("aclnnNormalFloatTensor", 0.5, std),
    ]:
        values = draw(setup, name, means, stds, SEED, 4, Out(dtype, 5, 7))
        assert_close(values, z * g(stds, dtype) + g(means, dtype), dtype)


def test_a_broadcast_mean_shares_its_random_number():
    mean, std = np.zeros(7, f), np.ones((5, 1), f)
    out = Out("FLOAT", 5, 7)
    values = draw(
        "pytorch", "aclnnNormalTensorTensor", mean, std, SEED, 0, out, warns="independent"
    )
    assert_close(values, np.tile(standard_normal(positions(7), "pytorch", 0), (5, 1)), "FLOAT")


def remainders(i, low, high, is_wide, offset):
    if is_wide:
        block, lane = offset // 4 + i // (2 * GRID), i // GRID % 2
        top, bottom = (word_at(block, i % GRID, 2 * lane + at) for at in (0, 1))
        words = top << 32 | bottom
    else:
        words = random_words(i, "pytorch", KEY, offset)
    return [int(each) % (high - low) + low for each in words]


@pytest.mark.parametrize(
    ("dtype", "size", "low", "high"),
    [
        ("INT32", LONG, -5, 2**28 - 6),
        ("INT32", LONG, -5, 2**28 - 5),
        ("INT64", 99, -(2**63), 2**63 - 1),
        ("INT8", 99, -128, 128),
        ("BF16", 99, -7, 9),
        ("BOOL", 99, 0, 2),
    ],
)
def test_random_in_a_range(dtype, size, low, high):
    i = sample(size)
    expected = remainders(i, low, high, high - low >= 2**28, 12)
    values = draw("pytorch", "aclnnInplaceRandom", Out(dtype, size), low, high, SEED, 12)
    assert values[i].tolist() == expected
    key = word(SEED), word(5), 7
    values = draw("pytorch", "aclnnInplaceRandomTensor", Out(dtype, size), low, high, *key)
    assert values[i].tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "end"),
    {
        **{"BOOL": 2, "INT8": 128, "UINT8": 256, "INT16": 2**15, "INT32": 2**31, "INT64": 2**63},
        **{"BF16": 257, "FLOAT16": 2049, "FLOAT": 2**24 + 1, "DOUBLE": 2**31},
    }.items(),
)
def test_random_up_to_the_dtypes_limit(dtype, end):
    expected = remainders(positions(200), 0, end, dtype == "INT64", 4)
    values = draw("compat", "aclnnInplaceRandomWithoutFromTo", Out(dtype, 200), SEED, 4)
    assert values.tolist() == expected
    key = word(SEED), word(4), 0
    values = draw("pytorch", "aclnnInplaceRandomWithoutFromToTensor", Out(dtype, 200), *key)
    assert values.tolist() == expected


@pytest.mark.parametrize("dtype", ["INT32", "DOUBLE", "FLOAT"])
def test_random_in_mode_0_scales_and_truncates(dtype):
    u = (random_words(positions(500), "compat", KEY, 3) % 2**23 / 2**23).astype(f)
    expected = u * f(9) - (u * f(-4) - f(-4))
    warns = "fractions" * (dtype == "FLOAT")
    values = draw("compat", "aclnnInplaceRandom", Out(dtype, 500), -4, 9, SEED, 3, warns=warns)
    np.testing.assert_array_equal(values, expected if warns else np.trunc(expected))


def test_bernoulli():
    i = sample(LONG)
    u = unit(word_at(2, i // 4, i % 4))
    values = draw("compat", "aclnnInplaceBernoulli", Out("BOOL", LONG), f(0.3), SEED, 8)
    np.testing.assert_array_equal(values[i], u <= f(0.3))
    prob = np.linspace(0, 1, LONG, dtype=np.float16)
    values = draw("pytorch", "aclnnInplaceBernoulliTensor", Out("UINT16", LONG), prob, SEED, 8)
    np.testing.assert_array_equal(values[i], u <= prob[i])


def test_masks():
    def expected(tensor_offset):
        return unit(random_words(positions(1001), "compat", KEY, 5, tensor_offset)) < f(0.7)

    shape, mask = [7, 143], mask_for(1001)
    values = draw("pytorch", "aclnnDropoutGenMask", shape, 0.3, SEED, 5, mask)
    np.testing.assert_array_equal(bits(values, 1024), np.pad(expected(0), (0, 23)))
    values = draw("pytorch", "aclnnDropoutGenMaskV2", shape, 0.3, SEED, 5, 27, mask)
    np.testing.assert_array_equal(bits(values, 1001), expected(0))
    key = word(SEED), word(2**32 - 9), 5
    values = draw("pytorch", "aclnnDropoutGenMaskV2Tensor", shape, 0.3, *key, 0, mask)
    np.testing.assert_array_equal(bits(values, 1001), expected(2**32 - 9))


def test_a_mask_takes_a_narrow_seed_and_both_halves_of_the_counter():
    key = np.array([-7], np.int32), np.array([0, 3], np.int64), 2
    mask = draw("pytorch", "aclnnDropoutGenMaskV2Tensor", [99], 0.3, *key, 0, mask_for(99))
    words = random_words(positions(99), "compat", 2**64 - 7, 5)
    np.testing.assert_array_equal(bits(mask, 99), unit(words) < f(0.7))


def test_linear_whole_numbers_take_both_halves_of_the_counter():
    # The first half skips blocks of four words, and the second selects the stream.
    key = word(SEED), np.array([2, 3], np.int64), 2
    values = draw("compat", "aclnnInplaceRandomTensor", Out("INT32", 99), 0, 64, *key)
    words = random_words(positions(107), "compat", KEY, 5)[8:]
    np.testing.assert_array_equal(values, words % 2**23 >> 17)


@pytest.mark.parametrize(
    ("dtype", "size", "group"),
    [
        ("FLOAT", LONG, 1),
        ("FLOAT", 2 * GRID + 1002, 2),
        ("FLOAT", 4 * GRID + 1008, 4),
        ("BF16", 1004, 4),
        ("FLOAT16", 8 * GRID + 1008, 8),
    ],
)
def test_dropout_v3(dtype, size, group):
    i = sample(size)
    if group == 1:
        words = random_words(i, "pytorch", KEY, 4)
    else:
        turn = i // group // GRID
        block = 1 + (2 * turn + i % 8 // 4 if group == 8 else turn)
        words = word_at(block, i // group % GRID, i % min(group, 4))
    kept, x = unit(words) < f(0.75), np.full(size, 3, NUMPY_TYPES[dtype])
    outputs = Out(dtype, size), mask_for(size)
    values, mask = draw("pytorch", "aclnnDropoutV3", x, None, 0.25, SEED, 4, *outputs)
    np.testing.assert_array_equal(bits(mask, size)[i], kept)
    np.testing.assert_array_equal(values[i].astype(f), 4 * kept)


@pytest.mark.parametrize(("setup", "offset"), [("pytorch", 8), ("dsa", 8), ("dsa", 7), ("dsa", 9)])
def test_exponential(setup, offset):
    i = sample(LONG)
    at = (8 if offset == 9 else offset) + i // GRID  # a single word is not skipped
    expected = -np.log(unit(word_at(at // 4, i % GRID, at % 4)).astype(float)) / 2.5
    values = draw(setup, "aclnnSimThreadExponential", Out("FLOAT", LONG), LONG, 2.5, SEED, offset)
    np.testing.assert_allclose(values[i], expected, 1e-6)


def permutation(n, offset):
    """Also returns whether any keys were equal."""
    size = math.ceil(math.log2(n - (6 * n * n + 1) / (12 * math.log(0.9))))
    width, i = 32 if size <= 32 else 64, positions(n)
    top, bottom = (word_at((offset + at) // 4, i, (offset + at) % 4) for at in (0, 1))
    keys = [int(each) % (2**width - 1) - 2 ** (width - 1) for each in top << 32 | bottom]
    keys = keys if size == width else [key % 2**size for key in keys]
    order = sorted(range(n), key=keys.__getitem__)
    offset += 4 * (n // (512 * math.ceil(n / 256)) + 1)
    start = 0
    while start < n:
        end = start + 1
        while end < n and keys[order[end]] == keys[order[start]]:
            end += 1
        for at, last in enumerate(range(end - 1, start, -1), offset):
            thread = np.array([start], np.uint64)
            other = start + int(word_at(at // 4, thread, at % 4)[0]) % (last - start + 1)
            order[last], order[other] = order[other], order[last]
        start = end
    return order, len(set(keys)) < n


def test_randperm():
    ties = 0
    # Keys of 32 and of 33 bits, and many small cases, of which some have equal keys.
    for n, offset in [(30000, 0), (31000, 6), *((3 + offset % 9, offset) for offset in range(70))]:
        expected, has_ties = permutation(n, offset)
        values = draw("pytorch", "aclnnRandperm", n, SEED, offset, Out("INT32", n))
        assert values.tolist() == expected
        ties += has_ties
    assert ties


def test_the_narrow_keys_of_a_permutation_ignore_the_top_of_the_offset():
    def drawn(n, offset):
        return draw("pytorch", "aclnnRandperm", n, SEED, offset, Out("INT32", n)).tolist()

    expected, has_ties = permutation(50, 8)
    assert not has_ties
    assert drawn(50, 2**32 + 8) == expected
    assert drawn(31000, 2**32 + 8) == permutation(31000, 2**32 + 8)[0]


@pytest.mark.parametrize("dtype", FLOATS)
def test_multinomial(dtype):
    # The sums are powers of two, so their order does not matter.
    weights = np.array([[0, 1, 2, 0, 4, 1], [3, 3, 2, 4, 4, 0], [1, 1, 1, 1, 2, 2]])
    given = weights.astype(NUMPY_TYPES[dtype])
    i = positions(3 * 130)
    u = g(unit(word_at(3, i // 130 * 256 + i % 130, 0)), dtype).reshape(3, 130)
    totals = np.cumsum(weights / weights.sum(1, keepdims=True), 1)
    values = draw("pytorch", "aclnnMultinomial", given, 130, True, SEED, 12, Out("INT64", 3, 130))
    np.testing.assert_array_equal(values, [*map(np.searchsorted, totals, u)])

    times = g(-np.log(unit(random_words(positions(18), "pytorch", KEY, 12))), dtype).reshape(3, 6)
    expected = np.argsort(-g(weights / times, dtype), 1, kind="stable")
    for samples, replacement in ((4, False), (1, True)):
        key, out = (word(SEED), word(8), 4), Out("INT64", 3, samples)
        values = draw("pytorch", "aclnnMultinomialTensor", given, samples, replacement, *key, out)
        np.testing.assert_array_equal(values, expected[:, :samples])
