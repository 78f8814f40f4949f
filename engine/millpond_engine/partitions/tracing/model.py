"""What tracing knows of a query or of a FROM clause."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from millpond_dialect.quoting import fold, quote_name


class Untraceable(Exception):
    """Any partition may have changed. `reason` names the construct, as in "a PIVOT"."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Field:
    """A column. One that is not `is_known` holds no real values: a sum, say, which changed rows alone cannot give.

    Each side's copy of a USING column `needs_table`.
    """

    name: str
    is_known: bool = True
    table: str = ""
    needs_table: bool = False

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.table, self.name) if self.table else (self.name,)


@dataclass(frozen=True)
class Envelope:
    """Going by the known fields alone, `rows` includes every row that the relation had at the last run or has now, and
    `changed` between them include every row that came or went. One that `is_exact` is just the relation.
    """

    fields: tuple[Field, ...]
    rows: str
    changed: tuple[str, ...] = ()
    is_exact: bool = False

    def unknown(self) -> Envelope:
        return replace(self, fields=tuple(replace(each, is_known=False) for each in self.fields))

    def condensed(self) -> Envelope:
        """A query with nothing known needs only one row, which keeps whatever it is joined to from multiplying."""
        if any(each.is_known for each in self.fields):
            return self
        row = f"SELECT {listed(f'NULL AS {quote_name(each.name)}' for each in self.fields)}"
        return Envelope(self.fields, row, tuple(f"{row} WHERE EXISTS ({each})" for each in self.changed))


@dataclass(frozen=True)
class Scope:
    """`aliases` tells, by folded name, whether an entry of the select list is known. `source` is the FROM clause."""

    fields: tuple[Field, ...] = ()
    source: str | None = None
    outer: Scope | None = None
    aliases: Mapping[str, bool] = field(default_factory=dict)

    def knows(self, reference: Iterable[str]) -> bool:
        first, *rest = map(fold, reference)
        in_table = [each for each in self.fields if fold(each.table) == first]
        meant = (
            [each for each in in_table if [fold(each.name)] == rest[:1]]
            or [each for each in self.fields if fold(each.name) == first and not each.needs_table]
            or in_table
            or [each for each in self.fields if not each.table and [fold(each.name)] == rest[:1]]
        )
        if meant:
            return all(each.is_known for each in meant)
        return self.aliases.get(first, True) and (self.outer is None or self.outer.knows([first, *rest]))

    def sources(self) -> list[str]:
        return [*(self.outer.sources() if self.outer else ()), *filter(None, [self.source])]


def listed(outputs: Iterable[str]) -> str:
    """A select list, which cannot be empty."""
    return ", ".join(outputs) or "NULL"


def union(queries: Iterable[str], operator: str = "UNION ALL") -> str:
    return f" {operator} ".join(f"({query})" for query in queries)
