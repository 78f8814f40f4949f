"""A session's savepoints, the locks that it asks for by name, and its view of everyone's locks."""

from collections.abc import Iterable

from millpond_dialect.dml.locking import LockingClause
from millpond_dialect.dml.skipping import TableQuery
from millpond_dialect.names import Parts
from millpond_engine.commands import explicit_locks
from millpond_engine.commands.skipping_locked import Fetch, lock_free_rows
from millpond_engine.commands.transactions.admission import Admission
from millpond_engine.duck.results import Values
from millpond_engine.store.locks.manager import Lock
from millpond_engine.store.locks.modes import Mode, Scope
from millpond_engine.store.transactions.block import Transaction
from millpond_engine.store.transactions.journal import Unrepeatable
from millpond_engine.store.transactor import Transactor

_COSTLY_SECONDS = 1.0


class Locking:
    """One session's explicit locks. The connection must be free for those on tables and rows."""

    def __init__(self, admission: Admission, transactor: Transactor) -> None:
        self._admission, self._transactor = admission, transactor

    def lock_tables(self, names: Iterable[Parts], mode: Mode, *, nowait: bool) -> None:
        explicit_locks.lock_tables(self._admission, self._transactor, names, mode, nowait)

    def lock_rows(self, clause: LockingClause, values: Values) -> None:
        explicit_locks.lock_rows(self._admission, self._transactor, clause, values)

    def lock_free_rows(self, clause: LockingClause, query: TableQuery, values: Values, fetch: Fetch) -> str | None:
        """Lock the rows of a query with SKIP LOCKED, and return a query for them, or None if it must wait instead."""
        return lock_free_rows(self._admission, self._transactor, clause, query, values, fetch)

    def lock_advisory(self, key: tuple[int, ...], mode: Mode, scope: Scope, *, wait: bool) -> bool:
        return explicit_locks.lock_advisory(self._transactor, key, mode, scope, wait=wait)

    def unlock_advisory(self, key: tuple[int, ...], mode: Mode) -> bool:
        return explicit_locks.unlock_advisory(self._transactor, key, mode)

    def unlock_all_advisory(self) -> None:
        self._transactor.locks.release(Scope.SESSION)

    def all(self) -> list[Lock]:
        """Return the locks that any client or worker holds or waits for."""
        return self._transactor.store.locks.all()

    def blocking_pids(self, lock: Lock) -> list[int]:
        """Return the processes for which a request is waiting."""
        return sorted({each.owner.pid for each in self._transactor.store.locks.blockers(lock)})


class Savepoints:
    """The savepoints of a session's transaction block, by position from 0. The connection must be free."""

    def __init__(self, admission: Admission, transactor: Transactor) -> None:
        self._replayer, self._transactor = admission.replayer, transactor

    @property
    def _transaction(self) -> Transaction:
        assert self._transactor.transaction is not None
        return self._transactor.transaction

    @property
    def is_costly(self) -> bool:
        """Whether the block's writes took so long that a savepoint may have much to copy."""
        return self._transaction.journal.seconds > _COSTLY_SECONDS

    def add(self) -> int:
        """Add a savepoint, and return its position."""
        self._replayer.add_savepoint(self._transactor, self._transaction)
        return len(self._transaction.journal.savepoints) - 1

    def release(self, position: int) -> None:
        if transaction := self._transactor.transaction:
            del transaction.journal.savepoints[position:]

    def return_to(self, position: int) -> None:
        """Undo the writes and release the locks since a savepoint, and let a failed block go on."""
        self.release(position + 1)
        self._replayer.roll_back(self._transactor, self._transaction)
        self._transactor.resume()

    def abort(self) -> None:
        """Fail the block. What it has done since its last savepoint is dropped at once, so that nobody waits for it."""
        if transaction := self._transactor.transaction:
            transaction.failed = True
            self._replayer.abort(self._transactor, transaction)

    def forbid_replay(self, reason: str) -> None:
        """Record that the block has done something that cannot be done again."""
        self._transaction.journal.add(Unrepeatable(reason))
