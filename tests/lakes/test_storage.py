"""Views whose rows are only in a lake table, computed by the server itself."""

from collections import Counter

import pyarrow as pa
import pytest
from click.testing import CliRunner

from millpond_proxy.cli import main
from tests.support.checks import (
    assert_equals_its_query,
    fails,
    first_column,
    last_method,
    one,
    refresh,
    rows,
    view_info,
)
from tests.support.waiting import wait_until

SALES = "CREATE TABLE sales AS SELECT n AS id, n % 10 AS kg FROM range(100) r(n)"
ROW = pa.table({"id": [1]})


def stored_in(table):
    return f"PROPERTIES ('storage' = 'lake') OPTIONS (MATERIALIZED_TABLE '{table.name}')"


def test_the_rows_are_in_the_lake_alone_and_follow_changes(db, table):
    expectations = """
        CONSTRAINT some EXPECT (kg > 0) ON VIOLATION QUARANTINE CONSTRAINT light EXPECT (kg < 9)
        CONSTRAINT sane EXPECT (kg < 100) ON VIOLATION FAIL UPDATE"""
    db.execute(f"{SALES}; CREATE MATERIALIZED VIEW here {expectations} AS FROM sales")
    db.execute(f"CREATE MATERIALIZED VIEW v {expectations} {stored_in(table)} AS FROM sales")
    db.execute("CREATE MATERIALIZED VIEW total AS SELECT sum(kg) AS kg, count(*) AS n FROM v")
    assert first_column(
        db, "SELECT view_name FROM duckdb_views() WHERE database_name = current_database() AND NOT internal"
    ) == ["v"]
    for change in (
        "SELECT 1",
        "INSERT INTO sales VALUES (1, 1), (1, 1), (2, 0)",
        "UPDATE sales SET kg = 9 - kg WHERE id < 5",
    ):
        db.execute(change)
        db.execute("REFRESH ALL MATERIALIZED VIEWS")
        assert table.rows() == Counter(rows(db, "FROM v")) == Counter(rows(db, "FROM here"))
        for reading in (
            "FROM pipeline_quarantine('{}')",
            "SELECT * EXCLUDE (view_name) FROM pipeline_expectations() WHERE view_name = '{}'",
        ):
            assert sorted(rows(db, reading.format("v"))) == sorted(rows(db, reading.format("here")))
        assert_equals_its_query(db, "total")
    assert (last_method(db, "v"), last_method(db, "total")) == ("incremental", "incremental")
    assert rows(db, "CHECK MATERIALIZED VIEW v") == [("v", 0, 0)]
    before = table.rows()
    db.execute("INSERT INTO sales VALUES (7, 100)")
    for how in ("", "FULL"):
        with fails("23514", "such as {'id': 7, 'kg': 100}"):
            db.execute(f"REFRESH MATERIALIZED VIEW v {how}")
    assert table.rows() == before


def test_another_writers_commit_makes_the_view_stale_and_is_undone(db, table):
    db.execute(SALES)
    db.execute(f"CREATE MATERIALIZED VIEW v {stored_in(table)} AS SELECT kg, sum(id) AS ids FROM sales GROUP BY kg")
    assert view_info(db, "v", "is_stale, is_incremental") == (False, False)
    table.delete("kg = 3")
    assert view_info(db, "v", "is_stale")
    assert refresh(db, "v") == "full"
    assert refresh(db, "v") == "none"


