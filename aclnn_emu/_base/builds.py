"""Runs the compiler, and keeps what it makes for as long as the sources do not change."""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

_KEPT_DAYS = 14
_SEARCHED = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


class BuildFailed(Exception):
    """Its text is all that the compiler or the linker said."""


@contextlib.contextmanager
def build_folder(cache: Path, *key: object) -> Iterator[Path]:
    """The folder of the build that `key` describes. No other process uses it meanwhile."""
    text = ascii([key, [os.environ.get(name) for name in _SEARCHED]])
    folder = cache / "builds" / hashlib.sha256(text.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def compile_if_changed(command: list[str], target: Path) -> str:
    """Returns what the compiler said. A process that is using the old target keeps it."""
    listing, stamp = target.with_suffix(".d"), target.with_suffix(".stamp")
    if target.exists() and stamp.exists() and stamp.read_text() == _digest(command, listing):
        return ""
    stamp.unlink(missing_ok=True)
    target.unlink(missing_ok=True)
    said = run_tool([*command, "-MMD", "-MT", "x", "-MF", str(listing), "-o", str(target)])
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


def is_older(target: Path, inputs: list[Path]) -> bool:
    built_at = target.stat().st_mtime_ns if target.exists() else 0
    return any(each.stat().st_mtime_ns > built_at for each in inputs)


def run_tool(command: list[str]) -> str:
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
        raise BuildFailed(result.stdout)
    return result.stdout


def prune_builds(cache: Path) -> None:
    oldest = time.time() - _KEPT_DAYS * 86400
    for lock in cache.glob("builds/*/lock"):
        if lock.stat().st_mtime < oldest:
            shutil.rmtree(lock.parent, ignore_errors=True)
