"""Converting a result's columns so that they reach Arrow without loss, and have the types that were described."""

from collections.abc import Mapping, Sequence
from typing import Any

from duckdb.sqltypes import DuckDBPyType

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.base import Codec
from millpond_engine.codecs.pgtypes import BY_OID
from millpond_engine.codecs.table import codec_for, codec_for_oid, composite_codec
from millpond_engine.codecs.types.arrays import List
from millpond_engine.codecs.types.strings import Nested, Printed, Text

Oids = Sequence[int] | Mapping[int, int] | None
"""The types in which to send a result's columns: those of all, those of some by position, or none."""

_INTEGERS = frozenset({"int2", "int4", "int8"})
# The types that a column may be cast from, when a client has been told of another.
_CASTS = {
    **dict.fromkeys(("int2", "int4", "int8", "oid", "numeric"), _INTEGERS | {"oid"}),
    **dict.fromkeys(("float4", "float8"), _INTEGERS | {"numeric", "float4"}),
    "timestamp": frozenset({"date"}),
    "timestamptz": frozenset({"date", "timestamp"}),
}


def plan_columns(
    types: Sequence[DuckDBPyType], oids: Oids, given: Sequence[Codec] = ()
) -> tuple[list[Codec], list[str] | None]:
    """Return each column's codec, and a select list unless the columns need no conversion."""
    codecs = list(given) or [codec_for(type_) for type_ in types]
    if isinstance(oids, Mapping):
        oids = [oids.get(index, codec.pg.oid) for index, codec in enumerate(codecs)]
    is_as_described = oids is None or [codec.pg.oid for codec in codecs] == list(oids)
    if is_as_described and not any(codec.select("") for codec in codecs):
        return codecs, None
    plain = [f"#{number}" for number in range(1, len(codecs) + 1)]
    columns = list(plain)
    if oids is not None and not is_as_described:
        if len(oids) != len(codecs):
            raise _changed_type()
        for index, oid in enumerate(oids):
            codecs[index], columns[index] = _as_described(codecs[index], columns[index], oid)
    columns = [codec.select(column) for codec, column in zip(codecs, columns, strict=True)]
    return codecs, columns if columns != plain else None


def _as_described(codec: Codec, column: str, oid: int) -> tuple[Codec, str]:
    """Convert a column to its described type. They differ in the catalog, and where a parameter's value decides."""
    if codec.pg.oid == oid:
        return codec, column
    if isinstance(codec, Nested) and (composite := composite_codec(codec.type)).pg.oid == oid:
        return composite, column
    if oid not in BY_OID:
        raise _changed_type()
    described = codec_for_oid(oid)
    if type(described) is Text:
        return _Spelled(codec), column
    if codec.type == described.type or (isinstance(described, Text) and codec.type.id == "varchar"):
        return described, column
    if not _casts_exactly(codec, described):
        raise _changed_type()
    return described, f"CAST({column} AS {described.type})"


def _casts_exactly(source: Codec, target: Codec) -> bool:
    if isinstance(source, List) and isinstance(target, List):
        return source.element.type == target.element.type or _casts_exactly(source.element, target.element)
    whole = source.type.id.endswith("int") and target.pg.name in _INTEGERS | {"oid"}
    return whole or source.type.id == "null" or source.pg.name in _CASTS.get(target.pg.name, ())


class _Spelled(Printed):
    """Sends a column of any type as a string that holds its text form."""

    def __init__(self, codec: Codec) -> None:
        super().__init__(codec.type)
        self._codec = codec

    def select(self, column: str) -> str:
        return self._codec.select(column)

    def values(self, array: Any) -> list[Any]:
        return [None if value is None else self._codec.text(value) for value in self._codec.values(array)]

    def text_column(self, array: Any) -> Any:
        return self._codec.text_column(array)


def _changed_type() -> SqlError:
    return SqlError(State.FEATURE_NOT_SUPPORTED, "cached plan must not change result type")
