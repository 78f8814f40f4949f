"""The whole row of a FROM item as a function's argument, as in `json_agg(t)` and `count(t.*)`."""

from millpond_dialect.quoting import fold
from millpond_engine.query.postgres.nodes import called, sql, with_arguments
from millpond_engine.query.postgres.types import Scope
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

_TAKING_ROWS = frozenset({"count", "array_agg", "to_json", "to_jsonb", "row_to_json", "json_agg", "jsonb_agg"})
_NULLABLE = {"LEFT": ("right",), "RIGHT": ("left",), "FULL": ("left", "right"), "OUTER": ("left", "right")}


def with_stars_as_rows(node: Node, scope: Scope) -> Node:
    """Replace `t.*` by `t` in the calls of an expression that take it as one value. DuckDB refuses the star."""

    def replaced(part: Node) -> Node | None:
        if part["class"] == "SUBQUERY":
            return part
        if called(part) not in _TAKING_ROWS or len(part["arguments"]) != 1:
            return None
        [star] = tree.arguments_of(part)
        if star["class"] != "STAR" or tree.star_options(star) != {"relation_name"}:
            return None
        row = make.column(star["relation_name"])
        return with_arguments(part, row) if scope.row_columns(row) else None

    result: Node = tree.transform(node, replaced)
    return result


def if_joined(row: Node, value: Node, scope: Scope) -> Node:
    """Return a value, or NULL where `row` is a row for which an outer join has no match. DuckDB's has NULL members."""
    joins = tree.joins_of(scope.source) if scope.source and tree.name_of(row) else []
    sides = (join[side] for join in joins for side in _NULLABLE.get(join["join_type"], ()))
    is_optional = any(
        fold(tree.alias_of(x)) == fold(tree.name_of(row)) for side in sides for x in tree.from_items(side)
    )
    if not is_optional or not scope.row_columns(row):
        return value
    return sql("CASE WHEN NOT is_missing THEN x END", is_missing=scope.rewrite(sql("x IS NULL", x=row)), x=value)


def aggregated(call: Node, scope: Scope) -> Node | None:
    """Translate `count` or `array_agg`, if its argument is a row that an outer join may lack."""
    given = tree.arguments_of(call)
    values = [if_joined(each, each, scope) for each in given]
    return with_arguments(call, *values) if values != given else None
