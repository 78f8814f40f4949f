"""Describes the rows that a statement concerns, well enough to tell that two statements concern different ones."""

import re
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from contextlib import suppress
from uuid import UUID

import duckdb

from millpond_dialect.dml.equalities import Constant
from millpond_dialect.quoting import fold, quote_name, quote_text
from millpond_engine.duck import seam
from millpond_engine.duck.db import Db
from millpond_engine.duck.results import Values, by_number
from millpond_engine.model.names import Name

MOST_ROW_LOCKS = 1000
"""A transaction that has this many row locks on a table locks all its rows instead of taking more."""

_INTEGER_TYPE = re.compile(r"u?(tiny|small|big|huge)?int(eger|[248])?")
_INTEGER = re.compile(r"-?[0-9]{1,40}")
_UUID = re.compile(r"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")

Fixed = Mapping[str, Sequence[Constant]]


class Rows:
    """The rows of a table in which each of some columns equals one of some constants.

    `find` reads those columns from the statement. It is called only when another transaction is in the way, so an
    uncontended statement is never parsed for this. Elsewhere, None in place of a `Rows` stands for every row.
    """

    __slots__ = ("_find", "_fixed", "_keys", "_types", "_values", "table")

    def __init__(self, table: Name, find: Callable[[], Fixed], values: Values) -> None:
        self.table, self._find, self._values = table, find, values
        self._fixed: Fixed | None = None
        self._types: dict[str, str] | None = None
        self._keys: dict[tuple[str, str], set[Hashable]] = {}

    @property
    def fixed(self) -> Fixed:
        if self._fixed is None:
            self._fixed = self._find()
        return self._fixed

    def learn_types(self, db: Db, *, is_text_collated: bool) -> None:
        """Look up the columns' types, without which `overlaps` must answer True."""
        if self._types is None and self.fixed:
            with suppress(duckdb.Error):
                signature = seam.bind(db.connection, f"FROM {self.table.sql}")
                self._types = {
                    fold(name): type_.id
                    for name, type_ in zip(signature.names, signature.types, strict=True)
                    if not seam.collation(type_) and not (is_text_collated and type_.id == "varchar")
                }

    def overlaps(self, other: "Rows | None") -> bool:
        """Return False only if no row can be among both these and the others."""
        if other is None or not self._types:
            return True
        for column in self.fixed.keys() & other.fixed.keys() & self._types.keys():
            ours, theirs = (each._keys_of(column, self._types[column]) for each in (self, other))
            if None not in ours and None not in theirs and ours.isdisjoint(theirs):
                return False
        return True

    def condition(self, columns: Container[str] | None = None) -> str:
        """Return SQL that is true of just these rows, as far as the types are known. It tests only these `columns`."""
        terms = ["true"]
        for column, type_ in (self._types or {}).items():
            is_tested = column in self.fixed and (columns is None or column in columns)
            if is_tested and None not in (keys := self._keys_of(column, type_)):
                value = f"system.main.rtrim({quote_name(column)}, ' ')" if type_ == "varchar" else quote_name(column)
                constants = (str(key) if isinstance(key, int) else quote_text(str(key)) for key in keys)
                terms.append(f"{value} IN ({', '.join(constants)})")
        return " AND ".join(terms)

    def _keys_of(self, column: str, type_: str) -> set[Hashable]:
        if (column, type_) not in self._keys:
            self._keys[column, type_] = {_as_type(value_of(each, self._values), type_) for each in self.fixed[column]}
        return self._keys[column, type_]


def value_of(constant: Constant, values: Values) -> object:
    """Return the value of a literal, or of a parameter among these values. Return None if it is not sure."""
    value: object = constant.value if constant.is_string else _as_type(constant.value, "integer")
    if constant.is_parameter:
        value = by_number(values).get(constant.value)
    if isinstance(value, duckdb.Value):
        value = _as_type(value.object, value.type.id)
    return _as_type(value, constant.cast) if constant.cast else value


def _as_type(value: object, type_: str) -> Hashable:
    """Convert a value so that Python compares it as a column of this type would. Return None if that is not sure."""
    if _INTEGER_TYPE.fullmatch(type_):
        return int(str(value)) if isinstance(value, int | str) and _INTEGER.fullmatch(str(value)) else None
    if type_ == "uuid":
        return UUID(str(value)) if isinstance(value, UUID | str) and _UUID.fullmatch(str(value)) else None
    # A varchar(n) drops the spaces that do not fit.
    return value.rstrip(" ") if type_ in ("varchar", "text") and isinstance(value, str) else None
