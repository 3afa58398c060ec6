"""Findings name the program's own files, lines and functions."""

import ctypes
import re
import runpy
import shutil
import sys
import threading

import pytest
from elftools.dwarf.lineprogram import LineProgram
from support.library import Acl
from support.programs import compile_program, execute, require_tool, run_program

from aclnn_emu._checks.line_table import _sequence_before, true_file
from aclnn_emu._checks.places import telling_frame
from aclnn_emu._checks.symbols import plain_name
from aclnn_emu._toolkit.root import toolkit_root


def places(step):
    return [f"{frame['file']}:{frame['line']}" for frame in step["frames"]]


def leak_of(program, folder):
    outcome = run_program(program, folder)
    assert outcome.rules == ["memory.leak"], outcome.stderr
    return outcome.findings[0], outcome.stderr


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("g++", "-O0"), ("g++", "-O2 -gz"), ("g++", "-gdwarf-4 -no-pie"), ("clang++", "-O0")],
)
def test_frames_lead_past_helpers_and_the_standard_library(
    compiler, flags, source, tmp_path, monkeypatch
):
    require_tool(shutil.which(compiler), compiler)
    monkeypatch.setenv("CXX", compiler)
    names = source("names.cpp")
    (step,) = leak_of(names.built(*flags.split()), tmp_path)[0]["history"]
    callers = [names.place(mark) for mark in ("pool", "main", "run", "main")]
    assert places(step) == [source("helpers.h").place("helper"), *callers]
    functions = [frame["function"] for frame in step["frames"]]
    assert functions[0] == "CreateAclTensor"
    assert functions[1].endswith("operator()")
    assert functions[3:] == ["engine::run_operator", "main"]


def test_stacks_that_share_their_helpers_are_told_apart(source, tmp_path):
    records = run_program(source("shared_helper.c").built("-O0"), tmp_path).findings
    assert len({tuple(places(each["history"][0])) for each in records}) == 10
    assert [each["count"] for each in records] == [3] * 10


def test_paths_with_spaces_and_chinese(source, tmp_path):
    folder = tmp_path / "my 项目 (1): a"
    folder.mkdir()
    text = source("plugin.c").path.read_text()
    main = "int main(void) { aclInit(0); aclrtSetDevice(0); return plugin_allocate(); }\n"
    (folder / "主 file.c").write_bytes((text + main).replace("\n", "\r\n").encode("utf-8-sig"))
    program = shutil.copy(compile_program(folder / "主 file.c"), folder / "libc-like name")
    record, text = leak_of(program, folder)
    line = source("plugin.c").line("plugin")
    assert record["location"] == f"{folder}/主 file.c:{line}"
    assert f"aclrtMalloc  主 file.c:{line} in plugin_allocate\n" in text


def test_without_debug_information_the_offset_leads_to_the_line(source, tmp_path):
    whole, stripped = source("names.cpp").built("-O0"), tmp_path / "stripped"
    assert execute(["strip", "-o", stripped, whole]).status == 0
    record, text = leak_of(stripped, tmp_path)
    module, offset = record["location"].rsplit("+", 1)
    assert module == str(stripped)
    assert f"stripped+{offset}" in text
    assert "build with -g" in text
    line = execute(["addr2line", "-e", whole, offset]).stdout.split(":")[1].split()[0]
    assert int(line) == source("helpers.h").line("helper")


def test_a_stripped_library_does_not_lend_a_hidden_function_its_neighbours_name(acl, tmp_path):
    (tmp_path / "hidden.c").write_text(
        '#include "acl/acl.h"\nvoid neighbour(void) {}\nstatic void *block;\n'
        "static int hidden(void) { return aclrtMalloc(&block, 8, 0); }\n"
        "int exported(void) { return hidden(); }\n"
    )
    whole, stripped = compile_program(tmp_path / "hidden.c", shared=True), tmp_path / "hidden.so"
    assert execute(["strip", "-o", stripped, whole]).status == 0
    assert ctypes.CDLL(str(stripped)).exported() == 0
    assert acl.finish() == ["memory.leak"]
    frames = acl.findings[0]["history"][0]["frames"]
    assert [frame.get("function") for frame in frames[:2]] == [None, "exported"]


