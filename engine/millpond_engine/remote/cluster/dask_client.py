"""The connection to Dask: a scheduler that someone else runs, or a local cluster. It needs the `cluster` extra."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import dask.config
import distributed

from millpond_dialect.errors import SqlError, State
from millpond_engine.model.settings import ClusterSettings
from millpond_engine.planning.distributed import Limits, Part, Stage
from millpond_engine.remote.cluster.tasks import Failure, Job, Output, run_task

_POLL_SECONDS, _CENSUS_SECONDS = 0.2, 1.0
# Rows take several times as much room in a hash table as in Parquet.
_BROADCAST_SHARE = 1 / 8
_ASSUMED_MEMORY = 4 << 30
_LONGEST_CAUSE = 200
# With no dashboard to show them, Dask's own measurements only take processor time from the tasks.
_LESS_MONITORING = {
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.monitor-interval": "500ms",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


class DaskClient:
    """Connects when it is first needed, and again after the scheduler has been lost. Any thread may use it."""

    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings
        self._local: Any = None
        self._client: Any = None
        self._lock = threading.Lock()

    def limits(self, check: Callable[[], object]) -> Limits:
        """Return what the workers can take on, after waiting for there to be one. `check` raises to give up."""
        with self._connected() as client:
            workers = self._await_workers(client, check)
        memory = min((each["memory_limit"] or _ASSUMED_MEMORY) / each["nthreads"] for each in workers)
        slots = sum(each["nthreads"] for each in workers)
        return Limits(slots, self._settings.task_size, self._settings.broadcast_size or int(memory * _BROADCAST_SHARE))

    def run(self, job: Job, stage: Stage, output: Output, name: str, report: Callable[[int], object]) -> list[Part]:
        """Run the stage's tasks and return their files. `report` is told how many are done, and raises to give up."""
        parts: dict[Any, Sequence[Part]] = {}
        with self._connected() as client:
            keys = [f"{name}-{number}" for number in range(len(stage.tasks))]
            futures = client.map(run_task, stage.tasks, job=job, output=output, key=keys, pure=False)
            try:
                counted = time.monotonic()
                while pending := [each for each in futures if each not in parts]:
                    report(len(parts))
                    with suppress(TimeoutError):
                        distributed.wait(pending, _POLL_SECONDS, "FIRST_COMPLETED")
                    for future in pending:
                        if future.done():
                            with suppress(TimeoutError):  # Its worker has died since, so it is being run again.
                                parts[future] = _parts(future.result(_CENSUS_SECONDS))
                    if time.monotonic() > counted + _CENSUS_SECONDS:
                        self._await_workers(client, lambda: report(len(parts)))
                        counted = time.monotonic()
            finally:
                for future in futures:
                    future.release()
        return [part for future in futures for part in parts[future]]

    def close(self) -> None:
        with self._lock:
            for part in filter(None, (self._client, self._local)):
                with suppress(Exception):
                    part.close(timeout=self._settings.timeout_seconds)
            self._client = self._local = None

    def _await_workers(self, client: Any, check: Callable[[], object]) -> list[dict[str, Any]]:
        timeout = self._settings.timeout_seconds
        deadline = time.monotonic() + timeout
        while not (found := client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=timeout)["workers"]):
            check()
            if time.monotonic() > deadline:
                raise SqlError(State.INSUFFICIENT_RESOURCES, f"The cluster has had no worker for {timeout:g} s")
            time.sleep(_POLL_SECONDS)
        return list(found.values())

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        """Give Dask's client, and turn whatever Dask raises into a short SqlError."""
        try:
            with self._lock:
                if self._client is None or self._client.status != "running":
                    self._connect()
                client = self._client
            with client.as_current():
                yield client
        except SqlError:
            raise
        except distributed.KilledWorker as error:
            message = f"Worker {error.last_worker.name} died running a task, as others had before it"
            raise SqlError(State.INSUFFICIENT_RESOURCES, message, hint="Give the workers more memory.") from None
        except Exception as error:
            cause = " ".join(str(error).split())[:_LONGEST_CAUSE] or type(error).__name__
            message = f"The cluster at {self._settings.scheduler or 'this machine'} cannot be used: {cause}"
            raise SqlError(State.CONNECTION_FAILURE, message) from None

    def _connect(self) -> None:
        settings, lost = self._settings, self._client
        self._client = None
        if lost:
            with suppress(Exception):
                lost.close(timeout=_CENSUS_SECONDS)
        if settings.workers and self._local is None:
            self._local = _local_cluster(settings)
        security = settings.tls and distributed.Security(
            tls_ca_file=str(settings.tls.authority),
            tls_client_cert=str(settings.tls.certificate),
            tls_client_key=str(settings.tls.key),
            require_encryption=True,
        )
        self._client = distributed.Client(
            self._local or settings.scheduler, timeout=settings.timeout_seconds, set_as_default=False, security=security
        )


def _local_cluster(settings: ClusterSettings) -> Any:
    """Start workers on loopback, with keys made for the purpose, or any user of the machine could send them code."""
    dask.config.set(_LESS_MONITORING)
    return distributed.LocalCluster(
        n_workers=settings.workers,
        threads_per_worker=1,
        memory_limit=settings.worker_memory or "auto",
        host="127.0.0.1",
        security=True,
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )


def _parts(result: list[Part] | Failure) -> list[Part]:
    if isinstance(result, Failure):
        raise SqlError(result.state, f"Worker {result.worker} failed: {result.message}", detail=result.detail)
    return result
