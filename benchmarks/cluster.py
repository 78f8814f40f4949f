"""Full refreshes on Dask workers, against one DuckDB on the same files. It needs the right to make a network."""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import deltalake
import duckdb
import psycopg

from benchmarks.contest import Contest
from benchmarks.harness import DATA, TPCH_TABLES, Bench, Figure, memory_growth, race, seconds
from benchmarks.refresh import QUERIES
from tests.support.isolation import only_loopback
from tests.support.server import Server

_PARTS = 16
_FULL = "REFRESH POLICY FULL PROPERTIES ('compute' = 'cluster')"
_IN_LAKE = "REFRESH POLICY FULL PROPERTIES ('compute' = 'cluster', 'storage' = 'lake')"
_JOINED = "FROM lineitem JOIN orders ON l_orderkey = o_orderkey"
_SKEWED = "(SELECT * REPLACE (if(l_linenumber % 2 = 0, 1, l_orderkey) AS l_orderkey) FROM lineitem)"
_LARGE = {
    "lineitem joined to orders": _JOINED,
    "The same, with one key on nearly half of the rows": _JOINED.replace("lineitem", _SKEWED, 1),
}
_CHECKSUM = "SELECT count(*), sum(hash(l_orderkey, l_linenumber, l_comment, o_totalprice, o_comment))::TEXT FROM {}"


def run(bench: Bench) -> Iterator[Figure]:
    folder = _generated(bench)
    parquet = {table: f"'{folder / table}/*.parquet'" for table in TPCH_TABLES}
    with only_loopback(), bench.embedded() as plain:
        plain.execute(_views(parquet))
        times: dict[int, dict[str, float]] = {}
        for workers in (1, 2):
            with _started(bench, folder, parquet, f"workers = {workers}") as (_, db):
                created, spread = _tpch(db, plain)
                refreshes = {name: partial(db.execute, f"REFRESH MATERIALIZED VIEW {name} FULL") for name in QUERIES}
                times[workers] = {name: seconds(each) for name, each in refreshes.items()}
                if workers == 2:
                    yield Figure("TPC-H over Parquet, spread over workers", spread, "queries", at_least=20)
                    yield from _fixed_costs(db)
        local = {name: seconds(partial(Contest(None, plain, QUERIES).recompute, name)) for name in QUERIES}
        yield _mean("Two workers, against one", times[1], times[2], "x faster", at_least=1.7)
        yield _mean("Two workers, against one DuckDB with two threads", times[2], local, "x the time", at_most=1.5)
        yield _mean("The same, for CREATE with its first run", created, local, "x the time")
        delta = {table: f"delta_scan('{folder / table}')" for table in TPCH_TABLES}
        with _started(bench, folder, delta, "workers = 2") as (_, db):
            yield Figure("TPC-H over Delta, spread over workers", _tpch(db, plain)[1], "queries", at_least=20)
        with _started(bench, folder, parquet, "workers = 2\nworker_memory = '1GB'") as (server, db):
            for number, (name, query) in enumerate(_LARGE.items()):
                yield _stored_in_lake(server, db, plain, name, query, f"large{number}")


def _generated(bench: Bench) -> Path:
    """Each table in several files, which are a Delta table too. They are generated once and kept."""
    folder = DATA / f"sf{bench.scale:g}-in-parts"
    if not folder.exists():
        generator, unfinished = (
            Path(sys.executable).with_name("tpchgen-cli"),
            folder.with_name(f"{folder.name}.partial"),
        )
        options = ["-s", str(bench.scale), f"--parts={_PARTS}", f"--output-dir={unfinished}"]
        subprocess.run([generator, "parquet", *options], check=True)
        for table in TPCH_TABLES:
            deltalake.convert_to_deltalake(unfinished / table)
        unfinished.rename(folder)
    return folder


def _views(sources: dict[str, str]) -> str:
    return ";".join(f"CREATE VIEW {table} AS FROM {source}" for table, source in sources.items())


