"""An IR operator is a row: its type, its signature, and how it is lowered.

A signature lists the IR's names. `x` is an input, `x?` an optional and `x*` a dynamic one, and `>y`
an output. `axis=0` is an attribute with its default, and `axis:Int` a required one.
"""

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

from aclnn_emu._base.dtypes import DType

Lower = Callable[..., Any]
_KINDS = {bool: "Bool", int: "Int", float: "Float", str: "String", list: "ListInt"}


class Attribute(NamedTuple):
    name: str
    kind: str  # as REG_OP spells it
    default: Any  # None if it is required

    def __str__(self) -> str:
        shown = list(self.default) if isinstance(self.default, tuple) else self.default
        return self.name if shown is None else f"{self.name}={shown}"


class Form(NamedTuple):
    """`lower` takes a Lowering, the inputs and the attributes, and returns the outputs."""

    type: str
    inputs: list[str]
    outputs: list[str]
    attributes: list[Attribute]
    lower: Lower
    counterparts: list[str]  # the aclnn operators of which it is the graph form
    family: str  # the only one that has it, if any


FORMS: dict[str, Form] = {}


def _attribute(word: str) -> Attribute:
    name, has_default, text = word.partition("=")
    name, _, kind = name.partition(":")
    if not has_default:
        return Attribute(name, kind, None)
    if text.startswith("DT_"):
        return Attribute(name, kind or "Type", DType[text.removeprefix("DT_")])
    default = ast.literal_eval(text)
    return Attribute(
        name, _KINDS[type(default)], tuple(default) if type(default) is list else default
    )


def form(types: str, signature: str, counterparts: str, lower: Lower, family: str = "") -> None:
    """Several types may share a row. `counterparts` are aclnn operators, without that prefix."""
    words = signature.split()
    attributes = [_attribute(word) for word in words if "=" in word or ":" in word]
    ports = [word for word in words if "=" not in word and ":" not in word]
    inputs = [word for word in ports if not word.startswith(">")]
    outputs = [word[1:] for word in ports if word.startswith(">")]
    names = ["aclnn" + each for each in counterparts.split()]
    for each in types.split():
        FORMS[each] = Form(each, inputs, outputs, attributes, lower, names, family)


def direct(types: str, signature: str, operator: str, *more: object, **options: object) -> None:
    """The operator takes the inputs, the attributes and then `more`, in that order."""

    def lower(g: Any, *arguments: Any) -> Any:
        return getattr(g, operator)(*arguments, *more, **options)

    form(types, signature, operator, lower)
