"""Draws the processes that share communicators as one run, with lanes for each rank."""

from collections.abc import Sequence
from typing import Any, NamedTuple

Record = dict[str, Any]


class Process(NamedTuple):
    run: Record  # as drawn
    order: Sequence[int]  # of each step among all in the trace
    ranks: dict[str, tuple[int, int]]  # by communicator: its size, and the rank

    @property
    def rank(self) -> int:
        """In the first of its largest communicators."""
        return max(self.ranks.values(), key=lambda each: each[0])[1]


def _jobs(processes: Sequence[Process]) -> list[list[Process]]:
    jobs: list[list[Process]] = []
    for process in processes:
        own = [job for job in jobs if any(each.ranks.keys() & process.ranks for each in job)]
        jobs = [job for job in jobs if all(job is not each for each in own)]
        jobs.append([*(each for job in own for each in job), process])
    return jobs


def _add(whole: Record, process: Process, places: dict[int, int]) -> None:
    """`places` gives each step's position in the whole. Numbers and names get the rank."""
    run, rank, first_finding = process.run, process.rank, len(whole["findings"])

    def moved(item: Record, steps: str = "", numbers: str = "", names: str = "") -> Record:
        present = {key: value for key, value in item.items() if value not in (None, "")}
        return (
            item
            | {key: places[process.order[item[key]]] for key in present.keys() & steps.split()}
            | {key: f"{rank}.{item[key]}" for key in present.keys() & numbers.split()}
            | {key: f"rank {rank} {item[key]}" for key in present.keys() & names.split()}
        )

    for position, step in zip(process.order, run["steps"], strict=True):
        is_finding = step["kind"] == "finding"
        step = moved(
            step, "cause asked during releasedBy", "number site", "" if is_finding else "lane"
        )
        if is_finding:
            step["finding"] += first_finding
        step["written"] = [f"rank {rank} {block}" for block in step.get("written", ())]
        whole["steps"][places[position]] = step
    for task in run["tasks"]:
        uses = [moved(use, names="block") for use in task["uses"]]
        whole["tasks"].append(
            moved(task, "queued ran dropped", "number", "stream executor") | {"uses": uses}
        )
    for thing in run["things"]:
        states = [(places[process.order[at]], state) for at, state in thing["states"]]
        whole["things"].append(moved(thing, names="subject") | {"states": states})
    for finding in run["findings"]:
        parties = [moved(party, "step", "site") for party in finding["parties"]]
        whole["findings"].append(moved(finding, "step") | {"parties": parties})
    whole["sites"] |= {f"{rank}.{site}": frames for site, frames in run["sites"].items()}
    for file, lines in run["sources"]:
        whole["sources"].setdefault(file, {}).update(lines)
    for what, count in run["leftOut"].items():
        whole["leftOut"][what] += count


def _merged(job: Sequence[Process]) -> Record:
    order = sorted(position for process in job for position in process.order)
    whole: Record = job[0].run | {
        "program": f"{job[0].run['program']}, {len(job)} ranks",
        "isUnfinished": any(process.run["isUnfinished"] for process in job),
        "steps": [None] * len(order),
        "leftOut": {"calls": 0, "findings": 0},
        "sites": {},
        "sources": {},
        "tasks": [],
        "things": [],
        "findings": [],
    }
    places = {position: at for at, position in enumerate(order)}
    for process in sorted(job, key=lambda process: process.rank):
        _add(whole, process, places)
    return whole | {"sources": list(whole["sources"].items())}


def together(processes: Sequence[Process]) -> list[Record]:
    """Where two processes of a job have one number, each stays a run of its own."""
    runs = []
    for job in _jobs(processes):
        is_plain = len(job) > 1 and len({each.rank for each in job}) == len(job)
        runs += [_merged(job)] if is_plain else [each.run for each in job]
    return runs
