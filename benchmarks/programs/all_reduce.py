"""Usage: all_reduce.py RANKS. Sums 64 MiB in place, by HCCL and by gloo in turns.

Prints the least seconds of each, and a rank's largest growth in memory over its buffer's size.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from ctypes import byref, c_uint64, c_void_p, create_string_buffer
from pathlib import Path

import torch
import torch.distributed as dist

from benchmarks.device import Device

BYTES, FP32, SUM = 64 << 20, 4, 0
SIZE = int(sys.argv[1])


def memory(field):
    return int(Path("/proc/self/status").read_text().partition(field)[2].split()[0]) << 10


def run_rank(rank, store):
    comm, stream = c_void_p(), c_void_p()
    device.call("aclInit", None)
    device.call("aclrtSetDevice", rank)
    device.call("aclrtCreateStream", byref(stream))
    device.call("HcclCommInitRootInfo", SIZE, root_info, rank, byref(comm))
    resident = memory("VmRSS:")
    block = device.allocate(BYTES)

    def ours():
        device.call("HcclAllReduce", block, block, c_uint64(BYTES // 4), FP32, SUM, comm, stream)
        device.call("aclrtSynchronizeStream", stream)

    ours()
    growth = (memory("VmHWM:") - resident) / BYTES
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=SIZE)
    tensor, rounds = torch.zeros(BYTES // 4), torch.zeros(9, 3)
    for row in rounds:
        for at, work in enumerate((ours, lambda: dist.all_reduce(tensor))):
            dist.barrier()
            start = time.perf_counter()
            work()
            row[at] = time.perf_counter() - start
    rounds[:, 2] = growth
    dist.all_reduce(rounds, dist.ReduceOp.MAX)
    if rank == 0:
        print(*rounds.amin(0).tolist(), flush=True)


os.environ |= {"ACLNN_EMU_DEVICES": str(SIZE), "GLOO_SOCKET_IFNAME": "lo"}
device, root_info = Device(), create_string_buffer(4108)
device.call("HcclGetRootInfo", root_info)
with tempfile.TemporaryDirectory() as folder:
    start = multiprocessing.get_context("fork").Process
    ranks = [start(target=run_rank, args=(rank, Path(folder, "store"))) for rank in range(SIZE)]
    for step in (start.start, start.join):
        for rank in ranks:
            step(rank)
