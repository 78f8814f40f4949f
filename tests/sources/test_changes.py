"""Every kind of row change arrives exactly, through the stream and with no new copy."""

import os
import random

import pytest

from tests.sources.helpers import ITEMS, NOTES, REFRESH, assert_same, copies_made, follow, is_same, slot
from tests.support.checks import fails, one, refresh, rows
from tests.support.waiting import wait_until

ROUNDS = int(os.environ.get("MILLPOND_SOURCE_ROUNDS", "6"))
LARGE = "(SELECT string_agg(md5(n::text || {}), '') FROM generate_series(1, 100) n)"


@pytest.fixture(autouse=True)
def no_new_copy(server):
    before = copies_made(server)
    yield
    assert copies_made(server) == before, server.log


def test_changes_arrive_unasked_and_refresh_a_view(db, pg):
    pg.execute(ITEMS)
    follow(db, "items")
    assert is_same(db, pg, "items")
    db.execute("CREATE MATERIALIZED VIEW total SCHEDULE TRIGGER ON UPDATE AS SELECT sum(price) AS s FROM shop.items")
    pg.execute("INSERT INTO items VALUES (0, NULL, 7); UPDATE items SET price = 1 WHERE id > 90")
    pg.execute("DELETE FROM items WHERE id = 5; UPDATE items SET id = -id WHERE id < 4")
    wait_until(lambda: rows(db, "FROM total") == rows(pg, "SELECT sum(price) FROM items"))
    assert_same(db, pg, "items")
    assert one(db, "SELECT method FROM pipeline_refreshes() WHERE method <> 'none' ORDER BY run_id DESC LIMIT 1") == (
        "incremental"
    )


@pytest.mark.parametrize("identity", ["key", "two columns", "index", "full with key", "full", "partitioned"])
def test_random_changes_with_large_values(db, pg, identity):
    """Tiny ranges make keys collide and move. PostgreSQL leaves `big` and `huge` out when they do not change."""
    key = {"two columns": ", PRIMARY KEY (id, part)", "index": "", "full": ""}.get(identity, ", PRIMARY KEY (id)")
    pg.execute(
        f"CREATE TABLE t (id int NOT NULL, part text NOT NULL, n int, big text, huge text{key})"
        + " PARTITION BY HASH (id)" * (identity == "partitioned")
    )
    if identity == "partitioned":
        pg.execute("CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0)")
        pg.execute("CREATE TABLE t1 (huge text, big text, n int, part text NOT NULL, id int NOT NULL)")
        pg.execute("ALTER TABLE t ATTACH PARTITION t1 FOR VALUES WITH (MODULUS 2, REMAINDER 1)")
    if identity == "index":
        pg.execute("CREATE UNIQUE INDEX u ON t (id); ALTER TABLE t REPLICA IDENTITY USING INDEX u")
    if identity.startswith("full"):
        pg.execute("ALTER TABLE t REPLICA IDENTITY FULL")
    pg.execute("ALTER TABLE t ALTER big SET STORAGE EXTERNAL, ALTER huge SET STORAGE EXTERNAL")
    follow(db, "t")
    db.execute("CREATE MATERIALIZED VIEW v AS SELECT part, count(*), sum(n), max(big) FROM shop.t GROUP BY part")
    dice = random.Random(identity)

    def change():
        a, b, n = dice.randrange(8), dice.randrange(8), dice.choice(["NULL", 1, 2])
        big, huge = (dice.choice(["NULL", "''", *[LARGE.format(dice.randrange(3))] * 3]) for _ in range(2))
        is_free = "true" if identity == "full" else f"NOT EXISTS (SELECT FROM t WHERE id = {b})"
        return dice.choice(
            [
                *[f"INSERT INTO t VALUES ({a}, '{'xy'[b % 2]}', {n}, {big}, {huge}) ON CONFLICT DO NOTHING"] * 2,
                f"UPDATE t SET n = {n} WHERE id BETWEEN {a} AND {b}",
                f"UPDATE t SET big = {big} WHERE id = {a}",
                f"UPDATE t SET huge = {huge} WHERE id = {a}",
                *[f"UPDATE t SET id = {b} WHERE id = {a} AND {is_free}"] * 2,
                f"DELETE FROM t WHERE (tableoid, ctid) = (SELECT tableoid, ctid FROM t WHERE id = {a} LIMIT 1)",
            ]
        )

    for _ in range(ROUNDS):
        pg.execute(";".join(change() for _ in range(dice.choice([3, 20, 60]))))
        assert_same(db, pg, "t")
    refresh(db, "v")


