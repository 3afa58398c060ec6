"""The view command, and its page in headless Chromium."""

import functools
import json
import re
import shutil
from pathlib import Path

import pytest
from support import browser
from support.programs import REPOSITORY, cli

from aclnn_emu._trace import steps
from aclnn_emu._trace.drawing import draw

STORED = Path(__file__).with_name("stored") / "trace-1.json"


@pytest.fixture
def browse(tmp_path):
    return functools.partial(browser.browse, tmp_path)


def test_stepping_shows_source_queues_executors_memory_and_values(traced, browse):
    trace, _ = traced("samples/course/1_two_phases.cpp", schedule="late")
    script = """for (let count = 0; count < 4; count++) {
        seen.push([all(".here")[0].innerText, text("step"), text("state")]);
        press("ArrowRight", true);
    }"""
    planned, queued, waiting, run = browse(trace, script)
    assert "aclnnMulGetWorkspaceSize(x.get()" in planned[0]
    assert "self FLOAT[4] in block #1" in planned[1]
    assert "stream #1 empty EXECUTORS #1 Mul ready" in planned[2]
    assert "stream #1 1 Mul EXECUTORS #1 Mul consumed queued" in queued[2]
    assert "block #4 device 0 512 B workspace" in queued[2]
    assert "aclrtSynchronizeStream" in waiting[0]
    assert "before [0, 0, 0, 0] after [10, 40, 90, 160]" in run[1]
    assert "consumed has run" in run[2]


def test_a_stored_trace_opens_and_its_finding_marks_both_parties(browse):
    script = """click(document.getElementById("findings"));
    seen.push(text("step"), text("source"), all(".party").length, all(".blame").length);
    click(all(".party")[0]);
    seen.push(text("step"));
    const colours = new Set();
    for (const _ of "ab") { press("t"); colours.add(getComputedStyle(document.body).color); }
    seen.push(colours.size);
    press("Home");
    for (let count = 0; count < 60; count++) press("ArrowRight");"""
    finding, source, parties, lines, party, themes = browse(STORED, script)
    assert "stream.race" in finding
    assert "Multiplication cubing" in source and "Multiplication squaring" in source
    assert (parties, lines, themes) == (2, 2, 2)
    assert "A party to stream.race" in party


def test_names_and_source_stay_text(traced, browse, tmp_path):
    markup = "</script><img src=x onerror=seen.push(1)> <!-- $data 中文"
    source = tmp_path / "<b>a b.cpp"
    lines = ['#include "acl/acl.h"', f"int main() {{ aclInit(nullptr); }} // {markup}"]
    source.write_text("\r\n".join(lines), "utf-8-sig")
    script = 'seen.push(text("program"), text("source"), all("img, #source b, h1 *").length);'
    program, shown, elements = browse(traced(source)[0], script)
    assert (program, elements) == ("<b>a b", 0)
    assert markup in shown


def test_ten_thousand_calls_draw_only_what_is_in_view(traced, browse):
    trace, _ = traced("tests/tracing/programs/runs.cpp", "long", 5000, schedule="late")
    script = """press("f");
    seen.push(text("step"), text("state"), all("body *").length, text("position"));"""
    finding, state, elements, position = browse(trace, script)
    assert "stream.missing-sync" in finding
    assert "and 4,994 more" in state
    assert elements < 1000
    assert int(position.split("/")[1]) > 15000


def test_beyond_its_limit_it_says_what_is_left_out_and_keeps_the_findings(monkeypatch):
    monkeypatch.setattr(steps, "MAX_STEPS", 10)
    calls = sum(
        each["ph"] == "B" and each["cat"] == "call" for each in json.loads(STORED.read_text())
    )
    page, (note,) = draw(str(STORED))
    assert f"The last {calls - 10} calls are left out" in note
    assert note in page and '"rule":"stream.race"' in page


def test_the_page_needs_no_other_file():
    assert not re.search(r"https?:|\b(src|href)=|url\(|@import", draw(str(STORED))[0])


def test_a_trace_that_is_cut_short_is_drawn_with_a_note(tmp_path):
    trace = tmp_path / "cut.json"
    trace.write_bytes(STORED.read_bytes()[:20000].replace(b"\n", b"\r\n"))
    outcome = cli("view", trace)
    assert (outcome.status, outcome.stdout) == (0, f"{tmp_path / 'cut.html'}\n")
    assert "cut short" in outcome.stderr


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is no trace of aclnn-emu"),
        (lambda data: bytes(range(256)), "is no trace of aclnn-emu"),
        (lambda data: b"[" * 100_000, "is no trace of aclnn-emu"),
        (lambda data: b'{"traceEvents": []}', "is no trace of aclnn-emu"),
        (lambda data: data.replace(b'"version":1', b'"version":2'), "format version 2"),
        (lambda data: data.replace(b'"ph":"B"', b'"ph":B', 1), "damaged in line"),
        (lambda data: data.replace(b'"site":3', b'"site":[]'), "damaged in line"),
        (lambda data: data.partition(b",\n")[0] + b"\n]\n", "holds no call"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused(damage, message, tmp_path):
    trace = tmp_path / "trace.json"
    trace.write_bytes(damage(STORED.read_bytes()))
    outcome = cli("view", trace)
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [trace])
    assert message in outcome.stderr


def test_the_page_never_replaces_its_trace(tmp_path):
    trace = shutil.copy(STORED, tmp_path / "trace.html")
    assert cli("view", trace).status == 2
    assert trace.read_bytes() == STORED.read_bytes()
    assert "cannot read" in cli("view", REPOSITORY).stderr


def test_the_page_replaces_only_a_page(tmp_path):
    source, page = tmp_path / "prog.c", tmp_path / "page"
    source.write_text("int main() {}")
    page.write_text(draw(str(STORED))[0])
    outcome = cli("view", STORED, "-o", source)
    assert (outcome.status, source.read_text()) == (2, "int main() {}")
    assert "prog.c, which is no page" in outcome.stderr
    assert cli("view", STORED, "-o", page).status == 0
