"""The middle of a run: bringing a claimed view's rows up to date by the cheapest correct method."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NoReturn, TypeVar

import duckdb

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.nodes import Action, Expectation, Policy
from millpond_engine.capture.logs import mark_reset
from millpond_engine.duck.errors import translate
from millpond_engine.model.expectations import Checks, uses_window
from millpond_engine.model.records import View, ViewState
from millpond_engine.planning.incremental import Plan, Unsupported, apply_changes, build_stages
from millpond_engine.planning.incremental.interface import Applied
from millpond_engine.planning.verifying import Mismatch
from millpond_engine.refresh import choice
from millpond_engine.refresh.binding import Binder, Bound, refuse_hidden_functions, rows_sql
from millpond_engine.refresh.computation import Computation
from millpond_engine.refresh.distributing import Distribution, tasks_note, why_computed_here
from millpond_engine.refresh.full import Counts, replace_table
from millpond_engine.refresh.health import REPAIRED, own_problem, repair
from millpond_engine.refresh.partition_limits import excluded_tables
from millpond_engine.refresh.record import Method, Record
from millpond_engine.refresh.verifying import Verification
from millpond_engine.refresh.violations import refuse_violations
from millpond_engine.sources.changes import Sources
from millpond_engine.sources.clock import ClockReading
from millpond_engine.sources.file_listings import naming_bad_files
from millpond_engine.sources.own_tables import refuse_own_tables
from millpond_engine.store.catalog import metadata
from millpond_engine.store.transactions.unit import Restart, Unit
from millpond_engine.store.transactor import Transactor

T = TypeVar("T")

FULL_WAS_ASKED_FOR = "FULL was asked for"
ONLY_EXCLUDED_CHANGED = "only tables in excluded_refresh_tables changed"
UNVERIFIED = "a write may have been missed while it was last built"
_UNDECIDED = "differences that ties or rounding may explain"

# Recomputing would meet these as well.
_NOT_THE_METHODS_FAULT = (State.SERIALIZATION_FAILURE, State.QUERY_CANCELED, State.CRASH_SHUTDOWN, State.DISK_FULL)
_DATA_ERRORS = ("21", "22")


class Attempt:
    """One try at refreshing a view, in one transaction. A restart of the transaction makes a new attempt."""

    def __init__(
        self,
        binder: Binder,
        sources: Sources,
        transactor: Transactor,
        unit: Unit,
        record: Record,
        state: ViewState,
    ) -> None:
        self.binder, self.sources, self.transactor = binder, sources, transactor
        self.unit, self.record, self.state = unit, record, state

    @property
    def view(self) -> View:
        return self.record.view

    def perform(self) -> ViewState:
        """Bring the view up to date, fill in the record, and return the state to save."""
        if self.state.is_disabled:
            raise SqlError(
                State.OBJECT_NOT_IN_PREREQUISITE_STATE,
                f"Materialized view '{self.view.name.name}' was made INACTIVE, so it cannot be refreshed",
                hint="ALTER MATERIALIZED VIEW ... ACTIVE makes it active again.",
            )
        with self.binder.in_context(self.transactor, self.view):
            self.bound = self._bind(own_problem(self.binder, self.transactor, self.view, self.state))
            refuse_hidden_functions(self.transactor, self.view, self.bound)
            refuse_own_tables(self.binder.remotes, self.transactor, self.view)
            with naming_bad_files(self.unit.connection, self.bound.analysis.files):
                self._look_at_sources()
                with self.transactor.sequences.refreshing(self.unit, self.bound.binding):
                    self._bring_up_to_date()
                if self.record.request.verifies and not self.record.has_more:
                    self.record.mismatch, self.record.why_not_compared = self._verify()
                self._find_next_due()
        self.unit.drop_scratch()
        return replace(self.state, seen=self.seen_tick, read=self.read_tick)

    def _bind(self, problem: str | None, *, fresh: bool = False) -> Bound:
        bound = None if problem else self.binder.bind(self.transactor, self.view, planned=True, fresh=fresh)
        if bound is None or bound.binding != self.view.binding:
            view = self.binder.translated_again(self.transactor, self.view)
            if bound is None or view is not self.view:
                bound = self.binder.bind(self.transactor, view, planned=True, fresh=True)
            reason = self.state.rebuild_reason or f"{REPAIRED} {problem or 'what its query reads has changed'}"
            self.record.view, self.state = repair(self.unit, view, self.state, bound, reason)
        return bound

    def _look_at_sources(self) -> None:
        self.is_verified = self.sources.prepare(self.unit, self.view, self.state)
        self.changes = self.sources.read(self.unit, self.view, self.state, self.bound.analysis)
        self.seen_tick, self.read_tick = self.unit.tick, self.unit.commits.tick()
        if self.view.binding.is_rolling and (plan := self.bound.plan):
            with self._falling_back("looking for the rows that are due"):
                self.clock = ClockReading(self.unit, plan, self.state, may_look=not self.record.fallback)
            self.changes = replace(self.changes, readings=[*self.changes.readings, self.clock])

    def _find_next_due(self) -> None:
        """Tell the scheduler when the time will next change the view. It runs an on-update view after any commit."""
        request = self.record.request
        if self.view.binding.is_rolling and request.is_automatic and not (request.is_timed or self.record.fallback):
            with self._falling_back("looking for the next row that is due"):
                self.record.next_due = self.clock.next_due(self.state)

    def _bring_up_to_date(self) -> None:
        """Choose whether to do nothing, apply the changes or recompute the view, and do it."""
        binding, request, plan = self.view.binding, self.record.request, self.bound.plan
        if request.full:
            return self._recompute(FULL_WAS_ASKED_FOR, is_excused=True)
        if self.state.rebuild_reason:
            return self._recompute(self.state.rebuild_reason, is_excused=self.state.is_rebuild_excused)
        may_skip = request.only_if_changed or not (binding.volatile or binding.opaque)
        if may_skip and not self.changes.without(excluded_tables(self.view)):
            return self._skip()
        if plan is None:
            return self._recompute(f"not incremental because of {binding.full_reason}")
        if reason := self.changes.unknown or self.record.fallback:
            return self._recompute(reason)
        self.changes.load()
        is_auto, costs = self.view.definition.policy is Policy.AUTO, self.state.costs
        lacks_stages = bool(plan.stages) and self.state.stage_fingerprint is None
        if is_auto and (reason := choice.reason_to_recompute(costs, self.changes.deltas, lacks_stages=lacks_stages)):
            return self._recompute(reason, with_stages=any(each.reads_stages for each in plan.moving))
        if self.state.stage_fingerprint not in (None, plan.fingerprint):
            return self._recompute("its rows and hidden state were built by another plan", is_excused=True)
        if lacks_stages:
            return self._recompute("rebuilding hidden state for incremental runs")
        return self._try_incrementally(plan)

    def _verify(self) -> tuple[Mismatch | None, str | None]:
        """Return the rows by which the view differed from its query, and the reason if the two were not compared."""
        record, binding = self.record, self.view.binding
        if record.method is Method.FULL or binding.volatile or binding.opaque:
            if record.fallback:
                self._reset_readers()
            return Mismatch(), f"it was recomputed ({record.reason})"
        if self._ignores_changes:
            return None, "it leaves out changes to tables in excluded_refresh_tables"
        mismatch = Verification(self.unit, self.view, self.bound, self._comparable).mismatch(self._query(None))
        if mismatch == Mismatch():
            return mismatch, None
        self.unit.drop_scratch()
        self.changes = self.changes.without(self.changes.deltas)  # The costs have counted them already.
        found = f"{mismatch.missing} missing and {mismatch.extra} extra rows" if mismatch else _UNDECIDED
        self._recompute(f"CHECK found {found}", with_stages=self._may_increment)
        self._reset_readers()
        if None in self.state.listings.values():
            return None, "its files changed meanwhile, so it was rebuilt"
        return mismatch, None if mismatch else f"it had {_UNDECIDED}, so it was rebuilt"

    @property
    def _ignores_changes(self) -> bool:
        return self.record.reason == ONLY_EXCLUDED_CHANGED

    @property
    def _may_increment(self) -> bool:
        return True

    def _comparable(self, rows: str) -> str:
        """Narrow a query for the view's rows to those that the view claims to have up to date."""
        return rows

    def _reset_readers(self) -> None:
        """Make dependents and targets reload. They may never have held the wrong rows, so a delta is no use."""
        if log := self.unit.structure.log_at.get(self.view.name):
            mark_reset(self.unit, log)

    def _skip(self) -> None:
        """End a run that has nothing to do. Changes to excluded tables wait in their logs for one that has."""
        self.record.method = Method.NONE
        if self.changes:
            self.record.reason = ONLY_EXCLUDED_CHANGED
            self.seen_tick, self.read_tick = self.state.seen, self.state.read
        else:
            self.state = self.changes.advance(self.state)

    def _try_incrementally(self, plan: Plan) -> None:
        try:
            with self._falling_back("the incremental run"):
                counts = self._apply_changes(plan)
        except Unsupported as unsupported:
            return self._recompute(f"not incremental in this transaction because of {unsupported.reason}")
        self.state = self.changes.advance(self.state)
        return self._check_and_count(counts)

    @contextmanager
    def _falling_back(self, what: str, *, avoiding_stages: bool = False) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            failure = translate(error)
            if failure.state in _NOT_THE_METHODS_FAULT or not self.unit.is_replayable:
                raise
            # A deleted row can meet a new one in a join, and raise where the query itself would not.
            self._start_again(f"{what} failed: {failure.message}", avoiding_stages=avoiding_stages)

    def _start_again(self, reason: str, *, avoiding_stages: bool = False) -> NoReturn:
        """Roll back, and have the next attempt recompute the view."""
        self.record.fallback = reason
        self.record.avoids_stages |= avoiding_stages
        raise Restart

    def _apply_changes(self, plan: Plan) -> Counts:
        unit, record, deltas = self.unit, self.record, self.changes.deltas
        record.method, record.reason = Method.INCREMENTAL, choice.describe_changes(deltas)
        started = time.monotonic()
        unit.touch([self.view.name])
        self.changes.define_relations()
        counts = self._write_changes(plan)
        costs = choice.after_incremental(self.state.costs, deltas, _milliseconds_since(started))
        self.state = replace(self.state, costs=costs)
        return counts

    def _write_changes(self, plan: Plan) -> Counts:
        unit, deltas, row_count = self.unit, self.changes.deltas, self.state.row_count
        return self._counts_after(
            apply_changes(unit.connection, plan, deltas, row_count=row_count, cautious=not unit.is_replayable)
        )

    def _counts_after(self, applied: Applied) -> Counts:
        state = self.state
        self.record.rows_added, self.record.rows_removed = applied.rows_added, applied.rows_removed
        return Counts(
            state.total + applied.total_change,
            state.row_count + applied.rows_added - applied.rows_removed,
            tuple(tally.failed + change for tally, change in zip(state.tallies, applied.failed_changes, strict=True)),
        )

    def _allow_recomputing(self, reason: str, *, is_excused: bool) -> None:
        metadata.confirm_claim(self.unit, self.view)
        self.record.method, self.record.reason = Method.FULL, reason
        is_excused |= self.record.request.verifies
        if self.view.definition.policy is Policy.INCREMENTAL_STRICT and self.state.is_materialized and not is_excused:
            raise SqlError(
                State.FEATURE_NOT_SUPPORTED,
                f"Materialized view '{self.view.name.name}' is INCREMENTAL STRICT, but needs a full refresh: {reason}",
                hint="REFRESH MATERIALIZED VIEW ... FULL allows it.",
            )

    def _recompute(
        self, reason: str, *, with_stages: bool = True, is_excused: bool = False, is_empty: bool = False
    ) -> None:
        self._allow_recomputing(reason, is_excused=is_excused)
        self._follow_shape()
        started, plan = time.monotonic(), self.bound.plan if with_stages and not self.record.avoids_stages else None
        self._drop_hidden_tables()
        counts = self._build(plan, is_empty=is_empty)
        self.record.rows_added, self.record.rows_removed = counts.kept, self.state.row_count
        milliseconds = _milliseconds_since(started)
        self.state = replace(
            self.changes.advance(self.state, is_reloaded=True),
            is_materialized=True,
            is_trusted=True,
            is_redefined=False,
            is_replaced=False,
            rebuild_reason=None if self.is_verified else UNVERIFIED,
            stages=tuple(stage.name for stage in plan.stages) if plan else (),
            stage_fingerprint=plan.fingerprint if plan else None,
            costs=choice.after_full(
                self.state.costs, self._source_rows(), milliseconds, stages=len(plan.stages) if plan else 0
            ),
        )
        self._check_and_count(counts)

    def _build(self, plan: Plan | None, *, is_empty: bool) -> Counts:
        """Replace the view's rows, and the plan's stages if one is given."""
        with ExitStack() as scratch:
            rows = None if is_empty else self._on_cluster(plan, scratch, Computation.rows)
            return self._replace_rows((rows or self._local_rows(plan)) + " LIMIT 0" * is_empty)

    def _local_rows(self, plan: Plan | None) -> str:
        return rows_sql(self.view, self.bound, self._query(plan), has_verdicts=bool(plan and plan.stages))

    def _replace_rows(self, query: str) -> Counts:
        return replace_table(self.unit, self.view, self.state, self.bound.checks, query)

    def _follow_shape(self) -> None:
        if not (self.bound.shape_follows_data and self.state.is_materialized):
            return
        before = self.bound.analysis
        self.bound = self._bind(None, fresh=True)
        if self.bound.analysis.scans != before.scans or self.state.rebuild_reason:
            self._look_at_sources()

    def _drop_hidden_tables(self) -> None:
        """Drop the stages, and any other hidden table that this run will not keep up to date."""
        for stage in self.state.stages:
            self.unit.write(f"DROP TABLE IF EXISTS {self.view.stage_prefix.sibling(stage).sql}")
        if self.state.is_materialized and not self.bound.checks.quarantines and self.state.rebuild_reason:
            self.unit.write(f"DROP TABLE IF EXISTS {self.view.quarantine.sql}")
        if self.state.partitions and self.bound.scheme is None:
            self.unit.write(f"DROP TABLE IF EXISTS {self.view.partition_directory.sql}")
            self.state = replace(self.state, partitions=None, is_complete=True)

    @property
    def _reads_placeholders(self) -> bool:
        return bool(self.bound.analysis.files) and self.bound.analysis.incremental_form is not None

    def _query(self, plan: Plan | None) -> str:
        """Return the query to build the view's table from, after building the plan's stages if it has any."""
        if self._reads_placeholders:
            self.changes.define_relations()
        if plan and plan.stages:
            # A stage holds rows that DuckDB's optimizer might never evaluate, so it can fail where the query would not.
            with self._falling_back("building hidden state", avoiding_stages=True):
                return build_stages(self.unit.connection, plan)
        if self.view.binding.is_rolling and self.bound.plannable:
            return self.bound.plannable
        if self._reads_placeholders and self.bound.analysis.incremental_form:
            return self.bound.analysis.incremental_form
        return self.binder.runnable_query(self.transactor, self.view, self.bound)

    def _on_cluster(self, plan: Plan | None, scratch: ExitStack, work: Callable[[Computation], T]) -> T | None:
        """Do the work on the cluster, whose files last until `scratch` closes. Return None if it is to be done here."""
        cluster, record = self.binder.remotes.cluster, self.record
        if cluster is None:
            return None
        try:
            distribution = Distribution(cluster, self.unit, self.view, self.bound, self.changes)
            computation = scratch.enter_context(distribution.started(plan, record))
            result = work(computation)
        except Unsupported as unsupported:
            record.reason += why_computed_here(self.view, unsupported)
            return None
        except SqlError as error:
            if not (plan and plan.stages and self.unit.is_replayable and error.state.startswith(_DATA_ERRORS)):
                raise
            self._start_again(f"building hidden state failed: {error.message}", avoiding_stages=True)
        finally:
            record.progress = ""
        record.reason += tasks_note(computation.tasks)
        return result

    def _source_rows(self) -> dict[str, int]:
        """Return the number of rows in each logged source and lake table, which AUTO weighs a change against."""
        tables = [source.name for source in self.view.binding.tables if source.logged is not None]
        if self.view.definition.policy is not Policy.AUTO:
            return {}
        known = {choice.source_label(name): count for name, count in self.changes.row_counts.items()}
        if not tables:
            return known
        if self.state.costs.source_rows and not (self.state.rebuild_reason or self.changes.unknown):
            return choice.rows_after(self.state.costs, self.changes.deltas) | known
        [counts] = self.unit.query("SELECT " + ", ".join(f"(SELECT count(*) FROM {table.sql})" for table in tables))
        return dict(zip(map(choice.source_label, tables), counts, strict=True)) | known

    def _failing_rows(self, expectation: Expectation) -> Iterator[str]:
        """Look in the table, which holds the new rows, and run the query again only if that cannot show one."""
        view, checks = self.view, self.bound.checks
        if not uses_window(expectation.expression):
            yield Checks((expectation,)).failing_row(expectation, view.name.sql)
        rows = rows_sql(view, self.bound, self.binder.runnable_query(self.transactor, view, self.bound))
        yield checks.failing_row(expectation, f"({rows})")

    def _check_and_count(self, counts: Counts) -> None:
        tallies = self.record.tallies = self.bound.checks.tallies(counts.total, counts.kept, counts.failed)
        if any(tally.failed and tally.action is Action.FAIL_UPDATE for tally in tallies):
            metadata.confirm_claim(self.unit, self.view)
        refuse_violations(self.unit, self.view, self.bound.checks, tallies, self._failing_rows)
        self.state = replace(
            self.changes.confirm(self.state), total=counts.total, row_count=counts.kept, tallies=tallies
        )


def _milliseconds_since(started: float) -> float:
    return (time.monotonic() - started) * 1000
