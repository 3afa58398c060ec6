"""The functions, types and status codes that the headers declare."""

import functools
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from aclnn_emu._base.c_types import BUILT_IN, POINTER, RECORD
from aclnn_emu._base.status import Status

# Only the runtime for embedded chips defines these, so the libraries lack them.
UNEXPORTED_HEADER = "acl/rt/embedded.h"
_GRAPH_PREFIX = "aclnn_emu_private_"
# One of these begins the declaration of each exported function. A header with one must be C.
_EXPORTS = r"(?m)^(?:ACL_FUNC_VISIBILITY|ACLNN_API|ACLNN_EMU_(?:GRAPH|PRIVATE)_CALL) "
PARSED_HEADERS = "share/aclnn-emu/headers.json"  # in a root


class Prototype(NamedTuple):
    name: str
    result: str
    parameters: tuple[tuple[str, str], ...]  # type and name
    header: str
    is_variadic: bool = False
    prefix: str = ""  # of the symbol; findings and settings use the name alone

    def declaration(self) -> str:
        parameters = [_declare(*parameter) for parameter in self.parameters]
        listed = ", ".join(parameters + ["..."] * self.is_variadic) or "void"
        return f"{_declare(self.result, self.prefix + self.name)}({listed})"


def _declare(c_type: str, name: str) -> str:
    return c_type + name if c_type.endswith("*") else f"{c_type} {name}"


@functools.cache
def _headers() -> dict[str, str]:
    from aclnn_emu._base.sources import INCLUDE  # loads pathlib, which a C program can do without

    paths = sorted(INCLUDE.rglob("*.h"))
    return {path.relative_to(INCLUDE).as_posix(): path.read_text("utf-8") for path in paths}


def parse_headers(compiler: Sequence[str] = ("cc",)) -> dict[str, Any]:
    from aclnn_emu._base import headers  # loads pycparser
    from aclnn_emu._base.sources import INCLUDE

    exporting = [name for name, text in _headers().items() if re.search(_EXPORTS, text)]
    return headers.read(INCLUDE, exporting, compiler)


_stored = ""


def use_root(root: str | os.PathLike[str]) -> None:
    """From now on the answers come from what this root stores."""
    global _stored
    _stored = os.path.join(root, PARSED_HEADERS)
    _parsed.cache_clear()


@functools.cache
def _parsed() -> Any:
    """Only a script without a root, or a root of an earlier release, makes this parse."""
    if not os.path.exists(_stored):
        return parse_headers()
    import json

    with open(_stored, "rb") as file:
        return json.load(file)


def _prototypes() -> list[Prototype]:
    return [
        Prototype(**each | {"parameters": tuple(map(tuple, each["parameters"]))})
        for each in _parsed()["functions"]
    ]


def runtime_prototypes() -> list[Prototype]:
    return [each for each in _prototypes() if not each.name.startswith(_GRAPH_PREFIX)]


def graph_prototypes() -> list[Prototype]:
    """The private functions behind `ge::` and `<<<>>>`, each named after what it serves."""
    return [
        each._replace(name=each.name.removeprefix(_GRAPH_PREFIX), prefix=_GRAPH_PREFIX)
        for each in _prototypes()
        if each.name.startswith(_GRAPH_PREFIX)
    ]


def code_of(c_type: str) -> str:
    """One of `c_types`. A type that no header defines is taken for an opaque structure."""
    bare = c_type.removeprefix("const ")
    if "*" in bare:
        return POINTER
    return BUILT_IN.get(bare) or str(_parsed()["types"].get(bare, RECORD))


def enumerators() -> dict[str, dict[str, int]]:
    """By the name of the type."""
    return dict(_parsed()["enumerations"])


def is_exported(function: str) -> bool:
    """In any letter case. Settings ask this before there is a root, so it only searches text."""
    pattern = re.compile(rf"{_EXPORTS}.*\b(?:{_GRAPH_PREFIX})?(?i:{re.escape(function)})\(")
    return any(pattern.search(text) for text in _headers().values())


def status_codes() -> dict[str, int]:
    """Most are macros, which a C parser never sees."""
    pattern = r"\b(ACL_SUCCESS|ACL_ERROR_\w+|ACLNN_ERR_\w+|ACLNN_SUCCESS|HCCL_E_\w+)(?: =)? (\d+)"
    found = re.findall(pattern, "".join(_headers().values()))
    return {name: int(code) for name, code in found} | {"ge::FAILED": Status.GRAPH_FAILED.value}
