"""Random call sequences, and a brute-force account of what orders what in them.

It shares no idea with the checker: a step's past is the set of all steps that come before it,
and an access is the set of all elements that it touches.
"""

import random
from typing import NamedTuple

import numpy as np

SIDE = 4  # every buffer holds SIDE x SIDE 32-bit integers
DEVICES, STREAMS, BUFFERS, PINNED = 2, 5, 4, 2
HOST = "host"


class View(NamedTuple):
    buffer: int  # the pinned ones come after the device's
    shape: tuple
    strides: tuple
    offset: int

    def positions(self):
        return np.tensordot(self.strides, np.indices(self.shape), 1) + self.offset

    def elements(self):
        return {(self.buffer, int(position)) for position in self.positions().flat}


class Step(NamedTuple):
    action: str
    actor: object  # a stream's number, or HOST
    reads: tuple = ()
    writes: tuple = ()
    detail: object = None  # a value, the link that a signal uses, or what the host waits for
    means: str = ""  # how host code does it: "system call", and perhaps "thread" or "callback"


WAITS = ("wait", "sync_stream", "poll_stream", "sync_event", "poll_event", "sync_device")


def device_of(stream):
    return stream % DEVICES


def pasts(steps):
    """For each step, the set of the steps that happen before it."""
    edges, latest, records, last_call = [], {}, {}, set()
    for number, step in enumerate(steps):
        before = set(last_call)
        if step.action in ("sync_stream", "poll_stream"):
            before |= latest.get(step.detail, set())
        elif step.action == "sync_device":
            before = before.union(*(at for s, at in latest.items() if device_of(s) == step.detail))
        elif step.action in ("sync_event", "poll_event"):
            before.add(records[step.detail])
        elif step.action == "wait":
            is_early = step.detail not in records
            before.add(
                steps.index(next(_records(steps, step))) if is_early else records[step.detail]
            )
        elif step.action == "record":
            records[step.detail] = number
        if step.actor == HOST:
            last_call = {number}
        else:
            before |= latest.get(step.actor, set())
            latest[step.actor] = {number}
        edges.append(before)
    while True:
        grown = [before.union(*(edges[each] for each in before)) for before in edges]
        if grown == edges:
            return edges
        edges = grown


def _records(steps, wait):
    return (step for step in steps if step.action == "record" and step.detail == wait.detail)


def _touched(views):
    return set().union(*(view.elements() for view in views))


def clash(a, b):
    written_by_a, written_by_b = _touched(a.writes), _touched(b.writes)
    return written_by_a & (written_by_b | _touched(b.reads)) or written_by_b & _touched(a.reads)


def unordered_pairs(steps, only_last=False):
    past = pasts(steps)
    return [
        (steps[first], steps[second])
        for second in range(len(steps) - 1 if only_last else 0, len(steps))
        for first in range(second)
        if first not in past[second]
        and second not in past[first]
        and clash(steps[first], steps[second])
    ]


def whole(buffer):
    return View(buffer, (SIDE * SIDE,), (1,), 0)


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.steps = []

    def sequence(self, length):
        """Random accesses, each after the waits that it needs, then a read of everything."""
        for _ in range(length):
            self._append(self._access())
        for buffer in range(BUFFERS + PINNED):
            self._append(Step("read", HOST, reads=(whole(buffer),)))
        return self.steps

    def _append(self, step):
        while pairs := unordered_pairs([*self.steps, step], only_last=True):
            self.steps += self._ordering(self.random.choice(pairs)[0].actor, step.actor)
        self.steps.append(step)

    def _ordering(self, first, second):
        choice = self.random.choice
        if second == HOST or self.random.random() < 0.2:
            action = choice(WAITS[1:])
            if action.endswith("event"):
                link = (choice(["plain", "ex"]), choice(range(2)))
                return [Step("record", first, detail=link), Step(action, HOST, detail=link)]
            return [Step(action, HOST, detail=device_of(first) if "device" in action else first)]
        kind = choice(["plain", "ex", "latched", "notify", "value"])
        is_reused = kind in ("plain", "ex")
        link = (kind, choice(range(2)) if is_reused else len(self.steps))
        pair = [Step("record", first, detail=link), Step("wait", second, detail=link)]
        return pair if is_reused or choice([True, False]) else pair[::-1]

    def _matrix(self):
        """Two rows or two columns, which may be neighbours or alternate."""
        apart = self.random.choice([1, 2])
        first = self.random.randrange(SIDE - apart)
        across, along = self.random.choice([(SIDE, 1), (1, SIDE)])
        buffer = self.random.randrange(BUFFERS)
        return View(buffer, (2, SIDE), (apart * across, along), first * across)

    def _run(self, length):
        offset = self.random.randrange(SIDE * SIDE - length + 1)
        return View(self.random.randrange(BUFFERS), (length,), (1,), offset)

    def _access(self):
        stream, value = self.random.randrange(STREAMS), self.random.randrange(1, 128)
        length = self.random.randint(1, 8)
        pinned = whole(BUFFERS + self.random.randrange(PINNED))
        device = whole(self.random.randrange(BUFFERS))
        add = Step("add", stream, (self._matrix(), self._matrix()), (self._matrix(),))
        step = self.random.choice(
            [
                *[add] * 5,
                Step("fill", stream, (), (self._run(length),), value),
                Step("copy", stream, (self._run(length),), (self._run(length),)),
                Step("copy", stream, (pinned,), (device,)),
                Step("copy", stream, (device,), (pinned,)),
                Step("read", HOST, (self.random.choice([self._run(length), pinned]),)),
                Step("fill", HOST, (), (self.random.choice([self._run(length), pinned]),), value),
            ]
        )
        overlaps = _touched(step.writes) & _touched(step.reads)
        return self._access() if overlaps else step


class PipelineGenerator(Generator):
    """Also copies parts of pinned blocks, and reads and writes them in system calls.

    Those are made by the main thread, by a thread that runs on meanwhile, or by a host function.
    """

    def _pinned_run(self, length):
        whole_block = whole(BUFFERS + self.random.randrange(PINNED))
        offset = self.random.choice([0, self.random.randrange(SIDE * SIDE - length + 1)])
        return whole_block._replace(shape=(length,), offset=offset)

    def _access(self):
        choice, stream = self.random.choice, self.random.randrange(STREAMS)
        length = choice([2, 4, 8, SIDE * SIDE])
        pinned, device = self._pinned_run(length), self._run(length)
        actor, means = choice(
            [
                (HOST, ""),
                (HOST, "system call"),
                (HOST, "system call, thread"),
                (stream, "system call, callback"),
            ]
        )
        return choice(
            [
                super()._access(),
                *[Step("copy", stream, (device,), (pinned,))] * 2,
                Step("copy", stream, (pinned,), (device,)),
                Step("read", actor, (pinned,), means=means),
                Step("fill", actor, (), (pinned,), self.random.randrange(128), means),
            ]
        )


def initial_contents():
    return np.arange((BUFFERS + PINNED) * SIDE * SIDE, dtype=np.int32).reshape(BUFFERS + PINNED, -1)


def expected_reads(steps):
    """What each reading step gets, by its number, if every step runs when it is written."""
    memory, reads = initial_contents(), {}
    for number, step in enumerate(steps):
        values = [memory[view.buffer][view.positions()] for view in step.reads]
        if step.action == "read":
            reads[number] = values[0].tobytes()
        for view in step.writes:
            result = sum(values) if values else step.detail * 0x01010101
            memory[view.buffer][view.positions()] = result
    return reads
