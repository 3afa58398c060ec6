"""A program's warning filters and np.seterr do not reach into operators, nor the other way."""

import threading
import warnings

import numpy as np
import pytest
from support.library import Acl

from aclnn_emu._base.dtypes import DType
from aclnn_emu._ops import all_operators

pytestmark = pytest.mark.filterwarnings("error")


def test_phase_1_may_overflow():
    acl, alpha = Acl(), np.array(1e300)
    x, _ = acl.tensor(np.ones(4, np.float32))
    with np.errstate(all="raise"):
        status = acl.run(
            "aclnnInplaceCelu", x, acl.aclCreateScalar(alpha.ctypes.data, DType.DOUBLE)
        )
    assert (status, acl.findings) == (0, [])


def test_a_body_is_quiet_and_the_program_is_not(monkeypatch):
    raised = []

    def warn():
        with pytest.raises(RuntimeWarning) as caught:
            np.ones(1, complex).astype(float)
        raised.append(caught.type)

    def body(x):
        other = threading.Thread(target=warn)
        other.start()
        other.join()
        return (x * 1j).astype(x.dtype)

    neg, filters = all_operators()["aclnnNeg"], list(warnings.filters)
    monkeypatch.setattr(neg, "body_step", neg.body_step._replace(function=body))
    acl = Acl()
    x, out = (acl.tensor(np.ones((19, 11), np.float32))[0] for _ in range(2))
    assert (acl.run("aclnnNeg", x, out), acl.findings) == (0, [])
    assert raised == [np.exceptions.ComplexWarning]
    assert warnings.filters == filters
