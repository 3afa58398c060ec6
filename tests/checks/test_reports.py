"""What is written where, and the settings that select it."""

import json
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.library import Acl
from support.programs import COMMAND, cli, execute

from aclnn_emu._base.settings import SettingError
from aclnn_emu._checks.rendering import render
from aclnn_emu._checks.suppressions import load_suppressions

STORED = Path(__file__).parent / "stored"
BAD_FREE = "memory.invalid-free"


def stored_records():
    return list(map(json.loads, (STORED / "report-1.jsonl").read_text().splitlines()))


def test_repeats_collapse_into_a_count(host):
    outcome = host("repeat")
    assert [(each["rule"], each["count"]) for each in outcome.findings] == [(BAD_FREE, 100)]
    assert outcome.stderr.count("error[") == 1
    assert outcome.stderr.endswith(f"1 error, 0 warnings; repeats not shown: 99 of {BAD_FREE}\n")


def test_two_lines_are_two_findings(acl):
    acl.aclrtFree(64)
    acl.aclrtFree(64)
    assert acl.rules == [BAD_FREE] * 2


@pytest.mark.parametrize(
    ("scenario", "status"),
    [("crash", -signal.SIGSEGV), ("killed", -signal.SIGKILL), ("failing", 3)],
)
def test_the_report_is_whole_however_the_program_ends(scenario, status, host):
    outcome = host(scenario)
    assert (outcome.status, outcome.findings[0]["count"]) == (status, 100)


def test_processes_share_a_report(host_program, tmp_path):
    report = tmp_path / "shared report.jsonl"
    variables = os.environ | {"ACLNN_EMU_REPORT": str(report)}
    command = [host_program, "repeat"]
    runs = [subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL) for _ in range(4)]
    assert [run.wait() for run in runs] == [70] * 4
    records = map(json.loads, report.read_text().splitlines())
    assert sorted((each["pid"], each["count"]) for each in records) == sorted(
        (run.pid, 100) for run in runs
    )


def test_a_report_that_cannot_be_written_stops_the_run(host_source, tmp_path):
    outcome = cli("run", "--report", tmp_path / "absent" / "report", host_source.path)
    assert outcome.status == 2
    assert "cannot write the report" in outcome.stderr


