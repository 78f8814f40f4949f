"""Defines what a distributed computation reads, the tasks that it asks for, and the files that they give."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from millpond_engine.model.names import RESERVED_PREFIX

BUCKET = f"{RESERVED_PREFIX}_bucket"
"""The text column by which a task's rows are written to separate files."""

# A stage writes a file for each task and bucket, so neither may grow with the data for ever.
_MOST_TASKS_PER_SLOT, _LEAST_LIMIT = 2, 32
# A task that reads less than this share of the usual size costs more to start than it saves.
_SMALLEST_SHARE = 64
_OWN_PER_REPEATED = 8


@dataclass(frozen=True)
class Input:
    """A source that consists of `files`, each a path and a size. `sql` reads those at some positions.

    `width` is its number of columns, or None if reading one column takes reading them all.
    """

    label: str
    files: Sequence[tuple[str, int]]
    sql: Callable[[Sequence[int]], str]
    width: int | None

    def share(self, columns: int) -> float:
        """Return about how much of a file is read for this many of its columns."""
        return min(1, max(columns, 1) / self.width) if self.width else 1


@dataclass(frozen=True)
class Task:
    """A bracketed query, and the path and size of each source file that it reads."""

    sql: str
    files: frozenset[tuple[str, int]] = frozenset()


@dataclass(frozen=True)
class Stage:
    """Tasks that read about `size` bytes and can run at once. With `buckets`, their rows have a column BUCKET.

    A stage that `is_local` reads the server's own tables, and so runs there.
    """

    description: str
    tasks: Sequence[Task]
    size: int
    buckets: int = 0
    is_local: bool = False


@dataclass(frozen=True)
class Part:
    """A Parquet file that a task wrote."""

    path: str
    size: int
    rows: int
    bucket: str = ""


@dataclass(frozen=True)
class Limits:
    """`slots` tasks run at once. Each should read about `task_size` bytes, and be sent at most `broadcast_size`."""

    slots: int
    task_size: int
    broadcast_size: int

    def task_count(self, size: float, repeated: float = 0) -> int:
        """Return into how many tasks to divide this many bytes, so that every slot gets as many.

        Tasks that each read `repeated` bytes besides are made larger, so that less work is done twice.
        """
        if size <= self.task_size / _SMALLEST_SHARE:
            return 1
        rounds = math.ceil(size / max(self.task_size, repeated * _OWN_PER_REPEATED) / self.slots)
        return self.slots * min(rounds, max(_MOST_TASKS_PER_SLOT, _LEAST_LIMIT // self.slots))
