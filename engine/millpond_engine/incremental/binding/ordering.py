"""ORDER BY and LIMIT."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from millpond_dialect.quoting import fold
from millpond_engine.incremental.binding import syntax
from millpond_engine.incremental.interface import Unsupported
from millpond_engine.incremental.operators.base import Operator
from millpond_engine.incremental.operators.top import Top
from millpond_engine.incremental.sql import Expression, names
from millpond_engine.names import Column
from millpond_engine.syntax.tree import Node

UNNESTED_STRUCT = "unnest() of a struct beside GROUP BY, ORDER BY or DISTINCT ON"
"""Its fields become select items only after those clauses are resolved."""

_DIRECTIONS = {"ORDER_DEFAULT": "", "ASCENDING": " ASC", "DESCENDING": " DESC"}
_NULL_ORDERS = {"ORDER_DEFAULT": "", "NULLS FIRST": " NULLS FIRST", "NULLS LAST": " NULLS LAST"}
_MOST_ROWS = 2**60


@dataclass(frozen=True)
class Item:
    """A resolved select item. An ORDER BY key prefers a name that was `given` to one that the item has by itself."""

    name: str
    value: Node
    given: bool = True


def modifier(query: Node, kind: str) -> Node | None:
    found = [each for each in query["modifiers"] if each["type"] == f"{kind}_MODIFIER"]
    if len(found) > 1:
        raise Unsupported(f"two {kind} clauses on one query")
    return found[0] if found else None


def sort_keys(query: Node, items: Sequence[Item], resolve: Callable[[Node], Node]) -> list[tuple[Node, str]]:
    """Each key of ORDER BY, with the words that follow it."""
    keys = []
    for entry in (modifier(query, "ORDER") or {"orders": []})["orders"]:
        node, suffix = entry["expression"], _DIRECTIONS[entry["type"]] + _NULL_ORDERS[entry["null_order"]]
        values = [item.value for item in items] if _is_all(node) else [key_of(node, items, resolve)]
        keys += [(value, suffix) for value in values]
    return keys


def _is_all(node: Node) -> bool:
    edits = ("expr", "relation_name", "exclude_list", "qualified_exclude_list", "replace_list")
    return node["class"] == "STAR" and not any(node[key] for key in edits)


def key_of(node: Node, items: Sequence[Item], resolve: Callable[[Node], Node]) -> Node:
    """A position or a bare name means a select item, also before COLLATE."""
    if node["class"] == "COLLATE" and (item := _item(node["child"], items)):
        return node | {"child": item.value}
    item = _item(node, items)
    return item.value if item else resolve(node)


def at_position(items: Sequence[Item], position: int) -> Item:
    if position > len(items):
        raise Unsupported(UNNESTED_STRUCT)
    return items[position - 1]


def _item(node: Node, items: Sequence[Item]) -> Item | None:
    position = node["index"] if node["class"] == "POSITIONAL_REFERENCE" else syntax.integer_of(node)
    if position is not None:
        return at_position(items, position)
    name = fold(syntax.name_of(node) or "")
    found = [item for item in items if fold(item.name) == name]
    found = [item for item in found if item.given] or found
    if any(item.value != found[0].value for item in found):
        raise Unsupported(f'the ambiguous name "{name}"')
    return found[0] if found else None


def order_of(columns: Sequence[Column], suffixes: Sequence[str]) -> Expression | None:
    text = ", ".join(column.name + suffix for column, suffix in zip(columns, suffixes, strict=True))
    return Expression(text, frozenset(names(columns))) if columns else None


def limited(operator: Operator, query: Node, order: Expression | None) -> Operator:
    clause = modifier(query, "LIMIT")
    if clause is None:
        return operator
    if clause["limit_type"] != "ROW_COUNT":
        raise Unsupported("a LIMIT in per cent")
    limit, offset = _count(clause["limit"]), _count(clause["offset"])
    if limit is None and not offset:
        return operator
    if order is None:
        raise Unsupported("LIMIT without ORDER BY")
    if limit is None or limit + (offset or 0) > _MOST_ROWS:
        raise Unsupported("OFFSET without LIMIT")
    return Top((operator,), operator.columns, order, limit, offset or 0)


def _count(node: Node | None) -> int | None:
    if node is None or (node["class"] == "CONSTANT" and node["literal"]["kind"] == "NULL_LITERAL"):
        return None
    if (count := syntax.integer_of(node)) is None:
        raise Unsupported("a LIMIT or OFFSET that is not a plain number")
    return count
