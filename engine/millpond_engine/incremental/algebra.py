"""Putting operators together, so that filters sit close to the tables and references to outer queries on top."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from millpond_engine.incremental.operators.accumulators import Call
from millpond_engine.incremental.operators.aggregate import Aggregate
from millpond_engine.incremental.operators.base import Operator, bottom_up
from millpond_engine.incremental.operators.join import Join
from millpond_engine.incremental.operators.linear import Filter, Project, Unnest
from millpond_engine.incremental.operators.marks import Marks, Probe
from millpond_engine.incremental.operators.outer import OuterJoin
from millpond_engine.incremental.operators.plain import Lateral, Subquery
from millpond_engine.incremental.operators.recompute import Recompute
from millpond_engine.incremental.operators.staged import Staged, Stored
from millpond_engine.incremental.sql import Columns, Conditions, Expression, columns_of
from millpond_engine.names import Column

_KEEPS_FIRST_INPUT = (Project, Unnest, Marks, Subquery, Lateral)


def where(operator: Operator, conditions: Iterable[Expression]) -> Operator:
    for condition in conditions:
        operator = _push(operator, condition) if _fits(condition, operator) else _filter(operator, condition)
    return operator


def _fits(condition: Expression, operator: Operator) -> bool:
    return condition.columns <= set(operator.names)


def _filter(operator: Operator, condition: Expression) -> Filter:
    if isinstance(operator, Filter) and _is_correlated(operator) != _fits(condition, operator):
        return replace(operator, conditions=(*operator.conditions, condition))
    return Filter((operator,), operator.columns, (condition,))


def _is_correlated(operator: Operator) -> bool:
    return isinstance(operator, Filter) and not _fits(operator.conditions[0], operator)


def _push(operator: Operator, condition: Expression) -> Operator:
    passable = (
        isinstance(operator, Join)
        or _is_correlated(operator)
        or type(operator) in _KEEPS_FIRST_INPUT
        or (isinstance(operator, OuterJoin) and not operator.full)
        or (type(operator) is Recompute and not operator.shared)
    )
    for n, each in enumerate(operator.inputs if isinstance(operator, Join) else operator.inputs[:1]):
        # A filter that is already there must not keep a join condition from its join.
        if _fits(condition, each) and (passable or (isinstance(operator, Filter) and condition.harmless)):
            return replace(operator, inputs=(*operator.inputs[:n], _push(each, condition), *operator.inputs[n + 1 :]))
    if isinstance(operator, Join):
        return replace(operator, conditions=(*operator.conditions, condition))
    return _filter(operator, condition)


def split(operator: Operator) -> tuple[Operator, Conditions]:
    """The operator without the conditions on top of it that refer to an outer query, and those conditions."""
    if isinstance(operator, Filter):
        below, conditions = split(operator.inputs[0])
        if _is_correlated(operator):
            return below, conditions + operator.conditions
        return (where(below, operator.conditions), conditions) if conditions else (operator, ())
    if type(operator) is Project and operator.uses() <= set(operator.inputs[0].names):
        below, conditions = split(operator.inputs[0])
        if conditions and columns_of(conditions).intersection(below.names) <= set(operator.names):
            return replace(operator, inputs=(below,)), conditions
    return operator, ()


def extend(operator: Operator, computed: dict[Column, Expression]) -> Operator:
    if not computed:
        return operator
    by_name = {column.name: each for column, each in computed.items()}
    return Project((operator,), (*operator.columns, *computed), by_name)


def renamed(operator: Operator, originals: dict[Column, Column]) -> Operator:
    """Only the given columns, under new names. This lets an operator appear twice in one join."""
    computed = {new.name: Expression(old.name, frozenset([old.name])) for new, old in originals.items()}
    return Project((share(operator),), tuple(originals), computed)


def share(operator: Operator) -> Operator:
    """Keeps its stages from being copied with a filter inside, since two copies might break ties differently."""
    for each in bottom_up(operator):
        if isinstance(each, Recompute):
            each.shared = True
    return operator


def join(left: Operator, right: Operator) -> Operator:
    """A cross join of two inputs, of which neither may refer to the other except in what `split` takes off."""
    sides, hoisted = zip(split(left), split(right), strict=True)
    inputs = tuple(each for side in sides for each in (side.inputs if isinstance(side, Join) else [side]))
    conditions = tuple(each for side in sides if isinstance(side, Join) for each in side.conditions)
    return where(Join(inputs, left.columns + right.columns, conditions), hoisted[0] + hoisted[1])


def mark(left: Operator, right: Operator, conditions: Conditions, column: Column) -> Operator:
    """Adds whether each row has a match. Marks that look for the same keys share one pass over `left`."""
    marked = Marks((left, right), (*left.columns, column), (Probe(column.name, conditions),))
    if isinstance(left, Marks) and left.equated(0) and left.equated(0) == marked.equated(0):
        if not columns_of(conditions).intersection(probe.mark for probe in left.probes):
            return Marks((*left.inputs, right), marked.columns, left.probes + marked.probes)
    return marked


def aggregate(operator: Operator, keys: Columns, calls: Sequence[Call] = ()) -> Operator:
    result = Aggregate((operator,), (*keys, *(call.column for call in calls)), keys, tuple(calls))
    return replace(result, inputs=(rereadable(operator),)) if result.starts_over() else result


def origin(operator: Operator) -> tuple[Operator, bool]:
    """What lies beneath any filters and projections, and whether there was a filter."""
    filtered = False
    while type(operator) in (Filter, Project):
        filtered |= isinstance(operator, Filter)
        operator = operator.inputs[0]
    return operator, filtered


def rereadable(operator: Operator) -> Operator:
    """The same rows, at no more cost than that of scanning them, or a stage."""
    below, filtered = origin(operator)
    if isinstance(below, Staged) or not (below.inputs or filtered):
        return operator
    return Stored((operator,), operator.columns)
