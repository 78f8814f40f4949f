"""Splitting, and what is known of a statement from its tokens."""

import duckdb
import pytest

from millpond_dialect.classifying.classify import classify
from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.outline import outline
from millpond_dialect.lexing.split import split_statements
from millpond_dialect.lexing.tokens import tokenize

# Each write is "VERB KIND name", with "+" for a nested one.
WRITES = {
    "SELECT 'delete from t' /* update t set a = 1 */": [],
    "SELECT a AS delete FROM t": [],
    "SELECT count(*) delete FROM t": [],
    "WITH insert AS (SELECT 1), truncate AS (SELECT 2) FROM insert": [],
    "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING": ["INSERT TABLE t"],
    "insert or ignore into 't' values (1)": ["INSERT TABLE t"],
    "INSERT OR REPLACE INTO `t` VALUES (1)": ["UPSERT TABLE t"],
    "INSERT INTO main.t VALUES (1) ON CONFLICT (a) DO UPDATE SET a = 2": ["UPSERT TABLE main.t"],
    'UPDATE memory.main."t" AS x SET a = 2': ["UPDATE TABLE memory.main.t"],
    "\ufeffDELETE\u00a0FROM\u3000t": ["DELETE TABLE t"],
    "TRUNCATE TABLE t": ["DELETE TABLE t"],
    "MERGE INTO t USING u USING (a) WHEN MATCHED THEN DELETE": ["MERGE TABLE t"],
    "WITH x AS (TRUNCATE t) SELECT 1": ["DELETE TABLE t +"],
    "WITH x AS MATERIALIZED (DELETE FROM t RETURNING *), INSERT INTO u FROM x": ["DELETE TABLE t +", "INSERT TABLE u"],
    "WITH x AS (WITH y AS (SELECT 1) UPDATE t SET a = 5 RETURNING *) FROM x": ["UPDATE TABLE t +"],
    "CREATE TABLE n AS WITH x AS (DELETE FROM t RETURNING *) FROM x": ["CREATE TABLE n", "DELETE TABLE t +"],
    "EXPLAIN DELETE FROM t": [],
    "EXPLAIN (FORMAT json) DELETE FROM t": [],
    "EXPLAIN ANALYSE DELETE FROM t": ["DELETE TABLE t"],
    'EXPLAIN (FORMAT json, "analyze" false) DELETE FROM t': ["DELETE TABLE t"],
    "EXPLAIN ANALYZE (WITH x AS (DELETE FROM t RETURNING *) FROM x)": ["DELETE TABLE t +"],
    "PREPARE p AS UPDATE t SET a = $1": ["UPDATE TABLE t"],
    "CREATE TRIGGER g AFTER DELETE ON t FOR EACH STATEMENT DELETE FROM u": ["TRIGGER TABLE t", "DELETE TABLE u +"],
    "CREATE OR REPLACE TABLE t (a INT)": ["REPLACE TABLE t"],
    "CREATE UNIQUE INDEX IF NOT EXISTS i ON u (a)": ["INDEX TABLE u"],
    "CREATE RECURSIVE VIEW IF NOT EXISTS w (a) AS SELECT 1": ["CREATE VIEW w"],
    "CREATE FUNCTION f(a) AS a": ["CREATE MACRO f"],
    "DROP MACRO TABLE IF EXISTS f": ["DROP MACRO f"],
    "DROP TABLE IF EXISTS t": ["DROP TABLE t"],
    "ALTER TABLE t RENAME a TO b": ["ALTER TABLE t"],
    "ALTER TABLE IF EXISTS t RENAME TO z": ["RENAME TABLE t"],
    "COMMENT ON COLUMN t.a IS 'x'": ["COMMENT TABLE t"],
    "ATTACH ':memory:' AS other": ["CREATE DATABASE other"],
    "CREATE SCHEMA s": ["CREATE SCHEMA s"],
}
NOT_RUN = {
    "COPY t (a) FROM STDIN": ["INSERT TABLE t"],
    "COPY t TO 'f.csv'": [],
    "COPY (WITH x AS (DELETE FROM t RETURNING *) FROM x) TO 'f.csv'": ["DELETE TABLE t +"],
    "COPY FROM DATABASE a TO b (DATA)": ["INSERT DATABASE b"],
    "IMPORT DATABASE 'folder'": ["INSERT DATABASE"],
    "ATTACH 'data/shop.2024.db' (READ_ONLY)": ["CREATE DATABASE shop"],
    "DETACH DATABASE IF EXISTS shop": ["DROP DATABASE shop"],
    "ALTER DATABASE a SET ALIAS TO b": ["RENAME DATABASE a"],
    "DROP VIEW a, s.b CASCADE": ["DROP VIEW a", "DROP VIEW s.b"],
    "DROP TRIGGER IF EXISTS g ON t": ["TRIGGER TABLE t"],
    "INSERT INTO t FROM v OPTION NOCACHE": ["INSERT TABLE t"],
}
COMMANDS = {
    "-- only a comment": "",
    "(FROM t)": "SELECT",
    "summarize t": "SELECT",
    "WITH x AS (DELETE FROM t) SELECT 1": "SELECT",
    "WITH x AS (SELECT 1) INSERT OR REPLACE INTO t FROM x": "INSERT",
    "create or replace temp view v as select 1": "CREATE VIEW",
    "truncate t": "TRUNCATE TABLE",
    "refresh all materialized views": "REFRESH MATERIALIZED VIEW",
    "savepoint a": "SAVEPOINT",
}
SPLITS = {
    "": [],
    " ; -- a;\n; /* b */": [],
    "SELECT 1": ["SELECT 1"],
    "-- é\nSELECT 'é;' ; SAVEPOINT a;": ["-- é\nSELECT 'é;' ", " SAVEPOINT a"],
    r"""SELECT E'\';', $a$;$$;$a$, ";" /* /* ; */ ; */;x""": [
        r"""SELECT E'\';', $a$;$$;$a$, ";" /* /* ; */ ; */""",
        "x",
    ],
    "a; 'open; b": ["a", " 'open; b"],
}


