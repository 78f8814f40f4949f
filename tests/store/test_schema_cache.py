"""A cached answer about the schema always equals what the reader would find for itself."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from millpond_engine.app.engine import Engine
from millpond_engine.duck.resolution import table_columns
from millpond_engine.model.names import Name
from millpond_engine.model.settings import EngineSettings
from millpond_engine.store.schema_cache import SchemaCache
from tests.support.embedded import run

TABLE = Name("side", "public", "t")


class Widths:
    """Counts the columns of TABLE through a cache, in one of the three ways in which a cache is used."""

    def __init__(self, mode):
        self.mode, self.misses = mode, 0
        self.cache = SchemaCache(lambda width: [TABLE])
        self.after_reading = lambda: None

    def real(self, session):
        return len(table_columns(session.db.connection, TABLE))

    def cached(self, session):
        def find():
            self.misses += 1
            width = self.real(session)
            self.after_reading()
            return width

        if self.mode != "named":
            return self.cache.get(session if self.mode == "private" else session.committed, "width", find)
        if (width := self.cache.peek(session.committed, "width")) is None:
            since = session.store.commits.tick()
            self.cache.put(session.committed, "width", width := find(), names={"t"}, since=since)
        return width


@pytest.fixture(params=["private", "shared", "named"])
def widths(request):
    return Widths(request.param)


@pytest.fixture
def engine(tmp_path):
    with Engine(EngineSettings(database=":memory:", data_folder=tmp_path)) as started:
        run(started.connect(), "ATTACH ':memory:' AS side; CREATE SCHEMA IF NOT EXISTS side.public")
        run(started.connect(), f"CREATE TABLE {TABLE} (n INT)")
        yield started


@pytest.fixture
def session(engine):
    return engine.connect()


@pytest.fixture
def widen(engine):
    numbers, other = itertools.count(), engine.connect()
    return lambda session=other: run(session, f"ALTER TABLE {TABLE} ADD COLUMN c{next(numbers)} INT")


def open_transaction(session):
    """DuckDB's transaction is then open, and has no snapshot yet of the database that has TABLE."""
    session.begin()
    session.atomically(lambda unit: unit.write("SELECT 1"))


def test_an_answer_lasts_until_ddl_that_concerns_it(engine, session, widths, widen):
    assert (widths.cached(session), widths.cached(session), widths.misses) == (1, 1, 1)
    run(engine.connect(), f"INSERT INTO {TABLE} VALUES (1)")
    assert (widths.cached(session), widths.misses) == (1, 1)
    run(engine.connect(), "CREATE TABLE unrelated (n INT)")
    assert (widths.cached(session), widths.misses) == (1, 1 if widths.mode == "named" else 2)
    widen()
    assert widths.cached(session) == 2


def test_using_an_answer_fixes_the_snapshot(session, widths, widen):
    widths.cached(session)
    open_transaction(session)
    assert (widths.cached(session), widths.misses) == (1, 1)
    widen()
    assert widths.cached(session) == widths.real(session) == 1


def test_ddl_between_the_start_of_a_transaction_and_its_snapshot_is_seen(session, widths, widen):
    widths.cached(session)
    open_transaction(session)
    widen()
    assert widths.cached(session) == widths.real(session) == 2


def test_an_older_snapshot_neither_stores_nor_uses_a_shared_answer(engine, session, widths, widen):
    newer = engine.connect()
    open_transaction(session)
    widths.real(session)
    widen()
    assert [widths.cached(each) for each in (session, newer, session, newer)] == [1, 2, 1, 2]


def test_uncommitted_ddl_is_seen_only_by_its_transaction(engine, session, widths, widen):
    widths.cached(session)
    session.begin()
    widen(session)
    assert [widths.cached(each) for each in (session, engine.connect(), session)] == [2, 1, 2]
    session.rollback()
    assert widths.cached(session) == 1


def test_an_answer_that_ddl_overtakes_is_not_stored(session, widths, widen):
    widths.after_reading = widen
    assert widths.cached(session) == 1
    widths.after_reading = lambda: None
    assert widths.cached(session) == 2


def test_no_answer_is_used_or_stored_while_ddl_commits(engine, session, widths, widen, monkeypatch):
    """The reader asks just before DuckDB commits, and again before the server has recorded that commit."""
    commits, seen = engine.store.commits, []
    start_commit, close = commits.start_commit, commits.close

    def ask_after_start(footprint, tick):
        is_allowed = start_commit(footprint, tick)
        seen.append(widths.cached(session))
        return is_allowed

    def ask_before_close(footprint, *, committed):
        if footprint.changes_schema:
            seen.append(widths.cached(session))
        close(footprint, committed=committed)

    widths.cached(session)
    monkeypatch.setattr(commits, "start_commit", ask_after_start)
    monkeypatch.setattr(commits, "close", ask_before_close)
    widen()
    assert [*seen, widths.cached(session)] == [1, 2, 2]


def test_transactions_that_race_with_ddl_get_the_answers_of_their_snapshots(engine, widths, widen):
    def compare_until(writer):
        session, pairs = engine.connect(), set()
        while not writer.done():
            pairs.add(session.atomically(lambda unit: (widths.cached(session), widths.real(session))))
        return pairs

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(lambda: [widen() for _ in range(40)])
        pairs = set().union(*pool.map(compare_until, [writer] * 2))
    assert len(writer.result()) == 40 and len(pairs) > 1
    assert all(cached == real for cached, real in pairs)


def test_the_oldest_entry_makes_room(session):
    cache = SchemaCache(limit=2)
    for key in "abc":
        cache.get(session, key, key.upper)
    assert [cache.peek(session, key) for key in "abc"] == [None, "B", "C"]
