import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run


def _scaled(function):
    return lambda x, left, right, beta, alpha, mode: function(
        x, left, right, beta=beta, alpha=alpha
    )


def _gemm(a, b, c, alpha, beta, transposes_a, transposes_b, mode):
    a, b = a.T if transposes_a else a, b.T if transposes_b else b
    return torch.addmm(c, a, b, beta=beta, alpha=alpha)


def _addmv(x, mat, vec, alpha, beta, mode):
    if x.dtype is torch.bool:
        return x | (mat & vec).any(1)
    return torch.addmv(x, mat, vec, beta=beta, alpha=alpha)


def _addbmm(x, left, right, beta, alpha, mode):
    return torch.addbmm(x, left, right.expand(len(left), -1, -1), beta=beta, alpha=alpha)


NAN = T(values=[[float("nan")] * 2] * 3)

test = differential(
    oracle(
        "aclnnMatmul",
        lambda x, y, mode: x @ y,
        (T(2, 3, 4), T(4, 5), 0),
        (T(2, 1, 3, 4), T(3, 4, 5), 0),
        (T(3, 4), T(1, 1, 4, 2), 0),
        (T(2, 3, 4), T(1, 4, 2), 4),
        (T(4), T(2, 4, 3), 0),
        (T(2, 3, 4), T(4), 0),
        (T(5), T(5), 2),
        (T(3, 0), T(0, 2), 0),
        (T(0, 3), T(3, 2), 0),
        (T(6, 1, edges=0), T(1, 6, edges=1), 0),
        (T(4100, low=-0.1, high=0.1), T(4100, 70, low=-1, high=1), 0),
        signed_zeros=False,
    ),
    oracle("aclnnMm", lambda x, y, mode: x @ y, (T(3, 4), T(4, 5), 0), (T(1, 1), T(1, 5), 0)),
    oracle(
        "aclnnBatchMatMul",
        lambda x, y, mode: x @ y,
        (T(2, 3, 4), T(2, 4, 5), 0),
        (T(1, 3, 4), T(2, 4, 1), 0),
        (T(2, 3, 0), T(1, 0, 2), 0),
    ),
    oracle("aclnnMv", lambda x, y, mode: x @ y, (T(3, 4), T(4), 0), (T(3, 0), T(0), 0)),
    oracle(
        "aclnnAddmm",
        lambda x, *_: x * 0,  # without a product, a card multiplies self even by zero
        (NAN, T(3, 4), T(4, 2), 0, 0, 0),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnBaddbmm",
        lambda x, left, right, *_: x + 0 * (left @ right),
        (T(1, 3, 3), T(values=[NAN.values]), T(1, 2, 3), 1, 0, 0),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnAddmm",
        _scaled(torch.addmm),
        (T(3, 2), T(3, 4), T(4, 2), 0.5, -2, 0),
        (T(2), T(3, 4), T(4, 2), 1, 1, 0),
        (NAN, T(3, 4), T(4, 2), 0, 1.5, 0),
        (T(3, 2), T(3, 0), T(0, 2), 2, 1, 0),
        (T(3, 1), T(3, 4), T(4, 2), 2, 0, 0),
    ),
    oracle(
        "aclnnBaddbmm",
        _scaled(torch.baddbmm),
        (T(2, 3, 2), T(2, 3, 4), T(2, 4, 2), 0.5, -2, 0),
        (NAN, T(2, 3, 4), T(2, 4, 2), 0, 1, 0),
        (T(3, 1), T(2, 3, 4), T(2, 4, 2), 1, 1, 0),
    ),
    oracle(
        "aclnnAddbmm",
        _addbmm,
        (T(3, 2), T(2, 3, 4), T(2, 4, 2), 0.5, -2, 0),
        (T(2), T(2, 3, 4), T(1, 4, 2), 1, 1, 0),
        (T(3, 2), T(0, 3, 4), T(0, 4, 2), 2, 1, 0),
    ),
    oracle(
        "aclnnAddbmm",
        _addbmm,
        (T(3, 2), T(2, 3, 4, low=1e3, high=1e4), T(2, 4, 2, low=1e3, high=1e4), 1, 1e-8, 0),
        (T(3, 2, low=1e4, high=6e4), T(2, 3, 4), T(2, 4, 2), 1e-7, 0, 0),
        dtypes="FLOAT",
    ),
    oracle(
        "aclnnGemm",
        _gemm,
        (T(3, 4), T(4, 2), T(3, 2), 0.5, 2.0, 0, 0, 0),
        (T(4, 3), T(2, 4), T(2), 1.0, 1.0, 1, 1, 0),
        (T(3, 4), T(2, 4), NAN, -1.0, 0.0, 0, 1, 0),
    ),
    oracle(
        "aclnnAddmv",
        _addmv,
        (T(3), T(3, 4), T(4), 1, 1, 0),
        (T(1), T(3, 4), T(4), True, True, 0),
    ),
    oracle(
        "aclnnEinsum",
        lambda tensors, equation: torch.einsum(equation, *(each.double() for each in tensors)),
        ([T(2, 1, 3, 4), T(2, 1, 3, 5, 4)], "bhqd,bhqkd->bhqk"),
        ([T(3), T(4)], "I,j->Ij"),
        dtypes="FLOAT FLOAT16",
    ),
)
test_with_factors = differential(
    oracle(
        "aclnnAddmv",
        _addmv,
        (T(3), T(3, 4), T(4), 2, 3, 0),
        (T(3), T(3, 4), T(4), 2, 0, 0),
        (T(3), T(3, 0), T(0), 2, 3, 0),
        skip="BOOL",
    ),
    oracle(
        "aclnnEinsum",
        lambda tensors, equation: torch.einsum(equation, *(each.long() for each in tensors)),
        ([T(2, 1, 3, 4), T(2, 1, 3, 5, 4)], "abcd,abced->abce"),
        ([T(3), T(4)], "a,b->ab"),
        dtypes="INT64",
    ),
)


