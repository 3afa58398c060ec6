"""Finds what a C program needs in order to start this Python."""

import importlib.util
import os
import sys

from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._base.sources import PACKAGE

DEPENDENCIES = ("numpy", "scipy", "ml_dtypes", "_cffi_backend", "elftools", "pycparser", "bs4")


def libpython() -> str:
    from find_libpython import find_libpython

    path: str | None = find_libpython()
    # For an interpreter without a shared library, it may name the executable or an archive.
    if not path or not any(mark in os.path.basename(path) for mark in (".so", ".dylib", "Python")):
        version = "{}.{}".format(*sys.version_info)
        fix = (
            f"install it (Debian and Ubuntu: `apt install libpython{version}`; pyenv: rebuild "
            "with PYTHON_CONFIGURE_OPTS=--enable-shared), or use a Python from conda-forge"
        )
        raise ToolkitError(f"{sys.executable} has no shared library, libpython{version}", fix)
    return path


def import_paths() -> list[str]:
    """The interpreter of a C program searches only these, after the standard library."""
    paths = [str(PACKAGE.parent)]
    for name in (*DEPENDENCIES, "soupsieve", "typing_extensions"):  # bs4 imports these two
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None:
            raise ToolkitError(
                f"the Python module {name} is missing", "reinstall aclnn-emu with pip"
            )
        folder = os.path.dirname(spec.origin)
        paths.append(os.path.dirname(folder) if spec.submodule_search_locations else folder)
    # In this Python's order, since one folder may hold another version of what a second one has.
    searched = [path for path in map(os.path.abspath, sys.path) if path in paths]
    return list(dict.fromkeys(searched + paths))
