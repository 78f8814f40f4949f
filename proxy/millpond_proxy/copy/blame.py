"""Which row made an INSERT fail. DuckDB does not say, so its message is turned into a search of the rows."""

import re
from collections.abc import Iterator
from typing import Any

import duckdb
import numpy as np
from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.names import RESERVED_PREFIX
from millpond_engine.session import Session

_ROW = f"{RESERVED_PREFIX}_row"
_CHECK = re.compile(r"with expression CHECK\s*(\(.*\))", re.DOTALL)
_KEY = re.compile(r'key "(.*)"', re.DOTALL)


def refused_row(session: Session, error: SqlError, table: Any, types: dict[str, DuckDBPyType]) -> int | None:
    """The index of the first row of `table` that explains the error, if one can be found."""
    typed = [f"TRY_CAST(c{n} AS {type_}) AS {quote_name(name)}" for n, (name, type_) in enumerate(types.items())]
    failed = " OR ".join(f"c{n} IS NOT NULL AND {quote_name(name)} IS NULL" for n, name in enumerate(types))
    conditions = [failed] if error.state.startswith("22") else list(_conditions(error, list(types)))
    if not conditions:
        return None
    # The session's own transaction has been aborted.
    with session.connection.cursor() as scratch:
        scratch.register("given", table.append_column(_ROW, [np.arange(len(table))]))
        rows = f"SELECT *, {', '.join(typed)} FROM given"
        try:
            found = {scratch.sql(_first(rows, condition)).fetchall()[0][0] for condition in conditions} - {None}
        except duckdb.Error:
            return None
    return found.pop() if len(found) == 1 else None


def _first(rows: str, condition: str) -> str:
    return f"SELECT min({_ROW}) FROM (SELECT {_ROW}, {condition} AS {_ROW}_refused FROM ({rows})) WHERE {_ROW}_refused"


def _conditions(error: SqlError, names: list[str]) -> Iterator[str]:
    """What may be true of the row. They count only if they agree on it."""
    message = f"{error.message}\n{error.detail or ''}".strip()
    if error.state is State.NOT_NULL_VIOLATION:
        yield from (f"{quote_name(name)} IS NULL" for name in names if message.endswith(f".{name}"))
    elif error.state is State.CHECK_VIOLATION and (check := _CHECK.search(message)):
        yield f"NOT {check[1]}"
    elif error.state.startswith("23") and (key := _KEY.search(message)):
        named = re.findall(rf"(?:^|, )({'|'.join(map(re.escape, names))}): ", key[1])
        if named:
            parts = [f"{quote_text(name + ': ')} || CAST({quote_name(name)} AS VARCHAR)" for name in named]
            yield f"concat_ws(', ', {', '.join(parts)}) = {quote_text(key[1])}"
        else:
            yield from _repeats(key[1], names)


def _repeats(key: str, names: list[str]) -> Iterator[str]:
    """A key that occurs twice in one statement is reported without its columns, so each run of columns is tried."""
    width = key.count(", ") + 1
    for size in {1, width}:
        for start in range(len(names) - size + 1):
            values = ", ".join(f"CAST({quote_name(name)} AS VARCHAR)" for name in names[start : start + size])
            same = f"concat_ws(', ', {values}) = {quote_text(key)}"
            yield f"{same} AND count(*) FILTER ({same}) OVER (ORDER BY {_ROW}) = 2"
