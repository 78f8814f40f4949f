"""Describes a SELECT's aggregate calls, finding those that can be accumulated."""

import re
from collections.abc import Sequence
from dataclasses import replace

from millpond_engine.incremental.binding.context import Context
from millpond_engine.incremental.operators.accumulators import Call
from millpond_engine.incremental.sql import Expression
from millpond_engine.names import Column
from millpond_engine.syntax import make, tree
from millpond_engine.syntax.tree import Node

_SYNONYMS = {"mean": "avg", "countif": "count_if", "count_star": "count"} | {
    synonym: f"arg_{end}" for end in ("min", "max") for synonym in (f"arg{end}", f"{end}_by")
}
_ANY_TYPE = ("count", "min", "max", "bool_and", "bool_or")
_SUMMED = ("sum", "count_if", "avg")
# For other types arg_min compares a cast of the values, in which different ones can tie.
_CHOSEN_BY = ("INTEGER", "BIGINT", "DOUBLE", "DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "VARCHAR")
SUM_TYPE = re.compile(r"HUGEINT|DOUBLE|DECIMAL\(38,\d+\)")


def function_of(node: Node) -> str:
    name = tree.function_of(node)
    return _SYNONYMS.get(name, name)


def describe_calls(context: Context, nodes: Sequence[Node], *, grouped: bool) -> list[Call]:
    wholes = [context.expression(node) for node in nodes]
    columns = context.results(wholes, aggregates=True)
    calls = [_described(context, *each) for each in zip(nodes, wholes, columns, strict=True)]
    return [replace(call, divides=divides(call, calls, grouped=grouped)) for call in calls]


def is_simple(node: Node) -> bool:
    """Whether it is one of the aggregates that accumulate, leaving aside DISTINCT and its type."""
    known = function_of(node) in _ANY_TYPE + _SUMMED
    return known and len(node["arguments"]) <= 1 and not node["order_bys"]["orders"]


def _described(context: Context, node: Node, whole: Expression, column: Column) -> Call:
    call = Call(function_of(node), whole, column)
    if call.function in ("arg_min", "arg_max"):
        return _choosing(context, node, call)
    if not is_simple(node) or node["distinct"] or (call.function in _SUMMED and not SUM_TYPE.fullmatch(column.type)):
        return call
    argument = context.expression(tree.arguments_of(node)[0]) if node["arguments"] else Expression("1", frozenset())
    call = replace(call, argument=argument, condition=node["filter"] and context.expression(node["filter"]))
    if call.function != "avg":
        return call
    [total] = context.results([context.expression(make.call("sum", *tree.arguments_of(node)))], aggregates=True)
    return replace(call, sum_type=total.type) if SUM_TYPE.fullmatch(total.type) else Call("avg", whole, column)


def _choosing(context: Context, node: Node, call: Call) -> Call:
    if len(node["arguments"]) != 2 or node["distinct"] or node["order_bys"]["orders"]:
        return call
    argument, by = map(context.expression, tree.arguments_of(node))
    [compared] = context.results([by])
    if compared.type not in _CHOSEN_BY or compared.collation:
        return call
    return replace(call, argument=argument, by=by, condition=node["filter"] and context.expression(node["filter"]))


def divides(call: Call, calls: Sequence[Call], *, grouped: bool) -> bool:
    """DuckDB's optimizer turns an average into a division when there are no groups, or it can share the sum or count.

    The two ways can differ in the last bit.
    """
    if call.function != "avg" or call.condition:
        return False

    def shares(other: Call) -> bool:
        counts_rows = other.function == "avg" or other.argument == Expression("1", frozenset())
        return counts_rows or (other.function in ("sum", "count") and other.argument == call.argument)

    return not grouped or any(shares(other) for other in calls if other is not call and not other.condition)
