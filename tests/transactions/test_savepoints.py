"""ROLLBACK TO after writes, which replays the transaction up to the savepoint."""

import random

import psycopg
import pytest

from tests.support.checks import fails, one, refresh, rows

STATEMENTS = (
    "INSERT INTO t VALUES ({a}, {b})",
    "INSERT INTO t VALUES ({a}, {b}) RETURNING id",
    "INSERT INTO u SELECT id + {a} * 10, v FROM t",
    "INSERT INTO t (id, v) VALUES ({a}, {b}) ON CONFLICT (id) DO UPDATE SET v = t.v + 1",
    "INSERT INTO t VALUES ({a}, {b}) ON CONFLICT DO NOTHING",
    "UPDATE t SET v = v + {b} WHERE id <= {a} RETURNING v",
    "UPDATE u SET v = (SELECT max(v) FROM t) WHERE id < {b}",
    "DELETE FROM t WHERE id = {a}",
    "SELECT * FROM t UNION ALL SELECT * FROM u",
    "SAVEPOINT s{n}",
    "SAVEPOINT s{n}",
    "RELEASE s{n}",
    "ROLLBACK TO s{n}",
    "ROLLBACK TO s{n}",
    "ROLLBACK TO s{n}",
)


@pytest.mark.parametrize("seed", range(4))
def test_random_transactions_do_what_they_do_in_postgresql(play, seed):
    dice = random.Random(seed)
    steps = [f"BEGIN ISOLATION LEVEL {'REPEATABLE READ' if seed % 2 else 'READ COMMITTED'}", "SAVEPOINT s0"]
    for _ in range(80):
        step = dice.choice(STATEMENTS).format(a=dice.randrange(12), b=dice.randrange(100), n=dice.randrange(2))
        steps += [step, "SAVEPOINT s0"] if step == "RELEASE s0" else [step]
    steps += ["ROLLBACK TO s0", "COMMIT", STATEMENTS[8]]
    ours, theirs = play("\n".join(f"A: {step}" for step in steps))
    assert ours == theirs


def test_an_object_elsewhere_that_has_the_tables_name_is_no_obstacle(play):
    script = """
        A: BEGIN ISOLATION LEVEL REPEATABLE READ
        A: INSERT INTO t (id, v) VALUES (9, 5) ON CONFLICT (id) DO UPDATE SET v = t.v + 1
        A: UPDATE t SET v = v + 60 WHERE id <= 9 RETURNING v | A: SAVEPOINT s
        A: DELETE FROM u | A: ROLLBACK TO s | A: SELECT * FROM t | A: COMMIT
    """
    renamed = "CREATE TABLE beside.t (n int); ALTER TABLE beside.t RENAME TO renamed"
    ours, theirs = play(script, f"CREATE SCHEMA beside; {renamed}; CREATE VIEW beside.t AS SELECT 1")
    assert ours == theirs


@pytest.mark.parametrize("table", ["list", "public.histogram", "twice"])
def test_a_table_that_is_named_like_a_function_is_not_taken_for_a_call(db, table):
    db.execute(f"CREATE MACRO twice(n) AS 2 * n; CREATE TABLE {table} (id int PRIMARY KEY, n int)")
    upsert = f"INSERT INTO {table} (id, n) VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = excluded.n"
    db.execute(f"BEGIN; {upsert}; UPDATE {table} SET n = n + 1; SAVEPOINT s; DELETE FROM {table}; ROLLBACK TO s; END")
    assert rows(db, f"FROM {table}") == [(1, 2)]


