"""Lists of scalars as one-dimensional arrays, and lists of lists as JSON.

The binary form is a header (dimensions, whether any element is NULL, the element type, and each dimension's length and
lower bound) and then each element with its length.
"""

import json
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType

from millpond_engine.codecs.base import Codec
from millpond_engine.codecs.bulk.cells import (
    BINARY,
    Array,
    concatenate,
    each,
    flags,
    from_offsets,
    from_rows,
    holding,
    lengths,
    offsets,
    patch,
    present,
    with_nulls,
)
from millpond_engine.codecs.bulk.framing import field, join, length_prefixed
from millpond_engine.codecs.pgtypes import BY_OID
from millpond_engine.codecs.types.array_literals import SPECIAL, malformed, read_array, write_array
from millpond_engine.codecs.types.strings import Nested

_HEADER = struct.Struct(">iiI")
_MAX_DIMENSIONS = 6
_PLAIN_LITERAL = r'^\{[^{},"\\\s]+(,[^{},"\\\s]+)*\}$|^\{\}$'


class List(Codec):
    lower_bound = 1

    def __init__(self, type_: DuckDBPyType, element: Codec, pg_name: str | None = None) -> None:
        super().__init__(type_, pg_name or BY_OID[element.pg.array_oid].name)
        self.element = element
        self.modifier = element.modifier
        self.parsed_type = pa.list_(element.parsed_type)

    def select(self, column: str) -> str:
        item = self.element.select("item")
        return column if item == "item" else f"list_transform({column}, lambda item: {item})"

    def values(self, array: Array) -> list[Any]:
        lists, bounds, elements = _flattened(array)
        items = self.element.values(elements)
        valid = lists.is_valid().to_pylist() if lists.null_count else [True] * len(lists)
        spans = zip(bounds[:-1].tolist(), bounds[1:].tolist(), valid, strict=True)
        return [items[start:stop] if kept else None for start, stop, kept in spans]

    def text(self, value: list[Any]) -> bytes:
        return write_array([None if item is None else self.element.text(item) for item in value])

    def binary(self, value: list[Any]) -> bytes:
        if not value and self.lower_bound:
            return _HEADER.pack(0, 0, self.pg.element_oid)
        header = _HEADER.pack(1, None in value, self.pg.element_oid) + struct.pack(">ii", len(value), self.lower_bound)
        return header + b"".join([field(None if item is None else self.element.binary(item)) for item in value])

    def text_column(self, array: Array) -> Array:
        lists, bounds, elements = _flattened(array)
        if not len(elements):
            return self.text_singly(array)
        cells = self.element.text_column(elements)
        cells = patch(cells, _needing_quotes(cells), cells, _quote).fill_null(b"NULL")
        return with_nulls(concatenate(b"{", pc.binary_join(pa.ListArray.from_arrays(bounds, cells), b","), b"}"), lists)

    def binary_column(self, array: Array) -> Array:
        lists, bounds, elements = _flattened(array)
        if not len(elements):
            return self.binary_singly(array)
        items = join(length_prefixed(self.element.binary_column(elements)), len(elements))
        bodies = from_offsets(np.frombuffer(items.buffers()[2], np.uint8), offsets(items)[bounds])
        header = np.empty((len(lists), 5), ">i4")
        header[:] = 1, 0, self.pg.element_oid, 0, 1
        header[:, 3] = counts = np.diff(bounds)
        if elements.null_count:
            header[:, 1] = np.diff(np.append(0, np.cumsum(~present(elements)))[bounds]) > 0
        empty = pa.scalar(self.binary([]), BINARY)
        return with_nulls(pc.if_else(pa.array(counts == 0), empty, concatenate(from_rows(header), bodies)), lists)

    def parse(self, text: str) -> list[Any]:
        items = read_array(text)
        if any(isinstance(item, list) for item in items):
            raise malformed(text, f"Type {self.type} has one dimension.")
        return [None if item is None else self.element.parse(item) for item in items]

    def bind(self, text: str, connection: DuckDBPyConnection) -> Any:
        return _bound(read_array(text), self.element, connection)

    def unpack(self, data: bytes) -> str:
        dimensions, _, _ = _HEADER.unpack_from(data)
        if not 0 <= dimensions <= _MAX_DIMENSIONS:
            raise ValueError
        sizes = struct.unpack_from(f">{2 * dimensions}I", data, _HEADER.size)[::2]
        position = _HEADER.size + 8 * dimensions
        items: list[bytes | None] = []
        for _ in range(math.prod(sizes) if sizes else 0):
            (size,) = struct.unpack_from(">i", data, position)
            start, position = position + 4, position + 4 + max(size, 0)
            items.append(None if size < 0 else self.element.unpack_checked(data[start:position]).encode())
        if position != len(data):
            raise ValueError
        return _nested_literal(items, sizes).decode() if items else "{}"

    def parse_usual(self, texts: Array) -> Array | None:
        if pc.match_substring_regex(texts, _PLAIN_LITERAL).false_count:
            return None
        inner = pc.ascii_trim(texts, "{}")
        _, bounds, items = _flattened(pc.split_pattern(pc.if_else(pc.equal(inner, ""), None, inner), ","))
        if not len(items):
            return None
        items = pc.if_else(pc.equal(pc.ascii_upper(items), "NULL"), None, items)
        return pa.ListArray.from_arrays(bounds, self.element.parse_column(items), mask=texts.is_null())


