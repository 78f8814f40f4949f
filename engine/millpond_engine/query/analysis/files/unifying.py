"""Chooses one type for each column of a set of files, which holds every file's values."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold, quote_text
from millpond_engine.duck import seam
from millpond_engine.model.cell_text import FORMATTED_NUMBER, NO_VALUE, TOTAL_LABEL
from millpond_engine.query.analysis.files.inspection import File
from millpond_engine.query.analysis.files.nesting import Path, Step, Type, container, folded, label, members
from millpond_engine.query.analysis.files.rounding import is_rounded, rounded_in_json

_FAMILIES = {
    "number": re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL\(.*\)"),
    "date": re.compile(r"DATE|TIMESTAMP[\w ]*"),
    "time": re.compile(r"TIME( WITH TIME ZONE|_NS)?"),
}
_FLOATS = frozenset({"FLOAT", "DOUBLE"})
_MOST_DIGITS = 38
_NULL = '"NULL"'
# For each kind, the pattern of its values, and that of the others which do not show that a column is meant as text.
_SPOILABLE = {
    "number": (r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", f"({NO_VALUE})|({TOTAL_LABEL})|({FORMATTED_NUMBER})"),
    "date": (r"\s*(\d{4}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d\d?:.*)?\s*", f"({NO_VALUE})|({TOTAL_LABEL})"),
}


class _FileColumn(NamedTuple):
    """A column, or something inside one, as one file has it."""

    file: File
    path: Path
    type: Type


def family(type_: str) -> str | None:
    """Return "number", "date" or "time" for a type of that kind, and None for any other."""
    return next((name for name, pattern in _FAMILIES.items() if pattern.fullmatch(type_)), None)


class Unifier:
    """Chooses the columns' types. A column that holds numbers, dates or times must go on doing so.

    What it holds is told by `known`, the `types` of an earlier run, or else by the first file with a value in it.
    `types` has the type of each scalar that has had a value, by its folded label.
    """

    def __init__(
        self,
        connection: DuckDBPyConnection,
        format_: str,
        known: Mapping[str, str],
        *,
        skips_bad_rows: bool,
        wants_text: bool,
    ) -> None:
        self._accepts_text = wants_text or skips_bad_rows or format_ == "parquet"
        self._connection, self._format, self._skips_bad_rows = connection, format_, skips_bad_rows
        self._known, self.types = known, dict(known)
        self._doubles: dict[File, list[Path]] = {}

    def columns(self, files: Sequence[File], declared: Mapping[str, str]) -> dict[str, str]:
        """Return each column's type. `declared` has the types that the query gives, by folded name."""
        named = _by_name(_FileColumn(file, (name,), type_) for file in files for name, type_ in file.columns.items())
        return {str(name): declared.get(fold(str(name))) or self._type(seen) for name, seen in named.items()}

    def without_rounding(self, files: Sequence[File], types: Mapping[str, str]) -> dict[str, str]:
        """Return the `types` from `columns`, with DECIMAL where DOUBLE would change a number in a CSV file.

        Raise if there is such a number and no DECIMAL will do.
        """
        decimals = {}
        for file in files:
            while found := self._rounded(file):
                path, value = found
                if not (decimal := self._format == "csv" and self._take_as_decimal(fold(str(path[0])))):
                    given = f"{{{quote_text(str(path[0]))}: 'DOUBLE'}}"
                    remedy = {
                        "csv": f"Give read_csv the column's type, with types = {given} to round, or 'VARCHAR'.",
                        "json": "Give read_json the types, with columns = {...}: DECIMAL to keep digits, or DOUBLE.",
                    }.get(self._format, "Give the column one type in all the files.")
                    raise _refusal(file, path, value, "which DOUBLE would round", remedy)
                decimals[fold(str(path[0]))] = decimal
        return {name: decimals.get(fold(name), type_) for name, type_ in types.items()}

    def _take_as_decimal(self, name: str) -> str | None:
        """Return the DECIMAL that holds a column in all the files, if there is one, and stop counting it as DOUBLE."""
        holders = [(file, path) for file, paths in self._doubles.items() for path in paths if folded(path[0]) == name]

        def all_match(pattern: str) -> bool:
            pattern = quote_text(rf"\s*[-+]?{pattern}\s*")
            return not any(
                file.find(self._connection, (path,), f"NOT regexp_full_match({_plain_number(file)}, {pattern})")
                for file, path in holders
            )

        scale = bisect_left(range(_MOST_DIGITS), True, key=lambda each: all_match(rf"\d*(\.\d{{0,{each}}})?"))
        if not all_match(rf"0*\d{{0,{_MOST_DIGITS - scale}}}(\.\d{{0,{scale}}})?"):
            return None
        for file, path in holders:
            self._doubles[file].remove(path)
        return f"DECIMAL({_MOST_DIGITS},{scale})"

    def _rounded(self, file: File) -> tuple[Path, str] | None:
        paths = self._doubles.get(file, [])
        if self._format == "json":
            # Fractions are read as DOUBLE on their way to any type, and whole numbers only on their way to that one.
            may_have_fractions = paths or not file.paths_of_type.keys().isdisjoint(("DOUBLE", "JSON"))
            search = partial(rounded_in_json, self._connection, file.path, file.options, file.function)
            for name, value in file.remembered("rounded", search).items() if may_have_fractions else ():
                return (name,), value
        return file.find(self._connection, tuple(paths), is_rounded(_plain_number(file)))

    def _type(self, seen: list[_FileColumn]) -> str:
        key = fold(label(seen[0].path))
        known = self._known.get(key)
        filled = self._with_values(seen)
        if not filled:
            types = [str(each.type) for each in seen if str(each.type) != _NULL]
            return known or next(iter(types), "JSON" if self._format == "json" else "VARCHAR")
        expected = known or str(filled[0].type)
        if kind := family(expected):
            self.types[key] = self._of_family(kind, expected, filled)
        elif members(filled[0].type) and len({each.type.id for each in filled}) == 1:
            inner = (
                _FileColumn(file, (*path, step), type_)
                for file, path, outer in filled
                for step, type_ in members(outer).items()
            )
            return container({step: self._type(group) for step, group in _by_name(inner).items()})
        else:
            if not (known or self._accepts_text):
                self._refuse_spoilt_column(filled)
            self.types[key] = self._of_any_kind(filled)
        return self.types[key]

    def _with_values(self, seen: list[_FileColumn]) -> list[_FileColumn]:
        """Return the columns that have a value. The type that a reader gives to an empty one must not count."""

        def has_values(each: _FileColumn) -> bool:
            text = str(each.type)
            if text in ("VARCHAR", "JSON", _NULL) or (self._format == "parquet" and is_mixed):
                return each.file.find(self._connection, (each.path,)) is not None
            return (
                text != "MAP(VARCHAR, JSON)" or each.file.find(self._connection, (each.path,), "v <> '{}'") is not None
            )

        types = {str(each.type) for each in seen}
        is_mixed = len(set(map(family, types))) > 1
        if len(types) == 1 and not members(seen[0].type):
            first = next((index for index, each in enumerate(seen) if has_values(each)), len(seen))
            return seen[first:]
        return list(filter(has_values, seen))

    def _of_family(self, kind: str, expected: str, filled: list[_FileColumn]) -> str:
        fitting = [each for each in filled if family(str(each.type)) == kind]
        if len(fitting) < len(filled) and not self._skips_bad_rows:
            raise self._misfit(next(each for each in filled if each not in fitting), kind, expected)
        types = {str(each.type) for each in fitting}
        return self._widest(fitting, types if len(fitting) == len(filled) else {expected, *types})

    def _refuse_spoilt_column(self, filled: list[_FileColumn]) -> None:
        """Refuse a column of numbers or dates that is text only because of values such as `n/a` or `1,250`."""

        def first(condition: str) -> tuple[File, tuple[Path, str]] | None:
            answers = ((each.file, each.file.find(self._connection, (each.path,), condition)) for each in filled)
            return next(((file, found) for file, found in answers if found), None)

        if not all(str(each.type) in ("VARCHAR", "JSON") or family(str(each.type)) for each in filled):
            return
        # In JSON, a column of strings alone was meant to be text.
        if self._format == "json" and all(str(each.type) == "VARCHAR" for each in filled):
            return
        for kind, (plain, spoilt) in _SPOILABLE.items():
            is_plain, is_spoilt = (f"regexp_full_match(v, {quote_text(each)})" for each in (plain, spoilt))
            is_code = r"regexp_full_match(v, '\s*0\d+\s*')"
            if (
                first(f"NOT ({is_plain} OR {is_spoilt}) OR {is_code}") is None
                and first(is_plain)
                and (found := first(f"NOT {is_plain}"))
            ):
                raise self._bad_value(found[0], *found[1], f"which holds {kind}s")

    def _of_any_kind(self, filled: list[_FileColumn]) -> str:
        types = {str(each.type) for each in filled}
        kinds = set(map(family, types))
        if len(types) == 1 or (len(kinds) == 1 and None not in kinds):
            return self._widest(filled, types)
        is_string = all(each == "VARCHAR" or each == "UUID" or family(each) in ("date", "time") for each in types)
        return "JSON" if self._format == "json" and not is_string else "VARCHAR"

    def _widest(self, seen: list[_FileColumn], types: set[str]) -> str:
        if len(types) == 1:
            [widest] = types
        elif types & _FLOATS:
            widest = "DOUBLE"
        else:
            union = " UNION ALL ".join(f"SELECT NULL::{each}" for each in sorted(types))
            widest = str(seam.bind(self._connection, union).types[0])
        for each in seen:
            own = str(each.type)
            if widest == "DOUBLE" and not (self._format == "parquet" and own in _FLOATS):
                self._doubles.setdefault(each.file, []).append(each.path)
            elif own != widest and own.startswith("DECIMAL"):
                changed = f"TRY(v::{own}::{widest}::{own}) IS DISTINCT FROM v::{own}"
                if found := each.file.find(self._connection, (each.path,), changed):
                    raise self._bad_value(
                        each.file, *found, f"which {widest}, the type of its other values, cannot hold"
                    )
        return widest

    def _misfit(self, seen: _FileColumn, kind: str, expected: str) -> SqlError:
        """Return an error that names the value most likely to have given the file's column another type."""
        suspects = [
            f"TRY_CAST(v AS {'DOUBLE' if kind == 'number' else expected}) IS NULL",
            r"regexp_matches(v, '^\s*(\+|-?0\d)')",
            "true",
        ]
        if kind == "date":
            shaped = quote_text(r"\d+[-/. ]\d+[-/. ]\d+([ T]\d.*)?")
            suspects.insert(0, f"NOT regexp_full_match(v, {shaped})")
        path, value = next(
            filter(None, (seen.file.find(self._connection, (seen.path,), each) for each in suspects)), (seen.path, "")
        )
        return self._bad_value(seen.file, path, value, f"which holds {kind}s")

    def _bad_value(self, file: File, path: Path, value: str, why: str) -> SqlError:
        name = quote_text(str(path[0]))
        remedy = {
            "csv": ", or tell read_csv how to read it: with nullstr, thousands, decimal_separator, dateformat or "
            f"types = {{{name}: 'VARCHAR'}}",
            "json": ", or give read_json the types, with columns = {...}",
        }.get(self._format, "")
        return _refusal(file, path, value, why, f"Correct the file{remedy}.")


def _plain_number(file: File) -> str:
    """Return SQL for the number `v` without the file's own separators."""
    text = "v"
    for option, replacement in (("thousands", "''"), ("decimal_separator", "'.'")):
        if option in file.options:
            text = f"replace({text}, {file.options[option]}, {replacement})"
    return text


def _refusal(file: File, path: Path, value: str, why: str, hint: str) -> SqlError:
    message = f'File "{file.path}" has "{value}" in column "{label(path)}", {why}'
    return SqlError(State.INVALID_TEXT_REPRESENTATION, message, hint=hint)


def _by_name(found: Iterable[_FileColumn]) -> dict[Step, list[_FileColumn]]:
    """Group the columns by their paths' last step, whatever its case, under its first spelling."""
    groups: dict[Step, list[_FileColumn]] = {}
    for each in found:
        groups.setdefault(folded(each.path[-1]), []).append(each)
    return {group[0].path[-1]: group for group in groups.values()}
