"""Reading DuckDB's syntax tree of a view's query."""

from collections.abc import Mapping
from typing import Any

from millpond_dialect.quoting import fold
from millpond_engine.syntax import make, tree
from millpond_engine.syntax.tree import Node

_SPELLING = ("alias", "query_location", "query_location_length", "function_name", "type_name")


def of_class(value: Any, name: str) -> list[Node]:
    return [part for part in tree.parts_of(value) if part["class"] == name]


def conjuncts(condition: Node | None) -> list[Node]:
    if condition and condition["type"] == "CONJUNCTION_AND":
        return [each for child in condition["children"] for each in conjuncts(child)]
    return [condition] if condition else []


def modifier(query: Node, kind: str) -> Node:
    """Empty if the query has none of this kind."""
    return next((each for each in query["modifiers"] if each["type"] == f"{kind}_MODIFIER"), {})


def is_limited(query: Node) -> bool:
    return any(each["type"] not in ("ORDER_MODIFIER", "DISTINCT_MODIFIER") for each in query["modifiers"])


def ordinal(expression: Node) -> int | None:
    """The position, from 0, that a number in GROUP BY, ORDER BY or DISTINCT ON stands for."""
    literal = expression.get("literal", {})
    return int(literal["text"]) - 1 if literal.get("kind") == "INTEGER" else None


def bare_name(expression: Node) -> str | None:
    """The folded name of a column that is given without its table."""
    parts = expression.get("column_names", ())
    return fold(parts[0]) if len(parts) == 1 else None


def given_name(output: Node) -> str:
    """The name that a select list gives to an expression; empty if it is left to DuckDB."""
    return str(output["alias"] or output.get("column_names", [""])[-1])


def is_same(one: Any, other: Any) -> bool:
    """Whether two expressions differ only in spelling. Either may leave out a column's table."""
    if type(one) is list and type(other) is list:
        return len(one) == len(other) and all(map(is_same, one, other))
    if type(one) is not dict or type(other) is not dict:
        return bool(one == other)
    if "column_names" in one and "column_names" in other:
        pairs = zip(reversed(one["column_names"]), reversed(other["column_names"]), strict=False)
        return all(fold(a) == fold(b) for a, b in pairs)
    if "path" in one and "path" in other:
        return list(map(fold, one["path"])) == list(map(fold, other["path"]))
    return all(is_same(one.get(key), other.get(key)) for key in {*one, *other}.difference(_SPELLING))


def without_ctes(value: Any, ctes: Mapping[str, Node] | None = None) -> Any:
    """The tree with each CTE written where it is used. Uses share their nodes, so the result must not be changed."""
    ctes = dict(ctes or {})
    if type(value) is list:
        return [without_ctes(item, ctes) for item in value]
    if type(value) is not dict:
        return value
    if tree.is_query(value):
        for cte in value["cte_map"]["map"]:
            ctes[fold(cte["key"])] = _definition(cte, ctes)
        value = value | {"cte_map": {"map": []}}
    if value.get("type") == "BASE_TABLE" and len(path := tree.path_of(value)) == 1 and fold(path[0]) in ctes:
        definition, names = ctes[fold(path[0])], value["column_name_alias"]
        item = value | {"column_name_alias": [*names, *definition["aliases"][len(names) :]]}
        tree.become_subquery(item, definition["query_node"], tree.alias_of(value))
        return item
    return {key: without_ctes(item, ctes) for key, item in value.items()}


def _definition(cte: Node, earlier: Mapping[str, Node]) -> Node:
    """A recursive one becomes `WITH RECURSIVE r AS (...) SELECT COLUMNS(*) FROM r`."""
    if cte["value"]["query_node"]["type"] != "RECURSIVE_CTE_NODE":
        inlined: Node = without_ctes(cte["value"], earlier)
        return inlined
    others = {name: each for name, each in earlier.items() if name != fold(cte["key"])}
    star = {"class": "STAR", "type": "STAR", "alias": "", "columns": True}
    query = make.select([star], make.table([cte["key"]])) | {"cte_map": {"map": [without_ctes(cte, others)]}}
    return {"aliases": [], "query_node": query}
