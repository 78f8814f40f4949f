"""Writes a note of what was typed into a plain view's translation, and tells whether a note belongs to a query."""

import json
from zlib import crc32

from millpond_dialect.postgres.view_notes import NOTE_NAME, ViewNote
from millpond_dialect.quoting import quote_text
from millpond_engine.query.postgres.nodes import parse_query
from millpond_engine.query.syntax import parser, tree


def checksum(query: str) -> int:
    """Return the checksum of a query as DuckDB writes it."""
    return crc32(query.strip(" ;\n").encode())


def with_note(translation: str, note: ViewNote) -> str:
    query = parse_query(translation)
    text = json.dumps(note._replace(checksum=checksum(parser.render(query))))
    holder = tree.ctes_of(parse_query(f"WITH {NOTE_NAME} AS (SELECT {quote_text(text)}) SELECT 1"))
    return parser.render(query | {"cte_map": {"map": [*holder, *tree.ctes_of(query)]}})
