"""Sends and receives the messages between gradiff and its Python processes.

A message is two 64-bit lengths, then a JSON object and a payload of raw bytes with those lengths.
"""

import contextlib
import json
import socket
import struct
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]

_LENGTHS = struct.Struct("<QQ")
_MOST_HELD_BYTES = 1 << 16


class Wire:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        # The file descriptors that arrived with the latest message.
        self.descriptors: list[int] = []
        self._unsent = bytearray()
        self._is_batching = False

    def send(self, message: Message, payload: bytes | memoryview = b"") -> None:
        header = json.dumps(message).encode()
        self._unsent += _LENGTHS.pack(len(header), len(payload)) + header
        if self._is_batching and len(self._unsent) + len(payload) < _MOST_HELD_BYTES:
            self._unsent += payload
        else:
            self._flush(payload)

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        """Holds back small messages until the context ends, and then sends them in one write.

        This saves time, because every write to the socket wakes the process that reads it.
        """
        self._is_batching = True
        try:
            yield
        finally:
            self._is_batching = False
            self._flush()

    def receive(self) -> Message | None:
        """Returns the next message, or None once gradiff has closed the connection."""
        try:
            start, self.descriptors, _, _ = socket.recv_fds(self._socket, 1, 1)
            length, _ = _LENGTHS.unpack(start + self._read(_LENGTHS.size - 1))
            message: Message = json.loads(self._read(length).decode(errors="surrogateescape"))
        except (EOFError, ConnectionError):
            return None
        return message

    def close(self) -> None:
        self._socket.close()

    def _flush(self, payload: bytes | memoryview = b"") -> None:
        for data in filter(None, (self._unsent, payload)):
            self._socket.sendall(data)
        self._unsent.clear()

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            more = self._socket.recv(count - len(data))
            if not more:
                raise EOFError
            data += more
        return data


def text(value: object, limit: int = 4000) -> str:
    """Returns `str(value)`, shortened and without the lone surrogates that JSON readers refuse."""
    return str(value)[:limit].encode(errors="replace").decode()
