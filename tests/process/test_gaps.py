"""What the emulator lacks is no error of the program's, and spoils none of its later ones."""

import ctypes

from support.library import Acl

NOT_SUPPORTED, INVALID_DEVICE, NO_CONTEXT = 207000, 107001, 107002


def gap(acl):
    return acl.MsprofReportApi(0, None)


def test_a_gap_is_never_the_last_error(acl):
    assert (gap(acl), acl.aclrtPeekAtLastError(0)) == (NOT_SUPPORTED, 0)
    assert acl.aclrtSetDevice(99) == INVALID_DEVICE
    assert (gap(acl), acl.aclrtGetLastError(0)) == (NOT_SUPPORTED, INVALID_DEVICE)


def test_a_gap_explains_itself_but_no_later_error(acl):
    gap(acl)
    assert b"does not implement" in acl.aclGetRecentErrMsg()
    gap(acl)
    acl.aclrtSetDevice(99)
    text = acl.aclGetRecentErrMsg()
    assert (b"aclrtSetDevice" in text, b"does not implement" in text) == (True, False)


def test_asking_for_the_current_device_leaves_no_error():
    """As rtGetDevice and rtCtxGetCurrent in the vendor's runtime. torch_npu starts by asking."""
    acl, answer = Acl(start=False), ctypes.byref(ctypes.c_uint64())
    assert acl.aclrtGetDevice(answer) == acl.aclrtGetCurrentContext(answer) == NO_CONTEXT
    assert acl.aclrtPeekAtLastError(0) == 0
    assert acl.aclrtSynchronizeDevice() == acl.aclrtPeekAtLastError(0) == NO_CONTEXT
