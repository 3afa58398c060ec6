"""Calls an operator with a few arguments by name. The others are null or 0."""

from support.headers import operator_parameters
from support.library import int64s
from support.low_bits import Tensor


def arguments(acl, name, given):
    def passed(value, c_type):
        if isinstance(value, Tensor):
            value = placed(acl, value).handle
            return acl.tensor_list([value]) if "List" in c_type else value
        if isinstance(value, list):
            return acl.aclCreateIntArray(int64s(value), len(value))
        return value.encode() if isinstance(value, str) else value

    parameters = operator_parameters()[name]
    assert given.keys() <= parameters.keys()
    return [
        passed(given.get(each, None if "*" in c_type else 0), c_type)
        for each, c_type in parameters.items()
    ]


def placed(acl, tensor):
    """On the device, unless it is there already."""
    if getattr(tensor, "acl", None) is not acl:
        tensor.acl, tensor.handle = acl, tensor.place(acl)
    return tensor


def run(acl, name, **given):
    assert acl.run(name, *arguments(acl, name, given)) == 0, acl.aclGetRecentErrMsg()


def fetched(acl, tensor):
    tensor.fetch(acl)
    return tensor.values


class Unwritten(Tensor):
    """Fresh device memory."""

    def __init__(self, dtype, *shape):
        super().__init__(dtype, shape=shape)

    def place(self, acl):
        self.address = acl.malloc(self.data.size)
        return acl.describe(self.address, self.shape, self.dtype)
