"""Finds how to read a CSV file that has mixed line endings, or lines of only spaces.

DuckDB reads these only with options that also let it cut or skip malformed rows, so every row is checked first.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_dialect.quoting import quote_name, quote_text
from millpond_engine.query.analysis.files.listing import as_patterns, call_sql

ANY_ENDING = {"strict_mode": "false", "new_line": r"'\r\n'"}
LENIENT = ANY_ENDING | {"null_padding": "true", "parallel": "false"}
"""The options with which DuckDB takes any line ending, and any number of fields."""

_SPACES = r"'[ \t]+'"
_ABSENT = "chr(1)"
_AS_WRITTEN = {"auto_detect": "false", "header": "false", "hive_partitioning": "false", "nullstr": _ABSENT}
_SEPARATORS = ",;\t|"
_TOP_LINES = 50


@dataclass(frozen=True)
class Lines:
    """`skip` lines are above the first of `records` whole ones. `has_spaces` if a line below has only spaces."""

    skip: int
    records: int
    has_spaces: bool


def has_line_of_spaces(connection: DuckDBPyConnection, path: str, options: Mapping[str, str]) -> bool:
    query = f"FROM {_lines(path, options)} WHERE regexp_full_match(c0, {_SPACES}) LIMIT 1"
    return bool(connection.execute(query).fetchall())


def usual_separators(connection: DuckDBPyConnection, path: str, options: Mapping[str, str]) -> list[str] | None:
    """Return the separators that the most lines have, or None if too few have them to rule out a single column."""
    counts = ", ".join(f"count(*) FILTER (contains(c0, {quote_text(each)}))" for each in _SEPARATORS)
    query = f"SELECT count(*), {counts} FROM {_lines(path, options)} WHERE NOT regexp_full_match(c0, {_SPACES})"
    [(lines, *found)] = connection.execute(query).fetchall()
    usual = [each for each, count in zip(_SEPARATORS, found, strict=True) if count == max(found) > 0]
    return None if usual and max(found) * 2 <= lines else usual


def check_lines(connection: DuckDBPyConnection, path: str, dialect: Mapping[str, str], widest: int) -> Lines:
    """Raise 22P04 unless each line below the title has only spaces, or has as many fields as the first."""
    if "skip" in dialect:
        [(skip,)] = connection.execute(f"SELECT {dialect['skip']}").fetchall()
    else:
        is_title = f"c0 IS NULL OR regexp_full_match(c0, {_SPACES}) OR NOT contains(c0, {dialect['delim']})"
        top = connection.execute(f"SELECT {is_title} FROM {_lines(path, dialect)} LIMIT {_TOP_LINES}").fetchall()
        skip = top.index((False,)) if (False,) in top else 0
    cells = f"list_filter([{', '.join(f'c{place}' for place in range(widest + 1))}], lambda x: x IS NOT NULL)"
    rows = _reader(path, {**dialect, "skip": str(skip)}, widest + 1)
    width = next((each for (each,) in connection.execute(f"SELECT len({cells}) FROM {rows} LIMIT 1").fetchall()), 1)
    line = f"array_to_string(cells, {dialect['delim']})"
    is_spaces = f"{width} > 1 AND len(cells) <> {width} AND regexp_full_match({line}, {_SPACES})"
    [(records, has_spaces, bad)] = connection.execute(
        f"SELECT count(*) FILTER (len(cells) = {width}), bool_or({is_spaces}),"
        f" first({line}) FILTER (len(cells) <> {width} AND NOT ({is_spaces}) AND {line} <> '')"
        f" FROM (SELECT {cells} AS cells FROM {rows})"
    ).fetchall()
    if bad is not None:
        message = f'File "{path}" has a line without {width} fields: {bad[:200]}'
        raise SqlError(
            State.BAD_COPY_FILE_FORMAT, message, hint="Correct the file, or give read_csv its delim or skip."
        )
    return Lines(skip, records, bool(has_spaces))


def has_doubtful_quotes(connection: DuckDBPyConnection, path: str, dialect: Mapping[str, str]) -> bool:
    """Return whether the file has an odd number of quotes, or seems to escape one in another way than the dialect."""
    quote, escape = dialect["quote"], dialect["escape"]
    text = (
        "c0" if escape in (quote, "''") else f"replace(replace(c0, repeat({escape}, 2), ''), {escape} || {quote}, '')"
    )
    is_odd = f"sum(len({text}) - len(replace({text}, {quote}, ''))) % 2 = 1"
    is_escaped = f"{quote} <> '' AND bool_or(contains({text}, chr(92) || {quote}))"
    return connection.execute(f"SELECT {is_odd} OR {is_escaped} FROM {_lines(path, dialect)}").fetchall() == [(True,)]


def _lines(path: str, options: Mapping[str, str]) -> str:
    """Return a reader whose column `c0` has each line of the file."""
    decoding = {name: value for name, value in options.items() if name in ("encoding", "compression")}
    return _reader(path, decoding | {"delim": "chr(2)", "quote": "''", "escape": "''", "nullstr": "''"}, 1)


def _reader(path: str, dialect: Mapping[str, str], width: int) -> str:
    columns = ", ".join(f"{quote_name(f'c{place}')}: {quote_text('VARCHAR')}" for place in range(width))
    options = {**LENIENT, **_AS_WRITTEN, **dialect, "columns": f"{{{columns}}}"}
    return call_sql("read_csv", as_patterns([path]), options.items())
