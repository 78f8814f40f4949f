"""Choosing a dialect, what DuckDB's dialect gains and refuses, and the views that each defines."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import psycopg
import pytest
from psycopg import errors

from millpond_proxy.passwords import Verifier
from tests.support.waiting import wait_until


def value(connection, query, values=None):
    return connection.execute(query, values).fetchone()[0]


def test_the_setting_lasts_like_any_other(db):
    assert (value(db, "SHOW sql_dialect"), value(db, "SELECT 7 / 2")) == ("duckdb", 3.5)
    with db.transaction():
        db.execute("SET LOCAL sql_dialect = postgres")
        assert value(db, "SELECT 7 / 2") == 3
    assert value(db, "SELECT 7 / 2") == 3.5
    with pytest.raises(errors.InvalidParameterValue):
        db.execute("SET sql_dialect = mysql")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"options": "-c sql_dialect=postgres"}, "postgres"),
        ({"application_name": "postgres_fdw"}, "postgres"),
        ({"application_name": "Metabase v0.50"}, "postgres"),
        ({"application_name": "dbtools"}, "duckdb"),
        ({"application_name": "dbt", "options": "-c sql_dialect=duckdb"}, "duckdb"),
    ],
)
def test_a_connection_chooses(database, options, expected):
    with database.connect(**options) as connection:
        connection.execute("RESET ALL")
        assert value(connection, "SHOW sql_dialect") == expected


def test_the_server_and_its_users_choose(start_server):
    verifier = Verifier.of_password("secret").format()
    users = f'[users.ann]\nverifier = "{verifier}"\n[users.bo]\nverifier = "{verifier}"\nsql_dialect = "duckdb"\n'
    server = start_server("--sql-dialect", "postgres", config=users)
    for user, expected in (("ann", 3), ("bo", 3.5)):
        with server.connect(user=user, password="secret", application_name="dbt") as connection:
            assert value(connection, "SELECT 7 / 2") == expected


def test_a_translation_follows_a_change_of_type(db, other):
    db.execute("SET sql_dialect = postgres; CREATE TABLE t AS SELECT 7 AS n")
    assert value(db, "SELECT n / 2 FROM t") == 3
    other.execute("ALTER TABLE t ALTER n TYPE numeric(4, 1)")
    assert value(db, "SELECT n / 2 FROM t") == Decimal("3.5")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("FROM (SELECT 7 AS n) SELECT * REPLACE (n / 2 AS n)", 3),
        ("SELECT list_transform([7, 8], lambda x: x / 2)", [3, 4]),
        ("SELECT [x * 2 FOR x IN [1, 2] IF x > 1]", [4]),
        ("SELECT b FROM (SELECT 7.0 AS a, a / 2 AS b)", Decimal("3.5")),
        ("SELECT sum(n) FROM (SELECT unnest(generate_series(1, 3)) AS n) GROUP BY ALL ORDER BY ALL", 6),
        ("SELECT max(COLUMNS(*)) FROM range(4)", 3),
        ("SELECT {'a': 7}.a / 2", 3),
        ("SELECT [[1, 2]][1]", [1, 2]),
        ("SELECT json_group_array(j) FROM (SELECT '1'::jsonb AS j) GROUP BY j", [1]),
        ("SELECT COLUMNS('j') FROM (SELECT '1'::jsonb AS j) GROUP BY j", 1),
        ("SELECT 'abc'[2:3].upper()", "BC"),
        ("SELECT regexp_full_match('ab', 'a.')", True),
        ("SELECT format('{}-{}', 1, 2)", "1-2"),
        ("SELECT n FROM range(3) t(n) QUALIFY row_number() OVER (ORDER BY n DESC) = 1", 2),
    ],
)
def test_duckdbs_own_syntax_works_in_postgres(db, query, expected):
    db.execute("SET sql_dialect = postgres")
    assert value(db, query) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT to_char(DATE '2024-03-01', 'Mon YYYY') || 7 / 2", "Mar 20243.5"),
        ("SELECT initcap('ab cd')", "Ab Cd"),
        ("""SELECT '{"a": [1, 2]}'::jsonb #>> '{a,1}'""", "2"),
        ("""SELECT '{"a": 1}'::jsonb ? 'a'""", True),
        ("""SELECT '{"a": 1, "b": 2}'::jsonb @> '{"a": 1}'""", True),
        ("SELECT sum(value::int) FROM jsonb_array_elements_text('[1, 2]')", 3),
        ("SELECT json_agg(n ORDER BY n) FROM range(2) t(n)", [0, 1]),
        ("SELECT 3 BETWEEN SYMMETRIC 5 AND 1", True),
        ("SELECT lpad('a', 2) || lpad('a', 2, 'x')", " axa"),
    ],
)
def test_what_only_postgres_has_works_in_duckdb(db, query, expected):
    assert value(db, query) == expected


