"""Running OPTION NOCACHE, with which a statement reads the current results of views' queries and not their tables."""

from itertools import pairwise

import duckdb

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.dml.references import Reference, substitute
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.tokens import tokenize
from millpond_dialect.names import Parts
from millpond_dialect.pipeline.nodes import NoCache
from millpond_dialect.quoting import quote_name
from millpond_engine.commands.naming import require_view
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.model.names import TEMP_DATABASE, Name
from millpond_engine.model.publish_options import publish_options
from millpond_engine.model.records import View
from millpond_engine.query.analysis import Analysis, analyze
from millpond_engine.query.analysis.plans import Plan
from millpond_engine.refresh.binding import Binder, rows_sql
from millpond_engine.remote.lakes.references import lake_name
from millpond_engine.remote.references import remote_table
from millpond_engine.sources.remote_tables import scratch_name
from millpond_engine.store.transactor import Transactor


def with_live_rows(binder: Binder, transactor: Transactor, command: str, statement: NoCache) -> Statement:
    """Return the statement with the current rows of the named views' queries in the place of their tables."""
    if command not in ("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE TABLE", "COPY"):
        raise SqlError(State.FEATURE_NOT_SUPPORTED, f"{command} does not take OPTION NOCACHE")
    transactor.take_snapshot()
    return classify(_Live(binder, transactor, statement).rewrite(statement.text))


class _Live:
    """Replaces each view by a temporary table of its query's rows, computed under its search path and time zone."""

    def __init__(self, binder: Binder, transactor: Transactor, statement: NoCache) -> None:
        self._binder = binder
        self._transactor = transactor
        self._views = {require_view(transactor, parts) for parts in statement.views} or set(transactor.views())
        self._tables: dict[View, Name] = {}
        # Inlining a view that is stored in a lake leaves the name of its lake table.
        stored = ((publish_options(view).table, view) for view in self._views if view.is_in_lake)
        self._in_lakes = {lake_name(table).view.name: view for table, view in stored if table}

    def rewrite(self, text: str) -> str:
        live = substitute(text, self._relation)
        if cached := [view.name.name for view in self._still_read(live)]:
            raise SqlError(
                State.FEATURE_NOT_SUPPORTED,
                f"OPTION NOCACHE cannot reach materialized view '{min(cached)}' through a macro or a string",
                hint="Name it in FROM, or in a plain view.",
            )
        return live

    def _still_read(self, text: str) -> set[View]:
        """Return the views whose stored rows a statement would read."""
        db = self._transactor.db
        for name in db.provided & self._in_lakes.keys():  # DuckDB would look through the view of a lake table.
            db.provided.discard(name)
            db.query(f"DROP VIEW IF EXISTS {quote_name(TEMP_DATABASE, 'main', name)}")
        # Only the plan has exact names, but there is none for files, lake tables or parameters.
        scanned: set[Name | None] = set(Plan(db.connection, text).tables)
        named = [] if scanned else _table_names(db.connection, text)
        scanned.update(map(self._transactor.resolve, named))
        in_lakes = {self._in_lakes[parts[-1]] for parts in named if parts[-1] in self._in_lakes}
        return in_lakes | {view for view in self._views if view.name in scanned}

    def _relation(self, reference: Reference) -> str | None:
        transactor = self._transactor
        if remote_table(reference.names, self._binder.remotes.servers):
            return None
        if stored := self._in_lakes.get(reference.parts[-1]):
            return self._table(stored).sql
        transactor.db.forget_schema()
        name = transactor.resolve(reference.parts)
        if name is None:
            return None
        view = transactor.catalog.structure.view_at.get(name)
        if view in self._views and view is not None:
            return self._table(view).sql
        if name.key[0] in (TEMP_DATABASE, "system") or relation_kind(transactor.db.connection, name) != "view":
            return None
        self._binder.functions.provide_for_runs(transactor, f"(FROM {name.sql})")
        analysis = analyze(transactor.db.connection, f"FROM {name.sql}", skip_temporary=True)
        self._require_traceable(analysis)
        inlined = analysis.expanded
        live = inlined and self.rewrite(inlined)
        return f"({live})" if live != inlined else None

    def _require_traceable(self, analysis: Analysis) -> None:
        """Refuse a query over a view in a lake that has no rows yet, since inlining that leaves no trace of it."""
        for view in self._in_lakes.values():
            if view.name in analysis.routines and not self._transactor.catalog.states[view.key].is_materialized:
                raise SqlError(
                    State.FEATURE_NOT_SUPPORTED,
                    f"OPTION NOCACHE cannot reach '{view.name.name}' through another view before its first refresh",
                )

    def _table(self, view: View) -> Name:
        if view not in self._tables:
            transactor = self._transactor
            table = self._tables[view] = scratch_name(transactor.db.scratch)
            bound = self._binder.bind(transactor, view, planned=False)
            self._require_traceable(bound.analysis)
            with self._binder.in_context(transactor, view):
                query = self._binder.runnable_query(transactor, view, bound)
                if bound.analysis.routines and bound.analysis.expanded and not bound.analysis.over_placeholders:
                    query = bound.analysis.expanded
                rows = bound.checks.kept_rows(f"({rows_sql(view, bound, self.rewrite(query))})")
                transactor.db.connection.execute(f"CREATE OR REPLACE TEMP TABLE {table.sql} AS {rows}")
            transactor.db.forget_schema()
        return self._tables[view]


def _table_names(connection: duckdb.DuckDBPyConnection, text: str) -> list[Parts]:
    """Return the tables that a statement names, also in macros and plain views, whether or not they exist."""
    pairs = pairwise(tokenize(text))
    nulls = [Edit(sign.start, name.end, "NULL") for sign, name in pairs if sign.key == "$"]
    try:
        names = connection.get_table_names(apply_edits(text, nulls), qualified=True)
    except (duckdb.ProgrammingError, duckdb.NotSupportedError):
        return []  # Running the statement will give the error.
    return [classify(name).cursor(0).parts() for name in names]
