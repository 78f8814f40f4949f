"""Local files as a source: which of them changed since a view last read them."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, TypedDict

import duckdb
from duckdb import DuckDBPyConnection, _seam

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.analysis import FileScan
from millpond_engine.analysis.files.scans import call_sql
from millpond_engine.analysis.resolution import columns_of

_SECOND_NS = 10**9
_CLOCK_TICK_NS = _SECOND_NS // 50
_DAY_OR_MONTH_FIRST = r'"\d{1,2}[-/. ]\d{1,2}[-/. ]\d'
_JSON_FRAMING = ("format", "compression", "ignore_errors", "maximum_object_size")
_FILE_ERRORS = (duckdb.IOException, duckdb.InvalidInputException, duckdb.ConversionException)

Stamp = list[Any]
"""A file's path, size, modification time, change time and inode. A list, as it comes back from JSON."""


class Listing(TypedDict):
    """What a run read: the files in DuckDB's order, and the columns that they had."""

    files: list[Stamp]
    columns: list[str]


class FileChange(Enum):
    NOTHING = auto()
    ADDED = auto()
    UNKNOWN = auto()


def list_files(connection: DuckDBPyConnection, scan: FileScan) -> list[Stamp]:
    """Opens no file. DuckDB expands the patterns, so its sandbox applies."""
    suffix = next((each for each in ("parquet", "csv", "json") if each in scan.function), "*")
    patterns = [f"{each.rstrip('/')}/**/*.{suffix}" if os.path.isdir(each) else each for each in scan.patterns]
    paths = connection.execute(f"FROM {call_sql('glob', patterns, ())}").fetchall()
    return [_stamp(path) for (path,) in paths]


def has_changed(connection: DuckDBPyConnection, scan: FileScan, previous: Listing | None) -> bool:
    return previous is None or list_files(connection, scan) != previous["files"]


@dataclass(frozen=True)
class FileRead:
    """One run's reading of a scan. `added` holds the positions of the new files in the listing."""

    scan: FileScan
    listing: Listing
    change: FileChange
    reason: str = ""
    added: tuple[int, ...] = ()

    @property
    def paths(self) -> list[str]:
        return [stamp[0] for stamp in self.listing["files"]]

    @property
    def rows_sql(self) -> str:
        """The rows of exactly the listed files, whatever has arrived since."""
        columns = ", ".join(quote_name(column.name) for column in self.scan.columns)
        return f"SELECT {columns} FROM {_reader(self.scan, self.paths)}"

    @property
    def added_sql(self) -> str:
        """The rows of the new files. The others are named too, and not scanned, so that types are detected alike."""
        return f"{self.rows_sql} WHERE file_index IN ({', '.join(map(str, self.added)) or 'NULL'})"

    def define_placeholder(self, connection: DuckDBPyConnection) -> None:
        connection.execute(f"CREATE OR REPLACE TEMP VIEW {self.scan.placeholder.sql} AS {self.rows_sql}")

    def confirm(self, connection: DuckDBPyConnection, *, through_placeholder: bool) -> Listing | None:
        """The listing to store, once the rows are read. None if the run may have read files that it does not list."""
        for stamp in self.listing["files"]:
            if _stamp(stamp[0]) != stamp:
                hint = "Write a file under a name that the view does not match, and rename it when it is complete."
                raise SqlError(State.OBJECT_IN_USE, f'File "{stamp[0]}" changed while it was being read', hint=hint)
        return self.listing if through_placeholder or not has_changed(connection, self.scan, self.listing) else None


def start_reading(connection: DuckDBPyConnection, scan: FileScan, previous: Listing | None) -> FileRead:
    """Call this before the run reads any row."""
    files = list_files(connection, scan)
    if previous is not None and files == previous["files"]:
        return FileRead(scan, previous, FileChange.NOTHING)
    _outwait_clock_tick(files)
    with naming_bad_files(connection, [scan]):
        signature = _seam.bind(connection, f"FROM {_reader(scan, [stamp[0] for stamp in files])}")
    listing = Listing(files=files, columns=[f"{fold(each.name)} {each.type}" for each in columns_of(signature)])
    if previous is None:
        return FileRead(scan, listing, FileChange.UNKNOWN, "its files have not been read before")
    known = {stamp[0] for stamp in previous["files"]}
    added = tuple(index for index, stamp in enumerate(files) if stamp[0] not in known)
    read = FileRead(scan, listing, FileChange.ADDED, f"files added: {len(added)}", added)
    reason = _altered_file(previous, read) or _why_old_rows_may_differ(connection, previous, read)
    return replace(read, change=FileChange.UNKNOWN, reason=reason, added=()) if reason else read


