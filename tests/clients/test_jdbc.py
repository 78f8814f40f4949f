"""pgJDBC. programs/Jdbc.java runs the same checks on Millpond and on PostgreSQL."""

import re

import pytest

from tests.clients.installed import PROGRAMS, jdbc_url, run_java

SOURCE = PROGRAMS / "Jdbc.java"
CHECKS = re.findall(r'check\("([^"]+)"', SOURCE.read_text())


@pytest.fixture(scope="module")
def results(shop, pg_shop, shared_server, postgres):
    with shared_server.fresh_database() as empty, postgres.fresh_database() as pg_empty:
        printed = run_java(SOURCE, *map(jdbc_url, (shop, empty, pg_shop, pg_empty)))
    return {(pair, name): result for pair, name, result in (line.split("\t", 2) for line in printed.splitlines())}


@pytest.mark.parametrize("check", CHECKS)
def test_same_as_on_postgresql(results, check):
    assert not results["1", check].startswith("FAILED")
    assert results["0", check].split("], [") == results["1", check].split("], [")
