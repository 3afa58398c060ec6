"""The objects that runtime tests need, each made when it is first named."""

import ctypes
import mmap
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
from support.library import D2D, D2H, H2D, H2H

CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def _made_by(function, *arguments):
    return cached_property(lambda scene: scene.acl.make(function, *arguments))


class Scene:
    H2H, H2D, D2H, D2D = H2H, H2D, D2H, D2D
    GRANULE = 2 << 20
    callback = CALLBACK(lambda _: None)

    stream = _made_by("aclrtCreateStream")
    side = _made_by("aclrtCreateStream")
    default_stream = _made_by("aclrtCtxGetCurrentDefaultStream")
    primary = _made_by("aclrtGetCurrentContext")
    context = _made_by("aclrtCreateContext", 0)  # and it becomes current
    event = _made_by("aclrtCreateEvent")
    latched = _made_by("aclrtCreateEventWithFlag", 1)
    timer = _made_by("aclrtCreateEventWithFlag", 8)
    ex = _made_by("aclrtCreateEventExWithFlag", 1)
    timed_ex = _made_by("aclrtCreateEventExWithFlag", 9)
    timer_ex = _made_by("aclrtCreateEventExWithFlag", 8)
    device_event = _made_by("aclrtCreateEventWithFlag", 0x10)
    external = _made_by("aclrtCreateEventWithFlag", 0x20)
    persistent = _made_by("aclrtCreateStreamWithConfig", 0, 4)
    unfinished = _made_by("aclmdlRIBuildBegin", 0)
    device_stream = _made_by("aclrtCreateStreamWithConfig", 0, 0x20)
    notify = _made_by("aclrtCreateNotify", 0)
    pinned = _made_by("aclrtMallocHost", 64)
    workspace = _made_by("aclrtMalloc", 1024, 0)
    reserved = _made_by("aclrtReserveMemAddress", 2 * GRANULE, 0, None, 1)

    def __init__(self, acl, folder=None):
        self.acl, self._folder = acl, folder
        self.out = (ctypes.c_uint64 * 8)()
        self._pages = mmap.mmap(-1, 8192)
        self.page = ctypes.addressof(ctypes.c_char.from_buffer(self._pages))
        self.host = self.page + 4096
        self.this_thread = threading.get_ident()

    def __getattr__(self, name):
        return getattr(self.acl, name)

    @cached_property
    def block(self):
        return self.upload(np.zeros(64, np.uint8))

    @cached_property
    def physical(self):
        return self.make("aclrtMallocPhysical", self.GRANULE, self.properties(), 0)

    @cached_property
    def tensor(self):
        return self.describe(self.block, [2], "FLOAT")

    @cached_property
    def tensors(self):
        return self.tensor_list([self.tensor])

    @cached_property
    def executor(self):
        return self.prepare("aclnnMul", self.tensor, self.tensor, self.tensor)[2]

    @cached_property
    def blocked(self):
        """The stream, waiting for the notify."""
        self.ok("aclrtWaitAndResetNotify", self.notify, self.stream, 0)
        return self.stream

    @cached_property
    def faulted(self):
        """The stream, with a task that indexes out of range."""
        indices = self.tensor_list([self.acl.tensor(np.int64([5]))[0]])
        value = self.acl.tensor(np.float32([1]))[0]
        self.launch("aclnnIndexPutImpl", self.tensor, indices, value, 0, 0, stream=self.stream)
        return self.stream

    @cached_property
    def capturing(self):
        self.ok("aclmdlRICaptureBegin", self.stream, 0)
        return self.stream

    @cached_property
    def invalidated(self):
        """The stream, whose capture has failed since another capture waited for its event."""
        self.ok("aclrtRecordEvent", self.ex, self.capturing)
        self.ok("aclmdlRICaptureBegin", self.side, 0)
        assert self.aclrtStreamWaitEvent(self.side, self.ex) == 107032
        return self.stream

    @cached_property
    def once_captured(self):
        """The event `ex`, recorded in a capture that has ended."""
        self.ok("aclrtRecordEvent", self.ex, self.capturing)
        self.ok("aclmdlRICaptureEnd", self.stream, self.out)
        return self.ex

    @cached_property
    def model(self):
        self.ok("aclmdlRICaptureBegin", self.side, 0)
        return self.ask("aclmdlRICaptureEnd", self.side, kind=ctypes.c_void_p)

    @cached_property
    def group(self):
        """A task group of one task, whose capture has ended."""
        tensor = self.tensor
        self.ok("aclmdlRICaptureTaskGrpBegin", self.capturing)
        self.launch("aclnnMul", tensor, tensor, tensor, stream=self.stream)
        group = self.ask("aclmdlRICaptureTaskGrpEnd", self.stream, kind=ctypes.c_void_p)
        self.ok("aclmdlRICaptureEnd", self.stream, self.out)
        return group

    @cached_property
    def bound(self):
        """A stream of a model that is being built."""
        stream = self.make("aclrtCreateStreamWithConfig", 0, 4)
        self.ok("aclmdlRIBindStream", self.make("aclmdlRIBuildBegin", 0), stream, 0)
        return stream

    def attribute(self, kind, value):
        """An aclrtMallocConfig."""
        self._pages[:12] = struct.pack("III", kind, value, 0)
        return struct.pack("QQ", self.page, 1)

    def batch(self, target, source, count=1, size=8, limit=8, ends=(0, 1, 0, 0), rsv=0, start=0):
        """The arguments for some equal copies. `ends` has the id and type of dstLoc and srcLoc."""
        columns = [
            (ctypes.c_uint64 * count)(*[each] * count) for each in (target, limit, source, size)
        ]
        return *columns, count, struct.pack("4I2Q", *ends, rsv, 0), (ctypes.c_uint64 * 1)(start), 1

    def access(self, device):
        """Grants a device the use of some mapped memory."""
        self.ok("aclrtMapMem", self.reserved, self.GRANULE, 0, self.physical, 0)
        described = struct.pack("III12x", 3, device, 1)
        return self.aclrtMemSetAccess(self.reserved, self.GRANULE, described, 1)

    def file(self, text):
        path = self._folder / "acl.json"
        path.write_text(text)
        return bytes(path)

    def word(self, value):
        return ctypes.byref(ctypes.c_int(value))

    def properties(self, attribute=4, location=1, device=0):
        return struct.pack("IIIII4xQ", 0, 0, attribute, device, location, 0)

    def in_thread(self, function, *arguments, device=None):
        with ThreadPoolExecutor(1) as thread:
            if device is not None:
                thread.submit(self.ok, "aclrtSetDevice", device).result()
            return thread.submit(function, *arguments).result()
