"""Deciding whether a view is recomputed on the cluster, and having the cluster do it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.properties import Compute, Properties
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.model.names import Name
from millpond_engine.model.records import View
from millpond_engine.planning.distributed import Cutter, Input, Part, Stage
from millpond_engine.planning.incremental import Plan, Unsupported, ViewTable, compile_query
from millpond_engine.planning.incremental.view_writer import ViewWriter
from millpond_engine.query.analysis.clock import NOW_VARIABLE
from millpond_engine.query.syntax.slices import SLICE_MACROS
from millpond_engine.refresh.binding import Bound
from millpond_engine.refresh.computation import Computation
from millpond_engine.refresh.record import Record
from millpond_engine.remote.cluster.cluster import Cluster
from millpond_engine.sources.changes import Changes
from millpond_engine.store.transactions.unit import Unit

# EXPLAIN runs nothing, so it takes each stage to write this share of what it reads.
_ASSUMED_SHARE = 0.1

TASKS_IN_REASON = r"coalesce(TRY_CAST(regexp_extract(reason, '; tasks on the cluster: (\d+)$', 1) AS BIGINT), 0)"
"""SQL for the number of tasks of a row of the run log, which has no column for it."""


def check_compute(cluster: Cluster | None, view: View) -> None:
    """Refuse to define a view that asks for a cluster when none is configured."""
    if cluster is None and Properties.of(view.definition.properties).compute is Compute.CLUSTER:
        raise SqlError(
            State.OBJECT_NOT_IN_PREREQUISITE_STATE,
            'property "compute" is "cluster", but the server has no cluster',
            hint="Add [cluster] to the configuration file.",
        )


def tasks_note(tasks: int) -> str:
    """Return the end of the reason of a run on the cluster, from which TASKS_IN_REASON reads the number back."""
    return f"; tasks on the cluster: {tasks}"


def why_computed_here(view: View, obstacle: Unsupported) -> str:
    """Return the end of a run's reason that says why it was not on the cluster, if the view asks to be."""
    is_asked = Properties.of(view.definition.properties).compute is Compute.CLUSTER
    return f"; computed here because of {obstacle.reason}" if is_asked else ""


class Distribution:
    """One recomputation of a view on the cluster. Making one raises Unsupported if it is to run here instead."""

    def __init__(self, cluster: Cluster, unit: Unit, view: View, bound: Bound, changes: Changes) -> None:
        self._cluster, self._unit, self._view, self._bound = cluster, unit, view, bound
        compute = Properties.of(view.definition.properties).compute
        if compute is Compute.LOCAL:
            raise Unsupported('"compute" = "local"')
        self._inputs = changes.inputs()
        if reason := (compute is Compute.AUTO and self._why_not_worth_it(self._inputs)) or _obstacle(view, bound):
            raise Unsupported(reason)
        changes.define_relations()
        self._table = ViewTable(view.name, bound.binding.columns, bound.checks.expectations, view.stage_prefix)

    @contextmanager
    def started(self, plan: Plan | None, record: Record) -> Iterator[Computation]:
        """Give the computation of the view's rows, and of the plan's stages if one is given."""
        db, writer = self._unit.db, self._writer(plan)

        def report(progress: str) -> None:
            record.progress = progress
            db.require_not_cancelled()

        limits = self._cluster.limits(report)
        with self._cluster.job(db.connection, self._setup(), report) as runner:
            cutter = Cutter(db.connection, writer.root, self._inputs, limits, runner, db.require_not_cancelled)
            yield Computation(db.connection, self._view, self._bound, writer, cutter, runner)

    def describe(self, plan: Plan | None) -> list[str]:
        """Return a line for each stage that a run would have now, if no stage wrote much more or less than is usual."""
        stages: list[Stage] = []
        db, writer = self._unit.db, self._writer(plan)
        limits = self._cluster.limits(lambda _: db.require_not_cancelled())
        Cutter(db.connection, writer.root, self._inputs, limits, _pretending(stages), db.require_not_cancelled).result()
        return [f"Stage {number}, {_where(each)}: {each.description}" for number, each in enumerate(stages, 1)]

    def _writer(self, plan: Plan | None) -> ViewWriter:
        return plan.writer if plan else compile_query(self._unit.connection, self._bound.plannable or "", self._table)

    def _why_not_worth_it(self, inputs: Mapping[Name, Input]) -> str | None:
        sizes = [size for each in inputs.values() for _, size in each.files]
        if sum(sizes) < (threshold := self._cluster.settings.large_input):
            return f"inputs with less than {threshold.human_readable(decimal=True)} of files"
        return "one file that is most of its input" if max(sizes, default=0) > sum(sizes) * 0.9 else None

    def _setup(self) -> list[str]:
        """Return the statements that give a worker's connection what the view's query was written for."""
        context = self._view.context
        settings = {"timezone": context.time_zone, **dict(context.settings)}
        now = f"SET VARIABLE {NOW_VARIABLE} = CAST({quote_text(self._unit.now.isoformat())} AS TIMESTAMPTZ)"
        return [
            *([now] if self._bound.binding.is_rolling else []),
            *(f"SET SESSION {quote_name(name)} = {quote_text(value)}" for name, value in settings.items()),
            *(macro for name, macro in SLICE_MACROS.items() if name in self._bound.names),
        ]


def _obstacle(view: View, bound: Bound) -> str | None:
    binding, analysis = bound.binding, bound.analysis
    if binding.volatile:
        return f"{binding.volatile[0]}, which could differ between tasks"
    if binding.opaque:
        return f"{binding.opaque[0]}, which workers cannot read"
    if not bound.are_checks_self_contained and (view.is_in_lake or bound.checks.verdicts):
        return "an expectation with a macro or a table, which workers lack"
    if bound.plannable is None:
        return analysis.unexpandable or "files that cannot be read one at a time"
    types = (each.name.name for each in binding.routines if each.kind == "type")
    return next((f"the type {name}, which workers lack" for name in types), None)


def _where(stage: Stage) -> str:
    return "here" if stage.is_local else f"{len(stage.tasks)} task{'s' * (len(stage.tasks) != 1)}"


def _pretending(stages: list[Stage]) -> Callable[[Stage], Sequence[Part]]:
    """Return a stand-in for the cluster that collects the stages, and makes up their files."""

    def run(stage: Stage) -> list[Part]:
        stages.append(stage)
        count = max(stage.buckets, len(stage.tasks))
        part = Part("unwritten", int(stage.size * (1 if stage.is_local else _ASSUMED_SHARE) / count), 1)
        return [replace(part, bucket=str(number) if stage.buckets else "") for number in range(count)]

    return run
