import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.low_bits import Tensor, call, expect
from support.movement import index, via_int64
from torch.nn.functional import embedding


def whole_if_empty(indices):
    return tuple(each if each.numel() else slice(None) for each in indices)


def gather_v2(x, dim, positions):
    if not x.ndim:
        return x
    return x[(*[slice(None)] * (dim % x.ndim), torch.atleast_1d(positions).long())]


def gather(x, dim, positions):
    return torch.gather(x, dim, positions.long() % (x.shape[dim] if x.ndim else 1))


def embedding_gradient(grad, indices, rows, padding, scales):
    padding = padding if padding < rows else -1
    return torch.ops.aten.embedding_dense_backward(grad, indices.long(), rows, padding, scales)


def embedding_bag(is_950):
    def function(weight, indices, offsets, scales, mode, sparse, factors, has_last, padding):
        indices, offsets = indices.long(), offsets.long()
        if indices.ndim == 2:
            offsets = torch.arange(len(indices)) * indices.shape[1]
        indices = indices.flatten()
        arguments = scales, mode, sparse, factors, has_last, padding
        output, _, _, chosen = torch.ops.aten._embedding_bag(weight, indices, offsets, *arguments)
        bags = torch.bucketize(torch.arange(len(indices)), offsets, right=True) - 1
        sizes = torch.bincount(bags[indices != padding], minlength=len(output) + is_950 * has_last)
        sizes = sizes * (is_950 or mode != 0)
        if is_950 and mode == 2:
            chosen[: len(output)][sizes[: len(output)] == 0] = -1
        others = sizes[:0] if is_950 else sizes
        return output, bags, sizes, chosen[: len(output)] if mode == 2 else others

    return function


IDS = index([4, 0, 2, 2, 1, 3, 1])
BAGS = [
    (T(5, 3), IDS, index(offsets, "INT32"), False, mode, False, None, len(offsets) == 5, padding)
    for mode in (0, 1, 2)
    for offsets, padding in (([0, 2, 2, 6], -1), ([0, 2, 2, 6, 7], 1))
] + [(T(5, 3), IDS, index([0, 3]), False, 0, False, T(7), False, 2)]
WITH_NAN = T(values=[[1, torch.nan], [torch.nan, 2], [3, 1]])
NOTHING = T(0, dtype="INT64")
MASK = T(values=[[1, 0, 1], [0, 0, 1]], dtype="BOOL")
COUNTS = index([2, 0, 1])

