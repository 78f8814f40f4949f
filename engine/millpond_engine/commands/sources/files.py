"""CREATE SOURCE ... FROM FILES, and what the other statements do for such a source."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.nodes import DeclaredColumn
from millpond_dialect.pipeline.source_nodes import AlterFileSource, CreateFileSource, FilesDefinition
from millpond_dialect.postgres.declared import as_declared
from millpond_dialect.quoting import fold
from millpond_engine.commands.sources.naming import SYSTEM_SCHEMAS, changing, is_taken
from millpond_engine.duck.resolution import is_temporary, resolve_new
from millpond_engine.duck.results import Notice, Result
from millpond_engine.model.cell_text import heading_key
from millpond_engine.model.file_sources import FILE_COLUMN, FileSource
from millpond_engine.model.names import RESERVED_PREFIX, Name
from millpond_engine.query.analysis.files.listing import Stamp
from millpond_engine.sources.feeds.files import table
from millpond_engine.sources.feeds.files.folders import Folder, folder_of
from millpond_engine.sources.feeds.files.loader import Outcome, look, reader_for
from millpond_engine.sources.feeds.files.options import file_options
from millpond_engine.sources.feeds.files.reader import of_readable
from millpond_engine.sources.feeds.files.status import FileStatus
from millpond_engine.sources.feeds.local import persistently
from millpond_engine.sources.feeds.service import Feeds
from millpond_engine.store.catalog.metadata import refuse_in_source
from millpond_engine.store.catalog.source_files import read_files
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor

_SAMPLED_FILES = 20
_MOST_NOTICES = 10


def create_file_source(feeds: Feeds, transactor: Transactor, statement: CreateFileSource) -> Result:
    name, definition = resolve_new(transactor.db.connection, statement.name), statement.definition
    if is_taken(transactor, name, statement.name, if_not_exists=statement.if_not_exists):
        return Result()
    _check_name(transactor, name)
    options = file_options(definition)
    folder = folder_of(transactor.store.settings, definition.pattern, options.format)
    stamps = [stamp for _, stamp in sorted(folder.stamps({}).items())]
    columns = definition.columns or _inferred(transactor, definition, folder, stamps)
    _check_columns(transactor, columns)
    options.copy.format([column.name for column in columns])
    zone = transactor.db.settings.context.time_zone
    source = FileSource(transactor.store.ids.next(), *_spelled(transactor, name), definition, zone)
    with feeds.taking_over(transactor, source) as status:
        assert isinstance(status, FileStatus)
        transactor.atomically(partial(table.create, source=source, columns=columns))
        try:
            status.folder = folder
            outcome = look(transactor, status)
        except BaseException:
            with transactor.peers.worker("source cleanup") as worker:
                worker.atomically(partial(table.discard, source=source))
            raise
    if not stamps:
        transactor.notify(Notice(f'no file matches "{definition.pattern}" yet'))
    _report(transactor, outcome)
    return Result()


def alter_file_source(feeds: Feeds, transactor: Transactor, statement: AlterFileSource) -> Result:
    """Give the source another definition, keep its rows, and try the rejected files again."""
    with changing(feeds, transactor, statement.name) as status:
        if not isinstance(status, FileStatus):
            raise SqlError(State.WRONG_OBJECT_TYPE, f"Source '{status.source.name}' does not load files")
        old = status.source.definition
        new = statement.definition or replace(old, options=tuple(dict(old.options + statement.options).items()))
        added, source = check_change(transactor, status.source, new), replace(status.source, definition=new)
        persistently(transactor, source, partial(table.redefine, source=source, added=added))
        status.follow(transactor.store.catalog.structure)
        if not source.is_paused:
            refresh_files(transactor, status, is_full=False)
    return Result()


def check_change(transactor: Transactor, source: FileSource, new: FilesDefinition) -> Sequence[DeclaredColumn]:
    """Refuse a wrong definition or one that the source's rows would not fit, and return the columns that it adds."""
    old, options = source.definition.columns, file_options(new)
    added = new.columns[len(old) :]
    if list(map(_meaning, new.columns[: len(old)])) != list(map(_meaning, old)) or (added and not old):
        message = f"The columns of source '{source.name}' cannot be changed like this"
        hint = "Declared columns can be added at the end. Cast or rename the others in a view."
        raise SqlError(State.FEATURE_NOT_SUPPORTED, message, hint=hint)
    if any(column.not_null for column in added):
        raise SqlError(State.FEATURE_NOT_SUPPORTED, "A column that is added to a source cannot be NOT NULL")
    folder_of(transactor.store.settings, new.pattern, options.format)
    _check_columns(transactor, new.columns)
    options.copy.format(list(table.column_types(transactor.db, source)) + [column.name for column in added])
    return added


