import functools
from pathlib import Path

import pytest
from support.programs import STRICT, compile_program, run_program

PROGRAMS = Path(__file__).parent / "programs"


class Source:
    """A test program, whose lines of interest end with a comment `@name`."""

    def __init__(self, name):
        self.path = PROGRAMS / name

    def line(self, mark):
        lines = self.path.read_text("utf-8").splitlines()
        (number,) = (n for n, text in enumerate(lines, 1) if f"@{mark}" in text.split())
        return number

    def place(self, mark):
        return f"{self.path}:{self.line(mark)}"

    def built(self, *flags, **options):
        return compile_program(self.path, flags=[*STRICT, *flags], **options)


@pytest.fixture(scope="session")
def source():
    return functools.cache(Source)


@pytest.fixture(scope="session")
def host_source(source):
    return source("host.c")


@pytest.fixture(scope="session")
def host_program(host_source):
    return host_source.built()


@pytest.fixture
def host(host_program, tmp_path):
    """Runs one scenario of programs/host.c."""
    return functools.partial(run_program, host_program, tmp_path)
