"""The statements about sources as typed nodes. Upstream names are spelled as PostgreSQL's catalog spells them."""

from dataclasses import dataclass

from millpond_dialect.names import Parts
from millpond_dialect.pipeline.nodes import DeclaredColumn, PipelineStatement

FileOption = tuple[str, str | tuple[str, ...]]


@dataclass(frozen=True)
class TableChoice:
    """An upstream table and the `name` of its local copy. No `columns` means all of them."""

    schema: str
    table: str
    name: str
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class SourceDefinition:
    """What a source follows: the listed `tables`, and every table of `schema` that is not `excepted`."""

    server: str
    tables: tuple[TableChoice, ...] = ()
    schema: str | None = None
    excepted: tuple[str, ...] = ()
    publication: str | None = None


@dataclass(frozen=True)
class FilesDefinition:
    """The files that a source loads. `columns` and `format` may be left to be found. `options` are as typed."""

    pattern: str
    columns: tuple[DeclaredColumn, ...] = ()
    format: str | None = None
    options: tuple[FileOption, ...] = ()


@dataclass(frozen=True)
class SourceStatement(PipelineStatement):
    """A statement about the source `name`, which is `[database.]source`, or the name of its table for files."""

    name: Parts


@dataclass(frozen=True)
class CreateSource(SourceStatement):
    definition: SourceDefinition
    if_not_exists: bool = False


@dataclass(frozen=True)
class CreateFileSource(SourceStatement):
    definition: FilesDefinition
    if_not_exists: bool = False


@dataclass(frozen=True)
class AlterFileSource(SourceStatement):
    """It gives the source a whole new `definition`, or else these `options` beside its others."""

    definition: FilesDefinition | None = None
    options: tuple[FileOption, ...] = ()


@dataclass(frozen=True)
class AddSourceTables(SourceStatement):
    tables: tuple[TableChoice, ...]


@dataclass(frozen=True)
class DropSourceTables(SourceStatement):
    """Each table is given by its local name, or by its upstream schema and name."""

    tables: tuple[Parts, ...]


@dataclass(frozen=True)
class PauseSource(SourceStatement):
    """ALTER SOURCE with PAUSE, or with RESUME."""

    is_paused: bool


@dataclass(frozen=True)
class RefreshSource(SourceStatement):
    is_full: bool = False


@dataclass(frozen=True)
class DropSource(SourceStatement):
    if_exists: bool = False
    cascade: bool = False


@dataclass(frozen=True)
class ShowCreateSource(SourceStatement):
    pass
