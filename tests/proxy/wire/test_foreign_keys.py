"""The foreign keys that the server enforces and the names of constraints, compared with PostgreSQL."""

import random

import pytest

from tests.support.checks import assert_same_outcomes, fails, outcome, refresh, rows

CONSTRAINTS = """
    SELECT conname, conrelid::regclass::text, confrelid::regclass::text, confupdtype, confdeltype, condeferrable,
        condeferred, CASE WHEN contype <> 'c' THEN pg_get_constraintdef(oid) END
    FROM pg_constraint WHERE connamespace = 'public'::regnamespace ORDER BY 1"""
PARENT = "CREATE TABLE p (id int PRIMARY KEY, n int); INSERT INTO p VALUES (1, 1), (2, 2), (3, 3)"
SCRIPTS = {
    "deferred": [
        "CREATE TABLE c (id int PRIMARY KEY, p int CONSTRAINT up REFERENCES p DEFERRABLE INITIALLY DEFERRED)",
        "ALTER TABLE p ADD COLUMN c int NULL REFERENCES c (id) ON DELETE RESTRICT DEFERRABLE",
        "INSERT INTO c VALUES (1, 9)",
        "BEGIN; INSERT INTO c VALUES (1, 9); INSERT INTO p VALUES (9, 9, 1); COMMIT",
        "BEGIN; INSERT INTO c VALUES (2, 8)",
        "COMMIT",
        "BEGIN; INSERT INTO c VALUES (2, 8)",
        "SET CONSTRAINTS up IMMEDIATE",
        "ROLLBACK",
        "BEGIN; SET CONSTRAINTS ALL DEFERRED; INSERT INTO p VALUES (7, 7, 7); INSERT INTO c VALUES (7, 7); COMMIT",
        "BEGIN; SET CONSTRAINTS ALL DEFERRED; DELETE FROM c WHERE id = 7",
        "ROLLBACK",
        "BEGIN; DELETE FROM p WHERE id = 7; DELETE FROM c WHERE id = 7; COMMIT",
        "BEGIN; SAVEPOINT s; INSERT INTO c VALUES (5, 55); ROLLBACK TO s; COMMIT",
        "SET CONSTRAINTS missing IMMEDIATE",
        CONSTRAINTS,
        "SELECT constraint_name, update_rule, delete_rule FROM information_schema.referential_constraints ORDER BY 1",
        "TRUNCATE c, p",
        "DROP TABLE p",
        "DROP TABLE p, c",
    ],
    "names and changes": [
        "CREATE SCHEMA s; CREATE TABLE s.q (a int, b text); CREATE UNIQUE INDEX pair ON s.q (a, b)",
        "CREATE TABLE c (CONSTRAINT up FOREIGN KEY (p) REFERENCES p, p int CONSTRAINT low CHECK (p < 9), a int, b text,"
        " CONSTRAINT high CHECK (p > 0), CONSTRAINT one UNIQUE (a),"
        " FOREIGN KEY (b, a) REFERENCES s.q (b, a) MATCH FULL)",
        "ALTER TABLE c ADD FOREIGN KEY (a) REFERENCES p (n)",
        "ALTER TABLE c ADD FOREIGN KEY (b) REFERENCES p",
        "ALTER TABLE c ADD FOREIGN KEY (missing) REFERENCES p",
        "ALTER TABLE c ADD CONSTRAINT up CHECK (p > 0)",
        "INSERT INTO c VALUES (1, 1, NULL)",
        "INSERT INTO c VALUES (1, NULL, NULL)",
        "DROP INDEX s.pair",
        "ALTER TABLE p DROP CONSTRAINT p_pkey",
        "ALTER TABLE p DROP COLUMN id",
        "ALTER TABLE p RENAME TO mother; ALTER TABLE mother RENAME id TO key; ALTER TABLE c RENAME p TO m",
        "ALTER TABLE c RENAME TO child; ALTER TABLE child RENAME CONSTRAINT up TO above",
        "ALTER INDEX p_pkey RENAME TO mother_pkey; ALTER TABLE mother ALTER key TYPE bigint",
        "ALTER TABLE mother ALTER key TYPE bigint USING key + 1",
        "ALTER TABLE child DROP CONSTRAINT low, DROP CONSTRAINT IF EXISTS missing, VALIDATE CONSTRAINT above",
        "ALTER TABLE child DROP CONSTRAINT low",
        "INSERT INTO mother (key) VALUES (0), (20); INSERT INTO child (m) VALUES (20)",
        "INSERT INTO child (m) VALUES (0)",
        "INSERT INTO child (m) VALUES (21)",
        CONSTRAINTS,
        "TRUNCATE mother CASCADE",
        "SELECT count(*) FROM child",
        "DROP SCHEMA s CASCADE; DROP TABLE mother CASCADE",
        "INSERT INTO child (m) VALUES (21)",
        CONSTRAINTS,
    ],
    "other ways to write": [
        "CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p ON DELETE CASCADE ON UPDATE CASCADE)",
        "INSERT INTO c VALUES (1, 1), (2, 2), (3, 3) RETURNING id",
        "INSERT INTO c VALUES (1, 9) ON CONFLICT (id) DO UPDATE SET p = excluded.p",
        "INSERT INTO p VALUES (1, 9) ON CONFLICT (id) DO UPDATE SET n = excluded.n",
        "MERGE INTO c USING (SELECT 2 AS id) s ON s.id = c.id WHEN MATCHED THEN UPDATE SET p = 9",
        "MERGE INTO p USING (SELECT 2 AS id) s ON s.id = p.id WHEN MATCHED THEN DELETE",
        "PREPARE gone AS DELETE FROM p WHERE id = $1",
        "EXECUTE gone(3)",
        "UPDATE p SET id = id + 10 RETURNING id",
        "SELECT * FROM c",
        "WITH d AS (DELETE FROM p RETURNING id) SELECT count(*) FROM d",
        "SELECT * FROM c",
    ],
}


