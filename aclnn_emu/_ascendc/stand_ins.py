"""Operators that have msopgen's JSON definition, and a NumPy body in place of a kernel."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from aclnn_emu._ascendc.definitions import Attribute, Definition, Option, Port, snake_case
from aclnn_emu._ascendc.prototypes import interfaces, key_of
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.settings import SettingError
from aclnn_emu._nn.parameters import Input
from aclnn_emu._nn.user_operators import declare

_DTYPES = {"FP16": "FLOAT16", "HALF": "FLOAT16", "FP32": "FLOAT", "FLOAT32": "FLOAT"}
_DTYPES |= {"FLOAT64": "DOUBLE", "FP64": "DOUBLE", "BFLOAT16": "BF16"}
_ATTRIBUTE_TYPES = ("int", "float", "bool", "string", "list_int", "list_float", "list_bool")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _dtype(name: str) -> DType:
    word = name.strip().upper().removeprefix("DT_")
    if _DTYPES.get(word, word) not in DType.__members__:
        raise ValueError(f"{name!r} is no dtype")
    return DType[_DTYPES.get(word, word)]


def _option(entry: dict[str, Any]) -> Option:
    word = entry.get("param_type", "required")
    if word.upper() not in Option.__members__:
        raise ValueError(f"{word!r} is no param_type; accepted: required, optional, dynamic")
    return Option[word.upper()]


def _port(entry: dict[str, Any]) -> Port:
    return Port(
        entry["name"] + "", _option(entry), [_dtype(each) for each in _listed(entry["type"])]
    )


def _attribute(entry: dict[str, Any]) -> Attribute:
    kind = re.sub(r"^list_?", "list_", entry["type"].lower())
    kind = "string" if kind == "str" else kind
    if kind not in _ATTRIBUTE_TYPES:
        raise ValueError(f"{entry['type']!r} is no type; accepted: {', '.join(_ATTRIBUTE_TYPES)}")
    return Attribute(entry["name"] + "", kind, _option(entry), entry.get("default_value"))


def read_definitions(path: str) -> list[Definition]:
    try:
        return [
            Definition(
                each["op"] + "",
                [_port(entry) for entry in each.get("input_desc", ())],
                [_port(entry) for entry in each["output_desc"]],
                [_attribute(entry) for entry in each.get("attr", ())],
            )
            for each in _listed(json.loads(Path(path).read_text("utf-8-sig", "replace")))
        ]
    except KeyError as error:
        problem = f"an entry lacks {error}"
    except (TypeError, AttributeError, RecursionError):
        problem = "it is not a list of objects with op, input_desc, output_desc and attr"
    except ValueError as error:
        problem = str(error)
    raise SettingError(f"cannot load the operators of {path}: {problem}")


def _check_of(definition: Definition, names: dict[str, str]) -> Callable[[SimpleNamespace], None]:
    def check(seen: SimpleNamespace) -> None:
        given = {port: getattr(seen, names[key_of(port)]) for port in definition.ports}
        tensors = [
            (port, DType[each.dtype])
            for port, value in given.items()
            for each in (value or () if port.is_list or value is None else [value])
        ]
        for at in range(max(len(port.types) for port in given)):
            if all(port.types[at % len(port.types)] == dtype for port, dtype in tensors):
                return
        listed = ", ".join(f"{names[key_of(port)]} {dtype}" for port, dtype in tensors)
        raise ValueError(f"the definition has no combination of {listed}")

    return check


def _with_defaults(definition: Definition, body: Callable[..., Any]) -> Callable[..., Any]:
    defaults = [None] * len(definition.inputs) + [each.default for each in definition.attributes]

    def stand_in(*values: Any) -> Any:
        """A stand-in in NumPy."""
        return body(*(d if v is None else v for v, d in zip(values, defaults, strict=True)))

    return stand_in


def declare_stand_ins(definitions: list[Definition], functions: dict[str, Any]) -> None:
    """`functions` are the names that the Python file beside the definitions has defined."""
    for definition in definitions:
        body = functions.get(snake_case(definition.type))
        if not callable(body):
            raise ValueError(
                f"it needs a function {snake_case(definition.type)}, for {definition.type}"
            )
        name, header, parameters, _ = next(interfaces(definition))
        for each in parameters:
            if isinstance(each, Input):
                each.promotes = False
        check = _check_of(definition, {each.alias: each.name for each in parameters})
        code = getattr(body, "__code__", None)
        place = f"{code.co_filename}:{code.co_firstlineno}" if code else name
        declare(
            name, header, parameters, _with_defaults(definition, body), check, True, None, place
        )
