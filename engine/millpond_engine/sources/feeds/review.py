"""Comparing a source with the upstream catalog: which tables it has, which fail, and which must be copied."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count

from millpond_dialect.errors import SqlError
from millpond_dialect.pipeline.source_nodes import TableChoice
from millpond_dialect.quoting import fold
from millpond_engine.model.sources import Failure, Source, SourceTable
from millpond_engine.remote.replication.catalog import UpstreamCatalog, UpstreamTable
from millpond_engine.remote.replication.client import Client
from millpond_engine.remote.replication.requirements import problem_with


class Review:
    """A source beside the upstream catalog.

    `source` has the new tables of its schema, and the failures that the catalog shows. `fit` has the other tables.
    """

    def __init__(self, client: Client, source: Source, catalog: UpstreamCatalog) -> None:
        self.catalog = catalog
        self.fit: dict[str, UpstreamTable] = {}
        tables = {}
        for table in _tables(source, catalog):
            upstream = catalog.table_at.get((table.choice.schema, table.choice.table))
            if problem := problem_with(client, source, table.choice, upstream):
                tables[table.key] = failed(table, problem)
            elif upstream:
                tables[table.key], self.fit[table.key] = table, upstream
        self.source = source if tables == source.tables else replace(source, tables=tables)

    def outdated(self) -> set[str]:
        """Return the tables that are new, that changed unannounced, or that failed and have since been altered."""
        return {key for key, upstream in self.fit.items() if _is_outdated(self.source.tables[key], upstream)}


def failed(table: SourceTable, error: SqlError, seen: str = "") -> SourceTable:
    since = table.failure.since if table.failure else datetime.now(UTC)
    return replace(table, failure=Failure(error.state, error.message, error.hint, seen, since))


def _is_outdated(table: SourceTable, upstream: UpstreamTable) -> bool:
    if table.failure:
        return table.failure.seen != upstream.digest
    return table.layout is None or table.layout.version.is_outdated_by(upstream.version)


def _tables(source: Source, catalog: UpstreamCatalog) -> Iterator[SourceTable]:
    """Yield the tables that the source now has. One that has gone from the schema stays, unless it never had rows."""
    definition, known, names = source.definition, set(), set(source.tables)
    for table in source.tables.values():
        place = table.choice.schema, table.choice.table
        known.add(place)
        if table.layout or table.choice in definition.tables or place in catalog.table_at:
            yield table
    for schema, name in catalog.table_at:
        if schema == definition.schema and name not in definition.excepted and (schema, name) not in known:
            # Local names ignore letter case, and upstream ones do not.
            local = next(each for n in count() if fold(each := f"{name}_{n}" if n else name) not in names)
            names.add(fold(local))
            yield SourceTable(TableChoice(schema, name, local))
