"""Translates one expression whose parts have already been translated.

Most functions and operators are defined in SQL, in `functions/`. The tables here list the rules in Python for those
that take any number of arguments, or that must read a constant or a type's digits.
"""

from collections.abc import Callable

from millpond_dialect.errors import SqlError, State
from millpond_dialect.postgres.declared import JSONB
from millpond_engine.query.postgres import (
    comparisons,
    documents,
    formats,
    numbers,
    operators,
    patterns,
    regexps,
    sets,
    times,
    whole_rows,
)
from millpond_engine.query.postgres.calls import applied, filled, inline
from millpond_engine.query.postgres.casts import rewrite_cast, type_name
from millpond_engine.query.postgres.definitions import DEFINITIONS
from millpond_engine.query.postgres.equal_documents import among_documents
from millpond_engine.query.postgres.markers import CALLED, SYMMETRIC
from millpond_engine.query.postgres.nodes import called, cast, sql, with_arguments
from millpond_engine.query.postgres.patterns import LIKES, with_escape
from millpond_engine.query.postgres.tracing import is_type
from millpond_engine.query.postgres.types import Scope
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

_Rule = Callable[[Node, Scope], Node | None]
# PostgreSQL finds the distinct values by sorting them, and queries count on that.
_ORDERED_IF_DISTINCT = ("array_agg", "string_agg", "json_agg", "jsonb_agg")
_CAST_FUNCTIONS = ("text", "int2", "int4", "int8", "float4", "float8", "bool", "date" + CALLED, "timestamptz")
_MATCHING = frozenset({*LIKES, *LIKES.values(), "regexp_matches", "regexp_full_match"})
# Any other function takes a char(n) as text, which drops its trailing spaces.
_SEEING_PADDING = _MATCHING | documents.WRITERS | {"concat", "concat_ws", "format", "octet_length"}
_CLOCK = {"current_date": "today", "current_timestamp": "now", "current_time": "get_current_time"}
_CLOCK |= {"localtime": "current_localtime", "localtimestamp": "current_localtimestamp"}


def rewrite(node: Node, scope: Scope) -> Node:
    """Return the expression that gives PostgreSQL's answer."""
    if function := called(node):
        return _call(function, node, scope)
    if node["class"] == "CONSTANT":
        return numbers.exact_constant(node) or node
    if node["class"] == "COLUMN_REF" and (clock := _CLOCK.get(tree.name_of(node))):
        return make.call(clock)
    rule = _NODES.get(node["class"]) or _NODES.get(node["type"])
    return rule(node, scope) if rule else node


def rewrite_additions(node: Node, scope: Scope) -> Node:
    """Translate an expression only if DuckDB has no meaning for it."""
    if node["class"] == "BETWEEN" and called(node["lower"]) == SYMMETRIC:
        return comparisons.between(node, scope)
    if node["class"] == "CAST" and node["type_expr"]["type_name"] == "bytea" and scope.kind(node["child"]) == "text":
        return filled("pg._hex_or_blob(x)", scope, x=node["child"])
    if node.get("subquery_type") == "ANY":
        return among_documents(node, scope) or node
    if _works_on_jsonb(node, scope):
        return rewrite(node, scope)
    function = called(node)
    if node.get("syntax_type") == "SINGLE_ARROW" and scope.tracer.has_type(node["lhs"]):
        # The key keeps DuckDB's meaning, in which it may be a path.
        part = filled("json_extract(pg._guarded(x), key)", scope, x=node["lhs"], key=node["expr"])
        return filled("pg._jsonb_part(x)", scope, x=part) if scope.kind(part) == "json" else node
    if function in _ADDED or (function in ("@>", "<@") and "json" in map(scope.kind, tree.arguments_of(node))):
        return _call(function, node, scope)
    return (inline(node, scope, only_added=True) if function else None) or node


def _works_on_jsonb(node: Node, scope: Scope) -> bool:
    """Return whether an expression makes, compares or changes jsonb, which DuckDB would treat as text."""
    if node["class"] == "CAST":
        return is_type(node["type_expr"], JSONB)
    if node["class"] in ("COMPARISON", "BETWEEN"):
        operands = [node[key] for key in ("left", "right", "input") if key in node]
    elif called(node) in ("||", "-", "nullif"):
        operands = tree.arguments_of(node)
    elif node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN"):
        operands = node["children"][:1]
    else:
        operands = [node] if node["type"] in ("OPERATOR_COALESCE", "CASE_EXPR") else []
    return any(scope.tracer.has_type(each) and scope.type(each) == JSONB for each in operands)


