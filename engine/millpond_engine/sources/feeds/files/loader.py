"""One look at a source's files: each new or changed one is loaded whole, rejected, or left until it is complete."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import count

from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.base import Codec
from millpond_engine.codecs.copy.reading import Loaded
from millpond_engine.model.cell_text import heading_key
from millpond_engine.model.file_sources import SourceFile
from millpond_engine.model.records import Context
from millpond_engine.query.analysis.files.listing import Stamp, outwait_clock_tick, stamp_of_nothing
from millpond_engine.sources.feeds.files import table
from millpond_engine.sources.feeds.files.csv_files import CsvFiles
from millpond_engine.sources.feeds.files.folders import Folder, folder_of
from millpond_engine.sources.feeds.files.inference import exact, wider_type
from millpond_engine.sources.feeds.files.options import FileOptions, file_options
from millpond_engine.sources.feeds.files.reader import READ_ERRORS, Reader, as_failure, is_files_fault
from millpond_engine.sources.feeds.files.status import FileStatus
from millpond_engine.sources.feeds.files.typed_files import TypedFiles
from millpond_engine.sources.feeds.local import persistently
from millpond_engine.sources.feeds.status import with_hint
from millpond_engine.store.catalog.source_files import read_files, save_files
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor

_MOST_FILES, _MOST_BYTES = 1000, 256 << 20
_MOST_CHECKED = 10_000
_LONGEST_WAIT_SECONDS = 2.0
_CANCEL_CHECK_SECONDS = 0.05

Changes = Mapping[str, SourceFile | None]


@dataclass
class Outcome:
    """What a look did not load: the error of each file that it `rejected`, the files that are `unfinished`, and the
    line of each file's row of `totals`.
    """

    rejected: dict[str, SqlError] = field(default_factory=dict)
    unfinished: list[str] = field(default_factory=list)
    totals: dict[str, int] = field(default_factory=dict)

    def remarks(self) -> list[str]:
        """Return a sentence for each row that was left out of a loaded file."""
        return [
            f'line {line} of file "{path}" adds up the others, and was left out'
            for path, line in self.totals.items()
            if path not in self.rejected
        ]


@contextmanager
def reader_for(transactor: Transactor, options: FileOptions, folder: Folder, outcome: Outcome) -> Iterator[Reader]:
    if options.format == "csv":
        yield CsvFiles(folder, options, outcome.totals.__setitem__)
    else:
        with transactor.detached() as helper:
            yield TypedFiles(helper.db.connection, options)


def look(transactor: Transactor, status: FileStatus, again: Callable[[SourceFile], object] | None = None) -> Outcome:
    """Bring the source's table up to date. `again` chooses unchanged files that are to be read once more.

    Without it, a look checks a bounded share of the loaded files for changes, and the next look another.
    """
    started = datetime.now(UTC)
    try:
        outcome = _Look(transactor, status).run(again)
    except BaseException as error:
        status.files = None  # a commit that failed may have taken effect
        if isinstance(error, Exception) and not transactor.db.is_cancelled:
            status.error = transactor.translated(error)
        raise
    finally:
        status.is_loading = False
    status.error, status.current_at = None, started
    return outcome


def _archived(path: str, row_count: int | None) -> SourceFile:
    return SourceFile(stamp_of_nothing(path), row_count, is_archived=True)


class _Look:
    def __init__(self, transactor: Transactor, status: FileStatus) -> None:
        self._transactor, self._status, self._source = transactor, status, status.source
        definition = status.source.definition
        self._options, self._outcome = file_options(definition), Outcome()
        self._folder = status.folder = status.folder or folder_of(
            transactor.store.settings, definition.pattern, self._options.format
        )
        if status.files is None:
            status.files = transactor.in_snapshot(partial(read_files, source=self._source))
        self._known = status.files
        self._codecs: dict[str, Codec] = {}
        self._renamed_from: dict[str, str] = {}
        self._path_of: dict[Hashable, str] = {}

    def run(self, again: Callable[[SourceFile], object] | None) -> Outcome:
        stamps, listed_at, known = self._folder.stamps({} if again else self._trusted()), time.time(), self._known
        wanted = {path for path, each in stamps.items() if (old := known.get(path)) is None or old.stamp != each}
        self._note_archived(stamps, wanted)
        if again:
            wanted.update(path for path, old in known.items() if path in stamps and again(old))
        if not wanted:
            return self._outcome
        self._renamed_from = self._former_paths(stamps, wanted)
        self._path_of = {key: path for path in wanted if (key := self._folder.identity(stamps[path]))}
        quiet_seconds = self._options.quiet_seconds
        waits = {
            path: self._folder.unsettled_seconds(stamps[path], quiet_seconds, listed_at) for path in sorted(wanted)
        }
        context = Context(((self._source.database, self._source.schema_name),), self._source.time_zone)
        with (
            reader_for(self._transactor, self._options, self._folder, self._outcome) as reader,
            self._transactor.db.settings.borrowed(context),
        ):
            self._choose_codecs()
            self._load_all(reader, [stamps[path] for path, wait in waits.items() if wait <= 0])
            # Only so long is waited for. A source with a longer quiet time finds these files in a later look.
            young = {path: wait for path, wait in waits.items() if 0 < wait <= _LONGEST_WAIT_SECONDS}
            self._outcome.unfinished += [path for path, wait in waits.items() if wait > _LONGEST_WAIT_SECONDS]
            self._sleep_until(listed_at + max(young.values(), default=0))
            self._load_all(reader, [stamps[path] for path in young])
        return self._outcome

    def _trusted(self) -> dict[str, Stamp]:
        """Return the stamps of the loaded files whose turn to be checked it is not."""
        turns = len(self._known) // _MOST_CHECKED + 1
        self._status.turn = turn = (self._status.turn + 1) % turns
        return {
            path: old.stamp
            for path, old in self._known.items()
            if hash(path) % turns != turn and not (old.error or old.is_archived)
        }

    def _former_paths(self, stamps: Mapping[str, Stamp], wanted: Iterable[str]) -> dict[str, str]:
        """Return the path from which each of these files seems to have been renamed, for those that do."""
        gone = {self._folder.identity(self._known[path].stamp): path for path in self._known.keys() - stamps.keys()}
        gone.pop(None, None)
        return {path: gone[key] for path in wanted if (key := self._folder.identity(stamps[path])) in gone}

    def _note_archived(self, stamps: Mapping[str, Stamp], changed: Iterable[str]) -> None:
        """Record which files have been taken away, or put back. A rejected one that has gone is no longer reported."""
        changes: dict[str, SourceFile | None] = {}
        for path, old in self._known.items():
            if path in stamps:
                if old.is_archived and not old.error and old.stamp == stamps[path]:
                    changes[path] = old._replace(is_archived=False)
            elif old.error:
                changes[path] = None if old.row_count is None else _archived(path, old.row_count)
            elif not old.is_archived:
                changes[path] = old._replace(is_archived=True)
        replaced = (self._known[path].stamp for path in changed if self._row_count(path))
        changes |= {path: self._known[path]._replace(is_archived=True) for path in self._folder.moved_aside(replaced)}
        if changes:
            self._commit(lambda unit: changes)

    def _choose_codecs(self) -> None:
        types = self._transactor.in_snapshot(lambda unit: table.column_types(unit.db, self._source))
        self._codecs = {name: self._codec(type_) for name, type_ in types.items()}

    def _codec(self, type_: DuckDBPyType) -> Codec:
        codec = self._options.copy.codec(type_)
        return codec if self._options.has_declared_columns else exact(self._transactor.db.connection, codec)

    def _sleep_until(self, moment: float) -> None:
        while (seconds := moment - time.time()) > 0:
            time.sleep(min(seconds, _CANCEL_CHECK_SECONDS))
            self._transactor.db.require_not_cancelled()

    def _load_all(self, reader: Reader, stamps: list[Stamp]) -> None:
        outwait_clock_tick(stamps)
        batch: list[Stamp] = []
        size = 0
        for stamp in stamps:
            self._transactor.db.require_not_cancelled()
            if self._folder.has_writer(stamp[0]):
                self._outcome.unfinished.append(stamp[0])
                continue
            batch.append(stamp)
            size += stamp[1]
            if len(batch) == _MOST_FILES or size >= _MOST_BYTES:
                self._load(reader, batch)
                batch, size = [], 0
        if batch:
            self._load(reader, batch)

    def _load(self, reader: Reader, stamps: Sequence[Stamp]) -> None:
        """Load the files in one transaction. If one of them fails it, each half is loaded by itself."""
        self._status.is_loading = True
        try:
            self._commit(partial(self._replace_rows, reader, stamps))
            return
        except READ_ERRORS as error:
            failure = as_failure(error)
            if not is_files_fault(failure):
                raise
        if len(stamps) > 1:
            self._load(reader, stamps[: len(stamps) // 2])
            self._load(reader, stamps[len(stamps) // 2 :])
        else:
            self._settle_failure(reader, stamps[0], failure)

    def _replace_rows(self, reader: Reader, stamps: Sequence[Stamp], unit: Unit) -> Changes:
        def rows(stamp: Stamp) -> Iterator[Loaded]:
            self._folder.require_readable(stamp[0])
            yield from reader.rows(stamp, self._codecs)
            if not self._folder.is_intact(stamp):
                raise SqlError(State.OBJECT_IN_USE, "the file changed while it was being read")

        source = self._source
        labels = {each[0]: self._free_label(each[0]) for each in stamps if self._may_be_another_delivery(each)}
        for path, label in labels.items():
            table.copy_rows(unit, source, path, label)
        table.delete_rows(unit, source, [each[0] for each in stamps if self._row_count(each[0])])
        counts = table.insert_rows(unit, source, self._codecs, {stamp[0]: rows(stamp) for stamp in stamps})
        # A new file can get the inode, size and time of a deleted one, so a renamed one must also have the same rows.
        renamed = [
            former
            for path, *_ in stamps
            if (former := self._renamed_from.get(path)) and counts[path] == (self._row_count(former) or 0)
            if not table.count_unmatched(unit, source, former, path)
        ]
        replaced = {
            labels[path]
            for stamp in stamps
            if (path := stamp[0]) in labels
            if self._replaces(stamp, counts[path], table.count_unmatched(unit, source, labels[path], path))
        }
        table.delete_rows(unit, source, [*renamed, *replaced])
        kept = {label: _archived(label, self._row_count(x)) for x, label in labels.items() if label not in replaced}
        return dict.fromkeys(renamed) | kept | {stamp[0]: SourceFile(stamp, counts[stamp[0]]) for stamp in stamps}

    def _may_be_another_delivery(self, stamp: Stamp) -> bool:
        """Return whether the rows that the table has from this path may have to stay beside the file's."""
        old = self._known.get(stamp[0])
        if not (old and old.row_count) or self._is_as_loaded(stamp):
            return False
        if self._options.on_change != "append" and not old.is_archived:
            return False
        # If its new name matches too, the earlier file is loaded under that.
        return bool(self._path_of.get(self._folder.identity(old.stamp), stamp[0]) == stamp[0])

    def _is_as_loaded(self, stamp: Stamp) -> bool:
        old = self._known.get(stamp[0])
        return old is not None and old.stamp == stamp and not old.error

    def _replaces(self, stamp: Stamp, row_count: int, lacking: int) -> bool:
        """Return whether a file that is `lacking` so many earlier rows is another version of them."""
        old = self._known[stamp[0]]
        may_have_grown = not old.is_archived and old.stamp[4] == stamp[4]
        return not lacking and (may_have_grown or row_count == old.row_count)

    def _free_label(self, path: str) -> str:
        """Return the `_file` for the rows of an earlier delivery."""
        return next(label for number in count(1) if (label := f"{path}#{number}") not in self._known)

    def _settle_failure(self, reader: Reader, stamp: Stamp, failure: SqlError) -> None:
        """Leave a file that has changed for the next look, widen the columns for one that needs it, or reject it."""
        path = stamp[0]
        try:
            if failure.state is State.OBJECT_IN_USE or not self._folder.is_intact(stamp):
                self._outcome.unfinished.append(path)
                return
            if failure.state.startswith("22") and self._widen_for(reader, stamp):
                return
        except READ_ERRORS as error:
            if not is_files_fault(later := as_failure(error)):
                raise
            failure = later if later.state is State.NUMERIC_VALUE_OUT_OF_RANGE else failure
        record = self._known.get(path, SourceFile(stamp, None))._replace(stamp=stamp, error=with_hint(failure))
        if not self._is_as_loaded(stamp):  # its rows are still those of this version
            self._commit(lambda unit: {path: record})
        self._outcome.rejected[path] = failure

    def _widen_for(self, reader: Reader, stamp: Stamp) -> bool:
        """Load the file into wider types, if the source declares none and that is all that the file needs."""
        if self._source.definition.columns:
            return False
        found = {heading_key(name): type_ for name, type_ in reader.columns([stamp], whole=True).items()}
        connection, own = self._transactor.db.connection, self._codecs
        types = {name: wider_type(connection, str(own[name].type), found.get(heading_key(name), "")) for name in own}
        wider = {name: type_ for name, type_ in types.items() if type_}
        if not wider:
            return False
        self._codecs = own | {name: self._codec(connection.sqltype(wider[name])) for name in wider}
        try:
            for _ in reader.rows(stamp, self._codecs):  # a file that fails anyway must not change the table
                self._transactor.db.require_not_cancelled()
            persistently(self._transactor, self._source, partial(table.widen, source=self._source, types=wider))
        except BaseException:
            self._codecs = own
            raise
        self._load(reader, [stamp])
        return True

    def _row_count(self, path: str) -> int | None:
        return self._known[path].row_count if path in self._known else None

    def _commit(self, work: Callable[[Unit], Changes]) -> None:
        """Commit `work` together with the records of the files that it returns."""

        def with_records(unit: Unit) -> Changes:
            changes = work(unit)
            save_files(unit, self._source, changes)
            return changes

        for path, record in persistently(self._transactor, self._source, with_records).items():
            if record:
                self._known[path] = record
            else:
                self._known.pop(path, None)
