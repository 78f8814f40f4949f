"""ALTER TABLE on columns and constraints. DuckDB runs it in place where it can, and otherwise the table is remade."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.tokens import TokenKind
from millpond_dialect.postgres import tables as changes
from millpond_dialect.postgres.columns import with_column_renamed
from millpond_dialect.postgres.constraints import ConstraintKind, Declared
from millpond_dialect.quoting import fold
from millpond_engine.commands.writes.tables import foreign_keys as keys
from millpond_engine.commands.writes.tables.definition import (
    KEY_KINDS,
    Constraint,
    TableDefinition,
    is_in_index,
)
from millpond_engine.commands.writes.tables.identities import rename_identity, set_always
from millpond_engine.commands.writes.tables.remaking import needs_remaking_to_index, remake
from millpond_engine.duck.resolution import describe, is_temporary, relation_kind
from millpond_engine.duck.results import Notice, Result
from millpond_engine.model.names import Name
from millpond_engine.store.catalog.tables import is_referenced
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor


def alter_table(
    transactor: Transactor, unit: Unit, statement: Statement, table: Name, run: Callable[[Statement], Result]
) -> Result:
    """Run an ALTER TABLE that has one action. The caller has turned off the table's log triggers."""
    change, kind = changes.parse_table_change(statement), relation_kind(unit.connection, table)
    if change is None or kind == "view":
        return run(statement)
    if kind == "table":
        _Alteration(transactor, unit, statement, TableDefinition.read(unit, table), run).apply(change)
    elif not statement.cursor(2).at("if", "exists"):
        raise SqlError(State.UNDEFINED_TABLE, f'table "{table.name}" does not exist')
    return Result()


