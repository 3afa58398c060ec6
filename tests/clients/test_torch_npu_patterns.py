"""What torch_npu needs in order to load, and to learn which toolkit it has."""

import ctypes

import pytest

from aclnn_emu._toolkit.root import toolkit_root

INVALID_PARAM, INVALID_FILE, NOT_SUPPORTED = 100000, 100003, 207000
CANN, HCCL, OPP_KERNEL, DRIVER = 0, 3, 6, 7

# It is linked with BIND_NOW, so one missing name stops the import.
IMPORTED = """
    aclCreateTensorDesc aclDestroyTensorDesc aclGetTensorDescDimV2 aclGetTensorDescFormat
    aclGetTensorDescNumDims aclGetTensorDescType aclSetTensorDescName aclSetTensorFormat
    aclSetTensorPlaceMent aclSetTensorShape aclopCompileAndExecute aclopCreateAttr aclopDestroyAttr
    aclopSetAttrBool aclopSetAttrDataType aclopSetAttrFloat aclopSetAttrInt aclopSetAttrListBool
    aclopSetAttrListFloat aclopSetAttrListInt aclopSetAttrListListInt aclopSetAttrString
    MsprofGetHashId MsprofRegisterCallback MsprofReportAdditionalInfo MsprofReportApi
    MsprofReportCompactInfo MsprofSysCycleTime rtDevBinaryRegister rtFunctionRegister
    rtGetC2cCtrlAddr rtKernelLaunch
"""


class PackageVersion(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_char * 128),
        *((name, ctypes.c_char * 64) for name in ("major", "minor", "release", "patch")),
        ("reserved", ctypes.c_char * 128),
    )


@pytest.mark.parametrize("name", ["ascendcl", "acl_op_compiler", "ge_runner", "graph", "hccl"])
def test_every_import_resolves(name):
    library = ctypes.CDLL(str(toolkit_root() / "lib64" / f"lib{name}.so"))
    assert [each for each in IMPORTED.split() if not hasattr(library, each)] == []


def test_raw_kernels_and_the_profiler_fail_and_say_so(acl):
    assert acl.rtKernelLaunch(None, 1, None, 0, None, None) == NOT_SUPPORTED
    assert acl.MsprofReportApi(0, None) == NOT_SUPPORTED
    assert acl.rules == ["emulator.unsupported"] * 2


@pytest.mark.parametrize("package", [CANN, OPP_KERNEL])
def test_a_version_comes_whole_and_in_parts(acl, package):
    found = PackageVersion(reserved=b"stale")
    acl.ok("aclsysGetCANNVersion", package, ctypes.byref(found))
    parts = [getattr(found, name) for name, _ in found._fields_]
    assert parts == [b"9.1.0", b"9", b"1", b"0", b"0", b""]


def test_the_driver_is_new_enough_for_every_path(acl):
    found = PackageVersion()
    acl.ok("aclsysGetCANNVersion", DRIVER, ctypes.byref(found))
    assert (int(found.major), int(found.minor)) > (26, 0)


@pytest.mark.parametrize(("package", "status"), [(HCCL, INVALID_FILE), (8, INVALID_PARAM)])
def test_an_absent_package_has_no_version(acl, package, status):
    assert acl.aclsysGetCANNVersion(package, ctypes.byref(PackageVersion())) == status