def _call(function: str, node: Node, scope: Scope) -> Node:
    if function in _SEEING_PADDING:
        seen = 1 if function in _MATCHING else len(node["arguments"])
        padded = [each | {"expression": scope.padded(each["expression"])} for each in node["arguments"][:seen]]
        node = node | {"arguments": padded + node["arguments"][seen:]}
    if function in documents.WRITERS:
        node = documents.with_rows_written(node, scope)
    if function.startswith("regexp_") or function == "_substring_matching":
        node = regexps.with_duckdb_pattern(node, scope)
    if node.get("distinct") and function in _ORDERED_IF_DISTINCT and not node.get("order_bys", {"orders": 1})["orders"]:
        key = {"type": "ASCENDING", "null_order": "NULLS LAST", "expression": tree.arguments_of(node)[0]}
        node = node | {"order_bys": node["order_bys"] | {"orders": [key]}}
    rule = _ADDED.get(function) or _CALLS.get(function)
    if result := (rule and rule(node, scope)) or inline(node, scope, only_added=False):
        return result
    is_marker = bool(node.get("is_operator")) and tree.function_of(node) != function
    is_private = function in DEFINITIONS and (function.startswith("_") or function.endswith(CALLED))
    if is_marker or is_private or function in _ADDED:
        types = ", ".join(scope.kind(each) for each in tree.arguments_of(node))
        raise SqlError(State.UNDEFINED_FUNCTION, f"{function.removesuffix(CALLED)}({types}) does not exist")
    return make.renamed(node, function) | {"schema": ""} if len(tree.path_of(node)) > 1 else node


def _cast_function(node: Node, scope: Scope) -> Node | None:
    """Translate a cast that is written as a call, such as `date(x)`."""
    arguments = tree.arguments_of(node)
    return scope.rewrite(cast(arguments[0], called(node).removesuffix(CALLED))) if len(arguments) == 1 else None


def _named(*names: str, rule: _Rule) -> dict[str, _Rule]:
    return dict.fromkeys(names, rule)


_NODES: dict[str, Callable[[Node, Scope], Node]] = {
    "CAST": rewrite_cast,
    "COMPARISON": comparisons.comparison,
    "BETWEEN": comparisons.between,
    "CASE": comparisons.case,
    "GROUPING_FUNCTION": lambda node, _: cast(node, "INTEGER"),
    "SUBQUERY": comparisons.quantified,
    **dict.fromkeys(("COMPARE_IN", "COMPARE_NOT_IN"), comparisons.membership),
    **dict.fromkeys(("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"), comparisons.null_test),
    **dict.fromkeys(("OPERATOR_COALESCE", "ARRAY_CONSTRUCTOR"), comparisons.choice),
    **dict.fromkeys(("ARRAY_EXTRACT", "ARRAY_SLICE"), operators.subscript),
}
_CALLS: dict[str, _Rule] = {
    **_named("+", "-", "*", "/", "%", "&", "|", rule=operators.arithmetic),
    **_named(*LIKES, rule=lambda node, _: with_escape(node)),
    **_named("@>", "<@", "&&", rule=operators.containment),
    **_named("extract", "date_part", rule=times.field),
    **_named("greatest", "least", "nullif", rule=comparisons.with_one_type),
    **_named("json_extract_path", "json_extract_path_text", rule=documents.json_path),
    **_named(
        "concat", "concat_ws", rule=lambda x, scope: with_arguments(x, *applied("_output", tree.arguments_of(x), scope))
    ),
    "||": operators.concatenation,
    "_quotient": numbers.quotient,
    "_integer_series": sets.integer_series,
    **_named("substring", "substr", rule=patterns.substring),
    **_named(*(f"{x} {y}" for x in ("~", "~*") for y in ("any", "all")), rule=regexps.with_duckdb_patterns),
    "_options": lambda node, _: regexps.options(node),
    "_hours_west": times.hours_west,
    "_unit": times.plain_unit,
    "format": formats.format_call,
    "json_object": documents.refuse_paired_arrays,
    "pg_typeof": type_name,
    **_named("count", "array_agg", rule=whole_rows.aggregated),
    "ntile": lambda node, _: cast(node, "INTEGER"),
    **_named("lag", "lead", rule=comparisons.with_default),
    **_named("corr", "regr_slope", "regr_intercept", "regr_r2", rule=lambda x, _: sql("nullif(x, 'NaN')", x=x)),
    **_named(*_CAST_FUNCTIONS, rule=_cast_function),
    "string_agg": operators.with_separator,
    "sum": numbers.typed_sum,
    "_quote_ident": formats.quote_ident,
    "quantile_cont": numbers.percentile,
    "timezone": times.at_time_zone,
}
_ADDED: dict[str, _Rule] = {
    **_named("json_build_object", "jsonb_build_object", rule=documents.json_object),
    **_named("json_build_array", "jsonb_build_array", rule=documents.json_array),
    **_named("jsonb_extract_path", "jsonb_extract_path_text", rule=documents.json_path),
    **_named("num_nulls", "num_nonnulls", rule=comparisons.null_count),
    "overlaps": times.overlaps,
    "to_char": formats.to_char,
    "to_number": formats.to_number_call,
}
ADDED_FUNCTIONS = frozenset({*_ADDED, *(name for name, forms in DEFINITIONS.items() if any(x.is_added for x in forms))})
"""The functions and operators that have a form which only PostgreSQL gives a meaning."""
SET_FUNCTIONS = frozenset({"unnest", *(name for name, forms in DEFINITIONS.items() if any(x.is_set for x in forms))})