@pytest.mark.parametrize(
    ("variables", "is_coloured"),
    [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_colour_on_a_terminal(variables, is_coloured, acl, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in ({"TERM": "xterm"} | variables).items():
        monkeypatch.setenv(name, value)
    screen, terminal = pty.openpty()
    original = os.dup(2)
    os.dup2(terminal, 2)
    try:
        acl.aclrtFree(64)
    finally:
        os.dup2(original, 2)
    text = os.read(screen, 4096)
    for descriptor in (screen, terminal, original):
        os.close(descriptor)
    assert BAD_FREE.encode() in text
    assert (b"\x1b[" in text) == is_coloured


def test_names_cannot_steer_the_terminal():
    record = stored_records()[0]
    record["history"][0]["frames"][0]["file"] = "a\x1b[2J\nb.c"
    assert r"a\x1b[2J\nb.c" in render(record)


def test_a_library_without_lines_does_not_hide_its_caller():
    record = stored_records()[0]
    record["history"][0]["frames"][:0] = [{"module": "libx.so", "offset": n} for n in range(8)]
    assert "libx.so+0x0\n" in render(record)
    assert record["location"] in render(record)


@pytest.mark.parametrize(("count", "shown"), [(2, 2), (8, 1)])
def test_frames_without_lines_give_way_only_when_they_are_many(count, shown):
    record = stored_records()[0]
    step = record["history"][0]
    step["frames"] = [{"module": "libx.so", "offset": n} for n in range(count)] + step["frames"][:1]
    assert render(record).count("libx.so+") == shown


@pytest.mark.parametrize(
    ("scenario", "settings", "status", "rules"),
    [
        ("leak", {"fail_on": "Warning"}, 70, ["memory.leak"]),
        ("leak", {"fail_on": "warning", "checks": "all,-memory.leak"}, 0, []),
        ("repeat", {"fail_on": "never"}, 0, [BAD_FREE]),
        ("repeat", {"checks": "none"}, 0, []),
    ],
)
def test_fail_on_and_checks_decide_the_status(scenario, settings, status, rules, host):
    outcome = host(scenario, **settings)
    assert (outcome.status, outcome.rules, bool(outcome.stderr)) == (status, rules, bool(rules))


def make_mistakes(**settings):
    acl = Acl(**settings)
    assert acl.aclrtFree(64) == 107000  # whatever is reported
    acl.malloc(32)
    return acl.finish()


@pytest.mark.parametrize(
    ("checks", "rules"),
    [("memory.*", [BAD_FREE, "memory.leak"]), ("Memory.Leak", ["memory.leak"]), ("-memory.*", [])],
)
def test_checks_select_reports(checks, rules):
    assert make_mistakes(checks=checks) == rules


@pytest.mark.parametrize(
    ("fields", "matches"),
    [
        ("", True),
        ('function = "make_mistakes"', True),
        ('function = "make_mistakes()"', True),
        ('function = "make_*"', True),
        ('function = "aclrtFree"', True),
        ('function = "mistakes"', False),
        ('file = "test_reports.py"', True),
        ('file = "./checks/test_*.py"', True),
        ('file = "tests/checks/"', True),
        ('file = "reports.py"', False),
        ('file = "test_reports.py"\nfunction = "make_mistakes"', True),
        ('file = "other.c"\nfunction = "make_mistakes"', False),
    ],
)
def test_suppressions_match_by_function_and_file(fields, matches, tmp_path):
    path = tmp_path / "第三方 code.toml"
    text = f'# 中文注释\n[[suppress]]\nrule = "Memory.Invalid-Free"\n{fields}\n'
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert make_mistakes(suppress=path) == [BAD_FREE] * (not matches) + ["memory.leak"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[[suppress]]\nrule = memory.leak", "line 2"),
        (b'[[suppress]]\nrule = "*"\nfunc = "f"', "number 1 has the key 'func'"),
        (b'[[suppress]]\nrule = "memory.leek"', "'memory.leek'; allowed: call.failed"),
        (b'[[suppress]]\nfile = "a.c"', "has no rule"),
        (b'[[suppress]]\nrule = "*"\nfile = ""', "empty file"),
        (b'[[suppress]]\nrule = ["memory.leak"]', "strings"),
        (b'[suppress]\nrule = "*"', "double brackets"),
        (b'[[ignore]]\nrule = "*"', "the key 'ignore'"),
        (b"version = 2", "this release reads 1"),
        ("version = 1".encode("utf-16"), "not UTF-8"),
        (b"a = " + b"[" * 5000, "nested too deeply"),
        (b"#" * (2 << 20), "more than"),
        (None, "No such file"),
    ],
    ids=range(13),
)
def test_a_bad_suppression_file_is_refused_with_its_cause(content, words, tmp_path):
    path = tmp_path / "ignore.toml"
    if content:
        path.write_bytes(content)
    with pytest.raises(SettingError, match=f"ignore.toml: .*{words}"):
        load_suppressions(str(path))


def test_a_bad_suppression_file_stops_a_linked_program(host, tmp_path):
    (tmp_path / "ignore.toml").write_text("[[")
    outcome = host("correct", suppress="ignore.toml")
    assert (outcome.status, outcome.stdout) == (2, "")
    assert outcome.stderr.startswith("aclnn-emu: error: cannot use the suppressions in ")


def shape_of(value):
    """Every key, with the type of its value."""
    if isinstance(value, dict):
        return {(key, inner) for key, each in value.items() for inner in shape_of(each)}
    if isinstance(value, list):
        return set().union(*map(shape_of, value))
    return {type(value)}


def test_reports_keep_every_field_of_version_1(host):
    (record,) = host("early_read").findings
    assert record["version"] == 1
    assert shape_of(stored_records()) <= shape_of(record)


def test_a_stored_report_renders():
    assert "".join(map(render, stored_records())) == (STORED / "report-1.txt").read_text()


def test_stored_suppressions_still_match():
    suppressions = load_suppressions(str(STORED / "suppressions-1.toml"))
    matches = [[each.matches(record) for each in suppressions] for record in stored_records()]
    assert matches == [[True, False, False], [False, True, True]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a" + ".a" * 500_000 + " = 1", "line 1 is nested too deeply; the limit is 8"),
        ("\n['a'" + ' . "a"' * 100_000 + "]", "line 2 is nested too deeply"),
        ('a = """\n"#"""\nb = {c' + ".c" * 100_000 + " = 1}", "line 3 is nested too deeply"),
        ("a = " + "{a = " * 100_000, "nested too deeply"),
        (f'[[suppress]]\nrule = "*"\nfunction = "{"(" * 400_000 + ")" * 400_000}"', "4096"),
        (f'[[suppress]]\nrule = "{"[" * 4000}"', "128 opening brackets"),
    ],
    ids=range(6),
)
def test_a_small_suppression_file_that_would_explode_is_refused(text, words, tmp_path):
    (tmp_path / "s.toml").write_text(text)
    command = ["sh", "-c", 'ulimit -d 1048576; exec "$@"', "sh", *COMMAND]
    outcome = execute([*command, "run", "--suppress", tmp_path / "s.toml", "true"])
    assert outcome.status == 2
    assert "s.toml: " in outcome.stderr
    assert words in outcome.stderr


def test_dots_and_brackets_in_strings_and_comments_are_no_nesting(tmp_path):
    marks = "[{." * 20
    reasons = [f'"\\"{marks}"', f"'{marks}\\'", f'"""\n""{marks}""""', f"'''\n''{marks}''''"]
    path = tmp_path / "s.toml"
    path.write_text("".join(f'[[suppress]] # {marks}\nrule="*"\nreason={r}\n' for r in reasons))
    assert [marks in each.reason for each in load_suppressions(str(path))] == [True] * 4


def test_the_end_of_a_run_says_how_often_each_suppression_matched(host, host_program, tmp_path):
    path = tmp_path / "known.toml"
    rules = ["memory.*", "stream.race", BAD_FREE]
    path.write_text("".join(f'[[suppress]]\nrule = "{rule}"\n' for rule in rules))

    def counts(outcome):
        assert outcome.stderr.count("2 of 3 suppressions in known.toml matched") == 1
        return re.findall(r"(?m)^  \d +(\w+) ", outcome.stderr)

    assert counts(host("repeat", suppress=path)) == ["100", "never", "100"]
    script = ["sh", "-c", '"$0" repeat; "$0" correct; "$0" repeat', host_program]
    assert counts(cli("run", "--suppress", path, *script, cwd=tmp_path)) == ["200", "never", "200"]
    killed = cli("run", "--suppress", path, host_program, "killed", cwd=tmp_path)
    assert counts(killed).count("never") == 1


@pytest.mark.parametrize(("count", "rows"), [(8, 0), (9, 10), (30, 10)])
def test_a_run_with_many_findings_ends_with_a_short_summary(count, rows, tmp_path):
    start = "void *p; aclInit(0); aclrtSetDevice(0); aclrtMalloc(&p, 8, 0);\n"
    frees = "aclrtFree((void *)64);\n" * count
    (tmp_path / "a.c").write_text(f'#include "acl/acl.h"\nint main(void) {{\n{start}{frees}}}\n')
    text = cli("run", "a.c", cwd=tmp_path).stderr
    table = re.findall(r"(?m)^  (?:error|warning) +(\S+) +1 +a\.c:\d+$", text)
    assert table == ([BAD_FREE] * 9 + ["memory.leak"])[:rows]
    assert ("and 21 more" in text) == (count == 30)
    assert text.endswith(f"aclnn-emu: {count} errors, 1 warning\n")
