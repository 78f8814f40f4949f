"""Finding the ends of the partitions that some changes reach, and what their windows need of the earlier rows.

    rows in order    1  2  3  4  5  6  7* 8     * is the first change
                           ^     ^ start        lead(x, 2) differs from here on,
                           context              and lag(x, 2) reads from here for that

A table of bounds has a row for each changed partition. A bound that is NULL stands for the partition's beginning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from millpond_engine.incremental.keys import Keys
from millpond_engine.incremental.operators.base import Operator
from millpond_engine.incremental.run import Run
from millpond_engine.incremental.sql import UNCOUNTED, all_of, group_by, select, union_all
from millpond_engine.names import Column


@dataclass(frozen=True)
class Seed:
    """`combined` adds `{1}`, the `aggregate` of the rows before the context, to a running total `{0}`."""

    aggregate: str
    combined: str


@dataclass(frozen=True)
class Reach:
    """How far from a row some windows look: in rows, in `spans` of `order`, or back to the beginning, with `seeds`.

    They all have the same `sort_keys`. The first of those is `order`, ascending and with NULLs last.
    """

    order: Column
    sort_keys: Sequence[str]
    back: int = 0
    ahead: int = 0
    spans: Sequence[str] = ()
    seeds: Mapping[str, Seed] = field(default_factory=dict)


@dataclass(frozen=True)
class Bounds(Keys):
    """Keys that want only the rows that pass a `test`, which may read the relation's `carried` columns."""

    test: str = "true"
    carried: Sequence[str] = ()
    limits: Sequence[str] = ()

    def listed(self) -> list[str]:
        return [*super().listed(), *self.carried]

    @property
    def condition(self) -> str:
        return all_of([super().condition, self.test])

    def hints(self) -> list[str]:
        return [*super().hints(), *self.limits]


