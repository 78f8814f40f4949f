"""Columns of byte strings ("cells"), and the ways between them and numpy.

Cells are Arrow binary arrays. The helpers here share buffers wherever they can.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = Any  # pyarrow has no type information
Numbers: TypeAlias = NDArray[Any]

BINARY = pa.binary()
_NOTHING = pa.scalar(b"")


def validity(array: Array) -> Any:
    """The array's NULL bitmap, for another array of the same length that starts at offset 0."""
    return array.is_valid().buffers()[1] if array.null_count else None


def flags(booleans: Array) -> Numbers:
    """Arrow booleans in numpy, with NULL as false."""
    found: Numbers = (booleans.fill_null(False) if booleans.null_count else booleans).to_numpy(zero_copy_only=False)
    return found


def numbers(array: Array, dtype: DTypeLike) -> Numbers:
    """The values of a fixed-width array, with zeros in place of whatever lies under its NULLs."""
    dtype = np.dtype(dtype)
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)
    if array.null_count:
        values = values.copy()
        values[flags(array.is_null())] = 0
    return values


def from_numbers(values: Numbers, arrow_type: Any, like: Array) -> Array:
    """A fixed-width array with the NULLs of `like`."""
    return pa.Array.from_buffers(arrow_type, len(values), [validity(like), _buffer(values)])


def offsets(cells: Array) -> Numbers:
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, cells.offset * 4)


def lengths(cells: Array) -> Numbers:
    bounds = offsets(cells)
    sizes: Numbers = bounds[1:] - bounds[:-1]
    return sizes


def content(cells: Array) -> Numbers:
    """The bytes of all the cells, end to end."""
    bounds = offsets(cells)
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8)[bounds[0] : bounds[-1]]


def from_offsets(data: Numbers, bounds: Numbers, like: Array = None) -> Array:
    nulls = None if like is None else validity(like)
    return pa.Array.from_buffers(BINARY, len(bounds) - 1, [nulls, _buffer(bounds.astype(np.int32)), _buffer(data)])


def from_rows(rows: Numbers, like: Array = None) -> Array:
    """One cell for each item, or for each row of a matrix."""
    width = rows.nbytes // max(len(rows), 1)
    return from_offsets(rows, np.arange(len(rows) + 1, dtype=np.int32) * width, like)


def from_spans(data: Numbers, starts: Numbers, stops: Numbers, nulls: Numbers | None = None) -> Array:
    """Cells cut from `data`. The spans ascend and do not overlap."""
    bounds = np.empty(2 * len(starts), np.int32)
    bounds[0::2], bounds[1::2] = starts, stops
    spans_and_gaps = pa.Array.from_buffers(BINARY, len(bounds) - 1, [None, _buffer(bounds), _buffer(data)])
    return pc.take(spans_and_gaps, pa.array(np.arange(0, len(bounds), 2), mask=nulls), boundscheck=False)


def fixed_width(cells: Array, dtype: DTypeLike) -> Numbers:
    """Cells that each hold one `dtype`, with zeros for NULLs. Raises ArrowInvalid if one has another length."""
    return numbers(cells.cast(pa.binary(np.dtype(dtype).itemsize)), dtype)


def concatenate(*parts: Array | bytes) -> Array:
    """Each row's parts end to end, or NULL if one is."""
    return pc.binary_join_element_wise(*parts, _NOTHING)


def holding(cells: Array, characters: bytes) -> Numbers | None:
    """Which cells hold any of the bytes, or None if none does. Most columns hold none, and that is found quickly."""
    data = content(cells)
    whole = data.tobytes()
    present = [character for character in set(characters) if character in whole]
    if not present:
        return None
    places = np.flatnonzero(np.logical_or.reduce([data == character for character in present]))
    bounds = offsets(cells)
    found = np.zeros(len(cells), bool)
    found[np.searchsorted(bounds, places + bounds[0], side="right") - 1] = True
    return found & flags(cells.is_valid()) if cells.null_count else found


def each(function: Callable[[Any], Any], values: Sequence[Any], arrow_type: Any = BINARY) -> Array:
    return pa.array([None if value is None else function(value) for value in values], arrow_type)


def patch(cells: Array, where: Numbers | None, source: Array, function: Callable[[Array], Array]) -> Array:
    """`cells`, but for the chosen rows, which become `function` of the same rows of `source`."""
    if where is None or not where.any():
        return cells
    if where.all():
        return function(source)
    mask = pa.array(where)
    return pc.replace_with_mask(cells, mask, function(source.filter(mask)))


def by_range(values: Numbers, like: Array, encode: Callable[[Numbers], Array]) -> Array:
    """`encode(values)` with the NULLs of `like`. Whole numbers in a narrow range are encoded once each."""
    low, high = int(values.min()), int(values.max())
    if high - low < len(values) // 3:
        places = from_numbers((values - low).astype(np.int32), pa.int32(), like)
        return pc.take(encode(np.arange(low, high + 1, dtype=values.dtype)), places, boundscheck=False)
    return with_nulls(encode(values), like)


def with_nulls(cells: Array, like: Array) -> Array:
    return from_offsets(np.frombuffer(cells.buffers()[2], np.uint8), offsets(cells), like) if like.null_count else cells


def printed(array: Array) -> Array:
    """Arrow's own text for each value."""
    return array.cast(pa.string()).view(BINARY)


def _buffer(values: Numbers) -> Any:
    return pa.py_buffer(np.ascontiguousarray(values).reshape(-1).view(np.uint8))
