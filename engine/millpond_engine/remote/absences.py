"""Remembering which tables of other systems were not there, so that listing them needs no request."""

from collections.abc import Iterator
from contextlib import contextmanager

from millpond_dialect.errors import SqlError, State

_MOST_KEPT = 1024


class Absences:
    """The names of the tables that did not exist when they were last looked for. Any thread may use it."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._names

    @contextmanager
    def looking_for(self, name: str) -> Iterator[None]:
        try:
            yield
        except SqlError as error:
            if error.state is State.UNDEFINED_TABLE:
                if len(self._names) >= _MOST_KEPT:  # Clients' mistyped names are among them.
                    self._names.clear()
                self._names.add(name)
            raise
        self._names.discard(name)
