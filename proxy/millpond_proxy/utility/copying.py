"""COPY FROM STDIN and COPY TO STDOUT."""

from dataclasses import replace
from typing import TYPE_CHECKING

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.tokens import dotted, tokenize
from millpond_engine.sessions.session import Session
from millpond_engine.targets.references import Reference
from millpond_engine.targets.setup import Place
from millpond_engine.targets.statements.routing import keeping_targets_part
from millpond_engine.writes.guards import check_statement
from millpond_proxy.copy import CopyIn, CopyOut, parse_copy
from millpond_proxy.copy.relay import CopyToTarget
from millpond_proxy.copy.syntax import Copy
from millpond_proxy.session.outcome import Outcome
from millpond_proxy.session.portals import Portal
from millpond_proxy.utility.base import Parser, Utility

if TYPE_CHECKING:
    from millpond_proxy.session.client import Client


class CopyOverWire(Utility):
    """Only opens the copy. The caller, who has the data or a place for it, carries it out."""

    takes_over_wire = True

    def run(self, client: "Client", portal: Portal) -> Outcome:
        request, session = portal.prepared.request, client.session
        statement = client.runner.translate(request).statement
        typed = parse_copy(request.text)
        assert typed is not None
        place = _place(request.text, session)
        if place:
            copy = replace(typed, table=(place.target, place.schema, place.table))
        else:
            copy = _for_here(session, statement, typed)
        if copy.is_from:
            check_statement(client.session, statement, None)  # before the client has sent its data for nothing
        client.transactions.journal.give_up()
        direction = CopyIn if copy.is_from else CopyOut
        opened = CopyToTarget(session, copy, place) if place and copy.is_from else direction(session, copy)
        return Outcome("COPY", copy=opened, binary_copy=copy.binary)


def _place(text: str, session: Session) -> Place | None:
    """The table that is copied, if it is a target's."""
    tokens = tokenize(text)
    return Reference(dotted(tokens, 1 + (tokens[1].key == "binary"))).place(session.engine.targets.servers)


def _for_here(session: Session, statement: Statement, typed: Copy) -> Copy:
    """Its query is spelled as it would be by itself."""
    copy = parse_copy(statement.text)
    assert copy is not None
    if not (copy.query and typed.query):
        return copy
    return replace(copy, query=keeping_targets_part(session, classify(copy.query), typed.query).text)


def _copy(cursor: Cursor) -> Utility | None:
    cursor.index = cursor.limit
    return CopyOverWire() if parse_copy(cursor.text) else None


PARSERS: dict[str, Parser] = {"COPY": _copy}
