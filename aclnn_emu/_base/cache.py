"""The folder that holds toolkit roots and builds."""

import os
import re
from pathlib import Path

from aclnn_emu._base.problems import ToolkitError


def _is_usable(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder.stat().st_uid == os.geteuid() and os.access(folder, os.W_OK)
    except OSError:
        return False


def cache_folder() -> Path:
    """Its path must survive an unquoted `$(aclnn-emu config --cflags)`, and a search path."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "aclnn-emu")
    private = f"aclnn-emu-{os.geteuid()}"
    for folder in (home, Path(os.environ.get("TMPDIR", "/tmp"), private), Path("/tmp", private)):
        if re.fullmatch(r"/[\w./@+=-]*", str(folder)) and _is_usable(folder):
            return folder
    fix = "set XDG_CACHE_HOME to a folder of yours whose path has no spaces"
    raise ToolkitError(f"cannot use {home} for the toolkit", fix)
