"""pyACL. The module `acl` itself is in the toolkit root, so that it never shadows the vendor's."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from aclnn_emu._base.prototypes import use_root
from aclnn_emu._pyacl import util
from aclnn_emu._pyacl.functions import GENERAL, RUNTIME, callback_launcher, wrap


def _fill(module: ModuleType, members: Mapping[str, object]) -> ModuleType:
    def refuse(name: str) -> NoReturn:  # programs probe with hasattr
        raise AttributeError(
            f"aclnn-emu does not implement {module.__name__}.{name}; its pyACL has the runtime "
            "and the utilities, but no models, media or single operators"
        )

    vars(module).update(members, __getattr__=refuse)
    sys.modules[module.__name__] = module
    return module


def populate(acl: ModuleType, root: Path) -> None:
    """Makes no call, so that a program may still fork."""
    use_root(root)

    def wrapped(table: Mapping[str, str]) -> dict[str, Callable[..., object]]:
        return {name: wrap(root, name, c_name) for name, c_name in table.items()}

    runtime = wrapped(RUNTIME) | {"launch_callback": callback_launcher(root)}
    parts = {
        "rt": runtime,
        "util": {name: getattr(util, name) for name in util.__all__},
    }
    modules = {name: _fill(ModuleType(f"{acl.__name__}.{name}"), parts[name]) for name in parts}
    _fill(acl, wrapped(GENERAL) | modules)
