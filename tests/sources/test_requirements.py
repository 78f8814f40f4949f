"""A server or table that cannot be followed gives the statement that mends it, and nothing is left behind."""

import re
from dataclasses import replace

import psycopg
import pytest

from tests.sources.helpers import (
    ITEMS,
    NOTES,
    assert_same,
    await_failure,
    config_for,
    follow,
    left_upstream,
    logical_postgres,
    standby_names,
)
from tests.support.checks import fails, hidden, notices, rows
from tests.support.relay import Relay
from tests.support.waiting import wait_until


def refusal(db, sqlstate, statement="CREATE SOURCE shop FROM app FOR TABLES (public.items)"):
    """Return the error's message, and the first statement of its hint."""
    with pytest.raises(psycopg.Error) as caught:
        db.execute(statement)
    assert caught.value.sqlstate == sqlstate, caught.value
    assert not rows(db, "FROM pipeline_sources()") and "shop" not in hidden(db, "duckdb_schemas", "schema_name")
    mend = re.search(r"[Rr]un (.*?) there", caught.value.diag.message_hint)
    return caught.value.diag.message_primary, mend and mend[1]


@pytest.mark.parametrize(
    ("fault", "sqlstate"),
    [
        ("ALTER TABLE items DROP CONSTRAINT items_pkey", "55000"),
        ("ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id) DEFERRABLE", "55000"),
        ("ALTER TABLE items REPLICA IDENTITY NOTHING", "55000"),
        ("ALTER TABLE items SET UNLOGGED", "55000"),
        (
            "DROP TABLE items; CREATE TABLE items (id int, price int) PARTITION BY LIST (id);"
            "CREATE TABLE rest PARTITION OF items DEFAULT; INSERT INTO items VALUES (1);"
            "ALTER TABLE items OWNER TO app",
            "55000",
        ),
        ("ALTER ROLE app NOREPLICATION", "42501"),
        ("REVOKE CREATE ON DATABASE app FROM app", "42501"),
        ("REVOKE SELECT ON items FROM app", "42501"),
        ("REVOKE USAGE ON SCHEMA public FROM app", "42501"),
        ("ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY", "42501"),
    ],
    ids=lambda value: value[:60],
)
def test_the_hint_mends_it(db, pg, admin, fault, sqlstate):
    pg.execute(ITEMS)
    admin.execute(f"ALTER ROLE app NOBYPASSRLS; {fault}")
    _, mend = refusal(db, sqlstate)
    assert left_upstream(admin) == []
    admin.execute(f"UPDATE items SET price = 1; {mend}")
    follow(db, "items")
    admin.execute("UPDATE items SET price = 2")
    assert_same(db, admin, "items")


def test_a_role_that_only_reads_uses_the_owners_publication(db, pg, admin):
    admin.execute(f"{ITEMS}; GRANT SELECT (id, price) ON items TO app")
    _, mend = refusal(db, "42501")
    admin.execute(mend.replace("name", "theirs") + " WITH (publish = 'insert')")
    create = "CREATE SOURCE shop FROM app FOR TABLES (public.items (id, price)) PUBLICATION theirs"
    admin.execute(refusal(db, "55000", create)[1])
    hints = []
    db.add_notice_handler(
        lambda notice: 'sends "label"' in notice.message_primary and hints.append(notice.message_hint)
    )
    db.execute(create)
    admin.execute("UPDATE items SET price = 2")
    assert_same(db, admin, "items", columns="id, price")
    db.execute("DROP SOURCE shop")
    admin.execute(re.search(r"Run (.*?) there", hints.pop())[1])
    db.execute(create)
    assert not hints


def test_without_a_free_slot(db, pg):
    pg.execute(f"{ITEMS}; {NOTES}")
    pg.execute(
        "SELECT pg_create_physical_replication_slot('taken' || n, temporary => true) FROM generate_series(1, 10) n"
    )
    assert refusal(db, "53400")[1] == "ALTER SYSTEM SET max_replication_slots = 12"
    pg.execute("SELECT pg_drop_replication_slot('taken1')")
    follow(db, "items", "notes")
    pg.execute("ALTER TABLE items ADD stock int DEFAULT 1; DELETE FROM notes WHERE id = 1")
    assert_same(db, pg, "items", "notes")


def test_a_server_that_is_not_ready(start_server):
    with logical_postgres(wal_level="replica", max_slot_wal_keep_size=-1) as postgres, Relay(postgres.port) as relay:
        (postgres.folder / "data/pg_hba.conf").write_text("host all locked all scram-sha-256\nhost all all all trust\n")
        with postgres.connect() as pg:
            pg.execute(f"{ITEMS}; CREATE ROLE locked LOGIN PASSWORD 'right'; SELECT pg_reload_conf()")
        endpoints = {"app": replace(postgres.endpoint, port=relay.port)}
        endpoints["locked"] = replace(postgres.endpoint, user="locked:hunter2")
        server = start_server(config=config_for("timeout_seconds = 1", **endpoints))
        db = server.connect()
        assert refusal(db, "55000")[1] == "ALTER SYSTEM SET wal_level = logical"
        message, _ = refusal(db, "08006", "CREATE SOURCE shop FROM locked FOR SCHEMA public")
        assert message == "Cannot connect to source server 'locked': the login was refused"
        postgres.stop()
        postgres.start(wal_level="logical")
        relay.stall(after_bytes=1500)
        assert refusal(db, "08006")[0] == "No answer from source server 'app' for 1 seconds"
        relay.flow()
        heard = notices(db)
        follow(db, "items")
        assert len(heard) == 1 and "WARNING: source server 'app' sets no max_slot_wal_keep_size" in heard[0]
        assert "hunter2" not in server.log


def test_a_read_only_transaction_can_look_but_not_change(db, pg):
    pg.execute(ITEMS)
    follow(db, "items")
    db.execute("SET default_transaction_read_only = on")
    assert rows(db, "SHOW CREATE SOURCE shop")
    with fails("25006"):
        db.execute("DROP SOURCE shop")


def test_commits_are_never_made_to_wait_for_millpond(db, pg, admin):
    pg.execute(ITEMS)
    for names in "*", 'ANY 1 (other, "Millpond")':
        with standby_names(admin, names):
            assert refusal(db, "55000")[1].startswith("ALTER SYSTEM SET synchronous_standby_names")
    follow(db, "items")
    with standby_names(admin, "*"):
        assert "synchronous standby" in await_failure(db, "items")
        wait_until(lambda: not rows(admin, "SELECT FROM pg_stat_replication"))
    pg.execute("DELETE FROM items WHERE id = 1")
    assert_same(db, pg, "items")