@dataclass(frozen=True)
class _Alteration:
    """One statement that alters the table which `old` describes. `run` hands a statement to DuckDB."""

    transactor: Transactor
    unit: Unit
    statement: Statement
    old: TableDefinition
    run: Callable[[Statement], Result]

    def apply(self, change: changes.TableChange) -> None:
        match change:
            case changes.AddColumn():
                self._add_column(change)
            case changes.DropColumn(column):
                self._drop_column(column)
            case changes.RenameColumn(column, new_name):
                self._rename_column(column, new_name)
            case changes.SetType(column, using):
                self._set_type(column, using)
            case changes.SetNullability():
                self._alter_columns(self.old, is_blocked=self._is_blocked or self._is_updated)
            case changes.AddConstraint(constraint):
                self._add_constraint(constraint)
            case changes.DropConstraint(name, if_exists):
                self._drop_constraint(name, if_exists)
            case changes.RenameConstraint(name, new_name):
                self._rename_constraint(name, new_name)
            case changes.ValidateConstraint(name):
                if not (self.old.constraint(name) or keys.find_foreign_key(self.unit, self.old.table, name)):
                    raise self._no_such_constraint(name)

    @property
    def _is_blocked(self) -> bool:
        """Whether an index or a foreign key of DuckDB's depends on the table, so that DuckDB refuses most changes."""
        return bool(self.old.indexes) or is_referenced(self.unit, self.old.table)

    @property
    def _is_updated(self) -> bool:
        """Whether this transaction has updated the table, after which DuckDB cannot check or index its rows."""
        return self.old.table in self.unit.footprint.updated

    @property
    def _may_keep_dropped_index(self) -> bool:
        """Whether this transaction may have dropped one of the table's indexes, which lasts until the commit."""
        return self.unit.footprint.drops_indexes

    @property
    def _names_zoned_type(self) -> bool:
        return (
            not self.statement.words.isdisjoint(("timestamptz", "timetz")) or {"with", "zone"} <= self.statement.words
        )

    @property
    def _cascades(self) -> bool:
        return "cascade" in self.statement.words

    def _alter_columns(self, new: TableDefinition, *, is_blocked: bool, **mappings: dict[str, str]) -> None:
        if is_blocked:
            remake(self.unit, new, partial(self.run, self.statement), **mappings)
        else:
            self.run(self.statement)
        new.keep_names(self.unit)

    def _add_column(self, change: changes.AddColumn) -> None:
        bare = replace(self, statement=classify(changes.without(self.statement, change.constraints)))
        is_new = fold(change.column) not in self.old.columns
        is_blocked = change.is_required and (change.is_computed or self._is_blocked or self._is_updated)
        has_text = any(token.kind is TokenKind.STRING for token in bare.statement.tokens)
        is_blocked |= has_text and self._names_zoned_type  # Recovery would read the default in another time zone.
        bare._alter_columns(self.old, is_blocked=is_new and is_blocked)
        if change.is_computed and not is_blocked:
            self.unit.footprint.updated.add(self.old.table)
        for constraint in change.constraints if is_new else ():
            replace(self, old=TableDefinition.read(self.unit, self.old.table))._add_constraint(constraint)

    def _drop_column(self, column: str) -> None:
        old, order = self.old, list(self.old.columns)
        if fold(column) not in order:
            self.run(self.statement)
            return
        set_always(self.unit, old.table, column, is_always=False)
        keys.drop_column(self.unit, old.table, column, cascade=self._cascades)
        kept = [each for each in old.constraints if not each.covers(column)]
        new = replace(old, constraints=kept, indexes=[each for each in old.indexes if not is_in_index(column, each)])
        later = order[order.index(fold(column)) :]
        moves_key = any(each.kind is not ConstraintKind.CHECK and any(map(each.covers, later)) for each in kept)
        is_blocked = kept != old.constraints or moves_key or self._is_blocked or self._may_keep_dropped_index
        self._alter_columns(new, is_blocked=is_blocked)

    def _rename_column(self, column: str, new_name: str) -> None:
        constraints = [
            replace(
                each,
                columns=tuple(new_name if fold(name) == fold(column) else name for name in each.columns),
                sql=with_column_renamed(each.sql, column, new_name),
            )
            for each in self.old.constraints
        ]
        indexes = [each.with_keys(with_column_renamed(each.keys, column, new_name)) for each in self.old.indexes]
        new = replace(self.old, constraints=constraints, indexes=indexes)
        if self._is_blocked:
            remake(self.unit, new, partial(self.run, self.statement), renamed={fold(column): new_name})
        else:
            self.run(self.statement)
        self._keep_names(new)
        rename_identity(self.unit, self.old.table, column, new_name)
        keys.rename_column(self.unit, self.old.table, column, new_name)

    def _set_type(self, column: str, using: str) -> None:
        is_constrained = any(each.covers(column) for each in self.old.constraints)
        is_blocked = is_constrained or self._is_blocked or self._may_keep_dropped_index
        # Recovery would compute the values again, without the session's time zone, schemas or random numbers.
        is_zoned = "TIME ZONE" in self.old.columns.get(fold(column), "") or self._names_zoned_type
        is_blocked |= (bool(using) or is_zoned) and not is_temporary(self.old.table)
        altering = self
        if is_blocked and using:
            # WHERE refuses aggregates and windows, as USING does.
            describe(self.unit.connection, f"FROM {self.old.table.sql} WHERE ({using}) IS NULL")
            altering = replace(self, statement=classify("NULL".join(self.statement.text.rsplit(using, 1))))
        altering._alter_columns(self.old, is_blocked=is_blocked, values={fold(column): using})
        keys.check_column(self.unit, self.old.table, column)

    def _add_constraint(self, declared: Declared) -> None:
        unit, old = self.unit, self.old
        if declared.parent and not is_temporary(old.table):
            keys.add_foreign_key(self.transactor, unit, old.table, declared)
            return
        is_key = declared.kind in KEY_KINDS
        is_in_place = is_key and not (self._is_blocked or self._is_updated or self._may_keep_dropped_index)
        is_in_place = is_in_place and not needs_remaking_to_index(unit, old.table, is_unique=True)
        if is_in_place:
            self.run(classify(f"ALTER TABLE {old.table.sql} ADD {declared.sql}"))
        else:
            added = Constraint("", declared.kind, declared.columns, declared.sql)
            remake(unit, replace(old, constraints=[*old.constraints, added]))
        new = TableDefinition.read(unit, old.table).with_names(unit, old.constraints, [declared])
        if is_in_place:
            self._keep_names(new)
        else:
            new.keep_names(unit)

    def _keep_names(self, new: TableDefinition) -> None:
        """Keep the names after a change that DuckDB has too. In its dialect, a table without any gets none."""
        if self.transactor.is_postgres or self.unit.structure.constraints_of(new.table).names:
            new.keep_names(self.unit)

    def _drop_constraint(self, name: str, if_exists: bool) -> None:
        unit, old = self.unit, self.old
        if key := keys.find_foreign_key(unit, old.table, name):
            keys.replace_foreign_key(unit, key, None)
        elif constraint := old.constraint(name):
            new = replace(old, constraints=[each for each in old.constraints if each is not constraint])
            keys.require_keys(unit, new, f"constraint {name}", cascade=self._cascades)
            remake(unit, new)
            new.keep_names(unit)
        elif if_exists:
            unit.notices.append(Notice(f"{self._no_such_constraint(name).message}, skipping"))
        else:
            raise self._no_such_constraint(name)

    def _rename_constraint(self, name: str, new_name: str) -> None:
        unit, old = self.unit, self.old
        old.new_name(unit, new_name, ConstraintKind.CHECK, ())
        if key := keys.find_foreign_key(unit, old.table, name):
            keys.replace_foreign_key(unit, key, replace(key, name=new_name))
        elif constraint := old.constraint(name):
            renamed = [replace(each, name=new_name) if each is constraint else each for each in old.constraints]
            replace(old, constraints=renamed).keep_names(unit)
        else:
            raise self._no_such_constraint(name)

    def _no_such_constraint(self, name: str) -> SqlError:
        return SqlError(
            State.UNDEFINED_OBJECT, f'constraint "{name}" of relation "{self.old.table.name}" does not exist'
        )
