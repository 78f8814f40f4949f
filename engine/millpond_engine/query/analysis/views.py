"""Reads the stored text of plain views."""

from dataclasses import dataclass
from functools import cached_property

from duckdb import DuckDBPyConnection

from millpond_dialect.classifying.lexed import lex
from millpond_dialect.lexing.tokens import tokenize
from millpond_dialect.postgres.view_notes import ViewNote, split_note
from millpond_dialect.quoting import fold, quote_text
from millpond_engine.model.names import Name

_VIEWS = "SELECT database_name, schema_name, view_name, sql, internal FROM system.main.duckdb_views()"


@dataclass(frozen=True)
class PlainView:
    name: Name
    column_names: tuple[str, ...]
    query: str
    definition: str
    note: ViewNote | None

    @cached_property
    def reads(self) -> set[str]:
        """The folded, unqualified names of the relations that it reads, or that what was typed for it reads."""
        texts = [self.query, self.note.text] if self.note else [self.query]
        return {fold(each.parts[-1]) for text in texts for each in lex(text).reads if each.names}


def read_view(connection: DuckDBPyConnection, name: Name) -> PlainView | None:
    """Return a plain view's definition, or None for one of DuckDB's own views."""
    text = quote_text(name.name)
    # DuckDB looks up an exact name without going through every view.
    for condition in (f"view_name = {text}", f"lower(view_name) = lower({text})"):
        query = f"{_VIEWS} WHERE {condition}"
        for *parts, sql, is_internal in connection.execute(query).fetchall():
            if Name(*parts) == name:
                return None if is_internal or not sql else split_view(Name(*parts), sql)
    return None


def split_view(name: Name, statement: str) -> PlainView:
    """Return the parts of the CREATE statement that DuckDB has for a view."""
    tokens = tokenize(statement)
    keys = [token.key for token in tokens]
    end = keys.index("as") if "as" in keys else len(keys) - 1
    start = keys.index("(") if "(" in keys[:end] else end
    column_names = tuple(token.value for token in tokens[start:end] if token.is_name)
    query, note = split_note(statement[tokens[end].end :])
    listed = statement[tokens[start].start : tokens[end].end]
    return PlainView(name, column_names, query, f"{listed} {query}" if note else listed + query, note)