@pytest.mark.parametrize("text", WRITES | NOT_RUN)
def test_writes(text):
    found = [f"{w.verb} {w.kind} {'.'.join(w.name)}{' +' * w.nested}".strip() for w in classify(text).writes]
    assert found == (WRITES | NOT_RUN)[text]


def test_duckdb_changes_no_table_that_is_not_listed():
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("CREATE TABLE t (a INT UNIQUE); CREATE TABLE u (a INT); INSERT INTO t VALUES (1)")
    connection.execute("INSERT INTO u VALUES (1), (2)")
    for text in WRITES:
        connection.execute("BEGIN")
        connection.execute(text).fetchall()
        for table in {"t", "u"} - {write.name[-1] for write in classify(text).writes}:
            assert connection.execute(f"FROM {table}").fetchall() == {"t": [(1,)], "u": [(1,), (2,)]}[table], text
        connection.execute("ROLLBACK")


@pytest.mark.parametrize("text", COMMANDS)
def test_command(text):
    assert classify(text).command == COMMANDS[text]


def test_details_of_a_write():
    assert classify("CREATE TEMP TABLE t (a INT)").writes[0].temporary
    assert classify('ALTER VIEW v RENAME TO "New"').writes[0].new_name == "New"


@pytest.mark.parametrize("text", ["PREPARE P (INT) AS SELECT 1", 'EXPLAIN ANALYZE EXECUTE "P"', "DEALLOCATE PREPARE p"])
def test_prepared_name(text):
    assert classify(text).prepared_name == "p"


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("INSERT INTO log (n) SELECT f(1)", {"f"}),
        ('INSERT INTO a.b."log" (n) SELECT g.f(1)', {"f"}),
        ("SELECT t.into.f(1), t.into AND g(1)", {"f", "g"}),
    ],
)
def test_the_table_of_an_insert_is_not_a_call(text, calls):
    assert classify(text).calls == calls


def test_words_and_calls_come_from_tokens():
    statement = classify("""SELECT "Now" (), 'f()' /* g() */ FROM 'Orders'""")
    assert (statement.words, statement.calls) == ({"select", "now", "from", "orders"}, {"now"})


def test_a_second_statement_is_refused():
    with pytest.raises(SqlError, match="multiple commands"):
        classify("SELECT 1; DELETE FROM t")


@pytest.mark.parametrize("text", SPLITS)
def test_split(text):
    assert split_statements(text) == SPLITS[text]


def test_a_long_script_is_split_wherever_its_pieces_end():
    statements = [f"SELECT '{'x;' * length}' /* ; */" for length in (1, 200_000, 3, 131_060, 5, 70_000, 70_000, 0)]
    assert split_statements(";".join(statements) + "; -- the end") == statements


def test_tokens_are_placed_by_character():
    text = "é /* ü */ \"a\"\"ß\" 'ø''' x"
    assert [(text[token.start : token.end], token.value) for token in tokenize(text)] == [
        ("é", "é"),
        ('"a""ß"', 'a"ß'),
        ("'ø'''", "ø'"),
        ("x", "x"),
    ]


def test_long_values_are_passed_over_without_losing_anything():
    rows = ", ".join(rf"({i}, 'é; g(''x'')', E'\';', NULL, -1.5, F ([$1]))" for i in range(2000))
    text = f"INSERT INTO t VALUES {rows}, (1) ON CONFLICT DO UPDATE SET a = 1"
    statement = classify(text)
    assert len(outline(text).tokens) < 20
    assert statement.writes[0].verb == "UPSERT"
    assert statement.calls == {"values", "f"}
    assert "null" in statement.words
    assert split_statements(f"{text};SELECT 1") == [text, "SELECT 1"]
