"""The bodies of the messages that clients send. No I/O."""

import struct
from typing import NamedTuple

from millpond_dialect.errors import SqlError, State

_COUNT = struct.Struct("!H")
_INT32 = struct.Struct("!i")


def malformed(what: str = "invalid message format") -> SqlError:
    return SqlError(State.PROTOCOL_VIOLATION, what)


class Body:
    """Reads a message's fields in order."""

    __slots__ = ("_at", "_data")

    def __init__(self, data: bytes, at: int = 0) -> None:
        self._data = data
        self._at = at

    def taken(self) -> bytes:
        return self._data[: self._at]

    def left(self) -> bytes:
        return self._data[self._at :]

    def text(self) -> str:
        end = self._data.find(0, self._at)
        if end < 0:
            raise malformed("invalid string in message")
        raw, self._at = self._data[self._at : end], end + 1
        try:
            return raw.decode()
        except UnicodeDecodeError as error:
            message = f'invalid byte sequence for encoding "UTF8": 0x{raw[error.start]:02x}'
            raise SqlError(State.CHARACTER_NOT_IN_REPERTOIRE, message) from None

    def take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if size < 0 or self._at > len(self._data):
            raise malformed("insufficient data left in message")
        return self._data[start : self._at]

    def int32(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def integers(self, code: str) -> tuple[int, ...]:
        """A count, then that many integers of a `struct` type."""
        count = int.from_bytes(self.take(2))
        return struct.unpack(f"!{count}{code}", self.take(count * struct.calcsize(code))) if count else ()

    def values(self) -> list[bytes | None]:
        """A count, then that many values with their lengths. Every row of a batch passes through this loop."""
        data, at = self._data, self._at + 2
        values: list[bytes | None] = []
        try:
            for _ in range(_COUNT.unpack_from(data, self._at)[0]):
                (size,) = _INT32.unpack_from(data, at)
                at += 4
                if size >= 0:
                    values.append(data[at : at + size])
                    at += size
                elif size == -1:
                    values.append(None)
                else:
                    raise malformed()
        except struct.error:
            raise malformed("insufficient data left in message") from None
        self._at = at
        return values

    def end(self) -> None:
        if self._at != len(self._data):
            raise malformed()


class Parse(NamedTuple):
    name: str
    text: str
    types: tuple[int, ...]


class Bind(NamedTuple):
    """`formats` has one entry for each value: 0 for text and 1 for binary.

    `head` and `tail` are the message's bytes before and after the values.
    """

    portal: str
    statement: str
    formats: tuple[int, ...]
    values: list[bytes | None]
    result_formats: tuple[int, ...]
    head: bytes
    tail: bytes


def read_text(data: bytes) -> str:
    body = Body(data)
    text = body.text()
    body.end()
    return text


def read_parse(data: bytes) -> Parse:
    body = Body(data)
    parse = Parse(body.text(), body.text(), body.integers("I"))
    body.end()
    return parse


def read_bind(data: bytes) -> Bind:
    body = Body(data)
    portal, statement, formats = body.text(), body.text(), body.integers("h")
    head, values, tail, result_formats = body.taken(), body.values(), body.left(), body.integers("h")
    body.end()
    if unknown := {*formats, *result_formats} - {0, 1}:
        raise SqlError(State.INVALID_PARAMETER_VALUE, f"unsupported format code: {unknown.pop()}")
    if len(formats) <= 1:
        formats = (formats or (0,)) * len(values)
    elif len(formats) != len(values):
        raise malformed(f"bind message has {len(formats)} parameter formats but {len(values)} parameters")
    return Bind(portal, statement, formats, values, result_formats, head, tail)


def read_values_like(bind: Bind, data: bytes) -> list[bytes | None] | None:
    """The values of a Bind that differs from `bind` in nothing else, which is quicker than reading all of it."""
    if not data.startswith(bind.head):
        return None
    body = Body(data, len(bind.head))
    values = body.values()
    return values if len(values) == len(bind.values) and body.left() == bind.tail else None


def read_target(data: bytes) -> tuple[bool, str]:
    """The body of Describe or Close: whether it names a statement rather than a portal, and the name."""
    if data[:1] not in (b"S", b"P"):
        raise malformed("invalid message subtype")
    return data[:1] == b"S", read_text(data[1:])


def read_execute(data: bytes) -> tuple[str, int | None]:
    """The portal, and the most rows to send."""
    body = Body(data)
    portal, limit = body.text(), body.int32()
    body.end()
    return portal, limit if limit > 0 else None


def read_startup(data: bytes) -> dict[str, str]:
    body = Body(data)
    parameters = {name: body.text() for name in iter(body.text, "")}
    body.end()
    return parameters
