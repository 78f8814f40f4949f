"""Telling whether an UPDATE would meet a fault in DuckDB 2.0.1's triggers, which invalidates the whole database.

On a table with an index or a list, an UPDATE with a trigger deletes and inserts. It fails if some rows that it inserts
together lie on both sides of the end of a row group, counting from the transaction's first row in that table.
"""

import re

import duckdb
from duckdb import _seam

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.tokens import tokenize
from millpond_engine.capture.merging.request import number_parameters, values_asked
from millpond_engine.names import WEIGHT, Name
from millpond_engine.results import Values
from millpond_engine.transactions.unit import Unit

# A row group has 122,880. The rest allows for a condition that matches other rows when it is tried again.
_MOST_ROWS = 110_000
_FIRST_UNCOMMITTED_ROWID = 36028797018960000
_NOT_UPDATED_IN_PLACE = re.compile(r"\[|\b(MAP|UNION|VARIANT|GEOMETRY)\b")


def is_too_large(unit: Unit, statement: Statement, values: Values, table: Name) -> bool:
    """For a statement that updates the watched table."""
    if statement.command in ("PREPARE", "CREATE TRIGGER") or _is_updated_in_place(unit, table):
        return False
    earlier = _rows_inserted(unit, table) if unit.writes else 0
    matches = _count_matches(unit, statement, values)
    if matches is None:
        [(matches,)] = unit.query(f"SELECT system.main.count(*) FROM {table.sql}")
    return matches > 1 and earlier + matches > _MOST_ROWS


def _is_updated_in_place(unit: Unit, table: Name) -> bool:
    if unit.engine.overlaps.is_indexed(unit, table):
        return False
    types = unit.engine.hazards.shapes.of(unit.session, table).types.values()
    return not any(_NOT_UPDATED_IN_PLACE.search(str(each)) for each in types)


def _rows_inserted(unit: Unit, table: Name) -> int:
    """By this transaction. Only the log shows the last of them if they have been deleted again."""
    own = f"rowid >= {_FIRST_UNCOMMITTED_ROWID}"
    counts = unit.query(
        f"SELECT system.main.max(rowid) - {_FIRST_UNCOMMITTED_ROWID} FROM {table.sql} WHERE {own} UNION ALL"
        f" SELECT system.main.count(*) FROM {unit.structure.log_at[table].storage.sql} WHERE {own} AND {WEIGHT} > 0"
    )
    return max(int(count or 0) for (count,) in counts)


def _count_matches(unit: Unit, statement: Statement, values: Values) -> int | None:
    """None if they cannot be counted without an effect."""
    if statement.command != "UPDATE" or len(statement.writes) > 1:
        return None
    try:
        query = _matches(number_parameters(statement.text) if values else statement.text)
        asked = values_asked(values, query)
        writes = _seam.bind(unit.connection, query, values=asked).writes
    except (SqlError, duckdb.Error):  # The statement itself will say what is wrong with it.
        return None
    return None if writes else int(unit.connection.execute(query, asked).fetchall()[0][0])


def _matches(update: str) -> str:
    cursor = Cursor(update, tokenize(update))
    ctes = cursor.until("update")
    cursor.expect("update")
    tables = [cursor.until("set")]
    cursor.until("from", "where", "returning", ";")
    while cursor.at("from") and cursor.tokens[cursor.index - 1].key == "distinct":
        cursor.take()
        cursor.until("from", "where", "returning", ";")
    if cursor.accept("from"):
        tables.append(cursor.until("where", "returning", ";"))
    rows = f"SELECT 1 FROM {', '.join(tables)} {cursor.until('returning', ';')} LIMIT {_MOST_ROWS + 1}"
    return f"{ctes} SELECT system.main.count(*) FROM ({rows})"
