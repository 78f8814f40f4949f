"""After a crash, the write-ahead log brings back what was committed."""

import shutil
from contextlib import contextmanager

import duckdb
import pytest

from tests.support.checks import fails, rows
from tests.support.server import ForkedServer

SETUP = """
CREATE TABLE a AS SELECT 1 AS k; CREATE TABLE b AS SELECT 2 AS k; CREATE TABLE c AS SELECT 3 AS k;
CREATE MATERIALIZED VIEW v AS FROM c; CREATE MATERIALIZED VIEW w AS SELECT k + 1 AS k FROM c;
CREATE INDEX on_a ON a (k); CREATE INDEX on_v ON v (k); COMMENT ON COLUMN a.k IS 'of a'; COMMENT ON COLUMN v.k IS 'of v'
"""
DESCRIBED = """
SELECT table_name, c.comment, index_name
FROM duckdb_columns() c LEFT JOIN duckdb_indexes() USING (table_oid, table_name)
WHERE c.database_name = current_database() AND table_name = '{}'
"""


@contextmanager
def on_file(server, db, database, folder):
    """Runs the block in a new database file. Gives the path of its copy, which is as a crash would then leave it."""
    name = f"{database.dbname}_file"
    path = server.data / f"{name}.duckdb"
    db.execute(f"ATTACH '{path}' AS {name}")
    try:
        db.execute(f"CREATE SCHEMA IF NOT EXISTS {name}.public; USE {name}.public")
        yield folder / path.name
        for file in path.parent.glob(f"{path.name}*"):
            shutil.copy(file, folder)
    finally:
        db.execute(f"ROLLBACK; USE {database.dbname}")
        db.execute(f"DETACH {name}")


@pytest.mark.parametrize(
    ("statements", "table", "k", "comment", "index"),
    [
        ("ALTER TABLE a SWAP WITH b", "b", 1, "of a", "on_a"),
        ("ALTER TABLE a RENAME TO d; ALTER TABLE d RENAME TO e", "e", 1, "of a", "on_a"),
        ("CREATE INDEX on_b ON b (k); DROP TABLE a; ALTER TABLE b RENAME TO a", "a", 2, None, "on_b"),
        ("CREATE INDEX on_b ON b (k); DROP INDEX on_b; ALTER TABLE b RENAME TO d", "d", 2, None, None),
        ("ALTER MATERIALIZED VIEW v SWAP WITH w", "w", 3, "of v", "on_v"),
        ("REFRESH MATERIALIZED VIEW v FULL; ALTER MATERIALIZED VIEW v RENAME TO x", "x", 3, "of v", "on_v"),
    ],
)
def test_a_table_that_is_indexed_and_then_renamed_is_replayed(
    shared_server, db, database, tmp_path, statements, table, k, comment, index
):
    with on_file(shared_server, db, database, tmp_path) as copy:
        db.execute(SETUP)
        db.execute(f"BEGIN; {statements}; COMMIT")
        assert rows(db, DESCRIBED.format(table)) == [(table, comment, index)]
    with duckdb.connect(copy) as recovered:
        assert recovered.execute(DESCRIBED.format(table)).fetchall() == [(table, comment, index)]
        [(schema,)] = recovered.execute(
            f"SELECT schema_name FROM duckdb_tables() WHERE table_name = '{table}'"
        ).fetchall()
        assert recovered.execute(f"FROM {schema}.{table} WHERE k = {k}").fetchall() == [(k,)]


@pytest.mark.parametrize(
    "statements",
    [
        "BEGIN; DELETE FROM t WHERE k = 1; ALTER TABLE t ADD PRIMARY KEY (k); COMMIT",
        "BEGIN; DELETE FROM t WHERE k = 1; ALTER TABLE t ADD e INT; CREATE INDEX on_t ON t (e); COMMIT",
        "BEGIN; ALTER TABLE t ADD UNIQUE (k); DELETE FROM t WHERE k = 1; COMMIT",
        "CREATE UNIQUE INDEX on_t ON t (k); DELETE FROM t WHERE k = 1",
        "ALTER TABLE t RENAME TO u; CREATE UNIQUE INDEX ON u (k) | DELETE FROM u WHERE k=1; ALTER TABLE u RENAME TO t",
        "CREATE INDEX ON t (k); ALTER TABLE t RENAME TO u | UPDATE u SET k = k | "
        "DELETE FROM u WHERE k = 1; ALTER TABLE u RENAME TO t",
        "DELETE FROM t WHERE k = 1 | CREATE UNIQUE INDEX on_t ON t (k)",
    ],
)
def test_a_new_index_has_no_deleted_rows(shared_server, db, database, tmp_path, statements):
    with on_file(shared_server, db, database, tmp_path) as copy, database.connect() as older:
        db.execute("CREATE TABLE t AS SELECT unnest([1, 2]) AS k; CREATE TABLE other AS SELECT 1")
        older.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; FROM {copy.stem}.public.other")
        for message in statements.split("|"):
            db.execute(message)
        older.execute("COMMIT")
    with duckdb.connect(copy) as recovered:
        recovered.execute("INSERT INTO public.t (k) VALUES (1)")
        assert recovered.execute("SELECT k FROM public.t ORDER BY k").fetchall() == [(1,), (2,)]


