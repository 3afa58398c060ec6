"""The name by which the ranks of one job find each other, and those of no other job."""

import contextlib
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._base.status import Status

ROOT_INFO_BYTES = 4108
_ROOT_INFO = re.compile(rb"aclnn-emu 1 (\w{16}) (\w{16})\0")
_LARGEST_TABLE = 1 << 20
# A launcher gives one of these to each rank, and does not have it itself.
_RANK_VARIABLES = (
    "PMI_RANK",
    "PMIX_RANK",
    "OMPI_COMM_WORLD_RANK",
    "RANK",
    "RANK_ID",
    "SLURM_PROCID",
)
_OWN_LAUNCHER = re.compile(rb"(^|[\0/])aclnn[-_]emu\0run\0")
_THREADS_COME_WITHIN = 1.0


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def _host() -> str:
    """Abstract sockets reach as far as the network namespace does."""
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
        return _digest(boot, os.readlink("/proc/self/ns/net"))
    return _digest(os.uname().nodename)


def _elsewhere(what: str) -> Failure:
    failure = unsupported(f"ranks on several hosts, and {what}", Status.HCCL_E_NOT_SUPPORT)
    failure.fix = "run all ranks on one machine; a job that needs several needs cards"
    return failure


def new_seed() -> str:
    return os.urandom(8).hex()


def new_root_info() -> bytes:
    return f"aclnn-emu 1 {_host()} {new_seed()}".encode()


def seed_of(root_info: bytes) -> str:
    if not (match := _ROOT_INFO.match(root_info)):
        fix = "get it on one rank, and pass all of its bytes to the others"
        raise Failure(Status.HCCL_E_PARA, "rootInfo is not from HcclGetRootInfo", fix=fix)
    if match[1].decode() != _host():
        raise _elsewhere("rootInfo comes from another host or container")
    return match[2].decode()


class RankTable(NamedTuple):
    size: int
    seed: str
    alone_for: float  # seconds in which threads of this process may prove to be all the ranks


def read_rank_table(path: str) -> RankTable:
    """A table is no secret of one job, so the seed also names the process that started the job."""
    try:
        with open(
            path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)
        ) as file:
            text = file.read(_LARGEST_TABLE + 1) or b""
        if len(text) > _LARGEST_TABLE:
            raise ValueError("it is larger than 1 MiB")
        ranks = _ranks_in(json.loads(text))
    except OSError as error:
        raise _bad_table(path, str(error.strerror)) from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise _bad_table(path, str(error)) from None
    except (LookupError, TypeError):
        problem = "it needs a rank_list, or a server_list with devices, and a rank_id for each"
        raise _bad_table(path, problem) from None
    if not ranks or sorted(ranks) != list(range(len(ranks))):
        raise _bad_table(path, "its rank_id values must count from 0, each once")
    variable = next((name for name in _RANK_VARIABLES if name in os.environ), "")
    return RankTable(
        len(ranks), _digest(text, _job(variable)), _THREADS_COME_WITHIN * (not variable)
    )


def _bad_table(path: str, problem: str) -> Failure:
    return Failure(Status.HCCL_E_PARA, f"cannot use the rank table {path}: {problem}")


def _ranks_in(table: Any) -> list[int]:
    if "rank_list" in table:
        return [int(each["rank_id"]) for each in table["rank_list"]]
    if len(servers := table["server_list"]) > 1:
        raise _elsewhere(f"the rank table lists {len(servers)} servers")
    return [int(each["rank_id"]) for each in servers[0]["device"]]


def _fact(process: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{process}/{name}").read_bytes()
    except OSError:
        return b""


def _parent(process: int) -> int:
    fields = _fact(process, "stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else 0


def _job(variable: str) -> object:
    """The launcher; or else the process that forked the ranks; or else their common parent."""
    if variable == "RANK" and "MASTER_PORT" in os.environ:
        return os.environ.get("MASTER_ADDR"), os.environ["MASTER_PORT"]
    own, process = os.getpid(), os.getppid()
    if variable:
        while f"\0{variable}=".encode() in b"\0" + _fact(process, "environ"):
            process = _parent(process)
        return process
    command, first = _fact(own, "cmdline"), own
    while command and _fact(process, "cmdline") == command:
        first, process = process, _parent(process)
    others = (int(name) for name in os.listdir("/proc") if name.isdecimal())
    if first != own or any(_parent(p) == own and _fact(p, "cmdline") == command for p in others):
        return first
    return _parent(process) if _OWN_LAUNCHER.search(_fact(process, "cmdline")) else process
