"""Rare things in a database that the server must allow for, remembered so that it need not keep asking DuckDB."""

from collections import defaultdict
from collections.abc import Container

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Kind, Statement, Verb, Write
from millpond_dialect.quoting import fold
from millpond_engine.catalog.tables import entries_on
from millpond_engine.names import RESERVED_PREFIX, Name
from millpond_engine.transactions.unit import Unit
from millpond_engine.writes.shapes import Shapes

_TRIGGERS = "SELECT database_name, sql FROM system.main.duckdb_triggers() WHERE NOT starts_with(trigger_name, $1)"
_DECORATED = """
SELECT table_name FROM system.main.duckdb_indexes()
UNION SELECT table_name FROM system.main.duckdb_columns() WHERE comment NOTNULL
"""
_GENERATED = "SELECT table_name FROM system.main.duckdb_columns() WHERE is_generated"
_REFERENCED = "SELECT referenced_table FROM system.main.duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY'"
_TYPES = "SELECT type_name FROM system.main.duckdb_types() WHERE NOT internal"


class Hazards:
    """Names are folded and bare. The sets only grow, and may hold too much: that costs time, never a right answer."""

    def __init__(self) -> None:
        self.databases_with_triggers: set[str] = set()
        self.types: set[str] = set()
        self.shapes = Shapes()
        self._triggered: dict[str, set[Write]] = defaultdict(set)
        self._referenced: set[str] = set()
        self._decorated: set[str] = set()
        self._generated: set[str] = set()

    def learn(self, unit: Unit) -> None:
        for database, sql in unit.query(_TRIGGERS, RESERVED_PREFIX):
            self._note_trigger(fold(database), classify(sql))
        for names, query in (
            (self._decorated, _DECORATED),
            (self._generated, _GENERATED),
            (self.types, _TYPES),
            (self._referenced, _REFERENCED),
        ):
            names.update(fold(name) for (name,) in unit.query(query))

    def note(self, statement: Statement, write: Write, target: Name) -> None:
        if write.verb is Verb.TRIGGER:
            self._note_trigger(target.key[0], statement)
        if write.verb in (Verb.INDEX, Verb.COMMENT):
            self._decorated.add(target.key[2])
        if write.kind is Kind.TYPE:
            self.types.add(target.key[2])
        if write.kind is Kind.TABLE and "as" in statement.calls:
            self._generated.add(target.key[2])
        if "references" in statement.words:
            self._referenced.update(statement.words)

    def note_rename(self, old: Name, new: Name) -> None:
        for names in (self._decorated, self._generated):
            if old.key[2] in names:
                names.add(new.key[2])
        self._triggered[new.key[2]] |= self._triggered.get(old.key[2], set())

    def is_decorated(self, table: Name) -> bool:
        """Whether it may have indexes or column comments."""
        return table.key[2] in self._decorated

    def may_have_generated_columns(self, table: Name) -> bool:
        return table.key[2] in self._generated

    def is_referenced(self, unit: Unit, table: Name) -> bool:
        """Whether a foreign key points at the table."""
        return table.key[2] in self._referenced and bool(self.shapes.of(unit.session, table).references)

    def parents(self, unit: Unit, table: Name) -> list[Name]:
        """The tables that its foreign keys point at."""
        if not self._referenced:
            return []
        rows = entries_on(unit.connection, table, "duckdb_constraints", "referenced_table")
        return [table.sibling(name) for (name,) in rows if name]

    def written_by_triggers(self, table: Name, verbs: Container[Verb]) -> set[str]:
        """The tables that clients' triggers write in these ways, however indirectly, when this one is written."""
        reached: set[Write] = set()
        waiting = [table.key[2]]
        while waiting:
            writes = self._triggered.get(waiting.pop(), set()) - reached
            reached |= writes
            waiting.extend(fold(write.name[-1]) for write in writes)
        return {fold(write.name[-1]) for write in reached if write.verb in verbs}

    def _note_trigger(self, database: str, statement: Statement) -> None:
        self.databases_with_triggers.add(database)
        if writes := [write for write in statement.writes if write.name]:
            self._triggered[fold(writes[0].name[-1])].update(writes[1:])
