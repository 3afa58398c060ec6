"""What a fork does to the machine. csrc/shim/forks.c takes each step with the lock held."""

import functools
import os
import threading

from aclnn_emu._base import shim
from aclnn_emu._capi.process import process


def watch_python_forks() -> None:
    """os.fork holds the import lock by the time that C's handlers run, and a call may need it."""
    os.register_at_fork(
        before=shim.fork_begins,
        after_in_parent=functools.partial(shim.fork_ends, False),
        after_in_child=functools.partial(shim.fork_ends, True),
    )


def before_fork() -> bool:
    """Whether the child may use the machine. Queries and descriptors leave it free to."""
    machine = process.machine
    machine.before_fork()
    was_opened = any(machine.contexts.of_device.values()) or any(
        device.closings for device in machine.devices
    )
    return not (machine.init_count or machine.finalized_by or was_opened)


def after_fork_in_parent() -> None:
    process.machine.after_fork()


def after_fork_in_child() -> None:
    machine, serial = process.machine, shim.thread_serial()
    machine.threads = {key: thread for key, thread in machine.threads.items() if key == serial}
    for thread in machine.threads.values():
        thread.native_id = threading.get_native_id()
    process.run.pass_to_child()
    machine.after_fork()
