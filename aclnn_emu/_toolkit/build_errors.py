"""Says what a failed build lacks, from the words of the compiler or the linker."""

import re
from pathlib import Path

from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._toolkit.cann_operators import STAND_IN, cann_operators
from aclnn_emu._toolkit.functions import operator_names

_ABSENT = re.compile(
    r"(?:No such file|file not found|undefined (?:reference|symbol)|not declared|undeclared"
    r"|implicit declaration)"
)


def explain_failure(root: Path, output: str) -> ToolkitError:
    absent = [
        re.sub(r"did you mean.*", "", line) for line in output.splitlines() if _ABSENT.search(line)
    ]
    lines = "\n".join(line.partition(": ")[2] for line in absent)
    known, present = cann_operators(), operator_names(root)
    names = re.findall(r"\b(aclnn[A-Z]\w*?)(?:GetWorkspaceSize)?\b", lines)
    lacking = {name: name for name in names if name not in present}
    for header in re.findall(r"\baclnn_\w+\.h\b(?=: No such|' file not)", lines):
        declared = [each.name for each in known.values() if each.header == header]
        name = min(declared or ["aclnn" + header[6:-2].title().replace("_", "")], key=len)
        lacking[name] = f"{name} ({header})"
    if lacking:
        problem = f"the program needs what the emulator lacks: {', '.join(lacking.values())}"
        fix = f"{STAND_IN}. `aclnn-emu ops` lists the operators that exist, with their headers"
        if of_cann := [name for name in lacking if name in known]:
            problem += f"\n  CANN 9.1.0 has {', '.join(of_cann)}"
    elif headers := sorted({known[name].header for name in names if name in known}):
        problem = f"the program does not declare {', '.join(dict.fromkeys(names))}"
        fix = f"include {', '.join('aclnnop/' + each for each in headers)}"
    else:
        problem, fix = "the program does not compile", "correct the errors that the compiler names"
    return ToolkitError(problem, fix, output)
