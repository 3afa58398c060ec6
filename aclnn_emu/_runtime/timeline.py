"""Happens-before, as vector clocks over the host and the streams.

All host threads share one timeline. The emulator cannot see the mutexes and joins between them,
so it assumes that what one thread has waited for, the others may rely on.
"""

import math

Clock = dict["Timeline", int]


class Timeline:
    """`clock` holds, for each timeline, the last position known to come before this one's."""

    def __init__(self) -> None:
        self.clock: Clock = {}
        self.position = 0
        self.host_position = 0  # how much of the host's past comes before this timeline
        # From this host position on, all of this timeline is past, and clocks may forget it.
        self.retired_at = math.inf

    def follows(self, other: "Timeline", position: int) -> bool:
        if isinstance(other, HostTimeline):
            return self.host_position >= position
        return self.clock.get(other, 0) >= position or other.retired_at <= self.host_position

    def moment(self) -> "Moment":
        return {**self.clock, self: self.position}, self.host_position

    def join(self, moment: "Moment") -> None:
        """Makes a new clock, so that an old one can be kept without a copy."""
        clock, host_position = moment
        self.host_position = horizon = max(self.host_position, host_position)
        merged = self.clock | {
            line: position for line, position in clock.items() if position > self.clock.get(line, 0)
        }
        self.clock = {line: at for line, at in merged.items() if line.retired_at > horizon}


Moment = tuple[Clock, int]


class HostTimeline(Timeline):
    def __str__(self) -> str:
        return "host"

    def step(self) -> int:
        self.position = self.host_position = self.position + 1
        return self.position

    def moment(self) -> Moment:
        return self.clock, self.step()
