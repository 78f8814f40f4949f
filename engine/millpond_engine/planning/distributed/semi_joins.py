"""Turns joins to a subquery's distinct keys back into semi joins.

The compiler finds those keys so that a stage can hold them. With no stage, DuckDB does better to filter the subquery's
rows by the other side than to group them all.
"""

from dataclasses import replace

from millpond_engine.planning.distributed.keys import equated_columns
from millpond_engine.planning.incremental.operators.aggregate import Aggregate
from millpond_engine.planning.incremental.operators.base import Operator, bottom_up
from millpond_engine.planning.incremental.operators.join import Join
from millpond_engine.planning.incremental.operators.linear import Filter, Project
from millpond_engine.planning.incremental.operators.marks import Marks, Probe


def with_semi_joins(root: Operator) -> Operator:
    """Return a copy of a plan that has no stages, with the same rows."""
    copies: dict[Operator, Operator] = {}
    for operator in bottom_up(root):
        copy = replace(operator, inputs=tuple(copies[each] for each in operator.inputs))
        if isinstance(copy, Marks):
            copy.inputs = (copy.inputs[0], *(_ungrouped(each) or each for each in copy.inputs[1:]))
        copies[operator] = _without_keys(copy) if isinstance(copy, Join) else copy
    return copies[root]


def _ungrouped(operator: Operator) -> Operator | None:
    """Return the rows of which the operator gives the distinct ones, perhaps renamed, if that is all it does."""
    if type(operator) is Project and all(each.sql in each.columns for each in operator.computed.values()):
        below = _ungrouped(operator.inputs[0]) if operator.key() is not None else None
        return below and replace(operator, inputs=(below,))
    if isinstance(operator, Aggregate) and operator.keys and not operator.calls and operator.key() is not None:
        return Filter(operator.inputs, operator.columns, ())
    return None


def _without_keys(join: Join) -> Join:
    """Replace each input of distinct keys that only restricts one other input by a semi join of that input."""
    for keys in join.inputs:
        if join.outer or set(keys.names).intersection(join.names) or (rows := _ungrouped(keys)) is None:
            continue
        own = tuple(each for each in join.conditions if not each.columns.isdisjoint(keys.names))
        for other in join.inputs:
            left, right = equated_columns(own, other.columns, keys) or ((), ())
            if other is not keys and len(left) == len(own) and set(right) == set(keys.columns):
                marked = Marks((other, rows), other.columns, (Probe(f"has_{keys.names[0]}", own, wanted=True),))
                inputs = tuple(marked if each is other else each for each in join.inputs if each is not keys)
                return _without_keys(Join(inputs, join.columns, tuple(x for x in join.conditions if x not in own)))
    return join
