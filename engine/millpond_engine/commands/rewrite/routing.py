"""Choosing the view, if any, that answers a client's query."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial

import duckdb

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.tokens import bracket_partners
from millpond_dialect.postgres.grants import Privilege
from millpond_dialect.quoting import quote_text
from millpond_engine.commands.access.checking import has_privilege
from millpond_engine.commands.rewrite.candidates import candidates
from millpond_engine.commands.rewrite.eligibility import require_fresh, require_whole
from millpond_engine.commands.rewrite.memory import matches_of
from millpond_engine.duck.results import PendingQuery, Result, Substitute, Values
from millpond_engine.model.records import View
from millpond_engine.planning.matching.block import Mismatch
from millpond_engine.planning.matching.matcher import Query
from millpond_engine.query.syntax.functions import any_aggregate
from millpond_engine.refresh.binding import Binder
from millpond_engine.refresh.health import Health
from millpond_engine.store.transactor import Transactor

_EXPLAIN_WORDS = ("explain", "analyze", "analyse")
_QUERY_STARTS = ("select", "from", "with", "values", "table", "(")


def rewrite_query(binder: Binder, transactor: Transactor, statement: Statement, values: Values) -> Result | None:
    """Return the result of a SELECT or EXPLAIN that a view answers, or None if the statement is to run as it is."""
    if not transactor.catalog.structure.rewriting or statement.command not in ("SELECT", "EXPLAIN"):
        return None
    # A query that does not bind is left to report that by itself.
    with suppress(duckdb.ProgrammingError):
        if statement.command == "EXPLAIN":
            return _explain(binder, transactor, statement, values)
        for _, outcome in _Search(binder, transactor, statement, values).outcomes(whole=True):
            if isinstance(outcome, Substitute):
                return Result(PendingQuery(statement.text, values, substitute=outcome))
    return None


class _Search:
    """Matches one query against the views that might answer it."""

    def __init__(self, binder: Binder, transactor: Transactor, statement: Statement, values: Values) -> None:
        self._binder, self._transactor, self._statement, self._values = binder, transactor, statement, values
        # The tick comes first, so that every commit is either in the catalog or later than the tick.
        self._tick = transactor.store.commits.tick()
        self._catalog = transactor.catalog

    def outcomes(self, *, whole: bool) -> Iterator[tuple[View, Substitute | Mismatch]]:
        """Yield each candidate, smallest first, with the rewritten query or the reason why there is none."""
        views = candidates(self._transactor, self._catalog.structure, self._statement, whole=whole)
        views = [view for view in views if has_privilege(self._transactor, view.name, Privilege.SELECT)]
        for view in sorted(views, key=lambda view: self._catalog.states[view.key].row_count):
            try:
                outcome: Substitute | Mismatch = Substitute(self._rewritten(view), partial(self._is_unchanged, view))
            except Mismatch as mismatch:
                outcome = mismatch
            except (KeyError, SqlError):
                if self._is_unchanged(view):
                    raise
                outcome = Mismatch("it has just been changed")
            yield view, outcome

    @cached_property
    def _health(self) -> Health:
        return Health(self._binder, self._transactor)

    @cached_property
    def _query(self) -> Query:
        return Query(self._transactor.db.connection, self._statement.text, self._values)

    def _rewritten(self, view: View) -> str:
        transactor = self._transactor
        require_whole(transactor, view, self._health)
        matches = matches_of(self._binder, transactor, view)
        if matches.candidate.needs_aggregation and not _may_aggregate(transactor, self._statement, view):
            raise Mismatch("the view aggregates and the query does not")
        if matches.candidate.depends_on_zone and view.context.time_zone != transactor.db.settings.context.time_zone:
            raise Mismatch(f"it was computed in time zone {view.context.time_zone}")
        rewrite = matches.rewrite(transactor, self._statement.text, lambda: self._query)
        names_routine = not self._statement.words.isdisjoint(transactor.store.functions.routines)
        if transactor.is_restricted and rewrite.reads_more and names_routine:
            raise Mismatch("the rest of the query might then read the tables behind a SECURE view directly")
        require_fresh(transactor, view, self._health, reads_more=rewrite.reads_more)
        return rewrite.sql

    def _is_unchanged(self, view: View) -> bool:
        """Return whether the view's table is as it was when checked. In a transaction, the snapshot keeps it so."""
        return bool(self._transactor.unit) or not self._transactor.store.commits.written_since(view.name, self._tick)


def _may_aggregate(transactor: Transactor, statement: Statement, view: View) -> bool:
    """Return whether the query might aggregate, by itself or within a plain view or macro."""
    hiding = {"group", "distinct", *(each.name.key[2] for each in view.binding.routines)}
    may_hide = not (
        statement.words.isdisjoint(hiding) and transactor.store.plain_views().names.isdisjoint(statement.words)
    )
    return may_hide or any_aggregate(transactor.db.connection, statement.calls)


def _explain(binder: Binder, transactor: Transactor, statement: Statement, values: Values) -> Result | None:
    """Return DuckDB's plan of the query that would run, with a row that says which views were considered."""
    start = _query_start(statement)
    query = classify(statement.text[start:])
    if query.command != "SELECT" or query.writes:
        return None
    outcomes = list(_Search(binder, transactor, query, values).outcomes(whole=False))
    if not outcomes:
        return None
    chosen = next((outcome for _, outcome in outcomes if isinstance(outcome, Substitute)), None)
    plans = transactor.db.connection.execute(statement.text[:start] + (chosen.sql if chosen else query.text), values)
    rows = [*plans.fetchall(), ("query_rewrite", "\n".join(_verdict(*each, chosen) for each in outcomes))]
    listed = ", ".join(f"({quote_text(key)}, {quote_text(value)})" for key, value in rows)
    return Result(PendingQuery(f"FROM (VALUES {listed}) AS plans(explain_key, explain_value)"))


def _verdict(view: View, outcome: Substitute | Mismatch, chosen: Substitute | None) -> str:
    if outcome is chosen:
        return f"Answered from materialized view {view.name.name}"
    reason = outcome if isinstance(outcome, Mismatch) else "another view answers with no more rows"
    return f"Not using {view.name.name}: {reason}"


def _query_start(statement: Statement) -> int:
    tokens = statement.tokens
    index = next((index for index, token in enumerate(tokens) if token.key not in _EXPLAIN_WORDS), len(tokens))
    if index + 1 < len(tokens) and tokens[index].key == "(" and tokens[index + 1].key not in _QUERY_STARTS:
        index = bracket_partners(tokens)[index] + 1
    return tokens[index].start if index < len(tokens) else len(statement.text)
