"""What pipelines cost besides their refreshes: builds, writes, latency, and having many views."""

import statistics
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Bench, Figure, race, seconds, slowdown

EXPECTATIONS = """
    CONSTRAINT priced EXPECT (l_extendedprice > 1000)
    CONSTRAINT in_order EXPECT (l_commitdate <= l_receiptdate)
    CONSTRAINT described EXPECT (length(l_comment) > 12)
    CONSTRAINT small EXPECT (l_quantity < 50) ON VIOLATION DROP ROW
    CONSTRAINT keyed EXPECT (l_orderkey IS NOT NULL) ON VIOLATION FAIL UPDATE
"""
REVENUE = "SELECT l_returnflag, l_linestatus, sum(l_extendedprice) AS revenue, count(*) AS n FROM {} GROUP BY ALL"
VIEWS = 500


def run(bench: Bench) -> Iterator[Figure]:
    with bench.server(tables=["lineitem"]) as server, server.connect() as db:
        with bench.embedded(["lineitem"]) as plain:
            yield _build_with_expectations(db, plain)
        yield from _watched_writes(db)
        yield from _commit_to_visible(db, server)
    with bench.server() as server:
        yield from _many_views(server)


def _build_with_expectations(db, plain) -> Figure:
    db.execute(f"CREATE MATERIALIZED VIEW checked {EXPECTATIONS} AS SELECT * FROM lineitem")
    ours, bare = race(
        partial(db.execute, "REFRESH MATERIALIZED VIEW checked FULL"),
        partial(plain.execute, "CREATE OR REPLACE TABLE copied AS SELECT * FROM lineitem"),
        rounds=3,
    )
    db.execute("DROP MATERIALIZED VIEW checked")
    return slowdown("Full build of lineitem with five expectations", ours, bare, at_most=1.35)


def _watched_writes(db) -> Iterator[Figure]:
    tables = ("watched", "unwatched")
    for table in tables:
        db.execute(f"CREATE TABLE {table} AS FROM lineitem LIMIT 0")
    db.execute(f"CREATE MATERIALIZED VIEW watcher AS {REVENUE.format('watched')}")
    writes = {
        "Bulk load of a watched table": ("INSERT INTO {} FROM lineitem WHERE l_linenumber <= 2", 3, 1.5),
        "One-row insert into a watched table": ("INSERT INTO {} FROM lineitem LIMIT 1", 100, None),
        "One-order update of a watched table": ("UPDATE {} SET l_tax = l_tax + 1 WHERE l_orderkey = 7", 30, None),
    }
    for name, (statement, rounds, target) in writes.items():
        yield slowdown(
            name, *race(*(partial(db.execute, statement.format(each)) for each in tables), rounds=rounds), target
        )
    db.execute("DROP MATERIALIZED VIEW watcher; DROP TABLE watched; DROP TABLE unwatched")


def _commit_to_visible(db, server) -> Iterator[Figure]:
    db.execute(f"""
        CREATE MATERIALIZED VIEW first TRIGGER ON UPDATE AS {REVENUE.format("lineitem")};
        CREATE MATERIALIZED VIEW second TRIGGER ON UPDATE AS SELECT l_returnflag, sum(n) AS n FROM first GROUP BY ALL;
        CREATE MATERIALIZED VIEW third TRIGGER ON UPDATE AS SELECT sum(n) AS n FROM second;
        CREATE TABLE one_row AS FROM lineitem LIMIT 1; CREATE TABLE unwatched AS FROM one_row""")
    [commit] = race(partial(db.execute, "INSERT INTO unwatched FROM one_row"), rounds=50)
    allowed = 10 * commit + 0.050
    with server.connect() as reader:
        for view, depth in (("first", 1), ("third", 3)):
            p95 = statistics.quantiles([_until_visible(db, reader, view) for _ in range(60)], n=20)[-1]
            detail = f"a one-row commit takes {commit * 1000:.1f} ms"
            yield Figure(
                f"Commit to visible, p95, at depth {depth}",
                p95 * 1000,
                "ms",
                detail,
                at_most=round(allowed * depth * 1000),
            )


def _until_visible(db, reader, view: str) -> float:
    time.sleep(0.1)
    count = f"SELECT sum(n) FROM {view}"
    before = reader.execute(count).fetchall()
    db.execute("INSERT INTO lineitem FROM one_row")
    committed = time.perf_counter()
    while reader.execute(count).fetchall() == before:
        time.sleep(0.001)
    return time.perf_counter() - committed


def _many_views(server) -> Iterator[Figure]:
    with server.connect() as db:
        costs = [_create(db, number) for number in range(VIEWS + 2)]
        early, late = statistics.median(costs[2:7]), statistics.median(costs[-5:])
        yield slowdown(f"Creating view number {VIEWS}, against view number 5", late, early, at_most=2)
        ours, trips = race(
            lambda: db.execute("REFRESH ALL MATERIALIZED VIEWS").fetchall(),
            lambda: [db.execute("SELECT 1").fetchall() for _ in range(1000)],
        )
        yield slowdown(f"REFRESH ALL over {VIEWS} unchanged views, against 1,000 round trips", ours, trips, at_most=1)
    server.stop()
    yield Figure(f"Starting with {VIEWS} views", seconds(lambda: server.start().connect().close()), "s", at_most=3)
    with server.connect() as db:
        first = seconds(partial(db.execute, "REFRESH ALL MATERIALIZED VIEWS"))
        yield Figure("The first REFRESH ALL after that start", first, "s")


def _create(db, number: int) -> float:
    """Each view has a table of its own, so each also installs capture."""
    db.execute(f"CREATE TABLE t{number} AS SELECT n % 10 AS k, n FROM range(1000) r(n)")
    return seconds(
        partial(db.execute, f"CREATE MATERIALIZED VIEW v{number} AS SELECT k, sum(n) FROM t{number} GROUP BY k")
    )
