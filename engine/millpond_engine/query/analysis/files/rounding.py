"""Finds the numbers in a file's text whose digits DOUBLE would change.

Few fractions are exactly a DOUBLE, so a number counts as kept if its DOUBLE prints with the same digits. That accepts
whatever `%.17g`, `%.18e` or `%.20f` wrote. Other printers of doubles may be off in the 16th or 17th digit, so up to 17
digits are also accepted, except in what could be an amount or an id: a number with at most four decimals.
"""

from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import quote_text
from millpond_engine.model.names import RESERVED_PREFIX
from millpond_engine.query.analysis.files.inspection import Options
from millpond_engine.query.analysis.files.listing import as_patterns, call_sql

_MANY_DIGITS = r"[1-9](\.?\d){16,}\.?[1-9]"
_EXTREME = r"\d\.?[eE][-+]?0*([3-9]\d\d|[1-9]\d{3,})"
_AMOUNT = r"\d{12,}\.\d{0,4}0*"

MAY_BE_ROUNDED = rf"{_MANY_DIGITS}|{_EXTREME}|^[\s+-]*(\d{{16,}}|{_AMOUNT})\s*$"
"""Matches every number that `is_rounded` is true of, and few others."""

MAY_HAVE_ROUNDED = rf"(^|[:,\[])\s*-?[\d.]*({_MANY_DIGITS}|{_EXTREME}|{_AMOUNT}\b)"
"""Matches every JSON text in which `rounded_in_json` finds a number, and few others."""

_STRING_OR_FRACTION = r'("(?:[^"\\]|\\.)*")|(-?\d+[.eE][-+.\deE]*)'
_SYNTAX_OPTIONS = ("format", "compression", "maximum_object_size", "ignore_errors")


def is_rounded(text: str) -> str:
    """Return the condition that DOUBLE would change the number in the SQL expression `text`."""
    digits, double = _digits(text), f"TRY_CAST({text} AS DOUBLE)"
    # A whole number's last zeros are as much a part of it as its other digits.
    count = f"length(if(regexp_matches({text}, '[.eE]'), rtrim({digits}, '0'), {digits}))"
    printed = f"printf('%.*e', least(greatest({count} - 1, 0), 800), {double})"
    differs = f"rtrim({digits}, '0') <> rtrim({_digits(printed)}, '0')"
    return f"CASE WHEN regexp_matches({text}, {quote_text(MAY_BE_ROUNDED)}) THEN {differs} END"


def _digits(text: str) -> str:
    """Return SQL for the digits of a number, from the first that is not zero up to its exponent."""
    return f"ltrim(replace(split_part(lower(trim({text})), 'e', 1), '.', ''), '+-0')"


def rounded_in_json(
    connection: DuckDBPyConnection, path: str, options: Options, function: str = "read_json"
) -> dict[str, str]:
    """Return a fraction that DOUBLE would change, for each column of a JSON file that has one at any depth.

    DuckDB parses a JSON fraction as DOUBLE even if it is asked for text. So each is made a marked string beforehand.
    """
    given = {name: value for name, value in options.items() if name in _SYNTAX_OPTIONS}
    given = (
        {"format": "'newline_delimited'" if "ndjson" in function else "'auto'"} | given | {"hive_partitioning": "false"}
    )
    objects = call_sql("read_json_objects", as_patterns([path]), given.items())
    query = f"""
        WITH suspects AS (
            SELECT if(starts_with(json, '{{'), json::VARCHAR, '{{"json":' || json || '}}') AS text FROM {objects}
            WHERE regexp_matches(json, $suspect)
        ), marked AS (
            SELECT replace(replace(replace(regexp_replace(text, $token, '\\1' || chr(1) || '\\2' || chr(2), 'g'),
                chr(1) || chr(2), ''), chr(1), '"' || $mark), chr(2), '"') AS text
            FROM suspects
        ), members AS (
            SELECT unnest(json_keys(text)) AS name, unnest(json_extract(text, '$.*')) AS member
            FROM marked WHERE json_valid(text)
        ), numbers AS (
            SELECT name, unnest(regexp_extract_all(member, '"' || $mark || '([^"]*)', 1)) AS v FROM members
        )
        SELECT name, min(v) FROM numbers WHERE {is_rounded("v")} GROUP BY name ORDER BY name
    """
    values = {"suspect": MAY_HAVE_ROUNDED, "token": _STRING_OR_FRACTION, "mark": f"{RESERVED_PREFIX}_number"}
    return dict(connection.execute(query, values).fetchall())
