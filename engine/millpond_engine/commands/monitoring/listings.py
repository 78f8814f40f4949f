"""The rows of the functions that describe the views as they are now."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import cache, partial

import duckdb

from millpond_dialect.errors import SqlError
from millpond_dialect.pipeline.render import describe_schedule
from millpond_engine.commands.naming import shown
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.model.names import Name
from millpond_engine.model.publish_options import publish_options
from millpond_engine.model.records import View
from millpond_engine.query.analysis.files.listing import list_files
from millpond_engine.query.analysis.inlining import macros
from millpond_engine.query.analysis.model import FileScan
from millpond_engine.refresh.batch import committing_view_by_view, refresh_in_order, steps_for
from millpond_engine.refresh.partitions.staleness import list_partitions
from millpond_engine.refresh.record import Request, Trigger
from millpond_engine.refresh.run import Refresher
from millpond_engine.refresh.survey import Survey
from millpond_engine.remote.remotes import Remotes
from millpond_engine.schedule.following import refreshed_with, schedule_of
from millpond_engine.schedule.scheduler import Scheduler
from millpond_engine.store.transactor import Transactor

Rows = Iterator[tuple[object, ...]]


def status(transactor: Transactor) -> Rows:
    catalog = transactor.catalog
    for view in transactor.views():
        declared = [name for name in view.depends_on if name in catalog.structure.view_at]
        names = declared or [parent.name for parent in catalog.structure.graph.parents(view)]
        dependencies = ",".join(shown(transactor, name) for name in names)
        is_materialized = catalog.states[view.key].is_materialized
        yield (
            shown(transactor, view.name),
            view.definition.query,
            dependencies,
            is_materialized,
            view.definition.comment,
        )


def expectations(transactor: Transactor) -> Rows:
    for view in transactor.views():
        for each in transactor.catalog.states[view.key].tallies:
            yield (
                shown(transactor, view.name),
                each.name,
                each.total,
                each.total - each.failed,
                each.failed,
                each.action,
            )


def schedules(transactor: Transactor) -> Rows:
    for view in transactor.views():
        if schedule := _schedule_text(transactor, view):
            yield shown(transactor, view.name), schedule, transactor.catalog.states[view.key].is_paused


def lineage(remotes: Remotes, transactor: Transactor) -> Rows:
    kind_outside = cache(partial(_kind_outside, remotes, transactor))
    kind_of = cache(partial(_present_kind, transactor))
    for view in transactor.views():
        binding, name = view.binding, shown(transactor, view.name)
        read = [
            *((table.name, "table") for table in binding.tables),
            *((each.name, each.kind) for each in binding.routines),
        ]
        kinds = [(source, kind_of(source, kind)) for source, kind in read]
        kinds += [(each, "materialized view") for each in view.depends_on if each not in dict(read)]
        yield from ((shown(transactor, source), kind, name) for source, kind in dict.fromkeys(kinds))
        outside = [(each, "lake" if each in binding.lakes else "file") for each in binding.files]
        outside += [(each, "opaque") for each in binding.opaque]
        yield from ((source, kind_outside(source, kind), name) for source, kind in outside)


def _kind_outside(remotes: Remotes, transactor: Transactor, source: str, kind: str) -> str:
    """Return "missing" for a pattern that matches no file, or another system's table that was last found to be gone."""
    is_missing = source in remotes.absences or source in remotes.lakes.absences
    if kind == "file":
        with suppress(duckdb.Error, SqlError):
            is_missing = not list_files(transactor.db.connection, FileScan("glob", (source,), ()))
    return "missing" if is_missing else kind


def _present_kind(transactor: Transactor, name: Name, bound_as: str) -> str:
    """Return what has a name now, which a view was bound to as a table, view, macro or type."""
    structure, connection = transactor.catalog.structure, transactor.db.connection
    if bound_as in ("macro", "type"):
        return bound_as if macros.exists(connection, bound_as.upper(), name) else "missing"
    if name in structure.view_at:
        return "materialized view"
    kind = relation_kind(connection, name)
    return "missing" if kind == "none" else "source" if structure.source_of(name) else kind


def views(refresher: Refresher, scheduler: Scheduler, transactor: Transactor) -> Rows:
    catalog, health = transactor.catalog, Survey(refresher.binder, transactor)
    stale_seconds = refresher.stale_times.seconds(catalog, health, catalog.structure.in_creation_order)
    drivers = scheduler.drivers()
    for view in catalog.structure.in_creation_order:
        driver, driven_at = drivers.get(view.key, (None, None))
        state, reason, full_reason = catalog.states[view.key], health.inactive_reason(view), view.binding.full_reason
        yield (
            *(*view.key, shown(transactor, view.name), reason is None, reason, health.is_stale(view)),
            *(full_reason is None, full_reason, state.refreshed_at, scheduler.next_refresh(view) or driven_at),
            *(
                state.row_count,
                refresher.running.count(view) > 0,
                view.definition.policy,
                _schedule_text(transactor, view),
                stale_seconds[view],
                refresher.running.progress(view),
                driver and shown(transactor, driver.name),
                str(publish_options(view).table) if view.is_in_lake else None,
            ),
        )


def partitions(refresher: Refresher, transactor: Transactor) -> Rows:
    for view in transactor.views():
        if transactor.catalog.states[view.key].partitions:
            yield from (
                (shown(transactor, view.name), *row)
                for row in list_partitions(refresher.sources, refresher.binder, transactor, view)
            )


def fire(refresher: Refresher, transactor: Transactor) -> Rows:
    """Run every schedule now, as its timer or a commit would."""
    catalog, settings = transactor.catalog, transactor.store.settings.pipeline
    scheduled = [view for view in transactor.views() if schedule_of(view, settings)]
    firing = [view for view in scheduled if not catalog.states[view.key].is_paused]
    due = {*firing, *(each for view in firing for each in refreshed_with(catalog, settings, view))}
    has_written = bool(transactor.transaction and transactor.transaction.has_written)
    with nullcontext(transactor) if has_written else committing_view_by_view(transactor, "pipeline_fires()") as runner:
        steps = steps_for(catalog.structure, dict.fromkeys(due, Request(Trigger.SCHEDULE)))
        verdicts = refresh_in_order(refresher, runner, steps, best_effort=not has_written)
    outcomes = {each.view: f"error: {each.error}" if each.error else each.status for each in verdicts}
    for view in scheduled:
        yield shown(transactor, view.name), outcomes[view] if view in firing else "paused"


def _schedule_text(transactor: Transactor, view: View) -> str | None:
    schedule = schedule_of(view, transactor.store.settings.pipeline)
    return describe_schedule(schedule) if schedule else None
