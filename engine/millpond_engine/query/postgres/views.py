"""Writes a note of what was typed into a plain view's translation."""

import json

from millpond_dialect.pipeline.view_notes import NOTE_NAME, ViewNote, checksum
from millpond_dialect.quoting import quote_text
from millpond_engine.query.postgres.nodes import parse_query
from millpond_engine.query.syntax import parser, tree


def with_note(translation: str, note: ViewNote) -> str:
    query = parse_query(translation)
    text = json.dumps(note._replace(checksum=checksum(parser.render(query))))
    holder = tree.ctes_of(parse_query(f"WITH {NOTE_NAME} AS (SELECT {quote_text(text)}) SELECT 1"))
    return parser.render(query | {"cte_map": {"map": [*holder, *tree.ctes_of(query)]}})
