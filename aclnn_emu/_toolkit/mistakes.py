"""Reads the sample that shows a rule: its settings, and a wrong and a right snippet."""

import re
import textwrap

from aclnn_emu._base.sources import MISTAKES

_SETTINGS = re.compile(r"/\* Run with (.*) \*/\n")
_SNIPPET = re.compile(r"(?ms)^ */\* snippet \*/\n(.*?)^ */\* end \*/")
_BRANCHES = re.compile(r"(?ms)^#ifdef FIXED\n(.*?)(?:^#else\n(.*?))?^#endif\n")


def _source(rule_id: str) -> str:
    path = MISTAKES / f"{rule_id}.c"
    return path.read_text("utf-8") if path.exists() else ""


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
