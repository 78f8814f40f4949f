"""Turning a definition that DuckDB cannot make in one statement into several that it can."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from graphlib import TopologicalSorter

from millpond_dialect.classifying.classify import classify
from millpond_dialect.classifying.statement import Statement
from millpond_dialect.lexing.split import split_statements
from millpond_dialect.names import Parts
from millpond_dialect.postgres.compound import (
    AddIdentity,
    AlterSequence,
    Compound,
    CreateDomain,
    CreateLike,
    DropDomain,
    DropIdentity,
    OwnSequence,
    Rename,
    Several,
    Truncate,
    UnnamedIndex,
)
from millpond_dialect.postgres.ddl import respell_ddl
from millpond_dialect.postgres.partitions import AttachPartition, CreatePartitioned
from millpond_dialect.quoting import quote_name
from millpond_engine.commands.writes.domains import create_domain, drop_domain
from millpond_engine.commands.writes.likes import creating_like
from millpond_engine.commands.writes.partitioned import attaching, creating_partitioned
from millpond_engine.commands.writes.sequences import altering_sequence
from millpond_engine.commands.writes.serials import owned_sequences, with_identity, with_owner, without_identity
from millpond_engine.commands.writes.tables.definition import TableDefinition
from millpond_engine.commands.writes.tables.following import forget_tables
from millpond_engine.duck.resolution import find_sequence, no_such_relation, search_path
from millpond_engine.model.names import Name
from millpond_engine.store.catalog.tables import find_index, free_name, referenced_tables
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor
from millpond_engine.store.written import resolve_writes

_INDEXES = "SELECT database_name, schema_name, index_name FROM system.main.duckdb_indexes()"
_KEYED_TABLES = "SELECT database_name, schema_name, table_name FROM system.main.duckdb_tables() WHERE index_count > 0"


def renamed_sequence(transactor: Transactor, statement: Statement) -> Rename | None:
    """Parse an ALTER TABLE ... RENAME TO whose object is a sequence, which PostgreSQL allows."""
    write = statement.writes[0] if statement.command == "ALTER TABLE" else None
    if (
        write
        and write.new_name
        and not transactor.resolve(write.name)
        and find_sequence(transactor.db.connection, write.name)
    ):
        return Rename(write.new_name, if_exists=False)
    return None


def steps_of(transactor: Transactor, unit: Unit, statement: Statement, compound: Compound) -> Iterator[Statement]:
    """Yield the statements to run in this one's place, in one transaction. Run each before asking for the next."""
    target = resolve_writes(transactor, statement)[0]
    match compound:
        case Several(texts) if statement.command == "DROP TABLE":
            by_table = {resolve_writes(transactor, step)[0].name: step for step in map(classify, texts)}
            forget_tables(unit, by_table, cascade="cascade" in statement.words)
            yield from map(by_table.__getitem__, _referencing_first(unit, by_table))
        case Several(texts):
            yield from (respell_ddl(classify(text)) for text in texts)
        case Truncate():
            yield from _truncating(transactor, unit, compound)
        case Rename() if statement.command == "ALTER INDEX":
            yield from _renaming_index(unit, target.write.name, compound)
        case Rename() | AlterSequence():
            yield from altering_sequence(unit.connection, target.write.name, compound)
        case CreateDomain():
            create_domain(transactor, unit, target.name, compound)
        case DropDomain():
            drop_domain(transactor, unit, target.write.name, compound)
        case CreateLike(likes):
            yield from creating_like(transactor, unit, statement, target.name, likes)
        case CreatePartitioned():
            yield from creating_partitioned(unit, target.name, compound)
        case AttachPartition(partition):
            yield from attaching(unit, target.name, transactor.require_relation(partition), compound)
        case DropIdentity():
            yield from without_identity(unit, target.name, compound)
        case UnnamedIndex(position, keys):
            name = free_name(target.name, f"{'_'.join(keys)}_idx", {Name(*row) for row in unit.query(_INDEXES)})
            yield classify(f"{statement.text[:position]} {quote_name(name.name)} {statement.text[position:]}")
        case AddIdentity():
            yield from with_identity(unit, target.name, compound)
        case OwnSequence(parts, column):
            table = transactor.require_relation(parts)
            sequence = target.name if len(target.write.name) > 1 else table.sibling(target.name.name)
            yield from with_owner(unit.connection, sequence, table, column)


def _referencing_first(unit: Unit, tables: Collection[Name]) -> list[Name]:
    """Order tables so that each comes before those that DuckDB's foreign keys from it point at."""
    parents = {table: set(referenced_tables(unit, table)) - {table} for table in tables}
    return [table for table in TopologicalSorter(parents).static_order() if table in tables][::-1]


def _truncating(transactor: Transactor, unit: Unit, truncate: Truncate) -> Iterator[Statement]:
    tables = [transactor.require_relation(parts) for parts in truncate.tables]
    for table in tables if truncate.cascades else ():
        children = [key.table for key in unit.structure.keys_of(table) if key.parent == table]
        children += [each.child for each in unit.shape(table).references]
        tables += [child for child in dict.fromkeys(children) if child not in tables]
    for table in _referencing_first(unit, tables):
        yield classify(f"TRUNCATE {table.sql}")
    for table in tables if truncate.restarts_identity else ():
        for sequence in owned_sequences(unit.connection, table):
            yield classify(f"ALTER SEQUENCE {sequence.sql} RESTART")


def _renaming_index(unit: Unit, parts: Parts, rename: Rename) -> Iterator[Statement]:
    """Yield the statements that rename an index, which may be that of a key."""
    if found := find_index(unit, parts):
        table, index = found
        # The new one comes first, in case a foreign key relies on it.
        yield from map(classify, split_statements(replace(index, name=rename.new_name).create_on(table)))
        yield classify(f"DROP INDEX {table.sibling(index.name).sql}")
        return
    keyed = [Name(*row) for row in unit.query(_KEYED_TABLES)]
    for name in search_path(unit.connection).candidates(unit.connection, parts):
        for table in (each for each in keyed if each.key[:2] == name.key[:2]):
            may_have_it = table in unit.structure.constraints or name.key[2].startswith(table.key[2])
            if may_have_it and TableDefinition.read(unit, table).constraint(name.name):
                names = f"{quote_name(name.name)} TO {quote_name(rename.new_name)}"
                yield classify(f"ALTER TABLE {table.sql} RENAME CONSTRAINT {names}")
                return
    if not rename.if_exists:
        raise no_such_relation(parts)
