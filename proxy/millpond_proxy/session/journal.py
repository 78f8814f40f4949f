"""The writes of the open transaction, kept so that a failed batch can be run again, row by row, in the same setting."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_MAX_SECONDS = 5.0


class Journal:
    """Gives up on a transaction that would be slow to repeat, which also bounds what is kept."""

    def __init__(self) -> None:
        self.writes: list[Callable[[], object]] | None = []
        self._seconds = 0.0

    def run(self, write: Callable[[], T]) -> T:
        started = time.monotonic()
        result = write()
        self._seconds += time.monotonic() - started
        if self._seconds > _MAX_SECONDS:
            self.give_up()
        elif self.writes is not None:
            self.writes.append(write)
        return result

    def give_up(self) -> None:
        self.writes = None
