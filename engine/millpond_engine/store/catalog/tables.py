"""A table's indexes, comments and foreign keys, which need care when it is replaced or renamed."""

from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from duckdb import DuckDBPyConnection

from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.names import Parts
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.duck.db import Db
from millpond_engine.duck.resolution import search_path
from millpond_engine.model.names import RESERVED_PREFIX, Column, Name
from millpond_engine.store.transactions.unit import Unit

_COMMENTS = """
FROM (
    SELECT database_name, schema_name, table_name AS name, comment FROM system.main.duckdb_tables()
    UNION ALL SELECT database_name, schema_name, view_name, comment FROM system.main.duckdb_views()
) WHERE lower(name) = lower($1)
"""


@dataclass(frozen=True)
class Index:
    name: str
    sql: str
    comment: str | None

    @property
    def is_unique(self) -> bool:
        return Cursor(self.sql).at("create", "unique")

    @property
    def keys(self) -> str:
        """The index's columns or expressions, in brackets."""
        cursor = Cursor(self.sql)
        cursor.until("(")
        return f"({cursor.group()})"

    def with_keys(self, keys: str) -> "Index":
        return replace(self, sql=keys.join(self.sql.rsplit(self.keys, 1)))

    def create_on(self, table: Name) -> str:
        """Return SQL that creates this index, with its comment, on another table."""
        cursor = Cursor(self.sql)
        cursor.until("using", "(")
        head = f"CREATE {'UNIQUE ' if self.is_unique else ''}INDEX {quote_name(self.name)} ON {table.sql}"
        return (
            f"{head} {cursor.until()}; COMMENT ON INDEX {table.sibling(self.name).sql} IS {quote_text(self.comment)};"
        )


def entries_on(connection: DuckDBPyConnection, table: Name, function: str, columns: str) -> list[tuple[Any, ...]]:
    """Return the rows about one table, in any letter case, from a function such as duckdb_indexes()."""
    rows = connection.execute(
        f"SELECT database_name, schema_name, table_name, {columns} FROM system.main.{function}()"
        " WHERE lower(table_name) = lower($1)",
        [table.name],
    ).fetchall()
    return [row[3:] for row in rows if Name(*row[:3]) == table]


def client_triggers(connection: DuckDBPyConnection, table: Name) -> list[tuple[str, str]]:
    """Return the event and the SQL of each trigger that a client has put on the table."""
    triggers = entries_on(connection, table, "duckdb_triggers", "trigger_name, event_manipulation, sql")
    return [(event, sql) for name, event, sql in triggers if not name.startswith(RESERVED_PREFIX)]


def free_name(table: Name, suffix: str, taken: Container[Name]) -> Name:
    """Return a name for a table's index or sequence. As in PostgreSQL, a number is added to a name that is taken."""
    names = (table.sibling(f"{table.name}_{suffix}{number or ''}") for number in count())
    return next(name for name in names if name not in taken)


def indexes_on(unit: Unit, table: Name) -> list[Index]:
    return [Index(*row) for row in entries_on(unit.connection, table, "duckdb_indexes", "index_name, sql, comment")]


def find_index(unit: Unit, name: Parts) -> tuple[Name, Index] | None:
    """Return the index that a name means in the session's search path, and its table."""
    columns = "database_name, schema_name, table_name, index_name, sql, comment"
    rows = unit.query(f"SELECT {columns} FROM system.main.duckdb_indexes()")
    found = {Name(row[0], row[1], row[3]): (Name(*row[:3]), Index(*row[3:])) for row in rows}
    meanings = search_path(unit.connection).candidates(unit.connection, name)
    return next((found[each] for each in meanings if each in found), None)


def comment_of(db: Db, relation: Name) -> str | None:
    """Return the comment on a table or a plain view."""
    comments = {Name(*row[:3]): row[3] for row in db.query(_COMMENTS, relation.name)}
    comment: str | None = comments[relation]
    return comment


def column_comments(db: Db, table: Name) -> dict[str, str]:
    return {
        name: text for name, text in entries_on(db.connection, table, "duckdb_columns", "column_name, comment") if text
    }


def comment_on_column(table: Name, column: str, comment: str) -> str:
    return f"COMMENT ON COLUMN {table.sql}.{quote_name(column)} IS {quote_text(comment)};"


def kept_comments(table: Name, comments: Mapping[str, str], columns: Iterable[Column]) -> list[str]:
    """Return the statements that give a replaced table or view the `comments` of the `columns` that it still has."""
    names = {fold(column.name) for column in columns}
    return [comment_on_column(table, name, text) for name, text in comments.items() if fold(name) in names]


def create_index(unit: Unit, index: Index, table: Name) -> None:
    unit.footprint.indexed.add(table)
    unit.write(index.create_on(table))


def needs_copy_to_rename(unit: Unit, table: Name, renamed: Name) -> bool:
    """Return whether renaming the table in place would leave a write-ahead log that DuckDB cannot replay.

    DuckDB logs CREATE INDEX with the name that its table has at the commit, even if the index is dropped by then.
    """
    return table in unit.footprint.indexed and renamed != table


@contextmanager
def indexes_moved(unit: Unit, table: Name, renamed: Name) -> Iterator[None]:
    """Drop a table's indexes and create them again after a rename, which DuckDB refuses while it has any."""
    unit.store.features.note_rename(table, renamed)
    indexes = indexes_on(unit, table)
    if indexes and table in unit.structure.view_at and not unit.is_autocommit:
        # This has the view copied, since the new indexes could keep rows that a refresh in this transaction deletes.
        unit.footprint.indexed.add(table)
    for index in indexes:
        unit.write(f"DROP INDEX {table.sibling(index.name).sql}")
    yield
    for index in indexes:
        create_index(unit, index, renamed)


def is_referenced(unit: Unit, table: Name) -> bool:
    """Return whether a foreign key points at the table."""
    return unit.store.features.may_be_referenced(table) and bool(unit.shape(table).references)


def referenced_tables(unit: Unit, table: Name) -> list[Name]:
    """Return the tables that this one's foreign keys point at."""
    if not unit.store.features.may_have_foreign_keys:
        return []
    rows = entries_on(unit.connection, table, "duckdb_constraints", "referenced_table")
    return [table.sibling(name) for (name,) in rows if name]
