"""The workers that run timed, on-update and ASYNC refreshes."""

from __future__ import annotations

import logging
import threading
from collections import defaultdict
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import TYPE_CHECKING

from millpond_dialect.errors import State
from millpond_engine.catalog.model import Key, View
from millpond_engine.catalog.snapshot import Catalog, Edits, Structure
from millpond_engine.commits import Footprint
from millpond_engine.errors import translate
from millpond_engine.names import Name
from millpond_engine.refresh.batch import obstacle
from millpond_engine.refresh.record import Method
from millpond_engine.refresh.run import refresh
from millpond_engine.schedule.jobs import LONG_AGO, Job, Task, driven_views, schedule_of, watched_tables

if TYPE_CHECKING:
    from millpond_engine.engine import Engine
    from millpond_engine.session import Session

logger = logging.getLogger("millpond")

_AFTER_LOSING = timedelta(milliseconds=200)
# The wall clock can jump, and a machine can sleep.
_LONGEST_WAIT_SECONDS = 5.0


class _Outcome(Enum):
    IDLE = auto()
    WORKED = auto()
    FAILED = auto()
    LOST = auto()
    CANCELLED = auto()


class Scheduler:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._settings = engine.settings.pipeline
        self._jobs: dict[Key, Job] = {}
        self._watchers: dict[Name, list[Job]] = {}
        self._planned: Structure | None = None
        self._changed = threading.Condition()
        self._is_stopping = False
        self._workers: list[tuple[threading.Thread, Session]] = []

    def start(self) -> None:
        for _ in range(self._settings.workers):
            session = self._engine.worker("refresh worker")
            thread = threading.Thread(target=self._work, args=(session,), name="refresh worker", daemon=True)
            self._workers.append((thread, session))
            thread.start()

    def stop(self) -> None:
        self._is_stopping = True
        self.wake()
        for thread, session in self._workers:
            while thread.is_alive():
                session.cancel()
                thread.join(0.05)
            session.close()

    def wake(self) -> None:
        """Look at the clock again."""
        with self._changed:
            self._changed.notify_all()

    def notice_commit(self, footprint: Footprint, edits: Edits) -> None:
        if not (self._watchers or edits.are_structural):
            return
        with self._changed:
            if edits.are_structural and self._concerns_jobs(edits):
                self._plan()
                self._changed.notify_all()
            now, woken = self._engine.clock.now(), self._woken_by(footprint)
            for job in woken:
                job.woken_at = job.woken_at or now
            self._changed.notify(len(woken))

    def ask(self, view: View, task: Task) -> None:
        """Queue a typed ASYNC refresh. One that is already waiting covers an equal one."""
        with self._changed:
            job = self._jobs.setdefault(view.key, Job(view))
            if all(task != waiting for _, waiting in job.asked):
                job.asked.append((self._engine.clock.now(), task))
            self._changed.notify()

    def withdraw(self, view: View) -> bool:
        with self._changed:
            job = self._jobs.get(view.key)
            asked, was_waiting = (job.asked, bool(job.asked)) if job else ([], False)
            asked.clear()
            return was_waiting

    def next_refresh(self, view: View) -> datetime | None:
        with self._changed:
            return self._jobs[view.key].due if view.key in self._jobs else None

    def catch_up(self) -> list[View]:
        """The views whose runs a commit or ASYNC has called for, and that have not ended. AT MOST EVERY is waived."""
        with self._changed:
            owed = [job for job in self._jobs.values() if job.is_running or job.asked or (job.woken_at and job.due)]
            for job in owed:
                job.last_start = LONG_AGO
            self._changed.notify(len(owed))
            return [job.view for job in owed]

    def is_idle(self) -> bool:
        """Whether nothing is running or due."""
        with self._changed:
            now = self._engine.clock.now()
            return not any(job.is_running or (job.due and job.due <= now) for job in self._jobs.values())

    def _concerns_jobs(self, edits: Edits) -> bool:
        scheduled = (view and schedule_of(view, self._settings) for view in edits.views.values())
        return bool(edits.views) and (bool(self._jobs) or any(scheduled))

    def _woken_by(self, footprint: Footprint) -> set[Job]:
        tables = footprint.tables
        if footprint.whole_databases:
            tables = tables | {table for table in self._watchers if table.key[0] in footprint.whole_databases}
        if footprint.redefined and not self._engine.repairs_automatically:
            tables = {table for table in tables if table.key[2] not in footprint.redefined}
        elif footprint.redefined:
            tables = tables | {name for name in self._watchers if name.key[2] in footprint.redefined}
        woken = {job for table in tables for job in self._watchers.get(table, ())}
        # Loading a database is no reason to build a DEFERRED view.
        states = self._engine.catalog.states
        return {job for job in woken if footprint.tables or getattr(states.get(job.view.key), "is_materialized", False)}

    def _plan(self) -> None:
        catalog = self._engine.catalog
        if catalog.structure is self._planned:
            return
        self._planned = catalog.structure
        watchers = defaultdict(list)
        jobs = {}
        for key, view in catalog.structure.views.items():
            job = self._jobs.get(key)
            if job or schedule_of(view, self._settings):
                job = jobs[key] = job or Job(view)
                self._update(job, view, catalog)
                for name in job.watched:
                    watchers[name].append(job)
        self._jobs, self._watchers = jobs, dict(watchers)

    def _update(self, job: Job, view: View, catalog: Catalog) -> None:
        state, now = catalog.states[view.key], self._engine.clock.now()
        is_refreshable = not state.is_disabled and not catalog.structure.database_of(view.name).is_read_only
        schedule = schedule_of(view, self._settings) if is_refreshable else None
        driven = driven_views(catalog.structure, view, self._settings) if schedule else []
        if (view, schedule, driven) == (job.view, job.schedule, job.driven):
            return
        is_starting = schedule != job.schedule or (job.is_paused and not state.is_paused)
        job.view, job.schedule, job.driven, job.is_paused = view, schedule, driven, state.is_paused
        job.watched = set()
        if is_starting:
            job.timer, job.failures = None, 0
        if job.is_on_update:
            job.watched = watched_tables([*driven, view])
            job.watched.update(each.name for watched in (*driven, view) for each in watched.binding.routines)
            is_repaired = state.rebuild_reason is not None and not state.is_redefined
            if (is_starting or is_repaired) and state.is_materialized:
                job.woken_at = now
        job.set_timers(now, state.fired_at or view.created_at, self._settings)

    def _work(self, session: Session) -> None:
        while turn := self._take_turn():
            job, task, started = turn
            outcome = self._run(session, task)
            with self._changed:
                self._finish(job, task, started, outcome)
                self._changed.notify(len(self._workers) if len(self._jobs) > 1 else 0)

    def _take_turn(self) -> tuple[Job, Task, datetime] | None:
        with self._changed:
            while not self._is_stopping:
                if self._planned is None:
                    self._plan()
                now = self._engine.clock.now()
                times = {job: due for job in self._jobs.values() if not job.is_running and (due := job.due)}
                for job in sorted((job for job, due in times.items() if due <= now), key=times.__getitem__):
                    if not self._waits_for_upstream(job, times):
                        return job, job.start(now), now
                waits = [(due - now).total_seconds() for due in times.values() if due > now]
                self._changed.wait(min([*waits, _LONGEST_WAIT_SECONDS]))
        return None

    def _waits_for_upstream(self, job: Job, times: dict[Job, datetime]) -> bool:
        """So that a view fed along two paths runs once, over inputs that agree."""
        structure = self._engine.catalog.structure
        view = structure.views.get(job.view.key)
        upstream = [self._jobs.get(each.key) for each in structure.graph.upstream(view)] if view else []
        return any(each and (each.is_running or (each in times and times[each] <= times[job])) for each in upstream)

    def _run(self, session: Session, task: Task) -> _Outcome:
        session.is_cancelled, outcome = False, _Outcome.IDLE
        try:
            for view, request in task.steps:
                if obstacle(session, view) is None:
                    with session.activity.doing(f"REFRESH MATERIALIZED VIEW {view.name}"):
                        record = refresh(session, view, request)
                    outcome = _Outcome.WORKED if record and record.method is not Method.NONE else outcome
        except Exception as error:
            state = translate(error).state
            if state is State.INTERNAL_ERROR:
                logger.exception("refreshing %r failed", str(task.steps[-1][0].name))
            by_state = {State.SERIALIZATION_FAILURE: _Outcome.LOST, State.QUERY_CANCELED: _Outcome.CANCELLED}
            return by_state.get(state, _Outcome.FAILED)
        return outcome

    def _finish(self, job: Job, task: Task, started: datetime, outcome: _Outcome) -> None:
        now = self._engine.clock.now()
        job.is_running = False
        if outcome is _Outcome.LOST:
            job.try_again(task, now + _AFTER_LOSING)
        elif task.is_automatic:
            job.failures = job.failures + 1 if outcome is _Outcome.FAILED else 0
            job.last_end = now
            job.last_start = job.last_start if outcome is _Outcome.IDLE else started
        job.set_timers(now, now, self._settings)
