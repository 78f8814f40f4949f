"""Sequences behave as in PostgreSQL in a transaction whose calls to them are diverted."""

from concurrent.futures import ThreadPoolExecutor

import duckdb
import psycopg
import pytest

from tests.support.checks import fails, first_column, one, rows
from tests.support.waiting import wait_until

SETUP = """
CREATE TABLE other (x INT); INSERT INTO other VALUES (0);
CREATE TABLE t (id SERIAL PRIMARY KEY, x INT UNIQUE); CREATE SEQUENCE s INCREMENT BY 5 MAXVALUE 100;
CREATE VIEW next_s AS SELECT nextval('public.s') AS n;
CREATE SCHEMA a; CREATE SEQUENCE a.s START 1000;
"""
EXPOSE = "BEGIN; UPDATE other SET x = x + 1"
MANY = "INSERT INTO t (x) SELECT n FROM generate_series(100, 5000) AS g(n)"
CHECK = "SELECT count(*), min(id), max(id), count(*) FILTER (WHERE x >= 100 AND id - x <> -97) FROM t"
NEW = "CREATE TABLE fresh (id SERIAL, x INT)"
SCRIPTS = {
    "rows": ["INSERT INTO t (x) VALUES (1) RETURNING id", "INSERT INTO t (x) VALUES (2) RETURNING id", MANY, CHECK],
    "currval": ["INSERT INTO t (x) VALUES (1), (2)", "SELECT currval('t_id_seq')"],
    "queries": ["SELECT nextval('s')", "SELECT n FROM next_s", "SELECT nextval('a.s'), nextval(NULL)"],
    "setval": ["SELECT setval('s', 20)", "SELECT nextval('s')", "SELECT setval('s', 50, false), setval('s', NULL)"],
    "rollback": ["INSERT INTO t (x) VALUES (1), (2)", "ROLLBACK"],
    "update": ["INSERT INTO t (x) VALUES (1)", "UPDATE t SET id = DEFAULT", "SELECT id FROM t"],
    "prepared": [
        "PREPARE p AS INSERT INTO t (x) VALUES ($1)",
        "EXECUTE p(1)",
        "EXECUTE p(2)",
        "COMMIT",
        "EXECUTE p(3)",
    ],
    "temporary": ["CREATE TEMP SEQUENCE s START 7", "SELECT nextval('s'), nextval('s')"],
    "search path": ["SET search_path = a, public", "SELECT nextval('s'), nextval('s')"],
    "new table": [
        *(NEW, "INSERT INTO fresh (x) VALUES (1), (2)", "SELECT currval('fresh_id_seq')", "CREATE TABLE more (n INT)"),
        *("INSERT INTO fresh (x) VALUES (3), (4)", "COMMIT", "INSERT INTO fresh (x) VALUES (5)", "TABLE fresh"),
        *("DROP TABLE fresh", NEW, "INSERT INTO fresh (x) VALUES (6) RETURNING id"),
    ],
    "new sequence": [
        *("CREATE SEQUENCE n INCREMENT BY -2 MINVALUE -9 MAXVALUE 0", "SELECT nextval('n'), setval('n', -5, false)"),
        *("COMMIT", "SELECT nextval('n')"),
    ],
    "replaced": ["SELECT nextval('a.s')", "DROP SEQUENCE a.s", "CREATE SEQUENCE a.s", "SELECT nextval('a.s')"],
    "new column": ["INSERT INTO other VALUES (5), (6)", "ALTER TABLE other ADD COLUMN id SERIAL", "TABLE other"],
    "many sequences": [
        *(f"CREATE SEQUENCE m{n}" for n in range(70)),
        *("COMMIT", EXPOSE, "SELECT " + ", ".join(f"nextval('m{n}')" for n in [*range(70), 0])),
    ],
}


def outcomes(client, script):
    after = "SELECT nextval('public.s'), nextval('a.s'), nextval('t_id_seq')"
    cursors = (client.execute(sql) for sql in [SETUP, EXPOSE, *script, "COMMIT", after])
    return [cursor.fetchall() for cursor in cursors if cursor.description]


@pytest.fixture
def exposed(db):
    db.execute(SETUP)
    db.execute(EXPOSE)
    return db


def is_diverted(db):
    return one(db, "SELECT count(*) FROM duckdb_functions() WHERE function_name = 'nextval' AND NOT internal") > 0


@pytest.mark.parametrize("script", SCRIPTS)
def test_like_postgres(db, pg, script):
    assert outcomes(db, SCRIPTS[script]) == outcomes(pg, SCRIPTS[script])
    assert not is_diverted(db)


@pytest.fixture
def alone(start_server):
    """A server of its own. Any view or macro that shares a name with a table or column here would count as a caller."""
    with start_server().connect() as connection:
        yield connection


