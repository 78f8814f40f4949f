"""The thread that looks for a source's new files."""

import logging
import time

from millpond_engine.sources.feeds.files.loader import look
from millpond_engine.sources.feeds.files.status import FileStatus
from millpond_engine.store.daemon import Daemon
from millpond_engine.store.transactor import Transactor, Transactors

logger = logging.getLogger("millpond")


class Poller(Daemon):
    """Looks every `file_poll_seconds`, unless the source is paused or timers are off."""

    def __init__(self, transactors: Transactors, status: FileStatus) -> None:
        super().__init__(transactors, "source poller", 0)
        self._status, self._settings = status, transactors.store.settings.pipeline
        self._seconds = self._settings.file_poll_seconds if status.current_at else 0

    def step(self, transactor: Transactor) -> None:
        status, started, interval = self._status, time.monotonic(), self._settings.file_poll_seconds
        self._seconds, former = interval, status.error
        status.follow(transactor.catalog.structure)
        if status.source.is_paused or not self._settings.timers:
            return
        try:
            outcome = look(transactor, status)
        except Exception:
            if status.error and not (former and former.message == status.error.message):
                logger.warning("source %s: %s", status.source.name, status.error.message)
            return
        for remark in outcome.remarks():
            logger.info("source %s: %s", status.source.name, remark)
        for path, error in outcome.rejected.items():
            logger.warning('source %s: file "%s" was rejected: %s', status.source.name, path, error.message)
        # The interval counts from the start of a look, but a slow listing must leave time for other work.
        self._seconds = max(interval - (time.monotonic() - started), interval / 2)
