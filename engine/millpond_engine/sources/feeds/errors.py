"""The ways in which following can go wrong."""

from millpond_dialect.errors import SqlError, State


class OutOfStep(SqlError):
    """The stream's changes cannot be applied to one table, which is copied again.

    `table` is its key in the source, once that is known.
    """

    def __init__(self, reason: str, table: str = "") -> None:
        super().__init__(State.DATA_EXCEPTION, reason)
        self.table = table


class HistoryLost(Exception):
    """The slot cannot give the changes since the last one that was applied, so every table is copied again."""


def paused_as_copy(source: str) -> SqlError:
    """Return the error for a source whose slot may belong to another database file."""
    return SqlError(
        State.OBJECT_NOT_IN_PREREQUISITE_STATE,
        f"Source '{source}' is paused, because its database is a copy, a restored backup or has been moved",
        hint="If this database replaces the original, ALTER SOURCE ... RESUME takes over its replication slot.",
    )
