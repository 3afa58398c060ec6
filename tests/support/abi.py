"""The C ABI that the toolkit's headers state, as entries for a snapshot."""

import re
import tempfile
from pathlib import Path

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

from aclnn_emu._toolkit.root import toolkit_root
from support.programs import execute

# pycparser cannot read the system's headers, and needs only to know that these are types.
_SYSTEM_HEADERS = ["stdbool.h", "stddef.h", "stdint.h", "stdlib.h", "stdarg.h"]
_SYSTEM_TYPES = [f"{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64, "ptr")]
_SYSTEM_TYPES += ["size_t", "bool", "va_list"]
_WITHOUT_EXTENSIONS = ["-std=c11", "-D__attribute__(x)=", "-D__extension__="]
# These export nothing; tests/toolkit/test_host_helpers.py runs them.
_INLINE_HEADERS = {"securec.h", "fp16_t.h", "bfloat16.h", "float4_e2m1.h", "platform.h"}
_INLINE_HEADERS |= {"float8_e4m3fn.h", "float8_e5m2.h", "float8_e8m0.h"}
_NUMBER_MACRO = re.compile(r"(?m)^#define (\w+) +\(*-?\d.*$")


def _output(*command):
    outcome = execute(command)
    assert outcome.status == 0, outcome.stderr[:3000]
    return outcome.stdout


def _fields(record, prefix=""):
    """The path of each member, those of nested records too."""
    for member in record.decls or ():
        inner = member.type if member.name is None else getattr(member.type, "type", None)
        is_record = isinstance(inner, c_ast.Struct | c_ast.Union) and inner.decls
        if member.name and not member.bitsize:
            yield prefix + member.name, "record" if is_record else CGenerator().visit(member)
        if is_record:
            yield from _fields(inner, f"{prefix}{member.name}." if member.name else prefix)


def _facts(node, header):
    """Yields a key, a printf format and its arguments for each fact that a declaration states."""
    inner = getattr(node.type, "type", node.type)
    inner = node.type if isinstance(node.type, c_ast.Struct | c_ast.Union | c_ast.Enum) else inner
    if isinstance(node.type, c_ast.FuncDecl) and isinstance(node, c_ast.Decl):
        yield f"function {node.name}", f"{header}: {CGenerator().visit(node)}", []
    elif isinstance(inner, c_ast.Enum) and inner.values:
        for each in inner.values.enumerators:
            yield f"value {each.name}", f"%lld in {node.name or inner.name}", [each.name]
    elif isinstance(inner, c_ast.Struct | c_ast.Union) and inner.decls:
        name = node.name or f"{type(inner).__name__.lower()} {inner.name}"
        yield f"record {name}", "%lld bytes", [f"sizeof({name})"]
        for path, declared in _fields(inner):
            place = [f"offsetof({name}, {path})", f"sizeof((({name} *)0)->{path})"]
            yield f"field {name}.{path}", f"at %lld, %lld bytes: {declared}", place
    elif isinstance(node, c_ast.Typedef):
        yield f"type {node.name}", CGenerator().visit(node), []
    elif node.init:
        yield f"value {node.name}", f"%lld as {' '.join(inner.names)}", [node.name]


def entries():
    """Sizes and values come from a compiled program, so they are the compiler's."""
    include = toolkit_root() / "include"
    folders = ("", "acl", "acl/error_codes", "aclnn", "aclnn/opdev", "aclnnop", "hccl", "mstx")
    headers = [path for folder in folders for path in sorted((include / folder).glob("*.h"))]
    headers = [path for path in headers if path.name not in _INLINE_HEADERS]
    includes = "".join(f'#include "{path.relative_to(include)}"\n' for path in headers)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, program = folder / "abi.c", folder / "abi"
        for header in _SYSTEM_HEADERS:
            (folder / header).touch()
        source.write_text("".join(f"typedef int {each};\n" for each in _SYSTEM_TYPES) + includes)
        preprocess = ["cc", "-E", "-nostdinc", *_WITHOUT_EXTENSIONS, "-I", include, "-I", folder]
        macros = _NUMBER_MACRO.findall(_output(*preprocess, "-dM", source))
        facts = [(f"value {each}", "%lld", [each]) for each in macros if each[0] != "_"]
        for node in CParser().parse(_output(*preprocess, source)).ext:
            path = Path(node.coord.file)
            if path != source and not isinstance(node, c_ast.FuncDef):
                facts += _facts(node, path.resolve().relative_to(include.resolve()))
        lines = [
            f'printf("{key} = {form}\\n"{"".join(f", (long long)({v})" for v in values)});\n'
            for key, form, values in facts
            if values
        ]
        source.write_text(f"#include <stdio.h>\n{includes}int main(void) {{\n{''.join(lines)}}}\n")
        _output("cc", "-w", "-I", include, source, "-o", program)
        measured = dict(line.split(" = ", 1) for line in _output(program).splitlines())
    return {key: measured.get(key, form) for key, form, _ in facts}
