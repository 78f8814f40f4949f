"""Plans cut into stages, whose tasks run in this process. MILLPOND_SEEDS=100:600 runs a range of seeds."""

import os
from collections import Counter
from contextlib import suppress
from random import Random

import duckdb
import pytest

from millpond_engine.duck.resolution import describe
from millpond_engine.model.names import Name
from millpond_engine.planning.distributed import BUCKET, Cutter, Input, Limits
from millpond_engine.planning.incremental import Unsupported, ViewTable, compile_query
from millpond_engine.remote.cluster.tasks import Output, write_parquet
from tests.planning.generator import NOCASE, TABLES, VALUES, Generator

SEEDS = range(*map(int, os.environ.get("MILLPOND_SEEDS", "0:2").split(":")))
ORDERS = "SELECT i AS id, DATE '2026-01-01' + (i // 50)::INT AS day FROM range({0} * 100, {0} * 100 + 100) r(i)"
LINES = "SELECT i // 3 + {1} AS id, i % 7 AS kg FROM range({0} * 300, {0} * 300 + 300) r(i)"


class Workers:
    """Tables that are each some Parquet files. Queries name them in full."""

    def __init__(self, folder):
        self.folder, self.inputs, self.steps = folder, {}, []
        self.connection = duckdb.connect(config={"threads": 1})

    def add(self, name, queries, columns="*"):
        paths = [str(self.folder / f"{name}{number}.parquet") for number in range(len(queries))]
        for path, query in zip(paths, queries, strict=True):
            self.connection.execute(f"COPY ({query}) TO '{path}'")

        def sql(positions):
            chosen = [paths[each] for each in positions]
            return f"SELECT {columns} FROM read_parquet({chosen or paths}) WHERE {bool(chosen)}"

        self.connection.execute(f"CREATE TABLE {name} AS {sql(range(len(paths)))}")
        self.inputs[Name("memory", "main", name)] = Input(name, [(path, 1000) for path in paths], sql, 1)

    def run(self, stage):
        self.steps.append(stage.description)
        output = Output(str(self.folder), f"PARTITION_BY ({BUCKET})" if stage.buckets else "")
        return [
            x for t in stage.tasks for x in write_parquet(self.connection, t.sql, output.new_path(), output.options)
        ]

    def check(self, query, slots=2, broadcast_size=10**6, require_not_cancelled=lambda: None):
        """Returns the descriptions of the stages."""
        name, self.steps = Name("memory", "main", "v"), []
        writer = compile_query(self.connection, query, ViewTable(name, describe(self.connection, query), (), name))
        limits = Limits(slots, 10**5, broadcast_size)
        rows = Cutter(self.connection, writer.root, self.inputs, limits, self.run, require_not_cancelled).result()
        ours, theirs = (self.connection.execute(x).fetchall() for x in (writer.over(rows).query(), query))
        assert Counter(map(repr, ours)) == Counter(map(repr, theirs)), query
        return self.steps


