"""What no client may reach, by any spelling."""

import psycopg
import pytest

from tests.support.checks import fails, one, refresh, rows
from tests.support.sacks import GRAIN, TOTALS
from tests.support.server import ForkedServer

HIDDEN_DELETE = "FROM json_execute_serialized_sql(json_serialize_sql('WITH x AS (DELETE FROM {} RETURNING *) FROM x'))"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """The database file is inside the allowed folder, which is the harder case."""
    with (
        ForkedServer(tmp_path_factory.mktemp("sandbox"), "data/db.duckdb", config="") as server,
        server.connect() as db,
    ):
        db.execute(f"{GRAIN}; {TOTALS}")
        yield db


@pytest.mark.parametrize(
    "statement",
    [
        "FROM read_text('millpond.toml')",
        "FROM read_text('data/../millpond.toml')",
        "CREATE MATERIALIZED VIEW v AS FROM read_text('millpond.toml')",
        "COPY sacks TO 'outside.csv'",
        "COPY sacks TO 'data/x' (FORMAT csv, PER_THREAD_OUTPUT, FILENAME_PATTERN '../../outside')",
        "COPY sacks TO 'data/db.duckdb' (FORMAT csv, USE_TMP_FILE false)",
        "COPY sacks TO 'data/db.duckdb' (FORMAT csv)",
        "COPY sacks TO ('data/./db.duckdb' || '.wal') (FORMAT csv)",
        "COPY sacks TO 'data' (FORMAT csv, PARTITION_BY farm, OVERWRITE)",
        "ATTACH 'outside.duckdb'",
        "ATTACH 'data/db.duckdb.wal.checkpoint' AS log",
        "ATTACH 'data/db.duckdb.w' || 'al.recovery' AS log",
        "DETACH db",
        "EXPORT DATABASE '.'",
        "IMPORT DATABASE 'data'",
        "FROM statement",
        "FROM self",
        "SET GLOBAL TimeZone = 'Asia/Tokyo'",
        "SET enable_external_access = true",
        "PRAGMA threads = 1",
        "CALL enable_logging(storage = 'stdout')",
        "CREATE SECRET (TYPE http, BEARER_TOKEN 'x')",
        "EXPLAIN ANALYZE CREATE SECRET (TYPE http)",
        "RESET VARIABLE __millpond_server",
        "UPDATE __millpond__.view_states SET revision = 0",
        "CREATE TRIGGER t AFTER INSERT ON sacks FOR EACH STATEMENT DELETE FROM __pipeline__.run_logs",
        "CREATE TRIGGER t AFTER INSERT ON sacks FOR EACH STATEMENT DELETE FROM view_states",
        HIDDEN_DELETE.format("public.totals"),
        f"FROM query($${HIDDEN_DELETE.format('public.totals')}$$)",
        'FROM system.main."QUERY"(replace($$'
        + HIDDEN_DELETE.format("public.totals").replace("_", "#")
        + "$$, '#', '_'))",
        "FROM query('FROM qu' || 'ery /**/ (''SELECT 1'')')",
        "CREATE MACRO run(s) AS TABLE FROM query(s); FROM run('FROM enable' || '_logging()')",
    ],
)
def test_it_is_refused_and_nothing_changes(db, statement):
    with pytest.raises(psycopg.Error) as refusal:
        db.execute(statement)
    assert refusal.value.sqlstate[:2] in ("42", "0A", "55", "22"), refusal.value
    assert ".py" not in str(refusal.value)
    assert (refresh(db, "totals"), one(db, "SELECT count(*) FROM glob('data/db.duckdb*')")) == ("none", 2)


def test_dynamic_sql_still_works(db):
    db.execute("CREATE MACRO count_of(name) AS TABLE FROM query('SELECT count(*) AS query FROM ' || name)")
    assert rows(db, "FROM count_of('sacks'), query('SELECT 1'), (SELECT 2) query(n)") == [(4, 1, 2)]
    assert rows(db, "WITH a AS (SELECT 1), query(n) AS (SELECT 3) FROM query") == [(3,)]


def test_secrets_come_from_the_configuration_and_stay_hidden(start_server):
    server = start_server(config='[secrets.feed]\ntype = "http"\nbearer_token = "hunter2"')
    with server.connect() as db:
        assert "feed" in str(listed := rows(db, "FROM duckdb_secrets()")) and "hunter2" not in str(listed)
        with pytest.raises(psycopg.Error):
            db.execute("FROM duckdb_secrets(redact = false)")
        with fails("42501"):
            db.execute("DROP SECRET feed")
    assert "hunter2" not in server.log
