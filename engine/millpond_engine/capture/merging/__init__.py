"""Upserts and MERGE on a table with triggers, where DuckDB refuses them.

The statement itself runs on a temporary twin of the table, which holds the rows that it can reach, so DuckDB
decides what it means. The difference then reaches the table by DELETE and INSERT, which the triggers log.
The usual statement of one row needs no twin.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
from duckdb import DuckDBPyConnection, _seam

from millpond_dialect.classifying.statement import Statement
from millpond_engine.capture.merging.one_row import write_one_row
from millpond_engine.capture.merging.reach import SOURCE
from millpond_engine.capture.merging.request import Request
from millpond_engine.capture.merging.shape import Shape
from millpond_engine.capture.merging.twin import TWIN, Twin
from millpond_engine.results import Result, Values

_POSITION = re.compile(r',"position":"\d+"|"position":"\d+",|\n\nLINE \d+:.*', re.DOTALL)


def run_exactly(connection: DuckDBPyConnection, statement: Statement, values: Values, shape: Shape) -> Result | None:
    """Run it in the open transaction. None means that this cannot be done exactly, and that no row has changed."""
    # A twin's row ids are not the table's.
    if statement.command not in ("INSERT", "MERGE") or len(statement.writes) > 1 or "rowid" in statement.words:
        return None
    request = Request.of(connection, statement, values, shape)
    with _in_clients_terms(shape):
        if result := write_one_row(request):
            return result
        with Twin(request) as twin:
            return twin.run()


def describe_exactly(
    connection: DuckDBPyConnection, statement: Statement, values: Values, shape: Shape
) -> _seam.Signature:
    """What DuckDB would say of the statement if the table had no triggers."""
    with _in_clients_terms(shape), Twin(Request.of(connection, statement, values, shape)) as twin:
        return twin.describe()._replace(writes=True)


@contextmanager
def _in_clients_terms(shape: Shape) -> Iterator[None]:
    """An error names the client's table, and loses a position that is not in the client's text."""
    try:
        yield
    except duckdb.Error as error:
        message, name = str(error), shape.table.name
        name = json.dumps(name)[1:-1] if '"exception_message"' in message else name
        error.args = (_POSITION.sub("", message).replace(TWIN, name).replace(SOURCE, name),)
        raise
