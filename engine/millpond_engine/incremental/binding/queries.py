"""Whole queries: CTEs and set operations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from millpond_dialect.quoting import fold, quote_name
from millpond_engine.incremental import algebra
from millpond_engine.incremental.binding import ordering
from millpond_engine.incremental.binding.builder import Builder
from millpond_engine.incremental.binding.context import Context, Definitions, Relation
from millpond_engine.incremental.binding.scope import Field, Scope, named
from millpond_engine.incremental.binding.select import bind_select
from millpond_engine.incremental.binding.sources import aliased
from millpond_engine.incremental.interface import Unsupported
from millpond_engine.incremental.operators.linear import Union
from millpond_engine.incremental.operators.plain import SetOperation
from millpond_engine.incremental.operators.recompute import Recompute
from millpond_engine.incremental.sql import names, select
from millpond_engine.names import Column
from millpond_engine.syntax import tree
from millpond_engine.syntax.tree import Node

_KINDS = {"RECURSIVE_CTE_NODE": "a recursive CTE"}


def bind_query(context: Context, node: Node, outer: Scope | None, definitions: Definitions) -> Relation:
    for entry in node["cte_map"]["map"]:
        definitions = {**definitions, fold(entry["key"]): _definition(context, entry, outer, definitions)}
    if node["type"] == "SELECT_NODE":
        return bind_select(context, node, outer, definitions)
    if node["type"] != "SET_OPERATION_NODE":
        raise Unsupported(_KINDS.get(node["type"], "a statement other than SELECT"))
    parts = [bind_query(context, child, outer, definitions) for child in node["children"]]
    return _ordered(context, node, _set_operation(context, node, parts))


def _definition(context: Context, entry: Node, outer: Scope | None, definitions: Definitions) -> Callable[[], Relation]:
    """A CTE is bound when it is first read. Its readers share its operators, each under new column names."""
    tables = (tree.path_of(part) for part in tree.walk(context.root) if part.get("type") == "BASE_TABLE")
    readers = sum(list(map(fold, path)) == [fold(entry["key"])] for path in tables)

    @cache
    def bound() -> Relation:
        relation = bind_query(context, entry["value"]["query_node"], outer, definitions)
        return Relation(relation.operator, aliased(relation.fields, entry["value"]["aliases"]))

    def copy() -> Relation:
        fields = [replace(each, column=context.add(each.column)) for each in bound().fields]
        originals = dict(zip((each.column for each in fields), bound().outputs, strict=True))
        return Relation(algebra.renamed(bound().operator, originals), fields)

    return bound if readers == 1 else copy


def _set_operation(context: Context, node: Node, parts: Sequence[Relation]) -> Relation:
    kind, by_name = node["setop_type"], node["setop_type"] == "UNION_BY_NAME"
    keyword = "UNION ALL BY NAME" if by_name else "UNION ALL"
    stand_ins = (
        select(
            [f"{each.column.name} AS {quote_name(each.name)}" for each in part.fields],
            context.stand_in(dict.fromkeys(names(part.outputs))),
        )
        for part in parts
    )
    described = context.describe(f" {keyword} ".join(stand_ins))
    titles = [each.name for each in (described if by_name else parts[0].fields)]
    fields = [Field(title, context.add(each)) for title, each in zip(titles, described, strict=True)]
    columns = tuple(each.column for each in fields)
    inputs = tuple(part.operator for part in parts)
    branches = tuple(_branch(part, fields, by_name) for part in parts)
    if kind.startswith("UNION"):
        union = Union(inputs, columns, branches)
        return Relation(union if node["setop_all"] else algebra.aggregate(union, columns), fields)
    operation = SetOperation(inputs, columns, branches, kind + (" ALL" if node["setop_all"] else ""))
    return Relation(Recompute((operation,), columns, columns, kind), fields)


def _branch(part: Relation, fields: Sequence[Field], by_name: bool) -> dict[str, Column]:
    own = [named(part.fields, each.name) for each in fields] if by_name else list(part.fields)
    return {each.column.name: source.column for each, source in zip(fields, own, strict=True) if source}


def _ordered(context: Context, node: Node, relation: Relation) -> Relation:
    def refuse(_: Node) -> Node:
        raise Unsupported("an ORDER BY key that is not a column of its set operation")

    keys = ordering.sort_keys(node, [ordering.Item(each.name, each.value) for each in relation.fields], refuse)
    builder = Builder(context, relation.operator)
    order = ordering.order_of(builder.compute([key for key, _ in keys]), [suffix for _, suffix in keys])
    return Relation(ordering.limited(builder.operator, node, order), relation.fields, order)