def test_a_users_macro_hides_an_added_function(db):
    db.execute("CREATE MACRO initcap(x) AS 'mine'")
    assert value(db, "SELECT initcap('a')") == "mine"
    assert value(db, "PIVOT (SELECT 'k' AS key, initcap('a') AS word) ON key USING max(word)") == "mine"


def test_an_escaped_wildcard_is_ambiguous_in_duckdb(db):
    for query, values in (
        (r"SELECT 'a_b' LIKE 'a\_b'", None),
        ("SELECT 1 WHERE 'a%%' NOT ILIKE '%%' || upper(%s) || '%%' AND true", [r"\%"]),
    ):
        with pytest.raises(psycopg.DataError, match=r"ESCAPE.*sql_dialect"):
            db.execute(query, values)
    assert value(db, r"SELECT 'a_b' LIKE 'a\_b' ESCAPE '\'")
    assert value(db, r"SELECT 'a\xb' LIKE 'a\_b' ESCAPE ''")
    assert value(db, r"SELECT 'a\b' LIKE 'a\b' AND '\_' <> ''")


def test_the_catalog_leaves_a_users_arithmetic_alone(db):
    db.execute("CREATE TABLE t AS SELECT 7 AS n")
    assert value(db, "SELECT n / 2 FROM t WHERE EXISTS (SELECT 1 FROM information_schema.tables)") == 3.5
    assert value(db, "SELECT 7 / 2 FROM pg_class LIMIT 1") == 3
    assert value(db, "SELECT 5.05 / 2 FROM pg_class LIMIT 1") == Decimal("2.525")


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_mentioning_the_catalog_changes_no_answer(db, dialect):
    db.execute(f"SET sql_dialect = {dialect}")
    db.execute("CREATE TABLE t AS FROM (VALUES (7, 5.05, 2.5::float8, 'abc'), (NULL, 1.25, 3.5, NULL)) v (n, d, f, s)")
    items = """n / 2, d / 2, n % 4, 2 ^ n, round(f), f::int, (d / 3)::numeric, d::decimal, log(n),
        greatest(n, d), s || n,
        date_part('year', date '2024-01-01') / 5, extract(day FROM date '2024-01-03') / 2, substr(s, -1),
        s::varchar(2), s SIMILAR TO 'a%', s ~ 'b', avg(n) OVER (), rank() OVER (ORDER BY n DESC), [n, 1][1],
        trim(s), mod(n, 2), string_agg(s, ',') OVER (),
        interval '1 day' * n, date_trunc('month', date '2024-01-03'), position('b' IN s), 1e3"""
    mention = "WHERE EXISTS (SELECT 1 FROM information_schema.tables)"
    answers = []
    for condition in ("", mention):
        found = db.execute(f"SELECT {items} FROM t {condition} ORDER BY n DESC")
        answers.append(repr(found.fetchall()))
    assert answers[0] == answers[1]


VIEWS = [
    "SELECT n / 3 AS third, avg(price), sum(n), count(*), sum(price) / sum(n) AS each FROM t GROUP BY 1",
    "SELECT id, round(price / n, 2), to_char(day, 'YYYY-MM'), substr(note, n - 5), note::varchar(2) AS short FROM t",
    r"SELECT id, extract(month FROM day), date_trunc('month', day) FROM t WHERE note LIKE '%\_%' OR note ~ '^a'",
    "SELECT id, price FROM t ORDER BY price DESC, id LIMIT 2",
    "SELECT id, rank() OVER (PARTITION BY n % 2 ORDER BY price DESC) FROM t",
    """SELECT doc ->> 'k' AS k, count(*) FROM t WHERE doc ? 'k' AND NOT doc @> '{"k": 2}' GROUP BY 1""",
    "SELECT id, g FROM t, generate_series(1, n / 3) g",
    "SELECT id, generate_series(1, n / 3) FROM t",
    "SELECT doc, count(*), sum(n::float8 * n) FROM t GROUP BY doc",
    "SELECT DISTINCT doc FROM t",
    "SELECT id FROM t WHERE price > (SELECT avg(price) / 2 FROM t)",
]


