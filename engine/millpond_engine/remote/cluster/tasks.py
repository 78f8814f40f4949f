"""What a worker does with a task: run its SQL in DuckDB, and write the rows to Parquet files.

Each attempt writes under a name of its own, and its files count only once the server has its answer. So a task that
dies, or runs twice, leaves nothing that anyone reads.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_text
from millpond_engine.duck.errors import translate
from millpond_engine.duck.opening import open_database
from millpond_engine.duck.storage.uploads import Uploads
from millpond_engine.model.settings import EngineSettings
from millpond_engine.planning.distributed import BUCKET, Part, Task
from millpond_engine.remote.cluster.scratch import Scratch

# The rest is for Python, and for what DuckDB does not count.
_MEMORY_SHARE = 0.5
_LOOK_SECONDS = 0.5
# At DuckDB's default, writing buckets of very unequal sizes runs out of memory rather than spill.
_BUFFERED_ROWS = 122_880

_thread = threading.local()


@dataclass(frozen=True)
class Job:
    """What every task of one run is sent. Its `repr`, which Dask may log or show, has no credentials and no SQL.

    `setup` are the statements that give a connection the view's settings and functions.
    """

    folder: str
    duckdb_version: str
    settings: EngineSettings = field(repr=False)
    setup: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True)
class Failure:
    """An error as a task's result. Dask would log a raised one, with the task's arguments."""

    worker: str
    state: State
    message: str
    detail: str | None


@dataclass(frozen=True)
class Output:
    """The folder that a stage writes to. With COPY `options`, each attempt makes a folder of files in it."""

    folder: str
    options: str = ""

    def new_path(self) -> str:
        return f"{self.folder}/{uuid4().hex}{'' if self.options else '.parquet'}"


def write_parquet(connection: duckdb.DuckDBPyConnection, query: str, path: str, options: str) -> list[Part]:
    """Write the query's rows, and return the files that have any."""
    listed = ", ".join(filter(None, ["FORMAT parquet", "RETURN_STATS", options]))
    files = connection.execute(f"COPY {query} TO {quote_text(path)} ({listed})").fetchall()
    return [Part(file, size, rows, (keys or {}).get(BUCKET, "")) for file, rows, size, _, _, keys, *_ in files if rows]


def run_task(task: Task, job: Job, output: Output) -> list[Part] | Failure:
    from distributed import get_worker

    worker, path = get_worker(), output.new_path()
    try:
        if duckdb.__version__ != job.duckdb_version:
            message = f"it has DuckDB {duckdb.__version__}, and the server has {job.duckdb_version}"
            raise SqlError(State.FEATURE_NOT_SUPPORTED, message)
        database, scratch = _opened(_for_worker(job.settings, worker))
        if not scratch.is_open(job.folder):
            raise SqlError(
                State.UNDEFINED_FILE, f'it cannot see "{job.folder}", so it does not share the scratch folder'
            )
        _require_same_files(task)
        with database.cursor() as connection, _until_run_ends(scratch, job.folder, connection, path):
            for statement in job.setup:
                connection.execute(statement)
            return write_parquet(connection, task.sql, path, output.options)
    except (duckdb.Error, SqlError) as exception:
        error = translate(exception)
        _thread.opened = None  # The error may have invalidated the database.
        return Failure(str(worker.name), error.state, error.message, error.detail)


def _for_worker(settings: EngineSettings, worker: Any) -> EngineSettings:
    """Return the settings of one thread's DuckDB, which has that thread's share of the worker's memory."""
    own = Path(worker.local_directory) / f"duckdb-{threading.get_ident()}"
    options = {"threads": 1, "temp_directory": str(own / "spill"), "preserve_insertion_order": False}
    options["partitioned_write_flush_threshold"] = _BUFFERED_ROWS
    if limit := worker.memory_manager.memory_limit:
        options["memory_limit"] = f"{int(limit * _MEMORY_SHARE / worker.state.nthreads)}B"
    return settings.model_copy(update={"data_folder": own, "duckdb": settings.duckdb | options})


def _opened(settings: EngineSettings) -> tuple[duckdb.DuckDBPyConnection, Scratch]:
    """Return this thread's DuckDB and way to the scratch folder, which are kept while the settings stay the same."""
    if getattr(_thread, "opened", None) is None or _thread.settings != settings:
        _thread.settings, _thread.opened = settings, (open_database(settings, Uploads()), Scratch(settings))
    opened: tuple[duckdb.DuckDBPyConnection, Scratch] = _thread.opened
    return opened


def _require_same_files(task: Task) -> None:
    """Refuse to read a local path at which this machine has no file, or another file than the server has."""
    for path, size in task.files:
        if "://" not in path and (not os.path.isfile(path) or os.path.getsize(path) != size):
            raise SqlError(State.UNDEFINED_FILE, f'it does not see the same "{path}" as the server')


@contextmanager
def _until_run_ends(scratch: Scratch, folder: str, connection: duckdb.DuckDBPyConnection, path: str) -> Iterator[None]:
    """Interrupt the connection if the run ends first, and then remove what it has written at `path`."""
    is_done = threading.Event()

    def watch() -> None:
        while not is_done.wait(_LOOK_SECONDS):
            with suppress(SqlError):
                if not scratch.is_open(folder):
                    connection.interrupt()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_done.set()
        watcher.join()
        if not scratch.is_open(folder):
            scratch.remove_tree(path)
            scratch.close(folder)
