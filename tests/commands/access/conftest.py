"""One server with users for this folder, and a database of each test's own on it."""

import itertools
from contextlib import ExitStack

import pytest

from tests.support.server import ForkedServer
from tests.support.users import log_in, users_section

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def users_server(tmp_path_factory):
    with ForkedServer(tmp_path_factory.mktemp("users"), ":memory:", config=users_section()) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture
def connect(users_server):
    """`connect(user)` gives a connection to an empty database, whose name is `connect.dbname`."""
    name = f"shop_{next(_numbers)}"
    with log_in(users_server, "owner") as admin, ExitStack() as connections:
        admin.execute(f"ATTACH ':memory:' AS {name}")
        admin.execute(f"CREATE SCHEMA IF NOT EXISTS {name}.public")

        def connect(user, **options):
            return connections.enter_context(log_in(users_server, user, name, **options))

        connect.dbname = name
        yield connect
        connections.close()
        admin.execute(f"DETACH {name}")


@pytest.fixture
def owner(connect):
    return connect("owner")


@pytest.fixture
def ann(connect):
    """A restricted user."""
    return connect("ann")
