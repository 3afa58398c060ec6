"""The host's own accesses: to pinned memory that a queued copy uses, and to device memory."""

import ctypes
import mmap
import random
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support.library import D2H, H2D, H2H, Acl

from aclnn_emu._base import shim
from aclnn_emu._checks import guards

PAGE = mmap.PAGESIZE
MISSING = ["stream.missing-sync"]


class Staging:
    """A pinned block of ones, and a device block of twos."""

    def __init__(self, size, **settings):
        self.acl = acl = Acl(**settings)
        self.stream = acl.make("aclrtCreateStream")
        self.device = acl.upload(np.full(size, 2, np.uint8))
        self.pinned = acl.make("aclrtMallocHost", size)
        self.bytes = (ctypes.c_uint8 * size).from_address(self.pinned)
        ctypes.memset(self.pinned, 1, size)

    def copy(self, kind, start, end):
        ends = [self.pinned + start, self.device + start]
        target, source = ends if kind == D2H else ends[::-1]
        self.acl.ok("aclrtMemcpyAsync", target, end - start, source, end - start, kind, self.stream)

    def rules(self):
        self.acl.ok("aclrtSynchronizeStream", self.stream)
        return self.acl.rules


@pytest.mark.parametrize("size", [4, PAGE, 3 * PAGE + 100])
def test_reading_before_the_download_is_waited_for(size, schedule):
    staging = Staging(size, schedule=schedule)
    staging.copy(D2H, 0, size)
    seen = staging.bytes[size - 1]
    assert seen in {"eager": [2], "late": [1]}.get(schedule, [1, 2])
    assert staging.rules() == MISSING
    assert set(staging.bytes) == {2}


@pytest.mark.parametrize(
    ("start", "end", "written"),
    [(0, 3 * PAGE, PAGE), (8, 40, 39), (100, 2 * PAGE + 50, 100), (100, 2 * PAGE + 50, 2 * PAGE)],
)
def test_refilling_before_the_upload_is_waited_for(start, end, written, schedule):
    staging = Staging(3 * PAGE, schedule=schedule)
    staging.copy(H2D, start, end)
    assert staging.bytes[written] == 1
    assert staging.acl.rules == []
    staging.bytes[written] = 7
    assert staging.rules() == MISSING
    assert f"bytes {written}..{written + 1} of pinned block" in staging.acl.findings[0]["detail"]


@pytest.mark.parametrize("kind", [D2H, H2D])
def test_the_neighbours_of_a_copy_are_free_to_use(kind, schedule):
    staging = Staging(3 * PAGE, schedule=schedule)
    staging.copy(kind, 100, 2 * PAGE + 50)
    staging.bytes[99] = staging.bytes[2 * PAGE + 50] = 7
    assert staging.rules() == []


@pytest.mark.parametrize(
    ("start", "end", "read"),
    [(0, 32, 0), (64, 96, 95), (100, 2 * PAGE + 50, 100), (100, 2 * PAGE + 50, 2 * PAGE + 49)],
)
def test_an_early_read_on_a_page_that_the_download_fills_in_part(start, end, read, schedule):
    staging = Staging(3 * PAGE, schedule=schedule)
    staging.copy(D2H, start, end)
    assert staging.bytes[read] in (1, 2)
    assert staging.rules() == MISSING
    assert f"bytes {read}..{read + 1} of pinned block" in staging.acl.findings[0]["detail"]


def test_an_early_read_of_a_batch_that_is_shorter_than_the_last(schedule):
    staging = Staging(PAGE, schedule=schedule)
    staging.copy(D2H, 0, 1000)
    assert staging.rules() == []
    staging.bytes[:1000] = [number % 251 for number in range(1000)]
    staging.copy(D2H, 0, 500)
    assert staging.bytes[499] in (499 % 251, 2)
    assert staging.rules() == MISSING