@contextmanager
def _started(
    bench: Bench, folder: Path, sources: dict[str, str], workers: str
) -> Iterator[tuple[Server, psycopg.Connection]]:
    """Give a server whose workers have started, and have read every column."""
    config = f"allow_paths = ['{folder}']\n[lakes.out]\ntype = 'delta'\npath = 'out'\n[cluster]\nscratch = 'scratch'\n"
    with bench.server(config=config + workers) as server, server.connect() as db:
        db.execute(_views(sources))
        db.execute(f"CREATE MATERIALIZED VIEW warm {_FULL} AS SELECT max(l_tax) FROM lineitem")
        db.execute(
            f"CREATE MATERIALIZED VIEW small {_IN_LAKE} OPTIONS (MATERIALIZED_TABLE 'out.a.small') AS FROM nation"
        )
        yield server, db


def _tpch(db: psycopg.Connection, plain: duckdb.DuckDBPyConnection) -> tuple[dict[str, float], int]:
    """Return the time of each query's first build, and how many of those had several tasks."""
    times = {
        name: seconds(partial(db.execute, f"CREATE MATERIALIZED VIEW {name} {_FULL} AS {query}"))
        for name, query in QUERIES.items()
    }
    for name, query in QUERIES.items():
        plain.execute(f"CREATE TABLE IF NOT EXISTS {name} AS {query}")
    Contest(db, plain, QUERIES).check()
    [(spread,)] = db.execute("SELECT count(*) FROM pipeline_refreshes() WHERE tasks > 1 AND view_name LIKE 'q%'")
    return times, spread


def _mean(name: str, first: dict[str, float], second: dict[str, float], unit: str, **target: float) -> Figure:
    ratios = {query: first[query] / second[query] for query in first}
    detail = ", ".join(f"{query} {ratio:.1f}" for query, ratio in ratios.items())
    return Figure(name, statistics.geometric_mean(ratios.values()), unit, detail, **target)


def _fixed_costs(db: psycopg.Connection) -> Iterator[Figure]:
    """Refresh views over 25 rows, which differ only in what the cluster must do."""
    one_stage = "SELECT n_regionkey AS k, max(n_name) AS last FROM nation GROUP BY 1"
    two_stages = f"FROM nation JOIN ({one_stage}) ON k = n_nationkey"
    for name, clauses, query in (
        ("here", _FULL.replace("cluster", "local"), one_stage),
        ("one", _FULL, one_stage),
        ("two", _FULL, two_stages),
    ):
        db.execute(f"CREATE MATERIALIZED VIEW {name} {clauses} AS {query}")
    refreshes = (
        partial(db.execute, f"REFRESH MATERIALIZED VIEW {name} FULL") for name in ("here", "one", "two", "small")
    )
    here, one, two, in_lake = race(*refreshes, rounds=15)
    yield Figure("A run of one small task, more than the same run here", (one - here) * 1000, "ms")
    yield Figure("One more stage of one small task", (two - one) * 1000, "ms")
    yield Figure("Committing to a lake, more than loading the rows here", (in_lake - one) * 1000, "ms")


def _stored_in_lake(
    server: Server, db: psycopg.Connection, plain: duckdb.DuckDBPyConnection, name: str, query: str, view: str
) -> Figure:
    create = f"CREATE MATERIALIZED VIEW {view} {_IN_LAKE} OPTIONS (MATERIALIZED_TABLE 'out.a.{view}') AS {query}"
    growth = memory_growth(server, partial(db.execute, create))
    written = _CHECKSUM.format(f"'{server.folder}/out/a/{view}/**/*.parquet'")
    assert plain.execute(written).fetchall() == plain.execute(_CHECKSUM.format(f"({query})")).fetchall()
    [(milliseconds, tasks)] = db.execute(
        "SELECT duration_ms, tasks FROM pipeline_refreshes() WHERE view_name = %s", [view]
    )
    detail = f"{milliseconds / 1000:.0f} s, {tasks} tasks"
    return Figure(
        f"{name}, stored in a lake by workers of 1 GB: the server adds", growth / 1e6, "MB", detail, at_most=300
    )
