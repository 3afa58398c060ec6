"""Times work beside its peer, and prints the ratio against a floor and a goal."""

import math
import time
from collections.abc import Callable

Work = Callable[[], object]


def fastest(*works: Work, rounds: int = 9, pause: float = 0.0) -> list[float]:
    """The least seconds that each took. They take turns, so that noise reaches all alike.

    The pause before each turn lets a peer's spinning threads go to sleep.
    """
    best = [math.inf] * len(works)
    for _ in range(rounds):
        for at, work in enumerate(works):
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            work()
            best[at] = min(best[at], time.perf_counter() - start)
    return best


def at_least(name: str, ratio: float, floor: float, goal: float | None = None) -> bool:
    """Prints a row in which more is better. True if the floor holds."""
    return _row(name, ratio, ">=", floor, goal, lambda limit: ratio >= limit)


def at_most(name: str, ratio: float, floor: float, goal: float | None = None) -> bool:
    """Prints a row in which less is better. True if the floor holds."""
    return _row(name, ratio, "<=", floor, goal, lambda limit: ratio <= limit)


def skipped(name: str, reason: str) -> None:
    print(f"{name:66} skipped: {reason}", flush=True)


def _row(
    name: str,
    ratio: float,
    sign: str,
    floor: float,
    goal: float | None,
    meets: Callable[[float], bool],
) -> bool:
    limits = f"floor {sign} {floor:<5g}" + ("" if goal is None else f" goal {sign} {goal:g}")
    verdict = "goal" if goal is not None and meets(goal) else "ok" if meets(floor) else "MISSED"
    print(f"{name:66} {ratio:6.2f}x  {limits:28} {verdict}", flush=True)
    return meets(floor)
