"""Many executions of one INSERT as a single statement over Arrow data, where that changes nothing but the time taken.

INSERT INTO t VALUES ($1, $2::date, 7)   becomes   INSERT INTO t SELECT p1, p2::date, 7 FROM batch
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import pyarrow as pa
from duckdb import _seam

from millpond_dialect.cursor import Cursor
from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_name
from millpond_dialect.statement import Statement, Verb
from millpond_dialect.tokens import TokenKind, tokenize
from millpond_engine.codecs.parameters import decode_parameter_rows
from millpond_engine.errors import translate
from millpond_engine.names import RESERVED_PREFIX
from millpond_proxy.session.batch_rows import Rows, by_row
from millpond_proxy.session.request import Request

if TYPE_CHECKING:
    from millpond_proxy.session.client import Client


_LONGEST = 65_536
_PARAMETER = re.compile(r"\$(\d+)(\s*::[\w\s(),\[\]]+)?", re.ASCII)
_SAME_FOR_ANY_ROW = re.compile(r"null|true|false|current_\w+|(now|uuid|gen_random_uuid)\s*\(\s*\)", re.IGNORECASE)

# A trigger fires once for a statement, and a foreign key does not see the other rows of its own statement.
_SEES_STATEMENTS = """
    SELECT 1 FROM system.main.duckdb_triggers()
    WHERE lower(table_name) = lower($1) AND NOT starts_with(trigger_name, $2)
    UNION ALL
    SELECT 1 FROM system.main.duckdb_constraints()
    WHERE lower(table_name) = lower($1) AND lower(referenced_table) = lower($1)
"""


@dataclass
class BatchError(Exception):
    """`done` rows had been inserted when `error` came."""

    done: int
    error: SqlError


@lru_cache(64)
def batch_form(request: Request) -> Statement | None:
    """The statement short of its FROM clause, for a plain INSERT of one row of parameters and constants."""
    statement = request.statement
    writes = [(write.verb, write.nested) for write in statement.writes]
    if writes != [(Verb.INSERT, False)] or request.reads_catalog or len(request.text) > _LONGEST:
        return None
    cursor = Cursor(statement.text)
    try:
        cursor.expect("insert", "into")
        cursor.parts()
        if cursor.at("("):
            cursor.bracketed(cursor.name)
        head = cursor.since(0)
        cursor.expect("values")
        items = [_batch_item(item) for item in cursor.bracketed(lambda: cursor.until(","))]
        cursor.expect_end()
    except SqlError:
        return None
    if None in items:
        return None
    return replace(statement, text=f"{head} SELECT {', '.join(map(str, items))}")


def _batch_item(item: str) -> str | None:
    if match := _PARAMETER.fullmatch(item):
        words = {token.key for token in tokenize(match[2] or "")}
        return f"p{int(match[1])}{match[2] or ''}" if words.isdisjoint({"select", "from", "over"}) else None
    is_literal = [token.kind for token in tokenize(item)] in ([TokenKind.STRING], [TokenKind.NUMBER])
    return item if is_literal or _SAME_FOR_ANY_ROW.fullmatch(item) else None


def insert_batch(client: "Client", rows: Rows) -> bool:
    """In an open transaction. Returns False, having done nothing, if the rows must be taken one at a time."""
    prepared = rows.prepared
    statement = batch_form(prepared.request)
    client.runner.translate(prepared.request)
    if (
        statement is None
        or client.runner.may_reach_target(statement)
        or _table_sees_statements(client, prepared.request)
    ):
        return False
    inferred = [each.inferred for each in client.parameters(prepared)]
    try:
        oids, formats, columns = rows.common_types()
        table = decode_parameter_rows(oids, formats, by_row(columns), inferred, client.session.connection)
    except SqlError:
        return False
    try:
        client.transactions.journal.run(partial(_insert, client, statement, table))
    except SqlError as error:
        raise _find_culprit(client, rows, error) from None
    return True


def _table_sees_statements(client: "Client", request: Request) -> bool:
    key = request.statement.writes[0].name[-1], client.session.schema_version
    if client.last_batched is None or client.last_batched[0] != key:
        found = client.session.connection.execute(_SEES_STATEMENTS, [key[0], RESERVED_PREFIX]).fetchall()
        client.last_batched = key, bool(found)
    return client.last_batched[1]


def _insert(client: "Client", statement: Statement, table: pa.Table) -> None:
    source = _seam.register_source(client.session.connection, table)
    client.session.execute(replace(statement, text=f"{statement.text} FROM {quote_name(source.name)}"))


def _find_culprit(client: "Client", rows: Rows, error: SqlError) -> BatchError:
    """The transaction is lost already, so it is run again to meet the row at fault, and then left failed."""
    session, writes = client.session, client.transactions.journal.writes
    transaction, done = session.transaction, None
    error.position = None
    if transaction and writes is not None and error.state is not State.QUERY_CANCELED:
        session.abandon_unit()
        transaction.failed = False
        try:
            for write in writes:
                client.interruption.check()
                write()
            for done, (binding, values) in enumerate(rows.singly()):  # noqa: B007
                client.interruption.check()
                session.execute(binding.prepared.request.statement, client.decode(*binding, values))
        except Exception as exception:
            if done is not None:
                return BatchError(done, translate(exception))
        finally:
            session.fail()
    error.context = f"one of {len(rows.kinds)} rows of a batch, which were inserted together"
    return BatchError(0, error)
