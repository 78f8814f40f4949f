"""Parses SQL on a connection of its own. It caches the server's statements, which saves a tenth of a small run."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import duckdb

# A parsed statement takes about 20 bytes for each character.
_MOST_CHARACTERS = 1 << 21

T = TypeVar("T")


class _Parser:
    """A parser that caches the most recently used statements."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[str, duckdb.Statement] = OrderedDict()
        self._characters = 0

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        """Opened on first use, since it starts threads and importing a module should not."""
        return duckdb.connect(config={"threads": 1, "errors_as_json": True, "autoinstall_known_extensions": False})

    def parse(self, sql: str) -> duckdb.Statement:
        with self._lock:
            if (statement := self._kept.get(sql)) is None:
                [statement] = self._connection.extract_statements(sql)
                self._kept[sql] = statement
                self._characters += len(sql)
            self._kept.move_to_end(sql)
            while self._characters > _MOST_CHARACTERS:
                self._characters -= len(self._kept.popitem(last=False)[0])
            return statement

    def parse_only(self, sql: str) -> None:
        """Raise DuckDB's error if it cannot parse the text. A client's text may be long, so no lock is held for it."""
        with self._lock:
            cursor = self._connection.cursor()
        with cursor:
            cursor.extract_statements(sql)

    def evaluate(self, expression: str) -> Any:
        """Return the value of a constant expression that no setting affects. An error aborts no transaction."""
        with self._lock:
            return self._connection.execute(f"SELECT {expression} AS value").fetchall()[0][0]

    def with_connection(self, ask: Callable[[duckdb.DuckDBPyConnection], T]) -> T:
        """Answer a question about DuckDB itself, on a connection that has no database of a client's."""
        with self._lock:
            return ask(self._connection)


_parser = _Parser()
with_connection = _parser.with_connection
evaluate = _parser.evaluate
parse_only = _parser.parse_only


def run_again(
    connection: duckdb.DuckDBPyConnection, sql: str, values: Sequence[object] | Mapping[str, object]
) -> list[tuple[Any, ...]]:
    """Run one statement through the cache, and return its rows. Named `values` that it does not use are ignored."""
    statement = _parser.parse(sql)
    if isinstance(values, Mapping):
        return connection.execute(statement, {name: values[name] for name in statement.named_parameters}).fetchall()
    return connection.execute(statement, values).fetchall()
