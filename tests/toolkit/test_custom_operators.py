"""The user's own operators, from --ops."""

import json
import shutil
import sys

import pytest
from support.programs import REPOSITORY, cli, execute

SAMPLE = REPOSITORY / "samples" / "custom_op"
IMPORT = "from aclnn_emu.custom import *\n"
OPERATORS = """# 中文注释
import numpy as np
@op("aclnnPick", Input("family", "float16"), Input("at", "INT64"), Scalar("add", optional=True),
    Output("out", shape="at"), Output("count"))
def pick(table, at, add):
    return table[at] + (add or 0), len(at)
@op("aclnnBump", InOut("x"), InputList("more"), Ints("axes"), Value("how", "char*"))
def bump(x, more, axes, how):
    return x + getattr(np, how)(np.stack(more), axes)
@op("aclnnNeg", Input("x"), Output("out", shape="x"), header="aclnn_neg.h")
def spoil(x):
    x[0] = 1
"""
SCRIPT = """
import ctypes, os, numpy as np, aclnn_emu
print(hasattr(ctypes.CDLL("libcust_opapi.so"), "aclnnPickGetWorkspaceSize"))
folder = os.environ["ASCEND_CUSTOM_OPP_PATH"].split(":")[0] + "/op_api"
print(all(os.path.exists(folder + f) for f in ("/lib/libcust_opapi.so", "/include/aclnn_pick.h")))
def attempt(name, *arguments):
    try:
        m.call(name, *arguments)
    except aclnn_emu.AclError as error:
        print(error.status, m.findings[-1].rule, "ops.py:13" in error.message)
with aclnn_emu.Machine() as m:
    table, out, count = m.tensor([1, 2, 4], "float16"), m.empty(2, "int32"), m.empty(1, "int8")
    attempt("aclnnPick", table, m.tensor([2, 0]), 10, out, count)
    print(out.numpy(), count.numpy())
    attempt("aclnnBump", out, [m.tensor([1, 5]), m.tensor([3, 2])], [0], "max")
    print(out.numpy())
    attempt("aclnnPick", table, m.tensor([3, 0]), None, out, count)
    attempt("aclnnPick", table, m.tensor([0]), None, out, count)
    attempt("aclnnPick", out, m.tensor([0, 0]), None, out, count)
    attempt("aclnnNeg", table, m.empty(3, "float16"))
"""


def test_the_sample_under_the_launcher_and_linked_by_hand(tmp_path):
    folder = shutil.copytree(SAMPLE.parent, tmp_path / "我的 samples") / SAMPLE.name
    outcome = cli("run", "--ops", "my_ops.py", "main.cpp", cwd=folder)
    assert outcome[:3] == (0, "sums = 8 -4.5\nresult is right\n", "")

    flags = cli("config", "--ops", "my_ops.py", "--cflags", "--libs", cwd=folder).stdout.split()
    assert execute(["c++", "main.cpp", *flags, "-lcust_opapi"], cwd=folder).status == 0
    assert execute(["env", "-i", folder / "a.out"])[:3] == outcome[:3]
    listed = cli("ops", "--json", "--ops", "my_ops.py", "clippedrow", cwd=folder).stdout
    assert [each["name"] for each in json.loads(listed)] == ["aclnnClippedRowSum"]


def test_every_kind_of_parameter_and_of_failure(tmp_path):
    (tmp_path / "ops.py").write_text(IMPORT + OPERATORS, "utf-8-sig", newline="\r\n")
    outcome = cli("run", "--ops", "ops.py", sys.executable, "--", "-c", SCRIPT, cwd=tmp_path)
    assert outcome.stdout.splitlines() == [
        "True",
        "True",
        "[14 11] [2]",
        "[17 16]",
        "507035 index.out-of-range False",
        "161002 call.failed False",
        "161002 call.failed False",
        "507000 operator.failed True",
    ], outcome.stderr


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("def broken(:", "SyntaxError"),
        ("import absent", "ops.py:2: ModuleNotFoundError"),
        ("", "declares no operator"),
        ("op('mine', Output('out'))(abs)", "no name for an operator"),
        ("op('aclnnMine', Output('out', 'HALF'))(abs)", "HALF is no dtype"),
        ("op('aclnnMine', Output('out); int x('))(abs)", "cannot name a parameter"),
        ("op('aclnnMine', Output('out', shape='x'))(abs)", "no such tensor"),
        ("op('aclnnMine', Input('x'))(abs)", "needs an Output"),
        ("op('aclnnMine', Output('out'), workspace=-1)(abs)", "no size for a workspace"),
    ],
)
def test_a_bad_file_gets_one_message(tmp_path, text, named):
    (tmp_path / "ops.py").write_text(IMPORT + text)
    outcome = cli("run", "--ops", tmp_path / "ops.py", "true")
    assert (outcome.status, "Traceback" in outcome.stderr) == (2, False)
    assert named in outcome.stderr


NEIGHBOURLY = """
import helper
from parts.names import NAME
@op(NAME, Output("out"))
def body():
    import late
    return helper.value() + late.MORE
"""
CALLS_BOTH = """
import sys, aclnn_emu, helper
with aclnn_emu.Machine() as m:
    for name in sys.argv[1:]:
        try:
            m.call(name, out := m.empty(1, "int32"))
            print(out.numpy()[0])
        except aclnn_emu.AclError as error:
            print(m.findings[-1].message)
print(helper.OWN)
"""


def test_each_file_imports_its_own_neighbours_and_a_changed_one_renews_the_root(tmp_path):
    for name, value in (("First", 1), ("Second", 2)):
        (tmp_path / name / "parts").mkdir(parents=True)
        for file, text in {
            "ops.py": IMPORT + NEIGHBOURLY,
            "helper.py": "import numbers, deeper\ndef value(): return 60 // deeper.VALUE",
            "deeper.py": f"VALUE = {value}",
            "late.py": f"MORE = {value}",
            "parts/names.py": f"NAME = 'aclnn{name}'",
            "numbers.py": "raise SystemExit('the standard library comes first')",
        }.items():
            (tmp_path / name / file).write_text(text)
    (tmp_path / "helper.py").write_text("OWN = 'the program has a helper too'")

    def run(*names):
        command = "--ops", "First/ops.py,Second/ops.py", sys.executable, "--", "-c", CALLS_BOTH
        outcome = cli("run", *command, *names, cwd=tmp_path)
        assert outcome.stdout.endswith("a helper too\n"), outcome.stderr
        return outcome.stdout.splitlines()[:-1]

    assert run("aclnnFirst", "aclnnSecond") == ["61", "32"]
    (tmp_path / "First/parts/names.py").write_text("NAME = 'aclnnThird'")
    (tmp_path / "Second/deeper.py").write_text("VALUE = 0")
    value, message = run("aclnnThird", "aclnnSecond")
    assert value == "61"
    assert "Second/helper.py:2: ZeroDivisionError" in message
