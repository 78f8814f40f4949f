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
    Numbers,
    concatenate,
    content,
    each,
    from_offsets,
    from_rows,
    from_spans,
    holding,
    null_at,
    offsets,
    overlapping,
    patch,
    present,
    with_nulls,
)
from millpond_engine.codecs.bulk.framing import field, join, length_prefixed
from millpond_engine.codecs.pgtypes import BY_OID, PgType
from millpond_engine.codecs.types.array_literals import malformed, read_array, split_literals, write_array, write_arrays
from millpond_engine.codecs.types.numerics import FixedPoint, share_a_type
from millpond_engine.codecs.types.strings import Nested

_HEADER = struct.Struct(">iiI")
_MAX_DIMENSIONS = 6
# Fewer arrays than this are read sooner one by one than side by side.
_LEAST_ARRAYS = 8


class List(Codec):
    lower_bound = 1

    def __init__(self, type_: DuckDBPyType, element: Codec, pg: PgType | None = None) -> None:
        self.type, self.pg = type_, pg or BY_OID[element.pg.array_oid]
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
        return with_nulls(write_arrays(bounds, self.element.text_column(elements)), lists)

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
        return _lists(split_literals(texts), self.element.parse_column, texts)

    def unpack_usual(self, cells: Array) -> Array | None:
        return _lists(_split_binary(cells), self.element.unpack_column, cells)


class Vector(List):
    """The int2vector and oidvector types of PostgreSQL's catalog."""

    lower_bound = 0

    def text(self, value: list[Any]) -> bytes:
        return b" ".join(map(self.element.text, value))

    def text_column(self, array: Array) -> Array:
        return self.text_singly(array)

    def binary_column(self, array: Array) -> Array:
        return self.binary_singly(array)


class NestedList(Nested):
    """A list of lists, which is sent as JSON because it can be ragged. It is read as JSON or as an array."""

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
    """Return the lists, their bounds counted from 0, and their elements."""
    if pa.types.is_fixed_size_list(array.type):
        size = array.type.list_size
        bounds = np.arange(len(array) + 1, dtype=np.int32) * size
        return array, bounds, array.values.slice(array.offset * size, len(array) * size)
    bounds = offsets(array)
    return array, bounds - bounds[0], array.values.slice(bounds[0], bounds[-1] - bounds[0])


def _lists(split: tuple[Numbers, Array] | None, read: Callable[[Array], Array], like: Array) -> Array | None:
    if split is None or not len(split[1]):
        return None
    return pa.ListArray.from_arrays(split[0], read(split[1]), mask=like.is_null())


def _split_binary(cells: Array) -> tuple[Numbers, Array] | None:
    """Split one-dimensional arrays into bounds and elements, all at once. Return None if that cannot be done."""
    cells = cells.fill_null(bytes(_HEADER.size)) if cells.null_count else cells
    data, edges = np.append(content(cells), np.zeros(16, np.uint8)), offsets(cells) - np.intp(offsets(cells)[0])
    words, stops = overlapping(data, ">i4"), edges[1:]
    dimensions = words[edges[:-1]]
    counts, position = words[edges[:-1] + _HEADER.size] * (dimensions == 1), edges[:-1] + _HEADER.size + 8 * dimensions
    is_malformed = (dimensions & ~1 != 0) | (counts < 0) | (counts > (stops - position) // 4)
    if is_malformed.any() or counts.sum() < _LEAST_ARRAYS * counts.max():
        return None
    bounds, rows = np.append(0, np.cumsum(counts)), np.arange(len(cells))
    starts, sizes = np.empty((2, bounds[-1]), np.intp)
    for index in range(counts.max()):
        rows = rows[counts[rows] > index]
        places, at = bounds[rows] + index, position[rows]
        starts[places], sizes[places] = at + 4, words[np.minimum(at, edges[-1])]
        position[rows] = at + 4 + np.maximum(sizes[places], 0)
    if not len(starts) or (position != stops).any():
        return None
    return bounds, from_spans(data, starts, starts + np.maximum(sizes, 0), null_at(sizes < 0))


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
    bound = _mapped(lambda text: element.bind(text, connection), items)
    return items if isinstance(element, FixedPoint) and not share_a_type(_leaves(bound)) else bound


def _leaves(item: Any) -> list[Any]:
    if isinstance(item, list):
        return [leaf for inner in item for leaf in _leaves(inner)]
    return [] if item is None else [item]


def _blob_text(data: bytes) -> str:
    return "".join(f"\\x{byte:02X}" for byte in data)
