"""Takes a plan's operators apart, and applies them to the queries of tasks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from millpond_engine.planning.distributed.interface import Task
from millpond_engine.planning.incremental.operators.base import Operator, bottom_up
from millpond_engine.planning.incremental.operators.join import Join
from millpond_engine.planning.incremental.operators.linear import Generated
from millpond_engine.planning.incremental.operators.outer import OuterJoin
from millpond_engine.planning.incremental.operators.staged import Staged
from millpond_engine.planning.incremental.sql import Expression

AnyOperator = TypeVar("AnyOperator", bound=Operator)


def read_by(operator: Operator) -> Sequence[Operator]:
    """Return the inputs that the operator's query reads. An outer join has more, for finding its changes."""
    return operator.inputs[:2] if isinstance(operator, OuterJoin) else operator.inputs


def count_readers(root: Operator) -> Counter[Operator]:
    """Return how often each operator's rows are asked for, given that a staged one is computed only once."""
    readers = Counter([root])
    for operator in reversed(bottom_up(root)):
        for below in read_by(operator):
            readers[below] += min(readers[operator], 1) if isinstance(operator, Staged) else readers[operator]
    return readers


def over(operator: AnyOperator, queries: Sequence[str]) -> AnyOperator:
    """Return a copy of the operator that has no hidden table, and reads these queries in place of its inputs."""
    copy = replace(operator, inputs=tuple(Generated((), (), Expression(each, frozenset())) for each in queries))
    if isinstance(copy, Staged):
        copy.stage = None
    return copy


def applied(operator: Operator, tasks: Sequence[Task]) -> Task:
    """Return the task that applies the operator to one task for each of its inputs."""
    files = frozenset[tuple[str, int]]().union(*(task.files for task in tasks))
    return Task(over(operator, [task.sql for task in tasks]).rows(), files)


def rows_from(operator: Operator, written: str) -> str:
    """Return a query for the operator's rows, given one for what was written of it."""
    return operator.read(written) if isinstance(operator, Staged) and operator.stored else written


def regrouped(join: Join, inputs: Sequence[Operator]) -> tuple[Join, Join]:
    """Return the join of some of a join's inputs, and the join of that to the rest."""
    core = join.part(inputs)
    others = (each for each in join.inputs if each not in inputs)
    return core, Join((core, *others), join.columns, tuple(x for x in join.conditions if x not in core.conditions))
