"""Copies and fills, at once or on a stream, and the other tasks on plain bytes."""

import enum
from functools import partial
from typing import Any

import numpy as np

from aclnn_emu._base import rules, shim
from aclnn_emu._base.dtypes import dtype_of, dtypes
from aclnn_emu._base.findings import Failure, Finding, Party
from aclnn_emu._base.footprint import dense, strided
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import require, require_value
from aclnn_emu._capi.functions.memory import device_holding
from aclnn_emu._capi.registry import alias, api
from aclnn_emu._nn.conversion import load, store
from aclnn_emu._runtime.blocks import READ, SIGNAL, UPDATE, WRITE, address_of, borrowed
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.capture import capture_of, require_synchronous_allowed
from aclnn_emu._runtime.models import Model
from aclnn_emu._runtime.streams import Stream
from aclnn_emu._runtime.transfers import (
    WAIT_CONDITIONS,
    Copy,
    Span,
    Transfer,
    ValueWait,
    ValueWrite,
    span,
)

_MAX_WIDTH, _MAX_HEIGHT = 5_000_000, 5 << 20
_REDUCTIONS: dict[int, Any] = {10: np.add, 11: np.maximum, 12: np.minimum, 13: lambda old, new: new}
_REDUCIBLE = dtypes("INT8 INT16 INT32 FLOAT16 FLOAT BF16")
_REDUCIBLE_SINCE_950 = _REDUCIBLE | dtypes("UINT32")
_KNOWN_TO_REDUCE = dtypes("INT4 UINT8 UINT16 UINT32")  # but only the driver says where
_SUM, _MAX_SUMMED = 10, 4 << 30
_NOT_QUEUED = "a copy within host memory cannot be queued; use aclrtMemcpy"


class Kind(enum.IntEnum):
    HOST_TO_HOST = 0
    HOST_TO_DEVICE = 1
    DEVICE_TO_HOST = 2
    DEVICE_TO_DEVICE = 3
    DEFAULT = 4
    HOST_TO_BUF_TO_DEVICE = 5


_ACROSS = (Kind.HOST_TO_DEVICE, Kind.DEVICE_TO_HOST)


