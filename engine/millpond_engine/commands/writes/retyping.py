"""Refuses, as PostgreSQL does, to change the type of a column that a plain view uses."""

from contextlib import suppress

import duckdb

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.postgres.columns import altered_columns
from millpond_dialect.quoting import fold
from millpond_engine.model.names import Name
from millpond_engine.query.analysis import analyze
from millpond_engine.store.transactor import Transactor

_VIEWS_THAT_MENTION = """
SELECT database_name, schema_name, view_name FROM system.main.duckdb_views()
WHERE NOT internal AND contains(lower(replace(sql, '""', '"')), lower($1))
"""


def refuse_retyping(transactor: Transactor, alter: Statement) -> None:
    """Raise 0A000 if an ALTER TABLE changes the type of a column that a plain view uses."""
    columns = {each.name for each in altered_columns(alter.tokens) if each.type_index}
    if not columns or (table := transactor.resolve(alter.writes[0].name)) is None:
        return
    for view in (Name(*row) for row in transactor.db.query(_VIEWS_THAT_MENTION, table.name)):
        if used := columns & _columns_used(transactor, view, table):
            raise SqlError(
                State.FEATURE_NOT_SUPPORTED,
                "cannot alter type of a column used by a view or rule",
                detail=f'View {view.name} depends on column "{min(used)}".',
                hint="Drop the view, and define it again afterwards.",
            )


def _columns_used(transactor: Transactor, view: Name, table: Name) -> set[str]:
    """Return the folded names of the table's columns that a view reads, which are none if it does not bind."""
    with suppress(duckdb.Error, SqlError):
        tables = analyze(transactor.db.connection, f"FROM {view.sql}").tables
        return {fold(column.name) for column in tables.get(table, ())}
    return set()
