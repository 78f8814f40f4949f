"""Reads the stored text of plain views."""

from dataclasses import dataclass
from functools import cached_property

from duckdb import DuckDBPyConnection

from millpond_dialect.classifying.lexed import lex
from millpond_dialect.lexing.tokens import tokenize
from millpond_dialect.pipeline.view_notes import ViewNote, split_note
from millpond_dialect.quoting import fold, quote_text
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.model.names import Name

_VIEWS = "SELECT database_name, schema_name, view_name, sql, internal FROM system.main.duckdb_views()"


@dataclass(frozen=True)
class PlainView:
    """A plain view as DuckDB has it. `stored` is its query with its `note`, if it has one, still inside."""

    name: Name
    column_names: tuple[str, ...]
    query: str
    definition: str
    note: ViewNote | None
    stored: str
    is_secure: bool

    @cached_property
    def reads(self) -> set[str]:
        """The folded, unqualified names of the relations that it reads, or that what was typed for it reads."""
        texts = [self.query, self.note.text] if self.note else [self.query]
        return {fold(each.parts[-1]) for text in texts for each in lex(text).reads if each.names}


def view_if_any(connection: DuckDBPyConnection, name: Name) -> PlainView | None:
    """Return the definition of a relation that may be a plain view. This is quick if it is none."""
    return read_view(connection, name) if relation_kind(connection, name) == "view" else None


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
    stored = statement[tokens[end].end :]
    query, note = split_note(stored)
    listed = statement[tokens[start].start : tokens[end].end]
    definition = f"{listed} {query}" if note else listed + query
    return PlainView(name, column_names, query, definition, note, stored, is_secure="secure" in keys[1:2])
