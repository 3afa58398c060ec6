"""A fresh emulated machine in this process."""

import atexit
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from numpy.typing import ArrayLike, DTypeLike

from aclnn_emu._api.dtypes import acl_dtype
from aclnn_emu._api.operators import Executor
from aclnn_emu._api.results import Call, Finding, calls_matching, finding_of
from aclnn_emu._api.session import Session
from aclnn_emu._api.signals import uninterrupted
from aclnn_emu._api.tensors import Tensor, upload
from aclnn_emu._base import shim
from aclnn_emu._base.faults import fault_of
from aclnn_emu._base.settings import VERDICT_VARIABLE, Settings, variables_for
from aclnn_emu._capi.faults import Pending
from aclnn_emu._capi.functions.testing import count_live
from aclnn_emu._capi.process import process
from aclnn_emu._runtime import calls
from aclnn_emu._runtime import machine as runtime
from aclnn_emu._runtime.observer import Observer
from aclnn_emu._toolkit.functions import check_faults
from aclnn_emu._toolkit.library import bound, prototypes
from aclnn_emu._toolkit.root import toolkit_root


class _CallHistory(Observer):
    def __init__(self, machine: runtime.Machine) -> None:
        super().__init__(machine)
        self.calls: list[Call] = []

    def on_returned(self, call: calls.Call, status: int) -> None:
        self.calls.append(Call(call.api, int(status)))


class Machine:
    """Takes the command's settings by name, as in `Machine(soc="A2", schedule="late")`.

    A process has one machine: this closes the previous one. pyACL and libraries loaded with
    ctypes or cffi use it too.
    """

    _open: "Machine | None" = None

    @uninterrupted
    def __init__(self, **settings: object) -> None:
        variables = dict(os.environ) | variables_for(settings)
        if not (variables.get(VERDICT_VARIABLE) or variables.get(Settings.fail_on.variable)):
            variables[Settings.fail_on.variable] = "never"  # a library leaves the exit status alone
        chosen = Settings(variables)
        root = Path(process.root) if process.root and not chosen.ops else toolkit_root(variables)
        check_faults(root, chosen.fault)
        if Machine._open:
            Machine._open.close()
        process.new_machine(variables)
        if not process.root:  # any call starts the library, whose exit handler must follow ours
            bound(root, prototypes()["aclnn_emu_count_live"])(None)
        self._variables = variables | {Settings.fault.variable: ""}
        self._session = Session(root)
        self._run = process.run
        history = _CallHistory(process.machine)
        history.attach()
        self._calls = history.calls
        Machine._open = self
        atexit.register(self.close)

    @property
    def root(self) -> Path:
        """The toolkit root, whose lib64 holds libascendcl.so, libopapi.so and the rest."""
        return self._session.root

    @uninterrupted
    def tensor(
        self, values: ArrayLike, dtype: DTypeLike | None = None, *, format: str = "ND"
    ) -> Tensor:
        """Copies the values to the device."""
        return upload(self._session, values, dtype, format)

    @uninterrupted
    def empty(self, shape: int | Sequence[int], dtype: DTypeLike, *, format: str = "ND") -> Tensor:
        """A tensor that nothing has written yet."""
        sizes = [shape] if isinstance(shape, int) else shape
        return Tensor(self._session, sizes, acl_dtype(dtype), format)

    @uninterrupted
    def prepare(self, operator: str, /, *arguments: object, **named: object) -> Executor:
        """Phase 1, with the C function's arguments but for the last two."""
        return Executor(self._session, operator, arguments, named)

    @uninterrupted
    def call(self, operator: str, /, *arguments: object, **named: object) -> None:
        """Both phases, and the wait."""
        self.prepare(operator, *arguments, **named).launch()
        self.synchronize()

    @uninterrupted
    def synchronize(self) -> None:
        """Waits for the default stream. A device fault raises here."""
        self._session.synchronize()

    @uninterrupted
    def inject_fault(self, function: str, nth: int = 1, status: int | str | None = None) -> None:
        """Makes the nth call of the function from now on fail."""
        if process.machine is not self._session.machine:
            raise RuntimeError("this Machine is closed, or a newer one has replaced it")
        fault = fault_of(function, nth, status)
        check_faults(self.root, [fault])
        with process.machine.lock:
            self._run.faults.add(Pending(fault))

    @property
    def findings(self) -> list[Finding]:
        """All so far, notes too. Closing adds the leaks."""
        return [finding_of(record) for record in self._run.reporter.records]

    def calls(self, pattern: str = "*") -> list[Call]:
        """The calls so far whose function matches, those that this API made included."""
        return calls_matching(self._calls, pattern)

    @uninterrupted
    def count_live(self, kind: str | None = None) -> int:
        """What host code has yet to release: "memory", a handle type, or everything."""
        with self._session.machine.lock:
            return count_live(self._session.machine, kind, self._session.owned)

    @uninterrupted
    def close(self) -> None:
        """Frees this API's tensors, then reports leaks and the faults that never fired."""
        atexit.unregister(self.close)
        machine = self._session.machine
        if process.machine is not machine or shim.is_inherited():
            return
        with machine.lock:
            self._run.settle()
            self._run.report_unfired()  # before our own clean-up could fire one
        count = len(self._calls)
        self._session.close()
        del self._calls[count:]
        with machine.lock:
            self._run.close()
        process.new_machine(self._variables)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
