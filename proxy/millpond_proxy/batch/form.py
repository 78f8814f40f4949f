"""The statement that inserts a whole batch.

INSERT INTO t VALUES ($1, $2::date, 7) RETURNING id
INSERT INTO t SELECT p1, p2::date, 7 FROM batch RETURNING id
"""

import re
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from millpond_dialect.classifying.statement import Statement, Verb
from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.tokens import TokenKind, tokenize
from millpond_dialect.quoting import quote_name
from millpond_proxy.session.request import Request

_LONGEST = 65_536
_PARAMETER = re.compile(r"\$(\d+)(\s*::[\w\s(),\[\]]+)?", re.ASCII)
_SAME_FOR_ANY_ROW = re.compile(r"null|true|false|current_\w+|(now|uuid|gen_random_uuid)\s*\(\s*\)", re.IGNORECASE)


class Form(NamedTuple):
    single: Statement
    head: str
    returning: str

    def reading(self, source: str) -> Statement:
        return replace(self.single, text=f"{self.head} FROM {quote_name(source)}{self.returning}")


@lru_cache(64)
def batch_form(request: Request) -> Form | None:
    """For a plain INSERT of one row of parameters and constants, which returns at most columns."""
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
        returning = f" RETURNING {_columns(cursor)}" if cursor.accept("returning") else ""
        cursor.expect_end()
    except SqlError:
        return None
    return None if None in items else Form(statement, f"{head} SELECT {', '.join(map(str, items))}", returning)


def _columns(cursor: Cursor) -> str:
    first = cursor.index
    while not cursor.done:
        cursor.choose("*", ".", ",") or cursor.name()
    return cursor.since(first)


def _batch_item(item: str) -> str | None:
    if match := _PARAMETER.fullmatch(item):
        words = {token.key for token in tokenize(match[2] or "")}
        return f"p{int(match[1])}{match[2] or ''}" if words.isdisjoint({"select", "from", "over"}) else None
    is_literal = [token.kind for token in tokenize(item)] in ([TokenKind.STRING], [TokenKind.NUMBER])
    return item if is_literal or _SAME_FOR_ANY_ROW.fullmatch(item) else None
