"""Operator declarations, one module a family. A program loads only the families that it calls."""

import importlib

from aclnn_emu._nn.operators import OPERATORS, Operator


def all_operators() -> dict[str, Operator]:
    import pkgutil

    for module in pkgutil.walk_packages(__path__, __name__ + "."):
        importlib.import_module(module.name)
    return dict(sorted(OPERATORS.items()))