class Vector(List):
    """int2vector and oidvector, of PostgreSQL's catalog."""

    lower_bound = 0

    def text(self, value: list[Any]) -> bytes:
        return b" ".join(map(self.element.text, value))

    def text_column(self, array: Array) -> Array:
        return self.text_singly(array)

    def binary_column(self, array: Array) -> Array:
        return self.binary_singly(array)


class NestedList(Nested):
    """A list of lists can be ragged and an array cannot, so it is sent as JSON. It is taken in either form."""

    def __init__(self, type_: DuckDBPyType, element: Codec) -> None:
        super().__init__(type_)
        self._element = element

    def parse(self, text: str) -> str:
        if not text.lstrip().startswith("{"):
            return text
        return json.dumps(_mapped(self._element.parse, read_array(text)), default=_blob_text)

    def bind(self, text: str, connection: DuckDBPyConnection) -> Any:
        if text.lstrip().startswith("{"):
            return _bound(read_array(text), self._element, connection)
        return super().bind(text, connection)

    def parse_usual(self, texts: Array) -> Array:
        parsed = patch(texts, holding(texts, b"{"), texts, lambda some: each(self.parse, some.to_pylist(), some.type))
        return super().parse_usual(parsed)


def _flattened(array: Array) -> tuple[Array, Any, Array]:
    """The lists, their bounds counted from 0, and their elements."""
    if pa.types.is_fixed_size_list(array.type):
        size = array.type.list_size
        bounds = np.arange(len(array) + 1, dtype=np.int32) * size
        return array, bounds, array.values.slice(array.offset * size, len(array) * size)
    bounds = offsets(array)
    return array, bounds - bounds[0], array.values.slice(bounds[0], bounds[-1] - bounds[0])


def _needing_quotes(cells: Array) -> Any:
    sizes = lengths(cells)
    needed = sizes == 0
    if (sizes == 4).any() and holding(cells, b"Nn") is not None:
        needed |= flags(pc.equal(pc.ascii_upper(cells.view(pa.string())), "NULL"))
    special = holding(cells, SPECIAL)
    return needed if special is None else needed | special


def _quote(cells: Array) -> Array:
    if holding(cells, b'"\\') is not None:
        cells = pc.replace_substring(pc.replace_substring(cells, "\\", "\\\\"), '"', '\\"')
    return with_nulls(concatenate(b'"', cells, b'"'), cells)


def _nested_literal(items: list[bytes | None], sizes: tuple[int, ...]) -> bytes:
    if len(sizes) == 1:
        return write_array(items)
    step = len(items) // sizes[0]
    return b"{%b}" % b",".join(_nested_literal(items[at : at + step], sizes[1:]) for at in range(0, len(items), step))


def _mapped(function: Callable[[str], Any], item: Any) -> Any:
    if isinstance(item, list):
        return [_mapped(function, inner) for inner in item]
    return None if item is None else function(item)


def _bound(items: list[Any], element: Codec, connection: DuckDBPyConnection) -> Any:
    return _mapped(lambda text: element.bind(text, connection), items)


def _blob_text(data: bytes) -> str:
    return "".join(f"\\x{byte:02X}" for byte in data)
