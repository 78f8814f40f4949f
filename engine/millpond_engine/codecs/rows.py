"""Encoding a query's result as DataRow messages."""

import math
import struct
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple, Self

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation
from duckdb.sqltypes import VARCHAR, DuckDBPyType

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.base import Codec
from millpond_engine.codecs.batches import Batches, open_batches
from millpond_engine.codecs.bulk.cells import content
from millpond_engine.codecs.bulk.framing import Piece, field, fields, message, messages
from millpond_engine.codecs.bulk.sizing import resized
from millpond_engine.codecs.bulk.workers import in_order
from millpond_engine.codecs.pgtypes import BY_OID, RECORD
from millpond_engine.codecs.table import codec_for, wire_type, with_iso_intervals
from millpond_engine.codecs.types.arrays import List
from millpond_engine.codecs.types.composites import Padded
from millpond_engine.duck.results import PendingQuery

Chunk = bytes | memoryview

FLUSH = b""
"""The chunk by which an endless stream says that what went before must be sent now."""

BATCHES_AHEAD = 2

# Up to here, encoding value by value costs less than starting Arrow's kernels.
_FEW_ROWS = 48
_SPILL_BYTES = 8 << 20


class Column(NamedTuple):
    name: str
    oid: int
    length: int
    modifier: int


def describe(names: Sequence[str], types: Sequence[DuckDBPyType]) -> list[Column]:
    return [Column(name, *wire_type(type_)) for name, type_ in zip(names, types, strict=True)]


def retyped(columns: list[Column], oids: Mapping[int, int]) -> list[Column]:
    """Return the columns, with those at the given positions announced as other types."""
    return [
        Column(column.name, oids[index], BY_OID.get(oids[index], RECORD).length, -1) if index in oids else column
        for index, column in enumerate(columns)
    ]


class Presentation(NamedTuple):
    """The `names` that PostgreSQL has for some of a result's columns, and the `widths` of its char(n), by position."""

    names: Mapping[int, str] = {}
    widths: Mapping[int, int] = {}

    def renamed(self, columns: list[Column]) -> list[Column]:
        return [each._replace(name=self.names[at]) if at in self.names else each for at, each in enumerate(columns)]

    def applied(self, batches: Batches) -> Batches:
        names = [self.names.get(at, name) for at, name in enumerate(batches.names)]
        codecs = [_padded(codec, self.widths.get(at)) for at, codec in enumerate(batches.codecs)]
        return Batches(names, codecs, batches.reader)


class Results(NamedTuple):
    """The OIDs in which to send some columns, by position, and how to present them if that needs saying."""

    types: dict[int, int]
    presentation: Presentation | None = None


class SavedRows(NamedTuple):
    """A whole result, in Arrow's stream format, that any thread may read any number of times."""

    names: list[str]
    codecs: list[Codec]
    columns: list[Column]
    data: pa.Buffer


