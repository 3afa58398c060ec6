"""Every operator refuses what its table says, and the tables reach every refusal."""

import sys

import pytest
from support.error_cases import TABLES, mismatches, read
from support.headers import operator_parameters
from support.programs import REPOSITORY, execute


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.stem)
def test_a_table(table):
    wrong = list(mismatches(read(table)))
    assert not wrong, "\n".join(wrong)


def test_each_operator_has_an_error_case():
    refusing = {case.operator for table in TABLES for case in read(table) if case.status}
    assert sorted(operator_parameters().keys() - refusing) == []


def test_each_raise_of_the_families_is_reached():
    command = [sys.executable, "-m", "support.error_cases"]
    outcome = execute(command, cwd=REPOSITORY / "tests", timeout=600)
    assert outcome.status == 0, outcome.stdout + outcome.stderr
