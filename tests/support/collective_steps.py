"""Random operations of HCCL, each with every rank's arguments and what NumPy says they give."""

import functools
import struct
import time
from typing import NamedTuple

import numpy as np

from support.ranks import CODES, MAX, MIN, PROD, SUM, die, words

_FUNCTIONS = {SUM: np.add, PROD: np.multiply, MAX: np.maximum, MIN: np.minimum}
_REDUCED = [dtype for dtype in CODES if dtype.kind != "u" and dtype != np.float64]
SEND, RECV = "send", "recv"  # stand for a rank's two buffers among its arguments


class Part(NamedTuple):
    """One rank's. It has the arguments by name, so that a test can change one."""

    function: str
    arguments: dict
    sent: np.ndarray
    before: np.ndarray  # the receiving buffer
    after: np.ndarray


class Draw:
    def __init__(self, rng, size, reduces, most):
        self.rng, self.size, self.ranks = rng, size, range(size)
        dtypes = _REDUCED if reduces else list(CODES)
        self.dtype = dtypes[rng.integers(len(dtypes))]
        self.code = CODES[self.dtype]
        lacks_product = self.dtype.itemsize == 2 and self.dtype != np.float16
        self.op = int(rng.choice([SUM, MAX, MIN] + [PROD] * (not lacks_product)))
        self.count = int(rng.integers(most // 2 + 2, most + 3))
        self.root = int(rng.integers(size))

    def values(self, count):
        """Floats round differently in any other order."""
        low = 0 if self.dtype.kind == "u" else -3
        return self.rng.uniform(low, 3, count).astype(self.dtype)

    def each(self, count):
        return [self.values(count) for _ in self.ranks]

    def reduced(self, arrays):
        return functools.reduce(_FUNCTIONS[self.op], arrays)

    def counts(self, *shape):
        counts = self.rng.integers(self.count, size=shape) * (self.rng.random(shape) < 0.8)
        counts.flat[0] += 1
        return counts

    def places(self, counts):
        """Starts in any order and with gaps, and a buffer's length."""
        order = self.rng.permutation(self.size)
        ends = np.cumsum(counts[order] + self.rng.integers(3, size=self.size))
        return ends[np.argsort(order)] - counts, ends[-1]

    def part(self, function, sent, after, /, **arguments):
        return Part(function, arguments, sent, self.values(after.size), after)

    def spread(self, function, sent, pieces, starts, length, /, **arguments):
        before = self.values(length)
        after = before.copy()
        for piece, start in zip(pieces, starts, strict=True):
            after[start : start + piece.size] = piece
        return Part(function, arguments, sent, before, after)


def all_reduce(d):
    inputs, source = d.each(d.count), d.rng.choice([SEND, RECV])
    arguments = {"a": str(source), "b": RECV, "count": d.count, "code": d.code, "op": d.op}
    parts = [d.part("AllReduce", x, d.reduced(inputs), **arguments) for x in inputs]
    return [each._replace(before=each.sent) if source == RECV else each for each in parts]


def reduce(d):
    inputs = d.each(d.count)
    arguments = {"a": SEND, "b": RECV, "count": d.count, "code": d.code, "op": d.op, "root": d.root}
    parts = [d.part("Reduce", x, d.reduced(inputs), **arguments) for x in inputs]
    return [p if r == d.root else p._replace(after=p.before) for r, p in enumerate(parts)]


def reduce_scatter(d):
    inputs = d.each(d.count * d.size)
    arguments = {"a": SEND, "b": RECV, "count": d.count, "code": d.code, "op": d.op}
    pairs = zip(inputs, np.split(d.reduced(inputs), d.size), strict=True)
    return [d.part("ReduceScatter", *pair, **arguments) for pair in pairs]


def reduce_scatter_v(d):
    counts = d.counts(d.size)
    starts, length = d.places(counts)
    inputs = d.each(length)
    total, sent = d.reduced(inputs), {"a": SEND, "counts": words(counts), "starts": words(starts)}
    return [
        d.part("ReduceScatterV", x, total[at : at + n], **sent, b=RECV, n=n, code=d.code, op=d.op)
        for x, at, n in zip(inputs, starts, counts.tolist(), strict=True)
    ]


def broadcast(d):
    inputs = d.each(d.count)
    arguments = {"a": RECV, "count": d.count, "code": d.code, "root": d.root}
    return [Part("Broadcast", arguments, x, x, inputs[d.root]) for x in inputs]


def scatter(d):
    whole = d.values(d.count * d.size)
    arguments = {"a": SEND, "b": RECV, "count": d.count, "code": d.code, "root": d.root}
    return [
        d.part("Scatter", whole[: None if rank == d.root else 0], piece, **arguments)
        for rank, piece in enumerate(np.split(whole, d.size))
    ]


def all_gather(d):
    inputs = d.each(d.count)
    arguments = {"a": SEND, "b": RECV, "count": d.count, "code": d.code}
    return [d.part("AllGather", x, np.concatenate(inputs), **arguments) for x in inputs]


def all_gather_v(d):
    counts = d.counts(d.size)
    inputs, (starts, length) = list(map(d.values, counts)), d.places(counts)
    taken = {"b": RECV, "counts": words(counts), "starts": words(starts), "code": d.code}
    return [
        d.spread("AllGatherV", x, inputs, starts, length, a=SEND, n=x.size, **taken) for x in inputs
    ]


def all_to_all(d):
    inputs = np.array(d.each((d.size, d.count)))
    arguments = {"a": SEND, "n": d.count, "s": d.code, "b": RECV, "m": d.count, "r": d.code}
    return [
        d.part("AlltoAll", inputs[r].ravel(), inputs[:, r].ravel(), **arguments) for r in d.ranks
    ]


def all_to_all_v(d):
    counts, parts = d.counts(d.size, d.size), []
    places = list(map(d.places, counts))
    inputs = [d.values(length) for _, length in places]
    for r in d.ranks:
        pieces = [inputs[s][places[s][0][r] :][: counts[s, r]] for s in d.ranks]
        starts, length = d.places(counts[:, r])
        sent = {"a": SEND, "n": words(counts[r]), "at": words(places[r][0]), "s": d.code}
        taken = {"b": RECV, "m": words(counts[:, r]), "to": words(starts), "r": d.code}
        parts.append(d.spread("AlltoAllV", inputs[r], pieces, starts, length, **sent, **taken))
    return parts


def all_to_all_vc(d):
    counts = d.counts(d.size, d.size)
    pieces = [list(map(d.values, row)) for row in counts]
    arguments = {"a": SEND, "n": words(counts.ravel()), "s": d.code, "b": RECV, "r": d.code}
    return [
        d.part("AlltoAllVC", np.concatenate(row), np.concatenate(column), **arguments)
        for row, column in zip(pieces, zip(*pieces, strict=True), strict=True)
    ]


def barrier(d):
    return [d.part("Barrier", d.values(0), d.values(0)) for _ in d.ranks]


def send_and_receive(d):
    data, parts = d.values(d.count), [None] * d.size
    sender, receiver = d.rng.permutation(d.size)[:2].tolist()
    amount = {"count": d.count, "code": d.code}
    parts[sender] = d.part("Send", data, data[:0], a=SEND, **amount, peer=receiver)
    parts[receiver] = d.part("Recv", data[:0], data, b=RECV, **amount, peer=sender)
    return parts


def batch(d):
    """A rank may be its own partner."""
    inputs, targets = d.each(d.count), d.rng.permutation(d.size).tolist()
    sources, amount = map(targets.index, d.ranks), {"count": d.count, "code": d.code}
    return [
        d.part("BatchSendRecv", inputs[r], inputs[source], **amount, peers=(targets[r], source))
        for r, source in enumerate(sources)
    ]


REDUCING = [all_reduce, reduce, reduce_scatter, reduce_scatter_v]
MOVING = [broadcast, scatter, all_gather, all_gather_v, all_to_all, all_to_all_v, all_to_all_vc]
KINDS = [*REDUCING, *MOVING, barrier, send_and_receive, batch]


def draw_step(rng, size, kind, most=40):
    """A part for each rank, or None where it has nothing to do."""
    return kind(Draw(rng, size, kind in REDUCING, most))


def queue(rank, part):
    """Returns the receiving block. Each has spare bytes, so that a changed call stays inside."""
    blocks = {}
    for name, array in ((SEND, part.sent), (RECV, part.before)):
        blocks[name] = rank.upload(np.pad(array.view(np.uint8), (0, 4096)))
    arguments = [
        blocks[each] if isinstance(each, str) else each for each in part.arguments.values()
    ]
    if part.function == "BatchSendRecv":
        count, code, peers = arguments
        sides = enumerate(zip(blocks.values(), peers, strict=True))
        items = (struct.pack("i4xQQiI", kind, at, count, code, peer) for kind, (at, peer) in sides)
        arguments = [b"".join(items), 2]
    rank.hccl(part.function, *arguments)
    return blocks[RECV]


MISTAKES = ("operation", "order", "count", "dataType", "op", "root", "drop", "drop last", "kill")


class Trial:
    """A valid sequence, in which one rank then makes the mistake that the seed chooses."""

    def __init__(self, seed, kind):
        rng = np.random.default_rng([seed, len(kind)])
        self.mistake = mistake = MISTAKES[seed % len(MISTAKES)]
        self.size = size = int(rng.integers(2, 9))
        self.culprit = int(rng.integers(size))
        self.can_die = kind == "processes"
        last = [reduce, all_gather, barrier]
        sequence = [draw_step(rng, size, each) for each in (*rng.choice(KINDS, 3), *last)]
        self.parts = [[step[rank] for step in sequence if step[rank]] for rank in range(size)]
        *_, first, second, end = own = self.parts[self.culprit]

        def changed(**arguments):
            return [first._replace(arguments=first.arguments | arguments), second, end]

        code, op, root = (first.arguments[name] for name in ("code", "op", "root"))
        own[-3:] = {
            "operation": [second, second, end],
            "order": [second, first, end],
            "count": changed(count=first.arguments["count"] - 1),
            "dataType": changed(code=2 if code != 2 else 4),
            "op": changed(op=MAX if op != MAX else MIN),
            "root": changed(root=(root + 1) % size),
            "drop": [second, end],
            "drop last": [first, second],
            "kill": [],
        }[mistake]
        is_lost = mistake in ("drop last", "kill")
        self.rules = ["collective.rank-lost" if is_lost else "collective.mismatch"]
        term = mistake if mistake in MISTAKES[2:6] else "the operation"
        self.word = f"needs rank {self.culprit}" if is_lost else f"disagree on {term} "

    def run(self, rank):
        """Returns the status of the wait, and the seconds from the last call to its end."""
        for part in self.parts[rank.number]:
            queue(rank, part)
        start = time.monotonic()
        status = rank.wait()
        if self.mistake == "kill" and rank.number == self.culprit and self.can_die:
            die()
        seconds = time.monotonic() - start
        rank.ok("HcclCommDestroy", rank.comm)
        return status, seconds
