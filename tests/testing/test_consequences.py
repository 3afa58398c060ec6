"""What only follows from a failure is not held against the program, and the rest still is."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from support.library import H2D, Acl
from support.programs import cli, compile_program

from aclnn_emu._base.dtypes import DType

VECTOR_CORE_EXCEPTION = 507035
BAD_INDEX = "index.out-of-range"


@pytest.mark.parametrize("name", ["chain", "gathered", "captured", "waits-by-destroying"])
def test_the_sweep_blames_no_path_of_a_correct_program(name):
    program = compile_program(Path(__file__).parent / "programs" / "correct_paths.c")
    outcome = cli("run", "--fault-sweep", "--sweep-jobs=2", program, name)
    assert outcome.status == 0, outcome.stderr
    assert "fault sweep: 0 of 1" in outcome.stderr
    assert ("2 of the faults never reached" in outcome.stderr) == name.startswith("waits")


def select(acl, index):
    """Picks by two indices from four values."""
    values, out = (acl.tensor(np.zeros(size, np.float32))[0] for size in (4, 2))
    return acl.run("aclnnIndexSelect", values, 0, index, out)


def stale_index(acl):
    return acl.tensor(np.array([99, 99]))


def test_an_index_that_a_failed_task_did_not_compute_is_not_the_programs(schedule):
    acl = Acl(fault="device@1", schedule=schedule)
    (first, _), (second, address) = stale_index(acl), stale_index(acl)
    acl.launch("aclnnAbs", acl.tensor(np.array([1, -2]))[0], first)
    acl.launch("aclnnAbs", first, second)
    assert select(acl, second) == VECTOR_CORE_EXCEPTION
    assert acl.rules == ["call.failed"]

    wrong = np.array([7, 7])  # now it is the program's own doing
    acl.ok("aclrtMemcpy", address, 16, wrong.ctypes.data, 16, H2D)
    select(acl, second)
    assert acl.rules == ["call.failed", BAD_INDEX]


def test_a_real_fault_hides_its_consequences_and_no_other_mistake(acl):
    bad, lost = stale_index(acl)[0], stale_index(acl)[0]
    acl.run("aclnnIndexSelect", acl.tensor(np.arange(4))[0], 0, bad, lost)
    select(acl, lost)
    assert acl.rules == [BAD_INDEX]
    select(acl, bad)
    assert acl.rules == [BAD_INDEX] * 2


def read(acl, address):
    tensor = acl.describe(address, [4], DType.FLOAT)
    acl.run("aclnnAbs", tensor, acl.tensor(np.zeros(4, np.float32))[0])


@pytest.mark.parametrize("fault", ["aclrtMemset", ""])
def test_a_failed_fill_excuses_reading_its_target_alone(fault):
    acl = Acl(fault=fault)
    target, other = acl.malloc(16), acl.malloc(16)
    assert acl.aclrtMemset(target, 16, 0, 16 if fault else 32)
    read(acl, target)
    assert "memory.uninitialized" not in acl.rules
    read(acl, other)
    assert acl.rules[1:] == ["memory.uninitialized"]


def test_a_fallback_after_a_failed_allocation_is_checked_in_full():
    acl = Acl(fault="aclrtMalloc@2")
    spare = acl.malloc(16)
    assert acl.aclrtMalloc(ctypes.byref(ctypes.c_void_p()), 16, 0)
    read(acl, spare)
    assert acl.rules == ["call.failed", "memory.uninitialized"]
