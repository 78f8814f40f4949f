"""Running work in transactions, for one client or one of the server's workers."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Protocol, Self, TypeVar

import duckdb

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.names import Parts
from millpond_dialect.quoting import fold
from millpond_engine.duck.db import Db
from millpond_engine.duck.errors import translate
from millpond_engine.duck.opening import DEFAULT_SCHEMA
from millpond_engine.duck.resolution import no_such_relation, resolve
from millpond_engine.duck.results import Notice
from millpond_engine.model.catalog import Catalog
from millpond_engine.model.names import Name
from millpond_engine.model.privileges import Role, changes_unreadable_rows
from millpond_engine.model.records import View
from millpond_engine.store.activity import REFRESH_WORKER, Activity
from millpond_engine.store.foreign_keys import KeyLink, enforced_by_server
from millpond_engine.store.ids import Counter
from millpond_engine.store.locks.locker import Locker
from millpond_engine.store.locks.modes import Scope
from millpond_engine.store.schema_cache import SchemaCache, SchemaReader
from millpond_engine.store.sequences import diversion
from millpond_engine.store.sequences.guard import SequenceGuard
from millpond_engine.store.state import Store
from millpond_engine.store.table_shape import Shape
from millpond_engine.store.transactions.block import Isolation, Transaction
from millpond_engine.store.transactions.checkpoint_pause import CheckpointPause, Hold
from millpond_engine.store.transactions.retry import BRIEF_SECONDS, attempt
from millpond_engine.store.transactions.unit import Unit

T = TypeVar("T")

_KEYS_VIOLATED = {State.UNIQUE_VIOLATION: "unique", State.FOREIGN_KEY_VIOLATION: "foreign key"}

SERVER_USER = "millpond"

MAY_INVALIDATE = (State.OUT_OF_MEMORY, State.DISK_FULL, State.IO_ERROR, State.INTERNAL_ERROR, State.CRASH_SHUTDOWN)


class CommitListener(Protocol):
    def notice_commit(self, transactor: Transactor, unit: Unit) -> None:
        """Learn of a commit that wrote something, on the thread that made it."""


class Transactors:
    """All the transactors that are open, by process id. `recover` reopens the database if DuckDB has invalidated it.

    Each of the `followers` is given the names that a unit has redefined, while it can still write.
    """

    def __init__(self, store: Store, recover: Callable[[], object]) -> None:
        self.followers: list[Callable[[Transactor, Unit, Collection[str]], object]] = []
        self.store, self.recover = store, recover
        self.open: dict[int, Transactor] = {}
        self.listeners: list[CommitListener] = []
        self.pause = CheckpointPause(store, self.all)
        self.pids = Counter()
        self.background_runs: dict[Unit, float] = {}
        diversion.install(store.instance)

    def all(self) -> list[Transactor]:
        return list(self.open.values())

    def age_of_background_runs(self) -> float | None:
        """Return for how many seconds the oldest background refresh has run, or None if there is none."""
        starts = list(self.background_runs.values())
        return time.monotonic() - min(starts) if starts else None

    def worker(self, backend_type: str) -> Transactor:
        """Open a transactor for the server's own work, which pg_stat_activity shows under this type."""
        transactor = Transactor(self)
        transactor.activity.backend_type = backend_type
        return transactor


