"""The files that a source's pattern matches, on disk or in S3: listing, stamping and opening them."""

import fcntl
import glob
import os
import re
import signal
import stat
import sys
import time
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from typing import BinaryIO, Protocol

from millpond_dialect.errors import SqlError, State
from millpond_engine.duck.paths import allowed_folders, outside_allowed_folders, require_allowed
from millpond_engine.duck.storage.s3 import S3Clients
from millpond_engine.model.secrets import S3_PREFIX, s3_secrets
from millpond_engine.model.settings import EngineSettings
from millpond_engine.query.analysis.files.listing import Stamp, object_stamp, stamp_from, stamp_of
from millpond_engine.sources.feeds.files.options import SUFFIXES

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

# The names under which programs write a file before they rename it, and the lock files of office programs.
_TEMPORARY = re.compile(r"/(\.|~\$)[^/]*$|/_temporary/|\.(tmp|temp|part|partial|filepart|crdownload)$", re.IGNORECASE)
# The names under which editors keep the version that they have corrected.
_BACKUP_SUFFIXES = ("~", ".bak", ".orig")
_MOST_SEARCHED = 100_000
_UNENDED_SECONDS = 60


class Folder(Protocol):
    def stamps(self, trusted: Mapping[str, Stamp]) -> dict[str, Stamp]:
        """Return the stamp of each file, by path, without opening any. One that is `trusted` need not be asked for."""

    def unsettled_seconds(self, stamp: Stamp, quiet_seconds: float, now: float) -> float:
        """Return how much longer the file must stay as it is to count as complete."""

    def is_intact(self, stamp: Stamp) -> bool:
        """Return whether the file still has this stamp, and no program is known to be writing it."""

    def has_writer(self, path: str) -> bool:
        """Return whether a program seems to be writing the file."""

    def identity(self, stamp: Stamp) -> Hashable | None:
        """Return the part of a stamp that stays when the file is renamed, if that tells it from all others."""

    def moved_aside(self, stamps: Iterable[Stamp]) -> set[str]:
        """Return the paths of those of these files that have made way for another, and are found somewhere else."""

    def require_readable(self, path: str) -> None: ...

    @contextmanager
    def opened(self, stamp: Stamp) -> Iterator[BinaryIO]: ...


def folder_of(settings: EngineSettings, pattern: str, format_: str) -> Folder:
    """Return the files of a glob, or of a folder and those below it. Refuse a place that SQL may not use."""
    fixed = _before_wildcards(pattern)
    require_allowed(settings, fixed if fixed == pattern else fixed[: fixed.rfind("/") + 1])
    if ".." in pattern[len(fixed) :].split("/"):
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, f'Cannot access "{pattern}": ".." may not follow a wildcard')
    names = re.compile("")
    if pattern.endswith("/") or os.path.isdir(pattern):
        pattern, names = f"{pattern.rstrip('/')}/**/*", re.compile(f"{SUFFIXES[format_]}$", re.IGNORECASE)
    if pattern.startswith(S3_PREFIX):
        return _Bucket(settings, pattern, names)
    if "://" in pattern:
        raise SqlError(State.FEATURE_NOT_SUPPORTED, f'A source reads local files and s3:// URLs, and not "{pattern}"')
    return _Directory(settings, pattern, names, format_)


def _before_wildcards(pattern: str) -> str:
    return re.split(r"[*?[]", pattern)[0]


def _entries_below(top: str) -> Iterator[os.DirEntry[str]]:
    """Yield what is in a folder and in those below it, the nearest first."""
    folders = [top]
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                yield entry


