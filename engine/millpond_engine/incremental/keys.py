"""Looking for a few values in a large relation, in ways that let DuckDB skip most of it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from millpond_engine.incremental.run import Run
from millpond_engine.incremental.sql import all_of, names, select
from millpond_engine.names import RESERVED_PREFIX, Column

_CAN_LEAD = re.compile(r"U?(INTEGER|BIGINT|HUGEINT)|UUID|DATE|TIMESTAMP.*")
_FEWEST_VALUES = 64
_VALUE = f"{RESERVED_PREFIX}_key"


@dataclass(frozen=True)
class Keys:
    """`sources` gives, for each column to compare, the column of `relation` that has the values.

    DuckDB skips rows for `=` only, so NULL is looked for just in the columns of `relation` that are `nullable`.
    It skips most for a join on one column, so a column with many values, the `lead`, is compared on its own first.
    So is the `first` that could have led, since tables tend to be in its order.
    """

    relation: str
    sources: Mapping[str, str]
    nullable: frozenset[str] = frozenset()
    lead: str | None = None
    first: str | None = None

    @classmethod
    def found_in(cls, run: Run, relation: str, columns: Sequence[Column]) -> Self:
        keys = names(columns)
        leads = [column.name for column in columns if len(keys) > 1 and _CAN_LEAD.fullmatch(column.type)]
        items = [*(f"bool_or({key} IS NULL)" for key in keys), *(f"approx_count_distinct({key})" for key in leads)]
        results = run.row(select(items, relation)) if keys else ()
        nullable = frozenset(key for key, has_null in zip(keys, results, strict=False) if has_null)
        counts = {key: count for key, count in zip(leads, results[len(keys) :], strict=True) if key not in nullable}
        # The first will do unless another has far more values.
        enough = max(_FEWEST_VALUES, max(counts.values(), default=0) // 8)
        lead = next((key for key, count in counts.items() if count >= enough), None)
        return cls(relation, {key: key for key in keys}, nullable, lead, next(iter(counts), None))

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
        return f"{prefix}{column} {'IS NOT DISTINCT FROM' if self.sources[column] in self.nullable else '='} {value}"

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
