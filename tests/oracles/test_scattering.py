import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.library import Acl, int64s
from support.low_bits import Tensor, call
from support.movement import index, via_int64

REDUCTIONS = {1: "sum", 2: "prod", 3: "amax", 4: "amin", 5: "mean"}


def scatter(x, dim, positions, src, reduce=1, includes_self=True):
    positions = positions.long()
    if not isinstance(src, torch.Tensor):
        src = torch.full(positions.shape, src).to(x.dtype)
    if reduce == 0:
        return x.scatter(dim, positions, src)
    return x.scatter_reduce(dim, positions, src, REDUCTIONS[reduce], include_self=includes_self)


def index_add(x, dim, positions, source, alpha, mode=1):
    """Mode 0 is documented to ignore alpha."""
    return x.index_add(dim, positions, source, alpha=alpha if mode else 1)


def index_fill(x, dim, positions, value):
    """Positions out of range are documented to be skipped."""
    positions, size = torch.as_tensor(positions).long().flatten(), (x.shape or [1])[dim]
    return x.index_fill(dim, positions[(positions >= -size) & (positions < size)], value)


def index_put(x, indices, values, accumulate, unsafe):
    indices = [each if each.numel() else None for each in indices]
    return torch.ops.aten.index_put(x, indices, values, bool(accumulate))


def mask(*shape, dtype="BOOL"):
    return T(*shape, dtype=dtype, low=0, high=2)


NOTHING = T(0, dtype="INT64")
DISTINCT = index([[3, 0, 1], [1, 2, 0]])
REPEATED = index([[1, 0, 1], [1, 2, 1], [1, 0, 0], [0, 0, 1]], "INT32")
REDUCED = [(T(3, 4), 0, REPEATED, T(4, 5)), (T(3, 4), -1, DISTINCT, T(2, 3))]
SUMS = [
    (T(4, 3), 0, index([2, 0, 2, 2]), T(4, 3), 2),
    (T(2, 4, 3), -2, index([3, 1], "INT32"), T(2, 2, 3), 1),
    (T(5), 0, index([1, 1, 4]), T(3), 3),
    (T(), 0, index(0), T(), 1),
]
MASKED = [(T(3, 4), mask(3, 4)), (T(2, 3, 4), mask(3, 1)), (T(), mask()), (T(0, 2), mask(2))]

