"""The little that must be read from, or changed in, the text of a kernel."""

import re
from collections.abc import Callable
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""",
    re.DOTALL,
)
_LAUNCH = re.compile(r"(?<!operator)<<<([^;]*?)>>>(?=[\s\\]*\()")
_KERNEL = re.compile(
    r"(?:\btemplate\s*<([^;{}]*?)>[\w\s]*?)?\b__global__\b[^;{}]*?\bvoid\s+(\w+)\s*\(([^;{}]*)\)\s*\{"
)


class Kernel(NamedTuple):
    name: str
    template_parameters: list[str]
    parameters: list[str]
    end: int  # of its body, in the text


def code_of(text: str) -> str:
    """With blanks in place of comments and literals, so that positions stay as they are."""
    return _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


def _split(listed: str) -> list[str]:
    items, depth = [""], 0
    for character in listed:
        depth += (character in "<([") - (character in ">)]")
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    return [" ".join(each.split()) for each in items if each.strip() not in ("", "void")]


def _closing_brace(code: str, start: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(code, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return len(code)


def kernels_in(text: str) -> list[Kernel]:
    code = re.sub(r"(?m)^[ \t]*#.*", lambda match: " " * len(match[0]), code_of(text))
    return [
        Kernel(each[2], _split(each[1] or ""), _split(each[3]), _closing_brace(code, each.end()))
        for each in _KERNEL.finditer(code)
    ]


def _callee_start(code: str, end: int) -> int:
    """Of a name that ends here, with its namespace and its template arguments."""
    at, depth = end, 0
    while at and code[at - 1] in " \t\n\\":
        at -= 1
    while at and (depth or code[at - 1] == ">"):
        at -= 1
        depth += (code[at] == ">") - (code[at] == "<")
    name = re.search(r"(?:::)?(?:\w+(?:::|\s*##\s*))*\w+\s*$", code[max(0, at - 500) : at])
    return at - len(name[0]) if name else at


def _replace_launches(text: str, replacement: Callable[[str, str], str]) -> str:
    """Of each `callee<<<configuration>>>`, by a function of those two."""
    if "<<<" not in text:
        return text
    code, pieces, done = code_of(text), [], 0
    for launch in _LAUNCH.finditer(code):
        start = max(done, _callee_start(code, launch.start()))
        parts = text[start : launch.start()], text[launch.start(1) : launch.end(1)]
        pieces += [text[done:start], replacement(*parts)]
        done = launch.end()
    return "".join(pieces) + text[done:]


def with_plain_launches(text: str) -> str:
    """Rewrites each launch as C++, and leaves every line where it was."""

    def plain(callee: str, configuration: str) -> str:
        name = re.sub(r"[^\w:]", "", code_of(callee).partition("<")[0])
        body = f"[](auto &...aclnn_emu_values) {{ {callee}(aclnn_emu_values...); }}"
        return f'::aclnn_emu_ascendc::Launch("{name}", {body}, {configuration})'

    return _replace_launches(text, plain)


def without_launches(text: str) -> str:
    """A project's kernel file may also hold a function that launches it, which nothing calls."""
    return _replace_launches(text, lambda *parts: "[](...) { return 0; }" + _line_ends(*parts))


def _line_ends(*parts: str) -> str:
    return "".join(re.findall(r"\\?\n", "".join(parts)))


def line_directive(path: object) -> str:
    escaped = re.sub(r'["\\\n]', lambda match: f"\\{ord(match[0]):03o}", str(path))
    return f'#line 1 "{escaped}"\n'
