"""Where a product's normalisation kernels depart from PyTorch. Results are worked out by hand."""

import numpy as np
import pytest
from support.library import Acl, int64s

FLOAT = 0
NCHW, NHWC = 0, 1
UNWRITTEN = 7
WARNING = ["operator.unspecified"]


def tensor(acl, values, dtype="f4"):
    return acl.tensor(np.array(values, dtype))[0]


def output(acl, shape, dtype="f4"):
    """A tensor, and a function that reads it."""
    handle, address = acl.tensor(np.full(shape, UNWRITTEN, dtype))
    return handle, lambda: acl.download(address, shape, dtype)


def ints(acl, *values):
    return acl.aclCreateIntArray(int64s(values), len(values))


def mask(acl, *values):
    return acl.aclCreateBoolArray(bytes(values), len(values))


def assert_has_precision(actual, exact, dtype):
    np.testing.assert_allclose(actual, np.array(exact, dtype), 1e-6)


def test_quantized_batch_norm_rounds_ties_away_from_zero(acl):
    values, shape = np.array([1, 5, -1, -5], np.int8), (1, 1, 2, 2)
    addresses = acl.upload(values), acl.upload(values)
    x, out = (acl.describe(each, shape, "INT8", form=NCHW) for each in addresses)
    scalars = map(acl.scalar, (np.float32(1), np.int32(0), np.float32(2), np.int32(0)))
    inputs = x, tensor(acl, [0]), tensor(acl, [1]), *scalars, None, None, 0.0
    assert acl.run("aclnnQuantizedBatchNorm", *inputs, out) == 0
    assert acl.download(addresses[1], 4, np.int8).tolist() == [1, 3, -1, -3]


@pytest.mark.parametrize(
    ("soc", "size", "expected"),
    [("A2", 63, 2), ("A2", 64, np.nan), ("310P", 64, 2), ("950", 63, np.nan)],
)
def test_the_running_variance_after_a_single_sample(soc, size, expected):
    acl = Acl(soc=soc)
    x, out, mean, saved_mean, saved = (
        tensor(acl, np.ones(shape)) for shape in ((1, size), (1, size), size, size, size)
    )
    variance, address = acl.tensor(np.full(size, 4, "f4"))
    inputs = x, None, None, mean, variance, True, 0.5, 0.1
    assert acl.run("aclnnBatchNorm", *inputs, out, saved_mean, saved) == 0
    np.testing.assert_array_equal(acl.download(address, size, "f4"), expected)


def test_the_950_limits_tiny_norms_exactly_and_spreads_nan(acl):
    x, (out, read) = tensor(acl, [[3e-7, 4e-7], [np.nan, 1]]), output(acl, (2, 2))
    p, limit = acl.scalar(np.float32(2)), acl.scalar(np.float32(1e-7))
    assert acl.run("aclnnRenorm", x, p, 0, limit, out) == 0
    np.testing.assert_allclose(read(), [[6e-8, 8e-8], [np.nan, np.nan]], 1e-6)


@pytest.mark.parametrize(("soc", "expected"), [("A2", 0), ("950", 2**-12)])
def test_a_limiting_factor_is_rounded_to_the_dtype_before_the_950(soc, expected):
    """The factor is 2**-26, which FLOAT16 does not hold."""
    acl = Acl(soc=soc)
    (table, address), (out, read) = (
        acl.tensor(np.full((1, 1), 2**14, "f2")),
        output(acl, (1, 1), "f2"),
    )
    p, limit = acl.scalar(np.float32(2)), acl.scalar(np.float32(2**-12))
    assert acl.run("aclnnRenorm", table, p, 0, limit, out) == 0
    assert acl.run("aclnnEmbeddingRenorm", table, tensor(acl, [0], "i8"), 2**-12, 2.0) == 0
    assert read().item() == acl.download(address, 1, "f2").item() == expected


def test_the_950_keeps_the_channels_of_six_dimensions_along_axis_1(acl):
    shape = (1, 2, 1, 1, 1, 2)
    addresses = [acl.upload(np.ones(shape, "f4")) for _ in range(2)]
    x, out = (acl.describe(each, shape, "FLOAT", form=NHWC) for each in addresses)
    inputs = x, tensor(acl, [2, 3]), None, None, None, False, 0.0, 0.0
    assert acl.run("aclnnBatchNorm", *inputs, out, None, None) == 0
    assert acl.download(addresses[1], 4, "f4").tolist() == [2, 2, 3, 3]


def test_the_statistics_of_empty_rows_are_filled_whatever_their_shape():
    acl = Acl(soc="A2")
    x, (mean, read_mean), (rstd, read_rstd) = tensor(acl, [[], []]), output(acl, 2), output(acl, 3)
    assert acl.run("aclnnLayerNorm", x, ints(acl, 0), None, None, 0.1, x, mean, rstd) == 0
    np.testing.assert_array_equal([*read_mean(), *read_rstd()], [0, 0, np.nan, np.nan, np.nan])


