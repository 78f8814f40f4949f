"""The stored text of plain views."""

from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import quote_text
from millpond_dialect.tokens import tokenize
from millpond_engine.names import Name


@dataclass(frozen=True)
class PlainView:
    name: Name
    column_names: tuple[str, ...]
    query: str
    definition: str


def read_view(connection: DuckDBPyConnection, name: Name) -> PlainView | None:
    """None for DuckDB's own views."""
    rows = connection.execute(f"""
        SELECT database_name, schema_name, view_name, sql FROM system.main.duckdb_views()
        WHERE lower(view_name) = lower({quote_text(name.name)}) AND NOT internal
    """).fetchall()
    return next((_split(Name(*parts), sql) for *parts, sql in rows if sql and Name(*parts) == name), None)


def _split(name: Name, statement: str) -> PlainView:
    tokens = tokenize(statement)
    keys = [token.key for token in tokens]
    end = keys.index("as")
    start = keys.index("(") if "(" in keys[:end] else end
    column_names = tuple(token.value for token in tokens[start:end] if token.is_name)
    return PlainView(name, column_names, statement[tokens[end].end :], statement[tokens[start].start :])
