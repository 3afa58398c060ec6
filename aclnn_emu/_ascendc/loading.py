"""What --ops makes of a path that is no Python file: a project's folder, or a JSON definition."""

import os
from functools import cache, partial
from pathlib import Path

from aclnn_emu._base.settings import SettingError
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.user_operators import load_file


@cache
def _stand_ins(path: str) -> tuple[dict[str, Operator], list[str]]:
    from aclnn_emu._ascendc.stand_ins import declare_stand_ins, read_definitions

    definitions, bodies = read_definitions(path), Path(path).with_suffix(".py")
    if not bodies.is_file():
        raise SettingError(f"{path} has no body\n  fix: write one in NumPy, in {bodies}")
    file, operators = load_file(str(bodies), partial(declare_stand_ins, definitions))
    for each in operators.values():
        each.module = path
    return operators, [path, *file.sources]


def load(path: str) -> tuple[dict[str, Operator], list[str]]:
    """The operators, and the paths whose change may change their prototypes."""
    if not os.path.isdir(path):
        return _stand_ins(path)
    from aclnn_emu._ascendc.operators import project_operators

    return project_operators(path), [path]
