"""Text and CSV input as columns of cells.

`records` defines both formats, row by row. Arrow's CSV reader splits the blocks on which it would agree.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.bulk.cells import BINARY, Array, content, each, holding, patch
from millpond_engine.codecs.copy.blocks import Chunker
from millpond_engine.codecs.copy.format import ESCAPES, BadRow, Block, CopyFormat

BOM = b"\xef\xbb\xbf"

_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", re.DOTALL)
_CONTROLS = {letter: control for control, letter in ESCAPES.items()}


class Record(NamedTuple):
    """`line` is where the row starts, and `end` is its end in the block."""

    line: int
    fields: list[bytes | None]
    end: int

    @property
    def filled(self) -> int:
        return sum(bool(field and field.strip()) for field in self.fields)


class DelimitedReader:
    def __init__(self, format_: CopyFormat, names: Sequence[str], newline: bytes = b"\n") -> None:
        self._format, self._names, self._newline = format_, names, newline
        self._is_csv = format_.kind == "csv"
        delimiter, quote, escape = map(re.escape, (format_.delimiter, format_.quote, format_.escape))
        inside = b"(?:[^%b%b]++|%b[%b%b]|(?!%b)%b)*+" % (quote, escape, escape, quote, escape, quote, escape)
        self._quoted = re.compile(b"%b(%b)%b" % (quote, inside, quote))
        self._escaped = re.compile(b"%b([%b%b])" % (escape, quote, escape))
        special, protected = (quote, quote + inside + quote) if self._is_csv else (rb"\\", rb"\\(?:.|\Z)")
        self._field = re.compile(b"(?:[^%b%b\r\n]++|%b)*+" % (delimiter, special, protected), re.DOTALL)
        self._rows = re.compile(b"(?:(?:[^%b%b]++|%b)*+%b)*+" % (special, newline, protected, newline), re.DOTALL)
        self._end_marker = re.compile(rb"\\\.(?:\r|\n|\Z)")

    def blocks(self, payloads: Iterable[bytes], line: int = 1) -> Iterator[Block]:
        chunker = Chunker(payloads)
        while data := chunker.read():
            end = len(data) if chunker.done else self._whole_rows(data)
            marker = self._marker(data, end)
            if rows := data[: end if marker is None else marker]:
                yield Block(rows, line)
            if marker is not None:
                return chunker.drain()
            line += rows.count(self._newline)
            chunker.put_back(data[end:], line)
        return None

    def _whole_rows(self, data: bytes) -> int:
        """The length of the whole rows at the start."""
        end = data.rfind(self._newline) + 1
        if not self._is_csv:
            is_plain = not data.endswith(b"\\" + self._newline, 0, end)
        elif self._format.quote == self._format.escape:
            is_plain = self._format.quote not in data or data.count(self._format.quote, 0, end) % 2 == 0
        else:
            is_plain = self._format.quote not in data
        rows = None if is_plain else self._rows.match(data)
        return rows.end() if rows else end

    def _marker(self, data: bytes, end: int) -> int | None:
        """Where a line holds only `\\.`, which ends the data."""
        if b"\\" not in data:
            return None
        starts = (match.start() for match in self._end_marker.finditer(data, 0, end))
        at_line_start = (start for start in starts if start == 0 or data.startswith(self._newline, start - 1))
        return next((start for start in at_line_start if self._whole_rows(data[:start]) == start), None)

    def columns(self, block: Block) -> list[Array]:
        columns = None
        if self._suits_arrow(block.data):
            with suppress(pa.ArrowInvalid):
                columns = self._split_with_arrow(block.data)
        if columns is None:
            rows = [record.fields for record in self._data_records(block)]
            columns = [pa.array([row[index] for row in rows], BINARY) for index in range(len(self._names))]
        return [self._forced(cells, index) for index, cells in enumerate(columns)]

    def line_of(self, block: Block, row: int) -> int:
        return next(islice(self._data_records(block), row, None)).line

    def records(self, block: Block) -> Iterator[Record]:
        data, line, position = block.data, block.line, 0
        while position < len(data):
            start, fields = position, []
            while match := self._field.match(data, position):
                fields.append(self._value(match[0]))
                position = match.end() + 1
                if not data.startswith(self._format.delimiter, match.end()):
                    break
            position += data.startswith(b"\r\n", position - 1)
            if position <= len(data) and not data.startswith(self._newline, position - 1):
                raise self._bad_ending(data[position - 1 : position], line)
            yield Record(line, fields, position)
            line += data.count(self._newline, start, position)

    def _data_records(self, block: Block) -> Iterator[Record]:
        width = len(self._names)
        for record in self.records(block):
            if self._format.ends_with_delimiter and len(record.fields) == width + 1 and not record.fields[-1]:
                record.fields.pop()
            count = len(record.fields)
            if count == width:
                yield record
            elif count > 1 or record.filled:
                cause = f'missing data for column "{self._names[count]}"' if count < width else None
                detail = f"The line has {count} of the {width} fields expected." if cause else None
                message = cause or "extra data after last expected column"
                raise BadRow(SqlError(State.BAD_COPY_FILE_FORMAT, message, detail=detail), record.line)

    def _bad_ending(self, character: bytes, line: int) -> BadRow:
        if character == self._format.quote:
            return BadRow("unterminated CSV quoted field", line)
        name = "carriage return" if character == b"\r" else "newline"
        return BadRow(f"{'unquoted' if self._is_csv else 'literal'} {name} found in data", line)

    def _value(self, field: bytes) -> bytes | None:
        if field == self._format.null:
            return None
        if not self._is_csv:
            return _unescape(field)
        return self._quoted.sub(lambda match: self._escaped.sub(rb"\1", match[1]), field)

    def _forced(self, cells: Array, index: int) -> Array:
        null = self._format.null
        unquoted_nulls = cells.is_null() if index in self._format.force_not_null else None
        if index in self._format.force_null:
            cells = pc.if_else(pc.equal(cells, null), None, cells)
        return cells if unquoted_nulls is None else pc.if_else(unquoted_nulls, null, cells)

    def _suits_arrow(self, data: bytes) -> bool:
        """Arrow drops a leading BOM, ends a line at any carriage return, and sees quotes only at a field's start."""
        stray_returns = b"\r" in data and data.count(b"\r") != data.count(b"\r\n")
        if data.startswith(BOM) or (b"\n" in data if self._newline == b"\r" else stray_returns):
            return False
        if not self._is_csv:
            return b"\\" not in data or not any(b"\\" + end in data for end in (self._format.delimiter, b"\n", b"\r"))
        if self._format.quote not in data:
            return True
        if self._format.escape != self._format.quote and self._format.escape in data:
            return False
        characters = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(characters == self._format.quote[0])
        opening = quotes[::2]
        doubled = self._format.quote if self._format.escape == self._format.quote else b""
        allowed = np.frombuffer(self._format.delimiter + self._newline + doubled, np.uint8)
        return len(quotes) % 2 == 0 and bool(np.isin(characters[opening[opening > 0] - 1], allowed).all())

    def _split_with_arrow(self, data: bytes) -> list[Array] | None:
        names = [str(index) for index in range(len(self._names) + self._format.ends_with_delimiter)]
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self._format.delimiter.decode(),
                quote_char=self._is_csv and self._format.quote in data and self._format.quote.decode(),
                newlines_in_values=self._is_csv,
                ignore_empty_lines=len(names) > 1,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, BINARY),
                null_values=[self._format.null.decode()],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        if self._format.ends_with_delimiter and len(content(columns.pop())):
            return None
        if self._is_csv or b"\\" not in data:
            return columns
        return [patch(cells, holding(cells, b"\\"), cells, _unescape_column) for cells in columns]


def _unescape(field: bytes) -> bytes:
    return _ESCAPE.sub(_escaped_byte, field)


def _escaped_byte(match: re.Match[bytes]) -> bytes:
    octal, hexadecimal, other = match.groups()
    if other:
        return _CONTROLS.get(other, other)
    return bytes([(int(octal, 8) if octal else int(hexadecimal, 16)) & 0xFF])


def _unescape_column(cells: Array) -> Array:
    """Covers the escapes that COPY TO writes. The byte 0xFF, which UTF-8 never uses, stands in for a backslash."""
    simple = pc.replace_substring(cells, b"\\\\", b"\xff")
    for letter, control in _CONTROLS.items():
        simple = pc.replace_substring(simple, b"\\" + letter, control)
    if holding(simple, b"\\") is None and holding(cells, b"\xff") is None:
        return pc.replace_substring(simple, b"\xff", b"\\")
    return each(_unescape, cells.to_pylist())