ROW, COLUMN = [[2048.0, 1.0]], [[1.0], [1.0]]  # FLOAT16 does not hold their product
IN_FLOAT16 = torch.tensor(2049.0).half().item()


@pytest.mark.parametrize(("soc", "expected"), [("A2", IN_FLOAT16), ("950", 2049)])
def test_gemm_multiplies_into_the_dtype_of_a_before_the_950(soc, expected):
    acl, out = Acl(soc=soc), Tensor("FLOAT", shape=(1, 1))
    factors = {"A": Tensor("FLOAT16", ROW), "B": Tensor("FLOAT16", COLUMN)}
    run(acl, "aclnnGemm", **factors, C=Tensor("FLOAT", [[0.5]]), alpha=1, beta=1, out=out)
    assert fetched(acl, out).item() == expected + 0.5


@pytest.mark.parametrize(
    ("dtype", "mode", "expected"),
    [("FLOAT16", 0, IN_FLOAT16), ("FLOAT", 2, IN_FLOAT16), ("FLOAT", 0, 2049)],
)
def test_addmv_multiplies_into_the_dtype_of_its_factors(acl, dtype, mode, expected):
    out, one = Tensor("FLOAT", shape=(1,)), acl.scalar(np.float32(1))
    tensors = {"self": Tensor("FLOAT", [0.5]), "mat": Tensor(dtype, ROW), "out": out}
    vec = Tensor(dtype, [1, 1])
    run(acl, "aclnnAddmv", **tensors, vec=vec, alpha=one, beta=one, cubeMathType=mode)
    assert fetched(acl, out).item() == expected + 0.5


FINE = 1 + 2.0**-13  # neither HFLOAT32 nor FLOAT16 holds it
WARNING = ["operator.unspecified"]
ALIASES = {
    "aclnnMatmul": ("self", "mat2"),
    "aclnnBatchMatMul": ("self", "mat2"),
    "aclnnAddmm": ("mat1", "mat2", "self"),
    "aclnnBaddbmm": ("batch1", "batch2", "self"),
    "aclnnAddbmm": ("batch1", "batch2", "self"),
    "aclnnAddmv": ("mat", "vec", "self"),
    "aclnnGemm": ("A", "B", "C"),
}


def result_of(acl, operator, tensors, out, alpha=1.0, beta=1.0, **options):
    """`tensors` are the two factors, and the addend if the operator has one."""
    given = dict(zip(ALIASES[operator], tensors, strict=False))
    if len(given) == 3:
        scalar = float if operator == "aclnnGemm" else acl.scalar
        given |= {"alpha": scalar(alpha), "beta": scalar(beta)}
    run(acl, operator, **given, out=out, **options)
    return fetched(acl, out)


