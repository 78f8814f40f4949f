"""Enforcing foreign keys around each write: their actions run, and they are checked at its end or at the commit."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import partial
from weakref import WeakKeyDictionary

from millpond_dialect.classifying.statement import Statement, Verb
from millpond_dialect.dml.nodes import Insert, Update, assigned_columns
from millpond_dialect.errors import SqlError, State
from millpond_dialect.postgres.compound import SetConstraints
from millpond_dialect.postgres.constraints import KeyAction
from millpond_dialect.quoting import fold
from millpond_engine.capture.updating.table_update import TableUpdate
from millpond_engine.commands.writes.keys.actions import Action, for_removed_keys, for_updated_keys
from millpond_engine.commands.writes.keys.checking import check_key
from millpond_engine.duck.results import Result, Values
from millpond_engine.model.constraints import ForeignKey
from millpond_engine.model.names import Name
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.written import ROW_VERBS, Written


class _Doubt(Flag):
    """Why a key must be checked."""

    INSERTED = auto()
    UPDATED = auto()
    REMOVED = auto()
    RESTRICTED = auto()  # The check cannot be deferred.


@dataclass
class _Pending:
    """What one transaction has yet to do. `deferrals` has the choices of SET CONSTRAINTS, under "" for ALL."""

    doubts: dict[ForeignKey, _Doubt] = field(default_factory=dict)
    actions: deque[Action] = field(default_factory=deque)
    deferrals: dict[str, bool] = field(default_factory=dict)
    is_in_statement: bool = False

    def is_deferred(self, key: ForeignKey) -> bool:
        chosen = self.deferrals.get(fold(key.name), self.deferrals.get("", key.options.is_deferred))
        return key.options.is_deferrable and chosen and _Doubt.RESTRICTED not in self.doubts[key]

    def check(self, unit: Unit, is_due: Callable[[ForeignKey], bool]) -> None:
        for key in list(filter(is_due, self.doubts)):
            doubt = self.doubts.pop(key)
            check_key(unit, key, only_inserted=doubt is _Doubt.INSERTED, was_removed=_Doubt.REMOVED in doubt)


class ForeignKeys:
    """Enforces the server's foreign keys, for all sessions."""

    def __init__(self) -> None:
        self._pending: WeakKeyDictionary[Unit, _Pending] = WeakKeyDictionary()

    def write(
        self,
        unit: Unit,
        statement: Statement,
        values: Values,
        targets: Sequence[Written],
        write: Callable[[], Result],
        run: Callable[[Statement], object],
    ) -> Result:
        """Call `write`, which makes the statement's changes to `targets`. `run` runs any further write."""
        writes = _writes_with_keys(unit, targets) if unit.structure.constraints else []
        if not writes:
            return write()
        unit.begin()
        with self.as_one_statement(unit, run) as pending:
            doubts = [
                (key, doubt)
                for table, verb, is_direct in writes
                for key in unit.structure.keys_of(table)
                for doubt in _prepare(unit, pending, key, table, verb, statement if is_direct else None, values)
            ]
            result = write()
            unit.writes += 1
            for key, doubt in doubts if result.count != 0 or len(writes) > 1 or len(targets) > 1 else ():
                pending.doubts[key] = pending.doubts.get(key, doubt) | doubt
        return result

    @contextmanager
    def as_one_statement(self, unit: Unit, run: Callable[[Statement], object]) -> Iterator[_Pending]:
        """Hold back the actions and checks of the writes within, and do them at the end."""
        pending = self._pending_in(unit)
        if pending.is_in_statement:
            yield pending
            return
        pending.is_in_statement = True
        try:
            yield pending
            while pending.actions:
                action = pending.actions.popleft()
                if unit.query(f"{action.rows} LIMIT 1"):
                    run(action.statement)
                unit.write(f"DROP TABLE {action.copy.sql}")
            pending.check(unit, lambda key: not pending.is_deferred(key))
        finally:
            pending.is_in_statement = False
            pending.actions.clear()

    def before_definition(self, unit: Unit) -> None:
        """Make the deferred checks now, since DDL may rename, rewrite or drop what they read."""
        if pending := self._pending.get(unit):
            pending.check(unit, lambda key: True)

    def tables_to_check(self, unit: Unit) -> set[Name]:
        """Return the tables that the unit's deferred checks will read."""
        pending = self._pending.get(unit)
        return {table for key in pending.doubts for table in (key.table, key.parent)} if pending else set()

    def set_constraints(self, unit: Unit, statement: SetConstraints) -> None:
        known = {fold(key.name): key for record in unit.structure.constraints.values() for key in record.foreign_keys}
        for name in statement.names:
            if fold(name) not in known:
                raise SqlError(State.UNDEFINED_OBJECT, f'foreign key "{name}" does not exist')
            if statement.is_deferred and not known[fold(name)].options.is_deferrable:
                raise SqlError(State.WRONG_OBJECT_TYPE, f'constraint "{name}" is not deferrable')
        pending = self._pending_in(unit)
        chosen = dict.fromkeys(map(fold, statement.names or [""]), statement.is_deferred)
        pending.deferrals = pending.deferrals | chosen if statement.names else chosen
        unit.writes += 1  # This keeps the unit open, and with it the choice.
        pending.check(unit, lambda key: not pending.is_deferred(key))

    def _pending_in(self, unit: Unit) -> _Pending:
        if unit not in self._pending:
            self._pending[unit] = _Pending()
            unit.before_commit.append(partial(self.before_definition, unit))
            unit.at_end.append(partial(self._pending.pop, unit))
        return self._pending[unit]


