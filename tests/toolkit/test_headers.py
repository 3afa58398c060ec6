"""The headers are valid in every promised language, and state the vendor's ABI."""

import json

import pytest
from support.programs import REPOSITORY, STRICT, compile_program, execute, run_program

from aclnn_emu._toolkit.root import compile_flags, toolkit_root

ABI = REPOSITORY.parent / "shared" / "spec" / "abi.json"


def check_syntax(folder, text, standard):
    source = folder / ("all.cpp" if "++" in standard else "all.c")
    source.write_text(text)
    driver = "c++" if "++" in standard else "cc"
    flags = [f"-std={standard}", *STRICT, "-fsyntax-only", *compile_flags(toolkit_root())]
    outcome = execute([driver, *flags, source])
    assert (outcome.status, outcome.stderr[:3000]) == (0, "")


def includes(*folders):
    root = toolkit_root() / "include"
    paths = [path for folder in folders for path in sorted((root / folder).glob("*.h"))]
    return "".join(f'#include "{path.relative_to(root)}"\n' for path in paths)


@pytest.mark.parametrize("standard", ["c99", "c11", "c++11", "c++14", "c++17", "c++20"])
def test_all_headers_compile_together(tmp_path, standard):
    check_syntax(tmp_path, includes(".", "acl", "aclnn", "aclnnop", "hccl", "mstx") * 2, standard)


@pytest.mark.parametrize(
    "header",
    [
        "acl/acl_rt.h",
        "acl/acl_base.h",
        "aclnn/acl_meta.h",
        "aclnnop/level2/aclnn_add.h",
        "mstx/ms_tools_ext_mem.h",
        "acl/acl_prof.h",
        "hccl/hccl.h",
        "acl/acl_dump.h",
    ],
)
def test_a_header_stands_alone(tmp_path, header):
    check_syntax(tmp_path, f'#include "{header}"\n', "c99")


@pytest.mark.parametrize("standard", ["c++11", "c++20"])
def test_the_small_float_classes_compile(tmp_path, standard):
    check_syntax(tmp_path, includes("aclnn/opdev"), standard)


@pytest.mark.parametrize(
    ("package", "operator"),
    [
        ("math", "Add"),
        ("nn", "Relu"),
        ("cv", "GridSampler2D"),
        ("transformer", "FlashAttentionScore"),
    ],
)
def test_a_package_has_a_header_for_all_its_operators(tmp_path, package, operator):
    text = f'#include "aclnnop/aclnn_ops_{package}.h"\nenum {{ SIZE = sizeof &aclnn{operator} }};\n'
    check_syntax(tmp_path, text, "c99")


def field_assertions(record, fields):
    for name, kind, offset, size in fields:
        if name:
            yield f"offsetof({record}, {name}) == {offset}"
            yield f"sizeof((({record} *)0)->{name}) == {size}"
        if isinstance(kind, dict):
            prefix = f"{name}." if name else ""
            (members,) = kind.values()
            yield from field_assertions(record, [[n and prefix + n, *rest] for n, *rest in members])


@pytest.mark.skipif(not ABI.exists(), reason="needs the description of the vendor's ABI")
def test_prototypes_values_and_layouts_are_the_vendors(tmp_path):
    abi = json.loads(ABI.read_text())
    facts = []
    for each in abi["functions"]:
        listed = ", ".join([kind for kind, _ in each["params"]] + ["..."] * ("variadic" in each))
        facts.append(f"std::is_same<decltype({each['name']}), {each['ret']}({listed})>::value")
    for each in abi["enums"]:
        facts.append(f"sizeof({each['name']}) == {each['size']}")
        facts += [f"(long long){name} == {value}" for name, value in each["values"].items()]
    for each in abi["constants"]:
        facts.append(f"{each['name']} == ({each['type']}){each['value']}ULL")
    for each in abi["typedefs"]:
        facts.append(f"std::is_same<{each['name']}, {each['type']}>::value")
    for each in abi["structs"]:
        facts.append(f"sizeof({each['name']}) == {each['size']}")
        facts += field_assertions(each["name"], each["fields"])
    headers = sorted({each["header"] for each in abi["functions"] + abi["constants"]})
    text = "#include <type_traits>\n" + "".join(f'#include "{each}"\n' for each in headers)
    check_syntax(tmp_path, text + "".join(f'static_assert({f}, "");\n' for f in facts), "c++11")


def test_the_overloads_reach_the_functions_that_they_stand_for(tmp_path):
    source = tmp_path / "overloads.cpp"
    source.write_text("""
        #include "acl/acl_rt_api.h"
        int main() {
            float *device, *pinned;
            aclrtStream stream;
            aclrtEvent event;
            uint32_t priority;
            if (aclInit(nullptr) || aclrtSetDevice(0) || aclrtCreateStream(&stream, 5, 0) ||
                aclrtCreateEvent(&event, ACL_EVENT_SYNC) || aclrtMalloc(&device, 4) ||
                aclrtMallocHost(&pinned, 4)) return 1;
            *pinned = 2.5f;
            float back = 0;
            if (aclrtMemcpyAsync(device, 4, pinned, 4, ACL_MEMCPY_HOST_TO_DEVICE, stream) ||
                aclrtRecordEvent(event, stream) || aclrtSynchronizeEvent(event, 9000) ||
                aclrtMemcpy(&back, 4, device, 4, ACL_MEMCPY_DEVICE_TO_HOST) ||
                aclrtSynchronizeDevice(9000) || aclrtStreamGetPriority(stream, &priority)) return 2;
            return back == 2.5f && priority == 5 && aclrtSynchronizeStream(stream, 0) ? 0 : 3;
        }""")
    program = compile_program(source, flags=["-std=c++11", *STRICT])
    assert run_program(program, tmp_path).status == 0
