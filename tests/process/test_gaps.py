"""What the emulator lacks is no error of the program's, and spoils none of its later ones."""

import ctypes

NOT_SUPPORTED, INVALID_DEVICE = 207000, 107001


def gap(acl):
    return acl.aclrtDeviceGetUuid(0, ctypes.create_string_buffer(16))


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
