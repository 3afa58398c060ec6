"""Chooses the one frame that stands for a finding. docs/reports.md gives the rule.

It looks at nothing but the finding, so that a place stays the same from run to run.
"""

import re

from aclnn_emu._base.rules import RESOURCE_ORDER, USE_AFTER_FREE
from aclnn_emu._checks.records import Frame, Record, Step, location_of

_RELEASES = r"Free|Destroy|Release|Unmap|Unregister"
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
# A wrapper is named for what it does to the API's objects, and not for the program's own.
_VERB = (
    "(m?alloc(ate)?|create|make|new|take|acquire|free|dealloc(ate)?|destroy|release|delete"
    "|(mem)?(copy|cpy)|memset|upload|download|sync(hronize)?|launch)"
)
_NOUN = (
    "(acl|aclrt|aclnn|cann|npu|ascend|dev(ice)?|host|pinned|mem(ory)?|buf(fer)?|block|ptr|pool"
    "|workspace|tensor|scalar|array|list|stream|event|handle|op|deleter|allocator|guard|holder)s?"
)
_FILLER = "(to|from|on|int|float|bool|async|safe|checked|raw|impl)"
_WRAPPER = (
    rf"(^| ){_VERB}( ({_NOUN}|{_FILLER}))+$|(^|(^| )({_NOUN}|{_FILLER}) ){_VERB}$"
    rf"|^to (dev|device|host)$|(^| )deleter$"
)
_HOLDER = rf"(^| ){_NOUN}$"
_SPECIAL_METHODS = ("operator()", "operator=", "reset", "__init__", "__del__", "__exit__")


def _words(name: str) -> str:
    return " ".join(re.findall(_WORD, name)).lower()


def _is_wrapper(frame: Frame, api: str) -> bool:
    *_, owner, name = ["", *re.split(r"::|\.", frame.get("function", "")[-200:])]
    if name in ("operator()", "<lambda>") and re.search(_RELEASES, api):
        return True  # a smart pointer's deleter
    if name.startswith("~"):
        return bool(re.search(_HOLDER, _words(name)))
    if name == owner or name in _SPECIAL_METHODS:
        return bool(re.search(_HOLDER, _words(owner)))
    return bool(re.search(_WRAPPER, _words(name)))


def _with_lines(step: Step) -> list[Frame]:
    return [frame for frame in step["frames"] if "file" in frame]


def _outside_wrappers(step: Step, history: list[Step]) -> Frame | None:
    """A line that two parties reach from different callers is shared, whatever its name."""
    frames, shared = _with_lines(step), 0
    for other in history:
        pairs = enumerate(zip(frames, _with_lines(other), strict=False))
        differing = (depth for depth, (a, b) in pairs if location_of(a) != location_of(b))
        shared = max(shared, next(differing, 0))
    return next((each for each in frames[shared:] if not _is_wrapper(each, step["api"])), None)


def _by_interest(rule: str, history: list[Step]) -> list[Step]:
    """A deleter runs wherever a scope ends, which says little about the object."""
    first, *others = history
    frames = _with_lines(first)
    if frames and re.search(_RELEASES, first["api"]) and _is_wrapper(frames[0], first["api"]):
        if rule == USE_AFTER_FREE.id:
            return others[:1] + history
        if rule == RESOURCE_ORDER.id:
            return [step for step in others if step["role"] in ("allocated", "created")] + history
    return history


def telling_frame(rule: str, history: list[Step]) -> Frame | None:
    located = [step for step in history if step["frames"]]
    if not located:
        return None
    if not _with_lines(located[0]):
        return located[0]["frames"][0]
    found = (_outside_wrappers(step, located) for step in _by_interest(rule, located))
    return next(filter(None, found), _with_lines(located[0])[-1])


def frame_of(record: Record) -> Frame | None:
    """The frame that the record's location names, whichever release chose it."""
    frames = (frame for step in record["history"] for frame in step["frames"])
    return next((each for each in frames if location_of(each) == record["location"]), None)
