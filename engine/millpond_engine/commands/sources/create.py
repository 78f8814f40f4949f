"""CREATE SOURCE."""

import re
import secrets
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import replace

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.source_nodes import CreateSource, TableChoice
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.commands.sources.drop import clean_up
from millpond_engine.commands.sources.naming import SYSTEM_SCHEMAS, is_taken, schema_named
from millpond_engine.duck.results import Notice, Result
from millpond_engine.model.names import Name
from millpond_engine.model.sources import Phase, Source, SourceTable
from millpond_engine.remote.replication.client import Client, Upstream
from millpond_engine.remote.replication.requirements import (
    check_server,
    refuse_unfollowed_heirs,
    unreadable_columns_warning,
)
from millpond_engine.remote.replication.slots import connect_sender, require_free_slot
from millpond_engine.sources.feeds.link import Link
from millpond_engine.sources.feeds.replica import Replica
from millpond_engine.sources.feeds.review import Review
from millpond_engine.sources.feeds.service import Feeds
from millpond_engine.sources.feeds.status import Status
from millpond_engine.store.catalog.sources import add_source, save_source
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor

_LONGEST_NAME_IN_SLOT = 30


def create_source(feeds: Feeds, transactor: Transactor, statement: CreateSource) -> Result:
    schema = schema_named(transactor, statement.name)
    if is_taken(transactor, schema, statement.name, if_not_exists=statement.if_not_exists):
        return Result()
    _check_name(transactor, schema)
    source = Source(transactor.store.ids.next(), schema.database, schema.schema, statement.definition, _slot(schema))
    source = replace(source, home=feeds.file_of(schema.database))
    source, warnings = _checked(transactor, with_choices(source, statement.definition.tables))
    with feeds.taking_over(transactor, source) as status:
        assert isinstance(status, Status)
        try:
            transactor.atomically(lambda unit: _reserve(unit, source))
            with closing(Replica(transactor, status, required=source.tables)) as replica:
                replica.copy_stale()
            if status.source.phase is Phase.CREATING:  # its schema has no tables yet
                transactor.atomically(lambda unit: save_source(unit, replace(status.source, phase=Phase.LIVE)))
        except BaseException:
            if source.key in transactor.store.catalog.structure.sources:
                clean_up(transactor, status)
            else:
                status.is_removed = True
            raise
    for warning in warnings:
        transactor.notify(warning)
    return Result()


def with_choices(source: Source, choices: Iterable[TableChoice]) -> Source:
    """Return the source with these tables added."""
    for choice in choices:
        if fold(choice.name) in source.tables:
            message = f"Source '{source.name}' already has a table '{choice.name}'"
            raise SqlError(State.DUPLICATE_TABLE, message, hint="Give it another name with AS.")
        source = source.with_tables([SourceTable(choice)])
    return source


def check_new_tables(client: Client, review: Review, keys: Collection[str]) -> list[Notice]:
    """Refuse new tables that would lack rows, and warn of the columns that they lack or are needlessly sent."""
    followed = {table.oid for table in review.fit.values()}
    for key in keys:
        refuse_unfollowed_heirs(client, review.fit[key], followed)
    source = review.source
    sent = (unreadable_columns_warning(client, source, source.tables[key].choice, review.fit[key]) for key in keys)
    return [*filter(None, sent)] + [
        _warning(
            f'generated column "{column.name}" of {table.schema}.{table.name} is left out', "Compute it in a view."
        )
        for key, table in review.fit.items()
        if key in keys and not review.source.tables[key].choice.columns
        for column in table.columns
        if column.is_generated and not column.is_sent
    ]


def _checked(transactor: Transactor, source: Source) -> tuple[Source, list[Notice]]:
    """Find what is wrong before anything is made. Return the source with its schema's tables, and any warnings."""
    definition = source.definition
    upstream = Upstream.named(definition.server, transactor.store.settings, transactor.db.require_not_cancelled)
    with closing(Link(upstream, Status(source))) as link:
        is_bounded = check_server(link.control)
        connect_sender(upstream, link.control).close()
        require_free_slot(link.control)
        review = Review(link.control, source, link.catalog(source))
        if definition.schema is not None and not review.catalog.has_schema:
            raise SqlError(State.INVALID_SCHEMA_NAME, f"Schema {definition.schema} does not exist on {upstream.label}")
        for table in review.source.tables.values():
            if table.failure:
                error = table.failure.error()
                error.detail = "EXCEPT leaves a table out." if definition.schema is not None else None
                raise error
        warnings = check_new_tables(link.control, review, review.fit)
    if not is_bounded:
        message = f"{upstream.label} sets no max_slot_wal_keep_size, so its disk can fill while Millpond is stopped"
        hint = "Run ALTER SYSTEM SET max_slot_wal_keep_size = '10GB' and SELECT pg_reload_conf() there."
        warnings.append(_warning(message, hint))
    return review.source, warnings


def _check_name(transactor: Transactor, schema: Name) -> None:
    name = fold(schema.schema)
    if name in SYSTEM_SCHEMAS:
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, f"permission denied: '{schema.schema}' is kept by the server")
    if name in transactor.store.catalog.structure.databases:
        message = f"A database is called '{schema.schema}', so the names of its tables would be ambiguous"
        raise SqlError(State.DUPLICATE_OBJECT, message, hint="Give the source another name.")


def _reserve(unit: Unit, source: Source) -> None:
    unit.is_own_work = True
    unit.write_in(source.database)
    unit.redefine([source.name])
    unit.write(f"CREATE SCHEMA {quote_name(source.database, source.name)}")
    add_source(unit, source)


def _slot(schema: Name) -> str:
    readable = re.sub("[^a-z0-9]", "_", fold(schema.schema))[:_LONGEST_NAME_IN_SLOT]
    return f"millpond_{readable}_{secrets.token_hex(6)}"


def _warning(message: str, hint: str) -> Notice:
    return Notice(message, "WARNING", State.WARNING, hint)