def test_an_unchanged_large_value_survives_a_new_key_and_may_be_the_key(db, pg):
    pg.execute("CREATE TABLE t (k text PRIMARY KEY, n int, big text)")
    pg.execute("ALTER TABLE t ALTER k SET STORAGE EXTERNAL, ALTER big SET STORAGE EXTERNAL")
    pg.execute(f"INSERT INTO t VALUES (left({LARGE.format(1)}, 2400), 1, {LARGE.format(2)})")
    follow(db, "t")
    for change in "n = 2", "k = 'short'", "n = 3":
        pg.execute(f"UPDATE t SET {change}")
        assert_same(db, pg, "t")


def test_without_a_key_one_of_several_equal_rows_goes(db, pg):
    pg.execute("CREATE TABLE t (f float8, i interval, j json); ALTER TABLE t REPLICA IDENTITY FULL")
    pg.execute(
        "INSERT INTO t SELECT f, i, NULL FROM unnest('{0,0,-0}'::float8[]) f, unnest('{30 days,1 mon}'::interval[]) i"
    )
    follow(db, "t")
    for place in (6, 1, 3):
        pg.execute(f"DELETE FROM t WHERE ctid = '(0,{place})'")
        assert_same(db, pg, "t")


def test_truncate_is_applied_in_its_place(db, pg):
    pg.execute(f"{ITEMS}; {NOTES}")
    follow(db, "items", "notes")
    db.execute("CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM shop.items")
    pg.execute("UPDATE items SET price = 0; TRUNCATE items, notes; INSERT INTO items VALUES (1, 'again', 1)")
    assert_same(db, pg, "items", "notes")
    refresh(db, "v")


def test_a_transaction_of_several_chunks_is_applied_whole(db, other, pg):
    pg.execute("CREATE TABLE t (id int PRIMARY KEY, pad text)")
    follow(db, "t")
    pg.execute(
        "INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(1, 30000) n;"
        "UPDATE t SET id = -id WHERE id % 2 = 0; DELETE FROM t WHERE id % 3 = 0"
    )
    assert wait_until(lambda: one(other, "SELECT count(*) FROM shop.t")) == 20000
    assert_same(db, pg, "t", columns="id, md5(pad)")


def test_refresh_waits_for_an_asynchronous_commit(db, pg):
    pg.execute(f"{ITEMS}; SET synchronous_commit = off")
    follow(db, "items")
    for price in range(5):
        pg.execute(f"UPDATE items SET price = {price} WHERE id = 1")
        db.execute(REFRESH)
        assert one(db, "SELECT price FROM shop.items WHERE id = 1") == price


def test_writes_to_other_tables_hold_no_log(db, pg):
    pg.execute(f"{ITEMS}; {NOTES}")
    follow(db, "items")
    pg.execute("UPDATE notes SET body = 'changed'")
    end = one(pg, "SELECT pg_current_wal_lsn()")
    wait_until(lambda: slot(pg, f"confirmed_flush_lsn >= '{end}'"))


def test_inheriting_tables_are_followed_apart_and_unlisted_columns_left_out(db, pg):
    pg.execute(f"{ITEMS}; CREATE TABLE heir () INHERITS (items); INSERT INTO heir VALUES (1, 'heir', 1)")
    with fails("55000", "also shows the rows of public.heir"):
        follow(db, "items (price, id)")
    pg.execute("ALTER TABLE heir REPLICA IDENTITY FULL")
    follow(db, "items (price, id)", "heir")
    pg.execute("UPDATE items SET price = 3, label = 'other' WHERE id = 1")
    db.execute(REFRESH)
    assert rows(db, "FROM shop.items ORDER BY id") == rows(pg, "SELECT price, id FROM ONLY items ORDER BY id")
