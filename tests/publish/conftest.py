"""Here `db` is a database with a table `items`, on a server whose target `pg` is the database of the fixture `pg`."""

import pytest

from tests.publish.helpers import ITEMS, config_for
from tests.support.server import ForkedServer


@pytest.fixture(scope="package")
def target(postgres):
    with postgres.fresh_database() as endpoint:
        yield endpoint


@pytest.fixture(scope="package")
def publishing_server(tmp_path_factory, target):
    config = config_for(target, "[pipeline]\nmin_change_log_rows = 0")
    with ForkedServer(tmp_path_factory.mktemp("publishing"), config=config) as server:
        yield server


@pytest.fixture
def pg(target):
    with target.connect() as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        yield connection


@pytest.fixture
def database(publishing_server, pg):
    with publishing_server.fresh_database() as endpoint:
        with endpoint.connect() as connection:
            connection.execute(ITEMS)
        yield endpoint
