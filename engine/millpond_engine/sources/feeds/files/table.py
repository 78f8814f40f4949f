"""Making, writing and dropping the table of a source over files, in a unit."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

import numpy as np
from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.nodes import DeclaredColumn
from millpond_dialect.postgres.declared import as_declared, marked_default
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.capture.inserts import insert_all
from millpond_engine.codecs.copy.reading import Loaded
from millpond_engine.duck import seam
from millpond_engine.duck.db import Db
from millpond_engine.model.file_sources import FILE_COLUMN, FileSource
from millpond_engine.model.names import RESERVED_PREFIX
from millpond_engine.query.postgres.storing import converted
from millpond_engine.sources.feeds.local import altering, drop_table
from millpond_engine.store.catalog.grants import drop_grants, grant_defaults
from millpond_engine.store.catalog.source_files import forget_files, prepare_files
from millpond_engine.store.catalog.sources import add_source, remove_source, save_source
from millpond_engine.store.transactions.unit import Unit


def create(unit: Unit, source: FileSource, columns: Sequence[DeclaredColumn]) -> None:
    unit.is_own_work = True
    unit.write_in(source.database)
    unit.redefine([source.name])
    unit.touch([source.table])
    unit.write(f"CREATE TABLE {source.table.sql} ({', '.join(map(_definition, columns))}, {FILE_COLUMN} VARCHAR)")
    grant_defaults(unit, source.table)
    add_source(unit, source)
    prepare_files(unit, source)


def _definition(column: DeclaredColumn) -> str:
    declared = as_declared(column.type or "")
    typed = f"{declared} DEFAULT {marked_default(None, declared)}" if declared else column.type
    return f"{quote_name(column.name)} {typed}{' NOT NULL' * column.not_null}"


def discard(unit: Unit, source: FileSource) -> None:
    unit.write_in(source.database)
    drop_table(unit, source.table)
    drop_grants(unit, source.table)
    forget_files(unit, source)
    remove_source(unit, source)


def column_types(db: Db, source: FileSource) -> dict[str, DuckDBPyType]:
    signature = seam.bind(db.connection, f"SELECT * EXCLUDE ({FILE_COLUMN}) FROM {source.table.sql}")
    return dict(zip(signature.names, signature.types, strict=True))


def delete_rows(unit: Unit, source: FileSource, paths: Collection[str]) -> None:
    unit.touch([source.table])
    if paths:
        unit.write(f"DELETE FROM {source.table.sql} WHERE {FILE_COLUMN} IN ({', '.join(map(quote_text, paths))})")


def insert_rows(
    unit: Unit, source: FileSource, columns: Iterable[str], files: Mapping[str, Iterable[Loaded]]
) -> Counter[str]:
    """Insert each file's rows, those of small files together, and return how many each had."""
    counts: Counter[str] = Counter()
    paths = f"[{', '.join(map(quote_text, files))}]"
    target = f"{source.table.sql} ({', '.join(map(quote_name, columns))}, {FILE_COLUMN})"
    declared = [as_declared(column.type or "") for column in source.definition.columns]

    def numbered() -> Iterator[Loaded]:
        for number, (path, parts) in enumerate(files.items(), 1):
            for part in parts:
                unit.db.require_not_cancelled()
                counts[path] += len(part)
                yield Loaded(part.table.append_column("file", [np.full(len(part), number, np.int16)]), part.lines)

    def insert(loaded: Loaded) -> int:
        rows = seam.register_source(unit.connection, loaded.table, f"{RESERVED_PREFIX}_file_rows")
        path = f"{paths}[{'file' if len(files) > 1 else 1}]"
        names = map(quote_name, loaded.table.column_names[:-1])
        values = (converted(name, type_) if type_ else name for name, type_ in zip_longest(names, declared))
        unit.write(f"INSERT INTO {target} SELECT {', '.join(values)}, {path} FROM {quote_name(rows.name)}")
        return len(loaded)

    insert_all(numbered(), insert, unit.begin)
    return counts


def copy_rows(unit: Unit, source: FileSource, path: str, label: str) -> None:
    """Insert a file's rows once more, with `label` as their file."""
    unit.touch([source.table])
    rows = f"SELECT * REPLACE ({quote_text(label)} AS {FILE_COLUMN}) FROM {source.table.sql}"
    unit.write(f"INSERT INTO {source.table.sql} {rows} WHERE {FILE_COLUMN} = {quote_text(path)}")


def count_unmatched(unit: Unit, source: FileSource, path: str, other: str) -> int:
    """Return how many rows of the file at `path` the `other` lacks."""
    rows = f"SELECT * EXCLUDE ({FILE_COLUMN}) FROM {source.table.sql} WHERE {FILE_COLUMN} = "
    return int(unit.query(f"SELECT count(*) FROM ({rows} $1 EXCEPT ALL {rows} $2)", path, other)[0][0])


def redefine(unit: Unit, source: FileSource, added: Sequence[DeclaredColumn]) -> None:
    """Store the source's new definition, and give its table the columns that it gains."""
    if added:
        unit.touch([source.table])
        with altering(unit, source.table, ()):
            for column in added:
                unit.write(f"ALTER TABLE {source.table.sql} ADD COLUMN {_definition(column)}")
    save_source(unit, source)


def widen(unit: Unit, source: FileSource, types: Mapping[str, str]) -> None:
    """Change the types of these columns, unless that would change a value."""
    own = column_types(unit.db, source)
    for name, wider in types.items():
        column = quote_name(name)
        changed = f"TRY({column}::{wider}::{own[name]}) IS DISTINCT FROM {column}"
        for (value,) in unit.query(f"SELECT {column}::VARCHAR FROM {source.table.sql} WHERE {changed} LIMIT 1"):
            message = f'the file needs type {wider} in column "{name}", which would round the loaded value {value}'
            raise SqlError(State.NUMERIC_VALUE_OUT_OF_RANGE, message, hint="Declare the source's columns.")
    unit.touch([source.table])
    with altering(unit, source.table, set(map(fold, types))):
        for name, wider in types.items():
            unit.write(f"ALTER TABLE {source.table.sql} ALTER COLUMN {quote_name(name)} TYPE {wider}")
