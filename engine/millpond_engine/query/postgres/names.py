"""The names that PostgreSQL gives to result columns that have no alias.

`SELECT count(*), a::text, 1 + 1` has the columns `count`, `a` and `?column?`.
"""

from functools import lru_cache

from millpond_dialect.postgres.declared import JSONB
from millpond_dialect.quoting import fold
from millpond_engine.query.postgres.markers import CALLED, ROUNDED, with_folded_names, with_markers
from millpond_engine.query.postgres.nodes import called
from millpond_engine.query.postgres.tracing import is_type
from millpond_engine.query.syntax import parser, tree
from millpond_engine.query.syntax.tree import Node

UNNAMED = "?column?"
_FUNCTIONS = {
    "count_star": "count",
    "trim": "btrim",
    "quantile_cont": "percentile_cont",
    "quantile_disc": "percentile_disc",
    **dict.fromkeys(("regexp_matches", "regexp_full_match", "like_escape", "ilike_escape")),
}
_OPERATORS = {"OPERATOR_COALESCE": "coalesce", "ARRAY_CONSTRUCTOR": "array", "GROUPING_FUNCTION": "grouping"}
_INTERVAL_UNITS = frozenset(f"to_{unit}s" for unit in ("year", "month", "week", "day", "hour", "minute", "second"))
_TYPES = {
    "integer": "int4",
    "int": "int4",
    "bigint": "int8",
    "smallint": "int2",
    "double": "float8",
    "float": "float4",
    "decimal": "numeric",
    "boolean": "bool",
    "blob": "bytea",
    "real": "float4",
    "timestamp with time zone": "timestamptz",
    "time with time zone": "timetz",
}


def column_name(item: Node) -> str:
    """Return the name of an item of a select list that has not been translated yet."""
    return _strong_name(item) or _weak_name(item)


def _strong_name(node: Node) -> str | None:
    """Return the name that comes from an alias, a column or a function, which PostgreSQL prefers to any other."""
    if node["alias"]:
        return str(node["alias"])
    match node["class"], node["type"]:
        case "COLUMN_REF", _:
            return str(node["column_names"][-1])
        case "CAST", _ if called(node["child"]) == "strptime":  # This is how the spellings of drivers arrive.
            return "to_date" if _weak_name(node) == "date" else "to_timestamp"
        case "CAST", _ if called(node["child"]) in ("list_value", "unhex"):  # These were '{1}' and '\xff'.
            return None
        case "CAST" | "COLLATE", _:
            return _strong_name(node["child"])
        case "CASE", _:
            return _strong_name(node["else_expr"])
        case "SUBQUERY", _:
            return _subquery_name(node)
        case _, "ARRAY_EXTRACT" | "ARRAY_SLICE":
            return _strong_name(node["children"][0])
        case _, "STRUCT_EXTRACT":
            return tree.text_of(node["children"][1])
        case "FUNCTION" | "WINDOW", _ if not node.get("is_operator") or called(node) == "overlaps":
            name = called(node) or tree.function_of(node)
            return "interval" if name in _INTERVAL_UNITS else _FUNCTIONS.get(name, name.removesuffix(CALLED))
    return _OPERATORS.get(node["type"])


def _subquery_name(node: Node) -> str | None:
    if node["subquery_type"] != "SCALAR":
        return "exists" if node["subquery_type"] == "EXISTS" else None
    query = node["subquery"]["node"]
    while "select_list" not in query:
        query = query["children"][0]
    first = query["select_list"][0]
    return "array" if is_array_subquery(query) else None if first["class"] == "STAR" else column_name(first)


def is_array_subquery(query: Node) -> bool:
    """Return whether DuckDB's parser made this query for `ARRAY(SELECT ...)`."""
    first = query.get("select_list", [{}])[0]
    return first.get("class") == "CASE" and tree.contains(first, "POSITIONAL_REFERENCE")


def _weak_name(node: Node) -> str:
    """Return the name of an expression that has no column or function to be named after."""
    if node["type"] in ("ARRAY_EXTRACT", "ARRAY_SLICE"):
        return _weak_name(node["children"][0])
    if node["class"] == "CAST":
        type_node = node["type_expr"]
        while type_node["type_name"] == "list":
            type_node = type_node["children"][0]
        name = "jsonb" if is_type(type_node, JSONB) else fold(type_node["type_name"]).removesuffix(ROUNDED)
        return _TYPES.get(name, name)
    return "case" if node["class"] == "CASE" else UNNAMED


@lru_cache(1024)
def result_name(expression: str) -> str:
    """Return the name of the column that selects this expression, which is in PostgreSQL's SQL."""
    query = parser.parse(None, with_markers(with_folded_names(f"SELECT {expression}"), is_postgres=True))
    return column_name(query["select_list"][0]) if query else UNNAMED
