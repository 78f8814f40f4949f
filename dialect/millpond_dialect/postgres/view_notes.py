"""Keeps what was typed within a plain view's translation, so that it can be translated again for other types.

The note is a string in a CTE that nothing reads. It is therefore renamed, replaced and dropped with its view.
"""

import json
import re
from typing import NamedTuple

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
    """Return a view's query, as DuckDB writes it, without its note, and the note if there is one."""
    if (found := _NOTE.match(query)) is None:
        return query, None
    try:
        note = ViewNote(*json.loads(found[2].replace("''", "'")))
    except (ValueError, TypeError):
        return query, None
    return f"WITH {found[1] or ''}" * bool(found[3]) + query[found.end() :], note
