"""Fixtures for every test. A server of its own costs a test more, so prefer `db` or `database` to `start_server`."""

import os
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.postgres import Postgres
from tests.support.programs import require_program
from tests.support.rig import Rig
from tests.support.server import ForkedServer, Server

pytest_plugins = ["tests.support.s3", "tests.support.sacks"]


def pytest_addoption(parser):
    parser.addoption(
        "--no-skips",
        action="store_true",
        default=os.environ.get("MILLPOND_NO_SKIPS") == "1",
        help="fail the tests that would be skipped (or set MILLPOND_NO_SKIPS=1)",
    )


def _refuse_skip(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skips are not allowed: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _refuse_skip((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _refuse_skip((yield), collector.config)


@pytest.fixture
def start_server(tmp_path):
    """`start_server(*arguments, config=None, folder=tmp_path)` gives a running Server of the test's own."""
    with ExitStack() as servers:

        def start(*arguments, config=None, folder=tmp_path):
            return servers.enter_context(ForkedServer(folder, *arguments, config=config))

        yield start


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """A server with the default settings. Do not stop it."""
    with Server(tmp_path_factory.mktemp("shared")) as server:
        yield server


@pytest.fixture
def database(shared_server):
    """The Endpoint of an empty database on the shared server."""
    with shared_server.fresh_database() as endpoint:
        yield endpoint


@pytest.fixture
def db(database):
    """A psycopg connection to `database`, in autocommit."""
    with database.connect() as connection:
        yield connection


@pytest.fixture
def other(database):
    """A second client of the same database."""
    with database.connect() as connection:
        yield connection


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as started:
        yield started


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    """A certificate for localhost, and its key."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=localhost"
    files = "-addext subjectAltName=DNS:localhost -keyout server.key -out server.crt"
    subprocess.run([require_program("openssl"), *f"{request} {files}".split()], cwd=folder, check=True)
    return {"certificate": folder / "server.crt", "key": folder / "server.key"}


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def pg_database(postgres):
    """The Endpoint of an empty database on a real PostgreSQL."""
    with postgres.fresh_database() as endpoint:
        yield endpoint


@pytest.fixture
def pg(pg_database):
    """A psycopg connection to `pg_database`, in autocommit."""
    with pg_database.connect() as connection:
        yield connection


@pytest.fixture(scope="module")
def both(shared_server, postgres):
    """Connections to an empty database on Millpond and on PostgreSQL, which the tests of a module share."""
    with (
        shared_server.fresh_database() as ours,
        postgres.fresh_database() as theirs,
        ours.connect() as db,
        theirs.connect() as pg,
    ):
        yield db, pg
