"""What PyTorch cannot show about the shape and index operators: findings, cost and raw dtypes."""

import tracemalloc

import numpy as np
import pytest
from support.library import Acl, int64s

FAULT = 507035
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


def arguments_for(acl, values):
    """An array is a tensor, a list a tensor list, a tuple an int array, a float a scalar."""

    def argument(value):
        if isinstance(value, np.ndarray):
            return acl.tensor(value)[0]
        if isinstance(value, list):
            return acl.tensor_list(list(map(argument, value)))
        if isinstance(value, tuple):
            return acl.aclCreateIntArray(int64s(value), len(value))
        return acl.scalar(value) if isinstance(value, float) else value

    return list(map(argument, values))


def run(acl, name, *values):
    return acl.run(name, *arguments_for(acl, values))


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def ids(*values):
    return np.array(values, np.int64)


def bag(indices, offsets):
    counts = [zeros(size, dtype=np.int64) for size in (len(indices), len(offsets), len(offsets))]
    return (
        TABLE,
        indices,
        offsets,
        False,
        0,
        False,
        None,
        False,
        -1,
        zeros(len(offsets), 3),
        *counts,
    )


FAULTS = [
    ("aclnnGatherV2", (TABLE, 0, ids(0, -5), zeros(2, 3)), "index[1] is -5"),
    ("aclnnIndexSelect", (TABLE, 0, ids(-1), zeros(1, 3)), "index[0] is -1"),
    ("aclnnGather", (TABLE, 1, ids([0, 3]), zeros(1, 2)), "index[0, 1] is 3"),
    ("aclnnTake", (TABLE, ids(12), zeros(1)), "index[0] is 12"),
    ("aclnnEmbedding", (TABLE, ids(4), zeros(1, 3)), "indices[0] is 4"),
    ("aclnnEmbeddingDenseBackward", (zeros(1, 3), ids(4), 4, 0, False, TABLE), "indices[0] is 4"),
    ("aclnnEmbeddingBag", bag(ids(0, 4), ids(0)), "indices[1] is 4"),
    ("aclnnEmbeddingBag", bag(ids(0, 1), ids(0, 3)), "offsets[1] is 3"),
    ("aclnnEmbeddingBag", bag(ids(0, 1), ids(0, 2, 1)), "offsets[2] is 1"),
    ("aclnnIndex", (TABLE, [ids(0), ids(3)], zeros(1)), "indices[1][0] is 3"),
    ("aclnnIndex", (TABLE, [np.ones(4, bool)], zeros(2, 3)), "select 12 elements"),
    ("aclnnIndex", (TABLE, [np.ones(3, bool)], zeros(3, 3)), "mask of shape [3]"),
    ("aclnnInplaceIndexCopy", (TABLE, 0, ids(-1), zeros(1, 3)), "index[0] is -1"),
    ("aclnnIndexAdd", (TABLE, 0, ids(4), zeros(1, 3), 1.0, TABLE), "index[0] is 4"),
    ("aclnnInplaceScatter", (TABLE, 0, ids([4]), zeros(1, 1), 1), "index[0, 0] is 4"),
    ("aclnnInplacePut", (TABLE, ids(12), zeros(1), False), "index[0] is 12"),
    ("aclnnInplaceMaskedScatter", (TABLE, np.ones(3, bool), zeros(11)), "selects 12"),
    ("aclnnRepeatInterleave", (zeros(2), ids(1, 2), 4, zeros(4)), "gives 3 positions"),
    ("aclnnRepeatInterleaveTensor", (ids(2, -1), 2, ids(0, 0)), "repeats[1] is -1"),
]


@pytest.mark.parametrize(("name", "values", "cause"), FAULTS)
def test_a_bad_index_faults_and_is_named(acl, name, values, cause):
    workspace = acl.launch(name, *arguments_for(acl, values))
    assert workspace and acl.aclrtSynchronizeStream(None) == FAULT
    assert acl.rules == ["index.out-of-range"]
    assert cause in acl.findings[0]["message"]


