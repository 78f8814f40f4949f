"""Schedules fire. The timed ones are tested on an engine whose clock the test moves."""

from datetime import datetime, timedelta
from types import SimpleNamespace

from tests.support.checks import last_method, notices, one, rows
from tests.support.rig import Rig
from tests.support.waiting import wait_until


def test_an_interval_fires_and_logs_the_first_of_each_stretch_of_idle_runs(rig):
    rig.sql("CREATE MATERIALIZED VIEW v SCHEDULE EVERY 1 HOUR AS FROM t; INSERT INTO t VALUES (2)")
    rig.wait(minutes=59)
    assert rig.runs() == 0
    rig.wait(minutes=1)
    assert (rig.runs(), len(rig.sql("FROM v"))) == (1, 2)
    rig.wait(hours=1)
    assert rig.sql("SELECT next_refresh_at FROM pipeline_views()") == [(datetime(2030, 5, 1, 15),)]
    rig.wait(hours=1)
    rig.sql("INSERT INTO t VALUES (3)")
    for _ in range(3):
        rig.wait(hours=1)
    logged = rig.sql(
        "SELECT method FROM pipeline_refreshes() JOIN pipeline_run_logs() USING (run_id)"
        " WHERE trigger = 'schedule' ORDER BY run_id"
    )
    assert logged == [("incremental",), ("none",)] * 2


def test_a_lone_change_shows_in_a_view_before_its_dependents_run(rig):
    rig.sql("CREATE MATERIALIZED VIEW v TRIGGER ON UPDATE AS FROM t")
    rig.sql("CREATE MATERIALIZED VIEW w TRIGGER ON UPDATE AS SELECT count(*) FROM v")
    commits = []

    def notice_commit(transactor, unit):
        commits.append({table.name for table in unit.footprint.tables} & {"v", "w"})

    rig.engine.transactors.listeners.insert(0, SimpleNamespace(notice_commit=notice_commit))
    for _ in range(5):  # Only views that have proved quick could share a transaction.
        rig.wait(seconds=1)
        rig.sql("INSERT INTO t VALUES (2)")
    assert list(filter(None, commits)) == [{"v"}, {"w"}] * 5
    assert rig.sql("FROM w") == [(6,)]


def test_cron_takes_the_defining_sessions_zone(rig):
    rig.session.db.configure("TimeZone", "Asia/Tokyo")
    rig.sql("CREATE MATERIALIZED VIEW v SCHEDULE CRON '0 6 * * *' AS SELECT random()")
    rig.wait(hours=8, minutes=59)
    assert rig.runs() == 0
    rig.wait(minutes=1)
    assert rig.runs() == 1


def test_downtime_is_caught_up_once_and_only_if_a_tick_was_missed(rig):
    rig.sql("CREATE MATERIALIZED VIEW v SCHEDULE EVERY 1 HOUR AS FROM t")
    for down, runs in ((timedelta(minutes=10), 0), (timedelta(days=3), 1)):
        rig.wait(hours=1 - runs)
        rig.sql("INSERT INTO t VALUES (2)")
        rig.engine.close()
        rig.time += down
        rig.open()
        assert rig.runs() == runs


def test_pause_resume_and_changing_the_schedule(rig):
    rig.sql("CREATE MATERIALIZED VIEW v TRIGGER ON UPDATE AS FROM t; ALTER MATERIALIZED VIEW v PAUSE SCHEDULE")
    rig.sql("INSERT INTO t VALUES (2)")
    assert rig.runs() == 0
    rig.sql("ALTER MATERIALIZED VIEW v RESUME SCHEDULE")
    assert rig.runs() == 1
    rig.sql("ALTER MATERIALIZED VIEW v ALTER SCHEDULE EVERY 5 MINUTES; INSERT INTO t VALUES (3)")
    assert rig.runs() == 1
    rig.wait(minutes=5)
    rig.sql("ALTER MATERIALIZED VIEW v DROP SCHEDULE; INSERT INTO t VALUES (4)")
    rig.wait(days=1)
    assert rig.runs() == 2


def test_at_most_every_merges_a_burst(rig):
    rig.sql("CREATE MATERIALIZED VIEW v TRIGGER ON UPDATE AT MOST EVERY INTERVAL 1 MINUTE AS FROM t")
    for n in range(5):
        rig.sql(f"INSERT INTO t VALUES ({n})")
    assert rig.runs() == 1
    rig.wait(minutes=1)
    assert (rig.runs(), len(rig.sql("FROM v"))) == (2, 6)


def test_failures_back_off(rig):
    rig.sql(
        "CREATE MATERIALIZED VIEW v TRIGGER ON UPDATE CONSTRAINT c EXPECT (n > 0) ON VIOLATION FAIL UPDATE AS FROM t"
    )
    rig.sql("INSERT INTO t VALUES (0)")
    for _ in range(20):
        rig.wait(seconds=1)
    assert rig.runs() == 5
    rig.sql("UPDATE t SET n = 5")
    rig.wait(seconds=10)
    assert rig.sql("FROM v") == [(5,), (5,)]


