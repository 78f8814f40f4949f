"""Reading FOR UPDATE and the other locking clauses, and taking them out of a statement, since DuckDB has none."""

from dataclasses import dataclass

from millpond_dialect.dml.references import references
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import apply_edits
from millpond_dialect.lexing.span import Span
from millpond_dialect.lexing.tokens import bracket_partners, outermost
from millpond_dialect.names import Parts
from millpond_dialect.quoting import fold

STRENGTHS = ("key share", "share", "no key update", "update")
_AFTER_WHERE = ("group", "having", "window", "qualify", "order", "limit", "offset", "fetch", "for")
_COMPOUND = frozenset({"union", "except", "intersect", "with"})


@dataclass(frozen=True)
class LockingClause:
    """One clause, with the tables of its query. If that has just one, `condition` follows its WHERE."""

    strength: str
    tables: tuple[Parts, ...]
    condition: Span
    qualifier: str
    nowait: bool
    skips_locked: bool


def split_locking(text: str) -> tuple[str, tuple[LockingClause, ...]]:
    """Return the text with blanks in place of its locking clauses, and those clauses."""
    cursor, clauses, edits = Cursor(text), [], []
    while not cursor.done:
        start = cursor.index
        strength = next((each for each in STRENGTHS if cursor.accept("for", *each.split())), None)
        if strength is None:
            cursor.index += 1
            continue
        named = cursor.separated(cursor.object_name) if cursor.accept("of") else []
        skips_locked = cursor.accept("skip", "locked")
        nowait = not skips_locked and cursor.accept("nowait")
        clause = Span.since(cursor, start)
        edits.append(clause.replaced_by(" " * len(clause.text)))
        clauses.append(_clause(_query_before(cursor, start), strength, named, nowait, skips_locked))
    return apply_edits(text, edits), tuple(clauses)


def _query_before(cursor: Cursor, index: int) -> Span:
    openings = [first for first, last in bracket_partners(cursor.tokens).items() if first < index < last]
    return Span(cursor, max(openings, default=-1) + 1, index)


def _clause(query: Span, strength: str, named: list[Parts], nowait: bool, skips_locked: bool) -> LockingClause:
    found = list(references(query.tokens))
    tables = [each.parts for each in found if each.names]
    wanted = {fold(name[-1]) for name in named}
    if wanted and wanted <= {fold(table[-1]) for table in tables}:
        tables = [table for table in tables if fold(table[-1]) in wanted]
    condition, qualifier, cursor = Span(query.whole, 0, 0), "", query.cursor()
    if len(found) == len(tables) == 1 and _COMPOUND.isdisjoint(token.key for token in outermost(query.tokens)):
        cursor.until("from")
        if cursor.accept("from") and cursor.accept_name():
            cursor.accept("as")
            alias = () if cursor.at("where") else cursor.accept_name()
            if cursor.accept("where"):
                start, qualifier = cursor.index, (alias or tables[0])[-1]
                cursor.until(*_AFTER_WHERE)
                condition = Span.since(cursor, start)
    return LockingClause(strength, tuple(tables), condition, qualifier, nowait, skips_locked)
