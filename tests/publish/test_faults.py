"""Whatever goes wrong, the old rows stay readable, the status is true, and in the end every row is there once."""

import random
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from tests.publish.helpers import (
    ITEMS,
    REFRESH,
    STATUS,
    TABLE,
    await_lock_wait,
    bag,
    config_for,
    last_load,
    publish,
    script,
    status,
    status_in_table,
)
from tests.support.checks import fails, log_size, notices, one, rows
from tests.support.postgres import Postgres
from tests.support.server import ForkedServer
from tests.support.waiting import wait_until

# The commit of a load that inserts a row waits for whoever holds advisory lock 1.
HOLD_COMMITS = """
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER held AFTER INSERT ON shown INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold();
SELECT pg_advisory_lock(1)
"""


def test_a_rejected_row_is_retried(db, pg):
    publish(db, TABLE, STATUS)
    pg.execute("ALTER TABLE shown ADD CONSTRAINT small CHECK (id < 100)")
    old = bag(pg, "shown")
    db.execute("INSERT INTO items VALUES (100, 'large'), (50, 'fine'); DELETE FROM items WHERE id = 1")
    with fails("23514", "was not published"):
        db.execute(REFRESH)
    assert (bag(pg, "shown"), status_in_table(pg), status(db)) == (old, *[(True, "FAILED_LOAD", 10, 1)] * 2)
    assert '"small"' in one(db, "SELECT error FROM pipeline_targets()")
    pg.execute("ALTER TABLE shown DROP CONSTRAINT small")
    wait_until(lambda: status_in_table(pg) == (True, "LOADED", 11, 2))
    assert bag(pg, "shown") == bag(db, "items")


def test_a_failing_script_undoes_the_whole_load(db, pg):
    pg.execute("CREATE TABLE needed ()")
    after = script("MATVIEW_AFTER_LOAD_SCRIPT", "execute pg.native('TABLE needed')")
    publish(db, TABLE, STATUS, after, "MATVIEW_ONERROR_ACTION 'THROW_EXCEPTION'")
    pg.execute("DROP TABLE needed")
    db.execute("DELETE FROM items WHERE id > 0")
    with fails("42P01", "MATVIEW_AFTER_LOAD_SCRIPT failed"):
        db.execute("CALL SYSADMIN.loadMatView('public', 'v', true)")
    assert (one(pg, "SELECT count(*) FROM shown"), status_in_table(pg)[0]) == (10, False)
    with fails("55000"):
        db.execute("FROM v")
    pg.execute("CREATE TABLE needed ()")
    wait_until(lambda: status(db) == (True, "LOADED", 1, 2))
    assert rows(pg, "TABLE shown") == rows(db, "FROM v") == [(0, "item 0")]


def test_the_log_stays_bounded_while_loads_fail(db, pg):
    publish(db)
    pg.execute("ALTER TABLE shown ADD CONSTRAINT stuck CHECK (label LIKE 'item%')")
    for number in range(3):
        db.execute(f"UPDATE items SET label = {number}; {REFRESH}")
    wait_until(lambda: log_size(db, "v") <= 21)
    pg.execute("ALTER TABLE shown DROP CONSTRAINT stuck")
    db.execute(REFRESH)
    assert (last_load(db), bag(pg, "shown")) == (("full", 10), bag(db, "items"))


def test_a_target_that_restarts_in_a_load_and_stays_down_for_a_while(start_server):
    with Postgres() as postgres, ThreadPoolExecutor() as pool:
        db = start_server(config=config_for(postgres.endpoint)).connect()
        db.execute(ITEMS)
        publish(db, TABLE, STATUS)
        pg = postgres.connect()
        pg.execute(HOLD_COMMITS)
        db.execute("INSERT INTO items VALUES (10, 'new')")
        load = pool.submit(db.execute, REFRESH + " FULL")
        await_lock_wait(pg)
        assert (one(pg, "SELECT count(*) FROM shown"), status_in_table(pg)) == (10, (True, "LOADING", 10, 1))
        postgres.stop()
        with fails("08006"):
            load.result()
        assert status(db)[0] and status(db)[1] in ("FAILED_LOAD", "LOADING")

        heard = notices(db)
        publish(db, "MATERIALIZED_TABLE 'pg.public.late'", name="late")
        assert "Cannot connect to target 'pg'" in heard[0]
        assert one(db, "SELECT count(*) FROM late") == 11
        postgres.start()
        with postgres.connect() as pg:
            wait_until(lambda: rows(db, "SELECT DISTINCT load_state FROM pipeline_targets()") == [("LOADED",)])
            assert bag(pg, "shown") == bag(pg, "late") == bag(db, "items")
            assert status_in_table(pg) == (True, "LOADED", 11, 2)


def test_kills_restarts_and_a_restored_backup(start_server, target, pg):
    pg.execute("CREATE TABLE starts (n serial)")
    server = start_server(config=config_for(target))
    db = server.connect()
    db.execute(ITEMS)
    on_start = script("ON_VDB_START_SCRIPT", "INSERT INTO pg.public.starts DEFAULT VALUES")
    publish(db, TABLE, on_start, script("ON_VDB_DROP_SCRIPT", "DROP TABLE pg.public.shown"))

    pg.execute(HOLD_COMMITS)
    db.execute(f"INSERT INTO items VALUES (10, 'once'); {REFRESH} ASYNC")
    await_lock_wait(pg)
    server.kill()
    pg.execute("SELECT pg_advisory_unlock(1)")
    wait_until(lambda: one(pg, "SELECT count(*) FROM shown") == 11)
    db = server.start().connect()
    wait_until(lambda: last_load(db) == ("full", 11))
    assert bag(pg, "shown") == bag(db, "items")

    server.stop()
    shutil.copy(server.folder / "millpond.duckdb", server.folder / "backup")
    db = server.start().connect()
    db.execute(f"UPDATE items SET label = 'later' WHERE id = 1; {REFRESH}")
    assert (last_load(db), bag(pg, "shown")) == (("changes", 2), bag(db, "items"))

    server.stop()
    shutil.copy(server.folder / "backup", server.folder / "millpond.duckdb")
    db = server.start().connect()
    wait_until(lambda: bag(pg, "shown") == bag(db, "items"))
    assert one(pg, "SELECT count(*) FROM starts") == 4


