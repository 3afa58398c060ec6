"""Plans for calls that differ only in the lengths of their small, dense tensors.

Phase 1 runs once on stand-ins, which tell only whether two lengths are equal and raise at any other
question. If it gets through, no check depends on the lengths, and one plan serves for them all.
"""

import operator as comparisons
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from aclnn_emu._base.shim import copy_as
from aclnn_emu._nn.bodies import INFO
from aclnn_emu._nn.infos import TensorInfo
from aclnn_emu._nn.layout import SMALL_SIZE, Layout, row_major
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.plans import (
    Modes,
    Operand,
    Plan,
    Planning,
    is_immutable,
    usual_workspace,
)
from aclnn_emu._runtime.blocks import READ, WRITE


def _refuse() -> NoReturn:
    raise TypeError("that depends on the lengths")


class _Unknown:
    """Arithmetic and hashing raise a TypeError too, since it defines neither."""

    def __eq__(self, other: object) -> bool:
        _refuse()

    def __bool__(self) -> bool:
        _refuse()

    def __repr__(self) -> str:
        _refuse()


class _Length(_Unknown):
    """A factor times some lengths, each of them over 1. Lengths with different numbers differ."""

    def __init__(self, factor: int, lengths: list[int]) -> None:
        self._term = factor, sorted(lengths)
        self._bounds = factor << len(lengths), factor * SMALL_SIZE ** len(lengths)

    def __mul__(self, other: object) -> "_Length":
        factor, lengths = self._term
        if isinstance(other, _Length):
            return _Length(factor * other._term[0], lengths + other._term[1])
        return _Length(factor * other, lengths) if type(other) is int and other > 0 else _refuse()

    __rmul__ = __mul__

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Length):
            return False if other in (-1, 0, 1) else _refuse()
        are_plain = self._bounds[0] == other._bounds[0] == 2
        return self._term == other._term or (False if are_plain else _refuse())

    def _compare(self, test: Callable[[Any, Any], bool], other: object) -> bool:
        if isinstance(other, _Length):
            return test(0, 0) if self._term == other._term else _refuse()
        lowest, highest = (test(bound, other) for bound in self._bounds)
        return lowest if lowest == highest else _refuse()

    def __lt__(self, other: object) -> bool:
        return self._compare(comparisons.lt, other)

    def __le__(self, other: object) -> bool:
        return self._compare(comparisons.le, other)

    def __gt__(self, other: object) -> bool:
        return self._compare(comparisons.gt, other)

    def __ge__(self, other: object) -> bool:
        return self._compare(comparisons.ge, other)


def _stand_in(layout: Layout) -> Layout:
    shape: Any = tuple(1 if each == 1 else _Length(1, [each]) for each in layout.shape)
    unknown: Any = _Unknown()
    made = Layout(shape, row_major(shape), 0, layout.dtype, layout.format, unknown)
    made.offset = made.byte_offset = unknown
    return made


class Template:
    """A plan that serves any call of its kind. For a plan that cannot, making one raises."""

    def __init__(self, operator: Operator, modes: Modes, plan: Plan) -> None:
        self._first, self._same = plan[:3], plan[4:-2]
        places = [at for at in operator.sized if plan.decoded[at]]
        pairs = list(zip(places, plan.operands, strict=True))
        parameters: Sequence[Any] = operator.parameters
        self._operands = [(at, Operand(x.name, x.layout, parameters[at], x.use)) for at, x in pairs]
        decoded: list[Any] = list(plan.decoded)
        for at in places:
            decoded[at] = _stand_in(decoded[at])
        planning = Planning(modes, operator.names)
        values = operator.checked(planning, list(zip(parameters, decoded, strict=True)))
        if values is None or planning.rebound or planning.redescribed:
            raise TypeError("the plan has layouts of its own")
        if not is_immutable(planning.workspace):
            raise TypeError("the workspace depends on the lengths")
        is_usual = planning.workspace is None
        self._written = [at for at, operand in pairs if is_usual and operand.mode & WRITE]
        self._infos = []  # the tensors whose descriptions the body takes
        arrays = {operand.alias for operand in plan.operands if operand.mode & READ}
        if operator.options.get("direct"):
            arrays = set(operator.names)
        for key, name in operator.body_step.keyed:
            value = values.get(name, values.get(name.removesuffix(INFO)))
            if not isinstance(value, TensorInfo):
                if not (is_immutable(value) or value is operator.fixed.get(name)):
                    raise TypeError(f"the body's {name} may hold a length")
            elif name not in arrays:
                self._infos.append((key, value.name, decoded.index(value.layout)))

    def resized(self, decoded: Sequence[Any]) -> Plan:
        operands, infos, written = [], [], 0
        for at, model in self._operands:
            operands.append(operand := copy_as(Operand, model, Operand))
            operand.layout = decoded[at]
        for key, name, at in self._infos:
            infos.append((key, TensorInfo(name, decoded[at])))
        for at in self._written:
            written += decoded[at].nbytes
        run, workspace, warnings = self._first
        workspace = usual_workspace(written) if written else workspace
        fields = run, workspace, warnings, operands, *self._same, decoded, infos
        return tuple.__new__(Plan, fields)
