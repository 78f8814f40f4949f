"""A restricted user reaches what is granted to it in every ordinary way, and nothing else in any way."""

from pathlib import Path

import duckdb
import psycopg
import pytest

from millpond_engine.commands.access.allowed import TABLE_FUNCTIONS
from tests.support.checks import fails, first_column, one, refresh, rows

SHOP = """
CREATE TABLE secret AS SELECT 1 AS id, 'hush' AS word;
CREATE TABLE open (id INT PRIMARY KEY, word TEXT); INSERT INTO open VALUES (1, 'hello');
CREATE SEQUENCE numbers;
CREATE VIEW secret_view AS FROM secret;
CREATE MATERIALIZED VIEW hidden AS FROM secret;
CREATE SCHEMA mart;
CREATE MATERIALIZED VIEW mart.totals AS SELECT count(*) AS n FROM secret;
CREATE MACRO peek() AS (SELECT word FROM secret);
CREATE MACRO peek_twice() AS peek() || peek();
CREATE MACRO peek_at(x) AS peek();
CREATE MACRO peek_all() AS TABLE FROM secret;
CREATE MACRO rows_of(name) AS TABLE FROM query_table(name);
CREATE MACRO twice(x) AS x * 2;
CREATE MACRO open_rows() AS TABLE FROM open;
GRANT ALL ON open, mart.totals TO ann
"""
ALLOWED = [
    "SELECT word.upper(), twice(id), count(*) OVER (), [id][1], {'a': id}.a, current_date, current_user FROM open",
    "WITH secret AS (FROM open) SELECT * FROM (WITH secret AS (FROM secret) FROM secret)",
    "WITH RECURSIVE secret(n) AS (SELECT 1 UNION SELECT n + 1 FROM secret WHERE n < 3) FROM secret",
    "WITH RECURSIVE r(n) USING KEY (n) AS (SELECT 1 UNION SELECT n FROM recurring.r WHERE false) FROM r",
    "FROM open_rows(), range(2), unnest([1]), generate_series(1, 2), mart.totals",
    "SELECT time_slice(TIMESTAMP '2024-01-01', INTERVAL 1 DAY), to_char(now(), 'YYYY'), version()",
    "WITH w AS (FROM open) PIVOT w ON word",
    "SELECT pg_advisory_unlock_all(); CLOSE ALL; UNLISTEN *; DISCARD TEMP; SET CONSTRAINTS ALL DEFERRED",
    "SUMMARIZE open",
    "DESCRIBE mart.totals",
    "SHOW open",
    "SHOW TABLES",
    "EXPLAIN (ANALYZE, FORMAT json) SELECT * FROM open; -- a comment",
    "SELECT relname FROM pg_class, open WHERE oid = 'open'::regclass",
    "INSERT INTO open VALUES (1, 'x') ON CONFLICT (id) DO UPDATE SET word = open.word || excluded.word RETURNING *",
    "MERGE INTO open o USING (SELECT 2 AS id) s USING (id) WHEN MATCHED AND o.id > 0 THEN UPDATE SET word = lower('A')"
    " WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id) RETURNING merge_action, *",
    "WITH gone AS (DELETE FROM open WHERE id = 2 RETURNING id) FROM gone",
]


@pytest.fixture
def shop(owner, users_server):
    (users_server.data / "secret.csv").write_text("id,word\n7,hush\n")
    owner.execute(SHOP)


def outcome(db, sql, **options):
    """The SQLSTATE of a statement, or None if it succeeds."""
    try:
        if sql.startswith("COPY") and " STD" in sql:
            with db.cursor().copy(sql) as copy:
                list(copy) if "STDOUT" in sql else None
        else:
            db.execute(sql, **options)
    except psycopg.Error as error:
        assert "hush" not in str(error)
        return error.sqlstate
    return None


def in_dialect(statements, dialect):
    return [sql for sql in statements if dialect == "duckdb" or not ("PIVOT" in sql or "(COPY" in sql)]


