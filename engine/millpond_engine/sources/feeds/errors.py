"""The two ways in which following can go wrong. Both are answered by copying again."""

from millpond_dialect.errors import SqlError, State


class OutOfStep(SqlError):
    """The stream's changes cannot be applied to one table. `table` is its key in the source, once that is known."""

    def __init__(self, reason: str, table: str = "") -> None:
        super().__init__(State.DATA_EXCEPTION, reason)
        self.table = table


class HistoryLost(Exception):
    """The slot cannot give the changes since the last one that was applied."""
