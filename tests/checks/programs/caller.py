"""Calls the library through ctypes and through a plugin, and makes a mistake each way."""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

acl = ctypes.CDLL(sys.argv[1])
os.chdir(os.path.dirname(sys.argv[2]))
plugin = ctypes.CDLL("./" + os.path.basename(sys.argv[2]))
os.chdir("/")
device, pinned, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(64)


def free_nonsense():
    acl.aclrtFree(ctypes.c_void_p(64))  # @thread


def download():
    acl.aclrtMemcpyAsync(pinned, size, device, size, 2, None)  # @copy


acl.aclInit(None)
acl.aclrtSetDevice(0)
acl.aclrtMalloc(ctypes.byref(device), size, 0)
acl.aclrtMemset(device, size, 1, size)
acl.aclrtMallocHost(ctypes.byref(pinned), size)
array = np.frombuffer((ctypes.c_uint8 * 64).from_address(pinned.value), np.uint8)
ThreadPoolExecutor().submit(free_nonsense).result()
download()
ctypes.string_at(pinned, 64)  # @ctypes
download()
print(array.sum())  # @numpy
acl.aclrtSynchronizeDevice()
acl.aclrtFree(device)
acl.aclrtFreeHost(pinned)
plugin.plugin_allocate()  # @leak
