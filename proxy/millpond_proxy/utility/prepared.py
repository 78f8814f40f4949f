"""PREPARE, EXECUTE and DEALLOCATE. DuckDB keeps the statements that PREPARE makes; the proxy keeps the protocol's."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import apply_edits
from millpond_dialect.lexing.tokens import tokenize
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.codecs.rows import Column
from millpond_proxy.parameters.model import mentions
from millpond_proxy.session.outcome import Outcome
from millpond_proxy.session.portals import Portal, Prepared
from millpond_proxy.utility.base import Action, Parser, Utility, identifier, rest

if TYPE_CHECKING:
    from millpond_proxy.session.client import Client


@dataclass
class Prepare(Utility):
    name: str
    body: str

    def run(self, client: "Client", portal: Portal) -> Outcome:
        client.require_room(self.name)
        request = client.parse_one(self.body)
        if request.utility or request.statement.pipeline:
            raise SqlError(State.SYNTAX_ERROR, "PREPARE takes a query, INSERT, UPDATE, DELETE or MERGE")
        body = client.runner.translate(request).statement
        client.runner.command(f"PREPARE {quote_name(self.name)} AS {body.text}")
        client.prepared_in_sql[fold(self.name)] = request
        return Outcome("PREPARE")


@dataclass
class Execute(Utility):
    """Answers with the tag of the statement that it runs."""

    name: str

    def columns(self, client: "Client", prepared: Prepared) -> list[Column] | None:
        return client.runner.columns(prepared.request, [])

    def run(self, client: "Client", portal: Portal) -> Outcome:
        request = client.prepared_in_sql.get(fold(self.name))
        if request is None:
            raise no_such_statement(self.name)
        client.runner.translate(request)  # brings the catalog's tables up to date
        return replace(client.runner.run(portal), command=request.statement.command)


def no_such_statement(name: str) -> SqlError:
    return SqlError(State.INVALID_SQL_STATEMENT_NAME, f'prepared statement "{name}" does not exist')


def deallocate_all(client: "Client") -> None:
    for name in [*filter(None, client.prepared), *client.prepared_in_sql]:
        _deallocate_one(client, name)


def _deallocate_one(client: "Client", name: str) -> None:
    if client.prepared.pop(name, None):
        return
    if client.prepared_in_sql.pop(fold(name), None) is None:
        raise no_such_statement(name)
    client.runner.command(f"DEALLOCATE {quote_name(name)}")


def _prepare(cursor: Cursor) -> Utility:
    name = identifier(cursor)
    types = cursor.bracketed(lambda: cursor.until(",")) if cursor.at("(") else []
    cursor.expect("as")
    return Prepare(name, _with_casts(rest(cursor), types))


def _with_casts(body: str, types: list[str]) -> str:
    """DuckDB has no list of parameter types."""
    tokens = tokenize(body)
    named = {number: name for number, name in enumerate(types, 1) if fold(name) != "unknown"}
    typed = [mention for mention in mentions(tokens) if mention.number in named]
    return apply_edits(body, [each.replaced(tokens, f"CAST(${each.number} AS {named[each.number]})") for each in typed])


def _execute(cursor: Cursor) -> Utility | None:
    name = identifier(cursor)
    if cursor.at("."):
        return None  # a procedure of a target
    cursor.index = cursor.limit
    return Execute(name)


def _deallocate(cursor: Cursor) -> Utility:
    if cursor.peek(1):
        cursor.accept("prepare")
    if cursor.accept("all"):
        return Action("DEALLOCATE ALL", deallocate_all)
    name = identifier(cursor)
    return Action("DEALLOCATE", lambda client: _deallocate_one(client, name))


PARSERS: dict[str, Parser] = {"PREPARE": _prepare, "EXECUTE": _execute, "DEALLOCATE": _deallocate}
