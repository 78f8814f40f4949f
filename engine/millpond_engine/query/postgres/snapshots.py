"""Refuses to read a table after a CTE has written it. PostgreSQL shows its old rows there, and DuckDB its new ones."""

from millpond_dialect.quoting import fold
from millpond_engine.query.postgres.nodes import unsupported
from millpond_engine.query.postgres.tracing import written_table
from millpond_engine.query.postgres.types import Scope
from millpond_engine.query.syntax import tree
from millpond_engine.query.syntax.tree import Node

_WRITES = ("INSERT_QUERY_NODE", "UPDATE_QUERY_NODE", "DELETE_QUERY_NODE")


def refuse_written_table(item: Node, scope: Scope) -> None:
    """Raise 0A000 if a FROM item names a table that an earlier CTE of the statement writes."""
    path = tree.path_of(item)
    for body in (entry["value"]["query_node"] for entry in scope.tracer.ctes):
        if body["type"] in _WRITES and not scope.has_cte(path):
            parts = zip(reversed(path), reversed(tree.path_of(written_table(body))), strict=False)
            if all(fold(read) == fold(written) for read, written in parts):
                what = f'reading the table "{path[-1]}" after a WITH query that writes it'
                raise unsupported(what, "Read it in a statement of its own, or use what the WITH query returns.")
