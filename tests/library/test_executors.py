"""What sets the executors of generated operators apart from the others."""

import numpy as np
import pytest


def rms_norm(acl, gamma):
    """Of ones, so the result is gamma. Returns the workspace size, the executor and y's address."""
    (x, _), (y, address), (rstd, _) = (
        acl.tensor(np.ones(shape, np.float32)) for shape in ([1, 2], [1, 2], [1, 1])
    )
    return *acl.prepare("aclnnRmsNorm", x, gamma, 0.0, y, rstd)[1:], address


def result(acl, size, executor, address):
    acl.ok("aclnnRmsNorm", acl.malloc(size), size, executor, None)
    acl.ok("aclrtSynchronizeStream", None)
    return acl.download(address, 2, np.float32).tolist()


@pytest.mark.parametrize(("stride", "expected"), [(1, [1, 2]), (2, [5, 7])])
def test_a_repeatable_one_follows_only_a_strided_inputs_descriptor(acl, stride, expected):
    gamma = acl.describe(acl.upload(np.float32([1, 2, 3])), [2], "FLOAT", [stride], storage=[3])
    size, executor, address = rms_norm(acl, gamma)
    acl.ok("aclSetAclOpExecutorRepeatable", executor)
    acl.ok("aclSetRawTensorAddr", gamma, acl.upload(np.float32([5, 6, 7])))
    assert (result(acl, size, executor, address), acl.rules) == (expected, [])


def test_a_repeatable_one_reports_a_destroyed_descriptor(acl):
    gamma = acl.tensor(np.float32([5, 7]))[0]
    size, executor, address = rms_norm(acl, gamma)
    acl.ok("aclSetAclOpExecutorRepeatable", executor)
    acl.ok("aclDestroyTensor", gamma)
    assert (result(acl, size, executor, address), acl.rules) == ([5, 7], ["handle.invalid"])


@pytest.mark.parametrize(("is_null", "status"), [(True, 161001), (False, 161002)])
def test_one_outlives_a_refused_workspace(acl, is_null, status):
    size, executor, address = rms_norm(acl, acl.tensor(np.float32([5, 7]))[0])
    workspace = (None, size) if is_null else (acl.malloc(size), size - 1)
    assert acl.aclnnRmsNorm(*workspace, executor, None) == status
    assert (result(acl, size, executor, address), acl.rules) == ([5, 7], ["workspace.too-small"])


def test_a_null_workspace_ends_any_other_even_if_repeatable(acl):
    x = acl.tensor(np.float32([5, 7]))[0]
    _, size, executor = acl.prepare("aclnnMul", x, x, x)
    acl.ok("aclSetAclOpExecutorRepeatable", executor)
    assert acl.aclnnMul(None, size, executor, None) == 161001
    assert acl.aclDestroyAclOpExecutor(executor) != 0
    assert acl.rules == ["workspace.too-small", "executor.reused"]
