"""Fault injection, through the C ABI."""

import ctypes

import numpy as np
import pytest
from support.library import Acl

from aclnn_emu._base.faults import Fault, parse_faults
from aclnn_emu._base.prototypes import UNEXPORTED_HEADER, runtime_prototypes
from aclnn_emu._base.settings import SettingError, Settings
from aclnn_emu._capi.functions import find_function
from aclnn_emu._capi.process import process

VALUES = np.arange(4, dtype=np.float32)


def try_malloc(acl):
    return acl.aclrtMalloc(ctypes.byref(ctypes.c_void_p()), 64, 0)


def square(acl):
    """The arguments of an aclnnMul, and the address of its output."""
    x, (out, address) = acl.tensor(VALUES)[0], acl.tensor(np.zeros(4, np.float32))
    return ("aclnnMul", x, x, out), address


def test_the_written_forms():
    text = " aclrtMalloc , ACLNNADD@3,device @ 2 = 507018\uff0caclInit=acl_error_invalid_file,"
    assert parse_faults(text) == (
        Fault("aclrtMalloc", 1, 0),
        Fault("ACLNNADD", 3, 0),
        Fault("device", 2, 507018),
        Fault("aclInit", 1, 100003),
    )


@pytest.mark.parametrize(
    "text", ["malloc", "aclInit@0", "aclInit@", "aclInit=0", "aclInit=OOM", "aclInit=1@2", "@2"]
)
def test_a_bad_fault_names_the_accepted_form(text):
    with pytest.raises(SettingError, match="accepted: a list such as"):
        Settings({"ACLNN_EMU_FAULT": text})


def test_only_the_named_calls_fail():
    acl = Acl(fault="aclrtMalloc@2,aclrtmalloc@4=507899")
    assert [try_malloc(acl) for _ in range(5)] == [0, 207001, 0, 507899, 0]
    assert acl.aclnn_emu_count_live(b"memory") == 3
    assert b"injected fault aclrtMalloc@2" in acl.aclGetRecentErrMsg()
    assert acl.aclrtGetLastError(0) == 507899


def test_every_runtime_function_can_fail():
    acl = Acl(start=False, checks="fault.unfired")
    for each in runtime_prototypes():
        if each.header == UNEXPORTED_HEADER or each.name.startswith("aclnn_emu_"):
            continue
        acl.ok("aclnn_emu_inject_fault", each.name.encode(), 1, 0)
        function = getattr(acl, each.name)
        result = function(*(kind() for kind in function.argtypes))
        if each.result in ("aclError", "aclnnStatus") and "LastError" not in each.name:
            assert result >= 100000, each.name
        elif each.result.endswith("*") and find_function(each.name):
            assert not result, each.name
    assert acl.finish() == []


def test_a_failed_first_phase_makes_no_executor():
    acl = Acl(fault="aclnnMulGetWorkspaceSize")
    assert acl.prepare(*square(acl)[0]) == (161002, 0, None)
    assert acl.aclnn_emu_count_live(b"aclOpExecutor") == 0


def test_a_failed_second_phase_consumes_its_executor_and_runs_nothing():
    acl = Acl(fault="aclnnMul")
    arguments, out = square(acl)
    _, size, executor = acl.prepare(*arguments)
    assert acl.aclnnMul(acl.malloc(size), size, executor, None) == 361001
    assert acl.aclnn_emu_count_live(b"aclOpExecutor") == 0
    assert acl.aclrtSynchronizeStream(None) == 0
    assert not acl.download(out, 4, np.float32).any()


def test_a_device_fault_surfaces_at_the_next_synchronisation(schedule):
    acl = Acl(fault="device@2", schedule=schedule)
    launches = [square(acl) for _ in range(3)]
    assert [acl.run(*arguments) for arguments, _ in launches] == [0, 507035, 0]
    results = [acl.download(out, 4, np.float32).tolist() for _, out in launches]
    assert results == [[0, 1, 4, 9], [0, 0, 0, 0], [0, 1, 4, 9]]
    assert acl.rules == ["call.failed"]


@pytest.mark.parametrize(("status", "has_waited"), [(507035, True), (507046, False)])
def test_a_failed_wait_has_waited_unless_it_timed_out(status, has_waited):
    acl = Acl(fault=f"aclrtSynchronizeStream={status}")
    assert acl.run(*square(acl)[0]) == status
    assert ("memory.use-after-free" not in acl.rules) == has_waited


def test_a_failed_release_is_not_the_programs_leak():
    acl = Acl(fault="aclrtFree")
    assert acl.aclrtFree(acl.malloc(64)) == 507000
    assert acl.finish() == ["call.failed"]


def test_a_fault_that_never_fires_is_reported():
    acl = Acl(fault="aclrtSetDevice@3,device")
    assert acl.finish() == ["fault.unfired"] * 2
    assert acl.findings[0]["message"].endswith("aclrtSetDevice was called 1 time")


def test_without_a_fault_no_call_is_observed():
    Acl(checks="none")
    observers = process.machine.observers
    assert (observers.called, observers.returned, observers.accessing) == ([], [], [])
    assert observers.needing_init == []
    assert vars(process.machine.injection) == {"before_call": [], "before_work": []}
