"""The locks that a client asks for by name: LOCK, FOR UPDATE and its kin, and advisory locks."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

from millpond_dialect.dml.equalities import fixed_columns
from millpond_dialect.dml.locking import LockingClause
from millpond_dialect.errors import SqlError, State
from millpond_dialect.names import Parts
from millpond_dialect.postgres.grants import Privilege
from millpond_engine.commands.access.checking import require_privilege
from millpond_engine.commands.transactions.admission import Admission
from millpond_engine.commands.transactions.claims import tables_behind
from millpond_engine.duck.results import Values
from millpond_engine.model.names import Name
from millpond_engine.store.locks.claim import Claim
from millpond_engine.store.locks.modes import LockType, Mode, Resource, Scope
from millpond_engine.store.locks.rows import Rows
from millpond_engine.store.transactor import Transactor

_MOST_LOCKS = 20_000
_ALSO_ALLOWING = {Mode.ACCESS_SHARE: [Privilege.SELECT], Mode.ROW_EXCLUSIVE: [Privilege.INSERT]}


def lock_tables(admission: Admission, transactor: Transactor, names: Iterable[Parts], mode: Mode, nowait: bool) -> None:
    if mode is not Mode.ACCESS_SHARE:
        _require_writer(transactor, "LOCK TABLE")
    tables: list[Name] = []
    for parts in names:
        name = transactor.require_relation(parts)
        require_privilege(transactor, name, Privilege.UPDATE, Privilege.DELETE, *_ALSO_ALLOWING.get(mode, ()))
        tables += tables_behind(transactor, name)
    take_locks(admission, transactor, [Claim(Resource(LockType.TABLE, table), mode) for table in tables], nowait=nowait)


def lock_rows(admission: Admission, transactor: Transactor, clause: LockingClause, values: Values) -> None:
    """Lock the rows that a query may return. Those of a target's table are left to the target."""
    claims, mode = [], row_lock_mode(transactor, clause)
    for name in filter(None, (lockable_table(transactor, parts) for parts in clause.tables)):
        for table in tables_behind(transactor, name):
            find = partial(fixed_columns, clause.condition, clause.qualifier)
            rows = Rows(table, find, values) if clause.condition and table == name else None
            claims.append(Claim(Resource(LockType.TABLE, table), Mode.ROW_SHARE))
            claims.append(Claim(Resource(LockType.ROWS, table), mode, rows))
    take_locks(admission, transactor, claims, nowait=clause.nowait)


def row_lock_mode(transactor: Transactor, clause: LockingClause) -> Mode:
    """Return the mode that a clause asks for, or raise an error if this session may lock no rows."""
    _require_writer(transactor, f"SELECT FOR {clause.strength.upper()}")
    return Mode.of(f"for {clause.strength}")


def lockable_table(transactor: Transactor, parts: Parts) -> Name | None:
    """Return the local table or view of this name, if there is one. Raise 42501 if the user may not lock its rows."""
    if name := transactor.resolve(parts):
        require_privilege(transactor, name, Privilege.UPDATE)
    return name


def take_locks(admission: Admission, transactor: Transactor, claims: Sequence[Claim], *, nowait: bool = False) -> None:
    """Take locks that a client has asked for, after which it must see what their last holders committed."""
    admission.lock(transactor, claims, nowait=nowait)
    _note_lock(transactor)


def lock_advisory(transactor: Transactor, key: tuple[int, ...], mode: Mode, scope: Scope, *, wait: bool) -> bool:
    if transactor.locks.total >= _MOST_LOCKS:
        raise SqlError(
            State.PROGRAM_LIMIT_EXCEEDED, f"a session that holds {_MOST_LOCKS:,} locks can take no advisory lock"
        )
    is_taken = transactor.locks.acquire(_advisory(transactor, key), mode, scope, seconds=math.inf if wait else 0)
    if is_taken:
        _note_lock(transactor)
    return is_taken


def unlock_advisory(transactor: Transactor, key: tuple[int, ...], mode: Mode) -> bool:
    """Release a session's lock once, and return whether it was held."""
    wanted = _advisory(transactor, key), mode
    return transactor.locks.release_where(Scope.SESSION, lambda lock: (lock.resource, lock.mode) == wanted, 1)


def _advisory(transactor: Transactor, key: tuple[int, ...]) -> Resource:
    return Resource(LockType.ADVISORY, Name(transactor.home[0], "", ""), key)


def _note_lock(transactor: Transactor) -> None:
    if transaction := transactor.transaction:
        transaction.locked_at = transactor.store.commits.tick()


def _require_writer(transactor: Transactor, command: str) -> None:
    transactor.require_writer()
    if transactor.transaction and transactor.transaction.read_only and command != "LOCK TABLE":
        raise SqlError(State.READ_ONLY_SQL_TRANSACTION, f"cannot execute {command} in a read-only transaction")
