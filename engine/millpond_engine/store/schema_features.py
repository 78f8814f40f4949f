"""Tracks which tables use rare features, such as clients' triggers, so that statements need not ask DuckDB."""

import threading
from collections import defaultdict
from collections.abc import Collection, Container
from dataclasses import dataclass, field

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Kind, Statement, Verb, Write
from millpond_dialect.pipeline.view_notes import NOTE_NAME
from millpond_dialect.postgres.tables import declared_constraints
from millpond_dialect.quoting import fold
from millpond_engine.duck.db import Db
from millpond_engine.model.names import RESERVED_PREFIX, Name
from millpond_engine.query.analysis.views import split_view
from millpond_engine.store.commits import Commits
from millpond_engine.store.ticks import MOST_NAMES

_TRIGGERS = "SELECT database_name, sql FROM system.main.duckdb_triggers() WHERE NOT starts_with(trigger_name, $1)"
_INDEXED_OR_COMMENTED = """
SELECT table_name FROM system.main.duckdb_indexes()
UNION SELECT table_name FROM system.main.duckdb_columns() WHERE comment NOTNULL
"""
_GENERATED = "SELECT table_name FROM system.main.duckdb_columns() WHERE is_generated"
# duckdb_constraints() fails if any check uses a macro or a type that is not on the connection's search path.
_REFERRING = "SELECT table_name, sql FROM system.main.duckdb_tables() WHERE contains(sql, 'FOREIGN KEY')"
_VIEWS = "SELECT sql FROM system.main.duckdb_views() WHERE NOT internal AND NOT temporary"
_TYPES = "SELECT type_name FROM system.main.duckdb_types() WHERE NOT internal"


@dataclass
class _Names:
    """The folded, unqualified names of the objects that have each feature."""

    databases_with_triggers: set[str] = field(default_factory=set)
    triggered: dict[str, set[Write]] = field(default_factory=lambda: defaultdict(set))
    with_old_tables: set[str] = field(default_factory=set)
    types: set[str] = field(default_factory=set)
    referenced: set[str] = field(default_factory=set)
    indexed_or_commented: set[str] = field(default_factory=set)
    generated: set[str] = field(default_factory=set)
    under_views: set[str] = field(default_factory=set)
    under_translated_views: set[str] = field(default_factory=set)

    def __len__(self) -> int:
        return sum(map(len, vars(self).values()))

    def read(self, db: Db) -> None:
        self.read_triggers(db)
        for (sql,) in db.query(_VIEWS):
            self.add_view(sql)
        for table, sql in db.query(_REFERRING):
            for key in declared_constraints(classify(sql)):
                self.referenced.update(map(fold, (table, key.parent[-1]) if key.parent else ()))
        for names, query in (
            (self.indexed_or_commented, _INDEXED_OR_COMMENTED),
            (self.generated, _GENERATED),
            (self.types, _TYPES),
        ):
            names.update(fold(name) for (name,) in db.query(query))

    def read_triggers(self, db: Db) -> None:
        for database, sql in db.query(_TRIGGERS, RESERVED_PREFIX):
            self.add_trigger(fold(database), classify(sql))

    def add_view(self, sql: str) -> None:
        view = split_view(Name("", "", ""), sql)
        self.under_views |= view.reads
        if NOTE_NAME in sql:
            self.under_translated_views |= view.reads

    def add_trigger(self, database: str, statement: Statement) -> None:
        self.databases_with_triggers.add(database)
        if writes := [write for write in statement.writes if write.name]:
            self.triggered[fold(writes[0].name[-1])].update(writes[1:])
            if statement.words.issuperset(("referencing", "old", "update")):
                self.with_old_tables.add(fold(writes[0].name[-1]))

    def trigger_writes(self, table: Name) -> set[Write]:
        reached: set[Write] = set()
        waiting = [table.key[2]]
        while waiting:
            writes = self.triggered.get(waiting.pop(), set()) - reached
            reached |= writes
            waiting.extend(fold(write.name[-1]) for write in writes)
        return reached


