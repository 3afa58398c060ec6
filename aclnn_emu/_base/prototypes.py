"""Reads the functions and status codes that the headers declare."""

import functools
import re
from typing import NamedTuple

from aclnn_emu._base.sources import INCLUDE
from aclnn_emu._base.status import Status

# Only the runtime for embedded chips defines these, so the libraries lack them.
UNEXPORTED_HEADER = "acl/rt/embedded.h"
_GRAPH_PREFIX = "aclnn_emu_private_"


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


def _split(declaration: str) -> tuple[str, str]:
    c_type, name = re.findall(r"(.*?)(\w+)$", " ".join(declaration.split()))[0]
    return c_type.strip(), name


@functools.cache
def _headers() -> dict[str, str]:
    paths = sorted(INCLUDE.rglob("*.h"))
    return {path.relative_to(INCLUDE).as_posix(): path.read_text("utf-8") for path in paths}


def _marked(marker: str, prefix: str = "") -> list[Prototype]:
    prototypes = []
    for header, text in _headers().items():
        for head, listed in re.findall(rf"(?m)^(?:{marker}) ([^(]+)\(([^;]*)\);", text):
            items = [item.strip() for item in listed.split(",")]
            parameters = tuple(_split(item) for item in items if item not in ("void", "..."))
            result, symbol = _split(head)
            name = symbol.removeprefix(prefix)
            prototypes.append(Prototype(name, result, parameters, header, "..." in items, prefix))
    return prototypes


def runtime_prototypes() -> list[Prototype]:
    return _marked("ACL_FUNC_VISIBILITY|ACLNN_API")


def graph_prototypes() -> list[Prototype]:
    """The private functions behind the `ge::` classes, each named after the one that it serves."""
    return _marked("ACLNN_EMU_GRAPH_CALL", _GRAPH_PREFIX)


def record_types() -> set[str]:
    """The structures, which a stub cannot pass on by value."""
    text = "".join(_headers().values())
    defined = re.findall(r"(?ms)^typedef (?:struct|union) (?:\w+ )?\{.*?^\} (\w+);", text)
    return {*defined, *re.findall(r"typedef struct \w+ (\w+);", text)}


def status_codes() -> dict[str, int]:
    pattern = r"\b(ACL_SUCCESS|ACL_ERROR_\w+|ACLNN_ERR_\w+|ACLNN_SUCCESS)(?: =)? (\d+)"
    found = re.findall(pattern, "".join(_headers().values()))
    return {name: int(code) for name, code in found} | {"ge::FAILED": Status.GRAPH_FAILED.value}