@pytest.mark.parametrize("query", VIEWS)
def test_a_view_keeps_its_dialect_and_is_incremental(db, other, query):
    db.execute("SET sql_dialect = postgres")
    db.execute("CREATE TABLE t (id int, n int, price numeric(6, 2), day date, note text, doc jsonb)")
    db.execute("""INSERT INTO t VALUES (1, 7, 5.05, '2024-01-31', 'a_b', '{"k": 1}'), (2, 4, NULL, NULL, 'xy', '{}')""")
    db.execute(f"CREATE MATERIALIZED VIEW stored REFRESH POLICY INCREMENTAL STRICT AS {query}")
    db.execute(f"CREATE VIEW plain AS {query}")
    other.execute("SET default_null_order = nulls_first; SET integer_division = true")
    other.execute("""INSERT INTO t VALUES (3, 8, 1.25, '2024-02-01', 'abc', '{"k": 2}'), (4, 5, 9, NULL, '_', NULL)""")
    other.execute("REFRESH MATERIALIZED VIEW stored")
    expected = db.execute(query)
    names, rows = [column.name for column in expected.description], sorted(expected.fetchall(), key=repr)
    for view in ("stored", "plain"):
        found = other.execute(f"FROM {view}")
        assert ([column.name for column in found.description], sorted(found.fetchall(), key=repr)) == (names, rows)


def test_an_expectation_has_the_views_dialect(db):
    db.execute("SET sql_dialect = postgres; CREATE TABLE t AS SELECT * FROM (VALUES (7), (9)) v (n)")
    db.execute("CREATE MATERIALIZED VIEW m (CONSTRAINT c EXPECT (n / 2 = 3) ON VIOLATION DROP ROW) AS SELECT n FROM t")
    assert db.execute("FROM m").fetchall() == [(7,)]


def test_a_materialized_view_keeps_the_settings_that_change_results(db, other):
    db.execute("CREATE TABLE t AS SELECT 7 AS n; SET integer_division = true")
    db.execute("CREATE MATERIALIZED VIEW m AS SELECT n / 2 AS half FROM t")
    other.execute("INSERT INTO t VALUES (9); REFRESH MATERIALIZED VIEW m")
    assert other.execute("FROM m ORDER BY 1").fetchall() == [(3,), (4,)]
    assert value(other, "SELECT 7 / 2") == 3.5


@pytest.mark.parametrize(
    "setting",
    ["integer_division = true", "default_order = 'desc'", "default_null_order = nulls_first"]
    + [f"default_null_order = {rule}" for rule in ("nulls_last_on_asc_first_on_desc", "sqlite")],
)
def test_a_plain_view_keeps_its_division_and_order(db, other, setting):
    query = "SELECT list(n / 2 ORDER BY n), list(n ORDER BY n DESC) AS down FROM (VALUES (7), (NULL), (9)) v (n)"
    db.execute(f"SET {setting}; CREATE VIEW v AS {query}")
    assert other.execute("FROM v").fetchall() == db.execute(query).fetchall() != other.execute(query).fetchall()


def test_psql_copies_and_explains_in_postgres(database):
    script = """
        SET sql_dialect = postgres;
        COPY (SELECT 7 / 2, 5.05 / 2 = 2.525) TO STDOUT;
        EXPLAIN SELECT '{}'::jsonb ? 'a';"""
    assert "3\tt" in database.psql(script)


@pytest.mark.parametrize("column", ["moment", "day"])
def test_a_view_in_postgres_is_refreshed_by_partition(db, column):
    db.execute("SET sql_dialect = postgres; CREATE TABLE t (moment timestamp, day date, n int)")
    db.execute("INSERT INTO t VALUES ('2024-01-05', '2024-01-05', 7), ('2024-02-05', '2024-02-05', 9)")
    query = f"SELECT date_trunc('month', {column}) AS month, sum(n) / 2 AS half FROM t GROUP BY 1"
    db.execute(f"CREATE MATERIALIZED VIEW m PARTITION BY month AS {query}")
    db.execute("UPDATE t SET n = n + 2; REFRESH MATERIALIZED VIEW m PARTITION START ('2024-01-01') END ('2024-02-01')")
    assert db.execute("SELECT half FROM m ORDER BY month").fetchall() == [(4,), (4,)]


