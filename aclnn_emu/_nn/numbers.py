"""Plans for calls that differ only in their numbers, such as a step size or a seed offset.

One plan of the kind is made with a record of its checks, and for the next call only those run again
that the new numbers reach. If that changes anything but the constants that the body gets, the call
is planned afresh.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from operator import is_, ne
from typing import Any, NamedTuple

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.bodies import INFO
from aclnn_emu._nn.conversion import compute_type, numpy_scalar, numpy_type
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import Input, ScalarInput
from aclnn_emu._nn.plans import Modes, Plan, Planning, is_immutable
from aclnn_emu._nn.quiet import quietly
from aclnn_emu._nn.steps import Step


class _Stage(NamedTuple):
    """One step, as it ran."""

    step: Step
    inputs: tuple[Any, ...]  # the values that it needs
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
        inputs, before = tuple(values[name] for name in step.needs), self.effects()
        result = step.evaluate(values)
        is_safe = all(each is self or is_immutable(each, Layout) for each in inputs)
        self.stages.append(_Stage(step, inputs, result, is_safe and self.effects() == before))
        self.values = values
        return result


class _Route(NamedTuple):
    """What follows if certain numbers change. It holds plain tuples, which unpack fastest."""

    # The position, the alias, `restore`, and for a scalar the dtype that it must keep.
    numbers: list[tuple[int, str, Callable[[Any], Any], DType | None]]
    # A function, the names and old values of its arguments, what it provides, and its old result.
    checks: list[tuple[Callable[..., Any], tuple[str, ...], tuple[Any, ...], tuple[str, ...], Any]]
    # The key of the body's argument, the value's name, its old value, and a scalar's NumPy type.
    constants: list[tuple[Any, str, Any, Any]]


class Draft:
    """A plan, and what it takes to give it other numbers."""

    def __init__(self, operator: Operator, modes: Modes, decoded: Sequence[Hashable]) -> None:
        self._operator, self._recording = operator, _Recording(modes, operator)
        self.plan = operator.plan(modes, decoded, planning=self._recording)
        self._unchanged, self._effects = self.plan[:-2], self._recording.effects()
        self._routes: dict[tuple[bool, ...], _Route] = {}  # by the arguments that differ
        self._is_usable = bool(self.plan.run and self._recording.values)

    def revised(self, decoded: Sequence[Hashable]) -> Plan | None:
        try:
            return quietly(self._revised, decoded) if self._is_usable else None
        except Exception:  # the whole of phase 1 will say what is wrong
            return None

    def _revised(self, decoded: Sequence[Hashable]) -> Plan | None:
        differ = tuple(map(ne, decoded, self.plan.decoded))
        numbers, checks, constants = self._routes.get(differ) or self._route(differ)
        changed, revised = {}, []
        for at, alias, restore, dtype in numbers:
            value = changed[alias] = restore(decoded[at])
            if dtype is not None and value.dtype is not dtype:
                return None
        for check, names, inputs, provides, before in checks:
            result = check(*map(changed.get, names, inputs))
            if not provides:
                if result != before:
                    return None
            elif len(provides) == 1:
                changed[provides[0]] = result
            else:
                changed.update(zip(provides, result, strict=True))
        for key, name, before, kind in constants:
            value = changed[name]
            if value is not before:
                if value is None or before is None:  # the body was bound to one or the other
                    return None
                revised.append((key, value if kind is None else numpy_scalar(value, kind)))
        return tuple.__new__(Plan, (*self._unchanged, decoded, revised))

    def _route(self, differ: tuple[bool, ...]) -> _Route:
        operator, route = self._operator, _Route([], [], [])
        for at, parameter in enumerate(operator.parameters):
            if differ[at]:
                is_scalar, old = isinstance(parameter, ScalarInput), self.plan.decoded[at]
                dtype = getattr(old, "dtype", DType.UNDEFINED) if is_scalar else None
                route.numbers.append((at, parameter.alias, parameter.restore, dtype))
        reached = {alias for _, alias, _, _ in route.numbers}
        tensors = (each.alias for each in operator.declared if isinstance(each, Input))
        blockwise = operator.options.get("blockwise")
        settled = {"promoted", blockwise, *tensors, *operator.synonyms}  # by the bound body
        if blockwise in reached:
            raise ValueError("the blocks depend on a number")
        for stage in self._recording.stages:
            needs, provides = stage.step.needs, stage.step.provides
            if not reached.isdisjoint((*needs, *provides)):
                is_settled = not settled.isdisjoint(provides)
                check = self._repeater(
                    stage, stage.may_repeat and not (is_settled and provides[1:])
                )
                if is_settled and not provides[1:]:
                    provides = ()  # so it must give the same
                route.checks.append((check, needs, stage.inputs, provides, stage.result))
                reached.update(set(provides) - settled)
        values = self._recording.values
        for key, asked in operator.body_step.keyed:
            if (name := asked if asked in values else asked.removesuffix(INFO)) in reached:
                route.constants.append((key, name, values[name], self._scalar_type(asked)))
        self._routes[differ] = route
        return route

    def _repeater(self, stage: _Stage, may_repeat: bool) -> Callable[..., Any]:
        """It takes what the step needs by position."""
        if not may_repeat:
            return functools.partial(_recalled, stage)
        if stage.step.keywords or "planning" in stage.step.needs:
            return functools.partial(self._repeat_with_care, stage.step)
        return stage.step.function

    def _repeat_with_care(self, step: Step, *inputs: Any) -> Any:
        result = step.evaluate(dict(zip(step.needs, inputs, strict=True)))
        if "planning" in step.needs and self._recording.effects() != self._effects:
            self._is_usable = False
            raise ValueError("the check has added to the plan")
        return result

    def _scalar_type(self, name: str) -> Any:
        options, declared = self._operator.options, self._operator.declared
        is_scalar = any(isinstance(each, ScalarInput) and each.alias == name for each in declared)
        if options.get("direct") or not is_scalar:
            return None
        type_of = compute_type if options.get("widens", True) else numpy_type
        return type_of(self._recording.values["promoted"])


def _recalled(stage: _Stage, *inputs: Any) -> Any:
    if not all(map(is_, inputs, stage.inputs)):
        raise ValueError("the check cannot run again")
    return stage.result
