"""The files of tests/snapshots, which hold one `key = value` a line.

`python -m support.snapshots [abi] [dtypes]`, from tests/, adds the entries that are new. It changes
no line that is there: to accept a change, delete the old line first.
"""

import sys

from support import abi, accepted_dtypes
from support.library import Acl
from support.programs import REPOSITORY

FOLDER = REPOSITORY / "tests" / "snapshots"
SOURCES = {"abi": abi.entries, "dtypes": accepted_dtypes.entries}


def stored(name):
    """As pairs, since a merge can leave a key twice."""
    lines = (FOLDER / f"{name}.txt").read_text().splitlines()
    return [tuple(line.split(" = ", 1)) for line in lines if not line.startswith("#")]


def changes(pairs, found):
    return [
        f"{key}\n  was: {value}\n  now: {found.get(key, '(gone)')}"
        for key, value in pairs
        if found.get(key) != value
    ]


def add_new(name):
    path, pairs, found = FOLDER / f"{name}.txt", stored(name), SOURCES[name]()
    comments = [line for line in path.read_text().splitlines() if line.startswith("#")]
    new = {(key, found[key]) for key in found.keys() - dict(pairs).keys()}
    lines = [f"{key} = {value}" for key, value in sorted({*pairs, *new})]
    path.write_text("\n".join(comments + lines) + "\n")
    print(f"{path.name}: {len(new)} added")
    return changes(pairs, found)


if __name__ == "__main__":
    left = [change for name in sys.argv[1:] or SOURCES for change in add_new(name)]
    Acl(start=False)
    sys.exit("These differ, and stay as they were:\n" + "\n".join(left) if left else 0)
