"""Describes the calls of DuckDB's file readers."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import duckdb
from duckdb import DuckDBPyConnection

from millpond_dialect.quoting import fold, quote_text
from millpond_engine.duck.resolution import describe
from millpond_engine.query.analysis.files.layout import lay_out
from millpond_engine.query.analysis.files.listing import call_sql, can_list, list_files
from millpond_engine.query.analysis.model import FileScan, FileTypes
from millpond_engine.query.syntax import parser, tree
from millpond_engine.query.syntax.tree import Node

FILE_READERS = re.compile(r"parquet_scan|read_(parquet|text|blob|csv(_auto)?|(nd)?json(_objects)?(_auto)?)")
HIDDEN_COLUMNS = ("filename", "file_index", "file_row_number")

_READER_BY_SUFFIX = {
    re.compile(r"\.parquet(\?.*)?$"): "read_parquet",
    re.compile(r"\.[ct]sv(\.gz|\.zst)?(\?.*)?$"): "read_csv_auto",
    re.compile(r"\.(json|jsonl|ndjson)(\.gz|\.zst)?(\?.*)?$"): "read_json_auto",
}


def reader_call(connection: DuckDBPyConnection, path: str) -> Node | None:
    """Return the reader call that DuckDB makes of `FROM 'path'`, if it knows the suffix."""
    for suffix, function in _READER_BY_SUFFIX.items():
        if suffix.search(path.lower()):
            alias = path if re.search(r"[*?\[]", path) else PurePosixPath(path).name.lstrip(".").split(".")[0]
            query = parser.parse(connection, f"FROM {function}({quote_text(path)})")
            return query and query["from_table"] | {"alias": alias}
    return None


def describe_scan(connection: DuckDBPyConnection, call: Node, file_types: FileTypes | None) -> FileScan | None:
    """Describe a reader call with constant arguments and files that can be listed, or return None.

    Without `file_types`, types are sampled.
    """
    if tree.contains(call, "SUBQUERY") or not call["arguments"]:
        return None
    first, *others = call["arguments"]
    try:
        sampled = call if file_types is None else for_any_line_ending(connection, call)
        columns = describe(connection, f"FROM {parser.render_expression(sampled)}")
    except duckdb.BinderException:
        return None
    paths = constant_texts(connection, first["expression"])
    if not paths or not all(can_list(connection, path) for path in paths):
        return None
    scan = FileScan(tree.function_of(call), tuple(paths), tuple(map(_option, others)), columns)
    if file_types is None:
        return scan
    layout = lay_out(connection, scan, list_files(connection, scan), file_types.get(scan.reader, {}))
    if layout is None:
        return scan
    is_untidy = any("strict_mode" in dict(each.options) for each in layout.readings if each)
    return replace(scan, columns=layout.columns, types=layout.types, has_untidy_lines=is_untidy)


def for_any_line_ending(connection: DuckDBPyConnection, call: Node) -> Node:
    """Return a reader call that binds even if its CSV files mix line endings. It is not for reading rows."""
    if "csv" not in tree.function_of(call) or any(_option(each)[0] == "strict_mode" for each in call["arguments"][1:]):
        return call
    lenient = parser.parse(connection, "FROM read_csv(strict_mode := false)")
    assert lenient is not None
    return call | {"arguments": [*call["arguments"], *lenient["from_table"]["function"]["arguments"]]}


def with_hidden_columns(connection: DuckDBPyConnection, scan: FileScan, wanted: set[str]) -> FileScan:
    columns = scan.columns
    for name in HIDDEN_COLUMNS:
        if name in wanted and all(fold(column.name) != name for column in columns):
            options = ({"strict_mode": "false"} if scan.has_untidy_lines else {}) | dict(scan.options)
            query = f"SELECT {name} FROM {call_sql(scan.function, scan.patterns, options.items())}"
            try:
                columns += describe(connection, query)
            except duckdb.BinderException:
                continue  # this reader has no such column, so the query means another table's
    return replace(scan, columns=columns)


def constant_texts(connection: DuckDBPyConnection, argument: Node) -> list[str] | None:
    """Return the string or strings that a table function's argument evaluates to. There, a bare name is a string."""
    if (text := tree.text_of(argument)) is not None:
        return [text]
    if argument["class"] == "COLUMN_REF":
        return [".".join(argument["column_names"])]
    if tree.function_of(argument) == "list_value":
        members = [constant_texts(connection, member) for member in tree.arguments_of(argument)]
        return [text for texts in members if texts for text in texts] if all(members) else None
    if tree.contains(argument, "COLUMN_REF", "SUBQUERY", "PARAMETER"):
        return None
    expression = parser.render_expression(argument)
    try:
        value = parser.scalar(connection, f"TRY({expression})")
    except duckdb.BinderException:
        return None  # TRY refuses volatile functions
    values = value if isinstance(value, list) else [value]
    return values if all(isinstance(each, str) for each in values) else None


def _option(argument: Node) -> tuple[str, str]:
    name, value = argument["name"], argument["expression"]
    if not name:
        name, value = value["left"]["column_names"][0], value["right"]
    return fold(name), parser.render_expression(value)
