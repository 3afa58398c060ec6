"""The list of what a root holds. Cleaners of caches remove its files one by one."""

import os
from pathlib import Path

_LIST = ".contents"


def record_contents(root: Path) -> None:
    """A line for each folder: its path, then the names in it."""
    lines = [
        "\0".join([os.path.relpath(folder, root), *folders, *files])
        for folder, folders, files in os.walk(root)
    ]
    (root / _LIST).write_bytes(os.fsencode("\n".join(lines)))


def missing_from(root: Path) -> list[str]:
    """Every run asks this, so it reads each folder once and looks at no single file."""
    try:
        lines = os.fsdecode((root / _LIST).read_bytes()).split("\n")
    except OSError:
        return [_LIST]
    missing = []
    for folder, *names in (line.split("\0") for line in lines):
        try:
            present = os.listdir(f"{root}/{folder}")
        except OSError:
            present = []
        missing += [os.path.normpath(f"{folder}/{name}") for name in set(names).difference(present)]
    return sorted(missing)
