"""Lakes on a store that fails, a server that is killed during a commit, and wrong configurations."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from millpond_dialect.errors import SqlError
from millpond_engine.app.engine import Engine
from millpond_engine.model.lakes import LakeName
from millpond_engine.model.settings import EngineSettings
from millpond_engine.remote.lakes.lakes import Lakes
from tests.lakes.tables import DeltaLake, IcebergLake, orders
from tests.support.checks import fails, one, rows
from tests.support.embedded import run
from tests.support.faulty_s3 import FaultyS3
from tests.support.s3 import KEY_ID, SECRET, secret_fields, secret_section


@pytest.fixture
def store(s3):
    with FaultyS3(s3) as faulty:
        yield faulty


def bucket_of(lake):
    return lake.root.split("/")[2]


def test_a_kill_just_after_the_lakes_commit_repeats_no_change(start_server, s3, store, tmp_path):
    lakes = [DeltaLake("delta", s3.new_bucket(), s3), IcebergLake("ice", s3.new_bucket(), tmp_path / "ice.db", s3)]
    server = start_server(config="".join(lake.config for lake in lakes) + secret_section(store.port))
    server.psql("CREATE TABLE t AS SELECT 0 AS n")
    for lake in lakes:
        table, view = lake.table("t"), f"v_{lake.name}"
        server.psql(f"CREATE MATERIALIZED VIEW {view} OPTIONS (MATERIALIZED_TABLE '{table.name}') AS FROM t")

        def kill_once_committed(request, table=table, process=server.process):
            if table.commit_count() > 1:
                process.kill()

        store.faults[bucket_of(lake)] = kill_once_committed
        with server.connect() as db, fails(None):
            db.execute("INSERT INTO t SELECT max(n) + 1 FROM t")
            db.execute(f"REFRESH MATERIALIZED VIEW {view}")
        server.kill()
        store.faults.clear()
        with server.start().connect() as db:
            db.execute(f"REFRESH MATERIALIZED VIEW {view}")
            assert table.commit_count() == 2
            db.execute("INSERT INTO t SELECT max(n) + 1 FROM t")
            db.execute(f"REFRESH MATERIALIZED VIEW {view}")
            assert (table.rows(), len(table.live_files())) == (Counter(rows(db, "FROM t")), 3)


def test_failures_of_the_store_give_the_cause_and_leave_the_rows(start_server, s3, store, tmp_path):
    cases = [
        (DeltaLake("a", s3.new_bucket(), s3), "", (403, "InvalidAccessKeyId"), "42501", "access is denied"),
        (IcebergLake("b", s3.new_bucket(), tmp_path / "b.db", s3), "", (503, "SlowDown"), "08006", "throttling"),
        # These fail only deltalake's own requests, whose answers quote the key.
        (DeltaLake("c", s3.new_bucket(), s3), "object_store", (403, "AccessDenied"), "58030", "403"),
        (DeltaLake("d", s3.new_bucket(), s3), "object_store", "silence", "58030", "time"),
    ]
    config = "".join(lake.config for lake, *_ in cases) + secret_section(store.port)
    config += secret_section(store.port, "hasty", scope=f"{cases[3][0].root}/", timeout_seconds=1)
    server = start_server(config=config)

    def check(lake, agent, fault, state, cause):
        table, view = lake.table("t").create(orders([1, 2])), f"v_{lake.name}"
        with server.connect() as db:
            db.execute(f"CREATE MATERIALIZED VIEW {view} AS SELECT id FROM {table.name}")
            table.delete("id = 1")
            store.faults[bucket_of(lake)] = lambda request: fault if agent in request.headers["User-Agent"] else None
            with fails(state, f"^[^\n]*{cause}[^\n]*$"):
                db.execute(f"REFRESH MATERIALIZED VIEW {view}")
            assert one(db, f"SELECT count(*) FROM {view}") == 2
            del store.faults[bucket_of(lake)]
            db.execute(f"REFRESH MATERIALIZED VIEW {view}")
            assert rows(db, f"FROM {view}") == [(2,)]

    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(lambda case: check(*case), cases))
    shown = server.log + server.psql("FROM pipeline_run_logs()")
    assert not [word for word in (KEY_ID, SECRET, "Traceback") if word in shown]


def test_deltalake_takes_no_credentials_from_the_environment(s3, store, tmp_path, monkeypatch):
    table, seen = DeltaLake("lake", s3.new_bucket(), s3).table("t").create(orders([1])), []
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "dummy-from-the-environment")
    store.faults[bucket_of(table.lake)] = lambda request: seen.append(str(request.headers))
    for changes in ({}, {"key_id": None, "secret": None}):
        local = {"database": ":memory:", "data_folder": tmp_path, "allow_paths": [table.root]}
        settings = EngineSettings(**local, secrets={"store": secret_fields(store.port, **changes)})
        seen.clear()
        with Engine(settings) as engine, suppress(SqlError):  # The store may refuse an anonymous request.
            run(engine.connect(), f"FROM delta_scan('{table.root}')")
        assert any("object_store" in each for each in seen)
        assert [each for each in seen if "from-the-environment" in each] == []


def test_a_catalog_on_glue(s3, bucket, tmp_path):
    lake = {"type": "iceberg", "catalog_type": "glue", "warehouse": bucket, "glue": {"endpoint": s3.endpoint_url}}
    secrets = {"store": secret_fields(s3.port)}
    with Engine(
        EngineSettings(database=":memory:", data_folder=tmp_path, lakes={"g": lake}, secrets=secrets)
    ) as engine:
        session = engine.connect()
        run(session, "CREATE TABLE t AS SELECT 1 AS n")
        run(session, "CREATE MATERIALIZED VIEW v OPTIONS (MATERIALIZED_TABLE 'g.ns.t') AS FROM t")
        assert run(session, "UPDATE t SET n = 2; REFRESH MATERIALIZED VIEW v; FROM g.ns.t") == [(2,)]


def test_wrong_configurations_say_what_is_wrong(tmp_path, monkeypatch):
    def engine(name, **lake):
        return Engine(EngineSettings(database=":memory:", data_folder=tmp_path, lakes={name: lake}))

    with pytest.raises(SqlError, match="has the name of a database"):
        engine("temp", type="delta", path=str(tmp_path))
    with engine("ice", type="iceberg", uri="unknown://user:hunter2@/") as started, pytest.raises(SqlError) as caught:
        run(started.connect(), "FROM ice.a.b")
    assert "unknown://user:***@" in caught.value.message
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with engine("lake", type="delta", path=str(tmp_path)) as started:
        for name in ("lake.a.b", "delta_scan('a')"):
            with pytest.raises(SqlError, match=r"needs the extra millpond\[lake\]"):
                run(started.connect(), f"FROM {name}")


def test_the_environment_cannot_redirect_a_delta_table(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_SQS", "http://127.0.0.1:1")
    assert (
        Lakes(EngineSettings(allow_paths=["s3://bucket/"])).table(LakeName(("s3://bucket/t",))).root == "s3://bucket/t"
    )
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    with pytest.raises(SqlError, match="AWS_ENDPOINT_URL is set"):
        Lakes(EngineSettings(allow_paths=["s3://bucket/"])).table(LakeName(("s3://bucket/t",)))