WRITERS = {
    "aclnnInplaceIndexCopy": lambda at, values: (0, at, values),
    "aclnnInplaceScatter": lambda at, values: (0, at, values, 0),
    "aclnnInplacePut": lambda at, values: (at, values, False),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("last", "is_deterministic", "rules"),
    [(7, False, []), (9, False, ["index.duplicate"]), (9, True, [])],
)
def test_different_values_for_one_place_are_reported(acl, name, last, is_deterministic, rules):
    acl.ok("aclrtSetSysParamOpt", 0, is_deterministic)
    target, address = acl.tensor(zeros(3))
    values = np.array([7, 8, last], np.float32)
    assert run(acl, name, target, *WRITERS[name](ids(2, 0, 2), values)) == 0
    winner = 7 if is_deterministic and name == "aclnnInplaceScatter" else last  # on the 950
    assert acl.download(address, 3, np.float32).tolist() == [8, 0, winner]
    assert acl.rules == rules
    assert all("index[0] and index[2]" in each["message"] for each in acl.findings)


READERS = {
    "aclnnIndexSelect": lambda table, row: (table, 0, ids(row)),
    "aclnnGatherV2": lambda table, row: (table, 0, ids(row)),
    "aclnnEmbedding": lambda table, row: (table, ids(row)),
    "aclnnIndex": lambda table, row: (table, [ids(row)]),
    "aclnnGather": lambda table, row: (table, 0, ids([row] * 3)),
    "aclnnTake": lambda table, row: (table, ids([0, 1, 2]) + 3 * row),
    "aclnnSlice": lambda table, row: (table, 0, row, row + 1, 1),
}


@pytest.mark.parametrize("name", READERS)
def test_only_the_rows_used_of_a_cache_count_as_written_or_read(acl, name):
    cache = acl.describe(acl.malloc(TABLE.nbytes), TABLE.shape, "FLOAT")
    run(acl, "aclnnInplaceIndexCopy", cache, 0, ids(2), zeros(1, 3))
    run(acl, "aclnnIndexFillTensor", cache, 0, (0,), 1.0, cache)
    for row in (0, 2, 1):
        taken = acl.tensor(zeros(1, 3))[0]
        run(acl, name, *READERS[name](cache, row), taken)
        run(acl, "aclnnAbs", taken, zeros(1, 3))  # a plain copy is no use yet
        assert acl.rules == ["memory.uninitialized"] * (row == 1)


@pytest.mark.parametrize("dtype", ["FLOAT16", "BF16"])
@pytest.mark.parametrize("width", [512, 500])
def test_a_few_rows_of_a_large_table_take_little_memory(acl, dtype, width):
    size = 8192 * 512
    address = acl.upload(zeros(size, dtype=np.uint16))
    table = acl.describe(address, (8192, width), dtype, (512, 1), storage=(size,))
    rows = acl.tensor(zeros(2, width, dtype=np.uint16), dtype)[0]
    at = ids(8000, 3)
    calls = [
        ("aclnnInplaceIndexCopy", table, 0, at, rows),
        ("aclnnInplaceIndexFillTensor", table, 0, (5, 6), 1.0),
        ("aclnnIndexAdd", table, 0, at, rows, 2.0, table),
        ("aclnnInplaceScatterValue", table, 0, ids([7]), 1.0, 1),
        ("aclnnIndexSelect", table, 0, at, rows),
        ("aclnnGatherV2", table, 0, at, rows),
        ("aclnnEmbedding", table, at, rows),
    ]
    for call in calls:
        run(acl, *call)  # so that imports do not count
        tracemalloc.start()
        try:
            assert run(acl, *call) == 0
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < size // 8, call[0]
    assert acl.rules == []


def test_a_source_that_is_the_output_is_read_first(acl):
    out, address = acl.tensor(np.array([1, 2, 3], np.float32))
    run(acl, "aclnnIndexCopy", zeros(3), 0, ids(2, 0, 1), out, out)
    assert acl.download(address, 3, np.float32).tolist() == [2, 3, 1]


def test_a_pad_gradient_does_not_read_self(acl):
    unwritten = acl.describe(acl.malloc(12), (1, 3), "FLOAT")
    run(acl, "aclnnReflectionPad1dBackward", zeros(1, 5), unwritten, (1, 1), zeros(1, 3))
    assert acl.rules == []


