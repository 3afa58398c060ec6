"""Keeps what has come for each rank of this process.

Any thread may deliver, with no lock: each step is one operation on a dict or a queue.
"""

import contextlib
from collections import deque
from queue import Empty, SimpleQueue
from typing import Any

from aclnn_emu._base import collector
from aclnn_emu._base.arrays import Bytes
from aclnn_emu._collectives.links import Link
from aclnn_emu._collectives.messages import (
    Arrival,
    Data,
    Departure,
    Envelope,
    Excuse,
    Greeting,
    Joined,
    Rumour,
    Tag,
    Verdict,
)
from aclnn_emu._runtime.timeline import Moment


class Bell:
    """Wakes the thread that waits for news."""

    def __init__(self) -> None:
        self._rings: SimpleQueue[None] = SimpleQueue()

    def ring(self) -> None:
        self._rings.put(None)

    def wait(self, seconds: float) -> None:
        with collector.resumed(), contextlib.suppress(Empty):
            self._rings.get(timeout=seconds)
            while True:
                self._rings.get_nowait()


class Tray:
    """What has come for one operation, by sender."""

    def __init__(self) -> None:
        self.arrivals: dict[int, Arrival] = {}
        self.moments: list[Moment] = []  # of the arrivals within this process
        self.bell = Bell()
        self._pieces: dict[int, deque[Bytes]] = {}

    def pieces(self, sender: int) -> deque[Bytes]:
        return self._pieces.setdefault(sender, deque())


class Inbox:
    """Of one rank of one communicator. Others may write before that rank has made it."""

    def __init__(self) -> None:
        self.greetings: dict[int, tuple[Greeting, Link]] = {}
        self.joined: set[int] = set()
        self.latest: dict[int, Arrival] = {}
        self.departures: dict[int, Departure] = {}
        self.excused: set[int] = set()
        self.verdict: Verdict | None = None
        self.trays: dict[Tag, Tray] = {}

    def tray(self, tag: Tag) -> Tray:
        return self.trays.get(tag) or self.trays.setdefault(tag, Tray())

    def ring_all(self) -> None:
        for tray in list(self.trays.values()):
            tray.bell.ring()


class Inboxes:
    def __init__(self) -> None:
        self._all: dict[tuple[str, int], Inbox] = {}
        self.standings: dict[str, Any] = {}  # the newest of each process

    def of(self, key: str, rank: int) -> Inbox:
        return self._all.get((key, rank)) or self._all.setdefault((key, rank), Inbox())

    def pass_verdict(self, verdict: Verdict) -> None:
        for (key, _), inbox in list(self._all.items()):
            if key in verdict.keys:
                inbox.verdict = inbox.verdict or verdict
                inbox.ring_all()

    def deliver(self, link: Link, envelope: Envelope, payload: Bytes) -> None:
        key, sender, receiver, message = envelope
        if isinstance(message, Rumour):
            for process, standing in message.standings.items():
                if standing["until"] >= self.standings.get(process, standing)["until"]:
                    self.standings[process] = standing
            return
        inbox = self.of(key, receiver)
        match message:
            case Arrival() | Data():
                tray = inbox.tray(message.tag)
                if isinstance(message, Data) or payload.size:
                    tray.pieces(sender).append(payload)
                if isinstance(message, Arrival):
                    tray.arrivals[sender] = inbox.latest[sender] = message
                tray.bell.ring()
            case Greeting():
                inbox.greetings[sender] = (message, link)
            case Joined():
                inbox.joined.add(sender)
            case Excuse():
                inbox.excused.add(sender)
            case Departure():
                inbox.departures[sender] = message
                inbox.ring_all()
            case Verdict():
                self.pass_verdict(message)
