"""Choosing the jobs that a worker runs next, and together. No threads and no I/O."""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from datetime import datetime

from millpond_dialect.pipeline.properties import Properties
from millpond_engine.model.catalog import Catalog, Structure
from millpond_engine.model.names import Name
from millpond_engine.model.records import Key, View
from millpond_engine.refresh.batch import steps_for
from millpond_engine.refresh.record import Step
from millpond_engine.schedule.agenda import Agenda
from millpond_engine.schedule.jobs import Job, Task

Jobs = Mapping[Key, Job]


@dataclass(frozen=True, eq=False)
class JobGroup:
    """The jobs that one worker has started, upstream first, and all the views that they refresh.

    If they are all quick, `quick_reads` has the tables that they read.
    """

    tasks: dict[Job, Task]
    views: Set[Key]
    quick_reads: Set[Name] = frozenset()

    def steps(self, structure: Structure) -> list[Step]:
        """Return the group's runs in order, less dropped views. A view that has a job here runs as that job asks."""
        tasks = self.tasks.values()
        steps = [*(step for task in tasks for step in task.steps), *(task.steps[-1] for task in tasks)]
        views = structure.views
        return steps_for(structure, {views[view.key]: request for view, request in steps if view.key in views})


def upstream_jobs(job: Job, jobs: Jobs) -> list[Job]:
    """Return the on-update jobs whose views this job's automatic runs refresh too."""
    return [each for view in job.upstream if (each := jobs.get(view.key)) and each.is_on_update]


def due_time(job: Job, jobs: Jobs) -> datetime | None:
    """Return when a job can run. An on-update job waits for those upstream that have work but may not run yet."""
    due = job.due
    if due is None or job.asked or not job.is_on_update:
        return due
    return max(_aligned_due(each, jobs) or due for each in _with_pending_upstream(job, jobs))


def _with_pending_upstream(job: Job, jobs: Jobs) -> list[Job]:
    return [job, *(each for each in upstream_jobs(job, jobs) if each.woken_at or each.failures)]


def _aligned_due(job: Job, jobs: Jobs) -> datetime | None:
    """Return when a job falls due, put off by less than its AT MOST EVERY if a dependent could then run with it.

    Otherwise two such jobs could rest in turn for ever, and a view that reads both would never run.
    """
    due, spacing = job.automatic_due, job.spacing
    if due is None or not spacing:
        return due
    dependents = (each for each in jobs.values() if job.view in each.upstream and each.is_on_update and each.due)
    times = (max(each.automatic_due or due for each in _with_pending_upstream(one, jobs)) for one in dependents)
    return max([due, *(time for time in times if time < due + spacing)])


def choose_group(
    agenda: Agenda[Job],
    jobs: Jobs,
    busy: Set[Key],
    quick_reads: Set[Name],
    catalog: Catalog,
    now: datetime,
    is_quick: Callable[[View], bool],
) -> JobGroup | None:
    """Start the job that has been due for longest and can run now, with the others that should run with it.

    A job that has to wait reserves its views, so that later ones cannot keep it waiting for ever. A quick job
    also waits while other quick jobs are reading its tables, the `quick_reads`, and then runs with them. Under a steady
    writer they would otherwise stay apart, and keep every core busy.
    """
    taken = set(busy)
    gathering = _Gathering(jobs, taken, catalog, now, is_quick)
    ready = (job for job in agenda.due_by(now) if _is_ready(job, agenda, jobs, catalog.structure, now))
    for job in ready:
        views = _views_of(job)
        if not taken.isdisjoint(views) or (not quick_reads.isdisjoint(job.reads) and gathering.is_all_quick(job)):
            taken |= views
            continue
        group = JobGroup({job: job.start_asked()}, views) if job.asked else gathering.start(job, ready)
        for each in group.tasks:
            agenda.put(each, None)
        return group
    return None


def _is_ready(job: Job, agenda: Agenda[Job], jobs: Jobs, structure: Structure, now: datetime) -> bool:
    return (due_time(job, jobs) or now) <= now and not _waits_for_upstream(job, agenda, jobs, structure)


