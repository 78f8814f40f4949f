"""The SQL that writes a source's local table, in the caller's transaction.

Functions are named with their schema, so that a client's macro of the same name cannot replace them.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.errors import SqlError
from millpond_dialect.quoting import quote_name
from millpond_engine.codecs.base import Codec, decode_column
from millpond_engine.codecs.bulk.cells import Array
from millpond_engine.codecs.pgoutput import Messages, Relation
from millpond_engine.duck import seam
from millpond_engine.model.names import RESERVED_PREFIX, Name, scratch_table
from millpond_engine.model.sources import Layout, MirrorColumn
from millpond_engine.remote.postgres.unchanged import reader_of
from millpond_engine.sources.feeds.errors import OutOfStep
from millpond_engine.sources.feeds.netting import Net, net_effect

REFUSED_VALUE = (duckdb.ConversionException, duckdb.InvalidInputException, duckdb.OutOfRangeException)
"""What DuckDB raises for a value that its type cannot hold."""

_SCRATCH = scratch_table("source_rows").sql
# SQL takes 0.0 and -0.0 for equal, and so it does 30 days and 1 month.
_HAS_EQUAL_VALUES = re.compile(r"FLOAT|DOUBLE|INTERVAL")
_BUCKETS = 1 << 18


class Mirror:
    """The table `name`, whose columns are those of `layout`. Its writing methods return how many rows it gained."""

    def __init__(self, connection: DuckDBPyConnection, name: Name, layout: Layout) -> None:
        self._connection, self._table, self._layout = connection, name.sql, layout
        self._columns = layout.columns
        self.codecs = [_reader(column.type) for column in layout.columns]
        names, sent = [column.name for column in layout.columns], [name for name, _, _ in layout.sent]
        self._key = [names.index(name) for name in layout.key]
        self._places = [sent.index(name) for name in names]

    def create(self) -> None:
        """Create the table. It has no index, because DuckDB would hold one in memory."""
        columns = ", ".join(f"{quote_name(column.name)} {column.type}" for column in self._columns)
        self._connection.execute(f"CREATE OR REPLACE TABLE {self._table} ({columns})")

    def insert(self, rows: Any) -> int:
        """Add an Arrow table of parsed values, with the columns c0, c1, ..."""
        values = ", ".join(_typed(f"c{place}", column) for place, column in enumerate(self._columns))
        return self._run(lambda sent: f"INSERT INTO {self._table} SELECT {values} FROM {sent}", rows)

    def column_refusing(self, rows: Any) -> str | None:
        """Name the first column that has a value for which `insert` raises REFUSED_VALUE."""
        for place, column in enumerate(self._columns):
            try:
                self._run(partial(_count_of, _typed(f"c{place}", column)), rows)
            except REFUSED_VALUE:
                return column.name
        return None

    def check(self, relation: Relation) -> None:
        """Raise OutOfStep unless the stream describes the table as it was copied."""
        layout = self._layout
        # A partition's rows are identified by the partition's own replica identity.
        is_identified = layout.is_partitioned or relation.identity is None or relation.identity == set(layout.key)
        if relation.columns != layout.sent or not is_identified:
            raise OutOfStep("its columns or its replica identity changed")

    def truncate(self) -> int:
        return -self._count(f"DELETE FROM {self._table}")

    def apply(self, messages: Messages, indexes: Any) -> int:
        """Apply the changes at these indexes. Raises OutOfStep, after which the transaction must be rolled back."""
        net = net_effect(messages.row_changes(indexes, len(self._layout.sent), self._places), self._key)
        try:
            return self._apply_by_key(net) if self._key else self._apply_by_row(net)
        except REFUSED_VALUE as error:
            raise OutOfStep("a value does not fit its column") from error

    def take_rows_of(self, copy: Name) -> None:
        """Come to hold the rows of a table with the same columns, by rewriting only the buckets of rows that differ."""
        names = [quote_name(column.name) for column in self._columns]
        bucket = f"system.main.hash({', '.join(names[place] for place in self._key or range(len(names)))}) % {_BUCKETS}"
        digest = f"(system.main.md5_number(row({', '.join(names)})::VARCHAR) >> 64)::HUGEINT"
        is_different = f"{bucket} IN (FROM {_SCRATCH})"
        self._connection.execute(
            f"CREATE OR REPLACE TEMP TABLE {_SCRATCH} AS SELECT b AS {RESERVED_PREFIX}_bucket FROM ("
            f" SELECT {bucket}, {digest} FROM {copy.sql} UNION ALL SELECT {bucket}, -{digest} FROM {self._table}"
            ") AS digests (b, digest) GROUP BY b HAVING system.main.sum(digest) <> 0;"
            f"DELETE FROM {self._table} WHERE {is_different};"
            f"INSERT INTO {self._table} FROM {copy.sql} WHERE {is_different};"
            f"DROP TABLE {_SCRATCH}"
        ).fetchall()

    def _apply_by_key(self, net: Net) -> int:
        added = self._parsed("c", dict(enumerate(net.added))) if len(net.added[0]) else None
        if net.inherited:
            self._complete(net, added or {})
        removed = 0
        if expected := len(net.removed[0]):
            keys = self._parsed("k", dict(zip(self._key, net.removed, strict=True)))
            removed = _expecting(expected, self._run(self._delete_by_key, pa.table(keys)))
        if net.inherited:
            self._connection.execute(f"INSERT INTO {self._table} FROM {_SCRATCH}; DROP TABLE {_SCRATCH}").fetchall()
        elif added:
            self.insert(pa.table(added))
        return len(net.added[0]) - removed

    def _complete(self, net: Net, added: dict[str, Array]) -> None:
        """Put the rows to add in the scratch table, with the values that they inherit from stored rows."""
        values = [_typed(f"sent.c{place}", column) for place, column in enumerate(self._columns)]
        for place in net.inherited:
            stored = f"stored.{quote_name(self._columns[place].name)}"
            values[place] = f"CASE WHEN sent.u{place} THEN {stored} ELSE {values[place]} END"
        rows = added | self._parsed("k", dict(zip(self._key, net.origins, strict=True)))
        rows |= {f"u{place}": pa.array(marks) for place, marks in net.inherited.items()}
        self._run(
            lambda sent: (
                f"CREATE OR REPLACE TEMP TABLE {_SCRATCH} AS"
                f" SELECT {', '.join(f'{value} AS c{place}' for place, value in enumerate(values))}"
                f" FROM {sent} AS sent LEFT JOIN {self._table} AS stored ON {self._has_key()}"
            ),
            pa.table(rows),
        )

    def _apply_by_row(self, net: Net) -> int:
        """Of several equal rows, remove only as many as the server did."""
        added = self.insert(pa.table(self._parsed("c", dict(enumerate(net.added))))) if len(net.added[0]) else 0
        if not (expected := len(net.removed[0])):
            return added
        removed = pa.table(self._parsed("c", dict(enumerate(net.removed))))
        return added - _expecting(expected, self._run(self._delete_by_row, removed))

    def _delete_by_key(self, sent: str) -> str:
        return f"DELETE FROM {self._table} AS stored USING {sent} AS sent WHERE {self._has_key()}"

    def _delete_by_row(self, sent: str) -> str:
        columns = list(enumerate(self._columns))
        values = ", ".join(f"{_exact(_typed(f'c{place}', each), each)} AS v{place}" for place, each in columns)
        is_equal = " AND ".join(
            f"{_exact(f'stored.{quote_name(each.name)}', each)} IS NOT DISTINCT FROM sent.v{place}"
            for place, each in columns
        )
        return (
            f"DELETE FROM {self._table} WHERE rowid IN (SELECT stored.rowid FROM {self._table} AS stored JOIN ("
            "SELECT *, row_number() OVER () AS id"
            f" FROM (SELECT {values}, system.main.count(*) AS copies FROM {sent} GROUP BY ALL)"
            f") AS sent ON {is_equal} QUALIFY row_number() OVER (PARTITION BY sent.id) <= sent.copies)"
        )

    def _has_key(self) -> str:
        keys = ((place, self._columns[place]) for place in self._key)
        return " AND ".join(
            f"stored.{quote_name(each.name)} = {_typed(f'sent.k{place}', each)}" for place, each in keys
        )

    def _parsed(self, prefix: str, texts: Mapping[int, Array]) -> dict[str, Array]:
        try:
            return {f"{prefix}{at}": self.codecs[at].parse_column(decode_column(each)) for at, each in texts.items()}
        except SqlError as error:
            raise OutOfStep(error.message) from error

    def _run(self, sql: Callable[[str], str], rows: Any) -> int:
        """Run the statement that `sql` makes from a name for the Arrow table `rows`, and return its count."""
        source = seam.register_source(self._connection, rows, f"{RESERVED_PREFIX}_upstream")
        return self._count(sql(quote_name(source.name)))

    def _count(self, sql: str) -> int:
        return int(self._connection.execute(sql).fetchall()[0][0])


@lru_cache(maxsize=1024)
def _reader(type_: str) -> Codec:
    return reader_of(DuckDBPyType(type_))


def _typed(value: str, column: MirrorColumn) -> str:
    """Return SQL that casts a value for a column. A char(n) loses its padding, which DuckDB would compare."""
    typed = f"CAST({value} AS {column.type})"
    if not column.is_padded:
        return typed
    if column.type.endswith("]"):
        return f"[system.main.rtrim(part, ' ') FOR part IN {typed}]"
    return f"system.main.rtrim({typed}, ' ')"


def _count_of(value: str, rows: str) -> str:
    return f"SELECT system.main.count({value}::VARCHAR) FROM {rows}"


def _exact(value: str, column: MirrorColumn) -> str:
    return f"CAST({value} AS VARCHAR)" if _HAS_EQUAL_VALUES.match(column.type) else value


def _expecting(expected: int, removed: int) -> int:
    if removed != expected:
        raise OutOfStep(f"{expected} rows were to be removed, and {removed} were found")
    return removed
