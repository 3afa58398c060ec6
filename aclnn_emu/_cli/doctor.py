"""The doctor command: tries each thing that a run needs, and names the fix."""

import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from aclnn_emu._base.compilers import compiler
from aclnn_emu._base.problems import ToolkitError, broken_installation
from aclnn_emu._base.settings import SettingError, Settings
from aclnn_emu._toolkit.contents import missing_from
from aclnn_emu._toolkit.interpreter import DEPENDENCIES, libpython
from aclnn_emu._toolkit.programs import build
from aclnn_emu._toolkit.root import root_path, toolkit_root
from aclnn_emu._toolkit.torch_builds import has_torch_npu, require_cpu_build

_CANNOT_START = 125
_PROGRAM = """#include "acl/acl.h"
int main() { return aclInit(nullptr) || aclrtSetDevice(0) || aclrtResetDevice(0) || aclFinalize(); }
"""


def _try_packages() -> str:
    """Another package's installation may have replaced or removed one."""
    try:
        for name in (*DEPENDENCIES, "aclnn_emu._ops"):
            importlib.import_module(name)
    except ImportError as error:
        raise broken_installation(error) from None
    return f"NumPy {sys.modules['numpy'].__version__}, SciPy {sys.modules['scipy'].__version__}"


def _try_root() -> str:
    missing = missing_from(root_path()) if root_path().exists() else []
    root = toolkit_root()
    if not missing:
        return str(root)
    more = f" and {len(missing) - 1} more" if missing[1:] else ""
    return f"{root} (laid out again, as it had lost {missing[0]}{more})"


def _try_program() -> str:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "doctor.cpp")
        source.write_text(_PROGRAM)
        program, _ = build(toolkit_root(), [str(source)])
        result = subprocess.run([program], capture_output=True, text=True, errors="replace")
        shutil.rmtree(program.parent)
    if result.returncode:
        problem = f"it ended with status {result.returncode}: {result.stderr.strip()}"
        raise ToolkitError(problem, f"delete {toolkit_root()} and reinstall aclnn-emu with pip")
    return "builds and runs"


def _check(name: str, probe: Callable[[], object]) -> bool:
    try:
        print(f"ok      {name}: {probe()}")
    except (ToolkitError, SettingError) as error:
        print(f"FAILED  {name}: {error}")
        return False
    return True


def doctor(options: Namespace) -> int:
    results = [
        _check("Python", lambda: f"{sys.executable} ({sys.version.split()[0]})"),
        _check("packages", _try_packages),
        _check("libpython", libpython),
        _check("C compiler", lambda: " ".join(compiler("CC"))),
        _check("C++ compiler", lambda: " ".join(compiler("CXX"))),
        _check("settings", lambda: Settings(os.environ).soc.soc),
    ]
    is_well = all(results) and _check("toolkit", _try_root) and _check("a program", _try_program)
    if has_torch_npu():
        is_well &= _check("torch_npu", require_cpu_build)
    if not shutil.which("addr2line"):
        print("note    findings lack file and line without addr2line\n  fix: install binutils")
    return 0 if is_well else _CANNOT_START
