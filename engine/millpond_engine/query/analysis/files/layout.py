"""Decides how a view reads a set of files: matched by column name, with types that hold every value.

DuckDB's readers take names and types from a sample, and make the other values fit. So each file is inspected whole,
once, and is then read with its dialect and types spelled out. Any subset of the files gives the same rows as it does
within the whole set, which is what makes incremental and full runs agree.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.duck.resolution import describe
from millpond_engine.model.names import RESERVED_PREFIX, Column
from millpond_engine.query.analysis.files.date_formats import date_formats
from millpond_engine.query.analysis.files.headers import with_common_headings
from millpond_engine.query.analysis.files.inspection import PATH_OPTIONS, File, Options, inspect, struct_sql
from millpond_engine.query.analysis.files.listing import Stamp, as_patterns, call_sql, outwait_clock_tick
from millpond_engine.query.analysis.files.totals import total_label
from millpond_engine.query.analysis.files.unifying import Unifier, family
from millpond_engine.query.analysis.model import FileScan
from millpond_engine.query.syntax import parser

_SYNONYMS = {
    **dict.fromkeys(("sep", "separator", "delimiter"), "delim"),
    **dict.fromkeys(("dtypes", "column_types"), "types"),
    "column_names": "names",
    "date_format": "dateformat",
    "timestamp_format": "timestampformat",
}
_OWN_SCHEMA_OPTIONS = ("columns", "schema", "store_rejects", "rejects_table", "rejects_scan")
_STAND_IN = f"{RESERVED_PREFIX}_line"


@dataclass(frozen=True)
class _Reading:
    """The options with which a file is read, and the type that each column then has, by folded name.

    `total` is the column and the text that mark a row of totals, which is left out. So are the rows in which all of
    the columns `blank` are NULL. A text in the columns `spaced` loses a leading space.
    """

    options: tuple[tuple[str, str], ...]
    types: tuple[tuple[str, str], ...]
    total: tuple[str, str] | None = field(default=None, repr=False)
    blank: tuple[str, ...] = field(default=(), repr=False)
    spaced: tuple[str, ...] = field(default=(), repr=False)

    @property
    def conditions(self) -> list[str]:
        conditions = [f"{quote_name(self.total[0])} IS DISTINCT FROM {quote_text(self.total[1])}"] if self.total else []
        filled = " OR ".join(f"{quote_name(name)} IS NOT NULL" for name in self.blank)
        return [*conditions, f"({filled})"] if filled else conditions


@dataclass(frozen=True)
class Layout:
    """Says how to read some files. `readings` has an entry for each of `paths`, None if empty. `types` is
    `Unifier.types`.
    """

    function: str
    paths: Sequence[str]
    readings: Sequence[_Reading | None]
    columns: tuple[Column, ...]
    types: dict[str, str]

    def rows_sql(self, columns: Sequence[Column], positions: Iterable[int]) -> str:
        """Return a query for the rows of the files at those positions, in order. `columns` may include hidden ones."""
        filled = [position for position in positions if self.readings[position]]
        selects = [
            self._select(columns, reading, list(run))
            for reading, run in groupby(filled, self.readings.__getitem__)
            if reading
        ]
        nothing = ", ".join(f"NULL::{column.type} AS {quote_name(column.name)}" for column in columns)
        return " UNION ALL ".join(selects) or f"SELECT {nothing} LIMIT 0"

    def digest(self, positions: Iterable[int]) -> str:
        """Return a hash that changes if the files at those positions come to be read in another way."""
        readings = [self.readings[position] for position in positions]
        conditions = "".join(condition for each in readings if each for condition in each.conditions)
        return hashlib.sha256(f"{readings!r}{conditions}".encode()).hexdigest()[:16]

    def _select(self, columns: Sequence[Column], reading: _Reading, positions: list[int]) -> str:
        own, visible = dict(reading.types), {fold(column.name): column.type for column in self.columns}

        def value(name: str) -> str:
            if name not in visible:
                return f"{positions}[file_index::BIGINT + 1]::UBIGINT" if name == "file_index" else quote_name(name)
            column, wanted = quote_name(name), visible[name]
            if name not in own:
                return f"NULL::{wanted}"
            if name in reading.spaced:
                return f"regexp_replace({column}, '^ ', '')::{wanted}"
            # DuckDB would move the cast of a bare column into its CSV reader, which would parse the text anew.
            return column if own[name] == wanted else f"(CASE WHEN {column} IS NOT NULL THEN {column} END)::{wanted}"

        selected = ", ".join(f"{value(fold(column.name))} AS {quote_name(column.name)}" for column in columns)
        if reading.types == tuple((fold(column.name), column.type) for column in columns) and not reading.spaced:
            selected = "*"
        patterns = as_patterns(self.paths[position] for position in positions)
        rows = f"SELECT {selected} FROM {call_sql(self.function, patterns, reading.options)}"
        return f"FROM ({rows} WHERE {' AND '.join(reading.conditions)})" if reading.conditions else rows


def lay_out(
    connection: DuckDBPyConnection,
    scan: FileScan,
    stamps: list[Stamp],
    known: Mapping[str, str],
    *,
    refuses_rounding: bool = True,
) -> Layout | None:
    """Return the files' layout, or None if there are no columns to detect and the reader is to be called as written."""
    given = {_SYNONYMS.get(name, name): value for name, value in scan.options}
    has_own_schema = any(name in given for name in _OWN_SCHEMA_OPTIONS) or not _is_on(
        connection, given, "auto_detect", default=True
    )
    if not scan.format or "objects" in scan.function or has_own_schema:
        return None
    declared = _declared_types(connection, given)
    own_options = {name: value for name, value in given.items() if not (declared and name == "types")}
    outwait_clock_tick(stamps)
    inspected = [inspect(connection, scan, stamp, own_options) for stamp in stamps]
    if not any(file.columns for file in inspected):
        return None
    if scan.format == "csv":
        by_path = {stamp[0]: stamp for stamp in stamps}

        def skipping(file: File, lines: int) -> File:
            with connection.cursor() as spare:  # a failure would abort the transaction
                return inspect(spare, scan, by_path[file.path], own_options | {"skip": str(lines), "header": "true"})

        is_told = "skip" in given or "names" in given or not _is_on(connection, given, "header", default=True)
        inspected = with_common_headings(inspected, known, None if is_told else skipping)
    files = [file for file in inspected if file.columns]
    paths = [stamp[0] for stamp in stamps]
    path_options, path_columns = _from_paths(connection, paths, given)
    skips_bad_rows = scan.format == "csv" and _is_on(connection, given, "ignore_errors", default=False)
    wants_text = not own_options.keys().isdisjoint(("all_varchar", "types", "auto_type_candidates"))
    unifier = Unifier(connection, scan.format, known, skips_bad_rows=skips_bad_rows, wants_text=wants_text)
    types = unifier.columns(files, declared | {fold(name): type_ for name, type_ in path_columns.items()})
    if refuses_rounding:
        types = unifier.without_rounding(files, types)
    by_folded_name = {fold(name): type_ for name, type_ in types.items()}
    if missing := declared.keys() - by_folded_name.keys():
        raise SqlError(State.UNDEFINED_COLUMN, f'No file has the column "{min(missing)}", for which a type is given')
    if not _is_on(connection, given, "union_by_name", default=True):
        types = {name: types[name] for name in files[0].columns}
    if scan.format == "csv":
        real = {fold(name) for file in files for name in file.columns.keys() - {file.spare_column(connection)}}
        types = {name: type_ for name, type_ in types.items() if fold(name) in real}
    types |= {name: type_ for name, type_ in path_columns.items() if fold(name) not in by_folded_name}
    formats = date_formats(connection, scan.format, files, given)
    readings = [
        _reading(scan, file, by_folded_name, formats.get(file, {}) | path_options, path_columns)
        if file.columns
        else None
        for file in inspected
    ]
    if scan.format == "csv":
        pairs = zip(inspected, readings, strict=True)
        readings = [reading and _cleaned(connection, file, reading) for file, reading in pairs]
    columns = tuple(Column(name, str(connection.sqltype(type_))) for name, type_ in types.items())
    return Layout(scan.function, paths, readings, columns, unifier.types)