class _CopyCall:
    def __init__(
        self,
        call: Call,
        addresses: tuple[int, int],
        width: int,
        height: int = 1,
        pitches: tuple[int, int] = (0, 0),
    ) -> None:
        patterns = [
            strided(width, [height], [pitch]) if height > 1 else dense(width) for pitch in pitches
        ]
        self.call = call
        self.target = target = span(
            call.machine.memory, call, addresses[0], patterns[0], WRITE, "dst"
        )
        self.source = source = span(
            call.machine.memory, call, addresses[1], patterns[1], READ, "src"
        )
        self.direction = Kind(2 * source.is_device + target.is_device)
        self.task = Copy(
            call,
            source,
            target,
            lambda: shim.copy_rows(target.location, source.location, width, height, *pitches),
        )

    def _contradiction(self, kind: int) -> str:
        named = Kind.HOST_TO_DEVICE if kind == Kind.HOST_TO_BUF_TO_DEVICE else kind
        if named in (Kind.DEFAULT, self.direction):
            return ""
        return (
            f"kind is ACL_MEMCPY_{Kind(kind).name}, but the pointers make it "
            f"ACL_MEMCPY_{self.direction.name}"
        )

    def warn_of(self, kind: int) -> None:
        if message := self._contradiction(kind):
            call = self.call
            history = [Party("called", call)]
            call.machine.report(Finding(rules.COPY_KIND, f"{call.api}: {message}", history))

    def refuse(self, kind: int, status: Status, reason: str) -> Failure:
        contradiction = self._contradiction(kind)
        if contradiction:
            return Failure(status, f"{contradiction}; {reason}", rules.COPY_KIND)
        return Failure(status, reason)

    def queue_buffered(self, count: int, stream: Stream) -> None:
        """The runtime takes the host's bytes at once, so the program may change them on return."""
        call, target = self.call, self.target
        if self.direction is not Kind.HOST_TO_DEVICE:
            reason = "it takes only a copy from the host to a device"
            raise self.refuse(Kind.HOST_TO_BUF_TO_DEVICE, Status.RT_PARAM_INVALID, reason)
        if isinstance(stream.recorder, Model):
            message = f"{stream} is bound to a model, so takes no ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE"
            raise Failure(Status.RT_PARAM_INVALID, message)
        held, source = np.empty(count, np.uint8), self.source
        buffer = Span("src", address_of(held), None, held)
        take = partial(shim.copy_rows, buffer.location, source.location, count, 1, 0, 0)
        Copy(call, source, buffer, take).run_now(call.machine.scheduler)
        give = partial(shim.copy_rows, target.location, buffer.location, count, 1, 0, 0)
        stream.enqueue(Copy(call, buffer, target, give))

    def require_possible(self, kind: int) -> None:
        """The runtime takes a pageable end for device memory if the kind says so."""
        source, target = self.source, self.target
        if (source.access is None) != (target.access is None):
            mistaken = self.direction | (2 if source.access is None else 1)
            if kind not in (Kind.DEFAULT, self.direction, mistaken):
                raise self.refuse(kind, Status.RT_PARAM_INVALID, "the known end contradicts it")

    def queue(self, kind: int, handle: int) -> None:
        """With pageable memory, the copy waits for the stream and is done on return.

        Since nothing is queued then, the stream may belong to any context (runtime api_error.cc).
        """
        call = self.call
        is_queued = self.source.access and self.target.access
        stream = call.stream(handle) if is_queued else call.any_stream(handle)
        self.require_possible(kind)
        if self.direction is Kind.HOST_TO_HOST and (is_queued or kind not in _ACROSS):
            raise self.refuse(kind, Status.RT_FEATURE_NOT_SUPPORT, _NOT_QUEUED)
        self.warn_of(kind)
        if is_queued:
            stream.enqueue(self.task)
            if self.direction is not Kind.DEVICE_TO_DEVICE:
                stream.note_pinned_copy()
            return
        if capture := capture_of(stream):
            message = "a copy with pageable memory cannot be captured; use aclrtMallocHost"
            raise capture.failure(Status.RT_PARAM_INVALID, message)
        require_synchronous_allowed(call, Status.RT_CAPTURE_MODE_BLOCK_ASYNC)
        stream.synchronize(call)
        self.task.run_now(call.machine.scheduler)


def _require_fits(count: int, limit: int, name: str) -> None:
    if count > limit:
        raise Failure(Status.RT_PARAM_INVALID, f"count is {count}, but {name} is only {limit}")


def _has_work(target: int, limit: int, source: int, count: int, kind: int) -> bool:
    if count:
        require(dst=target, src=source)
        require_value("kind", kind, range(len(Kind)))
        _require_fits(count, limit, "destMax")
    return count > 0


def copy_at_once(call: Call, target: int, source: int, count: int, kind: int) -> None:
    copy = _CopyCall(call, (target, source), count)
    copy.warn_of(kind)
    copy.task.run_now(call.machine.scheduler)


def _check_onto_itself(call: Call, address: int, kind: int, handle: int) -> None:
    """Nothing is queued, but only after the kind has been checked (api_error.cc)."""
    call.any_stream(handle)
    if kind == Kind.HOST_TO_BUF_TO_DEVICE:
        message = "dst is src, but ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE needs the host and a device"
        raise Failure(Status.RT_PARAM_INVALID, message)
    is_within_host = kind in (Kind.HOST_TO_HOST, Kind.DEFAULT) or call.machine.memory.find(address)
    if is_within_host and not device_holding(call, address):
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, _NOT_QUEUED)


@api(RUNTIME, typical_failure=Status.RT_SYS_DMA)
def aclrtMemcpy(call: Call, target: int, limit: int, source: int, count: int, kind: int) -> None:
    if _has_work(target, limit, source, count, kind) and target != source:
        require_synchronous_allowed(call, Status.RT_CAPTURE_MODE_NOT_SUPPORT)
        copy_at_once(call, target, source, count, kind)


