"""Makes the clauses that group and sort treat jsonb by its value. DuckDB goes by its text, in which 1 is not 1.0."""

from collections.abc import Iterable
from functools import cache

from millpond_dialect.postgres.declared import JSONB
from millpond_dialect.quoting import fold
from millpond_engine.duck.parsing import with_connection
from millpond_engine.query.postgres.calls import applied
from millpond_engine.query.postgres.nodes import has_star, sql, unsupported
from millpond_engine.query.postgres.types import Scope, untyped
from millpond_engine.query.syntax import make, tree
from millpond_engine.query.syntax.functions import list_functions
from millpond_engine.query.syntax.tree import Node


def _is_document(node: Node, scope: Scope) -> bool:
    return scope.tracer.has_type(node) and scope.type(untyped(node) | {"alias": ""}) == JSONB


def _key(function: str, node: Node, scope: Scope) -> Node:
    """Return what to group or sort a value by, which for anything but jsonb is the value itself."""
    return applied(function, [untyped(node) | {"alias": ""}], scope)[0] if _is_document(node, scope) else node


def _selected(key: Node, items: list[Node], scope: Scope, *, prefers_alias: bool = True) -> Node:
    """Return the item of the select list that a key names by position or by alias, or else the key."""
    position, name = tree.integer_of(key) or 0, fold(tree.name_of(key))
    if 0 < position <= len(items) and not any(map(has_star, items[:position])):
        return items[position - 1]
    is_alias = name in scope.aliases and (prefers_alias or not scope.own_column("", name))
    return next((each for each in items if fold(each["alias"]) == name), key) if is_alias else key


def with_document_keys(query: Node, scope: Scope) -> Node:
    """Translate the jsonb keys of a SELECT's ORDER BY, DISTINCT and GROUP BY."""
    items = query["select_list"]

    def keyed(function: str, key: Node) -> Node:
        value = _selected(key, items, scope)
        return _key(function, value, scope) if _is_document(value, scope) else key

    for order in tree.modifier(query, "ORDER").get("orders", ()):
        order["expression"] = keyed("_jsonb_order", order["expression"])
    if distinct := tree.modifier(query, "DISTINCT"):
        given = distinct["distinct_on_targets"]
        distinct["distinct_on_targets"] = [keyed("_jsonb_identity", each) for each in given]
        query = query if given else _distinct(query, scope)
    return _grouped(query, scope)


def _distinct(query: Node, scope: Scope) -> Node:
    """Make a plain DISTINCT keep one of the documents that are equal: the first by its text."""
    items = query["select_list"]
    if not any(declared for _, declared in scope.tracer.results(make.select(items, scope.source))):
        return query
    values = [
        each | {"alias": ""} for item in items for each in _columns_of(item, scope) if each["class"] != "CONSTANT"
    ]
    if any(has_star(x) or any(tree.function_of(part) == "unnest" for part in tree.parts_of(x)) for x in values):
        return query
    keys = [_key("_jsonb_identity", each, scope) for each in values]
    ties = [
        {"type": "ASCENDING", "null_order": "NULLS LAST", "expression": x} for x in values if _is_document(x, scope)
    ]
    orders = [*tree.modifier(query, "ORDER").get("orders", ()), *ties]
    modifiers = [
        {"type": "DISTINCT_MODIFIER", "distinct_on_targets": keys},
        {"type": "ORDER_MODIFIER", "orders": orders},
    ]
    limits = [each for each in query["modifiers"] if each["type"] not in ("DISTINCT_MODIFIER", "ORDER_MODIFIER")]
    return query | {"modifiers": modifiers + limits} if ties else query


def _columns_of(item: Node, scope: Scope) -> Iterable[Node]:
    if item["class"] != "STAR" or tree.star_options(item) - {"relation_name"} or not scope.source:
        return [item]
    tables = [item["relation_name"]] if item["relation_name"] else map(tree.alias_of, tree.from_items(scope.source))
    return [make.column(*filter(None, [table]), name) for table in tables for name, _ in scope.columns_of(fold(table))]


def _grouped(query: Node, scope: Scope) -> Node:
    """Group by each document's value, and show one of the group's documents wherever the key is used."""
    keys = [_selected(x, query["select_list"], scope, prefers_alias=False) for x in query["group_expressions"]]
    documents = [each for each in keys if _is_document(each, scope)]
    items = [each for item in query["select_list"] for each in _columns_of(item, scope)] if documents else []
    if not documents or any(map(has_star, items)):  # Only DuckDB's own kinds of star are left.
        return query
    shapes = [_shape(each) for each in documents]

    def shown(node: Node) -> Node | None:
        if node["class"] == "FUNCTION" and tree.function_of(node) in _aggregates():
            return node
        if node["class"] == "SUBQUERY":
            inside = tree.transform(node["subquery"], lambda x: shown(x) if _is_outer(x, node, scope) else None)
            return node | {"child": tree.transform(node.get("child"), shown), "subquery": inside}
        if node["type"] == "GROUPING_FUNCTION":
            return node | {"children": [_key("_jsonb_identity", each, scope) for each in node["children"]]}
        if _shape(node) not in shapes:
            return None
        value = sql(f"CAST(min(CAST(x AS VARCHAR)) AS {JSONB})", x=node | {"alias": ""})
        if len(query["group_sets"]) > 1:
            key = _key("_jsonb_identity", documents[shapes.index(_shape(node))], scope)
            value = sql("CASE WHEN grouping(key) = 0 THEN x END", key=key, x=value)
        return value | {"alias": node["alias"]}

    names = [each["alias"] or each.get("column_names", [""])[-1] for each in items]
    items = [tree.transform(item, shown) | {"alias": name} for item, name in zip(items, names, strict=True)]
    grouped = [
        _key("_jsonb_identity", key, scope) if key in documents else old
        for key, old in zip(keys, query["group_expressions"], strict=True)
    ]
    clauses = {name: tree.transform(query.get(name), shown) for name in ("having", "qualify", "modifiers")}
    return query | clauses | {"select_list": items, "group_expressions": grouped}


