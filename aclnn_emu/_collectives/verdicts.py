"""Words the findings about ranks that disagree, or that have gone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Finding, Origin, Party
from aclnn_emu._collectives.communicators import Communicator
from aclnn_emu._collectives.messages import Arrival, Tag

COLLECTIVE = "collective"


def transfer(sender: int, receiver: int) -> str:
    """The channel of one direction between two ranks."""
    return f"transfer from rank {sender} to rank {receiver}"


def name_of(tag: Tag) -> str:
    kind, *route = tag[0].split()
    return " ".join([kind, f"#{tag[1]}", *route])


def ranks_text(ranks: Iterable[int]) -> str:
    *first, last = map(str, sorted(ranks))
    return f"ranks {', '.join(first)} and {last}" if first else f"rank {last}"


def party(rank: int, origin: Origin, note: str = "") -> Party:
    return Party(f"rank {rank}", origin, note)


def disagreement(what: str, where: str, values: Mapping[int, tuple[Origin, str]]) -> Finding | None:
    """The fewest ranks that agree come first, as the likely culprits."""
    sides: defaultdict[str, list[int]] = defaultdict(list)
    for rank, (_, value) in sorted(values.items()):
        sides[value].append(rank)
    if len(sides) < 2:
        return None
    ordered = sorted(sides.items(), key=lambda side: (len(side[1]), -side[1][0]))
    history = [
        party(rank, values[rank][0], f"{what} is {value}")
        for value, ranks in ordered
        for rank in ranks
    ]
    listed = ", ".join(f"{value} on {ranks_text(ranks)}" for value, ranks in ordered)
    message = f"{history[0].origin.api}: the ranks disagree on {what} {where}: {listed}"
    return Finding(rules.COLLECTIVE_MISMATCH, message, history)


def _uneven_pairs(where: str, arrivals: Mapping[int, Arrival]) -> Iterator[Finding]:
    for sender, sent in arrivals.items():
        for receiver, wanted in arrivals.items():
            if sent.sends and sent.sends[receiver] != wanted.expects[sender]:
                sends = f"sends {sent.sends[receiver]} to rank {receiver}"
                expects = f"expects {wanted.expects[sender]}"
                message = f"{sent.origin.api}: {where}, rank {sender} {sends}, which {expects}"
                history = [
                    party(sender, sent.origin, sends),
                    party(receiver, wanted.origin, expects),
                ]
                yield Finding(rules.COLLECTIVE_MISMATCH, message, history)


def mismatch(communicator: Communicator, arrivals: Mapping[int, Arrival]) -> Finding | None:
    own = arrivals[communicator.rank]
    where = f"in {name_of(own.tag)} of {communicator}"
    if any(each.terms != own.terms for each in arrivals.values()):
        for term in dict.fromkeys(term for each in arrivals.values() for term in each.terms):
            values = {
                rank: (each.origin, each.terms.get(term, "none")) for rank, each in arrivals.items()
            }
            if finding := disagreement(term, where, values):
                return finding
    return next(_uneven_pairs(where, arrivals), None) if own.sends else None


def loss(
    communicator: Communicator, waiting: Mapping[int, Arrival], lost: list[int]
) -> Finding | str:
    """Only the reason, if it follows from an injected fault."""
    inbox, own = communicator.inbox, waiting[communicator.rank]
    history = [
        party(rank, each.origin, "waits") for rank, each in waiting.items() if rank not in lost
    ]
    for rank in lost:
        if departure := inbox.departures.get(rank):
            history.append(party(rank, departure.origin, "leaves"))
        elif latest := inbox.latest.get(rank):
            history.append(party(rank, latest.origin, "the last that it began"))
        elif rank in inbox.greetings:
            history.append(
                party(rank, inbox.greetings[rank][0].origin, "joined, and began nothing")
            )
    departure = inbox.departures.get(lost[0])
    reason = departure.reason if departure else "its process has ended"
    message = (
        f"{own.origin.api}: {name_of(own.tag)} of {communicator} needs rank {lost[0]}, but {reason}"
    )
    detail = f"also gone: {ranks_text(lost[1:])}" if lost[1:] else ""
    if inbox.excused.intersection(lost):
        return message
    return Finding(rules.RANK_LOST, message, history, detail)
