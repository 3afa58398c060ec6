"""Reads the sample that shows a rule: its settings, and a wrong and a right snippet."""

import re
import textwrap
from pathlib import Path

from aclnn_emu._base.sources import MISTAKES

_SETTINGS = re.compile(r"/\* Run with (.*) \*/\n")
_SNIPPET = re.compile(r"(?ms)^ */\* snippet \*/\n(.*?)^ */\* end \*/")
_BRANCHES = re.compile(r"(?ms)^#ifdef FIXED\n(.*?)(?:^#else\n(.*?))?^#endif\n")


def sample_of(rule_id: str) -> Path | None:
    """A program in C or Ascend C, or the op_host of a project."""
    patterns = (f"{rule_id}.c", f"{rule_id}.asc", f"{rule_id}/op_host/*.cpp")
    return next((path for each in patterns for path in MISTAKES.glob(each)), None)


def _source(rule_id: str) -> str:
    path = sample_of(rule_id)
    return path.read_text("utf-8") if path else ""


def settings(rule_id: str) -> list[str]:
    """The words that the sample's first line asks of `aclnn-emu run`."""
    match = _SETTINGS.match(_source(rule_id))
    return match[1].split() if match else []


def snippets(rule_id: str) -> list[str]:
    """The lines between the sample's markers, without and with its FIXED branches."""
    source = _source(rule_id)
    heading = match[0] if (match := _SETTINGS.match(source)) else ""
    parts = _SNIPPET.findall(source)
    return [
        heading + "...\n".join(textwrap.dedent(_BRANCHES.sub(kept, part)) for part in parts)
        for kept in (r"\2", r"\1")
        if parts
    ]
