"""What a statement pays for going through the server: small statements, batches, many clients, connecting and TPC-H."""

import itertools
import selectors
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import psycopg

from benchmarks.harness import TPCH_TABLES, Bench, Figure, race, seconds, slowdown
from tests.support.endpoint import Endpoint
from tests.support.programs import require_program

HERE = Path(__file__).parent
JDBC_DRIVER = "/usr/share/java/postgresql.jar"

POINT = "SELECT o_orderkey, o_totalprice, o_orderdate FROM orders WHERE o_orderkey = {}"
POINTS = 50
TPCH_ROUNDS = 12
LONG_VALUES_ROWS = 33_000
CLIENTS, CLIENT_SECONDS = 32, 3
BATCH_ROWS = 20_000
BATCH_TABLES = """
    CREATE TABLE batch (id int, name text, amount float8);
    CREATE TABLE keyed (id int PRIMARY KEY, name text, amount float8)
"""
_FILL = f"TRUNCATE keyed; INSERT INTO keyed SELECT n, 'old', 0 FROM generate_series(0, {BATCH_ROWS - 1}, {{}}) t(n)"
_UPSERT = "INSERT INTO keyed (name, amount, id) VALUES (?, ?, ?) ON CONFLICT (id) DO"
# Each has its statement, what comes before each round, and its target. Half of the upserts meet a row.
BATCHES = {
    "inserts": ("INSERT INTO batch (name, amount, id) VALUES (?, ?, ?)", "TRUNCATE batch", 3),
    "inserts that may do nothing": (f"{_UPSERT} NOTHING", _FILL.format(2), None),
    "upserts": (f"{_UPSERT} UPDATE SET name = excluded.name, amount = excluded.amount", _FILL.format(2), None),
    "updates": ("UPDATE keyed SET name = ?, amount = ? WHERE id = ?", _FILL.format(1), None),
    "deletes": ("DELETE FROM keyed WHERE id = ?", _FILL.format(1), None),
}


def run(bench: Bench) -> Iterator[Figure]:
    with bench.server(tables=TPCH_TABLES) as server, bench.embedded(TPCH_TABLES) as duck, server.connect() as ours:
        yield from _points(ours, duck)
        yield from _writes(ours, duck)
        yield _many_clients(server.endpoint)
        yield _tpch(ours, duck)
        times = race(*(partial(_connect, each.endpoint) for each in (server, bench.postgres)), rounds=50)
        yield slowdown("Connecting, against PostgreSQL", *times, at_most=3)
        yield from _batches(server.endpoint, bench.postgres.endpoint)


def _points(ours: psycopg.Connection[Any], duck: Any) -> Iterator[Figure]:
    """No key comes twice, so nothing is gained by remembering a statement's text."""

    def repeated(query: Callable[[int], Any]) -> Callable[[], object]:
        keys = iter(range(1, 10**9, 32))
        return lambda: [query(next(keys)).fetchall() for _ in range(POINTS)]

    forms = {
        "simple": (lambda key: ours.execute(POINT.format(key)), lambda key: duck.execute(POINT.format(key))),
        "prepared": (
            lambda key: ours.execute(POINT.format("%s"), [key], prepare=True),
            lambda key: duck.execute(POINT.format("$1"), [key]),
        ),
    }
    for form, queries in forms.items():
        times = [each / POINTS for each in race(*map(repeated, queries), rounds=40)]
        yield slowdown(f"Point query, {form}, against embedded DuckDB", *times, at_most=2)


def _writes(ours: psycopg.Connection[Any], duck: Any) -> Iterator[Figure]:
    numbers = itertools.count(1)

    def insert(rows: int) -> str:
        values = (f"({next(numbers)}, 'name {n}', {n / 7:.3f})" for n in range(rows))
        return f"INSERT INTO written VALUES {', '.join(values)}"

    def send(connection: Any, statements: Callable[[], list[str]]) -> None:
        for sql in statements():
            connection.execute(sql)

    for connection in (ours, duck):
        connection.execute("CREATE TABLE written (id int, name text, amount float8)")
        connection.execute("INSERT INTO written VALUES (0, 'updated', 0)")
    works: list[tuple[str, Callable[[], list[str]], int]] = [
        ("One-row INSERT", lambda: [insert(1)], 500),
        ("One-row UPDATE", lambda: [f"UPDATE written SET amount = {next(numbers)} WHERE id = 0"], 500),
        ("BEGIN and COMMIT", lambda: ["BEGIN", "COMMIT"], 500),
        ("A megabyte of VALUES", lambda: [insert(LONG_VALUES_ROWS)], 3),
    ]
    for name, statements, rounds in works:
        times = race(partial(send, ours, statements), partial(send, duck, statements), rounds=rounds)
        yield slowdown(f"{name}, against embedded DuckDB", *times)


