"""One operator call from NumPy data, through the C ABI, on a fresh machine."""

import math
from typing import NamedTuple

import numpy as np
from operators.references import NUMPY_TYPES
from support.library import Acl

from aclnn_emu._kernels._core import lib as kernels

FAULT = 507035
DETERMINISTIC = 0


class View:
    """A tensor argument. A call updates the buffer of its first one."""

    def __init__(self, dtype, buffer, shape, strides, offset=0):
        self.dtype, self.buffer, self.shape = dtype, buffer, tuple(shape)
        self.strides, self.offset = strides, offset

    @property
    def array(self):
        steps = [stride * self.buffer.itemsize for stride in self.strides]
        start = self.offset * self.buffer.itemsize
        return np.ndarray(self.shape, self.buffer.dtype, self.buffer.view(np.uint8), start, steps)

    def copy(self):
        return View(self.dtype, self.buffer.copy(), self.shape, self.strides, self.offset)

    def describe(self, acl):
        self.address = acl.upload(self.buffer)
        view = self.shape, self.dtype, self.strides, self.offset
        return acl.describe(self.address, *view, storage=self.buffer.shape)

    def read_back(self, acl):
        self.buffer[:] = acl.download(self.address, self.buffer.shape, self.buffer.dtype)


def dense(dtype, values):
    values = np.array(values, NUMPY_TYPES[dtype])
    strides = [math.prod(values.shape[axis + 1 :]) for axis in range(values.ndim)]
    return View(dtype, values.ravel(), values.shape, strides)


class Unwritten:
    """An output too large to copy. A call reads `length` elements from each of `samples`."""

    def __init__(self, dtype, *shape, samples, length):
        self.dtype, self.shape, self.length = dtype, shape, length
        self.element = np.dtype(NUMPY_TYPES[dtype])
        self.sampled = dict.fromkeys(samples)

    def describe(self, acl):
        self.address = acl.malloc(math.prod(self.shape) * self.element.itemsize)
        return acl.describe(self.address, self.shape, self.dtype)

    def read_back(self, acl):
        for start in self.sampled:
            address = self.address + start * self.element.itemsize
            self.sampled[start] = acl.download(address, self.length, self.element)
        acl.ok("aclrtFree", self.address)


class Outcome(NamedTuple):
    status: int  # of phase 1, or else of the synchronisation
    workspace: int
    rules: list
    messages: list

    @property
    def is_clean(self):
        return self.status == 0 and not self.rules


def to_c(acl, argument):
    if isinstance(argument, list):
        return acl.tensor_list([to_c(acl, each) for each in argument])
    if isinstance(argument, View | Unwritten):
        return argument.describe(acl)
    return argument.encode() if isinstance(argument, str) else argument


def use_instruction_set(highest):
    """The best that this CPU has, up to that number; 0 is the portable path."""
    for choice in range(highest + 1):
        kernels.use_instruction_set(choice)


def run(operator, *arguments, deterministic=0, pytorch_random=1, instruction_set=9, **settings):
    acl = Acl(**{name: value for name, value in settings.items() if value is not None})
    acl.ok("aclrtCtxSetSysParamOpt", DETERMINISTIC, deterministic)
    acl.ok("aclnnSetPytorchRandom", pytorch_random)
    status, size, executor = acl.prepare(operator, *(to_c(acl, each) for each in arguments))
    if status == 0:
        use_instruction_set(instruction_set)
        try:
            acl.ok(operator, acl.malloc(size) if size else 0, size, executor, None)
            status = acl.aclrtSynchronizeStream(None)
        finally:
            use_instruction_set(9)
    findings = acl.findings
    if executor:
        arguments[0].read_back(acl)
    return Outcome(status, size, *([each[key] for each in findings] for key in ("rule", "message")))
