"""pgbench, pg_dump and pg_restore, against Millpond and between it and PostgreSQL."""

from pathlib import Path

import pytest

from tests.clients.installed import output_of
from tests.support.checks import assert_same_outcomes, bag, fails, one, rows
from tests.support.programs import require_program

SCHEMA = Path(__file__).with_name("dumped.sql").read_text()
IN_POSTGRES = {"PGOPTIONS": "-c sql_dialect=postgres"}
RELATIONS = ("people", "orders", "lines", '"Sales"."Notes"', "wide", "totals", "best", "a_report")
DESCRIPTIONS = (
    "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 2200 AND contype <> 'c'",
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
    "SELECT obj_description('orders'::regclass), col_description('orders'::regclass, 3)",
    "SELECT matviewname FROM pg_matviews",
    "SELECT who, paid FROM wide",
)


def run(program, *arguments):
    return output_of(require_program(program), *arguments)


def assert_restored(source, copy):
    with source.connect() as original, copy.connect() as restored:
        for query in (*DESCRIPTIONS, *(f"SELECT * FROM {name}" for name in RELATIONS)):
            assert values(restored, query) == values(original, query) != []
        assert rows(restored, "INSERT INTO orders (amount) VALUES (1) RETURNING id, ticket, paid") == [(4, 115, False)]
        assert one(restored, "INSERT INTO people (name) VALUES ('new') RETURNING id") == 3
        with fails("23503"):
            restored.execute("INSERT INTO orders (person) VALUES (99)")
        assert one(restored, "INSERT INTO lines DEFAULT VALUES RETURNING id") == 2
        with fails("428C9"):
            restored.execute("UPDATE lines SET id = 9")
        with fails("23514"):
            restored.execute("INSERT INTO orders (amount) VALUES (0)")


def values(connection, query):
    return sorted(rows(connection, query), key=str)


@pytest.fixture(scope="module")
def source(shared_server):
    with shared_server.fresh_database() as endpoint:
        endpoint.psql(SCHEMA)
        yield endpoint


def test_pgbench_initializes_and_runs(database, db):
    run("pgbench", "--initialize", "--init-steps=dt", database.url())
    run("pgbench", "--initialize", "--foreign-keys", database.url())
    assert "processed: 5/5" in run("pgbench", "--transactions=5", database.url())
    total = one(db, "SELECT sum(delta) FROM pgbench_history")
    assert rows(db, "SELECT count(*), sum(abalance) FROM pgbench_accounts") == [(100_000, total)]
    assert one(db, "SELECT count(*) FROM pg_constraint WHERE conname LIKE 'pgbench%'") == 8
    run("pgbench", "--initialize", "--init-steps=d", database.url())


def test_a_plain_dump_restores_into_both(source, database, pg_database):
    dump = run("pg_dump", source.url())
    assert "__pipeline__" not in dump
    for copy in pg_database, database:
        copy.psql(dump)
        assert_restored(source, copy)


def test_a_custom_dump_of_one_schema_restores_into_both(source, database, pg_database, tmp_path):
    run("pg_dump", "--format=custom", '--schema="Sales"', f"--file={tmp_path / 'dump'}", source.url())
    for copy in pg_database, database:
        run("pg_restore", "--single-transaction", f"--dbname={copy.url()}", tmp_path / "dump")
        assert copy.psql('INSERT INTO "Sales"."Notes" DEFAULT VALUES; TABLE "Sales"."Notes"', "-q") == "1|é\n2|\n3|"
        assert copy.psql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == "0"


def test_a_dump_of_postgres_restores(database, pg_database, tmp_path):
    pg_database.psql(SCHEMA)
    run("pg_dump", "--format=custom", f"--file={tmp_path / 'dump'}", pg_database.url())
    run("pg_restore", f"--dbname={database.url()}", tmp_path / "dump")
    assert_restored(pg_database, database)


