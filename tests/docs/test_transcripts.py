"""Each `console` block of the manual is run on a terminal. `...` stands for any text."""

import contextlib
import os
import pty
import re
import subprocess
import sys

import pytest
from support.programs import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
BLOCKS = [
    pytest.param(block, id=f"{page.stem}-{number}")
    for page in PAGES
    if ".zh" not in page.suffixes  # test_chinese.py proves that these have the same blocks
    for number, block in enumerate(re.findall(r"(?s)```console\n(.*?)```", page.read_text()))
]


def on_a_terminal(command, folder):
    variables = {name: text for name, text in os.environ.items() if not name.startswith("ACLNN")}
    variables |= {
        "NO_COLOR": "1",
        "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
    }
    ours, theirs = pty.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, shell=True, cwd=folder, env=variables, **streams):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    return output.decode().replace("\r\n", "\n")


def pattern_of(line):
    if line.strip() == "...":
        return r"(?:.*\n)*?"
    return ".*".join(map(re.escape, line.split("..."))) + r"\n"


@pytest.mark.parametrize("block", BLOCKS)
def test_the_output_is_as_shown(block, tmp_path):
    (tmp_path / "samples").symlink_to(REPOSITORY / "samples")
    for exchange in re.split(r"(?m)^\$ ", block)[1:]:
        command, *shown = exchange.splitlines()
        output = on_a_terminal(command, tmp_path)
        assert re.fullmatch("".join(map(pattern_of, shown)), output), output
