"""These operators have no oracle, so their arguments are changed here as an oracle's would be."""

import numpy as np
import pytest
from support.library import Acl
from support.operands import Call, T, mutations

from aclnn_emu._base.dtypes import DType
from aclnn_emu._ops import all_operators

X = T(3, 4, low=0.1, high=0.9)
KEY, ON_DEVICE = (1, 4), (T(1, dtype="INT64", values=[1]), T(1, dtype="INT64", values=[4]), 4)
VALUES, MASK, PICKS = np.ones((3, 4), np.float32), np.ones(16, np.uint8), np.ones((3, 2), np.int64)
CALLS = {
    "aclnnBernoulli": ((X, 0.5, *KEY), [VALUES]),
    "aclnnBernoulliTensor": ((X, X, *KEY), [VALUES]),
    "aclnnDropout": ((X, 0.5, True, *KEY), [VALUES, MASK]),
    "aclnnDropoutV3": ((X, None, 0.5, *KEY), [VALUES, MASK]),
    "aclnnDropoutGenMask": (([3, 4], 0.5, *KEY), [MASK]),
    "aclnnDropoutGenMaskV2Tensor": (([3, 4], 0.5, *ON_DEVICE, "FLOAT"), [MASK]),
    "aclnnInplaceNormal": ((0.0, 1.0, *KEY), [VALUES]),
    "aclnnInplaceNormalTensor": ((0.0, 1.0, *ON_DEVICE), [VALUES]),
    "aclnnInplaceRandom": ((0, 9, *KEY), [VALUES]),
    "aclnnInplaceRandomTensor": ((0, 9, *ON_DEVICE), [VALUES]),
    "aclnnInplaceRandomWithoutFromTo": (KEY, [VALUES]),
    "aclnnInplaceUniform": ((0.0, 1.0, *KEY), [VALUES]),
    "aclnnMultinomial": ((X, 2, False, *KEY), [PICKS]),
    "aclnnMultinomialTensor": ((X, 2, True, *ON_DEVICE), [PICKS]),
    "aclnnNormalFloatTensor": ((0.0, X, *KEY), [VALUES]),
    "aclnnNormalTensorFloat": ((X, 1.0, *KEY), [VALUES]),
    "aclnnNormalTensorTensor": ((X, X, *KEY), [VALUES]),
    "aclnnRReluWithNoise": ((T(3, 4), 0.1, 0.3, True, *KEY), [VALUES, VALUES]),
    "aclnnRandperm": ((12, *KEY), [VALUES.ravel()]),
    "aclnnSimThreadExponential": ((12, 1.0, *KEY), [VALUES]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("soc", ["950", "A2"])
@pytest.mark.parametrize("name", CALLS)
def test_phase_1_refuses_what_the_body_cannot_handle(name, soc):
    inputs, outputs = CALLS[name]
    acl = Acl(soc=soc, checks="emulator.internal")
    call = Call(all_operators()[name], inputs, DType.FLOAT, soc, seed=0)
    call.add_outputs(outputs, ())
    assert call.attempt(acl) == 0
    for change, mutated in mutations(call, extreme=True):
        mutated.attempt(acl)
        assert acl.findings == [], change
