"""A pipelined batch of UPDATE, DELETE or ON CONFLICT does what its rows would do one at a time."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random
from uuid import UUID

import psycopg
import pytest

from tests.support.protocol import FLUSH, SYNC, Wire, bind, execute, parse, query

# In a statement, `:k` is a parameter that is drawn from the usual values of column k, and rarely from the odd ones.
USUAL = {
    "k": [*range(30), "07"],
    "s": [*"abcdefghijABCDEFGHIJ", None],
    "u": [*range(100, 400), None],
    "n": [0, 1, 2, -1, None],
    "d": ["1.005", "-0.005", "2", "1.25", None],
}
ODD = {"k": [None, 70_000, "x"], "s": ["", "{a}"], "u": [100], "n": [40, 70_000, "1.5"], "d": ["1e9", "NaN"]}
# Undeclared, the natural type, and others.
OIDS = {"k": [0, 21, 20, 701], "s": [0, 25, 1043], "u": [0, 23], "n": [0, 21, 23, 1700], "d": [0, 1700, 701]}
REST = "n SMALLINT DEFAULT 1 CHECK (n < 30), d DECIMAL(6, 2), drawn INT DEFAULT nextval('q')"
TABLES = {
    "no key": f"k SMALLINT, s TEXT, u INT, {REST}",
    "one key": f"k SMALLINT PRIMARY KEY, s TEXT, u INT, {REST}",
    "nullable key": f"k SMALLINT, s TEXT UNIQUE, u INT, {REST}",
    "two keys": f"k SMALLINT PRIMARY KEY, s TEXT, u INT UNIQUE, {REST}",
    "key of two": f"k SMALLINT, s TEXT, u INT, {REST}, UNIQUE (k, s)",
    "collation": f"k SMALLINT, s TEXT COLLATE NOCASE UNIQUE, u INT, {REST}",
}
CHANGES = [
    "UPDATE t SET n = :n, d = :d WHERE k = :k",
    "UPDATE t SET n = n + :n, d = :d WHERE s = :s",
    'UPDATE public.t SET n=(t.n - :n::INTEGER), d = d * 2 WHERE (public.t."K" = :k::INTEGER) AND d IS NOT NULL',
    "UPDATE t x SET n = :n WHERE x.k = :k AND x.n = :n",
    "UPDATE t SET s = :s WHERE k = :k AND s = 'a'",
    "UPDATE t SET u = :u WHERE k = :k",
    "UPDATE t SET k = :k WHERE k = :k",
    "UPDATE t SET d = d + :d WHERE k = :k",
    "UPDATE t SET n = (SELECT count(n) % 9 FROM t), drawn = DEFAULT WHERE k = :k",
    "UPDATE t SET n = :n WHERE d = :d AND k = :k",
    "DELETE FROM t WHERE k = :k",
    "DELETE FROM t WHERE s = :s AND n IS NULL",
    "DELETE FROM t WHERE k = :k AND s = :s",
    "DELETE FROM t WHERE k = :k::int OR n = 2",
]
INSERT = "INSERT INTO t (k, s, u, n, d) VALUES (:k, :s, :u, :n, :d) ON CONFLICT"
CONFLICTS = [
    "DO NOTHING",
    "({key}) DO NOTHING",
    "({key}) DO UPDATE SET n = t.n + excluded.n, d = excluded.d",
    "({key}) DO UPDATE SET n = excluded.n WHERE t.n < excluded.n",
    "({key}) DO UPDATE SET n = n + 1 WHERE d IS NULL",
    "({key}) DO UPDATE SET n = $4, d = $5",
    "({key}) DO UPDATE SET n = :n",
    "({key}) DO UPDATE SET k = excluded.k, s = excluded.s, n = excluded.n",
    "({key}) DO UPDATE SET u = excluded.u",
    "({key}) DO UPDATE SET n = excluded.drawn % 9",
    "({key}) DO UPDATE SET k = excluded.k",
    "DO UPDATE SET d = excluded.d",
]
KEYS = {"one key": "k", "nullable key": "s", "two keys": "k", "key of two": "k, s", "collation": "s"}
TOTALS = "SELECT s, count(*), sum(k), sum(n), sum(d) FROM t GROUP BY s"
MEASURES = "SELECT COLUMNS(* EXCLUDE s)::TEXT, lower(s) FROM ({}) ORDER BY ALL"
PARAMETER = re.compile(r"(?<!:):([a-z])\b")


def random_batch(random, statement):
    """The messages of each row. Some drivers parse the statement again for each, with the types of its values."""
    columns, numbers = PARAMETER.findall(statement), iter(range(1, 99))
    sql = PARAMETER.sub(lambda _: f"${next(numbers)}", statement)
    oids = [random.choice(OIDS[column][: random.choice([2, 2, 4])]) for column in columns]
    oddness, rows = random.choice([0, 0, 0, 0.02]), []
    for number in range(random.randint(12, 30)):
        values = [random.choice((ODD if random.random() < oddness else USUAL)[column]) for column in columns]
        rows.append(parse(sql, types=oids) * (number == 0) + bind(*values) + execute())
    return rows


def outcome(wire, setup, rows, separator):
    """A Flush after each row keeps it out of any batch."""
    assert not [reply for reply in wire.ask(query(setup)) if reply.startswith("E")]
    replies = wire.ask(separator.join(rows), SYNC) + wire.ask(
        query("SELECT COLUMNS(lambda c: c <> 'g') FROM t ORDER BY drawn")
    )
    if "MATERIALIZED" in setup:
        wire.ask(query("REFRESH MATERIALIZED VIEW totals"))
        kept, recomputed = (wire.ask(query(MEASURES.format(each))) for each in ("FROM totals", TOTALS))
        assert kept == recomputed and kept[-2].startswith("C SELECT")
    wire.ask(query("DROP MATERIALIZED VIEW IF EXISTS totals; DROP TABLE t; DROP SEQUENCE q"))
    return replies


def check_random_batch(wire, random, table, statement):
    rows = ", ".join(f"({n * 7 % 30}, '{'abcdefghij'[n]}', {100 + n}, {n % 3 or 'NULL'}, {n})" for n in range(10))
    setup = f"CREATE SEQUENCE q; CREATE TABLE t ({TABLES[table]}); INSERT INTO t (k, s, u, n, d) VALUES {rows};"
    if table == "no key":
        setup += "INSERT INTO t (k, s) SELECT k, s FROM t WHERE k % 2 = 0 ORDER BY k; INSERT INTO t (n) VALUES (1);"
    if random.random() < 0.4:
        setup += f"CREATE MATERIALIZED VIEW totals AS {TOTALS}"
    batch = random_batch(random, statement)
    assert outcome(wire, setup, batch, b"") == outcome(wire, setup, batch, FLUSH), (setup, statement, batch)


@pytest.mark.parametrize("table", TABLES)
def test_random_batches(database, table):
    upserts = [f"{INSERT} {each.format(key=KEYS[table])}" for each in CONFLICTS] if table in KEYS else []
    random = Random(table)
    with Wire.logged_in(database) as wire:
        for statement in [*random.sample(CHANGES, len(CHANGES) // 2), *upserts]:
            check_random_batch(wire, random, table, statement)


MIXED = """
    CREATE SEQUENCE q;
    CREATE TABLE t (
        drawn INT PRIMARY KEY, n INT, d DECIMAL(6, 2), s TEXT, c TEXT COLLATE NOCASE, span INTERVAL,
        source TEXT, g AS (source::INT)
    );
    INSERT INTO t SELECT range, 1, -1, '1', 'a', '2 days', '1' FROM range(10);
    UPDATE t SET source = 'x' WHERE drawn = 0
