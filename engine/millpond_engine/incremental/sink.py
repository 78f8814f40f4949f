"""The last step: applies the expectations to the query's changes, and writes them to the view's table."""

from collections.abc import Sequence
from dataclasses import dataclass

from millpond_engine.expectations import Checks
from millpond_engine.incremental.bags import VOLUME, Bag, volume
from millpond_engine.incremental.exact import quoted, totals
from millpond_engine.incremental.interface import Applied, Target
from millpond_engine.incremental.operators.base import Operator
from millpond_engine.incremental.run import Run
from millpond_engine.incremental.sql import Columns, Expression, alike, cast, names, select
from millpond_engine.names import RESERVED_PREFIX, WEIGHT, Column


@dataclass(frozen=True)
class Sink:
    """`outputs` are the root's columns for the view's. With an `order`, or just one row, a change rewrites it."""

    root: Operator
    outputs: Columns
    order: Expression | None
    target: Target

    def query(self) -> str:
        return self._named(names(self.outputs))[1:-1]

    def apply(self, run: Run) -> Applied:
        checks = Checks(self.target.expectations)
        changes = run.changes(self.root)
        if changes and changes.count and self._rewrites and not checks.expectations:
            growth = self._rewrite(run, checks)
            added, removed = volume([changes.count, growth])
            return Applied(added, removed, growth, ())
        net = run.hold(self._totals(changes.relation)) if changes else None
        if net is None:
            return Applied(0, 0, 0, (0,) * len(checks.expectations))
        added, removed = self._write(run, checks, net)
        if not checks.expectations:
            return Applied(added, removed, added - removed, ())
        counts = [f"coalesce(sum({WEIGHT}) FILTER ({each}), 0)" for each in ("true", *checks.violations)]
        total, *failed = run.row(select(counts, net))
        return Applied(added, removed, total, tuple(failed))

    def _write(self, run: Run, checks: Checks, net: str) -> tuple[int, int]:
        """In an ordered view, a row that only moves counts as removed and added."""
        columns = quoted(self.target.columns)
        if checks.quarantines and self.target.quarantine:
            rejected = self._unsorted(select(["*"], net, f"WHERE {checks.quarantined}"))
            Bag(self.target.quarantine.sql, columns, [checks.failed_names]).apply(run, rejected)
        kept = select(["*"], net, f"WHERE {checks.kept}") if checks.rejects else net
        if not self._rewrites:
            return Bag(self.target.table.sql, columns, key=self._key()).apply(run, kept)
        added, removed = volume(run.row(select(VOLUME, kept)))
        if added or removed:
            self._rewrite(run, checks)
        return added, removed

    @property
    def _rewrites(self) -> bool:
        return self.order is not None or self.root.key() == frozenset()

    def _key(self) -> list[str] | None:
        shown = {own.name: column.name for own, column in self._pairs() if alike(own, column)}
        key = self.root.key()
        return [shown[name] for name in key] if key is not None and key <= shown.keys() else None

    def _totals(self, changes: str) -> str:
        """A row that only moves within the order is a change too."""
        hidden = self._sort_keys()
        columns = [*quoted(self.target.columns), *hidden.values()]
        return totals(
            f"{select([*self._converted(), *hidden, WEIGHT], changes)} AS result({', '.join(names(columns))})", columns
        )

    def _unsorted(self, net: str) -> str:
        return totals(net, quoted(self.target.columns)) if self._sort_keys() else net

    def _sort_keys(self) -> dict[str, Column]:
        """The columns that the order needs and the view lacks."""
        wanted = self.order.columns.difference(names(self.outputs)) if self.order else ()
        return {
            column.name: Column(f"{RESERVED_PREFIX}_{column.name}", column.type, column.collation)
            for column in self.root.columns
            if column.name in wanted
        }

    def _rewrite(self, run: Run, checks: Checks) -> int:
        """Returns by how many rows the table grew."""
        rows = self._ordered(names(self.outputs))
        if checks.rejects:
            rows = f"FROM {self._named(self._converted())} WHERE {checks.kept}"
        before = run.write(f"DELETE FROM {self.target.table.sql}")
        return run.write(f"INSERT INTO {self.target.table.sql} {rows}") - before

    def _ordered(self, items: Sequence[str]) -> str:
        return select(items, self.root.rows(), f"ORDER BY {self.order.sql}" if self.order else "")

    def _named(self, values: Sequence[str]) -> str:
        """The view's names are given outside the sort, since one may be the same as a name of the plan's."""
        return select(["*"], f"{self._ordered(values)} AS result({', '.join(names(quoted(self.target.columns)))})")

    def _converted(self) -> list[str]:
        return [own.name if alike(own, column) else cast(own.name, column) for own, column in self._pairs()]

    def _pairs(self) -> list[tuple[Column, Column]]:
        return list(zip(self.outputs, quoted(self.target.columns), strict=True))
