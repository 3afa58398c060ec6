"""Parses the hand-written headers. A root stores the result, so that no run has to."""

import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

from aclnn_emu._base.c_types import BUILT_IN, ENUMERATION, POINTER, RECORD

# The real ones use extensions that pycparser does not know, so each gives way to an empty file.
_STANDARD_HEADERS = ("stdbool.h", "stddef.h", "stdint.h", "stdlib.h")
_WITHOUT_EXTENSIONS = ("-D__attribute__(x)=", "-D__extension__=")
_STANDARD_TYPES = [name for name in BUILT_IN if name.endswith("_t") or name == "bool"]


def _parse(folder: Path, headers: Iterable[str], compiler: Sequence[str]) -> Any:
    source = "".join(f"typedef int {name};\n" for name in _STANDARD_TYPES)
    source += "".join(f'#include "{header}"\n' for header in headers)
    with tempfile.TemporaryDirectory() as stand_ins:
        for name in _STANDARD_HEADERS:
            Path(stand_ins, name).touch()
        flags = ["-E", "-xc", "-nostdinc", *_WITHOUT_EXTENSIONS, "-I.", f"-I{stand_ins}", "-"]
        result = subprocess.run(
            [*compiler, *flags], input=source.encode(), capture_output=True, check=True, cwd=folder
        )
    return CParser().parse(result.stdout.decode(errors="replace"))


def _type_text(declarator: Any, name: str) -> str:
    """As in "const char *"."""
    text: str = CGenerator().visit(c_ast.Decl(name, [], [], [], [], declarator, None, None))
    return text.removesuffix(name).strip().replace("* const", "*const")


def _function(node: Any, folder: Path) -> dict[str, Any]:
    listed = node.type.args.params
    return {
        "name": node.name,
        "result": _type_text(node.type.type, node.name),
        "parameters": [
            (_type_text(each.type, each.name), each.name)
            for each in listed
            if isinstance(each, c_ast.Decl)
        ],
        "header": (folder / node.coord.file).resolve().relative_to(folder.resolve()).as_posix(),
        "is_variadic": isinstance(listed[-1], c_ast.EllipsisParam),
    }


def _code(declarator: Any, known: dict[str, str]) -> str:
    if not isinstance(declarator, c_ast.TypeDecl):
        return POINTER
    if isinstance(declarator.type, c_ast.IdentifierType):
        return known[" ".join(declarator.type.names)]
    return ENUMERATION if isinstance(declarator.type, c_ast.Enum) else RECORD


def _value(node: Any, earlier: dict[str, int]) -> int:
    match node:
        case c_ast.ID():
            return earlier[node.name]
        case c_ast.UnaryOp(op="-"):
            return -_value(node.expr, earlier)
        case c_ast.Constant():
            return int(node.value.rstrip("uUlL"), 0)
    raise ValueError(f"{node.coord}: write this enumerator's value as a number or a name")


def _members(enumeration: Any) -> Iterator[tuple[str, int]]:
    values: dict[str, int] = {}
    value = -1
    for member in enumeration.values.enumerators:
        value = values[member.name] = _value(member.value, values) if member.value else value + 1
        yield member.name, value


def read(folder: Path, headers: Iterable[str], compiler: Sequence[str]) -> dict[str, Any]:
    """The functions, the code of each type, and the members of each enumeration, fit for JSON."""
    functions, types, enumerations = [], dict(BUILT_IN), {}
    for node in _parse(folder, headers, compiler).ext:
        if isinstance(node, c_ast.Decl) and isinstance(node.type, c_ast.FuncDecl):
            functions.append(_function(node, folder))
        elif isinstance(node, c_ast.Typedef) and node.name not in BUILT_IN:
            types[node.name] = _code(node.type, types)
            if isinstance(node.type.type, c_ast.Enum):
                enumerations[node.name] = dict(_members(node.type.type))
    functions.sort(key=lambda each: each["header"])
    return {"functions": functions, "types": types, "enumerations": enumerations}
