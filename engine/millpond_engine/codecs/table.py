"""Looking up the codec of a DuckDB type or a PostgreSQL type."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import duckdb
from duckdb.sqltypes import BIGINT, VARCHAR, DuckDBPyType

from millpond_dialect.decimals import WIDE_DECIMAL
from millpond_engine.codecs.base import Codec
from millpond_engine.codecs.pgtypes import BY_OID, RECORDS
from millpond_engine.codecs.types.arrays import List, NestedList, Vector
from millpond_engine.codecs.types.binaries import Bits, Bytes, Uuid
from millpond_engine.codecs.types.calendar import MICROS
from millpond_engine.codecs.types.composites import Matrix, Record
from millpond_engine.codecs.types.dates import Date, Timestamp, ZonedTimestamp
from millpond_engine.codecs.types.floats import Float
from millpond_engine.codecs.types.integers import Boolean, Integer
from millpond_engine.codecs.types.intervals import Interval, IsoInterval
from millpond_engine.codecs.types.numerics import BigNumber, FixedPoint, Numeric, PlainNumeric, Unsigned64
from millpond_engine.codecs.types.strings import Json, Jsonb, Label, Nested, ObjectName, Printed, SingleByte, Text
from millpond_engine.codecs.types.times import Time, ZonedTime

_NANOS = 10**9
_PLAIN_NUMERIC = WIDE_DECIMAL.replace(" ", "")


class WireType(NamedTuple):
    oid: int
    length: int
    modifier: int


def _list(type_: DuckDBPyType) -> Codec:
    element = codec_for(_child(type_))
    if not isinstance(element, List | Nested):
        return List(type_, element)
    while element.type.id in ("list", "array"):
        element = codec_for(_child(element.type))
    return NestedList(type_, element)


def _child(type_: DuckDBPyType) -> Any:
    return type_.children[0][1]


_BY_TYPE_ID: dict[str, Callable[[DuckDBPyType], Codec]] = {
    "boolean": Boolean,
    "tinyint": partial(Integer, pg_name="int2", dtype="i1"),
    "utinyint": partial(Integer, pg_name="int2", dtype="u1"),
    "smallint": partial(Integer, pg_name="int2", dtype="i2"),
    "usmallint": partial(Integer, pg_name="int4", dtype="u2"),
    "integer": partial(Integer, pg_name="int4", dtype="i4"),
    "uinteger": partial(Integer, pg_name="int8", dtype="u4"),
    "bigint": partial(Integer, pg_name="int8", dtype="i8"),
    "ubigint": Unsigned64,
    "hugeint": partial(Numeric, low=-(2**127), high=2**127 - 1),
    "uhugeint": partial(Numeric, low=0, high=2**128 - 1),
    "bignum": BigNumber,
    "decimal": FixedPoint,
    "float": partial(Float, pg_name="float4"),
    "double": partial(Float, pg_name="float8"),
    "varchar": Text,
    **dict.fromkeys(("enum", "null", "unknown"), Label),
    **dict.fromkeys(("blob", "geometry"), Bytes),
    "bit": Bits,
    "uuid": Uuid,
    "date": Date,
    "time": partial(Time, per_second=MICROS),
    "time_ns": partial(Time, per_second=_NANOS),
    "time with time zone": ZonedTime,
    "timestamp_s": partial(Timestamp, per_second=1),
    "timestamp_ms": partial(Timestamp, per_second=1000),
    "timestamp": partial(Timestamp, per_second=MICROS),
    "timestamp_ns": partial(Timestamp, per_second=_NANOS),
    "timestamp with time zone": partial(ZonedTimestamp, per_second=MICROS),
    "timestamptz_ns": partial(ZonedTimestamp, per_second=_NANOS),
    "interval": Interval,
    **dict.fromkeys(("list", "array"), _list),
    **dict.fromkeys(("struct", "tuple", "map", "union", "variant"), Nested),
}
# These are looked up by name, because they share an id with another type.
_BY_TYPE_NAME: dict[str, Callable[[DuckDBPyType], Codec]] = {
    "JSON": Json,
    "AGGREGATE_STATE": Printed,
    _PLAIN_NUMERIC: PlainNumeric,
}

# The DuckDB type that holds each PostgreSQL type, where DuckDB does not know it by the same name.
_HOLDERS = {"numeric": "DECIMAL(38, 0)", "varbit": "BIT"}
_STRINGS = ("name", "xml", "pg_node_tree", "unknown", "bpchar", "varchar")
_BY_PG_NAME: dict[str, Callable[[], Codec]] = {
    **{name: partial(Text, VARCHAR, name) for name in _STRINGS},
    **{name: partial(ObjectName, VARCHAR, name) for name in ("regproc", "regclass", "regtype")},
    "char": partial(SingleByte, VARCHAR, "char"),
    "oid": partial(Integer, BIGINT, "oid", "i8"),
    "jsonb": Jsonb,
}

_codecs: dict[str, Codec] = {}
_MOST_CODECS = 4096


def codec_for(type_: DuckDBPyType) -> Codec:
    name = str(type_)
    if (codec := _codecs.get(name)) is None:
        if len(_codecs) >= _MOST_CODECS:
            _codecs.clear()
        codec = _codecs[name] = (_BY_TYPE_NAME.get(name) or _BY_TYPE_ID.get(type_.id, Printed))(type_)
    return codec


def with_iso_intervals(codec: Codec) -> Codec:
    """Return a codec that differs from this one only in writing intervals as ISO 8601 does."""
    if isinstance(codec, List) and isinstance(codec.element, Interval):
        return List(codec.type, IsoInterval(codec.element.type))
    return IsoInterval(codec.type) if isinstance(codec, Interval) else codec


def composite_codec(type_: DuckDBPyType) -> Codec:
    """Return a codec that sends structs as records, and lists of lists as arrays, rather than as JSON."""
    if type_.id in ("struct", "tuple"):
        return Record(type_, [composite_codec(member) for _, member in type_.children])  # type: ignore[arg-type]
    if type_.id not in ("list", "array"):
        return codec_for(type_)
    element = composite_codec(_child(type_))
    if isinstance(element, List):
        return Matrix(type_, element)
    return List(type_, element, RECORDS) if isinstance(element, Record) else codec_for(type_)


def holds_plain_numeric(type_: DuckDBPyType) -> bool:
    """Return whether the type is the one that stands for NUMERIC with no scale, or a list of that."""
    return str(type_).rstrip("[]") == _PLAIN_NUMERIC


def wire_type(type_: DuckDBPyType) -> WireType:
    codec = codec_for(type_)
    return WireType(codec.pg.oid, codec.pg.length, codec.modifier)


@cache
def codec_for_oid(oid: int) -> Codec:
    """Return the codec of a PostgreSQL type, which must be in `BY_OID`."""
    pg = BY_OID[oid]
    if pg.element_oid:
        element = codec_for_oid(pg.element_oid)
        return (List if pg.name.startswith("_") else Vector)(duckdb.list_type(element.type), element, pg)
    if pg.name in _BY_PG_NAME:
        return _BY_PG_NAME[pg.name]()
    return codec_for(DuckDBPyType(_HOLDERS.get(pg.name, pg.name)))