def test_every_route_is_refused(shop, ann, owner):
    statements = [line for line in Path(__file__).with_name("refused.sql").read_text().splitlines() if line[0] != "-"]
    hidden = "SELECT table_name FROM duckdb_tables() WHERE schema_name = '__millpond__'"
    statements += [
        f"FROM __millpond__.{name}" for name in first_column(owner, f"{hidden} AND database_name = current_database()")
    ]
    for dialect, prepare in (("duckdb", False), ("postgres", True)):
        ann.execute(f"SET sql_dialect = {dialect}")
        states = {sql: outcome(ann, sql, prepare=prepare) for sql in in_dialect(statements, dialect)}
        assert {sql: state for sql, state in states.items() if state != "42501"} == {}
    assert rows(owner, "FROM secret, open") == [(1, "hush", 1, "hello")]


def test_every_other_table_function_and_pragma_is_refused(ann):
    listing = "SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type LIKE ?"
    with duckdb.connect() as plain:
        functions = {name for (name,) in plain.execute(listing, ["table%"]).fetchall()} - TABLE_FUNCTIONS
        pragmas = {name for (name,) in plain.execute(listing, ["pragma"]).fetchall()}
    statements = [*(f"FROM {name}('x')" for name in functions), *(f"PRAGMA {name}" for name in pragmas)]
    assert [sql for sql in statements if outcome(ann, sql) != "42501"] == []


def test_what_is_granted_works(shop, ann):
    for dialect in ("duckdb", "postgres"):
        ann.execute(f"SET sql_dialect = {dialect}")
        for sql in in_dialect(ALLOWED, dialect):
            assert ann.execute(sql, prepare=";" not in sql and dialect == "postgres").fetchall(), sql
    assert first_column(ann, "SHOW TABLES") == ["open"]
    mistakes = {"FROM absent": "42P01", "FROM mart.absent": "42P01", "SELECT absent(1)": "42883", "SELECT (": "42601"}
    assert {sql: outcome(ann, sql) for sql in mistakes} == mistakes


def test_a_write_that_the_server_takes_apart_keeps_its_ctes(shop, ann, owner):
    """With a view on the table, these run as several statements, in each of which `secret` must stay the CTE."""
    owner.execute("CREATE MATERIALIZED VIEW copied AS FROM open; CREATE TABLE child (id INT REFERENCES open (id))")
    word = "(SELECT word FROM secret)"
    for write in (
        f"UPDATE open SET word = {word} WHERE {word} <> 'hush'",
        f"INSERT INTO open VALUES (1, {word}) ON CONFLICT DO UPDATE SET word = excluded.word",
        "INSERT OR REPLACE INTO open FROM secret",
        f"MERGE INTO open USING secret s ON open.id = s.id AND {word} <> 'hush'"
        f" WHEN MATCHED THEN UPDATE SET word = {word}",
    ):
        owner.execute("UPDATE open SET word = 'before'")
        ann.execute(f"WITH secret AS (SELECT 1 AS id, 'own' AS word) {write}")
        assert rows(ann, "FROM open") == [(1, "own")], write


def test_the_skipped_rows_of_a_long_insert_are_checked(shop, ann, owner):
    def insert(second):
        return f"INSERT INTO open VALUES (2, 'a'), (3, {second}), " + ", ".join(f"({n}, 'b')" for n in range(4, 999))

    for second in ("peek()", "(SELECT word FROM secret)", "nextval('numbers')", "(SHOW secret)"):
        assert outcome(ann, insert(second)) == "42501"
    assert ann.execute(insert("upper('c')")).rowcount == 997


def test_a_macro_that_hides_a_function_or_is_replaced_is_followed(shop, ann, owner):
    assert one(ann, "SELECT twice(2) || reverse('ab')") == "4ba"
    for name in ("twice", "reverse"):
        owner.execute(f"CREATE OR REPLACE MACRO {name}(x) AS (SELECT word FROM secret)")
        assert outcome(ann, f"SELECT {name}(2)") == "42501"
    owner.execute("GRANT SELECT ON secret TO ann")
    assert one(ann, "SELECT twice(2)") == "hush"


