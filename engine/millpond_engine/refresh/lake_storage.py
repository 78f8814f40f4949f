"""Refreshing a view whose rows are only in a lake table. Under the view's name is a plain view of that table.

The lake's commit comes just before the run's own. If the latter fails, the lake's is taken back. If even that does not
happen, the table is found to differ from what the view's state records, and the next run is full.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Protocol

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.nodes import Expectation
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.model.expectations import FAILED_NAMES
from millpond_engine.model.names import WEIGHT, Column, scratch_table
from millpond_engine.model.publish_options import publish_options
from millpond_engine.model.records import View
from millpond_engine.planning.incremental import Plan, changes_to_send
from millpond_engine.planning.incremental.exact import quoted, repeated
from millpond_engine.planning.incremental.sql import cast
from millpond_engine.planning.verifying import Mismatch
from millpond_engine.refresh.attempt import Attempt
from millpond_engine.refresh.binding.queries import one_row
from millpond_engine.refresh.full import Counts
from millpond_engine.refresh.violations import refuse_violations
from millpond_engine.remote.lakes.target import LakeSink
from millpond_engine.remote.protocols import Changes, Receipt, Rows
from millpond_engine.store.catalog.tables import column_comments, kept_comments
from millpond_engine.store.transactions.unit import Unit

_HELD = scratch_table("lake_held")


class ComputedRows(Protocol):
    """A view's rows before expectations, in one or several shares. A `query` is a function of a share's relation."""

    def hold(self) -> None:
        """Keep the rows, so that they can be read more than once."""

    def gather(self, query: Callable[[str], str]) -> str:
        """Return a relation, which the server can read, of the query's results on every share."""

    def publish(self, sink: LakeSink, query: Callable[[str], str]) -> Receipt:
        """Make the query's results on every share the rows of the lake table."""


class _LocalRows:
    def __init__(self, unit: Unit, query: str, columns: tuple[Column, ...]) -> None:
        self._unit, self._relation, self._columns = unit, f"({query})", columns

    def hold(self) -> None:
        self._unit.query(f"CREATE TEMP TABLE {_HELD.sql} AS FROM {self._relation}")
        self._unit.scratch.append(_HELD)
        self._relation = _HELD.sql

    def gather(self, query: Callable[[str], str]) -> str:
        return query(self._relation)

    def publish(self, sink: LakeSink, query: Callable[[str], str]) -> Receipt:
        return sink.replace(Rows(query(self._relation), self._columns))


def define_relation(unit: Unit, view: View, source: str | None) -> None:
    """Make the view's name read `source` with the view's own types, or read no rows."""
    columns = view.binding.columns
    values = ", ".join(f"{cast(quote_name(each.name), each)} AS {quote_name(each.name)}" for each in columns)
    comments = kept_comments(view.name, column_comments(unit.db, view.name), columns)
    unit.touch([view.name])
    unit.assume_unchanged(view.name)
    unit.redefine([view.name.name])
    unit.write(
        f"CREATE OR REPLACE VIEW {view.name.sql} AS SELECT {values} FROM {source or f'({one_row(columns)} LIMIT 0)'};"
        f"COMMENT ON VIEW {view.name.sql} IS {quote_text(view.definition.comment)}; {''.join(comments)}"
    )
    unit.store.functions.learn(unit.connection)