@api(RUNTIME, typical_failure=Status.RT_SYS_DMA)
def aclrtMemcpyAsync(
    call: Call, target: int, limit: int, source: int, count: int, kind: int, handle: int
) -> None:
    if _has_work(target, limit, source, count, kind):
        call.context()
        if target == source:
            _check_onto_itself(call, target, kind, handle)
            return
        copy = _CopyCall(call, (target, source), count)
        if kind == Kind.HOST_TO_BUF_TO_DEVICE:
            copy.queue_buffered(count, call.stream(handle))
        else:
            copy.queue(kind, handle)


alias("aclrtMemcpyAsyncWithCondition", aclrtMemcpyAsync)


def _copy_2d(call: Call, arguments: tuple[int, ...], kinds: tuple[Kind, ...]) -> _CopyCall | None:
    target, target_pitch, source, source_pitch, width, height, kind = arguments
    if not (width and height):
        return None
    require(dst=target, src=source)
    if width > min(target_pitch, source_pitch):
        message = f"width is {width}, above dpitch {target_pitch} or spitch {source_pitch}"
        raise Failure(Status.INVALID_PARAM, message)
    require_value("kind", kind, range(1, 5))
    if width > _MAX_WIDTH or height > _MAX_HEIGHT:
        message = f"width is {width} and height {height}; at most {_MAX_WIDTH} and {_MAX_HEIGHT}"
        raise Failure(Status.RT_PARAM_INVALID, message)
    require_value("kind", kind, (*kinds, Kind.DEFAULT), Status.RT_FEATURE_NOT_SUPPORT)
    call.context()
    copy = _CopyCall(call, (target, source), width, height, (target_pitch, source_pitch))
    if copy.direction not in kinds:
        reason = f"this function cannot copy {copy.direction.name}"
        raise copy.refuse(kind, Status.RT_PARAM_INVALID, reason)
    return copy


@api(RUNTIME, typical_failure=Status.RT_SYS_DMA)
def aclrtMemcpy2d(call: Call, *arguments: int) -> None:
    if copy := _copy_2d(call, arguments, _ACROSS):
        copy.require_possible(arguments[-1])
        require_synchronous_allowed(call, Status.RT_CAPTURE_MODE_NOT_SUPPORT)
        copy.warn_of(arguments[-1])
        copy.task.run_now(call.machine.scheduler)


@api(RUNTIME, typical_failure=Status.RT_SYS_DMA)
def aclrtMemcpy2dAsync(call: Call, *arguments: int) -> None:
    kinds: tuple[Kind, ...] = _ACROSS
    if call.machine.product.chip.copies_2d_within_device:
        kinds += (Kind.DEVICE_TO_DEVICE,)
    if copy := _copy_2d(call, arguments[:-1], kinds):
        copy.queue(*arguments[-2:])


def _on_device(call: Call, name: str, address: int, size: int, mode: int) -> Span:
    found = span(call.machine.memory, call, address, dense(size), mode, name)
    if not found.is_device:
        place = "host memory" if found.access else "pageable host memory"
        raise Failure(Status.RT_PARAM_INVALID, f"{name} is in {place}", rules.NOT_DEVICE)
    return found


def _fill(
    call: Call, address: int, word: int, size: int, if_pageable: Status | None, *stream: int
) -> None:
    """A stream fills only device memory; the host's is filled at once (memory_common.cc)."""
    target = span(call.machine.memory, call, address, dense(size), WRITE, "devPtr")
    if if_pageable and target.access is None:
        raise Failure(if_pageable, "devPtr is in pageable host memory", rules.NOT_DEVICE)
    task = Transfer(call, [target], lambda: shim.fill_words(target.location, word, size))
    if stream and target.is_device:
        call.stream(*stream).enqueue(task)
    else:
        task.run_now(call.machine.scheduler)


@api(RUNTIME, typical_failure=Status.RT_SYS_DMA)
def aclrtMemset(call: Call, address: int, limit: int, value: int, count: int, *stream: int) -> None:
    if count:
        require(devPtr=address)
        _require_fits(count, limit, "maxCount")
        if stream:
            call.stream(*stream)
        else:
            require_synchronous_allowed(call, Status.RT_CAPTURE_MODE_NOT_SUPPORT)
        if_pageable = None if stream else Status.RT_PARAM_INVALID
        _fill(call, address, (value & 0xFF) * 0x01010101, count, if_pageable, *stream)


