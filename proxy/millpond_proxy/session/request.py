"""Parses a message into requests, each classified as a utility statement, a catalog query or the engine's."""

from dataclasses import dataclass
from functools import lru_cache

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.dml.locking import LockingClause, split_locking
from millpond_dialect.dml.skipping import TableQuery, read_table_query
from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.split import split_statements
from millpond_dialect.pipeline.nodes import CallProcedure, NoCache
from millpond_dialect.postgres.ddl import respell_ddl
from millpond_dialect.postgres.spellings import respell
from millpond_engine.api import uses_additions
from millpond_proxy.pgcatalog import needs_catalog
from millpond_proxy.utility import Utility, parse_utility

_LONGEST_CACHED = 2048
_QUERIES = ("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE")


@dataclass(frozen=True, eq=False)
class Request:
    """One statement of a message.

    `text` is as typed, and starts at `offset` in the message. `statement` has PostgreSQL's spellings replaced.
    One that `uses_additions` may use a function or an operator that PostgreSQL has and DuckDB lacks.
    `locking` has its FOR UPDATE and like clauses, which `statement` lacks.
    """

    text: str
    offset: int
    statement: Statement
    utility: Utility | None
    reads_catalog: bool
    uses_additions: bool
    locking: tuple[LockingClause, ...] = ()

    @property
    def is_cached(self) -> bool:
        return len(self.text) <= _LONGEST_CACHED

    @property
    def is_query(self) -> bool:
        """Whether PostgreSQL would resolve this statement's names when it is prepared."""
        return self.statement.command in _QUERIES

    @property
    def skipping_query(self) -> TableQuery | None:
        """The clauses of a query of one table with SKIP LOCKED, if running it several times would do no harm."""
        if len(self.locking) != 1 or not self.locking[0].skips_locked:
            return None
        may_have_effects = self.reads_catalog or not self.statement.calls.isdisjoint(("nextval", "setval"))
        return None if may_have_effects else read_table_query(split_locking(self.text)[0])

    @property
    def may_write_rows(self) -> bool:
        return (self.is_query and bool(self.statement.writes)) or self.statement.command == "EXECUTE"

    @property
    def takes_parameters(self) -> bool:
        pipeline = self.statement.pipeline
        return isinstance(pipeline, NoCache | CallProcedure) if pipeline else self.utility is None


def parse_requests(message: str) -> tuple[Request, ...]:
    return _parse_cached(message) if len(message) <= _LONGEST_CACHED else _parse(message)


def parse_request(text: str, offset: int = 0) -> Request:
    try:
        statement, locking = _without_locking(respell_ddl(classify(text)))
        utility = None if statement.pipeline else parse_utility(statement)
        reads_catalog = not statement.pipeline and needs_catalog(statement)
        if not reads_catalog:
            statement = respell(statement)
    except SqlError as error:
        error.position = error.position and error.position + offset
        raise
    return Request(text, offset, statement, utility, reads_catalog, uses_additions(statement), locking)


def _without_locking(statement: Statement) -> tuple[Statement, tuple[LockingClause, ...]]:
    words = statement.words
    if "for" not in words or words.isdisjoint(("update", "share")) or statement.command not in _QUERIES:
        return statement, ()
    text, locking = split_locking(statement.text)
    return classify(text), locking


def _parse(message: str) -> tuple[Request, ...]:
    requests, end = [], 0
    for text in split_statements(message):
        start = message.index(text, end)
        requests.append(parse_request(text, start))
        end = start + len(text)
    return tuple(requests)


_parse_cached = lru_cache(4096)(_parse)

EMPTY = parse_request("")
