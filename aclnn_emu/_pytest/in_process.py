"""The `aclnn_machine` fixture: a machine in pytest's own process, and the verdict on it."""

import contextlib
import gc
import os
import shlex
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from aclnn_emu._api import Finding, Machine
from aclnn_emu._base.settings import ALL_SETTINGS, Settings
from aclnn_emu._capi.process import process
from aclnn_emu._pytest.harness import Harness
from aclnn_emu._pytest.judge import explaining, fail


class _Watch:
    """A plugin while its test runs, so that findings fail the test and not only its teardown."""

    def __init__(self, harness: Harness, machine: Machine, request: pytest.FixtureRequest) -> None:
        self._judge = harness._judge
        self._level = Settings(harness._variables).fail_on
        self._machine = machine
        self._seen: Counter[int] = Counter()
        self._failing: list[Finding] = []
        self.has_failed = False
        options = [
            f"--aclnn-{each.flag.removeprefix('--')}={text}"
            for each in ALL_SETTINGS
            if (text := getattr(request.config.option, "aclnn_" + each.name))
        ]
        test = os.path.relpath(request.path, request.config.invocation_params.dir)
        test += "::" + request.node.nodeid.partition("::")[2]
        self._command = shlex.join(["pytest", test, *options])

    def poll(self) -> None:
        findings = self._machine.findings
        counts = Counter(dict(enumerate(finding.count for finding in findings)))
        news = [findings[position] for position in counts - self._seen]
        self._seen = counts
        self._failing += self._judge.unexpected(news, self._level)

    def fail_on_findings(self) -> None:
        self.poll()
        if self._failing:
            fail(*self._failing, f"reproduce: {self._command}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, Any]:
        self.has_failed = True  # a test that stops early leaks, which is no news
        result = yield
        self.fail_on_findings()
        self.has_failed = False
        return result


@contextlib.contextmanager
def watched_machine(harness: Harness, request: pytest.FixtureRequest) -> Iterator[Machine]:
    settings = {each.name: harness._variables.get(each.variable) for each in ALL_SETTINGS}
    with explaining():
        machine = Machine(**settings | {"fail_on": "never"})  # the test fails, not pytest's process
    harness._judge.notes.add(process.machine.product.note)
    watch = _Watch(harness, machine, request)
    harness._judge.poll = watch.poll
    request.config.pluginmanager.register(watch)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(machine.root / "python/site-packages")
            yield machine
    finally:
        request.config.pluginmanager.unregister(watch)
        if machine.count_live():
            gc.collect()  # a Python object may release things when it goes
        machine.close()
    if not watch.has_failed:
        watch.fail_on_findings()