class _Directory:
    def __init__(self, settings: EngineSettings, pattern: str, names: re.Pattern[str], format_: str) -> None:
        self._names, self._format = names, format_
        self._pattern, self._top = pattern, os.path.dirname(_before_wildcards(pattern)) or "."
        self._allowed = tuple(allowed_folders(settings))
        self._undecodable: dict[str, str] = {}

    def stamps(self, trusted: Mapping[str, Stamp]) -> dict[str, Stamp]:
        top = self._top
        if os.path.isdir(top) and not os.access(top, os.R_OK | os.X_OK):  # glob would find it empty
            raise SqlError(State.INSUFFICIENT_PRIVILEGE, f'The server\'s account may not read the folder "{top}"')
        found = {}
        for path in glob.iglob(self._pattern, recursive=True):
            if stamp := trusted.get(path):
                found[path] = stamp
                continue
            if not self._names.search(path):
                continue
            try:
                status = os.stat(path)
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode) and not _TEMPORARY.search(path):
                shown = path if path.isascii() else self._as_text(path)
                found[shown] = stamp_from(shown, status)
        return found

    def unsettled_seconds(self, stamp: Stamp, quiet_seconds: float, now: float) -> float:
        return float(min(quiet_seconds, stamp[2] / 1e9 + quiet_seconds - now))

    def is_intact(self, stamp: Stamp) -> bool:
        return not self.has_writer(stamp[0]) and stamp_of(self._on_disk(stamp[0]))[1:] == stamp[1:]

    def has_writer(self, path: str) -> bool:
        """Ask for a lease for reading, which Linux refuses while a program has the file open for writing.

        Only the file's owner may ask, and not on every file system. Otherwise a CSV file counts as open
        for a minute if its last line has no end, since half a row can look like a whole one.
        """
        if sys.platform == "linux":
            with suppress(OSError), open(self._on_disk(path), "rb") as file:
                # A writer that opens the file during the lease has a signal sent, and the default one ends the process.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                try:
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                except BlockingIOError:
                    return True
                return False
        if self._format == "csv" and not path.lower().endswith(tuple(COMPRESSIONS)):
            with suppress(OSError), open(self._on_disk(path), "rb") as file:
                file.seek(-1, os.SEEK_END)
                return file.read(1) not in b"\r\n" and time.time() < os.stat(file.fileno()).st_mtime + _UNENDED_SECONDS
        return False

    def identity(self, stamp: Stamp) -> Hashable | None:
        _, size, modified, _, inode = stamp
        return size, modified, inode

    def moved_aside(self, stamps: Iterable[Stamp]) -> set[str]:
        """Search in, below and beside the folder in which the pattern starts."""
        sought = {each[4]: each for each in stamps if stamp_of(self._on_disk(each[0]))[4] != each[4]}
        if not sought:
            return set()
        parent = os.path.dirname(os.path.realpath(self._top))
        top = parent if os.path.join(parent, "").startswith(self._allowed) else self._top
        return {
            stamp[0]
            for entry in islice(_entries_below(top), _MOST_SEARCHED)
            if (stamp := sought.get(entry.inode())) and not entry.name.endswith(_BACKUP_SUFFIXES)
            if self.identity(stamp_of(entry.path)) == self.identity(stamp)
        }

    def require_readable(self, path: str) -> None:
        """Check the path again, since it or a folder on the way may be a link."""
        if not os.path.realpath(self._on_disk(path)).startswith(self._allowed):
            raise outside_allowed_folders(f'Cannot access "{path}"')

    @contextmanager
    def opened(self, stamp: Stamp) -> Iterator[BinaryIO]:
        with open(self._on_disk(stamp[0]), "rb") as file:
            yield file

    def _as_text(self, path: str) -> str:
        """Return the path with escapes for any bytes that are not UTF-8, which a table cannot hold."""
        text = os.fsencode(path).decode(errors="backslashreplace")
        if text != path:
            self._undecodable[text] = path
        return text

    def _on_disk(self, path: str) -> str:
        return self._undecodable.get(path, path)


class _Bucket:
    """An object appears only once it is whole, so none has to settle."""

    def __init__(self, settings: EngineSettings, pattern: str, names: re.Pattern[str]) -> None:
        self._clients, self._pattern, self._names = S3Clients(s3_secrets(settings.secrets)), pattern, names

    def stamps(self, trusted: Mapping[str, Stamp]) -> dict[str, Stamp]:
        found = self._clients.objects(self._pattern)
        wanted = (url for url in found if self._names.search(url) and not _TEMPORARY.search(url))
        return {url: object_stamp(url, *found[url]) for url in wanted}

    def unsettled_seconds(self, stamp: Stamp, quiet_seconds: float, now: float) -> float:
        return 0

    def is_intact(self, stamp: Stamp) -> bool:
        found = self._clients.head(stamp[0])
        return found is not None and object_stamp(stamp[0], *found) == stamp

    def has_writer(self, path: str) -> bool:
        return False

    def identity(self, stamp: Stamp) -> None:
        return None

    def moved_aside(self, stamps: Iterable[Stamp]) -> set[str]:
        return set()

    def require_readable(self, path: str) -> None:
        """Do nothing: every object that was listed is under the allowed prefix."""

    @contextmanager
    def opened(self, stamp: Stamp) -> Iterator[BinaryIO]:
        with self._clients.opened(stamp[0], size=stamp[1]) as file:
            yield file
