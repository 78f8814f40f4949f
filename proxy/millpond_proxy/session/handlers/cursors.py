"""Runs DECLARE, FETCH, MOVE and CLOSE. Cursors move forward only."""

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_engine.api import ChangeStream
from millpond_engine.codecs.rows import Column, RowStream
from millpond_proxy.session.handlers.subscribing import subscribe
from millpond_proxy.session.outcome import Outcome
from millpond_proxy.session.portals import Portal, Prepared
from millpond_proxy.session.state import ClientState
from millpond_proxy.utility import nodes


def declare(node: nodes.Declare, client: ClientState, portal: Portal) -> Outcome:
    if not node.hold:
        client.transactions.require_block("DECLARE CURSOR", implicit_will_do=True)
    request = client.parse_one(node.query)
    if not isinstance(request.utility, nodes.Subscribe):
        _require_query(request.statement)
    cursor = Portal(Prepared(request, portal.prepared.declared), portal.values, (int(node.binary),), hold=node.hold)
    client.add_portal(node.name, cursor)
    _start(client, node.name, cursor)
    return Outcome("DECLARE CURSOR")


def describe_fetch(node: nodes.Fetch, client: ClientState, prepared: Prepared) -> list[Column] | None:
    return _open(client, node.name)[1].columns if node.command == "FETCH" and node.name in client.portals else None


def fetch(node: nodes.Fetch, client: ClientState, portal: Portal) -> Outcome:
    cursor, stream = _open(client, node.name)
    client.portals.in_use = node.name
    if isinstance(stream, ChangeStream):
        stream.is_cursor, stream.timeout = True, node.timeout
    skipped, taken = _distances(node, stream)
    if skipped:
        stream.skip(skipped)
    if node.command == "MOVE":
        return Outcome("MOVE", count=stream.skip(taken))
    stream.formats = portal.formats or cursor.formats
    return Outcome("FETCH", stream, quota=taken)


def close(node: nodes.Close, client: ClientState, portal: Portal) -> Outcome:
    if node.name is None:
        client.portals.close_all()
        return Outcome("CLOSE CURSOR ALL")
    client.portals.get(node.name, "cursor")
    client.portals.close(node.name)
    return Outcome("CLOSE CURSOR")


def _require_query(statement: Statement) -> None:
    if statement.command != "SELECT" or statement.writes:
        raise SqlError(State.FEATURE_NOT_SUPPORTED, "a cursor needs a query that writes nothing")


def _start(client: ClientState, name: str, cursor: Portal) -> None:
    request = cursor.prepared.request
    if isinstance(request.utility, nodes.Subscribe):
        client.portals.started(name, cursor, subscribe(request.utility, client, cursor))
    else:
        _require_query(request.statement)
        client.portals.started(name, cursor, client.runner.run(client.with_rows_locked(cursor)))


def _open(client: ClientState, name: str) -> tuple[Portal, RowStream]:
    """Return a cursor and its rows. A portal that has only been bound is started first."""
    cursor = client.portals.get(name, "cursor")
    if cursor.outcome is None:
        _start(client, name, cursor)
    if not (cursor.outcome and cursor.outcome.stream):
        raise SqlError(State.OBJECT_NOT_IN_PREREQUISITE_STATE, f'portal "{name}" has no rows to fetch')
    return cursor, cursor.outcome.stream


def _distances(node: nodes.Fetch, stream: RowStream) -> tuple[int, int | None]:
    """Return how many rows to skip, and how many to take after them."""
    if node.count is None:
        return 0, None
    ahead = node.count - stream.count if node.direction == "absolute" else node.count
    if ahead == 0 and (stream.count == 0 or node.command == "MOVE"):
        return 0, 0
    if ahead <= 0:
        raise SqlError(State.OBJECT_NOT_IN_PREREQUISITE_STATE, "cursor can only scan forward")
    return (0, ahead) if node.direction == "forward" else (ahead - 1, 1)
