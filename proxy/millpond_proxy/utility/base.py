"""What every utility statement has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.tokens import TokenKind
from millpond_dialect.quoting import fold
from millpond_engine.codecs.rows import Column
from millpond_proxy.session.outcome import Outcome
from millpond_proxy.session.portals import Portal, Prepared

if TYPE_CHECKING:
    from millpond_proxy.session.client import Client


class Utility:
    """Parsed once and shared by all clients, so it holds no state.

    `query` is a statement within it that takes parameters. Only one that `ends_transaction` may run in a failed one.
    """

    query: str | None = None
    ends_transaction = False
    takes_over_wire = False

    def columns(self, client: "Client", prepared: Prepared) -> list[Column] | None:
        return None

    def run(self, client: "Client", portal: Portal) -> Outcome:
        raise NotImplementedError


@dataclass
class Action(Utility):
    """One that answers with its tag alone."""

    tag: str
    action: Callable[["Client"], object]
    ends_transaction: bool = False

    def run(self, client: "Client", portal: Portal) -> Outcome:
        client.portals.free_connection()
        self.action(client)
        return Outcome(self.tag)


Parser = Callable[[Cursor], Utility | None]
"""Starts after the first word. Returns None to leave the statement to the engine."""


def identifier(cursor: Cursor) -> str:
    """The name of a cursor, savepoint or prepared statement: as in PostgreSQL, quotes keep its case."""
    token = cursor.peek()
    name = cursor.name()
    return name if token and token.kind is TokenKind.QUOTED else fold(name)


def rest(cursor: Cursor) -> str:
    """The text that is left, which is for DuckDB to check."""
    if cursor.done:
        cursor.fail()
    first, cursor.index = cursor.index, cursor.limit
    return cursor.since(first)
