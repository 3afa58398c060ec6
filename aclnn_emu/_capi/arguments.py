"""Checks, reads and writes through the program's arguments."""

import struct
import time
from collections.abc import Callable, Collection

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.footprint import dense
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.blocks import READ, WRITE
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.transfers import Transfer, span


def require(status: Status = Status.INVALID_PARAM, /, **pointers: int) -> None:
    for name, pointer in pointers.items():
        if not pointer:
            raise Failure(status, f"{name} is null")


def require_value(
    name: str, value: int, allowed: Collection[int], status: Status = Status.INVALID_PARAM
) -> None:
    if value not in allowed:
        ends = allowed if isinstance(allowed, range) else sorted(allowed)
        listed = ", ".join(map(str, allowed)) if len(allowed) < 32 else f"{ends[0]} to {ends[-1]}"
        raise Failure(status, f"{name} is {value}; allowed: {listed}")


def require_size(size: int, name: str = "size") -> None:
    if not 0 < size < (1 << 64) - 64:
        raise Failure(Status.INVALID_PARAM, f"{name} is {size}; it must be 1 to 2^64 - 65")


def deadline_after(timeout: int, status: Status = Status.RT_PARAM_INVALID) -> float | None:
    """From milliseconds, where -1 waits forever."""
    if timeout == -1:
        return None
    if timeout <= 0:
        raise Failure(status, f"timeout is {timeout}; it must be positive, or -1 to wait forever")
    return time.monotonic() + timeout / 1000


def _inaccessible(call: Call, name: str, address: int) -> Failure:
    status = call.traits.layer.bad_pointer
    if not address:
        return Failure(status, f"{name} is null")
    if address in call.machine.memory.addresses:
        message = f"{name} is a device address, but must point to host memory"
        return Failure(status, message, rules.HOST_ACCESS)
    message = f"{name} is {address:#x}, where host memory is not accessible"
    return Failure(status, message, rules.OUT_OF_BOUNDS, fix="pass a valid pointer and count")


def _retry_watched(
    call: Call, name: str, address: int, size: int, mode: int, move: Callable[[], None]
) -> None:
    """A pinned page may be protected for a queued copy. Then this is a copy by the host."""
    block = call.machine.memory.find(address)
    if not (block and block.is_host):
        raise _inaccessible(call, name, address) from None
    Transfer(
        call, [span(call.machine.memory, call, address, dense(size), mode, name)], move
    ).run_now(call.machine.scheduler)


def read(call: Call, name: str, address: int, size: int) -> bytes:
    try:
        return shim.read(address, size)
    except shim.BadAddress:
        pass
    copy = bytearray()
    _retry_watched(call, name, address, size, READ, lambda: copy.extend(shim.read(address, size)))
    return bytes(copy)


def read_text(call: Call, name: str, address: int) -> str:
    try:
        return shim.read_string(address)
    except shim.BadAddress:
        raise _inaccessible(call, name, address) from None


def get(call: Call, name: str, address: int, layout: str) -> tuple[int, ...]:
    """`layout` is a format of the struct module."""
    return struct.unpack(layout, read(call, name, address, struct.calcsize(layout)))


def put(call: Call, name: str, address: int, layout: str, *values: float | bytes) -> None:
    try:
        shim.write(address, struct.pack(layout, *values))
    except shim.BadAddress:
        data = struct.pack(layout, *values)
        _retry_watched(call, name, address, len(data), WRITE, lambda: shim.write(address, data))