def test_other_views_see_it_as_a_materialized_view(db, new_table):
    table = new_table("delta")
    db.execute(f"{SALES}; CREATE MATERIALIZED VIEW v {stored_in(table)} AS FROM sales WITH NO DATA")
    db.execute("CREATE VIEW plain AS FROM v")
    with fails("0A000", "before its first refresh"):
        db.execute("FROM plain OPTION NOCACHE")
    db.execute("CREATE MATERIALIZED VIEW n AS SELECT count(*) FROM v")
    db.execute("INSERT INTO sales VALUES (1, 1)")
    for query in ("FROM n", "SELECT count(*) FROM plain", "SELECT count(*) FROM v"):
        assert (one(db, query), one(db, f"{query} OPTION NOCACHE")) == (100, 101)
    assert one(db, "FROM n OPTION NOCACHE n") == 100
    db.execute("CREATE MACRO of_v() AS TABLE FROM v; CREATE MACRO of_n() AS (FROM n)")
    for query in ("FROM of_v()", "FROM query_table('v')", f"SELECT of_n() FROM {new_table('delta').create(ROW).name}"):
        with fails("0A000", "through a macro"):
            db.execute(f"{query} OPTION NOCACHE")
    with fails("0A000", "through a macro"):
        db.execute("FROM of_v() WHERE id > %s OPTION NOCACHE", [1])
    assert "Dependencies: v" in first_column(db, "EXPLAIN CREATE MATERIALIZED VIEW w AS FROM v")
    with fails("22023", "which it is made from"):
        db.execute(f"ALTER MATERIALIZED VIEW v AS FROM {table.name}")


def test_a_dependent_that_fails_takes_the_lakes_commit_back(db, table):
    db.execute(SALES)
    db.execute(
        f"CREATE MATERIALIZED VIEW v {stored_in(table)} TRIGGER ON UPDATE AT MOST EVERY INTERVAL 1 HOUR AS FROM sales"
    )
    few = "CONSTRAINT few EXPECT (n <= 100) ON VIOLATION FAIL UPDATE"
    create = f"CREATE OR REPLACE MATERIALIZED VIEW n {few} AS SELECT count(*) AS n FROM v JOIN sales USING (id)"
    db.execute(create)
    db.execute("INSERT INTO sales VALUES (100, 1), (101, 1); DELETE FROM sales WHERE id = 0")
    with fails("23514"):
        db.execute("REFRESH MATERIALIZED VIEW n WITH UPSTREAM")  # The wave runs again without it.
    assert one(db, "SELECT count(*) FROM pipeline_refreshes() WHERE view_name = 'v' AND method = 'full'") == 1
    assert table.rows() == Counter(rows(db, "FROM sales"))
    before = table.rows()
    db.execute("ALTER MATERIALIZED VIEW v AS SELECT id FROM sales")
    with fails("23514"):
        db.execute(create)
    assert table.rows() == before == Counter(rows(db, "FROM v"))


def test_a_view_never_runs_on_its_own_lake_table(db, new_table):
    table = new_table("delta")
    db.execute(f"{SALES}; CREATE VIEW plain AS FROM sales")
    db.execute(f"CREATE MATERIALIZED VIEW v {stored_in(table)} AS FROM plain")
    db.execute(f"CREATE OR REPLACE VIEW plain AS FROM sales UNION ALL FROM {table.name}")
    with fails("22023", "which it is made from"):
        db.execute("REFRESH MATERIALIZED VIEW v")
    db.execute("CREATE OR REPLACE VIEW plain AS FROM sales")
    refresh(db, "v")
    assert table.rows() == Counter(rows(db, "FROM sales"))


def test_clients_cannot_write_files_in_a_lake(db, lakes):
    for root in (lakes["delta"].root, lakes["ice_s3"].root):
        for statement in (
            f"COPY (SELECT 1) TO '{root}/ns/t/part.parquet'",
            f'COPY (SELECT 1) TO "{root}/x.csv"',
            f"EXPLAIN ANALYZE COPY (SELECT 1 AS a, 2) TO '{root}' (PARTITION_BY a, OVERWRITE)",
            f"WITH c AS (COPY (SELECT 1) TO '{root}/x.csv') SELECT 1",
            f"EXPORT DATABASE '{root}/dump'",
            f"ATTACH '{root}/x.duckdb'",
        ):
            with fails("42501", "belongs to a lake"):
                db.execute(statement)
        with fails("42501", "belongs to a lake"):
            db.execute("COPY (SELECT 1) TO %s", [f"{root}/x.csv"])
    with fails("0A000"):
        db.execute("COPY (SELECT 1) TO ('data/' || 'x.csv')")
    db.execute("COPY (SELECT 1 AS copy) TO %s", ["data/beside_the_lakes.csv"])
    assert rows(db, "FROM 'data/beside_the_lakes.csv'") == [(1,)]


