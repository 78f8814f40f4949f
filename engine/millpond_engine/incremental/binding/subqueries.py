"""Turns a subquery into a column of the rows that it is evaluated for."""

from dataclasses import replace

from millpond_engine.analysis import tree
from millpond_engine.analysis.tree import Node
from millpond_engine.incremental import algebra
from millpond_engine.incremental.binding import domains, syntax
from millpond_engine.incremental.binding.context import Context, Relation
from millpond_engine.incremental.operators.accumulators import Call, accumulates
from millpond_engine.incremental.operators.aggregate import Aggregate
from millpond_engine.incremental.operators.base import Operator
from millpond_engine.incremental.operators.linear import Project
from millpond_engine.incremental.operators.plain import Subquery
from millpond_engine.incremental.sql import Columns, Expression, expression
from millpond_engine.names import Column

Attached = tuple[Operator, Column]

_COMPARISONS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}


def attach(context: Context, rows: Operator, node: Node, *, two_valued: bool) -> Attached:
    """With `two_valued`, IN may give false instead of NULL."""
    body = context.subqueries[node["subquery"]]
    if node["subquery_type"] == "EXISTS":
        return exists(context, rows, body.operator)
    if node["subquery_type"] == "ANY":
        return _any(context, rows, body, node, two_valued)
    return _scalar(context, rows, body)


def exists(context: Context, rows: Operator, body: Operator) -> Attached:
    while type(body) is Project:
        body = body.inputs[0]
    column = context.boolean()
    source, conditions = algebra.split(body)
    if source.outer or not source.tables:
        return _evaluated(context, rows, body, Expression("EXISTS ", frozenset()), (), column)
    if conditions:
        return algebra.mark(rows, source, conditions, column), column
    total = context.add(Column("", "BIGINT"))
    counted = algebra.aggregate(source, (), [Call("count", expression("count(*)"), total, expression("1"))])
    answer = algebra.extend(counted, {column: expression(f"({total.name} > 0)", total)})
    return algebra.join(rows, answer), column


def _any(context: Context, rows: Operator, body: Relation, node: Node, two_valued: bool) -> Attached:
    """`x IN (SELECT y ...)` is true if some y equals x, else NULL if some y is NULL, or x is and there is a y."""
    operand, value = context.expression(node["child"]), body.outputs[0]
    nested = (
        len(body.outputs) > 1 or value.type.endswith("]") or value.type.startswith(("STRUCT", "TUPLE", "MAP", "UNION"))
    )
    if nested or not body.operator.tables or algebra.split(body.operator)[0].outer:
        head = replace(operand, sql=f"{operand.sql} {_COMPARISONS[node['comparison_type']]} ANY ")
        return _evaluated(context, rows, body.operator, head, body.outputs, context.boolean())
    matches = context.expression(syntax.comparison(node["comparison_type"], node["child"], tree.column(value.name)))
    if two_valued:
        return exists(context, rows, algebra.where(body.operator, [matches]))
    algebra.share(body.operator)
    answers = []
    for conditions in ([matches], [expression(f"({value.name} IS NULL)", value)], []):
        rows, answer = exists(context, rows, algebra.where(body.operator, conditions))
        answers.append(answer.name)
    found, has_null, has_rows = answers
    text = f"CASE WHEN {found} THEN true WHEN NOT ({has_null} OR {operand.sql} IS NULL AND {has_rows}) THEN false END"
    column = context.boolean()
    return algebra.extend(rows, {column: Expression(text, operand.columns.union(answers))}), column


def _scalar(context: Context, rows: Operator, body: Relation) -> Attached:
    """An aggregate without GROUP BY has exactly one row, so it can simply be joined."""
    core, projections = body.operator, []
    while type(core) is Project:
        projections.append(core)
        core = core.inputs[0]
    joined = _join_aggregate(context, rows, core) if isinstance(core, Aggregate) and not core.keys else None
    if joined is None or any(len(each.columns) <= len(each.computed) for each in projections):
        nothing = Expression("", frozenset())
        return _evaluated(context, rows, body.operator, nothing, body.outputs, context.add(body.outputs[0]))
    for each in reversed(projections):
        computed = {column: each.computed[column.name] for column in each.columns if column.name in each.computed}
        joined = algebra.extend(joined, computed)
    return joined, body.outputs[0]


def _join_aggregate(context: Context, rows: Operator, core: Aggregate) -> Operator | None:
    if not core.tables or set(core.names).intersection(rows.names):
        return None
    if not core.outer:
        return algebra.join(rows, core)
    source, _ = algebra.split(core.inputs[0])
    simple = not source.outer and core.uses() <= set(source.names) and all(map(accumulates, core.calls))
    return domains.accumulated(context, rows, core) if simple and domains.serves(rows, core.outer) else None


def _evaluated(
    context: Context, rows: Operator, body: Operator, head: Expression, outputs: Columns, column: Column
) -> Attached:
    def over(source: Operator) -> Operator:
        return Subquery((source, body), (*source.columns, column), column.name, head, outputs)

    referred = body.outer | head.columns
    if not body.tables or not domains.serves(rows, referred):
        return over(rows), column
    return domains.recomputed(context, rows, referred, over, "a subquery"), column
