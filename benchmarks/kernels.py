"""Speed and memory of the core operators, through the C ABI with checks on.

A timing covers both phases and the synchronisation. Both sides may use every core.
"""

import ctypes
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from aclnn_emu._base.dtypes import DType
from benchmarks.device import DEVICE_TO_HOST, HOST_TO_DEVICE, Device
from benchmarks.timing import at_least, at_most, fastest, skipped
from benchmarks.workloads import (
    ROW,
    Workload,
    few_rows,
    masked,
    permute,
    quant_scatter,
    scatter_add,
    uniform,
)

KI, MI, GI = 1 << 10, 1 << 20, 1 << 30
FLOAT, FLOAT16, BF16 = DType.FLOAT, DType.FLOAT16, DType.BF16

# Name, workload, floor and goal.
AGAINST_PYTORCH: list[tuple[str, Callable[[Device], Workload], float, float]] = [
    ("Uniform, 16 Mi FLOAT", lambda d: uniform(d, FLOAT, 16 * MI), 8, 15),
    ("Uniform, 16 Mi FLOAT16", lambda d: uniform(d, FLOAT16, 16 * MI), 5, 10),
    ("Uniform, 16 Mi BF16", lambda d: uniform(d, BF16, 16 * MI), 5, 10),
    ("QuantScatter, 16 Mi FLOAT16", lambda d: quant_scatter(d, FLOAT16, 4 * KI, 4 * KI), 12, 25),
    ("QuantScatter, 16 Mi BF16", lambda d: quant_scatter(d, BF16, 4 * KI, 4 * KI), 12, 25),
    ("IndexPut, add 128 Ki rows", lambda d: scatter_add(d, FLOAT, 128 * KI, 64 * KI, ROW), 3, 6),
    ("IndexPut, add 4 Mi floats", lambda d: scatter_add(d, FLOAT, 4 * MI, 4 * MI), 1.2, 2),
    ("IndexPut, assign 128 Ki rows", lambda d: permute(d, 128 * KI, ROW), 1.4, 3),
    ("IndexPut, assign 4 Mi floats", lambda d: permute(d, 4 * MI), 1.4, 3),
    ("IndexPut, mask over 128 Ki rows", lambda d: masked(d, 128 * KI, ROW), 1, 2),
    ("IndexPut, mask over 16 Mi floats", lambda d: masked(d, 16 * MI), 1, 2),
]

# From the target's size in bytes.
SMALL_CALLS: dict[str, Callable[[Device, int], Workload]] = {
    "QuantScatter decode step": lambda d, size: quant_scatter(d, FLOAT16, 1, size // (32 * ROW)),
    "QuantScatter decode step, strided": lambda d, size: quant_scatter(
        d, FLOAT16, 1, size // (64 * ROW), step=2
    ),
    "IndexPut of 16 rows": lambda d, size: few_rows(d, FLOAT, size, accumulate=False),
    "IndexPut of 16 rows, strided": lambda d, size: few_rows(d, FLOAT, size, False, step=2),
    "IndexPut of 16 rows, FLOAT16 sums": lambda d, size: few_rows(d, FLOAT16, size, True),
}

# From a scale; at 1 the operands are larger than a core's caches.
GROWING_CALLS: dict[str, Callable[[Device, int], Workload]] = {
    "Uniform": lambda d, n: uniform(d, FLOAT, n * 32 * MI),
    "QuantScatter": lambda d, n: quant_scatter(d, FLOAT16, n * 8 * KI, n * 8 * KI),
    "IndexPut": lambda d, n: scatter_add(d, FLOAT, n * 256 * KI, 256 * KI, ROW),
}


def against_pytorch() -> Iterator[bool]:
    torch = importlib.util.find_spec("torch") and importlib.import_module("torch")
    for name, make, floor, goal in AGAINST_PYTORCH:
        if not torch:
            skipped(name, "PyTorch is not installed")
            continue
        with Device() as device:
            work = make(device)
            ours, theirs = fastest(work.run, work.make_peer(torch), pause=0.02)
        yield at_least(f"{name}: speed over PyTorch's", theirs / ours, floor, goal)


def against_numpy() -> Iterator[bool]:
    generator, out = np.random.Generator(np.random.Philox(1)), np.ones(16 * MI, np.float32)
    with Device() as device:
        run = uniform(device, FLOAT, out.size).run
        ours, theirs = fastest(run, lambda: generator.random(dtype=np.float32, out=out))
    yield at_least("Uniform, 16 Mi FLOAT: speed over NumPy's Philox", theirs / ours, 3)


def against_memcpy() -> Iterator[bool]:
    size = 64 * MI
    arrays = [np.ones(size, np.uint8) for _ in range(3)]
    host, source, destination = (ctypes.c_void_p(array.ctypes.data) for array in arrays)
    with Device() as device:
        block = device.allocate(size)
        upload, download, plain = fastest(
            lambda: device.copy(block, host, size, HOST_TO_DEVICE),
            lambda: device.copy(host, block, size, DEVICE_TO_HOST),
            lambda: ctypes.memmove(destination, source, size),
            rounds=25,
        )
    for name, seconds in (("to", upload), ("from", download)):
        yield at_most(
            f"aclrtMemcpy, 64 MiB {name} the device: time over memcpy's", seconds / plain, 1.2, 1.05
        )


def _peak_resident_bytes() -> int:
    return KI * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def memory() -> Iterator[bool]:
    if sys.platform != "linux":
        skipped("Memory", "needs Linux's peak resident size, which can be reset")
        return
    calls = {name: make for name, make, _, _ in AGAINST_PYTORCH}
    calls["IndexPut, add 4 Mi FLOAT16"] = lambda d: scatter_add(d, FLOAT16, 4 * MI, 4 * MI)
    for name, make in calls.items():
        with Device() as device:
            work = make(device)
            ctypes.CDLL(None).malloc_trim(0)  # or freed memory could hide a temporary
            Path("/proc/self/clear_refs").write_text("5")
            before = _peak_resident_bytes()
            work.run()
            added = max(0, _peak_resident_bytes() - before)
        yield at_most(f"{name}: memory over its operands'", 1 + added / work.operand_bytes, 1.1)


def target_size() -> Iterator[bool]:
    for name, make in SMALL_CALLS.items():
        with Device() as device:
            large, small = fastest(make(device, GI).run, make(device, MI).run, rounds=300)
        yield at_most(f"{name}: time in 1 GiB over 1 MiB", large / small, 1.2)


def many_elements() -> Iterator[bool]:
    for name, make in GROWING_CALLS.items():
        with Device() as device:
            large, small = fastest(make(device, 10).run, make(device, 1).run, rounds=5)
        yield at_most(f"{name}: time for ten times the elements", large / small, 12)


GROUPS = (against_pytorch, against_numpy, against_memcpy, memory, target_size, many_elements)
