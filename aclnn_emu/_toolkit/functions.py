"""The names of the functions that a toolkit root offers, known without loading NumPy."""

import re
from collections.abc import Iterable
from pathlib import Path

from aclnn_emu._base.faults import DEVICE, Fault
from aclnn_emu._base.prototypes import graph_prototypes, runtime_prototypes
from aclnn_emu._base.settings import SettingError


def operator_names(root: Path) -> list[str]:
    headers = "".join(path.read_text("utf-8") for path in root.glob("include/aclnnop/*.h"))
    return re.findall(r"aclnnStatus (\w+)GetWorkspaceSize\(", headers)


def suggestion(name: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name[:100], list(known))
    return f"did you mean {' or '.join(close)}? " if close else ""


def check_faults(root: Path, faults: Iterable[Fault]) -> None:
    """A misspelt function should stop the run, not come to light after it."""
    for fault in faults:
        known = [DEVICE, *(each.name for each in runtime_prototypes() if "_" not in each.name)]
        known += [each.name for each in graph_prototypes()]
        if fault.function.lower() not in map(str.lower, known):
            known += [
                each + phase for each in operator_names(root) for phase in ("", "GetWorkspaceSize")
            ]
        if fault.function.lower() not in map(str.lower, known):
            raise SettingError(
                f"cannot fail {fault.function}, since the emulator has no such function\n"
                f"  fix: {suggestion(fault.function, known)}`aclnn-emu ops` lists the operators"
            )
