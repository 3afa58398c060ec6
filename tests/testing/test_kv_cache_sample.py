"""The sample's own tests pass, and the sweep finds the leak that it can plant."""

import re
import shutil

from support.programs import REPOSITORY, STRICT, cli, execute, require_tool

from aclnn_emu._toolkit.root import environment, toolkit_root

SAMPLE = REPOSITORY / "samples" / "kv_cache"


def test_with_pytest_under_xdist(run_pytest):
    outcome = run_pytest("-p", "xdist.plugin", "-n", "2", "test_kv_cache.py", cwd=SAMPLE)
    assert outcome.status == 0, outcome.stdout
    assert "11 passed" in outcome.stdout


def test_with_googletest(tmp_path):
    require_tool(shutil.which("cmake"), "cmake")
    flags = [f"-DCMAKE_{language}_FLAGS={' '.join(STRICT)}" for language in ("C", "CXX")]
    configured = execute(
        ["cmake", "-S", SAMPLE, "-B", tmp_path, *flags], env=environment(toolkit_root())
    )
    require_tool("Could NOT find GTest" not in configured.stderr, "GoogleTest (libgtest-dev)")
    assert configured.status == 0, configured.stderr
    built = execute(["cmake", "--build", tmp_path])
    assert built.status == 0, built.stderr
    tested = execute(["ctest", "--verbose"], cwd=tmp_path)
    assert tested.status == 0, tested.stdout
    assert "[  PASSED  ] 4 tests" in tested.stdout


def test_the_sweep_finds_the_planted_leak_and_nothing_else():
    sources = sorted(SAMPLE.glob("*.c"))
    outcome = cli("run", "--fault-sweep", *sources, env={"CFLAGS": "-DPLANT_LEAK"}, timeout=600)
    assert outcome.status == 70
    (row,) = re.findall(r"(?m)^  \w+@\d+ .*", outcome.stderr)
    assert re.search(
        r"aclrtMalloc@5 .*workspace_pool\.c:\d+ +leaks +handle\.leak .*kv_cache\.c", row
    )
