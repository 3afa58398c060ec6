"""Appends records to a file of JSON lines that other processes may share."""

import contextlib
import fcntl
import os

from aclnn_emu._base.settings import SettingError
from aclnn_emu._checks.records import Record

# The count ends its line and is padded, so that a repeat can update it in place.
_COUNT_WIDTH = 12


def encode(record: Record) -> bytes:
    import json

    fields = json.dumps({key: value for key, value in record.items() if key != "count"})
    return f'{fields[:-1]}, "count": {record["count"]:<{_COUNT_WIDTH}}}}\n'.encode()


class ReportFile:
    """Opened for each write, as the program may close descriptors that it does not know."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK, 0o666))
        except OSError as error:
            raise SettingError(f"cannot write the report to {path}: {error.strerror}") from None

    def append(self, line: bytes) -> int | None:
        """Returns where the line starts, if the file has places."""
        with open(self.path, "ab", buffering=0) as file:
            with contextlib.suppress(OSError):  # some network file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            file.write(line)
            return file.tell() - len(line) if file.seekable() else None

    def update_count(self, offset: int, line: bytes, count: int) -> None:
        """Leaves the file alone if somebody has replaced the line."""
        head = line[: -_COUNT_WIDTH - 2]
        with open(self.path, "r+b", buffering=0) as file:
            if os.pread(file.fileno(), len(head), offset) == head:
                os.pwrite(file.fileno(), str(count).encode(), offset + len(head))
