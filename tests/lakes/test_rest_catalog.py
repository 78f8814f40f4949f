"""Iceberg tables behind a REST catalog."""

from collections import Counter

from tests.support.checks import assert_equals_its_query, fails, refresh, rows


def test_publishing_and_reading_through_lost_answers_and_silence(db, new_table, rest_catalog):
    table = new_table("ice")
    name = table.name.replace("ice.", "rest.")
    db.execute("CREATE TABLE sales AS SELECT n AS id, n % 3 AS kg FROM range(10) r(n)")
    db.execute(f"CREATE MATERIALIZED VIEW v OPTIONS (MATERIALIZED_TABLE '{name}') AS FROM sales")
    db.execute(f"CREATE MATERIALIZED VIEW total AS SELECT sum(kg) FROM {name}")
    db.execute("INSERT INTO sales VALUES (10, 7); DELETE FROM sales WHERE id = 1")
    rest_catalog.commit_status = 504
    with fails("58030"):
        db.execute("REFRESH MATERIALIZED VIEW v")
    db.execute("REFRESH MATERIALIZED VIEW v")
    assert table.rows() == Counter(rows(db, "FROM sales"))
    assert refresh(db, "total") == "incremental"
    assert_equals_its_query(db, "total")

    rest_catalog.answering.clear()
    with fails("58030", "timed out"):
        db.execute(f"FROM {name}")
    rest_catalog.answering.set()
