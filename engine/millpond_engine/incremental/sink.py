"""The last step: applies the expectations to the query's changes, and writes them to the view's table."""

from collections.abc import Sequence
from dataclasses import dataclass

from millpond_engine.expectations import Checks
from millpond_engine.incremental.bags import Bag, volume
from millpond_engine.incremental.exact import quoted, totals
from millpond_engine.incremental.interface import Applied, Target
from millpond_engine.incremental.operators.base import Operator
from millpond_engine.incremental.run import Run
from millpond_engine.incremental.sql import Columns, Expression, alike, cast, names, select
from millpond_engine.names import RESERVED_PREFIX, WEIGHT, Column


@dataclass(frozen=True)
class Sink:
    """`outputs` are the root's columns for the view's. With an `order`, any change rewrites the table."""

    root: Operator
    outputs: Columns
    order: Expression | None
    target: Target

    def query(self) -> str:
        return self._ordered([f"{own.name} AS {column.name}" for own, column in self._pairs()])[1:-1]

    def apply(self, run: Run) -> Applied:
        checks = Checks(self.target.expectations)
        changes = run.changes(self.root)
        net = changes and run.hold(self._totals(changes.relation))
        if net is None:
            return Applied(0, 0, 0, (0,) * len(checks.expectations))
        columns = quoted(self.target.columns)
        kept = select(["*"], net, f"WHERE {checks.kept}") if checks.rejects else net
        if self.order:
            added, removed = run.row(select(volume(), self._unsorted(kept)))
            self._rewrite(run, checks)
        else:
            added, removed = Bag(self.target.table.sql, columns).apply(run, kept)
        if checks.quarantines and self.target.quarantine:
            rejected = self._unsorted(select(["*"], net, f"WHERE {checks.quarantined}"))
            Bag(self.target.quarantine.sql, columns, [checks.failed_names]).apply(run, rejected)
        if not checks.expectations:
            return Applied(added, removed, added - removed, ())
        counts = [f"coalesce(sum({WEIGHT}) FILTER ({each}), 0)" for each in ("true", *checks.violations)]
        total, *failed = run.row(select(counts, net))
        return Applied(added, removed, total, tuple(failed))

    def _totals(self, changes: str) -> str:
        """A row that only moves within the order is a change too."""
        hidden = self._sort_keys()
        items = [*self._converted(), *(f"{own} AS {column.name}" for own, column in hidden.items()), WEIGHT]
        return totals(select(items, changes), [*quoted(self.target.columns), *hidden.values()])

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

    def _rewrite(self, run: Run, checks: Checks) -> None:
        table = self.target.table.sql
        run.write(f"DELETE FROM {table}")
        if not checks.rejects:
            run.write(f"INSERT INTO {table} {self._ordered(names(self.outputs))}")
        else:
            run.write(f"INSERT INTO {table} FROM {self._ordered(self._converted())} WHERE {checks.kept}")

    def _ordered(self, items: Sequence[str]) -> str:
        """The view's names are kept out of the sort's reach, since one may be the same as a name of the plan's."""
        if self.order is None:
            return select(items, self.root.rows())
        return select(items, select(names(dict.fromkeys(self.outputs)), self.root.rows(), f"ORDER BY {self.order.sql}"))

    def _converted(self) -> list[str]:
        return [
            f"{own.name if alike(own, column) else cast(own.name, column)} AS {column.name}"
            for own, column in self._pairs()
        ]

    def _pairs(self) -> list[tuple[Column, Column]]:
        return list(zip(self.outputs, quoted(self.target.columns), strict=True))
