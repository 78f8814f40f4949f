"""Stopping a running statement, from another thread or by its timeout."""

import threading

from millpond_dialect.errors import SqlError, State
from millpond_engine.session import Session

_INSIST_SECONDS = 0.5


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
            self._stop_after(timeout, "statement timeout")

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
                self._cause = self._cause or cause
                self._session.cancel()
                # DuckDB forgets an interrupt that comes just before its query starts.
                self._stop_after(_INSIST_SECONDS, cause)

    def _stop_after(self, seconds: float, cause: str) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = threading.Timer(seconds, self._stop, (self.running, cause))
        self._timer.daemon = True
        self._timer.start()

    def check(self) -> None:
        """For loops that do not pass through DuckDB."""
        if error := self.error():
            raise error

    def error(self) -> SqlError | None:
        return SqlError(State.QUERY_CANCELED, f"canceling statement due to {self._cause}") if self._cause else None
