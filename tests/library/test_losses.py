"""A reduced loss of operands that broadcast takes memory by their sizes, not by the product."""

import tracemalloc

import numpy as np
import pytest
from support.library import Acl

SIZE, MEAN = 2048, 1


@pytest.mark.parametrize(
    ("name", "others", "shape", "expected"),
    [
        ("aclnnMseLoss", [MEAN], (), 4),
        ("aclnnMseLossOut", [MEAN], (SIZE,), 4),
        ("aclnnL1Loss", [MEAN], (), 2),
        ("aclnnSmoothL1Loss", [MEAN, 1.0], (), 1.5),
        ("aclnnSoftMarginLoss", [MEAN], (), np.log1p(np.exp(-3))),
        ("aclnnKlDiv", [MEAN, False], (), 3 * (np.log(3) - 1)),
    ],
)
def test_a_column_against_a_row(name, others, shape, expected):
    acl = Acl()
    column, _ = acl.tensor(np.full((SIZE, 1), 1, np.float32))
    row, _ = acl.tensor(np.full((1, SIZE), 3, np.float32))
    out, address = acl.tensor(np.zeros(shape, np.float32))
    tracemalloc.start()
    status = acl.run(name, column, row, *others, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == 0
    np.testing.assert_allclose(acl.download(address, shape, np.float32), expected, rtol=1e-5)
    assert peak < SIZE * SIZE * 2  # half of one broadcast temporary