def test_an_infinite_gradient_cancels_itself_in_the_centred_sum(acl):
    """inf * 3 - 1 * inf, where inf * (3 - 1) would be infinite."""
    one, (centred, read) = tensor(acl, [1]), output(acl, 1)
    inputs = tensor(acl, [[np.inf]]), tensor(acl, [[3]]), one, one, None, True, False, False
    outputs = tensor(acl, [0]), centred, None, None
    assert acl.run("aclnnBatchNormReduceBackward", *inputs, *outputs) == 0
    assert np.isnan(read().item())


def test_a_half_mean_of_gradients_is_rounded_before_it_is_used(acl):
    """2**-10 over 2**16 samples is 0 in FLOAT16. Otherwise the result would be -2**-14."""
    zero, one, (out, read) = (
        tensor(acl, [0], "f2"),
        tensor(acl, [1], "f2"),
        output(acl, (1, 1), "f2"),
    )
    data = tensor(acl, [[0]], "f2"), tensor(acl, [[1]], "f2")
    vectors = zero, tensor(acl, [16], "f2"), one, zero, tensor(acl, [2**-10], "f2")
    count = tensor(acl, [2**16], "i4")
    assert acl.run("aclnnBatchNormElemtBackward", *data, *vectors, count, out) == 0
    assert read().item() == 0


@pytest.mark.parametrize(
    ("invstd", "dtype", "rules"), [(1e7, "f4", WARNING), (316, "f4", []), (0, "f2", [])]
)
def test_an_invstd_that_is_lost_beside_eps_is_reported(invstd, dtype, rules):
    acl = Acl(soc="950")
    inputs = tensor(acl, [[1]]), None, None, tensor(acl, [0]), tensor(acl, [invstd], dtype), 1e-5
    assert (acl.run("aclnnBatchNormElemt", *inputs, tensor(acl, [[0]])), acl.rules) == (0, rules)


def test_a_limit_of_nan_leaves_an_embedding_as_it_is(acl):
    table, read = output(acl, (1, 2))
    assert acl.run("aclnnEmbeddingRenorm", table, tensor(acl, [0], "i8"), np.nan, 2.0) == 0
    np.testing.assert_array_equal(read(), UNWRITTEN)


