"""Keeps what was typed within a plain view's translation, so that it can be translated again for other types.

The note is a string in a CTE that nothing reads. It is therefore renamed, replaced and dropped with its view.
"""

import json
import re
from typing import NamedTuple
from zlib import crc32

NOTE_NAME = "__millpond_typed"
_NOTE = re.compile(rf"\s*WITH (RECURSIVE )?{NOTE_NAME} AS \(SELECT '((?:[^']|'')*)'\)(,?) ?")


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
    if (found := _NOTE.match(query)) is None or (note := read_note(found[2].replace("''", "'"))) is None:
        return query, None
    rest = f"WITH {found[1] or ''}" * bool(found[3]) + query[found.end() :]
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
