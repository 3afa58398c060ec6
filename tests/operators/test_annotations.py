"""Arguments go by name, which mypy cannot follow, so their annotations are compared here.

None is left out of the comparison, since an earlier check may have refused it.
"""

import inspect
import types
import typing

import numpy as np
import pytest

from aclnn_emu._collectives.fused import Group, Ranks
from aclnn_emu._nn.parameters import Weight
from aclnn_emu._nn.weights import Matrices
from aclnn_emu._ops import all_operators, kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo

# A subclass comes before its base.
PLAIN = {
    kit.Bool: bool,
    kit.Value: int,
    kit.Real: float,
    kit.DataType: DType,
    Group: Ranks,
    kit.Text: str,
    kit.Floats: tuple[float, ...],
    kit.Bools: tuple[bool, ...],
    kit.Ints: tuple[int, ...],
}
CONTEXT = {"chip": kit.Chip, "planning": kit.Planning, "combined": DType, "promoted": DType}


def members(hint):
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return [
        each for each in (typing.get_args(hint) if is_union else [hint]) if each is not type(None)
    ]


def fits(actual, declared):
    """Whether some member of the one union is some member of the other."""
    pairs = [(a, d) for a in members(actual) for d in members(declared)]
    return not members(actual) or any(is_a(*pair) for pair in pairs)


def is_a(actual, declared):
    own, wanted = (typing.get_origin(each) or each for each in (actual, declared))
    if typing.Any in (own, wanted) or not (isinstance(own, type) and isinstance(wanted, type)):
        return True
    if not (issubclass(own, wanted) or (own, wanted) == (int, float)):
        return False
    inner = typing.get_args(actual), typing.get_args(declared)
    return own not in (tuple, list) or not all(inner) or fits(inner[0][0], inner[1][0])


def in_phase_1(parameter):
    if isinstance(parameter, Input | kit.ScalarInput):
        member = TensorInfo if isinstance(parameter, Input) else kit.ScalarInfo
        return tuple[member, ...] if parameter.is_list else member
    return next((hint for kind, hint in PLAIN.items() if isinstance(parameter, kind)), typing.Any)


def in_body(parameter, is_direct):
    """None if the body gets what phase 1 left."""
    if isinstance(parameter, Weight) and not is_direct:
        return list[Matrices] if parameter.is_list else Matrices
    if isinstance(parameter, Input) and (is_direct or parameter.mode != Output.mode):
        return list[Array] if parameter.is_list else Array
    if isinstance(parameter, kit.ScalarInput) and not is_direct:
        return list[Array | np.generic] if parameter.is_list else Array | np.generic
    return None


def signature(function):
    return inspect.signature(function, eval_str=True)


def mismatches(step, known):
    if isinstance(step.function, np.ufunc):
        return
    own = signature(step.function)
    for argument, names in own.bind(*step.positional, **dict(step.keywords)).arguments.items():
        hint = own.parameters[argument].annotation
        names = tuple(names.values()) if isinstance(names, dict) else names
        for name in names if isinstance(names, tuple) else [names]:
            if hint is not own.empty and not fits(known.get(name, typing.Any), hint):
                yield f"{step.function}: {argument} is declared {hint}, but gets {known[name]}"


def provided(step):
    function, count = step.function, len(step.provides)
    hint = function if isinstance(function, type) else signature(function).return_annotation
    if count == 1:
        return [typing.Any if hint is inspect.Signature.empty else hint]
    if hasattr(hint, "_fields"):
        return typing.get_type_hints(hint).values()
    parts = typing.get_args(hint)
    return parts if len(parts) == count and ... not in parts else [typing.Any] * count


def all_mismatches(operator):
    passed = {each.alias: each for each in operator.parameters} | operator.synonyms
    known = CONTEXT | {name: type(value) for name, value in operator.fixed.items()}
    known |= {name: in_phase_1(each) for name, each in passed.items()}
    for step in filter(None, (operator.promotion, *operator.checks, *operator.shapes.values())):
        yield from mismatches(step, known)
        known.update(zip(step.provides, provided(step), strict=True) if step.provides else ())
    known |= {f"{name}_info": hint for name, hint in known.items()}
    is_direct = operator.options.get("direct")
    parameters = {each.alias: each for each in operator.declared}
    for name, each in (parameters | operator.synonyms if is_direct else parameters).items():
        known[name] = in_body(each, is_direct) or known[name]
    yield from mismatches(operator.body_step, known | {"launch": kit.Launch, "into": Array})


def test_each_annotation_is_that_of_the_value_it_names():
    operators = all_operators().values()
    assert operators
    assert [f"{each.name}: {text}" for each in operators for text in all_mismatches(each)] == []


def _count(x: TensorInfo) -> int: ...
def _takes_an_array(x: Array) -> None: ...
def _takes_a_shape(count: tuple[int, ...]) -> None: ...
def _takes_tensors(sizes: tuple[TensorInfo, ...]) -> None: ...


@pytest.mark.parametrize(
    ("check", "body"),
    [
        (_takes_an_array, np.negative),
        (_takes_a_shape, np.negative),
        (_takes_tensors, np.negative),
        (_count, _count),
    ],
)
def test_a_wrong_annotation_is_noticed(check, body):
    parameters = Input("x"), kit.Ints("sizes"), Output("out")
    options = {"checks": [kit.provide("count", _count), check]}
    assert len(list(all_mismatches(kit.Operator("aclnnWrong", "", parameters, body, options)))) == 1