@pytest.mark.parametrize("half", [64, PAGE + 64])
def test_the_other_half_of_a_double_buffer_goes_to_a_file_meanwhile(half, schedule, tmp_path):
    staging = Staging(2 * half, schedule=schedule)
    unhooked_write = ctypes.CDLL(None).write
    with (tmp_path / "saved").open("wb") as file:
        for step in range(5):
            start, other = step % 2 * half, ~step % 2 * half
            staging.copy(D2H, start, start + half)
            if step:
                unhooked_write(file.fileno(), ctypes.c_void_p(staging.pinned + other), half)
            assert staging.rules() == []
    assert (tmp_path / "saved").read_bytes() == bytes([2]) * 4 * half


def test_a_thread_that_blocks_signals_may_use_the_rest_of_a_page():
    staging, has_blocked, may_go = Staging(PAGE), threading.Event(), threading.Event()

    def use_the_rest():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        has_blocked.set()
        may_go.wait()
        staging.bytes[100] = 7

    thread = threading.Thread(target=use_the_rest)
    thread.start()
    has_blocked.wait()
    staging.copy(D2H, 0, 32)
    may_go.set()
    thread.join()
    assert (staging.rules(), staging.bytes[100]) == ([], 7)


@pytest.mark.parametrize("gate", ["notify", "value", "chain"])
def test_a_copy_that_waits_for_the_host_leaves_its_bytes_alone(gate, schedule):
    staging = Staging(PAGE, schedule=schedule)
    acl, word = staging.acl, staging.acl.upload(np.zeros(1, np.uint64))
    notify, event = acl.make("aclrtCreateNotify", 0), acl.make("aclrtCreateEvent")
    gated = acl.make("aclrtCreateStream") if gate == "chain" else staging.stream
    if gate == "value":
        acl.ok("aclrtValueWait", word, 1, 1, gated)
    else:
        acl.ok("aclrtWaitAndResetNotify", notify, gated, 0)
    acl.ok("aclrtRecordEvent", event, gated)
    acl.ok("aclrtStreamWaitEvent", staging.stream, event)
    staging.copy(H2D, 0, PAGE)
    with open("/dev/zero", "rb", buffering=0) as zeros:
        assert zeros.readinto(staging.bytes) == PAGE
    if gate == "value":
        acl.ok("aclrtValueWrite", word, 1, 0, None)
    else:
        acl.ok("aclrtRecordNotify", notify, None)
    assert acl.rules == []
    staging.bytes[0] = 7
    assert staging.rules() == MISSING


def test_a_refill_before_the_wait_does_not_make_the_free_wrong(schedule):
    staging = Staging(1024, schedule=schedule)
    staging.copy(H2D, 0, 64)
    staging.bytes[0] = 7
    staging.rules()
    staging.acl.ok("aclrtFreeHost", staging.pinned)
    assert staging.acl.rules == MISSING


@pytest.mark.parametrize("subject", ["stream", "event"])
@pytest.mark.parametrize("heeds", [True, False])
def test_a_poll_counts_only_if_the_program_heeds_its_answer(subject, heeds, schedule):
    staging = Staging(PAGE, schedule=schedule)
    acl, event = staging.acl, staging.acl.make("aclrtCreateEvent")

    def is_done():
        if subject == "stream":
            return acl.ask("aclrtStreamQuery", staging.stream) == 0
        return acl.ask("aclrtQueryEventStatus", event) == 1

    for _ in range(2):  # the first round loads what the calls need, which may sleep
        assert staging.rules() == []
        staging.copy(D2H, 0, PAGE)
        acl.ok("aclrtRecordEvent", event, staging.stream)
        while not is_done() and heeds:
            pass
    assert staging.bytes[0] == 2
    assert staging.rules() == ([] if heeds else MISSING)


def test_a_poll_after_a_sleep_finds_the_copy_done():
    staging = Staging(PAGE)
    staging.copy(D2H, 0, PAGE)
    time.sleep(0.002)
    assert staging.acl.ask("aclrtStreamQuery", staging.stream) == 0


