"""Reads DuckDB's bound plan of a query, which decides whether two texts mean the same."""

import json
from typing import Any

from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import quote_text
from millpond_engine.model.names import Name
from millpond_engine.query.syntax import parser
from millpond_engine.query.syntax.tree import Node

_SPELLING = frozenset(
    {"alias", "query_location", "query_location_length", "table_index", "cte_index", "mark_index", "window_index"}
    | {"group_index", "aggregate_index", "groupings_index", "unnest_index", "pivot_index"}
)


class Plan:
    """A bound plan. `root` has no aliases, positions or numbering, and is None if DuckDB cannot serialize it, as for
    files.

    `tables` are those that it scans, in the case in which they were created.
    """

    def __init__(self, connection: DuckDBPyConnection, query: str, *, optimize: bool = False) -> None:
        self.tables: dict[Name, Name] = {}
        self._connection, self._call = connection, _serializing(query, optimize=optimize)
        self.root = self._read(parser.scalar(connection, self._call))

    def is_also_that_of(self, query: str) -> bool:
        """Return whether another query has the same plan.

        A plan has the value of now() in it. So if the two differ, they are bound again within one statement.
        """
        if Plan(self._connection, query).root == self.root:
            return True
        own, other = map(self._read, parser.scalar(self._connection, f"[{self._call}, {_serializing(query)}]"))
        return bool(own == other)

    def _read(self, text: str) -> Any:
        try:
            return json.loads(text, object_hook=self._essence).get("plans")
        except json.JSONDecodeError:  # what DuckDB writes for a NaN or a bit string is not JSON
            return None

    def _essence(self, node: Node) -> Node:
        for key in _SPELLING.intersection(node):
            del node[key]
        if "is_index_scan" in node:
            name = Name(node["catalog"], node["schema"], node["table"])
            self.tables[name] = name
        return node["children"][0] if _passes_through(node) else node


def _serializing(query: str, *, optimize: bool = False) -> str:
    return f"system.main.json_serialize_plan({quote_text(query)}, optimize := {optimize})"


def _passes_through(node: Node) -> bool:
    """Return whether the node only passes its input on.

    So do the mark of a SECURE view, and the `SELECT * FROM (SELECT ...)` that DuckDB's text of a VALUES list adds.
    """
    if node.get("type") == "LOGICAL_SECURE_VIEW":
        return True
    if node.get("type") != "LOGICAL_PROJECTION" or node["children"][0]["type"] != "LOGICAL_PROJECTION":
        return False
    positions = [each["index"] if each["type"] == "BOUND_REF" else None for each in node["expressions"]]
    return positions == list(range(len(node["children"][0]["expressions"])))
