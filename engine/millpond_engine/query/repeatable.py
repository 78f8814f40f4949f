"""Decides whether a piece of SQL is sure to give the same answer twice within one transaction."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from duckdb import DuckDBPyConnection

from millpond_dialect.lexing.tokens import Token

_LISTING = """
SELECT lower(function_name), bool_and(function_type = 'scalar' AND stability <> 'VOLATILE')
FROM system.main.duckdb_functions() WHERE database_name = 'system' AND function_type <> 'table' GROUP BY ALL
"""
# Words that a bracket may follow without their being functions that DuckDB lists.
_SYNTAX = frozenset(
    {"and", "or", "not", "in", "on", "as", "all", "between", "when", "then", "else", "case", "using", "like", "ilike"}
    | {"values", "select", "where", "from", "cast", "try_cast", "coalesce", "nullif", "ifnull", "if", "extract"}
    | {"decimal", "numeric", "varchar", "char", "timestamp", "struct", "enum", "interval", "default", "check"}
    | {"unique", "key"}
)
_READS = frozenset({"from", "table", "pivot", "unpivot", "pivot_wider", "pivot_longer", "describe", "summarize"})
UNORDERED = frozenset({"show", "limit", "offset", "fetch", "sample", "tablesample", "over"})
DRAWING = frozenset({"nextval", "random", "uuid", "gen_random_uuid", "uuidv4", "uuidv7"})
"""The functions that give a new value at each call."""

_builtins: dict[str, bool] = {}


def builtins(connection: DuckDBPyConnection) -> dict[str, bool]:
    """Return whether each of DuckDB's own functions is repeatable. Listing them is slow, so it is done once."""
    if not _builtins:
        _builtins.update(dict(connection.execute(_LISTING).fetchall()) | dict.fromkeys(_SYNTAX, True))
    return _builtins


def is_repeatable(connection: DuckDBPyConnection, tokens: Sequence[Token], other_calls: Iterable[str] = ()) -> bool:
    """Return whether the tokens are repeatable.

    Reading a table or calling a macro is not: either may hide `random()`.
    """
    calls = set(other_calls)
    for before, token in pairwise(tokens):
        if token.key in UNORDERED or (token.key in _READS and before.key != "distinct"):
            return False
        if token.key == "(" and before.is_name:
            calls.add(before.folded)
    return all(builtins(connection).get(call) for call in calls)
