"""The aclnn functions that the vendor's build generates from a definition."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from aclnn_emu._ascendc.definitions import Attribute, Definition, Port, snake_case
from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn import parameters as kinds
from aclnn_emu._nn.parameters import Parameter

_PLAIN: dict[str, type[Parameter]] = {"int": kinds.Value, "float": kinds.Real, "bool": kinds.Bool}
_LISTS = {"list_int": kinds.Ints, "list_float": kinds.Floats, "list_bool": kinds.Bools}
_VALUE_LISTS: dict[int, type[kinds.Ints]] = {DType.FLOAT: kinds.Floats, DType.BOOL: kinds.Bools}
# A parameter cannot be called any of these.
_TAKEN = (
    "workspaceSize executor auto bool break case char class const continue default delete do "
    "double else enum float for if inline int long new operator register restrict return short "
    "signed static struct switch template this union unsigned void while and or not xor linux unix"
)


class Interface(NamedTuple):
    """One phase 1. Each parameter's alias is `key_of` what it stands for."""

    name: str
    header: str
    parameters: list[Parameter]
    launched_by: str


def key_of(declared: Port | Attribute) -> str:
    """An input and an output of one name are one parameter."""
    return declared.name + (":" if isinstance(declared, Port) else "=")


def _camel_case(name: str) -> str:
    first, *others = re.findall(r"[A-Za-z0-9]+", name) or ["x"]
    joined: str = (
        first[0].lower() + first[1:] + "".join(each[0].upper() + each[1:] for each in others)
    )
    return "x" * joined[0].isdigit() + joined


def _input(definition: Definition, port: Port, takes_values: bool) -> Parameter:
    name = _camel_case(port.name)
    options: dict[str, Any] = {"alias": key_of(port), "optional": port.is_optional}
    if definition.is_in_place(port):
        return (kinds.InOutList if port.is_list else kinds.InOut)(name + "Ref", **options)
    name += "Optional" * port.is_optional
    if port.form.startswith("scalar"):
        return (kinds.ScalarInput if port.form == "scalar" else kinds.ScalarInputList)(
            name, **options
        )
    if port.form == "values" and takes_values:
        return _VALUE_LISTS.get([*port.types, -1][0], kinds.Ints)(name, **options)
    return (kinds.InputList if port.is_list else kinds.Input)(name, **options)


def _attribute(attribute: Attribute) -> Parameter:
    name, alias = _camel_case(attribute.name), key_of(attribute)
    if attribute.type in _PLAIN:
        return _PLAIN[attribute.type](name, alias=alias)
    name += "Optional" * attribute.is_optional
    if attribute.type == "string":
        return kinds.Text(name, "char *", alias=alias)
    return _LISTS[attribute.type](name, alias=alias, optional=attribute.is_optional)


def _output(definition: Definition, port: Port) -> Parameter:
    name = "out" if len(definition.outputs) == 1 else _camel_case(port.name) + "Out"
    kind = kinds.OutputList if port.is_list else kinds.Output
    name += "Optional" * port.is_optional
    return kind(name, alias=key_of(port), optional=port.is_optional, const=port.form != "resized")


def _parameters(definition: Definition, version: int, takes_values: bool) -> list[Parameter]:
    listed = [
        *(
            _input(definition, each, takes_values)
            for each in definition.inputs
            if each.version <= version
        ),
        *(_attribute(each) for each in definition.attributes if each.version <= version),
        *(
            _output(definition, each)
            for each in definition.outputs
            if not definition.is_in_place(each)
        ),
    ]
    taken = set(_TAKEN.split())
    for each in listed:
        while each.name in taken:
            each.name += "_"
        taken.add(each.name)
    return listed


def interfaces(definition: Definition) -> Iterator[Interface]:
    declared: list[Port | Attribute] = [*definition.inputs, *definition.attributes]
    for version in sorted({0, *(each.version for each in declared)}):
        suffix = f"V{version}" if version else ""
        name = f"aclnn{definition.type}{suffix}"
        header = f"aclnn_{snake_case(definition.type)}{suffix and '_' + suffix.lower()}.h"
        yield Interface(name, header, _parameters(definition, version, True), name)
        if any(each.form == "values" for each in definition.inputs):
            yield Interface(name + "Tensor", header, _parameters(definition, version, False), name)
