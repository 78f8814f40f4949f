"""What is stored about a source that follows a PostgreSQL database. Field names are JSON keys in the file."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.source_nodes import SourceDefinition, TableChoice
from millpond_dialect.quoting import fold
from millpond_engine.model.file_sources import FileSource
from millpond_engine.model.names import Name

SentColumn = tuple[str, int, int]
"""A column as the replication stream describes it: its name, type oid and type modifier."""


@dataclass(frozen=True)
class MirrorColumn:
    """A column of a source's table. `type` is DuckDB's, and `is_padded` marks a char(n), whose padding is removed."""

    name: str
    type: str
    is_padded: bool = False


@dataclass(frozen=True)
class Version:
    """Digests of what PostgreSQL's catalog says of a table, which reveal the changes that replication does not send.

    TRUNCATE and VACUUM FULL change only `files`, and GRANT only `column_entries`. A rewrite of values changes both.
    """

    definition: str
    files: str
    column_entries: str

    def is_outdated_by(self, later: "Version") -> bool:
        is_rewritten = self.files != later.files and self.column_entries != later.column_entries
        return is_rewritten or self.definition != later.definition


@dataclass(frozen=True)
class Layout:
    """How the changes of upstream table `oid` map to its local copy. Without a `key`, whole rows are compared.

    `leaves` are the oids of the tables that hold its rows: its partitions, or else itself.
    """

    oid: int
    sent: tuple[SentColumn, ...]
    columns: tuple[MirrorColumn, ...]
    key: tuple[str, ...]
    leaves: tuple[int, ...]
    version: Version

    @property
    def is_partitioned(self) -> bool:
        return self.oid not in self.leaves


@dataclass(frozen=True)
class Failure:
    """Why a table is not followed. `seen` is a digest of the upstream catalog; when that changes, it is tried again."""

    state: State
    message: str
    hint: str | None
    seen: str
    since: datetime

    def error(self) -> SqlError:
        return SqlError(self.state, self.message, hint=self.hint)


@dataclass(frozen=True)
class SourceTable:
    """One table of a source. It exists locally once it has a `layout`."""

    choice: TableChoice
    layout: Layout | None = None
    failure: Failure | None = None

    @property
    def key(self) -> str:
        return fold(self.choice.name)

    @property
    def is_following(self) -> bool:
        return self.layout is not None and self.failure is None


class Phase(StrEnum):
    """A source is stored before its slot is made and until it is dropped, so that no crash can orphan the slot."""

    CREATING = "creating"
    LIVE = "live"
    DROPPED = "dropped"


@dataclass(frozen=True)
class Source:
    """`slot` also names the publication, unless the definition gives one. `tables` are keyed by `SourceTable.key`.

    `home` is the database file that may use the slot, or "" for a database in memory. Any other file is a copy.
    """

    id: int
    database: str
    name: str
    definition: SourceDefinition
    slot: str
    phase: Phase = Phase.CREATING
    is_paused: bool = False
    tables: dict[str, SourceTable] = field(default_factory=dict)
    home: str = ""

    @property
    def key(self) -> tuple[str, int]:
        return fold(self.database), self.id

    @property
    def schema(self) -> Name:
        return Name(self.database, self.name, "")

    @property
    def publication(self) -> str:
        return self.definition.publication or self.slot

    @property
    def owns_publication(self) -> bool:
        return self.definition.publication is None

    @property
    def table_names(self) -> list[Name]:
        return [self.local(table) for table in self.tables.values()]

    def local(self, table: SourceTable) -> Name:
        return Name(self.database, self.name, table.choice.name)

    def with_tables(self, tables: Iterable[SourceTable]) -> "Source":
        return replace(self, tables=self.tables | {table.key: table for table in tables})


AnySource = Source | FileSource


@dataclass(frozen=True)
class Commit:
    """An upstream transaction: where its commit record starts, and its time in PostgreSQL's microseconds."""

    lsn: int
    time: int


@dataclass(frozen=True)
class Progress:
    """The tables hold every transaction that committed before `lsn`, of which `last_commit` was the last one sent.

    `history` names the upstream cluster and timeline, and `origin` is where the slot began. `current_at` is the last
    time at which the tables are known to have lacked nothing.
    """

    history: str
    origin: int
    lsn: int
    current_at: datetime
    last_commit: Commit | None = None
