"""Tracing never misses a row that changed, whatever the query. DuckDB alone is the judge."""

from collections import Counter
from random import Random

import duckdb
import pytest

from millpond_engine.analysis import analyze, tree
from millpond_engine.incremental import Delta
from millpond_engine.names import WEIGHT
from millpond_engine.partitions.syntax import without_ctes
from millpond_engine.partitions.tracing import Tracing, Untraceable
from tests.partitions import queries


def check(connection, random, query):
    """Whether the change could be traced."""
    analysis = analyze(connection, query)
    tracing = Tracing(without_ctes(tree.parse(connection, analysis.expanded)), analysis.tables, 0, 3)
    before = Counter(connection.execute(query).fetchall())
    deltas = {}
    for table in random.sample(list(analysis.tables), random.randint(1, len(analysis.tables))):
        connection.execute(f"CREATE OR REPLACE TABLE old_{table.name} AS FROM {table.sql}")
        connection.execute(queries.write(random, table.name))
        signed = f"(SELECT *, -1 AS {WEIGHT} FROM old_{table.name} UNION ALL SELECT *, 1 FROM {table.sql})"
        deltas[table] = Delta(signed, added=1, removed=1)
    after = Counter(connection.execute(query).fetchall())
    try:
        reached = {day for (day,) in connection.execute(tracing.reached(connection, deltas, (), False)).fetchall()}
    except Untraceable:
        return False
    assert {row[0] for row in (before - after) + (after - before)} <= reached, query
    return True


def trial(random, query):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute(queries.tables(random))
        return [check(connection, random, query) for _ in range(2)]


def test_each_shape():
    random = Random(0)
    untraced = [shape for shape in queries.SHAPES if not all(trial(random, shape.format("a", "b")))]
    assert len(untraced) <= 6, untraced


@pytest.mark.parametrize("seed", range(3))
def test_shapes_within_shapes(seed):
    random = Random(seed)
    traced = [each for _ in range(10) for each in trial(random, queries.query(random, 3))]
    assert any(traced)
