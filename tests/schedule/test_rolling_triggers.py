"""TRIGGER ON UPDATE wakes when a row is due to enter or leave a rolling window."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random

from tests.planning.rolling import TimedPond
from tests.support.waiting import wait_until

ON_UPDATE = "CREATE OR REPLACE MATERIALIZED VIEW v TRIGGER ON UPDATE AS"


def next_refresh(rig):
    [(due,)] = rig.sql("SET TimeZone = 'UTC'; SELECT next_refresh_at FROM pipeline_views() WHERE name = 'v'")
    return due.replace(tzinfo=UTC) - rig.time


def test_a_view_wakes_for_each_row_that_is_due(rig):
    pond = TimedPond(rig)
    pond.run("CREATE TABLE e AS SELECT unnest([-50, 30, 7230, 200000]) AS n, now() + to_seconds(n) AS ts")
    rig.sql("CREATE MATERIALIZED VIEW minute AS FROM e WHERE ts > now() - INTERVAL 1 MINUTE AND ts <= now()")
    rig.sql(f"{ON_UPDATE} SELECT list(n ORDER BY n) FROM minute")
    for seconds, rows in [(10, None), (1, None), (19, [30]), (1, [30]), (59, None), (1, None), (7139, [7230])]:
        assert next_refresh(rig) == timedelta(seconds=seconds)
        rig.wait(seconds=seconds)
        assert rig.sql("FROM v") == [(rows,)]
    assert rig.runs() == 4

    rig.wait(seconds=-7190)
    assert rig.sql("FROM v") == [([30],)]
    pond.run("INSERT INTO e VALUES (45, now() + INTERVAL 5 SECOND)")
    rig.wait()
    rig.wait(seconds=5)
    assert rig.sql("FROM v") == [([30, 45],)]

    rig.engine.close()
    rig.time += timedelta(hours=3)
    rig.open()
    assert rig.sql("FROM v") == [(None,)]
    for seconds in (86460, 86460, 200000 - 45 - 3 * 3600 - 2 * 86460):
        assert next_refresh(rig) == timedelta(seconds=seconds)
        rig.wait(seconds=seconds)
    assert rig.sql("FROM v") == [([200000],)]


def test_a_date_wakes_at_the_views_midnight_and_a_local_time_when_the_clocks_go_back(rig):
    rig.time = datetime(2030, 10, 26, 12, tzinfo=UTC)
    rig.sql("SET TimeZone = 'Europe/Oslo'; CREATE TABLE e AS SELECT TIMESTAMP '2030-10-27 02:30' AS ts")
    rig.sql(f"{ON_UPDATE} SELECT count(*) FROM e WHERE ts::DATE = current_date")
    assert next_refresh(rig) == timedelta(hours=10)
    rig.wait(hours=10)
    assert rig.sql("FROM v") == [(1,)]
    rig.sql(f"SET TimeZone = 'Europe/Oslo'; {ON_UPDATE} SELECT count(*) FROM e WHERE ts <= localtimestamp")
    for seconds, rows in [(9000, 1), (1, 1), (1799, 0), (1800, 1)]:
        assert seconds - 60 < next_refresh(rig).total_seconds() <= seconds
        rig.wait(seconds=seconds)
        assert rig.sql("FROM v") == [(rows,)]


def test_a_wave_has_one_now(rig):
    """The clock goes on each time that it is read, and each row must be in exactly one of two views."""
    TimedPond(rig).run("CREATE TABLE e AS SELECT now() + to_seconds(range) AS ts FROM range(100)")
    rig.sql(
        "CREATE MATERIALIZED VIEW past AS FROM e WHERE ts <= now();"
        "CREATE MATERIALIZED VIEW future AS FROM e WHERE ts > now();"
        "CREATE MATERIALIZED VIEW both_ AS SELECT count(*) FROM (FROM past UNION ALL FROM future);"
        "CREATE MATERIALIZED VIEW missed AS SELECT count(*) FROM future WHERE ts <= now()"
    )
    seconds = count(1)
    rig.in_transaction = lambda started: rig.time + timedelta(seconds=next(seconds))
    for _ in range(3):
        rig.sql("REFRESH ALL MATERIALIZED VIEWS")
        assert rig.sql("FROM both_, missed") == [(100, 0)]
    assert rig.sql("SELECT count(*) > 3 FROM past") == [(True,)]


def test_the_time_races_commits_and_looks_at_staleness(rig):
    pond, random = TimedPond(rig), Random(0)
    query = "SELECT k, count(*), min(ts) FROM e WHERE ts BETWEEN now() - INTERVAL 9 SECOND AND now() GROUP BY k"
    rig.sql(f"CREATE TABLE e (k INT, ts TIMESTAMPTZ); {ON_UPDATE} {query}")

    def write(key):
        writer = TimedPond(rig, rig.engine.connect())
        for number in range(15):
            writer.run(f"INSERT INTO e SELECT {key}, now() + to_seconds(range * 3) FROM range(-4, 4)")
            writer.run(f"DELETE FROM e WHERE k = {key} AND hash(ts, {number}) % 7 = 0")

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, key) for key in range(2)]
        while not all(each.done() for each in writers):
            rig.time += timedelta(seconds=random.randint(-2, 3))
            rig.engine.scheduler.wake()
            pond.stale()
        for each in writers:
            each.result()
    for _ in range(4):
        rig.wait(seconds=2)
        pond.assert_same("FROM v", query)
    assert pond.stale() == set()
    assert rig.sql("SELECT count(*) FROM pipeline_refreshes() WHERE method IS NULL OR method = 'full'") == [(1,)]


def test_the_real_clock_in_postgresqls_dialect(db):
    db.execute("SET sql_dialect = postgres; SET TimeZone = 'Asia/Kathmandu'; CREATE TABLE e (n int, ts timestamptz)")
    query = (
        "SELECT n / 2 AS half FROM e WHERE ts <= now() AND ts > current_timestamp - '7 days'::interval"
        " AND ts::date >= current_date - 7 AND extract(epoch FROM ts) > extract(epoch FROM clock_timestamp()) - 1e6"
        " AND ts AT TIME ZONE 'UTC' >= date_trunc('month', now() AT TIME ZONE 'UTC') - interval '1 month'"
        " AND to_char(ts, 'YYYY') >= to_char(now() - interval '1 year', 'YYYY')"
    )
    db.execute(f"CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL STRICT AS {query}")
    with db.transaction():
        db.execute(
            "INSERT INTO e VALUES (3, now()), (5, now() + interval '0.3 seconds'), (7, now() - interval '8 days')"
        )
        db.execute("REFRESH MATERIALIZED VIEW v")
        assert db.execute("FROM v").fetchall() == [(1,)]
    db.execute("ALTER MATERIALIZED VIEW v ADD TRIGGER ON UPDATE")  # Earlier, a run could conflict with that REFRESH.
    wait_until(lambda: db.execute("FROM v ORDER BY 1").fetchall() == [(1,), (2,)])