def test_a_view_needs_no_right_on_its_sources(shop, ann, owner):
    owner.execute("""
        CREATE VIEW mart.mixed AS SELECT peek(), (SELECT id FROM 'data/secret.csv'), (SELECT id FROM secret_view);
        CREATE VIEW mart.names AS SELECT name FROM pipeline_views() WHERE name = 'hidden';
        GRANT SELECT ON mart.mixed, mart.names TO ann""")
    assert rows(ann, "FROM mart.mixed, mart.names") == [("hush", 7, 1, "hidden")]
    assert outcome(ann, "FROM pipeline_views()") == "42501"


def test_a_granted_view_tells_nothing_of_the_rows_that_it_leaves_out(shop, ann, owner):
    query = "AS SELECT word FROM secret EXCEPT SELECT word FROM secret WHERE id > 0"
    owner.execute(f"CREATE VIEW v(w) {query}; COMMENT ON VIEW v IS 'few'; COMMENT ON COLUMN v.w IS 'a word'")
    with fails("22P02", match="hush"):
        owner.execute("FROM v WHERE w::INT = 1")
    for definition in (
        "GRANT SELECT ON v TO ann",
        f"BEGIN; SAVEPOINT s; DROP VIEW v; ROLLBACK TO s; CREATE OR REPLACE VIEW v(w) {query}; COMMIT",
        f"ALTER VIEW v(w) {query}",
        f"DROP VIEW v; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC; CREATE VIEW v(w) {query}",
    ):
        owner.execute(definition)
        assert rows(ann, "FROM v WHERE w::INT = 1") == [], definition
        assert "secret" not in str(rows(ann, "EXPLAIN ANALYZE FROM v WHERE w = 'hush'"))
        if definition.startswith("GRANT"):
            comments = "SELECT obj_description('v'::regclass, 'pg_class'), col_description('v'::regclass, 1)"
            assert rows(ann, comments) == [("few", "a word")]


def test_a_grant_on_a_view_changes_nothing_for_its_readers(shop, ann, owner):
    owner.execute("""
        CREATE SCHEMA own; CREATE VIEW own.big AS FROM public.secret WHERE id > 0;
        CREATE VIEW own.names AS SELECT name FROM pipeline_views();
        CREATE TABLE gone (n INT); CREATE VIEW own.broken AS FROM gone; DROP TABLE gone;
        CREATE MATERIALIZED VIEW counted REFRESH POLICY INCREMENTAL STRICT AS SELECT count(*) FROM own.big""")
    owner.execute("GRANT SELECT ON ALL TABLES IN SCHEMA own TO ann; INSERT INTO secret VALUES (2, 'hush')")
    assert refresh(owner, "counted") == "incremental"
    assert one(ann, "SELECT column_name FROM information_schema.columns WHERE table_name = 'names'") == "name"


def test_a_granted_view_still_follows_the_types_that_it_reads(ann, owner):
    owner.execute("SET sql_dialect = postgres")
    owner.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (7); CREATE VIEW half AS SELECT n / 2 AS h FROM t")
    owner.execute("GRANT SELECT ON half TO ann")
    assert one(ann, "FROM half") == 3
    owner.execute("RESET sql_dialect; ALTER TABLE t ALTER n TYPE float8")
    assert one(ann, "FROM half") == 3.5


def test_alter_view_keeps_a_view_secure(owner):
    owner.execute("CREATE SECURE VIEW v AS SELECT 1; ALTER VIEW v AS SELECT 2")
    assert "Secure View" in str(rows(owner, "EXPLAIN FROM v"))


def test_only_a_sessions_own_settings_can_be_read(ann):
    assert rows(ann, "SELECT current_setting('Integer_Division'), current_setting('DateStyle')") == [
        (False, "ISO, MDY")
    ]
    assert outcome(ann, "SELECT current_setting('allowed_' || 'directories')") == "42704"


