"""Compiles a user's sources against the toolkit, and keeps the result while they do not change."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from aclnn_emu._toolkit.compilers import compiler, words_of
from aclnn_emu._toolkit.problems import ToolkitError
from aclnn_emu._toolkit.root import compile_flags, link_flags

C_SUFFIXES = (".c",)
CXX_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++")
_SANITIZE = ["-fsanitize=address,undefined", "-fno-omit-frame-pointer"]
_KEPT_DAYS = 14


def is_source(path: str) -> bool:
    return path.lower().endswith(C_SUFFIXES + CXX_SUFFIXES)


def _is_c(source: str) -> bool:
    return source.lower().endswith(C_SUFFIXES)


def build(
    root: Path,
    sources: Sequence[str],
    *,
    sanitize: bool = False,
    shared: bool = False,
    flags: Sequence[str] = (),
    libraries: Sequence[str] = (),
) -> tuple[Path, str]:
    """Returns the program or shared library, and what the compiler said."""
    for source in sources:
        if not os.path.isfile(source):
            raise ToolkitError(f"there is no source file {source!r}", "check the path")
    common = ["-g", "-pthread", *_SANITIZE * sanitize, *["-fPIC"] * shared]

    def driver(is_c: bool) -> list[str]:
        variables = ("CC", "CFLAGS") if is_c else ("CXX", "CXXFLAGS")
        return [*compiler(variables[0]), *common, *words_of(variables[1]), *flags]

    compiles = [
        [
            *driver(_is_c(source)),
            *words_of("CPPFLAGS"),
            *compile_flags(root, comes_last=True),
            *("-c", "-x", "c" if _is_c(source) else "c++", os.path.abspath(source)),
        ]
        for source in sources
    ]
    linker = [*driver(all(map(_is_c, sources))), *["-shared"] * shared]
    linked = [*words_of("LDFLAGS"), *libraries, *link_flags(root), "-lm", "-ldl"]
    searched = [os.environ.get(name) for name in ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")]
    key = ascii([os.getcwd(), compiles, linker, linked, searched])
    folder = root.parent / "builds" / hashlib.sha256(key.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    output = folder / (Path(sources[0]).stem + (".so" if shared else ".out"))
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        objects, said = [], ""
        for number, command in enumerate(compiles):
            objects.append(folder / f"{number}.o")
            said += _compile(root, command, objects[-1])
        # Linking is quick, and nothing says which libraries the user's flags bring in.
        has_libraries = bool(words_of("LDFLAGS") or libraries)
        built_at = output.stat().st_mtime_ns if output.exists() else 0
        if has_libraries or any(each.stat().st_mtime_ns > built_at for each in objects):
            fresh = folder / "linked"
            said += _run(root, [*linker, *map(str, objects), "-o", str(fresh), *linked])
            fresh.replace(output)
            _prune(folder.parent)
    return output, said


def _compile(root: Path, command: list[str], target: Path) -> str:
    listing, stamp = target.with_suffix(".d"), target.with_suffix(".stamp")
    if target.exists() and stamp.exists() and stamp.read_text() == _digest(command, listing):
        return ""
    stamp.unlink(missing_ok=True)
    said = _run(root, [*command, "-MMD", "-MT", "x", "-MF", str(listing), "-o", str(target)])
    stamp.write_text(_digest(command, listing))
    return said


def _digest(command: list[str], listing: Path) -> str:
    """Of the compiler, and of the content of the source and each header that it included."""
    digest = hashlib.sha256(str(os.stat(shutil.which(command[0]) or "").st_mtime_ns).encode())
    try:
        rule = os.fsdecode(listing.read_bytes()).replace("\\\n", " ").partition(":")[2]
        for word in re.findall(r"(?:\\.|[^\s\\])+", rule):
            digest.update(Path(re.sub(r"\\([ #:])|\$(\$)", r"\1\2", word)).read_bytes())
    except OSError:
        return str(time.time_ns())  # unknown inputs never match
    return digest.hexdigest()


def _run(root: Path, command: list[str]) -> str:
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=os.environ | {"LC_MESSAGES": "C", "LANGUAGE": "C"},
    )
    if result.returncode:
        from aclnn_emu._toolkit.build_errors import explain_failure

        raise explain_failure(root, result.stdout)
    return result.stdout


def _prune(builds: Path) -> None:
    oldest = time.time() - _KEPT_DAYS * 86400
    for lock in builds.glob("*/lock"):
        if lock.stat().st_mtime < oldest:
            shutil.rmtree(lock.parent, ignore_errors=True)
