"""Refreshing the usual views over a log of events, against recomputing them."""

from collections.abc import Iterator

from benchmarks.contest import race_views
from benchmarks.harness import Bench, Figure

ROWS_PER_SCALE = 5_000_000
QUERIES = {
    "cleaned": "SELECT id, seen, visitor, lower(url) AS url, price FROM event WHERE kind <> 'refund'",
    "enriched": "SELECT id, country, shelf FROM event JOIN visitor USING (visitor) LEFT JOIN product USING (product)",
    "in_time_order": "SELECT id, seen, price FROM event WHERE kind = 'buy' ORDER BY seen",
    "daily_totals": "SELECT seen::DATE AS day, kind, sum(weight), max(weight) FROM event GROUP BY ALL",
    "daily_visitors": "SELECT seen::DATE AS day, count(DISTINCT visitor) FROM event GROUP BY ALL",
    "hourly_median": "SELECT date_trunc('hour', seen) AS hour, median(weight) FROM event GROUP BY ALL",
    "per_visitor": "SELECT visitor, sum(price), max(seen), arg_max(url, seen) FROM event GROUP BY ALL",
    "per_visit": "SELECT visit, min(seen), max(seen), mode(kind ORDER BY kind) FROM event GROUP BY ALL",
    "latest_row": "SELECT DISTINCT ON (visitor) visitor, seen, url FROM event ORDER BY visitor, seen DESC",
    "pauses": "SELECT id, seen - lag(seen) OVER (PARTITION BY visit ORDER BY seen) AS pause FROM event",
    "best_sellers": "SELECT product, sum(price) AS s FROM event GROUP BY ALL ORDER BY s DESC, product LIMIT 10",
    "rolled_up": (
        "SELECT country, shelf, sum(price) FROM event JOIN visitor USING (visitor) JOIN product USING (product)"
        " GROUP BY ROLLUP (country, shelf)"
    ),
    "never_bought": "FROM visitor v WHERE NOT EXISTS (FROM event e WHERE e.visitor = v.visitor AND e.price > 98)",
}


def _events(first: str, count: int, visitors: int) -> str:
    """One every three seconds. Weights are whole numbers, so that their sums can be compared exactly."""
    return f"""
        SELECT id, TIMESTAMP '2025-01-01' + to_seconds(3 * id) AS seen, 'visit ' || 1000000 + id // 20 AS visit,
            md5((hash(id, 1) % {visitors})::TEXT)::UUID AS visitor, (hash(id, 2) % 5000)::INT AS product,
            ['view', 'cart', 'buy', 'refund'][1 + (hash(id, 3) % 4)::INT] AS kind, '/p/' || hash(id, 4) % 100000 AS url,
            (hash(id, 5) % 10000)::DOUBLE AS weight, (hash(id, 6) % 10000 / 100)::DECIMAL(10, 2) AS price
        FROM (SELECT range + {first} AS id FROM range({count}))
    """


def run(bench: Bench) -> Iterator[Figure]:
    rows = int(ROWS_PER_SCALE * bench.scale)
    visitors, changed = rows // 50, rows // 1000
    append = f"INSERT INTO event {_events('(SELECT max(id) + 1 FROM event)', changed, visitors)}"
    changes = {
        "0.1% appended": append,
        "0.1% appended, and as many of the oldest deleted": (
            f"BEGIN; {append}; DELETE FROM event WHERE id < (SELECT min(id) + {changed} FROM event); COMMIT"
        ),
        "the newest 0.1% updated": (
            f"UPDATE event SET price = price + 1, weight = weight + 1"
            f" WHERE id > (SELECT max(id) - {changed} FROM event)"
        ),
    }
    setup = f"""
        CREATE TABLE event AS {_events("0", rows, visitors)};
        CREATE TABLE visitor AS SELECT md5(n::TEXT)::UUID AS visitor, n % 40 AS country FROM range({visitors}) r(n);
        CREATE TABLE product AS SELECT n::INT AS product, 'shelf ' || n % 30 AS shelf FROM range(5000) r(n)"""
    yield from race_views(bench, setup, QUERIES, changes)