def shaped_for(operator, left, right, addend, dtypes, out_dtype="FLOAT"):
    """From a row, a column and a number."""
    batch = (1,) * ("bmm" in operator)
    shape = (1,) * {"aclnnAddmv": 1, "aclnnBaddbmm": 3}.get(operator, 2)
    columns = () if operator == "aclnnAddmv" else (1,)
    shapes = (*batch, 1, -1), (*batch, -1, *columns), shape
    triples = zip(dtypes.split(), (left, right, addend), shapes, strict=True)
    tensors = [Tensor(dtype, np.reshape(values, each)) for dtype, values, each in triples]
    return tensors, Tensor(out_dtype, shape=shape)


@pytest.mark.parametrize("operator", ["aclnnMatmul", "aclnnBatchMatMul", "aclnnBaddbmm"])
@pytest.mark.parametrize(
    ("soc", "rows", "count", "expected"),
    [("A2", 8, 2, FINE), ("A2", 9, 2, 1), ("A2", 8, 1, 1), ("950", 8, 2, 1)],
)
def test_the_a2_multiplies_small_batches_by_columns_without_hf32(
    operator, soc, rows, count, expected
):
    acl, shape = Acl(soc=soc), (2, rows, 1)
    arrays = np.tile([FINE, 0], shape), np.ones((count, 2, 1)), np.zeros(shape)
    tensors, out = [Tensor("FLOAT", each) for each in arrays], Tensor("FLOAT", shape=shape)
    assert (result_of(acl, operator, tensors, out, cubeMathType=3) == expected).all()


@pytest.mark.parametrize(
    ("operator", "soc", "beta", "expected"),
    [
        ("aclnnAddmv", "950", 1.0, FINE),
        ("aclnnGemm", "A2", 1.0, FINE),
        ("aclnnGemm", "950", 2.0, FINE),
        ("aclnnGemm", "950", 1.0, 1),  # with a bias
    ],
)
def test_a_depth_of_one_skips_hf32(operator, soc, beta, expected):
    operands = shaped_for(operator, FINE, 1, 0, "FLOAT FLOAT FLOAT")
    assert result_of(Acl(soc=soc), operator, *operands, beta=beta, cubeMathType=3) == expected


def test_gemm_finds_the_depth_after_it_transposes():
    tensors = [Tensor("FLOAT", each) for each in ([[FINE], [0]], [[1], [1]], [[0]])]
    options = {"out": Tensor("FLOAT", shape=(1, 1)), "transA": 1, "cubeMathType": 3}
    assert result_of(Acl(soc="A2"), "aclnnGemm", tensors, **options) == 1


@pytest.mark.parametrize(
    ("operator", "soc", "factors", "alpha", "expected"),
    [
        ("aclnnAddmm", "950", "FLOAT", 1.0, IN_FLOAT16),
        ("aclnnAddmm", "950", "FLOAT16", 1.0, 2049),
        ("aclnnAddmm", "950", "FLOAT16", 0.0, IN_FLOAT16),
        ("aclnnAddmm", "310P", "FLOAT16", 1.0, IN_FLOAT16),
        ("aclnnBaddbmm", "A2", "FLOAT", 1.0, IN_FLOAT16),
        ("aclnnBaddbmm", "A2", "FLOAT16", 1.0, 2049),
        ("aclnnAddbmm", "950", "FLOAT16", 1.0, IN_FLOAT16),
        ("aclnnGemm", "A2", "FLOAT16", 1.0, IN_FLOAT16),
        ("aclnnGemm", "950", "FLOAT16", 1.0, 2049),
    ],
)
def test_an_addend_is_scaled_in_its_own_dtype(operator, soc, factors, alpha, expected):
    operands = shaped_for(operator, [0, 0], [0, 0], 683, f"{factors} {factors} FLOAT16")
    assert result_of(Acl(soc=soc), operator, *operands, alpha=alpha, beta=3.0) == expected


@pytest.mark.parametrize(
    ("operator", "left", "beta", "mode", "expected"),
    [
        ("aclnnGemm", [2048, 0], 1, 0, IN_FLOAT16),
        ("aclnnAddmv", [2048, 0], 1, 0, IN_FLOAT16),
        ("aclnnAddmv", [2048, 0], 1, -1, 2049),
        ("aclnnAddmm", [2048, 1], 0, 4, IN_FLOAT16),
        ("aclnnAddmm", [2048, 0], 1, 4, 2049),
    ],
)
def test_a_sum_in_float16_is_widened_afterwards(operator, left, beta, mode, expected):
    operands = shaped_for(operator, left, [1, 1], 1, "FLOAT16 FLOAT16 FLOAT16")
    assert result_of(Acl(soc="A2"), operator, *operands, beta=beta, cubeMathType=mode) == expected


