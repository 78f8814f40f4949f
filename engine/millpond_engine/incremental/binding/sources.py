"""FROM items: tables, CTEs, subqueries, VALUES and table functions."""

import re
from collections.abc import Sequence
from dataclasses import replace

from millpond_dialect.quoting import fold
from millpond_engine.analysis.resolution import numbered
from millpond_engine.incremental.binding import syntax
from millpond_engine.incremental.binding.context import Context, Definitions, Relation
from millpond_engine.incremental.binding.resolving import Resolver
from millpond_engine.incremental.binding.scope import Field, Scope
from millpond_engine.incremental.interface import Unsupported
from millpond_engine.incremental.operators.linear import Generated, Scan, one_row
from millpond_engine.incremental.sql import Expression, names, select
from millpond_engine.names import Name
from millpond_engine.syntax import make, parser, tree
from millpond_engine.syntax.functions import PURE_TABLE_FUNCTIONS
from millpond_engine.syntax.tree import Node

_STAR = {"class": "STAR", "type": "STAR", "alias": ""}


def bind_source(context: Context, node: Node, outer: Scope | None, definitions: Definitions) -> Relation:
    """Its fields have the names that the query knows them by."""
    if node.get("sample") or node.get("at_clause"):
        raise Unsupported("a sample" if node.get("sample") else "time travel")
    match node["type"]:
        case "EMPTY":
            return Relation(one_row(), ())
        case "BASE_TABLE":
            relation = _named(context, tree.path_of(node), definitions)
        case "SUBQUERY":
            relation = context.bind_query(context, node["subquery"]["node"], outer, definitions)
        case "EXPRESSION_LIST" | "TABLE_FUNCTION":
            relation = _generated(context, node, Resolver(context, Scope(outer=outer), definitions))
        case other:
            raise Unsupported("PIVOT or UNPIVOT" if other == "PIVOT" else f"a {other} in FROM")
    fields = aliased(relation.fields, node.get("column_name_alias", ()))
    return Relation(relation.operator, [replace(each, table=tree.alias_of(node)) for each in fields])


def aliased(fields: Sequence[Field], aliases: Sequence[str]) -> list[Field]:
    """With the first few renamed, and repeated names numbered as DuckDB numbers them."""
    titles = numbered([*aliases[: len(fields)], *(each.name for each in fields[len(aliases) :])])
    return [replace(each, name=title) for each, title in zip(fields, titles, strict=True)]


def _named(context: Context, path: list[str], definitions: Definitions) -> Relation:
    if len(path) == 1 and fold(path[0]) in definitions:
        return definitions[fold(path[0])]()
    if len(path) != 3:
        raise Unsupported(f'the source "{".".join(path)}"')
    table, number = Name(*path), context.number()
    fields = [
        Field(each.name, context.add(each, _column_name(number, fold(each.name))))
        for each in context.describe(f"FROM {table.sql}")
    ]
    originals = {each.column.name: each.name for each in fields}
    return Relation(Scan((), tuple(each.column for each in fields), table, originals), fields)


def _column_name(scan: int, name: str) -> str:
    """It does not depend on the table's other columns, so stages outlive changes to those."""
    return f"t{scan}_{name}" if re.fullmatch(r"[a-z0-9_]+", name) else f"t{scan}x{name.encode().hex()}"


def _generated(context: Context, node: Node, resolve: Resolver) -> Relation:
    if function := node.get("function"):
        if syntax.function_of(function) not in PURE_TABLE_FUNCTIONS:
            raise Unsupported(f"the table function {syntax.function_of(function)}()")
        resolved = node | {"function": syntax.inside(function, resolve), "column_name_alias": []}
    else:
        resolved = syntax.inside(node, resolve)
    if tree.contains(resolved, "SUBQUERY"):
        raise Unsupported("a subquery in VALUES or in a table function's arguments")
    used = context.used(resolved)
    text = f"({parser.render(context.connection, make.select([_STAR], resolved))})"
    described = context.describe(select(["made.*"], f"{context.stand_in(used)}, {text} AS made"))
    fields = [Field(each.name, context.add(each)) for each in described]
    columns = tuple(each.column for each in fields)
    rows = select(["*"], f"{text} AS made({', '.join(names(columns))})")
    return Relation(Generated((), columns, Expression(rows, used)), fields)
