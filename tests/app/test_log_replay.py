"""After a crash, the write-ahead log brings back what was committed, also where a transaction renamed a table."""

import shutil

import duckdb
import pytest

from tests.support.checks import rows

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
    name = f"{database.dbname}_file"
    path = shared_server.data / f"{name}.duckdb"
    db.execute(f"ATTACH '{path}' AS {name}")
    try:
        db.execute(f"USE {name}")
        db.execute(SETUP)
        db.execute(f"BEGIN; {statements}; COMMIT")
        assert rows(db, DESCRIBED.format(table)) == [(table, comment, index)]
        for file in path.parent.glob(f"{path.name}*"):
            shutil.copy(file, tmp_path)
    finally:
        db.execute(f"ROLLBACK; USE {database.dbname}")
        db.execute(f"DETACH {name}")
    with duckdb.connect(tmp_path / path.name) as recovered:
        assert recovered.execute(DESCRIBED.format(table)).fetchall() == [(table, comment, index)]
        [(schema,)] = recovered.execute(
            f"SELECT schema_name FROM duckdb_tables() WHERE table_name = '{table}'"
        ).fetchall()
        assert recovered.execute(f"FROM {schema}.{table} WHERE k = {k}").fetchall() == [(k,)]
