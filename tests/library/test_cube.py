"""What a comparison with PyTorch cannot show: rounding modes, and packed weights."""

import ctypes
from functools import partial

import numpy as np
import pytest
from support.draws import RANDOM, small_numbers
from support.library import Acl, int64s

FRACTAL_NZ, NCHW = 29, 0
INVALID, INNER = 161002, 561103
small = partial(small_numbers, dtype=np.float16)


def result_of(acl, operator, shape, dtype, arguments, after=(), form=2):
    address = acl.upload(np.zeros(shape, dtype))
    out = acl.describe(
        address, shape, {"f4": "FLOAT", "f2": "FLOAT16", "i1": "INT8"}[dtype], form=form
    )
    assert acl.run(operator, *arguments, out, *after) == 0
    return acl.download(address, shape, dtype)


def ints(acl, *values):
    return acl.aclCreateIntArray(int64s(values), len(values))


def times_one(acl, operator, value, mode, one=1):
    if operator == "aclnnMm":
        factors = ([[value, 0]], [[one], [0]])  # with k = 1 the cube unit is not used
        operands = [acl.tensor(np.float32(each))[0] for each in factors]
        return result_of(acl, operator, (1, 1), "f4", operands, [mode]).item()
    shape, ones, zeros = (1, 1, 1, 1), ints(acl, 1, 1), ints(acl, 0, 0)
    operands = [
        acl.describe(acl.upload(np.float32(n)), shape, "FLOAT", form=NCHW) for n in (one, value)
    ]
    arguments = (*operands, None, ones, zeros, ones, False, zeros, 1)
    return result_of(acl, operator, shape, "f4", arguments, [mode], NCHW).item()


@pytest.mark.parametrize("operator", ["aclnnMm", "aclnnConvolution"])
@pytest.mark.parametrize(
    ("soc", "mode", "kept"),
    [("A2", 0, 23), ("A2", 1, 11), ("A2", 2, 10), ("A2", 3, 11), ("950", 3, 10), ("310P", 1, 10)],
)
def test_a_mode_keeps_its_number_of_fraction_bits(operator, soc, mode, kept):
    acl = Acl(soc=soc)
    assert times_one(acl, operator, 1 + 2.0**-kept, mode) == 1 + 2.0**-kept
    assert times_one(acl, operator, 1 + 3 * 2.0 ** -(kept + 3), mode) == 1
    assert np.isnan(times_one(acl, operator, np.uint32(0x7FFFFFFF).view(np.float32), mode))
    assert acl.rules == []


@pytest.mark.parametrize("operator", ["aclnnMm", "aclnnConvolution"])
def test_overflow_of_float16_is_reported(acl, operator):
    assert times_one(acl, operator, 2.0**17, 3) == 2.0**17
    assert times_one(acl, operator, np.inf, 2) == np.inf
    assert acl.rules == []
    assert times_one(acl, operator, 2.0**17, 2) == np.inf
    assert acl.rules == ["precision.overflow"]


@pytest.mark.parametrize("operator", ["aclnnMm", "aclnnConvolution"])
def test_a_product_in_float16_is_rounded_to_it(acl, operator):
    assert times_one(acl, operator, 2047, 2, one=3) == 6140
    assert times_one(acl, operator, 2047, 0, one=3) == 6141


def test_an_output_of_the_right_size_in_the_wrong_shape_is_reported(acl):
    operands = [acl.tensor(small(*shape))[0] for shape in ((2, 4), (4, 3))]
    result_of(acl, "aclnnMatmul", (1, 2, 3), "f2", operands, [0])
    assert acl.rules == []
    result_of(acl, "aclnnMatmul", (3, 2), "f2", operands, [0])
    assert acl.rules == ["operator.unspecified"]


def test_an_addend_times_zero_need_not_be_written(acl):
    addend = acl.describe(acl.malloc(8), (2, 2), "FLOAT16")
    operands = [addend, acl.tensor(small(2, 2))[0], acl.tensor(small(2, 2))[0]]
    for beta, rules in ((0.0, []), (1.0, ["memory.uninitialized"])):
        result_of(
            acl, "aclnnAddmm", (2, 2), "f2", [*operands, acl.scalar(beta), acl.scalar(1.0)], [0]
        )
        assert acl.rules == rules


