"""Finds the columns and dialect of a CSV, JSON or Parquet file from all its rows, and caches them until it changes."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, TypeVar, cast

from duckdb import DuckDBPyConnection, InvalidInputException

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.duck import seam
from millpond_engine.query.analysis.files.listing import Stamp, as_patterns, call_sql
from millpond_engine.query.analysis.files.nesting import Path, Type, all_text, leaves, values_sql
from millpond_engine.query.analysis.files.untidy_lines import (
    ANY_ENDING,
    LENIENT,
    check_lines,
    has_doubtful_quotes,
    has_line_of_spaces,
    usual_separators,
)
from millpond_engine.query.analysis.model import FileScan

T = TypeVar("T")

Options = dict[str, str]
"""The SQL of a reader's named arguments."""

PATH_OPTIONS = ("filename", "file_row_number", "hive_partitioning", "hive_types", "hive_types_autocast")

_REMEMBERED_FILES = 100_000
_UNNAMED = r"column\d+"
_TITLE_LINES = 5
_NO_HIVE = {"hive_partitioning": "false"}
_FOLDER_OPTIONS = (*PATH_OPTIONS, "union_by_name", "allow_empty", "files_to_sniff")
_SNIFFED = {
    "delim": "Delimiter",
    "quote": "Quote",
    "escape": "Escape",
    "new_line": "NewLineDelimiter",
    "comment": "Comment",
    "skip": "SkipRows",
    "header": "HasHeader",
    "dateformat": "DateFormat",
    "timestampformat": "TimestampFormat",
}
_DETECTION_OPTIONS = (
    *("auto_detect", "sample_size", "all_varchar", "auto_type_candidates", "normalize_names", "names", "types"),
    *("maximum_sample_files", "maximum_depth", "field_appearance_threshold", "map_inference_threshold"),
)


@dataclass(frozen=True, eq=False)
class File:
    """An inspected file. `options` read it with no further detection, given its column types.

    Unless it `takes_types`, the reader finds the types itself, and they are cast afterwards.
    If it `is_spaced`, they leave the space that follows a separator at the start of a text.
    If they skip lines of spaces as errors, `records` is the number of the other records, with the header.
    """

    path: str
    function: str
    columns: dict[str, Type]
    options: Options
    takes_types: bool
    is_spaced: bool = False
    records: int | None = None
    _answers: dict[object, Any] = field(default_factory=dict, init=False)

    @cached_property
    def paths_of_type(self) -> dict[str, tuple[Path, ...]]:
        found = [leaf for name, type_ in self.columns.items() for leaf in leaves((name,), type_)]
        return {wanted: tuple(path for path, type_ in found if type_ == wanted) for _, wanted in found}

    def reader_options(self, types: dict[str, str]) -> Options:
        return self.options | {"columns": struct_sql(types)} if self.takes_types else self.options

    @property
    def rows_sql(self) -> str:
        """The reader's call for this file alone, with its own types."""
        options = self.reader_options({name: str(type_) for name, type_ in self.columns.items()})
        return call_sql(self.function, as_patterns([self.path]), (options | _NO_HIVE).items())

    def remembered(self, question: str, answer: Callable[[], T]) -> T:
        if question not in self._answers:
            self._answers[question] = answer()
        return cast(T, self._answers[question])

    def has_blank_rows(self, connection: DuckDBPyConnection) -> bool:
        """Return whether a CSV file has a row of bare separators, as a spreadsheet writes for an empty one."""

        def search() -> bool:
            options = self.reader_options(dict.fromkeys(self.columns, "VARCHAR")) | _NO_HIVE
            reader = call_sql(self.function, as_patterns([self.path]), options.items())
            return bool(connection.execute(f"SELECT 1 FROM {reader} WHERE COLUMNS(*) IS NULL LIMIT 1").fetchall())

        return len(self.columns) > 1 and "nullstr" not in self.options and self.remembered("blank rows", search)

    def spare_column(self, connection: DuckDBPyConnection) -> str | None:
        """Return the column that DuckDB makes of a separator at the end of each line of a CSV file, if there is one."""
        unnamed = [name for name in self.columns if re.fullmatch(_UNNAMED, name)]
        is_last = len(self.columns) > 1 and unnamed == list(self.columns)[-1:]
        return unnamed[0] if is_last and not self.find(connection, ((unnamed[0],),)) else None

    def require_every_row(self, connection: DuckDBPyConnection, options: Options) -> None:
        """Raise 22P02 if these options skip a row, along with the lines of spaces, because a value does not convert."""
        if self.records is None:
            return
        reader = call_sql(self.function, as_patterns([self.path]), options.items())
        query = f"SELECT count(*), max(hash(COLUMNS(*))) FROM {reader}"
        count = self.remembered(query, lambda: connection.execute(query).fetchall()[0][0])
        if count != self.records - (options["header"] != "false"):
            raise SqlError(
                State.INVALID_TEXT_REPRESENTATION,
                f'File "{self.path}" has a value that does not fit the type of its column',
                hint="Remove the file's lines of only spaces to have the value named.",
            )

    def find(
        self, connection: DuckDBPyConnection, paths: tuple[Path, ...], condition: str = "true"
    ) -> tuple[Path, str] | None:
        """Return a value at one of the paths whose text, `v`, meets the condition, or None if there is none."""
        if not paths:
            return None
        if (paths, condition) not in self._answers:
            options = self.reader_options({name: all_text(type_) for name, type_ in self.columns.items()})
            source = call_sql(self.function, as_patterns([self.path]), (options | _NO_HIVE).items())
            if len(paths) > 1 and all(len(path) == 1 for path in paths):
                # Plain columns are searched in one pass over the file.
                texts = ", ".join(f"{quote_name(str(name))}::VARCHAR" for (name,) in paths)
                values = f"SELECT unnest(range({len(paths)})) AS place, unnest([{texts}]) AS v FROM {source}"
            else:
                values = " UNION ALL ".join(
                    f"SELECT {place} AS place, v FROM ({values_sql(source, path)})" for place, path in enumerate(paths)
                )
            rows = connection.execute(f"FROM ({values}) WHERE v IS NOT NULL AND ({condition}) LIMIT 1").fetchall()
            self._answers[paths, condition] = next(((paths[place], value) for place, value in rows), None)
        found: tuple[Path, str] | None = self._answers[paths, condition]
        return found