def test_a_timestamp_tells_that_the_record_has_run():
    staging = Staging(PAGE)
    event = staging.acl.make("aclrtCreateEvent")
    staging.copy(D2H, 0, PAGE)
    staging.acl.ok("aclrtRecordEvent", event, staging.stream)
    staging.acl.ask("aclrtEventGetTimestamp", event, kind=ctypes.c_uint64)
    assert (staging.bytes[0], staging.rules()) == (2, [])


@pytest.mark.parametrize(
    ("size", "written"), [(100, 100), (100, PAGE - 1), (100, PAGE), (PAGE, PAGE)]
)
def test_a_write_beyond_a_pinned_block(acl, size, written):
    pinned = acl.make("aclrtMallocHost", size)
    assert ctypes.string_at(pinned, size) == bytes(size)
    ctypes.memset(pinned, 0xFF, size)
    ctypes.memset(pinned + written, 0, 1)
    acl.ok("aclrtFreeHost", pinned)
    assert acl.rules == ["memory.out-of-bounds"]
    assert f"byte {written} of pinned block" in acl.findings[0]["message"]


def test_a_copy_into_the_padding_of_a_pinned_block_is_reported_once(acl):
    pinned = acl.make("aclrtMallocHost", 100)
    acl.ok("aclrtMemcpy", pinned, 104, bytes(104), 104, H2H)
    acl.ok("aclrtFreeHost", pinned)
    assert acl.rules == ["memory.out-of-bounds"]


@pytest.mark.parametrize("written", [0, 4 * PAGE])
def test_registered_memory_that_starts_inside_a_larger_page(written, monkeypatch):
    """Arm hosts often have pages of 16 or 64 KiB, while registration asks for 4 KiB."""
    monkeypatch.setattr(guards, "PAGE", 4 * PAGE)
    acl, pages = Acl(), mmap.mmap(-1, 16 * PAGE)
    memory = np.frombuffer(pages, np.uint8)
    first = -memory.ctypes.data % (4 * PAGE) + PAGE
    address, size = memory.ctypes.data + first, 8 * PAGE
    protect = shim.protect_pages
    monkeypatch.setattr(
        shim, "protect_pages", lambda at, *rest: not at % (4 * PAGE) and protect(at, *rest)
    )
    acl.ok("aclrtHostRegisterV2", address, size, 0x10000000)
    acl.ok("aclrtMemcpyAsync", acl.upload(np.ones(size, np.uint8)), size, address, size, H2D, None)
    memory[first - 1] = memory[first + size] = memory[first + written] = 1
    acl.ok("aclrtSynchronizeDevice")
    acl.ok("aclrtHostUnregister", address)
    assert acl.rules == MISSING


@pytest.mark.parametrize("half", [64, 2 * PAGE])
@pytest.mark.parametrize("waits", [True, False])
def test_double_buffering_needs_its_event(half, waits, schedule):
    staging = Staging(2 * half, schedule=schedule)
    acl = staging.acl
    events = [acl.make("aclrtCreateEvent") for _ in range(2)]
    for step in range(6):
        start, event = step % 2 * half, events[step % 2]
        if waits and step >= 2:
            acl.ok("aclrtSynchronizeEvent", event)
        ctypes.memset(staging.pinned + start, 10 + step, half)
        staging.copy(H2D, start, start + half)
        acl.ok("aclrtRecordEvent", event, staging.stream)
    assert set(staging.rules()) == set([] if waits else MISSING)


@pytest.mark.parametrize(("written", "expected"), [(32 + 7, MISSING), (32 + 8, [])])
def test_only_the_rows_of_a_2d_copy_are_watched(written, expected, schedule):
    staging = Staging(128, schedule=schedule)
    arguments = (staging.device, 8, staging.pinned, 32, 8, 4, H2D, staging.stream)
    staging.acl.ok("aclrtMemcpy2dAsync", *arguments)
    staging.bytes[written] = 7
    assert staging.rules() == expected


