"""With a root laid out, a run loads only what it needs: not the C parser, nor the ELF reader."""

import shutil
import sys

import pytest
from support.programs import COMMAND, REPOSITORY, cli, compile_program, execute

from aclnn_emu._base import headers, prototypes
from aclnn_emu._toolkit.interpreter import import_paths, libpython
from aclnn_emu._toolkit.root import environment, toolkit_root

SAMPLE = REPOSITORY / "samples" / "index_put_mask.c"
READERS = ("pycparser", "elftools")
# Asks the embedded interpreter what it has loaded.
SPY = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include "acl/acl.h"
int main(int count, char **words)
{
    void *block;
    aclInit(NULL), aclrtSetDevice(0), aclrtMalloc(&block, 8, ACL_MEM_MALLOC_HUGE_FIRST);
    for (int i = 0; i < count; ++i) {
        aclrtFree(block);
    }
    aclrtResetDevice(0), aclFinalize();
    void *python = dlopen(LIBPYTHON, RTLD_NOW);
    int held = ((int (*)(void))dlsym(python, "PyGILState_Ensure"))();
    ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(
        "import os, sys; os.write(1, ' '.join(sys.modules).encode())");
    ((void (*)(int))dlsym(python, "PyGILState_Release"))(held);
    return !words;
}
"""


def readers_in(text):
    assert "aclnn_emu" in text
    return [name for name in READERS if name in text]


def test_a_compiled_program_loads_the_elf_reader_only_for_a_finding(tmp_path):
    (tmp_path / "spy.c").write_text(f'#define LIBPYTHON "{libpython()}"\n{SPY}')
    program = compile_program(tmp_path / "spy.c")
    assert readers_in(execute([program]).stdout) == []
    assert readers_in(execute([program, "free twice"]).stdout) == ["elftools"]
    traced = execute([program], env={"ACLNN_EMU_VERBOSE": "1"})
    assert "pycparser" not in readers_in(traced.stdout)


def test_a_compiled_program_runs_no_path_files_and_loads_no_suppressions(tmp_path):
    (tmp_path / "spy.c").write_text(f'#define LIBPYTHON "{libpython()}"\n{SPY}')
    loaded = set(execute([compile_program(tmp_path / "spy.c")]).stdout.split())
    assert "numpy" in loaded
    assert not loaded & {
        "site",
        "numpy.typing",
        "aclnn_emu._checks.numerics",
        "aclnn_emu._nn.ruled_out",
        "aclnn_emu._base.sources",
        "aclnn_emu._checks.suppressions",
    }


def test_a_users_operator_sees_the_installed_packages_in_a_compiled_program(tmp_path):
    folder = REPOSITORY / "samples" / "custom_op"
    shutil.copy(folder / "my_ops.py", tmp_path)
    with open(tmp_path / "my_ops.py", "a") as file:  # only `site` finds a virtual environment
        file.write(f"import sys\nassert sys.prefix == {sys.prefix!r}\nassert quit\n")
    outcome = cli("run", "--ops", tmp_path / "my_ops.py", folder / "main.cpp")
    assert outcome.status == 0, outcome.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        [*COMMAND[1:], "run", "--fault", "RunGraph", "--fail-on", "never", "true"],
        [*COMMAND[1:], "run", SAMPLE],
        [*COMMAND[1:], "explain", "107000"],
        ["-c", "import acl; acl.init(); acl.rt.get_device_count(); acl.finalize()"],
        ["-c", "import aclnn_emu; aclnn_emu.Machine().tensor([1.0]).numpy()"],
    ],
    ids=["fault", "run", "explain", "pyacl", "machine"],
)
def test_python_loads_neither(arguments):
    variables = environment(toolkit_root())
    outcome = execute([sys.executable, "-X", "importtime", *arguments], env=variables)
    assert outcome.status == 0, outcome.stderr[-2000:]
    assert readers_in(outcome.stderr) == []


@pytest.mark.parametrize("name", READERS)
def test_the_embedded_interpreter_finds_a_reader_anywhere(name, tmp_path, monkeypatch):
    (tmp_path / name).mkdir()
    (tmp_path / name / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, name, raising=False)
    assert import_paths()[0] == str(tmp_path)  # ahead of the folder with the other copy


def test_a_root_of_an_earlier_release_lacks_the_parsed_headers_and_still_serves(tmp_path):
    root = toolkit_root()
    stored = prototypes.runtime_prototypes()
    try:
        prototypes.use_root(tmp_path)
        assert prototypes.runtime_prototypes() == stored
    finally:
        prototypes.use_root(root)


def test_declarations_are_read_as_a_compiler_reads_them(tmp_path):
    (tmp_path / "a.h").write_text("""#include <stdint.h>
        typedef enum { FIRST, MINUS = -2, NEXT, SAME = FIRST, WIDE = 0x10U } Result;
        typedef struct { int32_t field; } Record;
        typedef Record *Handle;
        typedef uint16_t Half;
        /* Result commented(void); */
        Result spread(const  char*const*names /* a, b */,
                      Half half, ...);""")
    parsed = headers.read(tmp_path, ["a.h"], [shutil.which("cc")])
    assert parsed["functions"] == [
        {
            "name": "spread",
            "result": "Result",
            "parameters": [("const char *const *", "names"), ("Half", "half")],
            "header": "a.h",
            "is_variadic": True,
        }
    ]
    members = {"FIRST": 0, "MINUS": -2, "NEXT": -1, "SAME": 0, "WIDE": 16}
    assert parsed["enumerations"] == {"Result": members}
    codes = [parsed["types"][name] for name in ("Result", "Record", "Handle", "Half")]
    assert codes == ["i", "record", "P", "H"]
