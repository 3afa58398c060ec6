"""Each sample triggers exactly its rule, and its twin is silent."""

import re
import runpy

import pytest
from support.library import variables_for
from support.programs import REPOSITORY, STRICT, cli, execute, run_program

from aclnn_emu._base.rules import FAULT_UNFIRED, INTERNAL, RULES, Severity
from aclnn_emu._base.sources import MISTAKES
from aclnn_emu._toolkit import mistakes
from aclnn_emu._toolkit.programs import build
from aclnn_emu._toolkit.root import toolkit_root

# No program can bring about a fault of the emulator on purpose.
SAMPLED = [rule for rule in RULES if rule != INTERNAL.id]
ORDERING = ["stream.missing-sync", "stream.race", "stream.deadlock", "memory.use-after-free"]
IN_C = [rule for rule in SAMPLED if not rule.startswith("kernel.")]  # tests/ascendc runs the rest
CASES = [(rule, "eager") for rule in IN_C]
CASES += [(rule, schedule) for rule in ORDERING for schedule in ("late", "random:7")]


def run_sample(rule, folder, *flags, **settings):
    words = mistakes.settings(rule)
    words += ["1"] * (len(words) % 2)  # a switch
    names = [flag.removeprefix("--").replace("-", "_") for flag in words[::2]]
    settings |= dict(zip(names, words[1::2], strict=True))
    if "ops" in settings:
        settings["ops"] = REPOSITORY / settings["ops"]
    root = toolkit_root(variables_for(settings))
    program, *_ = build(root, [str(MISTAKES / f"{rule}.c")], flags=[*STRICT, "-std=c99", *flags])
    return run_program(program, folder, **settings)


def snippet_lines(rule):
    source = (MISTAKES / f"{rule}.c").read_text()
    start, end = (source[: source.index(mark)].count("\n") for mark in ("* snippet *", "* end *"))
    return range(start + 2, end + 1)


@pytest.mark.parametrize(("rule", "schedule"), CASES)
def test_sample_triggers_its_rule_within_its_snippet(rule, schedule, tmp_path):
    outcome = run_sample(rule, tmp_path, schedule=schedule)
    severity = RULES[rule].severity
    assert outcome.rules == [rule], outcome.stderr
    assert outcome.status == (70 if severity is Severity.ERROR else 0), outcome.stderr
    assert outcome.stderr.startswith(f"aclnn-emu: {severity}[{rule}]: ")
    if rule != FAULT_UNFIRED.id:  # a call that is never made has no place
        outermost = outcome.findings[0]["history"][0]["frames"][-1]
        assert (outermost["file"], outermost["function"]) == (str(MISTAKES / f"{rule}.c"), "main")
        assert outermost["line"] in snippet_lines(rule)


@pytest.mark.parametrize(("rule", "schedule"), CASES)
def test_fixed_twin_is_silent(rule, schedule, tmp_path):
    outcome = run_sample(rule, tmp_path, "-DFIXED", schedule=schedule)
    if rule == FAULT_UNFIRED.id:  # a fault that fires says so, in a note
        assert (outcome.status, outcome.rules) == (0, ["call.failed"])
    else:
        assert (outcome.status, outcome.stderr, outcome.findings) == (0, "", [])


def test_every_sample_belongs_to_a_rule_and_yields_two_snippets():
    assert sorted(path.stem for path in MISTAKES.glob("*.c")) == sorted(IN_C)
    for rule in SAMPLED:
        wrong, right = mistakes.snippets(rule)
        assert wrong != right
        assert not re.search(r"(?m)^#|FIXED", wrong + right)
    assert mistakes.snippets(INTERNAL.id) == []


def test_explain_shows_the_wrong_snippet_and_then_the_right_one():
    _, wrong, right = re.split("Wrong:|Right:", cli("explain", "stream.race").stdout)
    assert "other_stream" in wrong
    assert "aclrtStreamWaitEvent" not in wrong
    assert "aclrtStreamWaitEvent" in right


def test_the_page_of_rules_has_every_rule_with_its_snippets():
    page = runpy.run_path(str(REPOSITORY / "docs" / "pages" / "rules.py"))["page"]()
    assert re.findall(r"(?m)^## (.*)", page) == sorted(RULES)
    assert all(snippet in page for rule in SAMPLED for snippet in mistakes.snippets(rule))


@pytest.mark.parametrize("rule", ["memory.misaligned", "index.out-of-range"])
def test_a_sample_is_also_valid_as_the_cpp_that_a_card_needs(rule, tmp_path):
    words = ["c++", "-x", "c++", "-std=c++11", "-fsyntax-only", f"-I{toolkit_root()}/include"]
    outcome = execute([*words, MISTAKES / f"{rule}.c"], cwd=tmp_path)
    assert (outcome.status, outcome.stderr) == (0, "")
