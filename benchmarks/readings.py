"""Refreshing views over the readings of 500 devices, where every change touches every group and partition."""

from collections.abc import Iterator

from benchmarks.contest import race_views
from benchmarks.harness import Bench, Figure

ROWS_PER_SCALE = 5_000_000
BY_DEVICE = "PARTITION BY device ORDER BY taken"
QUERIES = {
    "steps": f"SELECT id, heat - lag(heat) OVER ({BY_DEVICE}) AS step FROM reading",
    "valid_until": f"SELECT id, taken, lead(taken) OVER ({BY_DEVICE}) AS until FROM reading",
    "smoothed": f"SELECT id, avg(heat) OVER ({BY_DEVICE} RANGE INTERVAL 1 HOUR PRECEDING) AS heat FROM reading",
    "running_total": f"SELECT id, sum(load) OVER ({BY_DEVICE}) AS total FROM reading",
    "latest": "SELECT device, last(heat ORDER BY taken), first(load ORDER BY taken) FROM reading GROUP BY ALL",
    "spread": "SELECT site, round(stddev(heat), 4) FROM reading JOIN device USING (device) GROUP BY ALL",
    "alarms": "SELECT device, sum(heat) FROM reading JOIN alarm USING (device, serial) GROUP BY ALL",
    "p95": "SELECT device, quantile_cont(load, 0.95) FROM reading GROUP BY ALL",
}


def _readings(first: str, count: int) -> str:
    """Heat is in quarters of a degree, so that its sums can be compared exactly."""
    return f"""
        SELECT id, (id % 500)::INT AS device, (id // 500)::INT AS serial,
            TIMESTAMP '2025-01-01' + to_seconds(id) AS taken,
            hash(id, 1) % 400 / 4 AS heat, (hash(id, 2) % 100)::INT AS load
        FROM (SELECT range + {first} AS id FROM range({count}))
    """


def run(bench: Bench) -> Iterator[Figure]:
    rows = int(ROWS_PER_SCALE * bench.scale)
    changed, newest = rows // 1000, "(SELECT max(id) FROM reading)"
    append = f"INSERT INTO reading {_readings(f'{newest} + 1', changed)}"
    changes = {
        "0.1% appended": append,
        "the newest 0.1% updated": (
            f"UPDATE reading SET heat = heat + 1, load = load + 1 WHERE id > {newest} - {changed}"
        ),
        "0.1% appended, and as many of the oldest deleted": (
            f"BEGIN; {append}; DELETE FROM reading WHERE id < (SELECT min(id) + {changed} FROM reading); COMMIT"
        ),
    }
    setup = f"""
        CREATE TABLE reading AS {_readings("0", rows)};
        CREATE TABLE alarm AS SELECT device, serial FROM ({_readings("0", 2 * rows)}) WHERE load > 80;
        CREATE TABLE device AS SELECT n::INT AS device, 'site ' || n % 12 AS site FROM range(500) r(n)"""
    yield from race_views(bench, setup, QUERIES, changes)