def _views_of(job: Job) -> set[Key]:
    if job.asked:
        return {job.view.key, *(step.view.key for step in job.asked[0][1].steps)}
    return {view.key for view in (*job.upstream, job.view)}


def _waits_for_upstream(job: Job, agenda: Agenda[Job], jobs: Jobs, structure: Structure) -> bool:
    """Return whether a job upstream fell due no later, and is not one that this job runs with or after."""
    view, due = structure.views.get(job.view.key), agenda.time_of(job)
    if view is None or due is None:
        return False
    for each in filter(None, (jobs.get(each.key) for each in structure.graph.upstream(view))):
        is_in_step = (
            each.is_on_update and not (job.asked or each.asked) and (job.is_on_update or each.view in job.upstream)
        )
        earlier = each.running_for or due_time(each, jobs)
        if not is_in_step and earlier and earlier <= due:
            return True
    return False


@dataclass
class _Gathering:
    """Collects the automatic jobs that run together, from those that need none of the `taken` views."""

    jobs: Jobs
    taken: Set[Key]
    catalog: Catalog
    now: datetime
    is_quick: Callable[[View], bool]
    members: dict[Job, None] = field(default_factory=dict)

    def start(self, first: Job, also_ready: Iterable[Job]) -> JobGroup:
        """Start a job with its wave. If all of those are quick, add the quick jobs that are ready.

        Under a steady writer, add those that would be woken too. Otherwise the change shows sooner without them.
        """
        self._add(first, self._meets)
        if are_quick := all(map(self.is_all_quick, self.members)):
            is_steady = any(job.woken_at and job.woken_at <= job.last_end for job in self.members)
            for job in [
                *self.members,
                *(each for each in also_ready if self.is_all_quick(each) and self._is_free(each)),
            ]:
                self._add(job, self._would_wake if is_steady else self._meets_quickly)
        views = {view.key for job in self.members for view in (*job.upstream, job.view)}
        upstream_first = sorted(self.members, key=lambda job: len(job.upstream))
        reads = {name for job in self.members if are_quick for name in job.reads}
        return JobGroup({job: job.start_automatic(self.now) for job in upstream_first}, views, reads)

    def _add(self, job: Job, follows: Callable[[View, Job], bool]) -> None:
        """Add the job, the on-update jobs upstream of it, and those downstream that `follows` accepts."""
        structure, waiting = self.catalog.structure, [job, *upstream_jobs(job, self.jobs)]
        self.members |= dict.fromkeys(waiting)
        while waiting:
            view = structure.views.get(waiting.pop().view.key)
            downstream = (self.jobs.get(each.key) for each in structure.graph.downstream(view)) if view else ()
            for other in filter(None, downstream):
                if view and other not in self.members and follows(view, other) and self._may_run_early(other):
                    joining = [each for each in (other, *upstream_jobs(other, self.jobs)) if each not in self.members]
                    self.members |= dict.fromkeys(joining)
                    waiting += joining

    def _meets(self, view: View, job: Job) -> bool:
        return view in job.upstream

    def _meets_quickly(self, view: View, job: Job) -> bool:
        return self.is_all_quick(job) and self._meets(view, job)

    def _would_wake(self, view: View, job: Job) -> bool:
        return self.is_all_quick(job) and view.name in job.watched

    def is_all_quick(self, job: Job) -> bool:
        return not job.asked and all(map(self.is_quick, (*job.upstream, job.view)))

    def _is_free(self, job: Job) -> bool:
        return self.taken.isdisjoint(_views_of(job))

    def _may_run_early(self, job: Job) -> bool:
        """Return whether a change upstream would make the job run at once."""
        if not job.is_on_update or job.is_paused or job.asked or not self._is_free(job):
            return False
        for each in _with_pending_upstream(job, self.jobs):
            if each.resting_until > self.now or (
                each.woken_at and each.spacing and (_aligned_due(each, self.jobs) or self.now) > self.now
            ):
                return False
        has_exclusions = Properties.of(job.view.definition.properties).excluded_trigger_tables
        return job.woken_at is not None or (self.catalog.states[job.view.key].is_materialized and not has_exclusions)