@pytest.mark.parametrize(("change", "view"), [("RENAME TO w", "w"), ("RENAME COLUMN n TO m", "v")])
def test_an_indexed_view_is_refreshed_and_renamed_beside_an_older_transaction(db, database, change, view):
    db.execute("CREATE TABLE t AS SELECT unnest([1, 2]) AS k, 0 AS n; CREATE TABLE other AS SELECT 1")
    db.execute("CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL AS SELECT k, sum(n) AS n FROM t GROUP BY k")
    db.execute("CREATE INDEX on_v ON v (k)")
    with database.connect() as older:
        older.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM other")
        db.execute("UPDATE t SET n = 5; REFRESH MATERIALIZED VIEW v")
        db.execute(f"DELETE FROM t WHERE k = 1; REFRESH MATERIALIZED VIEW v; ALTER MATERIALIZED VIEW v {change}")
        older.execute("COMMIT")
    assert rows(db, f"FROM {view}") == [(2, 5)]


COMPUTED = """
CREATE SCHEMA kinds; CREATE TYPE kinds.size AS ENUM ('s', 'l'); CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE MACRO twice(x) AS x * 2; CREATE SEQUENCE tickets; SET TimeZone = 'Asia/Tokyo';
CREATE TABLE t AS SELECT 0.0::DOUBLE AS luck, 0 AS ticket, 'sad' AS mood, TIMESTAMP '2020-01-01 01:00' AS seen;
ALTER TABLE t ALTER luck TYPE DOUBLE USING random();
ALTER TABLE t ALTER ticket TYPE BIGINT USING nextval('tickets');
ALTER TABLE t ALTER mood TYPE mood USING mood::mood;
ALTER TABLE t ALTER seen TYPE TIMESTAMPTZ;
ALTER TABLE t ADD opened TIMESTAMPTZ DEFAULT '2020-01-01 01:00';
ALTER TABLE t ADD closed TIMESTAMPTZ DEFAULT '2020-01-02 01:00'; ALTER TABLE t ALTER closed TYPE DATE;
ALTER TABLE t ADD usual mood DEFAULT 'glad'::mood;
CREATE TABLE u (k INT CHECK (twice(k) > 0), size TEXT CHECK (size::kinds.size < 'l'::kinds.size), d AS (twice(k)));
COMMENT ON COLUMN u.k IS 'key'; ALTER TABLE u ADD PRIMARY KEY (k); CREATE INDEX on_u ON u (twice(k));
INSERT INTO u VALUES (1, 's');
CREATE MATERIALIZED VIEW v AS SELECT ticket FROM t
"""
VALUES = "SELECT luck, ticket, mood, epoch(seen), epoch(opened), closed, usual, u.* FROM t, u"


def test_a_change_that_depends_on_its_session_is_recovered_with_the_same_values(shared_server, db, database, tmp_path):
    with on_file(shared_server, db, database, tmp_path) as copy:
        for statement in COMPUTED.split(";"):
            db.execute(statement)
        before = rows(db, VALUES)
    server = ForkedServer(tmp_path, copy.name)
    server.data.mkdir()
    for file in tmp_path.glob(f"{copy.name}*"):
        shutil.copy(file, server.data)
    with server, server.connect() as recovered:
        recovered.execute(f"ATTACH 'data/{copy.name}' AS attached")
        for name in copy.stem, "attached":
            recovered.execute(f"USE {name}.public")
            assert rows(recovered, VALUES) == before
            recovered.execute(
                "INSERT INTO u VALUES (2, 's'); INSERT INTO t (ticket) VALUES (2); REFRESH MATERIALIZED VIEW v"
            )
            assert rows(recovered, "FROM v ORDER BY 1") == [(1,), (2,)]
            with fails("23514"):
                recovered.execute("INSERT INTO u VALUES (0, 's')")
