"""Cells put together into rows and protocol messages.

A row is made of pieces. Joining costs by the piece, so neighbours of fixed width are first packed into one.
"""

import struct
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from millpond_engine.codecs.cells import (
    Array,
    Numbers,
    Picks,
    concatenate,
    content,
    from_rows,
    lengths,
    offsets,
    overlapping,
    present,
)

#: The same bytes in every row, one fixed-width item for each row, or cells.
Piece: TypeAlias = bytes | Numbers | Picks | Array

_LENGTH = struct.Struct(">i").pack
_NULL = _LENGTH(-1)


def field(cell: bytes | None) -> bytes:
    return _NULL if cell is None else _LENGTH(len(cell)) + cell


def message(kind: bytes, body: bytes) -> bytes:
    return kind + _LENGTH(len(body) + 4) + body


def fields(encode: Callable[[Array], Array], array: Array) -> list[Piece]:
    """`field` of each encoded value. In a column of mostly NULLs, only the values are worked on."""
    if array.null_count == len(array):
        return [_NULL]
    if array.null_count <= len(array) // 2:
        return length_prefixed(encode(array))
    rows = np.flatnonzero(present(array))
    values = join(length_prefixed(encode(array.take(rows))), len(rows))
    indexes = np.full(len(array), len(rows), np.int32)
    indexes[rows] = np.arange(len(rows))
    return [Picks(pa.concat_arrays([values, pa.array([_NULL])]), indexes)]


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
    for fixed, run in groupby(pieces, lambda piece: isinstance(piece, bytes | np.ndarray)):
        neighbours = list(run)
        is_constant = len(neighbours) == 1 < len(pieces) and isinstance(neighbours[0], bytes)
        parts += [_packed(neighbours, count)] if fixed and not is_constant else neighbours
    return parts[0] if len(parts) == 1 else concatenate(*parts)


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