@pytest.fixture
def workers(tmp_path):
    return Workers(tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_queries_over_files_in_key_order(workers, seed):
    random, by_range = Random(seed), 0
    for name, columns in TABLES.items():

        def row(k, columns=columns):
            values = {column: random.choice(VALUES[type_]) for column, type_ in columns.items()}
            values |= {"id": random.getrandbits(24), "k": random.choice([k] * 9 + ["NULL"] * (k < 2 or seed % 2))}
            return f"SELECT {', '.join(f'({values[c]})::{t.split()[0]} AS {c}' for c, t in columns.items())}"

        files = [" UNION ALL ".join([row(k), row(k), row(k)]) for k in random.sample(range(4), 4)]
        workers.add(
            name, files, ", ".join(f"{c} COLLATE NOCASE AS {c}" if t == NOCASE else c for c, t in columns.items())
        )
    sources = {f"memory.main.{name}": columns for name, columns in TABLES.items()}
    for _ in range(15):
        query = Generator(random, sources).query(random.choice([0, 1, 1, 2])).sql
        try:
            [(count,)] = workers.connection.execute(f"SELECT count(*) FROM ({query})").fetchall()
        except duckdb.BinderException:
            continue
        with suppress(Unsupported):
            limits = random.choice([2, 4]), random.choice([0, 10**6, 10**6])
            by_range += count < 2000 and "by key range" in str(workers.check(query, *limits))
    assert by_range or len(SEEDS) > 2


@pytest.mark.parametrize("shift", [0, 20])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT day, kg FROM {orders} JOIN {lines} USING (id)",
        "SELECT id, median(kg) FROM {lines} GROUP BY id",
        "SELECT day, count(DISTINCT id) FROM {orders} GROUP BY day",
        "SELECT id, rank() OVER (PARTITION BY id ORDER BY kg) FROM {lines}",
        "SELECT o.id, kg FROM {orders} o LEFT JOIN {lines} l ON o.id = l.id AND kg > 5",
        "FROM {orders} WHERE id IN (SELECT id FROM {lines} WHERE kg < 2)",
        "FROM {orders} o WHERE NOT EXISTS (FROM {lines} l WHERE l.id = o.id AND kg < 2)",
    ],
)
def test_files_in_the_order_of_a_key_need_no_exchange(workers, query, shift):
    """A NULL key may be in any file, and the two tables' files need not end at the same keys."""
    nulls = " UNION ALL SELECT NULL, NULL"
    workers.add("orders", [ORDERS.format(n) + nulls * (n == 9) for n in range(12)])
    workers.add("lines", [LINES.format(n, shift) + nulls * (n in (1, 7)) for n in reversed(range(12))])
    [stage] = workers.check(query.format(orders="memory.main.orders", lines="memory.main.lines"), broadcast_size=0)
    assert "by key range" in stage


@pytest.mark.parametrize("first", ["DATE '2026-01-01' + 99", "DATE '-infinity'", "DATE '0100-01-01 (BC)'"])
def test_files_in_no_known_order_are_exchanged(workers, first):
    days = [f"SELECT unnest([DATE '2026-01-01' + {n}, {first}]) AS day" for n in range(4)]
    workers.add("visits", days)
    assert "by key range" not in str(workers.check("SELECT day, count(*) FROM memory.main.visits GROUP BY day"))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, count(*) FROM memory.main.lines GROUP BY id",
        "SELECT o.id, kg FROM memory.main.orders o LEFT JOIN memory.main.lines l ON o.id = l.id",
        "WITH j AS (FROM memory.main.orders JOIN memory.main.lines USING (id)) "
        "SELECT b.id, median(a.kg) FROM j a JOIN j b ON a.day = b.day AND a.id % 50 = 0 GROUP BY b.id",
    ],
)
@pytest.mark.parametrize("odd", ["LIMIT 0", "WHERE id IS NULL"])
def test_files_without_keys_and_keys_of_other_widths(workers, query, odd):
    """One file is empty, or has only a NULL key and so no bounds. The lines' keys go past the orders' type."""
    workers.add("orders", [f"SELECT id::USMALLINT AS id, day FROM ({ORDERS.format(n)})" for n in range(4)])
    lines = [LINES.format(n, shift) for n, shift in enumerate([-50, 0, 0, 0, 2**40])]
    workers.add("lines", [*lines[:2], f"FROM ({lines[0]} UNION ALL SELECT NULL, 1) {odd}", *lines[2:]])
    workers.check(query)


def test_a_cancel_stops_the_reading_of_statistics(workers):
    workers.add("orders", [ORDERS.format(n) for n in range(4)])

    def cancelled():
        raise InterruptedError

    with pytest.raises(InterruptedError):
        workers.check("SELECT id, count(*) FROM memory.main.orders GROUP BY id", require_not_cancelled=cancelled)
    assert not workers.steps
