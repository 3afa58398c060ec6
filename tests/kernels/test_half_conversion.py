"""The vectorised conversions of FLOAT16 and BF16 against NumPy's and ml_dtypes'."""

import ml_dtypes
import numpy as np
import pytest

from aclnn_emu._base.dtypes import DType

TYPES = {DType.FLOAT16: np.float16, DType.BF16: ml_dtypes.bfloat16, DType.FLOAT: np.float32}
BITS = np.arange(1 << 16, dtype=np.uint16)
ODD_NANS = np.uint32([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF]).view(np.float32)


def around_every_tie(halves):
    wide = halves.astype(np.float32)
    ordered = np.sort(wide[np.isfinite(wide)]).astype(np.float64)
    beyond = 1.5 * ordered[-1] - 0.5 * ordered[-2]
    ties = np.float32([*(ordered[1:] + ordered[:-1]) / 2, beyond, -beyond])
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    return np.concatenate([wide, ties, *near, ODD_NANS])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("widens", [False, True])
@pytest.mark.parametrize("half", [DType.FLOAT16, DType.BF16], ids=str)
def test_every_value_and_every_rounding(acl, half, widens, transposed):
    of, to = (half, DType.FLOAT) if widens else (DType.FLOAT, half)
    with np.errstate(over="ignore", invalid="ignore"):
        values = BITS.view(TYPES[half]) if widens else around_every_tie(BITS.view(TYPES[half]))
        values = np.resize(values, (values.size // 7 + 1, 7))
        source, address = acl.tensor(values.view(of.storage), of)
        if transposed:
            values = values.T
            source = acl.describe(address, values.shape, of, (1, 7))
        expected = values.astype(TYPES[to]).astype(np.float32)
        out, address = acl.tensor(np.zeros(values.shape, to.storage), to)

        assert acl.run("aclnnCast", source, to, out) == 0

        result = acl.download(address, values.shape, to.storage).view(TYPES[to]).astype(np.float32)
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(np.signbit(result), np.signbit(expected))
