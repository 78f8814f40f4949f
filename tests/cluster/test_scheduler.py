"""Views on a scheduler and workers that were started by hand, in another working directory than the server."""

import itertools
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deltalake
import pytest

from benchmarks.harness import TPCH_TABLES
from benchmarks.refresh import QUERIES
from millpond_engine.app.engine import Engine
from millpond_engine.model.settings import EngineSettings
from tests.cluster.helpers import ON_CLUSTER, cluster_section, last_run, write_sales
from tests.planning.harness import Pond
from tests.planning.scenario import Scenario
from tests.support.checks import (
    assert_equals_its_query,
    bag,
    fails,
    first_column,
    notices,
    one,
    refresh,
    rows,
    view_info,
)
from tests.support.dask import Dask
from tests.support.server import Server
from tests.support.waiting import wait_until

KILLS = int(os.environ.get("MILLPOND_KILLS", 1))
BY_SHOP = "SELECT shop, sum(kg) AS kg, count(DISTINCT kg) AS sizes FROM 'data/{}/*.parquet' GROUP BY shop"
SLOW = "SELECT n % 5 AS k, sum(hash(i) % 9) AS h FROM 'data/{}/*.parquet', range(n) r(i) GROUP BY 1"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask")) as started:
        started.start_workers(2)
        yield started


@pytest.fixture(scope="module")
def server(dask, tmp_path_factory):
    section = cluster_section("scratch", scheduler=dask.address, large_input=30_000, timeout_seconds=10)
    with Server(tmp_path_factory.mktemp("server"), config=section) as started:
        yield started


@pytest.fixture
def database(server):
    with server.fresh_database() as endpoint:
        yield endpoint
    wait_until(lambda: not scratch_files(server))


@pytest.fixture
def folder(server):
    """The name of a new folder in the server's data folder."""
    name = f"files{next(_numbers)}"
    (server.data / name).mkdir()
    return name


def scratch_files(server):
    return list((server.folder / "scratch").rglob("*"))


def write_numbers(db, folder, n):
    for number in range(4):
        db.execute(f"COPY (SELECT {n and n + number}::BIGINT AS n) TO 'data/{folder}/{number}.parquet'")


def start_endless_run(pool, db, other, folder):
    """Returns the future of a REFRESH that is under way on the workers. The view holds one NULL."""
    write_numbers(db, folder, 0)
    query = f"SELECT sum(hash(i)) AS h FROM 'data/{folder}/*.parquet', range(n) r(i)"
    db.execute(f"CREATE MATERIALIZED VIEW v {ON_CLUSTER} REFRESH POLICY FULL AS {query}")
    write_numbers(db, folder, 10**13)
    refreshing = pool.submit(db.execute, "REFRESH MATERIALIZED VIEW v")
    wait_until(lambda: refreshing.done() or "tasks done" in str(view_info(other, "v", "progress")))
    return refreshing


@pytest.mark.parametrize(("form", "half"), [("parquet", 0), ("delta", 1)])
def test_tpch(server, db, folder, form, half):
    """Doubles lose their last digits, which depend on the order of addition. The benchmark runs all 22 on both."""
    generator, path = Path(sys.executable).with_name("tpchgen-cli"), server.data / folder
    subprocess.run([generator, "parquet", "-s", "0.01", "--parts=2", f"--output-dir={path}"], check=True)
    for table in TPCH_TABLES:
        if form == "delta":
            deltalake.convert_to_deltalake(path / table)
        source = f"delta_scan('{path / table}')" if form == "delta" else f"'data/{folder}/{table}/*.parquet'"
        db.execute(f"CREATE VIEW {table} AS FROM {source}")
    for name, query in list(QUERIES.items())[half::2]:
        db.execute(f"CREATE MATERIALIZED VIEW {name} {ON_CLUSTER} REFRESH POLICY FULL AS {query}")
        ours, theirs = (bag(db, f"SELECT left(COLUMNS(*)::VARCHAR, 14) FROM ({x})") for x in (f"FROM {name}", query))
        assert ours == theirs and last_run(db, name)[1] > 1, name


