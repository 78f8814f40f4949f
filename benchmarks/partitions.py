"""Refreshing one month of a partitioned view, against refreshing all 84."""

import statistics
from collections.abc import Iterator

from benchmarks.harness import Bench, Figure, seconds, speedup

QUERY = """
SELECT date_trunc('month', l_shipdate) AS month, l_shipmode,
       median(l_extendedprice) AS median_price, count(DISTINCT l_partkey) AS parts
FROM lineitem GROUP BY ALL
"""
IN_MONTH = "l_shipdate BETWEEN '1995-06-01' AND '1995-06-30' AND l_orderkey % 100 = {}"
CHANGES = {
    "late rows": f"INSERT INTO lineitem FROM lineitem WHERE {IN_MONTH}",
    "corrected prices": f"UPDATE lineitem SET l_extendedprice = l_extendedprice + 1 WHERE {IN_MONTH}",
}
ROUNDS = 7


def run(bench: Bench) -> Iterator[Figure]:
    with bench.server(tables=["lineitem"]) as server, server.connect() as db:
        db.execute(f"CREATE MATERIALIZED VIEW monthly PARTITION BY month AS {QUERY}")
        db.execute(f"CREATE MATERIALIZED VIEW whole REFRESH POLICY FULL AS {QUERY}")
        for name, change in CHANGES.items():
            timings = []
            for number in range(ROUNDS):
                db.execute(change.format(number))
                one_month = seconds(lambda: db.execute("REFRESH MATERIALIZED VIEW monthly"))
                timings.append((one_month, seconds(lambda: db.execute("REFRESH MATERIALIZED VIEW whole"))))
                assert sorted(db.execute("FROM monthly")) == sorted(db.execute("FROM whole"))
            ours, full = map(statistics.median, zip(*timings, strict=True))
            yield speedup(f"Monthly median and count(DISTINCT), {name} in one month", ours, full, at_least=10)
