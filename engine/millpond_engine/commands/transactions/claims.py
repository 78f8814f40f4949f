"""Working out the locks that a statement needs before it writes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import duckdb

from millpond_dialect.classifying.lexed import lex
from millpond_dialect.classifying.statement import Kind, Statement, Verb, Write
from millpond_dialect.dml.equalities import fixed_columns, joined_columns, listed_columns, whole_constant
from millpond_dialect.dml.nodes import Delete, Insert, Update, assigned_columns
from millpond_dialect.errors import SqlError
from millpond_dialect.pipeline.view_notes import NOTE_NAME
from millpond_dialect.quoting import fold
from millpond_engine.commands.transactions.inputs import skips_conflicts
from millpond_engine.duck.resolution import relation_kind
from millpond_engine.duck.results import Values
from millpond_engine.duck.statements import BatchWrite
from millpond_engine.model.names import TEMP_DATABASE, Name
from millpond_engine.query.analysis import analyze
from millpond_engine.store.foreign_keys import KeyLink
from millpond_engine.store.locks.claim import Claim
from millpond_engine.store.locks.modes import LockType, Mode, Resource
from millpond_engine.store.locks.rows import Fixed, Rows
from millpond_engine.store.schema_cache import SchemaCache
from millpond_engine.store.schema_features import read_trigger_writes
from millpond_engine.store.table_shape import Shape
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor
from millpond_engine.store.written import ROW_VERBS, Written

_REDEFINING = (Verb.ALTER, Verb.DROP, Verb.REPLACE, Verb.RENAME)
_ONLY_DEFINING = ("PREPARE", "CREATE TRIGGER")
_WHOLE_DML = ("INSERT", "UPDATE", "DELETE")
_LONGEST_READ = 4096

_known_triggers: WeakKeyDictionary[Transactor, SchemaCache[Name, set[Write]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class ImageWrite(Statement):
    """A write that puts back the rows that an earlier statement changed, and so has that one's `claims`."""

    claims: Sequence[Claim] = ()


def claims_of(transactor: Transactor, statement: Statement, values: Values, targets: Sequence[Written]) -> list[Claim]:
    """Return the locks for writing these targets, and whatever their triggers write."""
    if isinstance(statement, ImageWrite):
        return list(statement.claims)
    claims: list[Claim] = []
    is_read = len(targets) == 1 and statement.command in _WHOLE_DML and not isinstance(statement, BatchWrite)
    text = statement.text if is_read and len(statement.text) <= _LONGEST_READ else None
    for target in targets:
        table, verb = target.name, target.verb
        if verb in ROW_VERBS and target.write.kind is Kind.TABLE and statement.command not in _ONLY_DEFINING:
            is_upsert = verb is Verb.INSERT and skips_conflicts(statement)
            claims += _on_rows(transactor, table, Verb.UPSERT if is_upsert else verb, text, values)
            for write in _trigger_writes(transactor, table):
                if written := transactor.resolve(write.name):
                    claims += _on_rows(transactor, written, write.verb, None, None)
        elif verb in _REDEFINING and target.write.kind is Kind.TABLE and _is_clients_table(transactor, table):
            claims.append(Claim(Resource(LockType.TABLE, table), Mode.ACCESS_EXCLUSIVE))
    if statement.command == "CREATE VIEW" and NOTE_NAME in statement.text:
        # Its translation holds for the types that it reads. As a writer's, this mode renews an outdated snapshot.
        claims += (Claim(Resource(LockType.TABLE, x), Mode.ROW_EXCLUSIVE) for x in _tables_read(transactor, statement))
    return claims


def _trigger_writes(transactor: Transactor, table: Name) -> Iterable[Write]:
    """Return what the table's triggers write. Sessions do not share the answer, since a trigger may be temporary."""
    if not transactor.store.features.may_have_triggers(table):
        return ()
    cache = _known_triggers.get(transactor) or _known_triggers.setdefault(transactor, SchemaCache())
    return cache.get(transactor, table, partial(read_trigger_writes, transactor.db, table))


def _tables_read(transactor: Transactor, statement: Statement) -> list[Name]:
    """Return the clients' tables that a statement reads, by name or through plain views."""
    tables: set[Name] = set()
    for name in filter(None, {transactor.resolve(each.parts) for each in statement.reads if each.names}):
        with suppress(duckdb.Error, SqlError):  # The statement itself reports a view that does not bind.
            tables.update(tables_behind(transactor, name))
    return sorted((each for each in tables if _is_clients_table(transactor, each)), key=lambda each: each.key)


def tables_behind(transactor: Transactor, name: Name) -> list[Name]:
    """Return the table itself, or those that a plain view reads. Nobody else can write a temporary one."""
    connection = transactor.db.connection
    is_view = name.key[2] in transactor.store.functions.routines and relation_kind(connection, name) == "view"
    tables = analyze(connection, f"FROM {name.sql}").tables if is_view else [name]
    return [table for table in tables if table.key[0] != TEMP_DATABASE]


def _is_clients_table(transactor: Transactor, table: Name) -> bool:
    """Return whether several clients can write the table. A write to a materialized view is refused, unlocked."""
    return table.key[0] != TEMP_DATABASE and table not in transactor.store.catalog.structure.view_at


def describe_writes(claims: Sequence[Claim], unit: Unit) -> None:
    """Record which rows the unit is about to write, so that others can tell whether their snapshots are outdated."""
    footprint = unit.footprint
    for claim in claims:
        if claim.verb is Verb.INSERT:
            footprint.inserted.add(claim.table)
        elif claim.is_on_rows or claim.mode is Mode.ACCESS_EXCLUSIVE:
            footprint.note_change(claim.table, claim.mode, claim.rows)
            if claim.verb in (Verb.UPSERT, Verb.MERGE):
                footprint.upserted.add(claim.table)


