"""Builds and loaders written for an installed toolkit accept ours."""

import shutil
import sys

import pytest
from support.programs import COMMAND, REPOSITORY, STRICT, cli, execute, require_tool

from aclnn_emu._toolkit.root import environment, toolkit_root

SAMPLES = REPOSITORY / "samples"
RIGHT = "result is right\n"


@pytest.mark.parametrize(
    "sample", sorted([*SAMPLES.glob("*.c"), *SAMPLES.glob("*.cpp")]), ids=lambda path: path.name
)
def test_each_sample_is_right_and_silent(sample, tmp_path):
    strict = {"CFLAGS": " ".join(["-std=c99", *STRICT]), "CXXFLAGS": " ".join(STRICT)}
    soc = "950" if sample.name == "graph.cpp" else "a2"  # StatelessUniform exists nowhere else
    for settings in ([], ["--soc", soc, "--schedule", "late"], ["--workspace", "zero"]):
        outcome = cli("run", *settings, sample, env=strict, cwd=tmp_path)
        assert (outcome.status, outcome.stderr) == (0, "")
        assert outcome.stdout.endswith(RIGHT)


def test_the_cmake_project(tmp_path):
    require_tool(shutil.which("cmake"), "CMake")
    script = (
        'eval "$("${@:2}" env)" && cmake -S "$1" -B . -DCMAKE_SKIP_RPATH=TRUE && '
        "cmake --build . && ctest"
    )
    outcome = execute(["bash", "-ec", script, "-", SAMPLES, *COMMAND], cwd=tmp_path)
    assert outcome.status == 0, outcome.stdout + outcome.stderr
    assert "100% tests passed" in outcome.stdout


def test_a_program_linked_by_hand_runs_with_an_empty_environment(tmp_path):
    root = cli("config", "--root").stdout.strip()
    libraries = [f"-L{root}/lib64", "-lopapi_nn", "-lopapi_math", "-lascendcl", "-lnnopbase"]
    by_hand = [f"-I{root}/include", *libraries, "-lmsprofiler", "-lprofapi"]
    for flags in (by_hand, cli("config", "--cflags", "--libs").stdout.split()):
        assert execute(["cc", SAMPLES / "index_put_mask.c", *flags], cwd=tmp_path).status == 0
        assert execute(["env", "-i", "./a.out"], cwd=tmp_path).stdout.endswith(RIGHT)


def test_set_env_survives_strict_shells_and_keeps_search_paths():
    script = '. "$0" && echo "$ASCEND_HOME_PATH $ASCEND_OPP_PATH $LD_LIBRARY_PATH"'
    root = toolkit_root()
    for name in ("set_env.sh", "bin/setenv.bash"):
        outcome = execute(["sh", "-euc", script, root / name], env={"LD_LIBRARY_PATH": "/mine"})
        assert outcome.stdout == f"{root} {root}/opp {root}/lib64:/mine\n"


def test_libraries_loaded_by_name_share_one_machine():
    script = """
import ctypes
names = "ascendcl acl_rt runtime nnopbase opapi opapi_math opapi_nn aclnn_math acl_op_compiler"
first, *others = [ctypes.CDLL(f"lib{name}.so") for name in names.split()]
print(first.aclInit(None), {each.aclInit(None) for each in others})
print(all(hasattr(each, "aclnnAdd") for each in others), hasattr(first, "aclnnHansEncode"))
version = ctypes.create_string_buffer(128)
print(first.aclsysGetVersionStr(b"runtime", version), version.value.decode())
"""
    outcome = execute([sys.executable, "-c", script], env=environment(toolkit_root()))
    assert outcome[:3] == (0, "0 {100002}\nTrue False\n0 9.1.0\n", "")