"""
UPSERT = "INSERT INTO t (drawn, {}) VALUES ($1, $2) ON CONFLICT (drawn) DO UPDATE SET "


@pytest.mark.parametrize(
    ("statement", "value", "oid"),
    [
        (UPSERT.format("n") + "n = t.n + excluded.n", "2.5", 701),
        (UPSERT.format("d") + "d = t.d - excluded.d * 10", "1.004", 701),
        (UPSERT.format("span") + "s = excluded.span", "36 hours", 0),
        (UPSERT.format("c") + "n = 5 WHERE excluded.c = 'a'", "A", 0),
        (UPSERT.format("c") + "n = (excluded.c = 'a')::INT", "A", 0),
        (UPSERT.format("n") + "n = excluded.n WHERE #2 = 7", "7", 0),
        ("UPDATE t SET span = $2, s = $2 WHERE drawn = $1", "36 hours", 0),
        ("INSERT INTO t (n, drawn, span, s) VALUES (0, $1, $2, $2)", "36 hours", 1186),
        ("UPDATE t SET n = $2 WHERE drawn = $1 AND g IS NOT NULL", "7", 0),
    ],
)
def test_values_mean_what_they_do_alone(database, statement, value, oid):
    keys = range(1, 13) if "UPDATE" in statement else range(20, 32)
    rows = [parse(statement, types=[23, oid]), *(bind(key, value) + execute() for key in keys)]
    with Wire.logged_in(database) as wire:
        together, alone = (outcome(wire, MIXED, rows, separator) for separator in (b"", FLUSH))
    assert together == alone and not [reply for reply in alone if reply.startswith("E")]


@pytest.mark.parametrize(
    ("statement", "is_combined"),
    [
        ("UPDATE t SET n = %(n)s WHERE id = %(id)s", True),
        ("UPDATE t SET n=(t.n + %(n)s::INTEGER) WHERE t.id = %(id)s::INTEGER AND t.n = 0", True),
        ("DELETE FROM t WHERE id = %(id)s", True),
        ("INSERT INTO t VALUES (%(new)s, %(n)s) ON CONFLICT DO NOTHING", True),
        ("INSERT INTO t VALUES (%(id)s, %(n)s) ON CONFLICT (id) DO UPDATE SET n = %(n)s WHERE t.n = 0", True),
        ("INSERT INTO t VALUES (%(id)s, %(n)s) ON CONFLICT (id) DO UPDATE SET n = %(id)s", True),
        ("INSERT INTO t VALUES (%(id)s, %(n)s) ON CONFLICT (id) DO UPDATE SET n = n + excluded.n WHERE n = 0", True),
        ("UPDATE t SET n = %(n)s WHERE id >= %(id)s", False),
        ("UPDATE t SET n = %(n)s WHERE id = %(id)s RETURNING n", False),
    ],
)
def test_which_statements_are_combined(db, statement, is_combined):
    """After a savepoint, the row at fault in a group cannot be found, and the error says so."""
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT CHECK (n <> 15)); INSERT INTO t SELECT *, 0 FROM range(30)")
    db.execute("CREATE TABLE child (id INT REFERENCES t); INSERT INTO child VALUES (15); BEGIN; SAVEPOINT s")
    with pytest.raises(psycopg.IntegrityError) as failure:
        db.cursor().executemany(statement, [{"id": n, "new": 30 + n, "n": n} for n in range(30)])
    assert ("rows of a batch" in str(failure.value)) == is_combined


KEY_VALUES = {
    "BIGINT": lambda n: n * 9000,
    "TEXT": lambda n: f"key {n}",
    "UUID": lambda n: UUID(int=n),
    "BYTEA": lambda n: bytes([n]),
    "DATE": lambda n: date(2024, 1, 1 + n),
    "TIMESTAMP": lambda n: datetime(2024, 1, 1, n),
    "TIMESTAMPTZ": lambda n: datetime(2024, 1, 1, n, tzinfo=UTC),
    "BOOLEAN": lambda n: n % 3 == 0,
}


@pytest.mark.parametrize("is_watched", [False, True])
@pytest.mark.parametrize("kind", KEY_VALUES)
def test_each_row_is_counted_whatever_the_key(db, kind, is_watched):
    db.execute("SET TimeZone = 'Asia/Tokyo'")
    db.execute(f"CREATE TABLE t (k {kind}, part INT, d DECIMAL(6, 2), PRIMARY KEY (k, part))")
    if is_watched:
        db.execute("CREATE MATERIALIZED VIEW total AS SELECT sum(d) AS d FROM t")

    def counts(statement, numbers, placeholder):
        rows = [[Decimal("1.5"), KEY_VALUES[kind](n), n // 2][-statement.count("?") :] for n in numbers]
        cursor = db.cursor()
        cursor.executemany(statement.replace("?", placeholder), rows, returning=True)
        return [each.rowcount for each in cursor.results()]

    insert, where = "INSERT INTO t (d, k, part) VALUES (?, ?, ?) ON CONFLICT (k, part) DO", "WHERE k = ? AND part = ?"
    evens, every = range(0, 24, 2), range(24)
    for placeholder in "%t", "%b":
        assert counts(f"{insert} NOTHING", evens, placeholder) == [1] * 12
        held = {(KEY_VALUES[kind](n), n // 2) for n in evens}
        found = [int((KEY_VALUES[kind](n), n // 2) in held) for n in every]
        assert counts(f"UPDATE t SET d = ? {where}", every, placeholder) == found
        assert counts(f"{insert} UPDATE SET d = d + excluded.d", every, placeholder) == [1] * 24
        if is_watched:
            db.execute("REFRESH MATERIALIZED VIEW total")
        assert db.execute("FROM total" if is_watched else "SELECT sum(d) FROM t").fetchall() == [(54,)]
        assert counts(f"DELETE FROM t {where}", evens, placeholder) == [1] * 12
        assert counts(f"UPDATE t SET d = ? {where}", evens, placeholder) == [0] * 12
        assert counts(f"{insert} NOTHING", [*evens, 0], placeholder) == [1] * 12 + [0]
        db.execute("DELETE FROM t")


def test_a_watched_upsert_may_cross_a_row_group(db):
    """DuckDB fails an UPDATE with triggers whose rows cross a row group's end, so such a group runs without them."""
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM t")
    with db.transaction():
        db.execute("INSERT INTO t SELECT *, 0 FROM range(122000)")
        upsert = "INSERT INTO t VALUES (%s, 1) ON CONFLICT (id) DO UPDATE SET n = n + excluded.n"
        db.cursor().executemany(upsert, [[key] for key in range(120_500, 122_500)])
    db.execute("REFRESH MATERIALIZED VIEW total")
    assert db.execute("FROM total").fetchall() == [(2000,)]


