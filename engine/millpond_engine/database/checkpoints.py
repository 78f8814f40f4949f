"""Making room for a checkpoint when the write-ahead log has outgrown its threshold.

DuckDB skips a checkpoint while any snapshot is older than the last UPDATE or DDL, and every run commits one of those.
On a server that is never quiet, the log and the memory that it stands for would grow without end.
"""

from __future__ import annotations

import math
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from millpond_dialect.quoting import quote_name
from millpond_engine.catalog.model import Database
from millpond_engine.schedule.daemon import Daemon

if TYPE_CHECKING:
    from millpond_engine.engine import Engine
    from millpond_engine.sessions.session import Session

# Up to this multiple of its threshold, DuckDB is left to find its own moment.
_TOLERANCE = 1.5
_LULL_SECONDS, _RETRY_SECONDS = 2.0, 0.02
# Clients' own UPDATEs stand in the way too, but are held back only when all else has failed.
_CLIENTS_LULL_SECONDS = 1.0
# A long transaction defeats every lull, so they are called for less and less often.
_FIRST_BACK_OFF_SECONDS, _LONGEST_BACK_OFF_SECONDS = 5.0, 300.0


class Checkpointer(Daemon):
    """Background runs wait for `is_clear` before they begin, and any new transaction for `admits_writes`."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, "checkpointer", 1.0)
        self.is_clear = threading.Event()
        self.is_clear.set()
        self.admits_writes = threading.Event()
        self.admits_writes.set()
        with engine.cursor() as cursor:
            [(threshold,)] = cursor.execute(
                "SELECT try(parse_formatted_bytes(current_setting('checkpoint_threshold')))"
            ).fetchall()
        # A threshold that turns checkpoints off is shown in a unit that DuckDB cannot read back.
        self._most_bytes = math.inf if threshold is None else threshold * _TOLERANCE
        self._back_off, self._not_before = _FIRST_BACK_OFF_SECONDS, 0.0

    def step(self, session: Session) -> None:
        overdue = list(filter(self._is_overdue, self.engine.catalog.structure.databases.values()))
        if not overdue:
            self._back_off, self._not_before = _FIRST_BACK_OFF_SECONDS, 0.0
        elif time.monotonic() >= self._not_before:
            self._checkpoint_in_a_lull(overdue)
            self._not_before = time.monotonic() + self._back_off
            self._back_off = min(2 * self._back_off, _LONGEST_BACK_OFF_SECONDS)

    def _is_overdue(self, database: Database) -> bool:
        if database.path and database.has_metadata and not database.is_read_only:
            with suppress(FileNotFoundError):
                return bool(Path(f"{database.path}.wal").stat().st_size > self._most_bytes)
        return False

    def _checkpoint_in_a_lull(self, databases: list[Database]) -> None:
        deadline = time.monotonic() + _LULL_SECONDS
        self.is_clear.clear()
        try:
            while databases and time.monotonic() < deadline and not self.engine.is_closing:
                databases = [each for each in databases if self._is_overdue(each) and not self._checkpoint(each)]
                if time.monotonic() > deadline - _CLIENTS_LULL_SECONDS:
                    self.admits_writes.clear()
                time.sleep(_RETRY_SECONDS if databases else 0)
        finally:
            self.admits_writes.set()
            self.is_clear.set()

    def _checkpoint(self, database: Database) -> bool:
        """On a cursor of its own, which stopping the server does not interrupt."""
        with self.engine.cursor() as cursor, suppress(duckdb.TransactionException):
            cursor.execute(f"CHECKPOINT {quote_name(database.name)}").fetchall()
            return True
        return False
