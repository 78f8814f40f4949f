import httpx
import psycopg
import pytest

from tests.proxy.web.browser import page_url
from tests.support.server import ForkedServer

PIPELINE = """
CREATE TABLE readings AS SELECT n AS id, n % 4 AS gauge, n - 10 AS level FROM range(100) r(n);
CREATE TABLE gauges AS SELECT n AS gauge, 'gauge ' || n AS label FROM range(4) r(n);
CREATE TABLE notes AS SELECT 1 AS id;
COPY (SELECT 1 AS gauge) TO 'data/dry.csv';
CREATE MATERIALIZED VIEW checked CONSTRAINT wet EXPECT (level >= 0) ON VIOLATION QUARANTINE
    COMMENT 'Levels above the datum' SCHEDULE EVERY 3 HOURS REFRESH POLICY INCREMENTAL AS FROM readings;
INSERT INTO readings SELECT n, 0, -1 FROM range(100, 120) r(n);
REFRESH MATERIALIZED VIEW checked;
CREATE MATERIALIZED VIEW totals AS SELECT gauge, sum(level) AS level FROM checked GROUP BY gauge;
CREATE MATERIALIZED VIEW labelled AS FROM totals JOIN gauges USING (gauge);
CREATE MATERIALIZED VIEW labels CONSTRAINT named EXPECT (label IS NOT NULL) ON VIOLATION FAIL UPDATE AS FROM gauges;
CREATE MATERIALIZED VIEW noted AS FROM notes;
CREATE SCHEMA lab;
CREATE MATERIALIZED VIEW lab.dry REFRESH POLICY FULL AS FROM 'data/dry.csv';
INSERT INTO gauges VALUES (4, NULL);
ALTER MATERIALIZED VIEW noted INACTIVE;
"""


@pytest.fixture(scope="session")
def web_server(tmp_path_factory):
    """A server with a view in each state but `running`. Tests that add views use a database of their own."""
    with ForkedServer(tmp_path_factory.mktemp("web"), "--http-port", "0") as server:
        server.url = page_url(server)
        with server.connect() as db:
            for statement in PIPELINE.split(";"):
                db.execute(statement)
            with pytest.raises(psycopg.errors.CheckViolation):
                db.execute("REFRESH MATERIALIZED VIEW labels")
        yield server
    assert "Traceback" not in server.log


@pytest.fixture
def web(web_server):
    with httpx.Client(base_url=web_server.url, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def side(web_server):
    """A connection to an empty database that is attached for one test."""
    with web_server.fresh_database() as endpoint, endpoint.connect() as db:
        yield db
