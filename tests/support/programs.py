"""Runs the command and compiled programs, each in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from aclnn_emu._toolkit.programs import build
from aclnn_emu._toolkit.root import toolkit_root
from support.library import variables_for

REPOSITORY = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "aclnn_emu"]
STRICT = ("-Wall", "-Wextra", "-Werror")


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str
    findings: list

    @property
    def rules(self):
        return [record["rule"] for record in self.findings]


def execute(command, *, env=None, cwd=None, report=None, timeout=120):
    """`env` adds to this process's variables, less the emulator's own."""
    variables = {k: v for k, v in os.environ.items() if "ACLNN_EMU_" not in k} | (env or {})
    if report:
        report.unlink(missing_ok=True)
        variables["ACLNN_EMU_REPORT"] = str(report)
    result = subprocess.run(
        list(map(str, command)),
        env=variables,
        cwd=cwd,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )
    lines = report.read_text().splitlines() if report and report.exists() else []
    return Outcome(result.returncode, result.stdout, result.stderr, list(map(json.loads, lines)))


def cli(*arguments, **options):
    return execute([*COMMAND, *arguments], **options)


def compile_program(*sources, flags=STRICT, **options):
    return build(toolkit_root(), list(map(str, sources)), flags=flags, **options)[0]


def run_program(program, folder, *arguments, **settings):
    """Without the launcher, with a report in the folder."""
    report = folder / "findings.jsonl"
    return execute([program, *arguments], env=variables_for(settings), cwd=folder, report=report)


def require_tool(is_present, name):
    """CI installs every tool, so there a missing one is a failure."""
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