def test_what_the_client_has_seen_stays_as_it_was(db, other):
    db.execute("""
        CREATE TABLE t (id serial PRIMARY KEY, token uuid DEFAULT gen_random_uuid(), made timestamptz DEFAULT now(),
            seen timestamp, x double DEFAULT random(), twice double AS (x * 2), odd UNION(a int, b int));
        CREATE MATERIALIZED VIEW v AS SELECT id, x FROM t;
        CREATE SCHEMA elsewhere; CREATE VIEW elsewhere.t AS SELECT 1; CREATE VIEW elsewhere.seen AS SELECT 1;
        CREATE SCHEMA old; CREATE TABLE old.t (n int); CREATE TABLE old.log (n int);
        CREATE TRIGGER unrelated AFTER INSERT ON old.t INSERT INTO old.log VALUES (1)
    """)
    with db.transaction():
        db.execute("INSERT INTO t (odd) VALUES (union_value(b := 1)) RETURNING id")
        db.cursor().executemany("INSERT INTO t (x) VALUES (%s)", [[number] for number in range(20)])
        db.cursor().executemany("UPDATE t SET x = %s WHERE id = %s", [[-number, number] for number in range(2, 14)])
        with db.cursor().copy("COPY t (x) FROM STDIN") as copy:
            copy.write("5\n6\n")
        db.execute(
            "SET LOCAL timezone = 'Asia/Tokyo'; UPDATE t SET seen = now() WHERE id < 3; SET LOCAL timezone = UTC"
        )
        db.execute("CREATE TEMP TABLE scratch AS FROM t WHERE id = 1")
        everything = (
            "SELECT *, union_tag(odd), now(), current_timestamp FROM (FROM t UNION ALL FROM scratch) ORDER BY 1"
        )
        before = rows(db, everything)
        for _ in range(2):
            with fails("23505"), db.transaction():
                db.execute("DELETE FROM t WHERE id > 5; INSERT INTO t (id) VALUES (1)")
            assert rows(db, everything) == before
        assert one(db, "INSERT INTO t DEFAULT VALUES RETURNING made") == before[0][2]
    assert rows(other, "SELECT * FROM t WHERE id < 24 ORDER BY 1") == [row[:7] for row in before[1:]]
    assert one(db, "SELECT now()") > before[0][2]
    assert refresh(db, "v") == "incremental"


def test_a_transaction_goes_on_after_a_failure_in_the_middle_of_a_stream(db):
    endless = "SELECT range FROM range(10_000_000_000)"

    def copy_out():
        db.execute("SET LOCAL statement_timeout = '50ms'")
        with db.cursor().copy(f"COPY ({endless}) TO STDOUT") as copy:
            list(copy)

    def copy_in():
        with db.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write("2\nnot a number\n")

    def read_a_cursor():
        db.execute(f"DECLARE later CURSOR FOR {endless}; FETCH later; FETCH missing")

    db.execute(
        "CREATE TABLE t (n int); BEGIN; INSERT INTO t VALUES (1); DECLARE c CURSOR FOR FROM range(5); SAVEPOINT s"
    )
    for number, fail in enumerate((copy_out, copy_in, read_a_cursor)):
        db.execute("INSERT INTO t VALUES (9)")
        with pytest.raises(psycopg.Error):
            fail()
        db.execute("ROLLBACK TO s")
        assert (one(db, "FROM t"), one(db, "FETCH c")) == (1, number)


def test_definitions_and_their_sequences_are_made_again(db):
    with db.transaction():
        db.execute("CREATE TABLE t (id serial PRIMARY KEY, name text); INSERT INTO t (name) VALUES ('a'), ('b')")
        db.execute("ALTER TABLE t ADD COLUMN n int; CREATE VIEW names AS SELECT id, name FROM t")
        with db.transaction():
            db.execute("INSERT INTO t (name) VALUES ('gone'); DROP VIEW names; CREATE TABLE gone (n int)")
            raise psycopg.Rollback
        db.execute("INSERT INTO t (name) VALUES ('c')")
    assert rows(db, "FROM names ORDER BY id") == [(1, "a"), (2, "b"), (4, "c")]
    with fails("42P01"):
        db.execute("FROM gone")


def test_a_sequence_does_not_repeat_itself_after_a_replay_and_a_crash(start_server):
    server = start_server()
    with server.connect() as db:
        db.execute("CREATE TABLE t (id serial PRIMARY KEY)")
        db.execute("BEGIN; INSERT INTO t DEFAULT VALUES; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; COMMIT")
    server.kill()
    with server.start().connect() as db:
        assert one(db, "INSERT INTO t DEFAULT VALUES RETURNING id") > 1


