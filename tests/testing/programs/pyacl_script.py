"""pyACL for the runtime and ctypes for an operator, as frameworks mix them."""

import ctypes
import os
import sys

import acl
import acl.rt
import numpy as np

H2D, D2H, FLOAT, ND, NPY_FLOAT = 1, 2, 0, 2, 11
pointer = ctypes.c_void_p


def value_of(result):
    *values, status = result
    assert status == 0, acl.get_recent_err_msg()
    return values[0]


def square(data, stream):
    opapi = ctypes.CDLL("libopapi.so")
    opapi.aclCreateTensor.restype = pointer
    shape, one = (ctypes.c_int64 * 1)(4), ctypes.c_uint64(1)
    view = (shape, one, FLOAT, None, ctypes.c_int64(0), ND)
    x = pointer(opapi.aclCreateTensor(*view, shape, one, pointer(data)))
    size, executor = ctypes.c_uint64(), pointer()
    assert opapi.aclnnMulGetWorkspaceSize(x, x, x, ctypes.byref(size), ctypes.byref(executor)) == 0
    workspace = value_of(acl.rt.malloc(size.value, 0))
    assert opapi.aclnnMul(pointer(workspace), size, executor, pointer(stream)) == 0
    assert opapi.aclDestroyTensor(x) == 0
    return workspace


if not os.fork():  # importing must not count as the first call
    os._exit(bool(acl.init()))
assert os.wait()[1] == 0

assert (acl.init(), acl.init(), acl.rt.set_device(0)) == (0, 100002, 0)
stream, event = value_of(acl.rt.create_stream()), value_of(acl.rt.create_event())
data, host = value_of(acl.rt.malloc(16, 0)), value_of(acl.rt.malloc_host(16))
source = acl.util.bytes_to_ptr(np.float32([1, 2, 3, 4]).tobytes())
assert acl.rt.memcpy(data, 16, source, 16, H2D) == 0
workspace = square(data, stream)
assert acl.rt.memcpy_async(host, 16, data, 16, D2H, stream) == 0
assert acl.rt.record_event(event, stream) == 0
if sys.argv[1:] == ["hasty"]:
    acl.util.ptr_to_bytes(host, 16)
assert acl.rt.synchronize_event(event) == 0
print(acl.get_soc_name(), acl.util.ptr_to_numpy(host, (2, 2), NPY_FLOAT).tolist())
assert acl.rt.free(workspace) == acl.rt.free(data) == acl.rt.free_host(host) == 0
assert acl.rt.destroy_event(event) == acl.rt.destroy_stream(stream) == 0
assert acl.rt.reset_device(0) == acl.finalize() == 0