@pytest.mark.parametrize(
    ("name", "soc", "length", "precision"),
    [
        ("aclnnLayerNorm", "A2", 48, "f2"),
        ("aclnnLayerNorm", "A2", 20, "f4"),
        ("aclnnLayerNorm", "310P", 20, "f4"),
        ("aclnnLayerNorm", "310P", 22, "f2"),
        ("aclnnLayerNorm", "950", 48, "f4"),
        ("aclnnFastLayerNorm", "A2", 48, "f4"),
    ],
)
def test_the_older_layer_kernel_rounds_its_statistics(name, soc, length, precision):
    acl = Acl(soc=soc)
    x, out = (tensor(acl, [[3, -3] * (length // 2)], "f2") for _ in range(2))
    rstd, read = output(acl, (1, 1))
    assert acl.run(name, x, ints(acl, length), None, None, 0.0, out, None, rstd) == 0
    assert_has_precision(read(), 1 / 3, precision)


def test_a_layer_gradient_is_rounded_to_the_dtype_of_the_input(acl):
    grad, x = tensor(acl, [[1, 0, 0]], "f2"), tensor(acl, [[0, 0, 0]], "f2")
    out, read = output(acl, (1, 3))
    inputs = grad, x, ints(acl, 3), tensor(acl, [[0]]), tensor(acl, [[1]]), None, None
    assert acl.run("aclnnLayerNormBackward", *inputs, mask(acl, 1, 0, 0), out, None, None) == 0
    assert_has_precision(read(), [[2 / 3, -1 / 3, -1 / 3]], "f2")


@pytest.mark.parametrize(("soc", "expected"), [("A2", 2049), ("950", 2048)])
def test_the_950_sums_a_batch_gradient_into_the_dtype_of_the_weight(soc, expected):
    acl = Acl(soc=soc)
    grad, weight = tensor(acl, [[2048], [1]], "f2"), tensor(acl, [1], "f2")
    out, read = output(acl, (1,))
    inputs = grad, grad, weight, None, None, None, None, True, 0.1, mask(acl, 0, 0, 1)
    assert acl.run("aclnnBatchNormBackward", *inputs, None, None, out) == 0
    assert read().tolist() == [expected]


@pytest.mark.parametrize("precision", ["f2", "f4"])
def test_an_elementwise_gradient_is_rounded_if_every_operand_is_half(acl, precision):
    x, zero, one = (tensor(acl, each, "f2") for each in ([[0]], [0], [1]))
    out, read = output(acl, (1, 1))
    inputs = x, x, zero, one, tensor(acl, [1], precision), one, zero, tensor(acl, [3])
    assert acl.run("aclnnBatchNormElemtBackward", *inputs, out) == 0
    assert_has_precision(read(), -1 / 3, precision)


@pytest.mark.parametrize(("soc", "precision"), [("A2", "f4"), ("950", "f2")])
def test_the_950_joins_moments_in_their_dtype(soc, precision):
    acl = Acl(soc=soc)
    rows, (mean, read) = tensor(acl, [[1], [2]], "f2"), output(acl, (1,))
    inputs = rows, rows, rows, None, None, 0.1, 0.1, tensor(acl, [2, 1])
    assert acl.run("aclnnBatchNormGatherStatsWithCounts", *inputs, mean, tensor(acl, [0])) == 0
    assert_has_precision(read(), 4 / 3, precision)


def test_sums_are_joined_in_their_dtype(acl):
    sums, (mean, read) = tensor(acl, [[1]], "f2"), output(acl, (1,))
    running = (tensor(acl, [1], "f2") for _ in range(2))
    inputs = sums, sums, tensor(acl, [3], "i4"), *running, 0.1, 0.1
    assert acl.run("aclnnSyncBatchNormGatherStats", *inputs, mean, tensor(acl, [0])) == 0
    assert_has_precision(read(), 1 / 3, "f2")


@pytest.mark.parametrize(("invstd", "rules"), [(255, []), (316, WARNING), (1 / 512, WARNING)])
def test_a_half_invstd_whose_square_overflows_is_reported(invstd, rules):
    acl = Acl(soc="950")
    out, read = output(acl, (1, 1))
    inputs = tensor(acl, [[1]]), None, None, tensor(acl, [0]), tensor(acl, [invstd], "f2"), 1e-5
    assert acl.run("aclnnBatchNormElemt", *inputs, out) == 0
    assert (read().item(), acl.rules) == (invstd, rules)


@pytest.mark.parametrize(("soc", "expected"), [("A2", 2), ("310P", UNWRITTEN)])
@pytest.mark.parametrize(
    ("name", "sizes"), [("aclnnGroupNorm", (1, 32, 16)), ("aclnnGroupNormSilu", ())]
)
def test_the_310p_writes_no_statistics_of_one_image_in_32_groups(soc, expected, name, sizes):
    acl = Acl(soc=soc)
    x, (out, read_out) = tensor(acl, np.full((1, 32, 16), 2), "f2"), output(acl, (1, 32, 16), "f2")
    (mean, read_mean), (rstd, _) = output(acl, (1, 32), "f2"), output(acl, (1, 32), "f2")
    assert acl.run(name, x, None, None, *sizes, 32, 0.1, out, mean, rstd) == 0
    np.testing.assert_array_equal(read_out(), 0)
    np.testing.assert_array_equal(read_mean(), expected)


@pytest.mark.parametrize(
    ("positions", "dtype", "expected"),
    [
        (8, "f4", UNWRITTEN),
        (16, "f2", UNWRITTEN),
        (49, "f2", UNWRITTEN),
        (4, "f4", UNWRITTEN),
        (4, "f2", UNWRITTEN),
        (1, "f4", 2),
    ],
)
@pytest.mark.parametrize("name", ["aclnnGroupNorm", "aclnnGroupNormSilu"])
def test_the_310p_writes_no_statistics_of_other_images(name, positions, dtype, expected):
    acl, shape = Acl(soc="310P"), (2, 4, positions)
    x, (out, read_out) = tensor(acl, np.full(shape, 2), dtype), output(acl, shape, dtype)
    (mean, read_mean), (rstd, _) = output(acl, (2, 2), dtype), output(acl, (2, 2), dtype)
    sizes = shape if name == "aclnnGroupNorm" else ()
    assert (acl.run(name, x, None, None, *sizes, 2, 0.1, out, mean, rstd), acl.rules) == (0, [])
    np.testing.assert_array_equal(read_out(), 0)
    np.testing.assert_array_equal(read_mean(), expected)


@pytest.mark.parametrize(("dtype", "expected"), [("f2", 2), ("f4", UNWRITTEN)])
def test_the_310p_writes_whole_runs_of_the_statistics_of_tiny_images(dtype, expected):
    acl, shape = Acl(soc="310P"), (2, 16, 4)
    x, (out, _) = tensor(acl, np.full(shape, 2), dtype), output(acl, shape, dtype)
    (mean, read), (rstd, _) = output(acl, (2, 16), dtype), output(acl, (2, 16), dtype)
    assert acl.run("aclnnGroupNorm", x, None, None, *shape, 16, 0.1, out, mean, rstd) == 0
    np.testing.assert_array_equal(read(), expected)


@pytest.mark.parametrize(
    ("soc", "name", "attributes", "skips"),
    [
        ("A2", "aclnnGroupNorm", (1, 2, 1, 2, 0.25), True),
        ("950", "aclnnGroupNorm", (1, 2, 1, 2, 0.25), False),
        ("310P", "aclnnGroupNormSiluV2", (2, 0.25, False), True),
        ("950", "aclnnGroupNormSiluV2", (2, 0.25, False), False),
        ("950", "aclnnGroupNormSwish", (2, None, 0.25, False, 1.0), True),
    ],
)
def test_a_group_of_one_element_gives_beta_whatever_it_holds(soc, name, attributes, skips):
    acl = Acl(soc=soc)
    inputs = (tensor(acl, each) for each in ([[np.inf, 5]], [1, np.nan], [3, 4]))
    outputs, reads = zip(*(output(acl, (1, 2)) for _ in range(3)), strict=True)
    assert acl.run(name, *inputs, *attributes, *outputs) == 0
    y, rstd = ([3, 4], [2, 2]) if skips else ([np.nan] * 2, [np.nan, 2])
    np.testing.assert_array_equal([read()[0] for read in reads], [y, [np.inf, 5], rstd])


@pytest.mark.parametrize(
    ("soc", "shape", "rules"),
    [
        ("310P", (2, 544, 1), WARNING),
        ("310P", (2, 512, 1), []),
        ("310P", (1, 128, 196), WARNING),
        ("310P", (1, 32, 24), WARNING),
        ("310P", (1, 64, 24), []),
        ("310P", (1, 64, 1), []),
        ("310P", (2, 128, 196), []),
        ("A2", (1, 128, 196), []),
    ],
)
def test_the_310p_is_reported_to_store_groups_by_blocks(soc, shape, rules):
    acl, groups = Acl(soc=soc), (shape[0], 32)
    outputs = (output(acl, each, "f2")[0] for each in (shape, groups, groups))
    inputs = tensor(acl, np.ones(shape), "f2"), None, None, *shape, 32, 0.1
    assert (acl.run("aclnnGroupNorm", *inputs, *outputs), acl.rules) == (0, rules)


def test_that_kernel_is_reported_for_a_float_gamma():
    acl = Acl(soc="310P")
    x, gamma = tensor(acl, np.ones((1, 32, 16)), "f2"), tensor(acl, np.ones(32))
    outputs = (output(acl, shape, "f2")[0] for shape in ((1, 32, 16), (1, 32), (1, 32)))
    assert acl.run("aclnnGroupNormSilu", x, gamma, gamma, 32, 0.1, *outputs) == 0
    assert acl.rules == WARNING


@pytest.mark.parametrize(
    ("size", "dtype", "rules"), [(1, "f4", WARNING), (4, "f4", []), (1, "f2", [])]
)
def test_an_unwanted_swish_gradient_is_reported_to_need_room(acl, size, dtype, rules):
    x, statistic, row = (tensor(acl, np.ones(each), dtype) for each in ((2, 4, 3), (2, 2), 4))
    outputs = (output(acl, each, dtype)[0] for each in ((2, 4, 3), (4,), (size,)))
    inputs = x, statistic, statistic, x, row, row, 2, None, 1.0, True, False
    assert (acl.run("aclnnGroupNormSwishGrad", *inputs, *outputs), acl.rules) == (0, rules)


@pytest.mark.parametrize(("dtype", "expected"), [("f4", 0), ("f2", UNWRITTEN)])
def test_swish_gradients_need_only_room_and_unwanted_ones_of_float_are_cleared(
    acl, dtype, expected
):
    """Without a scale, the slope of Swish is a half."""
    x, statistic, row = (tensor(acl, np.ones(each), dtype) for each in ((2, 4, 3), (2, 2), 4))
    outputs, reads = zip(*(output(acl, each, dtype) for each in (24, 4, (1, 5))), strict=True)
    inputs = x, statistic, statistic, x, row, row, 2, None, 0.0, False, True
    assert (acl.run("aclnnGroupNormSwishGrad", *inputs, *outputs), acl.rules) == (0, [])
    results = [read().tolist() for read in reads]
    assert results == [[0] * 24, [expected] * 4, [[3, 3, 3, 3, UNWRITTEN]]]


@pytest.mark.parametrize(
    ("soc", "samples", "channels", "dtype", "rules"),
    [
        ("A2", 3, 20_000, "f2", WARNING),
        ("A2", 4, 20_000, "f4", []),
        ("A2", 5, 20_000, "f4", WARNING),
        ("A2", 5, 16_000, "f4", []),
        ("950", 5, 20_000, "f2", []),
        ("950PR_9579", 1820, 56 * 64 + 4, "f2", WARNING),
        ("950PR_9579", 1820, 56 * 64, "f2", []),
    ],
)
def test_sums_over_very_many_channels_are_reported(soc, samples, channels, dtype, rules):
    acl = Acl(soc=soc)
    x, mean = (tensor(acl, np.ones((samples, each), dtype), dtype) for each in (channels, 4))
    of_beta, read = output(acl, (channels,), dtype)
    inputs = x, x, mean, mean, None, samples, channels, 1, 4, mask(acl, 0, 0, 1)
    assert acl.run("aclnnGroupNormBackward", *inputs, None, None, of_beta) == 0
    assert (set(read()), acl.rules) == ({samples}, rules)


def test_an_empty_batch_clears_even_the_unwanted_group_gradients_on_the_950(acl):
    x, mean = tensor(acl, np.ones((0, 2, 3))), tensor(acl, np.ones((0, 1)))
    (of_gamma, _), (of_beta, read) = output(acl, (2,)), output(acl, (2,))
    inputs = x, x, mean, mean, None, 0, 2, 3, 1, mask(acl, 0, 1, 0)
    assert acl.run("aclnnGroupNormBackward", *inputs, None, of_gamma, of_beta) == 0
    assert read().tolist() == [0, 0]


@pytest.mark.parametrize(("rows", "rules"), [(1, []), (2, WARNING)])
def test_the_950_is_reported_to_miss_rows_without_rstd(rows, rules):
    acl = Acl(soc="950")
    x, (out, read) = tensor(acl, np.ones((rows, 4)), "f2"), output(acl, (rows, 4), "f2")
    gamma = tensor(acl, [[1, 2, 3, 4]], "f2")
    assert acl.run("aclnnAddRmsNorm", x, x, gamma, 0.0, out, None, None) == 0
    assert (read().tolist(), acl.rules) == ([[1, 2, 3, 4]] * rows, rules)


def normalized_sum(acl, name, first, second, dtype="f2"):
    """The 16-bit or only result of an RMS norm of two rows, with a gamma of ones."""
    shape = (1, len(first))
    (x1, address), x2 = acl.tensor(np.array([first], dtype)), tensor(acl, [second], dtype)
    (y, read), (x, _) = output(acl, shape, dtype), output(acl, shape, dtype)
    (rstd, _), (wide, _) = output(acl, (1, 1)), output(acl, shape)
    outputs = {"AddRmsNorm": (y, rstd, x), "AddRmsNormCast": (wide, y, rstd, x)}.get(name, (rstd,))
    gamma = tensor(acl, np.ones(len(first)), dtype)
    assert acl.run(f"aclnn{name}", x1, x2, gamma, 0.0, *outputs) == 0
    return (read() if y in outputs else acl.download(address, shape, dtype))[0]


@pytest.mark.parametrize("name", ["AddRmsNorm", "InplaceAddRmsNorm", "AddRmsNormCast"])
@pytest.mark.parametrize(("soc", "expected"), [("950", [1.4, 0.2]), ("A2", [np.nan, 0])])
def test_a_float16_sum_overflows_before_the_950(name, soc, expected):
    row = [7 * 8192, 8192]
    np.testing.assert_allclose(normalized_sum(Acl(soc=soc), name, row, row), expected, rtol=1e-3)


def test_a_float16_sum_saturates_on_the_310p():
    row = [60000, -40000] * 8
    assert normalized_sum(Acl(soc="310P"), "AddRmsNorm", row, row).tolist() == [1, -1] * 8


@pytest.mark.parametrize(
    ("soc", "length", "dtype", "rules"),
    [
        ("310P", 15, "f2", WARNING),
        ("310P", 16, "f2", []),
        ("310P", 8, "f4", []),
        ("A2", 4, "f2", []),
    ],
)
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RmsNorm", "x row epsilon x statistic"),
        ("RmsNormGrad", "x x statistic row x gradient"),
        ("AddRmsNorm", "x x row epsilon x statistic x"),
        ("InplaceAddRmsNorm", "x x row epsilon statistic"),
        ("AddLayerNorm", "x x row row null epsilon true x statistic statistic x"),
        ("DeepNorm", "x x row row epsilon epsilon statistic statistic x"),
        ("DeepNormGrad", "x x x row statistic statistic epsilon x x gradient gradient"),
    ],
)
def test_the_310p_is_reported_to_need_rows_of_32_bytes(name, arguments, soc, length, dtype, rules):
    acl, plain = Acl(soc=soc), {"epsilon": 0.5, "true": True, "null": None}
    arrays = {
        "x": np.ones((2, length), dtype),
        "row": np.ones(length, dtype),
        "gradient": np.ones(length, "f4"),
        "statistic": np.ones((2, 1), "f4"),
    }
    given = [
        plain[each] if each in plain else acl.tensor(arrays[each])[0] for each in arguments.split()
    ]
    assert (acl.run(f"aclnn{name}", *given), acl.rules) == (0, rules)


def test_the_310p_writes_no_statistics_of_deep_norm():
    acl = Acl(soc="310P")
    x, row = tensor(acl, [[0, 2] * 4]), tensor(acl, np.ones(8))
    (mean, read_mean), (rstd, read_rstd) = output(acl, (1, 1)), output(acl, (1, 1))
    y, read = output(acl, (1, 8))
    assert acl.run("aclnnDeepNorm", x, x, row, row, 1.0, 0.0, mean, rstd, y) == 0
    assert read().tolist() == [[0, 2] * 4]
    assert read_mean().item() == read_rstd().item() == UNWRITTEN


@pytest.mark.parametrize(
    ("soc", "target", "rules"),
    [("950", 0, WARNING), ("950", 1, WARNING), ("950", 2, []), ("A2", 0, [])],
)
def test_the_950_is_reported_to_spoil_an_rms_gradient_in_place(soc, target, rules):
    acl = Acl(soc=soc)
    dy, x, _ = targets = [tensor(acl, [values]) for values in ([2, 3], [1, -1], [0, 0])]
    rstd, gamma, (of_gamma, read) = tensor(acl, [[1]]), tensor(acl, [1, 1]), output(acl, (2,))
    assert acl.run("aclnnRmsNormGrad", dy, x, rstd, gamma, targets[target], of_gamma) == 0
    assert (read().tolist(), acl.rules) == ([2, -3], rules)


@pytest.mark.parametrize(
    ("soc", "shape", "pair", "rules"),
    [
        ("950", (2, 2), "dx dy", WARNING),
        ("950", (1023, 2), "dx x", WARNING),
        ("950", (1024, 500), "dgx gx", WARNING),
        ("950", (1024, 499), "dgx gx", []),
        ("950", (2, 2), "dx dx", []),
        ("A2", (2, 2), "dx dy", []),
    ],
)
def test_the_950_is_reported_to_spoil_a_deep_gradient_in_place(soc, shape, pair, rules):
    acl, (rows, length), (result, target) = Acl(soc=soc), shape, pair.split()
    data = {name: tensor(acl, np.ones(shape)) for name in ("dy", "x", "gx", "dx", "dgx")}
    data[result] = data[target]
    dy, x, gx, dx, dgx = data.values()
    gamma, statistic = tensor(acl, np.ones(length)), tensor(acl, np.ones((rows, 1)))
    (of_beta, _), (of_gamma, read) = output(acl, (length,)), output(acl, (length,))
    inputs = dy, x, gx, gamma, statistic, statistic, 2.0
    assert acl.run("aclnnDeepNormGrad", *inputs, dx, dgx, of_beta, of_gamma) == 0
    assert (set(read()), acl.rules) == ({2 * rows}, rules)


@pytest.mark.parametrize(
    ("soc", "shape", "target", "wanted", "rules"),
    [
        ("950", (4097, 511), 0, (1, 0, 1), WARNING),
        ("950", (4097, 2), 1, (1, 1, 1), WARNING),
        ("950", (4097, 2), 1, (1, 0, 1), []),
        ("950", (4097, 2), 0, (0, 1, 1), []),
        ("950", (4097, 2), 2, (1, 1, 1), []),
        ("950", (4096, 2), 0, (1, 1, 1), []),
        ("950", (4097, 512), 0, (1, 1, 1), []),
        ("A2", (4097, 2), 0, (1, 1, 1), []),
    ],
)
def test_the_950_is_reported_to_spoil_a_tall_layer_gradient_in_place(
    soc, shape, target, wanted, rules
):
    acl, (rows, length) = Acl(soc=soc), shape
    grad, x, _ = targets = [tensor(acl, np.ones(shape)) for _ in range(3)]
    statistic = tensor(acl, np.ones((rows, 1)))
    (of_weight, _), (of_bias, read) = output(acl, (length,)), output(acl, (length,))
    inputs = grad, x, ints(acl, length), statistic, statistic, None, None, mask(acl, *wanted)
    assert acl.run("aclnnLayerNormBackward", *inputs, targets[target], of_weight, of_bias) == 0
    assert (set(read()), acl.rules) == ({rows}, rules)


@pytest.mark.parametrize(
    ("soc", "training", "target", "strides", "rules"),
    [
        ("950", False, 0, (4, 2, 2, 1), WARNING),
        ("950", False, 1, (4, 2, 2, 1), WARNING),
        ("950", False, 2, (4, 2, 2, 1), []),
        ("950", False, 0, (4, 1, 2, 2), []),
        ("950", True, 0, (4, 2, 2, 1), []),
        ("A2", False, 0, (4, 2, 2, 1), []),
    ],
)
def test_the_950_is_reported_to_spoil_a_frozen_batch_gradient_in_place(
    soc, training, target, strides, rules
):
    acl, shape = Acl(soc=soc), (3, 2, 1, 2)
    view = int64s(shape), 4, FLOAT, int64s(strides), 0, NCHW, int64s(shape), 4
    addresses = (acl.tensor(np.ones(shape, "f4"))[1] for _ in range(3))
    grad, x, _ = targets = [acl.aclCreateTensor(*view, each) for each in addresses]
    vectors = [tensor(acl, [1, 1])] * 5
    (of_weight, _), (of_bias, read) = output(acl, (2,)), output(acl, (2,))
    inputs = grad, x, *vectors, training, 0.1, mask(acl, 1, 1, 1)
    assert acl.run("aclnnBatchNormBackward", *inputs, targets[target], of_weight, of_bias) == 0
    assert (read().tolist(), acl.rules) == ([6, 6], rules)


def rms_gradient(acl, name, shape):
    """The gradient of gamma, where every input is ones."""
    x, rstd, gamma = (tensor(acl, np.ones(each)) for each in (shape, shape[0], shape[1]))
    of_gamma, read = output(acl, shape[1])
    quantized = name.endswith("Quant")
    scaling = (tensor(acl, [1]), None, None, False) if quantized else ()
    dx, _ = output(acl, shape, "i1" if quantized else "f4")
    assert acl.run(name, x, x, rstd, gamma, *scaling, dx, of_gamma) == 0
    return read()


@pytest.mark.parametrize("name", ["aclnnRmsNormGrad", "aclnnRmsNormGradQuant"])
def test_an_rms_gradient_of_no_rows_is_nan(acl, name):
    np.testing.assert_array_equal(rms_gradient(acl, name, (0, 2)), np.nan)


@pytest.mark.parametrize(
    ("name", "soc", "length", "rules"),
    [
        ("aclnnRmsNormGrad", "950", 8193, WARNING),
        ("aclnnRmsNormGradQuant", "950", 16385, WARNING),
        ("aclnnRmsNormGrad", "950", 4097, []),
        ("aclnnRmsNormGrad", "950", 8194, []),
        ("aclnnRmsNormGrad", "A2", 8193, []),
    ],
)
def test_the_950_is_reported_to_miss_the_end_of_some_long_rows(name, soc, length, rules):
    acl = Acl(soc=soc)
    assert (set(rms_gradient(acl, name, (1, length))), acl.rules) == ({1}, rules)


@pytest.mark.parametrize(("epsilon", "rules"), [(-0.5, WARNING), (0.0, [])])
def test_a_negative_epsilon_of_gemma_is_reported(epsilon, rules):
    acl = Acl(soc="A2")
    x, y, rstd = (tensor(acl, [[1]]) for _ in range(3))
    assert acl.run("aclnnGemmaRmsNorm", x, tensor(acl, [0]), epsilon, y, rstd) == 0
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("shape", "expected"), [((40, 2), 1 / 3), ((41, 2), 171 / 512), ((1, 8705), 171 / 512)]
)
def test_few_rows_of_bf16_keep_a_wide_result_on_the_a2(shape, expected):
    """The default A2 has 40 vector cores. Each result is 2 / sqrt(4 + 32)."""
    acl = Acl(soc="A2")
    x, gamma, y2, total = (
        acl.describe(acl.upload(np.full(each, 0x3F80, "u2")), each, "BF16")
        for each in (shape, shape[1:], shape, shape)
    )
    (y1, read), (rstd, _) = output(acl, shape), output(acl, (shape[0], 1))
    assert acl.run("aclnnAddRmsNormCast", x, x, gamma, 32.0, y1, y2, rstd, total) == 0
    np.testing.assert_allclose(read(), expected, 1e-6)


@pytest.mark.parametrize(("soc", "expected"), [("A2", 100), ("950", 101)])
def test_a_quantized_group_norm_passes_through_float16_on_the_a2(soc, expected):
    """SiLU leaves 100 as it is. The quotient is 100.51, which is 100.5 in FLOAT16."""
    acl, shape = Acl(soc=soc), (1, 1, 16)
    x, (out, read) = tensor(acl, np.zeros(shape), "f2"), output(acl, shape, "i1")
    inputs = x, None, tensor(acl, [100], "f2"), tensor(acl, [100 / 100.51]), 1, 0.1, True
    statistics = (output(acl, (1, 1), "f2")[0] for _ in range(2))
    assert acl.run("aclnnGroupNormSiluQuant", *inputs, out, *statistics) == 0
    np.testing.assert_array_equal(read(), expected)


def test_quantized_batch_norm_scales_the_input_and_the_mean_apart(acl):
    """Without a variance, 5 * inf - 1 * inf is NaN, and so 0."""
    addresses = [acl.upload(np.array([5, -5], np.int8)) for _ in range(2)]
    x, out = (acl.describe(each, (1, 1, 1, 2), "INT8", form=NCHW) for each in addresses)
    scalars = map(acl.scalar, (np.float32(1), np.int32(0)) * 2)
    inputs = x, tensor(acl, [1]), tensor(acl, [0]), *scalars, None, None, 0.0
    assert acl.run("aclnnQuantizedBatchNorm", *inputs, out) == 0
    assert acl.download(addresses[1], 2, np.int8).tolist() == [0, -128]


def test_the_950_normalizes_a_sum_of_scalars(acl):
    x, beta = tensor(acl, 2), tensor(acl, 3)
    outputs, reads = zip(*(output(acl, ()) for _ in range(4)), strict=True)
    assert acl.run("aclnnAddLayerNorm", x, x, x, beta, x, 0.25, True, *outputs) == 0
    assert [read().item() for read in reads] == [3, 6, 2, 6]


def test_a_flat_gradient_of_the_sum_is_added_element_by_element(acl):
    zeros, statistic = tensor(acl, np.zeros((2, 2))), tensor(acl, [[1], [1]])
    (dx, read), (of_gamma, _), (of_beta, _) = (output(acl, each) for each in ((2, 2), 2, 2))
    inputs = *[zeros] * 3, statistic, statistic, tensor(acl, [1, 1]), tensor(acl, [1, 2, 3, 4])
    assert acl.run("aclnnAddLayerNormGrad", *inputs, dx, of_gamma, of_beta) == 0
    assert read().tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("soc", "length", "target", "rules"),
    [("950", 7, 0, WARNING), ("310P", 7, 3, WARNING), ("950", 8, 0, []), ("A2", 7, 0, [])],
)
def test_short_rows_are_reported_to_spoil_a_residual_gradient_in_place(soc, length, target, rules):
    acl = Acl(soc=soc)
    *data, dsum = targets = [tensor(acl, np.ones((1, length))) for _ in range(4)]
    statistic, (gamma, *sums) = tensor(acl, [[1]]), (tensor(acl, [1] * length) for _ in range(3))
    inputs = *data, statistic, statistic, gamma, dsum
    assert acl.run("aclnnAddLayerNormGrad", *inputs, targets[target], *sums) == 0
    assert acl.rules == rules


