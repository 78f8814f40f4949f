"""Says by which columns rows can be divided among tasks, so that equal values stay together."""

from collections.abc import Iterable, Sequence

from millpond_engine.model.names import Column
from millpond_engine.planning.incremental.exact import is_loose
from millpond_engine.planning.incremental.operators.base import Operator, equalities
from millpond_engine.planning.incremental.sql import Columns, Conditions, alike, names

INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER")

Pairs = tuple[Columns, Columns]
"""The columns of a join's two sides that it equates, in the same order."""


def hashable(columns: Iterable[Column]) -> Columns:
    """Return the columns whose equal values are sure to have equal hashes."""
    return tuple(column for column in columns if column.type in ("FLOAT", "DOUBLE") or not is_loose(column))


def hash_alike(first: Column, second: Column) -> bool:
    return bool(hashable([first])) and (alike(first, second) or (first.type in INTEGERS and second.type in INTEGERS))


def equated_columns(conditions: Conditions, columns: Sequence[Column], other: Operator) -> Pairs | None:
    """Return the columns of each side that the conditions equate and that hash alike, if there are any."""
    by_name = {column.name: column for column in (*columns, *other.columns)}
    equated = ((by_name[a], by_name[b]) for a, b in sorted(equalities(conditions, names(columns), other.names)))
    pairs = [pair for pair in equated if hash_alike(*pair)]
    return (tuple(a for a, _ in pairs), tuple(b for _, b in pairs)) if pairs else None