def test_two_servers_share_a_ttl_and_one_takes_over(start_server, tmp_path, target, pg):
    pg.execute("CREATE TABLE source AS SELECT 1 AS id; CREATE TABLE loads (at timestamptz DEFAULT clock_timestamp())")
    count = script("MATVIEW_BEFORE_LOAD_SCRIPT", "INSERT INTO pg.public.loads DEFAULT VALUES")
    servers = [start_server(config=config_for(target), folder=tmp_path / name) for name in "ab"]
    for server in servers:
        options = (TABLE, STATUS, count, "MATVIEW_SHARE_SCOPE 'VDB'", "MATVIEW_TTL 400")
        publish(server.connect(), *options, query="FROM pg.public.source")
    wait_until(lambda: status_in_table(pg)[3] >= 4)
    servers[0].kill()
    pg.execute("UPDATE source SET id = 2")
    wait_until(lambda: rows(pg, "TABLE shown") == [(2,)])
    assert one(pg, "SELECT min(gap) >= '400 ms' FROM (SELECT at - lag(at) OVER (ORDER BY at) AS gap FROM loads) g")


@pytest.fixture(scope="module")
def troubled(tmp_path_factory, target):
    """Besides `pg`, it has a target that never answers, and some whose URLs are wrong."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        urls = {
            "silent": f"postgresql://ann:hunter2@127.0.0.1:{silent.getsockname()[1]}/x?connect_timeout=3",
            "stranger": f"postgresql://hunter2:hunter2@127.0.0.1:{target.port}/x",
            "malformed": "postgresql://ann:hunter2%zz@127.0.0.1:1/x",
        }
        more = "".join(f'[targets.{name}]\nurl = "{url}"\n' for name, url in urls.items())
        with ForkedServer(tmp_path_factory.mktemp("troubled"), config=config_for(target, more)) as server:
            yield server


def test_a_dead_target_holds_up_no_other_view(troubled, pg):
    with troubled.fresh_database() as endpoint, endpoint.connect() as db, endpoint.connect() as other:
        db.execute(ITEMS)
        for number in range(6):
            options = "MATVIEW_STATUS_TABLE 'silent.public.status', MATVIEW_ONERROR_ACTION 'IGNORE'"
            create = f"CREATE MATERIALIZED VIEW d{number} TRIGGER ON UPDATE OPTIONS ({options}) AS FROM items"
            with ThreadPoolExecutor() as pool:
                # Once the view has committed, the statement only waits for its load.
                creating = pool.submit(db.execute, create)
                wait_until(lambda count=number: len(rows(other, "FROM pipeline_targets()")) > count)
                db.cancel_safe()
                creating.result()
        db.execute(f"CREATE MATERIALIZED VIEW v TRIGGER ON UPDATE OPTIONS ({TABLE}) AS FROM d0")
        db.execute("DELETE FROM items WHERE id > 0")
        wait_until(lambda: rows(pg, "TABLE shown") == [(0, "item 0")])


@pytest.mark.parametrize("name", ["stranger", "malformed"])
def test_credentials_appear_nowhere(troubled, name):
    with troubled.fresh_database() as endpoint, endpoint.connect() as db:
        heard = notices(db)
        publish(db, f"MATERIALIZED_TABLE '{name}.public.t'", query="SELECT 1")
        with pytest.raises(psycopg.errors.ConnectionFailure) as caught:
            db.execute(f"FROM {name}.public.t")
        tables = ("pipeline_targets()", "pipeline_run_logs()", "__millpond__.publications", "pg_stat_activity")
        everything = repr([heard, str(caught.value), troubled.log, *(rows(db, f"FROM {each}") for each in tables)])
    assert f"Cannot connect to target '{name}'" in everything.replace("\\", "") and "hunter2" not in everything


def test_connections_that_are_cut_at_random_lose_and_repeat_nothing(db, pg):
    generator = random.Random(3)
    db.execute(f"CREATE MATERIALIZED VIEW v TRIGGER ON UPDATE OPTIONS ({TABLE}, {STATUS}) AS SELECT id % 3 FROM items")
    cut = """
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE application_name = 'millpond' AND datname = current_database()
    """
    with ThreadPoolExecutor() as pool:
        for number in range(10, 30):
            db.execute(f"INSERT INTO items VALUES ({number}, ''); DELETE FROM items WHERE id = {number // 2}")
            cutting = pool.submit(lambda pause: (time.sleep(pause), pg.execute(cut)), generator.uniform(0, 0.1))
            with suppress(psycopg.errors.ConnectionFailure):
                db.execute(REFRESH)
            cutting.result()
    db.execute(REFRESH)
    assert (bag(pg, "shown"), status_in_table(pg)[:3]) == (bag(db, "v"), (True, "LOADED", 20))
