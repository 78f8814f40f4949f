"""DROP SOURCE."""

from functools import partial

import duckdb

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.source_nodes import DropSource
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.commands.naming import shown
from millpond_engine.commands.sources.naming import changing, find_source
from millpond_engine.duck.results import Notice, Result
from millpond_engine.model.sources import AnySource, Source
from millpond_engine.refresh.lifecycle import drop_view
from millpond_engine.refresh.running import Running
from millpond_engine.sources.feeds.files import table as file_table
from millpond_engine.sources.feeds.local import discard
from millpond_engine.sources.feeds.removal import remove
from millpond_engine.sources.feeds.service import Feeds
from millpond_engine.sources.feeds.status import Status
from millpond_engine.store.catalog.sources import remove_source
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor


def drop_source(feeds: Feeds, running: Running, transactor: Transactor, statement: DropSource) -> Result:
    if statement.if_exists and find_source(transactor, statement.name) is None:
        transactor.notify(Notice(f"source '{'.'.join(statement.name)}' does not exist, skipping"))
        return Result()
    with changing(feeds, transactor, statement.name, allows_copy=True) as status:
        transactor.atomically(partial(_drop, running, transactor, status.source, statement.cascade))
        if isinstance(status, Status) and feeds.is_copy(status.source):
            transactor.atomically(partial(remove_source, source=status.source))
            message = f"replication slot {status.source.slot} is kept for the database of which this is a copy"
            hint = "If that no longer exists, drop the slot and its publication on the source's server."
            transactor.notify(Notice(message, "WARNING", State.WARNING, hint))
        elif isinstance(status, Status):
            clean_up(transactor, status)
    return Result()


def clean_up(transactor: Transactor, status: Status) -> None:
    """Remove the source, even if the statement was cancelled. What cannot be done now is left to its follower."""
    source = status.source
    try:
        with transactor.peers.worker("source cleanup") as worker:
            remove(worker, status)
    except (SqlError, duckdb.Error) as error:
        mend = f"SELECT pg_drop_replication_slot({quote_text(source.slot)})"
        mend += f"; DROP PUBLICATION {quote_name(source.publication)}" if source.owns_publication else ""
        message = f"replication slot {source.slot} could not be dropped: {transactor.translated(error).message}"
        hint = f"Millpond keeps trying while it runs. To do it by hand, run {mend} there."
        transactor.notify(Notice(message, "WARNING", State.WARNING, hint))


def _drop(running: Running, transactor: Transactor, source: AnySource, cascade: bool, unit: Unit) -> None:
    unit.is_own_work = True
    graph, readers = unit.structure.graph, unit.structure.readers
    direct = {view for table in source.table_names for view in readers.get(table, ())}
    views = graph.in_order(direct.union(*map(graph.downstream, direct)))
    listed = ", ".join(shown(transactor, view.name) for view in views)
    if views and not cascade:
        message = f"Cannot drop source '{source.name}': materialized views depend on it: {listed}"
        raise SqlError(State.DEPENDENT_OBJECTS_STILL_EXIST, message, hint="CASCADE drops them too.")
    if isinstance(source, Source):
        discard(unit, source)
    else:
        file_table.discard(unit, source)
    for view in reversed(views):
        drop_view(running, unit, view)
    if views:
        unit.notices.append(Notice(f"drop cascades to {listed}"))
