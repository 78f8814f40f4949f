"""A source's connections to its server, and the proof that its slot still continues what has been applied."""

import secrets
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np

from millpond_dialect.errors import SqlError, State
from millpond_engine.model.sources import Progress, Source
from millpond_engine.remote.replication import slots
from millpond_engine.remote.replication.catalog import CatalogReader, UpstreamCatalog, UpstreamTable
from millpond_engine.remote.replication.client import Client, Upstream
from millpond_engine.remote.replication.publications import drop_publication, publish_exactly
from millpond_engine.remote.replication.requirements import check_not_synchronous
from millpond_engine.remote.replication.snapshot import Snapshot
from millpond_engine.remote.replication.stream import Stream
from millpond_engine.sources.feeds.batches import Batch, Receiver
from millpond_engine.sources.feeds.errors import HistoryLost
from millpond_engine.sources.feeds.status import Status

# Lost connections, lack of resources, cancellation, a busy slot and a lost privilege say nothing about the slot's log.
_PASSING = ("08", "53", "57", State.OBJECT_IN_USE, State.INSUFFICIENT_PRIVILEGE)
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.001, 0.1


class Link:
    """One source's connections, each opened when it is first needed. Large transactions wait in `folder`."""

    def __init__(self, upstream: Upstream, status: Status, folder: Path | None = None) -> None:
        self.upstream, self._status, self._folder = upstream, status, folder
        self._slot, self._publication = status.source.slot, status.source.publication
        self._control: Client | None = None
        self._receiver: Receiver | None = None
        self._catalog = CatalogReader()

    @property
    def control(self) -> Client:
        """The connection for short statements."""
        self._control = self._control or Client(self.upstream)
        return self._control

    def catalog(self, source: Source, snapshot: Snapshot | None = None) -> UpstreamCatalog:
        return self._catalog.read(snapshot.client if snapshot else self.control, source)

    def publish(self, tables: Collection[UpstreamTable]) -> bool:
        """Make the source's own publication hold these tables. Return whether anything had to be changed."""
        if self._receiver is None:
            # A server that has a copy of this file must leave the publication to the one that uses the slot.
            slots.await_release(self.control, self._slot, self._status.sender)
        return publish_exactly(self.control, self._publication, tables)

    def measure(self) -> None:
        """Note where the server's log ends, and how much of it the slot retains.

        Raise if the server could make its commits wait for the stream.
        """
        self._status.note_end_of_log(slots.flushed_lsn(self.control))
        slot = slots.read_slot(self.control, self._slot)
        self._status.retained_bytes = slot.retained_bytes if slot else 0
        check_not_synchronous(self.control)

    def await_visible(self, batch: Batch) -> None:
        """Wait until the catalog shows what the batch's transactions did to it.

        The stream sends a commit before queries see it, and long before if it waits for a synchronous standby.
        """
        transaction_ids, seconds = np.concatenate(batch.transaction_ids), _SHORTEST_PAUSE_SECONDS
        while not slots.are_visible(self.control, transaction_ids):
            self.upstream.check_cancelled()
            self.measure()
            time.sleep(seconds)
            seconds = min(2 * seconds, _LONGEST_PAUSE_SECONDS)

    @contextmanager
    def receive(self, progress: Progress, *, seconds: float = 0, until: int | None = None) -> Iterator[Batch]:
        """Give the transactions after `progress`: those before `until`, or else those that come within `seconds`.

        If they are not applied, the stream must be stopped, which an exception does.
        """
        with closing(Batch(self._folder)) as batch:
            try:
                receiver = self._receiver or self._start_stream(progress)
                with _as_history_lost():
                    if until is None:
                        receiver.fill(batch, seconds)
                    else:
                        receiver.fill_until(batch, until)
                yield batch
            except BaseException:
                self.stop_stream()
                raise

    def acknowledge(self, lsn: int) -> None:
        if self._receiver:
            self._receiver.stream.acknowledge(lsn)

    def ask_position(self) -> None:
        if self._receiver:
            self._receiver.stream.report(wants_reply=True)

    def nudge(self) -> None:
        """Cut short a wait for transactions. Any thread may call this."""
        if receiver := self._receiver:
            receiver.stream.nudge()

    @contextmanager
    def snapshot(self, progress: Progress | None, waiting: Callable[[], object]) -> Iterator[tuple[Snapshot, Progress]]:
        """Give a snapshot of the present, and the progress of tables that are copied from it.

        Without `progress` the source's slot is made anew. With it, that slot is kept for the tables that are not
        copied, and a temporary one gives the snapshot. `waiting` is called while open transactions hold that up.
        """
        self.stop_stream()
        with ExitStack() as stack:
            with closing(slots.connect_sender(self.upstream, self.control)) as sender:
                history, _ = slots.identify(sender)
                if progress:
                    self._check_history(sender, progress)
                else:
                    self.drop_slot()
                began_at, sender.is_alive = datetime.now(UTC), partial(self._while_waiting, waiting)
                name = f"{self._slot}_{secrets.token_hex(2)}" if progress else self._slot
                lsn, exported = slots.create_slot(sender, name, temporary=progress is not None)
                reader = stack.enter_context(closing(Client(self.upstream, is_alive=self.measure)))
                snapshot = Snapshot.enter(reader, lsn, exported, self._publication)
            yield snapshot, Progress(history, progress.origin if progress else lsn, lsn, began_at)

    def drop_slot(self) -> None:
        self.stop_stream()
        slots.drop_slot(self.control, self._slot, self._status.sender)

    def remove_everything(self) -> None:
        """Drop the slot, and the publication if it is the source's own."""
        self.drop_slot()
        if self._status.source.owns_publication:
            drop_publication(self.control, self._publication)
        self._status.is_removed = True

    def stop_stream(self) -> None:
        receiver, self._receiver = self._receiver, None
        if receiver:
            receiver.stream.close()

    def close(self) -> None:
        self.stop_stream()
        control, self._control = self._control, None
        if control:
            control.close()

    def _while_waiting(self, waiting: Callable[[], object]) -> None:
        self.measure()
        waiting()

    def _start_stream(self, progress: Progress) -> Receiver:
        slots.await_release(self.control, self._slot, self._status.sender)
        with ExitStack() as stack:
            sender = stack.enter_context(closing(slots.connect_sender(self.upstream, self.control)))
            self._check_history(sender, progress)
            self._status.sender = sender.pgconn.backend_pid
            with _as_history_lost():
                stream = Stream(sender, self._slot, self._publication)
            stack.pop_all()
        receiver = self._receiver = Receiver(stream, self.upstream.check_cancelled)
        # Nobody else can move the slot now, so this is where the stream starts.
        confirmed = self._confirmed(progress)
        if confirmed < progress.lsn:
            self._skip_applied(receiver, progress, confirmed)
        return receiver

    def _skip_applied(self, receiver: Receiver, progress: Progress, confirmed: int) -> None:
        """Read again what was applied but not acknowledged. A server restored from a backup ends it differently."""
        last = progress.last_commit
        with closing(Batch(self._folder, keeps_changes=False)) as batch, _as_history_lost():
            receiver.fill_until(batch, progress.lsn)
        if batch.last_commit != (last if last and last.lsn >= confirmed else None):
            raise HistoryLost("the server's log is not the one that was followed")

    def _check_history(self, sender: Client, progress: Progress) -> None:
        history, end_of_log = slots.identify(sender)
        if history != progress.history:
            raise HistoryLost("the server was replaced, or has failed over")
        if end_of_log < progress.lsn:
            raise HistoryLost("the server was restored to an earlier state")
        self._confirmed(progress)

    def _confirmed(self, progress: Progress) -> int:
        slot = slots.read_slot(self.control, self._slot)
        if slot is None or not slot.is_usable or slot.confirmed < progress.origin:
            raise HistoryLost("its replication slot was lost")
        if slot.confirmed > progress.lsn:
            raise HistoryLost("this database is older than its replication slot")
        return slot.confirmed


@contextmanager
def _as_history_lost() -> Iterator[None]:
    """Turn an error into HistoryLost if the server would give it each time that it decoded that part of its log."""
    try:
        yield
    except SqlError as error:
        if error.state.startswith(_PASSING):
            raise
        raise HistoryLost(error.message) from error
