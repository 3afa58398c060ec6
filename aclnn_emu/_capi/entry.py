"""What the shim calls: start, bind each function to a handler, and finish."""

import atexit
import gc
import os
import warnings

from aclnn_emu._base import pytorch, shim
from aclnn_emu._base.findings import Failure, internal_failure, unsupported
from aclnn_emu._base.prototypes import use_root
from aclnn_emu._base.settings import VERDICT_VARIABLE, SettingError
from aclnn_emu._base.stacks import Stack
from aclnn_emu._base.traits import UNIMPLEMENTED
from aclnn_emu._capi.errors import remember
from aclnn_emu._capi.faults import InjectedFailure
from aclnn_emu._capi.forks import watch_python_forks
from aclnn_emu._capi.functions import find_function
from aclnn_emu._capi.operators import phase_of
from aclnn_emu._capi.process import process
from aclnn_emu._capi.registry import Function
from aclnn_emu._checks import locations
from aclnn_emu._checks.rendering import write_to_stderr
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine

_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # a call makes many objects, and hardly ever a cycle
_BAD_SETTING, _CANNOT_START = 2, 125


def start(root: bytes, is_hosted: int, identity: int) -> int:
    """Returns the exit status if the emulator cannot serve, after saying why."""
    if identity != shim.IDENTITY:
        write_to_stderr(
            f"aclnn-emu: error: {os.fsdecode(root)} belongs to another installation than this "
            "Python's\n  fix: use the root that this Python's `aclnn-emu config --root` prints\n"
        )
        return _CANNOT_START
    if not process.root:
        use_root(os.fsdecode(root))
        try:
            if not process.is_started:
                process.new_machine(os.environ)
        except SettingError as error:
            write_to_stderr(f"aclnn-emu: error: {error}\n")
            return _BAD_SETTING
        process.root, process.is_hosted = os.fsdecode(root), bool(is_hosted)
        marker = os.fsencode(os.environ.get(VERDICT_VARIABLE, ""))
        shim.set_verdict(process.machine.settings.fail_on is not None, marker)
        if is_hosted:
            atexit.register(_LastAtExit())
            watch_python_forks()
        else:
            warnings.simplefilter("ignore")
            gc.freeze()  # later collections need not walk all that was imported
            gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 1, 1)  # so old cycles do not pile up
            gc.enable()
    return 0


def _not_implemented(call: Call, *arguments: object) -> None:
    raise unsupported("this function")


def bind(name: str, module: bytes, returns_status: int) -> tuple[object, ...]:
    """What csrc/shim/dispatch.c needs of a function."""
    function = phase_of(name, os.fsdecode(module)) if module else find_function(name)
    if function is None:
        traits = UNIMPLEMENTED._replace(on_failure=None if returns_status else 0)
        function = Function(_not_implemented, traits)
    handler, traits = function
    flags = traits.needs_init, traits.is_fleeting, traits.describes
    return name, handler, traits.on_failure, traits, *flags


def ports_of(machine: Machine) -> tuple[object, ...]:
    """What it needs of a machine. None of these is ever replaced."""
    lock, observers = machine.lock, machine.observers
    before = observers.needing_init, observers.called, machine.injection.before_call
    return machine, lock, lock.acquire, lock.release, machine.handles, *before, observers.returned


FILE_OWNERS = locations.OWNERS
is_in_backend = pytorch.is_in_backend


def borrowed_stack(native: Stack) -> Stack:
    """For a thread of a Python program that is in no line of that program."""
    return locations.with_python_frames(native, pytorch.backward_caller())


def fail(call: Call, error: Exception) -> int:
    if isinstance(error, InjectedFailure):
        error.take_effect(call, call.arguments)
    elif not isinstance(error, Failure):
        error = internal_failure(error, call.traits.layer.internal_error)
    remember(call, error)
    if isinstance(error, InjectedFailure) or not pytorch.is_probe(call, error.status):
        call.machine.report_failure(call, error)
    return error.status


# csrc/shim/ending.c takes the steps below.


def settle() -> None:
    with process.machine.lock:
        process.run.settle()


def finish() -> None:
    process.run.finish()


def finish_later() -> None:
    """Finalisers and static destructors may still release things, and we will not see them.

    So the shim holds the leak reports back, and drops them if such a call comes.
    """
    shim.close(*process.run.finish_later())


class _LastAtExit:
    """Ends the run after every atexit handler, as Python drops them only once all have run."""

    _has_run = False  # multiprocessing drops them unrun in a new child

    def __call__(self) -> None:
        self._has_run = True

    def __del__(self) -> None:
        if self._has_run:
            shim.end_with_interpreter()


def adopt() -> None:
    """At the first call in a forked child."""
    if process.is_hosted:
        atexit.register(_LastAtExit())
