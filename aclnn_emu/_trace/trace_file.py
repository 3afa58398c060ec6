"""A JSON array of trace events, one a line, that is complete after every write.

Each write replaces the closing bracket, under a lock, so a crash loses nothing and processes can
share the file. It is opened each time, as the program may close descriptors that it does not know.
"""

import contextlib
import errno
import fcntl
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator
from typing import Any

from aclnn_emu._base.settings import SettingError

FORMAT_VERSION = 1
HEADER = "aclnn_emu_trace"
SIGNAL = "aclnn_emu_signal"
Event = dict[str, Any]

_TAIL = b"\n]\n"
_TIMES = "Times are the emulator's, and say nothing of hardware."
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_begun: set[str] = set()  # by this process, whose id an earlier owner may have had


@contextlib.contextmanager
def _locked(path: str, flags: int = 0) -> Iterator[int]:
    file = os.open(path, os.O_RDWR | os.O_NONBLOCK | flags, 0o666)
    try:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file
    finally:
        with contextlib.suppress(OSError):  # a child forked meanwhile would keep the lock
            fcntl.flock(file, fcntl.LOCK_UN)
        os.close(file)


def _is_in_use(path: str, file: int) -> bool:
    """Whether the process that began the trace still runs."""
    match = re.match(rb'\[\{[^\n]*"owner":(\d{1,9})\}', os.pread(file, 512, 0))
    if match is None or int(match[1]) == os.getpid():
        return match is not None and path in _begun
    try:
        os.kill(int(match[1]), 0)
    except OSError:
        return False
    return True


def _may_be_replaced(path: str, file: int) -> bool:
    """In `run --trace prog.cpp`, the user took the flag for one without a value."""
    start = os.pread(file, 512, 0)
    return not start or HEADER.encode() in start or path.lower().endswith(".json")


def begin(path: str, *, may_join: bool) -> None:
    """Replaces the file, unless this process may join a trace that is still being written."""
    facts = {"version": FORMAT_VERSION, "note": _TIMES, "owner": os.getpid()}
    header = {"ph": "M", "name": HEADER, "pid": os.getpid(), "tid": 0, "args": facts}
    try:
        with _locked(path, os.O_CREAT) as file:
            if not stat.S_ISREG(os.fstat(file).st_mode):
                raise OSError(errno.ESPIPE, "it is no regular file")
            if not _may_be_replaced(path, file):
                raise OSError(errno.EEXIST, "it holds something else; name a new file or a .json")
            if not (may_join and _is_in_use(path, file)):
                os.ftruncate(file, 0)
                os.write(file, f"[{_encode(header)}".encode() + _TAIL)
                _begun.add(path)
    except OSError as error:
        raise SettingError(f"cannot write the trace to {path}: {error.strerror}") from None


def append(path: str, events: Iterable[Event]) -> None:
    data = "".join(f",\n{_encode(event)}" for event in events).encode(errors="replace") + _TAIL
    with _locked(path) as file:
        end = os.fstat(file).st_size - len(_TAIL)
        if end < 0 or os.pread(file, len(_TAIL), end) != _TAIL:
            raise OSError(errno.EIO, "something else has changed it")
        if os.pwrite(file, data, end) < len(data):
            os.ftruncate(file, end)
            os.pwrite(file, _TAIL, end)
            raise OSError(errno.ENOSPC, "there is no room for more")


def note_signal(path: str, words: str) -> None:
    """For the launcher: a process cannot say what it died of."""
    event = {"ph": "M", "name": SIGNAL, "pid": os.getpid(), "tid": 0, "args": {"signal": words}}
    with contextlib.suppress(OSError):  # the page then says only that the run is unfinished
        append(path, [event])
