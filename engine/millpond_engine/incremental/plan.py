"""Compiling a query into a plan, and running the plan."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import duckdb
from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import fold
from millpond_engine.analysis import tree
from millpond_engine.errors import translate
from millpond_engine.incremental import algebra
from millpond_engine.incremental.binding import syntax
from millpond_engine.incremental.binding.context import Context, Relation
from millpond_engine.incremental.binding.queries import bind_query
from millpond_engine.incremental.interface import Applied, Delta, Target, Unsupported
from millpond_engine.incremental.operators.base import Operator, bottom_up
from millpond_engine.incremental.operators.linear import Scan
from millpond_engine.incremental.operators.staged import Staged, Stored
from millpond_engine.incremental.run import Run
from millpond_engine.incremental.sink import Sink
from millpond_engine.incremental.sql import alike, names, select
from millpond_engine.names import Name

# A query that reads each of a chain of CTEs twice doubles in size with each.
_MOST_OPERATORS = 5000


@dataclass(frozen=True)
class Plan:
    """`fingerprint` changes whenever the stages of another plan could not be reused. `steps` are for EXPLAIN."""

    logged_columns: dict[Name, tuple[str, ...]]
    stages: tuple[Name, ...]
    fingerprint: str
    steps: tuple[str, ...]
    operators: tuple[Operator, ...]
    sink: Sink


def compile_plan(connection: DuckDBPyConnection, query: str, target: Target) -> Plan:
    """`query` has no plain views or macros, and gives each table's full name. Nothing is created."""
    try:
        _check_target(connection, target)
        sink = _sink(_bind(connection, query), target)
    except (duckdb.ProgrammingError, duckdb.NotSupportedError, duckdb.DataError) as error:
        raise Unsupported(f"a query that cannot be taken apart ({translate(error).message.splitlines()[0]})") from error
    except (tree.TooDeep, RecursionError) as error:
        raise Unsupported("a query that is nested too deeply") from error
    operators = bottom_up(sink.root)
    staged = [each for each in operators if isinstance(each, Staged) and each.tables and not each.outer]
    _check_worth(sink.root)
    for number, each in enumerate(staged):
        each.stage = target.stage_prefix.sibling(f"{target.stage_prefix.name}_{number}")
    texts = [*(each.table + each.contents() for each in staged), sink.query()]
    return Plan(
        logged_columns=_logged_columns(operators),
        stages=tuple(each.stage for each in staged if each.stage),
        fingerprint=hashlib.sha256("\n".join(texts).encode()).hexdigest(),
        steps=_steps(operators, sink),
        operators=tuple(operators),
        sink=sink,
    )


def build_stages(connection: DuckDBPyConnection, plan: Plan) -> str:
    """Fills every stage afresh, and returns a query over them for the view's rows before expectations."""
    for each in plan.operators:
        if isinstance(each, Staged) and each.stage:
            connection.execute(f"CREATE OR REPLACE TABLE {each.table} AS {each.contents()}").fetchall()
    return plan.sink.query()


def apply_changes(
    connection: DuckDBPyConnection, plan: Plan, deltas: Mapping[Name, Delta], *, cautious: bool
) -> Applied:
    """Updates the stages and the view's table in the open transaction, which must be rolled back if a statement fails.

    With `cautious`, it raises Unsupported, before any change, rather than risk an error that the query would not meet.
    """
    if cautious:
        _check_caution(plan.operators, deltas)
    run = Run(connection, deltas, cautious=cautious)
    for each in plan.operators:
        if each.stored:
            run.changes(each)
    applied = plan.sink.apply(run)
    run.drop_tables()
    return applied


def _bind(connection: DuckDBPyConnection, query: str) -> Relation:
    root = tree.parse(connection, query)
    if root is None:
        raise Unsupported("a statement other than SELECT")
    syntax.without_positions(root)
    context = Context(connection, bind_query, root)
    relation = bind_query(context, root, None, {})
    if relation.operator.outer:
        raise Unsupported("a reference to a column that its query does not group by or select")
    sizes: dict[Operator, int] = {}
    for each in bottom_up(relation.operator):
        sizes[each] = 1 + sum(map(sizes.__getitem__, each.inputs))
    if sizes[relation.operator] > _MOST_OPERATORS:
        raise Unsupported("a query that is too large")
    # DuckDB has the last word on what the query returns.
    expected = context.describe(query)
    actual = context.describe(select(names(relation.outputs), relation.operator.rows()))
    if len(expected) != len(actual) or not all(map(alike, expected, actual)):
        raise Unsupported("an expression whose type depends on its place in the query")
    return relation


def _sink(relation: Relation, target: Target) -> Sink:
    root = relation.operator
    if relation.order and not isinstance(algebra.origin(root)[0], Staged):
        root = Stored((root,), root.columns)
    needed: dict[Operator, set[str]] = defaultdict(set)
    needed[root].update(names(relation.outputs), relation.order.columns if relation.order else ())
    operators = bottom_up(root)
    outer = {each: each.outer for each in operators}
    for operator in reversed(operators):
        operator.prune(needed[operator])
        wanted = operator.uses().union(operator.names, *(outer[each] for each in operator.inputs))
        for each in operator.inputs:
            needed[each] |= wanted
    return Sink(root, relation.outputs, relation.order, target)


def _check_target(connection: DuckDBPyConnection, target: Target) -> None:
    if tree.scalar(connection, "current_setting('default_collation')"):
        raise Unsupported("the setting default_collation")
    if any(fold(column.name) == "rowid" for column in target.columns):
        raise Unsupported("a column named rowid")
    for expectation in target.expectations:
        parsed = tree.parse(connection, f"SELECT ({expectation.expression})")
        if parsed is None or tree.contains(parsed, "SUBQUERY"):
            raise Unsupported("an expectation with a subquery")


def _check_worth(root: Operator) -> None:
    """Refuses a plan in which every change to any table makes some operator read that whole table again."""
    reasons = ["a query that reads no table"]

    def gains(operator: Operator) -> bool:
        reason = operator.starts_over() if isinstance(operator, Staged) and not operator.outer else None
        if reason and not any(isinstance(each, Staged) for each in bottom_up(operator)[:-1]):
            reasons.append(reason)
            return False
        return isinstance(operator, Scan) or any(map(gains, operator.inputs))

    if not gains(root):
        raise Unsupported(reasons[-1])


def _check_caution(operators: Sequence[Operator], deltas: Mapping[Name, Delta]) -> None:
    for operator in operators:
        sides = operator.inputs[0].inputs if operator.stored else operator.inputs
        changed = sum(not each.tables.isdisjoint(deltas) for each in sides)
        if changed > 1 and not all(each.harmless for each in operator.crossing()):
            raise Unsupported("a join condition that could fail, in a transaction that has changed both sides")


def _logged_columns(operators: Sequence[Operator]) -> dict[Name, tuple[str, ...]]:
    logged: dict[Name, tuple[str, ...]] = {}
    for scan in operators:
        if isinstance(scan, Scan):
            both = (*logged.get(scan.table, ()), *(scan.originals[name] for name in scan.names))
            logged[scan.table] = tuple(dict.fromkeys(both))
    return logged


def _steps(operators: Sequence[Operator], sink: Sink) -> tuple[str, ...]:
    tables = ", ".join(sorted(table.name for table in sink.root.tables))
    middle = (each.describe() for each in operators if each.tables and not each.outer)
    last = "Rewrite the view in order" if sink.order else "Add and remove the changed rows in the view"
    return (f"Read the changes to {tables}", *filter(None, middle), last)
