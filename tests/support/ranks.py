"""Runs a function on several ranks: threads of one forked process, or a process each."""

import ctypes
import json
import os
import pickle
import signal
import tempfile
import threading
import traceback
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

from aclnn_emu._capi.functions import find_function
from support.library import Acl

SUM, PROD, MAX, MIN = range(4)
WAIT_FAILS = 507048
_NAMES = "i1 i2 i4 f2 f4 i8 u8 u1 u2 u4 f8"
CODES = {np.dtype(name): code for code, name in enumerate([*_NAMES.split(), ml_dtypes.bfloat16])}
FP32 = CODES[np.dtype("f4")]
_PATIENCE_SECONDS = 100


def words(values):
    return (ctypes.c_uint64 * len(values))(*map(int, values))


def config(name="", buffer_mib=2**32 - 1):
    """As HcclCommConfigInit leaves it, as far as the emulator reads."""
    head = words([2232, 0xF0F0F0F0 | 10 << 32, 0, (2**32 - 1) << 32 | buffer_mib])
    return ctypes.create_string_buffer(bytes(head) + name.encode(), 2232)


def name_pair(acl):
    """Makes rank 0 of a communicator of two devices, named "pair", if the product has HCCL."""
    comms, ids = words([0, 0]), (ctypes.c_int32 * 2)(0, 1)
    if acl.HcclCommInitAll(2, ids, comms) == 0:
        acl.ok("HcclCreateSubCommConfig", comms, 2, ids, 1, 0, config("pair"), words([0]))
    acl.aclGetRecentErrMsg()


class Rank:
    """Has every method of Acl. `comm` and `stream` end most calls, so `hccl` adds them."""

    def __init__(self, acl, number, size, root_info, folder):
        self.acl, self.number, self.size = acl, number, size
        self.root_info, self.folder = root_info, folder
        self.ok("aclrtSetDevice", number)
        self.stream = self.make("aclrtCreateStream")
        self.comm = None

    def __getattr__(self, name):
        return getattr(self.acl, name)

    def handle(self, function, *arguments):
        return self.ask(function, *arguments, kind=ctypes.c_void_p)

    def join(self):
        self.comm = self.handle("HcclCommInitRootInfo", self.size, self.root_info, self.number)

    def split(self, ranks, number=1, name=""):
        ids, parent = (ctypes.c_uint32 * len(ranks))(*ranks), words([self.comm])
        own = ranks.index(self.number)
        return self.handle(
            "HcclCreateSubCommConfig", parent, len(ranks), ids, number, own, config(name)
        )

    def hccl(self, name, *arguments, comm=None, stream=None):
        self.ok(f"Hccl{name}", *arguments, comm or self.comm, stream or self.stream)

    def floats(self, count=4):
        """A block that holds this rank's number plus 1."""
        return self.upload(np.full(count, self.number + 1, np.float32))

    def all_reduce(self, block, count=4, **where):
        self.hccl("AllReduce", block, block, count, FP32, SUM, **where)

    def read(self, block, count=4):
        return self.download(block, count, np.float32).tolist()

    def wait(self):
        return self.aclrtSynchronizeStream(self.stream)


class Job(NamedTuple):
    results: list  # by rank; None for one that was killed
    findings: list

    @property
    def rules(self):
        return [record["rule"] for record in self.findings]


def _fork(work):
    if child := os.fork():
        return child
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_PATIENCE_SECONDS)
        work()
    finally:
        os._exit(0)


def run_ranks(body, size, kind="threads", joins=True, **settings):
    """`body` takes a Rank. An exception in it, or a hang, fails the test."""
    parent, root_info = Acl(start=False), ctypes.create_string_buffer(4108)
    parent.ok("HcclGetRootInfo", root_info)
    find_function("HcclAllReduce")  # loaded once, for all children
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def run_rank(acl, number):
            try:
                rank = Rank(acl, number, size, root_info, folder)
                if joins:
                    rank.join()
                (folder / f"{number}.result").write_bytes(pickle.dumps(body(rank)))
            except BaseException:
                (folder / f"{number}.error").write_text(traceback.format_exc())

        def run_process(numbers):
            acl = Acl(**{"devices": size, "report": folder / "report", **settings})
            threads = [threading.Thread(target=run_rank, args=(acl, each)) for each in numbers]
            for step in (threading.Thread.start, threading.Thread.join):
                for thread in threads:
                    step(thread)

        width = {"threads": size, "processes": 1, "pairs": 2}[kind]
        shares = [range(size)[first : first + width] for first in range(0, size, width)]
        children = [_fork(lambda share=share: run_process(share)) for share in shares]
        endings = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
        errors = "".join(path.read_text() for path in sorted(folder.glob("*.error")))
        assert not errors, errors
        assert set(endings) <= {0, -signal.SIGKILL}, endings
        paths = [folder / f"{number}.result" for number in range(size)]
        results = [pickle.loads(path.read_bytes()) if path.exists() else None for path in paths]
        return Job(results, list(map(json.loads, (folder / "report").read_text().splitlines())))


def die():
    os.kill(os.getpid(), signal.SIGKILL)