def _reading(
    scan: FileScan, file: File, types: dict[str, str], options: Options, path_columns: dict[str, str]
) -> _Reading:
    own = {name: str(type_) for name, type_ in file.columns.items()}
    if file.takes_types:
        # A CSV file's date format is for its dates alone, so they are cast to timestamps afterwards.
        keeps = {
            name for name in own if scan.format == "csv" and family(own[name]) == family(types[fold(name)]) == "date"
        }
        own = {name: type_ if name in keeps else types[fold(name)] for name, type_ in own.items()}
    given = tuple((fold(name), type_) for name, type_ in (own | path_columns).items())
    return _Reading(tuple((file.reader_options(own) | options).items()), given)


def _cleaned(connection: DuckDBPyConnection, file: File, reading: _Reading) -> _Reading:
    file.require_every_row(connection, dict(reading.options))
    blank = tuple(file.columns) if file.has_blank_rows(connection) else ()
    spaced = tuple(
        name for name, type_ in reading.types[1 : len(file.columns)] if file.is_spaced and type_ == "VARCHAR"
    )
    return replace(reading, total=total_label(connection, file), blank=blank, spaced=spaced)


def _is_on(connection: DuckDBPyConnection, given: Options, name: str, *, default: bool) -> bool:
    return bool(parser.scalar(connection, f"({given[name]})::BOOLEAN")) if name in given else default


def _declared_types(connection: DuckDBPyConnection, given: Options) -> dict[str, str]:
    """Return the types that the query gives by name. A list of types goes by position, and is left to the reader."""
    types = parser.scalar(connection, given["types"]) if "types" in given else None
    return (
        {fold(name): str(connection.sqltype(type_)) for name, type_ in types.items()} if isinstance(types, dict) else {}
    )


def _from_paths(connection: DuckDBPyConnection, paths: list[str], given: Options) -> tuple[Options, dict[str, str]]:
    """Return the columns that come from the files' paths, and options that give any subset of the files the
    same ones.
    """
    options = {name: value for name, value in given.items() if name in PATH_OPTIONS}

    def added(options: Options) -> dict[str, str]:
        unread = options | {"columns": struct_sql({_STAND_IN: "VARCHAR"}), "auto_detect": "false"}
        columns = describe(connection, f"FROM {call_sql('read_csv', as_patterns(paths), unread.items())}")
        return {column.name: column.type for column in columns[1:]}

    hive = added({name: value for name, value in options.items() if name.startswith("hive")})
    others = {name: value for name, value in options.items() if not name.startswith("hive")}
    fixed = {"hive_partitioning": "true", "hive_types": struct_sql(hive)} if hive else {"hive_partitioning": "false"}
    return others | fixed, added(options) if others else hive
