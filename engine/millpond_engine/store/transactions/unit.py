"""One DuckDB transaction, with what the server must know of it: its catalog, its edits and its footprint."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Protocol

import duckdb

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold
from millpond_engine.duck.db import Db
from millpond_engine.duck.parsing import run_again
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.duck.results import Notice
from millpond_engine.model.catalog import Edits, Structure
from millpond_engine.model.names import TEMP_DATABASE, Name
from millpond_engine.model.records import Key
from millpond_engine.store.commits import ANY_NAME, Footprint
from millpond_engine.store.locks.locker import Locker
from millpond_engine.store.locks.modes import LockType, Mode, Resource, Scope
from millpond_engine.store.state import Store
from millpond_engine.store.table_shape import Shape

WRITERS_GRACE_SECONDS = 1.0
_ROLLBACK_SECONDS, _ROLLBACK_PAUSE_SECONDS = 60.0, 0.005
FENCE_MODE = Mode.SHARE_ROW_EXCLUSIVE


class Restart(Exception):
    """Raised to roll a replayable unit back and run its work again from a new snapshot.

    In between, `ahead` is committed in a unit of its own, and `before` is called.
    """

    def __init__(
        self,
        before: Callable[[], object] = lambda: None,
        *,
        ahead: Callable[[Unit], object] | None = None,
    ) -> None:
        self.before, self.ahead = before, ahead


def conflict(what: str) -> SqlError:
    """Return the serialization failure that says `what` happened in another transaction."""
    return SqlError(State.SERIALIZATION_FAILURE, f"could not serialize access: {what} in another transaction")


class Participant(Protocol):
    """A transaction on another system, which commits just before the unit that it belongs to."""

    def commit(self) -> None: ...

    def close(self) -> None:
        """Roll back whatever has not been committed."""


class Unit:
    """One DuckDB transaction.

    `tick` is no later than its snapshot, which DuckDB takes at the first read of each database. Every write before the
    tick `settled` had ended when it began. It `is_replayable` while it holds only the current statement's work.
    `writes` counts the steps that changed something. `is_own_work` marks the server's work, which is retried for longer
    after a conflict. A `participant` is its transaction on a target, which then counts as the one database that it
    writes.

    `at_end` are called however it ends. After a commit, each of its `follow_ups` is tried in a unit of its own, and
    then `afterwards` are called. `provisions` make again the server's temporary objects that it has made.
    It waits for a lock for `lock_seconds` at most.
    """

    def __init__(self, store: Store, db: Db, locks: Locker, *, is_client: bool, is_autocommit: bool) -> None:
        self.locks, self.lock_seconds = locks, math.inf if is_client else WRITERS_GRACE_SECONDS
        self.store, self.db, self.is_client, self.is_autocommit = store, db, is_client, is_autocommit
        self.connection, self.commits = db.connection, store.commits
        self.tick = self.commits.tick()
        self.settled = self.commits.settled_before()
        self.catalog = self.base = self.store.catalog
        self.edits = Edits()
        self.footprint = Footprint()
        self.database: str | None = None
        self.writes = 0
        self.is_replayable = True
        self.is_own_work = False
        self.is_begun = self.is_committed = False
        self.before_commit: list[Callable[[], object]] = []
        self.at_end: list[Callable[[], object]] = []
        self.afterwards: list[Callable[[], object]] = []
        self.follow_ups: list[Callable[[Unit], object]] = []
        self.provisions: dict[str, Callable[[], object]] = {}
        self.notices: list[Notice] = []
        self.scratch: list[Name] = []
        self.participant: Participant | None = None
        self.unconfirmed: set[Key] = set()
        self.redefinitions: list[str] = []
        self.followed = 0  # how many of them the plain views have been brought up to date with
        self._assumed: set[Name] = set()
        self._assumed_grants: set[Name] = set()
        self._snapshots: set[str] = set()

    @property
    def structure(self) -> Structure:
        return self.catalog.structure

    @cached_property
    def now(self) -> datetime:
        """The one moment as of which this transaction refreshes its views."""
        self.begin()
        [(microseconds,)] = run_again(self.connection, "SELECT system.main.epoch_us(system.main.now())", ())
        return self.store.clock.in_transaction(datetime.fromtimestamp(0, UTC) + timedelta(microseconds=microseconds))

    def schema_stamp(self, tables: Iterable[Name] = (), names: Collection[str] | None = None) -> int | None:
        """Return the tick of the last DDL on these names, unless this transaction is older or has its own such DDL."""
        if self.is_begun:
            self.fix_snapshot(tables)
        changed_at = self.commits.schema_changed_at(names)
        return None if changed_at is None or changed_at > self.tick or self.footprint.redefines(names) else changed_at

    def shape(self, table: Name) -> Shape:
        return self.store.shape(self, self.db, table)

    def begin(self) -> None:
        """Start DuckDB's transaction. A unit that is never begun runs one statement, which commits by itself."""
        if not self.is_begun:
            self.db.declare_lone_writes(False)
            self.is_begun = True  # DuckDB may have begun even if it reports an error.
            self.connection.begin()

    def query(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        """Run `sql` and return its rows. Without values it may be several statements."""
        return run_again(self.connection, sql, values) if values else self.connection.execute(sql).fetchall()

    def write(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        """Run `sql` as `query` does, and count it as a write."""
        self.writes += 1
        return self.query(sql, *values)

    def send_notices(self, notify: Callable[[Notice], object]) -> None:
        """Send the notices, which are held until the work has succeeded because it may be run more than once."""
        while self.notices:
            notify(self.notices.pop(0))

    def drop_scratch(self) -> None:
        while self.scratch:
            self.query(f"DROP TABLE {self.scratch.pop().sql}")

    def edit(self, edits: Edits) -> None:
        """Change this transaction's catalog. Others see the change when it commits."""
        self.commits.open(self.footprint)
        self.edits.extend(edits)
        self.catalog = self.catalog.edited(edits)
        if edits.views:
            self.change_schema()

    def write_in(self, database: str) -> None:
        """Record the database that this transaction writes, and refuse a second before anything is done there."""
        database = fold(database)
        if database == TEMP_DATABASE:
            return
        if self.database not in (None, database):
            raise SqlError(
                State.ACTIVE_SQL_TRANSACTION,
                f"This transaction writes to database '{self.database}', so it cannot also write to '{database}'",
                hint="DuckDB lets a transaction write one database. Commit first.",
            )
        self.database = database

    def touch(self, tables: Collection[Name]) -> None:
        """Lock these tables, and record that they are about to be written. Restart if their triggers have changed."""
        for table in tables:
            self._lock(LockType.TABLE, table, Mode.ROW_EXCLUSIVE)
        self.footprint.tables.update(tables)
        self.commits.open(self.footprint)
        if self.commits.altered_since(tables, self.tick):
            self.is_own_work = True
            if self.is_replayable:
                raise Restart

    def exclude_writers(self, tables: Collection[Name]) -> None:
        """Prepare for a fence: wait for these tables' open writers, and keep new ones out until this unit ends.

        Background work soon gives way to a slow writer, and is tried again later.
        """
        self.is_own_work = True
        for table in sorted(tables, key=lambda table: table.key):
            self._lock(LockType.TABLE, table, FENCE_MODE)
        if self.is_replayable and any(self.commits.written_since(table, self.tick) for table in tables):
            raise Restart

    def exclude_changes(self, table: Name) -> None:
        """Keep others from updating or deleting the table's rows until this unit ends. Inserts go on."""
        self.is_own_work = True
        self._lock(LockType.ROWS, table, Mode.FOR_NO_KEY_UPDATE)
        self.footprint.note_change(table, Mode.FOR_NO_KEY_UPDATE, None)
        if self.is_replayable and self.commits.changes_since(table, self.tick):
            raise Restart

    def try_fence(self, table: Name) -> bool:
        """Take the lock that a fence needs, unless that would take more than a moment."""
        resource = Resource(LockType.TABLE, table)
        return not self._is_held_for_long(resource) and self.locks.acquire(
            resource, FENCE_MODE, Scope.UNIT, seconds=WRITERS_GRACE_SECONDS
        )

    def _is_held_for_long(self, resource: Resource) -> bool:
        """Return whether a fence would have to wait for a slow writer, or for another fence."""
        long_ago = time.monotonic() - WRITERS_GRACE_SECONDS
        held = (lock for lock in self.store.locks.on(resource) if lock.owner is not self.locks)
        return any(
            FENCE_MODE.conflicts_with(lock.mode)
            and (lock.since < long_ago or (self.is_client and lock.mode >= FENCE_MODE))
            for lock in held
        )

    def _lock(self, kind: LockType, table: Name, mode: Mode) -> None:
        resource, locks, is_fence = Resource(kind, table), self.locks, mode is FENCE_MODE
        if locks.holds_for_unit(resource, mode):
            return
        gives_way = is_fence and not self.is_client and self._is_held_for_long(resource)
        if gives_way or not locks.acquire(resource, mode, Scope.UNIT, seconds=self.lock_seconds, yields=is_fence):
            self.is_own_work = True
            raise conflict(f"'{table.name}' is being written or altered")

    def alter(self, tables: Collection[Name]) -> None:
        """Wait for these tables' open writers, and record that their catalog entries are about to change.

        A schema or a database has no lock, so its open writers are not waited for, and fail at their commits.
        """
        for table in tables:
            self._lock(LockType.TABLE, table, FENCE_MODE)
        self.commits.open(self.footprint)
        while not self.commits.start_altering(self.footprint, tables, WRITERS_GRACE_SECONDS):
            self.db.require_not_cancelled()

    def start_commit(self) -> None:
        """Mark the transaction as committing, or raise a conflict. An unbegun unit calls this before its statement."""
        footprint = self.footprint
        is_due = footprint.first_write and not footprint.is_committing
        if is_due and (obstacle := self.commits.start_commit(footprint, self.tick)):
            raise conflict(obstacle)

    def redefine(self, names: Iterable[str]) -> None:
        """Record that this transaction's DDL changes what these unqualified names mean."""
        folded = set(map(fold, names))
        self.footprint.redefined |= folded
        self.redefinitions += folded
        self.change_schema()

    def change_schema(self) -> None:
        """Record that this transaction has DDL, so that cached answers about the schema expire."""
        self.commits.change_schema(self.footprint)
        self.db.forget_schema()

    def assume_unchanged(self, name: Name) -> None:
        """Fail the commit if another transaction has meanwhile changed a view, a log or the grants of this name."""
        self._assumed.add(name)
        self._check_assumption(name)

    def assume_grants_unchanged(self, name: Name) -> None:
        """Fail the commit if another transaction has meanwhile changed the grants of this name."""
        self._assumed_grants.add(name)
        self._check_grants(name)

    def fix_snapshot(self, tables: Iterable[Name]) -> None:
        """Make DuckDB take its snapshot of these tables' databases now, rather than at the first read."""
        for table in tables:
            if table.key[0] not in self._snapshots:
                self.begin()
                relation_kind(self.connection, table)
                self._snapshots.add(table.key[0])

    def fix_all_snapshots(self) -> None:
        """Make DuckDB take its snapshot of every database now. No commit may start between one and the next."""
        databases = [Name(each.name, "main", "") for each in self.structure.databases.values() if each.is_duckdbs]
        with self.commits.holding_back([ANY_NAME]) if len(databases) > 1 else nullcontext():
            self.fix_snapshot(databases)

    def has_changed(self, table: Name, tick: int) -> bool:
        """Return False only if this transaction sees the table as it was at `tick`.

        A commit that came after the answer and before the snapshot would make it wrong, so the snapshot comes first.
        """
        self.fix_snapshot([table])
        return self.footprint.includes(table) or self.commits.written_since(table, tick)

    def has_outdated_logs(self) -> bool:
        """Return whether logs have changed since the unit began, so that its snapshot may not match its catalog."""
        with self.store.catalog_lock:
            return self.store.catalog.structure.logs is not self.base.structure.logs

    def commit(self) -> None:
        self.start_commit()
        for action in self.before_commit:
            action()
        for prepare in self.store.before_commit if self.edits else ():
            prepare(self)
        if self.participant:
            with closing(self.participant):
                self.participant.commit()
        if self.edits or self._assumed:
            with self.store.catalog_lock:
                self._commit_and_publish()
        elif self.is_begun:
            self.connection.commit()
        self.is_committed = True
        self._end(committed=True)

    def rollback(self) -> None:
        if self.participant:
            self.participant.close()
        try:
            if self.is_begun:
                self._roll_back()
        finally:
            self._end(committed=self.footprint.is_committing)

    def _roll_back(self) -> None:
        """End DuckDB's transaction. Even that takes memory, and the connection is of no use until it has succeeded."""
        deadline = time.monotonic() + _ROLLBACK_SECONDS
        # A commit that failed has already ended it, and so has losing the database.
        with suppress(duckdb.TransactionException, duckdb.FatalException, duckdb.ConnectionException):
            while True:
                try:
                    self.connection.rollback()
                    return
                except duckdb.OutOfMemoryException:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(_ROLLBACK_PAUSE_SECONDS)

    def _end(self, *, committed: bool) -> None:
        self.commits.close(self.footprint, committed=committed)
        while self.at_end:
            self.at_end.pop()()

    def _commit_and_publish(self) -> None:
        for name in self._assumed:
            self._check_assumption(name)
        for name in self._assumed_grants:
            self._check_grants(name)
        if self.database and self.database not in self.store.catalog.structure.databases.keys() | self.edits.databases:
            raise conflict(f"database '{self.database}' was detached")
        is_latest = self.store.catalog is self.base
        catalog = self.catalog if is_latest else self.store.catalog.edited(self.edits)
        if not is_latest and not self.edits.databases:
            for view in filter(None, self.edits.views.values()):
                catalog.structure.graph.refuse_cycle_through(view)
        if self.is_begun:
            self.connection.commit()
        self.store.catalog = catalog

    def _check_assumption(self, name: Name) -> None:
        then, now = self.base.structure, self.store.catalog.structure
        if then is not now and (
            then.log_at.get(name) is not now.log_at.get(name) or then.view_at.get(name) is not now.view_at.get(name)
        ):
            self.is_own_work = True
            raise conflict(f"a materialized view on '{name.name}' was defined or changed")
        self._check_grants(name)

    def _check_grants(self, name: Name) -> None:
        if self.base.structure.grants.get(name) != self.store.catalog.structure.grants.get(name):
            raise conflict(f"the privileges on '{name.name or name.schema or name.database}' were changed")
