"""Carries messages to another rank: by hand within a process, and otherwise by a Unix socket.

The sockets have abstract names, which are no files and go with their process, however it ends.
"""

import contextlib
import mmap
import os
import select
import socket
import struct
import threading
from collections.abc import Callable

import numpy as np

from aclnn_emu._base import collector
from aclnn_emu._base.arrays import Bytes
from aclnn_emu._collectives.messages import Envelope, decode, encode
from aclnn_emu._runtime.os_threads import start_helper

NOTHING: Bytes = np.empty(0, np.uint8)
_SIZES = struct.Struct("IQ")  # of the message, and of its payload
_FILE = struct.Struct("i")
_FILE_ROOM = socket.CMSG_SPACE(_FILE.size)
_CREDENTIALS = struct.Struct("iII")
_BUFFER_BYTES = 4 << 20  # the system may grant less

Deliver = Callable[["Link", Envelope, Bytes], None]


def mapped(file: int) -> Bytes:
    """All of a file, for as long as any view lasts."""
    return np.frombuffer(mmap.mmap(file, 0), np.uint8)


class Link:
    """To a rank of this process. Messages on a link arrive in their order."""

    is_closed = False  # and all that came before has been delivered

    def __init__(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self.users = 0  # communicators

    def send(self, envelope: Envelope, payload: Bytes = NOTHING) -> None:
        """The payload may be changed afterwards. A rank that has gone gets nothing."""
        self._deliver(self, envelope, payload.copy())

    def share(self, envelope: Envelope, memory: Bytes, file: int) -> None:
        """The receiver's payload is the very memory, which maps the file."""
        self._deliver(self, envelope, memory)

    def close(self) -> None:
        pass


class SocketLink(Link):
    """A thread reads it at all times and takes no lock, so a send waits for nothing but room."""

    def __init__(self, connection: socket.socket, process_id: int, deliver: Deliver) -> None:
        super().__init__(deliver)
        self._socket = connection
        self._sending = threading.Lock()
        self._events = select.poll()
        self._events.register(connection, select.POLLIN)
        self._process = None
        self._files: list[int] = []  # that came with the message being read
        connection.setblocking(True)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
        # A rank's forked child keeps the socket open, so its end says too little.
        with contextlib.suppress(OSError, AttributeError):  # before Linux 5.3
            self._process = os.pidfd_open(process_id)
            self._events.register(self._process, select.POLLIN)
        start_helper(self._read)

    def send(self, envelope: Envelope, payload: Bytes = NOTHING) -> None:
        self._write(envelope, payload)

    def share(self, envelope: Envelope, memory: Bytes, file: int) -> None:
        self._write(envelope, NOTHING, (socket.SOL_SOCKET, socket.SCM_RIGHTS, _FILE.pack(file)))

    def _write(self, envelope: Envelope, payload: Bytes, *files: tuple[int, int, bytes]) -> None:
        text = encode(envelope)
        parts = [memoryview(_SIZES.pack(len(text), payload.size) + text), payload.data]
        with self._sending, contextlib.suppress(OSError):
            sent = self._socket.sendmsg(parts, files, socket.MSG_NOSIGNAL)  # wakes the reader once
            for part in parts:
                if sent < len(part):  # a signal or a stop has cut it short
                    self._socket.sendall(part[sent:], socket.MSG_NOSIGNAL)
                sent = max(0, sent - len(part))

    def has_room(self) -> bool:
        """A process that a debugger has stopped reads nothing."""
        events = select.poll()
        with contextlib.suppress(OSError, ValueError):
            events.register(self._socket, select.POLLOUT)
        return bool(events.poll(0))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _read(self) -> None:
        try:
            with contextlib.suppress(OSError, EOFError):
                while True:
                    text_size, payload_size = _SIZES.unpack(self._take(_SIZES.size).data)
                    envelope = decode(self._take(text_size).tobytes())
                    self._deliver(self, envelope, self._payload(payload_size))
        finally:
            self.is_closed = True
            self.close()
            with self._sending:
                self._socket.close()
            if self._process is not None:
                os.close(self._process)

    def _payload(self, size: int) -> Bytes:
        """Empty if memory was shared, and this process has no room for it."""
        if not self._files:
            return self._take(size)
        try:
            return mapped(self._files[0])
        except OSError:
            return NOTHING
        finally:
            os.close(self._files.pop())

    def _take(self, size: int) -> Bytes:
        data = np.empty(size, np.uint8)
        rest, flags = data.data, socket.MSG_DONTWAIT | socket.MSG_CMSG_CLOEXEC
        while rest:
            try:
                count, files, *_ = self._socket.recvmsg_into([rest], _FILE_ROOM, flags)
            except BlockingIOError:
                with collector.resumed():
                    ready = dict(self._events.poll())
                if self._process in ready:
                    self.close()  # what has come can still be read
                continue
            if not count:
                raise EOFError
            self._files += [_FILE.unpack(file)[0] for *_, file in files if file]
            rest = rest[count:]
        return data


def _address(name: str) -> str:
    return f"\0aclnn-emu/{os.geteuid()}/{name}"


def _link(connection: socket.socket, deliver: Deliver) -> SocketLink | None:
    """Abstract names have no permissions, so another user is turned away here."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    process_id, user, _ = _CREDENTIALS.unpack(credentials)
    if user == os.geteuid() and process_id != os.getpid():
        return SocketLink(connection, process_id, deliver)
    connection.close()
    return None


def listen(name: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(_address(name))
    except OSError:
        listener.close()
        raise
    listener.listen()
    listener.setblocking(False)
    return listener


def accept(listener: socket.socket, deliver: Deliver) -> SocketLink | None:
    try:
        return _link(listener.accept()[0], deliver)
    except BlockingIOError:
        return None


def connect(name: str, deliver: Deliver) -> SocketLink | None:
    """None while nobody listens there."""
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)
    if connection.connect_ex(_address(name)):
        connection.close()
        return None
    return _link(connection, deliver)
