"""What every pytest run loads: the options, the marker and the fixtures. The rest waits for use."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from aclnn_emu._base.settings import ALL_SETTINGS, VERDICT_VARIABLE, SettingError

if TYPE_CHECKING:
    from aclnn_emu._api import Machine
    from aclnn_emu._pytest.harness import Harness

_NOTES = pytest.StashKey[set[str]]()


def _option(flag: str) -> str:
    return flag.replace("--", "--aclnn-", 1)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aclnn-emu")
    for setting in ALL_SETTINGS:
        about = setting.about.replace("%", "%%")
        if setting.name == "fail_on":
            about = "the severity at which an unexpected finding fails a test; default warning"
        if setting.is_switch:
            group.addoption(_option(setting.flag), action="store_const", const="1", help=about)
        else:
            group.addoption(_option(setting.flag), metavar=setting.metavar, help=about)


def pytest_configure(config: pytest.Config) -> None:
    if os.environ.get(VERDICT_VARIABLE):  # only `aclnn-emu run` sets it
        from aclnn_emu._pytest.launched import LaunchedRun

        config.pluginmanager.register(LaunchedRun())
    config.stash[_NOTES] = set()
    config.addinivalue_line(
        "markers",
        "aclnn(**settings): emulator settings for a test; a list runs it once for each value",
    )
    for setting in ALL_SETTINGS:
        name = "aclnn_" + setting.name
        if (text := getattr(config.option, name, None)) is not None:
            try:
                setattr(config.option, name, setting.checked(text, _option(setting.flag)))
            except SettingError as error:
                raise pytest.UsageError(str(error)) from None


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    for note in sorted(filter(None, terminalreporter.config.stash[_NOTES])):
        terminalreporter.write_line(note.rstrip())


def _marked(node: pytest.Item) -> dict[str, object]:
    """The closest marker wins."""
    markers = reversed(list(node.iter_markers("aclnn")))
    return {name: value for marker in markers for name, value in marker.kwargs.items()}


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "aclnn" not in metafunc.fixturenames:
        return
    marked = _marked(metafunc.definition)
    axes = {name: each for name, each in marked.items() if isinstance(each, list | tuple | range)}
    if axes:
        cases = [
            pytest.param(dict(zip(axes, values, strict=True)), id="-".join(map(str, values)))
            for values in itertools.product(*axes.values())
        ]
        metafunc.parametrize("aclnn", cases, indirect=True)


@pytest.fixture
def aclnn(request: pytest.FixtureRequest) -> Harness:
    """Builds and runs programs under the emulator. An unexpected finding fails the test."""
    from aclnn_emu._pytest.harness import Harness

    if any(marker.args for marker in request.node.iter_markers("aclnn")):
        pytest.fail('the marker takes settings by name, as in aclnn(soc="A2")', pytrace=False)
    options = {
        each.name: getattr(request.config.option, "aclnn_" + each.name) for each in ALL_SETTINGS
    }
    marked = _marked(request.node) | getattr(request, "param", {})
    return Harness(request, options, marked, request.config.stash[_NOTES])


@pytest.fixture
def aclnn_machine(aclnn: Harness, request: pytest.FixtureRequest) -> Iterator[Machine]:
    """A fresh emulated machine in this process. An unexpected finding fails the test."""
    from aclnn_emu._pytest.in_process import watched_machine

    with watched_machine(aclnn, request) as machine:
        yield machine