def _on_rows(transactor: Transactor, table: Name, verb: Verb, text: str | None, values: Values) -> Iterator[Claim]:
    """Yield the locks for one piece of DML. Without its `text`, it is taken to concern every row."""
    if not _is_clients_table(transactor, table):
        return

    def rows(of: Name, find: Callable[[str], Fixed]) -> Rows | None:
        return None if text is None else Rows(of, partial(find, text), values)

    keys = transactor.foreign_keys(table)
    yield Claim(Resource(LockType.TABLE, table), Mode.ROW_EXCLUSIVE, verb=verb if verb is Verb.INSERT else None)
    if verb is not Verb.INSERT:
        referenced = {column for key in keys if key.parent == table for column in key.columns.values()}
        is_removal = verb is Verb.DELETE or (referenced and _may_assign(text, referenced))
        # Such an update turns the table's trigger off, which only one transaction at a time can do.
        structure = transactor.catalog.structure
        is_watched = referenced and verb is not Verb.DELETE and table in structure.log_at
        is_alone = is_watched and transactor.shape(table).references
        mode = Mode.FOR_UPDATE if is_removal else Mode.FOR_NO_KEY_UPDATE
        changed = (
            partial(_upserted_rows, _shape_if_needed(transactor, table, verb, text)) if verb is Verb.UPSERT else None
        )
        yield Claim(
            Resource(LockType.ROWS, table), mode, None if is_alone else rows(table, changed or _changed_rows), verb
        )
        for child in _acted_on(transactor, table) if is_removal and keys else ():
            yield Claim(Resource(LockType.TABLE, child), Mode.ROW_EXCLUSIVE)
            yield Claim(Resource(LockType.ROWS, child), Mode.FOR_UPDATE, verb=Verb.DELETE)
    for key in keys if verb is not Verb.DELETE else ():
        if key.child == table and (verb is not Verb.UPDATE or _may_assign(text, set(key.columns))):
            parents = rows(key.parent, partial(_parent_rows, key, _shape_if_needed(transactor, table, verb, text)))
            yield Claim(Resource(LockType.ROWS, key.parent), Mode.FOR_KEY_SHARE, parents)


def _acted_on(transactor: Transactor, table: Name) -> list[Name]:
    """Return the tables that the actions of foreign keys may change, however indirectly, after a change to this one."""
    found: list[Name] = []
    parents = [table]
    while parents:
        parent = parents.pop()
        for key in transactor.foreign_keys(parent):
            if key.parent == parent and key.has_action and key.child not in found:
                found.append(key.child)
                parents.append(key.child)
    return found


def _may_assign(text: str | None, columns: set[str]) -> bool:
    dml = text and lex(text).dml
    if isinstance(dml, Insert) and dml.conflict:
        return not columns.isdisjoint(assigned_columns(dml.conflict.assignments))
    return not isinstance(dml, Update) or not columns.isdisjoint(assigned_columns(dml.assignments))


def _shape_if_needed(transactor: Transactor, table: Name, verb: Verb, text: str | None) -> Shape | None:
    """Return the table's shape for an INSERT that leaves its columns unnamed, or an upsert that leaves its key so."""
    dml = text and lex(text).dml
    if isinstance(dml, Insert) and not (
        dml.columns and (verb is not Verb.UPSERT or (dml.conflict and dml.conflict.key))
    ):
        with suppress(SqlError):  # The statement itself reports what is not a table.
            return transactor.shape(table)
    return None


def _upserted_rows(shape: Shape | None, text: str) -> Fixed:
    """Return the columns of the key on which an upsert finds its rows, where it gives constants and keeps them."""
    dml = lex(text).dml
    if not isinstance(dml, Insert):
        return {}
    key: Sequence[str] | None = dml.conflict.key if dml.conflict else ()
    key = shape.only_key if shape and key == () else key
    kept = set(map(fold, key or ())) - assigned_columns(dml.conflict.assignments if dml.conflict else ())
    given = _inserted(dml, shape)
    return {column: value for column, value in given.items() if column in kept}


def _changed_rows(text: str) -> Fixed:
    """Return the columns that are fixed in the rows that the statement changes, both before and after."""
    dml = lex(text).dml
    if not isinstance(dml, Update | Delete):
        return {}
    assigned = assigned_columns(dml.assignments) if isinstance(dml, Update) else ()
    where = dml.condition, dml.target.qualifier
    fixed = joined_columns(dml.sources, *where) if dml.sources else fixed_columns(*where)
    return {column: constants for column, constants in fixed.items() if column not in assigned}


def _parent_rows(key: KeyLink, shape: Shape | None, text: str) -> Fixed:
    """Return the columns that are fixed in the rows to which the statement makes a foreign key point."""
    dml, given = lex(text).dml, {}
    if isinstance(dml, Insert) and not (dml.conflict and dml.conflict.assignments):
        given = dict(_inserted(dml, shape))
    elif isinstance(dml, Update):
        pairs = ((each.column.tokens, whole_constant(each.value)) for each in dml.assignments)
        given = {column[0].folded: [constant] for column, constant in pairs if constant and len(column) == 1}
    return {parent: given[child] for child, parent in key.columns.items() if child in given}


def _inserted(insert: Insert, shape: Shape | None) -> Fixed:
    columns = insert.columns or list(shape.stored if shape else ())
    return {} if insert.by_name else listed_columns(insert.source, columns)
