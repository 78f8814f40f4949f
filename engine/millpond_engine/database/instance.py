"""The open DuckDB instance, which a fatal error can invalidate and this module opens again."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import duckdb
from duckdb.func import SPECIAL

from millpond_dialect.errors import SqlError
from millpond_engine.database.opening import open_database
from millpond_engine.errors import translate
from millpond_engine.settings import EngineSettings

_RELEASE_SECONDS = 2.0


class Instance:
    """`generation` rises each time that it is closed for reopening. Hold `lock` to wait for that to be over."""

    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings
        self._functions: list[tuple[str, Callable[..., Any], list[Any], Any]] = []
        self._root = open_database(settings)
        self.lock = threading.RLock()
        self.generation = 0

    def cursor(self) -> duckdb.DuckDBPyConnection:
        with self.lock:
            return self._root.cursor()

    def add_function(self, name: str, function: Callable[..., Any], parameters: Sequence[Any], returns: Any) -> None:
        """A Python function for every session. It lives on the root connection, which outlasts them all."""
        with self.lock:
            self._functions.append((name, function, list(parameters), returns))
            self._create(*self._functions[-1])

    def failure(self) -> str | None:
        """What broke it, if it is broken."""
        with self.lock, suppress(duckdb.Error):
            try:
                self._root.execute("SELECT 1").fetchall()
            except (duckdb.FatalException, duckdb.ConnectionException) as error:
                failure = translate(error)
                return failure.detail or failure.message
        return None

    def reopen(self, release_results: Callable[[], object]) -> None:
        """Every other connection must be closed. A result that is still being read keeps the old instance alive."""
        self.close()
        try:
            self._root = self._open_within(_RELEASE_SECONDS)
        except SqlError:
            release_results()
            self._root = self._open_within(_RELEASE_SECONDS)
        for function in self._functions:
            self._create(*function)

    def close(self) -> None:
        with suppress(duckdb.Error):
            self._root.close()

    def _open_within(self, seconds: float) -> duckdb.DuckDBPyConnection:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(SqlError):
                return open_database(self._settings)
            time.sleep(0.1)
        return open_database(self._settings)

    def _create(self, name: str, function: Callable[..., Any], parameters: list[Any], returns: Any) -> None:
        self._root.create_function(name, function, parameters, returns, null_handling=SPECIAL, side_effects=True)
