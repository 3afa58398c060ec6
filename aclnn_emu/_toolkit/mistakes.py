"""Cuts a wrong and a right snippet out of the sample that shows a rule."""

import re
import textwrap

from aclnn_emu._toolkit.sources import MISTAKES


def snippets(rule_id: str) -> list[str]:
    """The lines between the sample's markers, without and with its FIXED branches."""
    path = MISTAKES / f"{rule_id}.c"
    if not path.exists():
        return []
    shown = re.findall(r"(?ms)^ */\* snippet \*/\n(.*?)^ */\* end \*/", path.read_text("utf-8"))
    branches = r"(?ms)^#ifdef FIXED\n(.*?)(?:^#else\n(.*?))?^#endif\n"
    return [
        "...\n".join(textwrap.dedent(re.sub(branches, kept, part)) for part in shown)
        for kept in (r"\2", r"\1")
    ]
