"""The versions of the interface and of the toolkit's packages."""

import os

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL, RUNTIME
from aclnn_emu._capi.arguments import put, read_text, require, require_value
from aclnn_emu._capi.process import process
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call

# By aclCANNPackageName.
_PACKAGES = (
    "runtime",
    "runtime",
    "bisheng-compiler",
    "hccl",
    "oam-tools",
    "ops-legacy",
    "ops-legacy",
    "driver",
)
# The driver is installed apart from the toolkit, so no root holds its version.
DRIVER_VERSION = "26.1.0"


@api(RUNTIME, is_query=True)
def aclrtGetVersion(call: Call, major: int, minor: int, patch: int) -> None:
    require(majorVersion=major, minorVersion=minor, patchVersion=patch)
    for pointer, number in ((major, 1), (minor, 17), (patch, 0)):
        put(call, "the version", pointer, "i", number)


def _package_version(name: str) -> str:
    """From the loaded toolkit, so that a program needs no ASCEND_HOME_PATH."""
    if name == "driver":
        return DRIVER_VERSION
    folder = os.path.join(process.root, "share", "info")
    packages = {package.replace("-", "_"): package for package in sorted(os.listdir(folder))}
    package = packages.get(name.replace("-", "_"))
    if package is None:
        message = f"there is no package {name!r}; the toolkit has {', '.join(packages.values())}"
        raise Failure(Status.INVALID_FILE, message)
    with open(os.path.join(folder, package, "version.info")) as file:
        return file.readline().removeprefix("Version=").strip()


@api(ACL, is_query=True)
def aclsysGetVersionStr(call: Call, name: int, result: int) -> None:
    require(pkgName=name, versionStr=result)
    text = _package_version(read_text(call, "pkgName", name)).encode()
    put(call, "versionStr", result, f"{len(text) + 1}s", text)


@api(ACL, is_query=True)
def aclsysGetVersionNum(call: Call, name: int, result: int) -> None:
    require(pkgName=name, versionNum=result)
    major, minor, patch = map(int, _package_version(read_text(call, "pkgName", name)).split("."))
    put(call, "versionNum", result, "i", major * 10**7 + minor * 10**5 + patch * 10**3)


@api(ACL, is_query=True)
def aclsysGetCANNVersion(call: Call, name: int, result: int) -> None:
    require(version=result)
    require_value("name", name, range(len(_PACKAGES)))
    text = _package_version(_PACKAGES[name]).encode()
    put(call, "version", result, "128s64s64s64s64s128x", text, *text.split(b"."), b"0")
