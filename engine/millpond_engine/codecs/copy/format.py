"""How the rows of one COPY are written."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from millpond_dialect.errors import SqlError, State

SIGNATURE = b"PGCOPY\n\xff\r\n\0"
#: The control characters that text format writes as a backslash and a letter.
ESCAPES = {b"\b": b"b", b"\f": b"f", b"\n": b"n", b"\r": b"r", b"\t": b"t", b"\v": b"v"}


@dataclass(frozen=True)
class CopyFormat:
    """The sets hold the positions of columns."""

    kind: Literal["text", "csv", "binary"] = "text"
    delimiter: bytes = b"\t"
    null: bytes = b"\\N"
    quote: bytes = b'"'
    escape: bytes = b'"'
    force_quote: frozenset[int] = frozenset()
    force_not_null: frozenset[int] = frozenset()
    force_null: frozenset[int] = frozenset()
    ends_with_delimiter: bool = False


class Block(NamedTuple):
    """Whole rows, and the line of the first."""

    data: bytes
    line: int


class BadRow(SqlError):
    """An error in the input. In binary format, `line` counts rows."""

    def __init__(self, error: SqlError | str, line: int, column: str | None = None, value: bytes | None = None) -> None:
        if isinstance(error, str):
            error = SqlError(State.BAD_COPY_FILE_FORMAT, error)
        super().__init__(error.state, error.message, detail=error.detail, hint=error.hint)
        self.line, self.column, self.value = line, column, value
