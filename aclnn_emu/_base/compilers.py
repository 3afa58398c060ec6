"""Finds the C and C++ compilers."""

import os
import shlex
import shutil

from aclnn_emu._base.problems import ToolkitError

_INSTALL = "install one (Debian and Ubuntu: `apt install g++`; macOS: `xcode-select --install`)"
_USUAL = {"CC": ("cc", "gcc", "clang"), "CXX": ("c++", "g++", "clang++")}


def words_of(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise ToolkitError(f"{variable} cannot be split: {error}", "balance its quotes") from None


def usual_compiler(variable: str) -> list[str] | None:
    return next(([path] for name in _USUAL[variable] if (path := shutil.which(name))), None)


def compiler(variable: str) -> list[str]:
    """The command that CC or CXX names, or else the usual one."""
    language = "C" if variable == "CC" else "C++"
    named = os.environ.get(variable, "")
    command = [named] if named and shutil.which(named) else words_of(variable)
    if command and not shutil.which(command[0]):
        problem = f"the {language} compiler {command[0]!r}, which {variable} names, does not exist"
        raise ToolkitError(problem, f"correct or unset {variable}")
    found = command or usual_compiler(variable)
    if not found:
        raise ToolkitError(f"no {language} compiler is on PATH", f"{_INSTALL}, or set {variable}")
    return found
