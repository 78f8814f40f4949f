"""Making a table again with another definition, for the changes that DuckDB cannot make in place.

DuckDB does not drop a table that one of its own foreign keys points at, so the tables that refer to it are made again
too. Each ends with the rows that it had, so its change log goes on, and the views that read it are not affected.
"""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from graphlib import TopologicalSorter

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.capture.logs import without_triggers
from millpond_engine.capture.new_rows import FIRST_ROWID
from millpond_engine.commands.writes.tables.definition import TableDefinition
from millpond_engine.duck.resolution import is_temporary, table_columns
from millpond_engine.model.names import Name, scratch_table
from millpond_engine.store.catalog.tables import (
    client_triggers,
    column_comments,
    comment_on_column,
    create_index,
    entries_on,
    is_referenced,
)
from millpond_engine.store.foreign_keys import read_foreign_keys
from millpond_engine.store.transactions.unit import Unit, conflict

_KEY_COLUMNS = "referenced_table, constraint_column_names, referenced_column_names"


def remake(
    unit: Unit,
    new: TableDefinition,
    alter_columns: Callable[[], object] | None = None,
    *,
    values: Mapping[str, str] | None = None,
    renamed: Mapping[str, str] | None = None,
) -> None:
    """Give a table the constraints and indexes of `new`. The caller has turned off the table's own log triggers.

    `alter_columns` is called while the table has no rows, constraints or indexes. `values` has expressions for the new
    values of some columns, and `renamed` their new names, by their folded old names.
    """
    tables = _with_referencing_tables(unit, new.table)
    if not is_temporary(new.table):
        keep_writers_out(unit, tables)
    with ExitStack() as stack:
        for each in tables[1:]:
            if each in unit.structure.log_at:
                stack.enter_context(without_triggers(unit, each))
        others = [TableDefinition.read(unit, each) for each in tables[1:]]
        own = _SavedRows(unit, new.table, 0, values or {}, renamed or {})
        saved = [_SavedRows(unit, each.table, number, {}, {}) for number, each in enumerate(others, 1)]
        for each in reversed(tables):
            unit.write(f"DROP TABLE {each.sql}")
        if alter_columns:
            unit.write(replace(new, constraints=[]).sql)
            alter_columns()
            new = replace(new, columns=TableDefinition.read(unit, new.table).columns)
            unit.write(f"DROP TABLE {new.table.sql}")
        for rows, definition in zip([own, *saved], [new, *others], strict=True):
            rows.restore(definition)
    unit.footprint.updated.difference_update(tables)


def needs_remaking_to_index(unit: Unit, table: Name, *, is_unique: bool) -> bool:
    """Return whether a new index could keep deleted rows for good, and `remake` can prevent it.

    DuckDB leaves in a row that this transaction deletes, before or after, or that an older transaction still sees.
    That harms an index that is not unique only if this transaction also alters or renames the table.
    """
    if not (is_unique or table in unit.footprint.altered):
        return False
    if is_temporary(table) or table in unit.structure.view_at or client_triggers(unit.connection, table):
        return False
    stored = sum(size for (size,) in entries_on(unit.connection, table, "duckdb_tables", "estimated_size"))
    if not stored:
        return False
    hides_rowid = any(fold(each.name) == "rowid" for each in table_columns(unit.connection, table))
    if hides_rowid or (is_unique and not unit.is_autocommit):
        return True
    return unit.query(f"SELECT count(*) FROM {table.sql} WHERE rowid < {FIRST_ROWID}") != [(stored,)]


def keep_writers_out(unit: Unit, tables: list[Name]) -> None:
    """Make sure that no other transaction commits rows of these tables which this one does not see."""
    unit.redefine(each.name for each in tables)
    unit.touch(tables)
    unit.exclude_writers(tables)
    unit.alter(tables)
    for each in tables:
        unit.assume_unchanged(each)
        if unit.commits.written_since(each, unit.tick):
            raise conflict(f"'{each.name}' was written")


def _with_referencing_tables(unit: Unit, table: Name) -> list[Name]:
    """Return the table and those whose foreign keys lead to it, each after the ones that it points at."""
    by_table = read_foreign_keys(unit.db) if is_referenced(unit, table) else {}
    keys = {(key.child, key.parent) for links in by_table.values() for key in links}
    found = {table}
    while more := {child for child, parent in keys if parent in found} - found:
        found |= more
    parents = {each: {parent for child, parent in keys if child == each} & found - {each} for each in found}
    return list(TopologicalSorter(parents).static_order())


class _SavedRows:
    """A temporary copy of a table's rows, and its comments."""

    def __init__(
        self, unit: Unit, table: Name, number: int, values: Mapping[str, str], renamed: Mapping[str, str]
    ) -> None:
        self._unit, self._table = unit, table
        if entries_on(unit.connection, table, "duckdb_triggers", "trigger_name"):
            message = f"'{table.name}' must be rewritten for this change, which is not possible while it has triggers"
            raise SqlError(State.FEATURE_NOT_SUPPORTED, message, hint="Drop them, and create them again afterwards.")
        [(self._comment,)] = entries_on(unit.connection, table, "duckdb_tables", "comment")
        self._comments = {renamed.get(fold(name), name): text for name, text in column_comments(unit.db, table).items()}
        columns = entries_on(unit.connection, table, "duckdb_columns", "column_name, is_generated")
        self._values = {
            renamed.get(fold(name), name): values.get(fold(name)) or quote_name(name)
            for name, is_generated in columns
            if not is_generated
        }
        selected = ", ".join(f"{value} AS {quote_name(name)}" for name, value in self._values.items())
        self._copy = scratch_table(f"saved_{number}").sql
        unit.write(f"CREATE TEMP TABLE {self._copy} AS SELECT {selected} FROM {table.sql}")

    def restore(self, definition: TableDefinition) -> None:
        """Create the table by this definition, whose constraints DuckDB checks as the rows go in."""
        unit, table = self._unit, self._table
        unit.write(definition.sql)
        columns = ", ".join(quote_name(name) for name in self._values if fold(name) in definition.columns)
        insert = f"INSERT INTO {table.sql} ({columns}) SELECT {columns} FROM {self._copy} AS child"
        # DuckDB looks for a row's parent only among the rows of earlier statements.
        if is_ready := self._has_no_parent_in_copy():
            while unit.write(f"{insert} WHERE {is_ready}")[0][0]:
                unit.write(f"DELETE FROM {self._copy} AS child WHERE {is_ready}")
        unit.write(f"{insert}; DROP TABLE {self._copy}")
        if self._comment is not None:
            unit.write(f"COMMENT ON TABLE {table.sql} IS {quote_text(self._comment)}")
        for column, comment in self._comments.items():
            if fold(column) in definition.columns:
                unit.write(comment_on_column(table, column, comment))
        for index in definition.indexes:
            create_index(unit, index, table)

    def _has_no_parent_in_copy(self) -> str:
        """Return the condition that no row of the copy is `child`'s parent, or "" if no key points at its own table."""
        conditions = []
        for parent, own, theirs in entries_on(self._unit.connection, self._table, "duckdb_constraints", _KEY_COLUMNS):
            if parent and fold(parent) == self._table.key[2]:
                pairs = (f"child.{quote_name(a)} = parent.{quote_name(b)}" for a, b in zip(own, theirs, strict=True))
                conditions.append(f"NOT EXISTS (FROM {self._copy} AS parent WHERE {' AND '.join(pairs)})")
        return " AND ".join(conditions)
