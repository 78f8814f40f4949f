"""Tracks which names use the server's functions, directly or through plain views, macros and query()."""

import re
from collections.abc import Collection
from itertools import pairwise

from duckdb import DuckDBPyConnection

from millpond_dialect.classifying.statement import Kind, Statement
from millpond_dialect.lexing.tokens import TokenKind, tokenize
from millpond_dialect.quoting import fold
from millpond_engine.model.lakes import LAKE_PREFIX
from millpond_engine.model.names import USER_FUNCTIONS
from millpond_engine.query.syntax.slices import SLICE_MACROS

FIRES = "pipeline_fires"
MONITORS = (
    *("pipeline_status", "pipeline_expectations", "pipeline_schedules", "pipeline_run_logs"),
    *("pipeline_expectation_logs", "pipeline_refreshes", "pipeline_views", "pipeline_lineage"),
    *("pipeline_partitions", "pipeline_quarantine", "pipeline_targets", "pipeline_sources", FIRES),
    "pipeline_source_files",
)
RUNS_TEXT = "query()"
"""This is a dependency of whatever calls query() or query_table(), and so may name any function in a string."""

TEXT_RUNNERS = frozenset({"query", "query_table"})
_WORD = re.compile(r"\w+")
_ROUTINES = """
SELECT view_name, sql, false FROM system.main.duckdb_views() WHERE NOT internal
UNION ALL
SELECT function_name, macro_definition, true FROM system.main.duckdb_functions()
WHERE NOT internal AND macro_definition NOTNULL
"""


class FunctionDependencies:
    """Tells which of the server's functions a statement needs defined. A stale entry only defines one needlessly.

    The view of a lake table counts as such a function.
    `routines` holds the name of every plain view and macro that there is, and of some that have gone.
    `macros` holds those that may be called.
    """

    def __init__(self) -> None:
        self._functions = {name: frozenset([name]) for name in (*MONITORS, *SLICE_MACROS)}
        self._names = frozenset(self._functions)
        self.routines: set[str] = set()
        self.macros: set[str] = set()

    def of(self, statement: Statement) -> frozenset[str]:
        """Return the server's functions that the statement may call."""
        may_call = LAKE_PREFIX in statement.text or not statement.calls.isdisjoint(TEXT_RUNNERS)
        if statement.words.isdisjoint(self._names) and not may_call:
            return frozenset()
        return self._of(statement.text, statement.words, statement.calls)

    def note(self, connection: DuckDBPyConnection, statement: Statement) -> None:
        """Update the dependencies after a statement that defined or renamed a view or a macro."""
        self.routines.update(fold(part) for write in statement.writes for part in write.name[-1:])
        self.macros.update(fold(part) for x in statement.writes if x.kind is Kind.MACRO for part in x.name[-1:])
        if self.of(statement):
            self.learn(connection)

    def learn(self, connection: DuckDBPyConnection) -> None:
        """Read every plain view and macro, and record the functions that each depends on."""
        found = connection.execute(_ROUTINES).fetchall()
        routines = [
            (fold(name), sql, *_words_and_calls(sql))
            for name, sql, _ in found
            if not name.startswith("__") and name not in (*MONITORS, *SLICE_MACROS, *USER_FUNCTIONS)
        ]
        self.routines.update(name for name, *_ in routines)
        self.macros.update(self.routines.intersection(fold(name) for name, _, is_macro in found if is_macro))
        is_growing = True
        while is_growing:
            is_growing = False
            for name, sql, words, calls in routines:
                known = self._functions.get(name, frozenset())
                if reached := self._of(sql, words, calls) - known - {FIRES}:
                    self._functions[name] = known | reached
                    self._names = frozenset(self._functions)
                    is_growing = True

    def _of(self, sql: str, words: Collection[str], calls: Collection[str]) -> frozenset[str]:
        reached = self._from(words)
        if RUNS_TEXT in reached or not TEXT_RUNNERS.isdisjoint(calls):
            return reached | self._from(_names_in_strings(sql)) | {RUNS_TEXT}
        return reached

    def _from(self, words: Collection[str]) -> frozenset[str]:
        lake_views = frozenset(word for word in words if word.startswith(LAKE_PREFIX))
        return lake_views.union(*(self._functions[word] for word in self._names.intersection(words)))


def _words_and_calls(sql: str) -> tuple[set[str], set[str]]:
    tokens = tokenize(sql)
    calls = {name.folded for name, bracket in pairwise(tokens) if name.is_name and bracket.key == "("}
    return {token.folded for token in tokens if token.is_name}, calls


def _names_in_strings(sql: str) -> set[str]:
    """Return the names in the SQL's string literals, each of which may be a name, SQL, or a piece of either."""
    strings = [token.text for token in tokenize(sql) if token.kind is TokenKind.STRING]
    text = fold(" ".join(strings))
    return {*_WORD.findall(text), *text.split('"'), *text.split("'")}