test = differential(
    oracle(
        "aclnnIndexCopy",
        via_int64(lambda x, dim, positions, source: x.index_copy(dim, positions.long(), source)),
        (T(5, 3), 0, index([4, 0]), T(2, 3)),
        (T(2, 3, 4), -1, index([1, 3, 0], "INT32"), T(2, 3, 3)),
        (T(3), 0, index(2), T()),
        (T(), 0, index([0]), T()),
    ),
    oracle(  # beyond the first dimension, the 950 counts a negative index from the end
        "aclnnIndexCopy",
        lambda x, dim, positions, source: x.index_copy(dim, positions % 4, source),
        (T(2, 4), 1, index([-1, -4]), T(2, 2)),
        dtypes="FLOAT",
    ),
    oracle(  # alpha is rounded to FLOAT16, in which it is 2048
        "aclnnIndexAdd",
        lambda x, dim, positions, source, alpha: x.index_add(dim, positions, source, alpha=2048),
        (T(values=[-2048]), 0, index([0]), T(values=[1]), 2049),
        dtypes="FLOAT16",
    ),
    oracle(  # and so does the A2, if dim names the first dimension from the end
        "aclnnIndexAdd",
        lambda x, dim, positions, source, alpha: x.index_add(dim, positions, source, alpha=2048),
        (T(values=[-2048]), -1, index([0]), T(values=[1]), 2049),
        dtypes="FLOAT16",
        soc="A2",
    ),
    oracle("aclnnIndexAdd", index_add, *SUMS),
    oracle("aclnnIndexAddV2", index_add, *[(*case, 1) for case in SUMS], skip="BOOL"),
    oracle("aclnnIndexAddV2", index_add, (*SUMS[0], 0), dtypes="FLOAT FLOAT16 BF16 INT16 INT32"),
    oracle(
        "aclnnIndexFill",
        index_fill,
        (T(4, 3), 0, index([3, -4, 3]), 5),
        (T(2, 3, 4), -1, index([1, 4, -5], "INT32"), 0),
        (T(), 0, index(0), 7),
        (T(3), 0, NOTHING, 7),
    ),
    oracle(  # the value passes through FLOAT
        "aclnnIndexFillTensor",
        lambda x, dim, positions, value: index_fill(x, dim, positions, 2**24),
        (T(3), 0, [1], 2**24 + 1),
        dtypes="INT32",
        soc="A2",
    ),
    oracle(
        "aclnnIndexFillTensor",
        index_fill,
        (T(4, 3), 0, [3, -4, 3], 5),
        (T(2, 3, 4), -1, [1], 0),
        (T(), -1, [0], 7),
        (T(3), 0, [], 7),
    ),
    oracle(
        "aclnnScatter",
        lambda x, dim, positions, *rest: scatter(x, dim, positions % 4, *rest),
        (T(2, 4), 1, index([[-1, 0], [2, -4]]), T(2, 2), 0),
        dtypes="FLOAT INT64",
        soc="A2",
    ),
    oracle(
        "aclnnScatter",
        scatter,
        (T(3, 4), 1, DISTINCT, T(3, 5), 0),
        *[(*case, reduce) for case in REDUCED for reduce in (1, 2)],
        (T(), 0, index(0), T(), 0),
        (T(3), 0, NOTHING, T(2), 0),
        warns=("operator.unspecified",),  # two factors for one place
    ),
    oracle(
        "aclnnScatterValue",
        scatter,
        *[(T(3, 4), 0, REPEATED, 2, reduce) for reduce in (0, 1, 2)],
        (T(), 0, index(0), 3, 0),
        warns=("operator.unspecified",),  # two factors for one place
    ),
    oracle("aclnnScatterAdd", scatter, *REDUCED),
    oracle(
        "aclnnScatterReduce",
        scatter,
        *[(*REDUCED[0], reduce, flag) for reduce in REDUCTIONS for flag in (True, False)],
        (*REDUCED[1], 0, False),
        (*REDUCED[1], 5, True),
        (T(3, 4, edges=0), 0, REPEATED, T(4, 3, edges=1), 3, True),
        skip="BOOL COMPLEX64 COMPLEX128",
        signed_zeros=False,
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnInplacePut",
        lambda x, positions, source, adds: x.put(positions.long(), source, adds),
        (T(3, 4), index([[11, 0], [10, 5]]), T(4), False),
        (T(), index(0, "INT32"), T(), False),
    ),
    oracle(
        "aclnnInplacePut",
        lambda x, positions, source, adds: x.put(positions, source, adds),
        (T(3, 4), index([7, 0, 7, 7]), T(2, 2), True),
        skip="BF16",
    ),
    oracle(
        "aclnnInplacePut",
        lambda x, positions, source, adds: x.put(positions, source, adds),
        (T(3, 4), index([-2, 0]), T(2), True),
        dtypes="FLOAT",
        soc="A2",
    ),
    oracle(
        "aclnnIndexPutImpl",
        index_put,
        (T(4, 3), [index([3, -4])], T(2, 3), 0, 0),
        (T(4, 3), [index([1, 1, 2]), index([0, 0, -1])], T(3, low=0), 1, 0),
        (T(2, 4, 3), [NOTHING, index([[2], [0]], "INT32")], T(3), 0, 0),
        (T(3, 4), [T(values=[1, 0, 1], dtype="BOOL")], T(), 0, 0),
    ),
    oracle("aclnnInplaceMaskedFillScalar", torch.masked_fill, *[(*each, 5) for each in MASKED]),
    oracle(
        "aclnnInplaceMaskedFillTensor",
        lambda x, where, value: x.masked_fill(where, value.to(x.dtype)),
        *[(*each, T()) for each in MASKED],
        (*MASKED[0], T(dtype="INT32")),
    ),
    oracle(
        "aclnnInplaceMaskedScatter",
        lambda x, where, source: x.masked_scatter(where.bool(), source),
        *[(*each, T(5, 5)) for each in MASKED],
        (T(4), mask(4, dtype="UINT8"), T(4)),
    ),
)


