"""Resolved names and typed columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from millpond_dialect.quoting import fold, quote_name

METADATA_SCHEMA = "__pipeline__"
STATE_SCHEMA = "__millpond__"
RESERVED_SCHEMAS = (METADATA_SCHEMA, STATE_SCHEMA)
TEMP_DATABASE = "temp"
RESERVED_PREFIX = "__millpond"
"""Starts the name of every trigger, temporary object, variable and hidden column that the server makes."""

CATALOG_PREFIX = f"{RESERVED_PREFIX}_pg_"
"""Starts the name of each temporary object of pg_catalog. Every user may read these."""

USER_FUNCTIONS = ("current_user", "session_user", "current_role", "user")
LONE_WRITE_VARIABLE = f"{RESERVED_PREFIX}_lone_write"
"""Is set while each of a connection's transactions is one statement that writes one table."""

WEIGHT = f"{RESERVED_PREFIX}_weight"
"""The column of a delta that is 1 for an added row and -1 for a removed one."""


@dataclass(frozen=True, eq=False)
class Name:
    """A fully qualified name. Two names are equal if DuckDB takes them for the same, whatever their letter case."""

    database: str
    schema: str
    name: str

    @cached_property
    def key(self) -> tuple[str, str, str]:
        return fold(self.database), fold(self.schema), fold(self.name)

    @cached_property
    def sql(self) -> str:
        return quote_name(self.database, self.schema, self.name)

    def ends_with(self, parts: Sequence[str]) -> bool:
        return self.key[-len(parts) :] == tuple(map(fold, parts))

    def shown_from(self, home: tuple[str, str]) -> tuple[str, ...]:
        """Return the parts that are needed where `home` is the default database and schema."""
        if self.key[0] != fold(home[0]):
            return self.database, self.schema, self.name
        return (self.name,) if self.key[1] == fold(home[1]) else (self.schema, self.name)

    def sibling(self, name: str) -> "Name":
        return Name(self.database, self.schema, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Name) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        return f"{self.database}.{self.schema}.{self.name}"


def scratch_table(purpose: str) -> Name:
    """Return the name of the temporary table that the server uses for this purpose."""
    return Name(TEMP_DATABASE, "main", f"{RESERVED_PREFIX}_{purpose}")


@dataclass(frozen=True)
class Column:
    """A column, whose `type` is in DuckDB's spelling and leaves out the collation."""

    name: str
    type: str
    collation: str | None = None


def numbered(names: Sequence[str]) -> list[str]:
    """Make column names unique as DuckDB does: `a, a` becomes `a, a_1`."""
    counts: dict[str, int] = {}
    result = []
    for name in names:
        unique, key = name, fold(name)
        if key in counts:
            while fold(unique := f"{name}_{counts[key]}") in counts:
                counts[key] += 1
        counts[fold(unique)] = 1
        result.append(unique)
    return result
