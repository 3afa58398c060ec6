"""The operators that CANN has, whether or not the emulator does."""

import functools
from pathlib import Path
from typing import NamedTuple

LIST = Path(__file__).with_suffix(".txt")
STAND_IN = "write a stand-in in NumPy and name it with --ops; see docs/custom-operators.md"


class CannOperator(NamedTuple):
    name: str
    package: str  # math, nn, cv or transformer
    header: str


@functools.cache
def cann_operators() -> dict[str, CannOperator]:
    rows = [line.split() for line in LIST.read_text().splitlines() if not line.startswith("#")]
    return {row[0]: CannOperator(*row) for row in rows}
