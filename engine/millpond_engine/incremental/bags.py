"""Adding and removing single copies of rows, in a table that has no key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import duckdb

from millpond_engine.incremental.exact import identity, repeated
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

    No two rows are equal in the columns named by `key`, if it is given.
    """

    table: str
    columns: Sequence[Column]
    derived: Sequence[str] = ()
    key: Collection[str] | None = None

    def apply(self, run: Run, totals: str) -> tuple[int, int]:
        """Takes distinct rows, each with the number of copies to add or remove. Returns how many of each it did."""
        compared = [column for column in self.columns if self.key is None or column.name in self.key]
        has_null = [f"bool_or({WEIGHT} < 0 AND {name} IS NULL)" for name in names(compared)]
        both, difference, largest, *nulls = run.row(select([*VOLUME, f"max({WEIGHT})", *has_null], totals))
        added, removed = volume([both, difference])
        if removed:
            found = run.write(self._deletion(totals, compared, nulls))
            if found != removed:
                raise OutOfStep(f"{self.table} lacks {removed - found} of the rows to remove")
        if added:
            source = f"{repeated(totals, self.columns) if largest > 1 else totals} WHERE {WEIGHT} > 0"
            run.write(f"INSERT INTO {self.table} {select([*names(self.columns), *self.derived], source)}")
        return added, removed

    def _deletion(self, totals: str, compared: Sequence[Column], nulls: Sequence[bool]) -> str:
        """DuckDB skips row groups for `=` only, so that is used wherever no NULL is looked for."""
        pairs = zip(identity(compared, "kept."), identity(compared, "gone."), strict=True)
        same = [
            f"{kept} {'=' if n < len(nulls) and not nulls[n] else 'IS NOT DISTINCT FROM'} {gone}"
            for n, (kept, gone) in enumerate(pairs)
        ]
        if self.key is not None:
            return f"DELETE FROM {self.table} AS kept USING {totals} AS gone WHERE {all_of([*same, f'{WEIGHT} < 0'])}"
        gone = select([*names(compared), WEIGHT, f"row_number() OVER () AS {_ID}"], totals, f"WHERE {WEIGHT} < 0")
        chosen = select(
            ["kept.rowid"],
            f"{self.table} AS kept JOIN {gone} AS gone ON {all_of(same)}",
            f"QUALIFY row_number() OVER (PARTITION BY gone.{_ID}) <= -gone.{WEIGHT}",
        )
        return f"DELETE FROM {self.table} WHERE rowid IN {chosen}"


def volume(counts: Sequence[int | None]) -> tuple[int, int]:
    """The numbers of rows added and removed, from the results of VOLUME."""
    both, difference = (count or 0 for count in counts)
    return (both + difference) // 2, (both - difference) // 2
