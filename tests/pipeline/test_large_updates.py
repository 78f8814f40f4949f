"""Updates that would cross the end of a row group, on which DuckDB's triggers fail."""

import pytest

from tests.pipeline.checks import assert_equals_its_query, one, refresh

KEYED = "id INT PRIMARY KEY, n INT, tags TEXT"


def watch(db, columns):
    db.execute(f"CREATE TABLE t ({columns}); INSERT INTO t (id, n) SELECT range, 0 FROM range(130000)")
    db.execute("CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL AS SELECT sum(n) FROM t")


@pytest.mark.parametrize(
    ("columns", "script", "total", "method"),
    [
        (KEYED, "UPDATE t SET n = 1 WHERE id >= 7", 129993, "full"),
        ("id INT, n INT, tags TEXT[]", "UPDATE t SET n = 1 WHERE id >= 7", 129993, "full"),
        ("id INT, n INT, tags TEXT", "UPDATE t SET n = 1 WHERE id >= 7", 129993, "incremental"),
        (KEYED, "UPDATE t SET n = 1 WHERE id < 100000; UPDATE t SET n = 1 WHERE id > 100000", 129999, "full"),
        (
            KEYED,
            "INSERT INTO t (id) SELECT -range FROM range(1, 122000); UPDATE t SET n = 1 WHERE id > 127999",
            2000,
            "full",
        ),
        (KEYED, "PREPARE p AS UPDATE t SET n = 1 WHERE id >= $1; EXECUTE p(7)", 129993, "full"),
        (KEYED, "WITH u AS (UPDATE t SET n = 1 WHERE id >= 7) SELECT 1", 129993, "full"),
        (
            KEYED,
            "WITH s AS (FROM range(5) r(k)) UPDATE t AS o SET n = (n IS DISTINCT FROM 9)::INT"
            " FROM s WHERE o.id = k RETURNING id",
            5,
            "incremental",
        ),
    ],
)
def test_every_update_works_and_reaches_the_view(db, columns, script, total, method):
    watch(db, columns)
    db.execute(script)
    assert refresh(db, "v") == method
    assert one(db, "FROM v") == total


def test_updates_with_parameters_are_counted(db):
    watch(db, KEYED)
    db.execute("UPDATE t SET n = %s WHERE id < %s", [2, 10])
    db.cursor().executemany("UPDATE t SET n = %s WHERE id = %s", [(3, id_) for id_ in range(100, 200)])
    assert refresh(db, "v") == "incremental"
    assert one(db, "FROM v") == 320
    with db.transaction():
        db.execute("UPDATE t SET n = 1 WHERE id >= 21000")
        db.cursor().executemany("UPDATE t SET n = %s WHERE id = %s", [(4, id_) for id_ in range(15000)])
    assert refresh(db, "v") == "full"
    assert_equals_its_query(db, "v")