def test_registered_memory_is_watched(schedule):
    acl, pages = Acl(schedule=schedule), mmap.mmap(-1, PAGE)
    address = np.frombuffer(pages, np.uint8).ctypes.data
    acl.ok("aclrtHostRegisterV2", address, PAGE, 0x10000000)
    acl.ok("aclrtMemcpyAsync", acl.malloc(PAGE), PAGE, address, PAGE, H2D, None)
    pages[5] = 1
    acl.ok("aclrtSynchronizeDevice")
    acl.ok("aclrtHostUnregister", address)
    assert acl.rules == MISSING


@pytest.mark.parametrize("copies_first", [True, False])
def test_an_operator_may_use_a_mapped_block_after_a_copy_into_it(copies_first, schedule):
    staging = Staging(PAGE, schedule=schedule)
    acl = staging.acl
    if copies_first:
        staging.copy(D2H, 0, PAGE)
    alias = acl.ask("aclrtHostRegister", staging.pinned, PAGE, 0, kind=ctypes.c_uint64)
    if not copies_first:
        staging.copy(D2H, 0, PAGE)
    tensor = acl.describe(alias, [PAGE], "UINT8")
    acl.launch("aclnnMul", tensor, tensor, tensor, stream=staging.stream)
    assert staging.rules() == []
    assert set(staging.bytes) == {4}


@pytest.mark.parametrize("waits", [True, False])
def test_a_replayed_copy_is_watched(waits, schedule):
    staging = Staging(64, schedule=schedule)
    acl = staging.acl
    acl.ok("aclmdlRICaptureBegin", staging.stream, 0)
    staging.copy(H2D, 0, 64)
    model = acl.ask("aclmdlRICaptureEnd", staging.stream, kind=ctypes.c_uint64)
    for step in range(3):
        staging.bytes[0] = 10 + step
        acl.ok("aclmdlRIExecuteAsync", model, staging.stream)
        if waits:
            acl.ok("aclrtSynchronizeStream", staging.stream)
    assert set(staging.rules()) == set([] if waits else MISSING)


def test_an_argument_that_points_into_a_download(schedule):
    staging = Staging(8, schedule=schedule)
    staging.copy(D2H, 0, 8)
    assert staging.acl.aclCreateIntArray(staging.pinned, 1)
    assert staging.rules() == MISSING


def test_pageable_memory_is_done_with_on_return(schedule):
    acl, host = Acl(schedule=schedule), np.zeros(PAGE, np.uint8)
    device = acl.upload(np.full(PAGE, 2, np.uint8))
    acl.ok("aclrtMemcpyAsync", host.ctypes.data, PAGE, device, PAGE, D2H, None)
    assert set(host) == {2}
    assert acl.rules == []


def test_both_lines_are_named_and_the_program_goes_on(host, host_source):
    outcome = host("early_read", schedule="late")
    assert (outcome.status, outcome.stdout) == (70, "first 0\nthen 42\n")
    touch, copy, _ = (step["frames"][0]["line"] for step in outcome.findings[0]["history"])
    assert (touch, copy) == (host_source.line("read"), host_source.line("copy"))


def test_threads_that_read_at_once_all_go_on(host, host_source):
    outcome = host("threads")
    assert (outcome.status, outcome.stdout, outcome.rules) == (70, "then 42\n", MISSING)
    assert outcome.findings[0]["location"] == host_source.place("thread")


@pytest.mark.parametrize("scenario", ["waited_by_another_thread", "read_in_callback"])
def test_other_ways_to_wait_are_silent(scenario, host):
    outcome = host(scenario, schedule="late")
    assert (outcome.status, outcome.stdout, outcome.stderr) == (0, "first 42\nthen 42\n", "")


