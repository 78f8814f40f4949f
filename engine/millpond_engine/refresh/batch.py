"""Refreshing several views in dependency order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from millpond_dialect.errors import SqlError, State
from millpond_engine.catalog.model import View
from millpond_engine.errors import translate
from millpond_engine.refresh.binding import Bound
from millpond_engine.refresh.health import DISABLED, activate_unasked, own_problem
from millpond_engine.refresh.record import Request
from millpond_engine.refresh.run import is_idle, log_idle_runs, refresh

if TYPE_CHECKING:
    from millpond_engine.sessions.session import Session


@dataclass(frozen=True)
class Verdict:
    view: View
    status: Literal["refreshed", "failed", "skipped"]
    error: str | None = None


def refresh_in_order(session: Session, views: Sequence[View], request: Request, *, best_effort: bool) -> list[Verdict]:
    """Views that cannot be refreshed at all are skipped. Best effort also skips what is downstream of a failure."""
    require_one_database(session, views)
    graph = session.catalog.structure.graph
    verdicts: list[Verdict] = []
    blocked: dict[View, str] = {}
    idle: dict[str, list[View]] = {}
    try:
        for number, view in enumerate(views, 1):
            session.require_not_cancelled()
            cause = (
                next((blocked[parent] for parent in graph.parents(view) if parent in blocked), None)
                if blocked
                else None
            )
            if cause:
                blocked[view] = cause
            if reason := cause or obstacle(session, view):
                verdicts.append(Verdict(view, "skipped", reason))
            elif is_idle(session, view, request):
                idle.setdefault(view.key[0], []).append(view)
                verdicts.append(Verdict(view, "refreshed"))
            else:
                verdicts.append(_refresh(session, view, replace(request, step=(number, len(views))), best_effort))
                if verdicts[-1].status == "failed":
                    blocked[view] = f"materialized view {view.name.name} failed"
    finally:
        if len(verdicts) == len(views) or session.transaction is None:
            for unchanged in idle.values():
                log_idle_runs(session, unchanged, request)
    return verdicts


def repair_first(session: Session, views: Sequence[View]) -> bool:
    """Repair can change what a view reads, and so the order. True if any was repaired; the rest fail in their turn."""
    repairable = [view for view in views if obstacle(session, view) is None and _would_read_other_tables(session, view)]
    require_one_database(session, repairable)
    before = session.catalog.structure
    for view in repairable:
        try:
            session.atomically(partial(activate_unasked, key=view.key))
        except SqlError:
            if session.transaction:
                raise
    return bool(repairable) and session.catalog.structure is not before


def _would_read_other_tables(session: Session, view: View) -> bool:
    if not view.binding.routines or view.binding.files:
        return False
    own_problem(session, view, session.catalog.states[view.key])
    bound = session.engine.bindings.known(session, view)
    return isinstance(bound, Bound) and [e.name for e in bound.binding.tables] != [e.name for e in view.binding.tables]


def obstacle(session: Session, view: View) -> str | None:
    """Why the view is to be left alone when it is not asked for by name."""
    state = session.catalog.states.get(view.key)
    if state is None:
        return "it was dropped"
    if state.is_disabled:
        return DISABLED
    return "its database is read-only" if session.catalog.structure.database_of(view.name).is_read_only else None


@contextmanager
def committing_view_by_view(session: Session, what: str) -> Iterator[Session]:
    """Step outside the client's transaction, where one failure would undo every other view."""
    if session.transaction and session.transaction.has_written:
        raise SqlError(
            State.ACTIVE_SQL_TRANSACTION,
            f"{what} commits view by view, so it cannot run in a transaction that has written",
            hint="Commit first.",
        )
    if session.unit is None:
        with session.outside_transaction():
            yield session
        return
    with session.engine.connect(user=session.user, notify=session.notify) as helper:
        yield helper


def _refresh(session: Session, view: View, request: Request, best_effort: bool) -> Verdict:
    try:
        refresh(session, view, request)
    except Exception as error:
        failure = translate(error)
        if best_effort and not session.is_cancelled and failure.state is not State.CRASH_SHUTDOWN:
            return Verdict(view, "failed", failure.message)
        failure.context = f"refreshing materialized view {view.name.name}"
        raise failure from error
    return Verdict(view, "refreshed")


def require_one_database(session: Session, views: Sequence[View]) -> None:
    if session.transaction is None:
        return
    databases = {view.key[0] for view in views if obstacle(session, view) is None}
    if session.unit and session.unit.database:
        databases.add(session.unit.database)
    if len(databases) > 1:
        raise SqlError(
            State.ACTIVE_SQL_TRANSACTION,
            f"This would write to databases {', '.join(sorted(databases))} in one transaction",
            hint="DuckDB lets a transaction write one database. Run it outside a transaction.",
        )
