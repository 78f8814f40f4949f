"""Commits that land at the one moment when a load could take them for its own."""

import pytest

from millpond_engine.app.engine import Engine
from millpond_engine.model.settings import EngineSettings
from millpond_engine.publish.reporting import Reporter
from millpond_engine.remote.attached import AttachedLink
from tests.support.embedded import run
from tests.support.waiting import wait_until

SHOWN = "MATERIALIZED_TABLE 'serving.main.shown'"


@pytest.fixture
def sessions(tmp_path):
    with Engine(EngineSettings(database=":memory:", data_folder=tmp_path)) as engine:
        session = engine.connect()
        run(session, "ATTACH ':memory:' AS serving; CREATE TABLE t AS SELECT 1 AS n")
        yield session, engine.connect()


def test_a_write_just_after_a_load_is_undone_by_the_next(sessions, monkeypatch):
    session, other = sessions
    commit_link, writes = AttachedLink.commit, ["INSERT INTO serving.main.shown VALUES (-1)"]

    def commit_before_a_write(link):
        commit = link.transactor.commit

        def commit_and_write():
            commit()
            if link.loaded and writes:
                run(other, writes.pop())

        with monkeypatch.context() as patch:
            patch.setattr(link.transactor, "commit", commit_and_write)
            commit_link(link)

    monkeypatch.setattr(AttachedLink, "commit", commit_before_a_write)
    run(session, f"CREATE MATERIALIZED VIEW v OPTIONS ({SHOWN}) AS FROM t")
    run(session, "INSERT INTO t VALUES (2); REFRESH MATERIALIZED VIEW v")
    assert not writes and run(session, "FROM serving.main.shown ORDER BY n") == [(1,), (2,)]


def test_a_refresh_just_before_anothers_load_is_accepted_is_still_published(sessions, monkeypatch):
    session, other = sessions
    options = f"{SHOWN}, MATVIEW_STATUS_TABLE 'serving.main.status', MATVIEW_SHARE_SCOPE 'SCHEMA'"
    create = f"CREATE MATERIALIZED VIEW v TRIGGER ON UPDATE OPTIONS ({options}) AS FROM t"
    run(session, create)
    run(session, "ATTACH ':memory:' AS second; CREATE SCHEMA second.public; USE second.public")
    run(session, "CREATE TABLE t AS SELECT 1 AS n")
    accept, writes = Reporter.accept_shared_load, ["INSERT INTO second.public.t VALUES (2)"]

    def accept_after_a_refresh(*arguments):
        if writes:
            run(other, writes.pop())
            wait_until(lambda: len(run(other, "FROM second.public.v")) == 2)
        accept(*arguments)

    monkeypatch.setattr(Reporter, "accept_shared_load", accept_after_a_refresh)
    run(session, create)
    wait_until(lambda: run(session, "FROM serving.main.shown ORDER BY n") == [(1,), (2,)])
