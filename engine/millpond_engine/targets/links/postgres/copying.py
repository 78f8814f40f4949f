"""Rows to and from a target by COPY, through the codecs that serve clients."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from duckdb import DuckDBPyConnection, _seam

from millpond_dialect.errors import SqlError
from millpond_dialect.postgres.columns import WIDE_DECIMAL
from millpond_dialect.quoting import quote_name
from millpond_engine.codecs.base import Codec
from millpond_engine.codecs.batches import open_batches
from millpond_engine.codecs.copy.format import BadRow, CopyFormat
from millpond_engine.codecs.copy.reading import CopyReader
from millpond_engine.codecs.copy.writing import copy_data
from millpond_engine.codecs.table import codec_for, codec_for_oid
from millpond_engine.names import RESERVED_PREFIX, Name
from millpond_engine.results import PendingQuery
from millpond_engine.targets.links.fit import STRINGS, Field
from millpond_engine.targets.links.postgres.server import Server
from millpond_engine.targets.links.postgres.tables import names

if TYPE_CHECKING:
    from millpond_engine.sessions.session import Session

_NUMERICS = ("numeric", "_numeric")
_MOST_DIGITS, _USUAL_SCALE = 38, 10
_DIGITS = """
SELECT coalesce(length(trunc(max(abs(n.value)))::text), 0), coalesce(max(min_scale(n.value)), 0)
FROM {table} t, unnest(ARRAY[t.{column}]) AS n (value)
"""


def send_rows(
    server: Server,
    rows: PendingQuery | str,
    table: str,
    fields: list[Field],
    *,
    freeze: bool = False,
    session: Session | None = None,
) -> int:
    """In binary, which the server reads faster, if its columns have just the rows' types."""
    query = PendingQuery(rows) if isinstance(rows, str) else rows
    batches = open_batches(query, (session or server.session).connection)
    format_ = CopyFormat("binary" if all(map(_is_read_in_binary, batches.codecs, fields)) else "text")
    copy = f"COPY {table} ({names(fields)}) FROM STDIN (FORMAT {format_.kind}, FREEZE {freeze})"
    with closing(batches.reader):
        return server.copy_in(copy, copy_data(batches, format_))


def held_type(field: Field) -> str:
    """DuckDB's type for a column of the target's. One that it lacks is held as text."""
    name = field.type_name
    if name in _NUMERICS:
        return _like(field, _decimal(field) or WIDE_DECIMAL)
    return str(codec_for_oid(field.oid).type) if name and not name.endswith("vector") else "VARCHAR"


def source_fields(server: Server, table: str) -> list[Field]:
    """A numeric of no fixed scale gets the usual one, unless its values need another."""
    fields = server.describe(f"TABLE {table}").fields
    for index, field in enumerate(fields):
        if _has_no_scale(field):
            [(whole, decimals)] = server.run(_DIGITS.format(table=table, column=quote_name(field.name)))
            fields[index] = field.with_digits(_MOST_DIGITS, _scale(whole, max(decimals, _USUAL_SCALE)))
    return fields


def no_rows(fields: Sequence[Field], types: Sequence[str] = ()) -> str:
    pairs = zip(fields, types or map(held_type, fields), strict=True)
    return f"SELECT {', '.join(f'NULL::{type_} AS {quote_name(field.name)}' for field, type_ in pairs)} LIMIT 0"


def receive_rows(
    server: Server, session: Session, query: str, fields: list[Field], table: Name, *, fits_decimals: bool = False
) -> None:
    """Into a new temporary table. With `fits_decimals`, a numeric of no fixed scale gets the one that it needs."""
    connection = session.connection
    loose = [field for field in fields if fits_decimals and _has_no_scale(field)]
    types = [_like(field, "VARCHAR") if field in loose else held_type(field) for field in fields]
    connection.execute(f"CREATE OR REPLACE TEMP TABLE {table.sql} AS {no_rows(fields, types)}")
    codecs = [codec_for(connection.sqltype(type_)) for type_ in types]
    try:
        for part in CopyReader(CopyFormat(), [field.name for field in fields], codecs).read(server.copy_out(query)):
            source = _seam.register_source(connection, part.table, f"{RESERVED_PREFIX}_received")
            connection.execute(f"INSERT INTO {table.sql} FROM {quote_name(source.name)}")
            del source
    except BadRow as error:
        message = f"Cannot read column \"{error.column}\" from target '{server.target}': {error.message}"
        raise SqlError(error.state, message) from None
    for field in loose:
        _fit_decimal(connection, table, field)


def _is_read_in_binary(codec: Codec, field: Field) -> bool:
    return codec.pg.oid == field.oid or (codec.pg.name == "text" and field.type_name in STRINGS)


def _decimal(field: Field) -> str | None:
    precision, scale = field.digits or (_MOST_DIGITS + 1, 0)
    return f"DECIMAL({precision}, {scale})" if scale <= precision <= _MOST_DIGITS else None


def _has_no_scale(field: Field) -> bool:
    return field.type_name in _NUMERICS and not _decimal(field)


def _like(field: Field, type_: str) -> str:
    """A list of the type, if the field is an array."""
    return f"{type_}[]" if field.type_name.startswith("_") else type_


def _fit_decimal(connection: DuckDBPyConnection, table: Name, field: Field) -> None:
    column = quote_name(field.name)
    values = f"SELECT {f'unnest({column})' if field.type_name.startswith('_') else column} AS n FROM {table.sql}"
    digits = (f"coalesce(max(length(split_part(ltrim(n, '-0'), '.', {part}))), 0)" for part in (1, 2))
    [(whole, decimals)] = connection.execute(f"SELECT {', '.join(digits)} FROM ({values})").fetchall()
    type_ = _like(field, f"DECIMAL({_MOST_DIGITS}, {_scale(whole, decimals)})")
    connection.execute(f"ALTER TABLE {table.sql} ALTER {column} TYPE {type_}")


def _scale(whole: int, decimals: int) -> int:
    return max(0, min(decimals, _MOST_DIGITS - whole))
