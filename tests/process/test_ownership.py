"""The program owns its process: its threads, signals, modes and end."""

import sys
from pathlib import Path

import pytest
from support.programs import STRICT, compile_program, execute, run_program

from aclnn_emu._toolkit.root import toolkit_root

LIBRARY = toolkit_root() / "lib64" / "libascendcl.so"


@pytest.fixture
def run(tmp_path):
    program = compile_program(Path(__file__).with_name("scenarios.cpp"))
    return lambda name, **settings: run_program(program, tmp_path, name, **settings)


def test_eight_threads_run_ten_thousand_operators(run, schedule):
    totals = "".join(f"{1250 * number} " for number in range(8))
    assert run("threads", schedule=schedule)[:3] == (0, totals, "")


def test_exit_with_queued_work(run, schedule):
    outcome = run("exit_with_queued_work", schedule=schedule)
    assert (outcome.status, set(outcome.rules)) == (0, {"memory.leak", "handle.leak"})


def test_exit_while_threads_are_calling(run):
    assert run("exit_while_threads_work", checks="all,-memory.leak,-handle.leak")[:3] == (0, "", "")


def test_a_static_destructor_may_compute_and_clean_up(run):
    assert run("static_destructor")[:3] == (0, "5\n", "")


def test_a_failing_finding_skips_no_destructor(run):
    outcome = run("finding_and_static_destructor")
    assert (outcome.status, outcome.stdout, outcome.rules) == (70, "5\n", ["memory.invalid-free"])


def test_fork_and_exec(run):
    assert run("fork_and_exec")[:3] == (0, "child\n0 3\n", "")


def test_a_forked_child_is_refused_and_does_not_hang(run):
    outcome = run("fork_and_call")
    assert outcome.stdout == "refused 1\n0 3\n"
    assert "forked" in outcome.stderr


def test_foreign_python_variables_do_no_harm(run, tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit(9)")
    variables = {"PYTHONHOME": "/nowhere", "PYTHONPATH": tmp_path, "PYTHONVERBOSE": 1}
    assert run("plain", **variables)[:3] == (0, "3\n", "")


def test_floating_point_modes_neither_reach_us_nor_change(run):
    assert run("float_modes")[:3] == (0, "2e-40 1 inf kept 1\n", "")


def test_errno_signal_handlers_and_locale_stay_the_programs(run):
    assert run("process_state", LC_ALL="C.UTF-8").stdout == "42 1 1 C\n"


def test_the_programs_fault_handler_gets_its_own_faults(run):
    assert run("own_fault_handler")[:3] == (33, "", "")


def test_a_device_dereference_is_reported_and_ends_the_process(run):
    outcome = run("device_dereference")
    assert (outcome.status, outcome.rules) == (70, ["memory.host-access"])


def test_system_calls_work_on_the_rest_of_a_watched_page(run, schedule):
    assert run("system_call_beside_a_queued_copy", schedule=schedule)[:3] == (0, "4 7 ab\n", "")


def build_plain(folder, text, *flags):
    (folder / "plain.c").write_text(text)
    command = ["cc", *STRICT, "plain.c", "-o", "plain", *flags]
    assert execute(command, cwd=folder).status == 0
    return folder / "plain"


def test_dlclose_and_a_second_dlopen(tmp_path):
    text = """#include <dlfcn.h>
    int main(int argc, char **argv) {
        int sum = 0;
        for (int round = 0; round < argc; ++round) {
            void *library = dlopen(argv[1], RTLD_NOW);
            sum += ((int (*)(char *))dlsym(library, "aclInit"))(0);
            dlclose(library);
        }
        return sum != 100002;
    }"""
    assert execute([build_plain(tmp_path, text, "-ldl"), LIBRARY])[:3] == (0, "", "")


def test_a_failing_finding_keeps_coverage_data(tmp_path):
    text = """int aclInit(char *), aclrtFree(void *);
    int main(int argc, char **argv) { aclInit(0); aclrtFree(argv); return argc - 1; }"""
    program = build_plain(tmp_path, text, "--coverage", str(LIBRARY))
    assert execute([program], cwd=tmp_path).status == 70
    assert list(tmp_path.glob("*.gcda"))


def test_a_call_after_the_hosting_python_has_gone(tmp_path):
    text = """#include <stdio.h>
    int aclInit(char *), aclrtSetDevice(int), aclrtResetDevice(int);
    int start(void) { return aclInit(0) || aclrtSetDevice(0); }
    __attribute__((destructor)) static void end(void) { printf("%d\\n", aclrtResetDevice(0)); }"""
    library = build_plain(tmp_path, text, "-shared", "-fPIC", str(LIBRARY))
    script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).start(), flush=True)"
    assert execute([sys.executable, "-c", script, library])[:3] == (0, "0\n0\n", "")


def test_a_hosting_python_that_ends_before_our_thread_has_begun():
    script = """import ctypes, sys
sys.setswitchinterval(100)
acl, block = ctypes.PyDLL(sys.argv[1]), ctypes.c_void_p()  # PyDLL keeps the interpreter lock
acl.aclInit(None), acl.aclrtSetDevice(0), acl.aclrtMalloc(ctypes.byref(block), 8, 0)
acl.aclrtFree(block)"""
    assert execute([sys.executable, "-c", script, LIBRARY])[:3] == (0, "", "")
