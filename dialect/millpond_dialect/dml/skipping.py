"""Taking apart a query of one table, so that SKIP LOCKED can add a condition to it."""

from collections.abc import Sequence
from typing import NamedTuple

from millpond_dialect.dml.equalities import Constant, whole_constant
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.span import Span
from millpond_dialect.lexing.tokens import outermost
from millpond_dialect.names import Parts

_AFTER_WHERE = ("order", "limit", "fetch", ";")
_NOT_ROW_BY_ROW = frozenset(
    {"distinct", "group", "having", "over", "qualify", "offset", "union", "except", "intersect", "into"}
)


class TableQuery(NamedTuple):
    """The text of a SELECT's clauses. `ending` has its ORDER BY and LIMIT."""

    items: str
    table: Parts
    source: str
    condition: str
    ending: str

    @property
    def limit(self) -> Constant | None:
        """The count after LIMIT or FETCH FIRST, if it is a constant or a parameter."""
        cursor = Cursor(self.ending)
        cursor.until("limit", "fetch")
        if not (cursor.accept("limit") or (cursor.accept("fetch") and cursor.choose("first", "next"))):
            return None
        start = cursor.index
        cursor.until("row", "rows")
        return whole_constant(Span.since(cursor, start))

    def sql(self, condition: str, more_items: Sequence[str] = ()) -> str:
        """Return the query with a further condition, and with these items after its own."""
        items = ", ".join([self.items, *more_items])
        return f"SELECT {items} FROM {self.source} WHERE ({self.condition}) AND {condition} {self.ending}"


def read_table_query(text: str) -> TableQuery | None:
    """Return the clauses of a query whose rows are some of one table's, or None for any other statement."""
    cursor = Cursor(text)
    if not _NOT_ROW_BY_ROW.isdisjoint(token.key for token in outermost(cursor.tokens)) or not cursor.accept("select"):
        return None
    items = cursor.until("from").rstrip(",")
    if not (items and cursor.accept("from")):
        return None
    start, table = cursor.index, cursor.accept_name()
    cursor.accept("as")
    alias = cursor.index
    cursor.until("where", *_AFTER_WHERE)
    if not table or cursor.index > alias + 1:
        return None
    source = cursor.since(start)
    condition = cursor.until(*_AFTER_WHERE) if cursor.accept("where") else "true"
    return TableQuery(items, table, source, condition, cursor.until(";"))
