"""COPY FROM STDIN and COPY TO STDOUT."""

from typing import TYPE_CHECKING

from millpond_dialect.lexing.cursor import Cursor
from millpond_engine.writes.guards import check_statement
from millpond_proxy.copy import CopyIn, CopyOut, parse_copy
from millpond_proxy.session.outcome import Outcome
from millpond_proxy.session.portals import Portal
from millpond_proxy.utility.base import Parser, Utility

if TYPE_CHECKING:
    from millpond_proxy.session.client import Client


class CopyOverWire(Utility):
    """Only opens the copy. The caller, who has the data or a place for it, carries it out."""

    takes_over_wire = True

    def run(self, client: "Client", portal: Portal) -> Outcome:
        statement = client.runner.translate(portal.prepared.request).statement
        copy = parse_copy(statement.text)
        assert copy is not None
        if copy.is_from:
            check_statement(client.session, statement, None)  # before the client has sent its data for nothing
        client.transactions.journal.give_up()
        direction = CopyIn if copy.is_from else CopyOut
        return Outcome("COPY", copy=direction(client.session, copy), binary_copy=copy.binary)


def _copy(cursor: Cursor) -> Utility | None:
    cursor.index = cursor.limit
    return CopyOverWire() if parse_copy(cursor.text) else None


PARSERS: dict[str, Parser] = {"COPY": _copy}
