"""What the oracles of the losses cannot show: their use of memory, and FLOAT8."""

import tracemalloc

import numpy as np
import pytest
import torch
from support.library import Acl

from aclnn_emu._base.dtypes import DType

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
    """It takes memory by the operands' sizes, not by their product."""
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


def test_the_950_casts_from_and_to_float8():
    acl, narrow = Acl(soc="950"), torch.float8_e4m3fn
    x, target = torch.linspace(-3, 3, 12).to(narrow), torch.linspace(5, 0.1, 12)
    given, _ = acl.tensor(x.view(torch.uint8).numpy(), DType.FLOAT8_E4M3FN)
    out, address = acl.tensor(np.zeros(12, np.uint8), DType.FLOAT8_E4M3FN)
    assert acl.run("aclnnL1Loss", given, acl.tensor(target.numpy())[0], 0, out) == 0
    expected = (x.float() - target).abs().to(narrow).view(torch.uint8)
    np.testing.assert_array_equal(acl.download(address, (12,), np.uint8), expected)
