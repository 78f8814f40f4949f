"""DuckDB's MERGE now and then reads a segment that it is appending to. These tests raise its error on demand."""

import duckdb
import pytest

from millpond_dialect.errors import SqlError
from millpond_engine.capture.merging.scratch_copy import ScratchCopy

UPSERT = "INSERT INTO k VALUES (1, 5), (2, 6) ON CONFLICT DO UPDATE SET n = k.n + excluded.n"


@pytest.fixture
def torn_once(rig, monkeypatch):
    rig.sql("CREATE TABLE k (id INT PRIMARY KEY, n INT); INSERT INTO k VALUES (1, 1)")
    rig.sql("CREATE MATERIALIZED VIEW v AS SELECT sum(n) FROM k")

    def fail(*arguments):
        monkeypatch.undo()
        raise duckdb.Error("Corrupted uncompressed string segment: dictionary offset 9 exceeds dictionary size 1")

    monkeypatch.setattr(ScratchCopy, "_copy_back", fail)
    return rig


def test_a_statement_by_itself_is_retried(torn_once):
    assert torn_once.sql(f"{UPSERT}; REFRESH MATERIALIZED VIEW v; FROM v") == [(12,)]


def test_a_transaction_that_has_written_is_told_to_run_again(torn_once):
    torn_once.session.begin()
    with pytest.raises(SqlError) as raised:
        torn_once.sql(f"INSERT INTO k VALUES (3, 3); {UPSERT}")
    assert raised.value.state == "40001"
    torn_once.session.rollback()
    assert torn_once.sql("FROM k") == [(1, 1)]
