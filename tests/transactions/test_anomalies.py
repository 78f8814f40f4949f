"""The anomalies that the Hermitage suite names, at each isolation level, beside PostgreSQL."""

import pytest

LEVELS = ("READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE")
ANOMALIES = {
    "G0, write cycle": """
        A: UPDATE t SET v = 11 WHERE id = 1 | B: UPDATE t SET v = 12 WHERE id = 1
        A: UPDATE t SET v = 21 WHERE id = 2 | A: COMMIT | B: UPDATE t SET v = 22 WHERE id = 2 | B: COMMIT
    """,
    "G1a, aborted read": """
        A: UPDATE t SET v = 99 WHERE id = 1 | B: SELECT * FROM t | A: ROLLBACK | B: SELECT * FROM t | B: COMMIT
    """,
    "G1b, intermediate read": """
        A: UPDATE t SET v = 99 WHERE id = 1 | B: SELECT * FROM t | A: UPDATE t SET v = 11 WHERE id = 1 | A: COMMIT
        B: SELECT * FROM t | B: COMMIT
    """,
    "G1c, circular information flow": """
        A: UPDATE t SET v = 11 WHERE id = 1 | B: UPDATE t SET v = 22 WHERE id = 2
        A: SELECT v FROM t WHERE id = 2 | B: SELECT v FROM t WHERE id = 1 | A: COMMIT | B: COMMIT
    """,
    "OTV, observed transaction vanishes": """
        A: UPDATE t SET v = 11 WHERE id = 1 | A: UPDATE t SET v = 19 WHERE id = 2 | B: UPDATE t SET v = 12 WHERE id = 1
        A: COMMIT | C: SELECT v FROM t WHERE id = 1 | B: UPDATE t SET v = 18 WHERE id = 2
        C: SELECT v FROM t WHERE id = 2 | B: COMMIT | C: SELECT * FROM t | C: COMMIT
    """,
    "PMP, predicate many preceders": """
        A: SELECT * FROM t WHERE v = 30 | B: INSERT INTO t VALUES (3, 30) | B: COMMIT
        A: SELECT * FROM t WHERE v % 3 = 0 | A: COMMIT
    """,
    "PMP, after a write": """
        A: INSERT INTO u VALUES (2, 0) | A: SELECT * FROM t WHERE v = 30 | B: INSERT INTO t VALUES (3, 30) | B: COMMIT
        A: SELECT * FROM t WHERE v % 3 = 0 | A: ROLLBACK
    """,
    "PMP, write predicate": """
        A: UPDATE t SET v = v + 10 | B: DELETE FROM t WHERE v = 20 | A: COMMIT
        B: SELECT * FROM t WHERE v = 20 | B: COMMIT
    """,
    "P4, lost update": """
        A: SELECT v FROM t WHERE id = 1 | B: SELECT v FROM t WHERE id = 1
        A: UPDATE t SET v = 11 WHERE id = 1 | B: UPDATE t SET v = 12 WHERE id = 1 | A: COMMIT | B: COMMIT
    """,
    "G-single, read skew": """
        A: SELECT v FROM t WHERE id = 1 | B: UPDATE t SET v = 12 WHERE id = 1 | B: UPDATE t SET v = 18 WHERE id = 2
        B: COMMIT | A: SELECT v FROM t WHERE id = 2 | A: COMMIT
    """,
    "G-single, read predicate": """
        A: SELECT * FROM t WHERE v % 5 = 0 | B: UPDATE t SET v = 12 WHERE v = 10 | B: COMMIT
        A: SELECT * FROM t WHERE v % 3 = 0 | A: COMMIT
    """,
    "G-single, write predicate": """
        A: SELECT v FROM t WHERE id = 1 | B: UPDATE t SET v = 12 WHERE id = 1 | B: UPDATE t SET v = 18 WHERE id = 2
        B: COMMIT | A: DELETE FROM t WHERE v = 20 | A: COMMIT
    """,
    "G2-item, write skew": """
        A: SELECT * FROM t WHERE id IN (1, 2) | B: SELECT * FROM t WHERE id IN (1, 2)
        A: UPDATE t SET v = 11 WHERE id = 1 | B: UPDATE t SET v = 21 WHERE id = 2 | A: COMMIT | B: COMMIT
    """,
    "G2, anti-dependency cycle": """
        A: SELECT * FROM t WHERE v % 3 = 0 | B: SELECT * FROM t WHERE v % 3 = 0
        A: INSERT INTO t VALUES (3, 30) | B: INSERT INTO t VALUES (4, 42) | A: COMMIT | B: COMMIT
    """,
    "G2, with a read-only transaction": """
        A: SELECT * FROM t | B: UPDATE t SET v = v + 5 WHERE id = 2 | B: COMMIT | C: SELECT * FROM t | C: COMMIT
        A: UPDATE t SET v = 0 WHERE id = 1; COMMIT
    """,
}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("anomaly", ANOMALIES)
def test_an_anomaly_is_allowed_only_where_postgresql_allows_it(play, anomaly, level):
    # A waiting first statement would take its snapshot after the wait here, and before it in PostgreSQL.
    begin = "\n".join(f"{name}: BEGIN ISOLATION LEVEL {level}" for name in "ABC") + "\nA: SELECT 1 | B: SELECT 1"
    ours, theirs = play(f"{begin}\n{ANOMALIES[anomaly]}\nC: ROLLBACK | C: SELECT * FROM t")
    if (anomaly, level) == ("PMP, write predicate", "READ COMMITTED"):
        # PostgreSQL looks again only at the rows that it had found. Here the whole statement sees the commit.
        assert [each[1:] for each in theirs[6:9:2]] == [["waited", "DELETE 0"], ["1,20"]]
        assert [each[1:] for each in ours[6:9:2]] == [["waited", "DELETE 1"], [""]]
    else:
        assert ours == theirs


def test_one_snapshot_covers_every_database(shared_server, database, db, other):
    with shared_server.fresh_database() as second:
        tables = f"{database.dbname}.public.t", f"{second.dbname}.public.t"
        for table in tables:
            db.execute(f"CREATE TABLE {table} AS SELECT 0 AS n")
        db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; FROM {tables[0]}")
        for table in tables:
            other.execute(f"UPDATE {table} SET n = 1")
        assert db.execute(f"FROM {tables[0]} AS a, {tables[1]} AS b").fetchall() == [(0, 0)]
        db.execute("COMMIT")