UNSPECIFIED = ["operator.unspecified"]


@pytest.mark.parametrize(
    ("reduce", "includes_self", "rules"),
    [(2, True, []), (0, False, []), (1, False, UNSPECIFIED), (3, True, UNSPECIFIED)],
)
def test_a_reduction_that_the_950_lacks_is_reported(reduce, includes_self, rules):
    x, src = Tensor("FLOAT", [2]), Tensor("FLOAT", [3])
    arguments = x, 0, Tensor("INT64", [0]), src, reduce, includes_self
    call("aclnnInplaceScatterReduce", *arguments, rules=rules)


@pytest.mark.parametrize(
    ("soc", "dtype", "stride", "winner"),
    [
        ("950", "INT64", 2, 32),
        ("950", "INT32", 2, 0),
        ("950", "INT64", 1, 39),
        ("A2", "INT64", 2, 39),
    ],
)
def test_which_row_wins_a_deterministic_scatter(soc, dtype, stride, winner):
    """The first of the last 256 bytes of indices on the 950, unless the index is expanded."""
    acl = Acl(soc=soc)
    acl.ok("aclrtSetSysParamOpt", 0, 1)
    acl.ok("aclrtCtxSetSysParamOpt", 0, 1)
    x, address = acl.tensor(np.full((1, 2), -1, "f4"))
    rows = acl.describe(
        acl.upload(np.zeros(80, "i8")), (40, 2), dtype, (stride, stride - 1), 0, (80,)
    )
    src = np.arange(80, dtype="f4").reshape(40, 2)
    assert acl.run("aclnnInplaceScatter", x, 0, rows, acl.tensor(src)[0], 0) == 0
    assert acl.download(address, 2, "f4").tolist() == src[winner].tolist()
    assert acl.rules == []


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_the_largest_integer_survives_its_way_through_float(dtype):
    acl, largest = Acl(soc="A2"), np.iinfo(dtype).max
    x, address = acl.tensor(np.zeros(2, dtype))
    positions = acl.aclCreateIntArray(int64s([1]), 1)
    assert acl.run("aclnnInplaceIndexFillTensor", x, 0, positions, acl.scalar(largest)) == 0
    assert acl.download(address, 2, dtype).tolist() == [0, largest]


@pytest.mark.parametrize(("width", "rules"), [(2, []), (3, UNSPECIFIED)])
def test_an_expanded_index_must_cover_the_rows_of_src_on_the_a2(width, rules):
    x, src = Tensor("FLOAT", np.zeros((2, 3))), Tensor("FLOAT", np.ones((2, width)))
    rows = Tensor("INT64", [1, 1], shape=(2, 2), strides=(1, 0), storage=(2,))
    call("aclnnInplaceScatter", x, 0, rows, src, 1, soc="A2", rules=rules)
    assert x.values.tolist() == [[0, 0, 0], [2, 2, 0]]


@pytest.mark.parametrize(
    ("soc", "positions", "rules"),
    [("A2", [[0, 2]], UNSPECIFIED), ("A2", [[0], [2]], []), ("950", [[0, 2]], UNSPECIFIED)],
)
def test_a_matrix_of_positions_to_fill_in_place_is_reported(soc, positions, rules):
    acl = Acl(soc=soc)
    x, address = acl.tensor(np.zeros(3, "f4"))
    arguments = x, 0, acl.tensor(np.array(positions))[0], acl.scalar(1.0)
    assert acl.run("aclnnInplaceIndexFill", *arguments) == 0
    assert acl.download(address, 3, "f4").tolist() == [1, 0, 1]
    assert acl.rules == rules