@pytest.mark.parametrize("dtype", ["HIFLOAT8", "FLOAT8_E8M0", "FLOAT8_E4M3FN"])
def test_eight_bit_floats_move_bit_for_bit(dtype):
    acl = Acl(soc="950")
    data = acl.tensor(np.array([1, 127, 255], np.uint8), dtype)[0]
    padded = acl.tensor(np.ones(4, np.uint8), dtype)[0]
    out, address = acl.tensor(np.ones(7, np.uint8), dtype)
    run(acl, "aclnnConstantPadNd", data, (1, 0), 0.0, padded)
    run(acl, "aclnnCat", [padded, data], 0, out)
    assert acl.download(address, 7, np.uint8).tolist() == [0, 1, 127, 255, 1, 127, 255]


def test_strided_four_bit_floats_are_left_out():
    acl = Acl(soc="950")
    half = acl.describe(None, [2], "FLOAT4_E2M1", [2], 0, [4])
    whole = acl.describe(None, [4], "FLOAT4_E2M1")
    assert acl.prepare("aclnnCat", acl.tensor_list([half, half]), 0, whole)[0] == 561103
    assert acl.rules == ["emulator.unsupported"]


def test_nonzero_reports_an_output_that_is_too_small(acl):
    arguments = arguments_for(acl, [TABLE, zeros(4, 2, dtype=np.int64)])
    _, size, executor = acl.prepare("aclnnNonzero", *arguments)
    assert acl.aclnnNonzero(acl.malloc(size), size, executor, None) != 0
    assert acl.rules == ["memory.out-of-bounds"]


@pytest.mark.parametrize(
    ("name", "soc", "dtype", "step", "is_reported"),
    [
        ("aclnnMaskedSelect", "950", "i8", 2, True),
        ("aclnnMaskedSelect", "950", "i8", 1, False),
        ("aclnnNonzero", "950", "f4", 2, True),
        ("aclnnNonzeroV2", "950", "f4", 2, False),
        ("aclnnNonzeroV2", "950", "f8", 2, True),
        ("aclnnNonzeroV2", "A2", "f4", 2, True),
        ("aclnnNonzeroV2", "A2", "f4", 1, False),
    ],
)
def test_a_selection_into_a_strided_output_is_reported(name, soc, dtype, step, is_reported):
    acl = Acl(soc=soc)
    masks = [np.ones(3, bool)] if name == "aclnnMaskedSelect" else []
    out = acl.describe(acl.malloc(48), [3], "INT64", [step], 0, [6])
    assert run(acl, name, np.ones(3, dtype), *masks, out) == 0
    assert acl.rules == ["operator.unspecified"] * is_reported


@pytest.mark.parametrize(
    ("name", "settings", "step", "is_reported"),
    [
        ("aclnnSquaredRelu", {"soc": "A2"}, 2, True),
        ("aclnnSquaredRelu", {"soc": "A2"}, 1, False),
        ("aclnnSquaredRelu", {}, 2, False),
        ("aclnnRelu", {"soc": "A2"}, 2, False),
    ],
)
def test_a_generated_operator_has_no_last_copy(name, settings, step, is_reported):
    acl = Acl(**settings)
    out = acl.describe(acl.malloc(24), [3], "FLOAT", [step], 0, [6])
    assert run(acl, name, np.ones(3, "f4"), out) == 0
    assert acl.rules == ["operator.unspecified"] * is_reported


def test_any_operator_casts_floats_to_integers_as_a_card_does():
    acl, ones = Acl(soc="A2"), (1, 1)
    image = np.array([[[3e9, np.nan, -3e9, -2.5]]], "f4")
    out, at = acl.tensor(np.ones((1, 4), "i4"))
    assert run(acl, "aclnnIm2col", image, ones, ones, (0, 0), ones, out) == 0
    assert acl.download(at, 4, "i4").tolist() == [2**31 - 1, 0, -(2**31), -2]


