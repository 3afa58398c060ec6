"""Calls any operator by name, in two phases."""

import ctypes
import functools
import weakref
from collections.abc import Mapping, Sequence

from aclnn_emu._api.arguments import Marshaller, in_order
from aclnn_emu._api.session import Session
from aclnn_emu._api.signals import uninterrupted
from aclnn_emu._nn.operators import Operator
from aclnn_emu._ops import all_operators
from aclnn_emu._toolkit.functions import suggestion


def _key(name: str) -> str:
    return name.lower().replace("_", "").removeprefix("aclnn").removesuffix("getworkspacesize")


@functools.cache
def _find(name: str, user_files: tuple[str, ...]) -> Operator:
    operators = all_operators(user_files)
    by_key = {_key(each.name): each for each in operators.values()}
    found = operators.get(name) or by_key.get(_key(name))
    if found is None:
        hint = suggestion(name, operators)
        raise ValueError(f"the emulator has no operator {name!r}; {hint}see `aclnn-emu ops`")
    return found


class Executor:
    """The outcome of phase 1, from Machine.prepare. It can be launched once."""

    def __init__(
        self, session: Session, name: str, values: Sequence[object], named: Mapping[str, object]
    ) -> None:
        op = _find(name, session.machine.settings.ops)
        first_phase, self._second_phase = op.prototypes()
        self._session = session
        self._held = held = Marshaller(session)
        weakref.finalize(self, session.dropped.extend, held.made)
        pairs = zip(op.parameters, in_order(op, values, named), strict=True)
        arguments = [held.convert(op, parameter, value) for parameter, value in pairs]
        size, handle = ctypes.c_uint64(), ctypes.c_uint64()
        session.call(first_phase, *arguments, ctypes.byref(size), ctypes.byref(handle))
        self._size, self._handle = size.value, handle.value
        session.owned[self._handle] = "aclDestroyAclOpExecutor"
        held.made.append(self._handle)

    @property
    def workspace_size(self) -> int:
        return self._size

    @uninterrupted
    def launch(self) -> None:
        """Phase 2, on the default stream and with a workspace of its own. It does not wait."""
        session = self._session
        session.require_device()
        workspace = session.allocate(self._size)
        try:
            session.call(self._second_phase, workspace, self._size, self._handle, None)
        finally:
            session.dropped.append(workspace)
            session.release(self._held.made)
            self._held.tensors.clear()
