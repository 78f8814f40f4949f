"""Which function runs each statement about a source."""

from collections.abc import Callable
from functools import partial
from typing import Any

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline import nodes, source_nodes
from millpond_engine.commands.sources.alter import add_tables, drop_tables, pause_source, refresh_source
from millpond_engine.commands.sources.create import create_source
from millpond_engine.commands.sources.drop import drop_source
from millpond_engine.commands.sources.files import alter_file_source, create_file_source
from millpond_engine.commands.sources.listing import show_create_source
from millpond_engine.duck.results import Result
from millpond_engine.refresh.running import Running
from millpond_engine.sources.feeds.service import Feeds
from millpond_engine.store.transactor import Transactor

Handler = Callable[[Transactor, Any], Result]


def source_handlers(feeds: Feeds, running: Running) -> dict[type[nodes.PipelineStatement], Handler]:
    changing: dict[type[nodes.PipelineStatement], Handler] = {
        source_nodes.CreateSource: partial(create_source, feeds),
        source_nodes.CreateFileSource: partial(create_file_source, feeds),
        source_nodes.AlterFileSource: partial(alter_file_source, feeds),
        source_nodes.AddSourceTables: partial(add_tables, feeds),
        source_nodes.DropSourceTables: partial(drop_tables, feeds),
        source_nodes.PauseSource: partial(pause_source, feeds),
        source_nodes.RefreshSource: partial(refresh_source, feeds),
        source_nodes.DropSource: partial(drop_source, feeds, running),
    }
    handlers: dict[type[nodes.PipelineStatement], Handler] = {source_nodes.ShowCreateSource: show_create_source}
    return handlers | {kind: partial(_outside_transaction, handler) for kind, handler in changing.items()}


def _outside_transaction(handler: Handler, transactor: Transactor, statement: source_nodes.SourceStatement) -> Result:
    """Run a statement on a source, which commits as it goes and waits for commits that a snapshot would not show."""
    if transactor.unit:
        message = "A source cannot be changed or refreshed in a transaction that has written or has a fixed snapshot"
        raise SqlError(State.ACTIVE_SQL_TRANSACTION, message, hint="Commit first.")
    with transactor.outside_transaction():
        return handler(transactor, statement)
