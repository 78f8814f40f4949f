"""What applications and tools do in PostgreSQL's dialect, against PostgreSQL running the same statements."""

import itertools
import subprocess
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.harness import Bench, Figure, race, seconds, slowdown
from tests.support.programs import require_program

REPEATS, SMALL_TABLES = 50, 100
TABLES = """
    CREATE TABLE shops (id int PRIMARY KEY, name text, stock int);
    INSERT INTO shops SELECT i, 'shop ' || i, 0 FROM generate_series(0, 9999) i;
    CREATE TABLE sales (shop int REFERENCES shops ON DELETE CASCADE, at timestamp, amount numeric(9, 2), note text);
    CREATE TABLE names (id int, name varchar(30));
    CREATE TABLE documents (body jsonb);
    CREATE TABLE notes (id int)
"""
SALES = """
    INSERT INTO sales SELECT i % 10000, timestamp '2026-01-01' + i * interval '7 seconds', i % 9999 / 100.0,
        'order no ' || i FROM generate_series(1, {}) i
"""
QUERIES = {
    "to_char and a numeric quotient": "SELECT to_char(at, 'YYYY-MM'), sum(amount / 3) FROM sales GROUP BY 1",
    "initcap and regexp_match": "SELECT max(initcap(note)), max((regexp_match(note, '\\d+'))[1]) FROM sales",
    "Grouping by a jsonb field": "SELECT body ->> 'kind', sum((body ->> 'n')::int) FROM documents GROUP BY 1",
    "jsonb containment": """SELECT count(*) FROM documents WHERE body @> '{"kind": "k7"}'""",
}
TRANSACTIONS = {
    "An INSERT under a foreign key": ["INSERT INTO sales VALUES ({n}, now(), 1, '')"],
    "A DELETE that cascades": ["DELETE FROM shops WHERE id = 9999 - {n}"],
    "FOR UPDATE, UPDATE and COMMIT": [
        "BEGIN",
        "SELECT stock FROM shops WHERE id = {n} FOR UPDATE",
        "UPDATE shops SET stock = stock + 1 WHERE id = {n}",
        "COMMIT",
    ],
    "Two inserts, one rolled back to a savepoint": [
        *("BEGIN", "INSERT INTO notes VALUES ({n})", "SAVEPOINT s"),
        *("INSERT INTO notes VALUES (0)", "ROLLBACK TO s", "COMMIT"),
    ],
    "NOTIFY": ["NOTIFY news, '{n}'"],
}


def run(bench: Bench) -> Iterator[Figure]:
    rows = round(1_000_000 * bench.scale)
    with (
        bench.server("--sql-dialect", "postgres") as server,
        bench.postgres.fresh_database() as endpoint,
        server.connect() as db,
        endpoint.connect() as pg,
    ):

        def once(name: str, work: Callable[..., object], *arguments: object) -> Figure:
            return slowdown(name, *(seconds(partial(work, side, *arguments)) for side in (db, pg)))

        for side in (db, pg):
            side.execute(TABLES)
        yield once(f"INSERT of {rows:,} rows under a foreign key", _execute, SALES.format(rows))
        yield once("COPY of as many into varchar(n)", _copy, "names", "".join(f"{n}\tname {n}\n" for n in range(rows)))
        documents = (f'{{"n": {n}, "kind": "k{n % 50}", "tags": ["a", "b"]}}\n' for n in range(rows // 10))
        yield once("COPY of a tenth as many into jsonb", _copy, "documents", "".join(documents))
        pg.execute("VACUUM ANALYZE")
        for name, query in QUERIES.items():
            yield slowdown(name, *race(*(partial(_execute, side, query) for side in (db, pg)), rounds=1))
        for name, statements in TRANSACTIONS.items():
            actions = (partial(_in_turn, side, statements, itertools.count()) for side in (db, pg))
            yield slowdown(name, *race(*actions, rounds=REPEATS))
        for number, side in itertools.product(range(SMALL_TABLES), (db, pg)):
            side.execute(f"CREATE TABLE small{number} (id serial PRIMARY KEY, name text)")
        dump = [require_program("pg_dump"), f"--file={bench.folder() / 'dump.sql'}"]
        dumps = (partial(subprocess.run, [*dump, each.url()], check=True) for each in (server.endpoint, endpoint))
        yield slowdown(f"pg_dump of all that, and {SMALL_TABLES} empty tables", *map(seconds, dumps))


def _execute(db, statement: str) -> None:
    db.execute(statement)


def _copy(db, table: str, text: str) -> None:
    with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        copy.write(text)


def _in_turn(db, statements: list[str], numbers: Iterator[int]) -> None:
    number = next(numbers)
    for statement in statements:
        db.execute(statement.format(n=number))
