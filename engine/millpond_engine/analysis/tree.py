"""DuckDB's own syntax tree, as the dicts and lists of `json_serialize_sql`."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold, quote_text

# DuckDB lets expressions nest 1000 deep, and a walk takes several calls for each level.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 20_000))

Node = dict[str, Any]
"""An expression (it has a "class"), a table reference or a query. Keys that DuckDB does not know are ignored."""


_MAX_NESTING = 250
_NOT_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*"|[^][{}"]+')


class TooDeep(SqlError):
    """DuckDB reads back a tree only so deep, and its own refusal would abort the transaction."""

    def __init__(self) -> None:
        super().__init__(State.STATEMENT_TOO_COMPLEX, "the query nests too deeply")


def scalar(connection: DuckDBPyConnection, expression: str) -> Any:
    return connection.execute(f"SELECT {expression}").fetchall()[0][0]


def parse(connection: DuckDBPyConnection, query: str) -> Node | None:
    """The tree of one query, or None for any other text, a PIVOT without IN lists included."""
    parsed = json.loads(scalar(connection, f"system.main.json_serialize_sql({quote_text(query)})"))
    if parsed["error"] or len(parsed["statements"]) != 1:
        return None
    node: Node = parsed["statements"][0]["node"]
    return node


def parse_expression(connection: DuckDBPyConnection, text: str) -> Node | None:
    query = parse(connection, f"SELECT {text}")
    return query and query["select_list"][0]


def render(connection: DuckDBPyConnection, query: Node) -> str:
    text = json.dumps({"statements": [{"node": query}]}, default=lambda _: None, ensure_ascii=False)
    if text.count("{") + text.count("[") > _MAX_NESTING and _nesting(text) > _MAX_NESTING:
        raise TooDeep
    return str(scalar(connection, f"system.main.json_deserialize_sql({quote_text(text)})"))


def _nesting(text: str) -> int:
    return max(accumulate(1 if bracket in "{[" else -1 for bracket in _NOT_BRACKETS.sub("", text)))


def render_expression(connection: DuckDBPyConnection, expression: Node) -> str:
    """Also the name that DuckDB gives to the column of an expression without an alias."""
    return render(connection, select([expression | {"alias": ""}])).removeprefix("SELECT ")


def children(node: Node) -> Iterator[Node]:
    for value in node.values():
        if type(value) is dict:
            yield value
        elif type(value) is list:
            yield from _members(value)


def _members(values: list[Any]) -> Iterator[Node]:
    for value in values:
        if type(value) is dict:
            yield value
        elif type(value) is list:
            yield from _members(value)


def walk(node: Node) -> Iterator[Node]:
    """Every dict of the tree, parents first."""
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending.extend(children(current))


def parts_of(value: Any) -> Iterator[Node]:
    """The expressions in a clause, down to its subqueries but not inside them."""
    if type(value) is list:
        for item in value:
            yield from parts_of(item)
    elif type(value) is dict and not is_query(value):
        if "class" in value:
            yield value
        yield from parts_of(list(value.values()))


def transform(value: Any, replace: Callable[[Node], Node | None]) -> Any:
    """A copy of a tree in which `replace` stands in for each outermost expression for which it returns one."""
    if type(value) is list:
        return [transform(item, replace) for item in value]
    if type(value) is not dict:
        return value
    if "class" in value and (replacement := replace(value)) is not None:
        return replacement
    return {key: transform(item, replace) for key, item in value.items()}


def substitute(body: Node, arguments: dict[str, Node]) -> Node:
    """A copy of `body` with an expression in place of each of these folded names, as in a macro's call."""

    def replace(node: Node) -> Node | None:
        if bound := lambda_parameters(node):
            free = {name: value for name, value in arguments.items() if name not in bound}
            return node | {"expr": substitute(node["expr"], free)}
        if node["class"] != "COLUMN_REF" or fold(node["column_names"][0]) not in arguments:
            return None
        name, *fields = node["column_names"]
        return extract(copy(arguments[fold(name)]), fields) | {"alias": node["alias"]}

    substituted: Node = transform(body, replace)
    return substituted