def read_trigger_writes(db: Db, table: Name) -> set[Write]:
    """Return what the triggers that exist now write, however indirectly, after a write to a table of this name."""
    names = _Names()
    names.read_triggers(db)
    return names.trigger_writes(table)


class SchemaFeatures:
    """The names that may have each feature. A name that no longer has it costs time, but causes no wrong result."""

    def __init__(self, commits: Commits) -> None:
        self._commits = commits
        self._names = _Names()
        self._size_when_read = self._added_at = 0
        self._lock = threading.Lock()

    @property
    def databases_with_triggers(self) -> set[str]:
        return self._names.databases_with_triggers

    @property
    def has_old_tables(self) -> bool:
        """Whether any client's UPDATE trigger may have an OLD TABLE."""
        return bool(self._names.with_old_tables)

    @property
    def types(self) -> set[str]:
        return self._names.types

    def learn(self, db: Db) -> None:
        """Add the features that are in DuckDB's catalog now."""
        self._to_add_to().read(db)

    def note(self, statement: Statement, write: Write, target: Name) -> None:
        """Add the features that a DDL statement is about to create."""
        names = self._to_add_to()
        if write.verb is Verb.TRIGGER:
            names.add_trigger(target.key[0], statement)
        if write.verb in (Verb.INDEX, Verb.COMMENT):
            names.indexed_or_commented.add(target.key[2])
        if statement.command == "CREATE VIEW":
            names.add_view(statement.text)
        if write.kind is Kind.TYPE:
            names.types.add(target.key[2])
        if write.kind is Kind.TABLE and "as" in statement.calls:
            names.generated.add(target.key[2])
        if "references" in statement.words:
            names.referenced.update(statement.words)

    def note_type(self, name: Name) -> None:
        self._to_add_to().types.add(name.key[2])

    def note_rename(self, old: Name, new: Name) -> None:
        names = self._to_add_to()
        for each in (names.indexed_or_commented, names.generated, names.referenced):
            if old.key[2] in each:
                each.add(new.key[2])
        if writes := names.triggered.get(old.key[2]):
            names.triggered[new.key[2]] |= writes

    def forget(self, db: Db, before: int) -> None:
        """Drop obsolete names by reading DuckDB's catalog again, if every open transaction sees the same catalog.

        No open transaction is older than the tick `before`.
        """
        if len(self._names) <= self._size_when_read + MOST_NAMES or self._commits.has_ddl_since(before):
            return
        names = _Names()
        names.read(db)
        with self._lock:
            if self._added_at < before and not self._commits.has_ddl_since(before):
                self._names, self._size_when_read = names, len(names)

    def may_have_indexes_or_comments(self, table: Name) -> bool:
        return table.key[2] in self._names.indexed_or_commented

    def may_have_triggers(self, table: Name) -> bool:
        """Return whether a client may have put a trigger on the table."""
        return table.key[2] in self._names.triggered and table.key[0] in self._names.databases_with_triggers

    def trigger_writes(self, table: Name) -> set[Write]:
        """Return what clients' triggers may write, however indirectly, after a write here."""
        return self._names.trigger_writes(table) if self.may_have_triggers(table) else set()

    def may_be_under_translated_view(self, names: Collection[str]) -> bool:
        """Return whether a plain view that depends on its sources' types may read one of these, however indirectly."""
        return bool(self._names.under_translated_views) and not self._names.under_views.isdisjoint(names)

    def may_have_generated_columns(self, table: Name) -> bool:
        return table.key[2] in self._names.generated

    def may_be_referenced(self, table: Name) -> bool:
        """Return whether a foreign key may point at the table, or from it."""
        return table.key[2] in self._names.referenced

    @property
    def may_have_foreign_keys(self) -> bool:
        return bool(self._names.referenced)

    def written_by_triggers(self, table: Name, verbs: Container[Verb]) -> set[str]:
        """Return the tables that clients' triggers write with these verbs, however indirectly, after a write here."""
        return {fold(write.name[-1]) for write in self.trigger_writes(table) if write.verb in verbs}

    def _to_add_to(self) -> _Names:
        """Return the name sets, and keep `forget` from replacing them while this transaction is open."""
        with self._lock:
            self._added_at = self._commits.tick()
            return self._names
