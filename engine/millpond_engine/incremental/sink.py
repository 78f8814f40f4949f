"""The last step: applies the expectations to the query's changes, and writes them to the view's table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from millpond_engine.expectations import Checks
from millpond_engine.incremental.bags import VOLUME, Bag, volume
from millpond_engine.incremental.exact import quoted, totals
from millpond_engine.incremental.interface import Applied, Target
from millpond_engine.incremental.operators.base import Operator
from millpond_engine.incremental.run import Changes, Run
from millpond_engine.incremental.sql import Columns, Expression, alike, cast, names, select, union_all
from millpond_engine.names import RESERVED_PREFIX, WEIGHT, Column

# Rewriting fewer takes no longer than finding out whether they can stay.
_ROWS_WORTH_KEEPING = 20_000


@dataclass(frozen=True)
class Sink:
    """`outputs` are the root's columns for the view's.

    With an `order`, or just one row, a change rewrites the view, unless it is large and only its end gains rows.
    """

    root: Operator
    outputs: Columns
    order: Expression | None
    target: Target

    def query(self) -> str:
        return self._named(names(self.outputs))[1:-1]

    def apply(self, run: Run, row_count: int) -> Applied:
        order = self._shown_order() if row_count > _ROWS_WORTH_KEEPING else None
        checks = Checks(self.target.expectations)
        changes = run.changes(self.root)
        if changes and changes.only_adds and not (changes.noisy or self._rewrites or checks.expectations):
            added = run.write(f"INSERT INTO {self.target.table.sql} {select(self._converted(), changes.relation)}")
            return Applied(added, 0, added, ())
        if changes and changes.count and self._rewrites and not (checks.expectations or order):
            growth = self._rewrite(run, checks)
            added, removed = volume([changes.count, growth])
            return Applied(added, removed, growth, ())
        net = self._totals(run, changes) if changes else None
        if net is None:
            return Applied(0, 0, 0, (0,) * len(checks.expectations))
        added, removed = self._write(run, checks, net, order)
        if not checks.expectations:
            return Applied(added, removed, added - removed, ())
        counts = [f"coalesce(sum({WEIGHT}) FILTER ({each}), 0)" for each in ("true", *checks.violations)]
        total, *failed = run.row(select(counts, net))
        return Applied(added, removed, total, tuple(failed))

    def _write(self, run: Run, checks: Checks, net: str, order: str | None) -> tuple[int, int]:
        """In an ordered view, a row that only moves counts as removed and added."""
        columns = quoted(self.target.columns)
        if checks.quarantines and self.target.quarantine:
            rejected = self._unsorted(select(["*"], net, f"WHERE {checks.quarantined}"))
            Bag(self.target.quarantine.sql, columns, [checks.failed_names]).apply(run, rejected)
        kept = select(["*"], net, f"WHERE {checks.kept}") if checks.rejects else net
        if not self._rewrites or (order and self._all_sort_last(run, kept, order)):
            return Bag(self.target.table.sql, columns, key=self._key(), order=order).apply(run, kept)
        added, removed = volume(run.row(select(VOLUME, kept)))
        if added or removed:
            self._rewrite(run, checks)
        return added, removed

    @property
    def _rewrites(self) -> bool:
        return self.order is not None or self.root.key() == frozenset()

    def _key(self) -> list[str] | None:
        shown, key = self._shown(), self.root.key()
        return [shown[name] for name in key] if key is not None and key <= shown.keys() else None

    def _shown(self) -> dict[str, str]:
        """The view's name for each of the root's columns that it holds unchanged."""
        return {own.name: column.name for own, column in self._pairs() if alike(own, column)}

    def _shown_order(self) -> str | None:
        """The order in the view's own names, if it has all the columns."""
        shown = self._shown()
        if self.order is None or not self.order.columns <= shown.keys():
            return None
        return re.sub(r"\w+", lambda word: shown.get(word[0], word[0]), self.order.sql)

    def _all_sort_last(self, run: Run, net: str, order: str) -> bool:
        """Whether no added row sorts before the view's last."""
        columns, is_old = names(quoted(self.target.columns)), f"{RESERVED_PREFIX}_is_old"
        table = self.target.table.sql
        last = select([*columns, f"true AS {is_old}"], table, f"WHERE rowid = {select(['max(rowid)'], table)}")
        both = union_all([last, select([*columns, "false"], net, f"WHERE {WEIGHT} > 0")])
        return bool(run.row(select([is_old], both, f"ORDER BY {order}, {is_old} DESC LIMIT 1"))[0])

    def _totals(self, run: Run, changes: Changes) -> str | None:
        """A row that only moves within the order is a change too."""
        hidden = self._sort_keys()
        columns = [*quoted(self.target.columns), *hidden.values()]
        rows = (
            f"{select([*self._converted(), *hidden, WEIGHT], changes.relation)} AS result({', '.join(names(columns))})"
        )
        is_shown_whole = self.root.stored and self._key() is not None and self._shown().keys() >= set(self.root.names)
        return select(["*"], rows) if changes.count and is_shown_whole else run.hold(totals(rows, columns))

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