@pytest.mark.parametrize("tool", [None, "/bin/false", "/no/such/tool"])
def test_without_a_working_addr2line_there_is_module_and_offset(tool, source, monkeypatch):
    acl, plugin = Acl(), source("plugin.c").built(shared=True)
    assert ctypes.CDLL(str(plugin)).plugin_allocate() == 0
    monkeypatch.setattr(shutil, "which", lambda *_, **__: tool)
    assert acl.finish() == ["memory.leak"]
    native, python, *_ = acl.findings[0]["history"][0]["frames"]
    assert native.keys() == {"module", "offset"}
    assert native["module"] == str(plugin)
    assert python["file"] == __file__


def test_a_python_program_gets_its_own_lines_only(source, tmp_path):
    caller, plugin = source("caller.py"), source("plugin.c")
    library = toolkit_root() / "lib64" / "libascendcl.so"
    command = [sys.executable, caller.path, library, plugin.built(shared=True)]
    outcome = execute(command, report=tmp_path / "report")
    assert [places(record["history"][0]) for record in outcome.findings] == [
        [caller.place("thread")],
        [caller.place("ctypes")],
        [caller.place("numpy")],
        [plugin.place("plugin"), caller.place("leak")],
    ], outcome.stderr
    assert places(outcome.findings[1]["history"][1])[0] == caller.place("copy")
    assert (outcome.status, outcome.stdout) == (70, "64\n")
    assert re.findall(r"\d errors, .*", outcome.stderr) == ["3 errors, 1 warning"]


@pytest.mark.parametrize(
    ("demangled", "plain"),
    [
        ("int CreateAclTensor<float>(std::vector<float, A<float> > const&)", "CreateAclTensor"),
        ("ops::run_operator(int)", "ops::run_operator"),
        ("(anonymous namespace)::Pool::take(unsigned long) const &", "Pool::take"),
        ("Buffer::~Buffer()", "Buffer::~Buffer"),
        ("Log& operator<< <int>(Log&, int)", "operator<<"),
        ("Pool<int>::operator[](int)", "Pool::operator[]"),
        ("Pool::operator new(unsigned long)", "Pool::operator new"),
        ("main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()"),
        ("name[abi:cxx11](void (*)(int)) [clone .cold]", "name"),
        ("upload.constprop.0.isra.0", "upload"),
    ],
)
def test_names_are_plain(demangled, plain):
    assert plain_name(demangled) == plain


def test_only_the_beginning_of_one_units_lines_is_decoded(tmp_path, monkeypatch):
    (tmp_path / "helper.h").write_text("static int helper(void) { return 1; }\n")
    for name in ("first", "second", "third"):
        body = "sum += helper();\n" * 3000
        text = f'#include "helper.h"\nint {name}(int sum) {{\n{body}return sum; }}\n'
        (tmp_path / f"{name}.c").write_text(text)
    command = ["gcc", "-gdwarf-5", "-shared", "-fPIC", "first.c", "second.c", "third.c"]
    assert execute(command, cwd=tmp_path).status == 0
    module, named = str(tmp_path / "a.out"), str(tmp_path / "second.c")
    symbols = [line.split() for line in execute(["nm", "-n", module]).stdout.splitlines()]
    at = [words[-1] for words in symbols].index("second")
    helper, second, after = (int(words[0], 16) for words in symbols[at - 1 : at + 2])
    decoded, decode = [], LineProgram.get_entries
    monkeypatch.setattr(
        LineProgram, "get_entries", lambda self: decoded.extend(decode(self)) or decode(self)
    )
    assert true_file(module, named, helper + 1) == str(tmp_path / "helper.h")
    assert [true_file(module, named, offset) for offset in (second, after - 1)] == [named] * 2
    assert 0 < len(decoded) < 1000