def test_no_name_makes_duckdb_download_an_extension(db):
    assert value(db, "SELECT value FROM duckdb_settings() WHERE name = 'autoinstall_known_extensions'") == "false"


def test_a_catalog_query_has_the_dialects_functions(db, pg):
    query = """SELECT 2 ^ 3, round(5.05 / 2, 2)::text, initcap(relname), substr(relname, -1), relname SIMILAR TO 'pg%'
        FROM pg_class WHERE oid = '1259'"""
    ours, theirs = (connection.execute(query) for connection in (db, pg))
    assert [each.name for each in ours.description] == [each.name for each in theirs.description]
    assert ours.fetchall() == theirs.fetchall()


def test_queries_that_differ_only_in_an_oid_get_their_own_rows(db):
    db.execute("CREATE TABLE a (n int); CREATE TABLE b (n int)")
    for name in "ab":
        oid = value(db, f"SELECT '{name}'::regclass::oid")
        found = db.execute(f"SELECT relname, '{oid}'::regclass, '{oid}' FROM pg_class WHERE oid = '{oid}'")
        assert found.fetchall() == [(name, name, str(oid))]


def test_explain_takes_postgresqls_options(db):
    db.execute("CREATE TABLE t (n int)")
    for options in ("(ANALYZE false, COSTS off, FORMAT text)", "VERBOSE", "(BUFFERS, ANALYZE 0)"):
        assert db.execute(f"EXPLAIN {options} INSERT INTO t VALUES (1)").description[0].name == "explain_key"
    assert value(db, "SELECT count(*) FROM t") == 0
    db.execute("SET sql_dialect = postgres")
    for prepare in (False, True):
        plan = db.execute("EXPLAIN ANALYZE VERBOSE INSERT INTO t VALUES (%s)", [1], prepare=prepare)
        assert [column.name for column in plan.description] == ["QUERY PLAN"]
        assert len(lines := plan.fetchall()) > 1 and not any("\n" in line for (line,) in lines)
    assert value(db, "SELECT count(*) FROM t") == 2
    [root] = value(db, "EXPLAIN (FORMAT JSON, ANALYZE, TIMING false) SELECT n / 2 FROM t")
    assert (root["Plan"]["Node Type"], root["Plan"]["Plans"][0]["Actual Rows"]) == ("PROJECTION", 2)
    for options in ("(COSTS maybe)", "(VERBOSE, COLORS)"):
        with pytest.raises(errors.SyntaxError):
            db.execute(f"EXPLAIN {options} SELECT 1")


def test_a_hex_constant_reaches_a_macro_as_bytes(db):
    db.execute("CREATE MACRO size_of(x BLOB) AS octet_length(x); CREATE MACRO same(a, b) AS a = b")
    found = db.execute(r"SELECT size_of('\xdeadbeef'), same(unhex('dead'), '\xdead'), '\xdead'::BLOB, '\xdead'")
    assert found.fetchone() == (4, True, b"\xdead", r"\xdead")


@pytest.mark.parametrize(
    "setting", ["DateStyle = 'ISO, DMY'", "IntervalStyle = sql_standard", "extra_float_digits = 0", "lc_time = 'de_DE'"]
)
def test_a_setting_that_would_change_results_is_refused(db, setting):
    with pytest.raises(errors.InvalidParameterValue):
        db.execute(f"SET {setting}")


@pytest.mark.parametrize(
    "repair",
    [
        "REFRESH MATERIALIZED VIEW m",
        "ALTER MATERIALIZED VIEW m ACTIVE",
        "ALTER MATERIALIZED VIEW m ADD CONSTRAINT known EXPECT (half IS NOT NULL)",
    ],
)
def test_a_repaired_view_agrees_with_its_query_as_typed(db, other, pg, repair):
    query = "SELECT k, n / 2 AS half, sum(n) AS total FROM t GROUP BY k, n"
    db.execute("SET sql_dialect = postgres")
    for each in db, pg:
        each.execute("CREATE TABLE t (k int, n int); INSERT INTO t VALUES (1, 7), (2, 1)")
    kept = "CONSTRAINT positive EXPECT (sum / 2 > 0) ON VIOLATION DROP ROW"
    db.execute(f"CREATE MATERIALIZED VIEW m (k bigint, half, sum) {kept} AS {query}")
    for type_ in "numeric(5, 1)", "float8", "int":
        for each in other, pg:
            each.execute(f"ALTER TABLE t ALTER n TYPE {type_}; UPDATE t SET n = n + 0.2 WHERE k = 1")
        other.execute(f"ALTER MATERIALIZED VIEW m DROP CONSTRAINT IF EXISTS known; {repair}")
        other.execute("REFRESH MATERIALIZED VIEW m")
        expected = pg.execute(f"SELECT * FROM ({query}) AS q WHERE total / 2 > 0 ORDER BY k").fetchall()
        assert other.execute("SELECT * FROM m ORDER BY k").fetchall() == expected


