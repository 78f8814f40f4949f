"""Finds out from Parquet's statistics whether files are in the order of a column, and divides them into its ranges."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any

from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.model.names import Column
from millpond_engine.planning.distributed.exchange import divided
from millpond_engine.planning.distributed.interface import Input
from millpond_engine.planning.distributed.keys import INTEGERS
from millpond_engine.planning.incremental.sql import all_of, cast

_FILES_AT_ONCE = 8
# Ranges pay only if their tasks read at most this many times the files, and none over this many times its share.
_MOST_REREAD, _MOST_UNEVEN = 1.3, 1.6


@dataclass(frozen=True)
class Range:
    """The values from `low` up to but not including `high`. None is no limit, and NULL is in a range with no `low`."""

    low: Any
    high: Any

    def condition(self, column: Column) -> str:
        limits = ((">=", self.low), ("<", self.high))
        kind = Column(column.name, "BIGINT" if column.type in INTEGERS else column.type)
        tests = [f"{column.name} {sign} {cast(quote_text(str(x)), kind)}" for sign, x in limits if x is not None]
        return all_of(tests) if self.low is not None else f"({all_of(tests)} OR {column.name} IS NULL)"


@dataclass(frozen=True)
class Extent:
    """The bounds of a column's values in one file."""

    least: Any
    most: Any
    has_null: bool

    def meets(self, values: Range) -> bool:
        is_below = values.high is None or self.least < values.high
        return bool((is_below or self.has_null) if values.low is None else is_below and self.most >= values.low)


@dataclass(frozen=True)
class Order:
    """The extent of one column in each file of the `source` that has rows, by the file's position."""

    source: Input
    extents: Mapping[int, Extent]

    def positions(self, values: Range) -> list[int]:
        """Return the positions of the files that may hold a value in the range."""
        return [position for position, extent in self.extents.items() if extent.meets(values)]

    def is_cut_between_files(self, values: Range) -> bool:
        """Return whether those files hold no other value."""
        others = [each for each in (Range(None, values.low), Range(values.high, None)) if each != Range(None, None)]
        return not any(self.extents[each].meets(other) for each in self.positions(values) for other in others)

    def share(self, values: Range) -> float:
        """Return the share of the source's bytes that those files have."""
        sizes = [size for _, size in self.source.files]
        return sum(sizes[each] for each in self.positions(values)) / sum(sizes)

    def ranges(self, count: int) -> list[Range]:
        """Return at most `count` ranges that together have every value, and each about as many bytes."""
        ordered = sorted(self.extents, key=lambda each: self.extents[each].least)
        runs = divided(ordered, [self.source.files[each][1] for each in ordered], count)
        starts = sorted({self.extents[run[0]].least for run in runs[1:]})
        return [Range(*ends) for ends in pairwise([None, *starts, None])]

    def suits(self, ranges: Sequence[Range]) -> bool:
        """Return whether the ranges divide the files evenly, with few of them in more than one."""
        shares = list(map(self.share, ranges))
        return len(ranges) > 1 and sum(shares) <= _MOST_REREAD and max(shares) * len(ranges) <= _MOST_UNEVEN


def order_of(
    connection: DuckDBPyConnection, source: Input, name: str, type_: str, require_not_cancelled: Callable[[], object]
) -> Order | None:
    """Return the extents of the source's column, unless they are unknown or its first and last files overlap."""
    count = len(source.files)
    if source.width is None or count < 2 or type_ not in (*INTEGERS, "DATE"):
        return None

    def statistics(position: int) -> dict[str, Any] | None:
        require_not_cancelled()  # A cancel interrupts only the run's own connection.
        return _statistics(connection, source, name, position)

    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:

        def look_at(positions: Sequence[int]) -> dict[int, Any]:
            found = zip(positions, pool.map(statistics, positions), strict=True)
            return {position: _extent(each) for position, each in found if each}

        ends = look_at([0, count - 1])
        known = list(filter(None, ends.values()))
        if len(known) < len(ends) or (len(known) > 1 and max(x.least for x in known) < min(x.most for x in known)):
            return None
        extents = dict(sorted((ends | look_at(range(1, count - 1))).items()))
    return Order(source, extents) if extents and all(extents.values()) else None


def _statistics(connection: DuckDBPyConnection, source: Input, name: str, position: int) -> dict[str, Any] | None:
    """Return what DuckDB's optimizer knows of the column in one file, unless that has no rows. Few rows are read."""
    with connection.cursor() as spare:
        query = f"SELECT system.main.stats({quote_name(name)}) FROM ({source.sql([position])}) LIMIT 1"
        return next((found for (found,) in spare.execute(query).fetchall()), None)


def _extent(statistics: dict[str, Any]) -> Extent | None:
    least, most = statistics.get("min"), statistics.get("max")
    # Python has no infinite dates, and gives its own first and last in their place.
    is_exact = all(isinstance(each, int | date) and each not in (date.min, date.max) for each in (least, most))
    return Extent(least, most, statistics["has_null"]) if is_exact else None