def inspect(connection: DuckDBPyConnection, scan: FileScan, stamp: Stamp, options: Options) -> File:
    """Inspect a file, or return the cached result. An empty file has no columns."""
    own = {name: value for name, value in options.items() if name not in _FOLDER_OPTIONS}
    slot = _slot(tuple(stamp), scan.function, tuple(own.items()))
    if not slot:
        path, size, *_ = stamp
        file = File(path, scan.function, {}, own, takes_types=False)
        if size or scan.format != "csv":
            file = _INSPECTORS[scan.format](connection, file)
        slot.append(replace(file, columns={}) if _is_empty(connection, file) else file)
    return slot[0]


def if_inspected(scan: FileScan, stamp: Stamp) -> File | None:
    """Return what `inspect` has already found for this version of a file, when it was given no options."""
    return next(iter(_slot(tuple(stamp), scan.function, ())), None)


def struct_sql(texts: dict[str, str]) -> str:
    return "{" + ", ".join(f"{quote_text(name)}: {quote_text(text)}" for name, text in texts.items()) + "}"


@lru_cache(maxsize=_REMEMBERED_FILES)
def _slot(*key: object) -> list[File]:
    return []


def _is_empty(connection: DuckDBPyConnection, file: File) -> bool:
    """Return whether the file has neither header nor rows, in which case DuckDB makes up one column."""
    names = list(file.columns)
    return names in (["column0"], ["json"]) and not file.find(connection, ((names[0],),))


def _described(connection: DuckDBPyConnection, file: File) -> File:
    reader = call_sql(file.function, as_patterns([file.path]), (file.options | _NO_HIVE).items())
    signature = seam.bind(connection, f"FROM {reader}")
    return replace(file, columns=dict(zip(signature.names, signature.types, strict=True)))


def _json(connection: DuckDBPyConnection, file: File) -> File:
    file = _described(connection, replace(file, options={"sample_size": "-1"} | file.options))
    names = {fold(name) for name in file.columns}
    # DuckDB names a column itself for a bare value, or a key that differs from another only in case.
    if names == {"json"} or any(re.sub(r"_\d+$", "", name) in names - {name} for name in names):
        return file
    return replace(file, options={"case_insensitive_keys": "true"} | _without_detection(file.options), takes_types=True)


def _csv(connection: DuckDBPyConnection, file: File) -> File:
    has_delimiter = "delim" in file.options
    file, sniffed = _past_untidy_lines(connection, file)
    given = file.options
    if _is_ragged(sniffed) and given.keys().isdisjoint(("delim", "skip", "names")):
        # This finds the layout of the other lines, so that reading fails at the bad one.
        sniffed = _sniff(connection, file, {"ignore_errors": "true"})
    if not has_delimiter and _is_spaced(connection, file, sniffed):
        file, sniffed = _without_spaces(connection, file, sniffed)
        given = file.options
    if "all_varchar" in given and not sniffed["header"]:
        # The header is told from the types that the columns would otherwise have.
        typed = _sniff(connection, replace(file, options=given | {"all_varchar": "false"}), {})
    else:
        typed = sniffed
    if _is_text(typed) and _blank_headings(sniffed) and "names" not in given:
        if not sniffed["header"] and "header" not in given and len(sniffed["columns"]) > 1:
            # DuckDB takes the first line of an all-text file for a header, except when a column is wholly blank.
            sniffed = _sniff(connection, file, {"header": "true"})
        if sniffed["header"] and given.keys().isdisjoint(("skip", "all_varchar")):
            sniffed = _below_title(connection, file, sniffed)
    if not sniffed["header"] and given.keys().isdisjoint(("header", "names")):
        _refuse_years(connection, file, sniffed)
    return _as_sniffed(connection, file, sniffed)


