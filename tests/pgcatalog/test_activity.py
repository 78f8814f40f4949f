"""pg_stat_activity, and stopping what it shows."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

ENDLESS = "SELECT count(*) FROM range(1000000000000)"


def wait_for(connection, query, parameters=None):
    deadline = time.monotonic() + 30
    while not (rows := connection.execute(query, parameters).fetchall()):
        assert time.monotonic() < deadline, query
        time.sleep(0.02)
    return rows


def test_a_client_is_listed_with_its_state(db, database):
    query = "SELECT datname, usename, application_name, state, query, backend_type, xact_start IS NOT NULL"
    query += " FROM pg_stat_activity WHERE pid = %s"
    with database.connect(application_name="report") as other:
        pid = other.info.backend_pid
        other.execute("BEGIN")
        other.execute("SELECT 1")
        expected = (database.dbname, "tester", "report", "idle in transaction", "SELECT 1", "client backend", True)
        assert db.execute(query, [pid]).fetchall() == [expected]
    wait_for(db, "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM pg_stat_activity WHERE pid = %s)", [pid])


def test_cancel_stops_the_statement_and_keeps_the_session(db, database):
    with database.connect() as other, ThreadPoolExecutor() as pool:
        running = pool.submit(other.execute, ENDLESS)
        cancel = (
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query = %s AND state = 'active' AND datname = %s"
        )
        assert wait_for(db, cancel, [ENDLESS, database.dbname]) == [(True,)]
        assert isinstance(running.exception(30), psycopg.errors.QueryCanceled)
        assert other.execute("SELECT 1").fetchone() == (1,)


def test_terminate_ends_the_session_but_not_when_only_described(db, database):
    with database.connect() as other:
        query = f"SELECT pg_terminate_backend({other.info.backend_pid})"
        db.pgconn.prepare(b"", query.encode())
        db.pgconn.describe_prepared(b"")
        db.execute(f"EXPLAIN {query}")
        db.execute(f"{query} WHERE false")
        assert other.execute("SELECT 1").fetchone() == (1,)
        assert db.execute(query).fetchone() == (True,)
        with pytest.raises(psycopg.OperationalError):
            other.execute("SELECT 1")


def test_a_process_that_does_not_exist(db):
    assert db.execute("SELECT pg_cancel_backend(-5), pg_terminate_backend(NULL)").fetchone() == (False, None)


def test_a_background_run_is_listed_and_can_be_cancelled(db):
    db.execute(f"CREATE MATERIALIZED VIEW endless AS {ENDLESS} WITH NO DATA")
    db.execute("REFRESH MATERIALIZED VIEW endless ASYNC")
    running = (
        "FROM pg_stat_activity WHERE backend_type <> 'client backend' AND state = 'active' AND query LIKE '%endless%'"
    )
    assert wait_for(db, f"SELECT pg_cancel_backend(pid) {running}") == [(True,)]
    wait_for(db, f"SELECT 1 WHERE NOT EXISTS (SELECT 1 {running})")
