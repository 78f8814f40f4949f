"""Adding and dropping foreign keys, and keeping them in step with changes to their tables' columns."""

from dataclasses import replace

from millpond_dialect.errors import SqlError, State
from millpond_dialect.postgres.constraints import ConstraintKind, Declared
from millpond_dialect.quoting import fold
from millpond_engine.capture.logs import fence
from millpond_engine.commands.writes.keys.checking import check_key
from millpond_engine.commands.writes.tables.definition import TableDefinition
from millpond_engine.commands.writes.tables.remaking import keep_writers_out
from millpond_engine.duck.resolution import relation_kind, table_columns
from millpond_engine.duck.results import Notice
from millpond_engine.model.constraints import ForeignKey
from millpond_engine.model.names import RESERVED_SCHEMAS, Name
from millpond_engine.query.postgres.types import kind_of
from millpond_engine.store.catalog.constraints import save_constraints
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor

_COMPARED_AS = {"int": "numeric", "date": "timestamp", "timestamptz": "timestamp"}


def add_foreign_key(transactor: Transactor, unit: Unit, table: Name, declared: Declared) -> None:
    """Add a foreign key, after checking the table's rows against it."""
    child = TableDefinition.read(unit, table)
    parent = TableDefinition.read(unit, _parent_of(transactor, unit, table, declared))
    columns = tuple(map(child.spelled, declared.columns))
    primary = next((each.columns for each in parent.constraints if each.kind is ConstraintKind.PRIMARY_KEY), ())
    parent_columns = tuple(map(parent.spelled, declared.parent_columns)) or primary
    if not parent_columns:
        raise SqlError(State.UNDEFINED_OBJECT, f'there is no primary key for referenced table "{parent.table.name}"')
    if len(columns) != len(parent_columns):
        raise SqlError(
            State.INVALID_FOREIGN_KEY, "number of referencing and referenced columns for foreign key disagree"
        )
    if not parent.is_unique(parent_columns):
        message = f'there is no unique constraint matching given keys for referenced table "{parent.table.name}"'
        raise SqlError(State.INVALID_FOREIGN_KEY, message)
    name = child.new_name(unit, declared.name, declared.kind, columns)
    key = ForeignKey(name, child.table, columns, parent.table, parent_columns, declared.options)
    _check_types(unit, key)
    tables = list({key.table, key.parent})
    keep_writers_out(unit, tables)
    fence(unit, tables)
    check_key(unit, key)
    record = unit.structure.constraints_of(table)
    save_constraints(unit, replace(record, table=child.table, foreign_keys=(*record.foreign_keys, key)))


def _check_types(unit: Unit, key: ForeignKey) -> None:
    """Refuse a key whose columns DuckDB could compare only by converting one of them, as it would text to a number."""

    def kinds(table: Name, columns: tuple[str, ...]) -> list[str]:
        types = {fold(each.name): kind_of(each.type) for each in table_columns(unit.connection, table)}
        return [_COMPARED_AS.get(types[fold(name)], types[fold(name)]) for name in columns]

    if kinds(key.table, key.columns) != kinds(key.parent, key.parent_columns):
        message = f'foreign key constraint "{key.name}" cannot be implemented'
        raise SqlError(State.DATATYPE_MISMATCH, message, detail="Its columns are of incompatible types.")


def _parent_of(transactor: Transactor, unit: Unit, table: Name, declared: Declared) -> Name:
    """Return the table that a key points at, which must be one whose every write the server checks."""
    parent = transactor.require_relation(declared.parent)
    is_servers = (
        parent in unit.structure.view_at or unit.structure.source_of(parent) or parent.key[1] in RESERVED_SCHEMAS
    )
    if is_servers or relation_kind(unit.connection, parent) != "table":
        raise SqlError(State.WRONG_OBJECT_TYPE, f'referenced relation "{parent.name}" is not an ordinary table')
    if parent.key[0] != table.key[0]:
        raise SqlError(State.INVALID_TABLE_DEFINITION, "a foreign key must point at a table in its own database")
    return parent


def find_foreign_key(unit: Unit, table: Name, name: str) -> ForeignKey | None:
    return next(
        (key for key in unit.structure.constraints_of(table).foreign_keys if fold(key.name) == fold(name)), None
    )


def replace_foreign_key(unit: Unit, old: ForeignKey, new: ForeignKey | None) -> None:
    """Put another key in this one's place, or with None, drop it."""
    record = unit.structure.constraints_of(old.table)
    keys = (new if key == old else key for key in record.foreign_keys)
    save_constraints(unit, replace(record, foreign_keys=tuple(filter(None, keys))))


def drop_dependent(unit: Unit, key: ForeignKey, dropped: str, *, cascade: bool) -> None:
    """Drop a key along with what it depends on, which takes CASCADE."""
    subject = f"constraint {key.name} on table {key.table.name}"
    if not cascade:
        raise SqlError(
            State.DEPENDENT_OBJECTS_STILL_EXIST,
            f"cannot drop {dropped} because other objects depend on it",
            detail=f"{subject} depends on {dropped}",
            hint="Use DROP ... CASCADE to drop the dependent objects too.",
        )
    unit.notices.append(Notice(f"drop cascades to {subject}"))
    replace_foreign_key(unit, key, None)


def require_keys(unit: Unit, new: TableDefinition, dropped: str, *, cascade: bool) -> None:
    """Drop the foreign keys that point at columns which are no longer unique in this definition of their table."""
    for key in unit.structure.keys_of(new.table):
        if key.parent == new.table and not new.is_unique(key.parent_columns):
            drop_dependent(unit, key, dropped, cascade=cascade)


def drop_column(unit: Unit, table: Name, column: str, *, cascade: bool) -> None:
    for key in unit.structure.keys_of(table):
        if key.table == table and fold(column) in map(fold, key.columns):
            replace_foreign_key(unit, key, None)
        elif key.parent == table and fold(column) in map(fold, key.parent_columns):
            drop_dependent(unit, key, f"column {column} of table {table.name}", cascade=cascade)


def rename_column(unit: Unit, table: Name, column: str, new_name: str) -> None:
    def renamed(owner: Name, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(new_name if owner == table and fold(each) == fold(column) else each for each in columns)

    for key in unit.structure.keys_of(table):
        columns, parent_columns = renamed(key.table, key.columns), renamed(key.parent, key.parent_columns)
        replace_foreign_key(unit, key, replace(key, columns=columns, parent_columns=parent_columns))


def check_column(unit: Unit, table: Name, column: str) -> None:
    """Check the foreign keys that have this column on either side, after its values have been converted."""
    for key in unit.structure.keys_of(table):
        if fold(column) in map(fold, (*key.columns, *key.parent_columns)):
            _check_types(unit, key)
            keep_writers_out(unit, list({key.table, key.parent}))
            check_key(unit, key)