def test_one_schedule_drives_a_chain_but_not_a_manual_view(rig):
    rig.sql("""
        CREATE MATERIALIZED VIEW a AS FROM t; CREATE MATERIALIZED VIEW b AS FROM a;
        CREATE MATERIALIZED VIEW held REFRESH MANUAL AS FROM t;
        CREATE MATERIALIZED VIEW v TRIGGER ON UPDATE AS FROM b UNION ALL FROM held; UPDATE t SET n = 2""")
    assert rig.sql("FROM v ORDER BY n") == [(1,), (2,)]
    rig.sql("REFRESH MATERIALIZED VIEW held")
    assert rig.sql("FROM v") == [(2,), (2,)]


def test_a_schedule_follows_changes_to_the_views_that_it_drives(rig):
    rig.sql("""
        CREATE TABLE u AS SELECT 5 AS n; CREATE MATERIALIZED VIEW a AS FROM t; CREATE MATERIALIZED VIEW b AS FROM a;
        CREATE MATERIALIZED VIEW v TRIGGER ON UPDATE DEPENDS ON (later) AS FROM b""")
    rig.sql("ALTER MATERIALIZED VIEW a AS FROM u; UPDATE u SET n = 6")
    assert rig.sql("FROM v") == [(6,)]
    rig.sql("CREATE MATERIALIZED VIEW later AS FROM t; UPDATE t SET n = 2")
    assert rig.sql("FROM later") == [(2,)]
    rig.sql("ALTER MATERIALIZED VIEW a REFRESH MANUAL; UPDATE u SET n = 7")
    assert rig.sql("FROM v") == [(6,)]
    rig.sql("DROP MATERIALIZED VIEW v; UPDATE t SET n = 3")
    assert rig.sql("FROM later") == [(2,)]


def test_continuous_mode_runs_a_diamond_once(tmp_path):
    with Rig(tmp_path, mode="continuous") as rig:
        rig.sql("""
            CREATE MATERIALIZED VIEW a AS FROM t; CREATE MATERIALIZED VIEW b AS FROM a;
            CREATE MATERIALIZED VIEW c AS FROM t; CREATE MATERIALIZED VIEW v AS FROM b UNION ALL FROM c""")
        rig.sql("UPDATE t SET n = 2")
        assert (rig.sql("FROM v"), rig.runs()) == ([(2,), (2,)], 1)


def test_files_and_unseen_sources_are_polled(rig):
    folder = rig.settings.data_folder
    (folder / "a.csv").write_text("n\n1\n")
    rig.sql(f"CREATE MATERIALIZED VIEW v TRIGGER ON UPDATE AS FROM '{folder}/*.csv'")
    rig.sql("CREATE MATERIALIZED VIEW blind TRIGGER ON UPDATE AS SELECT count(*) FROM duckdb_tables()")
    (folder / "b.csv").write_text("n\n2\n")
    rig.wait(seconds=3)
    assert (len(rig.sql("FROM v")), rig.runs("blind")) == (2, 0)
    rig.wait(minutes=10)
    assert (rig.runs(), rig.runs("blind")) == (1, 1)


def test_schedules_fire_in_a_real_server(sacks):
    heard = notices(sacks)
    sacks.execute("""
        CREATE MATERIALIZED VIEW live SCHEDULE TRIGGER ON UPDATE AS SELECT count(*) FROM sacks;
        CREATE MATERIALIZED VIEW timed SCHEDULE EVERY 1 SECOND AS SELECT count(*) FROM sacks;
        CREATE MATERIALIZED VIEW cron SCHEDULE CRON '* * * * * *' AS SELECT count(*) FROM sacks""")
    sacks.execute("DELETE FROM sacks WHERE id = 1")
    wait_until(lambda: rows(sacks, "FROM live, timed, cron") == [(3, 3, 3)])
    assert last_method(sacks, "live") == "incremental"
    assert "[attach." in heard[0]
    sacks.execute("CREATE OR REPLACE TABLE sacks AS SELECT 1")
    wait_until(lambda: one(sacks, "FROM live") == 1)


def test_a_cron_schedule_ends_with_its_last_year(rig):
    rig.sql("CREATE MATERIALIZED VIEW v SCHEDULE CRON '0 0 6 1 6 ? 2030' AS SELECT random()")
    rig.wait(days=31)
    assert rig.runs() == 1
    rig.engine.close()
    rig.open()
    rig.wait(days=400)
    assert (rig.runs(), rig.sql("SELECT next_refresh_at FROM pipeline_views()")) == (1, [(None,)])
