"""Which of the table's rows a statement can reach, found without evaluating its source twice."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from duckdb import _seam

from millpond_dialect.cursor import Cursor
from millpond_dialect.dml import QUERY_WORDS, target_name
from millpond_dialect.edits import Edit
from millpond_dialect.quoting import fold, quote_name
from millpond_dialect.tokens import TokenKind
from millpond_engine.capture.merging.repeatable import is_repeatable
from millpond_engine.capture.merging.request import Request
from millpond_engine.capture.merging.shape import Keys, Shape
from millpond_engine.capture.merging.upsert import Upsert
from millpond_engine.names import RESERVED_PREFIX

SOURCE = f"{RESERVED_PREFIX}_source"
_SOURCE = quote_name("temp", "main", SOURCE)
_HIDDEN_COLUMNS = frozenset({"filename", "file_index", "file_row_number"})


@dataclass(frozen=True)
class Reach:
    """`staging` stores the source, `edits` make the statement read it from there, and `filter` follows the table."""

    filter: str
    staging: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()


def upsert_reach(request: Request, shape: Shape, keys: Keys) -> Reach | None:
    """The rows that share the conflict key with a proposed row. None means that it could be any."""
    upsert = Upsert.of(request)
    key = upsert.key or (keys.unique[0] if len(keys.unique) == 1 else None)
    source = request.slice(upsert.source)
    given = upsert.columns or list(shape.stored)
    if upsert.by_name:
        given = [fold(name) for name in request.bind(f"{request.ctes} SELECT * FROM ({source})").names]
    elif request.cursor(upsert.source.start).at("default", "values"):
        given = []
    # A key's default is evaluated here, once. The twin evaluates the others.
    staged = list(dict.fromkeys([*given, *(key or ())]))
    if not key or not set(staged) <= set(shape.stored) or (upsert.by_name and staged != given):
        return None
    listing = "BY NAME" if upsert.by_name else f"({', '.join(map(quote_name, staged))})"
    rows = range(request.body, upsert.source.stop)
    staging = (
        f"CREATE OR REPLACE TEMP TABLE {SOURCE} ({', '.join(shape.stored[column] for column in staged)})",
        f"{request.ctes} INSERT INTO {_SOURCE} {request.slice(rows)}",
    )
    using = ", ".join(map(quote_name, key))
    edit = Edit.of(request.tokens[rows[0]], request.tokens[rows[-1]], f" {listing} SELECT * FROM {_SOURCE} ")
    return Reach(f"SEMI JOIN {_SOURCE} USING ({using})", staging, (edit, Edit(0, len(request.ctes), "")))


def merge_reach(request: Request) -> Reach | None:
    """The rows that the join matches, and those for which a WHEN NOT MATCHED BY SOURCE may hold."""
    cursor = request.cursor(request.body)
    cursor.expect("using")
    first = cursor.index
    alias = _read_source(cursor)
    source, start = range(first, cursor.index), cursor.index
    if alias is None or cursor.key not in ("on", "using"):
        return None
    _skip_to(cursor, "when")
    join, clauses = range(start, cursor.index), request.tokens[cursor.index :]
    unmatched = _unmatched_conditions(request, cursor)
    if unmatched is None or not all(_repeats(request, part) for part in (join, *unmatched)):
        return None
    # A CTE that both the source and a later subquery read must be evaluated once for the two.
    if request.verb and any(token.key == "select" or token.key == "from" for token in clauses):
        return None
    stable = _is_stable(request, source)
    if not stable and not _survives_storing(request, source):
        return None
    typed, stored = request.slice(source), f" {_SOURCE} AS {quote_name(alias)} "
    matched = f"SEMI JOIN {typed if stable else stored} {request.slice(join)}"
    if unmatched:
        either = " OR ".join(f"try({request.slice(condition)}) IS NOT FALSE" for condition in unmatched)
        target = f"{request.table.sql} AS {request.alias}"
        matched = f"WHERE rowid IN (SELECT {request.alias}.rowid FROM {target} {matched}) OR {either}"
    if stable:
        return Reach(matched)
    staging = f"CREATE OR REPLACE TEMP TABLE {SOURCE} AS {request.ctes} SELECT * FROM {typed}"
    return Reach(matched, (staging,), (Edit.of(request.tokens[source[0]], request.tokens[source[-1]], stored),))


def _read_source(cursor: Cursor) -> str | None:
    """Move past one table, function or subquery, and return the name by which its columns go."""
    first, inside = cursor.take(), cursor.peek()
    cursor.index -= 1
    if name := target_name(cursor):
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
    return alias or None


def _skip_to(cursor: Cursor, word: str) -> None:
    """Move to the next WHEN or THEN that does not belong to a CASE."""
    depth = 0
    while cursor.until(word, "case", "end") or not cursor.done:
        if cursor.done or (cursor.at(word) and not depth):
            return
        depth += {"case": 1, "end": -1}.get(cursor.take().key, 0)


def _unmatched_conditions(request: Request, cursor: Cursor) -> list[range] | None:
    conditions = []
    while cursor.accept("when"):
        if cursor.accept("not", "matched", "by", "source"):
            if not cursor.accept("and"):
                return None
            start = cursor.index
            _skip_to(cursor, "then")
            conditions.append(range(start, cursor.index))
        _skip_to(cursor, "when")
    return conditions


def _repeats(request: Request, part: range) -> bool:
    return is_repeatable(request.connection, request.tokens[part.start : part.stop], request.lexed.calls)


def _is_stable(request: Request, source: range) -> bool:
    """Constants and a plain table read the same twice, so they need not be stored."""
    cursor = request.cursor(source.start)
    if request.verb:
        return False
    if name := target_name(cursor):
        return not cursor.at("(") and _seam.table_kind(request.connection, name) == "table"
    cursor.group()
    return _repeats(request, range(source.start, cursor.index))


def _survives_storing(request: Request, source: range) -> bool:
    """A stored source has no hidden columns, no schema to be qualified by, and no column of NULL's own type."""
    signature = request.bind(f"{request.ctes} SELECT * FROM {request.slice(source)}")
    name = target_name(request.cursor(source.start))
    later = [token.folded for token in request.tokens[source.stop :] if token.kind is not TokenKind.STRING]
    hidden = _HIDDEN_COLUMNS.intersection(later).difference(map(fold, signature.names))
    qualified = len(name) > 1 and fold(name[-2]) in later
    return not (hidden or qualified or any('"NULL"' in str(column) for column in signature.types))
