"""Finds waits for other ranks that can never end.

While a process waits, it tells its neighbours its standing and all those that it has heard of.
Standings that held at one instant make a true picture, since processes share the monotonic clock.
In it, a wait is stuck if an arrival that it needs is queued behind a stuck wait, or must come from
an idle process whose waits are all stuck. A rank that computes, sleeps or reads is never idle.
"""

import time
from collections.abc import Mapping

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Finding
from aclnn_emu._base.status import Status
from aclnn_emu._collectives import verdicts
from aclnn_emu._collectives.communicators import World
from aclnn_emu._collectives.links import SocketLink
from aclnn_emu._collectives.messages import Envelope, Rumour, origin_from
from aclnn_emu._collectives.waits import Need, Standing, survey
from aclnn_emu._runtime.machine import Machine

_STEP_SECONDS = 0.1
# How far back the instants lie. News from far away, or on a busy machine, takes longer.
_LAGS = (0.3, 0.8, 3.0)
_FIX = "make the ranks call in matching orders; put a send and a receive in one HcclBatchSendRecv"

_Wait = tuple[str, int]  # a process, and a position among its waits


def _blockers(need: Need, standings: Mapping[str, Standing]) -> set[_Wait]:
    """The waits of which one must end before the arrival can come; none if it may come anyway."""
    process, name = need["process"], f"{need['channel']} {need['number']}"
    if not (standing := standings.get(process)):
        return set()
    if (wait := standing["queued"].get(name)) is not None:
        return {(process, wait)}
    has_begun = need["number"] <= standing["issued"].get(need["channel"], 0)
    if standing["is_idle"] and (name in standing["queued"] or not has_begun):
        return {(process, at) for at in range(len(standing["waits"]))}
    return set()


def _stuck(standings: Mapping[str, Standing]) -> dict[_Wait, tuple[Need, set[_Wait]]]:
    """Each with a need that will never be met, and the waits that prevent it."""
    causes = {
        (process, at): [(need, _blockers(need, standings)) for need in needs]
        for process, standing in sorted(standings.items())
        for at, needs in enumerate(standing["waits"])
    }
    while True:
        left = {
            wait: kept
            for wait, each in causes.items()
            if (kept := [cause for cause in each if cause[1] and cause[1] <= causes.keys()])
        }
        if left == causes:
            return {wait: each[0] for wait, each in causes.items()}
        causes = left


def _in_cycles(stuck: Mapping[_Wait, tuple[Need, set[_Wait]]]) -> set[_Wait]:
    """Without those that only hang on the others."""
    waits = set(stuck)
    while (needed := {blocker for wait in waits for blocker in stuck[wait][1]}) != waits:
        waits = needed
    return waits


def _finding(needs: list[Need]) -> Finding:
    history = [
        verdicts.party(need["rank"], origin_from(need["origin"]), f"waits for {need['text']}")
        for need in needs
    ]
    message = (
        f"{history[0].origin.api} can never end: rank {needs[0]['rank']} waits for "
        f"{needs[0]['text']}, and that rank is blocked too"
    )
    return Finding(rules.DEADLOCK, message, history, fix=_FIX)


class DeadlockSearch:
    """The threads that wait for ranks drive it."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._world = machine.part(World)
        self._picture: object = None
        self._since = self._stepped = time.monotonic()

    def step(self) -> None:
        now, world = time.monotonic(), self._world
        if now < self._stepped + _STEP_SECONDS:
            return
        self._stepped = now
        with self._machine.lock:
            shim.give_way(self._machine.lock)
            standings = self._standings()
            links = {link for member in world.members.values() for link in member.links.values()}
            self._judge(standings)
        rumour = Envelope("", 0, 0, Rumour(standings))
        for link in links:
            if isinstance(link, SocketLink) and link.has_room():
                link.send(rumour)

    def _standings(self) -> dict[str, Standing]:
        world, (own, stirring) = self._world, survey(self._world)
        now = time.monotonic()
        if (own, stirring) != self._picture:
            self._picture, self._since = (own.copy(), stirring), now
        own["since"], own["until"] = self._since, now
        known = world.inboxes.standings | {world.process: own}
        return {name: each for name, each in known.items() if each["until"] > now - max(_LAGS)}

    def _judge(self, standings: Mapping[str, Standing]) -> None:
        """Of the processes in a cycle, the one with the lowest name reports."""
        world = self._world
        for instant in (time.monotonic() - lag for lag in _LAGS):
            stuck = _stuck(
                {
                    n: each
                    for n, each in standings.items()
                    if each["since"] <= instant <= each["until"]
                }
            )
            cycles = _in_cycles(stuck)
            if cycles and min(cycles)[0] == world.process:
                waits = sorted(stuck, key=lambda wait: (wait not in cycles, stuck[wait][0]["rank"]))
                needs = [stuck[wait][0] for wait in waits]
                own = stuck[min(cycles)][0]
                communicator = world.members[own["key"], own["rank"]]
                keys = [need["key"] for need in needs]
                communicator.condemn(Status.HCCL_E_TIMEOUT, _finding(needs), keys)
                return