def _ask_for_a_while(url: str, clients: int) -> float:
    """Queries a second. One process drives all the connections, so the clients cost the same however many there are."""
    selector, done = selectors.DefaultSelector(), 0
    connections = [psycopg.connect(url) for _ in range(clients)]
    for connection in connections:
        selector.register(connection.fileno(), selectors.EVENT_READ, connection.pgconn)
        connection.pgconn.send_query(POINT.format(1).encode())
    deadline = time.monotonic() + CLIENT_SECONDS
    while time.monotonic() < deadline:
        for key, _ in selector.select():
            key.data.consume_input()
            if not key.data.is_busy():
                for result in iter(key.data.get_result, None):
                    assert result.status == psycopg.pq.ExecStatus.TUPLES_OK
                done += 1
                key.data.send_query(POINT.format(done).encode())
    for connection in connections:
        connection.close()
    return done / CLIENT_SECONDS


def _many_clients(endpoint: Endpoint) -> Figure:
    rounds = [[_ask_for_a_while(endpoint.url(), clients) for clients in (CLIENTS, 1)] for _ in range(3)]
    many, one = map(median, zip(*rounds, strict=True))
    detail = f"{many:.0f} against {one:.0f} queries a second"
    return Figure(f"Point queries from {CLIENTS} clients, against one", many / one, "x the rate", detail, at_least=1)


def _tpch(ours: psycopg.Connection[Any], duck: Any) -> Figure:
    def fetch(connection: Any, sql: str) -> object:
        return connection.execute(sql).fetchall()

    def fastest(sql: str) -> list[float]:
        """The gap is a few percent, and other work on the machine moves a median by more than that."""
        rounds = [[seconds(partial(fetch, each, sql)) for each in (ours, duck)] for _ in range(TPCH_ROUNDS)]
        return list(map(min, zip(*rounds, strict=True)))

    queries = [path.read_text() for path in sorted((HERE / "tpch" / "queries").glob("*.sql"))]
    name = f"The {len(queries)} TPC-H queries, against embedded DuckDB"
    return slowdown(name, *map(sum, zip(*map(fastest, queries), strict=True)), at_most=1.05)


def _connect(endpoint: Endpoint) -> None:
    endpoint.connect().close()


def _executemany(endpoint: Endpoint, statement: str, setup: str) -> float:
    rows = [(f"name {number}", number / 7, number)[-statement.count("?") :] for number in range(BATCH_ROWS)]
    with endpoint.connect(autocommit=False) as connection:

        def write() -> None:
            connection.cursor().executemany(statement.replace("?", "%s"), rows)
            connection.commit()

        timings = []
        for _ in range(4):
            connection.execute(setup)
            connection.commit()
            timings.append(seconds(write))
        return median(timings[1:])


def _jdbc_batch(endpoint: Endpoint, statement: str, setup: str) -> float:
    url = f"jdbc:postgresql://{endpoint.host}:{endpoint.port}/{endpoint.dbname}?user={endpoint.user}"
    command = [require_program("java"), "-cp", JDBC_DRIVER, HERE / "Batch.java", url, str(BATCH_ROWS), statement, setup]
    timings = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return median(map(float, timings[2:]))


def _batches(ours: Endpoint, theirs: Endpoint) -> Iterator[Figure]:
    for endpoint in (ours, theirs):
        endpoint.psql(BATCH_TABLES)
    for kind in ("a plain", "a watched"):
        for work, (statement, setup, at_most) in BATCHES.items():
            for driver, write in (("psycopg executemany", _executemany), ("a JDBC batch", _jdbc_batch)):
                name = f"{BATCH_ROWS:,} {work} in {kind} table by {driver}, against PostgreSQL"
                yield slowdown(name, *(write(each, statement, setup) for each in (ours, theirs)), at_most=at_most)
        for table in ("batch", "keyed"):
            totals = f"SELECT name, sum(amount) FROM {table} GROUP BY 1"
            ours.psql(f"CREATE OR REFRESH MATERIALIZED VIEW {table}_totals AS {totals}")
