"""Operator declarations, one folder a family. A program loads only the modules that it calls."""

import importlib
import itertools
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

import numpy as np

from aclnn_emu._nn.operators import OPERATORS, Operator

# A Python client brings its own NumPy. Version 1 promotes by value, so results would be wrong.
if np.__version__.startswith("1."):
    raise ImportError(f"operators need NumPy 2, but {np.__path__[0]} is {np.__version__}")


class _Loader(SourceFileLoader):
    """Loads this package's modules, and records in each operator the module that declared it.

    A C stub names that module, so that a call imports nothing else. A body's own `__module__`
    would not do: it may be a ufunc, or come from a table in another file.
    """

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(__name__ + ".") else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = cls(name, spec.loader.path)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        known = len(OPERATORS)
        super().exec_module(module)
        for operator in itertools.islice(OPERATORS.values(), known, None):
            # A module that this one imported has finished first, and claimed its own.
            operator.module = operator.module or module.__name__


sys.meta_path.insert(0, _Loader)


def all_operators(user_files: Iterable[str] = ()) -> dict[str, Operator]:
    """The user's replace ours, so that a stand-in outlives the arrival of the real one."""
    import pkgutil

    from aclnn_emu._ops.user import user_operators

    for module in pkgutil.walk_packages(__path__, __name__ + "."):
        importlib.import_module(module.name)
    return dict(sorted((OPERATORS | user_operators(user_files)).items()))
