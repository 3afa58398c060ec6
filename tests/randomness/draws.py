"""Calls a random operator through the C ABI, with arrays for tensors."""

import numpy as np
from operators.references import NUMPY_TYPES
from support.library import Acl, int64s

SETUPS = {
    "pytorch": {"soc": "950", "pytorch_random": 1},
    "compat": {"soc": "950", "pytorch_random": 0},
    "dsa": {"soc": "A2"},
    "chain": {"soc": "910"},
}
SEED = -0x123456789ABCDEF


class Out:
    """A tensor that nothing has written. With `step`, its elements are that far apart."""

    def __init__(self, dtype, *shape, step=1):
        self.dtype, self.shape, self.step = dtype, shape, step

    def place(self, acl):
        self.storage = np.empty((*self.shape, self.step), NUMPY_TYPES.get(self.dtype, np.complex64))
        self.address = acl.malloc(self.storage.nbytes) if self.storage.size else 0
        strides = [step // self.storage.itemsize for step in self.storage.strides[:-1]]
        return acl.describe(self.address, self.shape, self.dtype, strides, 0, [self.storage.size])

    def read(self, acl):
        return acl.download(self.address, self.storage.shape, self.storage.dtype)[..., 0]


def machine(setup):
    return Acl(**SETUPS[setup])


def word(value):
    return np.array([value], np.int64)


def to_c(acl, argument):
    if isinstance(argument, Out):
        return argument.place(acl)
    if isinstance(argument, np.ndarray):
        return acl.tensor(argument)[0]
    if isinstance(argument, np.generic):
        return acl.scalar(argument)
    if isinstance(argument, list):
        return acl.aclCreateIntArray(int64s(argument), len(argument))
    return argument


def status_of(acl, name, *arguments):
    return acl.prepare(name, *(to_c(acl, each) for each in arguments))[0]


def draw(setup, name, *arguments, warns=""):
    """Returns the output, or a list if there are several."""
    acl = machine(setup)
    assert acl.run(name, *(to_c(acl, each) for each in arguments)) == 0
    assert acl.rules == ["operator.unspecified"] * bool(warns), acl.findings
    assert not warns or warns in acl.findings[0]["message"]
    results = [each.read(acl) for each in arguments if isinstance(each, Out)]
    return results[0] if len(results) == 1 else results


def mask_for(size):
    return Out("UINT8", -(-size // 128) * 16)


def bits(mask, size):
    at = np.arange(size)
    return mask[at // 8] >> at % 8 & 1 == 1
