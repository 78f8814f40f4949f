"""Cells put together into rows and protocol messages.

A row is made of pieces. Joining costs by the piece, so neighbours of fixed width are first packed into one.
"""

import struct
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from millpond_engine.codecs.bulk.cells import (
    Array,
    Numbers,
    concatenate,
    content,
    from_offsets,
    from_rows,
    lengths,
    offsets,
    overlapping,
    present,
)


class Sparse(NamedTuple):
    """A column of mostly NULLs: the rows that have a value, and the field of each."""

    rows: Numbers
    fields: Array


#: The same bytes in every row, one fixed-width item for each row, a sparse column, or cells.
Piece: TypeAlias = bytes | Numbers | Sparse | Array

_LENGTH = struct.Struct(">i").pack
_NULL = _LENGTH(-1)
# A sparse column is placed byte by byte, which pays only while it has few bytes for each row.
_SPARSE_SHARE, _SPARSE_BYTES_PER_ROW = 0.8, 24


def field(cell: bytes | None) -> bytes:
    return _NULL if cell is None else _LENGTH(len(cell)) + cell


def message(kind: bytes, body: bytes) -> bytes:
    return kind + _LENGTH(len(body) + 4) + body


def fields(encode: Callable[[Array], Array], array: Array) -> list[Piece]:
    """`field` of each encoded value. In a column of mostly NULLs, only the values are worked on."""
    if array.null_count == len(array):
        return [_NULL]
    if array.null_count < len(array) * _SPARSE_SHARE or array.nbytes > len(array) * _SPARSE_BYTES_PER_ROW:
        return length_prefixed(encode(array))
    rows = np.flatnonzero(present(array))
    return [Sparse(rows, join(length_prefixed(encode(array.take(rows))), len(rows)))]


def length_prefixed(cells: Array) -> list[Piece]:
    """`field` of each cell."""
    sizes = lengths(cells)
    if cells.null_count:
        return [(sizes | present(cells).view(np.int8) - 1).astype(">i4"), cells]
    piece = cell_piece(cells)
    return [sizes.astype(">i4") if piece is cells else _LENGTH(piece.itemsize), piece]


def cell_piece(cells: Array) -> Any:
    """Cells without NULLs as a piece, of fixed width if they happen to have one."""
    sizes = lengths(cells)
    width = int(sizes[0])
    return content(cells).view(f"V{width}") if width and (sizes == width).all() else cells


def messages(kind: bytes, pieces: Sequence[Piece], count: int) -> Array:
    """`message` of each row."""
    rows = join([kind + _NULL, *pieces], count)
    overlapping(content(rows), ">i4")[offsets(rows)[:-1] + len(kind)] = lengths(rows) - len(kind)
    return rows


def join(pieces: Sequence[Piece], count: int) -> Array:
    """Each row's pieces end to end. A NULL cell adds nothing."""
    parts = []
    for kind, run in groupby(pieces, _kind):
        neighbours: list[Any] = list(run)
        is_constant = len(neighbours) == 1 < len(pieces) and isinstance(neighbours[0], bytes)
        if kind is Sparse:
            parts.append(_scattered(neighbours, count))
        else:
            parts += [_packed(neighbours, count)] if kind is bytes and not is_constant else neighbours
    return parts[0] if len(parts) == 1 else concatenate(*parts)


def _kind(piece: Piece) -> type:
    return bytes if isinstance(piece, bytes | np.ndarray) else Sparse if isinstance(piece, Sparse) else object


def _scattered(columns: list[Sparse], count: int) -> Array:
    """A NULL field is all ones, so the values are simply laid over such a background."""
    bounds = np.zeros(count + 1, np.int32)
    extra, places = bounds[1:], []
    for number, (rows, cells) in enumerate(columns):
        places.append(extra[rows] + number * len(_NULL))
        extra[rows] += lengths(cells) - len(_NULL)
    extra += len(columns) * len(_NULL)
    np.cumsum(bounds, out=bounds)
    data = np.full(bounds[-1], _NULL[0], np.uint8)
    for place, (rows, cells) in zip(places, columns, strict=True):
        starts, values = offsets(cells), content(cells)
        shifts = (bounds[rows] + place - (starts[:-1] - starts[0])).astype(np.intp)
        data[np.repeat(shifts, lengths(cells)) + np.arange(len(values))] = values
    return from_offsets(data, bounds)


def _width(piece: Piece) -> int:
    return len(piece) if isinstance(piece, bytes) else piece.itemsize if isinstance(piece, np.ndarray) else 0


def _packed(pieces: list[Any], count: int) -> Array:
    if len(pieces) == 1 and isinstance(pieces[0], np.ndarray):
        return from_rows(pieces[0])
    template = b"".join(piece if isinstance(piece, bytes) else bytes(piece.itemsize) for piece in pieces)
    rows = np.frombuffer(bytearray(template) * count, np.uint8).reshape(count, len(template))
    start = 0
    for piece in pieces:
        width = _width(piece)
        if not isinstance(piece, bytes):
            rows[:, start : start + width].view(f"V{width}")[:, 0] = piece.view(f"V{width}")
        start += width
    return from_rows(rows)
