"""Messages to and from gradiff: two lengths, a JSON object, and raw bytes."""

import json
import socket
import struct
from typing import Any

Message = dict[str, Any]

_LENGTHS = struct.Struct("<QQ")


class Wire:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        # Those that came with the latest message.
        self.descriptors: list[int] = []

    def send(self, message: Message, payload: bytes | memoryview = b"") -> None:
        header = json.dumps(message).encode()
        self._socket.sendall(_LENGTHS.pack(len(header), len(payload)) + header)
        if payload:
            self._socket.sendall(payload)

    def receive(self) -> Message | None:
        """Returns None once gradiff has gone."""
        try:
            start, self.descriptors, _, _ = socket.recv_fds(self._socket, 1, 1)
            length, _ = _LENGTHS.unpack(start + self._read(_LENGTHS.size - 1))
            message: Message = json.loads(self._read(length).decode(errors="surrogateescape"))
        except (EOFError, ConnectionError):
            return None
        return message

    def close(self) -> None:
        self._socket.close()

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            more = self._socket.recv(count - len(data))
            if not more:
                raise EOFError
            data += more
        return data


def text(value: object, limit: int = 4000) -> str:
    """`str(value)`, short and without the lone surrogates that JSON readers refuse."""
    return str(value)[:limit].encode(errors="replace").decode()