def test_its_comments_outlast_a_new_definition(db, other, new_table):
    db.execute(SALES)
    db.execute(f"CREATE MATERIALIZED VIEW v {stored_in(new_table('delta'))} AS FROM sales")
    other.execute("COMMENT ON COLUMN v.id IS 'the key'")
    other.execute("COMMENT ON MATERIALIZED VIEW v IS 'far'")
    db.execute("ALTER MATERIALIZED VIEW v AS SELECT id FROM sales")
    refresh(db, "v")
    assert rows(db, "SELECT obj_description('v'::regclass), col_description('v'::regclass, 1)") == [("far", "the key")]


def test_it_is_renamed_redefined_reopened_and_dropped_like_any_view(start_server, lake_config, new_table):
    table, server = new_table("delta"), start_server(config=lake_config)
    with server.connect() as db:
        db.execute(f"{SALES}; CREATE MATERIALIZED VIEW first {stored_in(table)} AS FROM sales WITH NO DATA")
        assert rows(db, "FROM first") == []
        db.execute("ALTER MATERIALIZED VIEW first RENAME TO v")
        db.execute("CREATE MATERIALIZED VIEW n TRIGGER ON UPDATE AS SELECT count(*) FROM v")
        db.execute(f"CREATE OR REPLACE MATERIALIZED VIEW v COMMENT 'far' {stored_in(table)} AS SELECT id FROM sales")
    with server.restart().connect() as db:
        db.execute("INSERT INTO sales VALUES (1, 1)")
        wait_until(lambda: rows(db, "FROM n") == [(101,)])  # Its runs refresh v too.
        assert last_method(db, "v") == "incremental"
        assert_equals_its_query(db, "v")
        assert one(db, "SELECT relkind FROM pg_class WHERE relname = 'v'") == "m"
        db.execute("DROP MATERIALIZED VIEW v CASCADE")
        assert rows(db, "FROM pipeline_views()") == [] and len(table.rows()) == 100


@pytest.mark.parametrize(
    ("statement", "sqlstate"),
    [
        ("CREATE MATERIALIZED VIEW w PROPERTIES ('storage' = 'lake') AS FROM sales", "22023"),
        ("ALTER MATERIALIZED VIEW v SET ('storage' = 'local')", "0A000"),
        ("ALTER MATERIALIZED VIEW v RENAME COLUMN kg TO g", "0A000"),
        ("SUBSCRIBE v", "0A000"),
        ("DROP VIEW v", "42809"),
        ("CREATE OR REPLACE VIEW v AS SELECT 1", "42809"),
        ("BEGIN; REFRESH MATERIALIZED VIEW v FULL", "25001"),
    ],
)
def test_what_it_cannot_do_is_refused(db, new_table, statement, sqlstate):
    db.execute(SALES)
    db.execute(f"CREATE MATERIALIZED VIEW v {stored_in(new_table('delta'))} AS FROM sales")
    with fails(sqlstate):
        db.execute(statement)


@pytest.mark.parametrize("verb", ["plan", "apply"])
def test_a_deploy_does_not_write_the_lake(db, database, new_table, tmp_path, verb):
    create = f"CREATE MATERIALIZED VIEW v {stored_in(new_table('delta'))} AS FROM sales"
    db.execute(SALES)
    db.execute(create)
    (tmp_path / "v.sql").write_text(f"{create} WHERE kg > 4")
    refused = CliRunner().invoke(main, [verb, str(tmp_path), "--url", database.url()])
    assert "25001" in refused.output
    assert (one(db, "SELECT count(*) FROM v"), view_info(db, "v", "state")) == (100, "fresh")
    db.execute("DROP MATERIALIZED VIEW v")
    (tmp_path / "v.sql").write_text(f"{create} WHERE kg > 4 WITH NO DATA")
    assert CliRunner().invoke(main, ["apply", str(tmp_path), "--url", database.url()]).exit_code == 0
    refresh(db, "v")
    assert one(db, "SELECT count(*) FROM v") == 50
    assert CliRunner().invoke(main, [verb, str(tmp_path), "--url", database.url()]).exit_code == 0
    assert one(db, "SELECT count(*) FROM v") == 50