@dataclass
class Tails:
    """The relation of `keys` has each partition's `first_change`.

    `floor` is a guess at the earliest row that will be needed, as text, and afterwards what it turned out to be.
    `depth` is then how many rows came before the changes, unless the floor spared counting them.
    """

    run: Run
    rows: Operator
    keys: Keys
    reach: Reach
    floor: str | None
    depth: int | None = None

    def find(self) -> tuple[Bounds, Bounds]:
        """For the rows to replace, with a `seed_` for each running total, and for the rows to read."""
        order = self.reach.order
        bounds = select([*self.keys.sources, "first_change AS start", "first_change AS context"], self.keys.relation)
        if self.reach.back or self.reach.ahead:
            bounds = self._by_rows()
        if self.reach.spans:
            # Twice, since a month before a later time can be an earlier one.
            ends = ["context", *(f"TRY(CAST(start - {span} - {span} AS {order.type}))" for span in self.reach.spans)]
            known = all_of(f"{end} IS NOT NULL" for end in ends)
            bounds = select([f"* REPLACE (CASE WHEN {known} THEN least({', '.join(ends)}) END AS context)"], bounds)
        seeds = {f"seed_{name}": seed.aggregate for name, seed in self.reach.seeds.items()}
        if seeds:
            bounds = self._held(self._with_earlier(bounds, "context", seeds))
        least, depth = self.run.row(
            select([self._least("context"), "coalesce(sum(depth), 0)" if seeds else "NULL"], bounds)
        )
        self.depth = depth if seeds else self.depth
        written = self._onwards(bounds, "start", least)
        return replace(written, carried=["start", *seeds]), self._onwards(bounds, "context", least)

    def within(self, bounds: Bounds) -> str:
        near = self.rows if self.rows.is_one_scan else self.rows.among(replace(self.keys, relation=bounds.relation))
        return bounds.matching(self.rows.names, near.rows())

    def _by_rows(self) -> str:
        back, ahead = self.reach.back, self.reach.ahead

        def earlier(place: int) -> str:
            return f"coalesce(latest[{place}], latest[-1], first_change)" if place else "first_change"

        context = earlier(back + ahead)
        if back and ahead:  # If the start is among equals, the rows that were counted as its context may follow it.
            context = f"CASE WHEN (latest[{ahead}] = latest[{ahead + 1}]) IS NOT TRUE THEN {context} END"
        items = [*self.keys.sources, "first_change", f"{earlier(ahead)} AS start", f"{context} AS context"]
        return self._without_ties(select(items, self._with_latest(back + ahead)))

    def _with_latest(self, count: int) -> str:
        """Adds the sort values of that many rows before each first change, the latest first."""
        wanted = {"latest": f"max({self.reach.order.name}, {count})"}
        found = self._held(self._with_earlier(self.keys.relation, "first_change", wanted, self.floor))
        if self.floor is None:
            [self.depth] = self.run.row(select(["coalesce(sum(depth), 0)"], found))
            return found
        is_complete = f"depth >= {count}"
        lacking = self.run.hold(
            select([*self.keys.sources, "first_change"], found, f"WHERE ({is_complete}) IS NOT TRUE")
        )
        if lacking is None:
            return found
        rest = self._held(self._with_earlier(lacking, "first_change", wanted))
        return union_all([select(["*"], found, f"WHERE {is_complete}"), f"FROM {rest}"])

    def _without_ties(self, bounds: str) -> str:
        """Rows that tie might now be put in another order than the one that the stored rows before them show."""
        [self.floor] = self.run.row(select([self._least("context")], bounds))
        context = self._onwards(bounds, "context", self.floor)
        test = f"{context.test} AND {self.reach.order.name} < first_change"
        rows = self.within(replace(context, test=test, carried=["context", "first_change"]))
        keys = list(self.keys.sources)
        tied = self.run.hold(select(keys, rows, group_by([*keys, *self.reach.sort_keys]), "HAVING count(*) > 1"))
        if tied is None:
            return bounds
        is_tied = f"EXISTS {select([], f'{tied} AS other', f'WHERE {self._same_key}')}"
        bounded = (f"CASE WHEN NOT {is_tied} THEN {bound} END AS {bound}" for bound in ("start", "context"))
        return self._held(select([*keys, *bounded], f"{bounds} AS own"))

    def _with_earlier(self, bounds: str, bound: str, aggregates: Mapping[str, str], floor: str | None = None) -> str:
        """Adds `depth`, the number of each partition's rows before the bound, and other aggregates of them."""
        order, keys = self.reach.order, list(self.keys.sources)
        limits = [f"{order.name} >= TRY_CAST({self.run.parameter(floor)} AS {order.type})"] if floor else []
        rows = self.within(self._bounds(bounds, f"{order.name} < {bound}", bound, limits))
        aggregates = {**aggregates, "depth": "count(*)"}
        earlier = select([*keys, *(f"{sql} AS {name}" for name, sql in aggregates.items())], rows, group_by(keys))
        joined = f"{bounds} AS own LEFT JOIN {earlier} AS other ON {self._same_key}"
        return select(["own.*", *aggregates], joined, UNCOUNTED)

    def _onwards(self, bounds: str, bound: str, least: str | None) -> Bounds:
        order = self.reach.order
        limits = []
        if least:
            limits = [f"({order.name} >= CAST({self.run.parameter(least)} AS {order.type}) OR {order.name} IS NULL)"]
        return self._bounds(bounds, f"({order.name} >= {bound}) IS NOT FALSE", bound, limits)

    def _bounds(self, relation: str, test: str, bound: str, limits: Sequence[str]) -> Bounds:
        return Bounds(**vars(replace(self.keys, relation=relation)), test=test, carried=[bound], limits=limits)

    def _least(self, bound: str) -> str:
        """As text, if every partition has that bound and the text gives it back."""
        text = f"CAST(min({bound}) AS VARCHAR)"
        is_exact = f"TRY_CAST({text} AS {self.reach.order.type}) = min({bound})"
        return f"CASE WHEN count({bound}) = count(*) AND {is_exact} THEN {text} END"

    def _held(self, bounds: str) -> str:
        table = self.run.hold(bounds)
        assert table
        return table

    @property
    def _same_key(self) -> str:
        return all_of(f"own.{key} IS NOT DISTINCT FROM other.{key}" for key in self.keys.sources)
