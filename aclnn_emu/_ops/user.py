"""The operators that --ops names."""

import functools
import os
import site
import sys
from collections.abc import Iterable

from aclnn_emu._nn.operators import Operator


@functools.cache
def _find_installed_packages() -> None:
    """The interpreter of a C program starts without them, and a user's file may import any."""
    if sys.flags.isolated and sys.flags.no_site:
        site.main()


def _load(path: str) -> tuple[dict[str, Operator], Iterable[str]]:
    _find_installed_packages()
    if os.path.isdir(path) or path.lower().endswith(".json"):
        from aclnn_emu._ascendc.loading import load

        return load(path)
    from aclnn_emu._nn.user_operators import load_file

    file, operators = load_file(path)
    return operators, file.sources


def user_operators(paths: Iterable[str]) -> dict[str, Operator]:
    """A later path's operator replaces an earlier one's."""
    return {name: each for path in paths for name, each in _load(path)[0].items()}


def user_sources(paths: Iterable[str]) -> list[str]:
    """The paths, and the neighbours that Python files import."""
    return sorted({source for path in paths for source in _load(path)[1]})
