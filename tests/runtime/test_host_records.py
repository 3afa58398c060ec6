"""Tensor descriptions, compile options and facts about a device: all kept on the host."""

import ctypes
import struct

import numpy as np
import pytest
from support.library import Acl, int64s

INVALID_PARAM, INVALID_DEVICE, NO_VALUE, UNSUPPORTED = 100000, 107001, 200001, 200006
FLOAT, FLOAT16, INT64 = 0, 1, 9
NCHW, ND, NZ = 0, 2, 29
PRECISION_MODE, JIT_COMPILE = 0, 10


def describe(acl, shape, dtype=FLOAT16):
    return acl.aclCreateTensorDesc(dtype, len(shape), int64s(shape), ND)


@pytest.mark.parametrize("shape", [(8, 2048), (), (3, 0), (2**20, 2**20)])
@pytest.mark.parametrize(("dtype", "like"), [(FLOAT16, np.float16), (INT64, np.int64)])
def test_a_description_knows_its_size(acl, shape, dtype, like):
    desc, array = describe(acl, shape, dtype), np.broadcast_to(like(0), shape)
    assert acl.aclGetTensorDescElementCount(desc) == array.size
    assert acl.aclGetTensorDescSize(desc) == array.nbytes
    sizes = range(acl.aclGetTensorDescNumDims(desc))
    found = [acl.ask("aclGetTensorDescDimV2", desc, at, kind=ctypes.c_int64) for at in sizes]
    assert (tuple(found), acl.aclGetTensorDescType(desc)) == (shape, dtype)
    acl.aclDestroyTensorDesc(desc)
    assert acl.finish() == []


def test_unknown_sizes_count_no_elements(acl):
    assert acl.aclGetTensorDescElementCount(describe(acl, (-1, -1))) == 0
    assert acl.aclGetTensorDescNumDims(describe(acl, (-2,))) == 2**64 - 2


def test_the_storage_is_apart_from_the_origin(acl):
    desc = describe(acl, (4, 5))
    acl.ok("aclSetTensorFormat", desc, NZ)
    acl.ok("aclSetTensorShape", desc, 4, int64s([1, 1, 16, 16]))
    assert (acl.aclGetTensorDescFormat(desc), acl.aclGetTensorDescDim(desc, 1)) == (ND, 5)
    acl.ok("aclSetTensorOriginFormat", desc, NCHW)
    acl.ok("aclSetTensorOriginShape", desc, 2, int64s([2, 10]))
    assert (acl.aclGetTensorDescFormat(desc), acl.aclGetTensorDescDim(desc, 1)) == (NCHW, 10)


def test_a_name_is_copied(acl):
    desc, name = describe(acl, (1,)), ctypes.create_string_buffer(b"x1")
    assert acl.aclGetTensorDescName(desc) == b""
    acl.aclSetTensorDescName(desc, name)
    name.value = b"y"
    assert acl.aclGetTensorDescName(desc) == b"x1"
    acl.aclSetTensorDescName(desc, None)
    assert acl.aclGetTensorDescName(desc) == b""


def test_bad_descriptions_are_refused(acl):
    assert not acl.aclCreateTensorDesc(FLOAT, -1, int64s([1]), ND)
    assert not acl.aclCreateTensorDesc(FLOAT, 2, None, ND)
    assert acl.aclGetTensorDescSize(describe(acl, (2**40, 2**40))) == 0
    desc = describe(acl, (3,))
    assert acl.aclGetTensorDescDim(desc, 1) == -1
    assert acl.aclSetTensorShape(desc, 0, None) == INVALID_PARAM
    acl.aclDestroyTensorDesc(desc)
    assert acl.aclGetTensorDescType(desc) == -1
    assert acl.finish() == ["call.failed"] * 5 + ["handle.invalid", "handle.leak"]


def test_compile_options_are_kept(acl):
    text = ctypes.create_string_buffer(16)
    acl.ok("aclGetCompileopt", JIT_COMPILE, text, acl.aclGetCompileoptSize(JIT_COMPILE))
    assert text.value == b"disable"
    assert acl.aclGetCompileopt(PRECISION_MODE, text, 16) == NO_VALUE
    acl.ok("aclSetCompileopt", PRECISION_MODE, b"force_fp16")
    assert acl.aclGetCompileoptSize(PRECISION_MODE) == 11
    assert acl.aclGetCompileopt(PRECISION_MODE, text, 10) == INVALID_PARAM
    acl.ok("aclGetCompileopt", PRECISION_MODE, text, 11)
    assert text.value == b"force_fp16"
    assert acl.aclSetCompileopt(17, b"1") == acl.aclSetCompileopt(0, None) == INVALID_PARAM


@pytest.mark.parametrize("function", ["aclopCompileAndExecute", "aclopCompileAndExecuteV2"])
def test_a_single_operator_fails_once_and_by_name(acl, function):
    attributes = acl.aclopCreateAttr()
    acl.ok("aclopSetAttrFloat", attributes, b"p", 2.0)
    acl.ok("aclopSetAttrString", attributes, b"mode", b"mean")
    acl.ok("aclopSetAttrListInt", attributes, b"axes", 2, int64s([0, 1]))
    arguments = 0, None, None, 0, None, None, attributes, 0, 0, None, None
    assert getattr(acl, function)(b"CdistGrad", *arguments) == UNSUPPORTED
    acl.aclopDestroyAttr(attributes)
    assert acl.finish() == ["emulator.unsupported"]
    assert "CdistGrad" in acl.findings[0]["message"]


def test_bad_attributes_are_refused(acl):
    attributes = acl.aclopCreateAttr()
    assert acl.aclopSetAttrInt(None, b"axis", 0) == INVALID_PARAM
    assert acl.aclopSetAttrInt(attributes, None, 0) == INVALID_PARAM
    assert acl.aclopSetAttrString(attributes, b"mode", None) == INVALID_PARAM
    assert acl.aclopSetAttrListInt(attributes, b"axes", 1, None) == INVALID_PARAM
    assert acl.aclopSetAttrListInt(attributes, b"axes", -1, int64s([0])) == INVALID_PARAM


def uuid_of(acl, device):
    found = ctypes.create_string_buffer(16)
    acl.ok("aclrtDeviceGetUuid", device, found)
    return found.raw


def test_a_uuid_stays_with_the_physical_device():
    acl = Acl(devices=2)
    first, second = uuid_of(acl, 0), uuid_of(acl, 1)
    assert acl.aclrtDeviceGetUuid(2, ctypes.create_string_buffer(16)) == INVALID_DEVICE
    assert first != second == uuid_of(Acl(devices=2, ASCEND_RT_VISIBLE_DEVICES="1"), 0)


def test_a_device_is_in_use_while_work_is_queued():
    def utilisation(device):
        info = ctypes.create_string_buffer(24)
        acl.ok("aclrtGetDeviceUtilizationRate", device, info)
        return struct.unpack("4i8x", info.raw)

    acl = Acl(schedule="late", devices=2)
    acl.ok("aclrtMemsetAsync", acl.malloc(64), 64, 0, 64, None)
    assert (utilisation(0), utilisation(1)) == ((100, 100, 0, -1), (0, 0, 0, -1))
    acl.ok("aclrtSynchronizeDevice")
    assert utilisation(0) == (0, 0, 0, -1)
    assert acl.aclrtGetDeviceUtilizationRate(0, int64s([0, 0, 8])) == INVALID_PARAM