@pytest.mark.parametrize("change", ["ALTER n TYPE numeric(5, 1)", "ALTER COLUMN n SET DATA TYPE float8"])
def test_a_column_under_a_plain_view_keeps_its_type(db, pg, change):
    db.execute("SET sql_dialect = postgres")
    for each in db, pg:
        each.execute("CREATE TABLE t (k int, n int); CREATE VIEW v AS SELECT sum(n) FROM t")
        each.execute("ALTER TABLE t ALTER k TYPE text")
        with pytest.raises(errors.FeatureNotSupported, match="used by a view"):
            each.execute(f"ALTER TABLE t {change}")
        each.execute(f"DROP VIEW v; ALTER TABLE t {change}")


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ALTER n TYPE numeric(5, 1); UPDATE t SET n = 7.4",
        "CREATE OR REPLACE TABLE t AS SELECT 7.4 AS n",
        "DROP TABLE t; CREATE MATERIALIZED VIEW t AS SELECT 7.4 AS n",
        "CREATE TABLE u AS SELECT 7.4 AS n; ALTER TABLE t SWAP WITH u",
    ],
)
def test_a_plain_view_follows_the_types_that_it_reads(db, other, change):
    db.execute("""
        SET sql_dialect = postgres; CREATE SCHEMA s; CREATE TABLE t AS SELECT 7 AS n; CREATE VIEW whole AS FROM t;
        CREATE VIEW s.first (total) AS WITH w AS (FROM whole) SELECT sum(n) FROM w; ALTER VIEW s.first RENAME TO sums;
        CREATE VIEW half AS SELECT 1; ALTER VIEW half AS SELECT total / 2 AS half FROM s.sums;
        COMMENT ON VIEW half IS 'kept'; CREATE TEMP VIEW own AS SELECT n / 2 FROM t""")
    with other.transaction(force_rollback=True):
        other.execute(change)
        assert value(other, "FROM half") == Decimal("3.7")
    assert (value(db, "FROM half"), value(db, "FROM own")) == (3, 3)
    for statement in change.split(";"):
        other.execute(statement)
    assert (value(db, "FROM half"), value(db, "FROM own")) == (Decimal("3.7"), Decimal("3.7"))
    assert value(db, "SELECT obj_description('half'::regclass)") == "kept"
    assert "millpond" not in value(db, "SELECT pg_get_viewdef('half') || pg_get_viewdef('s.sums')")


def test_a_plain_view_fails_while_its_query_does_not_fit_its_types(db, other):
    db.execute("SET sql_dialect = postgres; CREATE TABLE t AS SELECT 7 AS n; CREATE VIEW v AS SELECT n::text FROM t")
    other.execute("CREATE OR REPLACE TABLE t AS SELECT 7::float8 AS n")
    assert value(db, "FROM v") == "7"
    db.execute("CREATE OR REPLACE VIEW v AS SELECT to_char(n, '9') FROM t")
    other.execute("CREATE OR REPLACE TABLE t AS SELECT true AS n")
    with pytest.raises(psycopg.ProgrammingError):
        db.execute("FROM v")
    other.execute("CREATE OR REPLACE TABLE t AS SELECT 8 AS n")
    assert value(db, "FROM v") == " 8"


