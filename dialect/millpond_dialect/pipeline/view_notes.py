"""Keeps what was typed within a plain view's translation, so that it can be translated again for other types.

The note is a string in a CTE that nothing reads. It is therefore renamed, replaced and dropped with its view.
"""

import json
import re
from typing import NamedTuple
from zlib import crc32

NOTE_NAME = "__millpond_typed"
_WITH, _CTE = "WITH (?:RECURSIVE )?", rf"{NOTE_NAME} AS \(SELECT '((?:[^']|'')*)'\)"
VIEW_NOTE = re.compile(rf"^\s*(?:({_WITH}){_CTE},|{_WITH}{_CTE}) ?")
"""Matches a query's note, in Python and in RE2. The first group is the part of it that other CTEs still need."""


class ViewNote(NamedTuple):
    """A view's query as it was typed, with the dialect, the settings and the schemas under which it was read.

    `checksum` is that of the translation. It tells a view's own note from one that was copied into another query.
    """

    text: str
    is_postgres: bool
    spelled_out: dict[str, str]
    schemas: list[str]
    checksum: int = 0


def split_note(query: str) -> tuple[str, ViewNote | None]:
    """Return a view's query, as DuckDB writes it, without its note, and the note if it is the view's own."""
    found = VIEW_NOTE.match(query)
    if found is None or (note := read_note((found[2] or found[3] or "").replace("''", "'"))) is None:
        return query, None
    rest = (found[1] or "") + query[found.end() :]
    return rest, note if note.checksum == checksum(rest) else None


def read_note(text: str) -> ViewNote | None:
    """Return the note that a JSON array spells, or None if it is malformed."""
    try:
        typed, is_postgres, spelled_out, schemas, total = json.loads(text)
        settings = {name: str(value) for name, value in spelled_out.items()}
        return ViewNote(str(typed), bool(is_postgres), settings, [str(each) for each in schemas], int(total))
    except (ValueError, TypeError, AttributeError):
        return None


def checksum(query: str) -> int:
    """Return the checksum of a query as DuckDB writes it."""
    return crc32(query.strip(" ;\n").encode())