def _past_untidy_lines(connection: DuckDBPyConnection, file: File) -> tuple[File, dict[str, Any]]:
    """Sniff the file, with options for mixed line endings and lines of only spaces if it has either."""
    given, sniffed = file.options, None
    if not given.keys().isdisjoint(("strict_mode", "null_padding", "ignore_errors", "new_line")):
        return file, _sniff(connection, file, {})
    with connection.cursor() as spare:  # a failure would abort the transaction
        with suppress(InvalidInputException):
            sniffed = _sniff(spare, file, {})
        with suppress(InvalidInputException):
            is_doubtful = not sniffed or sniffed["skip"] or len(sniffed["columns"]) == 1
            if is_doubtful and (not sniffed or has_line_of_spaces(spare, file.path, given)):
                file = _leniently(spare, file) or file
    return file, sniffed if sniffed and file.options is given else _sniff(connection, file, {})


def _leniently(connection: DuckDBPyConnection, file: File) -> File | None:
    """Return the file with options that read its untidy lines, or None if they could misread it."""
    if _sniff(connection, file, {"strict_mode": "false", "sample_size": "100"})["new_line"] == r"\r":
        return None  # DuckDB would lose the character after the header.
    separators = [] if "delim" in file.options else usual_separators(connection, file.path, file.options)
    if separators is None:
        return None
    sniffed = _sniff(connection, file, LENIENT)
    if separators and sniffed["delim"] not in separators:
        sniffed = _sniff(connection, file, LENIENT | {"delim": quote_text(separators[0])})
    if "escape" not in file.options:  # It is not detected in this mode.
        sniffed["escape"] = sniffed["quote"]
    dialect = _dialect({name: sniffed[name] for name in ("delim", "quote", "escape", "comment")})
    dialect |= {name: value for name, value in file.options.items() if name in ("encoding", "compression", "skip")}
    if has_doubtful_quotes(connection, file.path, dialect):
        return None
    lines = check_lines(connection, file.path, dialect, len(sniffed["columns"]))
    options = file.options | {name: dialect[name] for name in ("delim", "quote", "escape")} | ANY_ENDING
    options |= {"skip": str(lines.skip)} if lines.skip else {}
    if not lines.has_spaces:
        return replace(file, options=options)
    return replace(file, options=options | {"ignore_errors": "true"}, records=lines.records)


def _as_sniffed(connection: DuckDBPyConnection, file: File, sniffed: dict[str, Any]) -> File:
    columns = {column["name"]: connection.sqltype(column["type"]) for column in sniffed["columns"]}
    options = _dialect(sniffed) | _without_detection(file.options) | {"auto_detect": "false"}
    return replace(file, columns=columns, options=options, takes_types=True)


def _dialect(sniffed: dict[str, Any]) -> Options:
    return {
        name: quote_text(value.replace("(empty)", "")) if isinstance(value, str) else str(value).lower()
        for name, value in sniffed.items()
        if value is not None and name != "columns"
    }


def _sniff(connection: DuckDBPyConnection, file: File, defaults: Options) -> dict[str, Any]:
    options = {"sample_size": "-1"} | defaults | file.options
    named = "".join(f", {quote_name(name)} := {value}" for name, value in options.items())
    [pattern] = as_patterns([file.path])
    query = f"SELECT {', '.join(_SNIFFED.values())}, Columns FROM system.main.sniff_csv({quote_text(pattern)}{named})"
    [row] = connection.execute(query).fetchall()
    return dict(zip([*_SNIFFED, "columns"], row, strict=True))


def _is_spaced(connection: DuckDBPyConnection, file: File, sniffed: dict[str, Any]) -> bool:
    """Return whether the file's first line has a space after each of its separators."""
    if len(sniffed["columns"]) < 2:
        return False
    others = _first_line(connection, file, sniffed)[1:]
    return bool(others) and all(cell.startswith(" ") for cell in others)


