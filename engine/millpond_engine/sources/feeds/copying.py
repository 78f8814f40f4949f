"""Copying upstream tables from a snapshot into hidden local tables."""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.source_nodes import TableChoice
from millpond_engine.codecs.bulk.background import Background
from millpond_engine.codecs.copy.format import BadRow, CopyFormat
from millpond_engine.codecs.copy.reading import CopyReader, Loaded
from millpond_engine.duck.errors import translate
from millpond_engine.duck.results import Notice
from millpond_engine.remote.replication.catalog import UpstreamTable
from millpond_engine.remote.replication.requirements import LEAVE_OUT
from millpond_engine.remote.replication.snapshot import Snapshot
from millpond_engine.sources.feeds.local import Copy, new_copy_name, persistently
from millpond_engine.sources.feeds.mirror import REFUSED_VALUE, Mirror
from millpond_engine.sources.feeds.status import Status
from millpond_engine.store.transactor import Transactor

_GROUP_BYTES = 32 << 20
_NOTICE_EVERY_SECONDS = 2.0


class CannotHold(SqlError):
    """A table has a value that its local column cannot hold."""

    def __init__(self, choice: TableChoice, column: str | None, cause: SqlError) -> None:
        subject = f'column "{column}" of' if column else "a row of"
        message = f"Cannot hold {subject} {choice.schema}.{choice.table}: {cause.message}"
        super().__init__(cause.state, message, hint=LEAVE_OUT)


class Copier:
    """Copies one source's tables, and reports its progress in `status` and by notices to the transactor's client."""

    def __init__(self, transactor: Transactor, status: Status) -> None:
        self._transactor, self._status, self._source = transactor, status, status.source
        self._noticed_at = time.monotonic()

    def report(self, doing: str) -> None:
        if time.monotonic() >= self._noticed_at + _NOTICE_EVERY_SECONDS:
            self._noticed_at = time.monotonic()
            self._transactor.notify(Notice(f"source {self._source.name}: {doing}", is_progress=True))

    def copy(self, snapshot: Snapshot, key: str, choice: TableChoice, table: UpstreamTable) -> Copy:
        """Copy a table, or raise CannotHold. Each group of rows commits by itself, so no transaction stays open."""
        name, layout = new_copy_name(self._transactor, self._source), snapshot.layout(choice, table)
        mirror = Mirror(self._transactor.db.connection, name, layout)
        persistently(self._transactor, self._source, lambda unit: mirror.create())
        reader = CopyReader(CopyFormat(), [column.name for column in layout.columns], mirror.codecs)
        self._status.copying[key] = 0
        try:
            with Background[None]() as inserting:
                for group in _groups(self._counted(reader.read(snapshot.rows(choice, table)), key)):
                    inserting.finish()
                    inserting.start(partial(self._insert, mirror, choice, group))
        except BadRow as error:
            raise CannotHold(choice, error.column, error) from None
        except SqlError as error:
            if error.state is State.CHARACTER_NOT_IN_REPERTOIRE and not isinstance(error, CannotHold):
                raise CannotHold(choice, None, error) from None
            raise
        return Copy(name, layout, self._status.copying[key])

    def _counted(self, parts: Iterable[Loaded], key: str) -> Iterator[Loaded]:
        for part in parts:
            self._status.copying[key] += len(part)
            self.report(f"copying {key}, {self._status.copying[key]:,} rows so far")
            yield part

    def _insert(self, mirror: Mirror, choice: TableChoice, rows: Any) -> None:
        try:
            persistently(self._transactor, self._source, lambda unit: mirror.insert(rows))
        except REFUSED_VALUE as error:
            raise CannotHold(choice, mirror.column_refusing(rows), translate(error)) from None


def _groups(parts: Iterable[Loaded]) -> Iterator[Any]:
    """Join parts into Arrow tables that are large enough for DuckDB to write straight to its file."""
    tables: list[Any] = []
    size = 0
    for part in parts:
        if tables and (size >= _GROUP_BYTES or part.table.schema != tables[0].schema):
            yield pa.concat_tables(tables)
            tables, size = [], 0
        tables.append(part.table)
        size += part.size
    if tables:
        yield pa.concat_tables(tables)
