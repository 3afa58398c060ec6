"""The cache of plans. A call that misses it may still revise the plan of one of its kind.

numbers.py does that for new numbers, and lengths.py for new lengths.
"""

import itertools
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Literal

from aclnn_emu._base import shim
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.plans import Modes, Plan

if TYPE_CHECKING:
    from aclnn_emu._nn.lengths import Template
    from aclnn_emu._nn.numbers import Draft

_MOST_PLANS, _MOST_DRAFTS = 4096, 1024

known_plans: dict[Hashable, Plan] = {}  # by the arguments of `plan_for`
# By the kind of call. None stands for a kind that has come once, which is all that most do.
_drafts: dict[Hashable, "Draft | None"] = {}
_templates: dict[Hashable, "Template | Literal[False] | None"] = {}  # False if the lengths matter
# One revision in 16 is kept, so calls that come again are cached, and few others.
_are_dropped = itertools.cycle([False, *[True] * 15])


def plan_for(operator: Operator, modes: Modes, decoded: tuple[Any, ...]) -> Plan:
    but_numbers = but_lengths = None
    if operator.all_but_numbers:
        but_numbers = operator, modes, operator.all_but_numbers(decoded)
        if (draft := _drafts.get(but_numbers)) and (plan := draft.revised(decoded)):
            return plan if next(_are_dropped) else _kept(operator, modes, decoded, plan)
    if kinds := operator.sized and shim.without_lengths(decoded, operator.sized):
        but_lengths = operator, modes, kinds
        if template := _templates.get(but_lengths):
            plan = template.resized(decoded)
            return plan if next(_are_dropped) else _kept(operator, modes, decoded, plan)
    plan = _planned(operator, modes, decoded, but_numbers)
    if but_lengths and template is None and plan.run:
        template = _template(operator, modes, plan) if but_lengths in _templates else None
        _keep(_templates, but_lengths, template, _MOST_DRAFTS)
    return _kept(operator, modes, decoded, plan)


def _planned(operator: Operator, modes: Modes, decoded: tuple[Any, ...], kind: Hashable) -> Plan:
    if kind in _drafts:
        from aclnn_emu._nn.numbers import Draft  # most runs never ask

        draft = _drafts[kind] = Draft(operator, modes, decoded)
        return draft.plan
    plan = operator.plan(modes, decoded)
    if kind:
        _keep(_drafts, kind, None, _MOST_DRAFTS)
    return plan


def _kept(operator: Operator, modes: Modes, decoded: tuple[Any, ...], plan: Plan) -> Plan:
    _keep(known_plans, (operator, modes, decoded), plan, _MOST_PLANS)
    return plan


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
