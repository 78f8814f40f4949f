"""Every change is applied exactly once, whichever side is killed, cut off, restored or replaced."""

import itertools
import os
import random
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

import psycopg
import pytest

from tests.sources.helpers import (
    ITEMS,
    NOTES,
    REFRESH,
    application_database,
    assert_same,
    await_failure,
    config_for,
    copies_made,
    follow,
    is_same,
    left_upstream,
    logical_postgres,
    slot,
    state,
)
from tests.support.checks import fails, notices, one, refresh, rows
from tests.support.programs import require_program
from tests.support.relay import Relay
from tests.support.waiting import wait_until

ROUNDS = int(os.environ.get("MILLPOND_SOURCE_ROUNDS", "7"))
BANK = """
CREATE TABLE accounts (id int PRIMARY KEY, balance int);
INSERT INTO accounts SELECT n, 0 FROM generate_series(1, 2000) n;
CREATE TABLE branches (id int PRIMARY KEY, balance int); INSERT INTO branches SELECT n, 0 FROM generate_series(1, 4) n;
CREATE TABLE history (account int, delta int); ALTER TABLE history REPLICA IDENTITY FULL;
INSERT INTO history VALUES (1, 0)
"""
TRANSFER = r"""
\set account random(1, 2000)
\set delta random(-5000, 5000)
BEGIN;
UPDATE accounts SET balance = balance + :delta WHERE id = :account;
UPDATE branches SET balance = balance + :delta WHERE id = 1 + :account % 4;
INSERT INTO history VALUES (:account, :delta);
END;
"""
TOTALS = """
SELECT (SELECT sum(balance) FROM shop.accounts) AS a, (SELECT sum(balance) FROM shop.branches) AS b,
    (SELECT sum(delta) FROM shop.history) AS h
"""
_names = itertools.count()


@pytest.fixture(scope="module")
def upstream():
    with logical_postgres(max_replication_slots=20, wal_keep_size=0) as postgres:
        yield postgres


@pytest.fixture
def app(upstream):
    return application_database(upstream, f"app{next(_names)}")


@pytest.fixture
def relay(upstream):
    with Relay(upstream.port) as started:
        yield started


@pytest.fixture
def server(start_server, app, relay):
    return start_server(config=config_for("timeout_seconds = 2", app=replace(app, port=relay.port)))


def run(side, sql):
    """Run SQL on a new connection, since the last one may have been killed."""
    with side.connect() as connection:
        connection.execute(sql)


def assert_converges(server, app, *tables):
    with server.connect() as db, app.connect() as pg:
        assert_same(db, pg, *tables)


