"""Looking for a few values in a large relation, in ways that let DuckDB skip most of it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from millpond_engine.incremental.run import Run
from millpond_engine.incremental.sql import all_of, names, select
from millpond_engine.names import RESERVED_PREFIX, Column

SMALL_TABLE = 20_000
"""The most rows that take no longer to scan, or even to rewrite, than a statement takes to plan."""

_CAN_LEAD = re.compile(r"U?(INTEGER|BIGINT|HUGEINT)|UUID|DATE|TIMESTAMP.*")
_FEWEST_VALUES = 64
_VALUE = f"{RESERVED_PREFIX}_key"


@dataclass(frozen=True)
class Keys:
    """`sources` gives, for each column to compare, the column of `relation` that has the values.

    DuckDB skips rows for `=` only, so NULL is looked for just in the columns of `relation` that are `nullable`.
    It skips most for a join on one column, so a column with many values, the `lead`, is compared on its own first.
    So is the `first` that could have led, since tables tend to be in its order.
    For a join on text it skips none, so text is also compared with the `ranges` of its values.
    """

    relation: str
    sources: Mapping[str, str]
    nullable: frozenset[str] = frozenset()
    lead: str | None = None
    first: str | None = None
    ranges: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def found_in(cls, run: Run, relation: str, columns: Sequence[Column]) -> Self:
        """For the same columns elsewhere, where NULL matches NULL."""
        keys, texts = names(columns), _texts(columns)
        leads = [column.name for column in columns if len(keys) > 1 and _CAN_LEAD.fullmatch(column.type)]
        questions = {f"bool_or({key} IS NULL)" for key in keys} | {f"approx_count_distinct({key})" for key in leads}
        found = _ask(run, [*sorted(questions), *map(_extremes, texts)], relation)
        nullable = frozenset(key for key in keys if found[f"bool_or({key} IS NULL)"])
        counts = {key: found[f"approx_count_distinct({key})"] for key in leads if key not in nullable}
        # The first will do unless another has far more values.
        enough = max(_FEWEST_VALUES, max(counts.values(), default=0) // 8)
        lead = next((key for key, count in counts.items() if count >= enough), None)
        ranges = {} if lead else _ranges(run, texts, found)
        return cls(relation, {key: key for key in keys}, nullable, lead, next(iter(counts), None), ranges)

    @classmethod
    def unexamined(cls, relation: str, columns: Sequence[Column]) -> Self:
        """The same, for a table so small that scanning it is quicker than preparing to skip most of it."""
        return cls(relation, {key: key for key in names(columns)}, frozenset(names(columns)))

    @classmethod
    def joining(cls, run: Run, relation: str, columns: Sequence[Column], pairs: Iterable[tuple[str, str]]) -> Self:
        """For the first column of each pair, which must equal the second: one of the relation's `columns`."""
        sources = dict(pairs)
        texts = _texts(column for column in columns if column.name in sources.values())
        return cls(relation, sources, ranges=_ranges(run, texts, _ask(run, list(map(_extremes, texts)), relation)))

    def moved(self, pairs: Iterable[tuple[str, str]]) -> Self:
        """The same values, to look for in the second column of each pair whose first is compared now."""
        return replace(self, sources={new: self.sources[old] for old, new in pairs if old in self.sources})

    def within(self, columns: Iterable[str]) -> Self:
        return self.moved((name, name) for name in columns)

    @property
    def table(self) -> str:
        return select((f"{source} AS {_VALUE}{n}" for n, source in enumerate(self.sources.values())), self.relation)

    @property
    def condition(self) -> str:
        """Between the compared columns and those of `table`."""
        return all_of(self.comparison(column, f"{_VALUE}{n}") for n, column in enumerate(self.sources))

    def comparison(self, column: str, value: str, prefix: str = "") -> str:
        if self.sources[column] in self.nullable:
            return f"{prefix}{column} IS NOT DISTINCT FROM {value}"
        return all_of([f"{prefix}{column} = {value}", *self.in_range([column], prefix)])

    def in_range(self, columns: Iterable[str], prefix: str = "") -> list[str]:
        ranges = ((column, self.ranges.get(self.sources[column])) for column in columns)
        return [f"{prefix}{column} {between}" for column, between in ranges if between]

    def near(self, items: Sequence[str], source: str) -> str:
        """Rows of `source` that include all that have a key. `items` are the columns wanted of them."""
        leading = {own: column for column, own in self.sources.items() if own in (self.lead, self.first)}
        if self.lead not in leading or len(self.sources) == 1:
            return source
        tests = all_of(f"{column} IN {select([own], self.relation)}" for own, column in leading.items())
        return f"(WITH near AS MATERIALIZED {select(items, source, f'WHERE {tests}')} FROM near)"

    def matching(self, items: Sequence[str], source: str) -> str:
        wanted = list(dict.fromkeys([*items, *self.sources]))
        return select(items, self.near(wanted, source), f"SEMI JOIN {self.table} ON {self.condition}")


def _ask(run: Run, aggregates: Sequence[str], relation: str) -> dict[str, Any]:
    return dict(zip(aggregates, run.row(select(aggregates, relation)), strict=True)) if aggregates else {}


def _texts(columns: Iterable[Column]) -> list[str]:
    return [column.name for column in columns if column.type == "VARCHAR" and column.collation is None]


def _extremes(column: str) -> str:
    return f"[min({column}), max({column})]"


def _ranges(run: Run, columns: Sequence[str], found: Mapping[str, Any]) -> dict[str, str]:
    """Values that differ from their first letter on are scattered, and a range would only add comparisons."""
    return {
        column: f"BETWEEN {run.parameter(least)} AND {run.parameter(most)}"
        for column in columns
        for least, most in [found[_extremes(column)]]
        if least != most and least[:1] == most[:1]
    }