SUMS = {"aclnnAddmm": (), "aclnnBaddbmm": (1,), "aclnnAddbmm": (1,)}


@pytest.mark.parametrize("operator", SUMS)
def test_in_place_an_addend_times_zero_need_not_be_written(acl, operator):
    batch = SUMS[operator]
    shape = (1, 2, 2) if operator == "aclnnBaddbmm" else (2, 2)
    factors = [acl.tensor(small(*batch, 2, 2))[0] for _ in range(2)]
    for beta, rules in ((0.0, []), (1.0, ["memory.uninitialized"])):
        addend = acl.describe(acl.malloc(8), shape, "FLOAT16")
        arguments = addend, *factors, acl.scalar(beta), acl.scalar(1.0), 0
        assert acl.run(operator.replace("aclnn", "aclnnInplace"), *arguments) == 0
        assert acl.rules == rules


@pytest.mark.parametrize("operator", SUMS)
@pytest.mark.parametrize(
    ("soc", "mode", "value", "is_read"),
    [
        ("A2", 4, np.nan, True),
        ("A2", 4, 1, False),
        ("A2", 0, np.nan, False),
        ("950", 4, np.inf, False),
    ],
)
def test_nan_that_a_beta_of_zero_does_not_hide_is_reported(operator, soc, mode, value, is_read):
    acl, batch = Acl(soc=soc), SUMS[operator]
    shape = (1, 2, 2) if operator == "aclnnBaddbmm" else (2, 2)
    arrays = np.full(shape, value, np.float16), small(*batch, 2, 2), small(*batch, 2, 2)
    arguments = *(acl.tensor(each)[0] for each in arrays), acl.scalar(0.0), acl.scalar(1.0)
    result = result_of(acl, operator, shape, "f2", arguments, [mode])
    assert np.array_equal(result, (arrays[1] @ arrays[2]).reshape(shape))
    assert acl.rules == ["operator.unspecified"] * (is_read and operator != "aclnnAddbmm")


@pytest.mark.parametrize("operator", SUMS)
@pytest.mark.parametrize("beta", [1.0, 2.0])
def test_an_outer_product_is_in_hf32_only_with_a_bias(operator, beta):
    acl, batch, value = Acl(soc="A2"), SUMS[operator], 1 + 2.0**-20
    shape = (1, 2, 2) if operator == "aclnnBaddbmm" else (2, 2)
    arrays = np.zeros(2), np.full((*batch, 2, 1), value), np.ones((*batch, 1, 2))
    tensors = [acl.tensor(np.float32(each))[0] for each in arrays]
    result = result_of(
        acl, operator, shape, "f4", (*tensors, acl.scalar(beta), acl.scalar(1.0)), [3]
    )
    has_bias = beta == 1 and operator != "aclnnBaddbmm"
    assert (result == (1 if has_bias else value)).all()


@pytest.mark.parametrize("operator", ["aclnnMm", "aclnnMatmul", "aclnnAddmm"])
@pytest.mark.parametrize(
    ("soc", "mode", "storage", "is_reported"),
    [("950", 2, 24, True), ("950", 0, 24, False), ("A2", 2, 24, False), ("950", 2, 20, False)],
)
def test_a_slice_that_the_950_does_not_cast_is_reported(operator, soc, mode, storage, is_reported):
    acl, wide, weight = Acl(soc=soc), np.float32(small(3, 8)), np.float32(small(4, 2))
    left = acl.describe(acl.upload(wide), (3, 4), "FLOAT", (8, 1), 0, [storage])
    arguments = left, acl.tensor(weight)[0]
    if operator == "aclnnAddmm":
        arguments = acl.tensor(np.zeros(2, "f4"))[0], *arguments, acl.scalar(1.0), acl.scalar(1.0)
    result = result_of(acl, operator, (3, 2), "f4", arguments, [mode])
    assert np.array_equal(result, wide[:, :4] @ weight)
    assert acl.rules == ["operator.unspecified"] * is_reported


BATCHED = ["aclnnMatmul", "aclnnBatchMatMul", "aclnnBaddbmm", "aclnnAddbmm"]
PLAIN, ROWS_FIRST, COLUMNS_FIRST = (0, 1, 2), (1, 0, 2), (2, 0, 1)


