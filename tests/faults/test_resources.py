"""Running out of memory or disk fails a statement, and loses nothing."""

import resource

import psycopg
import pytest

from tests.pipeline.checks import fails, one, refresh, rows
from tests.pipeline.conftest import GRAIN, TOTALS


@pytest.fixture
def server(start_server):
    server = start_server(config='[duckdb]\nmemory_limit = "40MB"\nthreads = 2')
    with server.connect() as db:
        db.execute(f"{GRAIN}; {TOTALS}")
    return server


def test_a_run_that_needs_too_much_memory_keeps_the_old_rows(server):
    with server.connect() as db:
        db.execute("""
            CREATE TABLE size AS SELECT 10 AS n;
            CREATE MATERIALIZED VIEW v AS SELECT len(list(md5(i::TEXT))) FROM (SELECT unnest(range(n)) AS i FROM size);
            UPDATE size SET n = 3000000""")
        with fails("53200"):
            db.execute("REFRESH MATERIALIZED VIEW v FULL")
        assert one(db, "FROM v") == 10
        assert rows(db, "SELECT view_name FROM pipeline_run_logs() WHERE NOT success") == [("v",)]


def test_a_database_that_duckdb_invalidates_is_opened_again(server):
    with server.connect() as db, server.connect() as idle, server.connect() as writing:
        db.execute("ATTACH 'data/side.duckdb' AS side")
        db.execute("CREATE TABLE keys (k TEXT PRIMARY KEY); SET TimeZone = 'Asia/Tokyo'")
        writing.execute("BEGIN; DELETE FROM sacks")
        stored = 0
        # Only running out of memory during the commit itself is fatal, and that takes some tries.
        while "opening it again" not in server.log:
            try:
                stored += db.execute("INSERT INTO keys SELECT md5(random()::TEXT) || 'x' FROM range(50000)").rowcount
            except psycopg.Error as error:
                assert error.sqlstate == "53200"
        assert one(db, "SELECT count(*) FROM keys") == stored
        assert one(db, "SELECT hour('2030-01-01 00:00Z'::TIMESTAMPTZ)") == 9
        db.execute("CREATE TABLE side.still_attached (n INT)")
        with pytest.raises(psycopg.Error):
            writing.execute("FROM sacks")
        assert writing.execute("COMMIT").statusmessage == "ROLLBACK"
        idle.execute("DROP TABLE keys; DELETE FROM sacks WHERE id = 1")
        assert (refresh(writing, "totals"), one(idle, "SELECT count(*) FROM sacks")) == ("incremental", 3)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="this system cannot limit another process's files")
@pytest.mark.parametrize("count", [20000, 400000])
def test_a_full_disk(start_server, count):
    """A limit on the size of files stands in for it. A small write goes to the log, and a large one to the file."""
    server = start_server()
    with server.connect() as db:
        db.execute("CREATE TABLE size AS SELECT 1 AS n")
        db.execute("CREATE MATERIALIZED VIEW v REFRESH POLICY FULL AS SELECT md5(unnest(range(n))::TEXT) FROM size")
        db.execute(f"UPDATE size SET n = {count}")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
        for statement in (
            "REFRESH MATERIALIZED VIEW v",
            f"CREATE TABLE t AS SELECT md5(i::TEXT) FROM range({count}) r(i)",
        ):
            with fails("53100"):
                db.execute(statement)
            assert one(db, "SELECT count(*) FROM v") == 1
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        db.execute("REFRESH MATERIALIZED VIEW v")
    server.kill()
    with server.start().connect() as db:
        assert one(db, "SELECT count(*) FROM v") == count
