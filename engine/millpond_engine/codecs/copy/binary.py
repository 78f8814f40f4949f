"""Binary input as columns of cells.

A row is its field count and then each field with its length, so where a row starts depends on all those before it.
To avoid a loop over rows, every place that holds the right count is read as a row, all at once, and the chain of
rows that begins at the block's start is then followed by doubling.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from millpond_engine.codecs.bulk.cells import Numbers, from_rows, from_spans, overlapping
from millpond_engine.codecs.copy.blocks import Chunker
from millpond_engine.codecs.copy.format import BINARY_TRAILER, SIGNATURE, BadRow, Split

_HEADER = struct.Struct(f">{len(SIGNATURE)}sII")


class BinaryBlock(NamedTuple):
    data: bytes
    line: int
    starts: Numbers


class BinaryReader:
    def __init__(self, width: int) -> None:
        self._width = width
        self._count = struct.pack(">H", width)

    def blocks(self, payloads: Iterable[bytes], line: int = 1) -> Iterator[BinaryBlock]:
        chunker = Chunker(payloads)
        data = _after_header(chunker.read())
        while True:
            starts, end = self._rows(data)
            if len(starts):
                yield BinaryBlock(data, line, starts)
            line += len(starts)
            rest = data[end:]
            if rest.startswith(BINARY_TRAILER):
                if rest != BINARY_TRAILER or chunker.read():
                    raise BadRow("received copy data after EOF marker", line)
                return
            self._check_partial_row(rest, line)
            if chunker.done:
                if rest:
                    raise BadRow("unexpected EOF in COPY data", line)
                return
            chunker.put_back(rest, line)
            data = chunker.read()

    def split(self, block: BinaryBlock) -> Split:
        data, sizes_at = np.frombuffer(block.data, np.uint8), overlapping(block.data, ">i4")
        position, columns = block.starts + 2, []
        for _ in range(self._width):
            sizes, start = sizes_at[position].astype(np.int32), position + 4
            shortest, longest = sizes.min(), sizes.max()
            position = start + np.maximum(sizes, 0)
            if shortest == longest > 0:
                columns.append(from_rows(overlapping(data, f"V{longest}")[start]))
            else:
                columns.append(from_spans(data, start, position, sizes < 0 if shortest < 0 else None))
        return Split(columns, block.line + np.arange(len(block.starts)))

    def _rows(self, data: bytes) -> tuple[Numbers, int]:
        """Where each whole row starts, and where the last one ends."""
        starts, ends = self._possible_rows(data)
        if not len(starts) or starts[0] != 0:
            return starts[:0], 0
        if (starts[1:] != ends[:-1]).any():
            chain = _chain(starts, ends)
            starts, ends = starts[chain], ends[chain]
        return starts, int(ends[-1])

    def _possible_rows(self, data: bytes) -> tuple[Numbers, Numbers]:
        characters, sizes_at = np.frombuffer(data, np.uint8), overlapping(data, ">u4")
        high, low = self._count
        starts = np.flatnonzero(characters[1:] == low)
        starts = starts[characters[starts] == high]
        position = starts + 2
        for _ in range(self._width):
            if position.max(initial=0) >= len(sizes_at):
                fits = position < len(sizes_at)
                starts, position = starts[fits], position[fits]
            # Unsigned, the -1 of a NULL wraps round to 0, and any other negative size leads out of the block.
            steps = sizes_at[position].astype(np.uint32)
            steps += 1
            position += np.maximum(steps, 1, out=steps).astype(np.intp)
            position += 3
        return starts[position <= len(data)], position[position <= len(data)]

    def _check_partial_row(self, data: bytes, line: int) -> None:
        if len(data) >= 2 and not data.startswith(self._count):
            raise BadRow(f"row field count is {struct.unpack_from('>h', data)[0]}, expected {self._width}", line)
        position = 2
        while position + 4 <= len(data):
            (size,) = struct.unpack_from(">i", data, position)
            if size < -1:
                raise BadRow("invalid field size", line)
            position += 4 + max(size, 0)


def _after_header(data: bytes) -> bytes:
    if len(data) < _HEADER.size or not data.startswith(SIGNATURE):
        raise BadRow("COPY file signature not recognized", 1)
    _, flags, extension = _HEADER.unpack_from(data)
    if flags >> 16 or len(data) < _HEADER.size + extension:
        raise BadRow("invalid COPY file header", 1)
    return data[_HEADER.size + extension :]


def _chain(starts: Numbers, ends: Numbers) -> Numbers:
    """The indexes of the first row, of the one that starts where it ends, and so on."""
    nowhere = len(starts)
    following = np.searchsorted(starts, ends)
    jump = np.append(np.where(np.append(starts, -1)[following] == ends, following, nowhere), nowhere)
    chain: Numbers = np.zeros(1, np.intp)
    while chain[-1] != nowhere:
        chain, jump = np.concatenate([chain, jump[chain]]), jump[jump]
    return chain[: np.argmax(chain == nowhere)]
