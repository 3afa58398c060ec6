"""Each kernel rule's sample triggers it, at its line, and the sample's twin is silent."""

import re

import pytest
from support.programs import cli, compile_program, run_program

from aclnn_emu._base.rules import KERNEL_UNWRITTEN_OUTPUT, RULES
from aclnn_emu._base.sources import MISTAKES

DIRECT = sorted(path.stem for path in MISTAKES.glob("kernel.*.asc"))
FAULTS = "barrier crash misaligned no-buffer timeout ub-out-of-range"

_MAIN = """
int main(int, char **words)
{
    for (auto sample : {%s}) {
        words[1][0] == 'w' ? sample.first() : sample.second();
    }
}
"""


def test_every_kernel_rule_has_a_sample():
    rules = [rule for rule in RULES if rule.startswith("kernel.")]
    assert sorted([*DIRECT, KERNEL_UNWRITTEN_OUTPUT.id]) == sorted(rules)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """All of them in one, each in a namespace, as one build costs far less than thirty."""
    text = f'#include "{MISTAKES}/kernel_sample.h"\n'
    for kind, macro in (("wrong", ""), ("right", "#define FIXED\n")):
        text += macro + "".join(
            f'namespace {kind}{n} {{\n#include "{MISTAKES / rule}.asc"\n}}\n'
            for n, rule in enumerate(DIRECT)
        )
    pairs = ", ".join(f"std::pair(&wrong{n}::main, &right{n}::main)" for n in range(len(DIRECT)))
    source = tmp_path_factory.mktemp("mistakes") / "all.asc"
    source.write_text(text + _MAIN % pairs)
    return compile_program(source)


@pytest.mark.parametrize(("soc", "schedule"), [("A2", "eager"), ("950", "late")])
def test_each_sample_triggers_its_rule_and_the_program_goes_on(program, tmp_path, soc, schedule):
    outcome = run_program(program, tmp_path, "wrong", kernel_seconds=1, soc=soc, schedule=schedule)
    assert outcome.rules == DIRECT, outcome.stderr
    statuses = [507035 * (rule.removeprefix("kernel.") in FAULTS.split()) for rule in DIRECT]
    assert outcome.stdout == "".join(f"the wait returns {each}\n" for each in statuses)
    for rule, finding in zip(DIRECT, outcome.findings, strict=True):
        ran, launched, *_ = finding["history"]
        path, _, line = finding["location"].rpartition(":")
        before = (MISTAKES / f"{rule}.asc").read_text().splitlines()[: int(line)]
        assert path == f"{MISTAKES / rule}.asc"
        assert re.findall(r"/\* (snippet|end) ", "".join(before)) == ["snippet"]
        assert re.fullmatch(r"block \d of \d", ran["note"])
        assert (launched["role"], launched["api"]) == ("launched", "sample")


def test_the_fixed_samples_are_silent(program, tmp_path):
    outcome = run_program(program, tmp_path, "right")
    assert (outcome.status, outcome.stderr) == (0, "")
    assert outcome.stdout == "the wait returns 0\n" * len(DIRECT)


def test_a_dropped_tail_is_found_at_the_launch_and_flags_reach_the_project(tmp_path):
    project = MISTAKES / KERNEL_UNWRITTEN_OUTPUT.id
    words = ("run", "--ops", project, project / "main.cpp")
    wrong = cli(*words, report=tmp_path / "report")
    assert wrong.rules == [KERNEL_UNWRITTEN_OUTPUT.id]
    assert "bytes 16384..20000" in wrong.findings[0]["message"]
    assert cli(*words, "-DFIXED")[:3] == (0, "", "")
