"""The single-operator compiler's options and attributes, and the refusal to run it.

All that leads up to a compilation succeeds, so that a program fails once, where the operator is
named.
"""

import os

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL
from aclnn_emu._capi.arguments import put, read_text, require, require_value
from aclnn_emu._capi.registry import alias, api
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine

_OPTIONS = range(17)
_JIT_COMPILE = 10


class _Options(dict[int, bytes]):
    def __init__(self, machine: Machine) -> None:
        super().__init__({_JIT_COMPILE: b"disable"})


@api(ACL)
def aclSetCompileopt(call: Call, option: int, value: int) -> None:
    require_value("opt", option, _OPTIONS)
    require(value=value)
    call.machine.part(_Options)[option] = os.fsencode(read_text(call, "value", value))


@api(ACL, on_failure=0, is_query=True)
def aclGetCompileoptSize(call: Call, option: int) -> int:
    """With the terminator, or 0 for an option that has no value."""
    require_value("opt", option, _OPTIONS)
    text = call.machine.part(_Options).get(option)
    return len(text) + 1 if text else 0


@api(ACL, is_query=True)
def aclGetCompileopt(call: Call, option: int, result: int, length: int) -> None:
    require(value=result)
    size = aclGetCompileoptSize(call, option)
    if not size:
        raise Failure(Status.API_NOT_SUPPORT, f"option {option} has no value")
    if length < size:
        raise Failure(Status.INVALID_PARAM, f"length is {length}, but the value needs {size}")
    put(call, "value", result, f"{size}s", call.machine.part(_Options)[option])


class Attributes(Handled):
    """It keeps no values, since only a compiled operator would read them."""

    kind = "attribute set"
    c_type = "aclopAttr"
    if_invalid = Status.INVALID_PARAM


@api(ACL, on_failure=0, may_fail=True)
def aclopCreateAttr(call: Call) -> int:
    return call.machine.handles.add(Attributes(), call).handle


@api(ACL, on_failure=0, releases=True)
def aclopDestroyAttr(call: Call, handle: int) -> None:
    if handle:
        call.machine.handles.remove(call.machine.handles.get(handle, Attributes, "attr"), call)


@api(ACL)
def aclopSetAttrInt(call: Call, handle: int, name: int, value: float) -> None:
    call.machine.handles.get(handle, Attributes, "attr")
    read_text(call, "attrName", name)


@api(ACL)
def aclopSetAttrString(call: Call, handle: int, name: int, text: int) -> None:
    aclopSetAttrInt(call, handle, name, 0)
    read_text(call, "attrValue", text)


@api(ACL)
def aclopSetAttrListInt(call: Call, handle: int, name: int, count: int, *arrays: int) -> None:
    aclopSetAttrInt(call, handle, name, 0)
    if count < 0 or (count and not all(arrays)):
        problem = "is negative" if count < 0 else "comes with a null array"
        raise Failure(Status.INVALID_PARAM, f"the count of {count} {problem}")


alias("aclopSetAttrBool", aclopSetAttrInt)
alias("aclopSetAttrDataType", aclopSetAttrInt)
alias("aclopSetAttrFloat", aclopSetAttrInt)
alias("aclopSetAttrListBool", aclopSetAttrListInt)
alias("aclopSetAttrListDataType", aclopSetAttrListInt)
alias("aclopSetAttrListFloat", aclopSetAttrListInt)
alias("aclopSetAttrListListInt", aclopSetAttrListInt)
alias("aclopSetAttrListString", aclopSetAttrListInt)


@api(ACL, may_fail=False)
def aclopCompileAndExecute(call: Call, op_type: int, *arguments: int) -> None:
    """The status is not 207000, which torch_npu takes for a warning."""
    name = read_text(call, "opType", op_type)
    message = f"{name} needs the single-operator compiler, which the emulator does not implement"
    fix = (
        "use an aclnn operator; a framework comes here if `aclnn-emu ops` lacks the one that it "
        "wants, or if it is told to compile just in time"
    )
    raise Failure(Status.FEATURE_UNSUPPORTED, message, rules.UNSUPPORTED, fix=fix)


alias("aclopCompileAndExecuteV2", aclopCompileAndExecute)
