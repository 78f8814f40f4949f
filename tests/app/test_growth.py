"""A server that is never quiet still reclaims space."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.checks import one
from tests.support.waiting import wait_until

SMALL_THRESHOLD = '[duckdb]\ncheckpoint_threshold = "100KB"'
TABLES = [f"t{number}" for number in range(8)]


def used_blocks(db):
    return one(db, "SELECT used_blocks FROM pragma_database_size() WHERE database_name = 'millpond'")


def log_bytes(server):
    try:
        return (server.folder / "millpond.duckdb.wal").stat().st_size
    except FileNotFoundError:
        return 0


@contextmanager
def repeating(server, *scripts):
    """A client for each script, which must never fail."""
    stop = threading.Event()

    def repeat(script):
        with server.connect() as db:
            while not stop.is_set():
                db.execute(script)

    with ThreadPoolExecutor(len(scripts)) as pool:
        clients = [pool.submit(repeat, script) for script in scripts]
        try:
            yield
        finally:
            stop.set()
    for client in clients:
        client.result()


@pytest.mark.parametrize("is_read", [False, True], ids=["left alone", "always being read"])
def test_what_checkpoints_beside_a_snapshot_leave_behind_is_reclaimed(start_server, is_read):
    server = start_server()
    with server.connect() as db, server.connect() as old, ExitStack() as stack:
        for table in TABLES:
            db.execute(f"CREATE TABLE {table} AS SELECT random() AS x FROM range(100)")
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM t0")
        for _ in range(5):
            for table in TABLES:
                db.execute(f"DELETE FROM {table}; INSERT INTO {table} SELECT random() FROM range(100)")
            db.execute("CHECKPOINT")
        assert used_blocks(db) > 4 * len(TABLES)
        if is_read:
            stack.enter_context(repeating(server, *["SELECT pg_sleep(0.05), sum(x) FROM t0"] * 3, "FROM t1"))
        old.execute("COMMIT")
        wait_until(lambda: used_blocks(db) < 2 * len(TABLES))
        assert [one(db, f"SELECT count(*) FROM {table}") for table in TABLES] == [100] * len(TABLES)


def test_the_write_ahead_log_is_checkpointed_although_an_update_is_always_open(start_server):
    server, sizes = start_server(config=SMALL_THRESHOLD), [0]
    with server.connect() as db:
        db.execute("CREATE TABLE notes AS SELECT range AS id, '' AS body FROM range(4)")
    update = "BEGIN; UPDATE notes SET body = repeat(random()::TEXT, 200) WHERE id = {}; SELECT pg_sleep(0.{}); COMMIT"

    def has_shrunk():
        sizes.append(log_bytes(server))
        return sizes[-1] < sizes[-2]

    with repeating(server, *(update.format(row, 11 + 2 * row) for row in range(4))):
        wait_until(has_shrunk)


def test_the_write_ahead_log_is_checkpointed_although_a_snapshot_is_always_open(start_server):
    server, sizes = start_server(config=SMALL_THRESHOLD), [0]
    with server.connect() as db, ExitStack() as stack:
        db.execute("CREATE TABLE notes (body TEXT)")
        db.execute("CREATE MATERIALIZED VIEW size TRIGGER ON UPDATE AS SELECT sum(len(body)) AS n FROM notes")
        readers = itertools.cycle([stack.enter_context(server.connect()) for _ in range(10)])

        def has_shrunk_after_a_write():
            next(readers).execute("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; FROM notes LIMIT 1")
            db.execute("INSERT INTO notes SELECT repeat('x', 1000) FROM range(5)")
            sizes.append(log_bytes(server))
            return sizes[-1] < sizes[-2]

        wait_until(has_shrunk_after_a_write)


def test_smaller_blocks_make_a_smaller_file_of_many_views_and_can_be_changed_by_a_copy(start_server, tmp_path):
    size = "SELECT used_blocks * block_size FROM pragma_database_size() WHERE database_name = %s"
    server = start_server(config="[duckdb]\ndefault_block_size = 65536")
    with server.connect() as db:
        db.execute("CREATE TABLE t AS FROM range(100)")
        for number in range(10):
            db.execute(f"CREATE MATERIALIZED VIEW v{number} AS SELECT range % 7, sum(range) FROM t GROUP BY ALL")
        db.execute("ATTACH 'data/wide.duckdb' (BLOCK_SIZE 262144)")
        db.execute("COPY FROM DATABASE millpond TO wide")
        db.execute("FORCE CHECKPOINT millpond")
        db.execute("FORCE CHECKPOINT wide")
        assert 3 * one(db, size, "millpond") < one(db, size, "wide")
    server.stop()
    with start_server(config="").connect() as db:
        assert one(db, "SELECT count(*) FROM v9") == 7


def test_a_client_that_waits_for_a_lock_does_not_keep_space_from_being_reclaimed(start_server):
    server = start_server()
    with server.connect() as db, server.connect() as waiter, ThreadPoolExecutor(1) as pool:
        db.execute("CREATE TABLE t AS SELECT random() AS x FROM range(100); SELECT pg_advisory_lock(1)")
        waiting = pool.submit(waiter.execute, "SELECT pg_advisory_lock(1)")
        try:
            wait_until(lambda: one(db, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
            db.execute("INSERT INTO t SELECT random() FROM range(1000000)")
            # The file grows again, so a checkpoint is due whether or not one came in between.
            db.execute("DELETE FROM t; CREATE TABLE u AS SELECT random() FROM range(600000)")
            wait_until(lambda: used_blocks(db) < 30)
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
        waiting.result()
