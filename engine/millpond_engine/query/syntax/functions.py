"""Describes DuckDB's own functions. Listing them is slow, so it is done once."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from millpond_engine.query.syntax.slices import SLICE_MACROS

CLOCK_WORDS = frozenset(
    {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
    | {"current_catalog", "current_schema"}
)
"""Functions that are typed without brackets, and so are parsed as columns."""

UNNEST = ("unnest", "unlist")

PURE_TABLE_FUNCTIONS = frozenset(
    {"range", "generate_series", "unnest", "repeat", "repeat_row", "json_each", "json_tree"}
)

CALLED_BY_RUNS = frozenset(
    {"any_value", "approx_count_distinct", "arg_max", "avg", "bool_and", "bool_or", "combine_aggr", "count"}
    | {"count_star", "finalize", "lag", "list", "max", "min", "row_number", "string_agg", "sum", "to_aggregate_state"}
    | {"abs", "greatest", "isfinite", "isnan", "least", "nullif", "sign", "signbit", "trunc", "encode", "error", "hash"}
    | {"list_filter", "list_transform", "range", "repeat", "struct_pack", "to_json", "unnest", "variant_typeof"}
    | {"arg_min", "count_if", "first", "if", "list_extract", "list_value", "replace"}
    | {"date_trunc", "epoch", "epoch_us", "make_timestamp", "time_bucket", "timezone", "to_microseconds"}
)
"""What the server's own SQL calls while it refreshes a view. A user's macro of such a name would be called instead."""

_SYSTEM_STATE = re.compile(r"\b(duckdb_|pragma_|pg_catalog\.|information_schema\.|current_)")
_CALL = re.compile(r'(\w+)"?\(')

# A function with one stable overload, such as date_trunc, has others that vary only with the time zone.
_LISTING = """
    SELECT function_name,
           bool_or(function_type = 'aggregate'),
           coalesce(bool_or(stability = 'VOLATILE') OR bool_and(stability <> 'CONSISTENT'), false),
           coalesce(string_agg(macro_definition, ' '), '')
    FROM system.main.duckdb_functions()
    WHERE database_name = 'system' AND function_type IN ('scalar', 'aggregate', 'macro', 'window')
    GROUP BY ALL
"""
_REPEATABLE = frozenset({"error", "range", "generate_series", "make_timestamptz", "timezone"})


@dataclass(frozen=True)
class Builtin:
    """The traits of a function. A macro has those of the functions that it calls. One that `unnests` turns a row into
    many.
    """

    aggregate: bool = False
    volatile: bool = False
    unnests: bool = False


_known = dict.fromkeys(UNNEST, Builtin(unnests=True)) | dict.fromkeys(SLICE_MACROS, Builtin())
_sought: set[str] = set()
_MOST_SOUGHT = 1024


def builtin(connection: DuckDBPyConnection, function: str) -> Builtin:
    """Return the traits of a function by folded name. An unknown one is sought once, since an extension may have added
    it.
    """
    if function not in _known and function not in _sought:
        _known.update(list_functions(connection))
        if len(_sought) >= _MOST_SOUGHT:
            _sought.clear()
        _sought.add(function)
    return _known.get(function) or Builtin()


def any_aggregate(connection: DuckDBPyConnection, words: Iterable[str]) -> bool:
    """Return whether any of the words, which need not be functions at all, names an aggregate."""
    builtin(connection, "sum")
    return any(_known[word].aggregate for word in words if word in _known)


def list_functions(connection: DuckDBPyConnection) -> dict[str, Builtin]:
    rows = {name.lower(): row for name, *row in connection.execute(_LISTING).fetchall()}

    def describe(name: str, callers: frozenset[str]) -> Builtin:
        aggregate, volatile, body = rows[name]
        called = [describe(other, callers | {name}) for other in {*_CALL.findall(body)} - callers if other in rows]
        volatile = (volatile and name not in _REPEATABLE) or bool(_SYSTEM_STATE.search(body))
        return Builtin(
            aggregate or ("SELECT " not in body and any(other.aggregate for other in called)),
            volatile or any(other.volatile for other in called),
            "SELECT " not in body and ("unnest(" in body or any(other.unnests for other in called)),
        )

    return {name: describe(name, frozenset({name})) for name in rows}