def test_only_repeated_calls_after_an_update_are_diverted(alone):
    db = alone
    db.execute(SETUP)
    db.execute("BEGIN; INSERT INTO t (x) VALUES (1), (2); SELECT nextval('s')")
    db.execute("UPDATE other SET x = 1; SELECT * FROM t; INSERT INTO t (x) VALUES (3)")
    assert not is_diverted(db)
    db.execute("INSERT INTO t (x) VALUES (4)")
    assert is_diverted(db)


def test_calls_of_many_sequences_are_diverted_without_an_update(db):
    calls = [f"nextval('m{n}')" for n in range(110)]
    db.execute("".join(f"CREATE SEQUENCE m{n};" for n in range(110)))
    db.execute(f"CREATE TABLE wide ({', '.join(f'c{n} INT DEFAULT {call}' for n, call in enumerate(calls))})")
    db.execute(f"CREATE VIEW all_next AS SELECT {', '.join(calls)}")
    for statement in ("INSERT INTO wide (c0) VALUES (1), (2)", f"SELECT {', '.join(calls)}", "FROM all_next"):
        db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {statement}")
        assert is_diverted(db), statement
        db.execute("COMMIT")
    assert one(db, "SELECT nextval('m109')") == 5


def test_another_programs_macro_does_not_leave_calls_unguarded(start_server, tmp_path):
    with duckdb.connect(tmp_path / "millpond.duckdb") as plain:
        plain.execute("CREATE SCHEMA public; CREATE MACRO public.setval(s, v) AS v")
    with start_server().connect() as db:
        db.execute(SETUP)
        with fails("0A000", "setval"):
            db.execute(f"{EXPOSE}; {MANY}")
        db.execute("ROLLBACK; DROP MACRO setval")
        db.execute(f"{EXPOSE}; {MANY}")
        assert is_diverted(db)


def test_an_exhausted_sequence_gives_its_usual_error(exposed):
    with fails("22003", r"^nextval: reached maximum value of sequence .*s.* \(100\)$"):
        exposed.execute("SELECT nextval('s') FROM range(50)")


def test_a_default_means_the_sequence_in_its_tables_schema(alone):
    exposed = alone
    exposed.execute(SETUP)
    exposed.execute(EXPOSE)
    exposed.execute("CREATE TABLE a.u (id INT DEFAULT nextval('s'), x INT); INSERT INTO a.u (x) VALUES (1), (2)")
    assert first_column(exposed, "SELECT id FROM a.u") == [1000, 1001]
    with fails("0A000", "several schemas"):
        exposed.execute("INSERT INTO a.u (x) SELECT nextval('s')")


def test_concurrent_transactions_never_get_the_same_value(db, database):
    db.execute("CREATE TABLE t (id SERIAL, x INT)")

    def write(number):
        with database.connect() as client:
            for _ in range(10):
                first = "DELETE FROM t WHERE false" if number else "SELECT 1"
                client.execute(f"BEGIN; {first}; INSERT INTO t (x) FROM range(300); COMMIT")

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(3)))
    assert rows(db, "SELECT count(DISTINCT id), max(id) FROM t") == [(9000, 9000)]


def test_a_forced_checkpoint_does_not_deadlock_with_a_diversion(start_server):
    server = start_server()
    with server.connect() as db, server.connect() as other, ThreadPoolExecutor() as pool:
        db.execute(SETUP)
        db.execute(EXPOSE)
        checkpoint = pool.submit(other.execute, "FORCE CHECKPOINT")

        def gives_way():
            try:
                db.execute("CREATE TEMP TABLE IF NOT EXISTS restart (n INT); SELECT nextval('a.s')")
            except psycopg.errors.SerializationFailure:
                return True

        try:
            wait_until(gives_way)
        finally:
            db.execute("ROLLBACK")
        checkpoint.result()


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT system.main.nextval('s')",
        "CREATE VIEW v AS SELECT \"System\".setval('s', 1)",
        "CREATE MACRO a.NextVal(s) AS 1",
        "CREATE TABLE c (n INT CHECK (n < (1 + nextval('s'))))",
    ],
)
def test_a_call_that_cannot_be_diverted_is_refused(exposed, statement):
    with fails("0A000"):
        exposed.execute(statement)


def test_a_partitioned_views_calls_are_diverted(db):
    macros = "SELECT count(*) > 0 FROM duckdb_functions() WHERE database_name = 'temp' AND function_name = 'nextval'"
    db.execute(f"""
        CREATE SEQUENCE s; CREATE TABLE t AS SELECT n % 20 AS k FROM range(100) r(n);
        CREATE MATERIALIZED VIEW v PARTITION BY k AS SELECT k, nextval('s') AS id, ({macros}) AS is_diverted FROM t;
        REFRESH MATERIALIZED VIEW v PARTITION START ('3') END ('4') FORCE""")
    assert rows(db, "SELECT count(DISTINCT id), count(*) FILTER (id > 100), bool_and(is_diverted) FROM v") == [
        (100, 5, True)
    ]
