"""The cache of plans, and plans for calls that differ only in their numbers.

A call with a new step size or seed offset misses the cache. So one plan of its kind is made with a
record of its checks, and for the next call only those run again that the new numbers reach. If that
could change anything but the constants that the body gets, the call is planned afresh.
"""

import enum
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from aclnn_emu._base.products import Chip
from aclnn_emu._nn.bodies import INFO
from aclnn_emu._nn.conversion import compute_type, numpy_type, scalar_as
from aclnn_emu._nn.infos import ScalarInfo
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import Input, ScalarInput
from aclnn_emu._nn.plans import Modes, Plan, Planning
from aclnn_emu._nn.quiet import quietly
from aclnn_emu._nn.steps import Step

_MOST_PLANS, _MOST_DRAFTS = 4096, 1024
_KEPT_REVISION = 16  # one in so many, so numbers that come again are cached, and few others
_IMMUTABLE = (int, float, str, bytes, enum.Enum, type(None), frozenset, Layout, Chip)


class _Stage(NamedTuple):
    """One step, as it ran."""

    step: Step
    inputs: dict[str, Any]
    result: Any
    may_repeat: bool  # it left the plan alone, and took nothing that it could have changed


def _is_immutable(value: object) -> bool:
    if isinstance(value, _IMMUTABLE):
        return True
    return isinstance(value, tuple) and all(map(_is_immutable, value))


class _Recording(Planning):
    def __init__(self, modes: Modes, operator: Operator) -> None:
        super().__init__(modes, operator.names)
        self.stages: list[_Stage] = []
        self.values: dict[str, Any] = {}

    def effects(self) -> object:
        extras = self.single_use_because, self.refusal, self.redescribed, dict(self.rebound)
        return self.workspace, len(self.warnings), extras

    def evaluate(self, step: Step, values: dict[str, Any]) -> Any:
        inputs, before = {name: values[name] for name in step.needs}, self.effects()
        result = step.evaluate(values)
        is_safe = all(each is self or _is_immutable(each) for each in inputs.values())
        self.stages.append(_Stage(step, inputs, result, is_safe and self.effects() == before))
        self.values = values
        return result


class _Draft:
    """A plan, and what it takes to give it other numbers."""

    def __init__(self, operator: Operator, modes: Modes, decoded: Sequence[Hashable]) -> None:
        self._recording = recording = _Recording(modes, operator)
        self.plan = operator.plan(modes, decoded, planning=recording)
        self.revisions = 0
        self._unchanged = self.plan[:-2]
        self._effects, self._values = recording.effects(), recording.values
        self._numbers = [(at, operator.parameters[at]) for at in operator.numbers]
        reached = {parameter.alias for _, parameter in self._numbers}
        self._stages = []
        for stage in recording.stages:
            if not reached.isdisjoint((*stage.inputs, *stage.step.provides)):
                self._stages.append(stage)
                reached.update(stage.step.provides)
        tensors = (each.alias for each in operator.declared if isinstance(each, Input))
        self._settled = {
            "promoted",
            operator.options.get("blockwise"),
            *tensors,
            *operator.synonyms,
            *(name for name, value in self._values.items() if value is None),
        }
        needs = (name for name in operator.body_step.needs if name not in self._values)
        self._infos = {name.removesuffix(INFO) for name in needs}
        self._scalars = {}  # the type in which the body gets each
        self.is_usable = bool(self.plan.run and self._values)
        if self.is_usable and not operator.options.get("direct"):
            type_of = compute_type if operator.options.get("widens", True) else numpy_type
            kind = type_of(self._values["promoted"])
            scalars = (each for each in operator.declared if isinstance(each, ScalarInput))
            self._scalars = {each.alias: kind for each in scalars}

    def revised(self, decoded: Sequence[Hashable]) -> Plan | None:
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
            if len(step.provides) == 1:
                if result is before:
                    changed.pop(step.provides[0], None)
                else:
                    changed[step.provides[0]] = result
            elif step.provides:
                changed.update(zip(step.provides, result, strict=True))
            elif result != before:
                return None
        constants = changed.copy()
        for name, value in changed.items():
            if name in self._settled or value is None:
                return None
            if name in self._infos:
                constants[name + INFO] = value
            if name in self._scalars:
                if type(value) is not ScalarInfo:
                    return None
                constants[name] = scalar_as(value, self._scalars[name])[()]
        return tuple.__new__(Plan, (*self._unchanged, decoded, constants))


known_plans: dict[Hashable, Plan] = {}  # by the arguments of `plan_for`
# None stands for a kind that has come once, which is all that most do.
_drafts: dict[Hashable, _Draft | None] = {}


def plan_for(operator: Operator, modes: Modes, decoded: Sequence[Hashable]) -> Plan:
    plan = None
    if operator.numbers:
        blanked = list(decoded)
        for at in operator.numbers:
            blanked[at] = getattr(blanked[at], "dtype", None)
        kind = (operator, modes, *blanked)
        draft = _drafts.get(kind)
        if draft and draft.is_usable:
            try:
                plan = quietly(draft.revised, decoded)
            except Exception:  # the whole of phase 1 will say what is wrong
                plan = None
            draft.revisions += 1
            if plan and draft.revisions % _KEPT_REVISION != 1:
                return plan
        elif kind in _drafts:
            draft = _drafts[kind] = _Draft(operator, modes, decoded)
            plan = draft.plan
        else:
            _keep(_drafts, kind, None, _MOST_DRAFTS)
    plan = plan or operator.plan(modes, decoded)
    _keep(known_plans, (operator, modes, decoded), plan, _MOST_PLANS)
    return plan


def _keep(cache: dict[Hashable, Any], key: Hashable, value: object, capacity: int) -> None:
    if len(cache) >= capacity:
        cache.clear()
    cache[key] = value
