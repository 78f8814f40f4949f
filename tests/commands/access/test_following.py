"""What a restricted user can learn from SUBSCRIBE."""

from tests.support.checks import fails, rows


def test_a_subscription_needs_and_keeps_needing_a_grant(owner, ann):
    owner.execute("CREATE TABLE t AS SELECT 1 AS n")
    owner.execute("CREATE MATERIALIZED VIEW v AS FROM t; CREATE MATERIALIZED VIEW secret AS SELECT 7 AS n")
    with fails("42501"):
        ann.execute("SUBSCRIBE v")
    renaming = "ALTER MATERIALIZED VIEW v RENAME TO old; ALTER MATERIALIZED VIEW secret RENAME TO v"
    for taking_away in ("REVOKE SELECT ON v FROM ann", renaming):
        owner.execute("GRANT SELECT ON v TO ann")
        ann.execute("DECLARE c CURSOR WITH HOLD FOR SUBSCRIBE v WITH (SNAPSHOT false)")
        owner.execute("INSERT INTO t VALUES (2); REFRESH MATERIALIZED VIEW v")
        owner.execute(taking_away)
        assert [row[1:] for row in rows(ann, "FETCH ALL c")] == [(1, 2)]
        with fails("42501"):
            ann.execute("FETCH ALL c")
