"""Reading the LIKE clauses of CREATE TABLE."""

from dataclasses import dataclass

from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.span import Span
from millpond_dialect.names import Parts
from millpond_dialect.postgres.columns import table_elements

_OPTIONS = (
    *("comments", "constraints", "defaults", "generated", "identity", "indexes"),
    *("compression", "statistics", "storage"),  # These only tune PostgreSQL's speed.
)


@dataclass(frozen=True)
class Like:
    """One LIKE clause. `included` has the options that are in force, in lower case."""

    source: Parts
    included: frozenset[str]
    span: Span


def read_likes(cursor: Cursor) -> list[Like]:
    """Return the LIKE clauses of the CREATE TABLE that a cursor is in."""
    elements = (Span(cursor, each.start, each.stop) for each in table_elements(cursor.text, cursor.tokens))
    return [_read_like(each) for each in elements if each.cursor().at("like")]


def _read_like(element: Span) -> Like:
    cursor = element.without_first(1).cursor()
    source, included = cursor.object_name(), frozenset[str]()
    while verb := cursor.choose("including", "excluding"):
        option = cursor.choose("all", *_OPTIONS) or cursor.fail("an option of LIKE, such as DEFAULTS or ALL")
        named = set(_OPTIONS) if option == "all" else {option}
        included = included | named if verb == "including" else included - named
    cursor.expect_end()
    return Like(source, included, element)
