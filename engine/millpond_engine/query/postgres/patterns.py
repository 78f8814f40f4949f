"""LIKE, whose escape character is the backslash in PostgreSQL, and which has none in DuckDB."""

import re

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.tokens import TokenKind, outermost
from millpond_engine.query.postgres.nodes import (
    bare,
    called,
    sql,
)
from millpond_engine.query.postgres.types import Scope
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

LIKES = {"~~": "like_escape", "!~~": "not_like_escape", "~~*": "ilike_escape", "!~~*": "not_ilike_escape"}

_ESCAPED_WILDCARD = re.compile(r"\\[_%]")
_AFTER_PATTERN = frozenset(
    {"and", "or", ",", "then", "when", "else", "end", "as", "from", "where", "group", "having", "order", "limit"}
    | {"union", "intersect", "except", "join", "returning", "is", "like", "ilike", "escape", "qualify", "window"}
)


def with_escape(call: Node) -> Node:
    """Give LIKE its escape character, unless the pattern is a constant without one, which DuckDB matches faster."""
    text, pattern = tree.arguments_of(call)
    constant = tree.text_of(bare(pattern))
    if constant is not None and "\\" not in constant:
        return call
    return make.call(LIKES[called(call)], text, pattern, sql(r"'\'"))


def refuse_ambiguous_like(statement: Statement, values: object = None) -> None:
    r"""Raise an error if a LIKE without ESCAPE has `\_` or `\%` in a constant or parameter of its pattern."""
    tokens = statement.tokens
    for index, token in enumerate(tokens):
        if token.key not in ("like", "ilike", *LIKES):
            continue
        end = next((each for each in outermost(tokens[index + 1 :]) if each.key in _AFTER_PATTERN), None)
        if end and end.key == "escape":
            continue
        last = end or [token, *outermost(tokens[index + 1 :])][-1]
        for position in range(index + 1, len(tokens)):
            part = tokens[position]
            if part.start > last.start:
                break
            text = part.value if part.kind is TokenKind.STRING else _parameter(statement, position, values)
            if isinstance(text, str) and _ESCAPED_WILDCARD.search(text):
                raise SqlError(
                    State.INVALID_ESCAPE_SEQUENCE,
                    r"a LIKE pattern with \_ or \% is ambiguous: add an ESCAPE clause, or SET sql_dialect = postgres",
                    hint=r"With ESCAPE '\' the backslash escapes, as in PostgreSQL. With ESCAPE '' it matches itself.",
                )


def _parameter(statement: Statement, position: int, values: object) -> object:
    """Return the value of the parameter whose token is at this position, or None."""
    tokens = statement.tokens
    if tokens[position].key == "?":
        number = str(sum(token.key == "?" for token in tokens[: position + 1]))
    elif tokens[position - 1].key == "$":
        number = tokens[position].text
    else:
        return None
    if isinstance(values, dict):
        return values.get(number)
    is_listed = isinstance(values, list | tuple) and number.isdecimal() and 0 < int(number) <= len(values)
    return values[int(number) - 1] if is_listed and isinstance(values, list | tuple) else None


def substring(node: Node, scope: Scope) -> Node | None:
    """Choose between the positions and the pattern, and leave DuckDB's function where the two systems agree."""
    arguments = tree.arguments_of(node)
    if len(arguments) > 1 and all((tree.integer_of(each) or 0) > 0 for each in arguments[1:]):
        return node
    if len(arguments) == 2 and (tree.text_of(arguments[1]) is not None or scope.kind(arguments[1]) == "text"):
        return scope.rewrite(make.call("_substring_matching", *arguments)) if called(node) == "substring" else None
    return None
