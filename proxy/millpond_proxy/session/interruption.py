"""Stopping a running statement, from another thread or by its timeout."""

import threading

from millpond_dialect.errors import SqlError, State
from millpond_engine.session import Session


class Interruption:
    """The lock keeps a request that comes late from stopping the next statement."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._cause: str | None = None
        self.running: object | None = None

    def arm(self, timeout: float) -> None:
        self.running, self._cause = object(), None
        if timeout:
            self._timer = threading.Timer(timeout, self._stop, (self.running, "statement timeout"))
            self._timer.daemon = True
            self._timer.start()

    def disarm(self) -> None:
        with self._lock:
            self.running = None
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def cancel(self) -> None:
        self._stop(self.running, "user request")

    def _stop(self, statement: object, cause: str) -> None:
        with self._lock:
            if statement is not None and statement is self.running:
                self._cause = cause
                self._session.cancel()

    def check(self) -> None:
        """For loops that do not pass through DuckDB."""
        if error := self.error():
            raise error

    def error(self) -> SqlError | None:
        return SqlError(State.QUERY_CANCELED, f"canceling statement due to {self._cause}") if self._cause else None
