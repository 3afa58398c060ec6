"""Batches with more rows than the A2's kernels for cross-entropy handle."""

import numpy as np
import pytest
from support.library import Acl

CORES = 48
WARNS = ["operator.unspecified"]


def _zeros(acl, *shape, dtype="f4"):
    return acl.tensor(np.zeros(shape, dtype))[0]


@pytest.mark.parametrize(
    "soc, reduction, rows, rules",
    [
        ("910B2", b"mean", CORES * 8192, []),
        ("910B2", b"mean", CORES * 8192 + 1, WARNS),
        ("910B3", b"sum", CORES * 8192, WARNS),  # it has fewer cores
        ("910B2", b"none", CORES * 8192 + 1, []),
        ("910B2", b"none", CORES * 16384 + 1, WARNS),
        ("950", b"mean", CORES * 16384 + 1, []),
    ],
)
def test_a_loss_of_too_many_rows_is_reported(soc, reduction, rows, rules):
    acl = Acl(soc=soc)
    inputs = _zeros(acl, rows, 2), _zeros(acl, rows, dtype="i8"), None
    losses = rows if reduction == b"none" else 1
    outputs = _zeros(acl, losses), _zeros(acl, rows, 2), _zeros(acl, 1), _zeros(acl, 1)
    assert acl.run("aclnnCrossEntropyLoss", *inputs, reduction, -100, 0, 0, False, *outputs) == 0
    assert acl.rules == rules


@pytest.mark.parametrize(
    "soc, reduction, is_weighted, rules",
    [
        ("910B2", b"sum", False, []),
        ("910B2", b"sum", True, WARNS),
        ("910B2", b"mean", False, WARNS),
        ("950", b"mean", True, []),
    ],
)
def test_a_gradient_of_too_many_rows_is_reported(soc, reduction, is_weighted, rules):
    acl, rows = Acl(soc=soc), CORES * 10000
    inputs = _zeros(acl, 1), _zeros(acl, rows, 2), _zeros(acl, rows, dtype="i8")
    options = _zeros(acl, 2) if is_weighted else None, None, None, reduction, -100, 0, 0
    assert acl.run("aclnnCrossEntropyLossGrad", *inputs, *options, _zeros(acl, rows, 2)) == 0
    assert acl.rules == rules
