"""Keeping a view from reading a table that it is published to, which would feed each run its own rows."""

from millpond_dialect.errors import SqlError, State
from millpond_engine.model.publish_options import RemoteName, publish_options
from millpond_engine.model.records import View
from millpond_engine.remote.remotes import Remotes
from millpond_engine.sources.remote_tables import tables_in
from millpond_engine.store.transactor import Transactor


def refuse_own_tables(remotes: Remotes, transactor: Transactor, view: View) -> None:
    """Refuse a bound view that is made from a table which it loads."""
    if view.definition.options and (both := tables_read(remotes, transactor, view) & tables_loaded(remotes, view)):
        message = f"Materialized view '{view.name.name}' cannot be published to {both.pop()}, which it is made from"
        raise SqlError(State.INVALID_PARAMETER_VALUE, message)


def tables_read(remotes: Remotes, transactor: Transactor, view: View) -> set[RemoteName]:
    """Return the tables that the view is made from, directly or through other views."""
    views = [view, *transactor.catalog.structure.graph.upstream(view)]
    remote = canonical_names(remotes, *(name for each in views for name in tables_in(remotes, each.definition.query)))
    lake_tables = [name for each in views for name in each.binding.lakes]
    remote |= {name for name in tables_loaded(remotes, view) if remotes.lakes.is_among(name, lake_tables)}
    return remote | {RemoteName(*name.key) for each in views for name in (each.name, *each.source_names)}


def tables_loaded(remotes: Remotes, view: View) -> set[RemoteName]:
    """Return the table that the view is published to, and its stage table."""
    options = publish_options(view)
    return canonical_names(remotes, options.table, options.stage)


def canonical_names(remotes: Remotes, *names: RemoteName | None) -> set[RemoteName]:
    return {remotes.target(name.target).canonical(name) for name in names if name}