def lambda_parameters(node: Node) -> set[str]:
    if node["class"] != "LAMBDA" or node["syntax_type"] != "LAMBDA_KEYWORD":
        return set()
    return {fold(part["column_names"][0]) for part in walk(node["lhs"]) if "column_names" in part}


def copy(node: Node) -> Node:
    copied: Node = transform(node, lambda _: None)
    return copied


def become(node: Node, other: Node) -> None:
    node.clear()
    node.update(other)


def become_subquery(item: Node, query: Node, alias: str) -> None:
    """Replaces what a FROM item reads, and keeps its column aliases and sample."""
    for key in ("qualified_name", "at_clause", "function", "with_ordinality"):
        item.pop(key, None)
    item.update({"type": "SUBQUERY", "alias": alias, "subquery": {"node": query}})


def kind_of(node: Node) -> str:
    kind = node.get("class") or node.get("type")
    return kind if isinstance(kind, str) else ""


def is_query(node: Node) -> bool:
    return "cte_map" in node


def contains(node: Node, *classes: str) -> bool:
    return any(part.get("class") in classes for part in walk(node))


def path_of(node: Node) -> list[str]:
    """The name of a table, function or type, as typed."""
    path: list[str] = node["qualified_name"]["path"]
    return path


def set_path(node: Node, path: Sequence[str]) -> None:
    node["qualified_name"] = {"path": list(path)}


def text_of(node: Node) -> str | None:
    """The value of a string constant."""
    if node["class"] == "CONSTANT" and node["literal"]["kind"] == "STRING":
        return str(node["literal"]["text"])
    return None


def column(*names: str) -> Node:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": list(names)}


def constant(value: str | int) -> Node:
    literal = {"kind": "STRING" if isinstance(value, str) else "INTEGER", "text": str(value)}
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "alias": "", "literal": literal}


def extract(struct: Node, fields: Sequence[str]) -> Node:
    for field in fields:
        struct = call("struct_extract", struct, constant(field))
    return struct


def call(function: str, *arguments: Node) -> Node:
    return {
        "class": "FUNCTION",
        "type": "FUNCTION",
        "alias": "",
        "function_name": function,
        "qualified_name": {"path": [function]},
        "arguments": [{"name": "", "expression": argument} for argument in arguments],
        "order_bys": {"type": "ORDER_MODIFIER", "orders": []},
        "filter": None,
        "distinct": False,
    }


def renamed(function_call: Node, function: str) -> Node:
    return function_call | {"function_name": function, "qualified_name": {"path": [function]}}


def table(path: Sequence[str], alias: str = "") -> Node:
    return {"type": "BASE_TABLE", "alias": alias, "column_name_alias": [], "qualified_name": {"path": list(path)}}


def select(expressions: list[Node], source: Node | None = None) -> Node:
    return {
        "type": "SELECT_NODE",
        "modifiers": [],
        "cte_map": {"map": []},
        "select_list": expressions,
        "from_table": source or {"type": "EMPTY", "alias": ""},
        "aggregate_handling": "STANDARD_HANDLING",
    }


def from_items(reference: Node) -> Iterator[Node]:
    """The tables, subqueries and functions that a FROM clause joins."""
    if reference["type"] == "JOIN":
        yield from from_items(reference["left"])
        yield from from_items(reference["right"])
    elif reference["type"] != "EMPTY":
        yield reference


def alias_of(reference: Node) -> str:
    """The name by which columns refer to a FROM item; empty if it has none."""
    if reference["alias"] or reference["type"] not in ("BASE_TABLE", "TABLE_FUNCTION"):
        return str(reference["alias"])
    return path_of(reference.get("function", reference))[-1]
