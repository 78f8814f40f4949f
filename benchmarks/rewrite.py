"""A dashboard's roll-up over a four-table join, with query rewrite and without."""

from collections.abc import Iterator
from itertools import count

from benchmarks.harness import Bench, Figure, race, slowdown, speedup

JOIN = """
    FROM lineitem JOIN orders ON l_orderkey = o_orderkey JOIN customer ON o_custkey = c_custkey
    JOIN nation ON c_nationkey = n_nationkey
"""
REVENUE = "sum(l_extendedprice * (1 - l_discount)) AS revenue, count(*) AS items"
VIEW = f"SELECT n_name, c_mktsegment, date_trunc('month', o_orderdate) AS month, {REVENUE} {JOIN} GROUP BY ALL"
ROLL_UP = f"SELECT n_name, {REVENUE} {JOIN} GROUP BY n_name ORDER BY n_name"
POINT = "SELECT n_name FROM nation WHERE n_nationkey = 7"
TABLES = ("lineitem", "orders", "customer", "nation")


def run(bench: Bench) -> Iterator[Figure]:
    with (
        bench.server(tables=TABLES) as rewriting,
        bench.server(tables=TABLES) as plain,
        rewriting.connect() as ours,
        plain.connect() as theirs,
    ):
        ours.execute(f"""CREATE MATERIALIZED VIEW monthly PROPERTIES ("enable_query_rewrite" = "true") AS {VIEW}""")
        if ours.execute(ROLL_UP).fetchall() != theirs.execute(ROLL_UP).fetchall():
            raise AssertionError("the rewritten query gave other rows")
        serials = count()
        repeated, new, without = race(
            lambda: ours.execute(ROLL_UP).fetchall(),
            lambda: ours.execute(f"{ROLL_UP} -- {next(serials)}").fetchall(),
            lambda: theirs.execute(ROLL_UP).fetchall(),
            rounds=9,
        )
        yield speedup("Roll-up over a four-table join, with query rewrite", repeated, without, at_least=30)
        yield speedup("The same, the first time that its text is seen", new, without)
        beside, alone = race(
            lambda: ours.execute(POINT).fetchall(), lambda: theirs.execute(POINT).fetchall(), rounds=500
        )
        yield slowdown("A point query that the view cannot answer", beside, alone)
