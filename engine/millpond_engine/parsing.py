"""Running the server's own SQL without parsing it each time, which is a tenth of the cost of a small refresh."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import duckdb

_LONGEST = 1 << 16
_parser = duckdb.connect(config={"threads": 1, "errors_as_json": True})
_parsing = threading.Lock()


def run_again(
    connection: duckdb.DuckDBPyConnection, sql: str, values: Sequence[object] | Mapping[str, object]
) -> list[tuple[Any, ...]]:
    """`sql` is one statement. Named `values` that it does not mention are ignored."""
    statement = (_parse if len(sql) <= _LONGEST else _parse.__wrapped__)(sql)
    if isinstance(values, Mapping):
        return connection.execute(statement, {name: values[name] for name in statement.named_parameters}).fetchall()
    return connection.execute(statement, values).fetchall()


@lru_cache(2048)
def _parse(sql: str) -> duckdb.Statement:
    with _parsing:
        [statement] = _parser.extract_statements(sql)
    return statement
