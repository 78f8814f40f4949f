"""What a pipeline feature costs, against the nearest plain statement on the same server."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Bench, Figure, race, seconds, slowdown, speedup
from tests.lakes.tables import DeltaLake, IcebergLake

ROWS = "SELECT i AS id, hash(i) % 1000 // 1.0 AS price, 'item ' || i % 5000 AS name FROM range({}, {}) r(i)"
UNIQUE = "CONSTRAINT unique_id EXPECT (count(*) OVER (PARTITION BY id) = 1) ON VIOLATION QUARANTINE"


def run(bench: Bench) -> Iterator[Figure]:
    folder, rows = bench.folder(), round(1_000_000 * bench.scale)
    lakes = {"delta": DeltaLake("delta", folder / "delta"), "ice": IcebergLake("ice", folder / "ice", folder / "db")}
    with bench.server(config="".join(lake.config for lake in lakes.values())) as server, server.connect() as db:

        def timed(statement: str) -> float:
            return seconds(partial(db.execute, statement))

        def after_change(view: str) -> float:
            """Return the median time of a refresh after 0.1% of the rows have been updated."""
            change = partial(db.execute, f"UPDATE items SET price = price + 1 WHERE id < {rows // 1000}")
            return race(change, partial(db.execute, f"REFRESH MATERIALIZED VIEW {view}"), rounds=3)[1]

        db.execute(f"CREATE TABLE items AS {ROWS.format(0, rows)}")
        plain = timed("CREATE MATERIALIZED VIEW plain AS FROM items")
        checked = timed(f"CREATE MATERIALIZED VIEW checked {UNIQUE} AS FROM items")
        yield slowdown("Building a view with a uniqueness expectation, against none", checked, plain)
        incremental = after_change("checked")
        yield speedup("Its refresh after a 0.1% change", incremental, timed("REFRESH MATERIALIZED VIEW checked FULL"))
        full = timed("REFRESH MATERIALIZED VIEW plain FULL")
        yield slowdown("CHECK, against a full refresh", timed("CHECK MATERIALIZED VIEW plain"), full)
        first_rows = "BEGIN; DECLARE c CURSOR FOR SUBSCRIBE plain; FETCH ALL c; COMMIT"
        yield slowdown("A subscriber's first rows, against a query", timed(first_rows), timed("FROM plain"))
        for form in ("parquet", "json"):
            path = f"'{server.data}/items.{form}'"
            db.execute(f"COPY items TO {path}")
            source = timed(f"CREATE SOURCE {form}_source FROM FILES {path} WITH (QUIET_SECONDS 0)")
            yield slowdown(f"A source of {form}, against a table", source, timed(f"CREATE TABLE {form} AS FROM {path}"))
        written = timed(f"COPY items TO '{server.data}/items.parquet'")
        for name in lakes:
            create = "CREATE MATERIALIZED VIEW {0}_{1} OPTIONS (MATERIALIZED_TABLE '{0}.a.{1}') AS FROM items LIMIT {2}"
            db.execute(create.format(name, "warm", 1))
            loaded = timed(create.format(name, "items", "ALL").removesuffix(" LIMIT ALL"))
            yield slowdown(f"Publishing to {name}, against the view and COPY TO", loaded, plain + written)
            yield speedup(f"Publishing a 0.1% change to {name}", after_change(f"{name}_items"), loaded)
