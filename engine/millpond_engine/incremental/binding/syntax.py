"""Making and recognising nodes of DuckDB's syntax tree."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce

from millpond_dialect.quoting import fold
from millpond_engine.syntax import make, tree
from millpond_engine.syntax.tree import Node

AGGREGATE = "is_aggregate"
"""A key that resolution sets on the calls of aggregates."""

FIELD = "FIELD"
"""The class of a node that stands for `node["value"]`, which is already resolved."""

_UNNESTING = frozenset({"unnest", "unlist", "generate_subscripts", "regexp_split_to_table"})
_POSITIONS = ("query_location", "query_location_length")


def constant(kind: str, text: str = "") -> Node:
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "alias": "", "literal": {"kind": kind, "text": text}}


def resolved(name: str, value: Node) -> Node:
    return {"class": FIELD, "type": FIELD, "alias": name, "value": value}


def integer_of(node: Node) -> int | None:
    if node["class"] == "CONSTANT" and node["literal"]["kind"] == "INTEGER":
        return int(node["literal"]["text"].replace("_", ""))
    return None


def operator(kind: str, *children: Node) -> Node:
    return {"class": "OPERATOR", "type": kind, "alias": "", "children": list(children)}


def comparison(kind: str, left: Node, right: Node) -> Node:
    return {"class": "COMPARISON", "type": kind, "alias": "", "left": left, "right": right}


def extract(value: Node, fields: Sequence[str]) -> Node:
    return reduce(lambda node, name: operator("STRUCT_EXTRACT", node, constant("STRING", name)), fields, value)


def struct(values: Mapping[str, Node]) -> Node:
    arguments = [{"name": name, "expression": value} for name, value in values.items()]
    return make.call("struct_pack") | {"arguments": arguments}


def function_of(node: Node) -> str:
    return fold(tree.path_of(node)[-1]) if node.get("class") in ("FUNCTION", "WINDOW") else ""


def arguments_of(node: Node) -> list[Node]:
    return [argument["expression"] for argument in node["arguments"]]


def name_of(node: Node) -> str | None:
    """The name of an unqualified column."""
    path: list[str] = node["column_names"] if node["class"] == "COLUMN_REF" else []
    return path[0] if len(path) == 1 else None


def conjuncts(node: Node | None) -> Iterator[Node]:
    if node and node["type"] == "CONJUNCTION_AND":
        for child in node["children"]:
            yield from conjuncts(child)
    elif node:
        yield node


def is_aggregate(node: Node) -> bool:
    return bool(node.get(AGGREGATE)) or node.get("type") == "GROUPING_FUNCTION"


def is_unnest(node: Node) -> bool:
    return function_of(node) in _UNNESTING


def has(node: Node, test: Callable[[Node], bool]) -> bool:
    return any(map(test, tree.walk(node)))


def is_more_than_scalar(node: Node) -> bool:
    return has(node, lambda part: is_aggregate(part) or is_unnest(part) or part.get("class") in ("WINDOW", "SUBQUERY"))


def inside(node: Node, replace: Callable[[Node], Node | None]) -> Node:
    """Like `tree.transform`, but spares the node itself."""
    return {key: tree.transform(value, replace) for key, value in node.items()}


def without_positions(node: Node) -> None:
    """Afterwards two expressions that are written alike are equal."""
    for part in tree.walk(node):
        for key in _POSITIONS:
            part.pop(key, None)