@pytest.mark.parametrize(("soc", "rules"), [("950", []), ("A2", ["operator.unspecified"])])
def test_the_950_fills_a_copy_for_a_whole_matrix_of_positions(soc, rules):
    acl = Acl(soc=soc)
    assert run(acl, "aclnnIndexFill", TABLE, 0, ids(0, 2)[None], 1.0, zeros(4, 3)) == 0
    assert acl.rules == rules


def half_written(acl):
    """Four floats, of which nothing wrote the last two."""
    address = acl.malloc(16)
    acl.ok("aclrtMemset", address, 16, 0, 8)
    return lambda *shape: acl.describe(address, shape, "FLOAT")


@pytest.mark.parametrize(("width", "rules"), [(2, []), (3, ["memory.uninitialized"])])
@pytest.mark.parametrize("name", ["aclnnMaskedSelect", "aclnnMaxPool2dWithIndices"])
def test_what_is_not_selected_need_not_be_written(acl, name, width, rules):
    view = half_written(acl)
    if name == "aclnnMaskedSelect":
        run(acl, name, view(4), np.arange(4) < width, zeros(4))
    else:
        results = zeros(1, 1, 1), zeros(1, 1, 1, dtype=np.int32)
        run(acl, name, view(1, 1, 4), (1, width), (4,), (0,), (1,), False, *results)
    assert acl.rules == rules


# The arguments after self, to replace the elements `at`
REPLACERS = {
    "aclnnInplaceMaskedFillScalar": lambda at, out: (np.isin(range(4), at), 1.0),
    "aclnnInplaceMaskedScatter": lambda at, out: (np.isin(range(4), at), zeros(2)),
    "aclnnIndexCopy": lambda at, out: (0, at, zeros(len(at)), out),
    "aclnnIndexFill": lambda at, out: (0, at, 1.0, out),
    "aclnnScatter": lambda at, out: (0, at, zeros(2), 0, out),
}


@pytest.mark.parametrize(("at", "rules"), [(ids(2, 3), []), (ids(2), ["memory.uninitialized"])])
@pytest.mark.parametrize("name", REPLACERS)
def test_an_update_carries_unwritten_elements_to_whatever_reads_them(acl, name, at, rules):
    self = half_written(acl)(4)
    out = self if "Inplace" in name else acl.tensor(zeros(4))[0]
    run(acl, name, self, *REPLACERS[name](at, out))
    assert acl.rules == []
    run(acl, "aclnnMax", out, zeros())
    assert acl.rules == rules


@pytest.mark.parametrize(("last", "rules"), [(0, []), (1, ["memory.uninitialized"])])
def test_repeats_carry_unwritten_elements_along(acl, last, rules):
    out = acl.tensor(zeros(3))[0]
    run(acl, "aclnnRepeatInterleave", half_written(acl)(4), ids(1, 2 - last, 0, last), 3, out)
    assert acl.rules == []
    run(acl, "aclnnMax", out, zeros())
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "reduce", "row", "rules"),
    [
        ("A2", 2, [2, 2, 2], ["operator.unspecified"]),
        ("A2", 1, [5, 6, 7], []),
        ("950", 2, [6, 8, 10], []),
    ],
)
def test_with_an_expanded_index_the_a2_replaces_where_it_should_multiply(soc, reduce, row, rules):
    acl = Acl(soc=soc)
    index = acl.describe(acl.upload(np.int64([1])), (1, 3), "INT64", (1, 0), 0, (1,))
    out, address = acl.tensor(TABLE)
    run(acl, "aclnnInplaceScatter", out, 0, index, np.full((1, 3), 2, np.float32), reduce)
    assert acl.download(address, TABLE.shape, TABLE.dtype)[1].tolist() == row
    assert acl.rules == rules


UNSPECIFIED = ["operator.unspecified"]


