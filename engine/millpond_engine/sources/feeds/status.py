"""What is known of a source while the server runs."""

from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime

from millpond_dialect.errors import SqlError
from millpond_engine.model.catalog import Structure
from millpond_engine.model.sources import Failure, Source, SourceTable

POLL_SECONDS = 1.0
"""How often an idle source looks at the upstream catalog, and acknowledges the log that it has no use for."""
_MOST_SAMPLES = 3600


@dataclass
class Status:
    """The state of a source that follows PostgreSQL. The one thread that works on it writes this, and any reads it.

    `source` may be ahead of the stored one. `copying` has the rows read so far of each table that awaits a copy.
    `sender` is the upstream process that last served the stream. `is_removed` says that its slot is gone for good.
    """

    source: Source
    row_counts: dict[str, int] = field(default_factory=dict)
    copying: dict[str, int] = field(default_factory=dict)
    error: SqlError | None = None
    retained_bytes: int | None = None
    current_at: datetime | None = None
    sender: int | None = None
    is_removed: bool = False
    _samples: deque[tuple[int, datetime]] = field(default_factory=lambda: deque(maxlen=_MOST_SAMPLES))

    def follow(self, structure: Structure) -> None:
        """Take the source as it is stored, if it is."""
        self.source = structure.replicas.get(self.source.key, self.source)

    def note_end_of_log(self, lsn: int) -> None:
        self._samples.append((lsn, datetime.now(UTC)))

    def note_applied(self, lsn: int) -> None:
        while self._samples and self._samples[0][0] <= lsn:
            self.note_current_at(self._samples.popleft()[1])

    def note_current_at(self, moment: datetime) -> None:
        self.current_at = max(self.current_at or moment, moment)

    def state_of(self, table: SourceTable) -> str:
        if self.source.is_paused and not table.failure:
            return "paused"
        if table.key in self.copying:
            return "copying"
        if self.error or table.failure:
            return "failed"
        return "following" if table.layout else "copying"

    def row_count_of(self, table: SourceTable) -> int | None:
        """Return the rows that readers see, or those read so far by the table's first copy."""
        return (self.row_counts if table.layout else self.copying).get(table.key)

    def lag_of(self, table: SourceTable) -> float | None:
        since = table.failure.since if table.failure else self.current_at
        if since is None or table.layout is None:
            return None
        seconds = (datetime.now(UTC) - since).total_seconds()
        return 0.0 if seconds < 2 * POLL_SECONDS and self.state_of(table) == "following" else seconds

    def error_of(self, table: SourceTable) -> str | None:
        error = table.failure or self.error
        return with_hint(error) if error else None


def with_hint(error: SqlError | Failure) -> str:
    return ". ".join(filter(None, [error.message, error.hint]))