class RowStream:
    """Reads a running query in parts. `formats` is as in Bind: empty for text, one for all, or one per column.

    The columns are sent as `described`, or else in their own types, except at the positions that `announced` has.
    """

    is_live = False

    def __init__(
        self,
        rows: PendingQuery | DuckDBPyRelation | Batches,
        connection: DuckDBPyConnection | None,
        formats: Sequence[int] = (),
        described: Sequence[Column] | None = None,
        announced: Mapping[int, int] | None = None,
    ) -> None:
        if not isinstance(rows, Batches):
            assert connection is not None
            oids = announced or None if described is None else [column.oid for column in described]
            rows = open_batches(rows, connection, oids)
        self._names, self._codecs, self._reader = rows
        self._described = described
        if announced and described is None:
            self._described = retyped(self.columns, announced)
        self._unread: deque[Any] = deque()
        self._spill: IO[bytes] | None = None
        self._spilled = 0
        self.formats = formats
        self.count = 0
        self.exhausted = False

    @classmethod
    def of_text(cls, names: Sequence[str], rows: Sequence[Sequence[str | None]]) -> Self:
        columns = [pa.array([row[index] for row in rows], pa.string()) for index in range(len(names))]
        reader = pa.table(columns, names=list(names)).to_reader()
        return cls(Batches(list(names), [codec_for(VARCHAR)] * len(names), reader), None)

    @classmethod
    def of_saved(cls, saved: SavedRows, formats: Sequence[int]) -> Self:
        return cls(Batches(saved.names, saved.codecs, pa.ipc.open_stream(saved.data)), None, formats, saved.columns)

    @property
    def columns(self) -> list[Column]:
        if self._described is not None:
            return list(self._described)
        pairs = zip(self._names, self._codecs, strict=True)
        return [Column(name, codec.pg.oid, codec.pg.length, codec.modifier) for name, codec in pairs]

    def use_iso_intervals(self) -> None:
        self._codecs = [with_iso_intervals(codec) for codec in self._codecs]

    def present(self, presentation: Presentation) -> None:
        self._names, self._codecs, _ = presentation.applied(Batches(self._names, self._codecs, self._reader))
        self._described = presentation.renamed(self.columns)

    def read(self, limit: int | None = None) -> Iterator[Chunk]:
        """Yield whole DataRow messages for the next `limit` rows, or for all the rest."""
        binary = self._binary_columns()
        batches = self._take(limit)
        for batch in batches:
            if len(batch) <= _FEW_ROWS:
                yield _few_rows(batch, self._codecs, binary)
            else:
                parts = resized(chain([batch], batches))
                yield from in_order(partial(_many_rows, self._codecs, binary), parts, BATCHES_AHEAD)

    def prefetch(self) -> None:
        """Compute the first batch now, so that an error in it is raised here."""
        if not (self.exhausted or self._unread):
            with suppress(StopIteration):
                self._unread.append(self._reader.read_next_batch())

    def skip(self, limit: int | None = None) -> int:
        return sum(len(batch) for batch in self._take(limit))

    def buffer(self, max_bytes: float = math.inf) -> int:
        """Move the remaining rows to a buffer, which frees the connection. Return the buffer's size in bytes."""
        if self.exhausted or self._spill is not None:
            return 0 if self.exhausted else self._spilled
        self._spill = tempfile.SpooledTemporaryFile(_SPILL_BYTES)  # noqa: SIM115
        with pa.ipc.new_stream(self._spill, self._reader.schema) as writer:
            for batch in self._reader:
                writer.write_batch(batch)
                if self._spill.tell() > max_bytes:
                    break
        self._spilled = self._spill.tell()
        if self._spilled > max_bytes:
            self.close()
            cause = "the unread rows of this session's cursors and portals are too large to keep"
            raise SqlError(State.PROGRAM_LIMIT_EXCEEDED, cause, hint="Read or close them before running more.")
        self._reader.close()
        self._spill.seek(0)
        self._reader = pa.ipc.open_stream(self._spill)
        return self._spilled

    def save(self, max_bytes: int) -> SavedRows | None:
        """Return a copy of a result that has not been read yet, or None if it is too large. It can still be read."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self._reader.schema) as writer:
            for batch in self._reader:
                self._unread.append(batch)
                writer.write_batch(batch)
                if sink.tell() > max_bytes:
                    return None
        return SavedRows(self._names, self._codecs, self.columns, sink.getvalue())

    def close(self) -> None:
        if not self.exhausted:
            self.exhausted = True
            self._unread.clear()
            self._reader.close()
            if self._spill is not None:
                self._spill.close()

    def _binary_columns(self) -> Sequence[int]:
        if len(self.formats) <= 1:
            return (self.formats[0] if self.formats else 0,) * len(self._codecs)
        if len(self.formats) != len(self._codecs):
            counts = f"{len(self.formats)} result formats but query has {len(self._codecs)} columns"
            raise SqlError(State.PROTOCOL_VIOLATION, f"bind message has {counts}")
        return self.formats

    def _take(self, limit: int | None) -> Iterator[Any]:
        while not self.exhausted and limit != 0:
            batch = self._unread.popleft() if self._unread else None
            if batch is None:
                try:
                    batch = self._reader.read_next_batch()
                except StopIteration:
                    self.close()
                    return
            if limit is not None:
                if len(batch) > limit:
                    self._unread.appendleft(batch.slice(limit))
                    batch = batch.slice(0, limit)
                limit -= len(batch)
            self.count += len(batch)
            yield batch


def _padded(codec: Codec, width: int | None) -> Codec:
    if width and type(codec) is List:
        return List(codec.type, _padded(codec.element, width))
    return Padded(codec.type, width) if width and codec.type == VARCHAR else codec


def row_pieces(batch: Any, codecs: Sequence[Codec], binary: Sequence[int]) -> list[Piece]:
    """Return the pieces of each row's DataRow body, which is also its form in binary COPY."""
    pieces: list[Piece] = [struct.pack(">H", len(codecs))]
    for array, codec, is_binary in zip(batch.columns, codecs, binary, strict=True):
        pieces += fields(codec.binary_column if is_binary else codec.text_column, array)
    return pieces


def data_rows(codecs: Sequence[Codec], binary: Sequence[int], batch: Any) -> Chunk:
    """Return a DataRow message for each row of the batch."""
    return _few_rows(batch, codecs, binary) if len(batch) <= _FEW_ROWS else _many_rows(codecs, binary, batch)


def _many_rows(codecs: Sequence[Codec], binary: Sequence[int], batch: Any) -> Chunk:
    return content(messages(b"D", row_pieces(batch, codecs, binary), len(batch))).data


def _few_rows(batch: Any, codecs: Sequence[Codec], binary: Sequence[int]) -> bytes:
    columns = [[struct.pack(">H", len(codecs))] * len(batch)]
    for array, codec, is_binary in zip(batch.columns, codecs, binary, strict=True):
        encode = codec.binary if is_binary else codec.text
        columns.append([field(None if value is None else encode(value)) for value in codec.values(array)])
    return b"".join([message(b"D", b"".join(row)) for row in zip(*columns, strict=True)])
