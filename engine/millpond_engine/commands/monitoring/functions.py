"""Defining each pipeline_* function as a macro, over the run logs or over rows made from the catalog."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import pyarrow

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.quoting import quote_name
from millpond_engine.commands.monitoring import listings, logs
from millpond_engine.commands.monitoring.quarantine import quarantine_macro
from millpond_engine.commands.publishing.listing import target_rows
from millpond_engine.commands.sources.listing import source_file_rows, source_rows
from millpond_engine.model.names import RESERVED_PREFIX
from millpond_engine.publish.publisher import Publisher
from millpond_engine.refresh.run import Refresher
from millpond_engine.schedule.scheduler import Scheduler
from millpond_engine.sources.feeds.service import Feeds
from millpond_engine.store.transactor import Transactor

_TEXT, _FLAG, _COUNT, _TIME = pyarrow.string(), pyarrow.bool_(), pyarrow.int64(), pyarrow.timestamp("us", "UTC")


@dataclass(frozen=True)
class Listing:
    """The columns of a function whose rows are made in Python. `query` builds its SQL from those rows' table."""

    columns: Mapping[str, pyarrow.DataType]
    query: Callable[[Transactor, str], str] = lambda transactor, rows: f"FROM {rows}"


_LISTINGS = {
    "pipeline_status": Listing(
        {"name": _TEXT, "query": _TEXT, "dependencies": _TEXT, "is_materialized": _FLAG, "comment": _TEXT},
    ),
    "pipeline_expectations": Listing(
        {"view_name": _TEXT, "expectation_name": _TEXT, "total_rows": _COUNT, "passed": _COUNT, "failed": _COUNT}
        | {"action": _TEXT},
    ),
    "pipeline_schedules": Listing(
        {"name": _TEXT, "schedule": _TEXT, "paused": _FLAG},
    ),
    "pipeline_fires": Listing(
        {"name": _TEXT, "status": _TEXT},
    ),
    "pipeline_lineage": Listing(
        {"source": _TEXT, "source_kind": _TEXT, "view_name": _TEXT},
    ),
    "pipeline_views": Listing(
        {"database": _TEXT, "view_id": _COUNT, "name": _TEXT, "is_active": _FLAG, "inactive_reason": _TEXT}
        | {"is_stale": _FLAG, "is_incremental": _FLAG, "full_refresh_reason": _TEXT, "refreshed_at": _TIME}
        | {"next_refresh_at": _TIME, "row_count": _COUNT, "is_running": _FLAG, "refresh_policy": _TEXT}
        | {"schedule": _TEXT, "stale_seconds": pyarrow.float64(), "progress": _TEXT}
        | {"driven_by": _TEXT, "stored_in": _TEXT},
        logs.views_with_last_run,
    ),
    "pipeline_targets": Listing(
        {"view_name": _TEXT, "target": _TEXT, "load_state": _TEXT, "is_valid": _FLAG, "row_count": _COUNT}
        | {"load_number": _COUNT, "method": _TEXT, "rows_sent": _COUNT, "loaded_at": _TIME, "next_load_at": _TIME}
        | {"error": _TEXT},
    ),
    "pipeline_sources": Listing(
        {"name": _TEXT, "table_name": _TEXT, "state": _TEXT, "row_count": _COUNT, "lag_seconds": pyarrow.float64()}
        | {"retained_bytes": _COUNT, "error": _TEXT, "kind": _TEXT, "relation": _TEXT},
    ),
    "pipeline_source_files": Listing(
        {"name": _TEXT, "file": _TEXT, "state": _TEXT, "row_count": _COUNT, "error": _TEXT},
    ),
    "pipeline_partitions": Listing(
        {"view_name": _TEXT, "partition_value": _TEXT, "row_count": _COUNT, "is_stale": _FLAG, "refreshed_at": _TIME},
        lambda transactor, rows: f"SELECT * REPLACE (refreshed_at::TIMESTAMP AS refreshed_at) FROM {rows}",
    ),
}
_QUERIES: dict[str, Callable[[Transactor], str]] = {
    "pipeline_run_logs": logs.run_logs,
    "pipeline_expectation_logs": logs.expectation_logs,
    "pipeline_refreshes": logs.refreshes,
}


class Monitors:
    """Defines the pipeline_* functions on a connection."""

    def __init__(self, refresher: Refresher, scheduler: Scheduler, publisher: Publisher, feeds: Feeds) -> None:
        self._rows: dict[str, Callable[[Transactor], Iterable[tuple[object, ...]]]] = {
            "pipeline_status": listings.status,
            "pipeline_expectations": listings.expectations,
            "pipeline_schedules": listings.schedules,
            "pipeline_fires": partial(listings.fire, refresher),
            "pipeline_lineage": partial(listings.lineage, refresher.binder.remotes),
            "pipeline_views": partial(listings.views, refresher, scheduler),
            "pipeline_targets": partial(target_rows, publisher),
            "pipeline_sources": partial(source_rows, feeds),
            "pipeline_source_files": source_file_rows,
            "pipeline_partitions": partial(listings.partitions, refresher),
        }

    def define(self, transactor: Transactor, name: str, statement: Statement, executing: bool) -> None:
        if name in _QUERIES:
            macro = f"() AS TABLE {_QUERIES[name](transactor)}"
        elif name in _LISTINGS:
            macro = f"() AS TABLE {_LISTINGS[name].query(transactor, self._register(transactor, name, executing))}"
        else:
            macro = quarantine_macro(transactor, statement)
        transactor.db.connection.execute(f"CREATE OR REPLACE TEMP MACRO {name}{macro}")

    def _register(self, transactor: Transactor, name: str, executing: bool) -> str:
        listing = _LISTINGS[name]
        rows = (
            [dict(zip(listing.columns, row, strict=True)) for row in self._rows[name](transactor)] if executing else []
        )
        table = f"{RESERVED_PREFIX}_{name}"
        transactor.db.connection.register(table, pyarrow.Table.from_pylist(rows, pyarrow.schema(listing.columns)))
        return quote_name(table)
