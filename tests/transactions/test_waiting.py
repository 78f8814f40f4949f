"""Writers that collide, explicit locks and foreign keys, beside PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import psycopg
import pytest

from tests.support.checks import fails, one, refresh, rows
from tests.support.waiting import wait_until

CHILD = "CREATE TABLE child (id int, parent int REFERENCES t (id))"
SCRIPTS = {
    "a writer goes on after its own earlier writes": """
        A: BEGIN | A: UPDATE t SET v = v + 1 WHERE id = 1
        B: BEGIN | B: INSERT INTO u VALUES (2, 0) | B: UPDATE u SET v = v + 5 | B: UPDATE t SET v = v * 2 WHERE id = 1
        A: COMMIT | B: COMMIT
    """,
    "a writer goes on after a rollback": "A: BEGIN | A: DELETE FROM t | B: UPDATE t SET v = 0 | A: ROLLBACK",
    "an update finds its row deleted": """
        A: BEGIN | A: DELETE FROM t WHERE id = 1 | B: UPDATE t SET v = 0 WHERE id = 1 | A: COMMIT
    """,
    "other rows, inserts and readers do not wait": """
        A: BEGIN | A: UPDATE t SET v = 1 WHERE id = 1 | A: INSERT INTO t VALUES (3, 3)
        B: BEGIN | B: DELETE FROM t x WHERE x.id IN (2, 7) | B: INSERT INTO t VALUES (4, 4) | C: SELECT * FROM t
        B: COMMIT | A: COMMIT
    """,
    "one key spelled in two ways": """
        A: BEGIN | A: UPDATE t SET v = 1 WHERE id = 1 | B: UPDATE t SET v = v + 1 WHERE id = '01' | A: COMMIT
    """,
    "upserts": """
        A: BEGIN | A: INSERT INTO t (id, v) VALUES (3, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + 1
        B: INSERT INTO t (id, v) VALUES (4, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + 1
        B: INSERT INTO t (id, v) VALUES (3, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + 1
        C: INSERT INTO t VALUES (3, 7) ON CONFLICT DO NOTHING | A: COMMIT
    """,
    "upserts that name no key or no columns": """
        A: BEGIN | A: INSERT INTO t VALUES (3, 1), (1, 1) ON CONFLICT (id) DO UPDATE SET v = 0
        B: INSERT INTO t VALUES (4, 3), (2, 1) ON CONFLICT DO NOTHING
        B: INSERT INTO t VALUES (5, 1), (3, 2) ON CONFLICT DO NOTHING | A: COMMIT
    """,
    "lists of VALUES": """
        A: BEGIN | A: UPDATE t SET v = n FROM (VALUES (1, 5), (7, 5)) x (i, n) WHERE id = i
        B: INSERT INTO t (id, v) VALUES (2, 1), (4, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + 1
        B: DELETE FROM t USING (VALUES (4), (5)) AS x (id) WHERE x.id = t.id
        B: UPDATE t SET v = v + 1 FROM (VALUES (2, 1)) x (id, n) WHERE x.id = x.id AND t.id = x.n | A: COMMIT
        A: BEGIN | A: UPDATE t SET v = 9 WHERE id = 1
        B: INSERT INTO t (id, v) VALUES (6, 1), (0 + 1, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + 1 | A: COMMIT
        A: BEGIN | A: UPDATE t SET v = v + 1 WHERE id = 1
        B: UPDATE t SET v = v * 2 FROM (VALUES (2) UNION SELECT 1) x (i) WHERE id = i | A: COMMIT
    """,
    "an error frees the locks at once": """
        A: BEGIN | A: UPDATE t SET v = 0 | B: UPDATE t SET v = v + 1 | A: SELECT nonsense | C: SELECT * FROM t
    """,
    "a child before its parent's deletion": """
        A: BEGIN | A: INSERT INTO child VALUES (1, 1) | C: UPDATE t SET v = 0 WHERE id = 1
        C: DELETE FROM t WHERE id = 2 | B: DELETE FROM t WHERE id = 1 | A: COMMIT
    """,
    "a child after its parent's deletion": """
        A: BEGIN | A: DELETE FROM t WHERE id = 1 | B: INSERT INTO child SELECT 1, 1 | A: COMMIT
    """,
    "a child moved to a parent whose key changes": """
        C: INSERT INTO child VALUES (1, 2) | A: BEGIN | A: UPDATE t SET id = 5 WHERE id = 1
        B: UPDATE child SET parent = 1 | A: COMMIT
    """,
    "a parent deleted from an old snapshot": """
        A: BEGIN | A: DELETE FROM u | B: INSERT INTO child VALUES (1, 1)
        A: DELETE FROM t WHERE id = 1 | A: COMMIT
    """,
    "a child written from an old snapshot": """
        A: BEGIN | A: DELETE FROM u | B: INSERT INTO t VALUES (3, 3) | A: INSERT INTO child VALUES (1, 3)
        B: DELETE FROM t WHERE id = 1 | A: INSERT INTO child VALUES (2, 1) | A: COMMIT
    """,
    "FOR UPDATE": """
        A: BEGIN | A: SELECT v FROM t WHERE id = 1 FOR UPDATE | B: SELECT v FROM t WHERE id = 2 FOR UPDATE OF t
        B: SELECT v FROM t x WHERE x.id = 1 FOR SHARE NOWAIT | B: BEGIN | B: INSERT INTO u VALUES (2, 0)
        B: SELECT v FROM t WHERE id = 1 FOR UPDATE | A: UPDATE t SET v = 11 WHERE id = 1 | A: COMMIT | B: COMMIT
    """,
    "SKIP LOCKED": """
        C: INSERT INTO t VALUES (3, 30), (4, 40), (5, 5) | A: BEGIN | B: BEGIN | B: INSERT INTO u VALUES (2, 0)
        A: SELECT * FROM t WHERE v > 5 OR v < 0 ORDER BY 2 LIMIT 1 FOR UPDATE SKIP LOCKED
        B: SELECT v n FROM t AS x WHERE x.v > (SELECT 5 FROM u LIMIT 1) ORDER BY n FOR UPDATE OF x SKIP LOCKED LIMIT 1;
        C: SELECT id FROM t FOR SHARE SKIP LOCKED | C: SELECT v FROM t WHERE id = 1 FOR UPDATE SKIP LOCKED
        A: UPDATE t SET v = 0 WHERE id = 1 | A: SELECT id FROM t ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED | A: COMMIT
        B: DECLARE c CURSOR FOR SELECT id FROM t WHERE v > 5 FOR UPDATE SKIP LOCKED | B: FETCH ALL c
        C: SELECT id FROM t WHERE v <= 20 AND id <> 5 FOR UPDATE SKIP LOCKED | B: DELETE FROM t WHERE id = 2 | B: COMMIT
    """,
    "FOR SHARE": """
        A: BEGIN | A: SELECT v FROM t FOR SHARE | B: SELECT v FROM t FOR KEY SHARE
        B: UPDATE t SET v = 0 WHERE id = (SELECT id FROM u FOR UPDATE) | A: COMMIT
    """,
    "FOR UPDATE from an old snapshot": """
        A: BEGIN ISOLATION LEVEL REPEATABLE READ | A: SELECT 1 FROM t | B: UPDATE t SET v = 0 WHERE id = 1
        A: SELECT v FROM t WHERE id = 2 FOR UPDATE | A: SELECT v FROM t WHERE id = 1 FOR UPDATE
    """,
    "LOCK": """
        A: LOCK t | A: BEGIN | A: LOCK TABLE t, u IN SHARE MODE | B: BEGIN | B: LOCK t IN SHARE MODE NOWAIT
        B: LOCK u IN EXCLUSIVE MODE NOWAIT | B: ROLLBACK | B: INSERT INTO t VALUES (3, 3) | A: COMMIT
        A: BEGIN | A: LOCK missing
    """,
    "a lock that is asked for again goes ahead of its waiters": """
        A: BEGIN | A: INSERT INTO t VALUES (3, 3) | B: BEGIN | B: LOCK t | A: LOCK t IN SHARE MODE | A: COMMIT
        B: SELECT * FROM t | B: COMMIT
    """,
    "ALTER TABLE waits for a writer": """
        A: BEGIN | A: INSERT INTO u VALUES (3, 3) | B: ALTER TABLE u ADD COLUMN w int | A: COMMIT
    """,
    "advisory locks of a session": """
        A: SELECT pg_advisory_lock(7), pg_advisory_lock(7), pg_advisory_lock_shared(1, 2) | A: BEGIN | A: ROLLBACK
        B: SELECT pg_try_advisory_lock(7), pg_try_advisory_lock(0, 7), pg_try_advisory_lock_shared(1, 2)
        B: SELECT pg_advisory_lock(7) | A: SELECT pg_advisory_unlock(7)
        C: SELECT classid, objid, objsubid, mode, granted FROM pg_locks WHERE locktype = 'advisory' AND database =
            (SELECT oid FROM pg_database WHERE datname = current_database())
        A: SELECT pg_advisory_unlock(7) | A: SELECT pg_advisory_unlock(7), pg_try_advisory_lock(NULL::bigint)
        A: SELECT pg_advisory_unlock_all() | B: DISCARD ALL | C: SELECT pg_try_advisory_xact_lock(7)
    """.replace("=\n", "="),
    "advisory locks of a transaction": """
        A: BEGIN | A: SELECT pg_advisory_xact_lock(-5) | B: BEGIN | B: INSERT INTO u VALUES (2, 0)
        B: SELECT pg_advisory_xact_lock(-5) | A: UPDATE t SET v = 0 | A: COMMIT | B: SELECT * FROM t | B: COMMIT
        C: SELECT pg_try_advisory_xact_lock(id) FROM t | A: SELECT pg_try_advisory_xact_lock(1)
    """,
    "ROLLBACK TO frees later locks": """
        A: BEGIN | A: UPDATE u SET v = 0 | A: SAVEPOINT s | A: UPDATE t SET v = 0 | B: UPDATE t SET v = v + 1
        C: UPDATE u SET v = v + 1 | A: ROLLBACK TO s | A: SELECT * FROM t | A: COMMIT
    """,
    "SERIALIZABLE through a view": """
        C: CREATE VIEW seen AS SELECT * FROM t
        A: BEGIN ISOLATION LEVEL SERIALIZABLE | A: SELECT * FROM seen | A: INSERT INTO u VALUES (2, 2)
        B: SET default_transaction_isolation = serializable | B: INSERT INTO t SELECT 3, count(*) FROM u
        A: COMMIT | B: RESET ALL | C: DROP VIEW seen
    """,
    "SERIALIZABLE inserts that read nothing": """
        A: BEGIN ISOLATION LEVEL SERIALIZABLE | B: BEGIN ISOLATION LEVEL SERIALIZABLE
        A: INSERT INTO t VALUES (3, 3) | B: INSERT INTO t SELECT 4, v FROM u | A: COMMIT | B: COMMIT
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_clients_wait_and_go_on_as_in_postgresql(play, name):
    ending = "C: SELECT * FROM t | C: SELECT * FROM u | C: SELECT * FROM child"
    ours, theirs = play(f"{SCRIPTS[name]}\n{ending}", CHILD)
    assert ours == theirs


@pytest.mark.parametrize("action", ["CASCADE", "NO ACTION DEFERRABLE"])
def test_keys_that_the_server_enforces_hold_too(play, action):
    for name in (name for name in SCRIPTS if "child" in name or "parent" in name):
        script = f"{SCRIPTS[name]}\nC: SELECT * FROM t | C: SELECT * FROM child"
        reports = play(script, f"{CHILD[:-1]} ON DELETE {action})")
        # An action locks all the child's rows here, so more statements wait.
        ours, theirs = ([(each[0], each[-1]) for each in report] for report in reports)
        assert ours == theirs, name


@pytest.mark.parametrize(
    ("dialect", "key", "size"), [("duckdb", "int", 1), ("postgres", "text", 1), ("postgres", "int", 3)]
)
def test_each_job_of_a_queue_goes_to_one_worker(db, database, dialect, key, size):
    db.execute(f"CREATE TABLE jobs (id {key} PRIMARY KEY, runs int); INSERT INTO jobs SELECT *, 0 FROM range(13)")
    take = "SELECT id FROM jobs WHERE runs = %s ORDER BY id LIMIT %s FOR UPDATE SKIP LOCKED"

    def work(_):
        with database.connect(autocommit=False, options=f"-c sql_dialect={dialect}") as worker:
            while taken := rows(worker, take, 0, size):
                condition, ids = ("id = %s", taken[0][0]) if size == 1 else ("id = ANY(%s)", [x for (x,) in taken])
                worker.execute(f"UPDATE jobs SET runs = runs + 1 WHERE {condition}", [ids])
                worker.commit()

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, range(3)))
    assert rows(db, "SELECT runs, count(*) FROM jobs GROUP BY runs") == [(1, 13)]


def test_a_deferred_key_is_checked_against_what_has_been_committed_since(play):
    script = """
        A: BEGIN | A: INSERT INTO child VALUES (1, 3) | B: INSERT INTO t VALUES (3, 3) | A: COMMIT
        A: BEGIN | A: INSERT INTO child VALUES (2, 4) | B: INSERT INTO t VALUES (5, 5) | A: COMMIT
        A: BEGIN ISOLATION LEVEL REPEATABLE READ | A: INSERT INTO child VALUES (3, 6) | B: INSERT INTO t VALUES (6, 6)
        A: COMMIT | C: SELECT * FROM child
    """
    ours, theirs = play(script, f"{CHILD[:-1]} DEFERRABLE INITIALLY DEFERRED)")
    assert ours == theirs


def test_a_transaction_that_was_often_replayed_still_sees_new_commits(db, other):
    db.execute("CREATE TABLE mine AS SELECT 0 AS n; CREATE TABLE theirs (n INT)")
    db.execute("BEGIN;" + "UPDATE mine SET n = n + 1;" * 40)
    for count in range(1, 9):
        other.execute("INSERT INTO theirs VALUES (1)")
        wait_until(lambda count=count: one(db, "SELECT count(*) FROM theirs") == count)
    assert one(db, "FROM mine") == 40


def test_a_dropped_trigger_locks_nothing(db, other):
    db.execute("CREATE TABLE fired (n INT); CREATE TABLE tally AS SELECT 0 AS n")
    db.execute("CREATE TRIGGER counting AFTER INSERT ON fired FOR EACH STATEMENT UPDATE tally SET n = n + 1")
    db.execute("BEGIN; INSERT INTO fired VALUES (1)")
    with fails("55P03"):
        other.execute("SELECT n FROM tally FOR UPDATE NOWAIT")
    db.execute("DROP TRIGGER counting ON fired; COMMIT")
    db.execute("BEGIN; INSERT INTO fired VALUES (2)")
    assert one(other, "SELECT n FROM tally FOR UPDATE NOWAIT") == 1


def test_a_trigger_that_another_session_adds_locks_its_table(db, other):
    db.execute("CREATE TABLE fired (n INT); CREATE TABLE log (n INT); CREATE TABLE tally AS SELECT 0 AS n")
    db.execute("CREATE TRIGGER logging AFTER INSERT ON fired FOR EACH STATEMENT INSERT INTO log VALUES (1)")
    db.execute("INSERT INTO fired VALUES (1)")
    other.execute("CREATE TRIGGER counting AFTER INSERT ON log FOR EACH STATEMENT UPDATE tally SET n = n + 1")
    db.execute("BEGIN; INSERT INTO fired VALUES (2)")
    with fails("55P03"):
        other.execute("SELECT n FROM tally FOR UPDATE NOWAIT")


def await_waiters(db, count=1):
    wait_until(lambda: one(db, "SELECT count(*) FROM pg_locks WHERE NOT granted AND database NOTNULL") >= count)


def test_a_wait_is_shown_and_can_be_ended(db, other, database):
    db.execute("CREATE TABLE t AS SELECT 1 AS id")
    db.execute("BEGIN; DELETE FROM t")
    other.execute("SET lock_timeout = '20ms'")
    for statement in ("DELETE FROM t", "DROP TABLE t", "CREATE MATERIALIZED VIEW v AS FROM t"):
        with fails("55P03", "lock timeout"):
            other.execute(statement)
    with fails("57014", "statement timeout"):
        other.execute("SET lock_timeout = 0; SET statement_timeout = '20ms'; DELETE FROM t")
    with fails("25P04"), database.connect() as late:
        late.execute("SET transaction_timeout = '20ms'; SET lock_timeout = 0; DELETE FROM t")
    other.execute("RESET ALL")
    with ThreadPoolExecutor() as pool:
        waiting, pid = pool.submit(other.execute, "DELETE FROM t"), other.info.backend_pid
        wait_until(lambda: one(db, f"SELECT pg_blocking_pids({pid})") == [db.info.backend_pid])
        assert rows(db, f"SELECT relation::regclass::text, mode FROM pg_locks WHERE pid = {pid} AND NOT granted") == [
            ("t", "AccessExclusiveLock")
        ]
        assert one(db, f"SELECT wait_event_type FROM pg_stat_activity WHERE pid = {pid}") == "Lock"
        other.cancel()
        with fails("57014"):
            waiting.result()
    assert not rows(db, f"SELECT 1 FROM pg_locks WHERE pid = {pid}")


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_only_keys_that_are_sure_to_differ_run_side_by_side(db, other, dialect):
    db.execute("CREATE TABLE t (n bigint, name text, folded text COLLATE NOCASE, token uuid, x float, v int)")
    for client in (db, other):
        client.execute(f"SET lock_timeout = '1ms'; SET sql_dialect = {dialect}")
    token = UUID(int=0xAB)
    for held, wanted, value, collides in [
        ("n = 1", "n = %s", 2, False),
        ("n = 1", "n = %s", "01", True),
        ("t.n = -1 AND v / 2 > 0", "n = CAST(%s AS bigint)", 1, False),
        ("n = ('1'::int4)", "n = %s", 1, True),
        ("n IN (1, 2) AND v > 0", "n = %s", 2, True),
        ("n = 1 OR n = 2", "n = %s", 2, True),
        ("n = 1", "n = %s", 1.0, True),
        ("n = 1", "n = %s + 1", 0, True),
        ("n = 1", "name = %s", "a", True),
        ("name = 'a'", "name = %s", "A", False),
        ("folded = 'a'", "folded = %s", "A", True),
        (f"token = '{str(token).upper()}'", "token = %s", token, True),
        (f"token = '{token}'", "token = %s", UUID(int=1), False),
        ("x = 16777216", "x = %s", 16777217, True),
        ("v = 1", "v = %s", 2, True),  # the column is assigned
    ]:
        with db.transaction():
            db.execute(f"UPDATE t SET v = 2 WHERE {held}")
            try:
                other.execute(f"DELETE FROM t WHERE {wanted}", [value])
                has_waited = False
            except psycopg.errors.LockNotAvailable:
                has_waited = True
        assert has_waited == collides, (held, wanted, value)


def test_a_deadlock_fails_one_transaction(stages):
    [stage, _] = stages
    stage.db.execute("CREATE TABLE ring AS SELECT range AS id, 0 AS v FROM range(2)")
    reports = stage.play("""
        A: BEGIN | B: BEGIN | C: BEGIN | A: UPDATE ring SET v = 1 WHERE id = 0 | B: UPDATE ring SET v = 2 WHERE id = 1
        C: SELECT pg_advisory_xact_lock(1) | A: UPDATE ring SET v = 1 WHERE id = 1 | B: SELECT pg_advisory_xact_lock(1)
        C: DELETE FROM ring WHERE id = 0 | B: COMMIT | A: COMMIT | A: SELECT * FROM ring
    """)
    outcomes = [each[1:] for each in reports[6:]]
    assert outcomes == [["waited", "UPDATE 1"], ["waited", ""], ["40P01"], ["COMMIT"], ["COMMIT"], ["0,1 1,1"]]


def test_a_cycle_through_the_order_of_a_queue_is_no_deadlock(stages):
    [stage, _] = stages
    reports = stage.play("""
        A: BEGIN | B: BEGIN | C: BEGIN | A: SELECT pg_advisory_xact_lock_shared(1) | C: SELECT pg_advisory_xact_lock(2)
        B: SELECT pg_advisory_xact_lock(1) | C: SELECT pg_advisory_xact_lock_shared(1)
        A: SELECT pg_advisory_xact_lock(2) | C: COMMIT | A: COMMIT | B: COMMIT
    """)
    assert [each[1:] for each in reports[5:]] == [["waited", ""]] * 3 + [["COMMIT"]] * 3


def test_a_disconnection_frees_the_locks(db, database):
    with database.connect() as leaver:
        leaver.execute("SELECT pg_advisory_lock(1)")
        with fails("54000"):
            leaver.execute("SELECT pg_try_advisory_lock(range) FROM range(1_000_000)")
    db.execute("SELECT pg_advisory_lock(1)")
    assert one(db, "SELECT pg_advisory_unlock(1)") is True


@pytest.mark.parametrize(
    "earlier",
    ["UPDATE u SET v = random() * 1000", "UPDATE u SET v = (SELECT v FROM t)", "UPDATE u SET v = v + 1 WHERE v > 0"],
)
def test_a_writer_that_cannot_be_replayed_exactly_fails(db, other, earlier):
    db.execute("CREATE TABLE t AS SELECT 1 AS v; CREATE TABLE u AS SELECT 1 AS v")
    db.execute(f"BEGIN; {earlier}")
    written = rows(db, "FROM u")
    other.execute("UPDATE t SET v = 2; INSERT INTO u VALUES (7)")
    assert rows(db, "FROM u") == written
    with fails("40001"):
        db.execute("UPDATE t SET v = v + 1")
    db.execute("ROLLBACK")
    assert rows(db, "FROM t UNION ALL FROM u ORDER BY 1") == [(1,), (2,), (7,)]


def test_nobody_fails_because_of_a_view(db, other, database):
    db.execute(f"CREATE TABLE t (id int PRIMARY KEY, v int); {CHILD}; CREATE TABLE log (n int)")
    db.execute("INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO child VALUES (1, 1), (2, 2)")
    with database.connect() as older, ThreadPoolExecutor() as pool:
        older.execute("BEGIN; INSERT INTO log VALUES (1)")
        other.execute("BEGIN; INSERT INTO t VALUES (3, 3)")
        creating = pool.submit(db.execute, "CREATE MATERIALIZED VIEW v AS SELECT sum(v) FROM t")
        await_waiters(other)
        other.execute("COMMIT")
        creating.result()
        older.execute("INSERT INTO t VALUES (4, 4)")
        db.execute("UPDATE t SET v = 10 WHERE id = 1")
        other.execute("BEGIN; INSERT INTO child VALUES (3, 1); UPDATE t SET v = v + 1 WHERE id = 1")
        updating = pool.submit(older.execute, "UPDATE t SET v = 20 WHERE id = 2; COMMIT")
        await_waiters(db)
        db.execute("INSERT INTO t VALUES (5, 5)")
        other.execute("COMMIT")
        updating.result()
    assert (refresh(db, "v"), one(db, "FROM v")) == ("incremental", 43)
