"""Rows after the last expert's may pass through a layer, but must not reach its result."""

import numpy as np
import pytest
from support.library import D2D, Acl
from support.low_bits import Tensor
from support.named_calls import Unwritten, fetched, placed, run
from support.pools import Pool

TOKENS, WIDTH, ROWS = 3, 32, 6
IDS = np.array([[0, 2], [1, 3], [2, 0]])
STALE = ["memory.uninitialized"]
X = np.linspace(-1, 1, TOKENS * WIDTH).reshape(TOKENS, WIDTH).astype("f2")


@pytest.fixture
def acl():
    return Acl(soc="A2")


def half(*shape):
    return Unwritten("FLOAT16", *shape)


def routed(acl, first=0, rows=None):
    """To two of six experts, as one rank of three does."""
    rows = rows or half(ROWS, WIDTH)
    places, counts = Unwritten("INT32", ROWS), Unwritten("INT64", 2)
    run(
        acl,
        "aclnnMoeInitRoutingV3",
        x=Tensor("FLOAT16", X),
        expertIdx=Tensor("INT32", IDS),
        expertNum=6,
        expertTokensNumType=1,
        expertTokensNumFlag=True,
        quantMode=-1,
        activeExpertRangeOptional=[first, first + 2],
        expandedXOut=rows,
        expandedRowIdxOut=places,
        expertTokensCountOrCumsumOut=counts,
        expandedScaleOut=Unwritten("FLOAT", ROWS),
    )
    return rows, places, counts


def multiplied(acl, x, counts, columns):
    weight = Tensor("FLOAT16", np.ones((2, WIDTH, columns)) / WIDTH)
    groups = {"groupListOptional": counts, "groupListType": 1, "splitItem": 2}
    run(acl, "aclnnGroupedMatmulV5", x=x, weight=weight, out=(y := half(ROWS, columns)), **groups)
    return y


def activated(acl, rows, counts):
    wide = multiplied(acl, rows, counts, 2 * WIDTH)
    run(acl, "aclnnSwiGlu", x=wide, dim=-1, out=(hidden := half(ROWS, WIDTH)))
    return hidden


def combined(acl, rows, places, first=0):
    """On this product only a weight of 0 hides the slots of other ranks."""
    weights, out = Tensor("FLOAT16", np.isin(IDS, [first, first + 1])), half(TOKENS, WIDTH)
    given = {"sortedIndices": places, "probsOptional": weights, "out": out}
    run(acl, "aclnnMoeTokenUnpermute", permutedTokens=rows, **given)
    return fetched(acl, out)


@pytest.mark.parametrize("first", [0, 2, 4], ids=["first", "second", "without tokens"])
def test_a_layer_with_spare_rows_is_silent(acl, first):
    rows, places, counts = routed(acl, first)
    hidden, copy = activated(acl, rows, counts), placed(acl, half(ROWS, WIDTH))
    run(acl, "aclnnInplaceMul", selfRef=hidden, other=Tensor("FLOAT16", np.full((ROWS, 1), 2)))
    acl.ok("aclrtMemcpy", copy.address, copy.data.size, hidden.address, copy.data.size, D2D)
    outputs = {"yOut": Unwritten("INT8", ROWS, WIDTH), "scaleOut": Unwritten("FLOAT", ROWS)}
    run(acl, "aclnnDynamicQuant", x=copy, **outputs)
    found = combined(acl, multiplied(acl, copy, counts, WIDTH), places, first)
    mean = X.astype("f8").mean(1)
    wanted = 2 * mean**2 / (1 + np.exp(-mean)) * np.isin(IDS, [first, first + 1]).sum(1)
    np.testing.assert_allclose(found[:, 0].astype("f8"), wanted, atol=5e-3)
    assert acl.rules == []


MISUSES = {
    "a longer group": lambda acl, x: multiplied(acl, x, Tensor("INT64", [2, 2]), WIDTH),
    "an index": lambda acl, x: combined(acl, x, Tensor("INT32", [0, -1, 3, -1, -1, 1])),
    "a sum": lambda acl, x: run(acl, "aclnnMax", self=x, out=half(1)),
    "mixed rows": lambda acl, x: run(acl, "aclnnSoftmax", self=x, dim=0, out=half(ROWS, WIDTH)),
}


@pytest.mark.parametrize("name", MISUSES)
def test_a_use_of_spare_rows_is_found_after_they_were_handed_on(acl, name):
    rows, _, counts = routed(acl)
    hidden = activated(acl, rows, counts)
    assert acl.rules == []
    MISUSES[name](acl, hidden)
    assert acl.rules == STALE


def test_rows_that_the_program_forgot_are_not_spare(acl):
    x, source = placed(acl, half(ROWS, WIDTH)), acl.upload(X)
    acl.ok("aclrtMemcpy", x.address, X.nbytes, source, X.nbytes, D2D)
    run(acl, "aclnnNeg", self=x, out=half(ROWS, WIDTH))
    assert acl.rules == STALE


def test_rows_are_spare_only_until_their_chunk_is_taken_again(acl):
    pool, rows = Pool(acl), half(ROWS, WIDTH)
    rows.acl, rows.address = acl, pool.take(0, rows.data.size)
    rows.handle = acl.describe(rows.address, rows.shape, rows.dtype)
    run(acl, "aclnnNeg", self=routed(acl, rows=rows)[0], out=half(ROWS, WIDTH))
    assert acl.rules == []
    pool.release(rows.address)
    pool.take(0, rows.data.size)
    run(acl, "aclnnNeg", self=rows, out=half(ROWS, WIDTH))
    assert acl.rules == STALE
