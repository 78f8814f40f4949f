"""Races too narrow to meet on purpose through a socket."""

import pytest

from millpond_engine.engine import Engine
from millpond_engine.settings import EngineSettings
from millpond_engine.transactions.unit import Unit
from tests.support.embedded import run


@pytest.mark.parametrize("query", ["SELECT sum(n) FROM t", "SELECT count(*) + 2 FROM t"])
def test_a_run_starts_again_if_its_source_is_replaced_just_before_its_snapshot(tmp_path, monkeypatch, query):
    with Engine(EngineSettings(database=":memory:", data_folder=tmp_path)) as engine:
        session, other = engine.connect(), engine.connect()
        run(session, f"CREATE TABLE t (n INT); CREATE MATERIALIZED VIEW v AS {query}; INSERT INTO t VALUES (1)")
        begin, replacements = Unit.begin, ["CREATE OR REPLACE TABLE t AS SELECT 3 AS n"]

        def begin_after_a_replacement(unit):
            if unit.session is session and replacements:
                run(other, replacements.pop())
            begin(unit)

        monkeypatch.setattr(Unit, "begin", begin_after_a_replacement)
        run(session, "REFRESH MATERIALIZED VIEW v")
        assert not replacements
        assert run(session, "FROM v") == [(3,)]
        assert run(session, "FROM pipeline_run_logs() WHERE NOT success") == []
