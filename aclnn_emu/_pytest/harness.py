"""The `aclnn` fixture: a test's settings, its builds and its expectations."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import pytest

from aclnn_emu._base.faults import fault_of
from aclnn_emu._base.settings import ALL_SETTINGS, Settings, variables_for
from aclnn_emu._pytest.judge import Found, Judge, explaining, fail
from aclnn_emu._pytest.programs import Build, Program
from aclnn_emu._toolkit.root import toolkit_root

StrPath = str | os.PathLike[str]


def _words(given: str | Sequence[StrPath]) -> list[str]:
    return shlex.split(given) if isinstance(given, str) else [os.fspath(each) for each in given]


class Harness:
    def __init__(
        self,
        request: pytest.FixtureRequest,
        options: Mapping[str, object],
        marked: Mapping[str, object],
        notes: set[str],
    ) -> None:
        self._folders = (request.path.parent, request.config.rootpath, Path.cwd())
        self._judge = Judge(notes)
        inherited = {each.name: os.environ.get(each.variable) or None for each in ALL_SETTINGS}
        self._variables = {Settings.fail_on.variable: "warning"}
        with explaining():
            for settings in (inherited, options, marked):
                self._variables |= variables_for(settings)

    def _find(self, path: StrPath) -> Path:
        found = next((each / path for each in self._folders if (each / path).is_file()), None)
        if found is None:
            folders = " or ".join(dict.fromkeys(map(str, self._folders)))
            fail(f"aclnn-emu: error: there is no file {os.fspath(path)!r} in {folders}")
        return Path(os.path.abspath(found))

    def build(
        self,
        source: StrPath,
        *sources: StrPath,
        flags: str | Sequence[StrPath] = (),
        libraries: str | Sequence[StrPath] = (),
        shared: bool = False,
        sanitize: bool = False,
    ) -> Program:
        """Compiles C and C++ files, unless the cache has them."""
        paths = [str(self._find(each)) for each in (source, *sources)]
        recipe = Build(paths, _words(flags), _words(libraries), shared, sanitize)
        with explaining():
            root = toolkit_root(self._variables)
        return Program(recipe.make(root), self._variables, self._judge, recipe)

    def program(self, path: StrPath) -> Program:
        """An executable or a shared library that is built already, or a Python script."""
        return Program(self._find(path), self._variables, self._judge, None)

    def fault(self, function: str, nth: int = 1, status: int | str | None = None) -> str:
        """For the `faults` of a run."""
        return str(fault_of(function, nth, status))

    def expect(self, rule: str, *rules: str) -> AbstractContextManager[Found]:
        """The block must cause a finding under each rule, and these do not fail the test."""
        return self._judge.expecting(tuple(each.lower() for each in (rule, *rules)))
