"""INSERT, UPDATE, DELETE and MERGE as spans of tokens. The span of a clause that is absent is empty."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from millpond_dialect.lexing.span import Span
from millpond_dialect.names import Parts


class Target(NamedTuple):
    """The table that a statement changes. `span` covers its name and its alias."""

    name: Parts
    alias: str | None
    span: Span

    @property
    def qualifier(self) -> str:
        """The name that qualifies the table's columns in the rest of the statement."""
        return self.alias or self.name[-1]


class Assignment(NamedTuple):
    """One item of SET. `column` may be a list of columns in brackets."""

    column: Span
    value: Span


@dataclass(frozen=True)
class Conflict:
    """An ON CONFLICT clause. DO NOTHING has no assignments.

    `key` is empty if the clause names no columns, and None if it names a constraint, an expression or a partial index.
    """

    key: tuple[str, ...] | None
    assignments: tuple[Assignment, ...]
    condition: Span


class Match(Enum):
    """The rows to which a WHEN clause of MERGE applies. Each value holds the keywords that select them."""

    MATCHED = ("matched",)
    NOT_MATCHED_BY_SOURCE = ("not", "matched", "by", "source")
    NOT_MATCHED = ("not", "matched")


class When(NamedTuple):
    """One WHEN clause of MERGE. `condition` follows AND, and `action` follows THEN."""

    match: Match
    condition: Span
    action: Span


@dataclass(frozen=True)
class Dml:
    """The clauses that every kind of DML has. `ctes` and `returning` include their keywords."""

    ctes: Span
    target: Target
    returning: Span


@dataclass(frozen=True)
class Insert(Dml):
    """An INSERT, whose `source` is a query, a VALUES list or DEFAULT VALUES.

    `body` runs from the target to the end of the source, and `tail` is the rest: ON CONFLICT and RETURNING.
    `row` has the expressions of a source that is one row of VALUES, and is empty for any other source.
    """

    or_action: str | None  # "replace" or "ignore"
    by_name: bool
    columns: tuple[str, ...]
    overriding: str | None  # "system" or "user"
    source: Span
    body: Span
    row: tuple[Span, ...]
    conflict: Conflict | None
    tail: Span


@dataclass(frozen=True)
class Update(Dml):
    """An UPDATE. `sources` follows FROM, and `condition` follows WHERE."""

    assignments: tuple[Assignment, ...]
    sources: Span
    condition: Span


@dataclass(frozen=True)
class Delete(Dml):
    """A DELETE. `sources` follows USING, and `condition` follows WHERE."""

    sources: Span
    condition: Span


@dataclass(frozen=True)
class Merge(Dml):
    """A MERGE from one table, function or subquery, whose columns `source_alias` qualifies.

    `join` begins with its keyword, ON or USING.
    """

    source: Span
    source_alias: str
    join: Span
    clauses: tuple[When, ...]


def assigned_columns(assignments: Iterable[Assignment]) -> set[str]:
    """Return a set that has the folded name of every column that is assigned to."""
    return {token.folded for each in assignments for token in each.column.tokens}