def deep_gradients(acl, dy):
    """Of beta and gamma, where every standardized element is 1."""
    rows, length = dy.shape
    x, dx, dgx = (tensor(acl, np.ones(dy.shape)) for _ in range(3))
    gamma, statistic = tensor(acl, np.ones(length)), tensor(acl, np.ones((rows, 1)))
    (of_beta, read_beta), (of_gamma, read_gamma) = output(acl, length), output(acl, length)
    inputs = tensor(acl, dy), x, x, gamma, statistic, statistic, 1.0
    assert acl.run("aclnnDeepNormGrad", *inputs, dx, dgx, of_beta, of_gamma) == 0
    return read_beta(), read_gamma()


@pytest.mark.parametrize(
    ("soc", "shape", "rules"),
    [
        ("310P", (9, 499), WARNING),
        ("310P", (8, 8), []),
        ("310P", (9, 500), []),
        ("A2", (99, 8), []),
    ],
)
def test_the_310p_is_reported_to_misread_the_statistics_of_short_deep_rows(soc, shape, rules):
    acl = Acl(soc=soc)
    np.testing.assert_array_equal(deep_gradients(acl, np.ones(shape)), shape[0])
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "rows", "expected"),
    [("950", 1024, np.nan), ("950", 1023, np.inf), ("A2", 1024, np.inf)],
)
def test_the_950_loses_an_infinity_in_the_sums_of_many_deep_rows(soc, rows, expected):
    dy = np.zeros((rows, 3))
    dy[0, 0] = dy[-1, 1] = np.inf
    np.testing.assert_array_equal(deep_gradients(Acl(soc=soc), dy), [[expected, np.inf, 0]] * 2)


