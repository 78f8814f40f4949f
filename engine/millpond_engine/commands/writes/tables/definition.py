"""A table's definition, in parts that can be changed and put together again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from duckdb import DuckDBPyConnection

from millpond_dialect.classifying.classify import classify
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.tokens import tokenize
from millpond_dialect.postgres.columns import column_definitions, with_column_renamed
from millpond_dialect.postgres.constraints import ConstraintKind, Declared
from millpond_dialect.postgres.tables import declared_constraints, without
from millpond_dialect.quoting import fold
from millpond_engine.duck.resolution import is_temporary
from millpond_engine.model.constraints import ConstraintName, TableConstraints, default_name
from millpond_engine.model.names import Name
from millpond_engine.store.catalog.constraints import save_constraints
from millpond_engine.store.catalog.tables import Index, entries_on, indexes_on
from millpond_engine.store.transactions.unit import Unit

KEY_KINDS = (ConstraintKind.PRIMARY_KEY, ConstraintKind.UNIQUE)
_CONSTRAINT_FIELDS = "constraint_type, constraint_column_names, constraint_text"


@dataclass(frozen=True)
class Constraint:
    """A constraint that DuckDB enforces. `sql` is its element of CREATE TABLE."""

    name: str
    kind: ConstraintKind
    columns: tuple[str, ...]
    sql: str

    def covers(self, column: str) -> bool:
        return fold(column) in map(fold, self.columns)


def read_constraints(connection: DuckDBPyConnection, record: TableConstraints, table: Name) -> list[Constraint]:
    """Return the constraints that DuckDB enforces on a table, with the names that its record gives them."""
    rows = entries_on(connection, table, "duckdb_constraints", _CONSTRAINT_FIELDS)
    own = [(ConstraintKind(kind[0].lower()), tuple(names), text) for kind, names, text in rows if kind != "NOT NULL"]
    names = replace(record, table=table).name_each([each[:2] for each in own])
    return [Constraint(name, *each) for name, each in zip(names, own, strict=True)]


@dataclass(frozen=True)
class TableDefinition:
    """A table as DuckDB has it. `columns` maps each folded name to its definition, without keys or checks."""

    table: Name
    columns: dict[str, str]
    constraints: list[Constraint]
    indexes: list[Index]

    @classmethod
    def read(cls, unit: Unit, table: Name) -> "TableDefinition":
        [(name, sql)] = entries_on(unit.connection, table, "duckdb_tables", "table_name, sql")
        table, ddl = table.sibling(name), classify(sql)
        bare = Cursor(without(ddl, declared_constraints(ddl)))
        columns = {}
        for column in column_definitions(bare.text, bare.tokens):
            bare.index = column.stop
            columns[bare.tokens[column.start].folded] = bare.since(column.start)
        constraints = read_constraints(unit.connection, unit.structure.constraints_of(table), table)
        return cls(table, columns, constraints, indexes_on(unit, table))

    @property
    def sql(self) -> str:
        elements = ", ".join([*self.columns.values(), *(each.sql for each in self.constraints)])
        return f"CREATE {'TEMP ' if is_temporary(self.table) else ''}TABLE {self.table.sql} ({elements})"

    def constraint(self, name: str) -> Constraint | None:
        return next((each for each in self.constraints if fold(each.name) == fold(name)), None)

    def spelled(self, column: str) -> str:
        """Return a column's name in its stored letter case, or raise an error if there is no such column."""
        if fold(column) not in self.columns:
            raise SqlError(State.UNDEFINED_COLUMN, f'column "{column}" of relation "{self.table.name}" does not exist')
        return tokenize(self.columns[fold(column)])[0].value

    def is_unique(self, columns: Sequence[str]) -> bool:
        """Return whether a key or a unique index has just these columns."""
        keys = [each.columns for each in self.constraints if each.kind in KEY_KINDS]
        keys += [tuple(token.value for token in tokenize(each.keys)[1::2]) for each in self.indexes if each.is_unique]
        return any(sorted(map(fold, key)) == sorted(map(fold, columns)) for key in keys)

    def new_name(self, unit: Unit, given: str | None, kind: ConstraintKind, columns: tuple[str, ...]) -> str:
        """Return the name for a further constraint: the one that is given, which must be free, or else the default."""
        keys = unit.structure.constraints_of(self.table).foreign_keys
        taken = {fold(each.name) for each in self.constraints} | {fold(key.name) for key in keys}
        if given and fold(given) in taken:
            raise SqlError(
                State.DUPLICATE_OBJECT, f'constraint "{given}" for relation "{self.table.name}" already exists'
            )
        return given or default_name(self.table, kind, columns, taken)

    def keep_names(self, unit: Unit) -> None:
        """Store the names of the constraints, which DuckDB discards. A temporary table's get the default ones."""
        record = replace(unit.structure.constraints_of(self.table), table=self.table)
        names = tuple(ConstraintName(each.name, each.kind, each.columns) for each in self.constraints)
        defaults = TableConstraints(self.table).name_each([(each.kind, each.columns) for each in names])
        are_default = [each.name for each in names] == defaults
        if not is_temporary(self.table):
            save_constraints(unit, replace(record, names=() if are_default else names))

    def with_names(self, unit: Unit, old: list[Constraint], declared: list[Declared]) -> "TableDefinition":
        """Name the constraints of a table that had the `old` ones, and has just been given the `declared` ones."""
        named = replace(self, constraints=[])
        unnamed = list(self.constraints)
        for each in old:
            same = next(own for own in unnamed if own.kind is each.kind and own.columns == each.columns)
            unnamed.remove(same)
            named.constraints.append(replace(same, name=each.name))
        for wish in declared:
            columns = list(map(fold, wish.columns))
            fitting = (own for own in unnamed if own.kind is wish.kind)
            if own := next((x for x in fitting if not columns or list(map(fold, x.columns)) == columns), None):
                unnamed.remove(own)
                named.constraints.append(replace(own, name=named.new_name(unit, wish.name, own.kind, own.columns)))
        return named


def is_in_index(column: str, index: Index) -> bool:
    return with_column_renamed(index.keys, column, f"{column}_") != index.keys
