"""Swaps and renames are atomic, and take along everything that belongs to their objects."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.checks import fails, hidden, last_method, one, refresh, rows, view_info

NEXT = """
CREATE MATERIALIZED VIEW next CONSTRAINT named EXPECT (farm <> 'vale') ON VIOLATION QUARANTINE COMMENT 'new'
PARTITION BY farm AS SELECT farm, sum(kg) AS kg, count(*) AS sacks FROM sacks GROUP BY farm
"""


def test_swapping_views_exchanges_their_names_and_nothing_else(chain):
    chain.execute(NEXT + "; CREATE INDEX by_farm ON next (farm); ALTER MATERIALIZED VIEW totals SWAP WITH next")
    assert (rows(chain, "FROM totals"), rows(chain, "FROM next")) == ([("hill", 65, 2)], [("hill", 130)])
    assert one(chain, "SELECT comment FROM pipeline_status() WHERE name = 'totals'") == "new"
    assert one(chain, "SELECT farm FROM pipeline_quarantine('totals')") == "vale"
    assert hidden(chain, "duckdb_indexes", "table_name") == ["totals"]
    assert view_info(chain, "best", "inactive_reason") == "source totals was swapped"
    chain.execute("UPDATE sacks SET kg = 41 WHERE id = 1; REFRESH MATERIALIZED VIEW totals")
    assert (last_method(chain, "totals"), refresh(chain, "next")) == ("partition", "incremental")
    assert (refresh(chain, "best"), one(chain, "FROM best")) == ("full", 66)


def test_swapping_tables_keeps_their_indexes_and_constraints(db):
    db.execute("""
        CREATE TABLE a (n INT PRIMARY KEY); CREATE TABLE b (s TEXT); CREATE INDEX by_s ON b (s);
        INSERT INTO a VALUES (1); ALTER TABLE a SWAP WITH b
    """)
    assert hidden(db, "duckdb_indexes", "table_name") == ["a"]
    with fails("23505"):
        db.execute("INSERT INTO b VALUES (1)")


REFUSED = [
    ("ALTER MATERIALIZED VIEW totals SWAP WITH sacks", "42809", "'sacks' is not a materialized view"),
    ("ALTER TABLE sacks SWAP WITH totals", "42809", "'totals' is a materialized view, not a table"),
    ("ALTER TABLE sacks SWAP WITH heavy", "42809", "'heavy' is a view, not a table"),
    ("ALTER TABLE sacks SWAP WITH nothing", "42P01", "'nothing' does not exist"),
    ("ALTER MATERIALIZED VIEW totals SWAP WITH nothing", "42P01", "Materialized view 'nothing' not found"),
    ("ALTER TABLE sacks SWAP WITH SACKS", "42P17", "two different names"),
    ("ALTER MATERIALIZED VIEW totals SWAP WITH best", "42P17", "cycle"),
    ("ALTER MATERIALIZED VIEW totals RENAME TO sacks", "42P07", "sacks"),
    ("ALTER MATERIALIZED VIEW totals RENAME TO best", "42P07", "best"),
    ("ALTER VIEW totals AS SELECT 1", "42809", "'totals' is a materialized view, not a view"),
    ("ALTER VIEW nothing AS SELECT 1", "42P01", "'nothing' does not exist"),
    ("ALTER VIEW heavy AS SELECT nonsense FROM sacks", "42703", "nonsense"),
]


def test_a_refused_change_changes_nothing(chain):
    for statement, sqlstate, cause in REFUSED:
        with fails(sqlstate, cause):
            chain.execute(statement)
    assert rows(chain, "SELECT name, state FROM pipeline_views()") == [("totals", "fresh"), ("best", "fresh")]


CHANGES = [
    "ALTER TABLE sacks SWAP WITH spare",
    "ALTER MATERIALIZED VIEW totals SWAP WITH next",
    "ALTER VIEW heavy AS FROM spare",
    "ALTER MATERIALIZED VIEW totals RENAME TO sums",
]


def test_a_change_that_is_rolled_back(chain):
    chain.execute(NEXT)
    for change in CHANGES:
        chain.execute(f"BEGIN; {change}")
        assert not view_info(chain, "best", "is_active"), change
        chain.execute("ROLLBACK; UPDATE sacks SET kg = kg + 1")
        assert (refresh(chain, "totals"), refresh(chain, "best")) == ("incremental", "incremental"), change


@pytest.mark.parametrize("kind", ["TABLE", "MATERIALIZED VIEW"])
def test_readers_never_see_half_a_swap(db, other, kind):
    db.execute(f"CREATE {kind} a AS SELECT 1 AS n; CREATE {kind} b AS SELECT 2 AS n")
    with ThreadPoolExecutor(1) as pool:
        swaps = [pool.submit(db.execute, f"ALTER {kind} a SWAP WITH b") for _ in range(11)]
        while not swaps[-1].done():
            assert one(other, "SELECT a.n + b.n FROM a, b") == 3
    assert [swap.exception() for swap in swaps] == [None] * 11
    assert one(db, "FROM a") == 2


@pytest.mark.parametrize("keyword", ["MATERIALIZED VIEW", "TABLE"])
def test_a_renamed_view_carries_on(chain, keyword):
    chain.execute(f"ALTER {keyword} totals RENAME TO sums; UPDATE sacks SET kg = 12")
    assert refresh(chain, "sums") == "incremental"
    assert one(chain, "SELECT count(*) FROM pipeline_run_logs() WHERE view_name = 'sums'") == 2
    assert view_info(chain, "best", "inactive_reason") == "source totals was renamed"
    chain.execute("ALTER MATERIALIZED VIEW best AS SELECT max(kg) AS kg FROM sums")
    assert refresh(chain, "best") == "full"


def test_altering_a_plain_view_keeps_its_comment(chain):
    chain.execute("COMMENT ON VIEW heavy IS 'over ten'; ALTER VIEW heavy AS FROM spare")
    assert hidden(chain, "duckdb_views", "comment") == ["over ten"]


def test_a_temporary_plain_view_can_be_altered(db):
    db.execute("CREATE TEMP VIEW t AS SELECT 1; ALTER VIEW t AS SELECT 2")
    assert one(db, "FROM t") == 2


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_replacing_a_plain_view_keeps_its_comments(db, dialect):
    db.execute(f"SET sql_dialect = {dialect}")
    db.execute("CREATE VIEW v AS SELECT 1 AS a; COMMENT ON VIEW v IS 'of v'; COMMENT ON COLUMN v.a IS 'of a'")
    db.execute("CREATE OR REPLACE VIEW v AS SELECT 3 / 2 AS a, 4 AS b")
    comments = "obj_description('v'::regclass), col_description('v'::regclass, 1), col_description('v'::regclass, 2)"
    assert rows(db, f"SELECT {comments}") == [("of v", "of a", None)]


def test_altering_a_plain_view_keeps_the_comments_of_its_remaining_columns(db):
    db.execute(
        "CREATE VIEW v AS SELECT 1 AS a, 2 AS b; COMMENT ON COLUMN v.a IS 'of a'; COMMENT ON COLUMN v.b IS 'of b'"
    )
    db.execute('ALTER VIEW v AS SELECT 3 AS c, 4 AS "A"')
    assert rows(db, "SELECT col_description('v'::regclass, 1), col_description('v'::regclass, 2)") == [(None, "of a")]
