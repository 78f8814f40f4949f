"""The order and the names of the columns that a star stands for."""

from millpond_dialect.quoting import fold
from millpond_engine.query.postgres.nodes import sql, unsupported
from millpond_engine.query.postgres.types import Scope
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

_Named = list[tuple[str, Node]]
_PLAIN_JOINS = ("INNER", "LEFT", "RIGHT", "FULL", "OUTER")


def with_joined_columns_first(query: Node, scope: Scope) -> Node:
    """Spell out a star over USING or NATURAL, whose shared columns PostgreSQL puts first and DuckDB leaves in place."""
    items, source = query["select_list"], query["from_table"]
    is_star = [item["class"] == "STAR" and not tree.star_options(item) for item in items]
    joins = tree.joins_of(source) if any(is_star) else []
    if not any(each.get("using_columns") or each["ref_type"] == "NATURAL" for each in joins):
        return query
    if any(each["join_type"] not in _PLAIN_JOINS for each in joins) or not all(
        map(tree.alias_of, tree.from_items(source))
    ):
        return query
    columns, in_duckdb = _columns(source, scope), [name for name, _ in scope.columns_of("")]
    if len(columns) != len(in_duckdb) or all(
        x.startswith(name) and value["class"] == "COLUMN_REF"
        for x, (name, value) in zip(in_duckdb, columns, strict=True)
    ):
        return query
    listed = [value | {"alias": name} for name, value in columns]
    expanded = (listed if flag else [item] for item, flag in zip(items, is_star, strict=True))
    return query | {"select_list": [each for group in expanded for each in group]}


def _columns(item: Node, scope: Scope) -> _Named:
    if item["type"] != "JOIN":
        table = tree.alias_of(item)
        return [(name, make.column(table, name)) for name, _ in scope.columns_of(fold(table))]
    left, right = _columns(item["left"], scope), _columns(item["right"], scope)
    lefts, rights = ({fold(name): (name, value) for name, value in side} for side in (left, right))
    given = lefts if item["ref_type"] == "NATURAL" else map(fold, item.get("using_columns", ()))
    shared = [name for name in given if name in lefts and name in rights]
    value = {"INNER": "a", "LEFT": "a", "RIGHT": "b"}.get(item["join_type"], "coalesce(a, b)")
    merged = [(lefts[name][0], _merged(value, lefts[name][1], rights[name][1], scope)) for name in shared]
    return merged + [each for each in left + right if fold(each[0]) not in shared]


def _merged(value: str, left: Node, right: Node, scope: Scope) -> Node:
    """Return a shared column, with a type that holds the numbers of both sides."""
    if scope.type(left) != scope.type(right) and {scope.kind(left), scope.kind(right)} <= {"int", "numeric", "float"}:
        value = "coalesce(b, a)" if value == "b" else "coalesce(a, b)"
    return sql(value, a=left, b=right)


def refuse_names_alike(query: Node) -> None:
    """Raise 0A000 if two of a subquery's columns differ only in case. DuckDB would take the first for both."""
    names = {item["alias"] or item.get("column_names", [""])[-1] for item in query.get("select_list", ())}
    if len(set(map(fold, names))) < len(names):
        raise unsupported("a subquery with two column names that differ only in case", "Rename one of them.")
