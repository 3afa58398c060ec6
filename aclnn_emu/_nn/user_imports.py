"""Runs a file of the user's operators so that it can import the modules beside it.

The process may be a Python program with modules of its own, and several files may each have a
`helper.py`. So `sys.path` stays as it is: the file gets its own `__import__`, which loads its
neighbours into a private package.
"""

import builtins
import os
import runpy
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from types import CodeType, ModuleType
from typing import Any

_NEVER_NEIGHBOURS = sys.stdlib_module_names | {"aclnn_emu", "numpy"}


class _Loader(SourceFileLoader):
    builtins: dict[str, Any]

    def get_code(self, fullname: str) -> CodeType:
        """Cached bytecode would hide an edit made within the second, and litter the folder."""
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self.builtins
        super().exec_module(module)


class UserFile:
    """`sources` are the file and the neighbours that it has imported so far."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.sources = {path}
        self._folder = os.path.dirname(path)
        self._package = f"_aclnn_emu_user_{id(self):x}"
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._is_private: dict[str, bool] = {}

    def run(self) -> dict[str, Any]:
        """Returns the names that the file defines."""
        package = ModuleSpec(self._package, None, is_package=True)
        package.submodule_search_locations = [self._folder]
        sys.modules[self._package] = module_from_spec(package)
        sys.meta_path.insert(0, self)
        known = set(sys.modules)
        names = runpy.run_path(self.path, {"__builtins__": self._builtins})
        for name in sys.modules.keys() - known:  # what the ordinary path found in the folder
            file = getattr(sys.modules[name], "__file__", None) or ""
            top = name.partition(".")[0]
            stem = os.path.join(self._folder, top)
            if top not in _NEVER_NEIGHBOURS and file.startswith((stem + ".", stem + os.sep)):
                self.sources.add(file)
        return names

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(self._package + ".") else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = loader = _Loader(name, spec.loader.path)
            loader.builtins = self._builtins
            self.sources.add(loader.path)
        return spec

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if not level and top not in self._is_private:
            self._is_private[top] = self._needs_private_copy(top)
        if level or not self._is_private[top]:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]

    def _needs_private_copy(self, name: str) -> bool:
        beside = None if name in _NEVER_NEIGHBOURS else PathFinder.find_spec(name, [self._folder])
        if beside is None or beside.origin == self.path:
            return False
        loaded = sys.modules.get(name)
        usual = getattr(loaded, "__spec__", None) if loaded else find_spec(name)
        if usual is None or beside.origin is None:  # a bare folder yields to any real module
            return usual is None
        if os.path.realpath(usual.origin or "") != os.path.realpath(beside.origin):
            return True
        self.sources.add(beside.origin)
        return False  # the program can import this very file, and may share its state
