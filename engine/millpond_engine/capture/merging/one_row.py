"""An upsert of one row, as applications send all day: INSERT ... DO NOTHING, then UPDATE if that inserted nothing.

INSERT INTO t VALUES (1, 5) ON CONFLICT (id) DO UPDATE SET n = n + excluded.n
-> UPDATE t SET n = n + CAST(5 AS INTEGER) WHERE id = CAST(1 AS INTEGER)
"""

from itertools import pairwise

import duckdb
from duckdb import _seam

from millpond_dialect.dml import QUERY_WORDS
from millpond_dialect.edits import Edit, apply_edits
from millpond_dialect.errors import SqlError
from millpond_dialect.quoting import fold, quote_name
from millpond_dialect.tokens import Token
from millpond_engine.capture.merging.repeatable import is_repeatable
from millpond_engine.capture.merging.request import Request
from millpond_engine.capture.merging.shape import read_keys, read_references
from millpond_engine.capture.merging.upsert import Upsert
from millpond_engine.results import Result


def upsert_one_row(request: Request) -> Result | None:
    """None leaves the statement to the twin, which also gives DuckDB's own words for any fault in it."""
    if request.is_merge or request.verb or _needs_twin(request.tokens):
        return None
    try:
        statements = _insert_and_update(request, Upsert.of(request))
        if statements is None:
            return None
        request.bind(statements[1])
    except (SqlError, KeyError, duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException):
        return None
    insert, update = statements
    inserted = request.run(insert)
    if inserted.count:
        return inserted
    return None if read_references(request.connection, request.table) else request.run(update)


def _needs_twin(tokens: list[Token]) -> bool:
    """UPDATE has no `merge_action`, and takes subqueries where an upsert does not."""
    return any(
        token.folded == "merge_action" or (before.key == "(" and token.key in QUERY_WORDS)
        for before, token in pairwise(tokens)
        if token.is_name
    )


def _insert_and_update(request: Request, upsert: Upsert) -> tuple[str, str] | None:
    """Raises KeyError if the statement needs a proposed value that `_proposed` does not give."""
    proposed = _proposed(request, upsert)
    key = proposed and (upsert.key or _only_key(request))
    if not key:
        return None
    if upsert.action is None:
        changes, condition = ", ".join(f"{quote_name(c)} = {proposed[c]}" for c in proposed if c not in key), ""
    else:
        changes, condition = _action(request, upsert.action, proposed)
    target, returning = f"{request.table.sql} AS {request.alias}", request.slice(upsert.returning)
    row = request.slice(range(request.body, upsert.source.stop))
    matches = " AND ".join(f"{request.alias}.{quote_name(column)} = {proposed[column]}" for column in key)
    if condition:
        # CASE keeps the condition from being tried, and failing, on other rows.
        matches += f" AND CASE WHEN {matches} THEN ({condition}) END"
    return (
        f"INSERT INTO {target} {row} ON CONFLICT ({', '.join(map(quote_name, key))}) DO NOTHING {returning}",
        f"UPDATE {target} SET {changes} WHERE {matches} {returning}",
    )


def _proposed(request: Request, upsert: Upsert) -> dict[str, str]:
    """Each value of the row, cast to its column's type; nothing unless there is one row that can be read twice."""
    cursor, tokens = request.cursor(upsert.source.start), request.tokens[upsert.source.start : upsert.source.stop]
    if upsert.by_name or not cursor.accept("values") or any(token.key == "default" for token in tokens):
        return {}
    if request.text[tokens[0].end : tokens[1].start].strip() or not is_repeatable(request.connection, tokens):
        return {}
    expressions = cursor.bracketed(lambda: cursor.until(","))
    signature = request.bind(f"FROM {request.table.sql}")
    types = dict(zip(map(fold, signature.names), signature.types, strict=True))
    columns = upsert.columns or list(types)
    if cursor.index != upsert.source.stop or len(columns) != len(expressions):
        return {}
    if any(_seam.collation(types[column]) != "" for column in columns):
        return {}
    return {column: f"CAST({value} AS {types[column]})" for column, value in zip(columns, expressions, strict=True)}


def _only_key(request: Request) -> list[str] | None:
    keys = read_keys(request.connection, request.table).unique
    return keys[0] if len(keys) == 1 else None


def _action(request: Request, action: range, proposed: dict[str, str]) -> tuple[str, str]:
    """The assignments and the condition, with each `excluded.column` replaced by its value."""
    cursor = request.cursor(action.start)
    cursor.until("where", "returning")
    changes, condition = range(action.start, cursor.index), range(cursor.index + 1, action.stop)
    return _with_values(request, changes, proposed), _with_values(request, condition, proposed)


def _with_values(request: Request, part: range, proposed: dict[str, str]) -> str:
    tokens = request.tokens[part.start : part.stop]
    if not tokens:
        return ""
    edits = [Edit(0, tokens[0].start, ""), Edit(tokens[-1].end, len(request.text), "")]
    for before, first, dot, column in zip(
        request.tokens[part.start - 1 :], tokens, tokens[1:], tokens[2:], strict=False
    ):
        if first.is_name and first.folded == "excluded" and dot.key == "." != before.key:
            edits.append(Edit.of(first, column, f"({proposed[column.folded]})"))
    return apply_edits(request.text, edits)
