"""Phase 1's arguments as tiling and the kernel get them: by port, in one declared combination."""

import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ascendc.definitions import Definition, Following, Port
from aclnn_emu._ascendc.prototypes import key_of
from aclnn_emu._base.dtypes import DType, dtype_of
from aclnn_emu._nn.conversion import convert, numpy_type, scalar_as
from aclnn_emu._nn.infos import ScalarInfo, TensorInfo
from aclnn_emu._nn.layout import FORMATS, ND, PRIVATE_FORMATS, Shape
from aclnn_emu._nn.parameters import invalid, missing
from aclnn_emu._nn.quiet import quietly

_ATTRIBUTE_CODES = {"int": "q", "float": "f", "bool": "?"}


class Member(NamedTuple):
    """One tensor. It has `data` if it comes from the host, as a scalar does."""

    name: str
    dtype: DType
    format: int
    shape: Shape
    data: bytes | None = None


def _members(value: Any) -> tuple[Any, ...]:
    return () if value is None else value if type(value) is tuple else (value,)


def _allowed(listed: list[int], is_any: bool, combination: int) -> list[int]:
    """An empty list allows anything."""
    return listed if is_any or len(listed) <= combination else [listed[combination]]


def _faults(port: Port, given: Mapping[str, Any], combination: int) -> Iterator[bool]:
    """True for what rules the combination out, and False for what merely counts against it."""
    types = _allowed(port.types, port.any_type, combination)
    formats = _allowed(port.formats, port.any_format, combination)
    for leader in _members(given.get(port.follows + ":"))[:1]:
        types = [leader.dtype] if port.follows_in <= Following.DTYPE else types
    for each in _members(given.get(key_of(port))):
        if isinstance(each, ScalarInfo) and each.dtype not in types:
            yield False
        elif isinstance(each, TensorInfo) and types and each.dtype not in types:
            yield True
        elif isinstance(each, TensorInfo) and formats and each.format not in formats:
            yield bool(PRIVATE_FORMATS & {each.format, *formats})  # plain formats are only labels


def _no_match(definition: Definition, given: Mapping[str, Any], count: int) -> str:
    firsts = {port: _members(given.get(key_of(port)))[:1] for port in definition.ports}
    tensors = {port: v[0] for port, v in firsts.items() if v and isinstance(v[0], TensorInfo)}

    def shown(types: list[int], formats: list[int]) -> str:
        private = [FORMATS.get(each, str(each)) for each in formats if each in PRIVATE_FORMATS]
        return " ".join(["|".join(str(dtype_of(each)) for each in types), *private])

    def declared(port: Port, at: int) -> str:
        types = _allowed(port.types, port.any_type, at)
        return shown(types, _allowed(port.formats, port.any_format, at))

    allowed = {", ".join(declared(port, at) for port in tensors): 0 for at in range(count)}
    names = ", ".join(each.name for each in tensors.values())
    actual = ", ".join(shown([each.dtype], [each.format]) for each in tensors.values())
    return f"({names}) are ({actual}); the OpDef allows ({'), ('.join(allowed)})"


def choose_combination(definition: Definition, given: Mapping[str, Any]) -> int:
    """Nothing is promoted. Only a scalar is converted, if no combination has its dtype."""
    count = max([1, *(len(port.types) for port in definition.ports if not port.any_type)])
    faults = {
        at: [fault for port in definition.ports for fault in _faults(port, given, at)]
        for at in range(count)
    }
    fitting = [at for at in faults if not any(faults[at])]
    if not fitting:
        raise invalid(_no_match(definition, given, count))
    return min(fitting, key=lambda at: len(faults[at]))


def declared_dtype(port: Port, given: Mapping[str, Any], combination: int) -> DType:
    for leader in _members(given.get(f"{port.to or port.follows}:"))[:1]:
        return DType(leader.dtype)
    if isinstance(port.to, int):
        return dtype_of(port.to)
    return dtype_of([*_allowed(port.types, port.any_type, combination), DType.FLOAT][0])


def members_of(port: Port, given: Mapping[str, Any], combination: int) -> list[Member]:
    value = given.get(key_of(port))
    items = _members(value)
    if value is None or (
        all(isinstance(each, TensorInfo) for each in items) and port.form != "values"
    ):
        return [_tensor(port, each, combination) for each in items]
    if isinstance(value, TensorInfo):
        return [_tensor(port, value, combination)]
    dtype = declared_dtype(port, given, combination)
    target = numpy_type(dtype)
    if port.form == "values":
        data = quietly(convert, np.array(items), target).tobytes()
    else:
        data = b"".join(scalar_as(each, target).tobytes() for each in items)
    return [Member(port.name, dtype, ND, () if port.form == "scalar" else (len(items),), data)]


def _tensor(port: Port, info: TensorInfo, combination: int) -> Member:
    formats = _allowed(port.formats, port.any_format, combination)
    form = info.format if info.format in formats or not formats else formats[0]
    return Member(info.name, info.dtype, form, info.shape)


def packed_attributes(definition: Definition, given: Mapping[str, Any]) -> list[tuple[bytes, int]]:
    """Each one's bytes, and the length of a list or else -1."""
    packed = []
    for attribute in definition.attributes:
        value = given.get(key_of(attribute))
        if value is None and not attribute.is_optional:
            raise missing(attribute.name)
        value = attribute.default if value is None else value
        if attribute.type == "string":
            packed.append((value.encode(errors="surrogateescape") + b"\0", -1))
        else:
            code = _ATTRIBUTE_CODES[attribute.type.removeprefix("list_")]
            is_list = attribute.type.startswith("list_")
            values = value if is_list else [value]
            packed.append(
                (struct.pack(f"{len(values)}{code}", *values), len(values) if is_list else -1)
            )
    return packed
