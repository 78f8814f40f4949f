"""DECLARE, FETCH, MOVE and CLOSE. Cursors move forward only."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.cursor import Cursor
from millpond_engine.codecs.rows import Column, RowStream
from millpond_proxy.session.outcome import Outcome
from millpond_proxy.session.portals import Portal, Prepared
from millpond_proxy.utility.base import Parser, Utility, identifier, rest

if TYPE_CHECKING:
    from millpond_proxy.session.client import Client

_READ_ONLY = re.compile(r"\bfor\s+read\s+only$", re.IGNORECASE)
_IMPLIED_COUNTS = {"next": ("forward", 1), "prior": ("forward", -1), "first": ("absolute", 1), "last": ("absolute", -1)}


@dataclass
class Declare(Utility):
    name: str
    binary: bool
    hold: bool
    query: str

    def run(self, client: "Client", portal: Portal) -> Outcome:
        if not self.hold:
            client.transactions.require_block("DECLARE CURSOR", implicit_will_do=True)
        request = client.parse_one(self.query)
        _require_query(request.statement)
        cursor = Portal(Prepared(request, portal.prepared.declared), portal.values, (int(self.binary),), hold=self.hold)
        client.add_portal(self.name, cursor)
        client.portals.started(self.name, cursor, client.execute(cursor))
        return Outcome("DECLARE CURSOR")


def _require_query(statement: Statement) -> None:
    if statement.command != "SELECT" or statement.writes:
        raise SqlError(State.FEATURE_NOT_SUPPORTED, "a cursor needs a query that writes nothing")


@dataclass
class Fetch(Utility):
    """`direction` is forward, absolute or relative. A `count` of None is ALL."""

    command: str
    name: str
    direction: str
    count: int | None

    def columns(self, client: "Client", prepared: Prepared) -> list[Column] | None:
        return self._open(client)[1].columns if self.command == "FETCH" and self.name in client.portals else None

    def run(self, client: "Client", portal: Portal) -> Outcome:
        cursor, stream = self._open(client)
        client.portals.in_use = self.name
        skipped, taken = self._distances(stream)
        if skipped:
            stream.skip(skipped)
        if self.command == "MOVE":
            return Outcome("MOVE", count=stream.skip(taken))
        stream.formats = portal.formats or cursor.formats
        return Outcome("FETCH", stream, quota=taken)

    def _open(self, client: "Client") -> tuple[Portal, RowStream]:
        cursor = client.portals.get(self.name, "cursor")
        if cursor.outcome is None:
            _require_query(cursor.prepared.request.statement)
            client.portals.started(self.name, cursor, client.execute(cursor))
        if not (cursor.outcome and cursor.outcome.stream):
            raise SqlError(State.OBJECT_NOT_IN_PREREQUISITE_STATE, f'portal "{self.name}" has no rows to fetch')
        return cursor, cursor.outcome.stream

    def _distances(self, stream: RowStream) -> tuple[int, int | None]:
        """How many rows to pass over, and how many to take after them."""
        if self.count is None:
            return 0, None
        ahead = self.count - stream.count if self.direction == "absolute" else self.count
        if ahead == 0 and (stream.count == 0 or self.command == "MOVE"):
            return 0, 0
        if ahead <= 0:
            raise SqlError(State.OBJECT_NOT_IN_PREREQUISITE_STATE, "cursor can only scan forward")
        return (0, ahead) if self.direction == "forward" else (ahead - 1, 1)


@dataclass
class Close(Utility):
    name: str | None

    def run(self, client: "Client", portal: Portal) -> Outcome:
        if self.name is None:
            client.portals.close_all()
            return Outcome("CLOSE CURSOR ALL")
        client.portals.get(self.name, "cursor")
        client.portals.close(self.name)
        return Outcome("CLOSE CURSOR")


def _declare(cursor: Cursor) -> Utility:
    name = identifier(cursor)
    options = set(iter(lambda: cursor.choose("binary", "asensitive", "insensitive", "no", "scroll"), None))
    cursor.expect("cursor")
    hold = not cursor.accept("without", "hold") and cursor.accept("with", "hold")
    cursor.expect("for")
    return Declare(name, "binary" in options, hold, _READ_ONLY.sub("", rest(cursor)))


def _fetch(cursor: Cursor, command: str = "FETCH") -> Utility:
    direction, count = _direction(cursor) if cursor.peek(1) else ("forward", 1)
    cursor.choose("from", "in")
    return Fetch(command, identifier(cursor), direction, count)


def _direction(cursor: Cursor) -> tuple[str, int | None]:
    if word := cursor.choose(*_IMPLIED_COUNTS):
        return _IMPLIED_COUNTS[word]
    direction = cursor.choose("forward", "backward", "absolute", "relative") or "forward"
    if cursor.accept("all"):
        return "forward", -1 if direction == "backward" else None
    sign = cursor.choose("-", "+")
    count = cursor.integer() if sign or cursor.key.isdigit() else 1
    count = -count if (sign == "-") != (direction == "backward") else count
    return "forward" if direction == "backward" else direction, count


def _close(cursor: Cursor) -> Utility:
    return Close(None if cursor.accept("all") else identifier(cursor))


PARSERS: dict[str, Parser] = {
    "DECLARE": _declare,
    "FETCH": _fetch,
    "MOVE": lambda cursor: _fetch(cursor, "MOVE"),
    "CLOSE": _close,
}