@pytest.fixture
def db(db):
    db.execute("SET sql_dialect = postgres")
    return db


@pytest.mark.parametrize("name", SCRIPTS)
def test_like_postgres(db, pg, name):
    assert_same_outcomes(db, pg, [PARENT, *SCRIPTS[name]])


def test_random_writes_cascade_as_in_postgres_and_reach_views(db, pg):
    schema = """
        CREATE TABLE a (id int PRIMARY KEY, up int REFERENCES a ON DELETE CASCADE ON UPDATE CASCADE);
        CREATE TABLE b (id int PRIMARY KEY, up int DEFAULT 1 REFERENCES a ON DELETE SET DEFAULT ON UPDATE SET NULL);
        CREATE TABLE c (id int PRIMARY KEY REFERENCES b ON DELETE CASCADE ON UPDATE CASCADE, up int);
        CREATE TABLE d (id int PRIMARY KEY, up int REFERENCES c ON UPDATE CASCADE ON DELETE RESTRICT);
        INSERT INTO a SELECT g, nullif(g / 2, 0) FROM generate_series(1, 6) g;
        INSERT INTO b SELECT * FROM a; INSERT INTO c SELECT * FROM a; INSERT INTO d VALUES (1, 2), (2, 5)"""
    everything = " UNION ALL ".join(f"SELECT '{table}' AS t, id, up FROM {table}" for table in "abcd")
    assert_same_outcomes(db, pg, [schema])
    db.execute(f"CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL AS {everything}")
    forms = 3 * ["INSERT INTO {} VALUES ({}, {})"] + ["DELETE FROM {} WHERE id = {}"]
    forms += ["UPDATE {} SET id = {} WHERE id = {}", "UPDATE {} SET up = {} WHERE id = {}"]
    chance = random.Random(1)
    for _ in range(12):
        writes = [
            chance.choice(forms).format(chance.choice("aabbcd"), chance.randint(1, 8), chance.randint(1, 8))
            for _ in range(6)
        ]
        assert_same_outcomes(db, pg, [*writes, f"{everything} ORDER BY 1, 2"])
    assert refresh(db, "v") == "incremental"


def test_copies_batches_and_triggers_are_checked(db):
    db.execute(f"{PARENT}; CREATE TABLE c (id int PRIMARY KEY, p int REFERENCES p, up int REFERENCES c)")
    with fails("23503"), db.cursor().copy("COPY c FROM STDIN") as copy:
        copy.write("1\t9\t\\N\n")
    with fails("23503"), db.transaction():
        db.cursor().executemany("INSERT INTO c VALUES (%s, 1, %s)", [(n, min(n + 1, 49)) for n in range(50)])
    db.execute(
        "CREATE TABLE t (a int); CREATE TRIGGER g AFTER INSERT ON t FOR EACH STATEMENT INSERT INTO c VALUES (1, 9, 1)"
    )
    assert outcome(db, "INSERT INTO t VALUES (1)") == "23503"
    assert rows(db, "SELECT (SELECT count(*) FROM c), (SELECT count(*) FROM t)") == [(0, 0)]


def test_an_update_that_cannot_be_followed_is_refused(db):
    db.execute(f"{PARENT}; CREATE TABLE c (p int REFERENCES p ON UPDATE CASCADE); INSERT INTO c VALUES (1)")
    assert outcome(db, "UPDATE p SET id = 5 + (random() * 9)::int WHERE id = 1") == "0A000"
    db.execute("UPDATE p SET id = %s WHERE id = %s", (7, 1))
    assert rows(db, "FROM c") == [(7,)]


def test_a_keys_column_keeps_a_type_that_fits_the_other_side(db, pg):
    statements = [
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (p int REFERENCES p ON DELETE CASCADE)",
        *(f"ALTER TABLE {each} TYPE {type_}" for type_ in ("text", "bigint") for each in ("c ALTER p", "p ALTER id")),
    ]
    assert_same_outcomes(db, pg, statements)


def test_a_writer_that_began_before_a_key_cannot_break_it(db, other):
    db.execute(f"{PARENT}; CREATE TABLE c (p int)")
    other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM c")
    db.execute("ALTER TABLE c ADD FOREIGN KEY (p) REFERENCES p")
    assert outcome(other, "INSERT INTO c VALUES (9)") in ("40001", "23503")


def test_duckdbs_dialect_leaves_a_plain_key_to_duckdb(other):
    other.execute(
        f"{PARENT}; CREATE TABLE c (p int REFERENCES p); CREATE TABLE d (p int REFERENCES p ON DELETE CASCADE)"
    )
    query = "SELECT table_name FROM duckdb_constraints() WHERE referenced_table = 'p'"
    query += " AND database_name = current_database()"
    assert rows(other, query) == [("c",)]
    other.execute("INSERT INTO d VALUES (1); DELETE FROM p")
    assert rows(other, "FROM d") == []
