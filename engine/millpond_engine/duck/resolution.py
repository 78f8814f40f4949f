"""Resolves names as DuckDB does, but without scanning its catalog."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold
from millpond_engine.duck import seam
from millpond_engine.model.names import TEMP_DATABASE, Column, Name, numbered

SYSTEM, MAIN = "system", "main"
_SYSTEM_SCHEMAS = ("pg_catalog", "information_schema")

Entry = tuple[str, str]
"""A database and a schema. An empty database is the default one, and an empty schema is any."""


@dataclass(frozen=True)
class SearchPath:
    """The default database, and the schemas in which names are looked up."""

    database: str
    entries: tuple[Entry, ...]

    def inside(self, view: Name) -> "SearchPath":
        """Return the path by which a plain view's own query is bound."""
        callers = tuple((database or self.database, schema) for database, schema in self.entries)
        return SearchPath(self.database, ((view.database, view.schema), (view.database, ""), *callers))

    def candidates(self, connection: DuckDBPyConnection, parts: Sequence[str]) -> Iterator[Name]:
        """Yield the full names that `parts` may mean, in the order in which DuckDB tries them."""
        for database, schema in self._schemas(connection, parts[:-1]):
            yield Name(database or self.database, schema, parts[-1])

    def _schemas(self, connection: DuckDBPyConnection, qualifiers: Sequence[str]) -> list[Entry]:
        path = [(TEMP_DATABASE, MAIN), *self.entries, ("", MAIN), (SYSTEM, MAIN), (SYSTEM, "pg_catalog")]
        match qualifiers:
            case []:
                return [entry for entry in path if entry[1]]
            case [database] if seam.name_scope(connection, database) == "database":
                named = [entry for entry in path if entry[1] and fold(entry[0]) == fold(database)]
                return named or [(database, MAIN)]
            case [schema] if fold(schema) in _SYSTEM_SCHEMAS:
                return [(SYSTEM, schema)]
            case [schema]:
                named = [(database, schema) for database, name in path if fold(name) in (fold(schema), "")]
                return named or [("", schema)]
            case [database, schema] if seam.name_scope(connection, database) == "database":
                return [(database, schema)]
        return []  # a schema inside a schema, which a three-part name cannot express


_paths: WeakKeyDictionary[DuckDBPyConnection, tuple[int, SearchPath]] = WeakKeyDictionary()


def search_path(connection: DuckDBPyConnection) -> SearchPath:
    """Return the connection's search path, which is cached until a statement may have changed it."""
    version = seam.catalog_version(connection)
    known = _paths.get(connection)
    if known is None or known[0] != version:
        query = "SELECT system.main.current_database(), system.main.current_setting('search_path')"
        [(database, setting)] = connection.execute(query).fetchall()
        known = _paths[connection] = version, SearchPath(database, path_entries(setting))
    return known[1]


def path_entries(setting: str, database: str = "") -> tuple[Entry, ...]:
    """Parse the value of the search_path setting. A schema that names no database gets `database`."""
    return tuple((parts[0] if len(parts) > 1 else database, parts[-1]) for parts in split_names(setting))


def existing_schemas(connection: DuckDBPyConnection) -> dict[tuple[str, ...], Entry]:
    """Return every schema's database and name as they are spelled, keyed by the two folded."""
    rows = connection.execute("SELECT database_name, schema_name FROM system.main.duckdb_schemas()").fetchall()
    return {(fold(database), fold(schema)): (database, schema) for database, schema in rows}


def split_names(text: str) -> list[list[str]]:
    """Split `a."b.c",d` into [["a", "b.c"], ["d"]]. This is not SQL: a bare name may hold any character."""
    names = [[""]]
    pieces = text.split('"')
    for index, piece in enumerate(pieces):
        if index % 2:
            names[-1][-1] += piece
        elif not piece and 0 < index < len(pieces) - 1:
            names[-1][-1] += '"'
        else:
            (first, *rest), *others = [name.split(".") for name in piece.split(",")]
            names[-1][-1] += first
            names[-1] += rest
            names += others
    return names if text else []


def no_such_relation(parts: Sequence[str]) -> SqlError:
    return SqlError(State.UNDEFINED_TABLE, f'relation "{".".join(parts)}" does not exist')


def relation_kind(connection: DuckDBPyConnection, name: Name) -> str:
    """Return "table", "view" or "none", according to what has this name."""
    return seam.table_kind(connection, (name.database, name.schema, name.name))


def resolve(
    connection: DuckDBPyConnection,
    parts: Sequence[str],
    *,
    skip_temporary: bool = False,
    path: SearchPath | None = None,
) -> Name | None:
    """Return the existing table or view that `parts` names, in the letter case that was typed."""
    for name in (path or search_path(connection)).candidates(connection, parts):
        if not (skip_temporary and is_temporary(name)) and relation_kind(connection, name) != "none":
            return name
    return None


def resolve_new(connection: DuckDBPyConnection, parts: Sequence[str]) -> Name:
    """Return the full name that CREATE would give `parts`. The schema need not exist."""
    if len(parts) == 3:
        return Name(*parts)
    for name in search_path(connection).candidates(connection, parts):
        if not is_temporary(name) or (len(parts) == 2 and fold(parts[0]) == TEMP_DATABASE):
            return name
    raise SqlError(State.FEATURE_NOT_SUPPORTED, f'"{".".join(parts)}" is in a nested schema, which is not supported')


def find_sequence(connection: DuckDBPyConnection, parts: Sequence[str]) -> Name | None:
    """Return the sequence that `parts` names, in its stored letter case."""
    listing = "SELECT database_name, schema_name, sequence_name FROM system.main.duckdb_sequences()"
    sequences = {Name(*row): Name(*row) for row in connection.execute(listing).fetchall()}
    return next(filter(None, map(sequences.get, search_path(connection).candidates(connection, parts))), None)


def is_temporary(name: Name) -> bool:
    return name.key[0] == TEMP_DATABASE


def columns_of(signature: seam.Signature) -> tuple[Column, ...]:
    """Return a query's columns as CREATE TABLE AS would make them."""
    described = zip(numbered(signature.names), signature.types, strict=True)
    return tuple(Column(name, str(type_), seam.collation(type_) or None) for name, type_ in described)


def describe(connection: DuckDBPyConnection, query: str) -> tuple[Column, ...]:
    return columns_of(seam.bind(connection, query))


def table_columns(connection: DuckDBPyConnection, name: Name) -> tuple[Column, ...]:
    return describe(connection, f"FROM {name.sql}")