def refuse_losing_rows(unit: Unit, source: FileSource) -> None:
    """Refuse to prune a source that has rows which its files no longer have."""
    try:
        definition = source.definition
        stamps = folder_of(unit.store.settings, definition.pattern, file_options(definition).format).stamps({})
    except SqlError:
        stamps = {}
    files = read_files(unit, source)
    gone = [path for path, old in files.items() if old.row_count and (old.error or stamps.get(path) != old.stamp)]
    if gone:
        raise SqlError(
            State.DEPENDENT_OBJECTS_STILL_EXIST,
            f"Cannot prune source '{source.name}': it has the rows of files that have gone or changed",
            detail=f'The first is "{min(gone)}".',
            hint="ALTER SOURCE changes it and keeps them. DROP SOURCE drops them.",
        )


def refresh_files(transactor: Transactor, status: FileStatus, *, is_full: bool) -> None:
    """Look now. The rejected files are read again, and with `is_full` all that are still there."""
    _report(transactor, look(transactor, status, lambda known: is_full or known.error))


def _meaning(column: DeclaredColumn) -> tuple[object, ...]:
    return fold(column.name), fold(column.type or ""), column.not_null


def _check_name(transactor: Transactor, name: Name) -> None:
    if is_temporary(name) or name.key[1] in SYSTEM_SCHEMAS or name.key[2].startswith(RESERVED_PREFIX):
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, f"permission denied: '{name}' is kept by the server")
    refuse_in_source(transactor.store.catalog.structure, name)


def _spelled(transactor: Transactor, name: Name) -> tuple[str, str, str]:
    return transactor.store.catalog.structure.database_of(name).name, name.schema, name.name


def _inferred(
    transactor: Transactor, definition: FilesDefinition, folder: Folder, stamps: list[Stamp]
) -> list[DeclaredColumn]:
    """Return the columns that most of a sample of the files have."""
    complete = [stamp for stamp in stamps if stamp[1]]
    sample = [stamp for stamp in complete[:: len(complete) // _SAMPLED_FILES + 1] if not folder.has_writer(stamp[0])]
    allowed = of_readable(sample, lambda stamp: folder.require_readable(stamp[0]))
    with reader_for(transactor, file_options(definition), folder, Outcome()) as reader:
        found = reader.columns([stamp for stamp in sample if stamp[0] in allowed], whole=False)
    if not found:
        message = f'No complete file matches "{definition.pattern}", so the columns are not known'
        hint = "Declare them: CREATE SOURCE name (column type, ...) FROM FILES ..."
        raise SqlError(State.UNDEFINED_FILE, message, hint=hint)
    return [DeclaredColumn(name, type_) for name, type_ in found.items()]


def _check_columns(transactor: Transactor, columns: Sequence[DeclaredColumn]) -> None:
    keys = Counter(heading_key(column.name) for column in columns)
    for column in columns:
        type_ = as_declared(column.type or "") or column.type
        transactor.db.query(f"SELECT CAST(NULL AS {type_})")  # only a type, and no clause of CREATE TABLE
        if column.name.lower() == FILE_COLUMN or column.name.lower().startswith(RESERVED_PREFIX):
            raise SqlError(State.DUPLICATE_COLUMN, f'column name "{column.name}" is kept by the server')
        if keys[heading_key(column.name)] > 1:
            detail = "Names that differ only in case, spaces or punctuation match the same heading."
            raise SqlError(State.DUPLICATE_COLUMN, f'column "{column.name}" is given more than once', detail=detail)


def _report(transactor: Transactor, outcome: Outcome) -> None:
    notices = [
        Notice(f'file "{path}" was rejected: {error.message}', "WARNING", State.WARNING, error.hint)
        for path, error in outcome.rejected.items()
    ]
    notices += [Notice(f'file "{path}" is still being written, and is not loaded yet') for path in outcome.unfinished]
    notices += map(Notice, outcome.remarks())
    for notice in notices[:_MOST_NOTICES]:
        transactor.notify(notice)
    if len(notices) > _MOST_NOTICES:
        message = f"{len(notices) - _MOST_NOTICES} more files were not loaded whole"
        transactor.notify(Notice(message, "WARNING", State.WARNING, "pipeline_source_files() lists the rejected ones."))
