"""SKIP LOCKED, for a query of one table that has a unique column.

The query is run for the keys of the rows that nobody has locked. Those rows are then locked, and it is limited to them.
"""

from collections.abc import Callable, Sequence
from typing import Any

from millpond_dialect.dml.equalities import Constant
from millpond_dialect.dml.locking import LockingClause
from millpond_dialect.dml.skipping import TableQuery
from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_name
from millpond_engine.commands.explicit_locks import lockable_table, row_lock_mode, take_locks
from millpond_engine.commands.transactions.admission import Admission
from millpond_engine.duck.resolution import is_temporary, relation_kind
from millpond_engine.duck.results import Values
from millpond_engine.model.names import Name
from millpond_engine.store.locks.claim import Claim
from millpond_engine.store.locks.modes import LockType, Mode, Resource, Scope
from millpond_engine.store.locks.rows import MOST_ROW_LOCKS, Rows, value_of
from millpond_engine.store.transactor import Transactor

Fetch = Callable[[str], list[dict[str, Any]]]
"""Runs a query in the client's dialect, with the parameters of the client's statement."""


def lock_free_rows(
    admission: Admission, transactor: Transactor, clause: LockingClause, query: TableQuery, values: Values, fetch: Fetch
) -> str | None:
    """Lock the query's rows that others have not, and return a query for them. Return None if that cannot be done."""
    mode, table = row_lock_mode(transactor, clause), lockable_table(transactor, query.table)
    if table is None or is_temporary(table) or relation_kind(transactor.db.connection, table) != "table":
        return None
    take_locks(admission, transactor, [Claim(Resource(LockType.TABLE, table), Mode.ROW_SHARE)])
    keys = [key[0] for key in transactor.shape(table).keys if key and len(key) == 1]
    wants_many = query.limit is not None and value_of(query.limit, values) != 1
    condition = _Picker(admission, transactor, table, mode, keys, query, fetch).pick(wants_many) if keys else None
    return condition and query.sql(condition)


class _Picker:
    """Chooses and locks the rows of one query. `keys` are the table's unique columns."""

    def __init__(
        self,
        admission: Admission,
        transactor: Transactor,
        table: Name,
        mode: Mode,
        keys: Sequence[str],
        query: TableQuery,
        fetch: Fetch,
    ) -> None:
        self._admission, self._transactor, self._locks = admission, transactor, transactor.locks
        self._table, self._mode, self._keys, self._query, self._fetch = table, mode, keys, query, fetch

    def pick(self, wants_many: bool) -> str | None:
        """Return the condition for the rows that have been locked, or None if they are too many or have no keys.

        Transactions that take several rows, or `wants_many`, take turns. They may go on to write the rows in a way that
        locks the whole table, as a batch does, and would then deadlock.
        """
        has_turn = False
        while True:
            self._transactor.db.require_not_cancelled()
            taken = self._taken()
            found = self._find(f"NOT coalesce({' OR '.join([*(f'({each})' for each in taken), 'false'])}, false)")
            if not found:
                return "false"
            if (rows := self._rows(found)) is None:
                return None
            if (wants_many or len(found) > 1) and not has_turn:
                self._take(Claim(Resource(LockType.TABLE, self._table), Mode.SHARE_UPDATE_EXCLUSIVE))
                has_turn = True
                continue
            mark, condition = self._locks.count, rows.condition(self._keys)
            # Another transaction may have locked, changed and released one of them since they were found.
            if self._lock(rows, taken) and len(self._find(condition)) == len(found):
                return condition
            self._locks.release(Scope.TRANSACTION, mark)

    def _taken(self) -> set[str]:
        """Return a condition for each lock of another transaction that is in the way and names its rows by a key."""
        conditions = set()
        for lock in self._transactor.store.locks.on(Resource(LockType.ROWS, self._table)):
            if lock.rows and lock.owner is not self._locks and lock.mode.conflicts_with(self._mode):
                self._locks.learn_types(lock.rows)
                conditions.add(lock.rows.condition(self._keys))
        return conditions - {"true"}

    def _find(self, condition: str) -> list[dict[str, Any]]:
        """Return the keys of the query's rows, under this further condition."""
        aliases = {quote_name(key): quote_name(f"unique column {number}") for number, key in enumerate(self._keys)}
        inner = self._query.sql(condition, [f"{key} AS {alias}" for key, alias in aliases.items()])
        items = ", ".join(f"{alias} AS {key}" for key, alias in aliases.items())
        return self._fetch(f"SELECT {items} FROM ({inner}) AS found LIMIT {MOST_ROW_LOCKS + 1}")

    def _rows(self, found: list[dict[str, Any]]) -> Rows | None:
        columns = {key: [row[key] for row in found] for key in self._keys}
        fixed = {key: [Constant(str(x), is_string=True) for x in xs] for key, xs in columns.items() if None not in xs}
        rows = Rows(self._table, lambda: fixed, None)
        self._locks.learn_types(rows)
        return rows if len(found) <= MOST_ROW_LOCKS and rows.condition(self._keys) != "true" else None

    def _lock(self, rows: Rows, taken: set[str]) -> bool:
        """Lock the rows, or return False if others have locked more than `taken`. A lock without keys is waited for."""
        claim = Claim(Resource(LockType.ROWS, self._table), self._mode, rows)
        try:
            self._take(claim, nowait=True)
        except SqlError as error:
            if error.state is not State.LOCK_NOT_AVAILABLE:
                raise
            if self._taken() != taken:
                return False
            self._take(claim)
        return True

    def _take(self, claim: Claim, *, nowait: bool = False) -> None:
        take_locks(self._admission, self._transactor, [claim], nowait=nowait)
