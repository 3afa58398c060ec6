"""Operator declarations, one module a family. A program loads only the families that it calls."""

import importlib
from collections.abc import Iterable

import numpy as np

from aclnn_emu._nn.operators import OPERATORS, Operator

# A Python client brings its own NumPy. Version 1 promotes by value, so results would be wrong.
if np.__version__.startswith("1."):
    raise ImportError(f"operators need NumPy 2, but {np.__path__[0]} is {np.__version__}")


def all_operators(user_files: Iterable[str] = ()) -> dict[str, Operator]:
    """The user's replace ours, so that a stand-in outlives the arrival of the real one."""
    import pkgutil

    from aclnn_emu._nn.stand_ins import stand_ins

    for module in pkgutil.walk_packages(__path__, __name__ + "."):
        importlib.import_module(module.name)
    return dict(sorted((OPERATORS | stand_ins(user_files)).items()))
