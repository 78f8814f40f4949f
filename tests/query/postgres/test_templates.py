"""Statements that differ only in their integers share a translation, and each still gives PostgreSQL's answer."""

import random

import pytest

from millpond_dialect.classifying.classify import classify
from millpond_engine.query.postgres.templates import template_of
from tests.support.checks import assert_same_outcomes

TABLE = """
    CREATE TABLE t (id int, small smallint, price numeric(6, 2), weight real, code varchar(3), day date, doc jsonb);
    INSERT INTO t SELECT n, n, n / 4.0, n, 'a', '2030-01-01', '[1, 2, 3]' FROM generate_series(-3, 12) AS s(n)
"""
FORMS = [
    "SELECT id / 2, small > {}, 7 / 2 = {} FROM t WHERE id >= {} AND price <> {} ORDER BY 1, 2 LIMIT 3",
    "SELECT id FROM t WHERE (weight = {} OR small < id - {}) AND id / 2 <= {} ORDER BY id",
    "SELECT id = {0}, count(*) FROM t GROUP BY id = {0} ORDER BY 1",
    "UPDATE t SET id = id + {}, day = t.day - {} WHERE id = 1",
    "UPDATE t SET small = small + {} WHERE small = 2 RETURNING small",
    "UPDATE t SET doc = doc - {} WHERE id = 3 RETURNING doc",
    "UPDATE t SET code = {} WHERE id = 4 RETURNING code",
    "INSERT INTO t (id, small) VALUES ({}, {}) RETURNING id, small",
    "INSERT INTO t (id, price, code) VALUES (99, {}, {}) RETURNING price, code",
    "DELETE FROM t WHERE id = {}",
    "SELECT id, small, price, code, day, doc FROM t WHERE id <> {} ORDER BY 1, 2, 3, 4",
]
INTEGERS = ["0", "-0", "1", "-1", "2", "007", "12", "999", "-40000", "123456"]


def test_each_statement_gets_its_own_integers(db, pg):
    db.execute("SET sql_dialect = postgres")
    draw = random.Random(1)
    statements = [form.format(*draw.choices(INTEGERS, k=4)) for _ in range(12) for form in FORMS]
    assert_same_outcomes(db, pg, [TABLE, *statements])


def test_a_template_is_translated_again_when_a_type_changes(db):
    db.execute("SET sql_dialect = postgres; CREATE TABLE t AS SELECT 7 AS n")
    assert db.execute("SELECT n / 2 FROM t WHERE n > 1").fetchall() == [(3,)]
    db.execute("ALTER TABLE t ALTER n TYPE float8")
    assert db.execute("SELECT n / 2 FROM t WHERE n > 2").fetchall() == [(3.5,)]


@pytest.mark.parametrize(
    ("text", "integers"),
    [
        ("UPDATE t SET n = n + -5 WHERE id = 6 AND k < 7", ["5", "6", "7"]),
        ("INSERT INTO t VALUES (1, -2, 3 / 4, '5')", ["1", "2"]),
        ("SELECT round(n, 2), a[0] FROM t WHERE n = 1 / 0 OR n = $1 OR n = 3000000000 ORDER BY 1 LIMIT 5", None),
        ("SELECT 987650000 WHERE n = 1", None),
    ],
)
def test_only_integers_whose_values_do_not_matter_are_replaced(text, integers):
    template = template_of(classify(text))
    assert (template and list(template.integers.values())) == integers
