"""HCCL between processes: its speed beside gloo's, and how soon a mistake is found."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import at_most

HERE = Path(__file__).parent


def _figures(program: str, *arguments: object) -> list[float]:
    command = [sys.executable, HERE / "programs" / program, *map(str, arguments)]
    variables = {"PYTHONPATH": f"{HERE.parent}:{HERE.parent / 'tests'}", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode or not done.stdout:
        sys.exit(done.stderr)
    return list(map(float, done.stdout.split()))


def all_reduce() -> Iterator[bool]:
    (two, gloo_two, _), (eight, gloo_eight, growth) = (_figures("all_reduce.py", n) for n in (2, 8))
    yield at_most("AllReduce of 64 MiB, 2 processes: time over gloo's", two / gloo_two, 2)
    yield at_most("8 processes: time over gloo's", eight / gloo_eight, 2)
    yield at_most("8 processes, which trade 7 times the bytes: time over 2's", eight / two, 7)
    yield at_most("8 processes: memory over their buffers'", growth, 1.25)


def late_findings() -> Iterator[bool]:
    (longest,) = _figures("late_findings.py")
    yield at_most("The longest wait for a finding, of 54 mistakes: over 1 s", longest, 2)


GROUPS = (all_reduce, late_findings)