def test_a_plain_view_fails_rather_than_misread_a_file_whose_types_have_changed(db, database, shared_server):
    file = shared_server.data / f"{database.dbname}.csv"
    file.write_text("n,word\n1,a\n2,b\n")
    db.execute(f"""
        SET sql_dialect = postgres; CREATE VIEW whole AS FROM '{file}'; CREATE VIEW mean AS SELECT avg(n) FROM whole;
        CREATE VIEW near AS SELECT a.word FROM '{file}' a JOIN whole b ON a.n / 2 = b.n""")
    queries = "SELECT avg(n) FROM whole", "FROM mean", "FROM near"
    assert [value(db, each) for each in queries] == [1.5, 1.5, "b"]
    file.write_text("n,word\n1.25,a\n2,b\n")
    assert value(db, queries[0]) == 1.625
    for query in queries[1:]:
        with pytest.raises(errors.DatatypeMismatch):
            db.execute(query)


def test_a_materialized_view_cannot_use_the_bare_word_user(db):
    assert value(db, "SELECT user") == "tester"
    with pytest.raises(errors.FeatureNotSupported):
        db.execute("CREATE MATERIALIZED VIEW m AS SELECT user AS who")


def test_lists_of_different_lengths_are_json_in_a_table_and_no_array(db):
    db.execute("SET sql_dialect = postgres; CREATE TABLE t AS SELECT [[1], [2, 3]] AS ragged")
    assert value(db, "SELECT ragged FROM t") == [[1], [2, 3]]
    with pytest.raises(errors.ArraySubscriptError):
        db.execute("SELECT ragged[1:] AS computed FROM t")


def test_a_query_that_is_set_later_is_the_one_that_is_repaired(db):
    db.execute("SET sql_dialect = postgres; CREATE TABLE t AS SELECT 7 AS n")
    db.execute("CREATE MATERIALIZED VIEW m AS SELECT n / 7 AS part FROM t")
    db.execute("ALTER MATERIALIZED VIEW m AS SELECT n / 2 AS part FROM t")
    db.execute("RESET sql_dialect; CREATE OR REPLACE TABLE t AS SELECT 7.0 AS n; REFRESH MATERIALIZED VIEW m")
    assert value(db, "FROM m") == Decimal("3.5")


def test_copy_takes_a_column_that_duckdb_has_as_a_keyword(db, database, shared_server):
    file = shared_server.data / f"{database.dbname}.csv"
    db.execute("SET sql_dialect = postgres; CREATE TABLE t (at int); INSERT INTO t VALUES (1)")
    db.execute(f"COPY t (at) TO '{file}'; COPY t (at) FROM '{file}' (HEADER)")
    assert value(db, "SELECT sum(at) FROM t") == 2


def test_queries_that_differ_between_two_strings_keep_their_own_columns(db):
    db.execute("SET sql_dialect = postgres; CREATE TABLE t (code char(4), note text); INSERT INTO t VALUES ('a', 'b')")
    for column, expected in (("code", "a   "), ("note", "b")):
        assert db.execute(f"SELECT 'key=' AS k, {column}, 'end' AS e FROM t").fetchone()[1] == expected
    for name in ("age>18", "age>21"):
        assert [each.name for each in db.execute(f'SELECT 1 AS "{name}", 2 AS "{name}"').description] == [name, name]


@pytest.mark.parametrize("has_written", [False, True])
@pytest.mark.parametrize("is_view_first", [False, True])
def test_a_plain_view_that_races_a_change_of_type_gets_the_new_one(db, other, is_view_first, has_written):
    db.execute("""
        SET sql_dialect = postgres; CREATE TABLE log (n int); CREATE TABLE t AS SELECT 7 AS n;
        CREATE VIEW whole AS SELECT n FROM t""")
    steps = [(other, "ALTER TABLE t ALTER n TYPE numeric(5, 1)"), (db, "CREATE VIEW v AS SELECT n / 2 FROM whole")]
    (first, early), (second, late) = steps[:: -1 if is_view_first else 1]
    second.execute("BEGIN" + "; INSERT INTO log VALUES (1)" * has_written)
    first.execute(f"BEGIN; {early}")
    with ThreadPoolExecutor() as pool:
        racing = pool.submit(second.execute, f"{late}; COMMIT")
        wait_until(lambda: racing.done() or value(first, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
        first.execute("COMMIT")
        if is_view_first and has_written:  # The view is not in that transaction's snapshot.
            assert isinstance(racing.exception(), errors.SerializationFailure)
            racing = pool.submit(second.execute, f"ROLLBACK; {late}")
        racing.result()
    half = value(db, "FROM v")
    assert (type(half), half) == (Decimal, Decimal("3.5"))
