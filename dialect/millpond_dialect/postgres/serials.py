"""Finding SERIAL and IDENTITY columns, which in DuckDB need a default that draws from a sequence."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.edits import Edit
from millpond_dialect.postgres.columns import column_definitions
from millpond_dialect.postgres.sequences import SequenceOptions, read_identity_options
from millpond_dialect.quoting import quote_text

_SERIALS = {
    **dict.fromkeys(("smallserial", "serial2"), "SMALLINT"),
    **dict.fromkeys(("serial", "serial4"), "INTEGER"),
    **dict.fromkeys(("bigserial", "serial8"), "BIGINT"),
}
_WORDS = frozenset({*_SERIALS, "identity"})


@dataclass(frozen=True)
class Serial:
    """A SERIAL or IDENTITY column. `spelling` replaces those keywords by the column's type, or by nothing."""

    column: str
    spelling: Edit
    options: SequenceOptions = field(default_factory=SequenceOptions)
    is_always: bool = False

    @property
    def is_identity(self) -> bool:
        return not self.spelling.text

    def drawing_from(self, sequence_sql: str, not_null: bool) -> Edit:
        """Return the edit that turns the column into one whose default draws from this sequence."""
        default = f"{'NOT NULL ' if not_null else ''}DEFAULT nextval({quote_text(sequence_sql)})"
        return self.spelling._replace(text=f"{self.spelling.text} {default}".lstrip())


def may_have_serials(statement: Statement) -> bool:
    return statement.command in ("CREATE TABLE", "ALTER TABLE") and not _WORDS.isdisjoint(statement.words)


def find_serials(statement: Statement) -> Iterator[Serial]:
    text, tokens = statement.text, statement.tokens
    for column in column_definitions(text, tokens):
        name, declared = tokens[column[0]].value, tokens[column[1]]
        if declared.key in _SERIALS:
            yield Serial(name, Edit.of(declared, declared, _SERIALS[declared.key]))
            continue
        cursor = Cursor(text, tokens[column.start : column.stop])
        for first in range(2, len(column)):
            cursor.index = first
            if any(cursor.accept("generated", *when, "as", "identity") for when in (["always"], ["by", "default"])):
                is_always = cursor.tokens[first + 1].key == "always"
                options = read_identity_options(cursor)
                yield Serial(
                    name, Edit.of(cursor.tokens[first], cursor.tokens[cursor.index - 1], ""), options, is_always
                )
                break
