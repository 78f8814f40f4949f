"""Ways in which a view's rows can change, or a table be written, without any statement naming them."""

import pytest

from tests.support.checks import assert_equals_its_query, fails, one, refresh, rows, view_info


@pytest.mark.parametrize(
    ("create", "column", "drop"),
    [
        ("SEQUENCE s", "INT DEFAULT nextval('s')", "SEQUENCE s"),
        ("TYPE mood AS ENUM ('calm')", "mood", "TYPE mood"),
        ("MACRO m() AS 1", "INT DEFAULT m()", "MACRO m"),
    ],
)
def test_a_source_that_a_drop_cascades_to(db, create, column, drop):
    db.execute(f"CREATE {create}; CREATE TABLE t (id {column}, n INT); INSERT INTO t (n) VALUES (1)")
    db.execute("CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM t")
    db.execute(f"DROP {drop} CASCADE; CREATE TABLE t (id INT, n INT)")
    for method in ("full", "incremental"):
        db.execute("INSERT INTO t VALUES (1, 50)")
        assert refresh(db, "v") == method


def test_a_type_that_is_redefined(db):
    db.execute("CREATE TYPE mood AS ENUM ('a'); CREATE TABLE t AS FROM (VALUES ('a'), ('b')) v(s)")
    db.execute("CREATE MATERIALIZED VIEW v AS SELECT s FROM t WHERE try_cast(s AS mood) IS NOT NULL")
    db.execute("DROP TYPE mood; CREATE TYPE mood AS ENUM ('a', 'b')")
    assert view_info(db, "v", "inactive_reason") == "type mood was redefined"
    assert refresh(db, "v") == "full"


@pytest.mark.parametrize(
    ("expression", "methods"),
    [("n * 2", "incremental none"), ("moment::DATE", "full none"), ("n / 2", "full none"), ("m(n)", "full full")],
)
def test_a_generated_column_means_what_it_does_to_the_view(db, other, expression, methods):
    db.execute(f"CREATE MACRO m(a) AS a; CREATE TABLE t (n INT, moment TIMESTAMPTZ, g AS ({expression}), h AS (g))")
    db.execute("CREATE MATERIALIZED VIEW v AS SELECT h, count(*) FROM t GROUP BY h")
    other.execute("SET TimeZone = 'Asia/Tokyo'; SET integer_division = true")
    other.execute("INSERT INTO t VALUES (7, '2030-01-01 23:00Z')")
    assert [refresh(db, "v") for _ in range(2)] == methods.split()


def test_a_temporary_macro_does_not_stand_in_for_a_function(sacks):
    sacks.execute("CREATE MATERIALIZED VIEW v AS SELECT upper(farm) FROM sacks; CREATE TEMP MACRO add(a, b) AS a + b")
    sacks.execute("DELETE FROM sacks WHERE id = 1; REFRESH MATERIALIZED VIEW v; CREATE TEMP MACRO upper(a) AS 'x'")
    with fails("0A000", "upper"):
        sacks.execute("REFRESH MATERIALIZED VIEW v FULL")
    sacks.execute("DROP MACRO upper")
    assert refresh(sacks, "v") == "none"


def test_a_view_that_is_newer_than_a_transaction_is_guarded_from_it(sacks, other):
    other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    sacks.execute("CREATE MATERIALIZED VIEW v AS FROM sacks")
    with fails("42809"):
        other.execute("DELETE FROM v")


def test_a_view_over_the_logs_is_never_taken_for_fresh(totals):
    totals.execute("CREATE MATERIALIZED VIEW v AS SELECT count(*) FROM __pipeline__.run_logs WHERE view_name <> 'v'")
    totals.execute("REFRESH MATERIALIZED VIEW totals")
    assert (view_info(totals, "v", "is_stale"), refresh(totals, "v")) == (True, "full")