test = differential(
    oracle(
        "aclnnGatherV2",
        via_int64(gather_v2),
        (T(3, 5, 2), 1, index([[4, 0], [-1, 2]])),
        (T(4, 3), 0, index([3, 3, 1], "INT32")),
        (T(4, 3), -1, index(2)),
        (T(), 0, index(0)),
        (T(4, 3), 0, NOTHING),
    ),
    oracle(
        "aclnnIndexSelect",
        via_int64(torch.index_select),
        (T(3, 5, 2), -2, index([4, 0, 4])),
        (T(4, 3), 0, index([3, 1], "INT32")),
        (T(4), 0, index(2)),
        (T(), 0, index([0])),
        (T(4, 3), 1, NOTHING),
    ),
    oracle(
        "aclnnGather",
        via_int64(gather),
        (T(3, 4), 1, index([[3, 0, -1, 1, 1], [2, 2, 0, -4, 1]])),
        (T(3, 2, 4), 0, T(5, 2, 3, dtype="INT32", low=0, high=3)),
        (T(), 0, index([0, 0])),
        (T(3), 0, index(1)),
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnTake",
        via_int64(lambda x, positions: torch.take(x, positions.long())),
        (T(3, 4), index([[11, 0], [-2, 5]])),
        (T(), index(0, "INT32")),
        (T(3), NOTHING),
    ),
    oracle(
        "aclnnIndex",
        lambda x, indices: x[whole_if_empty(indices)],
        (T(3, 4, 2), [index([[2], [-1]]), index([0, 3, 1])]),
        (T(3, 4, 2), [NOTHING, index([3, 0], "INT32")]),
        (T(2, 3, 4, 2), [index([1, 0, 1]), NOTHING, index([3, 0, 2])]),
        (T(2, 3, 4), [MASK]),
        (T(4, 2, 3), [index([3]), MASK]),
        (T(3, 2), [index(1)]),
        skip="COMPLEX64",  # a card takes it only with integer indices of one shape
    ),
    oracle(
        "aclnnEmbedding",
        lambda weight, indices: embedding(indices, weight),
        (T(5, 3), index([[4, 0], [2, 4]])),
        (T(5, 3), index(1, "INT32")),
        (T(5, 3), NOTHING),
    ),
    oracle(
        "aclnnEmbeddingDenseBackward",
        embedding_gradient,
        (T(7, 3), IDS, 6, 2, False),
        (T(2, 2, 3), index([[1, 1], [0, 1]], "FLOAT"), 3, 2**64 - 1, True),
        (T(0, 3), NOTHING, 2, 0, True),
    ),
    oracle("aclnnEmbeddingBag", embedding_bag(False), *BAGS, soc="A2"),
    oracle(
        "aclnnEmbeddingBag",
        embedding_bag(True),
        *BAGS,
        (T(5, 3), index([[4, 0, 1], [2, 2, 3]]), index([0, 3]), False, 1, False, None, False, 0),
    ),
    oracle(
        "aclnnEmbeddingBag",
        embedding_bag(True),
        (WITH_NAN, index([0, 1, 2]), index([0]), False, 2, False, None, False, -1),
    ),
    oracle(
        "aclnnMaskedSelect",
        via_int64(lambda x, mask: torch.masked_select(x, mask.bool())),
        (T(2, 3), MASK),
        (T(3), T(values=[[2], [0]], dtype="UINT8")),
        (T(6), T(values=False, dtype="BOOL")),
        outputs=(T(6),),
    ),
    *(
        oracle(name, function, *cases, outputs=(T(300, 2),), soc=soc)
        for soc, cases in (("950", [(T(2, 3, 2),), (T(edges=0),)]), ("A2", [(T(),)]))
        for name, function in (
            ("aclnnNonzero", lambda x: x.to(torch.complex128).nonzero()),
            ("aclnnNonzeroV2", lambda x: x.to(torch.complex128).nonzero().T),
        )
    ),
    oracle(
        "aclnnRepeatInterleave",
        via_int64(lambda x, repeats, size: x.repeat_interleave(repeats, output_size=size)),
        (T(3, 1), COUNTS, 3),
        (T(2, 2), index([3], "INT32"), 12),
        (T(), index(2), 2),
    ),
    oracle(
        "aclnnRepeatInterleaveWithDim",
        via_int64(lambda x, repeats, dim, size: x.repeat_interleave(repeats, dim)),
        (T(2, 3), COUNTS, -1, 3),
        (T(2, 3), index(2), 0, 4),
    ),
    oracle(
        "aclnnRepeatInterleaveInt",
        via_int64(lambda x, repeats, size: x.repeat_interleave(repeats)),
        (T(2, 3), 2, 12),
        (T(2, 3), 1, 0),
        (T(2), 0, 0),
    ),
    oracle(
        "aclnnRepeatInterleaveIntWithDim",
        via_int64(lambda x, repeats, dim, size: x.repeat_interleave(repeats, dim)),
        (T(2, 3), 2, -1, 6),
        (T(2, 3), 3, 0, 6),
        (T(2, 3), 1, 0, 99),
    ),
    oracle(
        "aclnnRepeatInterleaveTensor",
        lambda repeats, size: torch.repeat_interleave(repeats),
        (T(values=[2, 0, 3]), 5),
    ),
    oracle(
        "aclnnEmbeddingDenseBackward",
        lambda *arguments: embedding_gradient(*arguments).half(),
        (T(2, 1, values=[4e4, 4e4]), index([0, 0]), 1, 5, False),
        dtypes="FLOAT16",
        outputs=("FLOAT",),
    ),
)


def test_the_maximum_of_a_bag_starts_again_after_a_nan_on_the_a2():
    weight = Tensor("FLOAT", [[9, 9, np.nan], [np.nan, 1, -np.inf], [2, np.nan, -np.inf]])
    inputs = weight, Tensor("INT64", [0, 1, 2, 0]), Tensor("INT64", [0, 3]), False, 2, False, None
    expect(
        "aclnnEmbeddingBag",
        (*inputs, False, -1),
        ("FLOAT", [[2, np.nan, -np.inf], [9, 9, np.nan]]),
        ("INT64", [0, 0, 0, 1]),
        ("INT64", [3, 1]),
        ("INT64", [[2, 2, 1], [0, 0, 0]]),
        soc="A2",
    )


