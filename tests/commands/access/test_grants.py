"""What each privilege allows, and how grants follow their tables."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from tests.support.checks import assert_equals_its_query, fails, one, rows

EXCHANGE = "ALTER TABLE t RENAME TO parked; ALTER TABLE u RENAME TO t; ALTER TABLE parked RENAME TO u"
STATEMENTS = [
    "SELECT count(*) FROM t",
    "INSERT INTO t (n) VALUES (1)",
    "INSERT INTO t (n) VALUES (1) RETURNING id",
    "INSERT INTO t (n) VALUES (1) RETURNING 1",
    "INSERT INTO t (n) SELECT n FROM t",
    "INSERT INTO t VALUES (1, 1) ON CONFLICT DO NOTHING",
    "INSERT INTO t VALUES (1, 1) ON CONFLICT (id) DO NOTHING",
    "INSERT INTO t VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1",
    "UPDATE t SET n = 0",
    "UPDATE t SET n = n + 1",
    "UPDATE t SET n = 0 WHERE id = 1",
    "UPDATE t AS x SET n = 0 WHERE x IS NOT NULL",
    "UPDATE t SET n = 0 RETURNING *",
    "MERGE INTO t USING (SELECT 1 AS k) s ON id = k WHEN MATCHED THEN UPDATE SET n = 5",
    "MERGE INTO t USING (SELECT -1 AS k) s ON id = k WHEN MATCHED THEN DELETE"
    " WHEN NOT MATCHED THEN INSERT VALUES (k, k)",
    "SELECT * FROM t FOR UPDATE",
    "SELECT 1; LOCK t IN ROW EXCLUSIVE MODE",
    "SELECT 1; LOCK t",
    "DELETE FROM t WHERE n = 99",
    "DELETE FROM t",
]


def allows(db, sql):
    try:
        db.execute(sql)
    except psycopg.errors.InsufficientPrivilege:
        return False
    return True


def reads(db, *tables):
    return [table for table in tables if allows(db, f"FROM {table}")]


def test_each_privilege_allows_what_it_does_in_postgres(owner, ann, pg, pg_database):
    role = f"ann_{uuid.uuid4().hex}"
    pg.execute(f"CREATE ROLE {role}")
    for db in (owner, pg):
        db.execute("CREATE SEQUENCE s START 10; CREATE TABLE t (id INT PRIMARY KEY DEFAULT nextval('s'), n INT)")
    pg.execute(f"GRANT USAGE ON SEQUENCE s TO {role}")
    with pg_database.connect() as theirs:
        theirs.execute(f"SET ROLE {role}")
        for granted in ("SELECT", "INSERT", "UPDATE", "DELETE", "INSERT, UPDATE", "SELECT, UPDATE", "ALL"):
            for db, user in ((owner, "ann"), (pg, role)):
                db.execute(f"REVOKE ALL ON t FROM {user}; GRANT {granted} ON t TO {user}")
            assert [s for s in STATEMENTS if allows(ann, s)] == [s for s in STATEMENTS if allows(theirs, s)], granted


def test_copy_and_batches_need_just_their_own_privileges(owner, ann):
    owner.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT); GRANT INSERT ON t TO ann")
    owner.execute("CREATE MATERIALIZED VIEW total AS SELECT sum(n) AS n FROM t")
    with ann.cursor().copy("COPY t FROM STDIN WHERE n > 0") as copy:
        copy.write("1\t1\n2\t0\n")
    pairs = [(n, n) for n in range(10, 60)]
    ann.cursor().executemany("INSERT INTO t VALUES (%s, %s)", pairs)
    changes = (
        "UPDATE t SET n = %s + 1 WHERE id = %s",
        "INSERT INTO t VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET n = excluded.n + 2",
        "DELETE FROM t WHERE n = %s AND id = %s",
    )
    for sql in changes:
        with fails("42501"):
            ann.cursor().executemany(sql, pairs)
    with fails("42501"), ann.cursor().copy("COPY t TO STDOUT") as copy:
        list(copy)
    owner.execute("GRANT ALL ON t TO ann")
    for sql in changes:
        ann.cursor().executemany(sql, pairs)
    with ann.cursor().copy("COPY (SELECT sum(n) FROM t) TO STDOUT") as copy:
        assert list(copy.rows()) == [(str(1 + sum(range(12, 62))),)]
    owner.execute("REFRESH MATERIALIZED VIEW total")
    assert_equals_its_query(owner, "total")


def test_a_revoke_reaches_prepared_statements_and_open_transactions(owner, connect):
    owner.execute("CREATE TABLE t AS SELECT 1 AS n; CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 2 AS n")
    owner.execute("GRANT ALL ON t, s.t TO ann")
    ann, old = connect("ann"), connect("ann")
    ann.execute("PREPARE reading AS SELECT n + $1 FROM t; PREPARE writing AS DELETE FROM t WHERE n = 0")
    statements = ("EXECUTE reading(1)", "EXPLAIN ANALYZE EXECUTE reading(1)", "EXECUTE writing", "FROM t")
    for sql in statements:
        ann.execute(sql, prepare=True)
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; DECLARE c CURSOR FOR SELECT * FROM t")
    owner.execute("REVOKE ALL ON t FROM ann")
    for sql in statements:
        with fails("42501"):
            ann.execute(sql, prepare=True)
    ann.execute("SET search_path = s")
    assert not allows(ann, "EXECUTE reading(1)")
    assert rows(old, "FETCH c") == [(1,)]
    assert not allows(old, "DECLARE d CURSOR FOR SELECT * FROM t")
    old.execute("ROLLBACK")


def test_grants_are_part_of_their_transaction(owner, ann, connect):
    owner.execute("CREATE TABLE a (n INT); CREATE TABLE b (n INT)")
    owner.execute("BEGIN; GRANT SELECT ON a TO ann")
    assert reads(ann, "a") == []
    owner.execute("ROLLBACK")
    etl = connect("etl")
    for db, table in ((owner, "c"), (etl, "d")):  # The first grants of a database, as dbt's threads make them.
        db.execute(f"BEGIN; CREATE TABLE {table} (n INT)")
    for db, table in ((owner, "c"), (etl, "d")):
        db.execute(f"GRANT SELECT ON {table} TO ann; COMMIT")
    assert reads(ann, "a", "b", "c", "d") == ["c", "d"]
    owner.execute("BEGIN; CREATE TABLE e (n INT)")
    etl.execute("REVOKE SELECT ON c FROM ann")
    with fails("40001"):
        owner.execute('GRANT SELECT ON c TO "Bob"')
    owner.execute("ROLLBACK")
    assert reads(ann, "c") == []


@pytest.mark.parametrize("kind", ["TABLE", "MATERIALIZED VIEW"])
def test_grants_stay_with_the_names_in_a_swap(owner, ann, connect, kind):
    owner.execute(f"CREATE {kind} live AS SELECT 1; CREATE {kind} staged AS SELECT 2")
    owner.execute('GRANT SELECT ON live TO ann; GRANT SELECT ON staged TO "Bob"')
    owner.execute(f"ALTER {kind} live SWAP WITH staged")
    bob = connect("Bob")
    assert (one(ann, "FROM live"), one(bob, "FROM staged")) == (2, 1)
    for db, name in ((ann, "staged"), (bob, "live")):
        with fails("42501"):
            db.execute(f"FROM {name}")


def test_a_table_that_takes_a_granted_name_is_never_read(owner, connect):
    """The name goes back and forth between a granted table and a secret one while it is being read."""
    owner.execute("CREATE TABLE t AS SELECT 'open' AS word; CREATE TABLE u AS SELECT 'hush' AS word")
    owner.execute("CREATE TABLE mine (word TEXT); GRANT ALL ON t, mine TO ann")
    seen, stop = set(), threading.Event()

    def read(db, sql):
        while not stop.is_set():
            try:
                seen.update(rows(db, sql))
            except (psycopg.errors.InsufficientPrivilege, psycopg.errors.SerializationFailure):
                seen.add("refused")

    queries = ("FROM t", "INSERT INTO mine FROM t RETURNING word")
    readers = [threading.Thread(target=read, args=(connect("ann"), sql)) for sql in queries]
    for reader in readers:
        reader.start()
    try:
        for _ in range(30):
            owner.execute(EXCHANGE)
    finally:
        stop.set()
        for reader in readers:
            reader.join()
    assert seen <= {("open",), "refused"}


def test_a_replay_does_not_read_a_table_that_took_a_granted_name(owner, ann):
    owner.execute("CREATE TABLE t AS SELECT 'open' AS word; CREATE TABLE u AS SELECT 'hush' AS word")
    owner.execute("CREATE TABLE mine (word TEXT); INSERT INTO mine VALUES (''); GRANT ALL ON t, mine TO ann")
    ann.execute("BEGIN; UPDATE mine SET word = (FROM t); SAVEPOINT s; DELETE FROM mine")
    owner.execute(EXCHANGE)
    with suppress(psycopg.errors.SerializationFailure, psycopg.errors.FeatureNotSupported):
        ann.execute("ROLLBACK TO s")
    ann.execute("COMMIT")
    assert one(owner, "FROM mine") in ("", "open")


def test_restricted_writers_wait_for_each_other(owner, connect):
    owner.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0); GRANT ALL ON t TO ann")
    update = "UPDATE t SET n = n + 1 WHERE id = 1"

    def write(db):
        for number in range(10):
            db.execute(update)
            db.execute(f"BEGIN; INSERT INTO t SELECT {db.info.backend_pid} * 100 + {number}, 0; {update}; COMMIT")

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, [connect("ann") for _ in range(3)]))
    assert one(owner, "SELECT sum(n) FROM t") == 60


def test_grants_follow_their_tables_and_views(owner, ann):
    owner.execute("""
        CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE base AS FROM t; CREATE VIEW v AS FROM base;
        CREATE MATERIALIZED VIEW m AS FROM base; GRANT SELECT ON TABLE t, v, m TO ann""")
    owner.execute("""
        REFRESH MATERIALIZED VIEW m FULL; CREATE OR REFRESH MATERIALIZED VIEW m AS SELECT n + 1 AS n FROM base;
        CREATE OR REPLACE TABLE t AS SELECT 2 AS n; CREATE TABLE IF NOT EXISTS t (n INT);
        ALTER TABLE t ADD CHECK (n > 0); CREATE OR REPLACE VIEW v AS SELECT 3; ALTER VIEW v AS SELECT 4""")
    assert reads(ann, "t", "v", "m", "base") == ["t", "v", "m"]
    owner.execute("ALTER TABLE t RENAME TO t2; ALTER VIEW v RENAME TO v2; ALTER MATERIALIZED VIEW m RENAME TO m2")
    again = "CREATE TABLE t{0} (n INT); CREATE VIEW v{0} AS SELECT 1; CREATE MATERIALIZED VIEW m{0} AS SELECT 1"
    owner.execute(again.format(""))
    assert reads(ann, "t", "v", "m", "t2", "v2", "m2") == ["t2", "v2", "m2"]
    owner.execute("CREATE SCHEMA s; ALTER MATERIALIZED VIEW m2 SET SCHEMA s")
    assert reads(ann, "s.m2") == ["s.m2"]
    owner.execute("ALTER MATERIALIZED VIEW s.m2 SET SCHEMA public")
    owner.execute("DROP TABLE t2; DROP VIEW v2; DROP MATERIALIZED VIEW m2")
    owner.execute(again.format("2"))
    assert reads(ann, "t2", "v2", "m2") == []


def test_schemas_defaults_and_public(owner, ann, connect):
    bob = connect("Bob")
    owner.execute("""
        CREATE SCHEMA s; CREATE TABLE s.old (n INT); CREATE VIEW s.old_view AS SELECT 1;
        GRANT USAGE ON SCHEMA s TO ann; GRANT SELECT ON ALL TABLES IN SCHEMA s TO ANN;
        CREATE TABLE s.between (n INT);
        ALTER DEFAULT PRIVILEGES IN SCHEMA s GRANT SELECT ON TABLES TO "Bob";
        CREATE TABLE s.new (n INT); CREATE MATERIALIZED VIEW s.new_view AS SELECT 1; CREATE TABLE outside (n INT);
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC;
        CREATE VIEW everyones AS SELECT 1;
        ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM PUBLIC""")
    tables = ("s.old", "s.old_view", "s.between", "s.new", "s.new_view", "outside", "everyones")
    assert reads(ann, *tables) == ["s.old", "s.old_view", "everyones"]
    assert reads(bob, *tables) == ["s.new", "s.new_view", "everyones"]
    owner.execute("DROP SCHEMA s CASCADE; CREATE SCHEMA s; CREATE TABLE s.old (n INT)")
    assert reads(ann, "s.old") == reads(bob, "s.old") == []
    assert (
        one(owner, "SELECT count(*) FROM duckdb_types() WHERE database_name = current_database() AND NOT internal") == 1
    )


def test_a_source_of_files_is_granted_like_a_table(owner, ann):
    create = "CREATE SOURCE landed (n INT) FROM FILES 'data/landing/*.csv'"
    owner.execute("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO ann")
    owner.execute(create)
    assert reads(ann, "landed", "pipeline_source_files()") == ["landed"]
    assert not allows(ann, "REFRESH SOURCE landed")
    with fails("42809"):
        ann.execute("DELETE FROM landed")
    for sql in ("ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM ann", "DROP SOURCE landed", create):
        owner.execute(sql)
    assert reads(ann, "landed") == []


def test_what_cannot_be_granted_is_an_error(owner, connect):
    owner.execute("CREATE TABLE t (n INT); CREATE TEMP TABLE mine (n INT); CREATE MATERIALIZED VIEW m AS FROM t")
    errors = {
        "GRANT SELECT ON t TO nobody": "42704",
        "GRANT SELECT ON t TO Bob": "42704",
        "GRANT SELECT ON t, absent TO ann": "42P01",
        "GRANT SELECT ON ALL TABLES IN SCHEMA absent TO ann": "3F000",
        "GRANT CONNECT ON DATABASE absent TO ann": "3D000",
        "GRANT SELECT ON __pipeline__.run_logs TO ann": "42501",
        "GRANT SELECT ON ALL TABLES IN SCHEMA __millpond__ TO ann": "42501",
        "GRANT SELECT ON t": "42601",
        "GRANT SELECT ON mine TO ann": "0A000",
        "GRANT SELECT (n) ON t TO ann": "0A000",
        "GRANT TRIGGER ON t TO ann": "0A000",
        "GRANT SELECT ON t TO ann WITH GRANT OPTION": "0A000",
        "GRANT owner TO ann": "0A000",
        "GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO ann": "0A000",
        "REVOKE USAGE ON SCHEMA public FROM ann": "0A000",
    }
    for sql, state in errors.items():
        with fails(state):
            owner.execute(sql)
    viewer = connect("viewer")
    assert not allows(viewer, "GRANT SELECT ON t TO ann")
    assert reads(connect("ann"), "t") == []
    assert owner.execute("GRANT INSERT ON t TO viewer").statusmessage == "GRANT"
    assert not allows(viewer, "INSERT INTO t VALUES (1)")


@pytest.mark.parametrize(
    ("statement", "sqlstate"),
    [
        ("DELETE FROM cards", "23503"),
        ("UPDATE uses SET day = 1", "23505"),
        ("DELETE FROM pins", "23503"),
        ("BEGIN; DELETE FROM pins; COMMIT", "23503"),
    ],
)
def test_an_error_shows_a_key_only_to_a_user_who_may_read_it(owner, ann, statement, sqlstate):
    owner.execute("""
        CREATE TABLE cards (card TEXT PRIMARY KEY); CREATE TABLE pins (pin TEXT PRIMARY KEY);
        CREATE TABLE uses (day INT, card TEXT REFERENCES cards, UNIQUE (day, card));
        CREATE TABLE tries (pin TEXT REFERENCES pins DEFERRABLE INITIALLY DEFERRED);
        INSERT INTO cards VALUES ('hush'); INSERT INTO uses VALUES (1, 'hush'), (2, 'hush');
        INSERT INTO pins VALUES ('hush'); INSERT INTO tries VALUES ('hush')""")
    for privileges, is_shown in (("UPDATE, DELETE", False), ("SELECT", True)):
        owner.execute(f"GRANT {privileges} ON cards, pins, uses TO ann")
        with pytest.raises(psycopg.Error) as caught:
            ann.execute(statement)
        assert (caught.value.sqlstate, "hush" in str(caught.value)) == (sqlstate, is_shown)