class LakeAttempt(Attempt):
    @cached_property
    def _sink(self) -> LakeSink:
        name = publish_options(self.view).table
        assert name is not None
        if not self.unit.is_autocommit:
            raise cannot_roll_back(self.view, "Refresh it outside a transaction.")
        sink, unit = LakeSink(self.binder.remotes.lakes, self.transactor, name), self.unit
        unit.at_end.append(lambda: None if unit.is_committed else sink.undo())
        return sink

    def _build(self, plan: Plan | None, *, is_empty: bool) -> Counts:
        sink = self._sink
        with ExitStack() as scratch:
            counts = self._on_cluster(None, scratch, lambda computation: self._replace(sink, computation))
        if counts is None:
            counts = self._replace(sink, _LocalRows(self.unit, self._local_rows(None), self.view.binding.columns))
        return counts

    def _replace(self, sink: LakeSink, rows: ComputedRows) -> Counts:
        checks = self.bound.checks
        counts = self._checked(rows) if checks.expectations else None
        self._record(receipt := rows.publish(sink, lambda share: f"({checks.kept_rows(share)})"))
        return counts or Counts(receipt.count, receipt.count, ())

    def _checked(self, rows: ComputedRows) -> Counts:
        """Count the rows that fail each expectation, refuse them or put them in quarantine, and return the counts."""
        checks = self.bound.checks
        rows.hold()
        tests = enumerate(("true", checks.kept, *checks.violations))
        counted = ", ".join(f"count(*) FILTER ({test}) AS n{number}" for number, test in tests)
        shares = rows.gather(lambda share: f"(SELECT {counted} FROM {share})")
        [(total, kept, *failed)] = self.unit.query(f"SELECT coalesce(sum(COLUMNS(*)), 0) FROM {shares}")
        counts = Counts(total, kept, tuple(failed))
        self._refuse(counts, lambda expectation: [rows.gather(partial(checks.failing_row, expectation))])
        if checks.quarantines:
            named = f"SELECT {checks.own_columns}, {checks.failed_names} AS {FAILED_NAMES}"
            rejected = rows.gather(lambda share: f"({named} FROM {share} WHERE {checks.quarantined})")
            self.unit.write(f"CREATE OR REPLACE TABLE {self.view.quarantine.sql} AS FROM {rejected}")
        return counts

    def _write_changes(self, plan: Plan) -> Counts:
        sink, state, columns = self._sink, self.state, self.view.binding.columns
        applied, net = changes_to_send(self.unit.connection, plan, self.changes.deltas)
        counts = self._counts_after(applied)
        if net is None:
            return counts
        added = f"(SELECT * EXCLUDE ({WEIGHT}) FROM {net} WHERE {WEIGHT} > 0)"
        self._refuse(counts, lambda expectation: [self.bound.checks.failing_row(expectation, added)])
        kept = repeated(f"(FROM {net} WHERE {self.bound.checks.kept})", quoted(columns))
        changes = Changes(
            Rows(kept, columns),
            Rows(self.view.name.sql, columns),
            applied.rows_added,
            applied.rows_removed,
            counts.kept,
        )
        is_known = state.receipt and sink.verify(Receipt(state.row_count, state.receipt), thoroughly=True)
        if not (receipt := is_known and sink.apply(changes)):
            self._start_again("its lake table could not take just the changes")
        self._record(receipt)
        self.unit.query(f"DROP TABLE {net}")
        return counts

    def _refuse(self, counts: Counts, failing: Callable[[Expectation], list[str]]) -> None:
        tallies = self.record.tallies = self.bound.checks.tallies(counts.total, counts.kept, counts.failed)
        refuse_violations(self.unit, self.view, self.bound.checks, tallies, failing)

    def _record(self, receipt: Receipt) -> None:
        """Note the lake's commit, and have the rest of the transaction read it."""
        self.state, name = replace(self.state, receipt=receipt.version), self._sink.table.name
        self.unit.touch([self.view.name])
        self.binder.lake_views.advance(self.unit, name)
        if self.state.rebuild_reason:
            define_relation(self.unit, self.view, name.view.sql)

    def _verify(self) -> tuple[Mismatch | None, str | None]:
        self.binder.lake_views.advance(self.unit, self._sink.table.name)
        return super()._verify()


def cannot_roll_back(view: View, hint: str) -> SqlError:
    """Return the error for building a view that is stored in a lake as one step of a larger transaction."""
    message = f"Materialized view '{view.name.name}' is stored in a lake, which cannot roll back"
    return SqlError(State.ACTIVE_SQL_TRANSACTION, message, hint=hint)