def test_a_random_pipeline_is_built_there_and_refreshed_here(dask, tmp_path):
    cluster = {"scheduler": dask.address, "scratch": str(tmp_path / "scratch"), "task_size": 2000}
    with Engine(EngineSettings(database=":memory:", data_folder=tmp_path, cluster=cluster)) as engine:
        scenario = Scenario(Pond(engine.connect()), 7, ON_CLUSTER)
        scenario.play(views=3, rounds=3)
        assert scenario.incremental and scenario.pond.run("SELECT sum(tasks) > 0 FROM pipeline_refreshes()") == [
            (True,)
        ]


def test_files_in_key_order_are_joined_by_key_range(db, folder):
    """The two sides are cut at different keys, and one has NULLs. A later file then spoils the order."""
    write_sales(db, f"data/{folder}", range(8))
    for number in range(6):
        keys = f"range({number * 1300}, {number * 1300 + 1300}) r(n)"
        lines = f"SELECT nullif(n, 40) AS id, hash(n, i) % 1000 AS price FROM {keys}, range(12) s(i) ORDER BY n"
        db.execute(f"COPY ({lines}) TO 'data/{folder}/lines{number}.parquet'")
    sides = f"'data/{folder}/lines*.parquet' l LEFT JOIN 'data/{folder}/sales*.parquet' s ON l.id = s.id"
    query = f"SELECT l.id, median(price * kg) AS paid, count(*) AS n FROM {sides} GROUP BY l.id"
    create = f"CREATE MATERIALIZED VIEW v {ON_CLUSTER} REFRESH POLICY FULL AS {query}"
    assert "by key range" in str(rows(db, f"EXPLAIN {create}"))
    db.execute(create)
    assert bag(db, "FROM v") == bag(db, query) and last_run(db, "v")[1] > 1
    db.execute(f"COPY (FROM 'data/{folder}/lines*.parquet' WHERE id % 2 = 0) TO 'data/{folder}/lines9.parquet'")
    assert refresh(db, "v") == "full"


def test_a_large_input_goes_there_and_a_small_change_does_not(db, folder):
    query = BY_SHOP.format(folder)
    write_sales(db, f"data/{folder}", range(2))
    assert "Compute: here, because of inputs with less than 30.0KB of files" in first_column(
        db, f"EXPLAIN CREATE MATERIALIZED VIEW v AS {query}"
    )
    write_sales(db, f"data/{folder}", range(2, 9))
    plan = first_column(db, f"EXPLAIN CREATE MATERIALIZED VIEW v AS {query}")
    assert plan[plan.index("Compute: on the cluster") + 1].startswith("  Stage 1, 2 tasks: read data/")
    expectation = "CONSTRAINT most EXPECT (shop > 0) ON VIOLATION QUARANTINE"
    db.execute(f"CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL AS {query}")
    db.execute(f"CREATE MATERIALIZED VIEW checked {expectation} AS {query}")
    db.execute(f"CREATE MATERIALIZED VIEW here {expectation} PROPERTIES ('compute' = 'local') AS {query}")
    assert [last_run(db, view)[1] > 1 for view in ("v", "checked", "here")] == [True, True, False]
    for reading in ("FROM {}", "FROM pipeline_quarantine('{}')"):
        assert bag(db, reading.format("checked")) == bag(db, reading.format("here"))
    write_sales(db, f"data/{folder}", [9])
    assert (refresh(db, "v"), last_run(db, "v")[1]) == ("incremental", 0)


def test_workers_have_the_views_settings_dialect_and_time(db, folder):
    write_sales(db, f"data/{folder}", range(3))
    moment = "TIMESTAMPTZ '2020-01-01 20:00Z' + to_hours(id)"
    db.execute("SET TIME ZONE 'Asia/Tokyo'; SET sql_dialect = postgres; SET default_null_order = 'nulls_first'")
    db.execute(f"""
        CREATE MATERIALIZED VIEW v {ON_CLUSTER} AS
        SELECT ({moment})::DATE AS day, time_slice({moment}, INTERVAL 7 DAY) AS week, sum(kg / 7) AS sevens
        FROM 'data/{folder}/*.parquet' WHERE {moment} < now() GROUP BY 1, 2""")
    assert last_run(db, "v")[1] > 1
    assert_equals_its_query(db, "v")


