"""Reading a source's JSON and Parquet files, and finding their columns.

DuckDB reads them, but its casts round. So a value that lacks its column's type is passed on as text, and parsed as a
CSV file's would be.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set

import duckdb
import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.codecs.base import Codec, shown
from millpond_engine.codecs.copy.reading import Loaded
from millpond_engine.duck import seam
from millpond_engine.model.cell_text import heading_key
from millpond_engine.query.analysis.files.faults import value_out_of_range
from millpond_engine.query.analysis.files.inspection import if_inspected, inspect, struct_sql
from millpond_engine.query.analysis.files.layout import lay_out
from millpond_engine.query.analysis.files.listing import Stamp, as_patterns, call_sql
from millpond_engine.query.analysis.files.nesting import Path, Type, container, label, leaves, members, values_sql
from millpond_engine.query.analysis.files.rounding import rounded_in_json
from millpond_engine.query.analysis.files.unifying import family
from millpond_engine.query.analysis.model import FileScan
from millpond_engine.sources.feeds.files.inference import is_lost, not_kept
from millpond_engine.sources.feeds.files.json_keys import JsonKeys
from millpond_engine.sources.feeds.files.options import FileOptions
from millpond_engine.sources.feeds.files.reader import as_failure, column_mismatch, of_readable

_WHOLE = r"(^\s*-?\d+)\.0*\s*$"


class TypedFiles:
    """The `connection` is not the loading one, since a failure aborts its transaction and a stream occupies it."""

    def __init__(self, connection: DuckDBPyConnection, options: FileOptions) -> None:
        self._connection, self._format, self._options = connection, options.format, options
        self._scan = FileScan(f"read_{options.format}", (), ())

    def rows(self, stamp: Stamp, codecs: Mapping[str, Codec]) -> Iterator[Loaded]:
        try:
            yield from self._rows(stamp, codecs)
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            if self._format == "parquet" and as_failure(error).state.startswith("22"):
                reader = call_sql("read_parquet", as_patterns([stamp[0]]), ())
                raise value_out_of_range(self._connection, reader, "the file") or error from None
            raise

    def columns(self, stamps: Sequence[Stamp], *, whole: bool) -> dict[str, str]:
        stamps = [stamp for stamp in stamps if stamp[1]]
        files = of_readable(stamps, lambda stamp: inspect(self._connection, self._scan, stamp, {}))
        keys = {path: frozenset(map(fold, file.columns)) for path, file in files.items() if file.columns}
        if not keys:
            return {}
        [(commonest, _)] = Counter(keys.values()).most_common(1)
        # A JSON file may leave keys out, but a Parquet file with other columns will be rejected.
        alike = [each for each in stamps if each[0] in keys and (self._format == "json" or keys[each[0]] == commonest)]
        agreeing: list[Stamp] = []
        columns: dict[str, str] = {}

        def add(stamp: Stamp) -> None:
            # Loading a file checks its numbers.
            if layout := lay_out(self._connection, self._scan, [*agreeing, stamp], {}, refuses_rounding=False):
                columns.update({column.name: column.type for column in layout.columns})
                agreeing.append(stamp)

        of_readable(alike, add)
        return columns

    def _rows(self, stamp: Stamp, codecs: Mapping[str, Codec]) -> Iterator[Loaded]:
        if stamp[1] and self._format == "json":
            yield from self._json_rows(stamp, codecs)
        elif stamp[1]:
            source = call_sql("read_parquet", as_patterns([stamp[0]]), ())
            signature = seam.bind(self._connection, f"FROM {source}")
            found = dict(zip(signature.names, map(str, signature.types), strict=True))
            own = self._matched(list(found), list(codecs))
            yield from self._read(
                source, codecs, own, {name for name in own if found[own[name]] == str(codecs[name].type)}
            )

    def _json_rows(self, stamp: Stamp, codecs: Mapping[str, Codec]) -> Iterator[Loaded]:
        patterns = as_patterns([stamp[0]])
        keys = JsonKeys(self._connection, patterns)
        if not keys.names:
            return
        own = self._matched(keys.names, list(codecs))  # its errors are the more certain ones
        if not self._options.missing_keys:
            keys.refuse_substitutes({name: codec.type for name, codec in codecs.items()})

        def read(typed: Set[str]) -> Iterator[Loaded]:
            types = {own[name]: _as_text(codecs[name].type, keeps_numbers=name in typed) for name in own}
            options = {"columns": struct_sql(types), "case_insensitive_keys": "true", "records": "true"}
            source = call_sql("read_json", patterns, (options | {"hive_partitioning": "false"}).items())
            return self._read(source, codecs, own, typed)

        typed: set[str] = set()
        if keys.may_have_long_numbers:
            self._refuse_rounding(stamp[0], codecs)
            # Only as DECIMAL does a fraction keep all its digits, but only as text are the values checked.
            typed = {name for name in own if _has_leaf(codecs[name].type, "DECIMAL")}
            for _ in read(set()) if typed else ():
                pass
        elif file := if_inspected(self._scan, stamp):
            # Finding a column's type has shown that all its values are numbers of that type.
            found = {name: str(type_) for name, type_ in file.columns.items() if file.takes_types}
            typed = {name for name in own if found.get(own[name]) == str(codecs[name].type) in ("BIGINT", "DOUBLE")}
        yield from read(typed)

    def _read(
        self, source: str, codecs: Mapping[str, Codec], own: Mapping[str, str], typed: Set[str]
    ) -> Iterator[Loaded]:
        """Yield the rows of `source`, which has the columns by their `own` names. Those that are `typed` are ready."""
        values, parsed = [], set()
        for name, codec in codecs.items():
            if name not in own:
                values.append("NULL::VARCHAR")
            elif name in typed:
                values.append(quote_name(own[name]))
            elif members(codec.type):
                self._check_members(source, own[name], codec.type)
                values.append(f"{quote_name(own[name])}::{_as_text(codec.type)}")
            else:
                values.append(_text(quote_name(own[name]), codec.type))
                parsed.add(name)
        selected = ", ".join(f"{value} AS c{index}" for index, value in enumerate(values))
        for batch in self._connection.sql(f"SELECT {selected} FROM {source}").to_arrow_reader():
            columns = [
                _parse(name, codec, cells) if name in parsed else cells
                for (name, codec), cells in zip(codecs.items(), batch.columns, strict=True)
            ]
            yield Loaded(pa.table(columns, batch.schema.names), np.arange(len(batch)))

    def _refuse_rounding(self, path: str, codecs: Mapping[str, Codec]) -> None:
        """Refuse a JSON fraction that DOUBLE would change, unless its column is declared to hold fractions."""
        types = {heading_key(name): codec.type for name, codec in codecs.items()}
        for name, value in rounded_in_json(self._connection, path, {}).items():
            if (type_ := types.get(heading_key(name))) is None:
                continue
            if not (self._options.has_declared_columns and _has_leaf(type_, "DECIMAL", "DOUBLE", "FLOAT")):
                message = f"the JSON number {shown(value)} would be rounded (column {name})"
                hint = "Declare the column as numeric(p, s) or double precision, or put the number in quotes."
                raise SqlError(State.INVALID_TEXT_REPRESENTATION, message, hint=hint)

    def _matched(self, found: list[str], names: list[str]) -> dict[str, str]:
        """Return the file's own name for each of the source's columns that it has."""
        by_key: dict[str, str] = {}
        for name in found:
            if fold(first := by_key.setdefault(heading_key(name), name)) != fold(name):
                raise SqlError(State.BAD_COPY_FILE_FORMAT, f'the file has both "{first}" and "{name}"')
        own = {name: by_key.pop(heading_key(name)) for name in names if heading_key(name) in by_key}
        missing = [name for name in names if name not in own]
        has_missing = missing and (self._format == "parquet" or not own)
        if has_missing or (by_key and not self._options.has_declared_columns):
            raise column_mismatch(missing if has_missing else [], list(by_key.values()))
        return own

    def _check_members(self, source: str, name: str, type_: Type) -> None:
        """Refuse a fraction where a struct, list or map has an integer, and one that an undeclared type would round."""
        texts = f"(SELECT {quote_name(name)}::{_as_text(type_)} AS {quote_name(name)} FROM {source})"

        def find(path: Path, condition: str) -> list[tuple[str]]:
            return self._connection.execute(f"FROM ({values_sql(texts, path)}) WHERE {condition} LIMIT 1").fetchall()

        for path, leaf in leaves((name,), type_):
            place = f" (column {label(path)})"
            if "INT" in leaf:
                for (value,) in find(path, "TRY_CAST(v AS DOUBLE) % 1 <> 0"):
                    raise SqlError(State.INVALID_TEXT_REPRESENTATION, f'"{value}" is not a whole number{place}')
            elif family(leaf) == "number" and not self._options.has_declared_columns:
                for (value,) in find(path, is_lost(leaf)):
                    raise not_kept(leaf, value, place)


def _has_leaf(type_: Type, *prefixes: str) -> bool:
    return any(leaf.startswith(prefixes) for _, leaf in leaves((), type_))


def _as_text(type_: Type, *, keeps_numbers: bool = False) -> str:
    """Return a type with the same nesting, and text in place of every scalar but JSON, and numbers if they are kept."""
    if inner := members(type_):
        return container({step: _as_text(member, keeps_numbers=keeps_numbers) for step, member in inner.items()})
    return (
        str(type_)
        if str(type_) == "JSON" or (keeps_numbers and type_.id in ("decimal", "bigint", "double"))
        else "VARCHAR"
    )


def _text(column: str, type_: Type) -> str:
    if str(type_) == "JSON":
        return f"to_json({column})::VARCHAR"
    # A data frame turns whole numbers into floats as soon as one is missing.
    text = f"{column}::VARCHAR"
    whole = rf"CASE WHEN contains({text}, '.') THEN regexp_replace({text}, {quote_text(_WHOLE)}, '\1') ELSE {text} END"
    return whole if type_.id.endswith(("int", "integer")) else text


def _parse(name: str, codec: Codec, texts: pa.Array) -> pa.Array:
    try:
        return codec.parse_column(texts.cast(pa.string()))
    except SqlError as error:
        raise SqlError(error.state, f"{error.message} (column {name})", hint=error.hint) from None
