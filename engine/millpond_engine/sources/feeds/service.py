"""Giving each stored source a follower, except while a statement works on it."""

import logging
import os
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager

from millpond_dialect.errors import SqlError, State
from millpond_engine.model.names import Name
from millpond_engine.model.records import Key
from millpond_engine.model.sources import AnySource, Source
from millpond_engine.remote.replication.client import Upstream
from millpond_engine.sources.feeds.files.poller import Poller
from millpond_engine.sources.feeds.files.status import FileStatus
from millpond_engine.sources.feeds.follower import Follower
from millpond_engine.sources.feeds.link import Link
from millpond_engine.sources.feeds.status import Status
from millpond_engine.store.daemon import Daemon
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor, Transactors

logger = logging.getLogger("millpond")

_CANCEL_CHECK_SECONDS = 0.05
_STEP_SECONDS = 5.0

AnyStatus = Status | FileStatus


class _Feed:
    """One source's status and follower. Whoever holds `lock` may start and stop the follower."""

    def __init__(self, source: AnySource, *, is_in_memory: bool) -> None:
        self.status, self.is_in_memory = _new_status(source), is_in_memory
        self.requests: deque[Future[None]] = deque()
        self.follower: Follower | Poller | None = None
        self.lock = threading.Lock()

    def stop_follower(self) -> None:
        follower, self.follower = self.follower, None
        if follower:
            follower.stop()


class Feeds(Daemon):
    def __init__(self, transactors: Transactors) -> None:
        super().__init__(transactors, "source launcher", _STEP_SECONDS)
        self._feeds: dict[Key, _Feed] = {}
        self._lock = threading.Lock()

    def start(self) -> None:
        super().start()
        self.wake()

    def stop(self) -> None:
        super().stop()
        for feed in list(self._feeds.values()):
            self._retire(feed)

    def notice_commit(self, transactor: Transactor, unit: Unit) -> None:
        if unit.edits.sources:
            self.wake()

    def step(self, transactor: Transactor) -> None:
        for source in self.store.catalog.structure.sources.values():
            self._feed(source)
        for key, feed in list(self._feeds.items()):
            if feed.lock.acquire(blocking=False):
                try:
                    self._supervise(key, feed)
                finally:
                    feed.lock.release()

    def file_of(self, database: str) -> str:
        """Return the real path of an attached database's file, or "" if it is in memory."""
        path = self.store.catalog.structure.database_of(Name(database, "", "")).path
        return os.path.realpath(path) if path else ""

    def is_copy(self, source: AnySource) -> bool:
        """Return whether the source's slot belongs to another database file, such as the one that was backed up."""
        return isinstance(source, Source) and source.home != self.file_of(source.database)

    def original_of(self, source: Source) -> Source | None:
        """Return the source of another attached database that uses this one's slot."""
        others = (each for each in self.store.catalog.structure.replicas.values() if each.key != source.key)
        return next((each for each in others if each.slot == source.slot and not self.is_copy(each)), None)

    def obstacle(self, source: AnySource, *, allows_copy: bool = False) -> SqlError | None:
        """Return why the source can neither follow nor be changed, if that is so."""
        structure = self.store.catalog.structure
        if structure.database_of(Name(source.database, "", "")).is_read_only:
            message = f"Database '{source.database}' is read-only, so source '{source.name}' cannot be changed"
            return SqlError(State.READ_ONLY_SQL_TRANSACTION, message)
        # A backup must neither take the slot nor be brought up to date.
        if self.is_copy(source) and not allows_copy:
            return SqlError(
                State.OBJECT_NOT_IN_PREREQUISITE_STATE,
                f"Source '{source.name}' is paused, because its database is a copy or has been moved",
                hint="If this database replaces the original, ALTER SOURCE ... RESUME takes over its replication slot.",
            )
        return None

    def status_of(self, source: AnySource) -> AnyStatus:
        feed = self._feeds.get(source.key)
        return feed.status if feed else _new_status(source)

    @contextmanager
    def taking_over(
        self, transactor: Transactor, source: AnySource, *, allows_copy: bool = False
    ) -> Iterator[AnyStatus]:
        """Stop the source's follower, and keep other statements waiting, while the caller works on it."""
        self._refuse_obstacle(source, allows_copy=allows_copy)
        while True:
            feed = self._feed(source)
            if feed.lock.acquire(timeout=_CANCEL_CHECK_SECONDS):
                if self._feeds.get(source.key) is feed:
                    break
                feed.lock.release()
            transactor.db.require_not_cancelled()
        status = feed.status
        try:
            feed.stop_follower()
            status.follow(self.store.catalog.structure)
            yield status
        finally:
            status.follow(self.store.catalog.structure)
            feed.lock.release()
            self.wake()

    def catch_up(self, transactor: Transactor, source: Source) -> None:
        """Wait until the follower has applied everything that was committed upstream before now."""
        self._refuse_obstacle(source)
        feed, request = self._feed(source), Future[None]()
        feed.requests.append(request)
        (feed.follower or self).wake()
        while not wait([request], _CANCEL_CHECK_SECONDS).done:
            transactor.db.require_not_cancelled()
            if self._feeds.get(source.key) is not feed:
                raise SqlError(State.UNDEFINED_OBJECT, f"Source '{source.name}' does not exist")
        if isinstance(error := request.exception(), SqlError):
            raise SqlError(error.state, error.message, detail=error.detail, hint=error.hint)

    def _refuse_obstacle(self, source: AnySource, *, allows_copy: bool = False) -> None:
        if obstacle := self.obstacle(source, allows_copy=allows_copy):
            raise obstacle

    def _feed(self, source: AnySource) -> _Feed:
        database = self.store.catalog.structure.databases.get(source.key[0])
        is_in_memory = database is not None and not database.path
        with self._lock:
            return self._feeds.setdefault(source.key, _Feed(source, is_in_memory=is_in_memory))

    def _supervise(self, key: Key, feed: _Feed) -> None:
        structure = self.store.catalog.structure
        if key not in structure.sources:
            del self._feeds[key]
            self._retire(feed)
        elif obstacle := self.obstacle(structure.sources[key]):
            feed.status.error = obstacle
        elif feed.follower is None:
            if isinstance(feed.status, FileStatus):
                feed.follower = Poller(self.transactors, feed.status)
            else:
                feed.follower = Follower(self.transactors, feed.status, feed.requests)
            feed.follower.start()

    def _retire(self, feed: _Feed) -> None:
        """Stop a follower for good. For an in-memory database drop the slot too, which nothing would do later."""
        feed.stop_follower()
        status = feed.status
        if feed.is_in_memory and isinstance(status, Status) and not (status.is_removed or status.source.home):
            source = status.source
            try:
                upstream = Upstream.named(source.definition.server, self.store.settings)
                with closing(Link(upstream, status)) as link:
                    link.remove_everything()
            except SqlError as error:
                logger.warning("source %s: slot %s was not dropped: %s", source.name, source.slot, error.message)


def _new_status(source: AnySource) -> AnyStatus:
    return Status(source) if isinstance(source, Source) else FileStatus(source)
