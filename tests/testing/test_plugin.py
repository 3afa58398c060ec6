"""The pytest plugin, in pytest runs of their own."""

import importlib
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.programs import REPOSITORY, cli, execute

from aclnn_emu._base.settings import ALL_SETTINGS

PASSING = "run[310P] run[a2] option shared_library tolerated expected_in_process"
FAILING = {
    "leak": ("failure", "warning[memory.leak]"),
    "absent": ("failure", "expected a finding under stream.race"),
    "unfired": ("failure", "aclInit@1 never fired"),
    "crash": ("failure", "ended by signal 6"),
    "timeout": ("failure", "still running after 0.2 s"),
    "no_function": ("failure", "undefined symbol: absent"),
    "compile_error": ("failure", "does not compile"),
    "bad_marker": ("error", "sock is no setting"),
    "finding_in_process": ("failure", "warning[memory.uninitialized]"),
    "leak_in_process": ("error", "warning[handle.leak]"),
}


def test_each_case_ends_as_it_should_and_a_failure_reproduces(run_pytest, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "programs", tmp_path / "my 测试")
    outcome = run_pytest("plugin_cases.py", "--aclnn-soc=A3", "--junitxml=out.xml", cwd=folder)
    assert outcome.status == 1
    endings = {
        case.get("name").removeprefix("test_"): [(each.tag, each.text) for each in case]
        for case in ElementTree.parse(folder / "out.xml").iter("testcase")
    }
    assert [name for name in endings if not endings[name]] == PASSING.split(), outcome.stdout
    for name, (kind, phrase) in FAILING.items():
        ((tag, text),) = endings[name]
        assert tag == kind and phrase in text, name

    line = endings["leak"][0][1].partition("reproduce: ")[2]
    assert "--soc=A3 --schedule=late" in line
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    repeated = execute(["sh", "-c", line], cwd=folder, env={"PATH": path})
    assert repeated.status == 70
    assert "warning[memory.leak]" in repeated.stderr


def test_a_run_that_does_not_use_it_loads_nothing_heavy(run_pytest, tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_modules(request):\n"
        "    assert not {'numpy', 'aclnn_emu._toolkit'} & set(sys.modules)\n"
        f"    for name in {[setting.name for setting in ALL_SETTINGS]}:\n"
        "        assert request.config.getoption('aclnn_' + name) is None\n"
    )
    outcome = run_pytest(cwd=tmp_path)
    assert outcome.status == 0, outcome.stdout


def test_a_bad_option_stops_the_run(run_pytest, tmp_path):
    outcome = run_pytest("--aclnn-schedule=soon", cwd=tmp_path)
    assert outcome.status == 4
    assert "accepted: eager, late" in outcome.stderr


def test_the_entry_point_names_the_plugin():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    (module,) = project["entry-points"]["pytest11"].values()
    assert hasattr(importlib.import_module(module), "aclnn_machine")


@pytest.mark.parametrize("workers", [[], ["-p", "xdist.plugin", "-n", "1"]])
def test_under_the_launcher_a_finding_fails_the_test_that_made_it(workers, tmp_path):
    shutil.copy(Path(__file__).parent / "programs" / "launched_cases.py", tmp_path)
    options = ["-p", "aclnn_emu._pytest.plugin", *workers, "--junitxml=out.xml", "--verbose"]
    command = ["run", sys.executable, "--soc", "A2", "-m", "pytest", *options, "launched_cases.py"]
    outcome = cli(*command, cwd=tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert outcome.status == 1, outcome.stderr
    endings = {
        case.get("name"): [(each.tag, "error[memory.invalid-free]" in each.text) for each in case]
        for case in ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    }
    assert endings == {
        "test_clean": [],
        "test_bad_free[1]": [("failure", True)],
        "test_bad_free[2]": [("failure", True)],
        "test_fails_anyway": [("failure", False)],
        "test_teardown": [("error", True)],
        "test_note": [],
    }
    assert "test_clean" in outcome.stdout  # --verbose was pytest's
    failures, _, others = outcome.stdout.partition("other findings of aclnn-emu")
    assert "in test_fails_anyway" in failures
    assert re.search(r"outside the tests\n.*the device id is 98", others)
    assert re.search(r"::test_note\n.*the device id is 99", others)
