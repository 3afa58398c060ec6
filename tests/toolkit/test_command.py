"""The command, as people type it."""

import json
import os
import sys

import pytest
from support.programs import cli, execute

ECHO = """#include <stdio.h>
#include "acl/acl.h"
int main(int argc, char **argv) {
    printf("%s", aclrtGetSocName());
    for (int i = 1; i < argc; ++i) printf("|%s", argv[i]);
    return argc - 1;
}
"""


def assert_refused(outcome, status, *words):
    assert outcome.status == status, outcome.stderr
    assert outcome.stderr.count("aclnn-emu: error:") == 1
    assert "Traceback" not in outcome.stderr
    for word in words:
        assert word in outcome.stderr.partition("aclnn-emu: error:")[2]


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "我的 程序" / "echo $HOME.c"
    path.parent.mkdir()
    path.write_text("// 中文注释\n" + ECHO, "utf-8-sig", newline="\r\n")
    return path


def test_arguments_output_and_status_are_the_programs(source):
    outcome = cli("run", "--soc", "ascend910b3", source, "--", "a b", "--soc")
    assert outcome[:3] == (2, "Ascend910B3|a b|--soc", "")


def test_a_flag_beats_its_variable(source):
    variables = {"ACLNN_EMU_SOC": "310p"}
    assert cli("run", source, env=variables).stdout.startswith("Ascend310P")
    assert cli("run", "--soc=950", source, env=variables).stdout.startswith("Ascend950")


def test_a_changed_header_is_rebuilt(tmp_path):
    (tmp_path / "main.c").write_text('#include "code.h"\nint main(void) { return CODE; }\n')
    for code in (3, 4):
        (tmp_path / "code.h").write_text(f"#define CODE {code}\n")
        assert cli("run", "main.c", cwd=tmp_path).status == code


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--soc", "H100"], "950"),
        (["--devices", "17"], "1 to 16"),
        (["--memory", "lots"], "512M"),
        (["--schedule", "random"], "random:SEED"),
        (["--fail-on", "always"], "never"),
        (["--threads", "0"], "1 to 1024"),
        (["--workspace", "big"], "zero"),
        (["--pytorch-random", "2"], "0, 1"),
        (["--checks", "memory.lek"], "memory.leak"),
        (["--report", "/no/such/folder/report"], "/no/such/folder"),
        (["--sco", "950"], "--sco"),
    ],
)
def test_a_bad_setting_names_what_is_accepted(words, named):
    assert_refused(cli("run", *words, "true"), 2, named)


def test_a_bad_variable_stops_a_program_run_without_the_launcher(source):
    outcome = cli("run", "--", "env", "ACLNN_EMU_DEVICES=99", linked(source))
    assert_refused(outcome, 2, "ACLNN_EMU_DEVICES", "1 to 16")


def linked(source):
    program = source.with_name("program")
    flags = cli("config", "--cflags", "--libs").stdout.split()
    assert execute(["cc", source, "-o", program, *flags]).status == 0
    return program


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("int main() { oops }", "does not compile"),
        ('#include "aclnnop/aclnn_hans_encode.h"', "CANN 9.1.0 has aclnnHansEncode"),
        ('extern "C" int aclnnMine(); int main() { return aclnnMine(); }', "lacks: aclnnMine\n"),
        ("int main() { return aclnnHansEncodeGetWorkspaceSize(); }", "--ops"),
        ("int main() { return aclnnMinNGetWorkspaceSize(); }", "include aclnnop/aclnn_minn.h"),
    ],
)
def test_a_failed_build_names_its_cause(tmp_path, text, named):
    (tmp_path / "bad.cpp").write_text(text)
    assert_refused(cli("run", tmp_path / "bad.cpp"), 125, named, "fix:")


def test_compiler_flags_reach_the_build_and_not_a_program(tmp_path):
    (tmp_path / "my lib").mkdir()
    (tmp_path / "my lib/mine.h").write_text("int seven(void);")
    (tmp_path / "mine.c").write_text("int seven(void) { return 7; }")
    execute(["cc", "-shared", "-fPIC", "mine.c", "-o", "my lib/libmine.so"], cwd=tmp_path)
    (tmp_path / "main.c").write_text("#include <mine.h>\nint main(void) { return seven() + MORE; }")
    words = ["-I", "my lib", "main.c", "-DMORE=2", "-Lmy lib", "-l", "mine"]
    assert cli("run", *words, cwd=tmp_path).status == 9
    assert cli("run", "echo", "-l", "-Dx").stdout == "-l -Dx\n"
    assert_refused(cli("run", "-DX", "echo"), 2, "need source files")


def test_missing_files_and_tools(source, tmp_path):
    assert_refused(cli("run", "absent.cpp"), 125, "absent.cpp")
    assert_refused(cli("run", "./absent"), 125, "absent")
    assert_refused(cli("run", source, env={"CC": "gcc-none"}), 125, "gcc-none", "fix:")
    assert_refused(cli("run", source, env={"PATH": str(tmp_path), "CC": ""}), 125, "install")


def test_a_python_without_libpython(tmp_path):
    (tmp_path / "find_libpython.py").write_text("def find_libpython():\n    return None\n")
    variables = {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert_refused(cli("config", "--root", env=variables), 125, "libpython", "fix:")
    outcome = cli("doctor", env=variables)
    assert (outcome.status, "FAILED  libpython" in outcome.stdout) == (125, True)


def test_doctor_approves_this_installation():
    outcome = cli("doctor")
    assert (outcome.status, "FAILED" in outcome.stdout) == (0, False)


def test_a_crash_is_named():
    outcome = cli("run", sys.executable, "--", "-c", "import os; os.kill(os.getpid(), 9)")
    assert (outcome.status, "signal 9" in outcome.stderr) == (137, True)


def test_ops_filters_by_pattern():
    listed = json.loads(cli("ops", "--json", "QUANTscatter").stdout)
    assert [each["name"] for each in listed] == [
        "aclnnInplaceQuantScatter",
        "aclnnInplaceQuantScatterV2",
    ]


@pytest.mark.parametrize(
    ("topic", "shown"),
    [
        ("161002", "ACLNN_ERR_PARAM_INVALID"),
        ("acl_error_rt_memory_allocation", "207001"),
        ("Memory.Leak", "Fix:"),
        ("inplaceuniform", "aclnn_uniform.h"),
        ("hansencode", "--ops"),
    ],
)
def test_explain(topic, shown):
    assert shown in cli("explain", topic).stdout


def test_explain_suggests_a_near_name():
    assert_refused(cli("explain", "stream.rase"), 2, "did you mean stream.race")


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    script = f'exec "$@" >&{writer}'
    os.set_inheritable(writer, True)
    status = os.spawnlp(
        os.P_WAIT, "bash", "bash", "-c", script, "-", sys.executable, "-m", "aclnn_emu", "ops"
    )
    os.close(writer)
    assert status == 0