def test_the_programs_handler_gets_its_own_faults_and_not_ours(host):
    outcome = host("with_own_handler")
    assert outcome.stdout == "first 42\nthen 42\n" + "handled\n" * 3
    assert outcome.rules == MISSING


def test_a_system_call_on_a_protected_page_fails(host):
    assert host("system_call").stdout == "wrote -1\nthen 42\n"
    assert host("system_call", checks="-stream.missing-sync").stdout == "wrote 32\nthen 42\n"


@pytest.mark.parametrize(
    ("scenario", "rule", "mark", "words"),
    [
        ("freed_pinned", "memory.use-after-free", "stale", "byte 4 of pinned block"),
        ("dereference", "memory.host-access", "dereference", "before\n"),
        ("wrong_free", "memory.host-access", "free", "with aclrtFree"),
    ],
)
def test_memory_that_the_host_may_not_touch(scenario, rule, mark, words, host, host_source):
    outcome = host(scenario)
    assert (outcome.status, outcome.rules) == (70, [rule])
    assert outcome.findings[0]["location"] == host_source.place(mark)
    assert words in outcome.stdout + outcome.stderr
    assert outcome.stderr.endswith("aclnn-emu: 1 error, 0 warnings\n")


def test_an_unreported_dereference_crashes_as_on_hardware(host, tmp_path):
    (tmp_path / "ignore.toml").write_text('[[suppress]]\nrule = "memory.host-access"')
    for settings in ({"checks": "none"}, {"suppress": "ignore.toml"}):
        outcome = host("dereference", **settings)
        assert (outcome.status, outcome.stderr) == (-signal.SIGSEGV, "")


def rights(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(each, 16) for each in line.split()[0].split("-"))
        if start <= address < end:
            return line.split()[1][:2]
    raise AssertionError("not mapped")


@pytest.mark.parametrize("seed", range(24))
def test_a_touch_is_a_finding_exactly_if_it_meets_a_pending_copy(seed):
    chance, size = random.Random(seed), 6 * PAGE
    staging = Staging(size, schedule=chance.choice(["eager", "late"]))
    cuts = sorted(chance.sample(range(1, size), 4))
    copies = [(chance.choice([D2H, H2D]), *cuts[at : at + 2]) for at in (0, 2)]
    for each in copies:
        staging.copy(*each)
    kind, start, end = chance.choice(copies)
    for page in range(-(-start // PAGE), end // PAGE):
        assert rights(staging.pinned + page * PAGE) == ("--" if kind == D2H else "r-")
    at = chance.choice([start - 1, start, (start + end) // 2, end - 1, end])
    staging.bytes[at] = 7
    is_met = any(start <= at < end for _, start, end in copies)
    assert staging.rules() == MISSING * is_met
    assert {rights(staging.pinned + page) for page in range(0, size, PAGE)} == {"rw"}


def test_an_early_read_in_the_middle_of_a_download_that_stops_short(schedule):
    staging = Staging(4 * PAGE, schedule=schedule)
    staging.copy(D2H, 0, 3 * PAGE + 8)
    assert staging.bytes[PAGE] in (1, 2)
    assert staging.rules() == MISSING


def test_a_fault_under_one_copy_leaves_the_watch_over_its_neighbour():
    staging = Staging(3 * PAGE)
    staging.copy(D2H, 0, PAGE + 100)
    staging.copy(H2D, PAGE, 2 * PAGE)
    staging.bytes[PAGE + 2000] = 7
    assert (rights(staging.pinned), rights(staging.pinned + PAGE)) == ("--", "rw")
    assert staging.rules() == MISSING


def test_a_page_whose_other_bytes_the_host_has_used_stays_open():
    staging = Staging(PAGE)
    staging.copy(D2H, 0, 32)
    assert rights(staging.pinned) == "--"
    assert (staging.bytes[2000], staging.rules()) == (1, [])
    staging.copy(D2H, 0, 32)
    assert (rights(staging.pinned), staging.rules()) == ("rw", [])
