"""The cache of plans, and plans for calls that differ only in their numbers or lengths.

A call with a new step size or seed offset misses the cache. So one plan of its kind is made with a
record of its checks, and for the next call only those run again that the new numbers reach. If that
could change anything but the constants that the body gets, the call is planned afresh.
lengths.py does the like for new lengths.
"""

import itertools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from aclnn_emu._nn.bodies import INFO
from aclnn_emu._nn.conversion import compute_type, numpy_type, scalar_as
from aclnn_emu._nn.infos import ScalarInfo
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import Input, ScalarInput
from aclnn_emu._nn.plans import Modes, Plan, Planning, is_immutable
from aclnn_emu._nn.quiet import quietly
from aclnn_emu._nn.steps import Step

if TYPE_CHECKING:
    from aclnn_emu._nn.lengths import Template

_MOST_PLANS, _MOST_DRAFTS = 4096, 1024
_KEPT_REVISION = 16  # one in so many, so calls that come again are cached, and few others


class _Stage(NamedTuple):
    """One step, as it ran."""

    step: Step
    inputs: dict[str, Any]
    result: Any
    may_repeat: bool  # it left the plan alone, and took nothing that it could have changed


class _Recording(Planning):
    def __init__(self, modes: Modes, operator: Operator) -> None:
        super().__init__(modes, operator.names)
        self.stages: list[_Stage] = []
        self.values: dict[str, Any] = {}

    def effects(self) -> object:
        extras = self.single_use_because, self.refusal, self.redescribed, dict(self.rebound)
        return self.workspace, len(self.warnings), len(self.rewritten), extras

    def evaluate(self, step: Step, values: dict[str, Any]) -> Any:
        inputs, before = {name: values[name] for name in step.needs}, self.effects()
        result = step.evaluate(values)
        is_safe = all(each is self or is_immutable(each, Layout) for each in inputs.values())
        self.stages.append(_Stage(step, inputs, result, is_safe and self.effects() == before))
        self.values = values
        return result


class _Draft:
    """A plan, and what it takes to give it other numbers."""

    def __init__(self, operator: Operator, modes: Modes, decoded: Sequence[Hashable]) -> None:
        self._recording = recording = _Recording(modes, operator)
        self.plan = operator.plan(modes, decoded, planning=recording)
        self._unchanged = self.plan[:-2]
        self._effects, self._values = recording.effects(), recording.values
        self._numbers = [(at, operator.parameters[at]) for at in operator.numbers]
        tensors = (each.alias for each in operator.declared if isinstance(each, Input))
        blockwise = operator.options.get("blockwise")
        self._settled = {"promoted", blockwise, *tensors, *operator.synonyms}  # by the bound body
        self._absent = {name for name, value in self._values.items() if value is None}
        reached = {parameter.alias for _, parameter in self._numbers}
        self._stages = []
        for stage in recording.stages:
            if not reached.isdisjoint((*stage.inputs, *stage.step.provides)):
                self._stages.append(stage)
                reached.update(set(stage.step.provides) - self._settled)
        needs = (name for name in operator.body_step.needs if name not in self._values)
        self._infos = {name.removesuffix(INFO) for name in needs}
        self._scalars = {}  # the type in which the body gets each
        self.is_usable = bool(self.plan.run and self._values) and blockwise not in reached
        if self.is_usable and not operator.options.get("direct"):
            type_of = compute_type if operator.options.get("widens", True) else numpy_type
            kind = type_of(self._values["promoted"])
            scalars = (each for each in operator.declared if isinstance(each, ScalarInput))
            self._scalars = {each.alias: kind for each in scalars}

    def revised(self, decoded: Sequence[Hashable]) -> Plan | None:
        try:
            return quietly(self._revised, decoded) if self.is_usable else None
        except Exception:  # the whole of phase 1 will say what is wrong
            return None

    def _revised(self, decoded: Sequence[Hashable]) -> Plan | None:
        old = self.plan.decoded
        changed: dict[str, Any] = {}
        is_unreached = changed.keys().isdisjoint
        for at, parameter in self._numbers:
            if decoded[at] != old[at]:
                changed[parameter.alias] = parameter.restore(decoded[at])
        for step, inputs, before, may_repeat in self._stages:
            if is_unreached(inputs):
                if is_unreached(step.provides):
                    continue
                result = before
            elif not may_repeat:
                return None
            else:
                result = step.evaluate(inputs | changed)
                if "planning" in inputs and self._recording.effects() != self._effects:
                    self.is_usable = False
                    return None
            provides = step.provides
            if len(provides) == 1 and result is before:
                changed.pop(provides[0], None)
            elif not provides:
                if result != before:
                    return None
            elif not self._settled.isdisjoint(provides):
                return None
            elif len(provides) == 1:
                changed[provides[0]] = result
            else:
                changed.update(zip(provides, result, strict=True))
        constants = changed.copy()
        for name, value in changed.items():
            if name in self._absent or value is None:
                return None
            if name in self._infos:
                constants[name + INFO] = value
            if name in self._scalars:
                if type(value) is not ScalarInfo:
                    return None
                constants[name] = scalar_as(value, self._scalars[name])[()]
        return tuple.__new__(Plan, (*self._unchanged, decoded, constants))


known_plans: dict[Hashable, Plan] = {}  # by the arguments of `plan_for`
# By the kind of call. None stands for a kind that has come once, which is all that most do.
_drafts: dict[Hashable, _Draft | None] = {}
_templates: dict[Hashable, "Template | Literal[False] | None"] = {}  # False if the lengths matter
_revisions = itertools.count()


def plan_for(operator: Operator, modes: Modes, decoded: Sequence[Any]) -> Plan:
    plan = draft = template = but_numbers = but_lengths = None
    if operator.numbers:
        but_numbers = _without_numbers(operator, modes, decoded)
        if draft := _drafts.get(but_numbers):
            plan = draft.revised(decoded)
    if plan is None and operator.sized:
        but_lengths = _without_lengths(operator, modes, decoded)
        if template := _templates.get(but_lengths):
            plan = template.resized(decoded)
    if plan is None:
        if but_numbers in _drafts:
            draft = _drafts[but_numbers] = _Draft(operator, modes, decoded)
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


def _without_numbers(operator: Operator, modes: Modes, decoded: Sequence[Any]) -> Hashable:
    blanked = list(decoded)
    for at in operator.numbers:
        blanked[at] = getattr(blanked[at], "dtype", None)
    return operator, modes, *blanked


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
