"""Refreshes beside other transactions."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.pipeline.checks import assert_equals_its_query, fails, one, refresh, rows, view_info
from tests.pipeline.conftest import TOTALS
from tests.support.waiting import wait_until


def test_pipeline_statements_see_a_transactions_writes_and_roll_back_with_it(totals, other):
    with totals.transaction(force_rollback=True):
        totals.execute("DELETE FROM sacks WHERE id > 1; CREATE MATERIALIZED VIEW ids AS SELECT id, note FROM sacks")
        assert refresh(totals, "totals") == "incremental"
        assert (one(totals, "SELECT count(*) FROM ids"), one(other, "SELECT count(*) FROM totals")) == (1, 3)
        assert rows(other, "SELECT name FROM pipeline_status()") == [("totals",)]
        totals.execute("DROP MATERIALIZED VIEW totals")
    assert rows(totals, "SELECT name FROM pipeline_status()") == [("totals",)]
    assert refresh(totals, "totals") == "none"


def test_a_run_that_fails_aborts_the_transaction_and_is_logged(sacks):
    sacks.execute("BEGIN; DELETE FROM sacks WHERE id = 1")
    with fails("23514"):
        sacks.execute("CREATE MATERIALIZED VIEW v CONSTRAINT c EXPECT (kg > 0) ON VIOLATION FAIL UPDATE AS FROM sacks")
    with fails("25P02"):
        sacks.execute("SELECT 1")
    assert sacks.execute("COMMIT").statusmessage == "ROLLBACK"
    assert rows(sacks, "SELECT view_name, success FROM pipeline_run_logs()") == [("v", False)]
    assert one(sacks, "SELECT count(*) FROM sacks") == 4


def test_an_async_refresh_starts_at_commit(totals, other):
    with totals.transaction():
        totals.execute("DELETE FROM sacks; REFRESH MATERIALIZED VIEW totals ASYNC")
        assert view_info(other, "totals", "next_refresh_at") is None
    wait_until(lambda: rows(other, "FROM totals") == [])


def test_a_dashboard_that_never_commits_sees_refreshes(totals, other):
    for isolation, sees_it in (("READ COMMITTED", True), ("REPEATABLE READ", False)):
        other.execute(f"BEGIN ISOLATION LEVEL {isolation}")
        before = rows(other, "FROM totals ORDER BY ALL")
        totals.execute("UPDATE sacks SET kg = kg + 1; REFRESH MATERIALIZED VIEW totals FULL")
        assert (rows(other, "FROM totals ORDER BY ALL") != before) is sees_it
        other.execute("ROLLBACK")


def test_a_late_commit_is_not_lost(totals, other):
    totals.execute("CREATE MATERIALIZED VIEW slow AS SELECT sum(kg) FROM sacks")
    other.execute("BEGIN; INSERT INTO sacks VALUES (5, 'late', 1, NULL)")
    for id_ in range(6, 30):
        totals.execute(f"DELETE FROM sacks WHERE id = 0; INSERT INTO sacks VALUES ({id_}, 'early', 1, NULL)")
        totals.execute(f"BEGIN; INSERT INTO sacks VALUES ({-id_}, 'never', 1, NULL); ROLLBACK")
        if id_ % 6 == 0:
            assert refresh(totals, "totals") == "incremental"
    other.execute("COMMIT")
    assert refresh(totals, "totals") == refresh(totals, "slow") == "incremental"
    assert refresh(totals, "totals") == "none"


@pytest.mark.parametrize("first", ["INSERT INTO sacks VALUES (5, 'late', 1, NULL)", "FROM sacks"])
def test_a_writer_that_was_open_when_the_view_was_made_is_seen_or_refused(sacks, other, first):
    other.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {first}")
    sacks.execute(TOTALS)
    with contextlib.suppress(psycopg.errors.SerializationFailure):
        other.execute("DELETE FROM sacks WHERE id = 1; COMMIT")
    other.execute("ROLLBACK")
    refresh(sacks, "totals")


def test_a_view_made_from_an_old_snapshot_does_not_trust_itself(sacks, other):
    sacks.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM sacks")
    other.execute("INSERT INTO sacks VALUES (5, 'unseen', 1, NULL)")
    sacks.execute(f"{TOTALS}; REFRESH MATERIALIZED VIEW totals; COMMIT")
    assert view_info(sacks, "totals", "is_stale") is True
    assert [refresh(sacks, "totals") for _ in range(2)] == ["full", "none"]


def test_a_new_reader_misses_nothing_that_was_pruned_or_widened_meanwhile(totals, other):
    totals.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM sacks")
    other.execute("INSERT INTO sacks VALUES (5, 'unseen', 1, 'x')")
    totals.execute("CREATE MATERIALIZED VIEW notes AS SELECT note FROM sacks; COMMIT")
    assert (refresh(totals, "totals"), refresh(totals, "notes")) == ("incremental", "full")


def test_two_runs_of_one_view(totals, other):
    totals.execute("DELETE FROM sacks WHERE id = 1")
    other.execute("BEGIN; REFRESH MATERIALIZED VIEW totals")
    with fails("40001"), totals.transaction():
        totals.execute("DELETE FROM sacks WHERE id = 2")
        totals.execute("REFRESH MATERIALIZED VIEW totals")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(refresh, totals, "totals")
        wait_until(lambda: rows(other, "FROM pg_stat_activity WHERE query LIKE 'REFRESH%' AND state = 'active'"))
        other.execute("COMMIT")
        assert waiting.result() == "none"


def test_ddl_in_a_transaction_does_not_conflict_with_a_refresh(totals, other):
    other.execute("DELETE FROM sacks WHERE id = 1")
    totals.execute("BEGIN; CREATE TABLE next AS FROM sacks LIMIT 1")
    other.execute("REFRESH MATERIALIZED VIEW totals")
    totals.execute("DROP TABLE sacks; ALTER TABLE next RENAME TO sacks; COMMIT")
    assert refresh(other, "totals") == "full"


def test_writers_refreshes_and_new_views_at_once(totals, database):
    totals.execute("CREATE MATERIALIZED VIEW live TRIGGER ON UPDATE AS SELECT count(*) n, sum(kg) kg FROM totals")

    def write(seed):
        chance = random.Random(seed)
        with database.connect() as db:
            for step in range(60):
                id_, kg = seed * 100 + chance.randrange(12), chance.randrange(50)
                statements = [
                    f"INSERT OR REPLACE INTO sacks VALUES ({id_}, 'f{kg % 3}', {kg}, 'n{step}')",
                    f"UPDATE sacks SET kg = kg + 1 WHERE id = {id_}",
                    f"DELETE FROM sacks WHERE id = {id_}",
                ]
                db.execute(chance.choices(statements, [3, 2, 1])[0])

    def define():
        with database.connect() as db:
            for step, column in enumerate(["note", "id", "kg"] * 2):
                db.execute(f"CREATE MATERIALIZED VIEW v{step} AS SELECT {column}, count(*) FROM sacks GROUP BY 1")
                with db.transaction():
                    db.execute("REFRESH ALL MATERIALIZED VIEWS")
                db.execute(f"ALTER TABLE sacks ALTER note SET DEFAULT '{step}'")

    with ThreadPoolExecutor(4) as pool:
        for task in [pool.submit(define), *(pool.submit(write, seed) for seed in (1, 2, 3))]:
            task.result()
    wait_until(lambda: not view_info(totals, "live", "is_stale"))
    for name, _, _ in rows(totals, "REFRESH ALL MATERIALIZED VIEWS"):
        assert_equals_its_query(totals, name)