def sums_or_means(weight, indices, offsets, mode, factors, padding, **options):
    bags = len(offsets)
    inputs = Tensor("FLOAT", weight), Tensor("INT64", indices), Tensor("INT64", offsets)
    factors = factors and Tensor("FLOAT", factors)
    out = Tensor("FLOAT", shape=(bags, weight.shape[1]))
    others = (Tensor("INT64", shape=(size,)) for size in (np.size(indices), bags, bags))
    attributes = False, mode, False, factors, False, padding
    call("aclnnEmbeddingBag", *inputs, *attributes, out, *others, **options)
    return out.values[:, 0].tolist()


@pytest.mark.parametrize(
    ("soc", "width", "first"), [("950", 129, 2), ("950", 128, 3), ("A2", 129, 3)]
)
def test_the_first_bag_of_wide_rows_starts_at_its_offset_on_the_950(soc, width, first):
    weight = np.outer([1, 2, 4], np.ones(width))
    assert sums_or_means(weight, [0, 1, 2], [1, 2], 0, None, -1, soc=soc) == [first, 4]


@pytest.mark.parametrize(
    ("width", "indices", "mode", "factors", "padding", "expected", "is_reported"),
    [
        (129, [[1, 2], [0, 0]], 1, None, 0, [3, 0], True),
        (129, [[1, 2], [0, 0]], 0, None, 0, [6, 0], False),
        (129, [[1, 2], [0, 1]], 1, None, 0, [3, 2], False),
        (128, [[1, 2], [0, 0]], 1, None, 0, [3, 0], False),
        (129, [[1] * 257, [0] * 257], 1, None, 0, [2, 0], False),
        (128, [1, 2, -1, 1], 0, None, -1, [6, 2], True),
        (129, [1, 2, -1, 1], 0, None, -1, [6, 2], False),
        (128, [1, 2, 0, 1], 0, [1, 1, np.inf, 3], 0, [6, 6], True),
        (128, [1, 2, 0, 1], 0, [1, 1, 5, 3], 0, [6, 6], False),
        (128, 1, 0, None, -1, [2], True),
    ],
)
def test_bags_that_the_950_gets_wrong(
    width, indices, mode, factors, padding, expected, is_reported
):
    weight, offsets = np.outer([1, 2, 4], np.ones(width)), [0, 2][: len(expected)]
    rules = ["operator.unspecified"] * is_reported
    assert sums_or_means(weight, indices, offsets, mode, factors, padding, rules=rules) == expected


def test_a_scalar_is_a_table_of_one_row():
    expect("aclnnEmbedding", (Tensor("FLOAT", 7), Tensor("INT64", [0])), ("FLOAT", [[7]]))


def test_doubles_are_gathered_from_the_end_on_the_950():
    expect("aclnnGather", (Tensor("DOUBLE", [4, 5, 6]), 0, Tensor("INT64", [-1])), ("DOUBLE", [6]))


@pytest.mark.parametrize(
    ("soc", "position", "rules"),
    [("950", -1, ["operator.unspecified"]), ("950", 2, []), ("A2", -1, [])],
)
def test_gathering_from_the_end_is_reported_on_the_950(soc, position, rules):
    x, out = Tensor("FLOAT", [4, 5, 6]), Tensor("FLOAT", shape=(1,))
    call("aclnnGather", x, 0, Tensor("INT64", [position]), out, soc=soc, rules=rules)
    assert out.values.tolist() == [6]


@pytest.mark.parametrize("name", ["aclnnNonzero", "aclnnNonzeroV2"])
@pytest.mark.parametrize(("dtype", "expected"), [("FLOAT", 0), ("DOUBLE", 7)])
def test_the_kernel_of_the_950_gives_a_scalar_one_coordinate(name, dtype, expected):
    out = Tensor("INT64", [[7]])
    call(name, Tensor(dtype, 2.0), out)
    assert out.values.tolist() == [[expected]]