def test_a_view_that_cannot_go_there_says_why(db, folder):
    write_sales(db, f"data/{folder}", range(2))
    db.execute(f"CREATE MATERIALIZED VIEW v {ON_CLUSTER} AS SELECT random() FROM 'data/{folder}/*.parquet'")
    assert "computed here because of random()" in one(db, "SELECT last_reason FROM pipeline_views() WHERE name = 'v'")


def test_a_tasks_error_names_its_worker_and_changes_nothing(db, folder):
    write_sales(db, f"data/{folder}", range(3))
    query = f"SELECT CASE WHEN id < 2700 THEN '1' ELSE 'many' END::INT AS n FROM 'data/{folder}/*.parquet'"
    db.execute(f"CREATE MATERIALIZED VIEW v {ON_CLUSTER} AS {query}")
    write_sales(db, f"data/{folder}", [3])
    with fails("22P02", r"Worker worker\d+ failed: Could not convert string 'many'"):
        db.execute("REFRESH MATERIALIZED VIEW v FULL")
    assert one(db, "SELECT count(*) FROM v") == 2700


def test_a_cancel_stops_the_tasks_and_keeps_the_old_rows(db, other, folder):
    heard = notices(db)
    with ThreadPoolExecutor(1) as pool, fails("57014"):
        refreshing = start_endless_run(pool, db, other, folder)
        wait_until(lambda: any("on the cluster, 0 of" in each for each in heard) or refreshing.done())
        other.execute("CANCEL REFRESH MATERIALIZED VIEW v")
        refreshing.result()
    assert rows(db, "FROM v") == [(None,)]
    write_numbers(db, folder, 5)
    assert refresh(db, "v") == "full"


def test_a_killed_worker_costs_a_retry(dask, db, other, folder):
    query, chance = SLOW.format(folder), random.Random(1)
    write_numbers(db, folder, 4_000_000)
    db.execute(f"CREATE MATERIALIZED VIEW v {ON_CLUSTER} REFRESH POLICY FULL AS {query}")
    expected, milliseconds = (
        bag(db, query),
        one(db, "SELECT duration_ms FROM pipeline_refreshes() WHERE view_name = 'v'"),
    )
    for _ in range(KILLS):
        with ThreadPoolExecutor(1) as pool:
            refreshing = pool.submit(db.execute, "REFRESH MATERIALIZED VIEW v FULL")
            time.sleep(chance.uniform(0.1, 0.9) * milliseconds / 1000)
            dask.kill(chance.choice(dask.workers))
            refreshing.result()
        assert bag(db, "FROM v") == expected
        dask.start_workers(1)


def test_a_worker_that_cannot_do_the_work_is_named(dask, server, db, folder):
    write_sales(db, f"data/{folder}", range(9))
    [name] = dask.start_workers(1, "--preload", "import duckdb; duckdb.__version__ = '1.0.0'")
    try:
        with fails("0A000", rf"Worker {name} failed: it has DuckDB 1.0.0, and the server has 2\."):
            for _ in range(20):
                db.execute(f"CREATE OR REPLACE MATERIALIZED VIEW v {ON_CLUSTER} AS {BY_SHOP.format(folder)}")
                db.execute("DROP MATERIALIZED VIEW v")
    finally:
        dask.kill(name)


def test_a_killed_server_leaves_the_old_rows_and_cleans_up_at_its_next_start(server, folder):
    with ThreadPoolExecutor(1) as pool, server.connect() as db, server.connect() as other:
        refreshing = start_endless_run(pool, db, other, folder)
        server.kill()
        assert refreshing.exception() and scratch_files(server)
    with server.start().connect() as db:
        wait_until(lambda: not scratch_files(server))
        assert rows(db, "FROM v") == [(None,)]
        write_numbers(db, folder, 5)
        assert refresh(db, "v") == "full"
        db.execute("DROP MATERIALIZED VIEW v")


def test_a_lost_scheduler_leaves_the_old_rows(dask, db, other, folder):
    with ThreadPoolExecutor(1) as pool, fails("08006", "The cluster at tcp://127.0.0.1"):
        refreshing = start_endless_run(pool, db, other, folder)
        dask.kill("scheduler")
        refreshing.result()
    assert rows(db, "FROM v") == [(None,)]
    for name in dask.workers:
        dask.kill(name)
    dask.start_scheduler().start_workers(2)
    write_numbers(db, folder, 5)
    assert refresh(db, "v") == "full"