@contextmanager
def naming_bad_files(connection: DuckDBPyConnection, scans: Sequence[FileScan]) -> Iterator[None]:
    """Some of DuckDB's errors, such as that for a damaged Parquet page, do not say which file it was reading."""
    try:
        yield
    except duckdb.Error as error:
        if type(error) is duckdb.Error or isinstance(error, _FILE_ERRORS):
            with connection.cursor() as spare:  # the error may have aborted the transaction
                for scan in scans:
                    _blame_a_file(spare, scan, str(error))
        raise


def _blame_a_file(connection: DuckDBPyConnection, scan: FileScan, message: str) -> None:
    newest_first = [stamp[0] for stamp in sorted(list_files(connection, scan), key=lambda stamp: -stamp[3])]
    if any(path in message for path in newest_first):
        return
    for path in newest_first:
        try:
            connection.execute(f"SELECT max(hash(COLUMNS(*))) FROM {_reader(scan, [path])}").fetchall()
        except duckdb.Error as error:
            raise SqlError(State.IO_ERROR, f'File "{path}" is damaged or incomplete', detail=str(error)) from error


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return [path, 0, 0, 0, 0]
    return [path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _outwait_clock_tick(files: list[Stamp]) -> None:
    """A write in the same tick as the last would leave a file's times as they are, so the read must come after it."""
    newest = max((stamp[3] for stamp in files), default=0)
    tick = _CLOCK_TICK_NS if newest % _SECOND_NS else 2 * _SECOND_NS
    time.sleep(max(0, min(tick, newest + tick - time.time_ns())) / _SECOND_NS)


def _reader(scan: FileScan, paths: list[str]) -> str:
    """With no paths it takes the patterns, and so fails as the query does."""
    literal = [re.sub(r"[*?\[]", r"[\g<0>]", path) for path in paths]
    return call_sql(scan.function, literal or scan.patterns, scan.options)


def _altered_file(previous: Listing, read: FileRead) -> str | None:
    current = {stamp[0]: stamp for stamp in read.listing["files"]}
    for stamp in previous["files"]:
        if current.get(stamp[0]) != stamp:
            return f"file {stamp[0]} {'changed' if stamp[0] in current else 'is gone'}"
    kept = len(read.paths) - len(read.added)
    return None if read.added and kept == len(previous["files"]) else "the files are matched differently"


def _why_old_rows_may_differ(connection: DuckDBPyConnection, previous: Listing, read: FileRead) -> str | None:
    function = read.scan.function
    if read.listing["columns"] != previous["columns"]:
        return "a new file changes the columns or their types"
    if any(fold(column.name) == "file_index" for column in read.scan.columns):
        is_hidden = not any(column.startswith("file_index ") for column in previous["columns"])
        if not is_hidden or read.added[0] < len(previous["files"]):
            return "the query reads file_index"
    if "csv" in function and read.added[0] == 0:
        return "a new file sorts first, and the first file decides how CSV is read"
    if "json" in function and _may_change_date_format(connection, read):
        return "a new file may change the detected date format"
    return None


def _may_change_date_format(connection: DuckDBPyConnection, read: FileRead) -> bool:
    if not any("DATE" in column.type or "TIMESTAMP" in column.type for column in read.scan.columns):
        return False
    options = tuple(option for option in read.scan.options if option[0] in _JSON_FRAMING)
    raw = replace(read.scan, function="read_json_objects_auto", options=options)
    objects = _reader(raw, [read.paths[index] for index in read.added])
    query = f"SELECT 1 FROM {objects} AS o(body) WHERE regexp_matches(body, {quote_text(_DAY_OR_MONTH_FIRST)}) LIMIT 1"
    return bool(connection.execute(query).fetchall())
