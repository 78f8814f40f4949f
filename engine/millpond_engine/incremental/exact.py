"""Comparing rows by what they hold, where SQL's equality would call different values the same.

DuckDB equates 'a' and 'A' under NOCASE, 0.0 and -0.0, and 30 days and 1 month, also inside lists and structs.
"""

import re
from collections.abc import Sequence

from millpond_dialect.quoting import quote_name
from millpond_engine.names import WEIGHT, Column

_LOOSE_TYPE = re.compile(r"\b(FLOAT|DOUBLE|INTERVAL|VARIANT|COLLATE|TIME WITH TIME ZONE)\b")


def is_loose(column: Column) -> bool:
    """Whether two equal values of the column can differ."""
    return column.collation is not None or _LOOSE_TYPE.search(column.type) is not None


def exact_key(expression: str, column: Column) -> str:
    """An expression that is equal for two values only if they are the same."""
    return f"encode(CAST({expression} AS VARCHAR))" if is_loose(column) else expression


def difference(old: str, new: str, columns: Sequence[Column]) -> str:
    """A query for the rows that turn one relation into another: `columns`, and a WEIGHT of 1 or -1."""
    names = ", ".join(quote_name(column.name) for column in columns)
    keys = ", ".join([names, *(exact_key(quote_name(c.name), c) for c in columns if is_loose(c))])
    signed = f"SELECT {names}, -1 AS {WEIGHT} FROM {old} UNION ALL SELECT {names}, 1 FROM {new}"
    netted = f"SELECT {names}, sum({WEIGHT})::BIGINT AS {WEIGHT} FROM ({signed}) GROUP BY {keys}"
    return (
        f"SELECT {names}, unnest(repeat([sign({WEIGHT})::INTEGER], abs({WEIGHT}))) AS {WEIGHT} "
        f"FROM ({netted}) WHERE {WEIGHT} <> 0"
    )
