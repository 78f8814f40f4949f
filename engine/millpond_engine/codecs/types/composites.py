"""Rows as records and lists of lists as arrays, which is how a result in PostgreSQL's dialect has them."""

import re
import struct
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.base import Codec
from millpond_engine.codecs.bulk.cells import BINARY, Array
from millpond_engine.codecs.bulk.framing import field
from millpond_engine.codecs.pgtypes import RECORD
from millpond_engine.codecs.types.arrays import List
from millpond_engine.codecs.types.strings import Text

_NEEDS_QUOTES = re.compile(rb'^$|[(),"\\\s]')


class Record(Text):
    """A struct or a tuple whose members have these codecs."""

    def __init__(self, type_: DuckDBPyType, members: Sequence[Codec]) -> None:
        super().__init__(type_)
        self.pg, self._members = RECORD, members

    def select(self, column: str) -> str:
        numbered = enumerate(self._members, 1)
        members = ", ".join(f"f{at} := {each.select(f'struct_extract_at({column}, {at})')}" for at, each in numbered)
        return f"CASE WHEN {column} IS NOT NULL THEN struct_pack({members}) END"

    def values(self, array: Array) -> list[Any]:
        rows = zip(*(each.values(array.field(at)) for at, each in enumerate(self._members)), strict=True)
        return [row if is_valid else None for row, is_valid in zip(rows, array.is_valid().to_pylist(), strict=True)]

    def text(self, value: Any) -> bytes:
        members = zip(self._members, value, strict=True)
        return b"(%b)" % b",".join(b"" if item is None else _quoted(each.text(item)) for each, item in members)

    def binary(self, value: Any) -> bytes:
        return struct.pack(">i", len(value)) + b"".join(
            struct.pack(">I", each.pg.oid) + field(None if item is None else each.binary(item))
            for each, item in zip(self._members, value, strict=True)
        )

    def text_column(self, array: Array) -> Array:
        return self.text_singly(array)

    def binary_column(self, array: Array) -> Array:
        return self.binary_singly(array)


def _quoted(member: bytes) -> bytes:
    return b'"%b"' % member.replace(b"\\", b"\\\\").replace(b'"', b'""') if _NEEDS_QUOTES.search(member) else member


class Matrix(List):
    """A list of lists that all have one length, as an array of several dimensions."""

    def __init__(self, type_: DuckDBPyType, element: List) -> None:
        super().__init__(type_, element, element.pg)

    def _flat(self, value: list[Any]) -> tuple[list[int], List, list[Any]]:
        """Return the length of each dimension, the codec of the innermost lists, and all their elements."""
        codec: List = self
        lengths = [len(value)]
        while isinstance(codec.element, List):
            if None in value or len(set(map(len, value))) > 1:
                message = "multidimensional arrays must have sub-arrays with matching dimensions"
                raise SqlError(State.ARRAY_SUBSCRIPT_ERROR, message, hint="Select it with to_json.")
            lengths.append(len(value[0]) if value else 0)
            codec, value = codec.element, [item for inner in value for item in inner]
        return lengths, codec, value

    def text(self, value: list[Any]) -> bytes:
        return b"{%b}" % b",".join(map(self.element.text, value if self._flat(value)[2] else ()))

    def binary(self, value: list[Any]) -> bytes:
        lengths, codec, elements = self._flat(value)
        flat = codec.binary(elements)
        bounds = b"".join(struct.pack(">ii", length, 1) for length in lengths)
        return struct.pack(">i", len(lengths)) + flat[4:12] + bounds + flat[20:] if elements else flat

    def text_column(self, array: Array) -> Array:
        return self.text_singly(array)

    def binary_column(self, array: Array) -> Array:
        return self.binary_singly(array)


class Padded(Text):
    """A char(n), which is stored without its trailing spaces."""

    def __init__(self, type_: DuckDBPyType, width: int) -> None:
        super().__init__(type_)
        self._width = width

    def values(self, array: Array) -> list[Any]:
        return super().values(self.text_column(array))

    def text_column(self, array: Array) -> Array:
        return pc.utf8_rpad(array.cast(pa.string()), self._width).view(BINARY)
