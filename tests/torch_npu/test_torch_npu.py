"""The real torch_npu, which `make test-torch` installs apart, since torch loads it unasked.

Its import takes seconds, so each process serves several tests.
"""

import re
import shutil
import sys
from pathlib import Path

import pytest
from support.programs import REPOSITORY, cli

PROGRAMS = Path(__file__).parent / "programs"
# torch_npu says these on a card too.
ITS_OWN = re.compile("require processing for 32 padding size|NPU out of memory")
# In the order of the run. A bad index stops the device, so it comes last.
MISTAKES = {
    "early_read": ("stream.missing-sync", "synchronize()"),
    "early_refill": ("stream.missing-sync", "synchronize()"),
    "small_refill": ("stream.missing-sync", "synchronize()"),
    "no_wait_stream": ("stream.race", "wait_stream"),
    "no_record_stream": ("stream.race", "record_stream"),
    "fresh_empty": ("memory.uninitialized", "torch.empty"),
    "reused_empty": ("memory.uninitialized", "torch.empty"),
    "in_backward": ("memory.uninitialized", "torch.empty"),
    "single_operator": ("emulator.unsupported", "aclnn operator"),
    "own_leak": ("memory.leak", "free every block"),
    "bad_index": ("index.out-of-range", "in range"),
}


def run(*arguments, queue="", **options):
    env = {"TASK_QUEUE_ENABLE": queue, "OMP_NUM_THREADS": "1"}
    return cli("run", *arguments, env=env, timeout=300, **options)


def places(finding):
    frames = (step["frames"][0] for step in finding["history"] if step["frames"])
    return [(frame.get("function"), frame.get("line")) for frame in frames]


def assert_found(outcome, name):
    lines = enumerate((PROGRAMS / "mistakes.py").read_text().splitlines(), 1)
    marked = {(name, number) for number, line in lines if line.endswith(f"# {name}")}
    (finding,) = [each for each in outcome.findings if places(each)[0][0] == name]
    rule, advice = MISTAKES[name]
    assert (finding["rule"], advice in finding["fix"]) == (rule, True)
    assert marked and marked <= set(places(finding))


@pytest.mark.parametrize(("soc", "queue"), [("A2", ""), ("950", ""), ("A2", "1")])
def test_a_correct_script_is_silent(soc, queue):
    outcome = run("--soc", soc, PROGRAMS / "correct.py", queue=queue)
    said = [line for line in outcome.stderr.splitlines() if not ITS_OWN.search(line)]
    assert (outcome.status, outcome.stdout, said) == (0, "done\n", [])


@pytest.mark.parametrize("soc", ["A2", "950", "310P"])
def test_the_functions_of_serving_stacks_give_the_values_of_the_cpu(soc, tmp_path):
    folder = PROGRAMS / "serving"
    outcome = run("--soc", soc, folder / "main.py", soc, report=tmp_path / "findings.jsonl")
    source = "".join(path.read_text() for path in folder.glob("*.py"))
    cases = re.findall(r'@case\("?(\w*)"?\)\ndef (\w+)', source)
    expected = {name for product, name in cases if (product or "A2") == soc}
    assert (outcome.status, outcome.rules) == (0, []), outcome.stderr
    assert expected and set(outcome.stdout.split()) == expected


def test_each_mistake_is_found_once_with_its_lines(tmp_path):
    report, trace = tmp_path / "findings.jsonl", tmp_path / "trace.json"
    flags = ["--soc", "A2", "--trace", trace]
    outcome = run(*flags, PROGRAMS / "mistakes.py", *MISTAKES, report=report)
    for name in MISTAKES:
        assert_found(outcome, name)
    assert all(each["fix"] in trace.read_text() for each in outcome.findings)
    assert (outcome.status, len(outcome.findings)) == (70, len(MISTAKES))
    assert "Iou needs the single-operator compiler" in outcome.stderr


def test_with_the_task_queue_a_task_has_the_lines_of_its_first_phase(tmp_path):
    names, report = ["no_wait_stream", "in_backward", "bad_index"], tmp_path / "findings.jsonl"
    outcome = run(PROGRAMS / "mistakes.py", *names, queue="1", report=report)
    for name in names:
        assert_found(outcome, name)


def test_a_finding_fails_the_test_that_caused_it(tmp_path):
    shutil.copy(PROGRAMS / "cases.py", tmp_path / "test_cases.py")  # away from our own conftest.py
    outcome = run(sys.executable, "--", "-m", "pytest", "-q", cwd=tmp_path)
    # Where CI is set, pytest's summary has the whole message.
    assert re.search(
        r"(?s)stream\.race.*\nFAILED \S*test_race.*\n1 failed, 1 passed", outcome.stdout
    )
    assert outcome.status == 1


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_two_ranks_give_the_results_of_gloo(soc, tmp_path):
    report, script = tmp_path / "findings.jsonl", PROGRAMS / "distributed.py"
    outcome = run("--soc", soc, "--devices", 2, script, report=report)
    cases = re.findall(r"@case\ndef (\w+)", script.read_text())
    assert (outcome.status, outcome.stdout.split(), outcome.rules) == (0, cases, []), outcome.stderr


def test_the_manuals_mistake_is_caught_as_shown():
    page = (REPOSITORY / "docs" / "pytorch.md").read_text()
    command, *shown = re.search(r"(?s)```text\n\$ aclnn-emu run (.*?)```", page)[1].splitlines()
    outcome = run(*command.split(), cwd=REPOSITORY)
    assert shown == (outcome.stderr + outcome.stdout).splitlines()[: len(shown)]
