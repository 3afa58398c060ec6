"""Happens-before, as vector clocks over the host and the streams.

All host threads share one timeline. The emulator cannot see the mutexes and joins between them,
so it assumes that what one thread has waited for, the others may rely on.
"""

import math
from bisect import bisect_left, bisect_right

Clock = dict["Timeline", int]
# A point in time: how far some streams had come, and how far the host.
Moment = tuple[Clock, int]

_REMEMBERED_WAITS = 4096


class Timeline:
    """A stream or the host: a sequence of steps, numbered from 1 by `position`.

    A step of another timeline comes before this one's present in one of two ways. Either `clock`
    has it, because this timeline waited for that one. Or the host had waited for it by
    `host_position`, the host's step at which this timeline's current task was submitted. So what
    the host knows is stored once, with the stream that it concerns, and no clock has to copy it.
    """

    def __init__(self) -> None:
        self.clock: Clock = {}
        self.position = 0
        self.host_position = 0
        # Both ascend: the host learned of `_awaited[n]` at its own step `_awaited_at[n]`.
        self._awaited: list[int] = [0]
        self._awaited_at: list[int] = [0]

    def learned_at(self, position: int) -> float:
        """The host's first step that comes after this position; infinite while there is none."""
        index = bisect_left(self._awaited, position)
        return self._awaited_at[index] if index < len(self._awaited) else math.inf

    def last_learned_by(self, host_position: int) -> int:
        """The last position that comes before this step of the host."""
        return self._awaited[bisect_right(self._awaited_at, host_position) - 1]

    def follows(self, other: "Timeline", position: int) -> bool:
        return (
            self.clock.get(other, 0) >= position or other.learned_at(position) <= self.host_position
        )

    def moment(self) -> Moment:
        if self.clock:
            horizon = self.host_position
            self.clock = {
                line: at for line, at in self.clock.items() if line.learned_at(at) > horizon
            }
        return {**self.clock, self: self.position}, self.host_position

    def join(self, moment: Moment) -> None:
        clock, host_position = moment
        self.host_position = max(self.host_position, host_position)
        for line, position in clock.items():
            if position > self.clock.get(line, 0):
                self.clock[line] = position


class HostTimeline(Timeline):
    def __str__(self) -> str:
        return "host"

    def step(self) -> int:
        self.position = self.host_position = self.position + 1
        return self.position

    def learned_at(self, position: int) -> float:
        return position

    def last_learned_by(self, host_position: int) -> int:
        return host_position

    def moment(self) -> Moment:
        return {}, self.step()

    def learn(self, moment: Moment, has_queued_tasks: bool) -> None:
        """Only a task that is queued can ask about an earlier step of the host."""
        now = self.step()
        for line, position in moment[0].items():
            awaited, awaited_at = line._awaited, line._awaited_at
            if position > awaited[-1]:
                awaited.append(position)
                awaited_at.append(now)
                if not has_queued_tasks or len(awaited) > 2 * _REMEMBERED_WAITS:
                    # The oldest that stays counts as known from the start, which invents no race.
                    kept = _REMEMBERED_WAITS if has_queued_tasks else 1
                    del awaited[:-kept], awaited_at[:-kept]
                    awaited_at[0] = 0
