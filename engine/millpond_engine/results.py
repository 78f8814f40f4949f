"""What running a statement gives back."""

from dataclasses import dataclass
from typing import Any, Literal

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from millpond_dialect.errors import State

Values = list[Any] | None
"""The values of $1, $2, ..., as anything that DuckDB's Python client binds."""


@dataclass(frozen=True)
class PendingQuery:
    """A query that writes nothing and has not run yet. Its reader runs it on the session's connection."""

    sql: str
    values: Values = None

    def relation(self, connection: DuckDBPyConnection) -> DuckDBPyRelation:
        return connection.sql(self.sql, params=self.values)


@dataclass(frozen=True)
class Result:
    """`rows` is a relation when the statement has already run. `count` is the number of rows that it changed."""

    rows: PendingQuery | DuckDBPyRelation | None = None
    count: int | None = None


@dataclass(frozen=True)
class Notice:
    message: str
    severity: Literal["NOTICE", "WARNING"] = "NOTICE"
    state: State = State.SUCCESSFUL_COMPLETION
    hint: str | None = None
