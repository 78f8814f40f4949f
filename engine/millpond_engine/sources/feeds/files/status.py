"""What is known of a source over files while the server runs."""

from dataclasses import dataclass
from datetime import UTC, datetime

from millpond_dialect.errors import SqlError
from millpond_engine.model.catalog import Structure
from millpond_engine.model.file_sources import FileSource, SourceFile
from millpond_engine.sources.feeds.files.folders import Folder


@dataclass
class FileStatus:
    """The state of a source over files. The one thread that works on it writes this, and any reads it.

    `files` repeats what is stored, or is None if that has to be read again. `error` is why the last look failed, and
    `current_at` when the last one that succeeded began. `turn` says which share of many files it checked.
    """

    source: FileSource
    folder: Folder | None = None
    files: dict[str, SourceFile] | None = None
    error: SqlError | None = None
    current_at: datetime | None = None
    is_loading: bool = False
    turn: int = 0

    def follow(self, structure: Structure) -> None:
        """Take the source as it is stored, if it is. Its database may have been attached anew, with other files."""
        stored = structure.sources.get(self.source.key)
        if isinstance(stored, FileSource) and stored is not self.source:
            self.source, self.files, self.folder = stored, None, None

    @property
    def state(self) -> str:
        if self.source.is_paused:
            return "paused"
        return "failed" if self.error else "copying" if self.is_loading else "following"

    @property
    def lag_seconds(self) -> float | None:
        if self.current_at is None:
            return None
        return 0.0 if self.state == "following" else (datetime.now(UTC) - self.current_at).total_seconds()
