"""Statements that name a target's tables, and OPTION NOCACHE."""

import asyncio
from datetime import date
from decimal import Decimal
from functools import partial

import asyncpg
import psycopg
import pytest

from millpond_dialect.classifying.classify import classify
from millpond_dialect.errors import SqlError
from millpond_engine.app.engine import Engine
from millpond_engine.model.privileges import Role
from millpond_engine.model.settings import EngineSettings
from tests.publish.helpers import TABLE, bag, publish
from tests.support.checks import fails, one, rows


@pytest.fixture
def remote(pg):
    pg.execute(
        "CREATE TABLE remote (id int PRIMARY KEY, label text DEFAULT 'none'); INSERT INTO remote VALUES (1), (20)"
    )


def test_a_statement_on_one_target_runs_there(db, pg):
    db.execute("CREATE TABLE pg.public.made (id serial, n numeric, at date, tags text[])")
    assert db.execute("INSERT INTO pg.public.made (n, tags) VALUES (7, '{a}'), (0.123456789012345, NULL)").rowcount == 2
    update = "UPDATE pg.public.made SET at = %s WHERE pg.public.made.id = %s AND tags[1] = %s RETURNING at"
    assert db.execute(update, [date(2020, 1, 2), 1, "a"]).fetchall() == [(date(2020, 1, 2),)]
    query = "SELECT 7 / 2, sum(n), sum(n) AS sum, max(tags), '::1'::inet::text FROM {}made"
    assert rows(db, query.format("pg.public.")) == rows(pg, query.format(""))
    assert one(db, "SELECT sum(n) FROM pg.public.made") == Decimal("7.123456789012345")
    db.execute("TRUNCATE pg.public.made; execute pg.native('COMMENT ON TABLE made IS ''it''''s mine''')")
    assert rows(pg, "SELECT count(*), obj_description('made'::regclass) FROM made") == [(0, "it's mine")]
    db.execute("DROP TABLE pg.public.made")
    with fails("42P01", "Target 'pg'"):
        db.execute("FROM pg.public.made")


@pytest.mark.parametrize(
    "statement",
    [
        "TRUNCATE pg.public.remote, items",
        "TRUNCATE items, pg.public.remote",
        "DROP TABLE IF EXISTS pg.public.remote, items CASCADE",
        "DROP TABLE public.items, pg.public.remote",
        "ALTER TABLE items ADD FOREIGN KEY (id) REFERENCES pg.public.remote",
    ],
)
def test_a_local_name_never_means_the_targets_table_of_that_name(db, pg, remote, statement):
    pg.execute("CREATE TABLE items AS SELECT 1 AS id")
    with fails("0A000", "both"):
        db.execute(statement)
    assert rows(pg, "TABLE items") == [(1,)]


