"""What lets a waiting stream go on: values, events of each kind, and notifies."""

import numpy as np
import pytest
from runtime.scene import Scene
from support.library import H2D, Acl

GEQ, EQ, AND, NOR = range(4)
ALL = 2**64 - 1
HOST_GAVE_UP = 507046


def is_held(s, stream):
    """Each query lets queued work advance, so a few of them finish whatever can finish."""
    return all(s.ask("aclrtStreamQuery", stream) for _ in range(12))


def set_word(s, word):
    s.ok("aclrtMemcpy", s.block, 8, np.uint64([word]).tobytes(), 8, H2D)


@pytest.mark.parametrize(
    ("flag", "value", "holds", "frees"),
    [
        (GEQ, 5, 4, 5),
        (GEQ, 5, 0, 6),
        (GEQ, ALL - 1, ALL - 2, 1),  # the difference is signed, so a counter may wrap
        (GEQ, 0, 2**63, 2**63 - 1),
        (EQ, 5, 4, 5),
        (EQ, 5, 6, 5),
        (EQ, 5, 2**32 + 5, 5),
        (AND, 0b0110, 0b1001, 0b0010),
        (AND, 0b0110, 0, 0b1100),
        (AND, 2**63, 2**63 - 1, ALL),
        (NOR, 0b01, ALL - 0b01, ALL - 0b10),
        (NOR, 0, ALL, 2**63 - 1),
        (NOR, ALL - 1, 1, 0),
    ],
)
def test_a_value_wait_ends_when_its_condition_holds(s, flag, value, holds, frees):
    set_word(s, holds)
    s.ok("aclrtValueWait", s.block, value, flag, s.stream)
    assert is_held(s, s.stream)
    set_word(s, frees)
    assert not is_held(s, s.stream)
    assert s.rules == []


@pytest.mark.parametrize("waits", [True, False])
def test_a_value_wait_orders_its_stream_after_the_write(s, waits):
    data = s.malloc(64)
    word = s.block
    s.ok("aclrtMemsetAsync", data, 64, 1, 64, s.side)
    s.ok("aclrtValueWrite", word, 7, 0, s.side)
    if waits:
        s.ok("aclrtValueWait", word, 7, EQ, s.stream)
    s.ok("aclrtMemsetAsync", data, 64, 2, 64, s.stream)
    s.ok("aclrtSynchronizeDevice")
    assert s.rules == ([] if waits else ["stream.race"])


def test_a_value_wait_does_not_follow_what_comes_after_the_write(s):
    data = s.malloc(64)
    s.ok("aclrtValueWrite", s.block, 7, 0, s.side)
    s.ok("aclrtMemsetAsync", data, 64, 1, 64, s.side)
    s.ok("aclrtValueWait", s.block, 7, EQ, s.stream)
    s.ok("aclrtMemsetAsync", data, 64, 2, 64, s.stream)
    s.ok("aclrtSynchronizeDevice")
    assert s.rules == ["stream.race"]


@pytest.mark.parametrize("kind", ["event", "latched"])
def test_a_query_tells_of_the_latest_record_even_after_a_reset(s, kind):
    event, seen = getattr(s, kind), []
    for function in ("aclrtRecordEvent", "aclrtResetEvent", "aclrtRecordEvent"):
        s.ok(function, event, s.stream)
        s.ok("aclrtSynchronizeStream", s.stream)
        seen.append(s.ask("aclrtQueryEventStatus", event))
    assert seen == [1, 1, 1]


@pytest.mark.parametrize(
    ("function", "limit", "gives_up"),
    [("aclrtStreamWaitEvent", (), True), ("aclrtStreamWaitEventWithTimeout", (0,), False)],
)
def test_the_usual_time_limit_is_only_for_waits_that_name_none(function, limit, gives_up):
    s = Scene(Acl())
    s.ok("aclrtSetOpWaitTimeout", 1)
    s.ok(function, s.stream, s.latched, *limit)
    status = s.aclrtSynchronizeStreamWithTimeout(s.stream, 60_000 if gives_up else 1500)
    assert status
    assert (status != HOST_GAVE_UP) == gives_up


def test_an_ex_event_cannot_be_reset_and_stays_recorded(s):
    s.ok("aclrtRecordEvent", s.ex, s.stream)
    s.ok("aclrtSynchronizeStream", s.stream)
    assert s.aclrtResetEvent(s.ex, s.stream) == 207000
    assert s.ask("aclrtQueryEventStatus", s.ex) == 1


@pytest.mark.parametrize(
    ("kind", "resets", "holds"),
    [("latched", True, True), ("latched", False, False), ("event", True, False)],
)
def test_only_a_latched_event_holds_a_wait_after_its_reset(s, kind, resets, holds):
    event = getattr(s, kind)
    s.ok("aclrtRecordEvent", event, s.side)
    if resets:
        s.ok("aclrtResetEvent", event, s.side)
    s.ok("aclrtSynchronizeStream", s.side)
    s.ok("aclrtStreamWaitEvent", s.stream, event)
    assert is_held(s, s.stream) == holds
    s.ok("aclrtRecordEvent", event, s.side)
    assert not is_held(s, s.stream)


@pytest.mark.parametrize(
    ("kind", "status", "holds"), [("event", 107000, False), ("latched", 0, True), ("ex", 0, False)]
)
def test_a_wait_before_any_record(s, kind, status, holds):
    event = getattr(s, kind)
    assert s.aclrtStreamWaitEvent(s.stream, event) == status
    assert is_held(s, s.stream) == holds
    s.ok("aclrtRecordEvent", event, s.side)
    assert not is_held(s, s.stream)


@pytest.mark.parametrize(
    ("kind", "resets", "rules"),
    [
        ("event", False, []),
        ("ex", False, []),
        ("latched", True, []),
        ("latched", False, ["stream.race"]),  # still set by the first record
    ],
)
def test_a_wait_follows_the_second_record_unless_the_first_is_latched(s, kind, resets, rules):
    event, block = getattr(s, kind), s.block
    s.ok("aclrtRecordEvent", event, s.side)
    if resets:
        s.ok("aclrtResetEvent", event, s.side)
    s.ok("aclrtMemsetAsync", block, 64, 1, 64, s.side)
    s.ok("aclrtRecordEvent", event, s.side)
    s.ok("aclrtStreamWaitEvent", s.stream, event)
    s.ok("aclrtMemsetAsync", block, 64, 2, 64, s.stream)
    s.ok("aclrtSynchronizeDevice")
    assert s.rules == rules


@pytest.mark.parametrize("records", [1, 2])
def test_a_notify_holds_one_record_which_one_wait_takes(s, records):
    for _ in range(records):
        s.ok("aclrtRecordNotify", s.notify, s.side)
    s.ok("aclrtSynchronizeStream", s.side)
    s.ok("aclrtWaitAndResetNotify", s.notify, s.stream, 0)
    assert not is_held(s, s.stream)
    s.ok("aclrtWaitAndResetNotify", s.notify, s.stream, 0)
    assert is_held(s, s.stream)
    s.ok("aclrtRecordNotify", s.notify, s.side)
    assert not is_held(s, s.stream)
