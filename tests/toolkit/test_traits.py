"""What functions declare about themselves agrees with the headers and with what they do."""

import ctypes
import subprocess

import pytest
from support.library import Acl

from aclnn_emu._base.prototypes import Prototype, runtime_prototypes
from aclnn_emu._base.sources import LIBRARY_SOURCES, PACKAGE
from aclnn_emu._capi.functions import find_function
from aclnn_emu._capi.process import process
from aclnn_emu._toolkit import generate

SUCCESS = {"HcclResult": "HCCL_SUCCESS", "aclError": "ACL_SUCCESS", "aclnnStatus": "ACLNN_SUCCESS"}


def implemented():
    found = ((each, find_function(each.name)) for each in runtime_prototypes())
    return [(each, function.traits) for each, function in found if function]


def test_a_status_is_declared_where_the_header_has_one():
    differing = {
        each.name
        for each, traits in implemented()
        if SUCCESS.get(each.result) != (traits.layer.success if traits.has_status else None)
    }
    assert differing == {"aclrtGetLastError", "aclrtPeekAtLastError"}  # of an earlier call


def test_each_name_is_spelt_out_in_the_source():
    source = "".join(path.read_text("utf-8") for path in (PACKAGE / "_capi").rglob("*.py"))
    names = [each.name for each, _ in implemented()]
    assert [n for n in names if f"def {n}(" not in source and f'"{n}"' not in source] == []


def test_a_query_needs_no_init_and_opens_no_device():
    acl = Acl(start=False)
    room = ctypes.create_string_buffer(4096)
    queries = [each for each, traits in implemented() if traits.is_query]
    assert {"aclrtGetSocName", "aclrtGetDeviceCount"} <= {each.name for each in queries}
    process.machine.default_device = 0  # so that asking for a context would make one
    for each in queries:
        getattr(acl, each.name)(*(room if "*" in c_type else 0 for c_type, _ in each.parameters))
        assert not process.machine.contexts.primary, each.name
    assert "resource.order" not in acl.finish()


@pytest.mark.parametrize("name", ["HcclCommResume", "HcclCommDeregister"])
@pytest.mark.parametrize("result", ["HcclResult", "int32_t", "rtError_t"])
def test_an_unimplemented_function_of_any_status_type_fails(tmp_path, name, result):
    stub = generate._stub(Prototype(name, result, (), "hccl.h"), "")
    source = f"""#include "bridge.h"
        typedef enum {{ HCCL_SUCCESS }} HcclResult;
        typedef int rtError_t;
        uint64_t emu_forward(struct emu_function *f, const uint64_t *a, struct emu_caller c)
        {{ return f->if_broken && f->if_closed; }}
        {stub}
        int main(void) {{ return {name}(); }}"""
    program = tmp_path / "program"
    command = ["cc", f"-I{LIBRARY_SOURCES}", "-xc", "-", "-o", program]
    subprocess.run(command, input=source, text=True, check=True)
    assert subprocess.run([program]).returncode == 1
