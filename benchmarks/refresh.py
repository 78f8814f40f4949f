"""Refreshing the 22 TPC-H queries through the wire, under AUTO, against CREATE OR REPLACE TABLE in plain DuckDB.

Both sides get the same changes. Each kind of change is made several times, so that the views have a history; the
first rounds are not timed. Every view is compared with its recomputed twin at the end of each kind.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.harness import TPCH_TABLES, Bench, Figure, seconds, speedup

QUERIES = {
    path.stem: path.read_text().strip().rstrip(";") for path in sorted(Path(__file__).parent.glob("tpch/queries/*.sql"))
}
GOALS = {1: 4, 10: 10}
UNTIMED_ROUNDS, TIMED_ROUNDS = 2, 3
ALLOWANCE_SECONDS = 0.010


def turnover(share: float) -> str:
    """Delete the oldest orders with their line items, and insert as many new ones, which change the results."""
    return f"""
        BEGIN;
        CREATE TEMP TABLE old_orders AS FROM orders
            ORDER BY o_orderkey LIMIT (SELECT (count(*) * {share})::INT FROM orders);
        CREATE TEMP TABLE old_items AS FROM lineitem WHERE l_orderkey <= (SELECT max(o_orderkey) FROM old_orders);
        CREATE TEMP TABLE shift AS SELECT max(o_orderkey) - min(o_orderkey) + 1 AS step FROM orders;
        DELETE FROM lineitem WHERE l_orderkey <= (SELECT max(o_orderkey) FROM old_orders);
        DELETE FROM orders WHERE o_orderkey <= (SELECT max(o_orderkey) FROM old_orders);
        INSERT INTO orders SELECT * REPLACE (
            o_orderkey + (FROM shift) AS o_orderkey, o_orderdate + 17 AS o_orderdate,
            (SELECT max(c_custkey) FROM customer) + 1 - o_custkey AS o_custkey) FROM old_orders;
        INSERT INTO lineitem SELECT * REPLACE (
            l_orderkey + (FROM shift) AS l_orderkey, 51 - l_quantity AS l_quantity,
            l_extendedprice + 1 AS l_extendedprice, l_shipdate + 17 AS l_shipdate,
            l_commitdate + 17 AS l_commitdate, l_receiptdate + 17 AS l_receiptdate) FROM old_items;
        DROP TABLE old_orders; DROP TABLE old_items; DROP TABLE shift;
        COMMIT
    """


# `{round}` varies the rows. A 10% turnover comes last, since it leaves the views without their hidden state.
CHANGES = {
    "0.1% of orders": turnover(0.001),
    "scattered updates, 0.1% of line items": (
        "UPDATE lineitem SET l_quantity = 1 + l_quantity % 50, l_extendedprice = l_extendedprice + 1"
        " WHERE hash(l_orderkey, l_linenumber, {round}) % 1000 = 0"
    ),
    "0.1% of customers and suppliers": (
        "UPDATE customer SET c_nationkey = (c_nationkey + 1) % 25 WHERE hash(c_custkey, {round}) % 1000 = 0;"
        "UPDATE supplier SET s_nationkey = (s_nationkey + 1) % 25 WHERE hash(s_suppkey, {round}) % 1000 = 0"
    ),
    "1% of orders": turnover(0.01),
    "10% of orders": turnover(0.1),
}


@dataclass(frozen=True)
class Timing:
    ours: float
    plain: float
    methods: str


def run(bench: Bench) -> Iterator[Figure]:
    with bench.server(tables=TPCH_TABLES) as server, bench.embedded(TPCH_TABLES) as plain, server.connect() as db:
        yield _one_aggregate(db, plain)
        yield from _first_build(db, plain)
        for name, change in CHANGES.items():
            timings = _rounds(db, plain, change)
            _check_rows(db, plain)
            is_headline = name == next(iter(CHANGES))
            if is_headline:
                yield from (_per_query(query, timing) for query, timing in timings.items())
            yield from _summary(name, timings, GOALS.get(int(bench.scale)) if is_headline else None)
        yield from _rebuilding_state(db, plain)


def _recompute(plain, name: str) -> None:
    plain.execute(f"CREATE OR REPLACE TABLE {name} AS {QUERIES[name]}")


def _after_change(side, action) -> float:
    side.execute(turnover(0.001))
    return seconds(action)


def _one_aggregate(db, plain) -> Figure:
    """Q1 as the only view, with each side timed straight after its own change."""
    db.execute(f"CREATE MATERIALIZED VIEW q01 AS {QUERIES['q01']}")
    actions = {db: partial(db.execute, "REFRESH MATERIALIZED VIEW q01"), plain: partial(_recompute, plain, "q01")}
    rounds = [[_after_change(side, action) for side, action in actions.items()] for _ in range(9)]
    db.execute("DROP MATERIALIZED VIEW q01")
    return speedup("Q1 as the only view, after a 0.1% change", *map(statistics.median, zip(*rounds, strict=True)), 5)


def _first_build(db, plain) -> Iterator[Figure]:
    for name, query in QUERIES.items():
        _recompute(plain, name)
        db.execute(f"CREATE TABLE warm AS {query}; DROP TABLE warm")
    theirs = sum(seconds(partial(_recompute, plain, name)) for name in QUERIES)
    ours = sum(
        seconds(partial(db.execute, f"CREATE MATERIALIZED VIEW {name} AS {query}")) for name, query in QUERIES.items()
    )
    [(incremental,)] = db.execute("SELECT count(*) FROM pipeline_views() WHERE is_incremental")
    yield Figure("Queries that can be maintained incrementally", incremental, "of 22", at_least=22)
    yield Figure("First build of all 22", ours / theirs, "x the time", f"{ours:.2f} s against {theirs:.2f} s")
    values = "SELECT sum(estimated_size * column_count) FROM duckdb_tables() WHERE "
    [(hidden,)] = db.execute(values + "starts_with(table_name, 'stage_')")
    [(sources,)] = db.execute(values + "table_name = ANY(%s)", [list(TPCH_TABLES)])
    yield Figure("Hidden state of all 22, in stored values", 100 * float(hidden / sources), "% of the sources")


def _last_run(db, name: str) -> tuple[str, str]:
    query = "SELECT method, reason FROM pipeline_refreshes() WHERE view_name = %s ORDER BY run_id DESC LIMIT 1"
    return db.execute(query, [name]).fetchone()


def _rounds(db, plain, change: str) -> dict[str, Timing]:
    """Leaves out the queries whose sources did not change, and the runs that rebuild hidden state."""
    samples = defaultdict(list)
    for number in range(UNTIMED_ROUNDS + TIMED_ROUNDS):
        for side in (db, plain):
            side.execute(change.format(round=number))
        ours = {name: seconds(partial(db.execute, f"REFRESH MATERIALIZED VIEW {name}")) for name in QUERIES}
        for name in QUERIES if number >= UNTIMED_ROUNDS else ():
            method, reason = _last_run(db, name)
            theirs = seconds(partial(_recompute, plain, name))
            if method != "none" and "hidden state" not in reason:
                samples[name].append((ours[name], theirs, method))
    return {
        name: Timing(
            *(statistics.median(run[side] for run in runs) for side in (0, 1)), "/".join({run[2]: 0 for run in runs})
        )
        for name, runs in samples.items()
    }


def _check_rows(db, plain) -> None:
    def rows(side, name):
        found = side.execute(f"FROM {name}").fetchall()
        return Counter(
            tuple(f"{value:.9g}" if isinstance(value, float) else str(value) for value in row) for row in found
        )

    for name in QUERIES:
        assert rows(db, name) == rows(plain, name), f"{name} differs from its recomputation"


def _per_query(name: str, timing: Timing) -> Figure:
    return speedup(f"{name.upper()} ({timing.methods})", timing.ours, timing.plain)


def _summary(change: str, timings: dict[str, Timing], goal: float | None) -> Iterator[Figure]:
    mean = math.exp(statistics.fmean(math.log(each.plain / each.ours) for each in timings.values()))
    methods = Counter(each.methods for each in timings.values())
    detail = ", ".join(f"{count} {method}" for method, count in methods.items())
    yield Figure(f"{change}: geometric mean of {len(timings)} queries", mean, "x faster", detail, at_least=goal)
    name, worst = max(timings.items(), key=lambda item: (item[1].ours - ALLOWANCE_SECONDS) / item[1].plain)
    detail = f"{name.upper()}, {worst.methods}: {worst.ours * 1000:.0f} ms against {worst.plain * 1000:.0f} ms"
    ratio = (worst.ours - ALLOWANCE_SECONDS) / worst.plain
    yield Figure(f"{change}: worst query, less 10 ms", ratio, "x the time", detail, at_most=1.3)


def _rebuilding_state(db, plain) -> Iterator[Figure]:
    for side in (db, plain):
        side.execute(turnover(0.001))
    ours = {name: seconds(partial(db.execute, f"REFRESH MATERIALIZED VIEW {name}")) for name in QUERIES}
    rebuilt = [name for name in QUERIES if "hidden state" in _last_run(db, name)[1]]
    if ratios := {name: ours[name] / seconds(partial(_recompute, plain, name)) for name in rebuilt}:
        worst = max(ratios, key=ratios.get)
        detail = f"{len(ratios)} queries; the worst is {worst.upper()}, at {ratios[worst]:.1f}"
        yield Figure(
            "A run that rebuilds hidden state: median", statistics.median(ratios.values()), "x the time", detail
        )
