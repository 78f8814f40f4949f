"""The clauses of `INSERT ... ON CONFLICT DO UPDATE` and `INSERT OR REPLACE`."""

from dataclasses import dataclass

from millpond_dialect.dml import QUERY_WORDS
from millpond_dialect.quoting import fold
from millpond_engine.capture.merging.request import Request


@dataclass(frozen=True)
class Upsert:
    """The ranges are of tokens. `action` is what follows DO UPDATE SET; OR REPLACE has none. Names are folded."""

    columns: list[str] | None
    by_name: bool
    source: range
    key: list[str] | None
    action: range | None
    returning: range

    @classmethod
    def of(cls, request: Request) -> "Upsert":
        cursor = request.cursor(request.body)
        by_name = cursor.accept("by", "name")
        cursor.accept("by", "position")
        inside = cursor.peek(1)
        has_list = cursor.at("(") and inside is not None and inside.key not in QUERY_WORDS
        columns = cursor.bracketed(lambda: fold(cursor.name())) if has_list else None
        start = cursor.index
        returning = range(request.find(start, "returning") or cursor.limit, cursor.limit)
        conflict = request.find(start, "on", "conflict")
        if conflict is None:
            return cls(columns, by_name, range(start, returning.start), None, None, returning)
        cursor.index = conflict + 2
        key = cursor.bracketed(lambda: fold(cursor.name())) if cursor.at("(") else None
        cursor.expect("do", "update", "set")
        return cls(columns, by_name, range(start, conflict), key, range(cursor.index, returning.start), returning)
