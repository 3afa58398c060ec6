"""A program that switches on the profiler or dumps runs on, and is told once."""

import ctypes

import pytest
from support.library import Acl

NOTE = "has no effect, since the emulator records no profile"


def test_a_profiled_run_is_told_once_and_has_no_finding(acl, capfd):
    acl.ok("aclprofInit", b"out", 3)
    config = acl.aclprofCreateConfig(None, 0, 0, None, 0x80)
    stamp = acl.aclprofCreateStamp()
    acl.ok("aclprofStart", config)
    acl.ok("aclprofPush", stamp)
    acl.ok("aclprofRangeStop", acl.ask("aclprofRangeStart", stamp))
    acl.ok("aclprofPop")
    acl.aclprofDestroyStamp(stamp)
    acl.ok("aclprofStop", config)
    acl.ok("aclprofDestroyConfig", config)
    acl.ok("aclprofFinalize")
    assert acl.rules == []
    assert capfd.readouterr().err.count(NOTE) == 1
    assert acl.aclprofStart(config) == 100000


def test_a_range_is_told_too(acl, capfd):
    acl.mstxRangeEnd(acl.mstxRangeStartA(b"step", None))
    assert f"mstxRangeStartA {NOTE}" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("call", "status"),
    [
        (("aclprofInit", b"out", 4), 100000),
        (("aclprofInit", b"", 0), 100000),
        (("aclprofInit", "größe".encode(), 7), 0),
        (("aclprofSetConfig", 3, b"15", 2), 0),
        (("aclprofSetConfig", 3, b"15", 3), 100000),
        (("aclprofSetConfig", 17, b"15", 2), 100000),
        (("aclprofRangePushEx", None), 100000),
    ],
)
def test_the_profilers_arguments_are_checked(acl, call, status):
    assert getattr(acl, call[0])(*call[1:]) == status


def test_the_profiler_is_initialised_once(acl):
    for first in (("aclprofInit", b"out", 3), ("aclprofStart", None)):
        acl.ok(*first)
        assert acl.aclprofInit(b"out", 3) == 100002
        acl.ok("aclprofFinalize")


def test_a_configuration_names_different_devices_that_exist():
    acl = Acl(devices=2)

    def is_made(*ids, events=None):
        listed = (ctypes.c_uint32 * 3)(*ids)
        return bool(acl.aclprofCreateConfig(listed, len(ids), 0, events, 1))

    assert is_made(1, 0)
    assert not any([is_made(), is_made(2), is_made(0, 0), is_made(0, 1, 2), is_made(0, events=8)])


def test_a_step_starts_and_ends_once(acl):
    step = acl.aclprofCreateStepInfo()
    statuses = [acl.aclprofGetStepTimestamp(step, tag, None) for tag in (0, 1, 0, 1)]
    assert statuses == [0, 0, 100000, 100000]


def test_marks_are_short_and_end_after_they_begin(acl):
    stamp, stream = acl.aclprofCreateStamp(), acl.make("aclrtCreateStream")
    acl.ok("aclprofSetStampTraceMessage", stamp, b"x" * 128, 127)
    acl.ok("aclprofMarkEx", b"x" * 155, 155, stream)
    assert acl.aclprofSetStampTraceMessage(stamp, b"x" * 128, 128)
    assert acl.aclprofMarkEx(b"x" * 156, 156, stream)
    assert acl.aclprofMarkEx(b"x", 1, None)
    assert acl.aclprofPop()
    assert acl.aclprofRangeStop(1)


def test_a_dump_of_arguments_starts_once(acl):
    assert [acl.aclopStartDumpArgs(kinds, b".") for kinds in (0, 1, 1)] == [500001, 0, 500001]
    acl.ok("aclopStopDumpArgs", 1)
    assert [acl.aclopStartDumpArgs(1, path) for path in (None, b".")] == [500001, 0]
    assert acl.acldumpRegCallback(None, 0) == 500001


def test_dumps_are_switched_in_order(tmp_path):
    path = tmp_path / "acl.json"
    path.write_text('{"dump": {"dump_path": "./", "dump_list": [{}]}}')
    assert Acl(start=False).aclmdlInitDump() == 100001
    acl = Acl()
    calls = [("aclmdlSetDump", b"a.json"), ("aclmdlInitDump",), ("aclmdlInitDump",)]
    calls += [("aclmdlSetDump", bytes(tmp_path / "missing.json")), ("aclmdlSetDump", bytes(path))]
    calls += [("aclmdlFinalizeDump",), ("aclmdlFinalizeDump",)]
    statuses = [getattr(acl, name)(*arguments) for name, *arguments in calls]
    assert statuses == [100045, 0, 100002, 100003, 0, 0, 100045]