def test_addmv_casts_integers_to_the_dtype_of_the_other_factor(acl):
    operands = shaped_for("aclnnAddmv", [257, -256], [1, 1], 0, "INT32 BF16 BF16", "BF16")
    assert result_of(acl, "aclnnAddmv", *operands) == 0  # in BF16, 257 is 256


def test_addmv_takes_a_factor_next_to_one_for_one(acl):
    operands = shaped_for("aclnnAddmv", [2, 3], [1, 1], 7, "INT32 INT32 INT32", "INT32")
    assert result_of(acl, "aclnnAddmv", *operands, alpha=1 - 2.0**-24) == 12


def test_the_addend_of_baddbmm_may_have_more_dimensions(acl):
    shapes = (2, 2, 3), (2, 3, 2), (3, 2, 2, 2)
    left, right, addend = arrays = [np.arange(np.prod(each)).reshape(each) for each in shapes]
    tensors, out = [Tensor("FLOAT", each) for each in arrays], Tensor("FLOAT", shape=addend.shape)
    found = result_of(acl, "aclnnBaddbmm", tensors, out, beta=2.0)
    assert np.array_equal(found, 2 * addend + left @ right)


@pytest.mark.parametrize(
    ("soc", "dtype", "count", "depth", "rules"),
    [
        ("950", "FLOAT16", 1, 0, WARNING),
        ("950", "FLOAT16", 1, 2, []),
        ("950", "BF16", 2, 2, []),
        ("310P", "FLOAT16", 2, 7, WARNING),
        ("310P", "FLOAT16", 2, 8, []),
    ],
)
def test_addbmm_warns_of_a_row_that_is_not_added_once(soc, dtype, count, depth, rules):
    acl, out = Acl(soc=soc), Tensor("FLOAT16", shape=(1, 1))
    factors = [Tensor(dtype, np.ones(each)) for each in ((1, 1, depth), (count, depth, 1))]
    found = result_of(acl, "aclnnAddbmm", [*factors, Tensor("FLOAT16", [5])], out)
    assert (found, acl.rules) == (5 + count * depth, rules)


def view_of_ones(shape, strides, size):
    return Tensor("FLOAT", np.ones(size), shape=shape, strides=strides, storage=[size])


@pytest.mark.parametrize(
    ("operator", "left", "columns", "alpha", "rules"),
    [
        ("aclnnMatmul", ((3, 4), (8, 1), 24), (), 1, WARNING),
        ("aclnnMatmul", ((3, 2, 4), (32, 4, 1), 96), (5,), 1, WARNING),
        ("aclnnMatmul", ((3, 3, 4), (32, 4, 1), 96), (5,), 1, []),  # 3 does not divide 16
        ("aclnnMatmul", ((3, 2, 4), (16, 8, 1), 64), (5,), 1, []),  # the batch is cut too
        ("aclnnGemm", ((3, 4), (8, 1), 24), (5,), 1, WARNING),
        ("aclnnAddmm", ((3, 4), (8, 1), 24), (5,), 0, []),
    ],
)
def test_slices_for_which_the_950_lacks_a_kernel(operator, left, columns, alpha, rules):
    acl, shape = Acl(soc="950"), (*left[0][:-1], *columns)
    others = [Tensor("FLOAT", each) for each in (np.ones((4, *columns)), np.zeros(shape))]
    tensors, out = [view_of_ones(*left), *others], Tensor("FLOAT", shape=shape)
    assert (result_of(acl, operator, tensors, out, alpha, cubeMathType=2) == 4 * alpha).all()
    assert acl.rules == rules


def test_a_row_does_not_save_addbmm_from_a_permuted_batch():
    acl, right = Acl(soc="950"), view_of_ones((37, 3, 4), (4, 148, 1), 444)
    tensors = Tensor("FLOAT", np.ones((37, 2, 3))), right, Tensor("FLOAT", np.ones(4))
    found = result_of(acl, "aclnnAddbmm", tensors, Tensor("FLOAT", shape=(2, 4)), cubeMathType=2)
    assert (found == 37 * 3 + 1).all()
    assert acl.rules == WARNING