def test_clauses_are_restored_or_refused(shared_server, database, db, pg_database, tmp_path):
    db.execute("CREATE TABLE t AS SELECT range AS a, 'it''s' AS b FROM range(5)")
    db.execute("CREATE MATERIALIZED VIEW w AS SELECT a / 2 AS half FROM t; CREATE VIEW p AS SELECT a / 2 FROM t")
    db.execute(
        "CREATE MATERIALIZED VIEW v (x BIGINT NOT NULL, y)"
        " CONSTRAINT big EXPECT (x > 1 AND y <> 'no') ON VIOLATION DROP ROW"
        " DEPENDS ON (w) COMMENT 'Checked' SCHEDULE EVERY 1 DAY REFRESH POLICY INCREMENTAL AS SELECT a, b FROM t"
    )
    run("pg_dump", "--format=custom", f"--file={tmp_path / 'dump'}", database.url())
    dump = run("pg_restore", "--file=-", tmp_path / "dump")
    assert 'unrecognized parameter "millpond"' in pg_database.run_psql(stdin=dump).stderr
    with shared_server.fresh_database() as copy, copy.connect() as restored:
        run("pg_restore", f"--dbname={copy.url()}", tmp_path / "dump")
        expected = rows(db, "SHOW CREATE MATERIALIZED VIEW v")[0][1].replace('("w")', '("public"."w")')
        expected = expected.replace(database.dbname, copy.dbname).replace("FROM t", "FROM public.t")
        assert rows(restored, "SHOW CREATE MATERIALIZED VIEW v")[0][1] == expected
        for each in db, restored:
            each.execute("INSERT INTO t VALUES (7, 'new'); REFRESH MATERIALIZED VIEW v")
        for view in "v", "w", "p":
            assert bag(restored, f"FROM {view}") == bag(db, f"FROM {view}")


def test_a_views_settings_and_pause_are_restored_or_refused(shared_server, database, db, pg_database):
    db.execute("CREATE TABLE t (a int, seen timestamptz); INSERT INTO t VALUES (7, '2024-01-01 23:30Z'), (NULL, NULL)")
    db.execute("CREATE MATERIALIZED VIEW plain AS SELECT a / 2 AS half FROM t ORDER BY a DESC LIMIT 1")
    db.execute("CREATE MATERIALIZED VIEW paused SCHEDULE EVERY 1 DAY AS SELECT a FROM t")
    db.execute("ALTER MATERIALIZED VIEW paused PAUSE SCHEDULE; SET TimeZone = 'Asia/Tokyo'")
    db.execute("CREATE MATERIALIZED VIEW zoned AS SELECT seen::date AS day FROM t")
    db.execute("RESET TimeZone; SET integer_division = true; CREATE MATERIALIZED VIEW whole AS SELECT a / 2 FROM t")
    db.execute("RESET ALL; SET sql_dialect = postgres; CREATE MATERIALIZED VIEW typed AS SELECT a / 2 FROM t")
    dump = run("pg_dump", database.url())
    assert pg_database.run_psql(stdin=dump).stderr.count('unrecognized parameter "millpond"') == 3
    assert float(pg_database.psql("TABLE plain")) == 3.5
    with shared_server.fresh_database() as copy, copy.connect() as restored:
        copy.psql(dump, env={"PGTZ": "America/Lima", **IN_POSTGRES})
        for view in "plain", "zoned", "whole":
            assert bag(restored, f"FROM {view}") == bag(db, f"FROM {view}")
        assert "1.0" not in rows(restored, "SHOW CREATE MATERIALIZED VIEW plain")[0][1]
        assert rows(restored, "SELECT view_name, paused FROM __pipeline__.schedules") == [("paused", True)]
        restored.execute("ALTER TABLE t ALTER a TYPE numeric(3, 1); REFRESH MATERIALIZED VIEW typed")
        assert values(restored, "FROM typed") == [(3.5,), (None,)]


def test_indexed_expressions_and_translated_views_keep_their_meaning(shared_server, database, db, pg_database):
    db.execute("CREATE TABLE t (a int CHECK (a // 2 = 1), f float8); CREATE UNIQUE INDEX halves ON t ((a / 2))")
    db.execute("SET sql_dialect = postgres; CREATE VIEW v AS SELECT f * a AS product FROM t")
    db.execute("CREATE TABLE u AS SELECT 7 AS n; CREATE VIEW w (half) AS SELECT n / 2 * 1 FROM u")
    dump = run("pg_dump", database.url())
    with shared_server.fresh_database() as copy:
        for each in copy, pg_database:
            each.psql(dump, env=IN_POSTGRES if each is copy else None)
            assert each.psql("INSERT INTO t VALUES (2, 1.5), (3, 1); TABLE v", "-q") == "3\n3"
            assert "overflow" in each.run_psql(stdin="UPDATE t SET f = 1e308; TABLE v").stderr
        assert float(copy.psql("ALTER TABLE u ALTER n TYPE numeric(2, 1); SELECT half FROM w", "-q")) == 3.5


