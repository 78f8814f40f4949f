"""Keeping a source's tables equal to one committed upstream state.

Three rules give that. The rows and the LSN that they stand at are committed together, and only then acknowledged.
The upstream catalog is read before each commit, so that no change which replication does not send can go unseen.
A table that is copied again is installed in the transaction that brings the others to the moment of its snapshot.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TypeVar

from millpond_dialect.errors import SqlError, State
from millpond_engine.model.sources import Phase, Progress, Source
from millpond_engine.remote.replication.client import Upstream
from millpond_engine.remote.replication.slots import mark_now
from millpond_engine.remote.replication.snapshot import Snapshot
from millpond_engine.sources.feeds import local
from millpond_engine.sources.feeds.batches import Batch
from millpond_engine.sources.feeds.copying import CannotHold, Copier
from millpond_engine.sources.feeds.errors import HistoryLost, OutOfStep
from millpond_engine.sources.feeds.link import Link
from millpond_engine.sources.feeds.review import Review, failed
from millpond_engine.sources.feeds.status import POLL_SECONDS, Status
from millpond_engine.store.catalog import sources as stored
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor

T = TypeVar("T")

logger = logging.getLogger("millpond")

_POSTGRES_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_WAIT_SECONDS = 0.1
# These mean that a table was locked or altered just after the snapshot was taken.
_OVERTAKEN = (State.LOCK_NOT_AVAILABLE, State.UNDEFINED_TABLE, State.INVALID_SCHEMA_NAME)


class _Overtaken(Exception):
    """The snapshot cannot be used, and a later one is needed."""


class Replica:
    """Works on `status.source` for one thread. After an exception it is of no further use, and must be closed.

    If one of the `required` tables cannot be followed, its error is raised and not stored. Work that is not
    cancellable has a time limit instead.
    """

    def __init__(
        self, transactor: Transactor, status: Status, required: Collection[str] = (), *, is_cancellable: bool = True
    ) -> None:
        self._transactor, self._status, self._required = transactor, status, required
        path = transactor.catalog.structure.database_of(status.source.schema).path
        server = status.source.definition.server
        upstream = Upstream.named(
            server, transactor.store.settings, transactor.db.require_not_cancelled if is_cancellable else None
        )
        self.link = Link(upstream, status, Path(path).parent if path else None)
        self._stored_source = transactor.catalog.structure.replicas[status.source.key]
        self._stored = self._progress = self._atomically(self._load)
        self._review: Review | None = None
        self._stale: set[str] = set()
        self._polled_at = self.copy_seconds = 0.0

    @property
    def source(self) -> Source:
        return self._status.source

    def close(self) -> None:
        self._status.copying = {}
        self.link.close()

    def follow(self) -> None:
        """Apply what has arrived, after a short wait for it. Copy whatever needs it."""
        if time.monotonic() > self._polled_at + POLL_SECONDS:
            self.poll()
        self._advance()

    def catch_up(self) -> None:
        """Apply everything that has been committed upstream, and try the tables that failed once more."""
        self.link.measure()
        target = mark_now(self.link.control)
        self.review()
        self.retry_failed()
        self.link.ask_position()
        while self._stale or (self._progress and self._progress.lsn < target):
            self._advance()
        self.poll()

    def copy_stale(self) -> None:
        """Copy the tables that need it, and no more."""
        self.link.measure()
        self.review()
        while self._stale:
            self._advance()
        self.link.measure()

    def poll(self) -> None:
        """Look at the server without taking changes from it, and store and acknowledge what is done."""
        self._polled_at = time.monotonic()
        self.review()
        self.link.measure()
        if self._progress:
            self._status.note_applied(self._progress.lsn)
        if self._stale:
            return
        if not self._following() and (self._progress or self._status.retained_bytes != 0):
            self.forget_history()
            self.link.drop_slot()
        elif self._progress != self._stored or self.source is not self._stored_source:
            self._commit(self.source, self._progress)
        elif self._stored:
            # A new stream has acknowledged nothing yet, and the server cannot shut down until it has.
            self.link.acknowledge(self._stored.lsn)

    def retry_failed(self) -> None:
        """Have the tables that failed on a value copied again, in case it has been corrected."""
        self._mark_stale([key for key, table in self.source.tables.items() if table.failure])

    def forget_history(self) -> None:
        """Have every table copied again, through a new slot."""
        self.link.stop_stream()
        self._commit(self._stored_source, None)
        self._mark_stale(self._following())

    def _advance(self) -> None:
        try:
            if self._stale:
                self._copy()
            elif self._progress:
                self._apply_next(self._progress)
            else:
                time.sleep(_WAIT_SECONDS)
        except OutOfStep as error:
            self._note(f"copying {error.table} again: {error}")
            self._mark_stale([error.table])
        except HistoryLost as error:
            self._note(f"copying every table again: {error}")
            self.forget_history()
            self.review()
        self._transactor.db.require_not_cancelled()

    def _apply_next(self, progress: Progress) -> None:
        with self.link.receive(progress, seconds=_WAIT_SECONDS) as batch:
            if not batch.size:
                self._progress = self._after(progress, batch)
                return
            self.link.await_visible(batch)
            self.review()
            if self._stale:
                self.link.stop_stream()
            else:
                self._commit(self.source, self._after(progress, batch), batch)

    def _after(self, progress: Progress, batch: Batch) -> Progress:
        """Return the progress once the batch is applied, and note it in the status."""
        if batch.lsn <= progress.lsn:
            return progress
        status = self._status
        status.note_applied(batch.lsn)
        if batch.last_commit:
            status.note_current_at(
                min(_POSTGRES_EPOCH + timedelta(microseconds=batch.last_commit.time), datetime.now(UTC))
            )
        current_at, last_commit = status.current_at or progress.current_at, batch.last_commit or progress.last_commit
        return replace(progress, lsn=batch.lsn, current_at=current_at, last_commit=last_commit)

    def review(self) -> Review:
        """Bring the list of tables, their failures and the publication in line with the upstream catalog."""
        while True:
            catalog, review = self.link.catalog(self.source), self._review
            if review and review.catalog is catalog and review.source is self.source:
                return review
            review = self._review = Review(self.link.control, self.source, catalog)
            self._accept(review.source, unfit=review.source.tables.keys() - review.fit.keys())
            if not (self.source.owns_publication and self.link.publish(review.fit.values())):
                self._mark_stale(review.outdated() | (set() if self._progress else self._following()))
                return review
            self._review = None

    def _accept(self, source: Source, unfit: Collection[str]) -> None:
        """Work on this version of the source from now on, and log its new failures."""
        for key in sorted(unfit):
            failure, before = source.tables[key].failure, self.source.tables.get(key)
            if failure and key in self._required:
                raise failure.error()
            if failure and not (before and before.failure and before.failure.message == failure.message):
                self._note(failure.message)
        self._status.source = source

    def _mark_stale(self, keys: Collection[str]) -> None:
        self._stale = self._stale.union(keys).intersection(self._review.fit if self._review else keys)
        self._status.copying = dict.fromkeys(self._stale, 0)

    def _following(self) -> set[str]:
        return {key for key, table in self.source.tables.items() if table.is_following}

    def _copy(self) -> None:
        """Copy the stale tables from one snapshot. If no other table needs the slot's changes, make the slot anew."""
        self.review()
        if self._progress and self._stale and self._following() <= self._stale:
            self.forget_history()
        if not self._stale:
            return
        started, copier = time.monotonic(), Copier(self._transactor, self._status)
        waiting = partial(copier.report, "waiting for upstream transactions that are writing to end")
        self._atomically(partial(local.drop_copies, source=self.source))
        self._status.error = None
        try:
            with suppress(_Overtaken), self.link.snapshot(self._progress, waiting) as (snapshot, reached):
                self._copy_from(snapshot, reached, copier)
        except SqlError as error:
            if self._progress and error.state is State.CONFIGURATION_LIMIT_EXCEEDED:
                raise HistoryLost("the server has no free replication slot for copying one table") from None
            raise
        self.copy_seconds = time.monotonic() - started

    def _copy_from(self, snapshot: Snapshot, reached: Progress, copier: Copier) -> None:
        """Copy the stale tables, and any other that turns out to be stale at the snapshot, and install them."""
        then = Review(self.link.control, self.source, self.link.catalog(self.source, snapshot))
        if then.source is not self.source:
            raise _Overtaken
        self._mark_stale(then.outdated())
        source, copies, done = self.source, {}, set[str]()
        while True:
            self._lock(snapshot, then, self._stale - done)
            for key in sorted(self._stale - done):
                table, upstream = source.tables[key], then.fit[key]
                try:
                    copies[key] = copier.copy(snapshot, key, table.choice, upstream)
                    source = source.with_tables([replace(table, layout=copies[key].layout, failure=None)])
                except CannotHold as error:
                    if key in self._required:
                        raise
                    self._note(error.message)
                    snapshot.recover()
                    source = source.with_tables([failed(table, error, upstream.digest)])
                done.add(key)
            try:
                self._install(replace(source, phase=Phase.LIVE), reached, copies)
                return
            except OutOfStep as error:
                self._note(f"copying {error.table} again: {error}")
                self._stale.add(error.table)

    def _lock(self, snapshot: Snapshot, then: Review, keys: Collection[str]) -> None:
        """Lock the tables, and prove that they have not been altered or truncated since the snapshot."""
        tables = [then.fit[key] for key in keys]
        try:
            snapshot.lock(tables)
        except SqlError as error:
            raise _Overtaken if error.state in _OVERTAKEN else error from None
        now = self.link.catalog(self.source).table_at
        for table in tables:
            later = now.get((table.schema, table.name))
            if later is None or later.version != table.version or table.membership is None:
                raise _Overtaken

    def _install(self, source: Source, reached: Progress, copies: Mapping[str, local.Copy]) -> None:
        """Commit the copies together with the other tables' changes up to the snapshot."""
        if self._progress is None:
            self._commit(source, reached, copies=copies)
        else:
            with self.link.receive(self._progress, until=reached.lsn) as batch:
                last_commit = batch.last_commit or self._progress.last_commit
                self._commit(source, replace(reached, last_commit=last_commit), batch, copies)
        self._status.source, self._stale, self._status.copying = source, set(), {}
        self._status.note_current_at(reached.current_at)

    def _commit(
        self,
        source: Source,
        progress: Progress | None,
        batch: Batch | None = None,
        copies: Mapping[str, local.Copy] | None = None,
    ) -> None:
        """Store all of these in one transaction, and then acknowledge."""

        def work(unit: Unit) -> Counter[str]:
            if not stored.replace_progress(unit, source, self._stored, progress):
                raise SqlError(State.OBJECT_NOT_IN_PREREQUISITE_STATE, f"The file of source '{source.name}' changed")
            streamed = [each for key, each in source.tables.items() if each.is_following and key not in self._stale]
            gained: Counter[str] = Counter()
            if batch:
                batch.check_partitions(streamed)
                gained = local.apply_batch(unit, source, streamed, batch)
            for key, copy in (copies or {}).items():
                local.install(unit, source.local(source.tables[key]), self.source.tables[key].layout, copy)
            if copies is not None:
                local.drop_copies(unit, source)
            if source is not self._stored_source:
                stored.save_source(unit, source)
            return gained

        gained, counts = self._atomically(work), self._status.row_counts
        self._stored_source, self._stored, self._progress = source, progress, progress
        counts.update({key: counts[key] + rows for key, rows in gained.items()})
        counts.update({key: copy.rows for key, copy in (copies or {}).items()})
        if progress:
            self.link.acknowledge(progress.lsn)

    def _load(self, unit: Unit) -> Progress | None:
        source, progress = self.source, stored.read_progress(unit, self.source)
        local.drop_copies(unit, source)
        self._status.row_counts = local.count_rows(unit, source)
        if progress:
            self._status.note_current_at(progress.current_at)
        return progress

    def _atomically(self, work: Callable[[Unit], T]) -> T:
        return local.persistently(self._transactor, self.source, work)

    def _note(self, message: str) -> None:
        logger.warning("source %s: %s", self.source.name, message)