def _is_outer(node: Node, subquery: Node, scope: Scope) -> bool:
    """Return whether a node in a subquery is a column that is qualified by a table of the enclosing query."""
    table = fold(node["column_names"][-2]) if len(node.get("column_names", ())) > 1 else ""
    sources = (each["from_table"] for each in tree.walk(subquery) if each.get("from_table"))
    is_hidden = table in (fold(tree.alias_of(item)) for source in sources for item in tree.from_items(source))
    return bool(table and scope.columns_of(table)) and not is_hidden


@cache
def _aggregates() -> frozenset[str]:
    return frozenset(name for name, traits in dict(with_connection(list_functions)).items() if traits.aggregate)


def _shape(node: Node) -> Node:
    """Return an expression in a form in which two ways to write it are equal."""

    def plain(part: Node) -> Node | None:
        return make.column(fold(part["column_names"][-1])) if part["class"] == "COLUMN_REF" else None

    shape: Node = tree.transform(untyped(node) | {"alias": ""}, plain)
    return shape


def with_document_arguments(node: Node, scope: Scope) -> Node:
    """Translate the jsonb keys of a window, and the jsonb arguments of an aggregate with DISTINCT."""
    if node["class"] == "WINDOW":
        orders = [each | {"expression": _key("_jsonb_order", each["expression"], scope)} for each in node["orders"]]
        node = node | {"orders": orders, "partitions": [_key("_jsonb_identity", x, scope) for x in node["partitions"]]}
    if node.get("distinct"):
        return tree.inside(node, lambda part: _key("_jsonb_shortest", part, scope))
    return node


def refuse_joining_documents(join: Node, left: Scope, right: Scope) -> None:
    """Raise 0A000 if USING or NATURAL would compare jsonb. Each scope has one side of the join."""
    names = join.get("using_columns", ())
    if join["ref_type"] == "NATURAL":
        names = [name for name, _ in left.columns_of("") if right.own_column("", fold(name))]
    for name in names:
        if _is_document(make.column(name), left):
            raise unsupported(f'USING or NATURAL on the jsonb column "{name}"', "Compare the columns with ON.")


def among_documents(node: Node, scope: Scope) -> Node | None:
    """Translate `x IN (SELECT ...)` and its like, or return None unless x is jsonb."""
    if not _is_document(node["child"], scope) or node["comparison_type"] not in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL"):
        return None
    rows = make.subquery(node["subquery"]["node"]) | {"alias": "documents", "column_name_alias": ["document"]}
    query = make.select(applied("_jsonb_identity", [make.column("documents", "document")], scope), rows)
    return node | {"child": _key("_jsonb_identity", node["child"], scope), "subquery": {"node": query}}


def combined_documents(query: Node, scope: Scope) -> Node:
    """Make UNION, INTERSECT or EXCEPT compare documents by their values."""
    is_union, traced = query["setop_type"].startswith("UNION"), scope.tracer.results(query)
    if (is_union and query["setop_all"]) or not any(declared for _, declared in traced):
        return query
    if not is_union:
        return query | {"children": [_with_shortest_documents(each, scope) for each in query["children"]]}
    rows = make.subquery(query | {"modifiers": [], "cte_map": {"map": []}}) | {"alias": "combined"}
    distinct = {"type": "DISTINCT_MODIFIER", "distinct_on_targets": []}
    outer = make.select([make.star() | {"relation_name": ""}], rows)
    outer |= {"cte_map": query["cte_map"], "modifiers": [distinct, *query["modifiers"]], "group_expressions": []}
    return with_document_keys(outer, scope.inner(rows))


def _with_shortest_documents(branch: Node, scope: Scope) -> Node:
    shown = [name for name, _ in scope.columns(branch)]
    names = [f"column{position}" for position in range(len(shown))]
    rows = make.subquery(branch) | {"alias": "branch", "column_name_alias": names}
    items = (_key("_jsonb_shortest", make.column("branch", name), scope.inner(rows)) for name in names)
    return make.select([x | {"alias": name} for x, name in zip(items, shown, strict=True)], rows) if shown else branch
