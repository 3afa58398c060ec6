"""A program that a test runs, each time in a fresh process."""

import os
import shlex
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from aclnn_emu._api.results import Call, Finding, calls_matching, finding_of
from aclnn_emu._base.rules import FAULT_UNFIRED
from aclnn_emu._base.settings import ALL_SETTINGS, Settings, variables_for
from aclnn_emu._pytest.judge import Judge, explaining, fail
from aclnn_emu._toolkit.functions import check_faults
from aclnn_emu._toolkit.programs import build, is_source
from aclnn_emu._toolkit.root import environment, toolkit_root
from aclnn_emu._toolkit.runs import Outcome, append_to_report, run_once, signal_name

_CALLER = "share/aclnn-emu/call_function.c"
_OUR_FAILURES = (2, 125)
_SHOWN_OUTPUT = 20_000


class Build(NamedTuple):
    sources: list[str]
    flags: list[str]
    libraries: list[str]
    shared: bool = False
    sanitize: bool = False

    def make(self, root: Path) -> Path:
        for source in self.sources:
            if not is_source(source):
                fail(f"{source} is no C or C++ source; see `libraries=` and `aclnn.program`")
        with explaining():
            path, said = build(
                root,
                self.sources,
                sanitize=self.sanitize,
                shared=self.shared,
                flags=self.flags,
                libraries=self.libraries,
            )
        print(said, end="", file=sys.stderr)
        return path

    def variables(self) -> dict[str, str]:
        """With which the command builds the same."""
        added = {"CFLAGS": self.flags, "CXXFLAGS": self.flags, "LDFLAGS": self.libraries}
        return {
            name: f"{os.environ.get(name, '')} {shlex.join(words)}".strip()
            for name, words in added.items()
            if words
        }


@dataclass(frozen=True)
class Run:
    exit_code: int
    stdout: str
    stderr: str = field(repr=False)
    findings: list[Finding]
    command: str = field(repr=False)
    _calls: list[Call] = field(repr=False)

    def calls(self, pattern: str = "*") -> list[Call]:
        return calls_matching(self._calls, pattern)


class Program:
    def __init__(
        self, path: Path, variables: Mapping[str, str], judge: Judge, recipe: Build | None
    ) -> None:
        self.path = path
        self._variables = variables
        self._judge = judge
        self._recipe = recipe

    def run(
        self,
        *arguments: object,
        faults: str | Iterable[str] = (),
        timeout: float = 60,
        input: str | bytes = b"",
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        may_crash: bool = False,
        **settings: object,
    ) -> Run:
        """For a shared library, the first argument names the function that stands for main."""
        words, folder, env = list(map(str, arguments)), Path(cwd or ".").absolute(), dict(env or {})
        with explaining(), tempfile.TemporaryFile() as stdin:
            chosen = self._settings(faults, env, settings)
            root = toolkit_root(chosen)
            parsed = Settings(chosen)
            self._judge.notes.add(parsed.soc.note)
            check_faults(root, parsed.fault)
            executable, recipe = self._executable(root, words)
            stdin.write(input.encode() if isinstance(input, str) else input)
            stdin.seek(0)
            variables = environment(root) | env | chosen
            outcome = run_once(executable + words, variables, timeout, stdin, folder)
            append_to_report(parsed.report, outcome.records)
        command = _shell_line(executable, recipe, words, chosen, env, folder if cwd else None)
        print(outcome.stdout[-_SHOWN_OUTPUT:], end="")
        print(f"$ {command}\n{outcome.stderr[-_SHOWN_OUTPUT:]}", end="", file=sys.stderr)
        findings = [finding_of(record) for record in outcome.records]
        if not outcome.calls and FAULT_UNFIRED.id in parsed.checks:  # no emulator ran to say so
            findings += [_never_fired(fault.unfired(0).message) for fault in parsed.fault]
        problems: list[object] = [*self._judge.unexpected(findings, parsed.fail_on)]
        if ending := _bad_ending(outcome, timeout, may_crash):
            problems.insert(0, f"{self.path.name} {ending}")
        if problems:
            fail(*problems, f"reproduce: {command}")
        calls = [Call(each.function, each.status) for each in outcome.calls]
        return Run(outcome.status, outcome.stdout, outcome.stderr, findings, command, calls)

    def _settings(
        self, faults: str | Iterable[str], env: Mapping[str, str], settings: Mapping[str, object]
    ) -> dict[str, str]:
        inherited = variables_for({each.name: env.get(each.variable) for each in ALL_SETTINGS})
        chosen = {**self._variables, **inherited, **variables_for(settings)}
        listed = [
            chosen.get(Settings.fault.variable),
            *([faults] if isinstance(faults, str) else faults),
        ]
        return chosen | variables_for({"fault": [each for each in listed if each] or None})

    def _executable(self, root: Path, words: list[str]) -> tuple[list[str], Build | None]:
        if self.path.suffix.lower() == ".py":
            return [sys.executable, str(self.path)], None
        if ".so" not in self.path.suffixes:
            return [str(self.path)], self._recipe
        if not words:
            fail(f"{self.path.name} is a shared library, so `run` needs the name of a function")
        sanitize = bool(self._recipe and self._recipe.sanitize)
        caller = Build([str(root / _CALLER)], [], [], sanitize=sanitize).make(root)
        return [str(caller), str(self.path)], None


def _never_fired(message: str) -> Finding:
    text = f"aclnn-emu: error[{FAULT_UNFIRED.id}]: {message}"
    return Finding(FAULT_UNFIRED.id, str(FAULT_UNFIRED.severity), message, "", 0, 1, {}, text)


def _bad_ending(outcome: Outcome, timeout: float, may_crash: bool) -> str:
    if outcome.has_timed_out:
        return f"was still running after {timeout:g} s"
    if outcome.status < 0 and not may_crash:
        return f"ended by {signal_name(outcome.status)}"
    if "Sanitizer: " in outcome.stderr and outcome.status and not may_crash:
        return "was stopped by a sanitizer"
    refusal = outcome.stderr.partition("aclnn-emu: error: ")[2]
    return f"did not start: {refusal}" if refusal and outcome.status in _OUR_FAILURES else ""


def _shell_line(
    executable: list[str],
    recipe: Build | None,
    arguments: list[str],
    chosen: Mapping[str, str],
    env: Mapping[str, str],
    folder: Path | None,
) -> str:
    """From the sources where it can be, so that a line from CI works elsewhere."""
    words = ["aclnn-emu", "run"]
    for setting in ALL_SETTINGS:
        text = chosen.get(setting.variable)
        if setting.is_switch:
            words += [setting.flag] * (text == "1")
        elif text:
            words.append(f"{setting.flag}={text}")
    if recipe:
        here = os.path.join(folder or Path.cwd(), "")
        words += ["--sanitize"] * recipe.sanitize
        words += [each.removeprefix(here) for each in recipe.sources]
        env = {**env, **recipe.variables()}
    else:
        words.append(executable[0])
        arguments = executable[1:] + arguments
    prefix = f"cd {shlex.quote(str(folder))} && " if folder else ""
    prefix += "".join(f"{name}={shlex.quote(value)} " for name, value in env.items())
    return prefix + shlex.join(words + ["--"] * bool(arguments) + arguments)
