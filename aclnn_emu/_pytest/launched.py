"""Under `aclnn-emu run pytest`, fails the test in which a finding is made, and shows it there."""

from collections.abc import Generator

import pytest

from aclnn_emu._base.rules import Severity
from aclnn_emu._checks.exit_status import is_failing
from aclnn_emu._checks.records import LISTENERS, Record
from aclnn_emu._checks.rendering import render


class LaunchedRun:
    """pytest's capture would swallow standard error, so the findings travel in its reports.

    Those that fail no test are listed at the end. xdist passes a report's attributes on.
    """

    def __init__(self) -> None:
        self._news: dict[int, tuple[Record, Severity | None]] = {}  # a repeat is the same record
        self._others: dict[str, str] = {}  # each text, with where it first came up
        self._before_test: list[str] = []
        LISTENERS.append(self._on_finding)

    def pytest_unconfigure(self) -> None:
        LISTENERS.remove(self._on_finding)

    def _on_finding(self, record: Record, level: Severity | None) -> None:
        self._news[id(record)] = (record, level)

    def _take(self) -> list[tuple[str, bool]]:
        news, self._news = self._news, {}
        return [
            (render(record), is_failing(record["rule"], record["message"], level))
            for record, level in list(news.values())
        ]

    def pytest_runtest_logstart(self) -> None:
        self._before_test += [text for text, _ in self._take()]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        news = self._take()
        if "aclnn_machine" in getattr(item, "fixturenames", ()):  # that fixture judges them
            news = []
        failing = "".join(text for text, fails in news if fails)
        if failing and report.failed:
            report.sections.append(("aclnn-emu", failing))
        elif failing:
            report.outcome, report.longrepr = "failed", failing
            vars(report).pop("wasxfail", None)
        others = dict.fromkeys(self._before_test, "outside the tests")
        others |= {text: item.nodeid for text, fails in news if not fails}
        self._before_test = []
        if others:
            vars(report)["aclnn_findings"] = others
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for text, where in getattr(report, "aclnn_findings", {}).items():
            self._others.setdefault(text, where)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        late = dict.fromkeys((text for text, _ in self._take()), "outside the tests")
        if others := late | self._others:
            terminalreporter.section("other findings of aclnn-emu")
            for text, where in others.items():
                terminalreporter.write(f"{where}\n{text}")