def _refuse_years(connection: DuckDBPyConnection, file: File, sniffed: dict[str, Any]) -> None:
    """Refuse a first line such as `shop,2023,2024`, which DuckDB takes for a row."""
    years = [int(cell) for cell in _first_line(connection, file, sniffed) if re.fullmatch(r" ?(19|20)\d\d", cell)]
    if len(years) > 1 and {later - year for year, later in pairwise(years)} in ({1}, {-1}):
        message = f'The first line of file "{file.path}" has consecutive years, so it could be a header or a row'
        raise SqlError(State.BAD_COPY_FILE_FORMAT, message, hint="Give read_csv header = true or header = false.")


def _first_line(connection: DuckDBPyConnection, file: File, sniffed: dict[str, Any]) -> list[str]:
    names = [f"c{index}" for index in range(len(sniffed["columns"]))]
    options = _dialect({name: sniffed[name] for name in ("delim", "quote", "escape", "new_line", "comment", "skip")})
    options |= {
        name: value for name, value in file.options.items() if name in ("encoding", "compression", "strict_mode")
    }
    options |= {"columns": struct_sql(dict.fromkeys(names, "VARCHAR")), "header": "false", "auto_detect": "false"}
    reader = call_sql("read_csv", as_patterns([file.path]), (options | _NO_HIVE | {"ignore_errors": "true"}).items())
    return [cell or "" for row in connection.execute(f"FROM {reader} LIMIT 1").fetchall() for cell in row]


def _without_spaces(connection: DuckDBPyConnection, file: File, sniffed: dict[str, Any]) -> tuple[File, dict[str, Any]]:
    """Sniff again with the space as a part of the separator, or if some lack it, as something to trim from text."""
    whole = replace(file, options=file.options | {"delim": quote_text(sniffed["delim"] + " ")})
    before_quote = quote_text(sniffed["delim"] + '"')
    with suppress(InvalidInputException), connection.cursor() as spare:  # a failure would abort the transaction
        again = _sniff(spare, whole, {})
        read = _as_sniffed(spare, whole, again)
        is_alike = (len(again["columns"]), again["skip"]) == (len(sniffed["columns"]), sniffed["skip"])
        if is_alike and not read.find(spare, read.paths_of_type.get("VARCHAR", ()), f"contains(v, {before_quote})"):
            return whole, again
    trimmed = replace(file, options={"nullstr": "['', ' ']"} | file.options, is_spaced=True)
    return trimmed, _sniff(connection, trimmed, {})


def _below_title(connection: DuckDBPyConnection, file: File, sniffed: dict[str, Any]) -> dict[str, Any]:
    """Sniff again below a title line. A spreadsheet pads one with separators, so DuckDB takes it for the header."""
    blank, width = _blank_headings(sniffed), len(sniffed["columns"])
    guessing = replace(file, options={name: value for name, value in file.options.items() if name != "header"})
    as_text = file.options | _NO_HIVE | {"header": "true", "all_varchar": "true"}
    reader = call_sql(file.function, as_patterns([file.path]), as_text.items())
    # DuckDB fails if it is told to skip to the end of a file.
    [(rows,)] = connection.execute(f"SELECT count(*) FROM (FROM {reader} LIMIT {_TITLE_LINES + 1})").fetchall()
    for skip in range(sniffed["skip"] + 1, sniffed["skip"] + rows) if blank else ():
        below = _sniff(connection, guessing, {"skip": str(skip), "sample_size": "100"})
        if below["header"] and not (_is_text(below) or _blank_headings(below)):
            if blank >= max(2, width - 1):
                return _sniff(connection, file, {"skip": str(skip)})
            raise SqlError(
                State.BAD_COPY_FILE_FORMAT,
                f'File "{file.path}" has blank headings, and line {skip + 1} looks like its real header',
                hint=f"Give read_csv skip = {skip} if it is, or skip = {sniffed['skip']} if it is a row.",
            )
    return sniffed


def _is_text(sniffed: dict[str, Any]) -> bool:
    return all(column["type"] == "VARCHAR" for column in sniffed["columns"])


def _blank_headings(sniffed: dict[str, Any]) -> int:
    """Return how many columns DuckDB had to name itself."""
    return sum(bool(re.fullmatch(_UNNAMED, column["name"])) for column in sniffed["columns"])


def _is_ragged(sniffed: dict[str, Any]) -> bool:
    """Return whether lines seem to differ in width. DuckDB then reads each as one value, or skips to the widest."""
    first, *others = sniffed["columns"]
    return bool((not others and re.search(r"[,;|\t]", first["name"])) or (sniffed["skip"] and not sniffed["header"]))


def _without_detection(options: Options) -> Options:
    return {name: value for name, value in options.items() if name not in _DETECTION_OPTIONS}


_INSPECTORS = {"csv": _csv, "json": _json, "parquet": _described}
