"""Asks binutils which function and line an offset in a module belongs to."""

import os
import re

from aclnn_emu._checks.records import Frame

_TOOLS = ("addr2line", "llvm-addr2line")
_TIMEOUT_SECONDS = 30
_OPERATOR = re.compile(r"\boperator\b(?:\(\)|[^\w\s(]+| [^(]+)")
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)( const| volatile| &+)*|\[[^][]*\]")
_CLONE = re.compile(r"(\.(cold|part|isra|constprop|lto_priv|llvm)(\.\d+)?)+$")


def _find_tool() -> str | None:
    """The program may have been started with no PATH, or with one of its own."""
    import shutil

    found = (shutil.which(name, path=path) for name in _TOOLS for path in (None, os.defpath))
    return next(filter(None, found), None)


def look_up(module: str, offsets: list[int]) -> list[list[Frame]]:
    """For each offset, the functions inlined there, innermost first. Empty if it cannot tell."""
    import subprocess

    from aclnn_emu._checks.elf import is_in_a_named_function  # these two load pyelftools
    from aclnn_emu._checks.line_table import true_file

    tool = _find_tool()
    if tool is None:
        return []
    try:
        output = subprocess.run(
            [tool, "-a", "-f", "-i", "-C", "-e", module],
            input="".join(f"{offset:#x}\n" for offset in offsets).encode(),
            capture_output=True,
            env={},  # not the program's LD_PRELOAD, nor a server to ask for symbols
            timeout=_TIMEOUT_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    answers = re.split(r"(?m)^0x[0-9a-f]+\n", os.fsdecode(output))[1:]
    found = [_parse(answer.split("\n")) for answer in answers]
    for offset, frames in zip(offsets, found, strict=False):
        if frames and "file" in frames[0]:
            frames[0]["file"] = true_file(module, frames[0]["file"], offset)
        elif frames and not is_in_a_named_function(module, offset):
            frames[0].pop("function", None)
    return found


def _parse(lines: list[str]) -> list[Frame]:
    frames = []
    for function, place in zip(lines[::2], lines[1::2], strict=False):
        frame: Frame = {} if function == "??" else {"function": plain_name(function)}
        if match := re.fullmatch(r"(.+):([1-9]\d*)( \(discriminator \d+\))?", place):
            frame |= {"file": os.path.normpath(match[1]), "line": int(match[2])}
        frames.append(frame)
    return frames


def plain_name(function: str) -> str:
    """Without result type, template arguments, parameters and the optimiser's suffixes."""
    operators: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        """The brackets in `operator<<` and `operator()` belong to the name."""
        operators.append(match[0])
        return f"\0{len(operators) - 1}"

    name, count = _OPERATOR.sub(set_aside, function.replace("(anonymous namespace)::", "")), 1
    while count:
        name, count = _BRACKETED.subn("", name)
    name = _CLONE.sub("", (name.split() or [function])[-1])
    return re.sub(r"\0(\d+)", lambda match: operators[int(match[1])], name)