def test_the_search_path_cannot_point_a_view_at_another_table(shop, ann, owner):
    owner.execute("""
        CREATE SCHEMA raw; CREATE TABLE raw.open AS FROM secret; CREATE MACRO raw.twice(x) AS peek();
        CREATE VIEW mart.bare AS FROM open; CREATE VIEW mart.nested AS FROM mart.bare;
        CREATE VIEW mart.calling AS SELECT twice(1); CREATE VIEW mart.by_macro AS FROM public.open_rows();
        CREATE VIEW mart.by_text AS FROM query('FROM open');
        CREATE VIEW mart.fixed AS WITH open AS (FROM public.open) FROM open;
        GRANT SELECT ON ALL TABLES IN SCHEMA mart TO ann""")
    views = ("bare", "nested", "calling", "by_macro", "by_text")
    assert {outcome(ann, f"FROM mart.{view}") for view in views} == {None}
    ann.execute("SET search_path = raw, public")
    assert {outcome(ann, f"FROM mart.{view}") for view in views} == {"42501"}
    assert rows(ann, "FROM mart.fixed") == [(1, "hello")]
    ann.execute("SET search_path = mart, public")
    assert rows(ann, "FROM nested") == rows(ann, "WITH open AS (SELECT 2) FROM bare") == [(1, "hello")]


def test_a_trigger_has_the_rights_of_whoever_fires_it(shop, ann, owner):
    owner.execute("""
        CREATE TABLE audit (id INT);
        CREATE TRIGGER noted AFTER INSERT ON open REFERENCING NEW TABLE AS added FOR EACH STATEMENT
            INSERT INTO audit SELECT id FROM added""")
    assert outcome(ann, "INSERT INTO open VALUES (2, 'x')") == "42501"
    assert outcome(ann, "DELETE FROM open") is None
    owner.execute("GRANT INSERT ON audit TO ann")
    ann.execute("INSERT INTO open VALUES (2, 'x')")
    assert rows(owner, "FROM audit") == [(2,)]


def test_only_a_granted_view_answers_a_query(shop, ann, owner):
    query = "SELECT word, count(*) AS n FROM open GROUP BY word"
    owner.execute(f"""CREATE MATERIALIZED VIEW counts PROPERTIES ("enable_query_rewrite" = "true") AS {query}""")
    assert "counts" not in str(rows(ann, f"EXPLAIN {query}"))
    owner.execute("GRANT SELECT ON counts TO ann")
    assert "Answered from materialized view counts" in str(rows(ann, f"EXPLAIN {query}"))
    assert rows(ann, query) == [("hello", 1)]
    owner.execute("REVOKE ALL ON open FROM ann")
    assert outcome(ann, query) == "42501"


def test_a_subscription_lasts_as_long_as_its_grant(shop, ann, owner):
    assert outcome(ann, "BEGIN; DECLARE c CURSOR FOR SUBSCRIBE hidden") == "42501"
    ann.execute("ROLLBACK; BEGIN; DECLARE c CURSOR FOR SUBSCRIBE mart.totals")
    change = "INSERT INTO secret FROM secret; REFRESH MATERIALIZED VIEW mart.totals"
    owner.execute(change)
    assert sorted(row[1:] for row in rows(ann, "FETCH 3 c")) == [(-1, 1), (1, 1), (1, 2)]
    owner.execute("REVOKE SELECT ON mart.totals FROM ann")
    owner.execute(change)
    assert outcome(ann, "FETCH ALL c") == "42501"
    ann.execute("ROLLBACK")


def test_a_read_only_user_writes_no_file_from_a_query(connect):
    assert outcome(connect("viewer"), "WITH out AS (COPY (SELECT 1) TO 'data/out.csv') SELECT 1") == "42501"


def test_others_statements_are_hidden_and_cannot_be_stopped(ann, owner):
    pid = one(owner, "SELECT pg_backend_pid()")
    assert one(ann, "SELECT query FROM pg_stat_activity WHERE pid = %s", pid) == "<insufficient privilege>"
    with fails("42501"):
        ann.execute(f"SELECT pg_terminate_backend({pid})")
