"""Builds the nodes that the translation puts into a tree, and recognises those that it reads."""

from functools import lru_cache

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold
from millpond_engine.duck.parsing import parse_only
from millpond_engine.query.syntax import make, parser, tree
from millpond_engine.query.syntax.tree import Node

OWN = "pg"
"""The schema by which a definition calls another definition, rather than DuckDB's function of that name."""


class Unreadable(SqlError):
    """DuckDB can parse a statement, but does not give its tree."""

    def __init__(self) -> None:
        message = "this form of statement is not supported in PostgreSQL's dialect"
        super().__init__(
            State.FEATURE_NOT_SUPPORTED, message, hint="Give PIVOT an IN list, or SET sql_dialect = duckdb."
        )


def unsupported(what: str, hint: str | None = None) -> SqlError:
    return SqlError(State.FEATURE_NOT_SUPPORTED, f"{what} is not supported in PostgreSQL's dialect", hint=hint)


def parse_query(text: str) -> Node:
    """Return a query's tree, or raise its syntax error."""
    if query := parser.parse(None, text):
        return query
    parse_only(text)
    raise Unreadable


@lru_cache(2048)
def _parsed(expression: str) -> Node:
    node: Node = parse_query(f"SELECT {expression}")["select_list"][0]
    return node


def sql(expression: str, **parts: Node) -> Node:
    """Return the tree of an expression, with a node in the place of each of these names."""
    return make.substituted(_parsed(expression), parts)


def cast(node: Node, type_name: str) -> Node:
    return sql(f"CAST(x AS {type_name})", x=node)


def called(node: Node) -> str:
    """Return the function or operator that PostgreSQL would call here, or "" if another schema's is named."""
    if not (name := tree.function_of(node)):
        return ""
    schema = tree.path_of(node)[:-1]
    if not schema or (len(schema) == 1 and fold(schema[0]) in ("pg_catalog", OWN)):
        return name
    return schema[0] if node.get("is_operator") else ""


def with_arguments(call: Node, *arguments: Node) -> Node:
    return call | {"arguments": [{"name": "", "expression": each} for each in arguments]}


def bare(node: Node) -> Node:
    """Return an expression without its casts."""
    while node["class"] == "CAST":
        node = node["child"]
    return node


def constant_text(node: Node, what: str) -> str:
    """Return the value of a string constant. Raise 0A000, naming `what`, for any other expression."""
    if (text := tree.text_of(bare(node))) is None:
        raise unsupported(f"{what} that is not a constant")
    return text


def row_members(node: Node) -> list[Node]:
    """Return the members of a row constructor, or an empty list for any other expression."""
    return tree.arguments_of(node) if called(node) == "row" else []


def has_star(item: Node) -> bool:
    """Return whether an item of a select list stands for several columns."""
    is_expanded = called(item) == "unnest" and tree.has_named_arguments(item)
    return is_expanded or any(part["class"] == "STAR" for part in tree.parts_of(item))
