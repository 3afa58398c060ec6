"""The vectorised FLOAT16 conversion against NumPy's, through aclnnCast."""

import numpy as np
import pytest

from aclnn_emu._base.dtypes import DType

HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16)


def around_every_tie():
    ordered = np.sort(HALVES[np.isfinite(HALVES)].astype(np.float32))
    ties = np.append((ordered[1:] + ordered[:-1]) / 2, np.float32([65520, -65520]))
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    return np.concatenate([HALVES.astype(np.float32), ties, *near])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("to", [DType.FLOAT, DType.FLOAT16], ids=str)
def test_every_value_and_every_rounding(acl, to, transposed):
    values = HALVES if to is DType.FLOAT else around_every_tie()
    values = np.resize(values, (values.size // 7 + 1, 7))
    source, address = acl.tensor(values)
    if transposed:
        values = values.T
        of = DType.FLOAT16 if to is DType.FLOAT else DType.FLOAT
        source = acl.describe(address, values.shape, of, (1, 7))
    with np.errstate(over="ignore", invalid="ignore"):
        expected = values.astype(to.storage)
    out, address = acl.tensor(np.zeros_like(expected))

    assert acl.run("aclnnCast", source, to, out) == 0

    result = acl.download(address, expected.shape, expected.dtype)
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(np.signbit(result), np.signbit(expected))