def test_domains_partitions_and_cascading_keys_of_postgres_are_restored(database, db, pg_database, pg):
    pg_database.psql(Path(__file__).with_name("restored.sql").read_text())
    done = database.run_psql("--set=ON_ERROR_STOP=1", stdin=run("pg_dump", pg_database.url()), env=IN_POSTGRES)
    assert (done.returncode, done.stderr.count("is a view of its partitions")) == (0, 1), done.stderr
    script = [
        "SELECT * FROM sales ORDER BY day",
        "INSERT INTO shops (town) VALUES ('TRD') RETURNING *",
        "INSERT INTO shops (rating) VALUES (6)",
        "INSERT INTO shops (rating) VALUES (NULL)",
        "INSERT INTO shops (town) VALUES ('Oslo')",
        "INSERT INTO old_sales VALUES (1, '2024-01-01', 1)",
        "INSERT INTO new_sales VALUES (1, '2024-01-01', 1); REFRESH MATERIALIZED VIEW takings",
        "SELECT * FROM takings ORDER BY town",
        "UPDATE shops SET id = 7 WHERE id = 1; DELETE FROM shops WHERE id = 2",
        "DELETE FROM staff",
        "SELECT * FROM shops JOIN staff ON shop = shops.id",
        "CREATE DOMAIN stars AS int",
        "CREATE DOMAIN many AS stars CHECK (VALUE > 3); CREATE TABLE t (a many DEFAULT 4); INSERT INTO t VALUES (6)",
        "CREATE DOMAIN d AS int; DROP DOMAIN IF EXISTS d, missing",
        "CREATE TABLE u (a d)",
    ]
    assert_same_outcomes(db, pg, script)


def test_a_dump_has_a_sources_rows_and_names_it(shared_server, database, db, pg_database, pg):
    (shared_server.data / "dumped.csv").write_text("a\n1\n")
    db.execute("CREATE SOURCE feed FROM FILES 'data/dumped.csv'")
    db.execute("REFRESH SOURCE feed")
    pg_database.psql(run("pg_dump", database.url()))
    db.execute("DROP SOURCE feed")
    comment = """Loaded by CREATE SOURCE "public"."feed" FROM FILES 'data/dumped.csv'"""
    assert rows(pg, "SELECT a, obj_description('feed'::regclass) FROM feed") == [(1, comment)]


def test_checks_defaults_and_nested_types_are_restored(shared_server, database, db, pg_database):
    db.execute(
        "CREATE TABLE t (a int, b int DEFAULT 2, half double DEFAULT 7 / 2,"
        " ratio numeric(2,1) GENERATED ALWAYS AS (a / b),"
        """ s STRUCT(x int, "y */" text[]), m MAP(text, int), l STRUCT(x int)[], doc json DEFAULT '{"k": "a/b"}',"""
        " CHECK (a / b > 1), CHECK ((doc ->> 'k') = 'a/b'));"
        "INSERT INTO t (a, s, m, l) VALUES (3, (1, ['p']), MAP {'k': 1}, [{'x': 2}])"
    )
    dump, insert = run("pg_dump", database.url()), "INSERT INTO t (a) VALUES (3) RETURNING half, ratio"
    pg_database.psql(dump)
    assert pg_database.psql(insert, "-q") == "3.5|1.5"
    described = "SELECT column_name, data_type FROM duckdb_columns() WHERE table_name = 't'"
    described += " AND database_name = current_database()"
    for env in IN_POSTGRES, {}:
        with shared_server.fresh_database() as copy, copy.connect() as restored:
            copy.psql(dump, env=env)
            for query in "FROM t", described, "SELECT pg_get_constraintdef(oid) FROM pg_constraint":
                assert values(restored, query) == values(db, query)
            assert rows(restored, insert) == [(3.5, 1.5)]
