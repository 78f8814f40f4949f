"""The clauses of a SELECT after FROM, each with DuckDB's rule for what a name means there."""

from dataclasses import replace

from millpond_dialect.quoting import fold
from millpond_engine.rewrite.block import (
    AGGREGATE,
    Block,
    InnerJoin,
    Mismatch,
    Source,
    conjuncts,
    has_aggregate,
    reads_columns,
)
from millpond_engine.rewrite.scope import Scope
from millpond_engine.rewrite.shapes import shape
from millpond_engine.syntax import make, parser, tree
from millpond_engine.syntax.tree import Node


def read_clauses(query: Node, scope: Scope, sources: list[Source], rows: InnerJoin) -> Block:
    names, outputs, aliases = _outputs(query["select_list"], scope)
    scope = replace(scope, aliases=aliases)
    rows = InnerJoin(
        rows.parts, rows.conditions + conjuncts(query["where_clause"] and scope.resolve(query["where_clause"]))
    )
    keys = _keys(query, scope, outputs)
    # Where an alias hides a column, DuckDB's choice between them depends on the clause.
    clashes = {name: value for name, value in aliases.items() if _same(scope.find([name]), value) is False}
    grouped = {_identity(key) for key in keys}
    in_having = {name: value for name, value in clashes.items() if _identity(scope.find([name])) not in grouped}
    unclear = replace(scope, overriding=dict.fromkeys(clashes))
    having = query["having"] and replace(scope, overriding=dict.fromkeys(clashes) | in_having).resolve(query["having"])
    qualify = query["qualify"] and unclear.resolve(query["qualify"])
    modifiers = [_modifier(each, unclear, names, outputs) for each in query["modifiers"]]
    later = [*outputs, *modifiers, *filter(None, [having, qualify])]
    if any(each["value"] for part in later for node in tree.walk(part) for each in node.get("outer", ())):
        raise Mismatch("it has a correlated subquery outside WHERE")
    aggregates = keys or having or query["group_sets"] or any(map(has_aggregate, later))
    if not aggregates and query["aggregate_handling"] != "STANDARD_HANDLING":
        raise Mismatch("it groups by constants")
    group_sets = query["group_sets"] or ([list(range(len(keys)))] if keys else [])
    return Block(
        sources, rows, outputs, names, keys if aggregates else None, group_sets, conjuncts(having), qualify, modifiers
    )


def _identity(expression: Node | None) -> str:
    return shape(expression, lambda column: repr(column["column_names"]))


def _same(one: Node | None, other: Node | None) -> bool | None:
    return None if one is None else _identity(one) == _identity(other)


def _outputs(select_list: list[Node], scope: Scope) -> tuple[list[str], list[Node], dict[str, Node | None]]:
    names, outputs = [], []
    aliases: dict[str, Node | None] = {}
    for typed in select_list:
        if typed["class"] == "STAR":
            fields = scope.star(typed)
            names += [each.name for each in fields]
            outputs += [each.value for each in fields]
            continue
        outputs.append(replace(scope, aliases=aliases).resolve(typed) | {"alias": ""})
        names.append(typed["alias"] or _default_name(typed, outputs[-1], scope))
        if alias := fold(typed["alias"]):
            aliases[alias] = None if alias in aliases else outputs[-1]
    return names, outputs, aliases


def _default_name(typed: Node, resolved: Node, scope: Scope) -> str:
    if typed["class"] != "COLUMN_REF":
        return parser.render_expression(scope.connection, typed)
    name = str(typed["column_names"][-1])
    same = [each.name for each in scope.fields if fold(each.name) == fold(name) and _same(each.value, resolved)]
    return same[0] if same else name


def _position(expression: Node) -> int | None:
    is_integer = expression["class"] == "CONSTANT" and expression["literal"]["kind"] == "INTEGER"
    return int(expression["literal"]["text"]) if is_integer else None


def _keys(query: Node, scope: Scope, outputs: list[Node]) -> list[Node]:
    if query["aggregate_handling"] == "STANDARD_HANDLING":
        keys = [
            scope.resolve(typed) if (position := _position(typed)) is None else outputs[position - 1]
            for typed in query["group_expressions"]
        ]
        if not all(map(reads_columns, keys)):
            raise Mismatch("it groups by a constant")
        return keys
    keys = [output for output in outputs if reads_columns(output) and not has_aggregate(output)]
    mixed = [tree.transform(each, _without_aggregate) for each in outputs if has_aggregate(each)]
    if any(map(reads_columns, mixed)) or any(tree.contains(each, "WINDOW", "SUBQUERY") for each in outputs):
        raise Mismatch("GROUP BY ALL has to take keys out of an expression")
    return keys


def _without_aggregate(node: Node) -> Node | None:
    return make.constant(0) if AGGREGATE in node else None


def _modifier(modifier: Node, scope: Scope, names: list[str], outputs: list[Node]) -> Node:
    def target(typed: Node) -> Node:
        if typed["class"] == "STAR" and typed["columns"] and not typed["expr"]:
            return typed  # ORDER BY ALL
        if typed["class"] == "COLLATE" and _position(typed["child"]) is not None:
            return typed
        bare = fold(typed["column_names"][0]) if len(typed.get("column_names", ())) == 1 else None
        positions = [index for index, name in enumerate(names) if fold(name) == bare]
        if not positions:
            return scope.resolve(typed)
        if len(positions) > 1 or not (bare in scope.aliases or _same(scope.resolve(typed), outputs[positions[0]])):
            raise Mismatch(f"the name {bare} has several meanings")
        return make.constant(positions[0] + 1)

    is_limit = modifier["type"] not in ("ORDER_MODIFIER", "DISTINCT_MODIFIER")
    resolved: Node = tree.transform(modifier, scope.resolve if is_limit else target)
    return resolved
