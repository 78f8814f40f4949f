"""Holds back new work for a moment, so that a checkpoint can begin with no transaction open."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Protocol

from millpond_engine.duck.db import Db
from millpond_engine.store.activity import Activity
from millpond_engine.store.locks.locker import Locker
from millpond_engine.store.state import Store
from millpond_engine.store.transactions.unit import Unit

_POLL_SECONDS = 0.005
_CANCEL_CHECK_SECONDS = 0.1


class Hold(IntEnum):
    """The kind of work that may not begin. Each level includes those before it."""

    NOTHING = 0
    BACKGROUND_RUNS = 1
    TRANSACTIONS = 2
    STATEMENTS = 3


class Worker(Protocol):
    """The part of a transactor that tells what it is doing."""

    db: Db
    activity: Activity
    locks: Locker
    unit: Unit | None

    @property
    def is_refresh_worker(self) -> bool: ...


class CheckpointPause:
    def __init__(self, store: Store, transactors: Callable[[], Sequence[Worker]]) -> None:
        self._store, self._transactors = store, transactors
        self._hold = Hold.NOTHING
        self._waiting: set[Db] = set()
        self._lowered = threading.Condition()

    def wait_while_held(self, db: Db, hold: Hold) -> None:
        """Wait until work of this kind may begin."""
        if self._hold < hold:
            return
        with self._lowered:
            self._waiting.add(db)
            try:
                while self._hold >= hold:
                    self._lowered.wait(_CANCEL_CHECK_SECONDS)
                    db.require_not_cancelled()
            finally:
                self._waiting.discard(db)

    @contextmanager
    def holding(self, hold: Hold) -> Iterator[None]:
        """Hold back new work of this kind for the length of the context. Only one thread may call this."""
        before, self._hold = self._hold, hold
        try:
            yield
        finally:
            self.lower_to(before)

    def lower_to(self, hold: Hold) -> None:
        """Lower the hold to this level, and wake the work that may now begin."""
        with self._lowered:
            self._hold = min(self._hold, hold)
            self._lowered.notify_all()

    def await_running(self, seconds: float, *, only_runs: bool = False) -> bool:
        """Wait for the work that is under way now to end. Return False if that takes more than `seconds`."""
        work = self._work(only_runs=only_runs)
        return self.wait_until(lambda: work.isdisjoint(self._work(only_runs=only_runs)), seconds)

    def is_quiet(self) -> bool:
        return not self._work(only_runs=False)

    def wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline or self._store.is_closing:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def _work(self, *, only_runs: bool) -> set[object]:
        """Return a token for everything that may hold a snapshot: open units and running statements."""
        work: set[object] = set()
        for transactor in self._transactors():
            if transactor.is_refresh_worker or not only_runs:
                # A lock's holder may itself be waiting for the pause to end.
                is_waiting = transactor.db in self._waiting or transactor.locks.waiting is not None
                is_running = transactor.activity.may_hold_snapshot and not is_waiting
                work.update((transactor.unit, transactor.activity.query_start if is_running else None))
        return work - {None}
