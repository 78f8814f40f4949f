"""A client's transaction block."""

import time
from dataclasses import dataclass, field
from enum import StrEnum

from millpond_dialect.errors import SqlError, State
from millpond_engine.store.transactions.journal import Journal
from millpond_engine.store.transactions.unit import Unit


class Isolation(StrEnum):
    READ_UNCOMMITTED = "read uncommitted"
    READ_COMMITTED = "read committed"
    REPEATABLE_READ = "repeatable read"
    SERIALIZABLE = "serializable"

    @property
    def has_one_snapshot(self) -> bool:
        return self in (Isolation.REPEATABLE_READ, Isolation.SERIALIZABLE)


@dataclass(eq=False)
class Transaction:
    """A block from BEGIN to COMMIT. `unit` is DuckDB's transaction, which opens only when a snapshot is needed.

    Replaying the `journal` gives it another unit. With one snapshot, `since` is the tick of its first, and if it is
    SERIALIZABLE, `reads` has the unqualified names that it has read. Under READ COMMITTED it must see whatever was
    committed before `locked_at`, when it last asked for a lock by name. `renewed_at` is the monotonic time at which it
    began, or last tried to renew its snapshot.
    """

    isolation: Isolation = Isolation.READ_COMMITTED
    read_only: bool = False
    failed: bool = False
    unit: Unit | None = None
    journal: Journal = field(default_factory=Journal)
    since: int = 0
    reads: set[str] = field(default_factory=set)
    locked_at: int = 0
    renewed_at: float = field(default_factory=time.monotonic)

    def adopt(self, unit: Unit) -> None:
        """Make the unit this block's, so that it stays open after its first statement."""
        self.unit, unit.is_replayable = unit, False
        if self.isolation.has_one_snapshot:
            self.since = self.since or unit.tick
            unit.footprint.reads, unit.footprint.reads_since = self.reads, self.since

    @property
    def has_written(self) -> bool:
        return self.unit is not None and self.unit.writes > 0

    def require_usable(self) -> None:
        if self.failed:
            raise SqlError(
                State.IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block",
            )