def test_a_flat_bias_is_added_element_by_element():
    acl = Acl(soc="A2")
    x, row, bias = tensor(acl, np.ones((2, 2))), tensor(acl, [1, 1]), tensor(acl, [1, 2, 3, 4])
    outputs = (output(acl, shape)[0] for shape in ((2, 2), (2, 1), (2, 1)))
    total, read = output(acl, (2, 2))
    assert acl.run("aclnnAddLayerNorm", x, x, row, row, bias, 0.1, True, *outputs, total) == 0
    assert read().tolist() == [[3, 4], [5, 6]]


def test_deep_norm_and_its_gradient_use_the_start_of_wide_statistics():
    acl = Acl(soc="A2")
    x, row = tensor(acl, [[0, 2], [2, 4]]), tensor(acl, [1, 1])
    (mean, read_mean), (rstd, _), (y, _), (dx, _) = (output(acl, (2, 2)) for _ in range(4))
    assert acl.run("aclnnDeepNorm", x, x, row, row, 0.0, 0.0, mean, rstd, y) == 0
    assert read_mean().ravel().tolist() == [1, 3, UNWRITTEN, UNWRITTEN]
    (of_beta, _), (of_gamma, read) = output(acl, (2,)), output(acl, (2,))
    assert (
        acl.run("aclnnDeepNormGrad", x, x, x, row, mean, rstd, 0.0, dx, y, of_beta, of_gamma) == 0
    )
    assert read().tolist() == [-2, 6]


