"""Makes the mistakes that the arguments name. Comments mark the lines that a finding must name."""

import contextlib
import ctypes
import sys

import torch
import torch_npu

N = 4096


def early_read():
    on_host = torch.ones(5, device="npu").to("cpu", non_blocking=True)  # early_read
    on_host.sum()  # early_read


def early_refill():
    staging = torch.ones(N).pin_memory()
    staging.to("npu", non_blocking=True)  # early_refill
    staging.fill_(2)  # early_refill


def small_refill():
    staging = torch.ones(5).pin_memory()
    staging.to("npu", non_blocking=True)  # small_refill
    staging.fill_(2)
    torch.npu.synchronize()  # small_refill


def no_wait_stream():
    source = torch.ones(N, device="npu")  # no_wait_stream
    with torch.npu.stream(torch.npu.Stream()):
        source * 2  # no_wait_stream


def no_record_stream():
    side, source = torch.npu.Stream(), torch.ones(N, device="npu")
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        source * 2  # no_record_stream
    del source
    torch.zeros(N, device="npu")  # no_record_stream


def fresh_empty():
    torch.empty(8 << 20, device="npu")[:N].sum()  # fresh_empty


def reused_empty():
    address = torch.ones(N, device="npu").data_ptr()
    reused = torch.empty(N, device="npu")
    assert reused.data_ptr() == address
    reused.sum()  # reused_empty


def in_backward():
    result = torch.ones(N, device="npu", requires_grad=True) * 3
    result.backward(torch.empty(16 << 20, device="npu")[:N])  # in_backward


def single_operator():
    with contextlib.suppress(RuntimeError):
        torch_npu.npu_iou(*[torch.ones(1, 4).npu()] * 2)  # single_operator


def own_leak():
    pointer = ctypes.byref(ctypes.c_void_p())
    ctypes.CDLL("libascendcl.so").aclrtMalloc(pointer, ctypes.c_size_t(64), 0)  # own_leak


def bad_index():
    torch.ones(4, device="npu")[torch.tensor([7], device="npu")]  # bad_index


for name in sys.argv[1:]:
    torch.npu.synchronize()
    globals()[name]()