def test_execute_writes_the_table_that_prepare_meant(totals, other):
    other.execute("CREATE SCHEMA s; CREATE TABLE s.sacks AS FROM sacks; PREPARE p AS DELETE FROM sacks")
    other.execute("SET search_path = s")
    refresh(totals, "totals")
    other.execute("EXECUTE p")
    totals.execute("REFRESH ALL MATERIALIZED VIEWS")
    assert_equals_its_query(totals, "totals")
    with fails("42809", "is a materialized view"):
        totals.execute("PREPARE q AS ALTER TABLE totals RENAME TO other")


@pytest.mark.parametrize("view_first", [True, False])
def test_a_clients_trigger_that_upserts_into_a_watched_table(db, view_first):
    db.execute("CREATE TABLE hits (page INT); CREATE TABLE counts (page INT PRIMARY KEY, n INT)")
    definitions = [
        "CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM counts",
        "CREATE TRIGGER tally AFTER INSERT ON hits REFERENCING NEW TABLE AS fresh FOR EACH STATEMENT"
        " INSERT INTO counts SELECT page, 1 FROM fresh ON CONFLICT DO UPDATE SET n = n + 1",
    ]
    for definition in definitions if view_first else reversed(definitions):
        db.execute(definition)
    db.execute("INSERT INTO hits VALUES (1); INSERT INTO hits VALUES (1)")
    refresh(db, "v")
    assert one(db, "FROM v") == 2


@pytest.mark.parametrize("statement", ["ALL MATERIALIZED VIEWS", "MATERIALIZED VIEW a WITH UPSTREAM"])
def test_the_order_follows_a_redefined_plain_view(db, statement):
    db.execute("CREATE TABLE t (n INT); CREATE VIEW plain AS FROM t; CREATE MATERIALIZED VIEW a AS FROM plain")
    db.execute("CREATE MATERIALIZED VIEW b AS SELECT n * 2 AS n FROM t")
    db.execute("CREATE OR REPLACE VIEW plain AS FROM b; INSERT INTO t VALUES (1)")
    db.execute(f"REFRESH {statement}")
    assert rows(db, "FROM a") == [(2,)]


def test_another_views_bad_file_does_not_cost_a_transaction_its_writes(sacks, database, shared_server):
    path = shared_server.data / f"{database.dbname}.parquet"
    sacks.execute(f"COPY sacks TO '{path}'; CREATE MATERIALIZED VIEW f AS FROM '{path}'")
    sacks.execute("CREATE MATERIALIZED VIEW g AS FROM f")
    path.write_text("half a file")
    with sacks.transaction():
        sacks.execute("DELETE FROM sacks; REFRESH MATERIALIZED VIEW g")
        assert rows(sacks, "SELECT is_stale FROM pipeline_views()") == [(True,), (True,)]
    assert rows(sacks, "FROM sacks") == []


@pytest.mark.parametrize(
    ("query", "method"),
    [
        ("SELECT DISTINCT price::VARCHAR FROM read_csv('{}')", "full"),
        ("SELECT p::DECIMAL(38, 3) FROM (SELECT price AS p FROM '{}')", "full"),
        ("SELECT id::VARCHAR FROM '{}'", "full"),
        ("SELECT id::INT, (id * 2)::VARCHAR FROM '{}'", "incremental"),
        ("SELECT price::DECIMAL(38, 2) FROM read_csv('{}', types = {{price: 'DECIMAL(38, 2)'}})", "incremental"),
    ],
)
def test_a_cast_that_duckdb_moves_into_its_csv_reader(db, database, shared_server, query, method):
    folder = shared_server.data / database.dbname
    folder.mkdir()
    (folder / "a.csv").write_text("id,price\n1,1.50\n2,12345678901234567.89\n")
    db.execute(f"CREATE MATERIALIZED VIEW v AS {query.format(folder / '*.csv')}")
    assert_equals_its_query(db, "v")
    (folder / "b.csv").write_text("id,price\n3,2.50\n4,22345678901234567.89\n")
    assert refresh(db, "v") == method
