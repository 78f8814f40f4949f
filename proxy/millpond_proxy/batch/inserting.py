"""Inserting a batch's rows together, and finding the one at fault when that fails."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
from duckdb import _seam

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.parameters import decode_parameter_columns
from millpond_engine.codecs.rows import Chunk, Column, RowStream
from millpond_engine.errors import translate
from millpond_engine.memo import Memo
from millpond_engine.names import RESERVED_PREFIX
from millpond_engine.results import Result
from millpond_proxy.batch.form import Form
from millpond_proxy.batch.rows import Rows
from millpond_proxy.session.client import Client

MAX_ROWS = 2048
"""One of DuckDB's vectors, whose rows keep their order under any plan and setting."""

# A trigger fires once for a statement, a foreign key does not see the other rows of its own statement, and defaults
# are worked out a column at a time, which shows if two use one sequence.
_SEES_STATEMENTS = r"""
    SELECT 1 FROM system.main.duckdb_triggers()
    WHERE lower(table_name) = lower($1) AND NOT starts_with(trigger_name, $2)
    UNION ALL
    SELECT 1 FROM system.main.duckdb_constraints()
    WHERE lower(table_name) = lower($1) AND lower(referenced_table) = lower($1)
    UNION ALL
    SELECT 1 FROM (
        SELECT table_oid, unnest(regexp_extract_all(lower(column_default), 'val\(''(?:[^'']*\.)?"?([^''."]*)', 1))
        FROM system.main.duckdb_columns() WHERE lower(table_name) = lower($1)
    ) AS used(table_oid, sequence_name) GROUP BY table_oid, sequence_name HAVING count(*) > 1
"""


@dataclass
class Inserted:
    """`count` rows went in before any `error`. `returned` has a DataRow for each, if the statement returns rows."""

    count: int = 0
    returned: list[Chunk] = field(default_factory=list)
    error: SqlError | None = None


class Inserter:
    def __init__(self, client: Client) -> None:
        self._client, self._session = client, client.session
        self._checked: Memo[bool] = Memo()

    def insert(
        self, form: Form, rows: Rows, columns: Sequence[Column] | None, formats: Sequence[int]
    ) -> Inserted | None:
        """In an open transaction. Returns None, having done nothing, if the rows must be taken one at a time.

        `columns` and `formats` are those of the rows that it returns.
        """
        client = self._client
        client.runner.translate(rows.prepared.request)
        if client.runner.may_reach_target(form.single) or self._sees_statements(form.single.writes[0].name[-1]):
            return None
        inferred = [each.inferred for each in client.parameters(rows.prepared)]
        try:
            oids, binary, cells = rows.common_types(inferred)
            table = decode_parameter_columns(oids, binary, cells, inferred, self._session.connection)
        except SqlError:
            return None
        encode = partial(self._encoded, columns, formats)
        try:
            return Inserted(len(table), encode(client.transactions.journal.run(partial(self._insert, form, table))))
        except SqlError as error:
            culprit = None if error.state is State.QUERY_CANCELED else self._find_culprit(form, rows, encode)
            error.position, error.context = None, f"one of {len(table)} rows of a batch, which were inserted together"
            return culprit or Inserted(error=error)

    def _sees_statements(self, table: str) -> bool:
        def look() -> bool:
            return bool(self._session.connection.execute(_SEES_STATEMENTS, [table, RESERVED_PREFIX]).fetchall())

        return self._checked.get(self._session.schema_version, table, look)

    def _insert(self, form: Form, table: pa.Table) -> Result:
        source = _seam.register_source(self._session.connection, table)
        return self._session.execute(form.reading(source.name))

    def _encoded(self, columns: Sequence[Column] | None, formats: Sequence[int], result: Result) -> list[Chunk]:
        if result.rows is None:
            return []
        with closing(RowStream(result.rows, self._session.connection, formats, columns)) as stream:
            return list(stream.read())

    def _find_culprit(self, form: Form, rows: Rows, encode: Callable[[Result], list[Chunk]]) -> Inserted | None:
        """The transaction is lost already, so it is run again to meet the row at fault, and then left failed."""
        client, session, writes = self._client, self._session, self._client.transactions.journal.writes
        if writes is None:
            return None
        session.abandon_unit()
        session.resume()
        inserted = None
        try:
            for write in writes:
                client.interruption.check()
                write()
            inserted = Inserted()
            for binding, values in rows.singly():
                client.interruption.check()
                inserted.returned += encode(session.execute(form.single, client.decode(*binding, values)))
                inserted.count += 1
        except Exception as exception:
            return inserted and replace(inserted, error=translate(exception))
        finally:
            session.fail()
        return None
