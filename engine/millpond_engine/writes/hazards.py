"""What in a database makes a write reach further than its tokens show, clash with change capture, or lose something."""

from millpond_dialect.quoting import fold
from millpond_dialect.statement import Statement, Verb
from millpond_engine.names import RESERVED_PREFIX, Name
from millpond_engine.unit import Unit

_DECORATED = """
SELECT table_name FROM system.main.duckdb_indexes()
UNION SELECT table_name FROM system.main.duckdb_columns() WHERE comment NOTNULL
"""


class Hazards:
    """The sets only grow, and may hold too much: that costs time, never a right answer."""

    def __init__(self) -> None:
        self.databases_with_triggers: set[str] = set()
        self._referenced: set[str] = set()
        self._decorated: set[str] = set()

    def learn(self, unit: Unit, database: str) -> None:
        if unit.query(
            "SELECT 1 FROM system.main.duckdb_triggers()"
            " WHERE database_name = $1 AND NOT starts_with(trigger_name, $2)",
            *(database, RESERVED_PREFIX),
        ):
            self.databases_with_triggers.add(fold(database))
        self._decorated.update(fold(name) for (name,) in unit.query(_DECORATED))
        self._referenced.update(name.key[2] for name in _referenced_tables(unit))

    def note(self, statement: Statement, verb: Verb, target: Name) -> None:
        if verb is Verb.TRIGGER:
            self.databases_with_triggers.add(target.key[0])
        if verb in (Verb.INDEX, Verb.COMMENT):
            self._decorated.add(target.key[2])
        if "references" in statement.words:
            self._referenced.update(statement.words)

    def note_rename(self, old: Name, new: Name) -> None:
        if self.is_decorated(old):
            self._decorated.add(new.key[2])

    def is_decorated(self, table: Name) -> bool:
        """Whether it may have indexes or column comments. Asking DuckDB takes time for every table that there is."""
        return table.key[2] in self._decorated

    def is_referenced(self, unit: Unit, table: Name) -> bool:
        """Whether a foreign key points at the table."""
        return table.key[2] in self._referenced and table in _referenced_tables(unit)


def _referenced_tables(unit: Unit) -> set[Name]:
    rows = unit.query(
        "SELECT database_name, schema_name, referenced_table FROM system.main.duckdb_constraints()"
        " WHERE constraint_type = 'FOREIGN KEY'"
    )
    return {Name(*row) for row in rows}