@pytest.mark.parametrize(("soc", "rules"), [("A2", []), ("950", ["index.duplicate"])])
def test_the_a2_scatters_in_order(soc, rules):
    acl = Acl(soc=soc)
    out, address = acl.tensor(zeros(3))
    assert run(acl, "aclnnInplaceScatter", out, 0, ids(2, 0, 2), np.float32([7, 8, 9]), 0) == 0
    assert acl.download(address, 3, np.float32).tolist() == [8, 0, 9]
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "length", "step", "rules"),
    [
        ("A2", 40, 40, []),
        ("A2", 40, 48, UNSPECIFIED),
        ("A2", 41, 41, UNSPECIFIED),  # in FLOAT, 41 times its reciprocal is below 1
        ("950", 41, 48, []),
    ],
)
def test_batches_of_an_expanded_index_that_the_a2_misreads(soc, length, step, rules):
    acl, shape = Acl(soc=soc), (2, length, 3)
    positions = acl.upload(np.tile(np.arange(step), 2))
    index = acl.describe(positions, shape, "INT64", (step, 1, 0), 0, (2 * step,))
    src = np.arange(6 * length, dtype=np.float32).reshape(shape)
    out, address = acl.tensor(zeros(*shape))
    assert run(acl, "aclnnInplaceScatter", out, 1, index, src, 1) == 0
    np.testing.assert_array_equal(acl.download(address, shape, np.float32), src)
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "label", "rules"), [("A2", 1, []), ("A2", 2, UNSPECIFIED), ("950", 2, [])]
)
def test_after_a_matrix_as_mask_the_a2_checks_against_the_wrong_size(soc, label, rules):
    acl, mask = Acl(soc=soc), np.array([[False, False], [True, False]])
    out, address = acl.tensor(zeros(1))
    assert run(acl, "aclnnIndex", TABLE.reshape(2, 2, 3), [mask, ids(label)], out) == 0
    assert acl.download(address, 1, np.float32).tolist() == [6 + label]
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("columns", "rules"),
    [(np.int64([2, 2]), []), (np.int32([2, 2]), UNSPECIFIED), (np.int32([2]), [])],
)
def test_the_950_needs_one_dtype_for_indices_of_one_shape(columns, rules):
    acl = Acl(soc="950")
    out, address = acl.tensor(zeros(2))
    assert run(acl, "aclnnIndex", TABLE, [np.int64([0, 1]), columns], out) == 0
    assert acl.download(address, 2, np.float32).tolist() == [2, 5]
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("repeats", "shape", "rules"),
    [
        ([2], (3, 2), []),
        ([2], (2, 3), []),
        ([2], (1, 2, 3), UNSPECIFIED),
        ([2, 2], (3, 2), []),
        ([2, 2], (2, 3), UNSPECIFIED),
    ],
)
def test_the_950_takes_sizes_from_the_gradient_of_repeats(repeats, shape, rules):
    acl = Acl(soc="950")
    out, address = acl.tensor(zeros(*shape))
    assert run(acl, "aclnnRepeatInterleaveGrad", TABLE.reshape(3, 4), ids(*repeats), 1, out) == 0
    assert acl.download(address, 6, np.float32).tolist() == [1, 5, 9, 13, 17, 21]
    assert acl.rules == rules


@pytest.mark.parametrize(
    ("soc", "last", "products", "rules"),
    [("950", 1, [2, 3], []), ("950", 0, [6, 1], UNSPECIFIED), ("A2", 0, [6, 1], [])],
)
def test_the_950_may_lose_one_of_two_factors_for_a_place(soc, last, products, rules):
    acl = Acl(soc=soc)
    out, address = acl.tensor(np.float32([1, 1]))
    assert run(acl, "aclnnInplaceScatter", out, 0, ids(0, last), np.float32([2, 3]), 2) == 0
    assert acl.download(address, 2, np.float32).tolist() == products
    assert acl.rules == rules


@pytest.mark.parametrize(("axis", "written"), [(1, [0, 1, 0]), (2, [0, 1, 1])])
def test_a_list_takes_a_mask_above_1_as_set_only_along_the_last_axis(acl, axis, written):
    tensors, addresses = zip(*(acl.tensor(zeros(1, 1)) for _ in range(3)), strict=True)
    given = ids(0, 0, 0), np.ones((3, 1, 1), np.float32), np.uint8([0, 1, 2]), None, axis
    assert run(acl, "aclnnScatterList", acl.tensor_list(list(tensors)), *given) == 0
    assert [acl.download(each, 1, np.float32)[0] for each in addresses] == written