@pytest.mark.parametrize(
    "write",
    [
        "UPDATE t SET id = random() * 5",
        "UPDATE t SET token = DEFAULT; UPDATE t SET v = 1",
        "UPDATE t SET v = noise(); DELETE FROM t WHERE v < 0",
        "DELETE FROM t WHERE id IN (SELECT id FROM t LIMIT 1)",
        "DELETE FROM t WHERE EXISTS (TABLE noisy)",
        "DELETE FROM t USING noisy WHERE n > 2",
        "INSERT OR REPLACE INTO t (id) VALUES (2)",
        "SELECT rowid FROM t",
        "CREATE TABLE u (n int); CREATE TRIGGER g AFTER INSERT ON u DELETE FROM t; INSERT INTO u VALUES (1)",
        "CREATE TABLE copy AS SELECT now()",
        "CREATE TEMP TABLE noisy AS FROM noisy",
        "CREATE MATERIALIZED VIEW v AS FROM t",
    ],
)
def test_a_write_that_may_turn_out_differently_is_not_replayed(db, write):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v double, token uuid DEFAULT uuid());
        CREATE MACRO noise() AS random(); CREATE VIEW noisy AS SELECT random() AS n
    """)
    db.execute(f"BEGIN; INSERT INTO t (id) VALUES (1); SAVEPOINT early; {write}; SAVEPOINT late")
    db.execute("SELECT 1; ROLLBACK TO late; INSERT INTO t (id) VALUES (9)")
    with fails("0A000", "cannot be replayed"):
        db.execute("ROLLBACK TO late")
    db.execute("ROLLBACK TO early; COMMIT")
    assert rows(db, "SELECT id, v FROM t") == [(1, None)]


@pytest.mark.parametrize(
    "write",
    [
        "UPDATE t SET v = random()",
        "UPDATE t SET token = DEFAULT, v = (SELECT sum(n) FROM busy) WHERE name = 'a'",
        "UPDATE t SET v = n FROM busy",
        "UPDATE t SET v = 5 WHERE v = 0",
        "INSERT INTO t (name) VALUES ('a'), ('new') ON CONFLICT (name) DO UPDATE SET v = random()",
        "INSERT INTO t (name, v) VALUES ('new', 1) ON CONFLICT (name) DO UPDATE SET v = 2",
    ],
)
@pytest.mark.parametrize("is_watched", [False, True])
def test_rows_whose_values_may_vary_are_put_back_as_they_were(db, other, write, is_watched):
    db.execute("""
        CREATE TABLE t (id serial PRIMARY KEY, name text UNIQUE, v double DEFAULT 0, token uuid DEFAULT uuid());
        INSERT INTO t (name) VALUES ('a'), ('b'); CREATE TABLE busy AS SELECT 1 AS n
    """)
    if is_watched:
        db.execute("CREATE MATERIALIZED VIEW v AS FROM t")
    db.execute(f"BEGIN; {write}")
    seen = rows(db, "FROM t ORDER BY id")
    other.execute(
        "UPDATE busy SET n = 2" if "CONFLICT" in write else "UPDATE busy SET n = 2; INSERT INTO t (id) VALUES (99)"
    )
    db.execute("UPDATE busy SET n = n + 1; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; COMMIT")
    assert (rows(db, "FROM t WHERE id < 99 ORDER BY id"), one(db, "FROM busy")) == (seen, 3)
    assert rows(db, "SELECT v FROM t WHERE id = 99") == ([] if "CONFLICT" in write else [(0,)])
    assert not is_watched or refresh(db, "v") == "incremental"


def test_one_snapshot_never_shows_a_later_commit(db, other):
    db.execute("CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE busy AS SELECT 1 AS n")
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; UPDATE t SET n = 2; SAVEPOINT s; DELETE FROM t")
    other.execute("UPDATE busy SET n = 2")
    db.execute("ROLLBACK TO s")
    assert one(db, "FROM t") == 2
    with fails("40001"):
        db.execute("FROM busy")
