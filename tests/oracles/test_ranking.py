"""PyTorch leaves ties open, so positions come from its stable sort, as in the vendor's code."""

import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.low_bits import Tensor, call
from support.movement import via_int64


def topk(x, k, dim, largest, is_sorted):
    order = x.argsort(dim=dim, descending=largest, stable=True)
    return x.topk(k, dim, largest).values, order.narrow(dim, 0, k) if x.ndim else order


def unsorted_whole(x, k, dim, largest, is_sorted):
    return x, torch.arange(k)[:, None].expand(x.shape)


def at_rank(x, dim, ranks, values):
    if not x.ndim:
        return values, torch.tensor(0)
    return values, x.argsort(dim=dim, stable=True).gather(dim, ranks).reshape(values.shape)


def kthvalue(x, k, dim, keep):
    ranks = torch.full(x.sum(dim, keepdim=True).shape, k - 1)
    return at_rank(x, dim, ranks, x.kthvalue(k, dim, keep).values)


def nanmedian(x, dim, keep):
    numbers = (~x.isnan()).sum(dim, keepdim=True)
    return at_rank(x, dim, (numbers - 1).clamp(min=0) // 2, x.nanmedian(dim, keep).values)


def median(x, dim, keep):
    values, positions = x.median(dim, keep)
    return values, positions.where(values.isnan(), nanmedian(x, dim, keep)[1])


def middle(x, dim, keep):
    """On the 950, where NaN is merely the largest."""
    return kthvalue(x, ((x.shape or [1])[dim] + 1) // 2, dim, keep)


ALONG = [
    (T(3, 8), -1, False),
    (T(2, 5, 3), 1, True),
    (T(4, 9, edges=0), 1, False),
    (T(edges=0), 0, True),
    (T(), 0, False),
]
WHOLE = [(T(3, 4),), (T(7),), (T(edges=0),), (T(),)]

test = differential(
    oracle("aclnnTopk", unsorted_whole, (T(5, 3), 5, 0, True, False), dtypes="FLOAT INT32"),
    oracle(
        "aclnnTopk",
        lambda x, *rest: topk(x.half().double(), *rest),
        (T(values=[2048.5, 1, 4097]), 2, 0, True, True),
        dtypes="FLOAT",
        soc="910",
    ),
    oracle(
        "aclnnTopk",
        via_int64(topk),
        (T(3, 20), 5, -1, True, True),
        (T(2, 6, 3), 2, 1, False, False),
        (T(4, 30, edges=0), 17, 1, True, True),
        (T(30, 4, edges=0), 30, 0, False, True),
        (T(4), 0, 0, True, True),
        (T(), 1, 0, True, True),
        warns=("operator.unspecified",),  # of NaN in DOUBLE
        signed_zeros=False,
    ),
    oracle(
        "aclnnKthvalue",
        via_int64(kthvalue),
        (T(3, 8), 3, -1, False),
        (T(2, 5, 3), 5, 1, True),
        (T(6, 30, edges=0), 29, 1, False),
        (T(6, 30, edges=0), 14, 1, False),
        (T(), 1, 0, False),
        signed_zeros=False,
    ),
    oracle("aclnnMedian", torch.median, *WHOLE, signed_zeros=False),
    oracle("aclnnMedian", torch.median, (T(0, 2),), dtypes="FLOAT BF16 INT8 INT32 INT64"),
    oracle("aclnnNanMedian", torch.nanmedian, *WHOLE, signed_zeros=False),
    oracle("aclnnMedianDim", median, *ALONG, signed_zeros=False, soc="A2", skip="BF16"),
    oracle(  # the A2 does not sort a single BF16
        "aclnnMedianDim",
        median,
        *(case for case in ALONG if case[0].shape),
        dtypes="BF16",
        signed_zeros=False,
        soc="A2",
    ),
    oracle("aclnnMedianDim", middle, *ALONG, signed_zeros=False),
    oracle("aclnnNanMedianDim", nanmedian, *ALONG[:3], signed_zeros=False),
)


@pytest.mark.parametrize("keeps", [False, True])
def test_a_scalar_is_its_own_median(acl, keeps):
    """Apart, since a card takes no view of a larger tensor for its position."""
    x, _ = acl.tensor(np.array(2.5, np.float32))
    (out, at), (index, index_at) = (acl.tensor(np.ones((), each)) for each in ("f4", "i8"))
    assert acl.run("aclnnNanMedianDim", x, 0, keeps, out, index) == 0
    assert (acl.download(at, 1, "f4")[0], acl.download(index_at, 1, "i8")[0]) == (2.5, 0)


def warned(is_warned):
    return ["operator.unspecified"] * is_warned


@pytest.mark.parametrize(
    ("soc", "last", "is_warned"), [("950", np.nan, True), ("950", 5, False), ("A2", np.nan, False)]
)
def test_the_950_misses_a_line_of_only_nan(soc, last, is_warned):
    x = Tensor("FLOAT", [[1, 2], [np.nan, last]])
    outputs = Tensor("FLOAT", shape=(2,)), Tensor("INT64", shape=(2,))
    call("aclnnNanMedianDim", x, 1, False, *outputs, soc=soc, rules=warned(is_warned))
    np.testing.assert_array_equal(outputs[0].values, [1, last])


@pytest.mark.parametrize(
    ("dtype", "at", "largest", "is_warned"),
    [
        ("DOUBLE", 1, True, True),
        ("DOUBLE", 0, True, False),
        ("DOUBLE", 0, False, True),
        ("DOUBLE", 1, False, False),
        ("FLOAT", 1, True, False),
    ],
)
def test_a_nan_in_double_keeps_its_place_on_a_card(dtype, at, largest, is_warned):
    x = Tensor(dtype, np.insert([2.0, 3.0, 1.0], at, np.nan))
    outputs = Tensor(dtype, shape=(1,)), Tensor("INT64", shape=(1,))
    call("aclnnTopk", x, 1, 0, largest, True, *outputs, rules=warned(is_warned))
    assert outputs[1].values.tolist() == [at if largest else 3]


@pytest.mark.parametrize(("shape", "is_warned"), [((1024, 4, 2), True), ((512, 4, 4), False)])
def test_a_whole_inner_dimension_is_sorted_only_if_it_is_transposed(shape, is_warned):
    x = np.ones(shape)
    x[0, 1, 0] = np.nan
    outputs = Tensor("FLOAT", shape=shape), Tensor("INT64", shape=shape)
    call("aclnnTopk", Tensor("FLOAT", x), 4, 1, True, True, *outputs, rules=warned(is_warned))
