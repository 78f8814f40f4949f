"""Splitting an INSERT, UPDATE, DELETE or MERGE into its clauses. Expressions and queries are left as spans."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from millpond_dialect.dml.heads import Head, find_heads
from millpond_dialect.dml.nodes import Assignment, Conflict, Delete, Dml, Insert, Match, Merge, Update, When
from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.span import Span
from millpond_dialect.lexing.tokens import QUERY_WORDS, TokenKind

_AFTER_SET = ("from", "where", "returning")
_AFTER_ON_CONFLICT = (("(",), ("do",), ("on", "constraint"))


def read_dml(cursor: Cursor) -> Dml | None:
    """Read the statement at the cursor if it is DML, with or without CTEs. Raise SqlError if its clauses are faulty."""
    first = cursor.index
    if cursor.key != "with" and cursor.key not in _READERS:
        return None
    head = next((head for head in find_heads(cursor) if not head.is_nested), None)
    if head is None or head.verb not in _READERS:
        return None
    cursor.index = head.target.span.stop
    dml = _READERS[head.verb](cursor, Span(cursor, first, head.start), head)
    cursor.expect_end()
    return dml


def conjuncts(condition: Span) -> list[Span]:
    """Split a condition into the terms that AND joins, without their brackets. A row must satisfy every term."""
    terms, pending = [], [condition]
    while pending:
        cursor = (term := pending.pop()).cursor()
        parts = [_until(cursor, "and", "or", "between")]
        while cursor.accept("and"):
            parts.append(_until(cursor, "and", "or", "between"))
        if cursor.done and len(parts) > 1:
            pending += reversed(parts)
        elif inside := _inside_brackets(term):
            pending.append(inside)
        else:
            terms.append(term)
    return terms


def _inside_brackets(span: Span) -> Span | None:
    """Return the expression of a span that is one expression in brackets, and None for a subquery or anything else."""
    cursor = span.cursor()
    if not cursor.accept("(") or (cursor.key != "(" and cursor.key in QUERY_WORDS):
        return None
    inside = _until(cursor, ",", "union", "except", "intersect", "order", "limit")
    return inside if cursor.accept(")") and cursor.done else None


def _until(cursor: Cursor, *stops: str) -> Span:
    """Read up to the first of `stops` that is outside brackets and CASE, and is no part of a name or an operator."""
    start, open_cases = cursor.index, 0
    while True:
        cursor.until(*stops, "case", "end")
        key, before = cursor.key, cursor.tokens[cursor.index - 1].key
        if key not in stops and key not in ("case", "end"):
            break
        if before not in (".", "as") and (before, key) != ("distinct", "from"):
            if key in stops and not open_cases:
                break
            open_cases = max(open_cases + (key == "case") - (key == "end"), 0)
        cursor.index += 1
    return Span.since(cursor, start)


def _clause(cursor: Cursor, keyword: str, *stops: str) -> Span:
    """Read what follows `keyword`, up to one of `stops`. The span is empty if the keyword does not come next."""
    if not cursor.accept(keyword):
        return Span.since(cursor, cursor.index)
    return _until(cursor, *stops) or cursor.fail()


def _returning(cursor: Cursor) -> Span:
    start = cursor.index
    _clause(cursor, "returning")
    return Span.since(cursor, start)


def _assignments(cursor: Cursor) -> tuple[Assignment, ...]:
    cursor.expect("set")
    assignments: list[Assignment] = []
    # DuckDB allows a comma after the last one.
    while not assignments or (cursor.accept(",") and not cursor.done and cursor.key not in _AFTER_SET):
        column = _until(cursor, "=")
        assignments.append(Assignment(column, _clause(cursor, "=", ",", *_AFTER_SET) or cursor.fail('"="')))
    return tuple(assignments)


def _update(cursor: Cursor, ctes: Span, head: Head) -> Update:
    assignments = _assignments(cursor)
    sources, condition = _clause(cursor, "from", "where", "returning"), _clause(cursor, "where", "returning")
    return Update(ctes, head.target, _returning(cursor), assignments, sources, condition)


def _delete(cursor: Cursor, ctes: Span, head: Head) -> Delete:
    sources, condition = _clause(cursor, "using", "where", "returning"), _clause(cursor, "where", "returning")
    return Delete(ctes, head.target, _returning(cursor), sources, condition)


def _insert(cursor: Cursor, ctes: Span, head: Head) -> Insert:
    body_start = cursor.index
    by_name = not cursor.accept("by", "position") and cursor.accept("by", "name")
    has_list = cursor.at("(") and (inside := cursor.peek(1)) is not None and inside.key not in QUERY_WORDS
    columns = tuple(cursor.bracketed(cursor.name)) if has_list else ()
    overriding = next((kind for kind in ("system", "user") if cursor.accept("overriding", kind, "value")), None)
    source = _until(cursor, "on", "returning")
    while not any(cursor.at("on", "conflict", *keys) for keys in _AFTER_ON_CONFLICT) and cursor.accept("on"):
        source = source.through(_until(cursor, "on", "returning"))
    conflict = _conflict(cursor) if cursor.accept("on", "conflict") else None
    returning = _returning(cursor)
    body, tail = Span(cursor, body_start, source.stop), Span.since(cursor, source.stop)
    row = _only_row(source)
    return Insert(
        ctes, head.target, returning, head.or_action, by_name, columns, overriding, source, body, row, conflict, tail
    )


def values_rows(cursor: Cursor) -> Iterator[tuple[Span, ...]]:
    """Read the VALUES list that comes next, if there is one, and yield the expressions of each row."""
    has_more = cursor.accept("values")
    while has_more and cursor.at("(") and not _follows_skipped_rows(cursor):
        yield tuple(cursor.bracketed(lambda: _until(cursor, ",")))
        has_more = cursor.accept(",")


def _only_row(source: Span) -> tuple[Span, ...]:
    cursor = source.cursor()
    row = next(values_rows(cursor), ())
    return row if cursor.done else ()


def _follows_skipped_rows(cursor: Cursor) -> bool:
    """Tell whether `outline` has left out rows of a VALUES list just before the cursor."""
    before, token = cursor.tokens[cursor.index - 1], cursor.peek()
    return token is not None and cursor.text[before.end : token.start].rstrip().endswith(",")


def _conflict(cursor: Cursor) -> Conflict:
    key = _conflict_key(_until(cursor, "do").cursor())
    cursor.expect("do")
    if cursor.accept("nothing"):
        return Conflict(key, (), Span.since(cursor, cursor.index))
    cursor.expect("update")
    return Conflict(key, _assignments(cursor), _clause(cursor, "where", "returning"))


def _conflict_key(cursor: Cursor) -> tuple[str, ...] | None:
    with suppress(SqlError):
        key = () if cursor.done else tuple(cursor.bracketed(cursor.name))
        cursor.expect_end()
        return key
    return None


def _merge(cursor: Cursor, ctes: Span, head: Head) -> Merge:
    cursor.expect("using")
    start = cursor.index
    alias = _merge_source(cursor)
    source = Span.since(cursor, start)
    if not alias or cursor.key not in ("on", "using"):
        cursor.fail("ON or USING")
    join, clauses = _until(cursor, "when"), []
    while cursor.accept("when"):
        match = next((match for match in Match if cursor.accept(*match.value)), None) or cursor.fail()
        cursor.accept("by", "target")
        condition = _clause(cursor, "and", "then")
        clauses.append(When(match, condition, _clause(cursor, "then", "when", "returning") or cursor.fail("THEN")))
    return Merge(ctes, head.target, _returning(cursor), source, alias, join, tuple(clauses))


def _merge_source(cursor: Cursor) -> str:
    """Move past one table, function or subquery, and return the name that qualifies its columns, or "" for a join."""
    first, inside = cursor.peek() or cursor.fail(), cursor.peek(1)
    if name := cursor.accept_name():
        alias = PurePosixPath(name[-1]).name.partition(".")[0] if first.kind is TokenKind.STRING else name[-1]
    else:
        alias = "unnamed_subquery" if inside and inside.key in QUERY_WORDS - {"("} else ""
    if cursor.at("("):
        cursor.group()
    cursor.accept("with", "ordinality")
    if cursor.accept("as") or cursor.key not in ("on", "using"):
        alias = cursor.name()
        if cursor.at("("):
            cursor.group()
    return alias


_READERS = {"insert": _insert, "update": _update, "delete": _delete, "merge": _merge}
