"""One refresh: claim the view, ask its sources, choose the method, apply it, and record what happened."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import duckdb

from millpond_dialect.errors import SqlError, State
from millpond_engine.catalog import store
from millpond_engine.catalog.model import View
from millpond_engine.catalog.snapshot import Edits
from millpond_engine.errors import translate
from millpond_engine.partitions.attempt import PartitionedAttempt
from millpond_engine.partitions.limits import has_partitions_due
from millpond_engine.refresh import history
from millpond_engine.refresh.attempt import Attempt
from millpond_engine.refresh.health import own_problem
from millpond_engine.refresh.record import Method, Record, Request
from millpond_engine.refresh.sources import is_untouched
from millpond_engine.refresh.violations import warn_of_violations
from millpond_engine.transactions.unit import Unit, conflict

if TYPE_CHECKING:
    from millpond_engine.sessions.session import Session

NOTHING_CHANGED = "no source changed"

# A timer that fires more often than this may fire once more than it should after a restart.
_REMEMBER_FIRING_AFTER = timedelta(minutes=1)


def not_found(name: str) -> SqlError:
    return SqlError(State.UNDEFINED_TABLE, f"Materialized view '{name}' not found")


def refresh(session: Session, view: View, request: Request) -> Record | None:
    """Refresh the view as it is defined when the run begins."""
    if request.is_automatic and is_idle(session, view, request):
        return None
    return run(session, partial(_current, view), request)


def is_idle(session: Session, view: View, request: Request) -> bool:
    """Whether a run would have nothing to do, as far as can be told without reading anything."""
    catalog = session.catalog
    state = catalog.states.get(view.key)
    if state is None or catalog.structure.views[view.key] is not view or request.full or state.rebuild_reason:
        return False
    if has_partitions_due(view, state, session.engine.clock.now()):
        return False
    if (view.binding.volatile or view.binding.opaque) and not request.only_if_changed:
        return False
    if request.is_timed and session.engine.clock.now() - (state.fired_at or view.created_at) > _REMEMBER_FIRING_AFTER:
        return False
    return is_untouched(session, view, state) and own_problem(session, view, state) is None


def run(session: Session, prepare: Callable[[Unit], View | None], request: Request) -> Record | None:
    """`prepare` gives the view, if there is to be a run. What it writes commits or fails with the run."""
    done = _run_batch(session, prepare, request)
    while done and done.has_more:
        session.require_not_cancelled()
        request = replace(request, full=False, continues=request.continues or done.run_id)
        done = _run_batch(session, partial(_current, done.view), request)
    if done and done.method is not Method.NONE:
        warn_of_violations(session, done)
    return done


def _current(view: View, unit: Unit) -> View:
    if view.key not in unit.structure.views:
        raise not_found(view.name.name)
    return unit.structure.views[view.key]


def _run_batch(session: Session, prepare: Callable[[Unit], View | None], request: Request) -> Record | None:
    running = session.engine.running
    record: Record | None = None

    def work(unit: Unit) -> Record | None:
        nonlocal record
        if (view := prepare(unit)) is None:
            return None
        if record is None:
            record = running.new_record(view, request)
            running.watch(record, session)
        record.view, record.reason, record.rows_added, record.rows_removed, record.has_more = view, "", 0, 0, False
        _perform(unit, record)
        return record

    try:
        done = session.atomically(work)
    except Exception as error:
        if record:
            running.release(record)
            if record.is_pushed_aside:
                raise conflict("the view is being dropped") from error
            _log_failure(session, record, translate(error))
        raise
    if record:
        running.release(record)
    return done


def log_idle_runs(session: Session, views: list[View], request: Request) -> None:
    """Many views of one database that `is_idle` has passed, in one commit."""
    records = [session.engine.running.new_record(view, request) for view in views]
    for record in records:
        state = session.catalog.states.get(record.view.key)
        record.method, record.reason = Method.NONE, NOTHING_CHANGED
        if state:
            record.row_count, record.tallies = state.row_count, state.tallies

    def work(unit: Unit) -> None:
        store.require_writable(unit, views[0].name)
        _log(unit, records)

    session.atomically(work)


def _perform(unit: Unit, record: Record) -> None:
    request, now = record.request, unit.engine.clock.now()
    is_alone = unit.session.transaction is None and unit.engine.running.count(record.view) == 1
    claimed = store.claim(unit, record.view, lazily=is_alone and not record.view.definition.partition_by)
    attempt = PartitionedAttempt if record.view.definition.partition_by else Attempt
    state = attempt(unit, record, claimed).perform()
    record.row_count, record.tallies = state.row_count, state.tallies
    is_idle_run = record.method is Method.NONE
    is_unchanged = is_idle_run and not record.reason and state.partitions == claimed.partitions
    if is_idle_run:
        record.reason = record.reason or NOTHING_CHANGED
    state = replace(state, refreshed_at=now, fired_at=now if request.is_timed else state.fired_at)
    unit.session.require_not_cancelled()
    if is_unchanged and request.is_automatic and not request.is_timed:
        # Nothing that a restart needs has changed, apart from the revision that the claim wrote.
        unit.edit(Edits(states={record.view.key: replace(state, positions=claimed.positions, read=claimed.read)}))
    else:
        store.save_state(unit, record.view, state)
    if not (is_idle_run and request.is_automatic):
        _log(unit, [record])


def _log(unit: Unit, records: list[Record]) -> None:
    history.log_runs(unit, records)
    unit.afterwards.append(lambda: unit.engine.running.report(records))


def _log_failure(session: Session, record: Record, error: SqlError) -> None:
    """In a transaction of its own, since the run's is lost. A run that only lost a race has not failed."""
    session.abandon_unit()
    if error.state in (State.SERIALIZATION_FAILURE, State.READ_ONLY_SQL_TRANSACTION, State.ACTIVE_SQL_TRANSACTION):
        return
    record.error = error.message

    def work(unit: Unit) -> None:
        store.ensure_metadata(unit, record.view.name)
        history.log_runs(unit, [record])

    session.engine.running.report([record])
    was_cancelled, session.is_cancelled = session.is_cancelled, False
    # The run's own error matters more than one from logging it.
    with suppress(duckdb.Error, SqlError), session.outside_transaction():
        session.atomically(work)
    session.is_cancelled = was_cancelled
