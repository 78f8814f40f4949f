"""What comes before the rows of a text or CSV file: a BOM, a title, the header. Also how the rows are separated.

A file that PostgreSQL reads is read the same way, except that a header which names the table's columns in another
order is followed. The rest applies to files that PostgreSQL would refuse, and each guess is reported as a notice.
"""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.copy.blocks import Chunker
from millpond_engine.codecs.copy.delimited import BOM, DelimitedReader, Record
from millpond_engine.codecs.copy.format import BadRow, Block, CopyFormat
from millpond_proxy.copy.syntax import Copy

_SAMPLE_ROWS = 20
_SEPARATORS = {b",": "commas", b";": "semicolons", b"\t": "tabs", b"|": "vertical bars"}


class Layout(NamedTuple):
    """`names` are the columns in the file's order. `payloads` start with the first row, which is on `line`."""

    format: CopyFormat
    names: list[str]
    newline: bytes
    payloads: Iterable[bytes]
    line: int


def read_preamble(payloads: Iterable[bytes], copy: Copy, names: list[str], notify: Callable[[str], object]) -> Layout:
    payloads = iter(payloads if copy.options.encoding == "utf-8" else _transcoded(payloads, copy.options.encoding))
    start = Chunker(payloads).read().removeprefix(BOM)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        hint = "Save the file as UTF-8."
        raise BadRow(SqlError(State.CHARACTER_NOT_IN_REPERTOIRE, "the data is in UTF-16", hint=hint), 1)
    format_ = copy.options.format(names)
    newline = _newline(start, format_)

    def sample(delimiter: bytes) -> list[Record]:
        return _sample(DelimitedReader(replace(format_, delimiter=delimiter), names, newline), start)

    records = sample(format_.delimiter)
    if "delimiter" not in copy.options.given and not _fits(records, len(names)):
        fitting = [delimiter for delimiter in _SEPARATORS if _fits(sample(delimiter), len(names))]
        if len(fitting) == 1 and (format_.kind == "csv" or format_.quote not in start):
            notify(f"the fields are separated by {_SEPARATORS[fitting[0]]}")
            format_, records = replace(format_, delimiter=fitting[0]), sample(fitting[0])
    if not (copy.options.header and start):
        return Layout(format_, names, newline, chain([start], payloads), 1)
    header = _header(records or [next(DelimitedReader(format_, names, newline).records(Block(start, 1)))], names)
    if header.line > 1:
        notify(f"the header is on line {header.line}; the lines above it were skipped")
    if copy.options.match_header:
        _match(header, names)
    elif not copy.columns and (reordered := _reordered(header, names)):
        notify("the header names the columns in another order, which was followed")
        names, format_ = reordered, replace(copy.options.format(reordered), delimiter=format_.delimiter)
    line = 1 + start.count(newline, 0, header.end)
    return Layout(format_, names, newline, chain([start[header.end :]], payloads), line)


def _newline(start: bytes, format_: CopyFormat) -> bytes:
    """A carriage return, if the first line ends with one alone."""
    first = _sample(DelimitedReader(format_, (), b"\r"), start, 1) if b"\r" in start else []
    return b"\r" if first and start.endswith(b"\r", 0, first[0].end) else b"\n"


def _sample(reader: DelimitedReader, start: bytes, count: int = _SAMPLE_ROWS) -> list[Record]:
    records: list[Record] = []
    with suppress(BadRow):
        records.extend(islice(reader.records(Block(start, 1)), count))
    return records


def _fits(records: list[Record], width: int) -> bool:
    return width == 1 or any(len(record.fields) == width for record in records)


def _key(name: str) -> str:
    """`Order ID` and `order_id` are the same heading."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def _headings(record: Record) -> list[str]:
    return [(field or b"").decode(errors="replace") for field in record.fields]


def _header(records: list[Record], names: Sequence[str]) -> Record:
    """The first line, unless that is a title or blank and a later one names the columns."""
    wanted = sorted(map(_key, names))
    for record in records:
        if sorted(map(_key, _headings(record))) == wanted:
            return record
        if len(record.fields) == len(names) and record.filled > min(1, len(names) - 1):
            break
    return records[0]


def _reordered(header: Record, names: list[str]) -> list[str] | None:
    by_key = {_key(name): name for name in names}
    keys = [_key(heading) for heading in _headings(header)]
    if len(by_key) < len(names) or sorted(keys) != sorted(by_key) or keys == list(by_key):
        return None
    return [by_key[key] for key in keys]


def _match(header: Record, names: Sequence[str]) -> None:
    headings = _headings(header)
    if len(headings) != len(names):
        raise BadRow(f"wrong number of fields in header line: got {len(headings)}, expected {len(names)}", header.line)
    for number, (heading, name) in enumerate(zip(headings, names, strict=True), 1):
        if _key(heading) != _key(name):
            difference = f'field {number}: got "{heading}", expected "{name}"'
            raise BadRow(f"column name mismatch in header line {difference}", header.line)


def _transcoded(payloads: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    line = 1
    try:
        for text in codecs.iterdecode(payloads, encoding):
            line += text.count("\n")
            yield text.encode()
    except UnicodeError as error:
        line += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
        cause = SqlError(State.CHARACTER_NOT_IN_REPERTOIRE, f'invalid byte sequence for encoding "{encoding}"')
        raise BadRow(cause, line) from None
