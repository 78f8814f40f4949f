"""The codecs of text and json, whose text and binary forms are the same bytes."""

import json
import re
import struct
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection, Value
from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.postgres.jsonb_text import jsonb_text
from millpond_engine.codecs.base import Codec, decode, decode_column
from millpond_engine.codecs.bulk.cells import BINARY, Array, holding, patch

_STRING_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*")|-?Infinity|NaN')


@cache
def _json_type() -> DuckDBPyType:
    return DuckDBPyType("JSON")


class Text(Codec):
    storage = BINARY

    def __init__(self, type_: DuckDBPyType, pg_name: str = "text") -> None:
        super().__init__(type_, pg_name)

    def text(self, value: bytes) -> bytes:
        return value

    def binary(self, value: bytes) -> bytes:
        return self.text(value)

    def text_column(self, array: Array) -> Array:
        return array.view(BINARY)

    def binary_column(self, array: Array) -> Array:
        return self.text_column(array)

    def parse(self, text: str) -> str:
        return text

    def bind(self, text: str, connection: DuckDBPyConnection) -> Any:
        """Bind the string without a type, so that it adapts to its context as a literal does."""
        return text

    def unpack(self, data: bytes) -> str:
        return decode(data)

    def parse_usual(self, texts: Array) -> Array:
        return texts

    def unpack_usual(self, cells: Array) -> Array | None:
        """Read the cells as text, unless a subclass has its own `unpack` because its binary form differs."""
        return self.parse_column(decode_column(cells)) if type(self).unpack is Text.unpack else None


class Label(Text):
    """An enum, or an untyped NULL."""

    def values(self, array: Array) -> list[Any]:
        return super().values(self.text_column(array))

    def text_column(self, array: Array) -> Array:
        return array.cast(pa.string()).view(BINARY)


class Printed(Text):
    """A type that PostgreSQL lacks, which is sent as DuckDB prints it."""

    def select(self, column: str) -> str:
        return f"CAST({column} AS VARCHAR)"


class SingleByte(Text):
    """The catalog's "char". Its binary form is one byte even when it is empty."""

    def binary(self, value: bytes) -> bytes:
        return value[:1] or b"\0"

    def binary_column(self, array: Array) -> Array:
        return self.binary_singly(array)

    def unpack(self, data: bytes) -> str:
        return decode(data.strip(b"\0"))


class ObjectName(Text):
    """A regclass, regproc or regtype, which is a name in text form and an OID in binary form."""

    def unpack(self, data: bytes) -> str:
        return str(struct.unpack(">I", data)[0])


class Json(Text):
    def __init__(self, type_: DuckDBPyType, pg_name: str = "json") -> None:
        super().__init__(type_, pg_name)

    def bind(self, text: str, connection: DuckDBPyConnection) -> Any:
        try:
            json.loads(text)
        except ValueError:
            raise self.invalid(text) from None
        return Value(text, _json_type())


class Jsonb(Json):
    """A document in jsonb's normal form. Its binary form starts with a version byte."""

    def __init__(self) -> None:
        super().__init__(_json_type(), "jsonb")

    def binary(self, value: bytes) -> bytes:
        return b"\1" + value

    def binary_column(self, array: Array) -> Array:
        return pc.binary_join_element_wise(b"\1", self.text_column(array), b"")

    def bind(self, text: str, connection: DuckDBPyConnection) -> Any:
        return Value(jsonb_text(text), _json_type())

    def unpack(self, data: bytes) -> str:
        if data[0] != 1:
            raise ValueError
        return decode(data[1:])


class Nested(Json):
    """A struct, map, union or variant, or a list of anything but scalars. DuckDB converts it to JSON and back."""

    def select(self, column: str) -> str:
        return f"to_json({column})"

    def text(self, value: bytes) -> bytes:
        """Quote NaN and Infinity, which JSON lacks, as PostgreSQL does."""
        if b"NaN" not in value and b"Infinity" not in value:
            return value
        return _STRING_OR_NOT_FINITE.sub(lambda match: match[1] or b'"%b"' % match[0], value)

    def text_column(self, array: Array) -> Array:
        cells = array.view(BINARY)
        return patch(cells, holding(cells, b"NI"), cells, self.text_singly)

    def parse_usual(self, texts: Array) -> Array:
        return pa.ExtensionArray.from_storage(pa.json_(), texts)
