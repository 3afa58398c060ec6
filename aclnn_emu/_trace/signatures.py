"""The names and C types of a function's parameters, and the names of the headers' constants."""

import functools
import re

from aclnn_emu._base.prototypes import Prototype, runtime_prototypes, status_codes
from aclnn_emu._base.sources import INCLUDE
from aclnn_emu._nn.operators import OPERATORS
from aclnn_emu._nn.parameters import Text

_PHASE_1 = "GetWorkspaceSize"
_PHASE_1_RESULTS = (("uint64_t *", "workspaceSize"), ("aclOpExecutor **", "executor"))
_PHASE_2 = (
    ("void *", "workspace"),
    ("uint64_t", "workspaceSize"),
    ("aclOpExecutor *", "executor"),
    ("aclrtStream", "stream"),
)


@functools.cache
def _runtime() -> dict[str, Prototype]:
    return {prototype.name: prototype for prototype in runtime_prototypes()}


def signature(name: str) -> Prototype:
    """One that no header of ours declares has no parameters to show."""
    operator = OPERATORS.get(name.removesuffix(_PHASE_1))
    if operator is None:
        return _runtime().get(name) or Prototype(name, "void", (), "")
    if name == operator.name:
        return Prototype(name, "aclnnStatus", _PHASE_2, operator.header)
    own = [
        ("const char *" if isinstance(each, Text) else each.c_type, each.name)
        for each in operator.parameters
    ]
    return Prototype(name, "aclnnStatus", (*own, *_PHASE_1_RESULTS), operator.header)


@functools.cache
def enumerations() -> dict[str, dict[int, str]]:
    """By type, the first name of each value, as 32 unsigned bits."""
    text = "".join(path.read_text("utf-8") for path in sorted(INCLUDE.rglob("*.h")))
    found = {}
    for body, c_type in re.findall(r"typedef enum[^{;]*\{([^}]*)\} (\w+);", text):
        members = re.findall(r"(\w+) = (-?0x[0-9A-Fa-f]+|-?\d+)U?\s*(?:,|$)", body)
        found[c_type] = {int(value, 0) & 0xFFFFFFFF: name for name, value in reversed(members)}
    return found


@functools.cache
def status_name(status: int) -> str:
    names = (name for name, code in status_codes().items() if code == status)
    return f"{status} {next(names, '')}".rstrip()
