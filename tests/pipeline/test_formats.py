"""A database stored in any released format opens whole, and its pipelines carry on."""

import lzma
from pathlib import Path

import pytest

from millpond_engine.catalog.store import FORMAT_VERSION
from tests.pipeline.checks import bag, last_method, one, refresh, rows

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_pipeline_carries_on(start_server, tmp_path, version):
    (tmp_path / "millpond.duckdb").write_bytes(lzma.decompress((FORMATS / f"{version}.duckdb.xz").read_bytes()))
    with start_server().connect() as db:
        views = rows(db, "SELECT name, is_active, row_count FROM pipeline_views()")
        assert views == [("sound", True, 182), ("by_reach", True, 2), ("latest", True, 4), ("monthly", True, 5)]
        assert one(db, "SELECT count(*) FROM pipeline_quarantine('sound')") == 18
        assert one(db, "SELECT name FROM pipeline_schedules()") == "by_reach"
        # The first runs may have to rebuild hidden state, which is no reason for INCREMENTAL STRICT to fail.
        for last in (195, 190):
            db.execute(f"DELETE FROM reading WHERE id > {last}")
            db.execute("REFRESH MATERIALIZED VIEW sound")
            assert last_method(db, "sound") == "incremental"
            assert bag(db, "FROM sound") == bag(db, "FROM reading WHERE level >= 0")
            methods = [refresh(db, view) for view in ("by_reach", "latest", "monthly")]
        assert methods == ["incremental", "incremental", "partition"]
