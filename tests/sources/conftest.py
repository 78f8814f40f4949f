"""Here `db` is a server whose source server `app` is the database of the fixture `pg`. Both start empty."""

from dataclasses import replace

import pytest

from tests.sources.helpers import application_database, config_for, left_upstream, logical_postgres
from tests.support.checks import first_column
from tests.support.server import ForkedServer


@pytest.fixture(scope="package")
def upstream():
    with logical_postgres() as postgres:
        yield postgres


@pytest.fixture(scope="package")
def app(upstream):
    return application_database(upstream)


@pytest.fixture(scope="package")
def server(tmp_path_factory, app):
    with ForkedServer(tmp_path_factory.mktemp("following"), config=config_for(app=app)) as started:
        yield started


@pytest.fixture
def admin(app):
    """A superuser's connection to the application's database."""
    with replace(app, user="tester").connect() as connection:
        yield connection


@pytest.fixture
def pg(app, admin):
    admin.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION app")
    with app.connect() as connection:
        yield connection
    admin.execute("DROP PUBLICATION IF EXISTS theirs")
    assert left_upstream(admin) == []


@pytest.fixture
def database(server, pg):
    yield server.endpoint
    with server.connect() as connection:
        connection.execute("DROP SOURCE IF EXISTS shop CASCADE")
        for view in first_column(connection, "SELECT name FROM pipeline_views()"):
            connection.execute(f"DROP MATERIALIZED VIEW IF EXISTS {view} CASCADE")
    assert "Traceback" not in server.log
