"""Runs work in a transaction of its own, and retries it when it conflicts with another."""

import itertools
import random
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

import duckdb

from millpond_dialect.errors import SqlError, State
from millpond_engine.duck.db import Db
from millpond_engine.duck.errors import translate
from millpond_engine.duck.results import Notice
from millpond_engine.model.names import Name
from millpond_engine.store.locks.modes import Mode, Scope
from millpond_engine.store.state import Store
from millpond_engine.store.transactions.block import Transaction
from millpond_engine.store.transactions.unit import Restart, Unit, conflict

T = TypeVar("T")

# Long enough to outlast another client's statement, and too short to wait for its open transaction.
BRIEF_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 0.05
_MOST_RESTARTS = 1000


class UnitOwner(Protocol):
    """The part of a transactor that opens and ends units."""

    store: Store
    db: Db
    transaction: Transaction | None
    unit: Unit | None
    notify: Callable[[Notice], object]

    @property
    def patience(self) -> float: ...

    def open_unit(self) -> Unit: ...

    def commit_unit(self, unit: Unit) -> None: ...

    def rollback_unit(self) -> None: ...

    def release_holds(self) -> None: ...

    def separately(self, work: Callable[[Unit], T]) -> T: ...


def attempt(transactor: UnitOwner, work: Callable[[Unit], T], *, bare: bool = False, repeatable: bool = True) -> T:
    """Run `work` in a new unit and commit it, retrying after conflicts.

    Inside a client's transaction block, a unit that writes stays open instead, and becomes the block's.
    """
    started, pause, restarts = time.monotonic(), 0.001, itertools.count()
    patience = transactor.patience
    while True:
        unit = transactor.open_unit()
        try:
            return _try(transactor, unit, work, bare=bare, repeatable=repeatable)
        except Restart as restart:
            transactor.rollback_unit()
            if next(restarts) > _MOST_RESTARTS:
                raise conflict("a source keeps being changed") from None
            unit.locks.release_where(Scope.UNIT, lambda lock: lock.mode is Mode.ROW_EXCLUSIVE)
            if restart.ahead:
                transactor.separately(restart.ahead)
                unit.locks.release(Scope.UNIT)
            restart.before()
        except BaseException as error:
            transactor.rollback_unit()
            is_transient = repeatable and _is_transient(error, unit)
            if not is_transient or time.monotonic() > started + (patience if unit.is_own_work else BRIEF_SECONDS):
                raise
            transactor.release_holds()
            time.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        transactor.db.require_not_cancelled()


def replaying(transactor: UnitOwner, statement: Callable[[], T]) -> T:
    """Run a statement of several runs, and retry it whole after a conflict if it is its block's first write."""
    is_first = transactor.transaction is not None and transactor.unit is None
    deadline = time.monotonic() + transactor.patience
    while True:
        try:
            return statement()
        except SqlError as error:
            if not is_first or error.state is not State.SERIALIZATION_FAILURE or time.monotonic() > deadline:
                raise
            transactor.rollback_unit()
            transactor.release_holds()
            time.sleep(_LONGEST_PAUSE_SECONDS * random.random())
            transactor.db.require_not_cancelled()


def _try(transactor: UnitOwner, unit: Unit, work: Callable[[Unit], T], *, bare: bool, repeatable: bool) -> T:
    if transactor.transaction or not bare:
        unit.begin()
    if transactor.transaction and transactor.transaction.isolation.has_one_snapshot:
        unit.fix_all_snapshots()
    elif transactor.transaction:
        # Answers that are cached about the block's statements must not be older than its snapshot.
        unit.fix_snapshot([Name(unit.db.settings.search_path.database, "main", "")])
    try:
        result = work(unit)
    except (duckdb.CatalogException, duckdb.BinderException):
        if repeatable and unit.has_outdated_logs():
            raise Restart from None
        raise
    unit.send_notices(transactor.notify)
    if transactor.transaction and (transactor.transaction.isolation.has_one_snapshot or _holds_something(unit)):
        transactor.transaction.adopt(unit)
    else:
        transactor.commit_unit(unit)
    return result


def _holds_something(unit: Unit) -> bool:
    """Return whether the unit must stay open. One that did nothing, as DROP ... IF EXISTS may, need not."""
    return bool(unit.writes or unit.footprint.first_write or unit.participant or unit.afterwards or unit.follow_ups)


def _is_transient(error: BaseException, unit: Unit) -> bool:
    """Return whether the error came from a conflict, so that another attempt may succeed."""
    if unit.commits.altered_since(unit.footprint.tables, unit.tick):
        unit.is_own_work = True
        # Triggers that arrived after the route was chosen refuse some statements outright.
        if isinstance(error, duckdb.NotImplementedException | duckdb.DependencyException):
            return True
    state = translate(error).state
    if state is State.UNIQUE_VIOLATION:
        # An upsert cannot see the row of a plain insert that commits after its snapshot.
        return any(unit.commits.inserted_since(table, unit.tick) for table in unit.footprint.upserted)
    return state is State.SERIALIZATION_FAILURE
