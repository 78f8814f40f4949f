"""From SQL to its tree and back, by DuckDB's own parser."""

import json
import re
from itertools import accumulate
from typing import Any

from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_text
from millpond_engine.syntax import make
from millpond_engine.syntax.tree import Node

_MAX_NESTING = 250
_NOT_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*"|[^][{}"]+')
_POSITION = re.compile(r',"query_location(?:_length)?":\d+')


class TooDeep(SqlError):
    """DuckDB reads back a tree only so deep, and its own refusal would abort the transaction."""

    def __init__(self) -> None:
        super().__init__(State.STATEMENT_TOO_COMPLEX, "the query nests too deeply")


def scalar(connection: DuckDBPyConnection, expression: str) -> Any:
    return connection.execute(f"SELECT {expression}").fetchall()[0][0]


def parse(connection: DuckDBPyConnection, query: str) -> Node | None:
    """The tree of one query, or None for any other text, a PIVOT without IN lists included.

    It has no positions, so two expressions that are written alike are equal.
    """
    parsed = json.loads(_POSITION.sub("", scalar(connection, f"system.main.json_serialize_sql({quote_text(query)})")))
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


def render_expression(connection: DuckDBPyConnection, expression: Node) -> str:
    """Also the name that DuckDB gives to the column of an expression without an alias."""
    return render(connection, make.select([expression | {"alias": ""}])).removeprefix("SELECT ")


def _nesting(text: str) -> int:
    return max(accumulate(1 if bracket in "{[" else -1 for bracket in _NOT_BRACKETS.sub("", text)))