def _writes_with_keys(unit: Unit, targets: Sequence[Written]) -> list[tuple[Name, Verb, bool]]:
    """Return each write to a table that has a foreign key at either end, and whether it is the statement's only one."""
    tables, features = unit.structure.foreign_keys_at, unit.store.features
    writes = [
        (each.name, each.verb, len(targets) == 1 and not each.write.nested) for each in targets if each.name in tables
    ]
    for target in (each.name for each in targets if features.may_have_triggers(each.name)):
        for verb in ROW_VERBS:
            names = features.written_by_triggers(target, [verb])
            writes += [(table, verb, False) for table in tables if table.key[2] in names]
    return writes


def _prepare(
    unit: Unit, pending: _Pending, key: ForeignKey, table: Name, verb: Verb, statement: Statement | None, values: Values
) -> Iterator[_Doubt]:
    """Queue the action that a write calls for, and yield why the key must be checked after it.

    `statement` is None if the write is only a part or a consequence of the client's.
    """
    if table == key.table and verb is not Verb.DELETE:
        if verb is not Verb.INSERT and _may_assign(statement, key.columns):
            yield _Doubt.UPDATED
        elif verb is not Verb.UPDATE:
            yield _Doubt.INSERTED
    if table != key.parent or verb is Verb.INSERT:
        return
    if verb is not Verb.DELETE and not _may_assign(statement, key.parent_columns):
        return
    action = {Verb.DELETE: key.options.on_delete, Verb.UPDATE: key.options.on_update}.get(verb)
    if verb is Verb.MERGE and statement and "update" not in statement.words:
        action = key.options.on_delete
    if action is KeyAction.RESTRICT or (statement and statement.command == "TRUNCATE TABLE"):
        yield _Doubt.REMOVED | _Doubt.RESTRICTED
        return
    if verb is Verb.UPDATE and action is KeyAction.CASCADE:
        if update := statement and TableUpdate.of(statement, table):
            pending.actions.append(for_updated_keys(unit, key, update, values))
    elif action and action is not KeyAction.NO_ACTION:
        pending.actions.append(for_removed_keys(unit, key, action))
    yield _Doubt.REMOVED


def _may_assign(statement: Statement | None, columns: Sequence[str]) -> bool:
    """Return whether a statement that changes existing rows may change one of these columns."""
    match statement and statement.dml:
        case Update(assignments=assignments):
            pass
        case Insert(conflict=conflict, or_action=None) if conflict:
            assignments = conflict.assignments
        case _:
            return True
    return not assigned_columns(assignments).isdisjoint(map(fold, columns))
