"""Moving rows over the wire, against PostgreSQL: fetching, COPY in both directions, and the memory that it takes."""

import statistics
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil
import psycopg
from psycopg.pq import ExecStatus

from benchmarks.harness import Bench, Figure, race, seconds, slowdown, speedup
from tests.support.endpoint import Endpoint

FORMATS = ("text", "csv", "binary")
LINEITEM = """
    l_orderkey BIGINT, l_partkey BIGINT, l_suppkey BIGINT, l_linenumber INTEGER, l_quantity DECIMAL(15,2),
    l_extendedprice DECIMAL(15,2), l_discount DECIMAL(15,2), l_tax DECIMAL(15,2), l_returnflag TEXT, l_linestatus TEXT,
    l_shipdate DATE, l_commitdate DATE, l_receiptdate DATE, l_shipinstruct TEXT, l_shipmode TEXT, l_comment TEXT
"""
_INSTANT = "TIMESTAMP '2020-01-01' + to_microseconds((hash(n, {}) % 100000000000000)::BIGINT)"
# For each shape of result: its share of the rows, and the type of each column with SQL for its value in row n.
SHAPES = {
    "narrow": (1, [("INTEGER", "n")]),
    "wide": (0.1, [("INTEGER", f"hash(n, {column}) % 1000000") for column in range(100)]),
    "string-heavy": (0.5, [("TEXT", f"repeat(md5((n + {size})::TEXT), 1 + n % {size})") for size in (1, 3, 9)]),
    "timestamp": (1, [("TIMESTAMP", _INSTANT.format(1)), ("TIMESTAMPTZ", _INSTANT.format(2))]),
    "float": (1, [("FLOAT8", f"hash(n, {power}) / 1e{power}") for power in (7, 13, 16, 19)]),
    "array": (0.5, [("INTEGER[]", "range(n, n + n % 10)"), ("TEXT[]", "['a b', n::TEXT, NULL]")]),
    "NULL-heavy": (1, [(kind, "CASE WHEN hash(n) % 20 = 0 THEN n END") for kind in ("INTEGER", "TEXT", "FLOAT8") * 3]),
}


def run(bench: Bench) -> Iterator[Figure]:
    rows = int(1_000_000 * bench.scale)
    with bench.server(tables=["lineitem"]) as server, bench.postgres.fresh_database() as theirs:
        ours, folder = server.endpoint, bench.folder()
        yield _memory(ours, server.process.pid)
        _mirror(ours, theirs, folder, "sample", LINEITEM, f"FROM lineitem LIMIT {rows}")
        yield from _fetches(ours, theirs, "sample", "lineitem", partial(speedup, at_least=1.3))
        inserting = _insert_seconds(bench, rows)
        for kind in FORMATS:
            yield from _copies(ours, theirs, folder / kind, kind, inserting)
        for name, (share, columns) in SHAPES.items():
            definition = ", ".join(f"c{index} {kind}" for index, (kind, _) in enumerate(columns))
            query = f"SELECT {', '.join(value for _, value in columns)} FROM range({int(rows * share)}) t(n)"
            _mirror(ours, theirs, folder, "shape", definition, query)
            yield from _fetches(ours, theirs, "shape", f"{name} rows", partial(slowdown, at_most=1.3))


def _mirror(ours: Endpoint, theirs: Endpoint, folder: Path, table: str, columns: str, query: str) -> None:
    """The same rows in both servers."""
    create = f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns});"
    ours.psql(f"{create} INSERT INTO {table} {query}; CHECKPOINT;\n\\copy {table} TO '{folder / table}'")
    theirs.psql(f"{create}\n\\copy {table} FROM '{folder / table}'\nVACUUM FREEZE {table}; CHECKPOINT;")


def _fetches(ours: Endpoint, theirs: Endpoint, table: str, title: str, compare) -> Iterator[Figure]:
    with ours.connect() as first, theirs.connect() as second:
        for connection in first, second:
            connection.execute("SET TimeZone = 'Europe/Oslo'")
        for format_, name in enumerate(("text", "binary")):
            timings = race(*(partial(_fetch, connection, table, format_) for connection in (first, second)))
            yield compare(f"Fetch {title} with libpq, {name}", *timings)


def _fetch(connection: psycopg.Connection, table: str, format_: int) -> None:
    result = connection.pgconn.exec_params(f"SELECT * FROM {table}".encode(), [], result_format=format_)
    assert result.status == ExecStatus.TUPLES_OK, result.error_message


def _copies(ours: Endpoint, theirs: Endpoint, file: Path, kind: str, inserting: float) -> Iterator[Figure]:
    unload = f"\\copy sample TO '{file}' (FORMAT {kind})"
    timings = race(partial(ours.psql, unload), partial(theirs.psql, unload), rounds=3)
    yield speedup(f"COPY lineitem TO STDOUT, {kind}", *timings, at_least=1.3)
    loads = [[_load(endpoint, file, kind) for endpoint in (ours, theirs)] for _ in range(3)]
    medians = [statistics.median(column) for column in zip(*loads, strict=True)]
    yield speedup(f"COPY lineitem FROM STDIN, {kind}", *medians, at_least=1.5)
    yield speedup("Its bound: DuckDB's INSERT alone, from Arrow", inserting, medians[1])


def _insert_seconds(bench: Bench, rows: int) -> float:
    """DuckDB's best time to insert and commit the rows, with nothing to receive or decode and every core to itself."""
    with bench.embedded(["lineitem"]) as connection:
        ready = connection.sql(f"FROM lineitem LIMIT {rows}").to_arrow_table().combine_chunks()
        connection.register("ready", ready)
        timings = []
        for _ in range(3):
            connection.execute(f"CREATE OR REPLACE TABLE loaded ({LINEITEM}); CHECKPOINT")
            timings.append(seconds(lambda: connection.execute("INSERT INTO loaded FROM ready").fetchall()))
    return min(timings)


def _load(endpoint: Endpoint, file: Path, kind: str) -> float:
    endpoint.psql(f"CREATE TABLE loaded ({LINEITEM})")
    elapsed = seconds(lambda: endpoint.psql(f"\\copy loaded FROM '{file}' (FORMAT {kind})"))
    endpoint.psql("DROP TABLE loaded; CHECKPOINT")
    return elapsed


def _memory(ours: Endpoint, pid: int) -> Figure:
    """The table is scanned first, so that DuckDB's cache of it does not count."""
    ours.psql("SELECT max(hash(COLUMNS(*))) FROM lineitem")
    process, finished = psutil.Process(pid), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.01):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with ours.connect() as connection:
            count = _discard_rows(connection, "SELECT * FROM lineitem")
    finally:
        finished.set()
        watcher.join()
    added = (max(samples) - samples[0]) / 1e6
    return Figure("Memory added by sending all of lineitem", added, "MB", f"{count:,} rows", at_most=200)


def _discard_rows(connection: psycopg.Connection, query: str) -> int:
    connection.pgconn.send_query(query.encode())
    connection.pgconn.set_chunked_rows_mode(10_000)
    return sum(result.ntuples for result in iter(connection.pgconn.get_result, None))