class Transactor:
    """One client's or worker's connection and transaction. It is used by one thread at a time.

    `transaction` is the client's transaction block, if it is in one, and `unit` DuckDB's transaction, if that is open.
    A name that no attached database has selects the served one. `depth` counts the calls of `atomically` under way,
    and it `is_writing` while a client's write runs, or is replayed. `prepare_unit` is given each new unit.
    """

    def __init__(
        self,
        peers: Transactors,
        database: str | None = None,
        *,
        user: str = SERVER_USER,
        role: Role = Role.READ_WRITE,
        notify: Callable[[Notice], object] = lambda notice: None,
        terminate: Callable[[SqlError], object] | None = None,
    ) -> None:
        self.peers, self.store = peers, peers.store
        self.pid, self.home = peers.pids.next(), _home(peers.store, database)
        self.user, self.role = user, role
        self.read_only, self.is_restricted = role is Role.READ_ONLY, role is Role.RESTRICTED
        self.notify, self.terminate = notify, terminate
        self.activity = Activity()
        self.is_postgres = False  # whether the statement at hand is in PostgreSQL's dialect
        self.transaction: Transaction | None = None
        self.unit: Unit | None = None
        self.db = Db(self.store.instance, self.home, self._lose_transaction)
        is_text_collated = bool(self.store.defaults.get("default_collation"))
        self.locks = Locker(self.store.locks, self.pid, self.db, is_text_collated=is_text_collated)
        self.depth = self.commit_count = 0
        self.prepare_unit: Callable[[Unit], object] | None = None
        self.is_helper = self.is_writing = False
        self._resolved: SchemaCache[Hashable, Name | None] = SchemaCache(lambda name: filter(None, [name]))
        self.sequences = SequenceGuard(self)
        peers.open[self.pid] = self

    def cancel(self) -> None:
        """Cancel the running statement. Any thread may call this."""
        self.db.cancel()

    def disconnect(self) -> None:
        """Close the connection, from any thread, because the database is being closed."""
        self.db.disconnect()
        self.sequences.close()
        if transaction := self.transaction:
            transaction.journal.forget()
        if unit := self.unit:
            self.store.commits.close(unit.footprint, committed=True)
        self.release_holds()

    def close(self) -> None:
        try:
            self.rollback()
        finally:
            self.peers.open.pop(self.pid, None)
            self.locks.release(Scope.SESSION)
            self.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def is_client(self) -> bool:
        return self.activity.backend_type == Activity.backend_type

    @property
    def is_refresh_worker(self) -> bool:
        return self.activity.backend_type == REFRESH_WORKER

    @property
    def patience(self) -> float:
        """How many seconds a conflict with the server's own work is retried. It is short for a worker."""
        seconds = self.store.settings.pipeline.conflict_wait_seconds if self.is_client else BRIEF_SECONDS
        return min(seconds, self.locks.timeout or seconds)

    @property
    def catalog(self) -> Catalog:
        return self.unit.catalog if self.unit else self.store.catalog

    def views(self) -> list[View]:
        return self.catalog.structure.in_creation_order

    @property
    def committed(self) -> SchemaReader[int]:
        """This transactor's view of the schema without its temporary objects, for caches that sessions share."""
        return self.unit or self.store

    def schema_stamp(self, tables: Iterable[Name] = (), names: Collection[str] | None = None) -> Hashable | None:
        """Return a stamp of the schema as this transactor alone sees it, with its own DDL and temporary objects."""
        unit = self.unit
        tick = (unit or self.store).schema_stamp(tables, names)
        if tick is None and unit and unit.is_begun:
            tick = unit.tick  # What a transaction has read of the schema holds until it ends or runs DDL.
        return None if tick is None else (self.pid, tick, self.db.schema_changes)

    def resolve(self, parts: Parts) -> Name | None:
        """Return the table or view that a name means here, if there is one."""
        connection, settings = self.db.connection, self.db.settings
        key = parts, settings.in_force.search_path
        return self._resolved.get(self, key, lambda: resolve(connection, parts, path=settings.search_path))

    def require_relation(self, parts: Parts) -> Name:
        """Return the table or view that a name means here, or raise 42P01."""
        if (name := self.resolve(parts)) is None:
            raise no_such_relation(parts)
        return name

    def require_writer(self) -> None:
        """Raise 42501 if the user is read-only."""
        if self.read_only:
            raise SqlError(State.INSUFFICIENT_PRIVILEGE, f'permission denied: user "{self.user}" is read-only')

    def shape(self, table: Name) -> Shape:
        return self.store.shape(self.committed, self.db, table)

    def foreign_keys(self, table: Name) -> list[KeyLink]:
        structure = self.catalog.structure
        return self.store.foreign_keys(self.committed, self.db, table) + enforced_by_server(structure, table)

    def begin(self, isolation: Isolation = Isolation.READ_COMMITTED, read_only: bool = False) -> None:
        if self.transaction is None:
            self.transaction = Transaction(isolation, read_only)
            self.activity.xact_start = datetime.now(UTC)

    def commit(self) -> None:
        """Commit the transaction block, or roll it back if it has failed."""
        try:
            self.commit_writes()
        finally:
            self.rollback()

    def commit_writes(self) -> None:
        """Commit the block's unit, but keep the block and its locks, so that it can be replayed if that fails."""
        try:
            if self.transaction and self.unit and not self.transaction.failed:
                self.commit_unit(self.unit_to_commit(self.transaction, self.unit))
        except Exception as error:
            self.abandon_unit()
            raise self.translated(error) from error

    def unit_to_commit(self, transaction: Transaction, unit: Unit) -> Unit:
        """Return the unit that has the block's writes. A client's session may first replay them in a new one."""
        return unit

    def rollback(self) -> None:
        self.transaction = self.activity.xact_start = None
        try:
            self.abandon_unit()
        finally:
            self.locks.release(Scope.TRANSACTION)

    def end_statement(self) -> None:
        """Release the locks of a statement that ran outside any transaction block."""
        if self.activity.xact_start is None and self.unit is None:
            self.locks.release(Scope.TRANSACTION)

    def fail(self) -> None:
        """Mark the transaction block as failed, so that it refuses further statements."""
        if self.transaction:
            self.transaction.failed = True

    def resume(self) -> None:
        """Let a failed transaction block go on, once what made it fail has been undone."""
        if self.transaction:
            self.transaction.failed = False

    def take_snapshot(self) -> None:
        """Open the unit before a read, if the transaction block is to have just one snapshot."""
        if self.unit is None and self.transaction and self.transaction.isolation.has_one_snapshot:
            self.atomically(lambda unit: None)

    def atomically(self, work: Callable[[Unit], T], *, bare: bool = False, repeatable: bool = True) -> T:
        """Run `work` in the client's transaction, or else in one of its own, trying again when it loses a conflict.

        Work that is `bare` calls `Unit.begin` itself, if it takes more than one statement.
        """
        self.depth += 1
        try:
            result = self._atomically(work, bare=bare, repeatable=repeatable)
            if self.unit and self.transaction:
                self._follow_redefinitions(self.unit)
            return result
        finally:
            self.depth -= 1

    def _atomically(self, work: Callable[[Unit], T], *, bare: bool, repeatable: bool) -> T:
        if unit := self.unit:
            writes = unit.writes
            try:
                result = work(unit)
                if not unit.is_replayable:
                    unit.send_notices(self.notify)
                return result
            except BaseException:
                if unit.writes != writes and not unit.is_replayable:
                    self.abandon_unit()
                raise
        try:
            self.await_pause(Hold.BACKGROUND_RUNS if self.is_refresh_worker else Hold.TRANSACTIONS)
            return attempt(self, work, bare=bare, repeatable=repeatable)
        finally:
            if self.unit is None:
                self.release_holds()

    def _follow_redefinitions(self, unit: Unit) -> None:
        if names := unit.redefinitions[unit.followed :]:
            unit.followed = len(unit.redefinitions)
            for follow in self.peers.followers:
                follow(self, unit, names)
            unit.followed = len(unit.redefinitions)

    def in_snapshot(self, look: Callable[[Unit], T]) -> T:
        """Run `look`, which writes nothing, in the open unit or else in one that ends with it."""
        if self.unit:
            return look(self.unit)
        with self.outside_transaction():
            return self.atomically(look)

    def separately(self, work: Callable[[Unit], T]) -> T:
        """Commit `work` by itself, ahead of a client's transaction that has no snapshot yet."""
        with self.outside_transaction():
            return attempt(self, work)

    @contextmanager
    def outside_transaction(self) -> Iterator[None]:
        """Set the transaction block aside, so that work commits by itself. No unit may be open."""
        transaction, self.transaction = self.transaction, None
        try:
            yield
        finally:
            self.transaction = transaction

    @contextmanager
    def detached(self) -> Iterator[Transactor]:
        """Open a second transactor of the same user, which is cancelled whenever this one is."""
        helper = Transactor(self.peers, user=self.user, role=self.role, notify=self.notify)
        helper.is_helper, helper.locks.timeout = True, self.locks.timeout
        with helper, self.db.also_cancelling(helper.db):
            yield helper

    def await_pause(self, hold: Hold) -> None:
        """Wait while a checkpoint holds back work of this kind. An open unit goes on: the checkpoint waits for it."""
        if self.unit is None:
            self.peers.pause.wait_while_held(self.db, hold)

    def open_unit(self) -> Unit:
        self.unit = Unit(
            self.store, self.db, self.locks, is_client=self.is_client, is_autocommit=self.transaction is None
        )
        if self.is_helper:
            self.unit.lock_seconds = self.patience  # It may be waiting for the transactor that waits for it.
        if self.is_refresh_worker:
            self.peers.background_runs[self.unit] = time.monotonic()
            self.unit.at_end.append(partial(self.peers.background_runs.pop, self.unit))
        if self.prepare_unit:
            self.prepare_unit(self.unit)
        return self.unit

    def commit_unit(self, unit: Unit) -> None:
        """Commit the unit, tell the listeners, and run the work that was to follow it."""
        self._follow_redefinitions(unit)
        with self.db.uninterrupted:
            unit.commit()
        self.commit_count += 1
        self.unit = None
        if unit.footprint.changes_schema:
            self.db.forget_schema()
        if unit.footprint.first_write and (self.store.catalog.structure.views or unit.edits.are_structural):
            for listener in self.peers.listeners:
                listener.notice_commit(self, unit)
        for work in unit.follow_ups:
            with suppress(duckdb.Error, SqlError):
                self.separately(work)
        for action in unit.afterwards:
            action()

    def rollback_unit(self) -> None:
        """Roll the unit back, but keep writers blocked and logs pinned for another attempt."""
        unit, self.unit = self.unit, None
        if unit is None:
            return
        if self.transaction:
            self.transaction.unit = None
        with self.db.uninterrupted:
            unit.rollback()
            if unit.is_begun:
                # Temporary objects made in the transaction went with it.
                self.db.provided.clear()
                self.db.forget_schema()
                with suppress(duckdb.FatalException, duckdb.ConnectionException):
                    self.db.settings.restore()

    def abandon_unit(self) -> None:
        self.rollback_unit()
        self.release_holds()

    def release_holds(self) -> None:
        """Release the locks that last as long as a unit, and this transactor's pins on change logs."""
        self.locks.release(Scope.UNIT)
        self.store.pins.release(self.db)

    def translated(self, error: Exception, statement: Statement | None = None) -> SqlError:
        """Return the error as a client is to see it, after reopening the database if it has been invalidated."""
        failure = translate(error, statement.text if statement and not statement.pipeline else None)
        if failure.state in MAY_INVALIDATE or isinstance(error, duckdb.TransactionException):
            self.peers.recover()
        # These errors quote a row's key, and may come as late as COMMIT.
        key = self.is_restricted and _KEYS_VIOLATED.get(failure.state)
        if key and changes_unreadable_rows(self.store.catalog.structure.grants, self.user):
            return SqlError(failure.state, f"a row violates a {key} constraint")
        return failure

    def _lose_transaction(self) -> bool:
        was_open = self.unit is not None
        self.abandon_unit()
        if was_open:
            self.fail()
            self.locks.release(Scope.TRANSACTION)
        return was_open


def _home(store: Store, database: str | None) -> tuple[str, str]:
    with store.instance.lock:
        databases = store.catalog.structure.databases
    chosen = databases.get(fold(database or "")) or databases.get(fold(store.database))
    return (chosen.name, DEFAULT_SCHEMA if chosen.has_public_schema else "main") if chosen else (store.database, "main")
