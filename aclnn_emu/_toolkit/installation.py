"""Lays out a tree shaped like /usr/local/Ascend, for clients that look only there."""

import os
import re
from pathlib import Path

from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._base.settings import SettingError, user_operator_files
from aclnn_emu._capi.functions.versions import DRIVER_VERSION
from aclnn_emu._toolkit.layout import CANN_VERSION, lay_out
from aclnn_emu._toolkit.root import LIBRARY

_ROOT = f"ascend-toolkit/{CANN_VERSION}"
_DRIVER_INFO = "driver/version.info"
_DRIVER_TEXT = f"Version={DRIVER_VERSION}\npackage_version={DRIVER_VERSION}\n"
_LINKS = {
    "cann": _ROOT,
    f"cann-{CANN_VERSION}": _ROOT,
    "ascend-toolkit/latest": CANN_VERSION,
    "ascend-toolkit/set_env.sh": "latest/set_env.sh",
    "driver/lib64/libascend_hal.so": "driver/libascend_hal.so",
    "driver/lib64/driver/libascend_hal.so": f"../../../{_ROOT}/lib64/{LIBRARY}",
}
# Some clients name this folder on every host.
_ARM_FOLDER = "aarch64-linux"


def _foreign_entries(prefix: Path) -> list[str]:
    """What is in the way, and was not put there by an earlier `install`."""
    is_ours = (prefix / _ROOT / "lib64" / LIBRARY).exists()
    foreign = [name for name in (_ROOT, "driver") if not is_ours and os.path.lexists(prefix / name)]
    for name, target in _LINKS.items():
        path = prefix / name
        if os.path.lexists(path) and not (path.is_symlink() and os.readlink(path) == target):
            foreign.append(name)
    return foreign


def install(prefix: Path) -> Path:
    """Returns the root. It is a copy of its own, so it outlives the cache and serves all users."""
    if odd := re.search(r"""[:;$"\\\x00-\x1f\ud800-\udfff]""", str(prefix)):
        raise SettingError(f"PREFIX cannot contain {odd[0]!a}, which search paths cannot hold")
    if foreign := _foreign_entries(prefix):
        problem = f"{prefix / foreign[0]} exists and is not the emulator's, so nothing was written"
        raise ToolkitError(problem, "choose another PREFIX, or use a container without CANN")
    root = prefix / _ROOT
    root.parent.mkdir(parents=True, exist_ok=True)
    lay_out(root, user_operator_files())
    links = _LINKS | {f"{_ROOT}/{_ARM_FOLDER}": f"{os.uname().machine}-linux"}
    for name, target in links.items():
        path = prefix / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(path):
            path.symlink_to(target)
    (prefix / _DRIVER_INFO).write_text(_DRIVER_TEXT)
    return root
