"""Turns a query's text into its `Analysis`."""

from collections.abc import Iterator

import duckdb
from duckdb import DuckDBPyConnection

from millpond_dialect.errors import SqlError, State
from millpond_engine.duck import seam
from millpond_engine.duck.resolution import columns_of, describe, table_columns
from millpond_engine.model.names import Column, Name
from millpond_engine.query.analysis.clock import over_clock_variable
from millpond_engine.query.analysis.columns.stars import see_through_stars
from millpond_engine.query.analysis.columns.usage import mark_usage
from millpond_engine.query.analysis.inlining.expander import expand
from millpond_engine.query.analysis.inlining.findings import Findings, refusal
from millpond_engine.query.analysis.model import Analysis, FileTypes, LakeScan
from millpond_engine.query.analysis.pivots import with_fixed_columns
from millpond_engine.query.analysis.placeholders import (
    current_rows,
    replace_scans,
    require_same_as_typed,
    with_rows,
)
from millpond_engine.query.analysis.plans import Plan
from millpond_engine.query.syntax import parser, tree
from millpond_engine.query.syntax.slices import quote_slice_boundaries
from millpond_engine.query.syntax.tree import Node


def analyze(
    connection: DuckDBPyConnection, query: str, *, skip_temporary: bool = False, file_types: FileTypes | None = None
) -> Analysis:
    """Analyze a view's query. Raise DuckDB's own error if it does not bind, and 0A000 if it cannot define a view.

    With `skip_temporary`, names resolve as if the session had no temporary objects. Only `expanded` then has
    that meaning: the query as typed would still read them.

    With `file_types`, files are read as a materialized view reads them. Only `over_placeholders` then has that meaning.
    """
    query = quote_slice_boundaries(query)
    typed = parser.parse(connection, query)
    root = typed or _stand_in(connection, query)
    found = expand(connection, root, skip_temporary=skip_temporary, file_types=file_types)
    if typed is None:
        found.obstacles.insert(0, "PIVOT without an IN list takes its columns from the data")
    if found.has_parameters:
        raise refusal("parameters")
    mark_usage(root)
    see_through_stars(root)
    expanded = _expanded(root, found)
    runnable = _require_expansion(expanded, found) if found.shadowed else query
    if expanded and any(scan.has_untidy_lines for _, scan in found.scans):
        runnable = expanded
    columns = _typed_columns(
        connection,
        runnable,
        may_lack_columns=bool(found.scans and expanded and not found.doubtful and file_types is not None),
    )
    plan = Plan(connection, runnable)
    if (
        expanded
        and columns
        and not found.shadowed
        and not _is_equivalent(connection, expanded, plan, columns, found.doubtful)
    ):
        found.obstacles.append("it cannot be written with its views and macros inlined without changing its meaning")
        expanded = None
    tables = _tables(connection, found, plan)
    files, over_placeholders = replace_scans(connection, root, found)
    if over_placeholders and file_types is not None:
        rows = {scan.placeholder: current_rows(connection, scan) for scan in files}
        columns = _output_columns(connection, with_rows(connection, over_placeholders, rows))
    elif file_types is not None:
        for _, scan in found.scans:
            require_same_as_typed(connection, scan, found.obstacles[0])
    return Analysis(
        columns=columns or _output_columns(connection, runnable),
        tables=tables,
        routines=found.routines,
        files=files,
        lakes=tuple(_lake_scans(found)),
        opaque=tuple(dict.fromkeys(found.opaque)),
        volatile=tuple(dict.fromkeys(found.volatile)),
        ordered=bool(tree.modifier(root, "ORDER")),
        expanded=expanded,
        unexpandable=next(iter(found.obstacles), ""),
        incremental_form=None if found.obstacles else over_placeholders or expanded,
        over_placeholders=over_placeholders,
        rolling_form=over_clock_variable(connection, root, found),
    )


def _stand_in(connection: DuckDBPyConnection, query: str) -> Node:
    """Return the tree of a query with the same sources, for one that DuckDB gives no tree for."""
    statements = connection.extract_statements(query)
    root = parser.parse(connection, with_fixed_columns(query)) if len(statements) == 1 else None
    if root is None:
        raise SqlError(State.FEATURE_NOT_SUPPORTED, "A materialized view must be defined by one query")
    return root


def _expanded(root: Node, found: Findings) -> str | None:
    try:
        return None if found.obstacles else parser.render(root)
    except parser.TooDeep as error:
        found.obstacles.append(error.message)
        return None


def _require_expansion(expanded: str | None, found: Findings) -> str:
    if expanded is None:
        raise SqlError(
            State.FEATURE_NOT_SUPPORTED,
            "A temporary object of this session hides one that the materialized view uses",
            detail=f"The query cannot be run past it: {found.obstacles[0]}.",
            hint="Drop the temporary object, or use another session.",
        )
    return expanded


def _typed_columns(connection: DuckDBPyConnection, query: str, *, may_lack_columns: bool) -> tuple[Column, ...]:
    """Return the query's columns, or none if it may fail to bind only because DuckDB's sample misjudges its files."""
    try:
        return _output_columns(connection, query)
    except duckdb.BinderException:
        if may_lack_columns:
            return ()
        raise


def _output_columns(connection: DuckDBPyConnection, query: str) -> tuple[Column, ...]:
    signature = seam.bind(connection, query)
    if signature.deferred:
        relation = connection.sql(query)
        signature = signature._replace(names=relation.columns, types=relation.types)
    return columns_of(signature)


def _is_equivalent(
    connection: DuckDBPyConnection, expanded: str, plan: Plan, columns: tuple[Column, ...], doubtful: bool
) -> bool:
    if plan.root is not None:
        return plan.is_also_that_of(expanded)
    try:
        types = [column.type for column in describe(connection, expanded)]
    except duckdb.ProgrammingError:
        return False
    return not doubtful and types == [column.type for column in columns]


def _tables(connection: DuckDBPyConnection, found: Findings, plan: Plan) -> dict[Name, tuple[Column, ...]]:
    """Return the columns used of each table. If the tree is incomplete, every column of every scanned table counts."""
    tables = {}
    for name, usages in found.tables.items():
        used = {column for usage in usages for column in usage.used()}
        columns = usages[0].columns
        tables[plan.tables.get(name, name)] = tuple(each for each in columns if found.obstacles or each.name in used)
    if found.obstacles and not found.opaque:
        tables |= {name: table_columns(connection, name) for name in plan.tables if name not in tables}
    return tables


def _lake_scans(found: Findings) -> Iterator[LakeScan]:
    for table, usages in found.lakes.items():
        is_whole = bool(found.obstacles) or any(usage.whole for usage in usages)
        mentioned = frozenset(name for usage in usages for name in usage.mentioned)
        yield LakeScan(table, usages[0].columns, None if is_whole else mentioned)
