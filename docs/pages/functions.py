"""Which functions of the headers work."""

from collections import defaultdict

import aclnn_emu._capi.entry  # noqa: F401  (fills the registry)
from aclnn_emu._base.prototypes import UNEXPORTED_HEADER, runtime_prototypes
from aclnn_emu._capi.functions import find_function

_INTRODUCTION = """# Functions

{done} of the {declared} functions that the headers declare, operators aside, are implemented. The
others link, return 207000 or a null value, and report `emulator.unsupported`. Those of
`{unexported}` do not link, as with the vendor's libraries for servers.
"""


def page() -> str:
    by_header = defaultdict(list)
    for prototype in runtime_prototypes():
        if prototype.header != "aclnn_emu.h":
            by_header[prototype.header].append(prototype.name)
    names = [name for each in by_header.values() for name in each]
    done = sum(bool(find_function(name)) for name in names)
    text = _INTRODUCTION.format(done=done, declared=len(names), unexported=UNEXPORTED_HEADER)
    for header, names in by_header.items():
        text += f"\n## {header}\n\n| Function | Implemented |\n|---|---|\n"
        text += "".join(
            f"| `{name}` | {'yes' if find_function(name) else 'no'} |\n" for name in names
        )
    return text