def test_a_long_batch_in_a_large_table(db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t SELECT *, 0 FROM range(1300000)")
    for count in 60, 5000:
        cursor, keys = db.cursor(), Random(count).choices(range(-40_000, 40_000), k=count)
        cursor.executemany("UPDATE t SET n = n + 1 WHERE id = %s", [[key] for key in keys], returning=True)
        assert [each.rowcount for each in cursor.results()] == [int(key >= 0) for key in keys]
        assert db.execute("UPDATE t SET n = 0 WHERE n > 0").rowcount == len({key for key in keys if key >= 0})


@pytest.mark.parametrize("kind", ["MACRO", "TEMP MACRO"])
def test_a_macro_that_hides_a_function_sees_earlier_rows(db, kind):
    db.execute("CREATE TABLE t AS SELECT range AS id, 0 AS n FROM range(12)")
    db.execute(f"CREATE {kind} cbrt(x) AS (SELECT max(n) + 1 FROM t)")
    db.cursor().executemany("UPDATE t SET n = cbrt(n) WHERE id = %s", [[key] for key in range(12)])
    assert db.execute("SELECT max(n) FROM t").fetchall() == [(12,)]


def test_a_default_collation_makes_keys_repeat(start_server):
    with start_server(config="[duckdb]\ndefault_collation = 'nocase'").connect() as db:
        db.execute("CREATE TABLE t (name TEXT, n INT); INSERT INTO t VALUES ('a', 0)")
        db.cursor().executemany("UPDATE t SET n = n + 1 WHERE name = %s", [[name] for name in "xaAbcdefghij"])
        assert db.execute("SELECT n FROM t").fetchall() == [(2,)]
