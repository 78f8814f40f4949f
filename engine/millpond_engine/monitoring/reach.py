"""Which names lead to the server's functions, directly or through plain views and macros."""

from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import fold
from millpond_dialect.statement import Statement
from millpond_dialect.tokens import tokenize
from millpond_engine.slices import SLICE_MACROS

FIRES = "pipeline_fires"
MONITORS = (
    *("pipeline_status", "pipeline_expectations", "pipeline_schedules", "pipeline_run_logs"),
    *("pipeline_expectation_logs", "pipeline_refreshes", "pipeline_views", "pipeline_lineage"),
    *("pipeline_partitions", "pipeline_quarantine", "pipeline_targets", FIRES),
)

_ROUTINES = """
SELECT view_name, sql FROM system.main.duckdb_views() WHERE NOT internal
UNION ALL
SELECT function_name, macro_definition FROM system.main.duckdb_functions()
WHERE NOT internal AND macro_definition NOTNULL
"""


class Reach:
    """The functions are made on a connection only when a statement needs them. A stale entry costs only that."""

    def __init__(self) -> None:
        self._functions = {name: frozenset([name]) for name in (*MONITORS, *SLICE_MACROS)}
        self._names = frozenset(self._functions)

    def of(self, words: frozenset[str]) -> frozenset[str]:
        if words.isdisjoint(self._names):
            return frozenset()
        return frozenset().union(*(self._functions[word] for word in words & self._names))

    def note(self, connection: DuckDBPyConnection, statement: Statement) -> None:
        """After a statement that defined or renamed a view or a macro."""
        if self.of(statement.words):
            self.learn(connection)

    def learn(self, connection: DuckDBPyConnection) -> None:
        routines = [
            (fold(name), frozenset(token.folded for token in tokenize(sql) if token.is_name))
            for name, sql in connection.execute(_ROUTINES).fetchall()
            if not name.startswith("__") and name not in (*MONITORS, *SLICE_MACROS)
        ]
        is_growing = True
        while is_growing:
            is_growing = False
            for name, words in routines:
                known = self._functions.get(name, frozenset())
                if reached := self.of(words) - known - {FIRES}:
                    self._functions[name] = known | reached
                    self._names = frozenset(self._functions)
                    is_growing = True