@api(RUNTIME, typical_failure=Status.RT_SYS_DMA)
def aclrtMemsetD32(
    call: Call, address: int, limit: int, word: int, count: int, *stream: int
) -> None:
    """No capture forbids it, and for host memory any stream will do (api_impl_standard_soc.cc)."""
    if count:
        require(ptr=address)
        if address % 4 or 4 * count > limit:
            message = f"ptr must be a multiple of 4, and {count} words must fit memSize {limit}"
            raise Failure(Status.INVALID_PARAM, message)
        call.context()
        if stream:
            call.any_stream(stream[0])
        _fill(call, address, word, 4 * count, Status.INVALID_PARAM, *stream)


alias("aclrtMemsetAsync", aclrtMemset)
alias("aclrtMemsetD32Async", aclrtMemsetD32)


def _word(call: Call, address: int) -> Span:
    if not (chip := call.machine.product.chip).has_value_tasks:
        message = f"on {chip.family} a stream cannot write or wait for a value; use an event"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message)
    if address % 8:
        raise Failure(Status.RT_PARAM_INVALID, f"devAddr is {address:#x}, no multiple of 8")
    return _on_device(call, "devAddr", address, 8, SIGNAL)


@api(RUNTIME)
def aclrtValueWrite(call: Call, address: int, value: int, flag: int, handle: int) -> None:
    require(devAddr=address)
    require_value("flag", flag, [0], Status.RT_PARAM_INVALID)
    stream = call.stream(handle)
    stream.enqueue(ValueWrite(call, _word(call, address), value))


@api(RUNTIME)
def aclrtValueWait(call: Call, address: int, value: int, flag: int, handle: int) -> None:
    require(devAddr=address)
    require_value("flag", flag, WAIT_CONDITIONS, Status.RT_PARAM_INVALID)
    stream = call.stream(handle)
    stream.enqueue(
        ValueWait(call, _word(call, address), value, flag, call.machine.contexts.timelines)
    )


@api(RUNTIME)
def aclrtReduceAsync(
    call: Call, dst: int, src: int, size: int, kind: int, code: int, handle: int, reserve: int
) -> None:
    require(dst=dst, src=src)
    require_value("reserve", reserve, [0])
    chip = call.machine.product.chip
    kinds = [_SUM] if chip.reduces_only_sums else _REDUCTIONS
    require_value("kind", kind, kinds, Status.RT_PARAM_INVALID)
    status = Status.RT_FEATURE_NOT_SUPPORT if code in _KNOWN_TO_REDUCE else Status.INVALID_PARAM
    reducible = _REDUCIBLE_SINCE_950 if chip.has_register_kernels else _REDUCIBLE
    require_value("type", code, sorted(reducible), status)
    dtype = dtype_of(code)
    if not size or size % dtype.itemsize:
        message = f"count is {size}; it must be the bytes of one or more {dtype} elements"
        raise Failure(Status.RT_PARAM_INVALID, message)
    if kind == _SUM:
        _require_fits(size, _MAX_SUMMED, "the limit of a sum")
    stream = call.stream(handle)
    if (dst | src) % dtype.itemsize:
        message = f"dst is {dst:#x} and src {src:#x}; {dtype} needs multiples of {dtype.itemsize}"
        raise Failure(Status.RT_ADDR_UNALIGNED, message)
    ends = [_on_device(call, "dst", dst, size, UPDATE), _on_device(call, "src", src, size, READ)]

    def reduce() -> None:
        old, new = (borrowed(end.location, size).view(dtype.storage) for end in ends)
        with np.errstate(all="ignore"):
            result = _REDUCTIONS[kind](load(old, dtype, dtype), load(new, dtype, dtype))
            store(result, dtype, old, dtype)

    stream.enqueue(Transfer(call, ends, reduce))
