"""One client's socket, as whole messages in and buffered bytes out."""

import io
import select
import socket
import ssl
import threading
import time
from contextlib import suppress

from millpond_dialect.errors import SqlError, State
from millpond_proxy.wire.replies import frame

Message = tuple[bytes, bytes]
"""The type code and the body."""

LOGIN_MESSAGE_BYTES = 10_000

_BUFFER_BYTES = 1 << 16
_SEND_BYTES = 1 << 20
_DRAIN_SECONDS, _DRAIN_GAP_SECONDS = 5, 0.25
_TLS_HANDSHAKE = b"\x16"
_PEER_CLOSED = getattr(select, "POLLRDHUP", select.POLLHUP)


class Fatal(SqlError):
    """An error that ends the connection."""


def connection_lost() -> Fatal:
    return Fatal(State.CONNECTION_FAILURE, "connection to client lost")


def _buffered(connection: socket.socket) -> io.BufferedReader:
    return io.BufferedReader(connection.makefile("rb", 0), _BUFFER_BYTES)


class Channel:
    """Nothing is sent until `flush`, or until the buffer is full, so a small response takes one system call."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        self.max_message_bytes = LOGIN_MESSAGE_BYTES
        self.ending: Fatal | None = None
        self.sending_since: float | None = None
        self.reading_since: float | None = None
        self._socket = connection
        self._input = _buffered(connection)
        self._unread: list[Message] = []
        self._output = bytearray()
        self._output_lock = threading.RLock()  # the engine sends progress notices from its own threads

    @property
    def encrypted(self) -> bool:
        return isinstance(self._socket, ssl.SSLSocket)

    def opens_with_tls(self) -> bool:
        try:
            return self._socket.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE
        except OSError:
            raise connection_lost() from None

    def start_tls(self, context: ssl.SSLContext) -> None:
        """Whatever arrived before the handshake is dropped with the old buffer, since anyone could have sent it."""
        self._input.close()
        try:
            self._socket = context.wrap_socket(self._socket, server_side=True, do_handshake_on_connect=False)
            self._input = _buffered(self._socket)
            self._socket.do_handshake()
        except OSError:
            raise connection_lost() from None

    def read(self) -> Message:
        if self.ending:
            raise self.ending
        if self._unread:
            return self._unread.pop()
        self.reading_since = time.monotonic()
        header = self._read_exactly(5)
        body = self._read_body(header[1:])
        self.reading_since = None
        return header[:1], body

    def read_repeats(self, code: bytes, followers: list[Message], most: int) -> list[bytes]:
        """The bodies of such messages as have already arrived, for as long as each is followed by exactly these."""
        if self._unread or self.ending:
            return []
        self.reading_since = time.monotonic()
        try:
            data = self._input.peek()
        except OSError:
            return []
        self.reading_since = None
        after = b"".join(frame(*message) for message in followers)
        bodies: list[bytes] = []
        start = 0
        while len(bodies) < most and data.startswith(code, start):
            end = start + 1 + int.from_bytes(data[start + 1 : start + 5])
            if not (5 <= end - start <= self.max_message_bytes and data.startswith(after, end)):
                break
            bodies.append(data[start + 5 : end])
            start = end + len(after)
        self._input.read(start)
        return bodies

    def read_untyped(self) -> bytes:
        """The first messages of a connection have no type code."""
        return self._read_body(self._read_exactly(4))

    def peek(self) -> Message:
        """Waits for the next message. A client is owed no reply until it has sent Sync or Flush, so one will come."""
        message = self.read()
        self._unread.append(message)
        return message

    def unread(self, messages: list[Message]) -> None:
        self._unread += reversed(messages)

    def _read_body(self, length: bytes) -> bytes:
        size = int.from_bytes(length, signed=True) - 4
        if size < 0:
            raise self.end(State.PROTOCOL_VIOLATION, "invalid message length")
        if size > self.max_message_bytes:
            limit = "" if self.max_message_bytes == LOGIN_MESSAGE_BYTES else " (limits.message_size)"
            message = f"a message of {size} bytes is over the limit of {self.max_message_bytes}{limit}"
            raise self.end(State.PROGRAM_LIMIT_EXCEEDED, message)
        return self._read_exactly(size) if size else b""

    def _read_exactly(self, size: int) -> bytes:
        try:
            data = self._input.read(size)
        except OSError:
            data = b""
        if len(data) < size:
            self.ending = self.ending or connection_lost()
            raise self.ending
        return data

    def write(self, data: bytes | memoryview) -> None:
        with self._output_lock:
            if len(data) >= _BUFFER_BYTES:
                self.flush()
                self._send(data)
            else:
                self._output += data
                if len(self._output) >= _BUFFER_BYTES:
                    self.flush()

    def flush(self) -> None:
        with self._output_lock:
            if self._output:
                output, self._output = self._output, bytearray()
                self._send(output)

    def _send(self, data: bytes | bytearray | memoryview) -> None:
        """In pieces, so that `sending_since` tells a client that has stopped reading from a slow one."""
        view = memoryview(data)
        try:
            for start in range(0, len(view), _SEND_BYTES):
                self.sending_since = time.monotonic()
                self._socket.sendall(view[start : start + _SEND_BYTES])
        except OSError:
            self.ending = self.ending or connection_lost()
            raise self.ending from None
        finally:
            self.sending_since = None

    def end(self, state: State, message: str) -> Fatal:
        """Makes every further read fail, with the first reason given."""
        self.ending = self.ending or Fatal(state, message)
        return self.ending

    def shut_down(self, how: int) -> None:
        """Wakes the connection's thread from another one. SSLSocket's own method would turn encryption off."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, how)

    def peer_has_closed(self) -> bool:
        poller = select.poll()
        with suppress(ValueError):  # closed meanwhile
            poller.register(self._socket, _PEER_CLOSED)
        return bool(poller.poll(0))

    def drain(self) -> None:
        """Closing on a client that is still sending would reset the connection, and hide the error that says why."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        with suppress(OSError):
            self._socket.settimeout(_DRAIN_GAP_SECONDS)
            while socket.socket.recv(self._socket, _SEND_BYTES) and time.monotonic() < deadline:
                pass

    def close(self) -> None:
        self._input.close()
        self._socket.close()
