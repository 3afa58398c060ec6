"""Operator declarations, one module a family. A program loads only the families that it calls."""

import importlib
from collections.abc import Iterable

from aclnn_emu._nn.operators import OPERATORS, Operator


def all_operators(user_files: Iterable[str] = ()) -> dict[str, Operator]:
    """The user's replace ours, so that a stand-in outlives the arrival of the real one."""
    import pkgutil

    from aclnn_emu._nn.stand_ins import stand_ins

    for module in pkgutil.walk_packages(__path__, __name__ + "."):
        importlib.import_module(module.name)
    return dict(sorted((OPERATORS | stand_ins(user_files)).items()))