def lying_in(acl, batch, order):
    stored = np.ascontiguousarray(batch.transpose(order))
    strides = [each // 4 for each in stored.transpose(np.argsort(order)).strides]
    return acl.describe(acl.upload(stored), batch.shape, "FLOAT", strides, 0, [batch.size])


def in_float16(acl, operator, left, right, orders):
    arguments = [lying_in(acl, *pair) for pair in zip((left, right), orders, strict=True)]
    shape = (*left.shape[:2], right.shape[2])[operator == "aclnnAddbmm" :]
    if "ddbmm" in operator:
        arguments = acl.tensor(np.zeros(shape, "f4"))[0], *arguments, *[acl.scalar(1.0)] * 2
    return result_of(acl, operator, shape, "f4", arguments, [2])


@pytest.mark.parametrize("operator", BATCHED)
@pytest.mark.parametrize(
    ("soc", "count", "orders", "is_reported"),
    [
        ("950", 37, (PLAIN, ROWS_FIRST), True),
        ("950", 37, (PLAIN, COLUMNS_FIRST), True),
        ("950", 36, (PLAIN, ROWS_FIRST), False),  # no more than it has cores
        ("950PR_9579", 29, (PLAIN, ROWS_FIRST), True),
        ("950", 37, (ROWS_FIRST, ROWS_FIRST), False),
        ("A2", 37, (PLAIN, ROWS_FIRST), False),
    ],
)
def test_a_permuted_batch_that_is_not_cast_is_reported(operator, soc, count, orders, is_reported):
    acl, left, right = Acl(soc=soc), np.float32(small(count, 2, 3)), np.float32(small(count, 3, 4))
    expected = (left @ right).sum(0) if operator == "aclnnAddbmm" else left @ right
    assert np.array_equal(in_float16(acl, operator, left, right, orders), expected)
    assert acl.rules == ["operator.unspecified"] * is_reported


@pytest.mark.parametrize("operator", BATCHED)
@pytest.mark.parametrize(
    ("soc", "count", "depth", "is_cast"),
    [("950", 2, 2, False), ("950", 37, 2, True), ("950", 2, 2304, True), ("A2", 2, 2, True)],
)
def test_the_950_may_cast_neither_of_two_permuted_batches(operator, soc, count, depth, is_cast):
    acl, left, right = Acl(soc=soc), np.zeros((count, 2, depth), "f4"), np.ones((count, depth, 2))
    left[0, 0, 0] = 2049  # which FLOAT16 rounds to 2048
    result = in_float16(acl, operator, left, np.float32(right), (ROWS_FIRST, COLUMNS_FIRST))
    assert result.flat[0] == (2048 if is_cast else 2049)
    assert acl.rules == []


def test_factors_times_zero_need_not_be_written(acl):
    addend, unwritten = small(2, 2), acl.describe(acl.malloc(8), (2, 2), "FLOAT16")
    arguments = acl.tensor(addend)[0], unwritten, unwritten, acl.scalar(1.0), acl.scalar(0.0)
    assert np.array_equal(result_of(acl, "aclnnAddmm", (2, 2), "f2", arguments, [0]), addend)
    assert acl.rules == []


@pytest.mark.parametrize("operator", [*SUMS, "aclnnGemm", "aclnnAddmv"])
def test_only_the_addend_may_be_the_output(acl, operator):
    batch, columns = SUMS.get(operator, ()), () if operator == "aclnnAddmv" else (2,)
    shape = (1, 2, 2) if operator == "aclnnBaddbmm" else (2, *columns)
    arrays = small(*shape), small(*batch, 2, 2), small(*batch, 2, *columns)
    (addend, address), (left, _), (right, factor) = map(acl.tensor, arrays)
    arguments = addend, left, right, acl.scalar(np.float16(1)), acl.scalar(np.float16(1))
    if operator == "aclnnGemm":
        arguments = left, right, addend, 1.0, 1.0, 0, 0
    assert (acl.run(operator, *arguments, addend, 0), acl.rules) == (0, [])
    expected = arrays[0] + (arrays[1] @ arrays[2]).reshape(shape)
    assert np.array_equal(acl.download(address, shape, "f2"), expected)
    acl.run(operator, *arguments, acl.describe(factor, shape, "FLOAT16"), 0)
    assert acl.rules == ["memory.overlap"]


def room_for(acl, shape, dtype):
    return acl.ask(
        "aclnnCalculateMatmulWeightSizeV2", ints(acl, *shape), dtype, kind=ctypes.c_uint64
    )


def tiled(acl, weight):
    """Returns the converted descriptor, the address, and the elements there."""
    name, code = {"float16": ("FLOAT16", 1), "int8": ("INT8", 2)}[weight.dtype.name]
    size = room_for(acl, weight.shape, code)
    address = acl.malloc(size * weight.itemsize)
    acl.ok("aclrtMemcpy", address, weight.nbytes, weight.ctypes.data, weight.nbytes, 1)
    descriptor = acl.describe(address, weight.shape, name)
    assert acl.run("aclnnTransMatmulWeight", descriptor) == 0
    return descriptor, address, acl.download(address, size, weight.dtype)


def test_weight_sizes_count_elements_of_whole_tiles(acl):
    assert room_for(acl, (17, 33), 1) == 32 * 48
    assert room_for(acl, (3, 17, 33), 2) == 3 * 32 * 64
    assert acl.ask("aclnnCalculateMatmulWeightSize", ints(acl, 1, 16), kind=ctypes.c_uint64) == 256
    size = ctypes.byref(ctypes.c_uint64())
    for shape in ((16,), (0, 16), (-1, 16), (2**40, 2**40)):
        assert acl.aclnnCalculateMatmulWeightSizeV2(ints(acl, *shape), 1, size) == INVALID
    assert acl.aclnnCalculateMatmulWeightSize(None, size) == 161001


def test_tiles_are_columns_of_16_by_16(acl):
    weight = np.arange(1, 1 + 17 * 20).reshape(17, 20).astype(np.float16)
    elements = tiled(acl, weight)[2]
    for row, column in ((0, 0), (1, 0), (16, 15), (0, 16), (16, 19)):
        assert elements[column // 16 * 32 * 16 + row * 16 + column % 16] == weight[row, column]
    assert np.count_nonzero(elements) == weight.size
    assert acl.rules == []


def test_conversion_needs_room_for_the_padding(acl):
    assert acl.run("aclnnTransMatmulWeight", acl.tensor(small(17, 20))[0]) != 0
    assert "memory.out-of-bounds" in acl.rules


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize(("depth", "columns"), [(20, 17), (2100, 150), (2112, 160)])
def test_products_take_tiled_weights(acl, rows, depth, columns):
    x, weight = small(rows, depth), small(depth, columns)
    left, expected = acl.tensor(x)[0], x.astype(int) @ weight.astype(int)
    converted = tiled(acl, weight)[0]
    # As ggml does: convert [n, k], then describe it anew, transposed, with a flat storage shape.
    address = tiled(acl, weight.T.copy())[1]
    transposed = acl.describe(
        address, weight.shape, "FLOAT16", (1, depth), 0, [weight.size], FRACTAL_NZ
    )
    for operator in ("aclnnMm", "aclnnMatmul"):
        for right in (converted, transposed):
            actual = result_of(acl, operator, expected.shape, "f4", (left, right), [2])
            np.testing.assert_array_equal(actual, expected)
    assert acl.rules == []


def quantised(acl, x, weight, scale, group, shape, *, dtype="f2", **optional):
    others = [optional.get(name) for name in ("offset", "quant_scale", "quant_offset", "bias")]
    others = [None if each is None else acl.tensor(each)[0] for each in others]
    arguments = (acl.tensor(x)[0], weight, scale, *others, group)
    return result_of(acl, "aclnnWeightQuantBatchMatmulV2", shape, dtype, arguments)


def described(acl, matrix, dtype, *, is_transposed):
    """After 64 bytes of offset, which the storage shape leaves out, as in ggml."""
    dense = np.ascontiguousarray(matrix.T if is_transposed else matrix)
    shape, bits = list(matrix.shape), {"INT4": 4, "INT8": 8, "FLOAT16": 16, "INT32": 32}[dtype]
    if dtype in ("INT4", "INT32"):
        dense = (dense[:, ::2] & 15) | (dense[:, 1::2] << 4)
        shape[not is_transposed] //= bits // 4
    address = acl.upload(np.frombuffer(bytes(64) + dense.tobytes(), np.uint8))
    strides = (1, shape[0]) if is_transposed else (shape[1], 1)
    return acl.describe(address, shape, dtype, strides, 512 // bits, [shape[0] * shape[1]])


@pytest.mark.parametrize("dtype", ["INT8", "INT4", "INT32"])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("depth", "columns", "group"), [(32, 8, 0), (80, 16, 32), (4096, 136, 32)])
def test_quantised_weights(acl, dtype, is_transposed, depth, columns, group):
    x, weight = small(2, depth), RANDOM.integers(-8, 8, (depth, columns), np.int8)
    scale = small(-(-depth // (group or depth)), columns)
    expanded = weight * scale.astype(int).repeat(group or depth, 0)[:depth]
    pairs = ((weight, dtype), (scale, "FLOAT16"))
    operands = [described(acl, *pair, is_transposed=is_transposed) for pair in pairs]
    actual = quantised(acl, x, *operands, group, (2, columns))
    np.testing.assert_array_equal(actual, (x.astype(int) @ expanded).astype(np.float16))
    assert acl.rules == []


@pytest.mark.parametrize(
    ("soc", "sizes", "is_transposed", "is_reported"),
    [
        ("950", (5, 96, 64), False, True),
        ("950", (5, 96, 128), False, True),
        ("950", (5, 96, 136), False, False),
        ("950", (129, 96, 64), False, False),
        ("950", (5, 128, 64), False, False),
        ("950", (5, 288, 64), False, False),  # more groups than a block holds
        ("950", (5, 96, 64), True, False),
        ("A2", (5, 96, 64), False, False),
    ],
)
def test_odd_groups_without_a_tiling_are_reported(soc, sizes, is_transposed, is_reported):
    acl, (m, k, n) = Acl(soc=soc), sizes
    x, weight = small(m, k), RANDOM.integers(-8, 8, (k, n), np.int8)
    pairs = ((weight, "INT8"), (np.ones((k // 32, n), "f2"), "FLOAT16"))
    operands = [described(acl, *pair, is_transposed=is_transposed) for pair in pairs]
    actual = quantised(acl, x, *operands, 32, (m, n))
    np.testing.assert_array_equal(actual, (x.astype(int) @ weight).astype(np.float16))
    assert acl.rules == ["operator.unspecified"] * is_reported


def packed(scale, offset=0):
    """As aclnnTransQuantParam documents it."""
    bits = np.float32(scale).view(np.uint32).astype(np.uint64)
    return np.atleast_1d(bits | np.uint64(1 << 46 | (offset & 0x1FF) << 37))


def test_offsets_biases_and_packed_scales():
    acl = Acl(soc="A2")
    x, weight, bias = small(2, 40), small(40, 5, dtype=np.int8), small(5)
    scale, offset = small(5), small(5)
    exact = x.astype(float) @ ((weight + offset.astype(float)) * scale) + bias
    operands = (x, tiled(acl, weight)[0], acl.tensor(scale)[0], 0, (2, 5))
    np.testing.assert_array_equal(quantised(acl, *operands, offset=offset, bias=bias), exact)
    operands = (x, acl.tensor(weight)[0], *operands[2:])  # an INT8 result needs a weight in ND
    actual = quantised(
        acl, *operands, dtype="i1", offset=offset, bias=bias, quant_scale=packed(4, -7)
    )
    np.testing.assert_array_equal(actual, (exact * 4 - 7).clip(-128, 127))
    x, weight, (bias, scale, offset) = small(2, 64), small(64, 64, dtype=np.int8), small(3, 64)
    exact = (x.astype(float) @ ((weight + offset.astype(float)) * scale) + bias).astype(np.float16)
    transposed = described(acl, weight, "INT8", is_transposed=True)
    operands = (x, transposed, acl.tensor(packed(scale))[0], 0, (2, 64))
    actual = quantised(acl, *operands, offset=offset.astype(np.int32), bias=bias)
    np.testing.assert_array_equal(actual, exact)
    assert acl.rules == []


def test_310p_takes_a_tiled_weight_as_n_by_k():
    acl = Acl(soc="310P")
    x, weight, scale = small(2, 3, 64), small(5, 64, dtype=np.int8), small(5, 2)
    actual = quantised(acl, x, tiled(acl, weight)[0], acl.tensor(scale)[0], 32, (2, 3, 5))
    np.testing.assert_array_equal(actual, x.astype(float) @ (weight * scale.repeat(32, 1)).T)


@pytest.mark.parametrize(
    ("weight", "form", "scale", "group", "status"),
    [
        ("INT8", 2, (2, 8), 32, 0),
        ("INT8", 2, (2, 8), 0, INVALID),
        ("INT8", 2, (4, 8), 16, INVALID),
        ("INT8", 2, (1, 8), 64, INVALID),
        ("FLOAT16", 2, (8,), 0, INVALID),
        ("INT4", FRACTAL_NZ, (8,), 0, INVALID),  # for channels, it must be transposed
    ],
)
def test_statuses_of_quantised_products(weight, form, scale, group, status):
    acl = Acl(soc="A2")
    x, scale, y = (acl.describe(None, shape, "FLOAT16") for shape in ((2, 64), scale, (2, 8)))
    arguments = (x, acl.describe(None, (64, 8), weight, form=form), scale, *[None] * 4, group, y)
    assert acl.prepare("aclnnWeightQuantBatchMatmulV2", *arguments)[0] == status


def attend(acl, cache, length, table=None):
    query = acl.tensor(small(1, 1, 16))[0]
    caches = [acl.tensor_list([acl.describe(cache, (1, 16, 16), "FLOAT16")]) for _ in range(2)]
    optional = [None] * 3 + [ints(acl, length)] + [None] * 7 + [table] + [None] * 9
    options = (1, 1.0, 0, 0, b"BSH", 0, 0, 0, 16, 0, False, 0, 0)
    out = acl.tensor(small(1, 1, 16))[0]
    return acl.run(
        "aclnnFusedInferAttentionScoreV2", query, *caches, *optional, *options, out, None
    )


def test_a_cache_may_be_unwritten_beyond_its_length(acl):
    cache = acl.malloc(512)
    acl.ok("aclrtMemset", cache, 64, 0, 64)
    assert (attend(acl, cache, 2), acl.rules) == (0, [])
    assert (attend(acl, cache, 4), acl.rules) == (0, ["memory.uninitialized"])


def attend_to_half_written_keys(acl, query, values, mask=None):
    keys = acl.malloc(128)
    acl.ok("aclrtMemset", keys, 64, 0, 64)
    pair = acl.describe(keys, (1, 4, 16), "FLOAT16"), acl.tensor(values)[0]
    inputs = acl.tensor(query)[0], *(acl.tensor_list([each]) for each in pair), None, mask
    options = (1, 1.0, 0, 0, b"BSH", 0, 0, 0, 0, 0, False, 0, 0)
    out = acl.tensor(query)[0]
    return acl.run("aclnnFusedInferAttentionScoreV2", *inputs, *[None] * 19, *options, out, None)


def test_masked_keys_need_not_be_written(acl):
    values, query = small(1, 4, 16), small(1, 1, 16)
    for hidden, rules in (([0, 0, 1, 1], []), ([0, 0, 0, 1], ["memory.uninitialized"])):
        mask = acl.tensor(np.uint8([hidden]))[0]
        assert attend_to_half_written_keys(acl, query, values, mask) == 0
        assert acl.rules == rules


def test_a_query_that_sums_to_zero_does_not_hide_unwritten_keys(acl):
    values = np.arange(64, dtype=np.float16).reshape(1, 4, 16)
    assert attend_to_half_written_keys(acl, np.float16([[[1, -1] * 8]]), values) == 0
    assert acl.rules == ["memory.uninitialized"]


def test_a_block_table_is_checked(acl):
    cache = acl.upload(small(16, 16))
    assert attend(acl, cache, 16, acl.tensor(np.int32([[0, -1]]))[0]) == 0
    assert attend(acl, cache, 17, acl.tensor(np.int32([[0, 1]]))[0]) != 0
    assert "index.out-of-range" in acl.rules
