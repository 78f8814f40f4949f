"""Expands `*` and COLUMNS in a select item."""

from collections.abc import Callable, Sequence

from duckdb import _seam

from millpond_dialect.quoting import fold, quote_name
from millpond_engine.incremental.binding import syntax
from millpond_engine.incremental.binding.context import Context
from millpond_engine.incremental.binding.scope import Scope, named
from millpond_engine.incremental.interface import Unsupported
from millpond_engine.incremental.sql import cast, select
from millpond_engine.syntax import make, parser, tree
from millpond_engine.syntax.tree import Node


def expand(context: Context, scope: Scope, item: Node) -> list[Node]:
    """The expressions that an item stands for, each with its name as its alias if it came from a star."""
    item = tree.transform(item, lambda part: _unpacked(context, scope, part))
    stars = _stars(item)
    if not stars:
        return [item]
    if item["class"] == "STAR" and not item["columns"]:
        return [each | {"alias": item["alias"] or each["alias"]} for each in _members(context, scope, item)]
    if any(each != stars[0] or not each["columns"] for each in stars) or tree.contains(item, "SUBQUERY"):
        raise Unsupported("* inside an expression")
    members = _members(context, scope, stars[0])
    expanded = [tree.transform(item, _replacing_star(member)) for member in members]
    titles = _names(context, scope, item) if item["alias"] else [member["alias"] for member in members]
    return [each | {"alias": title} for each, title in zip(expanded, titles, strict=True)]


def _replacing_star(member: Node) -> Callable[[Node], Node | None]:
    return lambda part: member if part["class"] == "STAR" else None


def _stars(item: Node) -> list[Node]:
    found: list[Node] = []

    def visit(part: Node) -> Node | None:
        if part["class"] == "STAR":
            found.append(part | {"alias": ""})
        return part if part["class"] in ("STAR", "SUBQUERY") else None

    tree.transform(item, visit)
    return found


def _unpacked(context: Context, scope: Scope, node: Node) -> Node | None:
    """`f(*COLUMNS(...))` with the columns as its arguments."""

    def spread(operand: Node) -> list[Node]:
        if operand["type"] == "OPERATOR_UNPACK":
            return expand(context, scope, operand["children"][0])
        return [tree.transform(operand, lambda part: _unpacked(context, scope, part))]

    if node["class"] == "FUNCTION" and any(each["type"] == "OPERATOR_UNPACK" for each in syntax.arguments_of(node)):
        arguments = [old | {"expression": each} for old in node["arguments"] for each in spread(old["expression"])]
        return node | {"arguments": arguments}
    if node["class"] == "OPERATOR":
        return node | {"children": [each for child in node["children"] for each in spread(child)]}
    return node if node["class"] in ("SUBQUERY", "STAR") else None


def _members(context: Context, scope: Scope, star: Node) -> list[Node]:
    if star["expr"]:
        chosen = [named(scope.visible, name) for name in _names(context, scope, star | {"alias": ""})]
        return [syntax.resolved(each.name, each.value) for each in chosen if each]
    if not star["relation_name"]:
        fields = scope.visible
    elif not (fields := scope.of_table(star["relation_name"])):
        return _edited(star, _struct_members(context, scope, star["relation_name"]))
    if star["qualified_exclude_list"] and len(scope.visible) < len(scope.fields):
        raise Unsupported("a qualified EXCLUDE beside USING")
    return _edited(star, [(each.table, syntax.resolved(each.name, each.value)) for each in fields])


def _edited(star: Node, members: Sequence[tuple[str, Node]]) -> list[Node]:
    """After EXCLUDE, REPLACE and RENAME."""
    excluded = [{"column": name} for name in star["exclude_list"]] + star["qualified_exclude_list"]
    result = []
    for table, member in members:
        name = member["alias"]
        if any(_refers(each, table, name) for each in excluded):
            continue
        for entry in star["replace_list"]:
            if fold(entry["key"]) == fold(name):
                member = entry["value"] | {"alias": entry["key"]}
        for entry in star["rename_list"]:
            if _refers(entry["key"], table, name):
                member = member | {"alias": entry["value"]}
        result.append(member)
    return result


def _refers(reference: Node, table: str, name: str) -> bool:
    return fold(reference["column"]) == fold(name) and fold(reference.get("table") or table) == fold(table)


def _struct_members(context: Context, scope: Scope, name: str) -> list[tuple[str, Node]]:
    struct = named(scope.visible, name)
    if struct is None:
        raise Unsupported(f"{name}.* in a subquery")
    members = context.describe(select([f"{struct.column.name}.*"], context.stand_in([struct.column.name])))
    return [(name, syntax.resolved(each.name, syntax.extract(struct.value, [each.name]))) for each in members]


def _names(context: Context, scope: Scope, item: Node) -> list[str]:
    """What DuckDB calls the item's columns, which for a pattern or a lambda also tells which they are."""
    if len({fold(each.name) for each in scope.visible}) < len(scope.visible):
        raise Unsupported("COLUMNS over tables that share a column name")
    source = select([f"{cast('NULL', each.column)} AS {quote_name(each.name)}" for each in scope.visible], "range(0)")
    return _seam.bind(
        context.connection, f"{parser.render(context.connection, make.select([item]))} FROM {source}"
    ).names