def test_ddl_on_a_target_takes_postgresqls_forms(db, pg, remote):
    for statement in (
        "CREATE TABLE pg.public.more (id int, n int)",
        "ALTER TABLE IF EXISTS ONLY pg.public.more ADD a int, ADD FOREIGN KEY (id) REFERENCES pg.public.remote",
        "CREATE INDEX by_n ON pg.public.more (n, a)",
        "COMMENT ON COLUMN pg.public.more.n IS 'a count'",
        "ANALYZE (SKIP_LOCKED) pg.public.more (n, a), pg.public.remote",
        "DROP INDEX IF EXISTS pg.public.by_n",
        "TRUNCATE ONLY pg.public.remote, ONLY pg.public.more",
        "DROP TABLE pg.public.remote, pg.public.more",
    ):
        db.execute(statement)
    assert rows(pg, "SELECT FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_schema_may_be_called_as_a_target_is(db):
    db.execute("CREATE SCHEMA pg; CREATE TABLE pg.t (c int); COMMENT ON COLUMN pg.t.c IS 'here'")
    assert one(db, "SELECT col_description('pg.t'::regclass, 1)") == "here"


def test_duckdbs_own_queries_read_a_targets_table(db, remote):
    for verb in ("DESCRIBE", "DESC", "SUMMARIZE"):
        assert [row[:2] for row in rows(db, f"{verb} pg.public.remote")] == [("id", "INTEGER"), ("label", "VARCHAR")]
    assert rows(db, "PIVOT pg.public.remote ON label IN ('none') USING sum(id)") == [(21,)]


def test_a_column_on_a_target_may_be_declared_long(db, pg):
    db.execute("CREATE TABLE pg.public.counted (long long not null)")
    db.execute("INSERT INTO pg.public.counted (long) VALUES (1)")
    assert rows(pg, "SELECT long, pg_typeof(long)::text FROM counted") == [(1, "bigint")]


def test_prepared_statements_are_described_without_running(database, pg, remote):
    async def run():
        client = await asyncpg.connect(database.url())
        await client.execute("CREATE MATERIALIZED VIEW v AS FROM items")
        insert = await client.prepare("INSERT INTO pg.public.remote FROM v WHERE id > $1 OPTION NOCACHE")
        assert one(pg, "SELECT count(*) FROM remote") == 2
        await insert.fetch(7)
        found = [
            await client.fetchval("SELECT label FROM pg.public.remote WHERE id = $1", 9),
            await client.fetchval("SELECT count(*) FROM items JOIN pg.public.remote USING (id) WHERE id > $1", 1),
            await client.fetchval("CALL SYSADMIN.loadMatView($1, $2, $3)", "public", "v", False),
        ]
        await client.close()
        return found

    assert asyncio.run(run()) == ["item 9", 2, 10]


def test_local_and_remote_tables_together(db, publishing_server, remote):
    assert rows(db, "SELECT items.label, remote.label FROM items JOIN pg.public.remote USING (id)") == [
        ("item 1", "none")
    ]
    db.execute("CREATE TABLE kept AS FROM pg.public.remote; INSERT INTO kept SELECT r.* FROM pg.public.remote r")
    assert one(db, "SELECT sum(id) FROM kept") == 42
    db.execute("COPY pg.public.remote TO 'data/remote.csv'")
    assert (publishing_server.data / "remote.csv").read_text() == "id,label\n1,none\n20,none\n"
    assert rows(db, "FROM duckdb_tables() WHERE temporary AND table_name LIKE '%scratch%'") == []
    for statement in ("DELETE FROM pg.public.remote USING items", "CREATE VIEW p AS FROM pg.public.remote"):
        with fails("0A000"):
            db.execute(statement)


def test_insert_sends_local_rows(db, pg, remote):
    assert db.execute("INSERT INTO pg.public.remote (id) SELECT id + 100.4 FROM items WHERE id < 2").rowcount == 2
    db.execute("WITH one AS (FROM items WHERE id = 2) INSERT INTO pg.public.remote BY NAME SELECT label, id FROM one")
    upsert = "INSERT INTO pg.public.remote AS r SELECT a.* FROM items a JOIN items b ON a.id = b.id WHERE a.id = 1"
    assert rows(db, upsert + " ON CONFLICT (id) DO UPDATE SET label = r.label || '!' RETURNING label") == [("none!",)]
    with fails("23505"):
        db.execute("INSERT INTO pg.public.remote FROM items")
    with fails("42601"):
        db.execute("INSERT INTO pg.public.remote SELECT *, 1 FROM items")
    assert rows(pg, "TABLE remote ORDER BY 1") == [
        (1, "none!"),
        (2, "item 2"),
        (20, "none"),
        (100, "none"),
        (101, "none"),
    ]


def test_an_insert_of_local_rows_takes_parameters_in_any_clause(database, db, remote):
    insert = (
        "INSERT INTO pg.public.remote BY POSITION FROM items WHERE id = {} ON CONFLICT (id) DO UPDATE SET label = {}"
    )
    assert one(db, insert.format("%s", "%s") + " RETURNING label", 1, "it's") == "it's"
    assert db.execute(insert.format(1, "%s"), ["second"]).rowcount == 1

    async def prepared():
        client = await asyncpg.connect(database.url())
        label = await client.fetchval(insert.format("$2", "repeat(remote.label, $1)") + " RETURNING label", 2, 1)
        await client.close()
        return label

    assert asyncio.run(prepared()) == "secondsecond"


def test_writes_to_a_target_follow_the_clients_transaction(db, pg, remote):
    for end, count in (("ROLLBACK", 2), ("COMMIT", 10)):
        db.execute("BEGIN; DELETE FROM pg.public.remote; INSERT INTO pg.public.remote FROM items")
        assert (one(db, "SELECT count(*) FROM pg.public.remote"), one(pg, "SELECT count(*) FROM remote")) == (10, 2)
        db.execute(end)
        assert one(pg, "SELECT count(*) FROM remote") == count
    for statements, state in (
        ("BEGIN; DELETE FROM pg.public.remote; DELETE FROM items", "25001"),
        ("BEGIN; DELETE FROM items; DELETE FROM pg.public.remote", "25001"),
        ("BEGIN READ ONLY; DELETE FROM pg.public.remote", "25006"),
        ("BEGIN READ ONLY; execute pg.native('DELETE FROM remote')", "25006"),
    ):
        with fails(state):
            db.execute(statements)
        db.execute("COMMIT")
    assert bag(pg, "remote") == bag(db, "items") and one(db, "SELECT count(*) FROM items") == 10


@pytest.mark.parametrize(
    "query", ["SELECT missing FROM pg.public.remote", "SELECT 1 / (id - 20) FROM pg.public.remote"]
)
def test_a_write_to_a_target_outlasts_a_failed_read_that_is_rolled_back(db, pg, remote, query):
    with db.transaction():
        db.execute("DELETE FROM pg.public.remote WHERE id = 1")
        with pytest.raises(psycopg.Error, match="Target 'pg'"), db.transaction():
            db.execute(query)
    assert rows(pg, "SELECT id FROM remote") == [(20,)]


def test_copy_loads_a_targets_table(db, pg, remote):
    with db.cursor().copy("COPY pg.public.remote (id) FROM STDIN") as copy:
        copy.write_row([5])
    assert rows(pg, "TABLE remote ORDER BY id") == [(1, "none"), (5, "none"), (20, "none")]


def test_a_slow_statement_on_a_target_times_out(db, remote):
    db.execute("SET statement_timeout = 200")
    with fails("57014"):
        db.execute("SELECT pg_sleep(200) FROM pg.public.remote")


def test_a_view_copies_its_remote_sources_on_each_run(db, pg, remote):
    db.execute("CREATE MATERIALIZED VIEW v AS SELECT remote.* FROM pg.public.remote JOIN items ON items.id = remote.id")
    pg.execute(
        "ALTER TABLE remote ADD more int; INSERT INTO remote SELECT generate_series(2, 30000) ON CONFLICT DO NOTHING"
    )
    db.execute("REFRESH MATERIALIZED VIEW v")
    assert rows(db, "FROM v ORDER BY id") == rows(pg, "SELECT * FROM remote WHERE id < 10 ORDER BY id")
    assert ("pg.public.remote", "opaque", "v") in rows(db, "FROM pipeline_lineage()")
    assert rows(db, "SELECT is_active, is_incremental FROM pipeline_views()") == [(True, False)]


def test_nocache_reads_the_named_views_or_all_of_them_live(db):
    db.execute("""
        CREATE SCHEMA other; CREATE TABLE other.items AS SELECT 0 AS id;
        CREATE MATERIALIZED VIEW low CONSTRAINT odd EXPECT (id % 2 = 1) ON VIOLATION DROP ROW AS FROM items;
        CREATE VIEW plain AS FROM low;
    """)
    publish(db, "MATVIEW_TTL 3600000", name="high", query="SELECT count(*) AS n FROM plain")
    db.execute("INSERT INTO items VALUES (11, ''), (12, ''); SET search_path = other, public")
    query = "SELECT public.high.n, (SELECT count(*) FROM plain) FROM public.high "
    options = ("", "OPTION NOCACHE low", "OPTION NOCACHE high", "OPTION NOCACHE high, low", "OPTION NOCACHE")
    assert [rows(db, query + option)[0] for option in options] == [(5, 5), (5, 6), (5, 5), (6, 6), (6, 6)]
    with fails("42P01"):
        db.execute(query + "OPTION NOCACHE missing")


def test_a_source_keeps_the_digits_of_a_numeric_that_has_no_scale(db, pg):
    pg.execute("CREATE TABLE source AS SELECT 1.5 AS usual, 1 / 3.0 AS long, ARRAY[1e-12] AS tiny, 1e30 AS large")
    db.execute("CREATE MATERIALIZED VIEW v AS FROM pg.public.source")
    assert rows(db, "FROM v") == rows(db, "FROM pg.public.source") == rows(pg, "TABLE source")
    assert one(db, "SELECT typeof(usual) FROM v") == "DECIMAL(38,10)"


def test_a_partitioned_view_of_a_remote_table_is_published(db, pg, remote):
    db.execute(f"CREATE MATERIALIZED VIEW v PARTITION BY id OPTIONS ({TABLE}) AS FROM pg.public.remote")
    pg.execute("UPDATE remote SET label = 'new'")
    assert one(db, "CALL SYSADMIN.updateMatView('public', 'v', 'id = 1')") == 2
    db.execute("REFRESH MATERIALIZED VIEW v")
    assert bag(pg, "shown") == bag(pg, "remote")


@pytest.mark.parametrize("role", [Role.READ_ONLY, Role.RESTRICTED])
def test_only_a_read_write_user_names_a_targets_tables(tmp_path, target, remote, role):
    settings = EngineSettings(database=":memory:", data_folder=tmp_path, targets={"pg": {"url": target.url()}})
    reads = ("FROM pg.public.remote", "DESCRIBE pg.public.remote", 'FROM range(1), "PG".public.remote')
    writes = ("DELETE FROM pg.public.remote", "CALL pg.native('SELECT 1')", "GRANT ALL ON pg.public.remote TO x")
    copy = "COPY pg.public.remote TO STDOUT"
    with Engine(settings) as engine, engine.connect(role=role) as session:
        attempts = [partial(session.execute, classify(sql)) for sql in (*reads, *writes)]
        attempts += [partial(session.describe, classify(reads[0])), partial(session.copies.open, classify(copy), copy)]
        for attempt in attempts:
            with pytest.raises(SqlError) as caught:
                attempt()
            assert caught.value.state == "42501"


def test_a_statement_may_leave_out_a_tables_children(db, pg, remote):
    pg.execute("CREATE TABLE child () INHERITS (remote); INSERT INTO child VALUES (1)")
    assert db.execute("UPDATE ONLY pg.public.remote r SET label = 'new' WHERE id = 1").rowcount == 1
    assert db.execute("UPDATE pg.public.remote * SET label = 'new' WHERE id = 1").rowcount == 2
    assert db.execute("DELETE FROM ONLY (pg.public.remote) WHERE id = 1").rowcount == 1


def test_a_targets_catalog_joins_local_tables_and_the_local_catalog(db, remote):
    join = "SELECT label FROM pg.pg_catalog.pg_class JOIN items ON id = pg_class.relnatts WHERE relname = 'remote'"
    assert rows(db, join) == [("item 2",)]
    columns = "SELECT column_name FROM {}information_schema.columns WHERE table_name = '{}'"
    both = f"{columns.format('pg.', 'remote')} INTERSECT {columns.format('', 'items')} ORDER BY 1"
    assert rows(db, both) == [("id",), ("label",)]


def test_repeatable_read_has_one_snapshot_of_a_target(db, pg, remote):
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM pg.public.remote")
    pg.execute("UPDATE remote SET label = 'theirs'")
    assert one(db, "SELECT max(r.label) FROM pg.public.remote r, items") == "none"
    with fails("40001"):
        db.execute("UPDATE pg.public.remote SET label = 'ours'")
    db.execute("ROLLBACK")
    for write in ("DELETE FROM items", "DELETE FROM pg.public.remote"):
        db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; FROM pg.public.remote; {write}; COMMIT")
    assert rows(db, "FROM items") == rows(pg, "TABLE remote") == []


def test_rows_on_a_target_stay_locked_until_the_transaction_ends(db, pg, remote):
    with db.transaction():
        db.execute("SELECT * FROM pg.public.remote WHERE id = 1 FOR UPDATE")
        assert rows(pg, "SELECT id FROM remote FOR UPDATE SKIP LOCKED") == [(20,)]


def test_a_target_follows_a_time_zone_that_is_set_in_the_transaction(db, pg):
    db.execute("BEGIN; CREATE TABLE pg.public.t (at timestamptz); SET TimeZone = 'Asia/Tokyo'")
    db.execute("INSERT INTO pg.public.t VALUES ('2024-01-01 09:00'); COMMIT")
    assert one(pg, "SELECT at::text FROM t") == "2024-01-01 00:00:00+00"


def test_an_insert_of_local_rows_obeys_the_tables_rules(db, pg, remote):
    pg.execute("CREATE TABLE t (id int); CREATE RULE r AS ON INSERT TO t DO INSTEAD INSERT INTO remote VALUES (new.id)")
    db.execute("INSERT INTO pg.public.t SELECT id FROM items WHERE id = 5")
    assert rows(pg, "SELECT id FROM remote ORDER BY 1") == [(1,), (5,), (20,)]


@pytest.mark.parametrize("table", ["sample", "key"])
def test_a_local_table_may_be_called_as_a_clause_is(db, pg, remote, table):
    pg.execute(f"CREATE TABLE {table} AS SELECT 20 AS id")
    db.execute(f"CREATE TABLE {table} AS SELECT 1 AS id")
    assert rows(db, f"SELECT id FROM pg.public.remote JOIN {table} USING (id)") == [(1,)]
    with fails("0A000"):
        db.execute(f"DELETE FROM pg.public.remote r USING {table} WHERE r.id = {table}.id")


def test_on_conflict_reads_only_the_targets_tables(db, pg, remote):
    pg.execute("CREATE TABLE items AS SELECT 'theirs' AS label")
    upsert = "INSERT INTO pg.public.remote FROM items WHERE id = 1 ON CONFLICT (id) DO UPDATE SET label = "
    with fails("0A000", "cannot read items"):
        db.execute(upsert + "(SELECT max(label) FROM items)")
    assert one(db, upsert + "(SELECT label FROM pg.public.items) RETURNING label") == "theirs"


def test_two_long_names_that_postgresql_cuts_alike_are_one_table(db):
    table = f"pg.public.{'t' * 63}"
    with fails("22023", "different tables"):
        publish(db, f"MATERIALIZED_TABLE '{table}'", f"MATERIALIZED_STAGE_TABLE '{table}_stage'")


def test_columns_that_differ_only_in_case_are_never_confused(db, pg):
    pg.execute('CREATE TABLE t AS SELECT 1 AS "A", 2 AS a')
    assert rows(db, "SELECT a FROM pg.public.t") == [(2,)]
    for sql in ("SELECT a FROM pg.public.t, items", "INSERT INTO pg.public.t (A) SELECT id FROM items"):
        with fails("42702"):
            db.execute(sql)
    with fails("42702"), db.cursor().copy('COPY pg.public.t ("A") FROM STDIN'):
        pass


def test_an_insert_of_local_rows_overrides_an_identity_only_when_told_to(db, pg):
    pg.execute("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY)")
    with pytest.raises(psycopg.Error, match="non-DEFAULT"):
        db.execute("INSERT INTO pg.public.t SELECT max(id) FROM items")
    db.execute("INSERT INTO pg.public.t OVERRIDING SYSTEM VALUE SELECT max(id) FROM items")
    assert rows(pg, "TABLE t") == [(9,)]


def test_select_into_makes_no_table_on_the_target(db, pg, remote):
    with pytest.raises(psycopg.Error):
        db.execute("DELETE FROM pg.public.remote; SELECT * INTO kept FROM pg.public.remote")
    assert one(pg, "SELECT to_regclass('kept')") is None


def test_nocache_finds_a_views_sources_on_the_views_own_path(db):
    db.execute("""
        CREATE MATERIALIZED VIEW low AS FROM items; CREATE MATERIALIZED VIEW high AS SELECT count(*) FROM low;
        CREATE SCHEMA other; CREATE MATERIALIZED VIEW other.low AS SELECT 1 AS id;
        DELETE FROM items WHERE id = 0; SET search_path = other
    """)
    assert rows(db, "FROM public.high OPTION NOCACHE") == [(9,)]


def test_a_view_reads_its_remote_source_in_its_own_time_zone(db, pg):
    pg.execute(
        "CREATE VIEW days AS SELECT date_part('day', at) FROM (VALUES ('2024-01-01 23:00Z'::timestamptz)) t (at)"
    )
    db.execute("SET TimeZone = 'UTC'; CREATE MATERIALIZED VIEW v AS FROM pg.public.days")
    db.execute("SET TimeZone = 'Asia/Tokyo'; REFRESH MATERIALIZED VIEW v")
    assert rows(db, "FROM v") == [(1,)]


@pytest.mark.parametrize("query", ["FROM listed()", "FROM query_table('v')", "FROM 'v' WHERE id > %s"])
def test_nocache_never_reads_a_views_stored_rows(db, query):
    db.execute("CREATE MATERIALIZED VIEW v AS FROM items; CREATE MACRO listed() AS TABLE FROM v")
    with fails("0A000", "NOCACHE"):
        db.execute(f"{query} OPTION NOCACHE", [1] * query.count("%s"))


def test_a_table_that_a_run_did_not_find_is_missing_in_the_lineage(db, pg):
    kind = "SELECT source_kind FROM pipeline_lineage() WHERE view_name = 'reader'"
    pg.execute("CREATE TABLE there (n int)")
    db.execute("CREATE MATERIALIZED VIEW reader AS FROM pg.public.there")
    pg.execute("ALTER TABLE there RENAME TO away")
    with fails("42P01"):
        db.execute("REFRESH MATERIALIZED VIEW reader")
    assert rows(db, kind) == [("missing",)]
    pg.execute("ALTER TABLE away RENAME TO there")
    db.execute("REFRESH MATERIALIZED VIEW reader")
    assert rows(db, kind) == [("opaque",)]
