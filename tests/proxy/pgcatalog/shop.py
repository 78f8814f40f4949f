"""The same small database on Millpond and on PostgreSQL. Tests must not change it."""

import re
from pathlib import Path

import pytest

from tests.support.server import ForkedServer


def _loaded(server):
    with server.fresh_database() as endpoint:
        endpoint.psql(Path(__file__).with_name("shop.sql").read_text())
        yield endpoint


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The shop on its own server, since other tests' monitoring functions would list its views."""
    with ForkedServer(tmp_path_factory.mktemp("shop")) as server:
        yield from _loaded(server)


@pytest.fixture(scope="session")
def pg_shop(postgres):
    yield from _loaded(postgres)


@pytest.fixture(scope="module")
def both(shop, pg_shop):
    """A psycopg connection to Millpond, and one to PostgreSQL."""
    with shop.connect() as ours, pg_shop.connect() as theirs:
        yield ours, theirs


def queries_in(file):
    text = re.sub(r"(?m)^--.*", "", Path(__file__).with_name(file).read_text())
    return [pytest.param(query.strip(), id=" ".join(query.split())[:70]) for query in text.split(";\n")[:-1]]


def answer(connection, query, parameters=None):
    """Return a query's column names and rows."""
    cursor = connection.execute(query, parameters)
    return [column.name for column in cursor.description], cursor.fetchall()


def assert_same_answer(both, query, parameters=None):
    ours, theirs = (answer(connection, query, parameters) for connection in both)
    assert theirs[1], "the query should find something"
    assert ours == theirs
