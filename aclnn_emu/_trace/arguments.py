"""Decodes a call's raw C values by their types: the inputs before it, the outputs after it."""

import functools
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aclnn_emu._base import shim
from aclnn_emu._base.c_types import POINTER, RECORD, VOID
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.prototypes import code_of
from aclnn_emu._runtime.calls import Call
from aclnn_emu._trace.labels import handle_label, place_label
from aclnn_emu._trace.signatures import enumerations, signature
from aclnn_emu._trace.values import SHOWN, listed, number_text

# For each array, the parameter that holds its length.
_LENGTHS = {"viewDims": "viewDimsNum", "stride": "viewDimsNum", "storageDims": "storageDimsNum"}
_LENGTHS |= {"value": "size", "attrsIndexes": "numAttrs"}
_BATCHES = dict.fromkeys(("dsts", "destMaxs", "srcs", "sizes"), "numBatches")
_LENGTHS |= _BATCHES
_VARYING = ("timestamp", "ms", "threadId")
_LONGEST_TEXT = 80


class _Parameter(NamedTuple):
    name: str
    c_type: str  # without const; for an array or an output, that of the element
    is_output: bool = False
    length_at: int | None = None


def _handle_types(kind: type[Handled] = Handled) -> Iterator[str]:
    for each in kind.__subclasses__():
        if c_type := getattr(each, "c_type", ""):
            yield from (c_type, c_type + "*")
        yield from _handle_types(each)


@functools.cache
def _is_number(c_type: str) -> bool:
    is_named = c_type == "char" or c_type in enumerations()
    return code_of(c_type) not in (POINTER, RECORD, VOID) and not is_named


@functools.cache
def _is_handle(c_type: str) -> bool:
    """The headers make a handle either a `void *` or a pointer to a structure."""
    is_pointer = c_type.endswith("*")
    return c_type in set(_handle_types()) and is_pointer == (code_of(c_type.rstrip("*")) == RECORD)


def _bare(c_type: str) -> str:
    return re.sub(r"\bconst\b| ", "", c_type)


def _is_element(c_type: str) -> bool:
    return _is_number(c_type) or c_type in enumerations() or c_type == "void*" or _is_handle(c_type)


@functools.cache
def _parameters(function: str) -> list[_Parameter]:
    declared = signature(function).parameters
    names = [name for _, name in declared]
    parameters = []
    for c_type, name in declared:
        bare = _bare(c_type)
        is_read = c_type.startswith("const ") or name in _BATCHES or name == "attrsIndexes"
        if c_type == "const char *":
            parameters.append(_Parameter(name, "text"))
        elif not (bare.endswith("*") and _is_element(bare[:-1])):
            parameters.append(_Parameter(name, bare))
        elif not is_read:
            parameters.append(_Parameter(name, bare[:-1], is_output=True))
        elif _LENGTHS.get(name) in names:
            parameters.append(_Parameter(name, bare[:-1], length_at=names.index(_LENGTHS[name])))
        else:
            parameters.append(_Parameter(name, bare))
    return parameters


def inputs(call: Call) -> dict[str, str]:
    """An output counts only if it is null."""
    described = {}
    for parameter, raw in zip(_parameters(call.api), call.arguments, strict=False):
        if parameter.length_at is not None and raw:
            count = int(call.arguments[parameter.length_at])
            elements = _read(call, parameter, int(raw), min(count, SHOWN))
            text = "unreadable memory" if elements is None else listed(elements, count)
        elif parameter.is_output or parameter.length_at is not None:
            text = "" if raw else "NULL"
        else:
            text = _value(call, parameter, raw)
        if text:
            described[parameter.name] = text
    return described


def outputs(call: Call) -> dict[str, str]:
    return {
        parameter.name: elements[0]
        for parameter, raw in zip(_parameters(call.api), call.arguments, strict=False)
        if parameter.is_output and raw and (elements := _read(call, parameter, int(raw), 1))
    }


def result(call: Call) -> str:
    """Of a function that returns a value and no status."""
    c_type = signature(call.api).result
    if c_type == "void":
        return ""
    bare = "text" if c_type == "const char *" else _bare(c_type)
    if _is_handle(bare) and (item := call.machine.handles.find(int(call.result or 0))):
        return str(item)
    return _value(call, _Parameter("", bare), call.result or 0)


def _read(call: Call, parameter: _Parameter, address: int, count: int) -> list[str] | None:
    code = code_of(parameter.c_type)
    try:
        data = shim.read(address, count * struct.calcsize(code))
    except shim.BadAddress:
        return None
    return [_value(call, parameter, raw) for raw in struct.unpack(f"{count}{code}", data)]


def _value(call: Call, parameter: _Parameter, raw: float) -> str:
    c_type = parameter.c_type
    if parameter.name in _VARYING:
        return "(varies)"
    if c_type == "float":
        return number_text(np.float32(raw))
    if _is_number(c_type):
        return number_text(bool(raw) if c_type == "bool" else raw)
    word = int(raw)
    if c_type in enumerations():
        word &= 0xFFFFFFFF
        return enumerations()[c_type].get(word, str(word))
    if _is_handle(c_type):
        is_default = c_type == "aclrtStream" and not word
        return "NULL (the default stream)" if is_default else handle_label(call.machine, word)
    if c_type == "text" and word:
        return _text(word)
    if word and not c_type.endswith("*"):  # a function, or a structure by value
        return f"an {c_type}"
    return place_label(call.machine, word)


def _text(address: int) -> str:
    try:
        text = shim.read_string(address)
    except shim.BadAddress:
        return "unreadable memory"
    return f'"{repr(text[:_LONGEST_TEXT])[1:-1]}"' + "..." * (len(text) > _LONGEST_TEXT)
