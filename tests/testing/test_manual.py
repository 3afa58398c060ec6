"""The examples in docs/testing.md and docs/python.md work, and the public names are listed."""

import doctest
import re

from support.programs import REPOSITORY

import aclnn_emu
from aclnn_emu._pyacl import util
from aclnn_emu._pyacl.functions import GENERAL, RUNTIME

PYTHON_PAGE = REPOSITORY / "docs" / "python.md"


def test_the_first_test_passes_until_a_free_is_deleted(run_pytest, tmp_path):
    page = (REPOSITORY / "docs" / "testing.md").read_text()
    program, tests = (re.search(f"(?s)```{kind}\n(.*?)```", page)[1] for kind in ("c", "python"))
    (tmp_path / "test_buffers.py").write_text(tests)
    (tmp_path / "buffers.c").write_text(program)
    assert " 3 passed " in run_pytest(cwd=tmp_path).stdout
    (tmp_path / "buffers.c").write_text(program.replace("aclrtFree(input);", ""))
    assert " 3 failed " in run_pytest(cwd=tmp_path).stdout


def test_the_python_examples():
    results = doctest.testfile(str(PYTHON_PAGE), module_relative=False)
    assert results.attempted and not results.failed


def test_every_public_name_is_listed():
    words = set(re.findall(r"\w+", PYTHON_PAGE.read_text()))
    members = [name for each in aclnn_emu.__all__ for name in vars(getattr(aclnn_emu, each))]
    names = {*aclnn_emu.__all__, *members, *GENERAL, *RUNTIME, *util.__all__}
    assert {name for name in names if not name.startswith("_")} - words == set()
