"""What all operators share."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from millpond_engine.incremental.run import Changes, Run
from millpond_engine.incremental.sql import Columns, Conditions, Expression, all_of, names, select
from millpond_engine.names import WEIGHT, Name


@dataclass(frozen=True)
class Keys:
    """A few values to look for. `sources` gives, for each column to compare, the column of `relation` that has them.

    DuckDB skips row groups for `=` only, so NULL is looked for just in the columns of `relation` named in `nullable`.
    """

    relation: str
    sources: Mapping[str, str]
    nullable: frozenset[str] = frozenset()

    @classmethod
    def found_in(cls, run: Run, table: str, columns: Columns) -> Self:
        keys = names(columns)
        has_null = run.row(select([f"count({key}) < count(*)" for key in keys], table)) if keys else ()
        nullable = frozenset(key for key, found in zip(keys, has_null, strict=True) if found)
        return cls(table, {key: key for key in keys}, nullable)

    def moved(self, pairs: Iterable[tuple[str, str]]) -> Self:
        """The same values, to look for in the second column of each pair whose first is compared now."""
        return replace(self, sources={new: self.sources[old] for old, new in pairs if old in self.sources})

    def within(self, operator: "Operator") -> Self:
        return self.moved((name, name) for name in operator.names)

    @property
    def table(self) -> str:
        return select((f"{source} AS k{n}" for n, source in enumerate(self.sources.values())), self.relation)

    @property
    def condition(self) -> str:
        return all_of(
            f"{column} {'IS NOT DISTINCT FROM' if source in self.nullable else '='} k{n}"
            for n, (column, source) in enumerate(self.sources.items())
        )


@dataclass(eq=False)
class Operator:
    """A node of a plan. One may be the input of several others."""

    inputs: tuple["Operator", ...]
    columns: Columns

    def rows(self) -> str:
        """A bracketed query for the current rows."""
        raise NotImplementedError

    def changes(self, run: Run) -> Changes | None:
        """Called at most once a run, through it, when the stages below are up to date. Never when `outer`."""
        raise NotImplementedError

    def uses(self) -> frozenset[str]:
        """The columns that it reads, besides those that it passes on."""
        return frozenset()

    def describe(self) -> str | None:
        """A line for EXPLAIN."""
        return None

    def may_fail(self, changed: Collection[Name]) -> bool:
        """Whether `changes` may try a condition that can raise on a removed row and an added one together."""
        return False

    def reads(self, tables: Collection[Name]) -> bool:
        return not self.tables.isdisjoint(tables)

    def prune(self, needed: set[str]) -> None:
        self.columns = tuple(column for column in self.columns if column.name in needed)

    def among(self, keys: Keys) -> "Operator":
        """Just the rows that have one of the keys, found as close to the tables as possible."""
        return self._among(keys) if keys.sources else self

    def _among(self, keys: Keys) -> "Operator":
        return Among((self,), self.columns, keys)

    def _among_first_input(self, keys: Keys) -> "Operator":
        """For an operator whose rows each come from one row of its first input."""
        below = keys.within(self.inputs[0])
        narrowed = self.narrowed(self.inputs[0].among(below), below)
        return narrowed if len(below.sources) == len(keys.sources) else Among((narrowed,), self.columns, keys)

    def narrowed(self, first: "Operator", keys: Keys) -> "Operator":
        """This operator over a first input that has been narrowed to `keys`."""
        return replace(self, inputs=(first, *self.inputs[1:]))

    def key(self) -> frozenset[str] | None:
        """Some of its columns in which no two of its rows are equal, if any are known."""
        return None

    @property
    def stored(self) -> bool:
        """Whether its rows are read from a stage."""
        return False

    @property
    def names(self) -> list[str]:
        return names(self.columns)

    @cached_property
    def outer(self) -> frozenset[str]:
        """The columns of enclosing queries that it refers to."""
        used = self.uses().union(*(each.outer for each in self.inputs))
        return used.difference(*(each.names for each in self.inputs))

    @cached_property
    def tables(self) -> frozenset[Name]:
        return frozenset().union(*(each.tables for each in self.inputs))


@dataclass(eq=False)
class Linear(Operator):
    """Treats each row of its first input alone, so its changes are itself applied to that input's changes."""

    def over(self, source: str, *extra: str) -> str:
        raise NotImplementedError

    def rows(self) -> str:
        return self.over(self.inputs[0].rows())

    def changes(self, run: Run) -> Changes | None:
        below = run.changes(self.inputs[0])
        if below is None:
            return None
        return Changes(self.over(below.relation, WEIGHT), below.noisy, below.held and len(self.inputs) == 1)

    def _among(self, keys: Keys) -> Operator:
        return self._among_first_input(keys)


@dataclass(eq=False)
class Among(Operator):
    """Exists only during a run."""

    keys: Keys

    def rows(self) -> str:
        return select(self.names, self.inputs[0].rows(), f"SEMI JOIN {self.keys.table} ON {self.keys.condition}")


def equalities(conditions: Conditions, first: Sequence[str], second: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs of a column among `first` and one among `second` that the conditions equate."""
    pairs = [each.equates for each in conditions if each.equates]
    return [(a, b) for pair in pairs for a, b in (pair, pair[::-1]) if a in first and b in second]


def crosses(inputs: Sequence[Operator], conditions: Iterable[Expression], changed: Collection[Name]) -> bool:
    """`may_fail` for an operator that compares its first input with the others."""
    first, *others = (each.reads(changed) for each in inputs)
    return first and any(others) and not all(each.harmless for each in conditions)


def bottom_up(root: Operator) -> list[Operator]:
    """Every operator once, after its inputs."""
    seen: set[Operator] = set()

    def visit(operator: Operator) -> Iterator[Operator]:
        if operator not in seen:
            seen.add(operator)
            for each in operator.inputs:
                yield from visit(each)
            yield operator

    return list(visit(root))
