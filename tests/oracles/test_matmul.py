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
