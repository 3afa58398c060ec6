"""Graph programs in C++: their results, their mistakes and their builds."""

import json
import shutil
from pathlib import Path

import pytest
from support.programs import REPOSITORY, STRICT, cli, compile_program, execute, run_program

from aclnn_emu._graph.forms import FORMS
from aclnn_emu._toolkit.root import toolkit_root
from aclnn_emu._trace.drawing import draw

SCENARIOS = Path(__file__).with_name("programs") / "scenarios.cpp"


@pytest.fixture(scope="module")
def program():
    return compile_program(SCENARIOS, flags=[*STRICT, "-std=c++11", "-Wno-string-plus-int"])


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("renumbered", "4 5 ; "),
        ("indexed", "-4 -5 ; "),
        ("shared", "30 ; 4 ; 5 ; 4 5 ; 5 7 ; "),
        ("chain", "5005 5007 ; "),
        ("folded", "9 19 -11 10 Data FusedMulAdd "),
        ("unfolded", "9 19 1 10 Add Data FusedMulAdd Neg "),
        ("overruled", "9 19 -11 10 Data FusedMulAdd "),
        ("values", "rd 1 3 0 -1 1004"),
    ],
)
def test_results(name, output, program, tmp_path):
    assert run_program(program, tmp_path, name)[:3] == (0, output, "")


@pytest.mark.parametrize(
    ("name", "rule", "message"),
    [
        ("cycle", "call.failed", 'cycle through the nodes "difference" -> "back" -> "difference"'),
        ("unconnected", "call.failed", 'node "half" (Add): its input "x2" is not connected'),
        ("unknown", "emulator.unsupported", 'node "new" (Novelty): the emulator does not'),
        ("few", "call.failed", 'got 1 input tensors for 2 Data nodes; nothing feeds "a"'),
        ("dtype", "call.failed", 'node "a" (Data): it is fed INT32[2], but is described as FLOAT'),
        ("short", "call.failed", 'node "a" (Data): its tensor holds 4 bytes, but FLOAT[2] needs 8'),
        ("shapes", "call.failed", 'node "difference" (Sub): self is FLOAT[2] and other is FLO'),
        ("uninitialized", "call.failed", "GEInitialize has not been called"),
    ],
)
def test_a_mistake_gets_a_message_and_a_finding(name, rule, message, program, tmp_path):
    outcome = run_program(program, tmp_path, name)
    finding = outcome.findings[0]
    assert outcome.stdout.startswith("failed: ")
    assert message in outcome.stdout and message in finding["message"]
    assert finding["rule"] == rule
    assert finding["history"][0]["frames"][0]["file"] == str(SCENARIOS)


def test_the_dump_names_nodes_edges_and_attributes(program, tmp_path):
    run_program(program, tmp_path, "shared")
    dump = (tmp_path / "dump.txt").read_text()
    assert "#2 'difference': Sub\n  input x1 <- #0 'a'\n" in dump
    assert "input x2 <- #4 'halves'.y1" in dump
    assert "attribute value = FLOAT[1], 4 bytes" in dump
    assert "#1 'b \"中文\"\\n': Data, feed 1" in dump


def test_a_run_can_be_made_to_fail_and_can_be_traced(program, tmp_path):
    outcome = cli("run", "--fault", "RunGraph", "--verbose", program, "indexed", cwd=tmp_path)
    assert "failed: " in outcome.stdout and "injected fault" in outcome.stdout
    assert "AddGraph() -> ge::SUCCESS" in outcome.stderr


def test_nodes_are_narrated_and_drawn_with_their_values(program, tmp_path):
    told = run_program(program, tmp_path, "shared", verbose=1, trace=tmp_path / "run.json").stderr
    lines = ["node 'sum' (AddN) runs", "reads x0 = [20]", "reads x1 = [10]", "writes y = [30]"]
    assert "\n        ".join(lines) in told
    page, _ = draw(str(tmp_path / "run.json"))
    assert '"name":"AddN","lane":"graph","node":"sum"' in page and '"after":"[30]"' in page


def test_a_folded_node_runs_once(program, tmp_path):
    told = run_program(program, tmp_path, "folded", verbose=1).stderr
    assert (told.count("node 'folded' (Neg) runs"), told.count("node 'result'")) == (1, 2)


def test_the_vendors_way_of_building(tmp_path):
    root = toolkit_root()
    folders = ["include", "include/graph", "include/ge", "include/external"]
    flags = [f"-I{root / each}" for each in (*folders, "opp/built-in/op_proto/inc")]
    libraries = ["-lgraph", "-lge_runner", "-lgraph_base", "-lge_compiler"]
    command = [shutil.which("c++"), REPOSITORY / "samples/graph.cpp", *flags, f"-L{root}/lib64"]
    assert execute([*command, *libraries, "-o", tmp_path / "pi"]).status == 0
    assert "result is right" in execute([tmp_path / "pi"]).stdout


def test_the_flags_do_not_hide_a_programs_own_types_h(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/types.h").write_text("enum { OWN };")
    (tmp_path / "main.c").write_text('#include "types.h"\nint main(void) { return OWN; }')
    flags = cli("config", "--cflags").stdout.split()
    assert execute(["cc", "-fsyntax-only", "main.c", *flags, "-Iown"], cwd=tmp_path).status == 0


def test_ops_shows_the_graph_forms():
    assert "[graph: StatelessUniform]" in cli("ops", "statelessuniform").stdout
    assert "Attributes: dtype=FLOAT" in cli("explain", "StatelessUniform").stdout
    listed = {each["name"] for each in json.loads(cli("ops", "--json").stdout) if each["graph"]}
    assert listed == {name for form in FORMS.values() for name in form.counterparts}
