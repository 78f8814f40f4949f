"""The rows of a batch, brought to one type for each parameter.

Drivers declare a parameter's type by its value, so one column may come as int2, as int4, and untyped where it is NULL.
"""

from collections.abc import Sequence
from typing import NamedTuple

from millpond_dialect.errors import SqlError, State
from millpond_engine.codecs.pgtypes import BY_NAME
from millpond_proxy.session.portals import Prepared

Cells = Sequence[bytes | None]
Kind = tuple[int, int]
"""A declared OID and a format."""

_INT8 = BY_NAME["int8"]
_BINARY_INTEGERS = {(BY_NAME[name].oid, 1): BY_NAME[name].length for name in ("int2", "int4", "int8")}


class Row(NamedTuple):
    prepared: Prepared
    formats: tuple[int, ...]
    values: Cells


def common_types(rows: Sequence[Row]) -> tuple[Sequence[int], Sequence[int], Sequence[Cells]]:
    """The OIDs, the formats and each row's values. Raises SqlError if a column mixes types that differ in meaning."""
    keys = [(row.prepared.declared, row.formats) for row in rows]
    kinds = {key: _kinds(*key) for key in set(keys)}
    values: Sequence[Cells] = [row.values for row in rows]
    common: Sequence[Kind] = kinds[keys[0]]
    if len(kinds) > 1:
        columns = map(_common_column, zip(*map(kinds.get, keys), strict=True), zip(*values, strict=True))
        common, cells = zip(*columns, strict=True)
        values = list(zip(*cells, strict=True))
    return [oid for oid, _ in common], [binary for _, binary in common], values


def _kinds(declared: tuple[int, ...], formats: tuple[int, ...]) -> list[Kind]:
    return [(declared[index] if index < len(declared) else 0, binary) for index, binary in enumerate(formats)]


def _common_column(kinds: Sequence[Kind], cells: Cells) -> tuple[Kind, Cells]:
    used = {
        (kind, len(cell) if kind in _BINARY_INTEGERS else 0)
        for kind, cell in zip(kinds, cells, strict=True)
        if cell is not None
    }
    if len(used) <= 1:
        return used.pop()[0] if used else kinds[0], cells
    if not used <= _BINARY_INTEGERS.items():
        raise SqlError(State.DATATYPE_MISMATCH, "the rows of the batch differ in type")
    return (_INT8.oid, 1), [cell and cell.rjust(_INT8.length, b"\xff" if cell[0] & 0x80 else b"\0") for cell in cells]
