"""ALTER SOURCE and REFRESH SOURCE."""

from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from millpond_dialect.errors import SqlError, State
from millpond_dialect.names import Parts
from millpond_dialect.pipeline import source_nodes as nodes
from millpond_dialect.quoting import fold
from millpond_engine.commands.sources.create import check_new_tables, with_choices
from millpond_engine.commands.sources.files import refresh_files
from millpond_engine.commands.sources.naming import changing, changing_tables, require_source
from millpond_engine.duck.results import Notice, Result
from millpond_engine.model.file_sources import FileSource
from millpond_engine.model.sources import Source, SourceTable
from millpond_engine.sources.feeds.files.status import FileStatus
from millpond_engine.sources.feeds.local import drop_table
from millpond_engine.sources.feeds.replica import Replica
from millpond_engine.sources.feeds.service import Feeds
from millpond_engine.sources.feeds.status import Status
from millpond_engine.store.catalog.grants import drop_grants
from millpond_engine.store.catalog.sources import save_source
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor


def add_tables(feeds: Feeds, transactor: Transactor, statement: nodes.AddSourceTables) -> Result:
    with changing_tables(feeds, transactor, statement.name) as status:
        before = status.source
        definition = replace(before.definition, tables=before.definition.tables + statement.tables)
        status.source = with_choices(replace(before, definition=definition), statement.tables)
        added = status.source.tables.keys() - before.tables.keys()
        try:
            with closing(Replica(transactor, status, required=added)) as replica:
                warnings = check_new_tables(replica.link.control, replica.review(), added)
                replica.copy_stale()
        except BaseException:
            _tidy_publication(transactor, status)
            raise
    for warning in warnings:
        transactor.notify(warning)
    return Result()


def drop_tables(feeds: Feeds, transactor: Transactor, statement: nodes.DropSourceTables) -> Result:
    with changing_tables(feeds, transactor, statement.name) as status:
        tables = [_table_named(status.source, parts) for parts in statement.tables]
        transactor.atomically(partial(_drop_tables, source=status.source, dropped=tables))
        _tidy_publication(transactor, status)
    return Result()


def pause_source(feeds: Feeds, transactor: Transactor, statement: nodes.PauseSource) -> Result:
    """Pause or resume a source. Resuming one in a copy of its database file makes that copy the user of the slot."""
    with changing(feeds, transactor, statement.name, allows_copy=True) as status:
        source = replace(status.source, is_paused=statement.is_paused)
        if isinstance(source, Source) and not source.is_paused:
            if original := feeds.original_of(source):
                message = f"Source '{source.name}' is a copy of the one in database '{original.database}'"
                raise SqlError(State.OBJECT_IN_USE, f"{message}, which has its slot")
            source, status.error = replace(source, home=feeds.file_of(source.database)), None
        transactor.atomically(partial(save_source, source=source))
    return Result()


def refresh_source(feeds: Feeds, transactor: Transactor, statement: nodes.RefreshSource) -> Result:
    source = require_source(transactor, statement.name)
    if isinstance(source, FileSource):
        with changing(feeds, transactor, statement.name) as files:
            assert isinstance(files, FileStatus)
            refresh_files(transactor, files, is_full=statement.is_full)
        return Result()
    if statement.is_full:
        with (
            changing_tables(feeds, transactor, statement.name) as status,
            closing(Replica(transactor, status)) as replica,
        ):
            replica.review()
            replica.forget_history()
            replica.catch_up()
            status.error = None
    else:
        feeds.catch_up(transactor, source)
    tables = transactor.store.catalog.structure.replicas.get(source.key, source).tables.values()
    for table in sorted(tables, key=lambda table: table.layout is not None):
        if table.failure and table.layout:
            raise table.failure.error()
        if table.failure:
            transactor.notify(Notice(table.failure.message, "WARNING", State.WARNING, table.failure.hint))
    return Result()


def _table_named(source: Source, parts: Parts) -> SourceTable:
    by_upstream_name = {(each.choice.schema, each.choice.table): each for each in source.tables.values()}
    is_local = len(parts) == 1 or fold(parts[0]) == fold(source.name)
    table = by_upstream_name.get((parts[0], parts[-1])) if len(parts) > 1 else None
    if table := table or (source.tables.get(fold(parts[-1])) if is_local else None):
        return table
    raise SqlError(State.UNDEFINED_TABLE, f"Source '{source.name}' has no table '{'.'.join(parts)}'")


def _drop_tables(unit: Unit, source: Source, dropped: list[SourceTable]) -> None:
    definition, choices = source.definition, [table.choice for table in dropped]
    kept = {key: table for key, table in source.tables.items() if table not in dropped}
    if not kept and definition.schema is None:
        message = f"Source '{source.name}' would have no tables left"
        raise SqlError(State.INVALID_OBJECT_DEFINITION, message, hint="Use DROP SOURCE.")
    excepted = [choice.table for choice in choices if choice.schema == definition.schema]
    definition = replace(
        definition,
        tables=tuple(choice for choice in definition.tables if choice not in choices),
        excepted=tuple(dict.fromkeys([*definition.excepted, *excepted])),
    )
    save_source(unit, replace(source, definition=definition, tables=kept))
    for table in dropped:
        drop_table(unit, source.local(table))
        drop_grants(unit, source.local(table))


def _tidy_publication(transactor: Transactor, status: Status) -> None:
    """Take out the tables that the stored source does not have. If that fails, its follower does it later."""
    status.source = transactor.store.catalog.structure.replicas[status.source.key]
    with (
        suppress(SqlError),
        transactor.peers.worker("source cleanup") as worker,
        closing(Replica(worker, status, is_cancellable=False)) as replica,
    ):
        replica.review()
