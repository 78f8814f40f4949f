"""Adding and removing single copies of rows, in a table that has no key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import duckdb

from millpond_engine.incremental.exact import repeated, twin_keys
from millpond_engine.incremental.keys import Keys
from millpond_engine.incremental.run import Run
from millpond_engine.incremental.sql import all_of, names, select
from millpond_engine.names import RESERVED_PREFIX, WEIGHT, Column

VOLUME = (f"sum(abs({WEIGHT}))", f"sum({WEIGHT})")
_ID = f"{RESERVED_PREFIX}_id"


class OutOfStep(duckdb.Error):
    """A row that should be removed is not there, so only a full refresh can be trusted."""


@dataclass(frozen=True)
class Bag:
    """`columns` tell its rows apart, and `derived` are expressions over them for the table's remaining columns.

    No two rows are equal in the columns named by `key`, if it is given. Rows are added in `order`.
    """

    table: str
    columns: Sequence[Column]
    derived: Sequence[str] = ()
    key: Collection[str] | None = None
    order: str | None = None

    def apply(self, run: Run, totals: str) -> tuple[int, int]:
        """Takes distinct rows, each with the number of copies to add or remove. Returns how many of each it did."""
        both, difference, largest = run.row(select([*VOLUME, f"max({WEIGHT})"], totals))
        added, removed = volume([both, difference])
        if removed and (found := self._remove(run, select(["*"], totals, f"WHERE {WEIGHT} < 0"))) != removed:
            raise OutOfStep(f"{self.table} has {found} of the {removed} rows to remove")
        if added:
            source = f"{repeated(totals, self.columns) if largest > 1 else totals} WHERE {WEIGHT} > 0"
            order = f"ORDER BY {self.order}" if self.order else ""
            run.write(f"INSERT INTO {self.table} {select([*names(self.columns), *self.derived], source, order)}")
        return added, removed

    def _remove(self, run: Run, gone: str) -> int:
        compared = [column for column in self.columns if self.key is None or column.name in self.key]
        keys = Keys.found_in(run, gone, compared)
        if self.key is not None and not keys.lead:
            return run.write(f"DELETE FROM {self.table} USING {keys.table} WHERE {keys.condition}")
        same = [keys.comparison(name, f"gone.{name}", "kept.") for name in names(compared)]
        twins = zip(twin_keys(compared, "kept."), twin_keys(compared, "gone."), strict=True)
        same += [f"{own} IS NOT DISTINCT FROM {other}" for own, other in twins]
        kept = keys.near(["rowid", *names(compared)], self.table)
        numbered = select(["*", f"row_number() OVER () AS {_ID}"], gone)
        chosen = select(
            ["kept.rowid"],
            f"{kept} AS kept JOIN {numbered} AS gone ON {all_of(same)}",
            f"QUALIFY row_number() OVER (PARTITION BY gone.{_ID}) <= -gone.{WEIGHT}",
        )
        return run.write(f"DELETE FROM {self.table} WHERE rowid IN {chosen}")


def volume(counts: Sequence[int | None]) -> tuple[int, int]:
    """The numbers of rows added and removed, from the results of VOLUME."""
    both, difference = (count or 0 for count in counts)
    return (both + difference) // 2, (both - difference) // 2