@contextmanager
def pgbench(app, folder):
    (folder / "transfer.sql").write_text(TRANSFER)
    command = [require_program("pgbench"), "-n", "-c2", "-R400", "-T600", "-f", folder / "transfer.sql", app.url()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def test_totals_agree_in_every_state_that_anybody_sees(server, app, upstream, relay, tmp_path):
    run(app, BANK)
    with pgbench(app, tmp_path):
        run(server, "CREATE SOURCE shop FROM app FOR SCHEMA public")
    run(server, f"CREATE MATERIALIZED VIEW totals SCHEDULE TRIGGER ON UPDATE AS {TOTALS}")
    seen, is_done = set(), False

    def watch():
        while not is_done:
            with suppress(psycopg.OperationalError), server.connect() as reader:
                while not is_done:
                    seen.update(rows(reader, f"{TOTALS} UNION ALL FROM totals"))
                    time.sleep(0.005)
            time.sleep(0.02)

    def await_progress():
        count = len(seen)
        wait_until(lambda: len(seen) > count + 3 or watching.done())

    def kill_millpond():
        server.kill()
        server.start()

    def kill_postgres():
        upstream.kill()
        upstream.start()

    faults = [kill_millpond, kill_postgres, relay.cut, lambda: relay.cut(unnoticed_by_server=True)]
    copies = [
        lambda: run(app, "ALTER TABLE accounts ALTER balance TYPE int USING balance + 0"),
        lambda: run(server, f"{REFRESH} FULL"),
        lambda: run(app, "ALTER TABLE accounts DROP IF EXISTS note, ADD note int"),
    ]
    dice = random.Random(16)
    with ThreadPoolExecutor() as threads:
        watching = threads.submit(watch)
        try:
            for fault in itertools.islice(itertools.cycle(faults + copies), ROUNDS):
                with pgbench(app, tmp_path):
                    await_progress()
                    time.sleep(dice.random() / 10)
                    fault()
                    if fault is not kill_postgres:
                        await_progress()
        finally:
            is_done = True
        watching.result()
    assert [each for each in seen if len(set(each)) > 1] == []
    assert_converges(server, app, "accounts", "branches", "history")
    with server.connect() as db:
        refresh(db, "totals")
    assert copies_made(server) == 0, server.log


@pytest.mark.parametrize("ending", ["kill", "stop", "cancel", "cut", "hang"])
def test_a_first_copy_that_does_not_finish_leaves_nothing(server, app, relay, ending):
    run(app, f"{NOTES}; {ITEMS}; INSERT INTO items SELECT n, repeat('x', 200) FROM generate_series(101, 60000) n")
    relay.stall(after_bytes=1 << 20)
    with server.connect() as db, app.connect() as pg, ThreadPoolExecutor() as threads:
        creating = threads.submit(follow, db, "notes", "items")
        wait_until(lambda: relay.is_stalled)
        if ending in ("kill", "stop"):
            server.process.send_signal(signal.SIGKILL if ending == "kill" else signal.SIGTERM)
            wait_until(creating.done)  # Otherwise the copy could finish before the signal takes effect.
            relay.flow()
            server.stop()
            server.start()
        elif ending == "hang":
            with server.connect() as other:
                wait_until(lambda: not rows(other, "FROM pipeline_sources()"))
        else:
            (db.cancel_safe if ending == "cancel" else relay.cut)()
        relay.flow()
        assert isinstance(creating.exception(), psycopg.Error)
        wait_until(lambda: not left_upstream(pg))
    with server.connect() as db:
        assert rows(db, "FROM pipeline_sources()") == rows(db, "FROM duckdb_tables() WHERE schema_name = 'shop'") == []
        follow(db, "notes")
    assert_converges(server, app, "notes")


def test_tables_that_were_copied_again_survive_a_kill(server, app):
    """DuckDB has to replay the transactions that altered and replaced them."""
    run(app, f"{ITEMS}; {NOTES}")
    run(server, "CREATE SOURCE shop FROM app FOR SCHEMA public")
    run(server, "CREATE MATERIALIZED VIEW v AS SELECT id, price, body FROM shop.items LEFT JOIN shop.notes USING (id)")
    for n, change in enumerate(
        ["items ADD a int DEFAULT 1", "items DROP label, ADD b text", "notes ALTER id TYPE int8"]
    ):
        run(app, f"DELETE FROM items WHERE id = {n + 1}; ALTER TABLE {change}; UPDATE notes SET body = '{n}'")
        run(server, REFRESH)
    run(app, "UPDATE items SET price = 0 WHERE id < 9")
    run(server, REFRESH)
    server.kill()
    assert_converges(server.start(), app, "items", "notes")
    with server.connect() as db:
        refresh(db, "v")
    assert copies_made(server) == 0


def test_the_first_copy_reports_its_rows(server, app, relay):
    run(app, f"{ITEMS}; INSERT INTO items SELECT n, repeat('x', 5000) FROM generate_series(101, 10000) n")
    relay.stall(after_bytes=45_000_000)
    with server.connect() as db, server.connect() as other, ThreadPoolExecutor() as threads:
        creating = threads.submit(follow, db, "items")
        wait_until(lambda: state(other, "items", "state = 'copying' AND row_count BETWEEN 1 AND 9999"))
        assert server.psql("\\dt shop.*") == ""
        relay.flow()
        creating.result()
        assert state(other, "items", "state, row_count") == ("following", 10000)


def test_the_server_can_shut_down_while_it_is_followed(server, app, upstream):
    """A clean shutdown waits until every sender's client has acknowledged all that it was sent."""
    run(app, ITEMS)
    run(server, "CREATE SOURCE shop FROM app FOR SCHEMA public")
    for change in "DELETE FROM items WHERE id = 1", "SELECT":
        run(app, change)
        assert_converges(server, app, "items")
        upstream.stop("fast")
        upstream.start()
    assert_converges(server, app, "items")
    assert copies_made(server) == 0


def test_an_older_file_is_brought_up_to_date(server, app, tmp_path):
    run(app, ITEMS)
    run(server, "CREATE SOURCE shop FROM app FOR SCHEMA public")
    run(server, "CREATE MATERIALIZED VIEW v AS FROM shop.items")
    server.stop()
    shutil.copy(tmp_path / "millpond.duckdb", tmp_path / "backup")
    run(app, "DELETE FROM items WHERE id = 1")
    assert_converges(server.start(), app, "items")
    assert copies_made(server) == 0
    server.stop()
    shutil.copy(tmp_path / "backup", tmp_path / "millpond.duckdb")
    assert_converges(server.start(), app, "items")
    assert "older than its replication slot" in server.log
    with server.connect() as db:
        assert refresh(db, "v") == "incremental"


@pytest.mark.parametrize("loss", ["dropped", "outgrown"])
def test_a_lost_slot_is_replaced(server, app, upstream, loss):
    run(app, ITEMS)
    run(server, "CREATE SOURCE shop FROM app FOR SCHEMA public")
    run(server, "ALTER SOURCE shop PAUSE")
    with replace(app, user="tester").connect() as admin:
        wait_until(lambda: not slot(admin, "active"))
        admin.execute("DELETE FROM items WHERE id = 1")
        name = slot(admin)
    if loss == "dropped":
        run(app, f"SELECT pg_drop_replication_slot('{name}')")
    else:
        upstream.stop()
        upstream.start(max_slot_wal_keep_size=0)
        with replace(app, user="tester").connect() as admin:
            while slot(admin, "wal_status") != "lost":
                admin.execute("UPDATE items SET price = price + 1; SELECT pg_switch_wal(); CHECKPOINT")
        upstream.stop()
        upstream.start()
    run(server, "ALTER SOURCE shop RESUME")
    assert_converges(server, app, "items")
    assert "slot was lost" in server.log


@pytest.mark.parametrize("history", ["shorter", "longer", "promoted"])
def test_a_restored_or_promoted_server_is_copied_again(start_server, history):
    """The restored files hold the slot, and a longer history passes the LSN that was applied."""
    with logical_postgres() as upstream:
        app, data = application_database(upstream), upstream.folder / "data"
        server = start_server(config=config_for(app=app))
        run(app, f"{ITEMS}; {NOTES}")
        run(server, "CREATE SOURCE shop FROM app FOR TABLES (public.items)")
        upstream.stop()
        subprocess.run(["cp", "-a", data, upstream.folder / "backup"], check=True)
        upstream.start()
        run(app, "UPDATE items SET price = 0")
        assert_converges(server, app, "items")
        run(server, "ALTER SOURCE shop PAUSE")
        upstream.stop()
        shutil.rmtree(data)
        (upstream.folder / "backup").rename(data)
        if history == "promoted":
            (data / "standby.signal").touch()
        upstream.start()
        if history == "promoted":
            run(upstream, "SELECT pg_promote()")
        if history != "shorter":
            run(app, "INSERT INTO notes SELECT n, 'filler' FROM generate_series(3, 20000) n")
        run(server, "ALTER SOURCE shop RESUME")
        assert_converges(server, app, "items")
        assert {"shorter": "earlier state", "longer": "not the one", "promoted": "failed over"}[history] in server.log


def test_an_unreachable_server_is_reported_and_its_slot_dropped_later(server, app, relay):
    run(app, ITEMS)
    with server.connect() as db, app.connect() as pg:
        follow(db, "items")
        with replace(app, user="tester").connect() as admin:
            admin.execute(f"ALTER ROLE {app.user} NOLOGIN")
            relay.cut()
            wait_until(lambda: "the login was refused" in await_failure(db, "items"))
            with fails("08006"):
                db.execute(REFRESH)
            assert one(db, "SELECT count(*) FROM shop.items") == 100 and state(db, "items", "lag_seconds") > 0
            heard = notices(db)
            db.execute("DROP SOURCE shop")
            assert "could not be dropped" in heard[0] and left_upstream(pg)
            admin.execute(f"ALTER ROLE {app.user} LOGIN")
        wait_until(lambda: not left_upstream(pg))


def test_a_copy_of_the_file_does_not_take_the_slot(server, app, start_server, tmp_path):
    run(app, ITEMS)
    run(server, "CREATE SOURCE shop FROM app FOR SCHEMA public")
    server.stop()
    (tmp_path / "copy").mkdir()
    shutil.copy(tmp_path / "millpond.duckdb", tmp_path / "copy")
    assert_converges(server.start(), app, "items")
    (tmp_path / "data").mkdir(exist_ok=True)
    shutil.copy(tmp_path / "copy/millpond.duckdb", tmp_path / "data/backup.duckdb")
    with server.connect() as db:
        db.execute("ATTACH 'data/backup.duckdb'")
        assert rows(db, "SELECT state FROM pipeline_sources() WHERE name = 'backup.shop'") == [("paused",)]
        with fails("55006", "is a copy"):
            db.execute("ALTER SOURCE backup.shop RESUME")
        db.execute("DROP SOURCE backup.shop")
    server.stop()
    run(app, "DELETE FROM items WHERE id = 2")
    second = start_server(config=config_for("timeout_seconds = 0.5", app=app), folder=tmp_path / "copy")
    with second.connect() as db:
        with fails("55000", "is a copy"):
            db.execute("REFRESH SOURCE shop")
        assert rows(db, "SELECT state FROM pipeline_sources()") == [("paused",)]
        assert rows(db, "SELECT id FROM shop.items WHERE id = 2") == [(2,)]
    assert_converges(server.start(), app, "items")
    with second.connect() as db, server.connect() as first, app.connect() as pg:
        db.execute("ALTER SOURCE shop RESUME")
        assert "is in use" in await_failure(db, "items")
        pg.execute("DELETE FROM items WHERE id = 1")
        wait_until(lambda: is_same(first, pg, "items"))
    assert copies_made(server) == 0
