"""A program that switches on the profiler or dumps runs on, and is told once."""

from support.library import Acl

NOTE = "has no effect, since the emulator records no profile"


def test_a_profiled_run_is_told_once_and_has_no_finding(acl, capfd):
    acl.ok("aclprofInit", b"out", 3)
    config = acl.aclprofCreateConfig(None, 0, 0, None, 1)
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


def test_dumps_are_switched_in_order():
    assert Acl(start=False).aclmdlInitDump() == 100001
    acl = Acl()
    calls = [("aclmdlSetDump", b"a.json"), ("aclmdlInitDump",), ("aclmdlInitDump",)]
    calls += [("aclmdlSetDump", b"a.json"), ("aclmdlFinalizeDump",), ("aclmdlFinalizeDump",)]
    statuses = [getattr(acl, name)(*arguments) for name, *arguments in calls]
    assert statuses == [100045, 0, 100002, 0, 0, 100045]