def test_an_adaptive_gradient_of_another_shape_is_not_written():
    acl = Acl(soc="A2")
    x, statistic, row = tensor(acl, [[1, 2]]), tensor(acl, [[1]]), tensor(acl, [1, 1])
    of_bias, read = output(acl, (1, 2))
    inputs = x, x, ints(acl, 2), statistic, statistic, row, row, row, row
    outputs = (output(acl, shape)[0] for shape in ((1, 2), 2, 2))
    assert acl.run("aclnnAdaLayerNormBackward", *inputs, *outputs, None, of_bias) == 0
    assert (read().tolist(), acl.rules) == ([[UNWRITTEN] * 2], WARNING)


@pytest.mark.parametrize(
    ("given", "rules"), [((), []), ((0,), WARNING), ((1, 2), WARNING), ((0, 1, 2), [])]
)
def test_the_first_three_adaptive_gradients_are_reported_to_go_together(given, rules):
    acl = Acl(soc="A2")
    x, statistic, row = tensor(acl, [[1, 2]]), tensor(acl, [[1]]), tensor(acl, [1, 1])
    inputs = x, x, ints(acl, 2), statistic, statistic, row, row, row, row
    shapes = enumerate([(1, 2), 2, 2, 2, 2])
    outputs = (output(acl, shape)[0] if at in given else None for at, shape in shapes)
    assert (acl.run("aclnnAdaLayerNormBackward", *inputs, *outputs), acl.rules) == (0, rules)


@pytest.mark.parametrize(("soc", "expected"), [("A2", 0), ("950", np.nan)])
def test_the_mean_of_an_empty_group_before_silu(soc, expected):
    acl = Acl(soc=soc)
    x, (mean, read) = tensor(acl, np.ones((1, 2, 0))), output(acl, (1, 1))
    assert acl.run("aclnnGroupNormSilu", x, None, None, 1, 0.1, x, mean, tensor(acl, [[0]])) == 0
    np.testing.assert_array_equal(read(), expected)
