"""The results and notices that a statement gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from millpond_dialect.errors import State
from millpond_dialect.quoting import quote_name

Values = list[Any] | dict[str, Any] | None
"""The values of $1, $2, ..., as anything that DuckDB's Python client binds. They go by number if some are skipped."""


def by_number(values: Values) -> dict[str, Any]:
    """Return the values by the numbers of their parameters, as text."""
    return values if isinstance(values, dict) else {str(number): each for number, each in enumerate(values or (), 1)}


@dataclass(frozen=True)
class Substitute:
    """A faster query with the same rows as another, provided that `is_valid` returns True once it has started."""

    sql: str
    is_valid: Callable[[], bool]


class Permit(Protocol):
    """A user's permission to run a query, which DDL can outdate before the query has started."""

    def holds(self) -> bool: ...

    def renew(self) -> None:
        """Check the query again, and raise an error if it is no longer permitted."""


@dataclass(frozen=True)
class PendingQuery:
    """A query that writes nothing and has not run yet. Its reader runs it on the session's connection."""

    sql: str
    values: Values = None
    substitute: Substitute | None = field(default=None, kw_only=True)
    permit: Permit | None = field(default=None, kw_only=True)

    def relation(self, connection: DuckDBPyConnection) -> DuckDBPyRelation:
        return connection.sql(self.sql, params=self.values)


@dataclass(frozen=True)
class Result:
    """A statement's outcome. `rows` is a relation if it has already run, and `count` is how many rows it changed.

    `keys` is the Arrow table that a `BatchWrite` returned.
    """

    rows: PendingQuery | DuckDBPyRelation | None = None
    count: int | None = None
    keys: Any = None


def text_rows(names: Sequence[str], rows: Sequence[Sequence[str | None]]) -> Result:
    return typed_rows(dict.fromkeys(names, "VARCHAR"), rows)


def typed_rows(types: Mapping[str, str], rows: Sequence[Sequence[object]]) -> Result:
    """Return a result with these rows, whose columns have these names and types."""
    columns = ", ".join(f"unnest(${n}::{types[name]}[]) AS {quote_name(name)}" for n, name in enumerate(types, 1))
    return Result(PendingQuery(f"SELECT {columns}", [[row[index] for row in rows] for index in range(len(types))]))


@dataclass(frozen=True)
class Notice:
    message: str
    severity: Literal["NOTICE", "WARNING"] = "NOTICE"
    state: State = State.SUCCESSFUL_COMPLETION
    hint: str | None = None
    is_progress: bool = False