@pytest.mark.parametrize("distance", [0x10, 0x1000, 0x100000, 0x10000000])
def test_a_sequence_is_found_however_long_before_the_address_it_begins(distance):
    def sequence(address):  # DW_LNE_set_address, DW_LNS_copy, DW_LNE_end_sequence
        return b"\0\x09\x02" + address.to_bytes(8, "little") + b"\x01\0\x01\x01"

    lines = sequence(0x7000_0000) + sequence(0x2000_0000)
    assert _sequence_before(lines, 0x2000_0000 + distance) == len(lines) // 2


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("leak", "memory.leak"),
        ("own", "memory.leak"),
        ("twice", "memory.invalid-free"),
        ("early", "memory.use-after-free"),
        ("late", "resource.order"),
    ],
)
def test_the_location_is_outside_shared_wrappers(name, rule, level, source, tmp_path):
    wrappers = source("wrappers.cpp")
    (record,) = run_program(wrappers.built(level), tmp_path, name).findings
    assert (record["rule"], record["location"]) == (rule, wrappers.place(name))


@pytest.mark.parametrize(
    ("function", "is_passed_over"),
    [
        ("CreateAclTensor", True),
        ("ggml_cann_create_tensor", True),
        ("Pool::alloc", True),
        ("copy_to_device", True),
        ("DeviceBuffer::DeviceBuffer", True),
        ("gpu::TensorGuard::~TensorGuard", True),
        ("Buffer.__init__", True),
        ("kv_cache_create", False),
        ("create_model", False),
        ("Engine::~Engine", False),
        ("Engine::Engine", False),
        ("run", False),
    ],
)
def test_a_wrapper_is_known_by_its_name(function, is_passed_over):
    frames = [{"function": name, "file": "a.cpp", "line": 1} for name in (function, "main")]
    history = [{"role": "allocated", "api": "aclrtMalloc", "note": "", "frames": frames}]
    assert telling_frame("memory.leak", history) is frames[is_passed_over]


def test_a_frameworks_frames_are_left_out_and_crowd_out_nothing(acl, source, tmp_path):
    package = tmp_path / "site-packages" / "torch"
    package.mkdir(parents=True)
    library = shutil.copy(source("plugin.c").built(shared=True), package / "libtorch.so")
    (package / "deep.py").write_text("def call(f, n):\n    return call(f, n - 1) if n else f()\n")
    call = runpy.run_path(str(package / "deep.py"))["call"]
    assert call(ctypes.CDLL(str(library)).plugin_allocate, 20) == 0
    own_thread = threading.Thread(target=call, args=(ctypes.CDLL(str(library)).plugin_allocate, 0))
    own_thread.start()
    own_thread.join()
    assert acl.finish() == ["call.failed", "memory.leak"]  # that thread has no device
    without_caller, with_caller = (each["history"][0]["frames"] for each in acl.findings)
    assert [frame["file"] for frame in with_caller] == [__file__]
    assert [frame["module"] for frame in without_caller] == [str(library)]


def test_an_installed_package_does_not_hide_the_line_that_called_it(acl, tmp_path, capfd):
    (tmp_path / "site-packages").mkdir()
    model = tmp_path / "site-packages" / "model.py"
    model.write_text("def call(f, n):\n    return call(f, n - 1) if n else f(99)\n")
    runpy.run_path(str(model))["call"](acl.aclrtSetDevice, 20)
    files = [frame["file"] for frame in acl.findings[0]["history"][0]["frames"]]
    assert files == [str(model)] * 8 + [__file__]
    shown = capfd.readouterr().err
    assert (shown.count("model.py:2"), shown.count("test_locations.py:")) == (4, 1)
