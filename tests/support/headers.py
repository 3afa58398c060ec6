"""The operators' prototypes, as a program sees them in the toolkit's headers."""

import functools
import re

from aclnn_emu._toolkit.root import toolkit_root

PHASE_1 = "GetWorkspaceSize"


@functools.cache
def operator_parameters():
    """For each operator, the C type of each of its own parameters, by name and in order."""
    found = {}
    for path in sorted((toolkit_root() / "include" / "aclnnop").glob("*.h")):
        for name, listed in re.findall(rf"(\w+){PHASE_1}\(([^)]*)\);", path.read_text()):
            pairs = re.findall(r"\s*([^,]*?) *(\w+)\s*,", listed)[:-1]
            found[name] = {parameter: c_type for c_type, parameter in pairs}
    return found
