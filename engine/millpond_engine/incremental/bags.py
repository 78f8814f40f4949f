"""Adding and removing single copies of rows, in a table that has no key."""

from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from millpond_engine.incremental.exact import copies, identity
from millpond_engine.incremental.run import Run
from millpond_engine.incremental.sql import all_of, names, select
from millpond_engine.names import RESERVED_PREFIX, WEIGHT, Column

_ID = f"{RESERVED_PREFIX}_id"


class OutOfStep(duckdb.Error):
    """A row that should be removed is not there, so only a full refresh can be trusted."""


@dataclass(frozen=True)
class Bag:
    """`columns` tell its rows apart, and `derived` are expressions over them for the table's remaining columns."""

    table: str
    columns: Sequence[Column]
    derived: Sequence[str] = ()

    def apply(self, run: Run, totals: str) -> tuple[int, int]:
        """Takes distinct rows, each with the number of copies to add or remove. Returns how many of each it did."""
        null_counts = [f"count(*) FILTER ({WEIGHT} < 0 AND {name} IS NULL)" for name in names(self.columns)]
        added, removed, largest, *nulls = run.row(
            select([*volume(), f"max({WEIGHT})", *null_counts], totals),
        )
        if removed:
            found = run.write(self._deletion(totals, nulls))
            if found != removed:
                raise OutOfStep(f"{self.table} lacks {removed - found} of the rows to remove")
        if added:
            repeated = select([*names(self.columns), copies(WEIGHT)], totals, f"WHERE {WEIGHT} > 0")
            source = repeated if largest > 1 else f"{totals} WHERE {WEIGHT} > 0"
            run.write(f"INSERT INTO {self.table} {select([*names(self.columns), *self.derived], source)}")
        return added, removed

    def _deletion(self, totals: str, nulls: Sequence[int]) -> str:
        """DuckDB skips row groups for `=` only, so that is used wherever no NULL is looked for."""
        pairs = zip(identity(self.columns, "kept."), identity(self.columns, "gone."), strict=True)
        same = [
            f"{kept} {'=' if n < len(nulls) and not nulls[n] else 'IS NOT DISTINCT FROM'} {gone}"
            for n, (kept, gone) in enumerate(pairs)
        ]
        gone = select([*names(self.columns), WEIGHT, f"row_number() OVER () AS {_ID}"], totals, f"WHERE {WEIGHT} < 0")
        chosen = select(
            ["kept.rowid"],
            f"{self.table} AS kept JOIN {gone} AS gone ON {all_of(same)}",
            f"QUALIFY row_number() OVER (PARTITION BY gone.{_ID}) <= -gone.{WEIGHT}",
        )
        return f"DELETE FROM {self.table} WHERE rowid IN {chosen}"


def volume() -> list[str]:
    """Select items for the numbers of rows that totals add and remove."""
    return [f"coalesce(sum(greatest({sign}{WEIGHT}, 0)), 0)" for sign in "+-"]
