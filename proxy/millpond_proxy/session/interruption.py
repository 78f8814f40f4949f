"""Stopping a running statement, from another thread or by its timeout."""

import math
import threading
import time

from millpond_dialect.errors import SqlError, State
from millpond_engine.sessions.session import Session

_INSIST_SECONDS = 0.5


class Interruption:
    """The lock keeps a request that comes late from stopping the next statement.

    Starting a thread costs as much as a small statement, so the timer is left running from one to the next.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._deadline = self._timer_due = math.inf
        self._cause: str | None = None
        self.running: object | None = None

    def arm(self, timeout: float) -> None:
        self._cause = None
        self.running = object()
        if timeout:
            with self._lock:
                self._stop_at(min(self._deadline, time.monotonic() + timeout))

    def disarm(self) -> None:
        with self._lock:
            self.running, self._deadline = None, math.inf

    def cancel(self) -> None:
        with self._lock:
            if self.running:
                self._stop("user request")

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _stop(self, cause: str) -> None:
        self._cause = self._cause or cause
        self._session.cancel()
        # DuckDB forgets an interrupt that comes just before its query starts.
        self._stop_at(time.monotonic() + _INSIST_SECONDS)

    def _stop_at(self, deadline: float) -> None:
        self._deadline = deadline
        if deadline < self._timer_due:
            self.close()
            self._timer, self._timer_due = threading.Timer(deadline - time.monotonic(), self._wake), deadline
            self._timer.daemon = True
            self._timer.start()

    def _wake(self) -> None:
        with self._lock:
            self._timer_due = math.inf
            if time.monotonic() >= self._deadline:
                self._stop("statement timeout")
            else:
                self._stop_at(self._deadline)

    def check(self) -> None:
        """For loops that do not pass through DuckDB."""
        if error := self.error():
            raise error

    def error(self) -> SqlError | None:
        return SqlError(State.QUERY_CANCELED, f"canceling statement due to {self._cause}") if self._cause else None
