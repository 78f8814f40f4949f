"""What a table format implements, and what the formats share: remembered snapshots and short errors."""

import re
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold
from millpond_engine.model.lakes import LakeName
from millpond_engine.model.records import LakeVersion
from millpond_engine.remote.lakes.commits import Commit
from millpond_engine.remote.lakes.fields import Field, Unreadable
from millpond_engine.remote.lakes.snapshot import Snapshot
from millpond_engine.remote.lakes.storage import Storage

_SNAPSHOTS_KEPT = 4
_LONGEST_CAUSE = 300
_COLOURS = re.compile(r"\x1b\[\d+m")


class LakeTable(ABC):
    """One table, which may not exist. Any thread may use it. Errors never show the `credentials`.

    `scalar_types` are those of DuckDB's, besides DECIMAL, that the format can be given.
    """

    scalar_types: frozenset[str]

    def __init__(self, name: LakeName, storage: Storage, credentials: Collection[str]) -> None:
        self.name, self.storage, self._credentials = name, storage, credentials
        self._recent: deque[Snapshot] = deque(maxlen=_SNAPSHOTS_KEPT)
        self._lock = threading.Lock()

    def latest(self) -> Snapshot | None:
        """Return the current snapshot, or None if there is no such table. It is the same object until that moves."""
        with self.explaining(), self._lock:
            snapshot = self._load_latest()
            if snapshot and snapshot not in self._recent:
                if len({fold(column.name) for column in snapshot.fields}) < len(snapshot.fields):
                    raise SqlError(State.AMBIGUOUS_COLUMN, f"{self} has two columns whose names differ only in case")
                self._recent.append(snapshot)
            return snapshot

    def current(self) -> Snapshot:
        """Return the current snapshot of a table that must exist."""
        if snapshot := self.latest():
            return snapshot
        hint = "Names in a lake are case-sensitive, and are folded to lower case unless they are quoted."
        raise SqlError(State.UNDEFINED_TABLE, f"{self} does not exist", hint=hint if self.name.parts[1:] else None)

    def earlier(self, version: LakeVersion) -> Snapshot | None:
        """Return the snapshot that had this version, or None if the table's history no longer has it."""
        known = next((each for each in self._recent.copy() if each.version == version), None)
        found = known or self.at(version.number)
        return found if found and found.version == version else None

    def at(self, number: int) -> Snapshot | None:
        """Return the snapshot with this number, or None if it cannot be read any more."""
        try:
            with self.explaining():
                return self._load(number)
        except SqlError:
            return None

    @abstractmethod
    def begin(self, base: Snapshot | None, fields: tuple[Field, ...] | None) -> Commit:
        """Prepare the commit that is to follow `base`. Given `fields`, it creates the table or replaces its columns."""

    @abstractmethod
    def restore(self, old: int, new: int) -> None:
        """Give the table the rows and columns of snapshot `old` again, or raise if `new` is no longer its latest."""

    @abstractmethod
    def compactions(self, old: int, new: int) -> list[tuple[int, int]]:
        """Return the numbers before and after each commit between two snapshots that changed no row, oldest first."""

    @abstractmethod
    def _load_latest(self) -> Snapshot | None: ...

    @abstractmethod
    def _load(self, number: int) -> Snapshot | None: ...

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn whatever the format's library raises into a short SqlError."""
        try:
            yield
        except (SqlError, MemoryError):
            raise
        except Unreadable as what:
            raise SqlError(State.FEATURE_NOT_SUPPORTED, f"{self} has {what}, which cannot be read exactly") from None
        except BaseException as error:
            # A panic in a library that is written in Rust is not an Exception.
            if isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit):
                raise
            cause = " ".join(_COLOURS.sub("", str(error)).split()) or type(error).__name__
            for credential in self._credentials:
                cause = cause.replace(credential, "***")
            raise SqlError(State.IO_ERROR, f"{self} cannot be used: {cause[:_LONGEST_CAUSE]}") from None

    def __str__(self) -> str:
        return f"Lake table {self.name}" if self.name.parts[1:] else f'Delta table "{self.name}"'
