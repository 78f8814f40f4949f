"""Hides from a statement what its own CTEs write. PostgreSQL shows a table's old rows, and DuckDB its new ones."""

from collections.abc import Sequence

from millpond_dialect.errors import SqlError
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.query.postgres.nodes import parse_query, unsupported
from millpond_engine.query.postgres.tracing import written_table
from millpond_engine.query.postgres.types import Scope
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.tree import Node

_INSERT = "INSERT_QUERY_NODE"
_WRITES = (_INSERT, "UPDATE_QUERY_NODE", "DELETE_QUERY_NODE")


def before_writes(item: Node, scope: Scope) -> Node:
    """Return a FROM item for a table's rows as they were before the statement's earlier CTEs ran, or raise 0A000."""
    path = tree.path_of(item)
    writers = [entry for entry in scope.tracer.ctes if _may_write(entry, path)]
    if not writers or scope.has_cte(path):
        return item
    conditions = " AND ".join(_is_not_inserted(entry, path, scope) for entry in writers)
    rows = parse_query(f"SELECT * FROM {quote_name(*path)} AS stored WHERE {conditions}")
    kept = {key: item[key] for key in ("column_name_alias", "sample") if key in item}
    return make.subquery(rows) | kept | {"alias": tree.alias_of(item)}


def _is_not_inserted(entry: Node, path: Sequence[str], scope: Scope) -> str:
    """Return a condition that leaves out the rows that a CTE has inserted, by the primary key that it returns."""
    body, columns = _body(entry), scope.relations(path)
    returned: list[str] = []
    for item in body.get("returning_list", ()):
        if item["class"] == "STAR" and tree.star_options(item) - {"relation_name"}:
            break
        names = [each.name for each in columns] if item["class"] == "STAR" else item.get("column_names", [""])[-1:]
        returned += map(fold, names)
    key = [fold(each.name) for each in columns if each.is_key]
    only_adds = body["type"] == _INSERT and (body.get("on_conflict_info") or {}).get("action_type") in (None, "NOTHING")
    is_hidden = sum(fold(each["key"]) == fold(entry["key"]) for each in scope.tracer.ctes) > 1
    is_same_table = list(map(fold, tree.path_of(written_table(body)))) == list(map(fold, path))
    if not (only_adds and is_same_table and key and set(key) <= set(returned)) or is_hidden:
        raise _refusal(path)
    aliases = ", ".join(f"c{at}" for at in range(len(returned)))
    equal = " AND ".join(f"added.c{returned.index(name)} = stored.{quote_name(name)}" for name in key)
    return f"NOT EXISTS (SELECT 1 FROM {quote_name(entry['key'])} AS added({aliases}) WHERE {equal})"


def with_earlier_reads(ctes: list[Node]) -> list[Node]:
    """Materialize each CTE that reads a table which a later one writes.

    DuckDB runs it before the write only if a write needs its rows, so any other is refused with 0A000.
    """
    ctes, needed = list(ctes), set[str]()
    for at, writer in enumerate(ctes):
        if _body(writer)["type"] not in _WRITES:
            continue
        needed.add(fold(writer["key"]))
        for earlier, entry in reversed(list(enumerate(ctes[: at + 1]))):
            paths = [tree.path_of(part) for part in tree.walk(_body(entry)) if part.get("type") == "BASE_TABLE"]
            if is_needed := fold(entry["key"]) in needed:
                needed |= {fold(path[0]) for path in paths if len(path) == 1}
            if _body(entry)["type"] not in _WRITES and (path := next((x for x in paths if _may_write(writer, x)), ())):
                if not is_needed:
                    raise _refusal(path)
                ctes[earlier] = entry | {"value": entry["value"] | {"materialized": "CTE_MATERIALIZE_ALWAYS"}}
    return ctes


def _body(entry: Node) -> Node:
    body: Node = entry["value"]["query_node"]
    return body


def _may_write(entry: Node, path: Sequence[str]) -> bool:
    if _body(entry)["type"] not in _WRITES:
        return False
    parts = zip(reversed(path), reversed(tree.path_of(written_table(_body(entry)))), strict=False)
    return all(fold(read) == fold(written) for read, written in parts)


def _refusal(path: Sequence[str]) -> SqlError:
    hint = "Read it in a statement of its own. It can be read after an INSERT that returns its primary key."
    return unsupported(f'reading the table "{path[-1]}" beside this WITH query that writes it', hint)
