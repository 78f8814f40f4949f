"""Divides rows among tasks, and moves them between tasks through files."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import TypeVar

from duckdb import DuckDBPyConnection

from millpond_engine.planning.distributed.interface import BUCKET, Limits, Part, Stage, Task
from millpond_engine.planning.distributed.keys import INTEGERS
from millpond_engine.planning.distributed.parquet import Files, encoded
from millpond_engine.planning.incremental.sql import Columns, names, select, union_all

T = TypeVar("T")

# A bucket that is this many times the size of a task is divided again, where that is allowed.
_SKEW = 2


@dataclass(frozen=True)
class Split:
    """Tasks that read about `size` bytes, and together give some rows. `steps` say what they do, for EXPLAIN.

    Rows that are equal in the columns `keys` come from the same task.
    """

    tasks: Sequence[Task]
    size: int
    steps: tuple[str, ...]
    keys: frozenset[str] | None = None

    def keeps_together(self, columns: Columns) -> bool:
        return len(self.tasks) == 1 or (self.keys is not None and self.keys <= set(names(columns)))

    def map(self, query: Callable[[str], str], *steps: str) -> "Split":
        """Return tasks that each apply `query` to the rows of one of these."""
        tasks = [replace(task, sql=query(task.sql)) for task in self.tasks]
        return replace(self, tasks=tasks, steps=(*self.steps, *steps))

    def merged(self, count: int) -> "Split":
        """Return at most `count` tasks, which each do the work of some of these."""
        runs = divided(self.tasks, [1] * len(self.tasks), count)
        tasks = [Task(union_all(x.sql for x in run), frozenset().union(*(x.files for x in run))) for run in runs]
        return replace(self, tasks=tasks)


def divided(items: Sequence[T], sizes: Sequence[float], count: int) -> list[list[T]]:
    """Divide items into at most `count` runs of about equal size. There is always at least one."""
    total = sum(sizes) or 1
    shares = (int((end - size / 2) * count / total) for size, end in zip(sizes, accumulate(sizes), strict=True))
    numbered = zip((min(share, count - 1) for share in shares), items, strict=True)
    return [[item for _, item in run] for _, run in groupby(numbered, key=lambda pair: pair[0])] or [[]]


class Exchange:
    """Writes rows through `run`, which performs a stage, and divides the files by their real sizes."""

    def __init__(self, connection: DuckDBPyConnection, limits: Limits, run: Callable[[Stage], Sequence[Part]]) -> None:
        self._connection, self.limits, self._run = connection, limits, run

    def write(self, split: Split, columns: Columns, keys: Columns = (), buckets: int = 0) -> Files:
        """Write the rows, into buckets by the hash of `keys` if there are any."""
        buckets = (buckets or self.limits.task_count(split.size)) if keys else 0
        values = ", ".join(f"CAST({key.name} AS BIGINT)" if key.type in INTEGERS else key.name for key in keys)
        # Hashed twice, or the rows of a bucket would crowd into a few slots of DuckDB's own hash tables.
        bucket = f"hash(hash({values})) % {buckets}" if keys else None
        step = f"write {buckets} buckets by key" if buckets > 1 else "write"
        parts = self._run(self._stage(split, columns, step, bucket, buckets))
        return Files(columns, parts, keys, buckets)

    def export(self, label: str, query: str, columns: Columns, size: int) -> Files:
        """Write the rows of one of the server's own tables, in enough files to be divided among tasks."""
        buckets = self.limits.task_count(size)
        bucket = f"row_number() OVER () % {buckets}" if buckets > 1 else None
        stage = self._stage(Split([Task(query)], size, (f"read {label}",)), columns, "write", bucket, buckets)
        return Files(columns, self._run(replace(stage, is_local=True)))

    def read(self, files: Files) -> Split:
        """Divide the files among tasks in any way."""
        runs = divided(files.parts, [part.size for part in files.parts], self.limits.task_count(files.size))
        return Split([Task(files.sql(run)) for run in runs], files.size, ())

    def read_by_key(self, files: Files) -> Split:
        """Divide the files among tasks, keeping rows with equal keys together."""
        tasks = [each for (each,) in self.matched([files], may_divide_first=False)]
        return Split(tasks, files.size, (), frozenset(names(files.keys)))

    def matched(self, sides: Sequence[Files], *, may_divide_first: bool) -> Iterator[list[Task]]:
        """Yield, for each task, queries for the same buckets of each side.

        With `may_divide_first`, an outsize bucket of the first side goes to several tasks, each with the others' whole.
        """
        buckets: dict[str, list[list[Part]]] = defaultdict(lambda: [[] for _ in sides])
        for number, side in enumerate(sides):
            for part in side.parts:
                buckets[part.bucket][number].append(part)
        ordered = [buckets[name] for name in sorted(buckets)]
        sizes = [sum(part.size for parts in bucket for part in parts) for bucket in ordered]
        count = self.limits.task_count(sum(sizes))
        for run in divided(ordered, sizes, count):
            first, *others = ([part for bucket in run for part in bucket[n]] for n in range(len(sides)))
            shares = round(sum(part.size for part in first) * count / (sum(sizes) or 1))
            is_divided = may_divide_first and shares >= _SKEW
            for own in divided(first, [part.size for part in first], shares) if is_divided else [first]:
                yield [Task(side.sql(parts)) for side, parts in zip(sides, (own, *others), strict=True)]

    def _stage(self, split: Split, columns: Columns, step: str, bucket: str | None, buckets: int) -> Stage:
        items = [*encoded(self._connection, columns), *([f"{bucket} AS {BUCKET}"] if bucket and buckets > 1 else [])]
        split = split.map(lambda rows: select(items, rows), step)
        return Stage(", ".join(dict.fromkeys(split.steps)), split.tasks, split.size, buckets if buckets > 1 else 0)
