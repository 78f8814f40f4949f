"""A view's rows as the cluster computes them: for the server to load, or for the workers to write to a lake."""

from collections.abc import Callable
from functools import cached_property

from duckdb import DuckDBPyConnection

from millpond_engine.duck.resolution import describe
from millpond_engine.model.names import Column
from millpond_engine.model.records import View
from millpond_engine.planning.distributed import Cutter, Split, Stage
from millpond_engine.planning.distributed.parquet import stand_in
from millpond_engine.planning.incremental import Unsupported
from millpond_engine.planning.incremental.exact import quoted
from millpond_engine.planning.incremental.view_writer import ViewWriter
from millpond_engine.refresh.binding import Bound, rows_sql
from millpond_engine.remote.cluster.cluster import Runner
from millpond_engine.remote.lakes.commits import NewFile
from millpond_engine.remote.lakes.target import LakeSink
from millpond_engine.remote.lakes.writing import copy_options, stored_rows
from millpond_engine.remote.protocols import Receipt


class Computation:
    """The rows have the view's columns and its verdicts, and include those that expectations will leave out."""

    def __init__(
        self,
        connection: DuckDBPyConnection,
        view: View,
        bound: Bound,
        writer: ViewWriter,
        cutter: Cutter,
        runner: Runner,
    ) -> None:
        self._connection, self._view, self._bound = connection, view, bound
        self._writer, self._cutter, self._runner = writer, cutter, runner
        self._columns = (*quoted(bound.binding.columns), *(Column(name, "BOOLEAN") for name in bound.checks.verdicts))

    @property
    def tasks(self) -> int:
        return self._runner.tasks

    def rows(self) -> str:
        """Run every stage, fill the plan's hidden tables, and return a query for the rows that the server can run."""
        result = self._cutter.result()
        for operator, files in self._cutter.stages.items():
            operator.fill(self._connection, files.sql(files.parts))
        return self._as_the_views(result)

    def hold(self) -> None:
        self._split = self._cutter.exchange.read(self._cutter.exchange.write(self._split, self._columns))

    def gather(self, query: Callable[[str], str]) -> str:
        columns = tuple(quoted(describe(self._connection, query(stand_in(self._columns)))))
        files = self._cutter.exchange.write(self._split.map(query), columns)
        return files.sql(files.parts)

    def publish(self, sink: LakeSink, query: Callable[[str], str]) -> Receipt:
        commit, values = sink.begin_replacing(self._bound.binding.columns)
        split = self._split.map(lambda rows: stored_rows(commit.fields, f"SELECT {values} FROM {query(rows)}"))
        if commit.partition_columns:
            raise Unsupported("a partitioned lake table, which workers cannot write")
        folder = sink.table.storage.checked(commit.folder(()))
        parts = self._runner.deliver(Stage("", split.tasks, split.size), folder, copy_options(commit.fields))
        return sink.finish(commit, [NewFile(part.path, part.rows) for part in parts])

    @cached_property
    def _split(self) -> Split:
        return self._cutter.split(self._cutter.root).map(lambda rows: f"({self._as_the_views(rows)})")

    def _as_the_views(self, rows: str) -> str:
        return rows_sql(self._view, self._bound, self._writer.over(rows).query(), has_verdicts=True)
