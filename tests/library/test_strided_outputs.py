"""A function that the vendor generates makes no dense copy of an output."""

import numpy as np
import pytest
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import run

ZEROS, SHAPE = np.zeros((1, 1, 2, 2)), (1, 1, 2, 2)


@pytest.mark.parametrize(("soc", "step", "warns"), [("A2", 2, 1), ("A2", 1, 0), (None, 2, 0)])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_strided_output_is_written_and_reported_for_a_named_product(soc, step, warns, is_wrapped):
    acl = Acl(soc=soc) if soc else Acl()
    strides = (4 * step, 4 * step, 2 * step, step)
    out = Tensor("FLOAT", np.ones(8), shape=SHAPE, strides=strides, storage=(8,))
    if is_wrapped:
        given = {"x": Tensor("FLOAT", ZEROS), "mask": Tensor("BOOL", ZEROS), "scale": 1.0}
        run(acl, "aclnnScaledMaskedSoftmax", **given, y=out)
    else:
        run(acl, "aclnnSquaredRelu", input=Tensor("FLOAT", ZEROS + 0.5**0.5), out=out)
    out.fetch(acl)
    np.testing.assert_allclose(out.data.view("f4")[: 4 * step : step], 0.5, 1e-6)
    assert ["as if it were contiguous" in each["message"] for each in acl.findings] == [1] * warns
