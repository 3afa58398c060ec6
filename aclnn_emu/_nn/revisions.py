"""The cache of plans. A call that misses it may still revise the plan of one of its kind.

numbers.py does that for new numbers, and lengths.py for new lengths.
"""

import itertools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.plans import Modes, Plan

if TYPE_CHECKING:
    from aclnn_emu._nn.lengths import Template
    from aclnn_emu._nn.numbers import Draft

_MOST_PLANS, _MOST_DRAFTS = 4096, 1024
_KEPT_REVISION = 16  # one in so many, so calls that come again are cached, and few others

known_plans: dict[Hashable, Plan] = {}  # by the arguments of `plan_for`
# By the kind of call. None stands for a kind that has come once, which is all that most do.
_drafts: dict[Hashable, "Draft | None"] = {}
_templates: dict[Hashable, "Template | Literal[False] | None"] = {}  # False if the lengths matter
_revisions = itertools.count()


def plan_for(operator: Operator, modes: Modes, decoded: Sequence[Any]) -> Plan:
    plan = draft = template = but_numbers = but_lengths = None
    if operator.all_but_numbers:
        but_numbers = operator, modes, operator.all_but_numbers(decoded)
        if draft := _drafts.get(but_numbers):
            plan = draft.revised(decoded)
    if plan is None and operator.sized:
        but_lengths = _without_lengths(operator, modes, decoded)
        if template := _templates.get(but_lengths):
            plan = template.resized(decoded)
    if plan is None:
        if but_numbers in _drafts:
            from aclnn_emu._nn.numbers import Draft  # most runs never ask

            draft = _drafts[but_numbers] = Draft(operator, modes, decoded)
            plan = draft.plan
        else:
            plan = operator.plan(modes, decoded)
        if but_lengths and template is None and plan.run:
            template = _template(operator, modes, plan) if but_lengths in _templates else None
            _keep(_templates, but_lengths, template, _MOST_DRAFTS)
    elif next(_revisions) % _KEPT_REVISION:
        return plan
    if but_numbers and not draft:
        _keep(_drafts, but_numbers, None, _MOST_DRAFTS)
    _keep(known_plans, (operator, modes, decoded), plan, _MOST_PLANS)
    return plan


def _without_lengths(operator: Operator, modes: Modes, decoded: Sequence[Any]) -> Hashable:
    """Equal for calls whose lengths are 1, and equal each other, in the same places."""
    blanked, lengths = list(decoded), [1]
    for at in operator.sized:
        if layout := decoded[at]:
            if not layout.kind:
                return None
            blanked[at] = layout.kind
            lengths += layout.shape
    return operator, modes, *blanked, *map(lengths.index, lengths)


def _template(operator: Operator, modes: Modes, plan: Plan) -> "Template | Literal[False]":
    from aclnn_emu._nn.lengths import Template  # most runs never ask

    try:
        return Template(operator, modes, plan)
    except (TypeError, ValueError):
        return False


def _keep(cache: dict[Hashable, Any], key: Hashable, value: object, capacity: int) -> None:
    if len(cache) >= capacity:
        cache.clear()
    cache[key] = value
