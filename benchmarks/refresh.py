"""Refreshing the 22 TPC-H queries, against recomputing them."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.contest import Contest, Timing, mean_speedup
from benchmarks.harness import TPCH_TABLES, Bench, Figure, speedup

QUERIES = {
    path.stem: path.read_text().strip().rstrip(";") for path in sorted(Path(__file__).parent.glob("tpch/queries/*.sql"))
}
GOALS = {1: 4, 10: 20}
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


# A 10% turnover comes last, since it leaves the views without their hidden state.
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


def run(bench: Bench) -> Iterator[Figure]:
    with bench.server(tables=TPCH_TABLES) as server, bench.embedded(TPCH_TABLES) as plain, server.connect() as db:
        contest = Contest(db, plain, QUERIES)
        yield _one_aggregate(contest)
        yield from _first_build(contest)
        for name, change in CHANGES.items():
            timings = contest.rounds(change)
            contest.check()
            is_headline = name == next(iter(CHANGES))
            if is_headline:
                yield from (timing.figure(query.upper()) for query, timing in timings.items())
            yield mean_speedup(name, timings, GOALS.get(int(bench.scale)) if is_headline else None)
            yield _worst(name, timings)
        yield from _rebuilding_state(contest)


def _one_aggregate(contest: Contest) -> Figure:
    """Q1 as the only view, with each side timed straight after its own change."""

    def after_change(side, action: Callable[[str], float]) -> float:
        side.execute(turnover(0.001))
        return action("q01")

    contest.create("q01")
    sides = (contest.db, contest.refresh), (contest.plain, contest.recompute)
    rounds = [[after_change(*side) for side in sides] for _ in range(9)]
    contest.db.execute("DROP MATERIALIZED VIEW q01")
    return speedup("Q1 as the only view, after a 0.1% change", *map(statistics.median, zip(*rounds, strict=True)), 5)


def _first_build(contest: Contest) -> Iterator[Figure]:
    db = contest.db
    for name, query in QUERIES.items():
        contest.recompute(name)
        db.execute(f"CREATE TABLE warm AS {query}; DROP TABLE warm")
    theirs, ours = sum(map(contest.recompute, QUERIES)), sum(map(contest.create, QUERIES))
    [(incremental,)] = db.execute("SELECT count(*) FROM pipeline_views() WHERE is_incremental")
    yield Figure("Queries that can be maintained incrementally", incremental, "of 22", at_least=22)
    yield Figure("First build of all 22", ours / theirs, "x the time", f"{ours:.2f} s against {theirs:.2f} s")
    values = "SELECT sum(estimated_size * column_count) FROM duckdb_tables() WHERE "
    [(hidden,)] = db.execute(values + "starts_with(table_name, 'stage_')")
    [(sources,)] = db.execute(values + "table_name = ANY(%s)", [list(TPCH_TABLES)])
    yield Figure("Hidden state of all 22, in stored values", 100 * float(hidden / sources), "% of the sources")


def _worst(change: str, timings: dict[str, Timing]) -> Figure:
    name, worst = max(timings.items(), key=lambda item: (item[1].ours - ALLOWANCE_SECONDS) / item[1].plain)
    detail = f"{name.upper()}, {worst.methods}: {worst.ours * 1000:.0f} ms against {worst.plain * 1000:.0f} ms"
    ratio = (worst.ours - ALLOWANCE_SECONDS) / worst.plain
    return Figure(f"{change}: worst query, less 10 ms", ratio, "x the time", detail, at_most=1.3)


def _rebuilding_state(contest: Contest) -> Iterator[Figure]:
    contest.change(turnover(0.001))
    ours = {name: contest.refresh(name) for name in QUERIES}
    rebuilt = [name for name in QUERIES if "hidden state" in contest.last_run(name)[1]]
    if ratios := {name: ours[name] / contest.recompute(name) for name in rebuilt}:
        worst = max(ratios, key=ratios.get)
        detail = f"{len(ratios)} queries; the worst is {worst.upper()}, at {ratios[worst]:.1f}"
        yield Figure(
            "A run that rebuilds hidden state: median", statistics.median(ratios.values()), "x the time", detail
        )
