"""How a dump carries what PostgreSQL's views lack: their clauses, their settings and the dialect of their queries.

pg_dump can write the clauses only as a storage parameter, as in `WITH (millpond='SCHEDULE EVERY 1 HOUR')`. PostgreSQL
refuses that, so it never makes the view without them. The rest is in a comment before the query. Comments also enclose
a table's defaults, checks and indexed expressions, which are DuckDB's SQL, and name the real type of a column that is
dumped as json.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import pairwise

from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import Edit, apply_edits
from millpond_dialect.lexing.span import Span
from millpond_dialect.lexing.tokens import Token, tokenize
from millpond_dialect.pipeline.nodes import Definition, Dumped, Original
from millpond_dialect.pipeline.render import render_clauses
from millpond_dialect.pipeline.view_notes import ViewNote, read_note

PARAMETER = "millpond"
DIALECT_MARK = "/* sql_dialect=duckdb */"
"""Comes before a view's query, which is stored in DuckDB's SQL and must not be translated again."""

_DUMPED = re.compile(rf"{re.escape(DIALECT_MARK)} /\* (\{{.*?\}}) \*/")
_DUMPED_NOTE = re.compile(rf"{re.escape(DIALECT_MARK)} /\* (\[.*?\]) \*/")
_END_MARK = "/* end */"
_EXPRESSION = re.compile(rf"{re.escape(DIALECT_MARK)}.*?{re.escape(_END_MARK)}", re.DOTALL)
_TYPE_NOTE = re.compile(r'json(?:\[\])? /\* duckdb_type=("(?:[^"\\*]|\\["\\bfnrt]|\\u[0-9a-f]{4})*") \*/')
# These give `/`, `//` and DESC their meaning in DuckDB when PostgreSQL reads them.
_AS_FRACTION, _NULLS_LAST = "/* duckdb */ * 1.0 ", " /* duckdb */ NULLS LAST"
_AS_QUOTIENT = "/* duckdb whole */ /"
# PostgreSQL has no error(), and reports an overflow before it would come to this.
_OVERFLOW, _NO_OVERFLOW = "'SQLSTATE 22003: value out of range: overflow'", "/* duckdb overflow */ NULL"


def is_dumped_view(text: str, command: str) -> bool:
    return command in ("CREATE VIEW", "CREATE MATERIALIZED VIEW") and DIALECT_MARK in text


def storage_parameter(definition: Definition, dumped: Dumped, usual_time_zone: str) -> str | None:
    """Return the entry for a view's `reloptions`, or None if it is plain. A dump has the comment elsewhere."""
    clauses = render_clauses(replace(definition, comment=None), " ").strip()
    if dumped != Dumped(usual_time_zone):
        clauses = f"{clauses} /* has settings of its own */".strip()
    return f"{PARAMETER}={clauses}" if clauses else None


def dumped_query(query: str, dumped: Dumped | ViewNote | None) -> str:
    """Return a view's query as a dump has it, after a materialized view's settings or a plain view's note."""
    note = f" /* {_for_comment(asdict(dumped) if isinstance(dumped, Dumped) else dumped)} */" if dumped else ""
    return f" {DIALECT_MARK}{note}{apply_edits(query, _for_postgres(query))}"


def dumped_expression(expression: str) -> str:
    """Return a default, a check, an index's key or a generated column's expression as a dump has it."""
    return f"{DIALECT_MARK} {apply_edits(expression, _for_postgres(expression))} {_END_MARK}"


def is_in_dumped_expression(text: str, position: int) -> bool:
    """Return whether a place in a table's definition is within an expression that must not be translated."""
    return DIALECT_MARK in text and any(each.start() <= position < each.end() for each in _EXPRESSION.finditer(text))


def type_note(duckdb_type: str) -> str:
    """Return what follows `json` in a dump's definition of a column that has this type."""
    return f" /* duckdb_type={_for_comment(duckdb_type)} */"


def table_as_defined(text: str, tokens: list[Token]) -> Iterator[Edit]:
    """Yield the edits that give a dump's table its real types, and remove what was added for PostgreSQL."""
    for before, token in pairwise(tokens if "/* duckdb" in text else ()):
        if token.key == "json" and (note := _TYPE_NOTE.match(text, token.start)):
            yield Edit(token.start, note.end(), json.loads(note[1], strict=False))
        elif token.key == "*" and (start := text.find(_AS_FRACTION, before.end, token.end + len(" 1.0 "))) >= 0:
            yield Edit(start, start + len(_AS_FRACTION), "")
        elif token.key == "/" and text.endswith(_AS_QUOTIENT, 0, token.end):
            yield Edit(token.end - len(_AS_QUOTIENT), token.end, "//")
        elif token.key == "null" and text.endswith(_NO_OVERFLOW, 0, token.end):
            yield Edit(token.end - len(_NO_OVERFLOW), token.end, f"error({_OVERFLOW})")


def _for_comment(value: object) -> str:
    return json.dumps(value).replace("*", r"\u002a")


def _for_postgres(query: str) -> Iterator[Edit]:
    for token, following in pairwise(tokenize(query)):
        if token.key == "/":
            yield Edit(token.start, token.start, _AS_FRACTION)
        elif token.key == "//":
            yield Edit.of(token, token, _AS_QUOTIENT)
        elif token.folded == "error" and query.startswith(f"({_OVERFLOW})", token.end):
            yield Edit(token.start, token.end + len(_OVERFLOW) + 2, _NO_OVERFLOW)
        elif token.key == "desc" and following.key != "nulls" and query[token.start - 1] != ".":
            yield Edit(token.end, token.end, _NULLS_LAST)


def as_defined(cursor: Cursor) -> str:
    """Return a dump's CREATE of a view with its clauses in place, and without what was added for PostgreSQL."""
    edits = []
    if cursor.accept("create", "materialized", "view") and cursor.accept_name():
        first = cursor.index
        if cursor.accept("with", "(", PARAMETER, "="):
            clauses = cursor.string()
            cursor.expect(")")
            edits.append(Span.since(cursor, first).replaced_by(f" {clauses}\n"))
    text = apply_edits(cursor.text, edits).replace(_NO_OVERFLOW, f"error({_OVERFLOW})")
    return text.replace(_AS_QUOTIENT, "//").replace(_AS_FRACTION, "").replace(_NULLS_LAST, "")


def read_dumped_note(text: str) -> ViewNote | None:
    """Return the note that a dump's CREATE VIEW has in a comment."""
    found = _DUMPED_NOTE.search(text)
    return read_note(found[1]) if found else None


def read_dumped(text: str) -> Dumped | None:
    """Return what the comment in a dump's CREATE MATERIALIZED VIEW says."""
    try:
        if (found := _DUMPED.search(text)) is None:
            return None
        given = json.loads(found[1])
        settings = {name: str(value) for name, value in given["settings"].items()}
        listed, schemas = given.get("originals", {}), tuple(map(str, given.get("schemas", ())))
        originals = {key: Original(str(each["text"]), bool(each["is_postgres"])) for key, each in listed.items()}
        return Dumped(str(given["time_zone"]), settings, bool(given["is_paused"]), originals, schemas)
    except (ValueError, KeyError, AttributeError, TypeError):
        raise SqlError(State.SYNTAX_ERROR, "the comment that holds the view's settings is malformed") from None
