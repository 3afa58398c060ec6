"""What ranks tell each other. Between processes a message is JSON, and perhaps a payload."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from aclnn_emu._base.findings import Origin
from aclnn_emu._base.stacks import Address, Line, portable_stack

# Numbers one rank's operations: a channel, such as "collective", and a count from 1.
Tag = tuple[str, int]


class Arrival(NamedTuple):
    """An operation has come to the head of the sender's stream."""

    origin: Origin
    tag: Tag
    terms: Mapping[str, str]  # on which all ranks must agree
    sends: Sequence[str] = ()  # by rank, where amounts differ from pair to pair
    expects: Sequence[str] = ()


class Greeting(NamedTuple):
    """The sender is joining the communicator."""

    origin: Origin
    size: int
    device: int
    process: str


class Joined(NamedTuple):
    """The sender has every rank's greeting."""


class Data(NamedTuple):
    """Its payload is the next piece of an operation."""

    tag: Tag


class Departure(NamedTuple):
    """The sender takes no further part."""

    origin: Origin
    reason: str


class Excuse(NamedTuple):
    """A fault was injected into the sender, so it has cause to leave early."""


class Verdict(NamedTuple):
    """These communicators can do no more. The cause has been reported."""

    keys: Sequence[str]
    status: int  # for HcclGetCommAsyncError
    reason: str


class Rumour(NamedTuple):
    """What the sender knows of the processes that wait. deadlocks.py explains it."""

    standings: Mapping[str, Any]


Message = Arrival | Greeting | Joined | Data | Departure | Excuse | Verdict | Rumour
_KINDS = {kind.__name__: kind for kind in Message.__args__}


class Envelope(NamedTuple):
    key: str  # of the communicator
    sender: int
    receiver: int
    message: Message


def plain_origin(origin: Origin) -> list[Any]:
    return [origin.api, portable_stack(origin.stack)]


def origin_from(plain: Sequence[Any]) -> Origin:
    api, stack = plain
    return Origin(api, tuple(Address(*at) if len(at) == 2 else Line(*at) for at in stack))


def encode(envelope: Envelope) -> bytes:
    *route, message = envelope
    plain = [route, type(message).__name__, envelope.message._asdict()]
    return json.dumps(plain, default=plain_origin).encode()


def decode(text: bytes) -> Envelope:
    (key, sender, receiver), kind, fields = json.loads(text)
    if "origin" in fields:
        fields["origin"] = origin_from(fields["origin"])
    if "tag" in fields:
        fields["tag"] = tuple(fields["tag"])
    return Envelope(key, sender, receiver, _KINDS[kind](**fields))
