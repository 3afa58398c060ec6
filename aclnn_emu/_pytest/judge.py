"""Sorts a test's findings into those that it expects and those that fail it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn

import pytest

from aclnn_emu._api.results import AclError, Finding
from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._base.rules import RULES, Severity
from aclnn_emu._base.settings import SettingError
from aclnn_emu._checks.exit_status import is_failing
from aclnn_emu._toolkit.functions import suggestion


def fail(*paragraphs: object) -> NoReturn:
    """The traceback would show only our frames, and the findings name the user's."""
    raise pytest.fail.Exception("\n".join(filter(None, map(str, paragraphs))), False) from None


@contextlib.contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except ToolkitError as error:
        fail(f"{error.compiler_output}aclnn-emu: error: {error}")
    except SettingError as error:
        fail(f"aclnn-emu: error: {error}")


class Found(list[Finding]):
    def one(self) -> Finding:
        if len(self) != 1:
            fail(f"expected one finding, but there are {len(self)}", *self)
        return self[0]


class Judge:
    def __init__(self, notes: set[str]) -> None:
        self.notes = notes  # shown once, after all tests: pytest hides a passing test's output
        self._expectations: list[tuple[tuple[str, ...], Found]] = []
        # Hands over what the machine in this process has found since it was last asked.
        self.poll: Callable[[], None] = lambda: None

    def unexpected(self, findings: Iterable[Finding], level: Severity | None) -> list[Finding]:
        failing = []
        for finding in findings:
            claims = [found for rules, found in self._expectations if finding.rule in rules]
            for found in claims:
                found.append(finding)
            if not claims and is_failing(finding.rule, finding.message, level):
                failing.append(finding)
        return failing

    @contextlib.contextmanager
    def expecting(self, rules: tuple[str, ...]) -> Iterator[Found]:
        for rule in rules:
            if rule not in RULES:
                fail(
                    f"no rule is called {rule!r}; {suggestion(rule, RULES)}see `aclnn-emu explain`"
                )
        self.poll()
        found = Found()
        self._expectations.append((rules, found))
        try:
            yield found
        except AclError:  # on its way to a pytest.raises
            self._require(rules, found)
            raise
        else:
            self._require(rules, found)
        finally:
            self._expectations.pop()

    def _require(self, rules: tuple[str, ...], found: Found) -> None:
        self.poll()
        if absent := [rule for rule in rules if all(each.rule != rule for each in found)]:
            fail(f"expected a finding under {' and '.join(absent)}, but there was none")
